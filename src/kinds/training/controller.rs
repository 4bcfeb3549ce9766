//! What training-operator does for every framework.

use std::sync::Arc;

use super::framework::{Framework, PodLabels, ReplicaSpecs, exit_code_policies};
use super::{RunPolicy, pitfalls};
use crate::base::diagnostic::Findings;
use crate::base::source::{Located, Span};
use crate::job::{
    Blueprint, Cleanup, Duty, Expansion, Facts, Gang, Job, JobObject, Operator, OperatorOnlyFeature, Priorities,
    Reading, Rendezvous, Role, Update, add_entries,
};
use crate::k8s::names::Syntax;
use crate::k8s::pod::{self, env_var};
use crate::kinds::check_job_name;
use crate::kinds::replicas::Replica;
use crate::yaml::{Node, Path, Text, map, text};

/// What a framework adds so that its replicas find each other.
pub trait Wiring: Send + Sync + 'static {
    const FRAMEWORK: Framework;

    fn connect(&self, job: &Job, replicas: &mut [Replica]);

    /// How the Pods of a role find the others, once `connect` has wired them.
    fn rendezvous(&self, job: &Job, role: &Role) -> Option<Rendezvous>;

    /// Whether a replica gets the label `job-role: master`.
    fn leads(&self, job: &Job, role: &Role, index: u32) -> bool {
        let leaderless = job.roles.iter().all(|role| role.duty != Duty::Leader);
        role.duty == Duty::Leader || leaderless && role.duty == Duty::Worker && index == 0
    }

    /// Whether a port of the main container is on the replica's Service.
    fn exposes(&self, _port: &Node) -> bool {
        true
    }

    fn add_objects(&self, _job: &Job, _out: &mut Expansion) {}

    /// The rules that depend on counts.
    fn check(&self, job: &Job, findings: &mut Findings) {
        pitfalls::check_empty_roles(job, findings);
    }

    fn cleanup(&self, run_policy: &RunPolicy) -> Cleanup {
        run_policy.cleanup()
    }

    fn refuses_edit(&self, path: &Path) -> bool {
        RunPolicy::refuses_edit(path)
    }

    /// The role whose count the operator's own autoscaler writes.
    fn autoscaled_role<'a>(&self, _job: &'a Job) -> Option<&'a Role> {
        None
    }

    fn operator_only_features(&self) -> Option<OperatorOnlyFeature> {
        None
    }
}

impl Replica<'_> {
    /// Appends to every container but the init containers.
    pub fn add_env<'e>(&mut self, env: impl IntoIterator<Item = &'e Node> + Clone) {
        for container in pod::containers_mut(&mut self.pod["spec"]) {
            container["env"].extend(env.clone());
        }
    }

    /// The master is rank 0, and the others follow it.
    pub fn rank(&self) -> Text {
        text!("{}", u64::from(self.index) + u64::from(self.role.duty != Duty::Leader))
    }
}

/// What a process needs, besides its `RANK`, to join a world of one rank for each Pod.
pub fn world_env(job: &Job, master_address: &str, master_port: i64) -> [Node; 3] {
    [
        env_var("MASTER_PORT", text!("{master_port}")),
        env_var("MASTER_ADDR", master_address),
        env_var("WORLD_SIZE", text!("{}", job.pod_count())),
    ]
}

/// The name of a replica's Pod and of its Service.
pub fn replica_name(job: &Job, role: &str, index: u32) -> Text {
    text!("{}{index}", replica_prefix(job, role))
}

/// What the names of a role's replicas have before their indices.
pub fn replica_prefix(job: &Job, role: &str) -> String {
    [&job.name, "-", &role.to_lowercase().replace('/', "-"), "-"].concat()
}

struct TrainingController<W> {
    wiring: W,
    run_policy: RunPolicy,
    exit_code_policies: Vec<Span>,
}

/// The validation and defaults that all frameworks share.
pub fn blueprint<W: Wiring>(
    wiring: W,
    specs: &ReplicaSpecs,
    run_policy: Option<RunPolicy>,
    reading: &mut Reading,
) -> Option<Blueprint> {
    let run_policy = run_policy.unwrap_or_default();
    check_job_name(reading.root, Syntax::ServiceName, reading.findings);
    run_policy.check(reading.findings);
    let exit_code_policies = exit_code_policies(specs);
    run_policy.check_retry_limit(exit_code_policies.first().copied(), reading.findings);
    let roles = W::FRAMEWORK.read_roles(specs, reading)?;
    pitfalls::check_finishes(&roles, reading.findings);
    Some(Blueprint { roles, operator: Arc::new(TrainingController { wiring, run_policy, exit_code_policies }) })
}

impl<W: Wiring> TrainingController<W> {
    /// The Pod of each of the role's replicas before it is wired, with its Service.
    fn replicas<'a>(&self, job: &Job, role: &'a Role, out: &Expansion) -> impl Iterator<Item = (Replica<'a>, Node)> {
        let keys = W::FRAMEWORK.labels;
        let (prefix, ports) = (replica_prefix(job, &role.name), self.service_ports(role));
        let role_label = Node::from(role.name.to_lowercase()).located(role);
        out.indices(role).map(move |index| {
            let name = text!("{prefix}{index}");
            let mut labels = job.facts().pod_labels.clone();
            labels.set_entry(&Text::new_static(keys.role), &role_label);
            labels.set_entry(&Text::new_static(keys.index), text!("{index}"));

            let mut pod = job.pod(&name, &role.template);
            pod["metadata"].set("finalizers", role.template["metadata"]["finalizers"].non_empty());
            add_entries(&mut pod["metadata"]["labels"], &labels);
            if self.wiring.leads(job, role, index) {
                pod.set_label("training.kubeflow.org/job-role", "master");
            }
            let mut service = job.object("v1", "Service", name);
            service["metadata"].set("labels", &labels);
            service.set("spec", map! { "clusterIP" => "None", "selector" => labels, "ports" => &ports });
            (Replica { role, index, pod }, service)
        })
    }

    /// The operator keeps ports by name, so of several with none only the last stays. It drops protocols.
    fn service_ports(&self, role: &Role) -> Node {
        let declared = role.template["spec"]["containers"][role.main_container]["ports"].items();
        let exposed = declared.iter().filter(|port| self.wiring.exposes(port));
        let by_name: std::collections::BTreeMap<_, _> = exposed.map(|port| (port["name"].str(), port)).collect();
        Node::from_items(
            by_name.into_values().map(|port| {
                map! { "name" => port["name"].non_empty(), "port" => &port["containerPort"] }.located(port)
            }),
        )
    }
}

impl<W: Wiring> Operator for TrainingController<W> {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        if job.is_dormant() {
            return;
        }
        let (mut replicas, services): (Vec<_>, Vec<_>) =
            job.roles.iter().flat_map(|role| self.replicas(job, role, out)).unzip();
        self.wiring.connect(job, &mut replicas);
        for (Replica { role, index, pod }, service) in replicas.into_iter().zip(services) {
            out.add_for_replica(role, index, service);
            out.add_for_replica(role, index, pod);
        }
        self.wiring.add_objects(job, out);
    }

    fn gang(&self, job: &Job, priorities: Priorities) -> Gang {
        self.run_policy.gang(job, priorities)
    }

    fn facts(&self, job: &Job) -> Facts {
        let PodLabels { controller: (key, controller), job_name, .. } = W::FRAMEWORK.labels;
        Facts {
            pod_labels: map! { key => controller, job_name => job.named(&job.name) },
            dormant: self.run_policy.dormant(job),
            cleanup: self.wiring.cleanup(&self.run_policy),
            rendezvous: Rendezvous::by_role(job, |role| self.wiring.rendezvous(job, role)),
            ..Facts::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        self.wiring.check(job, findings);
        self.run_policy.check_queue_annotation(job, findings);
    }

    fn operator_only_features(&self, _: &Job) -> Vec<OperatorOnlyFeature> {
        let restarts = self.exit_code_policies.iter().map(OperatorOnlyFeature::exit_code_restarts);
        self.run_policy.operator_only_features().chain(restarts).chain(self.wiring.operator_only_features()).collect()
    }

    fn job_object(&self, job: &Job) -> JobObject {
        let autoscaled = if job.auto_size.is_none() { self.wiring.autoscaled_role(job) } else { None };
        JobObject {
            time_to_live: self.run_policy.ttl_seconds_after_finished.span(),
            written_by_autoscaler: Vec::from_iter(autoscaled.and_then(|role| role.replicas_path.clone())),
            ..JobObject::default()
        }
    }

    fn on_update(&self, path: &Path) -> Update {
        if self.wiring.refuses_edit(path) { Update::Refused } else { Update::usual(path) }
    }
}
