//! Places as the protocol counts them: lines from 0, and columns in the unit that the client has asked for.

use std::ops::Range;

use ls_types::{ClientCapabilities, Position, PositionEncodingKind};

use crate::base::source::{Location, Source};

#[derive(Clone, Copy)]
pub enum Columns {
    Utf8,
    Utf16,
    Utf32,
}

impl Columns {
    /// The first unit in the client's list. The protocol's default is UTF-16.
    pub fn asked_by(client: &ClientCapabilities) -> Self {
        let mut asked = client.general.iter().flat_map(|general| general.position_encodings.iter().flatten());
        let known = |name: &PositionEncodingKind| {
            [Self::Utf8, Self::Utf16, Self::Utf32].into_iter().find(|unit| unit.name() == *name)
        };
        asked.find_map(known).unwrap_or(Self::Utf16)
    }

    pub fn name(self) -> PositionEncodingKind {
        match self {
            Self::Utf8 => PositionEncodingKind::UTF8,
            Self::Utf16 => PositionEncodingKind::UTF16,
            Self::Utf32 => PositionEncodingKind::UTF32,
        }
    }

    fn width(self, letter: char) -> usize {
        match self {
            Self::Utf8 => letter.len_utf8(),
            Self::Utf16 => letter.len_utf16(),
            Self::Utf32 => 1,
        }
    }

    fn position(self, source: &Source, offset: usize) -> Position {
        let at = source.position(offset);
        let before = source.text()[source.line_range(at.line)].chars().take(at.column - 1);
        Position::new(at.line as u32 - 1, before.map(|letter| self.width(letter)).sum::<usize>() as u32)
    }

    pub fn range(self, source: &Source, bytes: Range<usize>) -> ls_types::Range {
        ls_types::Range::new(self.position(source, bytes.start), self.position(source, bytes.end))
    }

    /// A finding about a whole file stands at its start.
    pub fn range_of(self, location: &Location) -> ls_types::Range {
        location.range().map(|bytes| self.range(&location.source, bytes)).unwrap_or_default()
    }

    /// A column beyond the end of its line means that end.
    pub fn offset(self, source: &Source, position: Position) -> usize {
        let line = source.line_range(position.line as usize + 1);
        let mut column = 0;
        let is_there = |(_, letter): &(usize, char)| {
            column += self.width(*letter);
            column > position.character as usize
        };
        source.text()[line.clone()].char_indices().find(is_there).map_or(line.end, |(at, _)| line.start + at)
    }
}
