//! JSON Schemas from Rust types, which judge an object as the API server does under strict field validation.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::rewrite::close;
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
