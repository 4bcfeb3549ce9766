//! A window of decoded text that moves over a stream.

use std::io::Read;

use super::SnapshotFault;
use crate::base::source::{self, ReadError};

const BLOCK_BYTES: usize = 256 << 10;
pub const PIECE_BYTES: usize = crate::base::limits::SNAPSHOT_OBJECT_BYTES;

pub struct ReadWindow<'a> {
    reader: Box<dyn Read + 'a>,
    /// Bytes that may be the first part of a character or of a line end.
    undecoded: Vec<u8>,
    ended: bool,
    text: String,
    consumed: usize,
    /// The line on which the rest starts.
    pub line: usize,
}

impl<'a> ReadWindow<'a> {
    pub fn new(reader: &'a mut dyn Read) -> Self {
        Self {
            reader: Box::new(source::as_utf8(reader)),
            undecoded: Vec::new(),
            ended: false,
            text: String::new(),
            consumed: 0,
            line: 1,
        }
    }

    pub fn rest(&self) -> &str {
        self.text.get(self.consumed..).unwrap_or_default()
    }

    pub fn advance(&mut self, bytes: usize) {
        self.line += line_breaks(self.rest().get(..bytes).unwrap_or_default());
        self.consumed += bytes;
    }

    /// Adds to the rest, and says whether there was any more. The rest doubles, so that retries take linear time.
    pub fn fill(&mut self) -> Result<bool, SnapshotFault> {
        if self.ended {
            return Ok(false);
        }
        self.text.drain(..self.consumed);
        self.consumed = 0;
        if self.text.len() >= PIECE_BYTES {
            let cause = format!("one value is over the snapshot object limit of {} MiB", PIECE_BYTES >> 20);
            return Err(SnapshotFault::new(cause).on_line(self.line));
        }
        let wanted = self.text.len().min(PIECE_BYTES - self.text.len()).max(BLOCK_BYTES);
        let mut block = Vec::with_capacity(wanted + self.undecoded.len());
        block.append(&mut self.undecoded);
        self.ended = self.reader.by_ref().take(wanted as u64).read_to_end(&mut block)? < wanted;
        if !self.ended {
            self.undecoded = block.split_off(whole_length(&block));
        }
        let decoded = source::normalize(block).map_err(|error| match error {
            ReadError::Encoding { line } => {
                let fault =
                    SnapshotFault { fix: error.fix(), ..SnapshotFault::new("the text is neither UTF-8 nor UTF-16") };
                fault.on_line(self.line + line_breaks(&self.text) + line - 1)
            }
            _ => SnapshotFault::new(error.cause()),
        })?;
        self.text.push_str(&decoded);
        Ok(true)
    }
}

pub fn line_breaks(text: &str) -> usize {
    // Summing bytes lets the compiler use vector instructions.
    let in_chunk = |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>();
    text.as_bytes().chunks(128).map(|chunk| usize::from(in_chunk(chunk))).sum()
}

/// The length up to the last ASCII character other than a carriage return, after which a block can be cut.
fn whole_length(block: &[u8]) -> usize {
    block.iter().rposition(|&byte| byte.is_ascii() && byte != b'\r').map_or(block.len(), |last| last + 1)
}
