//! Looking around in a schema: what belongs at a path.

use serde_json::Value;

use super::generate::Decoding;
use super::rewrite::{LIST_KEYS, definition_name};
use super::shared;
use crate::yaml::{self, Node, Step};

/// One part of a schema, with references followed.
#[derive(Clone, Copy)]
pub struct SchemaView<'a> {
    definitions: &'a Value,
    decoding: Decoding,
    pub json: &'a Value,
}

impl<'a> SchemaView<'a> {
    pub fn of(root: &'a Value, decoding: Decoding) -> Self {
        Self { definitions: &root["$defs"], decoding, json: root }
    }

    /// Another schema that refers to the same definitions.
    pub fn beside(self, json: &'a Value) -> Self {
        Self { json, ..self }
    }

    fn enter(self, schema: &'a Value) -> Option<Self> {
        self.enter_own(schema)
            .or_else(|| shared::home_of(definition_name(schema)?, self.decoding)?.view().enter_own(schema))
    }

    /// Follows no reference to a shared type, which might have to be made first.
    pub fn enter_own(self, schema: &'a Value) -> Option<Self> {
        let json = definition_name(schema).map_or(schema, |name| &self.definitions[name]);
        json.is_object().then_some(Self { json, ..self })
    }

    pub fn fields(self) -> impl Iterator<Item = (&'a str, Self)> + Clone {
        let named = self.json["properties"].as_object().map(|named| named.iter().collect::<Vec<_>>());
        named.into_iter().flatten().filter_map(move |(name, schema)| Some((name.as_str(), self.enter(schema)?)))
    }

    pub fn field(self, name: &str) -> Option<Self> {
        self.enter(&self.json["properties"][name])
    }

    pub fn map_values(self) -> Option<Self> {
        self.enter(&self.json["additionalProperties"])
    }

    pub fn items(self) -> Option<Self> {
        self.enter(&self.json["items"])
    }

    pub fn at(self, steps: &[Step]) -> Option<Self> {
        steps.iter().try_fold(self, |view, step| match step {
            Step::Key(key) => view.field(key).or_else(|| view.map_values()),
            Step::Index(_) => view.items(),
        })
    }

    pub fn types(self) -> Vec<&'a str> {
        let types = &self.json["type"];
        types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice).iter().filter_map(Value::as_str).collect()
    }

    /// Maps each field that tells the items of this list apart to its default, or to null.
    pub fn list_keys(self) -> Value {
        // No key of a shared type has a default.
        let item = self.enter_own(&self.json["items"]);
        let default = |key| item.and_then(|item| item.field(key)).map(|field| field.json["default"].clone());
        let keys = self.json[LIST_KEYS].as_array().into_iter().flatten().filter_map(Value::as_str);
        keys.map(|key| (key, default(key).unwrap_or_default())).collect()
    }

    /// Whether `value` is a list, a map or a scalar as this asks.
    pub fn has_shape_of(self, value: &Node) -> bool {
        let types = self.types();
        !value.exists() || (types.contains(&"array") == value.is_list() && types.contains(&"object") == value.is_map())
    }

    /// Removes nulls from known fields, as the API server does before it validates.
    pub fn drop_nulls(self, node: &mut Node) {
        if !node.holds_null() {
            return;
        }
        if let Some(items) = self.items() {
            node.items_mut().iter_mut().for_each(|item| items.drop_nulls(item));
        } else if node.is_map() {
            node.entry_list().retain_mut(|(key, value)| {
                let Some(field) = self.field(key).or_else(|| self.map_values()) else { return true };
                field.drop_nulls(value);
                value.exists() || field.admits_null()
            });
        }
    }

    /// Fills in the defaults of a CRD, as the API server does before it validates. It stays out of the shared types,
    /// which make up most of a job.
    pub fn fill_defaults(self, node: &mut Node) {
        if !node.exists() && !self.admits_null() {
            *node = from_json(&self.json["default"]);
        }
        if let Some(items) = self.enter_own(&self.json["items"]) {
            node.items_mut().iter_mut().for_each(|item| items.fill_defaults(item));
        } else if node.is_map() {
            let (fields, others) = (&self.json["properties"], &self.json["additionalProperties"]);
            for (name, field) in fields.as_object().into_iter().flatten() {
                if let Some(default) = field.get("default")
                    && node.get(name).is_none()
                {
                    node.set(name, from_json(default));
                }
            }
            for (key, value) in node.entries_mut() {
                if let Some(field) = self.enter_own(&fields[key.as_str()]).or_else(|| self.enter_own(others)) {
                    field.fill_defaults(value);
                }
            }
        }
    }

    fn admits_null(self) -> bool {
        self.json["nullable"] == true || self.types().contains(&"null")
    }
}

fn from_json(value: &Value) -> Node {
    match value {
        Value::Null => Node::NULL,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| Node::new(yaml::Value::Float(number.as_f64().unwrap_or_default())), Node::from),
        Value::String(text) => text.into(),
        Value::Array(items) => Node::from_items(items.iter().map(from_json)),
        Value::Object(fields) => Node::from_entries(fields.iter().map(|(key, value)| (key, from_json(value)))),
    }
}
