//! Restarts that a job's own files did not ask for, since they come from a chart, a base or a runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::fields::FieldChange;
use crate::base::source::{Located, Location};
use crate::config::{self, Settings};
use crate::job::Job;
use crate::pipeline::Target;
use crate::yaml::Node;

/// The files that the built jobs of a run are written in.
pub struct Sharing<'a> {
    targets: &'a [Target],
    /// How many jobs each file defines. It is counted when a restart first needs it.
    definitions: OnceLock<BTreeMap<PathBuf, usize>>,
}

impl<'a> Sharing<'a> {
    pub fn new(targets: &'a [Target]) -> Self {
        Self { targets, definitions: OnceLock::new() }
    }

    /// The shared files that the changes come from. There are none if any change comes from a file of the job's own.
    pub fn files(&self, job: &Job, changes: &[FieldChange], settings: &Settings) -> Vec<String> {
        let files =
            changes.iter().map(|change| shared_file(job, change, settings, self)).collect::<Option<BTreeSet<_>>>();
        files.into_iter().flatten().collect()
    }

    /// Whether more than one job is built from the file. A file that defines no job, such as a chart's values, is taken
    /// to go into all jobs of the nearest folder that has any.
    fn goes_into_several(&self, file: &Path) -> bool {
        let definitions = self.definitions.get_or_init(|| {
            let mut counts = BTreeMap::new();
            let jobs = self.targets.iter().flat_map(|target| &target.jobs);
            for job in jobs.filter(|job| job.document.source.is_built()) {
                let written = job.document.location(&job.root()["kind"]).traced();
                *counts.entry(written.source.path().into()).or_default() += 1;
            }
            counts
        });
        let count_under = |folder: &Path| {
            let inside = definitions.range(PathBuf::from(folder)..).take_while(|(path, _)| path.starts_with(folder));
            inside.take(2).map(|(_, jobs)| jobs).sum::<usize>()
        };
        file.ancestors().map(count_under).find(|&jobs| jobs > 0) > Some(1)
    }
}

fn shared_file(job: &Job, change: &FieldChange, settings: &Settings, sharing: &Sharing) -> Option<String> {
    let settings_file = || settings.root.join(config::FILE_NAME).display().to_string();
    if change.is_under(&["settings"]) {
        return Some(settings_file());
    }
    let place = |value: &Node| Location::of(value.span()).map(|place| place.traced());
    let (before, after) = (place(&change.before), place(&change.after));
    // The same words give another value only if a variable has changed.
    if let (Some(before), Some(after)) = (&before, &after)
        && before.text() == after.text()
        && after.text().contains('$')
    {
        return Some(settings.var_files.last().map_or_else(settings_file, |path| path.display().to_string()));
    }
    let file = after.or(before)?.source;
    let is_for_reuse = is_part_of_chart(file.path()) || is_in_base(file.path(), job);
    let is_shared = change.is_under(&["referenced"]) || is_for_reuse && sharing.goes_into_several(file.path());
    is_shared.then(|| file.name())
}

fn is_part_of_chart(file: &Path) -> bool {
    let is_own_part = |part: &Path| ["templates", "charts", "values.yaml"].iter().any(|name| part.ends_with(name));
    file.ancestors().any(|part| is_own_part(part) && part.with_file_name("Chart.yaml").exists())
}

fn is_in_base(file: &Path, job: &Job) -> bool {
    let built = job.document.source.path();
    let is_overlay = built.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"));
    is_overlay && built.parent().is_some_and(|overlay| !file.starts_with(overlay))
}
