//! Running a request on both sides of a merge: at the base, and in the work tree.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::side::RepoSide;
use super::{Analysis, CheckReport, Invocation, Request, WantedFindings, targets};
use crate::base::diagnostic::Failure;
use crate::base::paths::absolute;
use crate::config::{BuildSource, Settings};
use crate::input::{Base, BaseCommit, Files, Filter, STDIN, Selection};

pub struct MergeSides {
    pub base: Base,
    pub before: Analysis,
    pub after: Analysis,
}

/// The run at the base, which takes place while the work tree is read.
pub struct BaseRun<'a> {
    commit: &'a BaseCommit,
    request: Request<'a>,
    outcome: OnceLock<Result<(Base, Analysis), Failure>>,
}

impl BaseRun<'_> {
    /// Waits for the run, and gives `None` if it has failed. None of rayon's workers may wait here, since the run needs them.
    pub fn analysis(&self) -> Option<&Analysis> {
        debug_assert!(rayon::current_thread_index().is_none() || self.outcome.get().is_some());
        let outcome = self.outcome.get_or_init(|| run_at(self.commit, &self.request));
        outcome.as_ref().ok().map(|(_, analysis)| analysis)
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
    let (base, before) = base_run.outcome.into_inner().unwrap_or_else(|| run_at(commit, request))?;
    Ok(MergeSides { base, before, after: after? })
}

/// Drops the findings that the base has too. It judges there only the jobs that those are about.
pub fn subtract_base(report: &mut CheckReport, commit: &BaseCommit, request: &Request) -> Result<(), Failure> {
    if report.diagnostics.is_empty() {
        report.subtract(&CheckReport::default());
        return Ok(());
    }
    let keys = report.diagnostics.iter().flat_map(|found| found.keys());
    let objects: HashSet<_> = keys.filter_map(|key| key.object().cloned()).collect();
    // This one rule finds a fault of one job in the launches of others.
    let needs_all_launches = report.diagnostics.iter().any(|found| found.rule.name == "shared-rendezvous");
    let wanted = if needs_all_launches { WantedFindings::All } else { WantedFindings::About(&objects) };
    let (_, before) = run_at(commit, &Request { wanted, keeps_jobs: false, ..request.clone() })?;
    report.subtract(&before.report);
    Ok(())
}

fn run_at(commit: &BaseCommit, request: &Request) -> Result<(Base, Analysis), Failure> {
    let base = check_out(commit, request.invocation)?;
    let analysis = super::run(&Request { files: Files::Commit(&base), allows_empty: true, ..request.clone() });
    let analysis = analysis.map_err(|failure| base.explain(failure))?;
    Ok((base, analysis))
}

/// The copy has the files that the command line or the settings of either side name, whatever they are called.
fn check_out(commit: &BaseCommit, invocation: &Invocation) -> Result<Base, Failure> {
    let (mut named, mut flags) = (NamedFiles::default(), invocation.input.flags.clone());
    let of_flags = flags.path_lists().into_iter().flat_map(|list| list.iter());
    let given = of_flags.chain(&invocation.input.paths).map(PathBuf::as_path).chain(invocation.file.path());
    named.paths.extend(given.map(absolute));
    for env in invocation.covered_envs() {
        let settings = invocation.settings(env.as_deref())?;
        named.paths.extend(paths_in(&settings).map(|path| absolute(path)));
        named.add_patterns(&settings);
    }
    let base = commit.check_out(&|path| named.has(path))?;

    // The base's own settings can be read only now. They seldom name anything more, and only then is it copied again.
    let (side, mut names_more) = (RepoSide::new(invocation, Files::Commit(&base)), false);
    let settings_of = |env| side.settings_file()?.settings(env).ok();
    for mut settings in side.covered_envs().into_iter().filter_map(settings_of) {
        for path in paths_in(&settings).filter(|path| !path.exists()) {
            names_more |= named.paths.insert(absolute(&base.in_work_tree(path)));
        }
        settings.root = invocation.file.root().into();
        names_more |= named.add_patterns(&settings);
    }
    if names_more { commit.check_out(&|path| named.has(path)) } else { Ok(base) }
}

/// Files of the work tree that a run reads whatever they are called.
#[derive(Default)]
struct NamedFiles {
    paths: HashSet<PathBuf>,
    /// By their patterns. Patterns with a fault have no filter, and the run reports them.
    filters: HashMap<Vec<String>, Option<Filter>>,
}

impl NamedFiles {
    /// Returns whether they are new.
    fn add_patterns(&mut self, settings: &Settings) -> bool {
        let filter = Filter::new(&Selection::default(), settings).ok();
        self.filters.insert(settings.include.clone(), filter).is_none() && !settings.include.is_empty()
    }

    fn has(&self, path: &Path) -> bool {
        self.paths.contains(path) || self.filters.values().flatten().any(|filter| filter.includes(path))
    }
}

/// The paths in the settings that may lead to a single file.
fn paths_in(settings: &Settings) -> impl Iterator<Item = &PathBuf> {
    let lists = [&settings.paths, &settings.apps, &settings.var_files, &settings.crds, &settings.policies];
    let values = settings.sources.iter().filter_map(|source| match source {
        BuildSource::Chart(chart) => Some(&chart.values),
        BuildSource::Kustomization(_) => None,
    });
    let values = values.chain(settings.chart_values.values());
    lists.into_iter().chain(values).flatten().chain(&settings.snapshot)
}
