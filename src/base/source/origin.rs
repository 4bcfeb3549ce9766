//! The way back from text that was built, by a template or another program, to what a person wrote.

use std::fmt::Debug;
use std::ops::Range;
use std::path::PathBuf;

use super::{Location, Source};

/// Knows where the parts of one built text came from.
pub trait Origins: Debug + Send + Sync {
    /// The place that a person would edit to change `range` of the `built` text. If no line is certain, it is a file.
    fn origin(&self, built: &Source, range: Range<usize>) -> Location;

    /// The pieces that overlap `range`, if the text was put together from pieces.
    fn pieces(&self, _range: Range<usize>) -> &[Piece] {
        &[]
    }

    /// The files that a template has included or imported, also those that print nothing themselves.
    fn included(&self) -> &[PathBuf] {
        &[]
    }
}

/// The origins of a text that was put together piece by piece, in order.
#[derive(Debug)]
pub struct Pieces(pub Vec<Piece>);

#[derive(Debug)]
pub struct Piece {
    /// Where it starts in the built text. It ends where the next one starts.
    pub start: usize,
    pub written: Location,
    pub making: Making,
}

/// How a piece of built text came from what was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Making {
    Copied,
    /// It is the value of a variable or of an expression.
    Computed,
    /// It was made up for a placeholder that has no value.
    StandIn {
        affects_fit: bool,
    },
}

impl Origins for Pieces {
    fn origin(&self, built: &Source, range: Range<usize>) -> Location {
        match self.pieces(range.clone()).first() {
            Some(Piece { start, written, making: Making::Copied }) => Location {
                span: written.span.part(range.start.saturating_sub(*start)..range.end.saturating_sub(*start)),
                ..written.clone()
            },
            Some(piece) => piece.written.clone(),
            None => Location::of_path(built.path()),
        }
    }

    fn pieces(&self, range: Range<usize>) -> &[Piece] {
        let started = self.0.partition_point(|piece| piece.start <= range.start);
        &self.0[started.saturating_sub(1)..self.0.partition_point(|piece| piece.start < range.end).max(started)]
    }
}

impl Source {
    /// Whether a template or another program made this text, so that there is no file to edit.
    pub fn is_built(&self) -> bool {
        self.origins.is_some()
    }

    /// The other files that were read to render it, if it comes from a template.
    pub fn included(&self) -> &[PathBuf] {
        self.origins.as_ref().map(|origins| origins.included()).unwrap_or_default()
    }

    /// The pieces that overlap `range` of the text. A file that a person wrote has none.
    pub fn pieces(&self, range: Range<usize>) -> &[Piece] {
        self.origins.as_ref().map(|origins| origins.pieces(range)).unwrap_or_default()
    }

    /// How each piece in `range` of the text was made. A file that a person wrote has no pieces.
    pub fn makings(&self, range: Range<usize>) -> impl Iterator<Item = Making> {
        self.pieces(range).iter().map(|piece| piece.making)
    }
}

impl Location {
    /// Follows built text back to the file that it came from. Any other place stays as it is.
    pub fn traced(&self) -> Self {
        match (&self.source.origins, self.range()) {
            (Some(origins), Some(range)) => origins.origin(&self.source, range).traced(),
            _ => self.clone(),
        }
    }

    /// `value`, which is a part of the marked text, with each placeholder back in the place of its stand-in.
    /// It is `None` if the value has no stand-in.
    pub fn without_stand_ins(&self, value: &str) -> Option<String> {
        if !self.has_stand_in() {
            return None;
        }
        let start = self.range()?.start + self.text().find(value)?;
        let end = start + value.len();
        let pieces = self.source.pieces(start..end);
        let ends = pieces.iter().skip(1).map(|next| next.start).chain([end]);
        let texts = pieces.iter().zip(ends).map(|(piece, end)| match piece.making {
            Making::StandIn { .. } => Some(piece.written.text()),
            Making::Copied | Making::Computed => self.source.text().get(piece.start.max(start)..end),
        });
        texts.collect()
    }

    /// Whether the marked text holds a value that was made up for a placeholder.
    pub fn has_stand_in(&self) -> bool {
        self.source.is_built()
            && self
                .range()
                .is_some_and(|range| self.source.makings(range).any(|making| matches!(making, Making::StandIn { .. })))
    }
}
