//! Volcano's PodGroup.

pub use crate::cluster::volcano::GROUP_ANNOTATION;
use crate::job::{Gang, Job, Membership, Object};
use crate::yaml::Node;

pub fn apply(job: &Job, gang: &Gang, objects: &mut [Object]) -> Node {
    super::enrol(job, gang, objects, "volcano", |pod, role| {
        pod.set_annotation(GROUP_ANNOTATION, &gang.name);
        if let Some(role) = role
            && gang.membership == Membership::KeepsScheduler
        {
            pod.set_annotation("volcano.sh/task-spec", role.to_lowercase());
        }
    });
    let mut group = super::pod_group(job, gang, "scheduling.volcano.sh/v1beta1");
    group["spec"].set("queue", gang.queue.or(&"default".into()));
    group["spec"].set("priorityClassName", gang.priority_class.non_empty());
    group["spec"].merge(&gang.volcano_spec);
    group
}
