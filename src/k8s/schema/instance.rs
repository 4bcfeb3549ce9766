//! Lets jsonschema walk muster's tree with no copy.

use std::borrow::Cow;

use jsonschema::JsonType;
use jsonschema::json::{self, NodeIdentity};

use crate::yaml::{Node, Text, Value};

pub struct Yaml;

impl json::Json for Yaml {
    type Node<'a> = &'a Node;
    type PreparedKey = Text;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Text {
        key.into()
    }

    fn with_string_node<T>((): &mut (), string: &str, visit: impl FnOnce(&Node) -> T) -> T {
        visit(&string.into())
    }
}

impl<'a> json::Node<'a, Yaml> for &'a Node {
    type Object = &'a [(Text, Node)];
    type Array = &'a [Node];
    type Number = serde_json::Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.is_map().then(|| self.entries())
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.is_list().then(|| self.items())
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        Node::as_str(self).map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Self::Number> {
        match *self.value() {
            Value::Int(number) => Some(number.into()),
            Value::Float(number) => serde_json::Number::from_f64(number),
            _ => None,
        }
    }

    fn as_boolean(&self) -> Option<bool> {
        self.as_bool()
    }

    fn is_null(&self) -> bool {
        !self.exists()
    }

    fn json_type(&self) -> JsonType {
        match self.value() {
            Value::Null => JsonType::Null,
            Value::Bool(_) => JsonType::Boolean,
            Value::Int(_) | Value::Float(_) => JsonType::Number,
            Value::Str(_) => JsonType::String,
            Value::List(_) => JsonType::Array,
            Value::Map(_) => JsonType::Object,
        }
    }

    fn to_value(&self) -> Cow<'a, serde_json::Value> {
        Cow::Owned(serde_json::to_value(self).unwrap_or_default())
    }

    fn identity(&self) -> Option<NodeIdentity> {
        None
    }
}

type MapEntry = (Text, Node);

impl<'a> json::Object<'a, Yaml> for &'a [MapEntry] {
    type Node = &'a Node;
    type MemberName = &'a str;
    type MembersIter = std::iter::Map<std::slice::Iter<'a, MapEntry>, fn(&'a MapEntry) -> (&'a str, &'a Node)>;

    fn len(&self) -> usize {
        <[MapEntry]>::len(self)
    }

    fn get(&self, key: &Text) -> Option<&'a Node> {
        self.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    fn members(&self) -> Self::MembersIter {
        self.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl<'a> json::Array<'a, Yaml> for &'a [Node] {
    type Node = &'a Node;
    type ElementsIter = std::slice::Iter<'a, Node>;

    fn len(&self) -> usize {
        <[Node]>::len(self)
    }

    fn elements(&self) -> Self::ElementsIter {
        self.iter()
    }
}
