//! Replica counts, and whether each job fits. Pure: the same jobs and snapshot give the same answer.

mod attempt;
mod bisect;
mod bit_set;
mod budget;
mod chosen_queue;
mod contention;
mod devices;
mod domain_tree;
mod evictions;
mod existing_pods;
mod fingerprint;
mod flavors;
mod fleet;
mod forecast;
mod gang_size;
mod holdings;
mod ideal;
pub mod inquiry;
mod job_ledger;
mod job_planner;
mod kai;
mod kueue;
mod ledger;
mod limit;
pub mod lock;
mod margins;
mod mismatch;
mod neighbours;
mod node_memo;
mod obstacles;
mod outcome;
mod own_pods;
mod packing;
mod planner;
mod preemption;
mod preflight;
mod prospects;
mod queues;
mod residents;
mod rivals;
mod screening;
mod search;
mod standing;
mod supply;
mod topology_request;
mod turns;
mod usage;
mod verdict;
mod victims;
mod volcano;
mod volumes;
mod waiters;
mod workload;

pub use fingerprint::fingerprint;
pub use gang_size::minimum as gang_minimum;
pub use obstacles::devices;
pub use outcome::{Fit, Outcome, Presence, Seat, SizeOrigin};
pub use supply::Supply;
pub use victims::Displacement;

use crate::base::diagnostic::Diagnostic;
use crate::cluster::Inventory;
use crate::config::Settings;
use crate::job::Job;
use crate::k8s::pod;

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
        Some(snapshot) => turns::plan(candidates, removed, (snapshot, inventory), settings),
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

/// The outcome of a job when there is no snapshot.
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
