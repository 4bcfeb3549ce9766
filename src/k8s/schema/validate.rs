//! Validating an object against a schema, and gathering its faults.

use std::sync::{Arc, OnceLock};

use jsonschema::error::ValidationErrorKind;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::Value;

use super::built_in::BuiltIn;
use super::compiled::{CompiledSchema, LAZY_REFERENCE, ROOT};
use super::fault::{Problem, RefusedObject, SchemaFault, SchemaOrigin};
use super::generate::{self, Decoding, SpecSchema};
use super::repair::Repair;
use super::rewrite::LIST_KEYS;
use super::validations::Validations;
use super::{crd, shared};
use crate::base::diagnostic::Findings;
use crate::k8s::cel::CelEnvironment;
use crate::yaml::{Node, Path, Step};

/// Explaining a fault searches the object, so only this many are explained.
const MOST_FAULTS: usize = 100;

pub struct Schema {
    compiled: Arc<CompiledSchema>,
    origin: SchemaOrigin,
    validations: Option<Validations>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    Valid,
    /// Faults were reported and patched over, so that later checks can find the rest in the same run.
    Repaired,
    Unusable,
}

impl Schema {
    pub fn of_kind(spec: SpecSchema) -> Self {
        Self::new(generate::of_kind(spec, shared::generator(None)), SchemaOrigin::JobKind)
    }

    pub fn of_built_in(kind: &BuiltIn) -> Self {
        Self::new(generate::of_built_in(kind.schema, shared::generator(None)), SchemaOrigin::BuiltIn)
    }

    /// The schema of a Pod template on its own, as a built-in kind would hold it.
    pub fn of_pod_template() -> &'static Self {
        static SCHEMA: OnceLock<Schema> = OnceLock::new();
        let template = <PodTemplateSpec as schemars::JsonSchema>::json_schema;
        SCHEMA
            .get_or_init(|| Self::new(generate::of_built_in(template, shared::generator(None)), SchemaOrigin::BuiltIn))
    }

    /// Builds a schema from one of the `versions` of a CustomResourceDefinition, which serves the `served` ones.
    pub fn of_crd(version: &Node, served: &[String]) -> Self {
        let open_api = serde_json::to_value(&version["schema"]["openAPIV3Schema"]).unwrap_or_default();
        let mut json = crd::translate(open_api, version["subresources"]["status"].exists());
        json["properties"]["apiVersion"]["enum"] = served.into();
        Self {
            validations: Validations::of(&version["schema"]["openAPIV3Schema"]),
            ..Self::new(json, SchemaOrigin::Crd)
        }
    }

    fn new(json: Value, origin: SchemaOrigin) -> Self {
        let decoding = if origin == SchemaOrigin::BuiltIn { Decoding::GoType } else { Decoding::CustomResource };
        Self { compiled: CompiledSchema::new(json, decoding), origin, validations: None }
    }

    /// Why the schema itself cannot be used, as with a CRD whose pattern does not parse.
    pub fn defect(&self) -> Option<&str> {
        self.compiled.find(ROOT)?.1.validator().as_ref().err().map(String::as_str)
    }

    /// Drops the nulls that the API server drops, and reports every fault that is left.
    pub fn check(&self, root: &mut Node, findings: &mut Findings) -> Validity {
        let view = self.compiled.view();
        let Some(refused) = self.refused_form(root) else { return Validity::Valid };
        let mut faults = Vec::new();
        collect_faults(&self.compiled, ROOT, &refused, &Path::default(), &mut faults);
        let explained = faults.iter().take(MOST_FAULTS);
        let with_defaults = RefusedObject { root: &refused, schema: view, origin: self.origin, faults: &faults };
        // An unknown field is taken for a slip only of a field that is not set, and a default would count as set.
        let as_written = RefusedObject { root: &*root, ..with_defaults };
        let report = |fault: &SchemaFault| match fault.problem {
            Problem::Unknown(_) => as_written.report(fault, findings),
            _ => with_defaults.report(fault, findings),
        };
        let mut repairs: Vec<Repair> = explained.filter_map(report).collect();
        if let Some(next) = faults.get(MOST_FAULTS) {
            with_defaults.report_overflow(next, findings);
            return Validity::Unusable;
        }
        // From the back, so that removing a list item moves none that is still to be repaired.
        repairs.sort_by(|left, right| right.path.cmp(&left.path));
        repairs.into_iter().for_each(|repair| repair.apply(root));
        if self.refused_form(root).is_none() { Validity::Repaired } else { Validity::Unusable }
    }

    /// Runs a CRD's CEL rules on an object that has passed [`Self::check`]. With an `old` one, those for an edit are run.
    pub fn check_rules(&self, root: &Node, old: Option<&Node>, environment: &CelEnvironment, findings: &mut Findings) {
        // The server drops the status that it is sent.
        let stored = |object: &Node| {
            let mut stored = self.with_defaults(object);
            stored.remove("status");
            // It has made up a name by then, from at most 58 characters of the prefix and 5 more.
            let generated = object["metadata"]["generateName"].as_str().map(|prefix| format!("{prefix:.58}xxxxx"));
            stored["metadata"].set_default("name", generated);
            stored
        };
        if let Some(validations) = &self.validations {
            validations.check(&stored(root), old.map(stored).as_ref(), environment, findings);
        }
    }

    pub fn with_defaults(&self, root: &Node) -> Node {
        let (view, mut object) = (self.compiled.view(), root.clone());
        view.drop_nulls(&mut object);
        view.fill_defaults(&mut object);
        object
    }

    /// Gives the object as the server validates it, unless it passes. A CRD's defaults stay out of `root`.
    fn refused_form(&self, root: &mut Node) -> Option<Node> {
        let view = self.compiled.view();
        view.drop_nulls(root);
        let mut defaulted = root.clone();
        if self.origin == SchemaOrigin::Crd {
            view.fill_defaults(&mut defaulted);
        }
        let is_accepted = self.compiled.find(ROOT).is_some_and(|(_, whole)| whole.accepts(&defaulted));
        (!is_accepted).then_some(defaulted)
    }
}

/// `node` is at `base`, and is held against the definition with this `name`.
fn collect_faults(schema: &CompiledSchema, name: &str, node: &Node, base: &Path, faults: &mut Vec<SchemaFault>) {
    let Some((home, definition)) = schema.find(name) else { return };
    let Ok(validator) = definition.validator() else { return };
    for error in validator.iter_errors(node) {
        if faults.len() > MOST_FAULTS {
            return;
        }
        let (inner, path) = follow(node, base, error.instance_path().as_str());
        let mut add = |problem| faults.push(SchemaFault { path: path.clone(), problem });
        match error.kind() {
            ValidationErrorKind::Custom { keyword, message } if keyword == LAZY_REFERENCE => {
                collect_faults(home, message, inner, &path, faults)
            }
            ValidationErrorKind::Custom { keyword, .. } if keyword == LIST_KEYS => add(Problem::RepeatedKey),
            ValidationErrorKind::Custom { message, .. } => add(Problem::Wants(message.clone())),
            ValidationErrorKind::AdditionalProperties { unexpected } => {
                unexpected.iter().take(MOST_FAULTS + 1).for_each(|key| add(Problem::Unknown(key.into())))
            }
            ValidationErrorKind::Required { property } => {
                add(Problem::Missing(property.as_str().unwrap_or_default().into()))
            }
            ValidationErrorKind::Type { .. } => add(Problem::WrongType),
            ValidationErrorKind::Enum { options } => add(Problem::NotListed(Value::clone(options))),
            ValidationErrorKind::Minimum { limit } => add(Problem::Wants(format!("at least {limit}"))),
            ValidationErrorKind::Maximum { limit } => add(Problem::Wants(format!("at most {limit}"))),
            _ => add(Problem::Other(error.masked_with("it").to_string())),
        }
    }
}

/// The value at a JSON pointer below `node`, and its path from the root.
fn follow<'a>(node: &'a Node, base: &Path, pointer: &str) -> (&'a Node, Path) {
    pointer.split('/').skip(1).fold((node, base.clone()), |(node, mut path), segment| {
        let step = match segment.parse() {
            Ok(index) if node.is_list() => Step::Index(index),
            _ => Step::Key(segment.replace("~1", "/").replace("~0", "~").into()),
        };
        let inner = node.at(std::slice::from_ref(&step));
        path.0.push(step);
        (inner, path)
    })
}
