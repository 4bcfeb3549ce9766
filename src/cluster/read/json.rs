//! JSON, one list item at a time. Only the punctuation of the outer levels is read here; serde reads the values.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::error::Category;

use super::{ReadWindow, SnapshotCollector, SnapshotFault};
use crate::cluster::Captured;
use crate::cluster::file::MARK;
use crate::k8s::keep::{Keep, KeptKey, next_entry};
use crate::yaml::{Node, Text, Value, list};

/// Whether `text` starts as JSON does, and not as YAML in flow style.
pub fn starts(text: &str) -> bool {
    let mut marks = text.chars().filter(|c| !c.is_ascii_whitespace());
    matches!([marks.next(), marks.next(), marks.next()], [Some('{'), Some('"'), _] | [Some('['), Some('{'), Some('"')])
}

/// Reads values until the text ends, as `cat` of several dumps gives them.
pub fn read(window: &mut ReadWindow, collector: &mut SnapshotCollector) -> Result<(), SnapshotFault> {
    while let Some(first) = peek(window)? {
        match first {
            b'[' => drop(items(window, collector, &Node::NULL)?),
            // After `---` the text is a YAML stream, whose first documents happened to be JSON.
            b'-' => return super::yaml::read(window, collector),
            _ => document(window, collector)?,
        }
    }
    Ok(())
}

fn document(window: &mut ReadWindow, collector: &mut SnapshotCollector) -> Result<(), SnapshotFault> {
    let line = window.line;
    // The document, with the empty list that each streaming function gives in the place of what it has read.
    let mut outline = Node::empty_map();
    let mut is_own_format = false;
    sequence(window, *b"{}", |window| {
        let key = key(window)?;
        let field = match (key.as_str(), peek(window)?, is_own_format) {
            ("items", Some(b'['), _) | ("jobs", Some(b'['), true) => items(window, collector, &outline)?,
            ("nodes", Some(b'['), true) => each(window, |node| collector.node(node))?,
            ("pods", Some(b'['), true) => each(window, |pod| collector.pod(pod))?,
            ("objects", Some(b'{'), true) => objects_by_kind(window, collector)?,
            _ => value(window, Keep::All)?,
        };
        if key == MARK {
            is_own_format = true;
            super::collect::check_version(&field).map_err(|fault| fault.on_line(window.line))?;
        }
        outline.entry_list().push((key, field));
        Ok(())
    })?;
    collector.document(&outline).map_err(|fault| fault.on_line(line))
}

fn key(window: &mut ReadWindow) -> Result<Text, SnapshotFault> {
    let key = value(window, PhantomData)?;
    expect(window, b":").map(|_| key)
}

fn each<T: DeserializeOwned>(window: &mut ReadWindow, mut take: impl FnMut(T)) -> Result<Node, SnapshotFault> {
    sequence(window, *b"[]", |window| value(window, PhantomData).map(&mut take)).map(|()| list![])
}

fn objects_by_kind(window: &mut ReadWindow, collector: &mut SnapshotCollector) -> Result<Node, SnapshotFault> {
    let mut kinds = Node::empty_map();
    sequence(window, *b"{}", |window| {
        let entry = (key(window)?, items(window, collector, &Node::NULL)?);
        kinds.entry_list().push(entry);
        Ok(())
    })?;
    Ok(kinds)
}

/// `list` holds the fields that came before the items.
fn items(window: &mut ReadWindow, collector: &mut SnapshotCollector, list: &Node) -> Result<Node, SnapshotFault> {
    let implied = super::collect::item_kind(list).map_or(Keep::All, |kind| Captured::of(list.group(), kind).keep());
    sequence(window, *b"[]", |window| {
        let line = window.line;
        let item = value(window, ObjectSeed(implied))?;
        collector.item(item, list).map_err(|fault| fault.on_line(line))
    })?;
    Ok(list![])
}

/// Reads brackets and commas, and leaves what stands between them to `element`.
fn sequence(
    window: &mut ReadWindow,
    [open, close]: [u8; 2],
    mut element: impl FnMut(&mut ReadWindow) -> Result<(), SnapshotFault>,
) -> Result<(), SnapshotFault> {
    expect(window, &[open])?;
    if peek(window)? == Some(close) {
        window.advance(1);
        return Ok(());
    }
    loop {
        peek(window)?;
        element(window)?;
        if expect(window, &[b',', close])? == close {
            return Ok(());
        }
    }
}

/// Passes over white space, and gives the next byte.
fn peek(window: &mut ReadWindow) -> Result<Option<u8>, SnapshotFault> {
    loop {
        window.advance(window.rest().bytes().take_while(u8::is_ascii_whitespace).count());
        match window.rest().bytes().next() {
            None if window.fill()? => {}
            next => return Ok(next),
        }
    }
}

fn expect(window: &mut ReadWindow, marks: &[u8]) -> Result<u8, SnapshotFault> {
    match peek(window)? {
        Some(mark) if marks.contains(&mark) => {
            window.advance(1);
            Ok(mark)
        }
        Some(_) => {
            let wanted = crate::base::words::one_of(marks.iter().map(|&mark| char::from(mark)));
            Err(malformed(&format!("expected {wanted}")).on_line(window.line))
        }
        None => Err(cut_short().on_line(window.line)),
    }
}

fn malformed(cause: &str) -> SnapshotFault {
    SnapshotFault::new(format!("the JSON is malformed: {cause}"))
}

fn cut_short() -> SnapshotFault {
    SnapshotFault::new("it ends too soon, so a part is missing")
}

/// Reads one value. If the window ends inside it, reads it again from a larger one.
fn value<T>(
    window: &mut ReadWindow,
    seed: impl Copy + for<'de> DeserializeSeed<'de, Value = T>,
) -> Result<T, SnapshotFault> {
    let mut failed_at = None;
    loop {
        let mut deserializer = serde_json::Deserializer::from_str(window.rest());
        match seed.deserialize(&mut deserializer) {
            Ok(value) => {
                let length = deserializer.into_iter::<IgnoredAny>().byte_offset();
                // A number that ends with the window may go on after it.
                if length < window.rest().len() || !window.fill()? {
                    window.advance(length);
                    return Ok(value);
                }
            }
            Err(error) => {
                // A fault that more text does not move is a real one.
                let place = Some((error.line(), error.column()));
                if std::mem::replace(&mut failed_at, place) == place || !window.fill()? {
                    return Err(fault(&error).on_line(window.line + error.line().saturating_sub(1)));
                }
            }
        }
    }
}

fn fault(error: &serde_json::Error) -> SnapshotFault {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    match error.classify() {
        Category::Eof => cut_short(),
        Category::Syntax => malformed(cause),
        Category::Data | Category::Io => SnapshotFault::new(cause),
    }
}

/// Reads a Kubernetes object by this keep-list until it has said what it is, and by its own from then on.
#[derive(Clone, Copy)]
struct ObjectSeed(Keep);

impl<'de> DeserializeSeed<'de> for ObjectSeed {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for ObjectSeed {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let (mut keep, mut object) = (self.0, Node::new(Value::Map(Vec::with_capacity(5).into())));
        while let Some(field) = access.next_key_seed(KeptKey(keep))? {
            let names_type = field.as_ref().is_some_and(|(key, _)| matches!(key.as_str(), "apiVersion" | "kind"));
            object.entry_list().extend(next_entry(&mut access, field)?);
            if names_type && object["apiVersion"].exists() && object["kind"].exists() {
                keep = Captured::of(object.group(), object.kind()).keep();
            }
        }
        Ok(object)
    }
}
