//! The schemas that `muster schema` prints.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use super::built_in;
use super::generate::{SpecSchema, generator, of_built_in, of_kind};
use super::rewrite::{OBJECT_META, close, subschemas};

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

/// What an editor is to know of one kind.
pub struct ForEditors {
    pub api_version: String,
    pub kind: &'static str,
    pub spec: SpecSchema,
    /// This maps each annotation that muster reads to its schema.
    pub annotations: Value,
    /// Whether the fields of Kubernetes' own types get Kubernetes' descriptions.
    pub with_kubernetes_docs: bool,
}

impl built_in::BuiltIn {
    pub fn for_editors(&self) -> ForEditors {
        let (api_version, annotations) = (self.api_version.into(), json!({}));
        ForEditors { api_version, kind: self.kind, spec: self.schema, annotations, with_kubernetes_docs: true }
    }
}

impl ForEditors {
    /// Unlike muster, other tools must be told that an optional field may be null.
    pub fn schema(self) -> Value {
        let built_in = built_in::position(&self.api_version, self.kind).map(|at| built_in::VALIDATED[at].schema);
        let mut schema =
            built_in.map_or_else(|| of_kind(self.spec, generator()), |object| of_built_in(object, generator()));
        allow_nulls(&mut schema);
        schema["$defs"][OBJECT_META]["properties"]["annotations"]["properties"] = self.annotations;

        let mut generator = generator();
        built_in.unwrap_or(self.spec)(&mut generator);
        generator.subschema_for::<ObjectMeta>();
        let upstream = Value::from(generator.take_definitions(false));
        let own_docs = own_docs();
        for (type_name, definition) in schema["$defs"].as_object_mut().into_iter().flatten() {
            for (field, inner) in definition.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten()
            {
                let text = if type_name.starts_with("io.k8s.") {
                    let description = &upstream[type_name]["properties"][field]["description"];
                    if self.with_kubernetes_docs { description.as_str() } else { None }
                } else {
                    own_docs.get(format!("{type_name}.{field}").as_str()).or(own_docs.get(field.as_str())).copied()
                };
                if let Some((text, keywords)) = text.zip(inner.as_object_mut()) {
                    keywords.insert("description".into(), text.into());
                }
            }
        }
        let version = self.api_version.rsplit('/').next().unwrap_or_default();
        titled(&format!("{} {version}", self.kind), schema)
    }
}

/// The descriptions of the kinds' own fields, by `Type.field` or by `field` alone.
fn own_docs() -> HashMap<&'static str, &'static str> {
    let lines = include_str!("field_docs.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once(": ")).collect()
}

fn allow_nulls(schema: &mut Value) {
    subschemas(schema).for_each(allow_nulls);
    let required = schema["required"].clone();
    let is_required = |name: &str| required.as_array().is_some_and(|names| names.iter().any(|own| own == name));
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.iter_mut().filter(|(name, _)| !is_required(name)).for_each(|(_, field)| or_null(field))
            }
            ("additionalProperties", values @ Value::Object(_)) => or_null(values),
            _ => {}
        }
    }
}

fn or_null(schema: &mut Value) {
    let plain = schema.get("enum").is_none();
    match schema.get_mut("type") {
        Some(Value::Array(types)) if types.iter().any(|name| name == "null") => {}
        Some(Value::Array(types)) if plain => types.push("null".into()),
        Some(only) if plain => *only = json!([only, "null"]),
        _ => *schema = json!({ "anyOf": [schema, { "type": "null" }] }),
    }
}

/// The schema of one of muster's own files, with the doc comments of its types as descriptions.
pub fn of_settings<T: JsonSchema>(title: &str) -> Value {
    let mut schema = generator().into_root_schema_for::<T>().to_value();
    for (name, definition) in schema.get_mut("$defs").and_then(Value::as_object_mut).into_iter().flatten() {
        if name.starts_with("io.k8s.") {
            close(definition);
        }
    }
    titled(title, schema)
}

fn titled(title: &str, schema: Value) -> Value {
    let mut whole = Map::from_iter([("$schema".into(), DIALECT.into()), ("title".into(), title.into())]);
    for (key, value) in schema.as_object().into_iter().flatten() {
        whole.entry(key).or_insert_with(|| value.clone());
    }
    whole.into()
}
