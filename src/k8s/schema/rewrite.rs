//! Walking a JSON Schema, and rewriting Kubernetes' keywords in it into standard ones.

use serde_json::{Map, Value, json};

pub const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDS: &str = "x-kubernetes-embedded-resource";
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const QUANTITY_PATTERN: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";
/// The keywords that hold further conditions on the same value.
pub const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
pub const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";

/// The name of the definition that `schema` refers to, if it is a reference.
pub fn definition_name(schema: &Value) -> Option<&str> {
    schema.get("$ref")?.as_str()?.strip_prefix("#/$defs/")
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
    let is_open = fields.contains_key(PRESERVES) || fields.contains_key(EMBEDS);
    if fields.contains_key("properties") && !is_open {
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
