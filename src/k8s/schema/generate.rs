//! JSON Schemas from Rust types, which judge an object as the API server does under strict field validation.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::types::{allow_null_strings, match_custom_resource, match_go_type, type_name};

/// Gives the schema of a kind's `spec`, as `SchemaGenerator::subschema_for::<Spec>` does.
pub type SpecSchema = fn(&mut SchemaGenerator) -> schemars::Schema;

/// How the API server reads an object, which decides what the same Kubernetes type takes.
#[derive(Clone, Copy)]
pub enum Decoding {
    CustomResource,
    /// A built-in kind is decoded into a Go type, which takes more than a CRD does.
    GoType,
}

/// Stands in a generator for the definition of a [shared](super::shared) type.
pub const DEFINED_ELSEWHERE: Value = Value::Null;
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const QUANTITY_PATTERN: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";
/// The keywords that hold further conditions on the same value.
pub const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
pub const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";

pub fn generator() -> SchemaGenerator {
    SchemaSettings::draft2020_12().into_generator()
}

/// The schema of a custom resource with this `spec`. It admits no null: see [`super::Schema::check`].
pub fn of_kind(spec: SpecSchema, mut generator: SchemaGenerator) -> Value {
    let mut root = json!({ "type": "object", "properties": { "spec": spec(&mut generator), "status": {} } });
    close(&mut root);
    as_object(root, generator)
}

/// `object` gives the schema of a whole object of a built-in kind.
pub fn of_built_in(object: SpecSchema, mut generator: SchemaGenerator) -> Value {
    let mut root = object(&mut generator).to_value();
    if let Some(status) = root.pointer_mut("/properties/status") {
        *status = json!({});
    }
    close(&mut root);
    allow_null_strings(&mut root);
    root["$defs"] = definitions(generator, Decoding::GoType).into();
    root
}

/// Adds what every custom resource has, and the definitions that `generator` has gathered.
pub fn as_object(mut root: Value, mut generator: SchemaGenerator) -> Value {
    let mut properties = Map::new();
    properties.insert("apiVersion".into(), json!({ "type": "string" }));
    properties.insert("kind".into(), json!({ "type": "string" }));
    properties.insert("metadata".into(), generator.subschema_for::<ObjectMeta>().to_value());
    for (name, schema) in root["properties"].as_object_mut().into_iter().flat_map(std::mem::take) {
        properties.entry(name).or_insert(schema);
    }
    root["properties"] = properties.into();
    root["$defs"] = definitions(generator, Decoding::CustomResource).into();
    root
}

/// The definitions that `generator` has gathered, as the API server applies them.
pub fn definitions(mut generator: SchemaGenerator, decoding: Decoding) -> Map<String, Value> {
    let mut definitions = generator.take_definitions(false);
    definitions.retain(|_, schema| *schema != DEFINED_ELSEWHERE);
    match decoding {
        Decoding::CustomResource => match_custom_resource(&mut definitions),
        Decoding::GoType => definitions.iter_mut().for_each(|(name, schema)| match_go_type(type_name(name), schema)),
    }
    definitions.sort_keys();
    definitions
}

/// Refuses unknown fields and out-of-range integers, and drops nulls and prose.
pub fn close(schema: &mut Value) {
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf")
        && let [wanted, null] = &mut choices[..]
        && null["type"] == "null"
    {
        *schema = wanted.take();
    }
    let Value::Object(fields) = schema else { return };
    fields.retain(|key, value| !is_prose(key) && !value.is_null());
    for key in ["type", "enum"] {
        if let Some(Value::Array(choices)) = fields.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && (key == "enum" || choice != "null"));
        }
    }
    if let Some([only]) = fields.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        fields.insert("type".into(), only.clone());
    }
    translate_extensions(fields);
    if fields.get("format").is_some_and(|format| format == "int32") {
        fields.entry("minimum").or_insert(i32::MIN.into());
        fields.entry("maximum").or_insert(i32::MAX.into());
    }
    let open = ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"]
        .iter()
        .any(|key| fields.contains_key(*key));
    if fields.contains_key("properties") && !open {
        fields.entry("additionalProperties").or_insert(false.into());
    }
    drop_defaulted_from_required(fields);
    subschemas(schema).for_each(close);
}

/// A CRD's CEL rules count as prose here, since they are run apart from the JSON Schema.
pub fn is_prose(keyword: &str) -> bool {
    matches!(keyword, "description" | "title" | "example" | "externalDocs" | "x-kubernetes-validations")
}

/// Says in JSON Schema's words what Kubernetes' own keywords say.
pub fn translate_extensions(keywords: &mut Map<String, Value>) {
    if keywords.remove("x-kubernetes-int-or-string").is_some_and(|flag| flag == true) {
        keywords.remove("anyOf");
        keywords.insert("type".into(), json!(["integer", "string"]));
    }
    if keywords.get("x-kubernetes-list-type").is_some_and(|list_type| list_type == "set") {
        keywords.insert("uniqueItems".into(), true.into());
    }
}

fn drop_defaulted_from_required(fields: &mut Map<String, Value>) {
    let Some(Value::Array(mut required)) = fields.remove("required") else { return };
    required.retain(|name| fields.get("properties").and_then(|all| all.get(name.as_str()?)?.get("default")).is_none());
    if !required.is_empty() {
        fields.insert("required".into(), required.into());
    }
}

/// The schemas of an object's fields, a map's values, a list's items, and the definitions.
pub fn subschemas(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    schema.as_object_mut().into_iter().flatten().flat_map(|(key, value)| match (key.as_str(), value) {
        ("properties" | "$defs", Value::Object(named)) => named.values_mut().collect(),
        ("items" | "additionalProperties", schema @ Value::Object(_)) => vec![schema],
        _ => Vec::new(),
    })
}

/// The schemas under the [`JUNCTORS`] and under `else`, which judge the same value as `schema` does.
pub fn alternatives(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    let keywords = schema.as_object_mut().into_iter().flatten();
    keywords.filter(|(key, _)| JUNCTORS.contains(&key.as_str()) || *key == "else").flat_map(|(_, value)| match value {
        Value::Array(schemas) => schemas.as_mut_slice(),
        only => std::slice::from_mut(only),
    })
}
