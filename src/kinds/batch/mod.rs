//! Kubernetes' own Job, `batch/v1`. It is also what a JobSet, and so a TrainJob, ends as.

mod stored;

use std::sync::Arc;

use schemars::SchemaGenerator;

pub(super) use self::stored::{INDEX_LABEL, KEPT_SPEC, OWNED_METADATA, progress, stored_role};
use super::{count, dormant, gang_of};
use crate::base::source::Located;
use crate::job::{
    Blueprint, Dormant, Duty, Expansion, Facts, Gang, Job, JobObject, Kind, Operator, OperatorOnlyFeature, Priorities,
    Reading, Role, Update,
};
use crate::k8s::batch::is_indexed;
use crate::k8s::schema::MISSING_FIELD;
use crate::yaml::{Node, Path, map};

pub const KINDS: &[Kind] = &[Kind {
    // `Job` alone is Volcano's.
    id: "Job.batch",
    name: "Job",
    groups: &["batch"],
    version: "v1",
    slug: "batchjob-v1",
    spec_schema: SchemaGenerator::subschema_for::<k8s_openapi::api::batch::v1::JobSpec>,
    read,
    stored: Some(&stored::STORED),
    passes_through: true,
}];

const CONTROLLER: &str = "kubernetes.io/job-controller";
const MIN_PARALLELISM_ANNOTATION: &str = "kueue.x-k8s.io/job-min-parallelism";
const NAME_LABEL: &str = "batch.kubernetes.io/job-name";

/// The `spec` of a Job or of a Job template.
#[derive(Clone, Copy)]
pub struct JobSpec<'a>(pub &'a Node);

impl<'a> JobSpec<'a> {
    pub fn template(self) -> &'a Node {
        &self.0["template"]
    }

    pub fn parallelism(self) -> u32 {
        count(&self.0["parallelism"], 1)
    }

    pub fn completions(self) -> Option<u32> {
        self.0.get("completions").map(|written| count(written, 1))
    }

    /// How many Pods run at once.
    pub fn pods(self) -> u32 {
        self.completions().map_or(self.parallelism(), |completions| completions.min(self.parallelism()))
    }

    pub fn is_indexed(self) -> bool {
        is_indexed(self.0)
    }

    /// Whether it has more to do than it runs at once, so that its Pods come one after another.
    pub fn runs_in_waves(self) -> bool {
        self.completions().is_some_and(|completions| completions > self.parallelism())
    }

    /// Pods that can reach each other by index are taken for the ranks of one run. Any others work alone.
    fn needs_every_pod(self) -> bool {
        self.is_indexed() && !self.runs_in_waves() && !self.template()["spec"]["subdomain"].is_empty()
    }
}

/// Whether these keys below a Pod template lead to what a queue may change in a suspended job.
pub fn is_placement(keys: &[&str]) -> bool {
    matches!(keys, ["metadata", ..] | ["spec", "nodeSelector" | "tolerations" | "schedulingGates", ..])
}

struct BatchJob {
    /// Whether `completions` may change, which it may only together with `parallelism`.
    is_elastic: bool,
    dormant: Option<Dormant>,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec = JobSpec(&reading.root["spec"]);
    if spec.template()["spec"]["containers"].is_empty() {
        let (at, help) = (spec.template().span().or(spec.0.span()), "add one under `spec.template.spec.containers`");
        reading.findings.report(&MISSING_FIELD, at, "the Job has no container", help);
        return None;
    }
    let workers = Role {
        replicas: spec.pods(),
        replicas_path: Some(Path::of(&["spec", "parallelism"])),
        written_template: spec.template().clone(),
        ..Role::single("worker", spec.template().span(), Duty::Worker, spec.template().clone())
    };
    let is_elastic = spec.is_indexed() && spec.completions() == Some(spec.parallelism());
    let operator = BatchJob { is_elastic, dormant: dormant(reading.root, CONTROLLER) };
    Some(Blueprint { roles: vec![workers], operator: Arc::new(operator) })
}

impl Operator for BatchJob {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        let mut object = job.with_sized_counts();
        object.remove("status");
        object["metadata"].set("namespace", job.namespace.as_ref());
        out.add_for_role(&job.roles[0], object);
    }

    fn gang(&self, job: &Job, _: Priorities) -> Gang {
        let root = job.with_sized_counts();
        let starts_together = JobSpec(&root["spec"]).needs_every_pod() || job.kueue_queue().exists();
        gang_of(job, vec![if starts_together { job.pod_count() } else { job.pod_count().min(1) }])
    }

    fn facts(&self, job: &Job) -> Facts {
        Facts {
            pod_labels: map! { NAME_LABEL => job.named(&job.name) },
            hosts_follow_name: true,
            dormant: self.dormant.clone(),
            ..Facts::default()
        }
    }

    /// `completions` follows the count, unless the Job has more work than Pods or leaves it to a queue.
    fn write_count(&self, role: &Role, root: &mut Node) {
        let spec = JobSpec(&root["spec"]);
        if (spec.is_indexed() || spec.completions().is_some()) && !spec.runs_in_waves() {
            root["spec"].set("completions", role.replicas);
        }
        root["spec"].set("parallelism", role.replicas);
    }

    /// A suspended Job that has never run may still be sent elsewhere.
    fn on_update(&self, path: &Path) -> Update {
        const FREE: [&str; 7] = [
            "parallelism",
            "suspend",
            "backoffLimit",
            "activeDeadlineSeconds",
            "ttlSecondsAfterFinished",
            "maxFailedIndexes",
            "podReplacementPolicy",
        ];
        match path.keys().as_slice() {
            [_, field] if FREE.contains(field) => Update::Applied,
            [_, "completions"] if self.is_elastic => Update::Applied,
            [_, "template", inner @ ..]
                if self.dormant.is_some()
                    && (is_placement(inner) || inner.starts_with(&["spec", "affinity", "nodeAffinity"])) =>
            {
                Update::Applied
            }
            _ => Update::Refused,
        }
    }

    fn job_object(&self, job: &Job) -> JobObject {
        let may_shrink = job.kueue_queue().exists() && job.root().annotations()[MIN_PARALLELISM_ANNOTATION].exists();
        JobObject {
            time_to_live: job.root()["spec"]["ttlSecondsAfterFinished"].span(),
            lowered_by_kueue: may_shrink.then_some("parallelism"),
            ..JobObject::default()
        }
    }

    fn operator_only_features(&self, job: &Job) -> Vec<OperatorOnlyFeature> {
        job.root()["spec"].get("ttlSecondsAfterFinished").map(OperatorOnlyFeature::time_to_live).into_iter().collect()
    }
}
