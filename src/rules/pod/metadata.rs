//! Labels, annotations, finalizers and label selectors, wherever they are.

use crate::base::diagnostic::rules;
use crate::base::words::excerpt;
use crate::k8s::names::Syntax::{AnnotationKey, LabelValue, QualifiedName};
use crate::rules::constraint::Constraint::{Beside, Fields, Is, OneOf, With};
use crate::rules::constraint::{RuleTable, Table, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::{Node, edit};

rules! {
    /// A label, an annotation or a finalizer is one that the API server refuses.
    ///
    /// A label value is a string of up to 63 letters, digits, `-`, `_` and `.`, so an email address, a path or a
    /// branch name belongs in an annotation. The annotations of one object may take 256 KiB in all.
    pub INVALID_METADATA = "invalid-metadata", Invalid, Error;
}

const ANNOTATION_BYTES: usize = 256 << 10;

pub const METADATA: Table =
    &[("labels", With(labels)), ("annotations", With(annotations)), ("finalizers", Is(QualifiedName))];

pub const TABLE: RuleTable =
    (&INVALID_METADATA, &[("metadata", Fields(&[(WHOLE, Fields(METADATA)), ("finalizers", Beside(finalizers))]))]);

pub const LABEL_SELECTOR: Table = &[
    ("matchLabels", With(labels)),
    (
        "matchExpressions",
        Fields(&[
            ("key", Is(QualifiedName)),
            ("operator", OneOf(&["In", "NotIn", "Exists", "DoesNotExist"])),
            ("values", Is(LabelValue)),
            (WHOLE, With(operands)),
        ]),
    ),
];

pub fn labels(validator: &mut Validator, labels: &Node) {
    for (key, value) in labels.entries() {
        let key = key.as_str();
        validator.text("label key", key, value.key_span(), QualifiedName);
        string(validator, key, value);
        validator.syntax(key, value, LabelValue);
    }
}

fn annotations(validator: &mut Validator, annotations: &Node) {
    for (key, value) in annotations.entries() {
        validator.text("annotation key", key, value.key_span(), AnnotationKey);
        string(validator, key, value);
    }
    let bytes = text_bytes(annotations);
    if bytes > ANNOTATION_BYTES {
        let message = format!("the annotations take {bytes} bytes, over the limit of {ANNOTATION_BYTES}");
        validator.refuse(annotations, message, "move the long text to a ConfigMap");
    }
}

fn text_bytes(map: &Node) -> usize {
    map.entries().iter().map(|(key, value)| key.len() + value.str().len()).sum()
}

/// Requires a string, which matters for objects that have passed no schema.
#[inline]
pub fn string(validator: &mut Validator, key: &str, value: &Node) {
    if value.exists() && value.as_str().is_none() {
        let message = format!("`{}` is {} where a string belongs", excerpt(key), value.type_name());
        let is_private = validator.object.kind() == "Secret";
        let fix = (!is_private).then(|| edit::quote(value).safe("quote the value")).flatten();
        validator.refusal(value, message, "put the value in quotes").fix(fix);
    }
}

pub fn finalizers(validator: &mut Validator, metadata: &Node) {
    const OPPOSITES: [&str; 2] = ["orphan", "foregroundDeletion"];
    let all = metadata["finalizers"].items();
    if let [Some(_), Some(second)] = OPPOSITES.map(|name| all.iter().find(|item| item.str() == name)) {
        validator.refuse(second, "the finalizers `orphan` and `foregroundDeletion` are both set", "keep one");
    }
    // Only the core kinds refuse a finalizer with no domain.
    if validator.object.group().is_empty() {
        let is_bare = |name: &str| !name.contains('/') && name != "kubernetes" && !OPPOSITES.contains(&name);
        for bare in all.iter().filter(|item| is_bare(item.str())) {
            let name = excerpt(bare.str());
            validator.refuse(
                bare,
                format!("the finalizer `{name}` has no domain"),
                format!("use `example.com/{name}`"),
            );
        }
    }
}

/// Whether a selector's requirement has as many values as its operator takes.
pub fn operands(validator: &mut Validator, requirement: &Node) {
    let (operator, values) = (&requirement["operator"], &requirement["values"]);
    let (wanted, help) = match (operator.str(), values.items().len()) {
        ("In" | "NotIn", 0) => ("at least one value", "add `values`, or use `Exists` or `DoesNotExist`"),
        ("Exists" | "DoesNotExist", 1..) => ("no values", "remove `values`, or use `In` or `NotIn`"),
        ("Gt" | "Lt", 0 | 2..) => ("exactly one value", "give `values` one number, in quotes"),
        _ => return,
    };
    validator.refuse(operator, format!("the operator `{}` takes {wanted}", operator.str()), help);
}
