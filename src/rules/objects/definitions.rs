//! The names and versions of a CustomResourceDefinition. Whether its schemas are structural is not checked.

use crate::k8s::names::Syntax::{DnsSubdomain, ServiceName};
use crate::rules::constraint::Constraint::{Fields, IfSet, Is, Needs, OneOf, Required, Unique, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const NAMES: Table = &[
    ("kind", Required),
    ("plural", Needs(ServiceName)),
    ("singular", IfSet(ServiceName)),
    ("shortNames", Is(ServiceName)),
];

const VERSION: Table =
    &[("name", Needs(ServiceName)), ("schema", Required), ("schema", Fields(&[("openAPIV3Schema", Required)]))];

pub const SPEC: Table = &[
    ("group", Needs(DnsSubdomain)),
    ("scope", OneOf(&["Namespaced", "Cluster"])),
    ("names", Fields(NAMES)),
    ("versions", Unique("name")),
    ("versions", Fields(VERSION)),
    (WHOLE, With(full_name)),
    (WHOLE, With(one_stored_version)),
];

fn full_name(validator: &mut Validator, spec: &Node) {
    let (group, name) = (&spec["group"], &validator.object["metadata"]["name"]);
    let wanted = format!("{}.{}", spec["names"]["plural"].str(), group.str());
    if !group.str().contains('.') {
        validator.refuse(group, "the group has no dot", "use a domain such as `example.com`");
    } else if name.str() != wanted {
        validator.refuse(name, "the name is not the plural followed by the group", format!("use `{wanted}`"));
    }
}

fn one_stored_version(validator: &mut Validator, spec: &Node) {
    let versions = &spec["versions"];
    if versions.items().iter().filter(|version| version["storage"].is_true()).count() != 1 {
        validator.refuse(versions, "there is not exactly one version with `storage: true`", "mark one version so");
    }
}
