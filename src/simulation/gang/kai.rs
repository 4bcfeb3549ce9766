//! KAI Scheduler's PodGroup. For a job object, KAI makes one itself.

use super::UNSUPPORTED_GANG;
use crate::base::diagnostic::Findings;
use crate::cluster::kai::{self, SCHEDULER};
use crate::config::Emit;
use crate::job::{Gang, Job, KAI_QUEUE_LABEL, Object};
use crate::yaml::Node;

pub const GROUP_ANNOTATION: &str = "pod-group-name";

pub fn apply(job: &Job, gang: &Gang, objects: &mut [Object]) -> Node {
    super::enrol(job, gang, objects, SCHEDULER, |pod, _| {
        pod.set_annotation(GROUP_ANNOTATION, &gang.name);
        // Otherwise KAI moves a Pod that has an owner into a group of its own making.
        pod.set_annotation("kai.scheduler/skip-podgrouper", "true");
    });
    let mut group = job.object("scheduling.run.ai/v2alpha2", "PodGroup", &gang.name);
    group["spec"].set("minMember", Node::from(gang.min_member).located(gang.min_member_span));
    group["spec"].set("queue", kai::queue_name(job));
    group["spec"].set("priorityClassName", kai::priority_class(job).non_empty());
    group["spec"].set("preemptibility", kai::preemptibility(job).non_empty());
    group
}

/// KAI reads the queue from the top owner of a Pod, so what takes the job's place must have the job's label.
pub fn pass_on_queue(job: &Job, objects: &mut [Object]) {
    let Some(queue) = job.root().labels().get(KAI_QUEUE_LABEL) else { return };
    if job.emit == Some(Emit::Pods) {
        objects.iter_mut().filter_map(Object::pod_mut).for_each(|pod| pod.set_label(KAI_QUEUE_LABEL, queue));
    }
}

pub fn check(job: &Job, findings: &mut Findings) {
    let stray =
        job.roles.iter().find(|role| role.pods() > 0 && role.template["spec"]["schedulerName"].str() != SCHEDULER);
    if let (Some(role), Some(Emit::Jobs)) = (stray, job.emit) {
        let message =
            format!("the job is delivered as a job object, and nothing sends the Pods of `{}` to KAI", role.name);
        let help = format!("set `schedulerName: {SCHEDULER}` in its Pod template");
        findings.report(&UNSUPPORTED_GANG, role.span, message, help);
    }
}
