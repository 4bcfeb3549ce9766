//! Environment variables, and the references to a Pod's own fields that volumes share with them.

use crate::base::diagnostic::rules;
use crate::base::words::{self, excerpt};
use crate::k8s::names::Syntax::{
    AnnotationKey, DataKey, DirectPath, DnsSubdomain, EnvName, PlainEnvName, QualifiedName,
};
use crate::k8s::names::completed;
use crate::k8s::quantity::Quantity;
use crate::k8s::schema::respell;
use crate::rules::constraint::Constraint::{self, Beside, ExactlyOne, Fields, Is, Needs, OneOf, Required, With};
use crate::rules::constraint::{RuleTable, Table, WHOLE};
use crate::rules::validator::{ValidationMode, Validator};
use crate::yaml::Node;

rules! {
    /// An `env` or `envFrom` entry has a name or a source that the API server refuses.
    ///
    /// An entry takes a `value` or exactly one source. `fieldRef` offers only a few of the Pod's fields, and one label
    /// or annotation at a time. The job is stored, but gets no Pod.
    INVALID_ENV = "invalid-env", Invalid, Error;
}

const KEY_REFERENCE: Constraint = Fields(&[("name", Needs(DnsSubdomain)), ("key", Needs(DataKey))]);
const WHOLE_REFERENCE: Constraint = Fields(&[("name", Required), ("name", With(source_name))]);
const POD_VERSION: Constraint = OneOf(&["", "v1"]);

const SOURCE: Table = &[
    (WHOLE, With(one_source)),
    ("fieldRef", Fields(&[("apiVersion", POD_VERSION), ("fieldPath", With(env_field))])),
    ("resourceFieldRef", With(resource_field)),
    ("configMapKeyRef", KEY_REFERENCE),
    ("secretKeyRef", KEY_REFERENCE),
    ("fileKeyRef", Fields(&[("key", Is(EnvName)), ("path", Needs(DirectPath)), ("volumeName", With(file_volume))])),
];

pub const TABLE: RuleTable = (
    &INVALID_ENV,
    &[
        ("env", Fields(&[("name", With(name)), ("valueFrom", Fields(SOURCE)), ("valueFrom", Beside(value_or_source))])),
        (
            "envFrom",
            Fields(&[
                (WHOLE, ExactlyOne(&["configMapRef", "secretRef"])),
                ("prefix", With(prefix)),
                ("configMapRef", WHOLE_REFERENCE),
                ("secretRef", WHOLE_REFERENCE),
            ]),
        ),
    ],
);

pub const FILE_FIELD: Table = &[("apiVersion", POD_VERSION), ("fieldPath", With(file_field))];

fn name(validator: &mut Validator, name: &Node) {
    validator.text(
        "env name",
        name.str(),
        name,
        if validator.mode == ValidationMode::Webhook { PlainEnvName } else { EnvName },
    );
}

fn prefix(validator: &mut Validator, prefix: &Node) {
    if !prefix.is_empty() {
        name(validator, prefix);
    }
}

/// The API server judges this name as a prefix, so it may end in a dash.
fn source_name(validator: &mut Validator, name: &Node) {
    if !DnsSubdomain.accepts(&completed(name.str())) {
        validator.syntax("name", name, DnsSubdomain);
    }
}

fn one_source(validator: &mut Validator, source: &Node) {
    if source.is_empty() {
        let help = "add `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`";
        validator.refuse(source, "`valueFrom` has no source that this Kubernetes version knows", help);
    }
    validator.exclusive(source, |_, _| true);
}

fn value_or_source(validator: &mut Validator, entry: &Node) {
    validator.exclusive(entry, |key, value| key != "name" && !value.is_empty());
}

fn file_volume(validator: &mut Validator, name: &Node) {
    let is_scratch = |volume: &Node| volume["emptyDir"].exists() || volume.entries().len() == 1;
    if !validator.spec()["volumes"].named(name.str()).is_some_and(is_scratch) {
        let message = format!("the Pod has no `emptyDir` volume `{}`", excerpt(name.str()));
        validator.refuse(name, message, "`fileKeyRef` reads only from an `emptyDir`: declare one under `volumes`");
    }
}

fn env_field(validator: &mut Validator, path: &Node) {
    const FIELDS: [&str; 9] = [
        "metadata.name",
        "metadata.namespace",
        "metadata.uid",
        "spec.nodeName",
        "spec.serviceAccountName",
        "status.hostIP",
        "status.hostIPs",
        "status.podIP",
        "status.podIPs",
    ];
    // The oldest name of `spec.nodeName`.
    if path.str() != "spec.host" {
        pod_field(validator, path, &FIELDS);
    }
}

fn file_field(validator: &mut Validator, path: &Node) {
    let fields = ["metadata.name", "metadata.namespace", "metadata.uid", "metadata.labels", "metadata.annotations"];
    pod_field(validator, path, &fields);
}

fn pod_field(validator: &mut Validator, path: &Node, fields: &[&str]) {
    match path.str().strip_suffix("']").and_then(|rest| rest.split_once("['")) {
        Some(("metadata.labels", key)) => validator.text("label key", key, path, QualifiedName),
        Some(("metadata.annotations", key)) => validator.text("annotation key", key, path, AnnotationKey),
        _ if fields.contains(&path.str()) => {}
        _ => {
            let keyed = ["metadata.labels['KEY']", "metadata.annotations['KEY']"];
            let help = words::suggest(path.str(), fields.iter().copied().chain(keyed));
            let message = format!("`fieldRef` cannot read `{}` here", excerpt(path.str()));
            validator.refusal(path, message, help).fix(respell(path, fields.iter().copied()));
        }
    }
}

pub fn resource_field(validator: &mut Validator, reference: &Node) {
    const BYTE_UNITS: [&str; 13] = ["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];
    let (resource, divisor) = (&reference["resource"], &reference["divisor"]);
    let units: &[&str] = match resource.str().split_once('.') {
        Some(("limits" | "requests", "cpu")) => &["1m", "1"],
        Some(("limits" | "requests", "memory" | "ephemeral-storage")) => &BYTE_UNITS,
        Some(("limits" | "requests", name)) if name.starts_with("hugepages-") => &BYTE_UNITS,
        _ => {
            let help = "use `limits.` or `requests.`, then `cpu`, `memory`, `ephemeral-storage` or `hugepages-SIZE`";
            return validator.refuse(
                resource,
                format!("`resourceFieldRef` cannot read `{}`", excerpt(resource.str())),
                help,
            );
        }
    };
    let Some(amount) = divisor.as_quantity().filter(|amount| !amount.is_zero()) else { return };
    // The server compares spellings, and keeps an exponent in its own.
    let has_exponent = divisor.str().trim_end_matches(['E', 'i']).contains(['e', 'E']);
    if !units.contains(&amount.to_string().as_str()) || has_exponent && amount != Quantity::whole(1) {
        let message = format!("`{}` cannot have this divisor", excerpt(resource.str()));
        validator.refuse(divisor, message, format!("use {}", words::one_of(units)));
    }
}
