//! Gangs that can never start, or that start in part.

use super::{JobFacts, PodFacts, advice, pod_count};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::config::Backend;
use crate::yaml::edit;

rules! {
    /// A gang's minimum is above the job's number of Pods.
    ///
    /// The scheduler binds no Pod until that many exist, so all of them stay Pending for ever. Without
    /// `minAvailable` the minimum is every Pod, and it follows the job's size.
    GANG_NEVER_COMPLETE = "gang-never-complete", Pitfall, Error;

    /// A gang's minimum lets a job start without ranks that it cannot run without.
    ///
    /// The Pods that fit take their GPUs and wait for the others, and two such jobs can block each other for good.
    /// Only an elastic job gains from a minimum below its number of ranks.
    PARTIAL_GANG = "partial-gang", Pitfall, Warning;

    /// Some Pods of a gang go to a scheduler that does not read its PodGroup.
    ///
    /// A `schedulerName` in a Pod template is kept. Those Pods are bound one by one, and the gang's scheduler
    /// may wait for ever for members that it never sees.
    GANG_BYPASSED = "gang-bypassed", Pitfall, Warning;
}

const DEFAULT_SCHEDULER: &str = "default-scheduler";

pub fn check(job: &JobFacts, findings: &mut Findings) {
    let Some(group) = job.subject.objects.iter().find(|object| object.node.kind() == "PodGroup") else { return };
    check_schedulers(job, findings);
    let minimum = &group.node["spec"]["minMember"];
    let (Some(Ok(least)), true) = (minimum.as_int().map(u64::try_from), minimum.is_written()) else { return };
    let pods = u64::from(job.pod_count());
    let ranks = pod_count(job.active_roles.iter().filter(|role| is_indispensable(job, role)));
    let remove_minimum = || edit::remove(&edit::scalar_at(minimum)).guess("remove `minAvailable`");
    if least > pods {
        let message = format!("the gang waits for {least} Pods and the job has {pods}, so none is ever scheduled");
        findings
            .report(&GANG_NEVER_COMPLETE, minimum, message, "remove `minAvailable`, which then counts every Pod")
            .fix(remove_minimum());
    } else if least < ranks && ranks > 1 {
        let message = format!(
            "the gang may start with {}, which then hold their resources and wait, since training needs all {ranks}",
            words::count(least, "Pod")
        );
        let help = match job.auto_size {
            Some(_) => "remove `minAvailable`, which then follows the job's size".into(),
            None => format!("raise `minAvailable` to {ranks}"),
        };
        let fix = match job.auto_size {
            Some(_) => remove_minimum(),
            None => advice::set_number(minimum, ranks),
        };
        findings.report(&PARTIAL_GANG, minimum, message, help).fix(fix);
    }
}

/// Whether the role's Pods are ranks of a world whose size is fixed.
fn is_indispensable(job: &JobFacts, role: &PodFacts) -> bool {
    if let Some((_, run)) = job.mpi_launcher().and_then(|launcher| launcher.launches.remote()) {
        return !run.elastic && job.is_mpi_host(role);
    }
    if let Some((least, most, _)) = role.launches.peers().and_then(|(_, peers)| peers.node_range()) {
        return least == most && least > 1;
    }
    job.rendezvous(role).is_some_and(|rendezvous| rendezvous.needs_every_pod)
}

fn check_schedulers(job: &JobFacts, findings: &mut Findings) {
    let names = || job.active_roles.iter().map(|role| role.spec.scheduler_name());
    let is_foreign = |name: &str| match (job.group_backend(), job.facts().own_backend) {
        (Backend::Volcano, None) => !name.contains("volcano"),
        // Such a job may name a Volcano that was installed under any name.
        (Backend::Volcano, Some(_)) => name == DEFAULT_SCHEDULER,
        (Backend::Kai, _) => name != crate::cluster::kai::SCHEDULER,
        // The coscheduling plugin can be built into any scheduler, the default one too.
        _ => match &job.subject.settings.operator.scheduler_name {
            Some(configured) => name != configured,
            None => name == DEFAULT_SCHEDULER && names().any(|other| other.str() != name),
        },
    };
    for name in names().filter(|name| name.is_written() && !name.is_empty()) {
        if is_foreign(name.str()) {
            let message = format!(
                "these Pods go to the scheduler `{}`, so they do not start together with their gang",
                words::excerpt(name.str())
            );
            findings
                .report(&GANG_BYPASSED, name, message, "remove `schedulerName`, and the gang's is filled in")
                .fix(edit::remove(name).guess("remove `schedulerName`"));
        }
    }
}
