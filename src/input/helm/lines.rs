//! Which line of a template printed a line of Helm's output. Helm does not say, so the lines are compared.

use std::sync::Arc;

use crate::base::source::{Location, Source};

/// How many lines before and after are compared, to tell apart lines that read the same.
const NEIGHBOURS: usize = 6;

/// A line of a template.
#[derive(Clone, Copy)]
pub struct TemplateLine<'a> {
    pub source: &'a Arc<Source>,
    pub number: usize,
}

/// The lines of a text that print something, each with its number.
struct Lines<'a>(Vec<(usize, &'a str)>);

impl<'a> Lines<'a> {
    fn of(text: &'a str) -> Self {
        let prints =
            |line: &str| literals(line).any(|part| !part.trim().is_empty()) && !line.trim_start().starts_with('#');
        Self((1..).zip(text.lines()).filter(|(_, line)| prints(line)).collect())
    }

    /// The lines above `at` that hold it by their indentation, the nearest first.
    fn parents(&self, at: usize) -> impl Iterator<Item = (usize, &'a str)> {
        let mut depth = indent(self.0[at].1);
        let above = self.0[..at].iter().enumerate().rev().map(|(at, (_, line))| (at, *line));
        above.filter(move |(_, line)| {
            let is_parent = indent(line) < depth;
            depth = depth.min(indent(line));
            is_parent
        })
    }
}

/// An item's dash may stand under its list's key or further in, and its keys stand after the dash.
fn indent(line: &str) -> usize {
    let spaces = line.len() - line.trim_start().len();
    spaces + usize::from(line.trim_start().starts_with("- "))
}

/// The parts of a line around its `{{ }}` actions.
fn literals(line: &str) -> impl Iterator<Item = &str> {
    let mut parts = line.trim().split("{{");
    parts.next().into_iter().chain(parts.map(|rest| rest.split_once("}}").map_or("", |(_, after)| after)))
}

/// Whether a line of a template can print `built`.
fn can_print(template: &str, built: &str) -> bool {
    let parts: Vec<_> = literals(template).collect();
    let [first, middle @ .., last] = &parts[..] else { return template.trim() == built.trim() };
    let rest = built.trim().strip_prefix(first.trim_end()).and_then(|rest| rest.strip_suffix(last.trim_start()));
    middle.iter().fold(rest, |rest, part| Some(rest?.split_once(part.trim())?.1)).is_some()
}

/// One document of Helm's output, and the templates that may have printed it.
pub struct PrintedDocument<'a> {
    built: Lines<'a>,
    templates: Vec<(&'a Arc<Source>, Lines<'a>)>,
}

impl<'a> PrintedDocument<'a> {
    pub fn new(text: &'a str, templates: impl Iterator<Item = &'a Arc<Source>>) -> Self {
        Self { built: Lines::of(text), templates: templates.map(|source| (source, Lines::of(source.text()))).collect() }
    }

    /// The line that printed line `number` of the document, if only one is likeliest to have.
    pub fn printer(&self, number: usize) -> Option<TemplateLine<'a>> {
        self.printer_at(self.position(number)?)
    }

    /// The printer of the nearest line that holds line `number`, for a value that `toYaml` printed.
    pub fn printer_of_parent(&self, number: usize) -> Option<TemplateLine<'a>> {
        self.built.parents(self.position(number)?).find_map(|(at, _)| self.printer_at(at))
    }

    fn position(&self, number: usize) -> Option<usize> {
        self.built.0.binary_search_by_key(&number, |(own, _)| *own).ok()
    }

    fn printer_at(&self, at: usize) -> Option<TemplateLine<'a>> {
        let mut scored = Vec::new();
        for (source, lines) in &self.templates {
            let candidates = (0..lines.0.len()).filter(|&own| can_print(lines.0[own].1, self.built.0[at].1));
            scored.extend(candidates.filter_map(|own| {
                Some((self.likeness(at, lines, own)?, TemplateLine { source, number: lines.0[own].0 }))
            }));
        }
        only_best(scored)
    }

    /// `None` if the template's line stands under other keys than the built one.
    fn likeness(&self, at: usize, template: &Lines, own: usize) -> Option<impl Ord + use<>> {
        let agrees = |((_, written), (_, built)): &((usize, &str), (usize, &str))| can_print(written, built);
        let parents: Vec<_> = template.parents(own).zip(self.built.parents(at)).collect();
        if parents.first().is_some_and(|nearest| !agrees(nearest)) {
            return None;
        }
        let before = template.0[..own].iter().copied().rev().zip(self.built.0[..at].iter().copied().rev());
        let after = template.0[own + 1..].iter().copied().zip(self.built.0[at + 1..].iter().copied());
        let neighbours =
            before.take(NEIGHBOURS).take_while(agrees).count() + after.take(NEIGHBOURS).take_while(agrees).count();
        let literal_length: usize = literals(template.0[own].1).map(str::len).sum();
        // Lines with no action between them print together, which rules out the body of a loop that never ran.
        let follows = |(next, built): (&(usize, &str), &(usize, &str))| {
            next.0 > template.0[own].0 + 1 || can_print(next.1, built.1)
        };
        let is_in_step = template.0.get(own + 1).zip(self.built.0.get(at + 1)).is_none_or(follows);
        Some((parents.iter().take_while(|pair| agrees(pair)).count(), literal_length, is_in_step, neighbours))
    }
}

/// The candidate with the highest score, unless another has the same.
pub fn only_best<S: Ord, T>(mut scored: Vec<(S, T)>) -> Option<T> {
    scored.sort_by(|left, right| left.0.cmp(&right.0));
    let (score, best) = scored.pop()?;
    scored.last().is_none_or(|(second, _)| *second < score).then_some(best)
}

impl<'a> TemplateLine<'a> {
    pub fn text(self) -> &'a str {
        self.line(self.number)
    }

    fn line(self, number: usize) -> &'a str {
        &self.source.text()[self.source.line_range(number)]
    }

    /// The text of the line's actions, and of the lines around it that hold nothing else, such as `with` and `toYaml`.
    pub fn actions_around(self) -> String {
        let is_action = |line: &&str| line.trim_start().starts_with("{{");
        let before = (1..self.number).rev().map(|number| self.line(number)).take_while(is_action);
        let after = (self.number + 1..).map(|number| self.line(number)).take_while(is_action);
        before.chain([self.text()]).chain(after).collect()
    }

    /// Where `marked` stands on the line, else the line's first action, else all of it.
    pub fn place_of(self, marked: &str) -> Location {
        let (text, start) = (self.text(), self.source.line_range(self.number).start);
        let action = || Some(text.find("{{")?..text.rfind("}}")? + 2);
        let literal =
            if marked.is_empty() { None } else { text.split("{{").next().and_then(|head| head.rfind(marked)) };
        match literal.map(|at| at..at + marked.len()).or_else(action) {
            Some(range) => self.source.location(start + range.start..start + range.end),
            None => whole_line(self.source, self.number),
        }
    }
}

/// A line without its indentation.
pub fn whole_line(source: &Arc<Source>, number: usize) -> Location {
    let line = source.line_range(number);
    source.location(line.end - source.text()[line.clone()].trim_start().len()..line.end)
}
