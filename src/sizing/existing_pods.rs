//! A job's own Pods, sorted by what a sync does to them.

use super::Presence;
use super::own_pods::OwnPod;
use crate::cluster::Phase;
use crate::config::Accelerators;
use crate::job::Job;
use crate::yaml::Text;

pub struct ExistingPods<'a> {
    /// How many Pods of each role stay on their nodes or have finished.
    pub settled: Vec<u32>,
    pub kept: Vec<OwnPod<'a>>,
    /// The Pods that still need a node, and those that stay only until an operator has room for new ones.
    pub unsettled: Vec<OwnPod<'a>>,
    /// The Pods that go whether or not new ones fit.
    pub pruned: Vec<OwnPod<'a>>,
    pub presence: Presence,
    /// Whether it has got so far that missing Pods were cleaned up, and will not come.
    pub is_ending: bool,
}

impl<'a> ExistingPods<'a> {
    /// A job that `is_requeued` loses every Pod, since Kueue makes a new Workload for it.
    pub fn of(job: &Job, pods: &[OwnPod<'a>], is_requeued: bool, accelerators: &Accelerators) -> Self {
        let is_dormant = job.is_dormant();
        let revision = if pods.iter().any(|own| own.revision().is_some()) { job.revision() } else { Text::default() };
        let is_current = |own: &OwnPod| !is_dormant && !is_requeued && own.is_current(&revision, accelerators);
        let (mut current, outdated): (Vec<_>, Vec<_>) = pods.iter().copied().partition(is_current);
        let has_outdated = outdated.iter().any(OwnPod::is_bound);
        let is_pruned = |own: &OwnPod| is_dormant || is_requeued || own.pod.terminating || own.revision().is_some();
        let (pruned, mut unsettled): (Vec<_>, Vec<_>) = outdated.into_iter().partition(is_pruned);
        let has_finished = !current.is_empty() && current.iter().all(|own| own.pod.is_finished());
        let is_waiting = current.iter().any(|own| !own.is_bound() && !own.pod.is_finished());
        let is_ending = !is_waiting && current.iter().any(|own| own.pod.phase == Phase::Succeeded);

        // A Pod that waits may be the replacement of one that failed.
        current.retain(|own| own.pod.phase != Phase::Failed || !is_waiting);
        current.sort_by_key(|own| !own.is_bound());
        let (mut settled, mut kept) = (vec![0; job.roles.len()], Vec::new());
        for own in current {
            let role = own.pod_set.role;
            if settled[role] < job.roles[role].pods() && (own.is_bound() || own.pod.is_finished()) {
                settled[role] += 1;
                kept.extend(own.is_bound().then_some(own));
            } else {
                unsettled.push(own);
            }
        }
        let presence = if is_dormant {
            Presence::Dormant
        } else if has_finished {
            Presence::Finished
        } else if !kept.is_empty() {
            Presence::Running
        } else if has_outdated {
            Presence::Outdated
        } else {
            Presence::Absent
        };
        Self { settled, kept, unsettled, pruned, presence, is_ending }
    }

    /// The Pods of each role that the job still lacks.
    pub fn missing(&self, counts: &[u32]) -> Vec<u32> {
        counts.iter().zip(&self.settled).map(|(count, has)| count.saturating_sub(*has)).collect()
    }
}
