//! Which requests the `matchConstraints` of a policy, or the `matchResources` of a binding, pick.

use super::{AdmissionRequest, Operation};
use crate::cluster::selector::selects;
use crate::yaml::Node;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy)]
pub struct PolicyMatch<'a> {
    /// The version in which the policy gets the object.
    pub version: &'a str,
    /// Whether it depends on labels of the Namespace that muster does not know.
    pub needs_namespace_labels: bool,
    /// Whether it depends on the value of a label that a controller chooses.
    pub needs_generated_label: bool,
}

/// Gives `None` if the criteria are sure not to pick the request.
pub fn of<'a>(criteria: &Node, request: &'a AdmissionRequest) -> Option<PolicyMatch<'a>> {
    let others = if criteria["matchPolicy"].str() == "Exact" { &[] } else { request.other_versions.as_slice() };
    let version_in = |rules: &Node| {
        let mut versions = [request.object.version()].into_iter().chain(others.iter().copied());
        versions.find(|version| rules.items().iter().any(|rule| covers(rule, version, request)))
    };
    let rules = &criteria["resourceRules"];
    let version = if rules.is_empty() { request.object.version() } else { version_in(rules)? };
    let selector = &criteria["objectSelector"];
    if version_in(&criteria["excludeResourceRules"]).is_some() {
        return None;
    }
    let of_new = selects_object(selector, request.object.labels());
    let of_old = match request.operation {
        Operation::Update { old } => selects_object(selector, old.labels()),
        _ => Some(false),
    };
    if (of_new, of_old) == (Some(false), Some(false)) {
        return None;
    }
    let needs_generated_label = of_new != Some(true) && of_old != Some(true);
    match selects_namespace(&criteria["namespaceSelector"], request) {
        Some(false) => None,
        known => Some(PolicyMatch { version, needs_namespace_labels: known.is_none(), needs_generated_label }),
    }
}

/// A label whose value only the cluster knows exists all the same, so only what compares that value stays open.
fn selects_object(selector: &Node, labels: &Node) -> Option<bool> {
    if selector.is_empty() {
        return Some(true);
    }
    if labels.entries().iter().all(|(_, value)| value.as_str().is_some()) {
        return Some(selects(selector, labels));
    }
    let is_known = |key: &str| !labels[key].exists() || labels[key].as_str().is_some();
    let mut decidable = selector.clone();
    decidable["matchLabels"].entry_list().retain(|(key, _)| is_known(key.as_str()));
    decidable["matchExpressions"].item_list().retain(|own| is_known(own["key"].str()) || own["values"].is_empty());
    let present = Node::from_entries(labels.entries().iter().map(|(key, value)| (key.as_str(), value.str())));
    let holds = selects(&decidable, &present);
    (!holds || size(&decidable) == size(selector)).then_some(holds)
}

fn size(selector: &Node) -> usize {
    selector["matchLabels"].entries().len() + selector["matchExpressions"].items().len()
}

fn lists(rule: &Node, field: &str, value: &str) -> bool {
    rule[field].items().iter().any(|own| own.str() == "*" || own.str() == value)
}

pub fn names_resource(rule: &Node, group: &str, plural: &str) -> bool {
    let mut resources = rule["resources"].items().iter().map(|own| own.str().trim_end_matches("/*"));
    lists(rule, "apiGroups", group) && resources.any(|own| own == "*" || own == plural)
}

fn covers(rule: &Node, version: &str, request: &AdmissionRequest) -> bool {
    let (names, wrong_scope) =
        (&rule["resourceNames"], if request.namespace.is_empty() { "Namespaced" } else { "Cluster" });
    names_resource(rule, request.object.group(), request.plural)
        && lists(rule, "apiVersions", version)
        && lists(rule, "operations", request.verb())
        && rule["scope"].str() != wrong_scope
        && (names.is_empty() || names.items().iter().any(|name| name.str() == request.object.name()))
}

fn selects_namespace(selector: &Node, request: &AdmissionRequest) -> Option<bool> {
    if selector.is_empty() {
        return Some(true);
    }
    if request.namespace.is_empty() {
        return Some(request.plural != "namespaces" || selects(selector, request.object.labels()));
    }
    let labels = request.inventory.namespace_labels(request.namespace);
    if request.knows_namespace() {
        return Some(selects(selector, &labels));
    }
    // Every Namespace has the label with its name, so that much of the selector can be decided.
    let mut by_name = selector.clone();
    by_name["matchLabels"].entry_list().retain(|(key, _)| key == NAME_LABEL);
    by_name["matchExpressions"].item_list().retain(|expression| expression["key"].str() == NAME_LABEL);
    let holds = selects(&by_name, &labels);
    (!holds || size(&by_name) == size(selector)).then_some(holds)
}
