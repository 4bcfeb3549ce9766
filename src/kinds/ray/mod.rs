//! RayCluster, RayJob and RayService `ray.io/v1`, as KubeRay v1.7.0 runs them. The head and each worker group are
//! roles, and so is a RayJob's submitter.

mod cluster;
mod edits;
mod objects;
mod pitfalls;
mod pods;
mod ray_job;
mod ray_service;
mod refusals;
mod schema;
mod start;
mod stored;
mod submitter;

use std::sync::Arc;

use schemars::SchemaGenerator;

use self::cluster::{CLUSTER_LABEL, RayCluster, RayKind};
use self::edits::EditEffects;
use self::submitter::Submission;
use super::inspected::NO_POD_TEMPLATE;
use super::{dormant, gang_of, number_namesakes, refuse_expansion, refuse_sizing, suspended};
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::base::words::excerpt;
use crate::job::{
    Blueprint, Cleanup, Dormant, Duty, Expansion, Facts, Gang, Job, JobObject, Kind, Operator, Priorities, Reading,
    Role, Unmodelled, Update,
};
use crate::k8s::resource::Resource;
use crate::yaml::{Node, Path, Text, map, text};

const CLUSTER: Kind = Kind {
    id: "RayCluster",
    name: "RayCluster",
    groups: &["ray.io"],
    version: "v1",
    slug: "raycluster-v1",
    spec_schema: SchemaGenerator::subschema_for::<schema::RayClusterSpec>,
    read: |reading| read(RayKind::Cluster, reading),
    stored: Some(&stored::OF_CLUSTER),
    passes_through: true,
};

const JOB: Kind = Kind {
    id: "RayJob",
    name: "RayJob",
    slug: "rayjob-v1",
    spec_schema: SchemaGenerator::subschema_for::<schema::RayJobSpec>,
    read: |reading| read(RayKind::Job, reading),
    stored: Some(&stored::OF_JOB),
    ..CLUSTER
};

const SERVICE: Kind = Kind {
    id: "RayService",
    name: "RayService",
    slug: "rayservice-v1",
    spec_schema: SchemaGenerator::subschema_for::<schema::RayServiceSpec>,
    read: |reading| read(RayKind::Service, reading),
    stored: Some(&stored::OF_SERVICE),
    ..CLUSTER
};

/// The Pods of a RayJob or a RayService name only the RayCluster in between.
pub const KINDS: &[Kind] = &[JOB, SERVICE, CLUSTER];

/// KubeRay still serves this version, and stores its objects as `v1`.
pub const OLDER_KINDS: &[Kind] = &[
    Kind { version: "v1alpha1", ..JOB },
    Kind { version: "v1alpha1", ..SERVICE },
    Kind { version: "v1alpha1", ..CLUSTER },
];

/// The one kind of job that another can name: a RayJob with a `clusterSelector` looks up its RayCluster.
pub const SELECTABLE: Resource = Resource {
    group: "ray.io",
    kind: "RayCluster",
    plural: "rayclusters",
    namespaced: true,
    keep: stored::OF_CLUSTER.keep,
};

struct KubeRay {
    owner: RayKind,
    /// The RayCluster that a RayJob selects, as far as it is known. It is `None` if the job has its own.
    selected_cluster: Option<Node>,
    /// It is set if the submitter would take its image from a cluster that is not known.
    unknown_pods: Option<String>,
    domain: Text,
    edits: EditEffects,
}

/// Makes the objects that KubeRay makes for a job and its cluster.
struct ObjectMaker<'a> {
    job: &'a Job,
    cluster: RayCluster<'a>,
    /// The name of the RayCluster object.
    name: Text,
    domain: &'a str,
}

fn read(owner: RayKind, reading: &mut Reading) -> Option<Blueprint> {
    let (root, findings) = (reading.root, &mut *reading.findings);
    let (cluster, spec) = (RayCluster::of(owner, root), &root["spec"]);
    if !refusals::has_pods(cluster, findings) || refuse_sizing(root, findings) {
        return None;
    }
    refusals::check_envelope(owner, root, findings);
    refusals::check_cluster(cluster, findings);
    match owner {
        RayKind::Cluster => {}
        RayKind::Job => ray_job::admit(cluster, findings),
        RayKind::Service => ray_service::admit(cluster, findings),
    }
    let selected = spec["clusterSelector"].non_empty().map(|selector| &selector[CLUSTER_LABEL]);
    let selected_cluster = selected.map(|name| {
        let namespace = root["metadata"]["namespace"].as_str().or(reading.settings.namespace.as_deref());
        let found = reading.references.find(SELECTABLE, namespace.unwrap_or("default"), name.str()).found();
        found.cloned().unwrap_or_else(|| map! { "metadata" => map! { "name" => name } })
    });
    let mut roles = if selected_cluster.is_none() && cluster.spec.exists() { cluster.roles() } else { Vec::new() };
    if owner == RayKind::Job && Submission::of(spec) == Some(Submission::K8sJob) {
        let head = selected_cluster.as_ref().map_or(cluster, |root| RayCluster::of(RayKind::Cluster, root)).head();
        roles.extend(submitter::role(spec, head.container().0.get("image")));
    }
    number_namesakes(&mut roles);
    let mut unknown_pods = None;
    if let Some(name) = selected
        && roles.is_empty()
        && Submission::of(spec) == Some(Submission::K8sJob)
    {
        let reason = format!("it runs on the RayCluster `{}`, which is not among these files", excerpt(name.str()));
        if !findings.has_invalid() {
            let message = format!("the job's submitter is not checked, since {reason}");
            findings.report(&NO_POD_TEMPLATE, name, message, "check the two together");
        }
        unknown_pods = Some(reason);
    }
    // The setting stays out of the revision, since KubeRay applies it and the delivered object does not change.
    let domain = reading.settings.operator.cluster_domain.as_deref().filter(|domain| !domain.is_empty());
    let domain = domain.unwrap_or("cluster.local").into();
    let operator = KubeRay { owner, selected_cluster, unknown_pods, domain, edits: EditEffects::of(cluster) };
    Some(Blueprint { roles, operator: Arc::new(operator) })
}

impl KubeRay {
    fn maker<'a>(&'a self, job: &'a Job) -> ObjectMaker<'a> {
        let (cluster, name) = match &self.selected_cluster {
            Some(root) => (RayCluster::of(RayKind::Cluster, root), root.name()),
            None => (RayCluster::of(self.owner, job.root()), job.name.as_str()),
        };
        ObjectMaker { job, cluster, name: cluster.name(name), domain: &self.domain }
    }

    fn has_cluster(&self, job: &Job) -> bool {
        job.roles.first().is_some_and(|role| role.duty == Duty::Leader)
    }

    fn dormant(&self, root: &Node) -> Option<Dormant> {
        dormant(root, refusals::CONTROLLER)
            .or_else(|| suspended(root, &RayCluster::of(self.owner, root).spec["suspend"]))
    }

    /// A RayJob's cluster stays by default. Whoever writes `false` means to keep it.
    fn cleanup(&self, root: &Node) -> Cleanup {
        let spec = &root["spec"];
        if self.owner != RayKind::Job || spec[ray_job::SHUTDOWN].exists() || spec["deletionStrategy"].exists() {
            return Cleanup::StopsRunningPods;
        }
        Cleanup::LeavesRunningPods {
            span: spec.span(),
            fix: "set `shutdownAfterJobFinishes: true`, or `false` to keep the cluster",
            setting: Some((&["spec", ray_job::SHUTDOWN], "true")),
        }
    }
}

impl Operator for KubeRay {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        let (maker, spec) = (self.maker(job), &job.root()["spec"]);
        if let Some(dormant) = &job.facts().dormant {
            // Only a RayCluster that is itself suspended keeps its Services.
            if dormant.keeps_gang && maker.cluster.spec["suspend"].is_true() && self.has_cluster(job) {
                maker.add_services_and_access(out);
            }
            return;
        }
        let submission = if self.owner == RayKind::Job { Submission::of(spec) } else { None };
        if self.has_cluster(job) {
            maker.add_services_and_access(out);
            maker.add_pods((submission == Some(Submission::Sidecar)).then(|| maker.submitter_sidecar()), out);
            // A job that waits for the user to submit it does not run yet.
            let awaits_user = submission == Some(Submission::Interactive) && spec["jobId"].is_empty();
            if self.owner != RayKind::Cluster && !awaits_user {
                out.add(maker.lasting_head_service());
            }
        }
        if maker.cluster.upgrades_incrementally() {
            out.add(maker.serve_service(&maker.name, self.owner, &Node::NULL));
        } else if self.owner == RayKind::Service {
            out.add(maker.serve_service(&job.name, self.owner, &spec["serveService"]));
        }
        if let Some(role) = job.roles.last().filter(|role| role.duty == Duty::Other) {
            out.add_for_role(role, maker.submitter_job(&role.template));
        }
    }

    /// An autoscaled group can start with its minimum, unless Kueue admits it, which takes the whole count.
    fn gang(&self, job: &Job, _: Priorities) -> Gang {
        let cluster = RayCluster::of(self.owner, job.root());
        let mut minimums: Vec<_> = job.roles.iter().map(Role::pods).collect();
        if cluster.autoscales() && !job.kueue_queue().exists() {
            for (minimum, group) in minimums.iter_mut().skip(1).zip(cluster.workers()) {
                *minimum = group.least().saturating_mul(group.hosts()).min(*minimum);
            }
        }
        Gang { queue: job.root().labels()["volcano.sh/queue-name"].clone(), ..gang_of(job, minimums) }
    }

    fn facts(&self, job: &Job) -> Facts {
        let (pod_labels, generated_labels) = match self.owner {
            RayKind::Cluster => (map! { CLUSTER_LABEL => job.named(&job.name) }, Vec::new()),
            _ if self.selected_cluster.is_some() => (map! { cluster::OWNER_LABEL => job.named(&job.name) }, Vec::new()),
            _ => (map! { "ray.io/is-ray-node" => "yes" }, vec![(CLUSTER_LABEL.into(), text!("{}-", job.name))]),
        };
        let unmodelled = |reason: &String| Unmodelled { unknown_pods: Some(reason.clone()), ..Unmodelled::default() };
        Facts {
            pod_labels,
            generated_labels,
            unmodelled: self.unknown_pods.as_ref().map(unmodelled),
            dormant: self.dormant(job.root()),
            cleanup: self.cleanup(job.root()),
            lifetime: self.edits.lifetime(),
            is_untouched: true,
            yielding_kinds: &["Pod", "Service", "Ingress", "Role", "RoleBinding"],
            ..Facts::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        refuse_expansion(job, "a Ray cluster needs KubeRay to run", findings);
        if self.has_cluster(job) {
            self.maker(job).check_pitfalls(findings);
        }
        if self.owner == RayKind::Job {
            ray_job::check_pitfalls(RayCluster::of(self.owner, job.root()), findings);
        }
    }

    /// KubeRay copies a RayJob's or a RayService's counts into a RayCluster, and the autoscaler writes only to that.
    fn job_object(&self, job: &Job) -> JobObject {
        let cluster = RayCluster::of(self.owner, job.root());
        let groups = if self.owner == RayKind::Cluster && cluster.autoscales() { cluster.workers().count() } else { 0 };
        let count = |at| Path::of(&["spec", "workerGroupSpecs"]).index(at).key("replicas");
        JobObject {
            written_by_autoscaler: (0..groups).map(count).collect(),
            deletes_itself_by: ray_job::deletes_itself(&job.root()["spec"]).then_some("deletionStrategy"),
            ..JobObject::default()
        }
    }

    fn on_update(&self, path: &Path) -> Update {
        self.edits.on_update(path)
    }

    fn on_addition(&self, path: &Path) -> Update {
        self.edits.on_addition(path)
    }

    /// The object is delivered as it is written.
    fn write_count(&self, _: &Role, _: &mut Node) {}
}
