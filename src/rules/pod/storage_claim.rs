//! The `spec` of a PersistentVolumeClaim, and templates of one.

use super::metadata::{LABEL_SELECTOR, METADATA};
use crate::k8s::names::Syntax::{DnsLabel, DnsSubdomain};
use crate::k8s::quantity::Quantity;
use crate::rules::constraint::Constraint::{self, Fields, IfSet, OneOf, Required, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const DATA_SOURCE: Constraint = Fields(&[
    ("name", Required),
    ("kind", Required),
    ("apiGroup", IfSet(DnsSubdomain)),
    ("namespace", IfSet(DnsLabel)),
    (WHOLE, With(core_source)),
]);

/// A volume offers these, and a claim asks for them.
pub const ACCESS: Table = &[
    ("accessModes", Required),
    ("accessModes", OneOf(&["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"])),
    (WHOLE, With(sole_mode)),
    ("volumeMode", OneOf(&["Filesystem", "Block"])),
];

/// These constraints hold for a claim and for a template of one alike.
pub const SPEC: Table = &[
    (WHOLE, Fields(ACCESS)),
    (WHOLE, With(size)),
    ("selector", Fields(LABEL_SELECTOR)),
    ("storageClassName", IfSet(DnsSubdomain)),
    ("volumeAttributesClassName", IfSet(DnsSubdomain)),
];

pub const CLAIM: Table = &[(WHOLE, Fields(SPEC)), ("dataSourceRef", With(local_data_source))];

/// The server drops a reference to another namespace.
fn local_data_source(validator: &mut Validator, source: &Node) {
    if source["namespace"].is_empty() {
        validator.enforce("dataSourceRef", source, DATA_SOURCE);
        one_data_source(validator, validator.spec());
    }
}

/// The server drops an invalid `dataSource` from a claim before it validates that, and keeps it in a template.
pub const TEMPLATE: Table = &[
    ("metadata", Fields(METADATA)),
    ("metadata", With(only_labels_and_annotations)),
    ("spec", Fields(SPEC)),
    ("spec", Fields(&[("dataSource", DATA_SOURCE), ("dataSourceRef", DATA_SOURCE), (WHOLE, With(one_data_source))])),
];

pub fn only_labels_and_annotations(validator: &mut Validator, metadata: &Node) {
    for (key, value) in metadata.entries() {
        if !matches!(key.as_str(), "labels" | "annotations") && !value.is_empty() {
            let help = "remove it: each claim is named after its Pod";
            validator.refuse(value.key_span(), format!("a template of a claim cannot set `{key}`"), help);
        }
    }
}

fn sole_mode(validator: &mut Validator, spec: &Node) {
    let (modes, is_sole) = (spec["accessModes"].items(), |mode: &Node| mode.str() == "ReadWriteOncePod");
    if let Some(sole) = modes.iter().find(|mode| is_sole(mode))
        && !modes.iter().all(is_sole)
    {
        validator.refuse(sole, "`ReadWriteOncePod` cannot go with another access mode", "keep one mode");
    }
}

fn size(validator: &mut Validator, spec: &Node) {
    let storage = &spec["resources"]["requests"]["storage"];
    if storage.as_quantity().is_none_or(|size| size <= Quantity::ZERO) {
        let help = "set `resources.requests.storage` to a size such as `100Gi`";
        validator.refuse(storage.or(spec), "the claim asks for no storage", help);
    }
    super::resources::plausible_size(validator, "storage", storage);
}

fn core_source(validator: &mut Validator, source: &Node) {
    if source["apiGroup"].is_empty() && source["kind"].str() != "PersistentVolumeClaim" {
        let message = "a data source with no `apiGroup` must be a PersistentVolumeClaim";
        validator.refuse(&source["kind"], message, "add its `apiGroup`, such as `snapshot.storage.k8s.io`");
    }
}

fn one_data_source(validator: &mut Validator, spec: &Node) {
    if let (Some(old), Some(new)) = (spec.get("dataSource"), spec.get("dataSourceRef"))
        && (!new["namespace"].is_empty() || ["apiGroup", "kind", "name"].iter().any(|&key| old[key] != new[key]))
    {
        validator.refuse(old, "`dataSource` differs from `dataSourceRef`", "keep one");
    }
}
