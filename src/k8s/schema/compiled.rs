//! A schema in the form that jsonschema runs. Each definition is compiled when a document first reaches it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use jsonschema::{Draft, Keyword, ValidationError, Validator};
use serde_json::{Value, json};

use super::generate::Decoding;
use super::instance::Yaml;
use super::keywords::{GO_FORMAT, GO_PATTERN, ListKeys, TextRule};
use super::rewrite::{self, LIST_KEYS, definition_name};
use super::shared;
use super::view::SchemaView;
use crate::k8s::formats;
use crate::yaml::Node;

/// Takes the place of `$ref` in what is compiled. Its error is the name of the definition.
pub const LAZY_REFERENCE: &str = "x-definition";
/// Stands for the schema as a whole among its definitions.
pub const ROOT: &str = "";

pub struct CompiledSchema {
    json: Value,
    decoding: Decoding,
    by_name: HashMap<String, Arc<SchemaDefinition>>,
}

pub struct SchemaDefinition {
    name: String,
    whole: Weak<CompiledSchema>,
    validator: OnceLock<Result<Validator<Yaml>, String>>,
}

impl CompiledSchema {
    pub fn new(json: Value, decoding: Decoding) -> Arc<Self> {
        Arc::new_cyclic(|whole| {
            let names = json["$defs"].as_object().into_iter().flat_map(|all| all.keys().cloned()).chain([ROOT.into()]);
            let definition = |name: String| {
                (name.clone(), Arc::new(SchemaDefinition { name, whole: whole.clone(), validator: OnceLock::new() }))
            };
            Self { by_name: names.map(definition).collect(), json, decoding }
        })
    }

    pub fn view(&self) -> SchemaView<'_> {
        SchemaView::of(&self.json, self.decoding)
    }

    /// A definition of this schema or a shared one, with the schema that it lies in.
    pub fn find(&self, name: &str) -> Option<(&Self, &Arc<SchemaDefinition>)> {
        let home = if self.by_name.contains_key(name) { self } else { shared::home_of(name, self.decoding)? };
        Some((home, home.by_name.get(name)?))
    }
}

impl SchemaDefinition {
    pub fn accepts(&self, node: &Node) -> bool {
        self.validator().as_ref().is_ok_and(|validator| validator.is_valid(node))
    }

    pub fn validator(&self) -> &Result<Validator<Yaml>, String> {
        self.validator.get_or_init(|| self.compile())
    }

    fn compile(&self) -> Result<Validator<Yaml>, String> {
        let whole = self.whole.upgrade().ok_or("the schema is gone")?;
        let source = if self.name == ROOT { &whole.json } else { &whole.json["$defs"][&self.name] };
        let own_keywords = source.as_object().into_iter().flatten().filter(|(key, _)| *key != "$defs");
        let mut json = own_keywords.map(|(key, value)| (key.clone(), value.clone())).collect();
        prepare(&mut json, whole.view());

        let whole = self.whole.clone();
        // Draft 7 has every keyword that is used, and its meta-schema loads much faster than a later one's.
        let options = jsonschema::options_for::<Yaml>()
            .with_draft(Draft::Draft7)
            .with_keyword(LAZY_REFERENCE, move |_, name, _| {
                let name = name.as_str().unwrap_or_default().into();
                Ok(Box::new(Reference { name, whole: whole.clone(), target: OnceLock::new() }))
            })
            .with_keyword(LIST_KEYS, |_, keys, _| Ok(Box::new(ListKeys::from(keys))))
            .with_keyword(GO_PATTERN, |_, pattern, _| {
                let rule = TextRule::of_pattern(pattern.as_str().unwrap_or_default());
                Ok(Box::new(rule.map_err(ValidationError::schema)?))
            })
            .with_keyword(GO_FORMAT, |_, name, _| {
                let format = name.as_str().and_then(formats::named);
                Ok(Box::new(TextRule::Format(format.ok_or_else(|| ValidationError::schema("unknown format"))?)))
            });
        options.build(&json).map_err(|error| error.to_string())
    }
}

/// Rewrites the keywords that muster implements into the form that it reads back.
fn prepare(schema: &mut Value, whole: SchemaView) {
    if let Some(name) = definition_name(schema) {
        *schema = json!({ LAZY_REFERENCE: name });
        return;
    }
    if schema.get(LIST_KEYS).is_some() {
        schema[LIST_KEYS] = whole.beside(schema).list_keys();
    }
    if let Value::Object(keywords) = schema {
        let format = keywords.remove("format").filter(|name| name.as_str().and_then(formats::named).is_some());
        let pattern = keywords.remove("pattern");
        keywords.extend(format.map(|name| (GO_FORMAT.into(), name)));
        keywords.extend(pattern.map(|pattern| (GO_PATTERN.into(), pattern)));
        // Without this, jsonschema says of a map that may have no field only that it is not allowed.
        if keywords.get("additionalProperties").is_some_and(|others| others == false) {
            keywords.entry("properties").or_insert(json!({}));
        }
    }
    rewrite::subschemas(schema).for_each(|inner| prepare(inner, whole));
    rewrite::alternatives(schema).for_each(|inner| prepare(inner, whole));
}

struct Reference {
    name: String,
    whole: Weak<CompiledSchema>,
    target: OnceLock<Option<Arc<SchemaDefinition>>>,
}

impl<'i> Keyword<'i, Yaml> for Reference {
    fn validate(&self, node: &'i Node) -> Result<(), ValidationError<'i>> {
        if self.is_valid(node) { Ok(()) } else { Err(ValidationError::custom(&self.name)) }
    }

    fn is_valid(&self, node: &'i Node) -> bool {
        let target = self.target.get_or_init(|| Some(self.whole.upgrade()?.find(&self.name)?.1.clone()));
        // The API server takes no CRD with a reference, so one that leads nowhere is not the object's fault.
        target.as_ref().is_none_or(|definition| definition.accepts(node))
    }
}
