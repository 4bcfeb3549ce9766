//! What sizing says of one job.

use serde::Serialize;

use super::victims::Victim;
use crate::config::Accelerators;
use crate::job::{Job, Role};
use crate::k8s::pod;
use crate::k8s::resources::Resources;
use crate::yaml::Text;

/// Where a job's counts come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SizeOrigin {
    Written,
    Lock,
    Running,
    Fitted,
    /// Automatic, with neither a lock nor a snapshot. The size is the smallest.
    Unresolved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fit {
    Fits,
    Busy,
    Never,
    Unknown,
}

/// What the snapshot shows of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    /// It has no Pod on a node, or there is no snapshot.
    Absent,
    Running,
    /// Only Pods of another revision are on nodes.
    Outdated,
    Finished,
    /// Suspended, or managed elsewhere.
    Dormant,
}

/// Pods of one role on one node.
pub struct Seat {
    /// A position in `Job::roles`.
    pub role: usize,
    pub node: Text,
    pub pods: u32,
}

pub struct Outcome {
    /// The size of an automatic job.
    pub size: Option<u32>,
    pub origin: SizeOrigin,
    pub fit: Fit,
    /// One line that says why.
    pub reason: String,
    pub presence: Presence,
    /// Where its Pods run, and where the ledger keeps room for the others. By role, then by node.
    pub placement: Vec<Seat>,
    /// Whether a scheduler that takes the Pods in another order could leave some without a node.
    pub depends_on_order: bool,
    /// What each Pod holds, for the roles with resource claims whose devices can be counted.
    pub claimed: Vec<(usize, Resources)>,
    /// The running jobs that Kueue or the scheduler preempts for it.
    pub evicts: Vec<Victim>,
    /// Whether those evictions are only likely, since its verdict is unknown or it starts on a schedule.
    pub may_spare: bool,
    /// Whether it runs now, and loses its Pods to another job or to a drained queue.
    pub is_evicted: bool,
}

impl Outcome {
    /// A line for each victim.
    pub fn evictions(&self) -> impl Iterator<Item = String> {
        self.evicts.iter().map(|victim| format!("it {} {}", evicts(self.may_spare), victim.described()))
    }

    /// The accelerators of each Pod of the role at this position. `None` if its claims do not tell.
    pub fn accelerators(&self, job: &Job, role: usize, known: &Accelerators) -> Option<Resources> {
        let spec = &job.roles[role].template["spec"];
        if !pod::has_claims(spec) {
            return Some(known.among(&Resources::of_pod(spec)));
        }
        self.claimed.iter().find(|(own, _)| *own == role).map(|(_, held)| held.clone())
    }

    /// The accelerators that the job's Pods hold in all. `None` if its claims do not tell, or it has no size yet.
    pub fn gpus(&self, job: &Job, known: &Accelerators) -> Option<i64> {
        if job.is_dormant() {
            return Some(0);
        }
        let add = |sum: i64, (at, role): (usize, &Role)| {
            let each = known.count(&self.accelerators(job, at, known)?);
            Some(sum.saturating_add(each.saturating_mul(role.pods().into())))
        };
        job.roles.iter().enumerate().try_fold(0, add).filter(|&sum| sum == 0 || self.origin != SizeOrigin::Unresolved)
    }
}

/// The verb for what a job does to its victims.
pub fn evicts(may_spare: bool) -> &'static str {
    if may_spare { "may evict" } else { "evicts" }
}
