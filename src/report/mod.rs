//! Results as text. Nothing here prints.

pub mod change;
mod concise;
mod human;
mod json;
pub mod manifests;
pub mod markdown;
pub mod plan;
pub mod rules;
pub mod status;
pub mod style;
pub mod table;

pub use human::failure;

use crate::pipeline::{Analysis, Summary};
use crate::words::count;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Human,
    Concise,
    Json,
}

/// The report of `check`. Human formats hold colour codes, which the stream drops if it has to.
pub fn check(analysis: &Analysis, format: Format) -> String {
    match format {
        Format::Human => human::diagnostics(&analysis.diagnostics) + &summary_line(analysis.summary),
        Format::Concise => concise::diagnostics(&analysis.diagnostics) + &summary_line(analysis.summary),
        Format::Json => json::report(analysis),
    }
}

pub fn summary_line(summary: Summary) -> String {
    let Summary { files, jobs, skipped, errors, warnings } = summary;
    let faults: Vec<_> = [(errors, "error"), (warnings, "warning")]
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, noun)| count(number, noun))
        .collect();
    let verdict = match (errors, warnings) {
        (0, 0) => style::paint(style::GOOD, "no problems"),
        (0, _) => style::paint(style::WARNING, faults.join(", ")),
        _ => style::paint(style::ERROR, faults.join(", ")),
    };
    let skipped = if skipped > 0 { format!(" ({skipped} skipped)") } else { String::new() };
    format!("Checked {} in {}{skipped}: {verdict}\n", count(jobs, "job"), count(files, "file"))
}

/// Indented, and ending in a line break.
pub fn pretty_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
