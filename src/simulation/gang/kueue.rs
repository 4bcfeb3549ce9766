//! Kueue's plain Pod groups, which have no object of their own.

use super::UNSUPPORTED_GANG;
use crate::base::diagnostic::Findings;
use crate::config::Backend;
use crate::job::{Job, KUEUE_PRIORITY_LABEL, KUEUE_QUEUE_LABEL, Object};

pub const GROUP_LABEL: &str = "kueue.x-k8s.io/pod-group-name";

pub fn apply(job: &Job, objects: &mut [Object]) {
    for pod in objects.iter_mut().filter(|object| object.is_pod()).map(|object| &mut object.node) {
        pod.set_label(KUEUE_QUEUE_LABEL, job.kueue_queue());
        pod.set_label(GROUP_LABEL, job.named(&job.name));
        pod.set_annotation("kueue.x-k8s.io/pod-group-total-count", job.pod_count().to_string());
        // Otherwise a finished group keeps its quota, waiting for replacements that nothing makes.
        pod.set_annotation("kueue.x-k8s.io/retriable-in-group", "false");
        if let Some(class) = job.root().labels().get(KUEUE_PRIORITY_LABEL) {
            pod.set_label(KUEUE_PRIORITY_LABEL, class);
        }
    }
}

pub fn check(job: &Job, objects: &[Object], findings: &mut Findings) {
    let workload = objects.iter().find(|object| object.pod().is_some() && !object.is_pod());
    let elsewhere = "use `--emit jobs`, or set `muster/gang` to another back end for this job";
    let (message, help) = if let Some(workload) = workload {
        let (kind, made) = (job.kind.name, workload.node.kind());
        (format!("a Kueue Pod group takes only bare Pods, and this {kind} makes a {made}"), elsewhere.into())
    } else if job.group_backend() != Backend::Kueue {
        (format!("this {} has its own PodGroup, so it cannot be a Kueue Pod group", job.kind.name), elsewhere.into())
    } else if job.kueue_queue().is_empty() {
        (
            "the `kueue` back end needs a queue, and the job names none".into(),
            format!("add the label `{KUEUE_QUEUE_LABEL}` to the job"),
        )
    } else {
        return;
    };
    findings.report(&UNSUPPORTED_GANG, &job.root().annotations()["muster/gang"], message, help);
}
