//! The new documents as text, in their own order of keys, with the comments and the spelling of the old one.

use std::collections::HashSet;
use std::ops::Range;

use super::difference::Difference;
use super::mpi::WITH_PRIVATE_KEY;
use super::variables::NODE_COUNTS;
use crate::base::source::{Located, Source, Span};
use crate::base::words;
use crate::job::Job;
use crate::yaml::{self, Node};

const LONGEST_LINE: usize = 100;

pub struct Written {
    pub text: String,
    pub range: Option<Range<usize>>,
    pub lost_comments: Option<Difference>,
}

pub fn write<'n>(old: &Job, documents: impl Iterator<Item = &'n Node>) -> Written {
    let source = &*old.document.source;
    let at = old.root()["kind"].span().range_in(source.whole()).map_or(0, |range| range.start);
    let document = yaml::document_ranges(source.text()).find(|range| range.contains(&at)).unwrap_or_default();
    // The comments before its first key and after its last value stay where they are.
    let is_outside = |line: &&str| {
        line.trim().is_empty()
            || line.starts_with('#')
            || line.trim_end() == "---"
            || line.starts_with("--- #")
            || line.trim_end() == "..."
    };
    let lines = || source.text()[document.clone()].split_inclusive('\n');
    let start = document.start + lines().take_while(is_outside).map(str::len).sum::<usize>();
    let end = start.max(document.end - lines().rev().take_while(is_outside).map(str::len).sum::<usize>());
    let old_text = source.text()[start..end].trim_end_matches('\n');

    let mut writer = Writer { source, start, out: String::new(), used_lines: HashSet::new() };
    for (at, document) in documents.enumerate() {
        writer.out += if at > 0 { "---\n" } else { "" };
        writer.entries(document, 0, false);
    }
    let comment =
        |line: &'_ str| Some(line[line.find(" #").or(line.starts_with('#').then_some(0))?..].trim().to_owned());
    // An editor would hold the new text to the schema of the old kind.
    let (mut first, mut next, mut schemas) = (start, start, Vec::new());
    let is_schema =
        |line: &str| line.contains("$schema=") && line.to_lowercase().contains(&old.kind.name.to_lowercase());
    for line in source.text()[..start].split_inclusive('\n').rev().take_while(is_outside) {
        next -= line.len();
        if is_schema(line) {
            first = next;
            schemas.push(line);
        }
    }
    let kept: String = source.text()[first..start].split_inclusive('\n').filter(|&line| !is_schema(line)).collect();
    let lost: Vec<_> = schemas
        .into_iter()
        .chain(old_text.lines())
        .filter_map(comment)
        .filter(|it| !writer.out.contains(it.as_str()))
        .map(|it| format!("`{}`", words::excerpt(&it)))
        .collect();
    let text = format!("these have no place in the new text: {}", lost.join(", "));
    let is_own_document = yaml::headers(old_text).flatten().any(|header| header.kind == old.kind.name);
    // After `...`, another document may begin with no `---`.
    let is_alone = !old_text.contains("\n...");
    let is_plain = !source.is_built() && is_own_document && is_alone && !old_text.starts_with(['{', '-']);
    Written {
        text: if is_plain { kept + writer.out.as_str() } else { writer.out },
        range: is_plain.then_some(first..start + old_text.len()),
        lost_comments: (!lost.is_empty() && is_plain).then_some(Difference { is_loss: false, topic: "comments", text }),
    }
}

/// A comment for a value that a reader would wonder at.
fn reason(map: &Node, key: &str) -> Option<&'static str> {
    let value = &map[key];
    match key {
        "backoffLimit" if value.as_int() == Some(i32::MAX.into()) => Some(" # The old job had no limit."),
        "name" if map.entries().len() == 1 && NODE_COUNTS.contains(&value.str()) => {
            Some(" # Trainer fills this in, for the next entry.")
        }
        "command" if value.items().iter().map(Node::str).eq(WITH_PRIVATE_KEY) => {
            Some(" # Root's ssh refuses the key as Trainer mounts it.")
        }
        _ => None,
    }
}

struct Writer<'s> {
    source: &'s Source,
    /// Where the job's first key is.
    start: usize,
    out: String,
    /// The starts of the lines whose comments have been taken.
    used_lines: HashSet<usize>,
}

impl Writer<'_> {
    fn entries(&mut self, map: &Node, indent: usize, follows_dash: bool) {
        for (at, (key, value)) in map.entries().iter().enumerate() {
            let is_first = at == 0 && follows_dash;
            let beside = self.comments(value, if is_first { None } else { Some(indent) });
            let mut lead = String::new();
            yaml::write(&Node::from(key.clone()), &mut lead);
            self.out += &format!("{}{}:", " ".repeat(if is_first { 0 } else { indent }), lead.trim_end());
            self.value(value, indent, reason(map, key).unwrap_or(&beside));
        }
    }

    /// What follows a key or a dash.
    fn value(&mut self, value: &Node, indent: usize, beside: &str) {
        let has_parts = (value.is_map() || value.is_list()) && !value.is_empty();
        match self.inline(value, indent) {
            Some(text) => self.out += &format!(" {text}{beside}\n"),
            None if has_parts && value.is_map() => {
                self.out += &format!("{beside}\n");
                self.entries(value, indent + 2, false);
            }
            None if has_parts => {
                self.out += &format!("{beside}\n");
                value.items().iter().for_each(|item| self.item(item, indent + 2));
            }
            None => {
                let mut text = String::new();
                yaml::write(&yaml::map! { "k" => value }, &mut text);
                for (at, line) in text["k:".len()..].lines().enumerate() {
                    let (margin, beside) =
                        if at == 0 { (0, beside) } else { (if line.is_empty() { 0 } else { indent }, "") };
                    self.out += &format!("{}{line}{beside}\n", " ".repeat(margin));
                }
            }
        }
    }

    fn item(&mut self, item: &Node, indent: usize) {
        let is_block_map = item.is_map() && !item.is_empty() && self.inline(item, indent).is_none();
        let first = if is_block_map { item.entries().first().map(|(_, value)| value) } else { None };
        self.above(first.map_or(item.span(), |first| first.key_span().or(item.span())), indent);
        self.out += &format!("{}-", " ".repeat(indent));
        if is_block_map {
            self.out.push(' ');
            self.entries(item, indent + 2, true);
        } else {
            let beside = self.comments(item, None);
            self.value(item, indent, &beside);
        }
    }

    /// The author's own spelling of a value that stood on one line, or a short list of plain words.
    fn inline(&self, value: &Node, indent: usize) -> Option<String> {
        let words: Option<Vec<_>> = value.items().iter().map(Node::scalar_text).collect();
        let own = value.value_span().range_in(self.source.whole()).map(|range| self.source.text()[range].to_owned());
        let made =
            if value.is_list() && own.is_none() { words.map(|words| format!("[{}]", words.join(", "))) } else { None };
        let means_it = |text: &String| {
            yaml::parse_scratch(&format!("k: {text}"))
                .is_ok_and(|read| read.first().is_some_and(|it| it.root["k"] == *value))
        };
        own.into_iter()
            .chain(made.filter(|text| indent + text.len() < LONGEST_LINE))
            .find(|text| !text.contains('\n') && !text.is_empty() && means_it(text))
    }

    fn line_of(&self, span: Span) -> Option<(usize, usize)> {
        let range = span.range_in(self.source.whole())?;
        Some((self.source.text()[..range.start].rfind('\n').map_or(0, |at| at + 1), range.end))
    }

    /// Writes the comments that stood above this place.
    fn above(&mut self, place: Span, indent: usize) {
        let Some((line, _)) = self.line_of(place).filter(|(line, _)| *line >= self.start) else { return };
        let text = self.source.text();
        let depth = |line: &str| line.len() - line.trim_start().len();
        // A line that is set in further may be the end of a script.
        let is_comment = |above: &&str| {
            above.trim().is_empty() || above.trim_start().starts_with('#') && depth(above) <= depth(&text[line..])
        };
        let comments: Vec<_> =
            text[self.start..line].lines().rev().take_while(is_comment).filter(|it| !it.trim().is_empty()).collect();
        if self.used_lines.insert(line) {
            comments
                .into_iter()
                .rev()
                .for_each(|comment| self.out += &format!("{}{}\n", " ".repeat(indent), comment.trim()));
        }
    }

    /// Writes the comments above a value, if it starts a line at `indent`, and gives the one beside it.
    fn comments(&mut self, value: &Node, indent: Option<usize>) -> String {
        let place = value.key_span().or(value.span());
        indent.into_iter().for_each(|indent| self.above(place, indent));
        let text = self.source.text();
        let ends = [value.value_span(), value.span(), place].map(|span| self.line_of(span));
        let on_line = ends
            .into_iter()
            .flatten()
            .filter(|(line, end)| ends[2].is_some_and(|own| own.0 == *line) && !text[*line..*end].contains('\n'));
        let Some((_, end)) = on_line.max() else { return String::new() };
        let rest =
            text[end..].lines().next().unwrap_or_default().trim_start_matches([' ', ':', ',', '|', '>', '-', '+']);
        if rest.starts_with('#') && self.used_lines.insert(end) {
            format!(" {}", rest.trim_end())
        } else {
            String::new()
        }
    }
}
