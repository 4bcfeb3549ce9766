//! The documentation of the field under the cursor.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use crate::base::source::{Source, Span};
use crate::report::editor_schemas;
use crate::yaml::{self, Node, Step, Text};

/// The schema of each kind that has been asked about, by API version and kind.
#[derive(Default)]
pub struct FieldDocs(HashMap<(Text, Text), Value>);

impl FieldDocs {
    pub fn at(&mut self, source: &Source, offset: usize) -> Option<String> {
        let (root, path) = path_at(source, offset)?;
        let kind = (Text::from(root["apiVersion"].str()), Text::from(root.kind()));
        if !self.0.contains_key(&kind) {
            self.0.insert(kind.clone(), editor_schemas::find(&kind.0, &kind.1)?);
        }
        let schema = self.0.get(&kind)?;
        let (mut field, mut described) = (schema, None);
        for step in &path {
            let holder = resolved(field, schema);
            field = match step {
                Step::Key(key) => holder["properties"].get(&**key).or(holder.get("additionalProperties"))?,
                Step::Index(_) => holder.get("items")?,
            };
            if let Step::Key(key) = step {
                described = field["description"].as_str().map(|text| (key, text));
            }
        }
        described.map(|(key, text)| format!("`{key}`: {text}"))
    }
}

/// Follows a reference, and looks through the choice of null that an optional field has.
fn resolved<'a>(field: &'a Value, schema: &'a Value) -> &'a Value {
    let field = field["anyOf"].get(0).unwrap_or(field);
    let pointer = field["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
    pointer.and_then(|pointer| schema.pointer(pointer)).unwrap_or(field)
}

/// The bytes of the object whose name the cursor is on.
pub fn object_named_at(source: &Source, offset: usize) -> Option<Range<usize>> {
    let (root, path) = path_at(source, offset)?;
    if path == yaml::Path::of(&["metadata", "name"]).0 { root.value_span().range_in(source.whole()) } else { None }
}

/// The document at `offset`, and the way to the key or the scalar there.
fn path_at(source: &Source, offset: usize) -> Option<(Node, Vec<Step>)> {
    fn search(node: &Node, place: Span, path: &mut Vec<Step>) -> bool {
        let entries = node.entries().iter().map(|(key, value)| (Step::Key(key.clone()), value));
        for (step, inner) in entries.chain(node.items().iter().enumerate().map(|(at, item)| (Step::Index(at), item))) {
            let is_scalar = !inner.is_map() && !inner.is_list();
            let is_on_key = matches!(step, Step::Key(_)) && inner.key_span().contains(place);
            path.push(step);
            if is_on_key || is_scalar && inner.value_span().contains(place) || search(inner, place, path) {
                return true;
            }
            path.pop();
        }
        false
    }
    let (place, mut path) = (source.whole().part(offset..offset), Vec::new());
    // Another document of the file may be half typed.
    let own = yaml::document_ranges(source.text()).find(|range| offset <= range.end)?;
    let document =
        yaml::parse_part(source, own).ok()?.into_iter().find(|document| search(&document.root, place, &mut path))?;
    Some((document.root, path))
}
