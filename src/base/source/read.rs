//! Bytes into text, and the ways in which that fails.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memchr;

use crate::base::limits;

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
            Self::Binary => "it is a binary file, or UTF-16 with no byte order mark".into(),
            Self::Encoding { line } => format!("line {line} is neither UTF-8 nor UTF-16"),
        }
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::Io(_) => "check the path and its permissions",
            Self::NotAFile => "name a file or a folder; to read from a pipe, pass `-`",
            Self::TooLarge => "split it, or list it under `exclude` in muster.toml",
            Self::LinkCycle => "remove it, or list it under `exclude` in muster.toml",
            Self::Binary => "save it as UTF-8, or list it under `exclude` in muster.toml",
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

/// The text of a file.
pub fn read_text(path: &Path) -> Result<String, ReadError> {
    // Opening a FIFO would block for ever.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(ReadError::NotAFile);
    }
    if metadata.len() > limits::FILE_BYTES {
        return Err(ReadError::TooLarge);
    }
    read_text_from(File::open(path)?, metadata.len())
}

/// The text of a stream, such as standard input. `size_hint` is its length, or 0 if that is unknown.
pub fn read_text_from(reader: impl Read, size_hint: u64) -> Result<String, ReadError> {
    let mut bytes = Vec::with_capacity(size_hint as usize + 1);
    if reader.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > limits::FILE_BYTES {
        return Err(ReadError::TooLarge);
    }
    decode(&bytes)
}

/// The text of a file's bytes, however it was saved.
pub fn decode(bytes: &[u8]) -> Result<String, ReadError> {
    let mut utf8 = Vec::with_capacity(bytes.len() + 1);
    as_utf8(bytes).read_to_end(&mut utf8)?;
    normalize(utf8)
}

/// Turns UTF-16 that has a byte order mark into UTF-8, and leaves anything else as it is.
pub fn as_utf8(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).build(reader)
}

/// UTF-8 as text with `\n` line ends and no byte order mark.
pub fn normalize(utf8: Vec<u8>) -> Result<String, ReadError> {
    if memchr(0, &utf8).is_some() {
        return Err(ReadError::Binary);
    }
    let mut text = String::from_utf8(utf8).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        ReadError::Encoding { line: valid.split(|&byte| byte == b'\n').count() }
    })?;
    if memchr(b'\r', text.as_bytes()).is_some() {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if !text.is_ascii() && text.contains('\u{feff}') {
        // Files joined with `cat` keep a mark at the start of each part.
        text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    }
    Ok(text)
}
