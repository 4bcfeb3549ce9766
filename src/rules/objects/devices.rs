//! Dynamic resource allocation: ResourceClaims, their templates and DeviceClasses.

use crate::base::words::{self, excerpt};
use crate::k8s::names::Syntax::{DnsLabel, DnsSubdomain, LabelValue, QualifiedName};
use crate::rules::constraint::Constraint::{
    self, AtMostItems, Fields, IfSet, Is, Needs, OneOf, Required, Unique, With,
};
use crate::rules::constraint::{NOT_NEGATIVE, Table, WHOLE};
use crate::rules::pod::metadata::METADATA;
use crate::rules::pod::{resources, storage_claim, volumes};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const MOST_ITEMS: usize = 32;
const LIMITED: Constraint = AtMostItems(MOST_ITEMS);
const PARAMETER_BYTES: usize = 10 << 10;

const SELECTORS: Constraint = Fields(&[("selectors", LIMITED), ("selectors", Fields(&[("cel", Required)]))]);

const CONFIGURATION: Constraint = Fields(&[
    ("opaque", Required),
    ("opaque", Fields(&[("driver", With(volumes::csi_driver)), ("parameters", With(parameters))])),
]);

const TOLERATION: Table = &[
    ("key", IfSet(QualifiedName)),
    ("operator", OneOf(&["", "Equal", "Exists"])),
    ("value", Is(LabelValue)),
    ("effect", OneOf(&["", "None", "NoSchedule", "NoExecute"])),
];

const DEVICES_WANTED: Constraint = Fields(&[
    ("deviceClassName", Needs(DnsSubdomain)),
    (WHOLE, SELECTORS),
    ("allocationMode", OneOf(&["", "ExactCount", "All"])),
    ("count", NOT_NEGATIVE),
    (WHOLE, With(count_suits_mode)),
    ("tolerations", Fields(TOLERATION)),
]);

const REQUEST: Table = &[
    ("name", Needs(DnsLabel)),
    (WHOLE, With(one_form)),
    ("exactly", DEVICES_WANTED),
    ("firstAvailable", AtMostItems(8)),
    ("firstAvailable", Unique("name")),
    ("firstAvailable", Fields(&[("name", Needs(DnsLabel)), (WHOLE, DEVICES_WANTED)])),
];

const DEVICES: Table = &[
    ("requests", LIMITED),
    ("requests", Unique("name")),
    ("requests", Fields(REQUEST)),
    ("constraints", LIMITED),
    ("constraints", With(attribute)),
    ("config", LIMITED),
    ("config", CONFIGURATION),
    (WHOLE, With(named_requests)),
];

pub const CLAIM: Table = &[("devices", Fields(DEVICES))];

pub const TEMPLATE: Table = &[
    ("metadata", Fields(METADATA)),
    ("metadata", With(storage_claim::only_labels_and_annotations)),
    ("spec", Fields(CLAIM)),
];

pub const CLASS: Table = &[
    (WHOLE, SELECTORS),
    ("config", LIMITED),
    ("config", CONFIGURATION),
    ("extendedResourceName", With(extended_name)),
];

fn one_form(validator: &mut Validator, request: &Node) {
    if request["exactly"].exists() != request["firstAvailable"].is_empty() {
        let help = "put `deviceClassName` and `count` under `exactly`, or list choices under `firstAvailable`";
        validator.refuse(request, "a request needs exactly one of `exactly` and `firstAvailable`", help);
    }
}

fn count_suits_mode(validator: &mut Validator, request: &Node) {
    if request["allocationMode"].str() == "All" && request["count"].as_int() > Some(0) {
        validator.refuse_field(&request["count"], "`count` cannot go with `allocationMode: All`");
    }
}

fn attribute(validator: &mut Validator, constraint: &Node) {
    let Some(name) = constraint.get("matchAttribute").or(constraint.get("distinctAttribute")) else {
        return validator.missing("constraints", constraint, "matchAttribute");
    };
    let is_identifier = |word: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
        (1..=32).contains(&word.len())
            && word.chars().all(is_allowed)
            && !word.starts_with(|c: char| c.is_ascii_digit())
    };
    let is_domain = |domain: &str| domain.len() <= 63 && DnsSubdomain.accepts(&domain.to_lowercase());
    if !name.str().split_once('/').is_some_and(|(domain, word)| is_domain(domain) && is_identifier(word)) {
        let help = "use the driver's domain and a plain word, as in `resource.kubernetes.io/pcieRoot`";
        validator.refuse(name, format!("`{}` is not the full name of an attribute", excerpt(name.str())), help);
    }
}

fn named_requests(validator: &mut Validator, devices: &Node) {
    let mut known = Vec::new();
    for request in devices["requests"].items().iter().take(MOST_ITEMS) {
        let (name, choices) = (request["name"].str(), request["firstAvailable"].items().iter().take(MOST_ITEMS));
        known.push(name.to_string());
        known.extend(choices.map(|choice| format!("{name}/{}", choice["name"].str())));
    }
    for user in devices["constraints"].items().iter().chain(devices["config"].items()) {
        let names = user["requests"].items();
        validator.repeats(names.iter().map(|name| (name.str(), name)), |name| {
            format!("`{}` is listed twice", excerpt(name))
        });
        for name in names.iter().filter(|name| !known.iter().any(|own| own == name.str())) {
            let help = words::suggest(name.str(), known.iter().map(String::as_str));
            let help = if known.is_empty() { "add it under `requests`".into() } else { help };
            validator.refuse(name, format!("the claim has no request `{}`", excerpt(name.str())), help);
        }
    }
}

fn parameters(validator: &mut Validator, parameters: &Node) {
    if serde_json::to_vec(parameters).is_ok_and(|json| json.len() > PARAMETER_BYTES) {
        validator.refuse(parameters, "the parameters take over 10 KiB", "shorten them");
    }
}

fn extended_name(validator: &mut Validator, name: &Node) {
    if !resources::is_extended(name.str()) || !QualifiedName.accepts(name.str()) {
        let message = format!("`{}` is not the name of an extended resource", excerpt(name.str()));
        validator.refuse(name, message, "use a name with a domain, such as `nvidia.com/gpu`");
    }
}
