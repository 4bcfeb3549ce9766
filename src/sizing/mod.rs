//! Replica counts, and whether each job fits. Pure: the same jobs and snapshot give the same answer.

mod fingerprint;

pub use fingerprint::fingerprint;

use serde::Serialize;

use crate::cluster::Inventory;
use crate::config::Settings;
use crate::diagnostic::Diagnostic;
use crate::job::Job;
use crate::resources::Resources;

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
pub enum Origin {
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

pub struct Outcome {
    /// For an automatic job.
    pub size: Option<u32>,
    pub origin: Origin,
    pub fit: Fit,
    pub reason: String,
}

pub struct Sizing {
    /// One for each candidate, in order.
    pub outcomes: Vec<Outcome>,
    /// Each with the position of its candidate.
    pub diagnostics: Vec<(usize, Diagnostic)>,
}

pub fn size(candidates: &[Candidate], inventory: &Inventory, _settings: &Settings) -> Sizing {
    let outcome = |&Candidate { job, pin }: &Candidate| {
        let (size, origin) = match (&job.auto_size, pin, &inventory.snapshot) {
            (None, ..) => (None, Origin::Written),
            (_, Pin::Locked(size), _) => (Some(size), Origin::Lock),
            (Some(auto), _, None) => (Some(auto.smallest()), Origin::Unresolved),
            (Some(auto), _, Some(snapshot)) => {
                let wanted = Resources::of_pod(&job.roles[auto.role].template["spec"]);
                let room = snapshot.nodes.iter().map(|node| {
                    let tenants = || {
                        snapshot
                            .pods
                            .iter()
                            .filter(|pod| pod.node_name.as_ref() == Some(&node.name) && !pod.is_finished())
                    };
                    let free = |name: &str| {
                        tenants()
                            .filter_map(|pod| pod.requests.get(name))
                            .fold(node.allocatable.get(name).unwrap_or_default(), |left, used| left - used)
                    };
                    wanted
                        .iter()
                        .filter(|(_, amount)| !amount.is_zero())
                        .map(|(name, amount)| free(name).millis() / amount.millis())
                        .min()
                        .unwrap_or(110)
                });
                let room: i64 = room.sum();
                (
                    Some(auto.sizes().into_iter().rfind(|&size| i64::from(size) <= room).unwrap_or(auto.smallest())),
                    Origin::Fitted,
                )
            }
        };
        Outcome { size, origin, fit: Fit::Unknown, reason: String::new() }
    };
    Sizing { outcomes: candidates.iter().map(outcome).collect(), diagnostics: Vec::new() }
}
