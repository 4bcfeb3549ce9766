//! Gang scheduling back ends: what makes a job's Pods start together or not at all.

mod kai;
mod kubernetes;
mod kueue;
mod pdb;
mod scheduler_plugins;
mod volcano;

use crate::base::diagnostic::{Findings, rules};
use crate::config::Backend;
use crate::job::{Gang, Job, Membership, Object, Priorities};
use crate::yaml::{Node, Text};

pub use kai::GROUP_ANNOTATION as KAI_GROUP_ANNOTATION;
pub use kueue::GROUP_LABEL as KUEUE_GROUP_LABEL;
pub use scheduler_plugins::GROUP_LABEL as COSCHEDULING_GROUP_LABEL;
pub use volcano::GROUP_ANNOTATION as VOLCANO_GROUP_ANNOTATION;

rules! {
    /// The gang back end cannot serve this job.
    ///
    /// Kueue's Pod groups need a queue and take only bare Pods. No operator makes Kubernetes' own PodGroup, a job
    /// object reaches KAI only by its `schedulerName`, and any PodGroup needs a minimum that its API accepts.
    /// Change the job, or choose another back end for it with `muster/gang`.
    UNSUPPORTED_GANG = "unsupported-gang", Invalid, Error;
}

/// Marks the job's Pods as members, and puts the back end's own objects first.
pub fn apply(job: &Job, objects: &mut Vec<Object>, priorities: Priorities) {
    let gang = || job.operator.gang(job, priorities);
    let group = match job.group_backend() {
        Backend::Volcano => Some(volcano::apply(job, &gang(), objects)),
        Backend::SchedulerPlugins => Some(scheduler_plugins::apply(job, &gang(), objects)),
        Backend::Kubernetes => Some(kubernetes::apply(job, &gang(), objects)),
        Backend::Kai => Some(kai::apply(job, &gang(), objects)),
        Backend::Kueue => {
            kueue::apply(job, objects);
            None
        }
        Backend::None | Backend::Pdb => None,
    };
    kai::pass_on_queue(job, objects);
    // A suspended workload is marked for the group that it will join, which does not exist yet.
    if job.facts().dormant.as_ref().is_some_and(|dormant| !dormant.keeps_gang) {
        return;
    }
    let budget = (job.backend == Backend::Pdb).then(|| pdb::apply(job, objects)).flatten();
    objects.splice(0..0, group.into_iter().chain(budget).map(Object::from));
}

/// `objects` are the job's, after [`apply`]. `is_written` is whether muster delivers them in the place of the job
/// object, which Kueue would otherwise admit as a whole.
pub fn check(job: &Job, objects: &[Object], is_written: bool, findings: &mut Findings) {
    if job.backend == Backend::Kueue && is_written {
        kueue::check(job, objects, findings);
    }
    if job.group_backend() == Backend::Kubernetes {
        kubernetes::check(job, findings);
    }
    if job.group_backend() == Backend::Kai {
        kai::check(job, findings);
    }
    let least =
        i64::from(matches!(job.group_backend(), Backend::SchedulerPlugins | Backend::Kubernetes | Backend::Kai));
    for spec in objects.iter().filter(|object| object.node.kind() == "PodGroup").map(|group| &group.node["spec"]) {
        let minimum = spec["minMember"].or(&spec["schedulingPolicy"]["gang"]["minCount"]);
        if let Some(count) = minimum.as_int().filter(|&count| count < least) {
            let message = format!("a {} PodGroup cannot have a minimum of {count}", job.group_backend().name());
            findings.report(&UNSUPPORTED_GANG, minimum, message, format!("use at least {least}"));
        }
    }
}

/// A PodGroup with the fields that both schedulers read.
fn pod_group(job: &Job, gang: &Gang, api_version: &str) -> Node {
    let mut group = job.object(api_version, "PodGroup", &gang.name);
    group["metadata"].set("labels", gang.labels.non_empty());
    group["metadata"].set("annotations", gang.annotations.non_empty());
    group["spec"].set("minMember", Node::from(gang.min_member).located(gang.min_member_span));
    group["spec"].set("minResources", gang.min_resources.as_ref().filter(|resources| !resources.is_empty()));
    group
}

/// Gives each Pod the scheduler, and lets `mark` name the group on it. `mark` also gets the Pod's role.
fn enrol(job: &Job, gang: &Gang, objects: &mut [Object], scheduler: &str, mark: impl Fn(&mut Node, Option<&Text>)) {
    if gang.membership == Membership::Own {
        return;
    }
    for object in objects {
        let role = object.role.map(|at| &job.roles[at].name);
        let Some(pod) = object.pod_mut() else { continue };
        if gang.membership == Membership::ReplacesScheduler {
            pod["spec"].remove("schedulerName");
        }
        pod["spec"].set_default("schedulerName", scheduler);
        mark(pod, role);
    }
}
