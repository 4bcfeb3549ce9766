//! KubeRay's objects and their Pods on a cluster.

use super::cluster::{CLUSTER_LABEL, GROUP_LABEL, NODE_TYPE_LABEL, OWNER_KIND_LABEL, OWNER_LABEL, RayCluster, RayKind};
use super::pods::REPLICA_INDEX_LABEL;
use super::submitter;
use crate::job::{Arena, NamedJob, Progress, State, Stored, StoredRole};
use crate::k8s::keep::Keep::{self, Each};
use crate::k8s::keep::fields;
use crate::kinds::batch::OWNED_METADATA;
use crate::yaml::Node;

const CLUSTER: Keep = fields![
    "suspend",
    "headGroupSpec": fields!["template": Stored::TEMPLATE],
    "workerGroupSpecs": Each(&fields![
        "groupName",
        "replicas",
        "minReplicas",
        "maxReplicas",
        "numOfHosts",
        "suspend",
        "template": Stored::TEMPLATE,
    ]),
];

pub const OF_CLUSTER: Stored = Stored {
    keep: fields![
        "apiVersion",
        "kind",
        "metadata": OWNED_METADATA,
        "spec": CLUSTER,
        "status": fields!["state", "conditions": Stored::CONDITIONS],
    ],
    roles: |object| roles(RayKind::Cluster, object),
    progress: |object| {
        let state = match object["status"]["state"].str() {
            "ready" => State::Running,
            "suspended" => State::Suspended,
            "failed" => State::Failed,
            _ => State::Pending,
        };
        object.get("status").map(|status| Progress::new(state, status))
    },
    job_of_pod: |_, labels| labels[CLUSTER_LABEL].as_str().map(NamedJob::Certain),
    role_of_pod,
    index_labels: &[REPLICA_INDEX_LABEL],
    arena: Arena::Nothing,
};

pub const OF_JOB: Stored = Stored {
    keep: fields![
        "apiVersion",
        "kind",
        "metadata": OWNED_METADATA,
        "spec": fields!["activeDeadlineSeconds", "rayClusterSpec": CLUSTER],
        "status": fields!["jobDeploymentStatus", "jobStatus", "startTime", "endTime"],
    ],
    roles: |object| roles(RayKind::Job, object),
    progress: |object| {
        let status = object.get("status")?;
        let state = match (status["jobDeploymentStatus"].str(), status["jobStatus"].str()) {
            ("Complete", "STOPPED") => State::Stopped,
            ("Failed" | "ValidationFailed", _) | ("Complete", "FAILED") => State::Failed,
            ("Complete", _) => State::Succeeded,
            ("Suspended" | "Suspending", _) => State::Suspended,
            ("Running", _) => State::Running,
            _ => State::Pending,
        };
        Some(Progress { completed: status["endTime"].as_time(), ..Progress::new(state, status) })
    },
    job_of_pod: |_, labels| match labels[OWNER_LABEL].as_str() {
        Some(name) if labels[OWNER_KIND_LABEL].str() == "RayJob" => Some(NamedJob::Certain(name)),
        _ => owner_of_cluster(labels[CLUSTER_LABEL].str()).map(NamedJob::IfItExists),
    },
    ..OF_CLUSTER
};

pub const OF_SERVICE: Stored = Stored {
    keep: fields![
        "apiVersion",
        "kind",
        "metadata": OWNED_METADATA,
        "spec": fields!["rayClusterConfig": CLUSTER],
        "status": fields!["conditions": Stored::CONDITIONS],
    ],
    roles: |object| roles(RayKind::Service, object),
    progress: |object| {
        let status = object.get("status")?;
        let state_of = |condition: &str| match condition {
            "Ready" => Some(State::Running),
            "Suspended" => Some(State::Suspended),
            _ => None,
        };
        let has_failed = |it: &Node| matches!(it["reason"].str(), "InitializingTimeout" | "ValidationFailed");
        let otherwise =
            if status["conditions"].items().iter().any(has_failed) { State::Failed } else { State::Pending };
        Progress::from_conditions(status, state_of).or(Some(Progress::new(otherwise, status)))
    },
    job_of_pod: |_, labels| owner_of_cluster(labels[CLUSTER_LABEL].str()).map(NamedJob::IfItExists),
    ..OF_CLUSTER
};

/// The RayJob or RayService whose cluster would have this name. KubeRay before 1.4 put `raycluster` in between.
pub fn owner_of_cluster(name: &str) -> Option<&str> {
    let (owner, _) = name.rsplit_once('-').filter(|(_, random)| random.len() == 5)?;
    Some(owner.strip_suffix("-raycluster").unwrap_or(owner))
}

fn roles(owner: RayKind, object: &Node) -> Vec<StoredRole<'_>> {
    let cluster = RayCluster::of(owner, object);
    let groups = cluster.groups().filter(|group| group.0.exists());
    groups
        .map(|group| StoredRole {
            name: group.name().as_str().unwrap_or("head"),
            pods: if group.is_head() { 1 } else { group.replicas().saturating_mul(group.hosts()).into() },
            pod_spec: group.template()["spec"].clone(),
        })
        .collect()
}

fn role_of_pod(labels: &Node) -> Option<&str> {
    match labels[NODE_TYPE_LABEL].str() {
        "head" => Some("head"),
        "worker" => labels[GROUP_LABEL].as_str(),
        _ => (labels[OWNER_KIND_LABEL].str() == "RayJob").then_some(submitter::ROLE),
    }
}
