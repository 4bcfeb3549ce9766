//! FlinkClusters and their Pods on a cluster.

use crate::job::{Arena, NamedJob, Progress, State, Stored, StoredRole};
use crate::k8s::keep::{Keep, RESOURCES, fields};
use crate::yaml::{Node, list, map};

const MANAGER: Keep = fields!["replicas", "resources": RESOURCES];

pub const STORED: Stored = Stored {
    keep: fields![
        "apiVersion",
        "kind",
        "metadata": Stored::METADATA,
        "spec": fields!["jobManager": MANAGER, "taskManager": MANAGER],
        "status": fields!["state", "components": fields!["job": fields!["state", "startTime", "completionTime"]]],
    ],
    roles,
    progress,
    job_of_pod: |_, labels| if is_flink(labels) { labels["cluster"].as_str().map(NamedJob::Certain) } else { None },
    role_of_pod: |labels| labels["component"].as_str().or(is_flink(labels).then_some("submitter")),
    index_labels: &[],
    arena: Arena::Nothing,
};

fn is_flink(labels: &Node) -> bool {
    labels["app"].str() == "flink"
}

/// A manager has `resources` and no Pod template, so it is taken for the one container of its Pods.
fn roles(object: &Node) -> Vec<StoredRole<'_>> {
    let managers = object["spec"].entries().iter();
    managers
        .map(|(name, manager)| StoredRole {
            pod_spec: map! { "containers" => list![manager] },
            ..StoredRole::read(name, manager, 1)
        })
        .collect()
}

/// The state is that of the Flink job, else that of the cluster.
fn progress(object: &Node) -> Option<Progress> {
    let job = &object["status"]["components"]["job"];
    let state = match job["state"].or(&object["status"]["state"]).as_str()? {
        "Pending" | "Creating" | "Deploying" | "Updating" | "Reconciling" | "Restarting" => State::Pending,
        "Running" => State::Running,
        "Suspended" => State::Suspended,
        "Succeeded" => State::Succeeded,
        "Failed" | "DeployFailed" | "Lost" => State::Failed,
        "Cancelled" | "Stopped" | "PartiallyStopped" => State::Stopped,
        "Stopping" => State::Terminating,
        _ => State::Unknown,
    };
    Some(Progress::new(state, job))
}
