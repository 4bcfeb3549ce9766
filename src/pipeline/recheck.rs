//! Judging one edited file among the objects that an earlier run has read, without reading the repo again.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::coverage::Tally;
use super::load::{self, File, RepoReading};
use super::targets::{self, Loaded, TargetList};
use super::{Analysis, AppliedBy, Request, TargetSpec, judge, summary};
use crate::apps::App;
use crate::base::diagnostic::Failure;
use crate::input::discover::{Class, PathEntry};
use crate::k8s::document::Document;

/// What a run has learnt of the repo's targets.
pub struct Recollection {
    /// Each target, with its objects that are no jobs.
    targets: Vec<(TargetSpec, Vec<Document>)>,
    /// Findings point into the texts of the apps, so those must stay alive.
    _apps: Vec<Arc<App>>,
    /// For each file that muster reads itself, the positions of the targets that take it, and how they do.
    readers: HashMap<PathBuf, Vec<(usize, File)>>,
}

impl Recollection {
    pub fn with_run(request: &Request) -> Result<(Self, Analysis), Failure> {
        let listing = targets::resolve(request)?;
        let judged = judge(&listing, request)?;
        let mut readers = HashMap::<PathBuf, Vec<_>>::new();
        for (at, target) in listing.targets.iter().enumerate().filter(|(_, target)| target.is_reported) {
            // Argo CD and Flux apply the files of a plain folder as they stand.
            let is_app = matches!(target.spec.applied_by, AppliedBy::ArgoCd | AppliedBy::Flux);
            for file in target.files.iter().filter(|file| !file.is_build || is_app && !file.source.is_built()) {
                readers.entry(file.source.path().into()).or_default().push((at, file.clone()));
            }
        }
        // The findings in a file that defines an app come from building that app, which a recheck does not do.
        for file in listing.apps.iter().flat_map(|app| &app.defined_in) {
            readers.remove(file);
        }
        let targets = judged.iter().map(|it| (it.target.spec.clone(), it.target.inventory.repo.clone())).collect();
        let apps = listing.apps.clone();
        let analysis = summary::conclude(listing, judged, request);
        // A file that holds a finding about a job of another file, such as a ConfigMap's script, cannot be judged alone.
        let jobs = || analysis.targets.iter().flat_map(|target| &target.jobs);
        let names: HashSet<_> = jobs().map(|job| job.root().reference()).collect();
        let homes: HashSet<_> = jobs().map(|job| job.document.source.path().to_owned()).collect();
        for found in &analysis.report.diagnostics {
            let file = found.location.source.path();
            if found.object.as_deref().is_some_and(|object| names.contains(object)) && !homes.contains(file) {
                readers.remove(file);
            }
        }
        Ok((Self { targets, _apps: apps, readers }, analysis))
    }

    /// The file's own jobs and findings, without those that only other jobs can show, such as a name that is taken.
    /// `None` if no target reads the file by itself.
    pub fn recheck(&self, name: &Path, request: &Request) -> Option<Result<Analysis, Failure>> {
        let readers = self.readers.get(name)?;
        let entry = PathEntry { path: name.into(), is_named: false, class: Class::Manifest };
        let mut listing = TargetList::default();
        for (at, (spec, objects)) in self.targets.iter().enumerate() {
            let reader = readers.iter().find(|(reader, _)| *reader == at);
            if reader.is_none() && objects.is_empty() {
                continue;
            }
            let mut target = Loaded::new(spec.clone());
            target.known = objects.iter().filter(|object| object.source.path() != name).cloned().collect();
            target.is_reported = false;
            if let Some((_, earlier)) = reader {
                let mut tally = Tally::default();
                let read =
                    load::read_all(&[&entry], RepoReading::new(request, &spec.env, &Default::default()), &mut tally);
                target.files = read.into_iter().map(|File { source, .. }| File { source, ..earlier.clone() }).collect();
                (target.found, target.is_reported) = (tally.diagnostics, true);
            }
            listing.targets.push(target);
        }
        Some(judge(&listing, request).map(|judged| summary::conclude(listing, judged, request)))
    }
}
