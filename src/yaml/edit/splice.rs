//! Each change to the structure of a file, as ranges of its text and what takes their place.

use std::cmp::Reverse;
use std::ops::Range;

use super::layout::FileValue;
use super::lines::line_end;
use super::reader::colon_after;
use super::render::{self, Dialect};
use super::written::{ValueShape, ValueStyle};
use crate::yaml::{Node, Text, list};

pub struct TextChange {
    pub range: Range<usize>,
    pub text: String,
    /// A map and the last value in it end at the same offset, where what is added to the deeper one goes first.
    depth: usize,
    /// The map that gains an entry, and its key.
    new_key: Option<(usize, Text)>,
}

/// The value of a new entry.
pub enum NewContent {
    Value(Node),
    /// The value of an entry that moves, and all that is written after its colon, as if its key were not indented.
    Moved(Node, String),
}

impl TextChange {
    pub fn new(range: Range<usize>, text: impl Into<String>) -> Self {
        Self { range, text: text.into(), depth: 0, new_key: None }
    }

    fn adding_to(holder: FileValue, at: usize, text: String) -> Self {
        Self { depth: holder.ancestors().count(), ..Self::new(at..at, text) }
    }
}

/// Sorts the splices and joins those that touch. There are none if they overlap, or add one key twice.
pub fn in_order(mut splices: Vec<TextChange>) -> Option<Vec<TextChange>> {
    let mut new_keys = std::collections::HashSet::new();
    if !splices.iter().filter_map(|splice| splice.new_key.as_ref()).all(|key| new_keys.insert(key)) {
        return None;
    }
    splices.sort_by_key(|splice| (splice.range.start, splice.range.end, Reverse(splice.depth)));
    let mut joined: Vec<TextChange> = Vec::new();
    for splice in splices {
        match joined.last_mut() {
            Some(last) if last.range.end > splice.range.start => return None,
            Some(last) if last.range.end == splice.range.start => {
                last.range.end = splice.range.end;
                last.text += &splice.text;
            }
            _ => joined.push(splice),
        }
    }
    Some(joined)
}

pub fn replace(old: FileValue, value: &Node) -> Option<Vec<TextChange>> {
    if !old.is_removable() {
        return None;
    }
    let is_collection = !value.is_empty() && (value.is_map() || value.is_list());
    let splice = match old.style() {
        ValueStyle::Block => rewrite(old, value)?,
        _ if old.range().is_empty() && is_collection && !old.is_in_brackets() => rewrite(old, value)?,
        _ if old.range().is_empty() => TextChange::new(old.range(), format!(" {}", render::like(old, value))),
        _ => TextChange::new(old.range(), render::like(old, value)),
    };
    Some(vec![splice])
}

/// Writes an entry or an item afresh in block style, and keeps a comment at the end of its first line.
fn rewrite(old: FileValue, value: &Node) -> Option<TextChange> {
    let (text, start) = (old.layout.text(), old.start()?);
    let whole = old.key().map_or_else(|| list![value], |key| render::nested(&[key], value.clone()));
    let mut new = render::hanging(&render::block(&whole), old.indent()?);
    let first_line = &text[old.key_range().map_or(start, |key| key.end)..line_end(text, start)];
    let is_one_line = old.key().is_some() || old.shape() == ValueShape::Scalar;
    if is_one_line && let Some(at) = first_line.find(" #") {
        new.insert_str(new.find('\n').unwrap_or(new.len()), &first_line[at..]);
    }
    Some(TextChange::new(start..old.last_line_end(), new))
}

pub fn quote(word: FileValue) -> Option<Vec<TextChange>> {
    let is_bare = word.shape() == ValueShape::Scalar && word.style() == ValueStyle::Plain && !word.range().is_empty();
    (is_bare && word.is_editable()).then(|| vec![TextChange::new(word.range(), render::double_quoted(word.word()))])
}

pub fn rename(entry: FileValue, key: &str) -> Option<Vec<TextChange>> {
    let (map, range) = (entry.parent()?, entry.key_range()?);
    if !map.is_editable() || map.entry(key).is_some() {
        return None;
    }
    let is_quoted = entry.layout.text()[range.clone()].starts_with('"');
    let written = if is_quoted { render::double_quoted(key) } else { Dialect::Yaml.inline(&key.into()) };
    Some(vec![TextChange { new_key: Some((map.id(), key.into())), ..TextChange::new(range, written) }])
}

pub fn remove(part: FileValue) -> Option<Vec<TextChange>> {
    if !part.is_removable() {
        return None;
    }
    Some(vec![if part.is_in_brackets() { remove_from_flow(part)? } else { remove_from_block(part)? }])
}

fn remove_from_flow(part: FileValue) -> Option<TextChange> {
    let (text, start, end) = (part.layout.text(), part.start()?, part.range().end);
    let (before, after) = part.neighbours();
    let without_space = |from: usize| text.len() - text[from..].trim_start().len();
    let range = if text[without_space(end)..].starts_with(',') {
        let comma_end = without_space(end) + 1;
        let is_next_adjacent = after.is_some() && !text[without_space(comma_end)..].starts_with('#');
        start..if is_next_adjacent { without_space(comma_end) } else { comma_end }
    } else if after.is_some() {
        return None;
    } else {
        let separator = before.map(|before| before.range().end..start);
        separator.filter(|gap| text[gap.clone()].trim() == ",").map_or(start, |gap| gap.start)..end
    };
    Some(TextChange::new(range, ""))
}

fn remove_from_block(part: FileValue) -> Option<TextChange> {
    let (text, start, end) = (part.layout.text(), part.start()?, part.last_line_end());
    let line_start = start - part.indent()?;
    Some(match part.neighbours() {
        (None, None) => leave_empty(part.parent()?, start..end),
        _ if line_start > 0 && text[line_start..start].trim().is_empty() => TextChange::new(line_start - 1..end, ""),
        // The entry shares its line with a dash, or starts the file, so the next one moves up.
        (_, Some(next)) if text[end..next.start()?].trim().is_empty() => TextChange::new(start..next.start()?, ""),
        _ => TextChange::new(start..end, ""),
    })
}

/// A block with nothing in it would be null, so its last entry or item gives way to brackets.
fn leave_empty(holder: FileValue, last: Range<usize>) -> TextChange {
    let text = holder.layout.text();
    let brackets = if holder.shape() == ValueShape::Map { "{}" } else { "[]" };
    match holder.key_range().and_then(|key| colon_after(text, key.end)) {
        Some(colon) if text[colon..last.start].trim().is_empty() => {
            TextChange::new(colon..last.end, format!(" {brackets}"))
        }
        Some(_) => TextChange::new(last, format!("  {brackets}")),
        None => TextChange::new(last, brackets),
    }
}

/// Adds `content` under `keys`, the first of which `map` lacks. `map` may be an empty value.
pub fn insert(map: FileValue, keys: &[&str], content: &NewContent) -> Option<Vec<TextChange>> {
    let (NewContent::Value(value) | NewContent::Moved(value, _)) = content;
    let whole = render::nested(keys, value.clone());
    let (key, value) = whole.entries().first()?;
    let mut splices = match map.children().next_back() {
        None => replace(map, &whole)?,
        Some(_) if !map.is_editable() => return None,
        Some(last) if map.style() == ValueStyle::Flow => {
            vec![add_after_in_flow(last, Dialect::at(map).entry(key, value))?]
        }
        Some(last) => vec![add_after_in_block(last, &content.as_block(keys))?],
    };
    splices.first_mut()?.new_key = Some((map.id(), key.clone()));
    Some(splices)
}

pub fn append(list: FileValue, item: Node) -> Option<Vec<TextChange>> {
    let splice = match list.children().next_back() {
        _ if !list.is_editable() || list.shape() != ValueShape::List && !list.is_null() => return None,
        None => return replace(list, &list![item]),
        Some(last) if list.style() == ValueStyle::Flow => add_after_in_flow(last, Dialect::at(list).inline(&item)),
        Some(last) if last.style() == ValueStyle::Flow => {
            add_after_in_block(last, &format!("- {}", Dialect::Yaml.inline(&item)))
        }
        Some(last) => add_after_in_block(last, &render::block(&list![item])),
    };
    Some(vec![splice?])
}

fn add_after_in_flow(last: FileValue, new: String) -> Option<TextChange> {
    let before = last.start().map_or("", |start| &last.layout.text()[..start]);
    let space = &before[before.trim_end().len()..];
    let separator = space.rfind('\n').map_or(" ", |line_break| &space[line_break..]);
    // Some readers take a colon that touches a comma for a part of the key.
    let comma = if last.range().is_empty() { " ," } else { "," };
    Some(TextChange::adding_to(last.parent()?, last.range().end, format!("{comma}{separator}{new}")))
}

fn add_after_in_block(last: FileValue, new: &str) -> Option<TextChange> {
    let lines = render::hanging(&format!("\n{new}"), last.indent()?);
    Some(TextChange::adding_to(last.parent()?, last.last_line_end(), lines))
}

pub fn move_entry(entry: FileValue, map: FileValue, keys: &[&str]) -> Option<Vec<TextChange>> {
    let (parent, content) = (entry.parent()?, NewContent::of(entry)?);
    let moves_into_itself = map.ancestors().any(|above| above.id() == entry.id());
    if !entry.is_removable() || moves_into_itself {
        return None;
    }
    if parent.id() != map.id() {
        return Some(remove(entry)?.into_iter().chain(insert(map, keys, &content)?).collect());
    }
    // The maps that it moves into take its place.
    let splice = if entry.is_in_brackets() {
        let (key, inner) = keys.split_first()?;
        let new = Dialect::at(map).entry(key, &render::nested(inner, entry.value()?));
        TextChange::new(entry.start()?..entry.range().end, new)
    } else {
        TextChange::new(
            entry.start()?..entry.last_line_end(),
            render::hanging(&content.as_block(keys), entry.indent()?),
        )
    };
    Some(vec![TextChange { new_key: Some((map.id(), (*keys.first()?).into())), ..splice }])
}

impl NewContent {
    fn of(entry: FileValue) -> Option<Self> {
        let (text, value) = (entry.layout.text(), entry.value()?);
        let colon = colon_after(text, entry.key_range()?.end)?;
        if entry.is_in_brackets() {
            return Some(Self::Value(value));
        }
        let indent = entry.indent()?;
        let outdented = |line: &str| line[indent.min(line.len() - line.trim_start_matches(' ').len())..].to_owned();
        let mut lines = text[colon..entry.last_line_end()].split('\n');
        let first = lines.next()?.to_owned();
        Some(Self::Moved(value, lines.fold(first, |text, line| text + "\n" + &outdented(line))))
    }

    /// The content under `keys`, in block style.
    fn as_block(&self, keys: &[&str]) -> String {
        match self {
            Self::Value(value) => render::block(&render::nested(keys, value.clone())),
            Self::Moved(_, after_colon) => {
                let headings = render::block(&render::nested(keys, Node::NULL));
                let up_to_colon = headings.trim_end_matches(" null");
                up_to_colon.to_owned() + &render::hanging(after_colon, 2 * keys.len().saturating_sub(1))
            }
        }
    }
}
