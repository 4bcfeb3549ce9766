//! What a run has found, gathered from its parts and put in order.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::collisions::{self, Claimant};
use super::{discover, placeholders};
use crate::config::Settings;
use crate::diagnostic::{Diagnostic, Location, Severity, rules};
use crate::source::{Source, Span};
use crate::template;

rules! {
    /// The paths hold no job.
    ///
    /// An empty render would make Argo CD or Flux prune every running job, so a wrong path is an error. Under
    /// the `paths` of `muster.toml` it is none, so that a team can remove its last job.
    NO_JOBS = "no-jobs", Invalid, Error;
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Summary {
    pub files: usize,
    pub jobs: usize,
    pub skipped: usize,
    pub errors: usize,
    pub warnings: usize,
}

pub struct Review {
    /// The files that were read and not skipped, in order.
    pub sources: Vec<Arc<Source>>,
    pub diagnostics: Vec<Diagnostic>,
    pub summary: Summary,
}

/// What outlives the trees of some files.
#[derive(Default)]
pub struct Tally {
    pub sources: Vec<Arc<Source>>,
    pub jobs: usize,
    pub skipped: usize,
    pub diagnostics: Vec<Diagnostic>,
    pub claimants: Vec<Claimant>,
}

impl Tally {
    pub fn absorb(&mut self, other: Self) {
        self.sources.extend(other.sources);
        self.jobs += other.jobs;
        self.skipped += other.skipped;
        self.diagnostics.extend(other.diagnostics);
        self.claimants.extend(other.claimants);
    }

    /// Adds what shows only in the whole.
    pub fn conclude(self, paths: &[PathBuf], settings: &Settings) -> Review {
        let Self { mut sources, jobs, skipped, mut diagnostics, claimants } = self;
        let may_be_empty =
            settings.allow_empty || !settings.paths.is_empty() && discover::is_configured(paths, settings);
        if jobs == 0 && !may_be_empty && !diagnostics.iter().any(|found| found.severity == Severity::Error) {
            diagnostics.push(no_jobs(paths));
        }
        diagnostics.extend(collisions::check(&claimants));
        let diagnostics = settle(diagnostics, settings);
        sources.sort_by(|left, right| left.path().as_os_str().cmp(right.path().as_os_str()));
        let count = |severity| diagnostics.iter().filter(|found| found.severity == severity).count();
        let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
        Review { summary: Summary { files: sources.len(), jobs, skipped, errors, warnings }, sources, diagnostics }
    }
}

fn no_jobs(paths: &[PathBuf]) -> Diagnostic {
    let first = paths.first().map_or(".".into(), |path| discover::display_path(path));
    let place = if paths.len() > 1 { "here or in the other paths" } else { "here" };
    let kinds: std::collections::BTreeSet<_> = crate::kinds::all().map(|kind| kind.name).collect();
    let help =
        format!("check the path; muster looks for {} in YAML and JSON files", crate::words::series(kinds, "and"));
    Diagnostic::new(&NO_JOBS, Location::of_path(first), format!("there is no job {place}"), help)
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
