//! Which values file or template gave a part of Helm's output.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::actions::mentions;
use super::lines::{PrintedDocument, TemplateLine, only_best};
use super::values::{self, ChartValue};
use super::{Assignment, Chart};
use crate::base::source::{Location, Origins, Source};
use crate::input::built::{Documents, Mark, is_same_scalar};
use crate::yaml::{Node, Text};

/// Helm starts each document with this, and then the name of its template.
pub const HEADING: &str = "\n# Source: ";

#[derive(Debug)]
pub struct Printed {
    chart: Arc<Chart>,
    set: Vec<Assignment>,
    documents: Documents,
    values: OnceLock<Node>,
}

impl Origins for Printed {
    fn origin(&self, built: &Source, range: Range<usize>) -> Location {
        let text = built.text();
        let start = text[..range.start].rfind(HEADING).map_or(0, |at| at + 1);
        let end = text[range.start..].find(HEADING).map_or(text.len(), |length| range.start + length);
        let name = text[start..].lines().next().and_then(|heading| heading.strip_prefix(HEADING.trim_start()));
        let template = name.and_then(|name| self.chart.template(name));

        let document = PrintedDocument::new(&text[start..end], template.into_iter().chain(self.chart.helpers()));
        let number = built.position(range.start).line - built.position(start).line + 1;
        let (printer, marked) = (document.printer(number), &text[range.clone()]);
        let in_values = self.documents.mark(built, range).and_then(|mark| {
            let search = ValueSearch { mark: &mark, document: &text[start..end], values: self.values() };
            match printer {
                Some(line) => search.printed_by(line, marked),
                None => search.printed_whole(
                    &document.printer_of_parent(number).map(TemplateLine::actions_around).unwrap_or_default(),
                ),
            }
        });
        let in_template = || printer.map(|line| line.place_of(marked));
        in_values.or_else(in_template).unwrap_or_else(|| template.unwrap_or(&self.chart.manifest).clone().into())
    }
}

impl Printed {
    pub fn new(chart: Arc<Chart>, set: Vec<Assignment>) -> Self {
        Self { chart, set, documents: Documents::default(), values: OnceLock::new() }
    }

    fn values(&self) -> &Node {
        self.values.get_or_init(|| values::merged(&self.chart, &self.set))
    }
}

/// Looks among the values for the one that became a marked place.
struct ValueSearch<'a> {
    mark: &'a Mark<'a>,
    document: &'a str,
    values: &'a Node,
}

impl ValueSearch<'_> {
    /// For a line such as `replicas: {{ .Values.workers }}`. What is marked may be the template's own text.
    fn printed_by(&self, line: TemplateLine, marked: &str) -> Option<Location> {
        let actions = &line.text()[line.text().find("{{")?..];
        if self.mark.is_key {
            return line
                .text()
                .trim_start_matches([' ', '-'])
                .starts_with("{{")
                .then(|| self.printed_whole(&line.actions_around()))?;
        }
        // A finding about a flag marks its name, and the value follows that.
        let text_of = |node: &Node| if node.exists() { node.scalar_text() } else { Some(Text::default()) };
        let built = text_of(self.mark.node)?;
        let shown = built.lines().find(|line| line.contains(marked)).unwrap_or(&built);
        let is_printed = |node: &Node| {
            text_of(node).is_some_and(|text| text.is_empty() == shown.is_empty() && shown.contains(text.as_str()))
        };
        let actions =
            if actions.contains("{{ . ") || actions.contains("{{ .}") { line.actions_around() } else { actions.into() };
        let is_used = |value: &ChartValue| value.keys.last().is_some_and(|key| mentions(&actions, key));
        let used = self.candidates(&is_printed).into_iter().filter(is_used);
        let value = only_best(used.map(|value| (self.score(&value, &actions), value)).collect())?;
        Location::of(value.node.value_span())
    }

    /// For a line that no template has, since `toYaml` or `tpl` printed it.
    fn printed_whole(&self, actions: &str) -> Option<Location> {
        let is_same = |node: &Node| node == self.mark.node || is_same_scalar(self.mark.node, node);
        let belongs =
            |value: &ChartValue| value.keys.last().is_some_and(|&key| key == self.mark.key() || mentions(actions, key));
        let candidates = self.candidates(&is_same).into_iter().filter(belongs);
        self.mark.place_in(only_best(candidates.map(|value| (self.score(&value, actions), value.node)).collect())?)
    }

    fn candidates(&self, wanted: &dyn Fn(&Node) -> bool) -> Vec<ChartValue<'_>> {
        let mut found = Vec::new();
        values::find(self.values, &mut Vec::new(), wanted, &mut found);
        // An anchor or an aliased subchart puts one written value in several places.
        found.dedup_by_key(|value| value.node.value_span());
        found
    }

    /// The best candidate is the whole value, is named by the template, has the built keys, and has its neighbours printed too.
    fn score(&self, value: &ChartValue, actions: &str) -> impl Ord + use<> {
        let named = value.keys.iter().filter(|key| mentions(actions, key)).count();
        let is_built_key = |key: &&&str| self.mark.keys().any(|built| built.eq_ignore_ascii_case(key));
        let is_unprinted = |node: &&Node| node.scalar_text().is_some_and(|text| !self.document.contains(text.as_str()));
        let unprinted = value.parent.entries().iter().map(|(_, node)| node).filter(is_unprinted).count();
        let is_in_document = |key: &&&str| self.document.contains(**key);
        (
            is_same_scalar(self.mark.node, value.node),
            named,
            value.keys.iter().filter(is_built_key).count(),
            std::cmp::Reverse(unprinted),
            value.keys.iter().filter(is_in_document).count(),
        )
    }
}
