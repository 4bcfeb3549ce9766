//! Kubernetes' own Deployments, ReplicaSets, StatefulSets, DaemonSets and Pods, when they ask for accelerators.

use crate::job::{Expansion, Job, Update};
use crate::kinds::stateful_set;
use crate::yaml::Node;

/// Whether Kubernetes itself serves a group with a dot in its name.
pub fn serves(group: &str) -> bool {
    matches!(group, "apiextensions.k8s.io" | "admissionregistration.k8s.io" | "resource.k8s.io")
}

pub fn is_workload(root: &Node) -> bool {
    matches!(
        (root.group(), root.kind()),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet") | ("", "Pod")
    )
}

/// Nothing stands between such an object and its Pods, so it is judged as itself.
pub fn expand(job: &Job, out: &mut Expansion) {
    let Some(role) = job.roles.first() else { return };
    let mut object = job.root().clone();
    object.remove("status");
    object["metadata"].set("namespace", job.namespace.as_ref());
    out.add_for_role(role, object.clone());
    if object.kind() == "StatefulSet" {
        let first = crate::kinds::count(&object["spec"]["ordinals"]["start"], 0);
        for index in out.indices(role) {
            let (pod, claims) = stateful_set::pod(job, &object, first.saturating_add(index));
            claims.into_iter().chain([pod]).for_each(|made| out.add_indirect(role, index, made));
        }
    }
}

pub fn unknown_pods(root: &Node) -> Option<String> {
    (is_workload(root) && root.kind() == "DaemonSet").then(|| "it has a Pod on every node that suits it".into())
}

/// What an edit does, given the keys of the field. Gives `None` for any other kind.
pub fn on_update(root: &Node) -> Option<fn(&[&str]) -> Update> {
    fn of_pod(keys: &[&str]) -> Update {
        match keys {
            [_, "containers" | "initContainers", "image"] => Update::Restarts,
            [_, "tolerations" | "activeDeadlineSeconds" | "schedulingGates", ..] => Update::Applied,
            _ => Update::Refused,
        }
    }
    fn of_set(keys: &[&str], template_edit: Update) -> Update {
        match keys {
            [_, "selector" | "serviceName" | "volumeClaimTemplates" | "podManagementPolicy", ..] => Update::Refused,
            [_, "template", ..] => template_edit,
            _ => Update::Applied,
        }
    }
    let spec = &root["spec"];
    if !is_workload(root) {
        None
    } else if root.kind() == "Pod" {
        Some(of_pod)
    } else if spec["updateStrategy"]["type"].str() == "OnDelete"
        || spec["paused"].is_true()
        || root.kind() == "ReplicaSet"
    {
        Some(|keys| of_set(keys, Update::Ignored))
    } else {
        Some(|keys| of_set(keys, Update::Restarts))
    }
}
