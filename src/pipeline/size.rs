//! The size stage: each automatic job gets its counts, and every job a verdict on whether it fits.

use super::coverage::Tally;

use super::resolve::Resolved;
use super::target::Context;
use crate::base::diagnostic::{Diagnostic, Failure, rules};
use crate::config::Settings;
use crate::job::{self, Job};
use crate::sizing::lock::{Lock, Locked};
use crate::sizing::{self, Candidate, Outcome, Pin, Supply};

rules! {
    /// With `--locked`, an automatic job has no current entry in `muster.lock`.
    ///
    /// Its size would depend on when the render runs. An entry goes stale when the job's bounds, requests or
    /// placement change. Run `muster lock` with a snapshot, and commit the result.
    STALE_LOCK = "stale-lock", Invalid, Error;
}

/// The jobs to fit afresh, whatever the lock and the running Pods say.
#[derive(Clone, Copy, Default)]
pub enum Resize<'a> {
    #[default]
    Nothing,
    All,
    /// Each is `[KIND/]NAME`.
    Named(&'a [String]),
}

/// Writes the counts into `resolved`, and returns an outcome for each job.
pub fn size(
    resolved: &mut [Resolved],
    context: &Context,
    tally: &mut Tally,
) -> Result<(Vec<Outcome>, Vec<Supply>), Failure> {
    let Context { request, inventory, lock, .. } = context;
    for Resolved { job, .. } in &mut *resolved {
        // A kind's rules about its running operator must know when `render` delivers bare Pods by default.
        job.emit = request.purpose.delivery(job.emit).or(job.emit);
    }
    let jobs: Vec<_> = resolved.iter().map(|resolved| &resolved.job).collect();
    let pins = pins(&jobs, lock, request.resize, &request.settings, &mut tally.diagnostics)?;
    let candidates: Vec<_> = jobs.into_iter().zip(pins).map(|(job, pin)| Candidate { job, pin }).collect();
    // A made-up count says nothing of the real job, and must take no room from the others.
    let is_unknown: Vec<_> = candidates.iter().map(|candidate| candidate.job.has_unknown_size()).collect();
    let known: Vec<_> = (0..candidates.len()).filter(|&at| !is_unknown[at]).collect();
    let planned: Vec<_> = known.iter().map(|&at| Candidate { ..candidates[at] }).collect();
    let mut sizing = sizing::size(&planned, &[], inventory, &request.settings);
    sizing.diagnostics.iter_mut().for_each(|(at, _)| *at = known[*at]);
    for (at, candidate) in candidates.iter().enumerate().filter(|(at, _)| is_unknown[*at]) {
        let reason = "its size or place depends on a placeholder that has no value".into();
        sizing.outcomes.insert(at, Outcome { reason, origin: sizing::Origin::Unresolved, ..sizing::unseen(candidate) });
    }
    let is_heeded =
        |(at, found): &(usize, Diagnostic)| resolved[*at].is_sound && !resolved[*at].job.ignores(found.rule);
    tally.diagnostics.extend(sizing.diagnostics.into_iter().filter(is_heeded).map(|(_, found)| found));
    for (Resolved { job, .. }, outcome) in resolved.iter_mut().zip(&sizing.outcomes) {
        if let Some(size) = outcome.size {
            *job = job.resized(size);
        }
    }
    Ok((sizing.outcomes, sizing.supplies))
}

/// What holds each job at its size. With `--locked`, a job that the lock does not hold is also reported.
fn pins(
    jobs: &[&Job],
    lock: &Lock,
    resize: Resize,
    settings: &Settings,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Vec<Pin>, Failure> {
    let names = if let Resize::Named(names) = resize { names } else { &[] };
    let released: Vec<_> = names.iter().map(|name| job::find(jobs, name)).collect::<Result<_, _>>()?;
    if let Some(fixed) = released.iter().find(|job| job.auto_size.is_none()) {
        return Err(Failure::new(
            format!("{fixed} has fixed counts, so there is nothing to resize"),
            "edit its `replicas`, or add `muster/max-replicas`",
        ));
    }
    let mut pin = |job: &Job| match lock.find(job, settings) {
        _ if matches!(resize, Resize::All) || released.iter().any(|other| std::ptr::eq(*other, job)) => Pin::Released,
        Some(Locked::Size(size)) => Pin::Locked(size),
        Some(state) if settings.locked => {
            let message = match state {
                Locked::Stale => "the job's bounds, requests or placement have changed since its size was locked",
                _ => "muster.lock has no entry for this job",
            };
            let env = settings.env_name.as_ref().map(|env| format!(" --env {env}")).unwrap_or_default();
            let location = job.document.location(job.auto_size.as_ref().map(|auto| auto.span));
            diagnostics.push(Diagnostic::new(
                &STALE_LOCK,
                location,
                message,
                format!("run `muster lock{env}` with a snapshot, and commit muster.lock"),
            ));
            Pin::Running
        }
        _ => Pin::Running,
    };
    Ok(jobs.iter().copied().map(&mut pin).collect())
}
