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
pub fn check(review: &CheckReport, format: ReportFormat) -> String {
    check_failing_at(review, format, Severity::Error)
}

/// The report of `check`. Human formats hold colour codes, which the stream drops if it has to.
pub fn check_failing_at(review: &CheckReport, format: ReportFormat, fails_at: Severity) -> String {
    match format {
        ReportFormat::Human => human::diagnostics(&review.diagnostics) + &summary_line(review.summary),
        ReportFormat::Concise => concise::diagnostics(&review.diagnostics) + &summary_line(review.summary),
        ReportFormat::Json => json::report(review),
        ReportFormat::Github => github::annotations(&review.diagnostics) + &summary_line(review.summary),
        ReportFormat::Sarif => sarif::report(&review.diagnostics),
        ReportFormat::Gitlab => gitlab::report(&review.diagnostics),
        ReportFormat::Junit => junit::report(review, fails_at),
    }
}

/// For formats that have no field for the help.
pub fn message_and_help(found: &Diagnostic) -> String {
    format!("{}\nhelp: {}", style::printable(&found.message), style::printable(&found.help))
}

/// Indented, and ending in a line break.
pub fn pretty_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
