//! ValidatingAdmissionPolicies and their bindings, apart from their expressions.

use crate::k8s::names::Syntax::{DnsSubdomain, QualifiedName};
use crate::rules::constraint::Constraint::{AtMostItems, ExactlyOne, Fields, Needs, OneOf, Required, Unique, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::pod::metadata::LABEL_SELECTOR;
use crate::rules::validator::Validator;
use crate::yaml::Node;

const RULE: Table = &[
    ("apiGroups", Required),
    ("apiVersions", Required),
    ("resources", Required),
    ("operations", Required),
    ("operations", OneOf(&["*", "CREATE", "UPDATE", "DELETE", "CONNECT"])),
    ("scope", OneOf(&["*", "Cluster", "Namespaced"])),
    (WHOLE, With(wildcards)),
];

const MATCH: Table = &[
    ("matchPolicy", OneOf(&["Equivalent", "Exact"])),
    ("namespaceSelector", Fields(LABEL_SELECTOR)),
    ("objectSelector", Fields(LABEL_SELECTOR)),
    ("resourceRules", Fields(RULE)),
    ("excludeResourceRules", Fields(RULE)),
];

const VALIDATION: Table = &[
    ("reason", OneOf(&["Unauthorized", "Forbidden", "Invalid", "RequestEntityTooLarge"])),
    ("message", With(one_line)),
];

pub const POLICY: Table = &[
    ("failurePolicy", OneOf(&["Fail", "Ignore"])),
    ("paramKind", Fields(&[("apiVersion", Required), ("kind", Required)])),
    ("matchConstraints", Required),
    ("matchConstraints", Fields(&[("resourceRules", Required), (WHOLE, Fields(MATCH))])),
    ("matchConditions", AtMostItems(64)),
    ("matchConditions", Unique("name")),
    ("matchConditions", Fields(&[("name", Needs(QualifiedName))])),
    ("variables", Fields(&[("name", With(identifier))])),
    ("validations", Fields(VALIDATION)),
    ("auditAnnotations", Unique("key")),
    (WHOLE, With(does_something)),
];

const PARAM_REF: Table = &[
    (WHOLE, ExactlyOne(&["name", "selector"])),
    ("selector", Fields(LABEL_SELECTOR)),
    ("parameterNotFoundAction", Required),
    ("parameterNotFoundAction", OneOf(&["Allow", "Deny"])),
];

pub const BINDING: Table = &[
    ("policyName", Needs(DnsSubdomain)),
    ("paramRef", Fields(PARAM_REF)),
    ("matchResources", Fields(MATCH)),
    ("validationActions", Required),
    ("validationActions", OneOf(&["Deny", "Warn", "Audit"])),
    (WHOLE, With(actions)),
];

fn wildcards(validator: &mut Validator, rule: &Node) {
    for field in ["apiGroups", "apiVersions", "operations"] {
        let values = rule[field].items();
        if values.len() > 1 && values.iter().any(|value| value.str() == "*") {
            validator.refuse(&rule[field], format!("`{field}` has `*` beside other values"), "keep only `*`");
        }
    }
}

fn one_line(validator: &mut Validator, message: &Node) {
    if message.str().trim().contains(['\n', '\r']) {
        validator.refuse(message, "the message has a line break", "write it on one line, or fold it with `>-`");
    }
}

fn identifier(validator: &mut Validator, name: &Node) {
    let is_word = name.str().chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || !name.str().starts_with(|c: char| !c.is_ascii_digit()) {
        validator.refuse(
            name,
            "the name is not a CEL identifier",
            "use letters, digits and `_`, starting with a letter",
        );
    }
}

fn does_something(validator: &mut Validator, spec: &Node) {
    if spec["validations"].is_empty() && spec["auditAnnotations"].is_empty() {
        validator.missing("spec", spec, "validations");
    }
}

fn actions(validator: &mut Validator, spec: &Node) {
    let written = spec["validationActions"].items().iter();
    let keyed = written.map(|action| (if action.str() == "Warn" { "Deny" } else { action.str() }, action));
    validator.repeats(keyed, |_| "an action is repeated, or `Deny` and `Warn` are both set".into());
}
