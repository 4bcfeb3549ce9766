//! Restarts that a job's own files did not ask for, since they come from a chart, a base or a runtime.

use std::collections::BTreeSet;
use std::path::Path;

use super::fields::FieldChange;
use crate::base::source::{Located, Location};
use crate::config::{self, Settings};
use crate::job::Job;
use crate::yaml::Node;

/// The files that the changes come from. It is empty if any change comes from a file of the job's own.
pub fn files(job: &Job, changes: &[FieldChange], settings: &Settings) -> Vec<String> {
    let files = changes.iter().map(|change| shared_file(job, change, settings)).collect::<Option<BTreeSet<_>>>();
    files.into_iter().flatten().collect()
}

fn shared_file(job: &Job, change: &FieldChange, settings: &Settings) -> Option<String> {
    let settings_file = || settings.root.join(config::FILE_NAME).display().to_string();
    if change.is_under(&["settings"]) {
        return Some(settings_file());
    }
    let place = |value: &Node| Location::of(value.span()).map(|place| place.traced());
    let (before, after) = (place(&change.before), place(&change.after));
    // The same words give another value only if a variable has changed.
    if before
        .as_ref()
        .zip(after.as_ref())
        .is_some_and(|(before, after)| before.text() == after.text() && after.text().contains('$'))
    {
        return Some(settings.var_files.last().map_or_else(settings_file, |path| path.display().to_string()));
    }
    let file = after.or(before)?.source;
    let is_shared = change.is_under(&["referenced"]) || is_part_of_chart(file.path()) || is_in_base(file.path(), job);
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
