//! What a job becomes at its size. The job keeps this, so that every stage reads the same objects.

use std::sync::OnceLock;

use super::{Job, Object, ProcessRow};
use crate::yaml::Node;

/// How many Pods are evaluated besides the first and the last of each role.
pub const MOST_BETWEEN: usize = 24;

/// The Pods of a role differ only by their index, so this holds the first and the last of each, whatever the size.
#[derive(Default)]
pub struct Lowered {
    /// What the operator makes for the first and the last replica of each role, gang included.
    pub ends: Vec<Object>,
    /// The same without the first replicas. The last has the longest names, and is enough to judge them all.
    pub objects: Vec<Object>,
    pub roles: Vec<LoweredRole>,
    /// Whether there is no replica between the ends.
    pub is_whole: bool,
    /// Whether the operator makes other objects for delivery, such as a hostfile with the Pods' final names.
    pub depends_on_delivery: bool,
    /// The Pods of other replicas, as far as they have been asked for.
    pub between: OnceLock<Box<[OnceLock<Object>; MOST_BETWEEN]>>,
    pub table: OnceLock<Vec<ProcessRow>>,
}

/// A role that has Pods.
pub struct LoweredRole {
    /// Its position in `Job::roles`.
    pub position: usize,
    /// The positions in `Lowered::ends` of its first and its last Pod, or of the workloads that make them.
    pub first: usize,
    pub last: usize,
    /// The last Pod with admission's defaults.
    pub admitted: OnceLock<Node>,
}

impl Lowered {
    pub fn new(job: &Job, ends: Vec<Object>) -> Self {
        let mut last_replicas = vec![None; job.roles.len()];
        for (role, replica) in ends.iter().filter_map(|object| object.role.zip(object.replica)) {
            last_replicas[role] = last_replicas[role].max(Some(replica));
        }
        let (mut objects, mut places) = (Vec::new(), vec![[None; 2]; job.roles.len()]);
        for (at, object) in ends.iter().enumerate() {
            let is_last = object.replica.and(object.role).is_none_or(|role| object.replica == last_replicas[role]);
            if is_last {
                objects.push(object.clone());
            }
            if let Some(role) = object.pod().and(object.role) {
                places[role][usize::from(is_last)] = Some(at);
            }
        }
        let role = |(position, [first, last]): (usize, [Option<usize>; 2])| {
            Some(LoweredRole { position, first: first.or(last)?, last: last?, admitted: OnceLock::new() })
        };
        Self { roles: places.into_iter().enumerate().filter_map(role).collect(), ends, objects, ..Self::default() }
    }
}

/// Holds a job's [`Lowered`]. A job is copied in order to be changed, so a copy starts with none.
#[derive(Default)]
pub(super) struct LoweredCell(OnceLock<Box<Lowered>>);

impl Clone for LoweredCell {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Job {
    /// Expands the job, unless that has been done.
    pub fn lowered(&self, add_gang: impl FnOnce(&mut Vec<Object>)) -> &Lowered {
        self.lowered.0.get_or_init(|| {
            let mut out = self.expansion(super::Extent::Ends, None);
            add_gang(&mut out.objects);
            let (is_whole, depends_on_delivery) = (!out.has_skipped.get(), out.depends_on_delivery.get());
            Box::new(Lowered { is_whole, depends_on_delivery, ..Lowered::new(self, out.objects) })
        })
    }
}
