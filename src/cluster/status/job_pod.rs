//! A Pod's part in its job.

use jiff::Timestamp;

use crate::cluster::{ClusterPod, Phase};
use crate::config::Accelerators;
use crate::job::{REVISION_LABEL, Stored};
use crate::kinds;

/// The roles whose Pod is the chief, best first.
const LEADERS: [&str; 6] = ["chief", "master", "launcher", "mpimaster", "head", "jobmanager"];
/// The roles that work for the others, and never end by themselves.
const HELPERS: [&str; 3] = ["ps", "evaluator", "taskmanager"];
const SUBMITTER: &str = "submitter";

#[derive(Clone, Copy)]
pub struct JobPod<'a> {
    pub pod: &'a ClusterPod,
    pub role: &'a str,
    pub index: Option<u32>,
    /// The count is unknown if the snapshot does not show what the Pod's claims were given.
    pub gpus: Option<i64>,
    /// The age in seconds.
    pub age: Option<i64>,
}

pub fn leads(role: &str) -> bool {
    LEADERS.iter().any(|leader| leader.eq_ignore_ascii_case(role))
}

/// Whether an operator has labelled the Pod as one of its replicas.
pub fn is_replica(pod: &ClusterPod) -> bool {
    kinds::stored().any(|(_, stored)| pod.labels.first_of(stored.index_labels).is_some())
}

impl<'a> JobPod<'a> {
    /// `stored` belongs to the kind of the Pod's job. If that is not known, the labels of any kind will do.
    pub fn new(
        pod: &'a ClusterPod,
        stored: Option<&'static Stored>,
        accelerators: &Accelerators,
        now: Timestamp,
    ) -> Self {
        let kinds: Vec<_> = stored.map_or_else(|| kinds::stored().map(|(_, any)| any).collect(), |own| vec![own]);
        let index = kinds.iter().find_map(|stored| pod.labels.first_of(stored.index_labels));
        Self {
            pod,
            role: kinds.iter().find_map(|stored| (stored.role_of_pod)(&pod.labels)).unwrap_or_default(),
            index: index.or_else(|| pod.name.rsplit('-').next()).and_then(|index| index.parse().ok()),
            gpus: pod.accelerators(accelerators).map(|held| accelerators.count(&held)),
            age: pod.created.map(|created| super::seconds_between(created, now)),
        }
    }

    /// Only a bare Pod has one.
    pub fn revision(&self) -> Option<&'a str> {
        revision(self.pod)
    }

    /// Leaders come first, then workers, then other roles, then helpers.
    pub(super) fn rank(&self) -> usize {
        let leader = LEADERS.iter().position(|leader| leader.eq_ignore_ascii_case(self.role));
        let is_worker = ["worker", "workers", "node"].iter().any(|worker| worker.eq_ignore_ascii_case(self.role));
        leader.unwrap_or(LEADERS.len() + usize::from(!is_worker) + usize::from(self.is_helper()))
    }

    pub(super) fn is_helper(&self) -> bool {
        HELPERS.iter().any(|helper| helper.eq_ignore_ascii_case(self.role))
    }

    /// Whether its role is one Pod, whose success is the job's.
    pub(super) fn decides(&self) -> bool {
        leads(self.role) || self.role == SUBMITTER
    }

    /// What the tries of one replica share. A Job gives each the same index, and a name that differs only in its last part.
    pub(super) fn replica(&self) -> (&'a str, Option<u32>, Option<&'a str>) {
        if self.decides() {
            return (self.role, None, None);
        }
        (self.role, self.index, self.pod.name.rsplit_once('-').map(|(stem, _)| stem))
    }

    pub(super) fn is(&self, phase: Phase) -> bool {
        self.pod.phase == phase
    }

    pub(super) fn holds_node(&self) -> bool {
        self.pod.node_name.is_some() && !self.pod.is_finished()
    }

    pub(super) fn held_gpus(&self) -> Option<i64> {
        if self.holds_node() { self.gpus } else { Some(0) }
    }
}

pub fn revision(pod: &ClusterPod) -> Option<&str> {
    if pod.owner.is_none() { pod.labels[REVISION_LABEL].as_str() } else { None }
}
