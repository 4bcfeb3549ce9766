//! A file as it is saved. Spans count in its [`Source`](super::Source), which has no byte order marks and only `\n`.

use std::ops::Range;

/// Minified JSON is one line, which must not be measured from its start for each edit.
const MARK_EVERY: usize = 1024;

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16 { to_bytes: fn(u16) -> [u8; 2] },
}

/// The bytes of a file, and the way to them from its text.
pub struct Saved {
    bytes: Vec<u8>,
    encoding: Encoding,
    /// Offsets in the text with the same places in the bytes: at the start of each line, and along a long one.
    marks: Vec<(usize, usize)>,
    text: String,
}

impl Saved {
    /// `None` if the bytes are not those of `text`, as when the file has changed since it was read.
    pub fn new(bytes: Vec<u8>, text: &str) -> Option<Self> {
        let encoding = match bytes[..] {
            [0xFF, 0xFE, ..] => Encoding::Utf16 { to_bytes: u16::to_le_bytes },
            [0xFE, 0xFF, ..] => Encoding::Utf16 { to_bytes: u16::to_be_bytes },
            _ => Encoding::Utf8,
        };
        let [mark, crlf, lf, cr] = ["\u{feff}", "\r\n", "\n", "\r"].map(|text| encoding.encode(text));
        let (mut rest, mut marks, mut text_start) = (&bytes[..], Vec::new(), 0);
        for line in text.split('\n') {
            if text_start > 0 {
                rest = [&crlf, &lf, &cr].into_iter().find_map(|line_end| rest.strip_prefix(&line_end[..]))?;
            }
            let encoded = encoding.encode(line);
            while rest.starts_with(&mark) && !encoded.starts_with(&mark) {
                rest = &rest[mark.len()..];
            }
            let (mut along, mut real) = (0, bytes.len() - rest.len());
            marks.push((text_start, real));
            while line.len() - along > MARK_EVERY {
                let next = line.floor_char_boundary(along + MARK_EVERY);
                (along, real) = (next, real + encoding.length(&line[along..next]));
                marks.push((text_start + along, real));
            }
            rest = rest.strip_prefix(&encoded[..])?;
            text_start += line.len() + 1;
        }
        if rest.is_empty() { Some(Self { bytes, encoding, marks, text: text.into() }) } else { None }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where a range of the text lies in the file's bytes.
    pub fn range(&self, range: Range<usize>) -> Range<usize> {
        self.offset(range.start)..self.offset(range.end)
    }

    /// `text` with the line ends that the file has at the offset `at` of its own text.
    pub fn with_line_ends(&self, text: &str, at: usize) -> String {
        if !text.contains('\n') {
            return text.into();
        }
        let next_break = self.text.get(at..).and_then(|rest| rest.find('\n')).map(|length| at + length);
        let after = next_break.or_else(|| self.text.rfind('\n')).map_or(&[][..], |at| &self.bytes[self.offset(at)..]);
        let line_end = ["\r\n", "\r"].into_iter().find(|line_end| after.starts_with(&self.encoding.encode(line_end)));
        text.replace('\n', line_end.unwrap_or("\n"))
    }

    /// The file's bytes with ranges of its text replaced. The ranges are in order, and do not overlap.
    pub fn edited<'a>(&self, edits: impl IntoIterator<Item = (Range<usize>, &'a str)>) -> Vec<u8> {
        let (mut edited, mut copied) = (Vec::with_capacity(self.bytes.len()), 0);
        for (range, text) in edits {
            let real = self.range(range.clone());
            edited.extend(&self.bytes[copied..real.start]);
            edited.extend(self.encoding.encode(&self.with_line_ends(text, range.start)));
            copied = real.end;
        }
        edited.extend(&self.bytes[copied..]);
        edited
    }

    fn offset(&self, at: usize) -> usize {
        let (in_text, in_bytes) = self.marks[self.marks.partition_point(|&(in_text, _)| in_text <= at) - 1];
        in_bytes + self.encoding.length(self.text.get(in_text..at).unwrap_or_default())
    }
}

impl Encoding {
    fn length(self, text: &str) -> usize {
        match self {
            Self::Utf8 => text.len(),
            Self::Utf16 { .. } => 2 * text.encode_utf16().count(),
        }
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf16 { to_bytes } => text.encode_utf16().flat_map(to_bytes).collect(),
        }
    }
}
