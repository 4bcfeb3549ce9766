//! Replica counts, and whether each job fits. Pure: the same jobs and snapshot give the same answer.

mod attempt;
mod budget;
mod contention;
mod devices;
mod evictions;
mod existing_pods;
mod fingerprint;
mod fleet;
mod forecast;
mod gang_size;
mod holdings;
mod ideal;
pub mod inquiry;
mod job_planner;
mod kai;
mod kueue;
mod ledger;
mod limit;
pub mod lock;
mod margins;
mod mismatch;
mod neighbours;
mod obstacles;
mod own_pods;
mod packing;
mod planner;
mod preemption;
mod preflight;
mod queues;
mod residents;
mod rivals;
mod search;
mod standing;
mod supply;
mod verdict;
mod victims;
mod volcano;
mod volumes;
mod workload;

pub use fingerprint::fingerprint;
pub use gang_size::minimum as gang_minimum;
pub use obstacles::devices;
pub use supply::Supply;
pub use victims::{Displacement, Victim};

use serde::Serialize;

use crate::base::diagnostic::Diagnostic;
use crate::cluster::Inventory;
use crate::config::{Accelerators, Settings};
use crate::job::{Job, Role};
use crate::k8s::pod;
use crate::k8s::resources::Resources;
use crate::yaml::Text;

pub struct Candidate<'a> {
    pub job: &'a Job,
    pub pin: Pin,
}

/// What holds an automatic job's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pin {
    /// A current entry of the lock.
    Locked(u32),
    /// The size that its Pods in the snapshot record, if they do and it still holds.
    Running,
    /// Nothing: fit it afresh.
    Released,
}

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
        self.evicts.iter().map(|victim| format!("it {} {}", verdict::evicts(self.may_spare), victim.described()))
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

#[derive(Default)]
pub struct Sizing {
    /// There is one for each candidate, in order.
    pub outcomes: Vec<Outcome>,
    /// Each comes with the position of its candidate.
    pub diagnostics: Vec<(usize, Diagnostic)>,
    pub aftermath: Aftermath,
}

/// The cluster once every job has had its turn.
#[derive(Default)]
pub struct Aftermath {
    /// Each type of accelerator in the snapshot.
    pub supplies: Vec<Supply>,
    /// The running jobs that lose their quota to something other than a job of the repo.
    pub displaced: Vec<Displacement>,
}

/// `removed` are the jobs that the sync prunes, whose room is then free.
pub fn size(candidates: &[Candidate], removed: &[&Job], inventory: &Inventory, settings: &Settings) -> Sizing {
    let mut sizing = match &inventory.snapshot {
        Some(snapshot) => planner::plan(candidates, removed, (snapshot, inventory), settings),
        None => Sizing { outcomes: candidates.iter().map(unseen).collect(), ..Sizing::default() },
    };
    for (outcome, Candidate { job, .. }) in sizing.outcomes.iter_mut().zip(candidates) {
        let specs =
            job.roles.iter().map(|role| &role.template["spec"]).enumerate().filter(|(_, it)| pod::has_claims(it));
        let held = |spec| inventory.accelerators_of_pod(spec, job.namespace_or_default(), &settings.accelerators);
        outcome.claimed = specs.filter_map(|(role, spec)| Some((role, held(spec)?))).collect();
    }
    sizing
}

/// What can be said with no snapshot.
pub fn unseen(&Candidate { job, pin }: &Candidate) -> Outcome {
    let (size, origin) = match (&job.auto_size, pin) {
        (None, _) => (None, SizeOrigin::Written),
        (Some(_), Pin::Locked(size)) => (Some(size), SizeOrigin::Lock),
        (Some(auto), _) => (Some(auto.smallest()), SizeOrigin::Unresolved),
    };
    Outcome {
        size,
        origin,
        fit: Fit::Unknown,
        reason: "no snapshot of the cluster".into(),
        presence: if job.is_dormant() { Presence::Dormant } else { Presence::Absent },
        placement: Vec::new(),
        depends_on_order: false,
        claimed: Vec::new(),
        evicts: Vec::new(),
        may_spare: false,
        is_evicted: false,
    }
}
