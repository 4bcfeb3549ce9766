//! The running jobs that lose their Pods to another job, or to a change of their queue.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::base::words::count;
use crate::cluster::short_duration;
use crate::job::Job;
use crate::yaml::Text;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Victim {
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
    /// Its ClusterQueue, if Kueue evicts it. The scheduler evicts single Pods, which may be only a part of a job.
    pub queue: Option<Text>,
    pub pods: u32,
    pub gpus: i64,
    pub started: Option<Timestamp>,
    /// Counted up to the moment of the snapshot.
    #[serde(skip)]
    pub running_seconds: Option<i64>,
    /// Whether another job is as likely a victim.
    pub is_tie: bool,
}

/// A victim, and the cause.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Displacement {
    #[serde(flatten)]
    pub victim: Victim,
    /// Reads like ``ClusterQueue `a` is drained``.
    pub cause: String,
    /// If not, it runs on, with quota that its queue no longer has.
    pub is_evicted: bool,
}

impl Victim {
    pub fn is(&self, job: &Job) -> bool {
        self.name == job.name && self.namespace == job.namespace_or_default() && self.kind == job.kind.name
    }

    pub fn running_for(&self) -> Option<String> {
        self.running_seconds.map(short_duration)
    }

    /// Reads like `Job team-b/birch (2 Pods, 16 GPUs, running for 6d4h)`.
    pub fn described(&self) -> String {
        let parts = [
            (self.pods > 0).then(|| count(self.pods, "Pod")),
            Some(count(self.gpus, "GPU")),
            self.running_for().map(|time| format!("running for {time}")),
        ];
        let tie = if self.is_tie { "; or another job that ties with it" } else { "" };
        format!("{self} ({}{tie})", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl Displacement {
    /// Reads like ``Job a/b (8 GPUs) is evicted: ClusterQueue `c` is drained``.
    pub fn described(&self) -> String {
        let fate = if self.is_evicted { "is evicted" } else { "is at risk" };
        format!("{} {fate}: {}", self.victim.described(), self.cause)
    }
}

/// `Job team-b/birch`.
impl fmt::Display for Victim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
