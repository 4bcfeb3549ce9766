//! What was checked and what was not: the last line of every report, and the list of `check --verbose`.

use super::style::{self, paint, printable};
use super::table;
use crate::base::words::{count, series};
use crate::pipeline::{CheckReport, Fate, Summary};

/// `Checked 3 jobs in 2 files: no problems; 1 unchecked`.
pub fn summary_line(summary: Summary) -> String {
    let Summary { files, jobs, skipped, errors, warnings, .. } = summary;
    let new = if summary.at_base.is_some() { "new " } else { "" };
    let faults = [(errors, "error"), (warnings, "warning")].into_iter().filter(|(number, _)| *number > 0);
    let faults: Vec<_> = faults.map(|(number, noun)| count(number, &format!("{new}{noun}"))).collect();
    let verdict = match (errors, warnings) {
        (0, 0) if summary.unchecked > 0 => format!("no {new}problems"),
        (0, 0) => paint(style::GOOD, format_args!("no {new}problems")),
        (0, _) => paint(style::WARNING, faults.join(", ")),
        _ => paint(style::ERROR, faults.join(", ")),
    };
    let skipped = if skipped > 0 { format!(" ({skipped} skipped)") } else { String::new() };
    let limits: String = limits(summary).iter().map(|limit| format!("; {limit}")).collect();
    format!("Checked {} in {}{skipped}: {verdict}{limits}\n", count(jobs, "job"), count(files, "file"))
}

/// What must stand beside any verdict, so that it claims no more than was checked.
pub fn limits(summary: Summary) -> Vec<String> {
    let limits = [
        summary.at_base.filter(|&old| old > 0).map(|old| format!("{} from before not shown", count(old, "finding"))),
        (summary.unchecked > 0).then(|| format!("{} unchecked", summary.unchecked)),
        (summary.with_placeholders > 0)
            .then(|| format!("{} with unknown values", count(summary.with_placeholders, "file"))),
        (summary.envs_left_out > 0).then(|| format!("{} left out", count(summary.envs_left_out, "env"))),
        summary.policies_unknown.then(|| "policies not checked (not in the snapshot)".into()),
        (!summary.fit_checked).then(|| "fit not checked (no snapshot)".into()),
    ];
    limits.into_iter().flatten().collect()
}

/// Every file under the paths, with what became of it.
pub fn files(report: &CheckReport) -> String {
    let row = |(path, fate): &(std::path::PathBuf, Fate)| {
        let (word, colour, detail) = match fate {
            Fate::Unchecked(reason) => ("unchecked", style::WARNING, reason.clone()),
            Fate::Read { jobs: 0, others: 0, .. } => ("read", style::ERROR, "it has an error".into()),
            Fate::Read { jobs, others, unknown } => {
                let held = [(*jobs, "job"), (*others, "other object")].into_iter().filter(|(number, _)| *number > 0);
                let held = series(held.map(|(number, noun)| count(number, noun)), "and");
                let unknown = if unknown.is_empty() {
                    String::new()
                } else {
                    format!("; no value for {}", series(unknown, "or"))
                };
                ("read", style::GOOD, held + &unknown)
            }
            Fate::Built(source) => ("read", style::GOOD, format!("built as a part of {source}")),
            Fate::NotBuilt(source) => {
                ("unchecked", style::WARNING, format!("it is a part of {source}, which cannot be built"))
            }
            Fate::NoJob(reason) => ("no job", style::FAINT, format!("it {reason}")),
            Fate::Excluded => ("excluded", style::FAINT, "by `exclude` in muster.toml".into()),
        };
        vec![paint(colour, word), printable(&path.to_string_lossy()), paint(style::FAINT, printable(&detail))]
    };
    table::aligned("", &report.fates.iter().map(row).collect::<Vec<_>>()) + "\n"
}

/// The line that ends a plan which leaves something out. A plan says for itself when it has no snapshot.
pub fn plan_line(summary: Summary) -> String {
    let limits = limits(Summary { fit_checked: true, policies_unknown: false, ..summary });
    if limits.is_empty() {
        return String::new();
    }
    let has_files = summary.unchecked + summary.with_placeholders > 0;
    let hint = if has_files { "`muster check --verbose` lists the files" } else { "--all-envs covers them all" };
    format!("{}; {hint}\n", paint(style::WARNING, limits.join("; ")))
}
