//! A change inside a string, which leaves the rest of it as it is written.

use std::ops::Range;

use super::layout::FileValue;
use super::render;
use super::splice::TextChange;
use super::written::{ValueShape, ValueStyle};
use crate::yaml::parse_scratch;

pub fn replace_part(string: FileValue, range: Range<usize>, new: &str) -> Option<Vec<TextChange>> {
    if string.shape() != ValueShape::Scalar || !string.is_editable() {
        return None;
    }
    let wanted = [string.word().get(..range.start)?, new, string.word().get(range.end..)?].concat();
    let in_place = in_place(string, range, new).filter(|splice| read_back(string, splice).as_ref() == Some(&wanted));
    // Escapes are in the way, or the new text needs other quotes. A string on one line is written afresh then.
    let afresh = || {
        let is_one_line = string.style() != ValueStyle::Block && !string.raw().contains('\n');
        is_one_line.then(|| TextChange::new(string.range(), render::like(string, &wanted.as_str().into())))
    };
    Some(vec![in_place.or_else(afresh)?])
}

fn in_place(string: FileValue, range: Range<usize>, new: &str) -> Option<TextChange> {
    let body = body(string)?;
    let written = &string.layout.text()[body.clone()];
    let offset = |at: usize| Some(body.start + written_offset(string.word(), written, at)?);
    let (start, end) = (offset(range.start)?, offset(range.end)?);
    let first_line = written.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let indent = if string.style() == ValueStyle::Block { indent_of(string, first_line) } else { 0 };
    (start <= end).then(|| TextChange::new(start..end, new.replace('\n', &format!("\n{}", " ".repeat(indent)))))
}

/// The parser may start a block after the indentation of its first line.
fn indent_of(block: FileValue, first_line: &str) -> usize {
    let before = &block.layout.text()[..block.range().start];
    let outside = before.len() - before.trim_end_matches(' ').len();
    let inside = first_line.len() - first_line.trim_start_matches(' ').len();
    if inside > 0 { inside } else { outside }
}

/// The string's text without its quotes, or without the line of its `|` or `>`.
fn body(string: FileValue) -> Option<Range<usize>> {
    let Range { start, end } = string.range();
    let has_header = !string.layout.text()[..start].trim_end_matches(' ').ends_with('\n');
    match string.style() {
        ValueStyle::SingleQuoted | ValueStyle::DoubleQuoted => Some(start + 1..end - 1),
        ValueStyle::Block if has_header => Some(start + string.raw().find('\n')?..end),
        _ => Some(start..end),
    }
}

/// Where the offset `at` of `value` is in `written`, if the two differ only in their white space.
fn written_offset(value: &str, written: &str, at: usize) -> Option<usize> {
    let before = value.get(..at)?;
    let visible = before.chars().filter(|c| !c.is_whitespace()).count();
    let mut marks = written.char_indices().filter(|(_, c)| !c.is_whitespace());
    let gap_start = visible.checked_sub(1).map_or(Some(0), |last| marks.nth(last).map(|(at, c)| at + c.len_utf8()))?;
    let space = &before[before.trim_end().len()..];
    if !space.is_empty() && value[at..].starts_with(|c: char| !c.is_whitespace()) || at == 0 {
        return Some(marks.next().map_or(gap_start, |(at, _)| at));
    }
    written[gap_start..].starts_with(space).then_some(gap_start + space.len())
}

/// What the string says once the splice is made.
fn read_back(string: FileValue, splice: &TextChange) -> Option<String> {
    let text = string.layout.text();
    let spliced = |whole: Range<usize>| {
        Some(
            [text.get(whole.start..splice.range.start)?, &splice.text, text.get(splice.range.end..whole.end)?].concat(),
        )
    };
    let holder = if string.is_in_brackets() {
        format!("[{}]", spliced(string.range())?)
    } else {
        format!("{}{}\n", " ".repeat(string.indent()?), spliced(string.start()?..string.last_line_end())?)
    };
    let root = parse_scratch(&holder).ok()?.pop()?.root;
    match (root.items(), root.entries()) {
        ([value], _) | (_, [(_, value)]) => value.as_str().map(String::from),
        _ => None,
    }
}
