//! The list of `muster targets`.

use serde_json::{Value, json};

use super::style::{self, paint, printable};
use super::{coverage, table};
use crate::base::words::{count, series};
use crate::pipeline::{Analysis, Target};

const WORKLOADS_NAMED: usize = 3;

pub fn human(analysis: &Analysis) -> String {
    let heading = ["TARGET", "APPLIED BY", "CLUSTER", "DEFINED IN", "WORKLOADS"];
    let row = |target: &Target| {
        vec![
            paint(style::STRONG, printable(target.listed_name())),
            target.applied_by.name().into(),
            printable(target.cluster_name().as_deref().unwrap_or("-")),
            printable(target.file.as_deref().unwrap_or("-")),
            workloads(target),
        ]
    };
    let heading = heading.map(|title| paint(style::FAINT, title)).into();
    let rows: Vec<_> = std::iter::once(heading).chain(analysis.targets.iter().map(row)).collect();
    let errors = analysis.report.summary.errors;
    let errors = (errors > 0).then(|| format!("{}; `muster check` shows more\n", count(errors, "error")));
    table::aligned("", &rows) + &errors.unwrap_or_default() + &coverage::plan_line(analysis.report.summary)
}

fn workloads(target: &Target) -> String {
    let names =
        target.jobs.iter().take(WORKLOADS_NAMED).map(|job| printable(&format!("{} {}", job.kind.name, job.name)));
    let rest = (target.jobs.len() > WORKLOADS_NAMED).then(|| format!("{} more", target.jobs.len() - WORKLOADS_NAMED));
    let unbuilt = (!target.is_built()).then(|| paint(style::WARNING, "what could not be built"));
    match series(names.chain(rest).chain(unbuilt), "and") {
        none if none.is_empty() => paint(style::FAINT, "none"),
        some => some,
    }
}

pub fn json(analysis: &Analysis) -> Value {
    let entry = |target: &Target| {
        let workloads = target
            .jobs
            .iter()
            .map(|job| json!({ "kind": job.kind.name, "namespace": job.namespace_or_default(), "name": job.name }));
        json!({
            "name": target.listed_name(),
            "appliedBy": target.applied_by,
            "file": target.file,
            "env": target.env.name(),
            "cluster": target.cluster_name(),
            "built": target.is_built(),
            "workloads": workloads.collect::<Value>(),
        })
    };
    let targets: Value = analysis.targets.iter().map(entry).collect();
    json!({ "version": 1, "targets": targets, "unchecked": analysis.report.unchecked })
}
