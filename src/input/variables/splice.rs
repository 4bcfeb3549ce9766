//! Replacing parts of a text, so that a finding in the result still leads to the line that a person wrote.

use std::ops::Range;
use std::sync::Arc;

use crate::base::source::{Location, Making, Piece, Pieces, Source};

/// The `replacements` are in order. `origin` says what to blame for the text that replaces a range.
pub fn splice(
    source: &Arc<Source>,
    replacements: Vec<(Range<usize>, String, Making)>,
    origin: impl Fn(Range<usize>) -> Location,
) -> Arc<Source> {
    if replacements.is_empty() {
        return source.clone();
    }
    let (mut text, mut pieces, mut copied_to) = (String::new(), Vec::new(), 0);
    let mut add = |part: &str, written, making| {
        pieces.push(Piece { start: text.len(), written, making });
        text.push_str(part);
    };
    for (range, replacement, making) in replacements {
        add(&source.text()[copied_to..range.start], source.location(copied_to..range.start), Making::Copied);
        copied_to = range.end;
        add(&replacement, origin(range), making);
    }
    add(&source.text()[copied_to..], source.location(copied_to..source.text().len()), Making::Copied);
    Source::built(source.path(), text, Pieces(pieces))
}
