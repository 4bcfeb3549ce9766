//! SARIF 2.1.0, with the fields that GitHub code scanning requires.

use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::LazyList;
use super::repo_paths::RepoPaths;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::{Location, Position};
use crate::pipeline::fix::{FixOffer, Fixable};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const LONGEST_DESCRIPTION: usize = 1_024;

#[derive(Serialize)]
struct SarifLog<R> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [SarifRun<R>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SarifRun<R> {
    tool: Value,
    column_kind: &'static str,
    results: R,
}

pub fn report(diagnostics: &[Diagnostic]) -> String {
    let paths = RepoPaths::new();
    let mut rules: Vec<_> = diagnostics.iter().map(|found| found.rule).collect();
    rules.sort_by_key(|rule| rule.name);
    rules.dedup_by_key(|rule| rule.name);
    let mut fixable = Fixable::default();
    let results = LazyList::new(diagnostics.iter().map(|found| result(found, fixable.offer(found), &rules, &paths)));
    let descriptors: Value = rules.iter().copied().map(descriptor).collect();
    let driver = json!({ "name": "muster", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": descriptors });
    let run = SarifRun { tool: json!({ "driver": driver }), column_kind: "unicodeCodePoints", results };
    super::pretty_json(&SarifLog { schema: SCHEMA, version: "2.1.0", runs: [run] })
}

fn descriptor(rule: &Rule) -> Value {
    let description = |text: &str| {
        let kept: String = text.chars().take(LONGEST_DESCRIPTION - text.matches(['{', '}']).count()).collect();
        json!({ "text": without_placeholders(&kept) })
    };
    let paragraphs = rule.paragraphs();
    let help = format!("{}\n\n`muster explain {}` gives examples.", paragraphs.join("\n\n"), rule.name);
    let help = without_placeholders(&help);
    json!({
        "id": rule.name,
        "shortDescription": description(&rule.summary()),
        "fullDescription": description(&paragraphs.join(" ")),
        "help": { "text": help, "markdown": help },
        "defaultConfiguration": { "level": rule.severity },
        "properties": { "tags": [rule.group] },
    })
}

fn result(found: &Diagnostic, offer: Option<FixOffer>, rules: &[&Rule], paths: &RepoPaths) -> Value {
    let mut result = json!({
        "ruleId": found.rule.name,
        "ruleIndex": rules.partition_point(|rule| rule.name < found.rule.name),
        "level": found.severity,
        "message": message(&super::message_and_help(found)),
        "locations": [{ "physicalLocation": physical(&found.location, paths) }],
    });
    if !found.related.is_empty() {
        let related = |(id, (location, label)): (usize, &(Location, String))| {
            let place = physical(location, paths);
            json!({ "id": id, "physicalLocation": place, "message": message(label) })
        };
        result["relatedLocations"] = found.related.iter().enumerate().map(related).collect();
    }
    if let Some(offer) = offer {
        result["fixes"] = json!([fix(&offer, paths)]);
    }
    result
}

fn fix(offer: &FixOffer, paths: &RepoPaths) -> Value {
    let replacement = |(range, text): (Range<usize>, &str)| {
        let deleted = region(offer.source.position(range.start), offer.source.position(range.end));
        json!({ "deletedRegion": deleted, "insertedContent": { "text": offer.saved.with_line_ends(text, range.start) } })
    };
    let replacements: Value = offer.edits().map(replacement).collect();
    json!({
        "description": message(&offer.fix.message),
        "artifactChanges": [{ "artifactLocation": { "uri": uri(&paths.name(&offer.source)) }, "replacements": replacements }],
        "properties": { "applicability": offer.fix.applicability },
    })
}

/// Even SARIF's plain text has links, written `[text](target)`.
fn message(text: &str) -> Value {
    let text = without_placeholders(text);
    if text.contains("](") {
        json!({ "text": text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]") })
    } else {
        json!({ "text": text })
    }
}

/// In any of SARIF's messages, `{0}` stands for an argument.
fn without_placeholders(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

fn physical(location: &Location, paths: &RepoPaths) -> Value {
    // Code scanning wants a region even for a whole file.
    let start = location.start().unwrap_or(Position { line: 1, column: 1 });
    let end = location.end().unwrap_or(start);
    json!({
        "artifactLocation": { "uri": uri(&paths.name(&location.source)) },
        "region": region(start, end),
    })
}

fn region(start: Position, end: Position) -> Value {
    json!({ "startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column })
}

fn uri(path: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(path, RESERVED).to_string()
}
