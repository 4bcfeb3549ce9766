//! The requests and limits that a ResourceQuota makes compulsory.

use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::cluster::Resource;
use crate::k8s::pod;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// A container lacks a request or a limit that the namespace's ResourceQuota makes compulsory.
    ///
    /// A quota on CPU or memory refuses any Pod with a container that does not state that amount. The other Pods
    /// of the job start, and hold their GPUs while they wait. Set the amount, or give the namespace a LimitRange
    /// with defaults.
    QUOTA_NEEDS_RESOURCES = "quota-needs-resources", Cluster, Error;
}

pub fn check(subject: &Subject, findings: &mut Findings) {
    let (inventory, namespace) = (subject.inventory, subject.job.namespace_or_default());
    // Unless the LimitRanges are known, one of them may fill in what is missing.
    if !inventory.knows_all(Resource::LIMIT_RANGE) || inventory.quotas(namespace).next().is_none() {
        return;
    }
    for role_pod in subject.role_pods() {
        let spec = &role_pod.admitted()["spec"];
        // The server does not ask the containers of a Pod that has amounts of its own.
        if !spec["resources"].is_empty() {
            continue;
        }
        for quota in inventory.quotas(namespace).filter(|quota| quota.covers(spec)) {
            for container in pod::all_containers(spec) {
                let keys = quota.hard().map(|(key, _)| key);
                let missing: Vec<_> = keys.filter_map(|key| lacked(container, key)).collect();
                if !missing.is_empty() {
                    report(container, &missing, quota.name(), role_pod.role, findings);
                }
            }
        }
    }
}

/// The field that this key of a quota requires, if the container lacks it.
fn lacked(container: &Node, key: &str) -> Option<String> {
    let (field, name) = key.split_once('.').unwrap_or(("requests", key));
    let states = |field: &str| container["resources"][field][name].exists();
    let is_required = matches!((field, name), ("requests" | "limits", "cpu" | "memory"));
    (is_required && !states(field) && !states("limits")).then(|| format!("`{field}.{name}`"))
}

fn report(container: &Node, missing: &[String], quota: &str, role: impl Located, findings: &mut Findings) {
    let (name, missing) = (&container["name"], words::series(missing, "and"));
    let message = format!(
        "ResourceQuota `{quota}` requires {missing}, which container `{}` lacks, so its Pod is refused",
        name.str()
    );
    let help = if name.is_written() {
        format!("set {missing} in its `resources`")
    } else {
        "the operator adds this container, so give the namespace a LimitRange with defaults".into()
    };
    findings.report(&QUOTA_NEEDS_RESOURCES, name.span().or(role.span()), message, help);
}
