//! MPIJob: a launcher runs `mpirun`, which starts the ranks on idle workers. Two operators serve the
//! kind, one version each. `v2beta1` reaches its workers by ssh, and `v1` by `kubectl exec`.

mod config;
mod manager;
mod roles;
mod v1;
mod v2beta1;

pub(super) use self::v2beta1::WORKER_WITHOUT_SSHD;
use super::training::{GROUPS, STORED};
use crate::job::{Job, Kind};
use crate::yaml::Node;

pub const KINDS: &[Kind] = &[v2beta1::KIND, v1::KIND];

const OPERATOR_LABEL: &str = "training.kubeflow.org/operator-name";
const JOB_NAME_LABEL: &str = "training.kubeflow.org/job-name";
const JOB_ROLE_LABEL: &str = "training.kubeflow.org/job-role";
const INDEX_LABEL: &str = "training.kubeflow.org/replica-index";

/// An object with the label that both operators put on everything but Pods.
fn labelled(job: &Job, api_version: &str, kind: &str, name: impl Into<Node>) -> Node {
    let mut object = job.object(api_version, kind, name);
    object.set_label("app", job.named(&job.name));
    object
}

/// The environment that keeps a node's GPUs from a launcher that runs no rank.
fn hidden_gpus() -> [Node; 2] {
    ["NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"].map(|name| crate::k8s::pod::env_var(name, Node::NULL))
}

/// Edits the first container, which is the only one that either operator changes.
fn edit_first_container(spec: &mut Node, edit: impl FnOnce(&mut Node)) {
    if let Some(container) = crate::k8s::pod::containers_mut(spec).first_mut() {
        edit(container);
    }
}
