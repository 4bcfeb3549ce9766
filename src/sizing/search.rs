//! The largest size at which an automatic job fits.

use super::attempt::{Booking, FitAttempt};
use super::bisect::last_that;
use super::limit::Limit;
use crate::job::{AutoSize, Job, Role};

pub struct Fitted<'a> {
    /// The largest size that fits, else the smallest.
    pub size: u32,
    /// The next size that the job could have, and what stops it.
    pub next: Option<(u32, Limit)>,
    /// The room for the job at that size, if it was asked for and found.
    pub booking: Option<Booking<'a>>,
}

/// With `books`, the result also has the room at that size, so that the job need not be placed again.
pub fn largest_size<'a>(attempt: &mut FitAttempt<'_, 'a>, auto: &AutoSize, books: bool) -> Fitted<'a> {
    let job = attempt.workload.job;
    let mut sizes = auto.sizes();
    let is_queued = attempt.workload.cluster_queue().is_some();
    sizes.retain(|&size| !is_queued || attempt.refusal(&counts(job, auto, size)).is_none());
    let prepare = |attempt: &mut FitAttempt, size: u32| {
        attempt.consider(|| job.resized(size));
        counts(job, auto, size)
    };
    // Kueue gives a larger gang another flavor, so 6 may fit where 4 do not. Only sizes of one regime are bisected.
    let regime = |&size: &u32| attempt.regimes(&counts(job, auto, size));
    let regimes: Vec<_> = if is_queued { sizes.iter().map(regime).collect() } else { Vec::new() };
    let positions: Vec<_> = (0..sizes.len()).collect();
    let mut runs = positions.chunk_by(|&left, &right| regimes.get(left) == regimes.get(right)).rev();
    let best = runs.find_map(|run| {
        last_that(run, |&at| {
            let counts = prepare(attempt, sizes[at]);
            attempt.fits(&counts)
        })
    });
    let Some(&best) = best else {
        return Fitted { size: sizes.first().copied().unwrap_or(auto.smallest()), next: None, booking: None };
    };
    let next = sizes.get(best + 1).and_then(|&next| {
        let counts = prepare(attempt, next);
        Some((next, attempt.limit(&counts)?))
    });
    let counts = prepare(attempt, sizes[best]);
    let booking = (books && auto.role_takes_size).then(|| attempt.book(&counts).ok()).flatten();
    Fitted { size: sizes[best], next, booking }
}

/// The Pods of each role at a size. The sized role measures the cluster even if it then keeps its own count.
fn counts(job: &Job, auto: &AutoSize, size: u32) -> Vec<u32> {
    let mut counts: Vec<_> = job.roles.iter().map(Role::pods).collect();
    for (role, replicas) in auto.counts(size).chain([(auto.role, size)]) {
        counts[role] = replicas.saturating_mul(job.roles[role].pods_per_replica);
    }
    counts
}
