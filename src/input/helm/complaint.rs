//! Keeping a release's values out of what Helm says when a build fails.

use std::cmp::Reverse;

use super::{Assignment, Chart, values};
use crate::base::redact;
use crate::yaml::Node;

/// `fail`, `required`, a schema and Go's own errors can each print a value. With no output, nothing shows which values
/// would have gone into a Secret, so all are hidden, apart from text that the chart's templates, name and schema have themselves.
pub fn without_values(complaint: &str, chart: &Chart, assignments: &[Assignment]) -> String {
    let mut spellings = Vec::new();
    add_spellings(&values::merged(chart, assignments), &mut spellings);
    for value in assignments.iter().flat_map(values::assigned) {
        add_spellings(&Node::from(value), &mut spellings);
    }
    let is_public = |text: &str| {
        let mut own = chart.templates().chain([&chart.manifest]).chain(chart.file("values.schema.json".as_ref()));
        own.any(|file| file.text().contains(text) || file.name().contains(text))
    };
    spellings.retain(|text| complaint.contains(text) && !is_public(text));
    spellings.sort_by_key(|text| Reverse(text.len()));
    spellings.iter().fold(complaint.into(), |shown, text| redact::conceal(&shown, text))
}

/// A complaint has been put on one line, with one space between its words.
fn add_spellings(value: &Node, spellings: &mut Vec<String>) {
    for text in redact::spellings(&value.scalar_text().unwrap_or_default()) {
        spellings.push(text.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    for inner in value.children() {
        add_spellings(inner, spellings);
    }
}
