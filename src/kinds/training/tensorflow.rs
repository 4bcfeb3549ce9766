//! TFJob `kubeflow.org/v1`.

use std::collections::BTreeMap;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::json;

use super::RunPolicy;
use super::controller::{self, Wiring, replica_prefix};
use super::framework::{Framework, MASTER, PodLabels, ReplicaSpecs, WORKER};
use super::pitfalls::{self, IGNORED_FIELD};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::{Blueprint, Duty, Job, Kind, Reading, Rendezvous, Role};
use crate::k8s::pod::{self, env_var};
use crate::kinds::INVALID_ROLE;
use crate::kinds::replicas::Replica;
use crate::yaml::edit;
use crate::yaml::{At, Text};

rules! {
    /// A TFJob has roles that its operator accepts and TensorFlow cannot work with.
    ///
    /// The operator takes any role name and any count. A misspelt role is in `TF_CONFIG` under a name that
    /// TensorFlow does not look for, and TensorFlow refuses a cluster with several chiefs or evaluators. With
    /// `enableDynamicWorker` only workers and parameter servers are told of a cluster.
    UNUSABLE_TF_ROLE = "unusable-tf-role", Pitfall, Warning;
}

pub const KIND: Kind = Kind {
    id: "TFJob",
    name: "TFJob",
    groups: super::GROUPS,
    version: "v1",
    slug: "tfjob-v1",
    spec_schema: SchemaGenerator::subschema_for::<TFJobSpec>,
    read,
    stored: Some(&super::stored::STORED_TF_JOB),
    passes_through: false,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct TFJobSpec {
    run_policy: Option<RunPolicy>,
    success_policy: Option<At<String>>,
    tf_replica_specs: ReplicaSpecs,
    enable_dynamic_worker: Option<bool>,
}

pub struct TensorFlow {
    dynamic_workers: bool,
    cluster_domain: Option<Text>,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: TFJobSpec = reading.spec()?;
    let specs = &spec.tf_replica_specs;
    if let (Some(chief), Some(master)) = (specs.get("Chief"), specs.get(MASTER)) {
        reading
            .findings
            .report(&INVALID_ROLE, master, "a TFJob cannot have both a Master and a Chief", "keep the Chief")
            .related(chief, "the Chief");
    }
    let outcome = "ends the job as soon as worker 0 succeeds";
    pitfalls::check_choice("successPolicy", spec.success_policy.as_ref(), &["AllWorkers"], outcome, reading.findings);
    let has_leader = specs.keys().any(|name| ["Chief", MASTER].iter().any(|leader| leader.eq_ignore_ascii_case(name)));
    if let Some(policy) = spec.success_policy.filter(|policy| has_leader && policy.value == "AllWorkers") {
        let message = "`successPolicy` is ignored in a job with a Chief or a Master, which ends when that Pod does";
        reading
            .findings
            .report(&IGNORED_FIELD, policy, message, "remove it, or make the leader wait for the workers")
            .fix(edit::remove(&reading.root["spec"]["successPolicy"]).guess("remove it"));
    }
    let wiring = TensorFlow {
        dynamic_workers: spec.enable_dynamic_worker == Some(true),
        cluster_domain: reading.used_settings.take("cluster-domain", &reading.settings.operator.cluster_domain),
    };
    controller::blueprint(wiring, specs, spec.run_policy, reading)
}

impl TensorFlow {
    /// A lone replica gets no `TF_CONFIG`.
    fn trains_alone(job: &Job) -> bool {
        let known = job.roles.iter().filter(|role| Self::FRAMEWORK.roles.iter().any(|(name, _)| role.name == *name));
        known.map(|role| u64::from(role.replicas)).sum::<u64>() == 1
    }
}

/// The host and port of each of the role's replicas. `domain` follows the name of its Service.
pub fn addresses(job: &Job, role: &Role, domain: &str) -> Vec<String> {
    let (prefix, suffix) =
        (replica_prefix(job, &role.name), format!("{domain}:{}", TensorFlow::FRAMEWORK.port_of(role)));
    (0..role.replicas).map(|index| [prefix.as_str(), &index.to_string(), &suffix].concat()).collect()
}

pub fn check_roles(job: &Job, findings: &mut Findings) {
    let known = || TensorFlow::FRAMEWORK.roles.iter().map(|(name, _)| *name);
    for role in &job.roles {
        if !known().any(|name| role.name == name) {
            let spelt_out = role.name.to_lowercase().starts_with("param").then_some("PS");
            let meant = spelt_out.or_else(|| words::closest(&role.name, known()));
            if let Some(meant) = meant.filter(|meant| job.role(meant).is_none()) {
                let message = format!(
                    "neither the operator nor TensorFlow knows the role `{}`, so its Pods take no part in training",
                    words::excerpt(&role.name)
                );
                findings.report(&UNUSABLE_TF_ROLE, role, message, format!("did you mean `{meant}`?")).fix(
                    edit::rename(&job.root()["spec"][TensorFlow::FRAMEWORK.specs_field][role.name.as_str()], meant)
                        .guess(format!("call the role `{meant}`")),
                );
            }
        } else if role.replicas > 1 && matches!(role.name.as_str(), "Chief" | "Evaluator") {
            let message =
                format!("TensorFlow allows one {}, so it stops at start with {} replicas", role.name, role.replicas);
            let found = findings.report(&UNUSABLE_TF_ROLE, job.count_span(role), message, "use `replicas: 1`");
            if job.auto_size.is_none() {
                found.fix(edit::replace(&edit::scalar_at(job.count_span(role)), 1).guess("use `replicas: 1`"));
            }
        }
    }
}

/// A replica's `TF_CONFIG`. `cluster` is JSON already, since all replicas share it.
pub fn config(cluster: &str, replica: &Replica) -> String {
    format!(r#"{{"cluster":{cluster},"task":{},"environment":"cloud"}}"#, task(replica))
}

fn task(replica: &Replica) -> String {
    format!(r#"{{"type":{},"index":{}}}"#, json!(replica.role.name.to_lowercase()), replica.index)
}

/// With dynamic workers, a replica knows only itself and, if it is a worker, the parameter servers.
fn sparse_cluster(cluster: &BTreeMap<String, Vec<String>>, role: &str, index: u32) -> serde_json::Value {
    let own = cluster.get(role).and_then(|addresses| addresses.get(index as usize));
    match role {
        "ps" => json!({ "worker": {}, "ps": [own] }),
        "worker" => json!({ "worker": { index.to_string(): own }, "ps": cluster.get("ps") }),
        _ => json!({ "worker": {}, "ps": [] }),
    }
}

impl Wiring for TensorFlow {
    const FRAMEWORK: Framework = Framework {
        specs_field: "tfReplicaSpecs",
        labels: PodLabels::v1("tfjob-controller"),
        container: "tensorflow",
        port_name: "tfjob-port",
        port: 2222,
        restart_policy: "Never",
        roles: &[
            ("Chief", Duty::Leader),
            (MASTER, Duty::Leader),
            ("PS", Duty::Server),
            (WORKER, Duty::Worker),
            ("Evaluator", Duty::Other),
        ],
        any_role: true,
    };

    fn check(&self, job: &Job, findings: &mut Findings) {
        pitfalls::check_empty_roles(job, findings);
        check_roles(job, findings);
        let leader = job.roles.iter().find(|role| role.duty == Duty::Leader);
        if let Some(leader) = leader
            && self.dynamic_workers
            && !Self::trains_alone(job)
        {
            let message = format!(
                "with `enableDynamicWorker` the cluster in the `TF_CONFIG` of `{}` lists nobody, so TensorFlow stops at start",
                leader.name
            );
            let help = "remove `enableDynamicWorker`, or let worker 0 lead";
            findings
                .report(&UNUSABLE_TF_ROLE, &job.root()["spec"]["enableDynamicWorker"], message, help)
                .related(leader, "gets no peers");
        }
    }

    fn rendezvous(&self, job: &Job, role: &Role) -> Option<Rendezvous> {
        let cluster = Rendezvous::tensorflow(job, role);
        (!Self::trains_alone(job))
            .then_some(Rendezvous { needs_every_pod: cluster.needs_every_pod && !self.dynamic_workers, ..cluster })
    }

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        if Self::trains_alone(job) {
            return;
        }
        let domain = job.qualified("", self.cluster_domain.as_deref());
        let cluster: BTreeMap<_, _> =
            job.roles.iter().map(|role| (role.name.to_lowercase(), addresses(job, role, &domain))).collect();
        let whole_cluster = serde_json::to_string(&cluster).unwrap_or_default();
        for replica in replicas {
            let config = if self.dynamic_workers {
                let sparse = sparse_cluster(&cluster, &replica.role.name.to_lowercase(), replica.index);
                format!(r#"{{"cluster":{sparse},"task":{}}}"#, task(replica))
            } else {
                config(&whole_cluster, replica)
            };
            if let Some(main) = pod::containers_mut(&mut replica.pod["spec"]).get_mut(replica.role.main_container) {
                main["env"].push(env_var("TF_CONFIG", config));
            }
        }
    }
}
