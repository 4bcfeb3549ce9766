//! The account of every file under the paths, from which each report says what it did not check.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::Delivery;
use crate::base::diagnostic::{Diagnostic, Severity, rules};
use crate::base::source::{Location, Source};
use crate::k8s::document::Document;

rules! {
    /// A file or folder plainly holds a job, or may hold one, and muster could not judge it.
    ///
    /// A clean report says nothing about that job. The message gives the reason: a chart that does not build, a
    /// file with another ending, a submodule that was not fetched. Fix that, or list it under `exclude`.
    UNCHECKED_FILE = "unchecked-file", Pitfall, Warning;

    /// A job or a claim would be missing from the render, and nobody has said that this is meant.
    ///
    /// Argo CD and Flux prune whatever is missing, so `render` stops. Fix the cause that the message names. If the
    /// file is not to be delivered, list it under `exclude` in `muster.toml`.
    pub LEFT_OUT = "left-out", Invalid, Error;

    /// A file that was named on the command line holds something that muster leaves out.
    ///
    /// YAML that is no Kubernetes object, and the control objects of kustomize, Argo CD and Flux, are neither
    /// checked nor rendered. In a folder they are only counted.
    pub SKIPPED_DOCUMENT = "skipped-document", Pitfall, Note;
}

/// What became of a file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It holds a job that was not judged, for this reason.
    Unchecked(String),
    Read {
        jobs: usize,
        others: usize,
        /// The variables in it that have no value.
        unknown: BTreeSet<String>,
    },
    /// It went into this kustomization or chart.
    Built(String),
    /// It belongs to this kustomization or chart, which cannot be built.
    NotBuilt(String),
    /// The reason follows "it".
    NoJob(&'static str),
    Excluded,
}

/// What a run has found so far. It outlives the trees of the files.
#[derive(Default)]
pub struct Tally {
    pub fates: Vec<(PathBuf, Fate)>,
    /// The files that hold objects, went into a build, or could not be parsed.
    pub sources: Vec<Arc<Source>>,
    /// The files that templates have included.
    pub included: HashSet<PathBuf>,
    pub jobs: usize,
    /// The texts that hold a workload.
    pub with_workloads: Vec<Arc<Source>>,
    /// The texts that hold a Job for [housekeeping](crate::kinds::is_housekeeping).
    pub with_housekeeping: Vec<Arc<Source>>,
    /// How many manifests and documents held nothing to check.
    pub skipped: usize,
    /// How many files were judged around placeholders that have no value.
    pub with_unknowns: usize,
    pub diagnostics: Vec<Diagnostic>,
    /// Objects that are no jobs, on their way to the index.
    pub others: Vec<Document>,
    /// Copies of the jobs that other jobs may name, which the index needs too.
    pub selectable: Vec<Document>,
}

impl Tally {
    pub fn absorb(&mut self, other: Self) {
        self.fates.extend(other.fates);
        self.sources.extend(other.sources);
        self.included.extend(other.included);
        self.jobs += other.jobs;
        self.with_workloads.extend(other.with_workloads);
        self.with_housekeeping.extend(other.with_housekeeping);
        self.skipped += other.skipped;
        self.with_unknowns += other.with_unknowns;
        self.diagnostics.extend(other.diagnostics);
        self.others.extend(other.others);
        self.selectable.extend(other.selectable);
    }

    pub fn count_workload(&mut self, source: &Arc<Source>) {
        self.jobs += 1;
        push_once(&mut self.with_workloads, source);
    }

    pub fn count_housekeeping(&mut self, source: &Arc<Source>) {
        self.jobs += 1;
        push_once(&mut self.with_housekeeping, source);
    }

    pub fn record(&mut self, file: PathBuf, fate: Fate) {
        self.fates.push((file, fate));
    }

    /// Accounts for a file that has a fault and gives no document.
    pub fn refuse(&mut self, found: Diagnostic) {
        let source = found.location.source.clone();
        self.record(source.path().into(), Fate::Read { jobs: 0, others: 0, unknown: BTreeSet::new() });
        self.sources.push(source);
        self.diagnostics.push(found);
    }

    pub fn skip_path(&mut self, path: PathBuf, reason: &'static str, is_named: bool) {
        self.skip_file(Location::of_path(path), reason, is_named);
    }

    pub fn skip_file(&mut self, location: Location, reason: &'static str, is_named: bool) {
        self.record(location.source.path().into(), Fate::NoJob(reason));
        self.skip_document(location, reason, is_named);
    }

    pub fn skip_document(&mut self, location: Location, reason: &str, is_named: bool) {
        self.skipped += 1;
        if is_named {
            let message = format!("this is left out, since it {reason}");
            let help = "nothing to do, unless it was meant to be a job";
            self.diagnostics.push(Diagnostic::new(&SKIPPED_DOCUMENT, location, message, help));
        }
    }
}

/// The jobs of one text are counted one after the other.
fn push_once(sources: &mut Vec<Arc<Source>>, source: &Arc<Source>) {
    if !sources.last().is_some_and(|last| Arc::ptr_eq(last, source)) {
        sources.push(source.clone());
    }
}

/// Something that holds a job, or may hold one, and that muster did not read.
pub struct Gap {
    cause: String,
    remedy: String,
}

impl Gap {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    /// A warning, for something that no render has ever held, so that leaving it out prunes nothing.
    pub fn of_unchecked(self, location: Location) -> Diagnostic {
        let help = format!("{}; to leave it out, list it under `exclude` in muster.toml", self.remedy);
        let mut found = Diagnostic::new(&UNCHECKED_FILE, location, format!("not checked: {}", self.cause), help);
        found.leaves_unchecked(self.cause);
        found
    }

    /// For something that an earlier render may have held. Where muster writes the objects, that is an error.
    pub fn of_left_out(self, location: Location, delivery: Delivery) -> Diagnostic {
        if delivery.is_written() { self.refusal(location) } else { self.of_unchecked(location) }
    }

    fn refusal(self, location: Location) -> Diagnostic {
        let message = format!("`render` cannot deliver this: {}", self.cause);
        Diagnostic { rule: &LEFT_OUT, severity: Severity::Error, message, ..self.of_unchecked(location) }
    }
}
