//! Resolving, sizing and checking the jobs, either all of a cluster's together or a few files at a time.

use std::sync::atomic::Ordering;

use rayon::prelude::*;

use crate::base::diagnostic::Failure;
use crate::pipeline::check::{self, Checked};
use crate::pipeline::context::StageContext;
use crate::pipeline::coverage::Tally;
use crate::pipeline::index::Unresolved;
use crate::pipeline::resolve::{self, Resolved};
use crate::pipeline::{quotas, size};
use crate::rules::admission::QuotaUsage;
use crate::sizing::{Aftermath, Outcome};

/// Few files at a time keep `check` small, and several keep the code of each stage in the processor's cache.
const FILES_PER_BATCH: usize = 64;

/// Jobs of one target that have been checked.
#[derive(Default)]
pub struct Batch {
    pub jobs: Vec<Checked>,
    pub quota_usages: Vec<QuotaUsage>,
    pub aftermath: Aftermath,
    pub tally: Tally,
}

/// With no snapshot no job affects the size of another, so the files can be checked in small batches.
pub fn run_apart(unresolved: Vec<Unresolved>, context: &StageContext) -> Result<Batch, Failure> {
    let run = |files| Ok(run_together(vec![files], std::slice::from_ref(context))?.pop().unwrap_or_default());
    let merge = |mut whole: Batch, part: Batch| {
        whole.jobs.extend(part.jobs);
        whole.quota_usages.extend(part.quota_usages);
        whole.tally.absorb(part.tally);
        Ok(whole)
    };
    unresolved.into_par_iter().chunks(FILES_PER_BATCH).map(run).try_reduce(Batch::default, merge)
}

/// Sizes the jobs of several targets against one cluster, and gives a batch for each target.
pub fn run_together(unresolved: Vec<Vec<Unresolved>>, contexts: &[StageContext]) -> Result<Vec<Batch>, Failure> {
    let resolved = unresolved.into_par_iter().zip(contexts).map(|(files, context)| resolve::resolve(files, context));
    let (mut jobs, mut tallies): (Vec<_>, Vec<_>) = resolved.unzip();
    let (outcomes, aftermath) = size::size(&mut jobs, contexts, &mut tallies)?;
    let parts = jobs.into_par_iter().zip(outcomes).zip(tallies).zip(contexts);
    let mut batches: Vec<_> =
        parts.map(|(((jobs, outcomes), tally), context)| check_all(jobs, outcomes, tally, context)).collect();
    if let Some(first) = batches.first_mut() {
        first.aftermath = aftermath;
    }
    Ok(batches)
}

fn check_all(jobs: Vec<Resolved>, outcomes: Vec<Outcome>, mut tally: Tally, context: &StageContext) -> Batch {
    context.request.invocation.jobs_checked.fetch_add(jobs.len(), Ordering::Relaxed);
    let quota_usages = quotas::usages_of(&jobs, context);
    let jobs_per_group = (jobs.len() / 2).clamp(1, FILES_PER_BATCH / 2);
    let groups = jobs.into_par_iter().zip(outcomes).chunks(jobs_per_group);
    let (jobs, found): (Vec<_>, Vec<_>) = groups.flat_map_iter(|group| check::check(group, context)).unzip();
    tally.diagnostics.extend(found.into_iter().flatten());
    Batch { jobs, quota_usages, aftermath: Aftermath::default(), tally }
}
