//! Kubernetes' own PodGroup, which the default scheduler reads from 1.37 on.

use super::UNSUPPORTED_GANG;
use crate::base::diagnostic::Findings;
use crate::config::Emit;
use crate::job::{Gang, Job, Object};
use crate::yaml::{Node, map};

pub fn apply(job: &Job, gang: &Gang, objects: &mut [Object]) -> Node {
    let mut class = None;
    for pod in objects.iter_mut().filter_map(Object::pod_mut) {
        pod["spec"].set("schedulingGroup", map! { "podGroupName" => job.named(&gang.name) });
        class = class.or_else(|| pod["spec"].get("priorityClassName").cloned());
    }
    let mut group = job.object("scheduling.k8s.io/v1beta1", "PodGroup", &gang.name);
    let minimum = Node::from(gang.min_member).located(gang.min_member_span);
    group["spec"].set("schedulingPolicy", map! { "gang" => map! { "minCount" => minimum } });
    group["spec"].set("priorityClassName", gang.priority_class.non_empty().or(class.as_ref()));
    group
}

/// A kind that is always delivered as it is written is left alone, unless the job itself asks for the back end.
pub fn check(job: &Job, findings: &mut Findings) {
    let asked = &job.root().annotations()["muster/gang"];
    if job.emit == Some(Emit::Jobs) && (asked.exists() || !job.kind.passes_through) {
        let message = "the job is delivered as a job object, and its operator makes no Kubernetes PodGroup";
        findings.report(&UNSUPPORTED_GANG, asked, message, "set `muster/emit: pods`, or choose another back end");
    }
}
