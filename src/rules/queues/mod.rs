//! The objects with which Kueue, Volcano and KAI Scheduler are set up: their fields, and what their webhooks refuse.

mod kai;
mod kueue;
mod shapes;
mod volcano;

use super::constraint::Table;
use super::objects::INVALID_OBJECT;
use super::validator::Validator;
use crate::base::diagnostic::Findings;
use crate::cluster::{Inventory, Resource};
use crate::k8s::schema::Schema;
use crate::yaml::{Node, map};

pub struct QueueKind {
    pub group: &'static str,
    pub kind: &'static str,
    /// The newest comes first.
    pub versions: &'static [&'static str],
    /// The fields beside `metadata` in one of the versions, as an `openAPIV3Schema`.
    shape: fn(&str) -> Node,
    /// The rules for the whole object, of its CRD and of its webhook.
    rules: Table,
}

pub fn all() -> impl Iterator<Item = &'static QueueKind> + Clone {
    kueue::KINDS.iter().chain(volcano::KINDS).chain(kai::KINDS)
}

/// The object's kind, in whichever version.
pub fn kind_of(object: &Node) -> Option<&'static QueueKind> {
    let kind = object.kind();
    all().find(|own| own.kind == kind && own.group == object.group())
}

/// Whether the object is of one of these kinds, or may be a slip for one.
pub fn resembles_one(object: &Node) -> bool {
    all().any(|own| own.kind == object.kind() || own.group == object.group())
}

impl QueueKind {
    pub fn api_versions(&self) -> Vec<String> {
        self.versions.iter().map(|version| format!("{}/{version}", self.group)).collect()
    }

    pub fn schema(&self, version: &str) -> Schema {
        let mut shape = (self.shape)(version);
        shape["properties"].set("status", Node::empty_map());
        Schema::of_crd(&map! { "schema" => map! { "openAPIV3Schema" => shape } }, &self.api_versions())
    }
}

/// The object has passed its schema.
pub fn check(object: &Node, inventory: &Inventory, findings: &mut Findings) {
    let Some(kind) = kind_of(object).filter(|kind| kind.versions.contains(&object.version())) else { return };
    let mut validator = Validator::new(object, kind.kind, None, findings);
    let validator = &mut validator.under(&INVALID_OBJECT);
    validator.fields(kind.kind, object, kind.rules);
    if Resource::of(object) == Some(Resource::VOLCANO_QUEUE) {
        volcano::check_family(validator, inventory);
    }
}
