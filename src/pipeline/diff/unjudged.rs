//! A merge into a base that muster cannot judge at all, such as one whose lock is broken.

use super::reach::BASE_NOT_BUILT;
use super::{GpuChange, Merge};
use crate::base::diagnostic::{Diagnostic, Failure};
use crate::base::source::Location;
use crate::config::{self, Settings};
use crate::input::Base;
use crate::pipeline::Analysis;

/// Stands in for the comparison, and adds an error to the report of `after`. `failure` is what stopped the base's run.
pub fn without_base(base: &Base, failure: Failure, after: &mut Analysis) -> Merge {
    let cause = format!("could not be judged {}", failure.message);
    let place = failure.location.unwrap_or_else(|| Location::of_path(config::FILE_NAME));
    // A finding is shown with its place, so only the caveat needs that in its text.
    let message = format!("the base {}", cause.replacen(&format!(": {place}: "), ": ", 1));
    let help = "compare with the last good commit through `--base`, and then pass `--allow base-not-built`";
    let found = Diagnostic::new(&BASE_NOT_BUILT, place, message, help);
    let defaults = Settings::default();
    let settings = after.targets.first().map_or(&defaults, |target| &*target.settings);
    after.report.add(vec![(vec![Diagnostic { is_about_merge: true, ..found }], settings)]);
    Merge {
        reference: base.reference.clone(),
        commit: base.commit.clone(),
        failure: Some(failure.message),
        gpus: GpuChange { before: None, after: None },
        changes: Vec::new(),
        objects: Vec::new(),
        evictions: Vec::new(),
        caveats: vec![format!("The base {cause}")],
        unchecked: after.report.summary.unchecked,
        unchecked_edits: 0,
    }
}
