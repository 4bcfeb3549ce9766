//! The `apiVersion` and `kind` of each document, read without the rest of it.

use std::ops::Range;

use granit_parser::{Event, Parser};

use super::Text;

pub struct Header {
    pub api_version: Text,
    pub kind: Text,
}

/// One for each document that is not empty. It is `None` if the document has no plain header.
pub fn headers(text: &str) -> impl Iterator<Item = Option<Header>> {
    document_ranges(text).map(|range| &text[range]).filter(|document| !is_blank(document)).map(header)
}

/// Where each document lies, even in text that does not parse.
pub fn document_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    // YAML lets nothing but a document marker start a line with `---`, if a space or the line's end follows.
    let is_marker = |at: &usize| text[at + 4..].chars().next().is_none_or(char::is_whitespace);
    let ends = memchr::memmem::find_iter(text.as_bytes(), b"\n---").filter(is_marker).chain([text.len()]);
    ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
}

fn is_blank(document: &str) -> bool {
    document.lines().map(str::trim).all(|line| matches!(line, "" | "---") || line.starts_with('#'))
}

fn header(document: &str) -> Option<Header> {
    let (mut api_version, mut kind) = (None, None);
    let (mut depth, mut key) = (0, None::<Text>);
    let mut parser = Parser::new_from_str(document);
    while let Some(event) = &parser.next() {
        match &event.as_ref().ok()?.0 {
            Event::SequenceStart { .. } if depth == 0 => return None,
            Event::MappingStart { .. } | Event::SequenceStart { .. } => (depth, key) = (depth + 1, None),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => depth -= 1,
            Event::Alias { .. } if depth == 1 => key = None,
            Event::Scalar { value, .. } if depth == 1 => match key.take().as_deref() {
                // kubectl prints a List's items before its kind, and they may be a whole cluster.
                None if value == "items" => return None,
                None => key = Some((**value).into()),
                Some("apiVersion") => api_version = Some((**value).into()),
                Some("kind") => kind = Some((**value).into()),
                Some(_) => {}
            },
            _ => {}
        }
        if api_version.is_some() && kind.is_some() {
            break;
        }
    }
    Some(Header { api_version: api_version?, kind: kind? })
}
