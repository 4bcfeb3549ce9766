//! Turns the schema of a CustomResourceDefinition into a JSON Schema that judges as the API server does.
//!
//! The server follows OpenAPI 3.0 with additions of its own. Under strict validation it also refuses each field that it
//! would otherwise prune.

use serde_json::{Map, Value, json};

use super::rewrite::{self, EMBEDS, JUNCTORS, OBJECT_META, PRESERVES};
use super::{generate, shared};

/// Builds the schema of a whole object from an `openAPIV3Schema`.
pub fn translate(mut root: Value, has_status_subresource: bool) -> Value {
    if !root.is_object() {
        root = json!({});
    }
    describe_fields(&mut root, false);
    translate_keywords(&mut root);
    if has_status_subresource && let Some(status) = root.pointer_mut("/properties/status") {
        keep_only_field_names(status);
    }
    // A CRD may narrow the object's name, and nothing else of its metadata.
    if let Some(names) = root.pointer("/properties/metadata/properties").cloned() {
        let mut all = root["allOf"].as_array().cloned().unwrap_or_default();
        all.push(json!({ "properties": { "metadata": { "properties": names } } }));
        root["allOf"] = all.into();
    }
    generate::as_object(root, shared::generator(None))
}

/// Refuses the fields that the server prunes. A list that preserves unknown fields does so for its items.
fn describe_fields(schema: &mut Value, is_preserved: bool) {
    let Value::Object(keywords) = schema else { return };
    let preserves = is_preserved || is_set(keywords, PRESERVES);
    let is_object = keywords.get("type").is_some_and(|name| name == "object") || keywords.contains_key("properties");
    let embeds = is_set(keywords, EMBEDS);
    for (key, inner) in keywords.iter_mut() {
        match (key.as_str(), inner) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(|own| describe_fields(own, false)),
            ("items", items) => describe_fields(items, preserves),
            // Such a map takes any value, and loses the fields of those that are maps.
            ("additionalProperties", any @ Value::Bool(true)) => *any = json!({ "additionalProperties": false }),
            ("additionalProperties", values) => describe_fields(values, false),
            _ => {}
        }
    }
    if is_object && !preserves {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    if embeds {
        add_type_and_metadata(keywords);
    }
}

fn add_type_and_metadata(resource: &mut Map<String, Value>) {
    if let Value::Object(fields) = resource.entry("properties").or_insert(json!({})) {
        for key in ["apiVersion", "kind"] {
            fields.entry(key).or_insert(json!({ "type": "string", "minLength": 1 }));
        }
        fields.insert("metadata".into(), json!({ "$ref": format!("#/$defs/{OBJECT_META}") }));
    }
    if let Value::Array(required) = resource.entry("required").or_insert(json!([])) {
        required.retain(|name| name != "apiVersion" && name != "kind");
        required.extend(["apiVersion".into(), "kind".into()]);
    }
}

fn translate_keywords(schema: &mut Value) {
    rewrite::subschemas(schema).for_each(translate_keywords);
    rewrite::alternatives(schema).for_each(translate_keywords);
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|key, value| !rewrite::is_prose(key) && !value.is_null());
    rewrite::translate_extensions(keywords);
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        // OpenAPI 3.0 has a flag where JSON Schema has a number.
        if keywords.get(flag).is_some_and(Value::is_boolean) && keywords.remove(flag).is_some_and(|on| on == true) {
            let limit = keywords.remove(bound);
            keywords.extend(limit.map(|limit| (flag.into(), limit)));
        }
    }
    if is_set(keywords, "nullable") {
        admit_null(keywords);
    }
}

/// The server holds a null against `enum`, and against no other keyword.
fn admit_null(keywords: &mut Map<String, Value>) {
    match keywords.get_mut("type") {
        Some(Value::Array(types)) => types.push("null".into()),
        Some(only) => *only = json!([only, "null"]),
        None => {}
    }
    let others: Map<_, _> = JUNCTORS.iter().filter_map(|&key| keywords.remove_entry(key)).collect();
    if !others.is_empty() {
        keywords.extend([("if".into(), json!({ "type": "null" })), ("else".into(), others.into())]);
    }
}

/// The server reads a `status` that has its own subresource, and drops it before validation.
fn keep_only_field_names(schema: &mut Value) {
    rewrite::subschemas(schema).for_each(keep_only_field_names);
    if let Value::Object(keywords) = schema {
        keywords.retain(|key, _| matches!(key.as_str(), "properties" | "additionalProperties" | "items"));
    }
}

fn is_set(keywords: &Map<String, Value>, flag: &str) -> bool {
    keywords.get(flag).is_some_and(|value| value == true)
}
