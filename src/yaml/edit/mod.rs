//! Fixes, made from the nodes that a rule has in hand.
//!
//! A node only says where to look. The change is made to what the file holds there, in the style that is used
//! there, so a node may come from an object that an operator has added to. A value that no person wrote as it stands,
//! or that others share through an anchor, gives a [`Change`] that makes no fix.
//!
//! ```text
//! findings.report(…).fix(edit::quote(node).safe("quote the value"));
//! ```

mod layout;
mod lines;
mod reader;
mod render;
mod splice;
mod string;
#[cfg(test)]
mod tests;
mod written;

use std::ops::Range;

use self::layout::FileValue;
pub use self::layout::forget_layouts;
use self::splice::{NewContent, TextChange};
use self::written::ValueShape;
use super::Node;
use crate::base::diagnostic::{Applicability, Edit, Fix};
use crate::base::source::{Located, Span};

/// Edits to one file, or none if they cannot be made.
#[derive(Default)]
#[must_use]
pub struct Change {
    /// All of the file.
    file: Span,
    splices: Option<Vec<TextChange>>,
}

/// Writes `value` in place of a value. A string keeps its kind of quotes.
pub fn replace(node: &Node, value: impl Into<Node>) -> Change {
    Change::of(node, |part| splice::replace(part, &value.into()))
}

/// Makes a string of a bare word, exactly as it is written: `1.10` becomes `"1.10"`.
pub fn quote(node: &Node) -> Change {
    Change::of(node, splice::quote)
}

/// Replaces the bytes `range` of a string's value, however the string is quoted or indented.
pub fn replace_part(node: &Node, range: Range<usize>, text: &str) -> Change {
    Change::of(node, |part| string::replace_part(part, range, text))
}

/// Replaces `old` in a string that holds it exactly once.
pub fn replace_text(node: &Node, old: &str, new: &str) -> Change {
    match node.str().find(old).filter(|&at| node.str().rfind(old) == Some(at)) {
        Some(at) => replace_part(node, at..at + old.len(), new),
        None => Change::default(),
    }
}

/// Gives the entry whose value is `node` a key that its map does not have yet.
pub fn rename(node: &Node, key: &str) -> Change {
    Change::of(node, |part| splice::rename(part, key))
}

/// Removes the entry whose value is `node`, or the item that it is.
pub fn remove(node: &Node) -> Change {
    Change::of(node, splice::remove)
}

/// Sets the value at `keys` below `map`, and makes the maps on the way.
pub fn set(map: &Node, keys: &[&str], value: impl Into<Node>) -> Change {
    Change::of(map, |part| match part.descend(keys)? {
        (old, []) => splice::replace(old, &value.into()),
        (deepest, missing) => splice::insert(deepest, missing, &NewContent::Value(value.into())),
    })
}

/// Adds an item to the list at `keys` below `node`, and makes the list and the maps on the way.
/// With no keys, `node` is the list.
pub fn append(node: &Node, keys: &[&str], item: impl Into<Node>) -> Change {
    Change::of(node, |part| match part.descend(keys)? {
        (list, []) => splice::append(list, item.into()),
        (deepest, _) if deepest.has_merge_key() => None,
        (deepest, missing) => splice::insert(deepest, missing, &NewContent::Value(super::list![item.into()])),
    })
}

/// Moves the entry whose value is `node`, with its comments, to `keys` below `map`. The last key is its new one.
pub fn move_to(node: &Node, map: &Node, keys: &[&str]) -> Change {
    Change::of(node, |part| match part.layout.find(map)?.descend(keys)? {
        (_, []) => None,
        (deepest, missing) => splice::move_entry(part, deepest, missing),
    })
}

/// The scalar that is written at a place, for a rule that has only a span or an [`At`](super::At).
pub fn scalar_at(place: impl Located) -> Node {
    let written = || {
        let layout = layout::of(place.span())?;
        let part = layout.scalar_at(place.span())?;
        Some(part.value()?.located(place.span()))
    };
    written().unwrap_or_default()
}

impl Change {
    fn of(node: &Node, build: impl FnOnce(FileValue) -> Option<Vec<TextChange>>) -> Self {
        let Some(layout) = layout::of(node.key_span()) else { return Self::default() };
        Self { file: layout.whole, splices: layout.find(node).and_then(build) }
    }

    /// Both changes, or none if either cannot be made or they get in each other's way.
    pub fn and(self, other: Self) -> Self {
        let both = if self.file == other.file { self.splices.zip(other.splices) } else { None };
        Self { file: self.file, splices: both.map(|(first, second)| first.into_iter().chain(second).collect()) }
    }

    /// The fix, where there is only one thing that the author can have meant. `message` is an order: `quote it`.
    pub fn safe(self, message: impl Into<String>) -> Option<Fix> {
        self.into_fix(Applicability::Safe, message.into())
    }

    /// The fix, where it guesses at the author's intent. It is applied only with `--unsafe-fixes`.
    pub fn guess(self, message: impl Into<String>) -> Option<Fix> {
        self.into_fix(Applicability::Unsafe, message.into())
    }

    fn into_fix(self, applicability: Applicability, message: String) -> Option<Fix> {
        let edit = |splice: TextChange| Edit { span: self.file.part(splice.range), text: splice.text };
        let edits = splice::in_order(self.splices?)?.into_iter().map(edit).collect();
        Some(Fix { applicability, message, edits })
    }
}

impl<'a> FileValue<'a> {
    /// The deepest value that is written on the way down `keys`, and the keys that are missing below it.
    fn descend<'k>(self, keys: &'k [&'k str]) -> Option<(Self, &'k [&'k str])> {
        let Some((first, rest)) = keys.split_first() else { return Some((self, keys)) };
        match self.shape() {
            ValueShape::Map => match self.entry(first) {
                Some(value) => value.descend(rest),
                // A new map would hide one of that name which `<<` brings in.
                None if self.has_merge_key() && !rest.is_empty() => None,
                None => Some((self, keys)),
            },
            _ => self.is_null().then_some((self, keys)),
        }
    }
}
