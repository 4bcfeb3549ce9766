//! The text of an input file, and positions in it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::limits;

/// A byte range in a [`Source`]. What muster generates has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub const NONE: Self = Self { start: u32::MAX, end: u32::MAX };

    pub fn new(range: Range<usize>) -> Self {
        match (u32::try_from(range.start), u32::try_from(range.end)) {
            (Ok(start), Ok(end)) => Self { start, end: end.max(start) },
            _ => Self::NONE,
        }
    }

    pub fn is_none(self) -> bool {
        self == Self::NONE
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_none() { other } else { self }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Default for Span {
    fn default() -> Self {
        Self::NONE
    }
}

/// Something that a diagnostic can point at.
pub trait Located {
    fn span(&self) -> Span;
}

impl Located for Span {
    fn span(&self) -> Span {
        *self
    }
}

impl<T: Located> Located for &T {
    fn span(&self) -> Span {
        (*self).span()
    }
}

impl<T: Located> Located for Option<T> {
    fn span(&self) -> Span {
        self.as_ref().map_or(Span::NONE, Located::span)
    }
}

/// A line and a column, both from 1. Columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// A file as UTF-8 with `\n` line ends, however it was saved.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    text: String,
    line_starts: OnceLock<Vec<usize>>,
    /// In order. Empty unless the text was rendered from a template.
    origins: Vec<Origin>,
}

/// The part of a template that gave the rendered text from `start` on.
#[derive(Debug)]
pub struct Origin {
    pub start: usize,
    pub template: Arc<Source>,
    pub written: Range<usize>,
    /// Whether the text was copied, as opposed to computed.
    pub is_literal: bool,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: String) -> Self {
        Self { path: path.into(), text, line_starts: OnceLock::new(), origins: Vec::new() }
    }

    pub fn with_origins(self, origins: Vec<Origin>) -> Self {
        Self { origins, ..self }
    }

    /// Where a span of rendered text starts in a template.
    pub fn origin(&self, span: Span) -> Option<(Arc<Self>, Span)> {
        let range = Some(span.range()).filter(|_| !span.is_none())?;
        let origin = self.origins[..self.origins.partition_point(|origin| origin.start <= range.start)].last()?;
        let within = |offset: usize| (origin.written.start + offset - origin.start).min(origin.written.end);
        let written = if origin.is_literal { within(range.start)..within(range.end) } else { origin.written.clone() };
        let line_end = origin.template.line_range(origin.template.position(written.start).line).end;
        Some((origin.template.clone(), Span::new(written.start..written.end.min(line_end))))
    }

    pub fn read(path: &Path) -> Result<Self, ReadError> {
        // Opening a FIFO would block for ever.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(ReadError::NotAFile);
        }
        if metadata.len() > limits::FILE_BYTES {
            return Err(ReadError::TooLarge);
        }
        Self::read_from(path, File::open(path)?, metadata.len())
    }

    pub fn read_from(path: &Path, reader: impl Read, size_hint: u64) -> Result<Self, ReadError> {
        let mut bytes = Vec::with_capacity(size_hint as usize + 1);
        if reader.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > limits::FILE_BYTES {
            return Err(ReadError::TooLarge);
        }
        Ok(Self::new(path, decode(bytes)?))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path as reports show it, with `/` on every system.
    pub fn name(&self) -> String {
        self.path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn slice(&self, span: Span) -> &str {
        self.text.get(span.range()).unwrap_or_default()
    }

    pub fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts().partition_point(|&start| start <= offset);
        let before = &self.text[self.line_range(line).start..offset];
        Position { line, column: before.chars().count() + 1 }
    }

    /// The bytes of a line, without its line end.
    pub fn line_range(&self, line: usize) -> Range<usize> {
        let starts = self.line_starts();
        let line = line.max(1);
        let start = starts.get(line - 1).copied().unwrap_or(self.text.len());
        start..starts.get(line).map_or(self.text.len(), |next| next - 1).max(start)
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let after_breaks = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(after_breaks).collect()
        })
    }
}

#[derive(Debug)]
pub enum ReadError {
    Io(io::Error),
    NotAFile,
    LinkCycle,
    TooLarge,
    Binary,
    Encoding { line: usize },
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl ReadError {
    pub fn cause(&self) -> String {
        match self {
            Self::Io(error) => io_cause(error),
            Self::NotAFile => "it is not a regular file".into(),
            Self::LinkCycle => "it is a symbolic link to a folder above it, which makes a cycle".into(),
            Self::TooLarge => format!("it is over the file size limit of {} MiB", limits::FILE_BYTES >> 20),
            Self::Binary => "it is a binary file".into(),
            Self::Encoding { line } => format!("line {line} is neither UTF-8 nor UTF-16"),
        }
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::Io(_) => "check the path and its permissions",
            Self::NotAFile => "name a file or a folder; to read from a pipe, pass `-`",
            Self::TooLarge => "split it, or list it under `exclude` in muster.toml",
            Self::LinkCycle | Self::Binary => "remove it, or list it under `exclude` in muster.toml",
            Self::Encoding { .. } => "save it as UTF-8",
        }
    }
}

/// An I/O error without its `(os error 2)`, to end a sentence with.
pub fn io_cause(error: &io::Error) -> String {
    let text = error.to_string();
    let mut letters = text.split(" (os error").next().unwrap_or_default().chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}

/// Undoes what editors and shells do to text: byte order marks, UTF-16 and CRLF.
pub fn decode(bytes: Vec<u8>) -> Result<String, ReadError> {
    let mut text = match bytes[..] {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, 1..=0x7F, 0, ..] => decode_utf16(&bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, 0, 1..=0x7F, ..] => decode_utf16(&bytes, u16::from_be_bytes)?,
        _ if bytes.contains(&0) => return Err(ReadError::Binary),
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            ReadError::Encoding { line: valid.split(|&byte| byte == b'\n').count() }
        })?,
    };
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if text.contains('\u{feff}') {
        // Files joined with `cat` keep a mark at the start of each part.
        text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    }
    Ok(text)
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, ReadError> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok().filter(|text| odd.is_empty() && !text.contains('\0')).ok_or(ReadError::Binary)
}
