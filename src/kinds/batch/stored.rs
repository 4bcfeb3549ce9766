//! Batch Jobs and their Pods on a cluster.

use super::{JobSpec, NAME_LABEL};
use crate::job::{Arena, NamedJob, Progress, State, Stored, StoredRole};
use crate::k8s::keep::Keep::{self, Each, Labels};
use crate::k8s::keep::fields;
use crate::yaml::Node;

pub const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";
pub const KEPT_SPEC: Keep =
    fields!["parallelism", "completions", "activeDeadlineSeconds", "template": Stored::TEMPLATE];
/// The owner is kept, since it shows whether the Job is a part of another job.
pub const OWNED_METADATA: Keep = fields![
    "name",
    "namespace",
    "labels": Labels,
    "annotations": fields!["muster/*"],
    "creationTimestamp",
    "ownerReferences": Each(&fields!["apiVersion", "kind", "name"]),
];

pub const STORED: Stored = Stored {
    keep: fields![
        "apiVersion",
        "kind",
        "metadata": OWNED_METADATA,
        "spec": KEPT_SPEC,
        "status": fields!["startTime", "completionTime", "ready", "conditions": Stored::CONDITIONS],
    ],
    roles: |object| vec![stored_role("worker", JobSpec(&object["spec"]), 1)],
    progress: |object| progress(&object["status"], std::slice::from_ref(&object["status"])),
    job_of_pod: |_, labels| labels[NAME_LABEL].as_str().map(NamedJob::Certain),
    role_of_pod: |labels| labels.get(NAME_LABEL).map(|_| "worker"),
    index_labels: &[INDEX_LABEL],
    arena: Arena::Nothing,
};

pub fn stored_role<'a>(name: &'a str, spec: JobSpec, jobs: u32) -> StoredRole<'a> {
    StoredRole { name, pods: spec.pods().saturating_mul(jobs).into(), pod_spec: spec.template()["spec"].clone() }
}

/// A Job, a JobSet or a TrainJob has no condition while it runs. Then only the `ready` counts of its parts tell.
pub fn progress(status: &Node, parts: &[Node]) -> Option<Progress> {
    let state_of = |condition: &str| match condition {
        "Complete" | "Completed" => Some(State::Succeeded),
        "Failed" => Some(State::Failed),
        "Suspended" => Some(State::Suspended),
        _ => None,
    };
    let is_ready = parts.iter().any(|part| part["ready"].as_int() > Some(0));
    let by_counts = || Progress::new(if is_ready { State::Running } else { State::Pending }, status);
    status.exists().then(|| Progress::from_conditions(status, state_of).unwrap_or_else(by_counts))
}
