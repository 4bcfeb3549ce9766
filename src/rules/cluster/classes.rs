//! The PriorityClasses, WorkloadPriorityClasses and RuntimeClasses that a job names.

use super::existing;
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::cluster::Resource;
use crate::config::Backend;
use crate::job::KUEUE_PRIORITY_LABEL;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// A job names a PriorityClass that neither the cluster nor the repo has.
    ///
    /// The job is stored, and then the API server refuses each of its Pods. If only a Volcano PodGroup names the
    /// class, the job runs at the default priority, and this is a warning. A job whose label names a WorkloadPriorityClass
    /// that does not exist is stored too, and Kueue never starts it.
    UNKNOWN_PRIORITY_CLASS = "unknown-priority-class", Cluster, Error;

    /// A Pod names a RuntimeClass that neither the cluster nor the repo has.
    ///
    /// The job is stored, and then the API server refuses each of its Pods. Many clusters make the GPU runtime
    /// their default and have no class for it, so `runtimeClassName` can often go.
    UNKNOWN_RUNTIME_CLASS = "unknown-runtime-class", Cluster, Error;
}

const BUILT_IN: [&str; 2] = ["system-cluster-critical", "system-node-critical"];

pub fn check(subject: &Subject, findings: &mut Findings) {
    let Subject { job, inventory, .. } = *subject;
    let problem = |resource: Resource, name: &Node, consequence: &str| {
        let name = name.non_empty()?.str();
        (inventory.find(resource, "", name).is_absent()
            && !(resource == Resource::PRIORITY_CLASS && BUILT_IN.contains(&name)))
        .then(|| {
            let message = format!("the cluster has no {} `{}`, so {consequence}", resource.kind, words::excerpt(name));
            (message, existing(inventory, resource, "", name))
        })
    };
    for role_pod in subject.role_pods() {
        for (rule, resource, field) in [
            (&UNKNOWN_PRIORITY_CLASS, Resource::PRIORITY_CLASS, "priorityClassName"),
            (&UNKNOWN_RUNTIME_CLASS, Resource::RUNTIME_CLASS, "runtimeClassName"),
        ] {
            let name = &role_pod.spec()[field];
            if let Some((message, help)) = problem(resource, name, "it refuses these Pods") {
                findings.report(rule, name.span().or(role_pod.role.span), message, help);
            }
        }
    }
    let name = &job.queued_object().labels()[KUEUE_PRIORITY_LABEL];
    if job.kueue_queue().exists()
        && let Some((message, help)) = problem(Resource::WORKLOAD_PRIORITY_CLASS, name, "Kueue never starts the job")
    {
        findings.report(&UNKNOWN_PRIORITY_CLASS, name, message, help);
    }
    if job.group_backend() == Backend::Volcano && inventory.knows_all(Resource::PRIORITY_CLASS) {
        let name = job.gang().priority_class;
        let is_on_pods = subject.role_pods().any(|role_pod| role_pod.spec()["priorityClassName"] == name);
        let found = problem(Resource::PRIORITY_CLASS, &name, "the gang gets the default priority");
        if let Some((message, help)) = found
            && !is_on_pods
        {
            findings.report(&UNKNOWN_PRIORITY_CLASS, &name, message, help).severity(Severity::Warning);
        }
    }
}
