//! The end of a run: the findings of all targets become one report, and the idle targets are dropped.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::coverage::{Fate, Tally};
use super::secrets::Confidential;
use super::targets::{Build, Loaded, TargetList};
use super::{Analysis, AppliedBy, CheckReport, Delivery, Env, Judged, Request, Scope, Target, bystanders};
use crate::base::diagnostic::{Diagnostic, Severity, rules};
use crate::base::source::Location;
use crate::base::words;
use crate::cluster::{self, Resource};
use crate::input::{Files, display_path};
use crate::kinds;
use crate::rules::written::NOT_CHECKED;

rules! {
    /// The paths hold no job.
    ///
    /// An empty render would make Argo CD or Flux prune every running job, so a wrong path is an error. Under
    /// the `paths` of `muster.toml` it is none, so that a team can remove its last job.
    pub NO_JOBS = "no-jobs", Invalid, Error;
}

/// Joins what the resolver and the stages have found, and keeps the targets that there is something to say about.
pub fn conclude(listing: TargetList, mut judged: Vec<Judged>, request: &Request) -> Analysis {
    bystanders::quieten(&listing.targets, &mut judged);
    let confidential = Confidential::learn(&listing.targets, &mut judged, request.files);
    let TargetList { targets: loaded, accounts: mut by_env, envs_left_out, apps } = listing;
    let mut positions: HashMap<_, _> = by_env.iter().enumerate().map(|(at, (env, _))| (Arc::as_ptr(env), at)).collect();
    let (mut targets, mut idle, mut fit_checked, mut policies_unknown) = (Vec::new(), None, true, false);
    for (loaded, Judged { target, mut tally }) in loaded.into_iter().zip(judged).filter(|(it, _)| it.is_reported) {
        let has_jobs = tally.jobs > 0;
        fit_checked &= !has_jobs || target.inventory.snapshot.is_some();
        let shows = |resource| target.inventory.snapshot.is_none() || target.inventory.knows_all(resource);
        policies_unknown |=
            has_jobs && !(shows(Resource::ADMISSION_POLICY) && shows(Resource::ADMISSION_POLICY_BINDING));
        account_for_builds(loaded, &mut tally);
        let label = (!target.name.is_empty()).then(|| Arc::<str>::from(target.name.as_str()));
        tally.diagnostics.iter_mut().for_each(|found| found.target.clone_from(&label));
        let at = *positions.entry(Arc::as_ptr(&target.env)).or_insert_with(|| {
            by_env.push((target.env.clone(), Tally::default()));
            by_env.len() - 1
        });
        by_env[at].1.absorb(tally);
        let is_asked_for = matches!(request.scope, Scope::Written(_)) || request.invocation.input.target.is_some();
        if is_asked_for || is_worth_listing(&target, has_jobs) {
            targets.push(target);
        } else {
            idle.get_or_insert(target);
        }
    }
    if targets.is_empty() {
        targets.extend(idle);
    }
    check_envs(&mut by_env, !apps.is_empty(), request);
    let mut report = CheckReport::new(by_env, targets.len() > 1, confidential);
    (report.summary.fit_checked, report.summary.envs_left_out) = (fit_checked, envs_left_out);
    report.summary.policies_unknown = policies_unknown;
    let has_direct_apps = targets.iter().any(|target| target.delivery == Delivery::AsWritten);
    let branch = if let Files::Commit(base) = request.files { base.branch.clone() } else { None };
    Analysis { targets, report, apps, branch, has_direct_apps }
}

/// Every app is listed. An env's own input, an overlay or a chart is listed only if something is in it, or may be.
fn is_worth_listing(target: &Target, has_jobs: bool) -> bool {
    match target.applied_by {
        AppliedBy::Muster if target.is_own_input() => {
            has_jobs || !target.inventory.repo.is_empty() || !target.is_built()
        }
        AppliedBy::Nobody => has_jobs || !target.is_built(),
        AppliedBy::Muster | AppliedBy::ArgoCd | AppliedBy::Flux => true,
    }
}

/// Reports an old snapshot, and an env that should have a job and has none.
fn check_envs(by_env: &mut [(Arc<Env>, Tally)], has_apps: bool, request: &Request) {
    let is_writing = matches!(request.scope, Scope::Written(_));
    let has_jobs = by_env.iter().any(|(_, tally)| tally.jobs > 0);
    for (at, (env, tally)) in by_env.iter_mut().enumerate() {
        tally.diagnostics.extend(env.snapshot.iter().flat_map(|snapshot| cluster::check(snapshot, &env.settings)));
        let needs_jobs = if env.delivery.is_written() && (!has_apps || env.selection.is_of_app || is_writing) {
            tally.jobs == 0
        } else {
            // A muster.toml shows that this is the right folder, so only a path on the command line can be wrong.
            let is_set_up = request.invocation.file.path().is_some() && env.selection.named.is_empty();
            !has_jobs && !has_apps && !is_set_up && at == 0
        };
        if needs_jobs && !request.allows_empty && request.invocation.input.target.is_none() {
            tally.diagnostics.extend(no_jobs(env, tally));
        }
    }
}

/// An overlay or a chart that nobody applies and that holds no job is no concern of muster's.
fn account_for_builds(Loaded { spec, builds, found, .. }: Loaded, tally: &mut Tally) {
    let names_gpus = tally.diagnostics.iter().any(|it| *it.rule == NOT_CHECKED && it.unchecked.is_some());
    let is_idle = tally.jobs == 0 && found.is_empty() && !names_gpus;
    let is_foreign = spec.applied_by == AppliedBy::Nobody && !builds.is_empty() && is_idle;
    if is_foreign {
        *tally = Tally { skipped: 1, ..Tally::default() };
    }
    for Build { name, inputs, has_succeeded } in builds {
        let fate = match (is_foreign, has_succeeded) {
            (true, _) => Fate::NoJob("belongs to a kustomization or a chart that has no job"),
            (false, true) => Fate::Built(name),
            (false, false) => Fate::NotBuilt(name),
        };
        tally.fates.extend(inputs.iter().map(|source| (source.path().into(), fate.clone())));
        if !is_foreign {
            tally.sources.extend(inputs);
        }
    }
    tally.diagnostics.extend(found);
}

fn no_jobs(Env { selection, settings, .. }: &Env, tally: &Tally) -> Option<Diagnostic> {
    let paths = &selection.named;
    if selection.allows_empty
        || selection.is_configured(settings)
        || tally.diagnostics.iter().any(|found| found.severity == Severity::Error)
    {
        return None;
    }
    let first = paths.first().map_or(".".into(), |path| display_path(path));
    let place = if paths.len() > 1 { "here or in the other paths" } else { "here" };
    let names: BTreeSet<_> = kinds::names(settings).map(|(_, name)| name).collect();
    let help = format!("check the path; muster looks for {} in YAML and JSON files", words::series(names, "and"));
    let qualifier =
        if tally.diagnostics.iter().any(|found| found.unchecked.is_some()) { " that could be checked" } else { "" };
    Some(Diagnostic::new(&NO_JOBS, Location::of_path(first), format!("there is no job {place}{qualifier}"), help))
}
