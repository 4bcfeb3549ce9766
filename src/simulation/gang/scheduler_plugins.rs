//! The PodGroup of the coscheduling plugin in scheduler-plugins.

use crate::job::{Gang, Job, Object};
use crate::yaml::Node;

pub const GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";

pub fn apply(job: &Job, gang: &Gang, objects: &mut [Object]) -> Node {
    let scheduler = job.used_settings.0.get("scheduler-name").map_or("scheduler-plugins", |name| name);
    super::enrol(job, gang, objects, scheduler, |pod, _| pod.set_label(GROUP_LABEL, job.named(&gang.name)));
    let mut group = super::pod_group(job, gang, "scheduling.x-k8s.io/v1alpha1");
    group["spec"].set("scheduleTimeoutSeconds", &gang.timeout_seconds);
    group
}
