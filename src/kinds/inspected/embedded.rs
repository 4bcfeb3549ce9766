//! Objects that are written inside a string, with each value at its own place in the file.

use crate::base::source::{Located, Location, Span};
use crate::yaml::{self, Node, Value};

/// The documents in a string. There are none if it is no YAML.
pub fn objects(string: &Node) -> Vec<Node> {
    let place = Location::of(string.span());
    let written = place.as_ref().map_or("", |place| place.source.slice(place.span));
    let mut cursor = WordCursor { written, whole: string.span(), at: 0 };
    let documents = yaml::parse_scratch(string.str()).unwrap_or_default();
    documents.iter().map(|parsed| cursor.relocated(&parsed.root, string.span())).collect()
}

/// Finds the keys and values of the inner text, one after the other, in the text of the file.
struct WordCursor<'a> {
    written: &'a str,
    whole: Span,
    at: usize,
}

impl WordCursor<'_> {
    /// `around` is the place of the nearest key, which stands for whatever is spelt otherwise in the file.
    fn relocated(&mut self, node: &Node, around: Span) -> Node {
        match node.value() {
            Value::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| {
                    let key_place = self.next(key).unwrap_or(around);
                    (key.clone(), self.relocated(value, key_place))
                });
                Node::from_entry_list(entries.collect()).located(around)
            }
            Value::List(items) => {
                let items: Vec<_> = items.iter().map(|item| self.relocated(item, around)).collect();
                Node::from_items(items).located(around)
            }
            scalar => {
                let place = node.scalar_text().and_then(|text| self.next(text.lines().next()?));
                Node::new(scalar.clone()).located(place.unwrap_or(around))
            }
        }
    }

    fn next(&mut self, word: &str) -> Option<Span> {
        // A word that is spelt otherwise, such as `0x10`, must not cost a search of all the rest.
        const FARTHEST: usize = 4096;
        let rest = &self.written[self.at..];
        let start = self.at + rest[..rest.floor_char_boundary(FARTHEST + word.len())].find(word)?;
        self.at = start + word.len();
        Some(self.whole.part(start..self.at))
    }
}
