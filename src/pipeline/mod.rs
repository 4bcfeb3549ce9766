//! From paths to checked, sized jobs. Files are worked on in parallel, and everything is sorted once.

mod collisions;
mod discover;
mod examine;
mod load;
mod output;
mod pins;
mod placeholders;
mod schemas;
mod skip;

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use self::examine::{Examination, Examiner};
use self::load::{Item, Loaded};
pub use self::pins::Resize;
use crate::cluster::{self, Inventory, Snapshot};
use crate::config::Settings;
use crate::diagnostic::{Diagnostic, Failure, Location, OVER_LIMIT, Severity, rules};
use crate::document::Document;
use crate::job::Job;
use crate::limits::OUTPUT_BYTES;
use crate::sizing::{self, Candidate, Outcome, Sizing};
use crate::source::{Source, Span};
use crate::yaml::Text;
use crate::{deliver, template};

rules! {
    /// The paths hold no job.
    ///
    /// An empty render would make Argo CD or Flux prune every running job, so a wrong path is an error. Under
    /// the `paths` of `muster.toml` it is none, so that a team can remove its last job.
    NO_JOBS = "no-jobs", Invalid, Error;
}

/// What the caller will do with the jobs, which decides the rules that apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Inspect,
    Lock,
    Deliver,
    RenderVerbatim,
}

pub struct Request<'a> {
    /// From the command line. With none, the configured paths or else the working directory.
    pub paths: &'a [PathBuf],
    pub settings: &'a Settings,
    pub snapshot: Option<Snapshot>,
    pub purpose: Purpose,
    pub resize: Resize<'a>,
}

impl<'a> Request<'a> {
    pub fn new(paths: &'a [PathBuf], settings: &'a Settings, snapshot: Option<Snapshot>, purpose: Purpose) -> Self {
        Self { paths, settings, snapshot, purpose, resize: Resize::Nothing }
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Summary {
    pub files: usize,
    pub jobs: usize,
    pub skipped: usize,
    pub errors: usize,
    pub warnings: usize,
}

pub struct Analysis {
    /// With their counts resolved, by namespace and name, so that moving a file changes no output.
    pub jobs: Vec<Job>,
    /// Has an outcome for each of `jobs`.
    pub sizing: Sizing,
    pub inventory: Inventory,
    /// The files that were read and not skipped, in order.
    pub sources: Vec<Arc<Source>>,
    /// The paths that were read, if they may be only a part of the repo.
    pub partial_paths: Option<Vec<PathBuf>>,
    pub diagnostics: Vec<Diagnostic>,
    pub summary: Summary,
    purpose: Purpose,
    /// For each job, the ServiceAccounts that it names and something else writes.
    yielded_accounts: Vec<Vec<Text>>,
}

pub fn analyze(request: Request) -> Result<Analysis, Failure> {
    let Request { paths, settings, snapshot, purpose, resize } = request;
    let Loaded { items, sources, skipped, mut diagnostics } = load::load(paths, settings)?;
    let mut summary = Summary { files: sources.len(), skipped, ..Summary::default() };
    summary.jobs = items.iter().filter(|item| matches!(item, Item::Job { .. })).count();
    let may_be_empty = settings.allow_empty || !settings.paths.is_empty() && discover::is_configured(paths, settings);
    if summary.jobs == 0 && !may_be_empty && !diagnostics.iter().any(|found| found.severity == Severity::Error) {
        diagnostics.push(no_jobs(paths));
    }
    let (mut jobs, sound, others) = sorted(items);
    // A kind's rules about its running operator must know when `render` delivers bare Pods by default.
    jobs.iter_mut().for_each(|job| job.emit = purpose.delivery(job.emit).or(job.emit));
    for document in others.iter().filter(|_| purpose.delivery(settings.emit).is_some()) {
        let mut findings = document.findings();
        deliver::check_name(&document.root, &mut findings);
        diagnostics.append(&mut findings.list);
    }
    diagnostics.extend(snapshot.iter().flat_map(|snapshot| cluster::check(snapshot, settings)));
    let inventory = Inventory::new(snapshot, others);

    let pins = pins::pins(&jobs, resize, settings, &mut diagnostics)?;
    let candidates: Vec<_> = jobs.iter().zip(pins).map(|(job, pin)| Candidate { job, pin }).collect();
    let mut sizing = sizing::size(&candidates, &inventory, settings);
    for (job, size) in jobs.iter_mut().zip(&sizing.outcomes).filter_map(|(job, outcome)| Some((job, outcome.size?))) {
        *job = job.resized(size);
    }
    let heeded = |(at, found): &(usize, Diagnostic)| sound[*at] && !jobs[*at].ignores(found.rule);
    diagnostics.extend(sizing.diagnostics.drain(..).filter(heeded).map(|(_, found)| found));

    let examiner = Examiner { settings, inventory: &inventory, purpose };
    let planned = jobs.par_iter().zip(&sizing.outcomes).zip(sound);
    let mut examined: Vec<_> = planned.map(|((job, outcome), sound)| examiner.examine(job, outcome, sound)).collect();
    diagnostics.extend(examined.iter_mut().flat_map(|examination| examination.diagnostics.drain(..)));
    diagnostics.extend(too_much_output(&jobs, &examined));
    let yielded_accounts =
        collisions::share_accounts(examined.iter_mut().map(|examination| &mut examination.claims), &inventory.repo);
    diagnostics.extend(collisions::check(
        &jobs,
        examined.into_iter().map(|examination| examination.claims),
        &inventory.repo,
    ));

    let diagnostics = settle(diagnostics, settings);
    let count = |severity| diagnostics.iter().filter(|found| found.severity == severity).count();
    (summary.errors, summary.warnings) = (count(Severity::Error), count(Severity::Warning));
    let partial_paths = (!discover::covers_all(paths, settings))
        .then(|| paths.iter().map(|path| discover::display_path(path)).collect());
    Ok(Analysis { jobs, sizing, inventory, sources, partial_paths, diagnostics, summary, purpose, yielded_accounts })
}

impl Analysis {
    pub fn planned(&self) -> impl Iterator<Item = (&Job, &Outcome)> {
        self.jobs.iter().zip(&self.sizing.outcomes)
    }
}

/// The jobs that could be read, whether each is sound so far, and the other objects in an order that applies.
fn sorted(items: Vec<Item>) -> (Vec<Job>, Vec<bool>, Vec<Document>) {
    let (mut jobs, mut others) = (Vec::new(), Vec::new());
    for item in items {
        match item {
            Item::Job { job, is_sound } => jobs.extend(job.map(|job| (job, is_sound))),
            Item::Other(document) => others.push(document),
        }
    }
    jobs.sort_by_cached_key(|(job, _)| (Text::from(job.namespace_or_default()), job.name.clone(), job.kind.name));
    others.sort_by_cached_key(|Document { root, .. }| {
        let comes_first = matches!(root.kind(), "Namespace" | "CustomResourceDefinition");
        (!comes_first, [root.namespace(), root.kind(), root.name(), root.group()].map(Text::from))
    });
    let (jobs, sound) = jobs.into_iter().map(|(job, sound)| (*job, sound)).unzip();
    (jobs, sound, others)
}

fn no_jobs(paths: &[PathBuf]) -> Diagnostic {
    let first = paths.first().map_or(".".into(), |path| discover::display_path(path));
    let location = Location { source: Arc::new(Source::new(first, String::new())), span: Span::NONE };
    let place = if paths.len() > 1 { "here or in the other paths" } else { "here" };
    let kinds: std::collections::BTreeSet<_> = crate::kinds::all().map(|kind| kind.name).collect();
    let help =
        format!("check the path; muster looks for {} in YAML and JSON files", crate::words::series(kinds, "and"));
    Diagnostic::new(&NO_JOBS, location, format!("there is no job {place}"), help)
}

fn too_much_output(jobs: &[Job], examined: &[Examination]) -> Option<Diagnostic> {
    let total: u64 = examined.iter().map(|examination| examination.output_bytes).sum();
    let (largest, _) = jobs
        .iter()
        .zip(examined)
        .max_by_key(|(_, examination)| examination.output_bytes)
        .filter(|_| total > OUTPUT_BYTES)?;
    let message = format!(
        "about {} MiB would be over the total output limit of {} MiB, and this job is the largest",
        total >> 20,
        OUTPUT_BYTES >> 20
    );
    Some(Diagnostic::new(
        &OVER_LIMIT,
        largest.document.headline(),
        message,
        "lower its counts, or deliver it with `muster/emit: jobs`",
    ))
}

/// Applies the configured levels, sorts, and says each thing once.
fn settle(diagnostics: Vec<Diagnostic>, settings: &Settings) -> Vec<Diagnostic> {
    let levelled =
        |found: Diagnostic| Some(Diagnostic { severity: settings.severity(found.rule, found.severity)?, ..found });
    let mut settled: Vec<_> =
        diagnostics.into_iter().map(placeholders::recognize).map(template::trace).filter_map(levelled).collect();
    fn place(found: &Diagnostic) -> (&std::path::Path, Span) {
        (found.location.source.path(), found.location.span)
    }
    settled.sort_by(|left, right| place(left).cmp(&place(right)));
    let mut kept: Vec<Diagnostic> = Vec::with_capacity(settled.len());
    for found in settled {
        let mut here = kept.iter().rev().take_while(|earlier| place(earlier) == place(&found));
        if !here.any(|earlier| earlier.message == found.message) {
            kept.push(found);
        }
    }
    kept
}
