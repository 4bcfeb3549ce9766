//! From paths to checked, sized jobs. Files are worked on in parallel, and everything is sorted once.

mod collisions;
mod discover;
mod examine;
mod load;
mod placeholders;
mod schemas;
mod skip;

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use self::examine::Examiner;
use self::load::{Item, Loaded};
use crate::cluster::{self, Inventory, Snapshot};
use crate::config::Settings;
use crate::diagnostic::{Diagnostic, Failure, Location, Severity, rules};
use crate::job::{Extent, Job};
use crate::sizing::{self, Candidate, Outcome, Pin, Sizing};
use crate::source::{Source, Span};
use crate::yaml::Node;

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
    Deliver,
    RenderVerbatim,
}

pub struct Request<'a> {
    /// From the command line. With none, the configured paths or else the working directory.
    pub paths: &'a [PathBuf],
    pub settings: &'a Settings,
    pub snapshot: Option<Snapshot>,
    pub purpose: Purpose,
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
    /// With their counts resolved, in the order of their files.
    pub jobs: Vec<Job>,
    /// Has an outcome for each of `jobs`.
    pub sizing: Sizing,
    pub inventory: Inventory,
    /// The files that were read, in order.
    pub sources: Vec<Arc<Source>>,
    pub diagnostics: Vec<Diagnostic>,
    pub summary: Summary,
    purpose: Purpose,
}

pub fn analyze(request: Request) -> Result<Analysis, Failure> {
    let Request { paths, settings, snapshot, purpose } = request;
    let Loaded { items, sources, skipped, mut diagnostics } = load::load(paths, settings)?;
    let mut summary = Summary { files: sources.len(), skipped, ..Summary::default() };
    let (mut jobs, mut sound, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for item in items {
        match item {
            Item::Job { job, is_sound } => {
                summary.jobs += 1;
                sound.extend(job.as_ref().map(|_| is_sound));
                jobs.extend(job.map(|job| *job));
            }
            Item::Other(document) => others.push(document),
        }
    }
    if summary.jobs == 0
        && (!paths.is_empty() || settings.paths.is_empty())
        && !settings.allow_empty
        && !has_errors(&diagnostics)
    {
        diagnostics.push(no_jobs(paths));
    }
    diagnostics.extend(snapshot.iter().flat_map(|snapshot| cluster::check(snapshot, settings)));
    let inventory = Inventory::new(snapshot, others);

    let candidates: Vec<_> = jobs.iter().map(|job| Candidate { job, pin: Pin::Running }).collect();
    let mut sizing = sizing::size(&candidates, &inventory, settings);
    for (job, outcome) in jobs.iter_mut().zip(&sizing.outcomes) {
        if let Some(size) = outcome.size {
            *job = job.resized(size);
        }
    }
    let heeded = |(at, found): &(usize, Diagnostic)| sound[*at] && !jobs[*at].ignores(found.rule);
    diagnostics.extend(sizing.diagnostics.drain(..).filter(heeded).map(|(_, found)| found));

    let examiner = Examiner { settings, inventory: &inventory, purpose };
    let examined = jobs
        .par_iter()
        .zip(&sizing.outcomes)
        .zip(sound)
        .map(|((job, outcome), sound)| examiner.examine(job, outcome, sound));
    let (found, claims): (Vec<_>, Vec<_>) = examined.unzip();
    diagnostics.extend(found.into_iter().flatten());
    diagnostics.extend(collisions::check(&jobs, claims, &inventory.repo));

    let diagnostics = settle(diagnostics, settings);
    let count = |severity| diagnostics.iter().filter(|found| found.severity == severity).count();
    (summary.errors, summary.warnings) = (count(Severity::Error), count(Severity::Warning));
    Ok(Analysis { jobs, sizing, inventory, sources, diagnostics, summary, purpose })
}

impl Analysis {
    pub fn planned(&self) -> impl Iterator<Item = (&Job, &Outcome)> {
        self.jobs.iter().zip(&self.sizing.outcomes)
    }

    /// Every object that `render` writes for the job at this position.
    pub fn objects(&self, at: usize) -> Vec<Node> {
        examine::make(&self.jobs[at], &self.sizing.outcomes[at], Extent::Whole, self.purpose, &self.inventory)
            .into_iter()
            .map(|object| object.node)
            .collect()
    }
}

fn has_errors(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().any(|found| found.severity == Severity::Error)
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

/// Applies the configured levels, sorts, and says each thing once.
fn settle(diagnostics: Vec<Diagnostic>, settings: &Settings) -> Vec<Diagnostic> {
    let levelled =
        |found: Diagnostic| Some(Diagnostic { severity: settings.severity(found.rule, found.severity)?, ..found });
    let mut settled: Vec<_> = diagnostics.into_iter().map(placeholders::recognize).filter_map(levelled).collect();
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
