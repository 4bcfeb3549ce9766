//! ResourceQuotas and LimitRanges.

use crate::base::words::{self, excerpt};
use crate::k8s::names::Syntax::QualifiedName;
use crate::k8s::quantity::Quantity;
use crate::rules::constraint::Constraint::{Fields, OneOf, Unique, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::pod::metadata::operands;
use crate::rules::pod::resources::{self, is_extended, is_huge_page};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const COMPUTE: [&str; 6] = ["cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];
const STORAGE: [&str; 4] =
    ["requests.storage", "ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage"];
const COUNTS: [&str; 9] = [
    "pods",
    "configmaps",
    "persistentvolumeclaims",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];

const SCOPES: &[&str] = &[
    "BestEffort",
    "NotBestEffort",
    "Terminating",
    "NotTerminating",
    "CrossNamespacePodAffinity",
    "PriorityClass",
    "VolumeAttributesClass",
];

const SCOPE_EXPRESSION: Table = &[
    ("scopeName", OneOf(SCOPES)),
    ("operator", OneOf(&["In", "NotIn", "Exists", "DoesNotExist"])),
    (WHOLE, With(operands)),
    (WHOLE, With(scope_operator)),
];

pub const RESOURCE_QUOTA: Table = &[
    ("hard", With(hard_limits)),
    ("scopes", OneOf(SCOPES)),
    ("scopeSelector", Fields(&[("matchExpressions", Fields(SCOPE_EXPRESSION))])),
    (WHOLE, With(scopes)),
];

pub const LIMIT_RANGE: Table = &[("limits", Unique("type")), ("limits", With(limit))];

fn standard_names() -> impl Iterator<Item = &'static str> + Clone {
    COMPUTE.into_iter().chain(STORAGE).chain(COUNTS)
}

fn is_standard(name: &str) -> bool {
    standard_names().any(|known| known == name) || is_huge_page(name.strip_prefix("requests.").unwrap_or(name))
}

fn hard_limits(validator: &mut Validator, hard: &Node) {
    for (name, written) in hard.entries() {
        validator.text("resource name", name, written.key_span(), QualifiedName);
        if !name.contains('/') && !is_standard(name) {
            let help = match words::closest(name, standard_names()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "use a name such as `requests.cpu`, `requests.nvidia.com/gpu` or `count/jobs.batch`".into(),
            };
            validator.refuse(written.key_span(), format!("a quota has no resource `{}`", excerpt(name)), help);
        }
        let is_count = COUNTS.contains(&name.as_str()) || is_extended(name) && !name.starts_with("requests.");
        match written.as_quantity() {
            Some(amount) if amount < Quantity::ZERO => {
                validator.refuse(written, format!("`{}` is negative", excerpt(name)), "use 0 or more");
            }
            Some(amount) if is_count && amount.millis() % 1000 != 0 => {
                validator.refuse(written, format!("`{}` is not a whole number", excerpt(name)), "round it");
            }
            _ => {}
        }
    }
}

fn scope_operator(validator: &mut Validator, expression: &Node) {
    if !expression["scopeName"].str().ends_with("Class") {
        validator.enforce("operator", &expression["operator"], OneOf(&["Exists"]));
    }
}

fn scopes(validator: &mut Validator, spec: &Node) {
    let selected = spec["scopeSelector"]["matchExpressions"].items().iter().map(|own| &own["scopeName"]);
    for together in [spec["scopes"].items().iter().collect::<Vec<_>>(), selected.collect()] {
        let first_of = |name: &str| together.iter().copied().find(|scope| scope.str() == name);
        for (name, scope) in SCOPES.iter().filter_map(|&name| Some((name, first_of(name)?))) {
            if let Some(opposite) = name.strip_prefix("Not").and_then(first_of) {
                let message = format!("the scopes `{name}` and `{}` exclude each other", opposite.str());
                validator.refuse(scope, message, "keep one");
            }
            let mut limited = spec["hard"].entries().iter();
            if let Some((resource, amount)) = limited.find(|(own, _)| is_standard(own) && !scope_covers(name, own)) {
                let message = format!("the scope `{name}` does not apply to `{}`", excerpt(resource));
                validator.refuse_beside(
                    scope,
                    message,
                    "move that resource to a quota of its own",
                    (amount, "limited here"),
                );
            }
        }
    }
}

fn scope_covers(scope: &str, resource: &str) -> bool {
    match scope {
        "BestEffort" => resource == "pods",
        "VolumeAttributesClass" => matches!(resource, "persistentvolumeclaims" | "requests.storage"),
        _ => resource == "pods" || COMPUTE.contains(&resource),
    }
}

/// For each resource, each of these must be at least the one before it.
const RISING: [&str; 4] = ["min", "defaultRequest", "default", "max"];
const RATIO: &str = "maxLimitRequestRatio";

fn limit(validator: &mut Validator, limit: &Node) {
    let target = &limit["type"];
    if !target.str().contains('/') {
        validator.enforce("type", target, OneOf(&["Container", "Pod", "PersistentVolumeClaim"]));
    }
    for (name, amount) in RISING.iter().chain([&RATIO]).flat_map(|&key| limit[key].entries()) {
        if matches!(target.str(), "Container" | "Pod") {
            resources::resource_name(validator, name, amount);
        } else if !name.contains('/') && name != "storage" && !is_standard(name) {
            validator.refuse(amount.key_span(), format!("there is no resource `{}`", excerpt(name)), "use `storage`");
        }
    }
    for key in ["default", "defaultRequest"].into_iter().filter(|&key| target.str() == "Pod" && !limit[key].is_empty())
    {
        validator.refuse(&limit[key], format!("`{key}` is not for `type: Pod`"), "move it to the item for `Container`");
    }
    if target.str() == "PersistentVolumeClaim" && !limit["min"]["storage"].or(&limit["max"]["storage"]).exists() {
        validator.refuse(limit, "this item limits no `storage`", "add it under `min` or `max`");
    }
    ordered_amounts(validator, limit);
    ratios(validator, limit);
}

fn ordered_amounts(validator: &mut Validator, limit: &Node) {
    for (at, lower_key) in RISING.into_iter().enumerate() {
        for (name, lower) in limit[lower_key].entries() {
            let mut above = RISING[at + 1..].iter().map(|&key| (key, &limit[key][name.as_str()]));
            let Some((upper_key, upper)) = above.find(|(_, amount)| amount.exists()) else { continue };
            // A container's default limit is its `max` unless it is set.
            let is_default = upper_key == "default" || limit["type"].str() == "Container";
            let must_equal = lower_key == "defaultRequest" && is_default && (is_extended(name) || is_huge_page(name));
            let relation = match lower.as_quantity().cmp(&upper.as_quantity()) {
                order if order.is_gt() => "is over",
                order if order.is_lt() && must_equal => "differs from",
                _ => continue,
            };
            let message = format!("the `{lower_key}` of `{}` {relation} its `{upper_key}`", excerpt(name));
            validator.refuse_beside(lower, message, "change one of them", (upper, "the other"));
        }
    }
}

fn ratios(validator: &mut Validator, limit: &Node) {
    for (name, written) in limit[RATIO].entries() {
        let millis = |node: &Node| node.as_quantity().map(|amount| i128::from(amount.millis()));
        let Some(ratio) = millis(written) else { continue };
        let span = millis(&limit["min"][name.as_str()]).zip(millis(&limit["max"][name.as_str()]));
        if ratio < 1000 || span.is_some_and(|(least, most)| ratio * least > most * 1000) {
            let message = format!("no container can have this ratio for `{}`", excerpt(name));
            validator.refuse(written, message, "use a ratio from 1 up to `max` divided by `min`");
        }
    }
}
