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
    /// The Pods that go, or still need a node.
    pub unsettled: Vec<OwnPod<'a>>,
    pub presence: Presence,
    /// Whether it has got so far that missing Pods were cleaned up, and will not come.
    pub is_ending: bool,
}

impl<'a> ExistingPods<'a> {
    pub fn of(job: &Job, pods: &[OwnPod<'a>], accelerators: &Accelerators) -> Self {
        let is_dormant = job.is_dormant();
        let revision = if pods.iter().any(|own| own.revision().is_some()) { job.revision() } else { Text::default() };
        let is_current = |own: &OwnPod| !is_dormant && own.is_current(&revision, accelerators);
        let (mut current, mut unsettled): (Vec<_>, Vec<_>) = pods.iter().copied().partition(is_current);
        let has_outdated = unsettled.iter().any(OwnPod::is_bound);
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
        let presence = match () {
            () if is_dormant => Presence::Dormant,
            () if has_finished => Presence::Finished,
            () if !kept.is_empty() => Presence::Running,
            () if has_outdated => Presence::Outdated,
            () => Presence::Absent,
        };
        Self { settled, kept, unsettled, presence, is_ending }
    }
}
