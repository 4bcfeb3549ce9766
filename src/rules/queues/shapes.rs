//! Short words for the parts of an `openAPIV3Schema`.

use crate::k8s::schema::QUANTITY_PATTERN;
use crate::yaml::{Node, map};

/// An object with these fields. A name that ends in `!` is required, and a field whose shape is `None` is left out.
macro_rules! object {
    ($($name:literal => $shape:expr),* $(,)?) => {
        super::shapes::with_fields(vec![$(($name, Node::from($shape))),*])
    };
}
pub(super) use object;

pub fn with_fields(mut fields: Vec<(&str, Node)>) -> Node {
    fields.retain(|(_, shape)| shape.exists());
    let required = Node::from_items(fields.iter().filter_map(|(name, _)| name.strip_suffix('!')));
    let properties = Node::from_entries(fields.into_iter().map(|(name, shape)| (name.trim_end_matches('!'), shape)));
    map! { "type" => "object", "properties" => properties, "required" => required.non_empty() }
}

pub fn text() -> Node {
    map! { "type" => "string" }
}

pub fn text_up_to(length: i64) -> Node {
    map! { "type" => "string", "maxLength" => length }
}

pub fn one_of(choices: &[&str]) -> Node {
    map! { "type" => "string", "enum" => Node::from_items(choices.iter().copied()) }
}

pub fn flag() -> Node {
    map! { "type" => "boolean" }
}

pub fn number() -> Node {
    map! { "type" => "number" }
}

pub fn integer() -> Node {
    at_least(i32::MIN)
}

pub fn at_least(least: i32) -> Node {
    between(least, i32::MAX)
}

pub fn between(least: i32, most: i32) -> Node {
    map! { "type" => "integer", "minimum" => least, "maximum" => most }
}

pub fn quantity() -> Node {
    map! { "x-kubernetes-int-or-string" => true, "pattern" => QUANTITY_PATTERN }
}

pub fn list_of(items: Node) -> Node {
    map! { "type" => "array", "items" => items }
}

pub fn sized_list(items: Node, least: i64, most: i64) -> Node {
    map! { "type" => "array", "items" => items, "minItems" => least, "maxItems" => most }
}

pub fn map_of(values: Node) -> Node {
    map! { "type" => "object", "additionalProperties" => values }
}

/// The shape with one more keyword.
pub fn with(mut shape: Node, keyword: &str, value: impl Into<Node>) -> Node {
    shape.set(keyword, value);
    shape
}

pub fn label_selector() -> Node {
    let expression = object! { "key!" => text(), "operator!" => text(), "values" => list_of(text()) };
    object! { "matchLabels" => map_of(text()), "matchExpressions" => list_of(expression) }
}
