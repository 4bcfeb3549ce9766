//! From files, kustomizations and charts to texts that hold objects.

mod buildable;
mod documents;
mod file;
pub mod foreign;
mod signs;
mod unread;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

pub use self::buildable::{Buildable, build_failed, not_built};
pub use self::documents::{YAML_SYNTAX, objects, syntax_error};
pub use self::file::{EarlyRead, File, configured_crds, configured_policies};
pub use self::signs::{Signs, may_request_accelerators, requests_accelerators};
pub use self::unread::unknown_request;
use super::coverage::{Fate, Tally};
use super::{Env, Request};
use crate::base::crash;
use crate::input::discover::{Class, PathEntry};
use crate::input::{Builder, Files};

/// Files that have been read already, by the paths at which the walk met them.
pub type Texts = HashMap<PathBuf, EarlyRead>;

/// The version of the repo that is read, and the env whose settings apply.
#[derive(Clone, Copy)]
pub struct RepoReading<'a> {
    pub files: Files<'a>,
    pub env: &'a Arc<Env>,
    pub builder: &'a Builder,
    pub texts: &'a Texts,
    /// Whether the run compares or prints the objects of targets that have no job, so that those are built too.
    pub needs_all_builds: bool,
}

impl<'a> RepoReading<'a> {
    pub fn new(request: &Request<'a>, env: &'a Arc<Env>, texts: &'a Texts) -> Self {
        let is_comparison = request.base_run.is_some() || matches!(request.files, Files::Commit(_));
        let needs_all_builds = is_comparison || request.invocation.input.target.is_some();
        Self { files: request.files, env, builder: &request.invocation.builder, texts, needs_all_builds }
    }
}

/// Returns the texts of the plain files. What became of every other entry goes into the tally.
pub fn read_all(entries: &[&PathEntry], reading: RepoReading, tally: &mut Tally) -> Vec<File> {
    let read = |entry: &&PathEntry| crash::working_on(&entry.path, || read(entry, reading));
    let (files, found): (Vec<_>, Vec<_>) = entries.par_iter().map(read).unzip();
    found.into_iter().for_each(|found| tally.absorb(found));
    // Only now is it known which files the templates include.
    let gaps: Vec<_> = entries.par_iter().filter_map(|entry| unread::gap(entry, &tally.included, reading)).collect();
    tally.diagnostics.extend(gaps);
    files.into_iter().flatten().collect()
}

fn read(entry: &PathEntry, reading: RepoReading) -> (Option<File>, Tally) {
    let (name, mut tally) = (reading.files.name(&entry.path), Tally::default());
    let is_written = reading.env.delivery.is_written();
    let mut file = None;
    match &entry.class {
        Class::Manifest => file = file::read(entry, reading, &mut tally),
        // `render` never delivered these, so it stops at them. Checking them does no harm.
        Class::Ignored | Class::InChartFolder if !is_written && unread::holds_workload(entry, reading) => {
            file = file::read(entry, reading, &mut tally);
        }
        Class::Ignored => tally.record(name, Fate::NoJob("is named by .gitignore")),
        Class::InChartFolder => tally.record(name, Fate::NoJob("belongs to a chart")),
        Class::Kustomization => tally.skip_path(name, "belongs to kustomize", entry.is_named),
        Class::NeverInput if entry.is_named => tally.skip_path(name, NEVER_INPUT, true),
        Class::NeverInput | Class::InBarredFolder => tally.record(name, Fate::NoJob(NEVER_INPUT)),
        Class::OtherName => tally.record(name, Fate::NoJob("does not end in .yaml, .yml or .json")),
        Class::Excluded => tally.record(name, Fate::Excluded),
        Class::Unreadable(error) => tally.diagnostics.push(file::unreadable(&name, error)),
        Class::Chart | Class::Absent(_) => {}
    }
    (file, tally)
}

const NEVER_INPUT: &str = "is a snapshot, a CRD, a policy, a values file or output";
