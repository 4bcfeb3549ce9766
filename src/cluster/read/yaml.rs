//! YAML. A long stream is cut between documents or list items, into pieces that each parse alone.

use rayon::prelude::*;

use super::window::{PIECE_BYTES, line_breaks};
use super::{ReadWindow, SnapshotCollector, SnapshotFault};
use crate::base::source::Span;
use crate::yaml;

/// A file up to this size is read whole, so that its anchors reach every item. kubectl writes none.
const UNCUT_BYTES: usize = 1 << 20;
const PIECES_AT_ONCE: usize = 8;

struct YamlPiece {
    text: String,
    first_line: usize,
}

/// Where a line is in a document.
#[derive(Clone, Copy, PartialEq)]
enum ListPosition {
    Outside,
    BeforeFirstItem,
    InItems { indent: usize },
}

pub fn read(window: &mut ReadWindow, collector: &mut SnapshotCollector) -> Result<(), SnapshotFault> {
    let mut pieces = Vec::new();
    let mut piece = YamlPiece { text: String::new(), first_line: window.line };
    let mut place = ListPosition::Outside;
    let mut awaits_kind = false;
    while let Some(length) = next_line(window)? {
        let line = window.rest().get(..length).unwrap_or_default();
        if let Some(opening) = place.step(line)
            && piece.text.len() > UNCUT_BYTES
        {
            let next = YamlPiece { text: opening.into(), first_line: window.line - line_breaks(opening) };
            pieces.push(std::mem::replace(&mut piece, next));
            if pieces.len() == PIECES_AT_ONCE {
                collect(&std::mem::take(&mut pieces), collector, &mut awaits_kind)?;
            }
        }
        piece.text.push_str(line);
        if piece.text.len() > PIECE_BYTES {
            let cause = format!("one document or item is over the snapshot object limit of {} MiB", PIECE_BYTES >> 20);
            return Err(SnapshotFault::new(cause).on_line(piece.first_line));
        }
        window.advance(length);
    }
    pieces.push(piece);
    collect(&pieces, collector, &mut awaits_kind)?;
    if awaits_kind {
        let cause = "it ends before the list's `kind`, so a part is missing";
        return Err(SnapshotFault::new(cause).on_line(window.line));
    }
    Ok(())
}

/// The length of the next line with its line end.
fn next_line(window: &mut ReadWindow) -> Result<Option<usize>, SnapshotFault> {
    loop {
        match window.rest().find('\n') {
            Some(end) => return Ok(Some(end + 1)),
            None if window.fill()? => {}
            None => return Ok(Some(window.rest().len()).filter(|&length| length > 0)),
        }
    }
}

impl ListPosition {
    /// Moves on to `line`. If a piece can start there, gives the text that has to stand before it.
    fn step(&mut self, line: &str) -> Option<&'static str> {
        let content = line.trim_start_matches(' ');
        let indent = line.len() - content.len();
        let starts_item = content.starts_with("- ") || content == "-\n";
        match *self {
            _ if content.starts_with(['#', '\n']) => {}
            Self::BeforeFirstItem if starts_item => *self = Self::InItems { indent },
            Self::InItems { indent: own } if starts_item && indent == own => return Some("items:\n"),
            Self::InItems { .. } if indent > 0 => {}
            _ if line.trim_end() == "items:" => *self = Self::BeforeFirstItem,
            _ => *self = Self::Outside,
        }
        (line.trim_end() == "---").then_some("")
    }
}

/// YAML that is cut short still parses. kubectl ends a list with its `kind`, so `awaits_kind` tells that it was.
fn collect(
    pieces: &[YamlPiece],
    collector: &mut SnapshotCollector,
    awaits_kind: &mut bool,
) -> Result<(), SnapshotFault> {
    let parse = |piece: &YamlPiece| yaml::parse_scratch(&piece.text);
    let parsed: Vec<_> = match pieces {
        [only] => vec![parse(only)],
        _ => pieces.par_iter().map(parse).collect(),
    };
    for (piece, documents) in pieces.iter().zip(parsed) {
        let locate =
            |fault: SnapshotFault| match fault.span.range_in(Span::SCRATCH).and_then(|at| piece.text.get(..at.start)) {
                Some(before) => fault.on_line(piece.first_line + line_breaks(before)),
                None => fault,
            };
        let documents = documents.map_err(|error| {
            locate(SnapshotFault { fix: error.fix, span: error.span, ..SnapshotFault::new(error.cause) })
        })?;
        for document in documents {
            // Two dumps joined with no `---` read as one, and the second would hide the first.
            if let Some(twice) = document.duplicate_keys.first() {
                let fix = "put a line with `---` between two dumps, or remove one of the keys";
                let cause = format!("the key `{}` is given twice", twice.key);
                return Err(locate(SnapshotFault { fix, span: twice.second, ..SnapshotFault::new(cause) }));
            }
            let root = &document.root;
            if root.get("items").is_some() {
                *awaits_kind = root.kind().is_empty() && (*awaits_kind || root["apiVersion"].exists());
            }
            collector.document(root).map_err(locate)?;
        }
    }
    Ok(())
}
