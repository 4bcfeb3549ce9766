//! Judging a count in a command line against a job whose size may change.

use super::{JobFacts, PodFacts};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::AutoSize;
use crate::job::command::Word;

rules! {
    /// A command line has a fixed count, and the job is sized from the cluster.
    ///
    /// The count suits only some of the sizes that `muster/min-replicas` and `muster/max-replicas` allow. At the
    /// others the job hangs, fails or leaves Pods idle. Remove the flag: mpirun then fills the hostfile, and
    /// torchrun reads `PET_NNODES`.
    FIXED_COUNT_IN_SIZED_JOB = "fixed-count-in-sized-job", Pitfall, Warning;
}

/// How a count in a command line relates to a number of Pods.
pub struct CountSuits<'f> {
    pub runs: &'f dyn Fn(u64) -> bool,
    /// Whether it also leaves no Pod idle.
    pub fills: &'f dyn Fn(u64) -> bool,
}

/// Warns of a count that suits some of the job's sizes and not others, and says whether it did. A count that
/// runs at no size, or not at the size that the cluster gave, is left for the caller to report.
pub fn cannot_follow_size(
    job: &JobFacts,
    roles: &[&PodFacts],
    count: &Word,
    suits: CountSuits,
    help: &str,
    findings: &mut Findings,
) -> bool {
    let (Some(auto), false) = (&job.auto_size, count.injected) else { return false };
    let pods_at = |size| pods_at(roles, auto, size);
    let (least, most) = (pods_at(auto.smallest()), pods_at(auto.largest()));
    let fails_now = job.subject.inventory.snapshot.is_some() && !(suits.runs)(super::pod_count(roles.iter().copied()));
    let suits_all = (suits.fills)(least) && (suits.fills)(most);
    if least == most || suits_all || fails_now || !auto.sizes().into_iter().any(|size| (suits.runs)(pods_at(size))) {
        return false;
    }
    let outcome = if (suits.runs)(least) && (suits.runs)(most) { "leaves some idle" } else { "cannot start" };
    let message =
        format!("{count} is fixed while sizing gives it {least} to {most} Pods, so at some sizes it {outcome}");
    findings.report(&FIXED_COUNT_IN_SIZED_JOB, count, message, help).related(auto.span, "sized from the cluster");
    true
}

/// How many Pods `roles` have, as in `4 hosts`, or `2 to 4 hosts` while no cluster has settled the size.
pub fn describe(job: &JobFacts, roles: &[&PodFacts], noun: &str) -> String {
    let unsettled = if job.subject.inventory.snapshot.is_none() { job.auto_size.as_ref() } else { None };
    match unsettled.map(|auto| [auto.smallest(), auto.largest()].map(|size| pods_at(roles, auto, size))) {
        Some([least, most]) if least < most => format!("{least} to {most} {noun}s"),
        _ => words::count(super::pod_count(roles.iter().copied()), noun),
    }
}

fn pods_at(roles: &[&PodFacts], auto: &AutoSize, size: u32) -> u64 {
    let pods = |role: &&PodFacts| {
        let sized = auto.counts(size).find(|&(position, _)| position == role.position);
        sized.map_or(role.replicas, |(_, count)| count).saturating_mul(role.pods_per_replica)
    };
    roles.iter().map(pods).map(u64::from).sum()
}
