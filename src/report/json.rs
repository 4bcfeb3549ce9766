//! `check --format json`. Keys are only ever added.

use std::ops::Range;

use serde::Serialize;
use serde_json::{Value, json};

use super::LazyList;
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Location;
use crate::pipeline::fix::{FixOffer, Fixable};
use crate::pipeline::{CheckReport, Summary};

#[derive(Serialize)]
struct JsonReport<D, U> {
    version: u32,
    summary: Summary,
    diagnostics: D,
    unchecked: U,
}

pub fn report(checked: &CheckReport) -> String {
    let mut fixable = Fixable::default();
    let diagnostics = LazyList::new(checked.diagnostics.iter().map(|found| diagnostic(found, fixable.offer(found))));
    super::pretty_json(&JsonReport { version: 1, summary: checked.summary, diagnostics, unchecked: &checked.unchecked })
}

fn diagnostic(found: &Diagnostic, offer: Option<FixOffer>) -> Value {
    let facts = json!({
        "rule": found.rule.name,
        "group": found.rule.group,
        "severity": found.severity,
        "message": found.message,
        "help": found.help,
    });
    let mut entry = placed(facts, &found.location);
    if !found.related.is_empty() {
        entry["related"] =
            found.related.iter().map(|(location, label)| placed(json!({ "message": label }), location)).collect();
    }
    if let Some(offer) = offer {
        entry["fix"] = fix(&offer);
    }
    entry
}

fn fix(offer: &FixOffer) -> Value {
    let edit = |(range, text): (Range<usize>, &str)| {
        let (start, end) = (offer.source.position(range.start), offer.source.position(range.end));
        json!({
            "file": offer.source.name(),
            "line": start.line,
            "column": start.column,
            "endLine": end.line,
            "endColumn": end.column,
            "text": offer.saved.with_line_ends(text, range.start),
            "bytes": offer.saved.range(range),
        })
    };
    let edits: Value = offer.edits().map(edit).collect();
    json!({ "applicability": offer.fix.applicability, "message": offer.fix.message, "edits": edits })
}

fn placed(mut entry: Value, location: &Location) -> Value {
    entry["file"] = location.source.name().into();
    entry["line"] = location.start().map(|at| at.line).into();
    entry["column"] = location.start().map(|at| at.column).into();
    entry
}
