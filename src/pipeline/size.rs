//! The size stage: each automatic job gets its counts, and every job a verdict on whether it fits.

use super::context::StageContext;
use super::coverage::Tally;
use super::resolve::Resolved;
use super::{AppliedBy, adopt};
use crate::base::diagnostic::{Diagnostic, Failure, rules};
use crate::cluster::Inventory;
use crate::job::{self, Job};
use crate::sizing::lock::Locked;
use crate::sizing::{self, Aftermath, Candidate, Outcome, Pin};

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

/// Sizes the jobs of several targets on one cluster. Each slice has an entry for each target, and so has the result.
/// The counts are written into `targets`.
pub fn size(
    targets: &mut [Vec<Resolved>],
    contexts: &[StageContext],
    tallies: &mut [Tally],
) -> Result<(Vec<Vec<Outcome>>, Aftermath), Failure> {
    let Some(StageContext { inventory, target: first, pruning, .. }) = contexts.first() else {
        return Ok(Default::default());
    };
    let look = |(resolved, context): (&mut Vec<Resolved>, _)| adopt::look(resolved, context);
    let seen: Vec<_> = targets.iter_mut().zip(contexts).map(look).collect::<Result<_, _>>()?;
    // `places` has the target of each candidate and its position there. `outcomes` has a gap for each candidate.
    let (mut candidates, mut places, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
    let mut origins = Vec::new();
    for (of_target, (resolved, context)) in targets.iter().zip(contexts).enumerate() {
        let jobs: Vec<_> = resolved.iter().map(|resolved| &resolved.job).collect();
        let pins = pins(&jobs, context, &mut tallies[of_target].diagnostics)?;
        let pins = pins.into_iter().zip(&seen[of_target]).map(|(pin, seen)| seen.size.map_or(pin, Pin::Locked));
        let (mut own, start) = (Vec::new(), candidates.len());
        for (at, (job, pin)) in jobs.into_iter().zip(pins).enumerate() {
            if job.has_unknown_size() {
                own.push(Some(of_unknown_size(&Candidate { job, pin })));
            } else {
                own.push(None);
                candidates.push(Candidate { job, pin });
                places.push((of_target, at));
            }
        }
        outcomes.push(own);
        if contexts.len() > 1 && context.target.env.selection.is_of_app {
            let pinned = pin_as_the_plugin_would(&mut candidates[start..], context);
            origins.extend(pinned.into_iter().map(|(at, origin)| (start + at, origin)));
        }
    }
    // A job whose file has an error is missing without having been removed, so then no room counts as freed.
    let is_whole = !tallies.iter().flat_map(|tally| &tally.diagnostics).any(Diagnostic::is_refusal);
    let removed = if is_whole { pruning.jobs(targets.iter().flatten().map(|it| it.job.id())) } else { Vec::new() };
    let mut sizing = sizing::size(&candidates, &removed, inventory, &first.settings);
    origins.into_iter().for_each(|(at, origin)| sizing.outcomes[at].origin = origin);
    for (candidate, found) in sizing.diagnostics {
        let (of_target, at) = places[candidate];
        let Resolved { job, is_sound } = &targets[of_target][at];
        if *is_sound && !job.ignores(found.rule) {
            tallies[of_target].diagnostics.push(found);
        }
    }
    for (&(of_target, at), outcome) in places.iter().zip(sizing.outcomes) {
        outcomes[of_target][at] = Some(outcome);
    }
    let outcomes: Vec<Vec<_>> = outcomes.into_iter().map(|own| own.into_iter().flatten().collect()).collect();
    for (Resolved { job, .. }, outcome) in targets.iter_mut().flatten().zip(outcomes.iter().flatten()) {
        if let Some(size) = outcome.size {
            *job = job.resized(size);
        }
    }
    for (at, resolved) in targets.iter_mut().enumerate() {
        tallies[at].diagnostics.extend(adopt::settle(resolved, &seen[at], &contexts[at])?);
    }
    Ok((outcomes, sizing.aftermath))
}

/// A made-up count says nothing of the real job, and must take no room from the others.
fn of_unknown_size(candidate: &Candidate) -> Outcome {
    let reason = candidate.job.facts().unknown_pods();
    Outcome {
        reason: reason.unwrap_or("its size or place depends on a placeholder that has no value").into(),
        origin: sizing::SizeOrigin::Unresolved,
        ..sizing::unseen(candidate)
    }
}

/// The plugin sees only its own app, so that is where an unlocked job gets its count, whatever other apps take.
/// Returns the position of each such job, with where its count comes from.
fn pin_as_the_plugin_would(candidates: &mut [Candidate], context: &StageContext) -> Vec<(usize, sizing::SizeOrigin)> {
    let is_open = |it: &Candidate| it.job.auto_size.is_some() && !matches!(it.pin, Pin::Locked(_));
    let mut origins = Vec::new();
    if candidates.iter().any(is_open) {
        let alone = Inventory::new(context.inventory.snapshot.clone(), context.inventory.repo.clone());
        // A job remembers its simulation. Copies are sized, so that the originals get theirs from the whole cluster.
        let jobs: Vec<_> = candidates.iter().map(|it| it.job.clone()).collect();
        let copies: Vec<_> = jobs.iter().zip(&*candidates).map(|(job, it)| Candidate { job, pin: it.pin }).collect();
        let outcomes = sizing::size(&copies, &[], &alone, &context.target.settings).outcomes;
        for (at, (candidate, outcome)) in candidates.iter_mut().zip(outcomes).enumerate() {
            if let (true, Some(size)) = (is_open(candidate), outcome.size) {
                candidate.pin = Pin::Locked(size);
                origins.push((at, outcome.origin));
            }
        }
    }
    origins
}

/// What holds each job at its size. With `--locked`, a job that the lock does not hold is also reported.
fn pins(jobs: &[&Job], context: &StageContext, diagnostics: &mut Vec<Diagnostic>) -> Result<Vec<Pin>, Failure> {
    let StageContext { request, target, lock, .. } = context;
    let settings = &*target.settings;
    let resize = if target.applied_by == AppliedBy::Muster { request.resize } else { Resize::Nothing };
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
