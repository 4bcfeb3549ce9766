//! Kubeflow's job objects and their Pods on a cluster, from every generation of its operators.

use crate::job::{Arena, NamedJob, Progress, State, Stored, StoredRole};
use crate::k8s::keep::Keep::{self, Each};
use crate::k8s::keep::fields;
use crate::yaml::Node;

const ROLES: Keep = fields!["*": Stored::ROLE];

pub const STORED: Stored = Stored {
    keep: fields![
        "apiVersion",
        "kind",
        "metadata": Stored::METADATA,
        "spec": fields![
            "runPolicy": fields!["activeDeadlineSeconds"],
            "pytorchReplicaSpecs": ROLES,
            "tfReplicaSpecs": ROLES,
            "xgbReplicaSpecs": ROLES,
            "paddleReplicaSpecs": ROLES,
            "jaxReplicaSpecs": ROLES,
            "mpiReplicaSpecs": ROLES,
            "replicaSpecs": ROLES,
        ],
        "status": fields![
            "startTime",
            "completionTime",
            "conditions": Each(&fields!["type", "status", "lastTransitionTime", "lastUpdateTime"]),
        ],
    ],
    roles,
    progress: |object| Progress::from_conditions(&object["status"], state_of),
    job_of_pod,
    role_of_pod: |labels| labels.first_of(&ROLE_LABELS),
    index_labels: &[
        "training.kubeflow.org/replica-index",
        "tf-replica-index",
        "pytorch-replica-index",
        "replica-index",
    ],
    arena: Arena::Submits,
};

pub const STORED_TF_JOB: Stored = Stored { arena: Arena::SubmitsAndShows, ..STORED };

/// The label with no prefix comes last, since users may give it to any Pod.
const ROLE_LABELS: [&str; 5] = [
    "training.kubeflow.org/replica-type",
    "tf-replica-type",
    "pytorch-replica-type",
    "training.kubeflow.org/job-role",
    "replica-type",
];

fn roles(object: &Node) -> Vec<StoredRole<'_>> {
    let roles = object["spec"].entries().iter().flat_map(|(_, roles)| roles.entries());
    roles.map(|(name, role)| StoredRole::read(name, role, 1)).collect()
}

fn state_of(condition: &str) -> Option<State> {
    Some(match condition {
        "Created" | "Restarting" | "Queuing" | "Pending" => State::Pending,
        "Running" => State::Running,
        "Suspended" => State::Suspended,
        "Succeeded" => State::Succeeded,
        "Failed" => State::Failed,
        _ => return None,
    })
}

fn job_of_pod<'a>(kind: &str, labels: &'a Node) -> Option<NamedJob<'a>> {
    let Some(name) = labels["training.kubeflow.org/job-name"].as_str() else {
        let old_labels: &[&str] = match kind {
            "TFJob" => &["tf_job_name", "tf-job-name"],
            "PyTorchJob" => &["pytorch_job_name", "pytorch-job-name"],
            _ => &[],
        };
        return labels.first_of(old_labels).map(NamedJob::Certain);
    };
    let operator = labels["training.kubeflow.org/operator-name"].str();
    let served = operator.strip_suffix("-controller").or((operator == "mpi-operator").then_some("mpijob"));
    let is_certain = served.is_some_and(|served| kind.eq_ignore_ascii_case(served));
    Some(if is_certain { NamedJob::Certain(name) } else { NamedJob::OfUnknownKind(name) })
}
