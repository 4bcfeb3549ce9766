//! Running a request on both sides of a merge: at the base, and in the work tree.

use std::collections::HashSet;
use std::path::Path;
use std::sync::OnceLock;

use super::{Analysis, CheckReport, Invocation, Request, WantedFindings, targets};
use crate::base::diagnostic::Failure;
use crate::base::paths::absolute;
use crate::input::{Base, BaseCommit, Files, STDIN};
use crate::rules::pitfalls::shared_store::SHARED_RENDEZVOUS;

pub struct MergeSides {
    pub base: Base,
    /// It fails if the base has a fault that stops a run, which the merge may repair.
    pub before: Result<Analysis, Failure>,
    pub after: Analysis,
}

struct CopiedBase {
    base: Base,
    analysis: Result<Analysis, Failure>,
}

/// The run at the base, which takes place while the work tree is read.
pub struct BaseRun<'a> {
    commit: &'a BaseCommit,
    request: Request<'a>,
    outcome: OnceLock<Result<CopiedBase, Failure>>,
}

impl BaseRun<'_> {
    /// Waits for the run, and gives `None` if it has failed. None of rayon's workers may wait here, since the run needs them.
    pub fn analysis(&self) -> Option<&Analysis> {
        debug_assert!(rayon::current_thread_index().is_none() || self.outcome.get().is_some());
        let outcome = self.outcome.get_or_init(|| run_at(self.commit, &self.request));
        outcome.as_ref().ok()?.analysis.as_ref().ok()
    }
}

pub fn find_base(reference: &str, invocation: &Invocation) -> Result<BaseCommit, Failure> {
    if invocation.input.paths.iter().any(|path| path == Path::new(STDIN)) {
        let help = "name files or folders, or drop --base";
        return Err(Failure::new("standard input has no version at the base", help));
    }
    BaseCommit::find(reference)
}

pub fn run_both(commit: &BaseCommit, request: &Request) -> Result<MergeSides, Failure> {
    // The sides mostly have the same snapshots, and would each read them if they started together.
    let invocation = request.invocation;
    for env in invocation.covered_envs() {
        invocation.snapshot(invocation.settings(env.as_deref())?.snapshot.as_deref())?;
    }
    let at_base = Request { wanted: WantedFindings::OfAdmission, ..request.clone() };
    let base_run = BaseRun { commit, request: at_base, outcome: OnceLock::new() };
    let after = std::thread::scope(|threads| {
        threads.spawn(|| base_run.analysis().is_some());
        let listing = targets::resolve(&Request { base_run: Some(&base_run), ..request.clone() })?;
        // The stages need the base only to take what the merge prunes out of a snapshot.
        let has_snapshot = listing.targets.iter().any(|target| target.spec.env.snapshot.is_some());
        let base_run = if has_snapshot && base_run.analysis().is_some() { Some(&base_run) } else { None };
        rayon::scope(|_| super::analyse(listing, &Request { base_run, ..request.clone() }))
    });
    let CopiedBase { base, analysis: before } =
        base_run.outcome.into_inner().unwrap_or_else(|| run_at(commit, request))?;
    Ok(MergeSides { base, before, after: after? })
}

/// Drops the findings that the base has too. It judges there only the jobs that those are about.
/// If the base cannot be judged, it drops none and returns the reason.
pub fn subtract_base(
    report: &mut CheckReport,
    commit: &BaseCommit,
    request: &Request,
) -> Result<Option<Failure>, Failure> {
    if report.diagnostics.is_empty() {
        report.subtract(&CheckReport::default());
        return Ok(None);
    }
    let keys = report.diagnostics.iter().flat_map(|found| found.keys());
    let objects: HashSet<_> = keys.filter_map(|key| key.object().cloned()).collect();
    // This one rule finds a fault of one job in the launches of others.
    let needs_all_launches = report.diagnostics.iter().any(|found| *found.rule == SHARED_RENDEZVOUS);
    let wanted = if needs_all_launches { WantedFindings::All } else { WantedFindings::About(&objects) };
    let before = run_at(commit, &Request { wanted, keeps_jobs: false, ..request.clone() })?.analysis;
    if let Ok(before) = &before {
        report.subtract(&before.report);
    }
    Ok(before.err())
}

fn run_at(commit: &BaseCommit, request: &Request) -> Result<CopiedBase, Failure> {
    let base = check_out(commit, request.invocation)?;
    let analysis = super::run(&Request { files: Files::Commit(&base), allows_empty: true, ..request.clone() });
    Ok(CopiedBase { analysis: analysis.map_err(|failure| base.explain(failure)), base })
}

fn check_out(commit: &BaseCommit, invocation: &Invocation) -> Result<Base, Failure> {
    let snapshots = invocation.file.outputs().chain(&invocation.input.flags.cluster.snapshot);
    commit.check_out(&snapshots.map(|path| absolute(path)).collect())
}
