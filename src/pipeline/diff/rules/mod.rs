//! What an edit does that its author may not have meant.

mod data;
mod edits;
mod replacements;
mod restarts;

use std::collections::BTreeSet;

pub use self::data::{check_restart, holds_data, report_made_again, report_pruned, report_short_lived};
pub use self::edits::{check_job_fields, check_object_fields};
pub use self::replacements::check_replacements;
use super::fields::FieldChange;
use super::jobs::Version;
use super::pairs::Pair;
use super::{Action, JobChange, PodIndex, hooks};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::{Located, Span};
use crate::base::words::{self, excerpt};
use crate::config::RuleSelector;
use crate::job::Job;
use crate::yaml::Node;

/// Whether the `muster/ignore` of an object, or of the job that makes it, covers the rule.
pub fn is_meant(object: &Node, maker: Option<&Job>, rule: &Rule) -> bool {
    RuleSelector::any_covers(object.annotations()["muster/ignore"].str(), rule)
        || maker.is_some_and(|job| job.ignores(rule))
}

/// Judges what the sync will do to a job, now that it is known who applies and prunes it.
pub fn check_outcome([old, new]: Pair<Version>, change: &JobChange, pods: Option<&PodIndex>) -> Vec<Diagnostic> {
    let Some((old, job)) = old.zip(new.or(old).map(Version::job)) else { return Vec::new() };
    let mut findings = job.document.findings();
    restarts::check_runtime(old.job(), job, &mut findings);
    let is_replaced = change.action == Action::Restart
        && old.job().delivered_name() == job.delivered_name()
        && hooks::is_replaced([Some(old), new]);
    // A job that another app or release takes over, or that the sync forces, is removed first.
    if let Some(new) = new
        && (is_replaced || change.fields.iter().any(|field| field.path == "target" || field.is_forced))
    {
        data::check_made_again(old, new, &change.fields, &mut findings);
    }
    match new {
        Some(new) => restarts::check([old, new], change, pods, &mut findings),
        None if change.action == Action::Remove => data::check_removal(old, &mut findings),
        None => {}
    }
    job.document.conclude(findings).into_iter().filter(|found| !job.ignores(found.rule)).collect()
}

/// Where the first of the fields is written, unless the merge removes them all.
fn place<'a>(fields: impl Iterator<Item = &'a FieldChange>) -> Span {
    fields.map(|field| field.after.span()).find(|span| !span.is_none()).unwrap_or(Span::NONE)
}

fn names<'a>(fields: impl Iterator<Item = &'a FieldChange>) -> String {
    listed(fields.map(FieldChange::short_name))
}

/// `` `a`, `b`, `c` and 2 more ``.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 3;
    let names: BTreeSet<_> = names.collect();
    words::some_of(names.iter().map(|name| format!("`{}`", excerpt(name))), SHOWN)
}
