//! Parser events into the values of a [`FileLayout`](super::layout::FileLayout).

use std::collections::HashMap;
use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};

use super::written::{ValueShape, ValueStyle, WrittenValue};
use crate::yaml::Text;

/// Every value of `text`, in the order in which they start.
pub fn read(text: &str) -> Option<Vec<WrittenValue>> {
    LayoutReader::default().read(text)
}

#[derive(Default)]
struct LayoutReader {
    values: Vec<WrittenValue>,
    open: Vec<usize>,
    /// The key whose value comes next.
    key: Option<(Text, Range<usize>)>,
    anchors: HashMap<usize, usize>,
    /// Where the last token ended.
    end: usize,
}

impl LayoutReader {
    fn read(mut self, text: &str) -> Option<Vec<WrittenValue>> {
        for event in Parser::new_from_str(text) {
            let (event, span) = event.ok()?;
            let range = span.byte_range().unwrap_or_default();
            text.get(range.clone())?;
            match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let style = scalar_style(style);
                    let range = self.scalar_range(text, range, style, &value);
                    self.end = self.end.max(range.end);
                    if self.awaits_key() {
                        self.freeze_open(anchor_id != 0 || tag.is_some() || colon_after(text, range.end).is_none());
                        self.key = Some((value.as_ref().into(), range));
                    } else {
                        let written = self.add(ValueShape::Scalar, style, range, anchor_id, tag.is_some())?;
                        written.word = value.as_ref().into();
                    }
                }
                Event::Alias { anchor_id, .. } => {
                    self.end = range.end;
                    self.freeze(*self.anchors.get(&anchor_id)?);
                    self.add(ValueShape::Alias, ValueStyle::Plain, range, 0, false)?;
                }
                Event::SequenceStart { style, anchor_id, tag, .. } => {
                    self.open(ValueShape::List, style, range, anchor_id, tag.is_some())?;
                }
                Event::MappingStart { style, anchor_id, tag, .. } => {
                    self.open(ValueShape::Map, style, range.clone(), anchor_id, tag.is_some())?;
                    // `[a: b]` holds a map with no braces.
                    self.freeze_open(style == StructureStyle::Flow && !text[range.start..].starts_with('{'));
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let closed = &mut self.values[self.open.pop()?];
                    if closed.style == ValueStyle::Flow && text[range.clone()].starts_with([']', '}']) {
                        self.end = range.start + 1;
                    }
                    closed.range.end = self.end.max(closed.range.start);
                }
                _ => {}
            }
        }
        Some(self.values)
    }

    /// The parser puts an empty value just anywhere, and ends a block with the white space after it.
    fn scalar_range(&self, text: &str, range: Range<usize>, style: ValueStyle, word: &str) -> Range<usize> {
        let raw = &text[range.clone()];
        match style {
            ValueStyle::Plain if raw.is_empty() || word.is_empty() || word == "~" && raw != "~" => {
                let after_mark = self.key.as_ref().and_then(|(_, key)| colon_after(text, key.end));
                let at = after_mark.unwrap_or(range.start);
                at..at
            }
            ValueStyle::Block => {
                let last_line_end = raw.trim_end().len() + raw[raw.trim_end().len()..].find('\n').unwrap_or(0);
                let keeps_blank_lines = word.ends_with("\n\n");
                let length = if keeps_blank_lines { raw.rfind('\n').unwrap_or(last_line_end) } else { last_line_end };
                range.start..range.start + length
            }
            _ => range,
        }
    }

    fn awaits_key(&self) -> bool {
        self.key.is_none() && self.open.last().is_some_and(|&id| self.values[id].shape == ValueShape::Map)
    }

    fn open(
        &mut self,
        shape: ValueShape,
        style: StructureStyle,
        at: Range<usize>,
        anchor: usize,
        tag: bool,
    ) -> Option<()> {
        let style = if style == StructureStyle::Flow { ValueStyle::Flow } else { ValueStyle::Block };
        self.add(shape, style, at, anchor, tag)?;
        self.open.push(self.values.len() - 1);
        Some(())
    }

    /// Gives up on a key that is no scalar.
    fn add(
        &mut self,
        shape: ValueShape,
        style: ValueStyle,
        range: Range<usize>,
        anchor: usize,
        tag: bool,
    ) -> Option<&mut WrittenValue> {
        if self.awaits_key() {
            return None;
        }
        let (id, parent) = (self.values.len(), self.open.last().copied());
        if let Some(parent) = parent {
            self.values[parent].children.push(id);
        }
        self.anchors.insert(anchor, id);
        // The end of such an entry is unknown, or a new value would be read by the old one's tag.
        let is_odd = shape == ValueShape::Scalar && (tag || range.is_empty() && (anchor != 0 || self.key.is_none()));
        self.freeze_open(is_odd && range.is_empty());
        let (word, key, children, has_prefix) = (Text::default(), self.key.take(), Vec::new(), anchor != 0 || tag);
        let (is_frozen, holds_frozen) = (is_odd, false);
        let written =
            WrittenValue { shape, style, range, word, key, parent, children, has_prefix, is_frozen, holds_frozen };
        Some(self.values.push_mut(written))
    }

    fn freeze_open(&mut self, is_odd: bool) {
        if is_odd && let Some(&id) = self.open.last() {
            self.freeze(id);
        }
    }

    fn freeze(&mut self, id: usize) {
        self.values[id].is_frozen = true;
        let mut holder = self.values[id].parent;
        while let Some(id) = holder {
            self.values[id].holds_frozen = true;
            holder = self.values[id].parent;
        }
    }
}

fn scalar_style(style: ScalarStyle) -> ValueStyle {
    match style {
        ScalarStyle::Plain { .. } => ValueStyle::Plain,
        ScalarStyle::SingleQuoted { .. } => ValueStyle::SingleQuoted,
        ScalarStyle::DoubleQuoted { .. } => ValueStyle::DoubleQuoted,
        _ => ValueStyle::Block,
    }
}

/// The offset after the colon of a key that ends at `key_end`.
pub fn colon_after(text: &str, key_end: usize) -> Option<usize> {
    let after_colon = text[key_end..].trim_start_matches([' ', '\t']).strip_prefix(':')?;
    Some(text.len() - after_colon.len())
}
