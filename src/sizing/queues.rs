//! What sizing asks of a system that stands between a job and the nodes. Kueue, Volcano and KAI each answer it.

use super::flavors::Flavor;
use super::ledger::Ledger;
use super::limit::{Blocker, Limit};
use super::own_pods::OwnPod;
use super::preflight::Preflight;
use super::usage::{QuotaKey, Usage};
use super::workload::Workload;
use crate::cluster::ClusterPod;
use crate::job::Job;
use crate::k8s::quantity::Quantity;
use crate::yaml::Node;

/// Each role with each of its flavors.
pub type Flavors<'a> = Vec<(usize, &'a Flavor<'a>)>;

/// The queues of one system, and what each has given out. A queue is a position that only its system can read.
pub trait Queues<'a> {
    /// The job's queue, if it has one here.
    fn open(&mut self, workload: &Workload<'a>) -> Option<usize>;

    /// Notes what keeps the job out at any size, and what cannot be known. It is asked of every job.
    fn check(&self, workload: &Workload<'a>, is_on_cluster: bool, found: &mut Preflight);

    /// What the queue lets the job take now, or on the empty cluster.
    fn gate(&self, workload: &'a Workload<'a>, queue: usize, ledger: &Ledger, when_empty: bool) -> BoxedGate<'_, 'a>;

    /// What one of the job's Pods holds, on a node with these labels.
    fn held_by(&self, workload: &Workload<'a>, queue: usize, own: &OwnPod<'a>, node_labels: &Node) -> Usage<'a>;

    /// A negative amount gives back.
    fn charge(&mut self, queue: usize, key: QuotaKey<'a>, amount: Quantity);

    /// Gives back what a running Pod of another job holds, as far as the Pod itself tells.
    fn forget(&mut self, _pod: &'a ClusterPod) {}

    /// Notes that this many Pods of each role are left waiting.
    fn wait(&mut self, _workload: &Workload<'a>, _queue: usize, _counts: &[u32]) {}

    /// Why the system may start a job that `limit` stops, in a way that muster does not model.
    fn may_make_room(
        &self,
        _workload: &Workload<'a>,
        _queue: usize,
        _limit: &Limit,
        _ledger: &Ledger,
    ) -> Option<String> {
        None
    }
}

pub type BoxedGate<'q, 'a> = Box<dyn Gate<'a> + 'q>;

/// What one queue lets one job take. Counts are Pods by role.
pub trait Gate<'a> {
    /// Learns at which size the next calls take the job.
    fn consider(&mut self, _sized: &dyn Fn() -> Job) {}

    /// Why a job with this many Pods in all never runs.
    fn refuses(&self, _counts: &[u32]) -> Option<Blocker> {
        None
    }

    /// Lets this many more Pods in, before any node is seen. `passed_over` has the roles and flavors that were given
    /// before, and turned out to have no room. The error is `None` if those leave some role with no flavor to try.
    fn admit(&self, counts: &[u32], passed_over: &[(usize, &str)]) -> Result<QuotaGrant<'a>, Option<Limit>>;

    /// A limit that is worth naming only if the nodes have room.
    fn last_limit(&self) -> Option<Limit> {
        None
    }

    /// All that decides the flavors. Among counts for which it is the same, fewer Pods fit whenever more do.
    fn regime(&self, _counts: &[u32]) -> Regime<'a> {
        Regime::default()
    }
}

pub type Regime<'a> = (Vec<&'a str>, Vec<bool>);

#[derive(Default)]
pub struct QuotaGrant<'a> {
    pub flavors: Flavors<'a>,
    pub usage: Usage<'a>,
}

/// The gate of a job that holds its quota already, in these flavors.
pub struct Admitted<'a>(pub Flavors<'a>);

impl<'a> Gate<'a> for Admitted<'a> {
    fn admit(&self, _counts: &[u32], passed_over: &[(usize, &str)]) -> Result<QuotaGrant<'a>, Option<Limit>> {
        if passed_over.is_empty() { Ok(QuotaGrant { flavors: self.0.clone(), usage: Vec::new() }) } else { Err(None) }
    }
}

pub fn flavors_of<'f, 'a>(flavors: &'f Flavors<'a>, role: usize) -> impl Iterator<Item = &'a Flavor<'a>> + use<'f, 'a> {
    flavors.iter().filter(move |(own, _)| *own == role).map(|(_, flavor)| *flavor)
}
