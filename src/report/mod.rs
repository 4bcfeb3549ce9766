//! Results as text. Nothing here prints.

mod concise;
pub mod coverage;
pub mod diff;
pub mod editor_schemas;
mod excerpt;
pub mod fixes;
pub mod github;
mod gitlab;
mod human;
mod json;
mod junit;
pub mod manifests;
pub mod markdown;
pub mod migration;
pub mod plan;
mod repo_paths;
pub mod rules;
mod sarif;
pub mod status;
pub mod style;
pub mod table;
pub mod targets;
pub mod written;

pub use coverage::{limits, summary_line};
pub use human::failure;

use std::cell::RefCell;

use serde::{Serialize, Serializer};

use crate::base::diagnostic::{Diagnostic, Severity};
use crate::pipeline::CheckReport;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    /// With an excerpt of the file
    #[default]
    Human,
    /// One line for each finding
    Concise,
    /// For scripts
    Json,
    /// Annotations in GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// A GitLab code quality report
    Gitlab,
    /// JUnit XML
    Junit,
}

/// The report of a run that only errors fail.
pub fn check(checked: &CheckReport, format: ReportFormat) -> String {
    check_failing_at(checked, format, Severity::Error)
}

/// The report of `check`. Human formats hold colour codes, which the stream drops if it has to.
pub fn check_failing_at(checked: &CheckReport, format: ReportFormat, fails_at: Severity) -> String {
    match format {
        ReportFormat::Human => human::diagnostics(&checked.diagnostics) + &summary_line(checked.summary),
        ReportFormat::Concise => concise::diagnostics(&checked.diagnostics) + &summary_line(checked.summary),
        ReportFormat::Json => json::report(checked),
        ReportFormat::Github => github::annotations(&checked.diagnostics) + &summary_line(checked.summary),
        ReportFormat::Sarif => sarif::report(&checked.diagnostics),
        ReportFormat::Gitlab => gitlab::report(&checked.diagnostics),
        ReportFormat::Junit => junit::report(checked, fails_at),
    }
}

/// For formats that have no field for the help.
pub fn message_and_help(found: &Diagnostic) -> String {
    format!("{}\nhelp: {}", style::printable(&found.message), style::printable(&found.help))
}

/// Indented, and ending in a line break.
pub fn pretty_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}

/// A list whose items are made one by one as it is written, so that thousands of trees are never held at once.
struct LazyList<I>(RefCell<I>);

impl<I> LazyList<I> {
    fn new(items: I) -> Self {
        Self(RefCell::new(items))
    }
}

impl<I: Iterator<Item: Serialize>> Serialize for LazyList<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}
