//! Which requests the `matchConstraints` of a policy, or the `matchResources` of a binding, pick.

use super::Request;
use crate::cluster::selector::selects;
use crate::yaml::Node;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy)]
pub struct Match<'a> {
    /// The version in which the policy gets the object.
    pub version: &'a str,
    /// Whether it depends on labels of the Namespace that muster does not know.
    pub is_doubtful: bool,
}

pub fn of<'a>(criteria: &Node, request: &'a Request) -> Option<Match<'a>> {
    let others = if criteria["matchPolicy"].str() == "Exact" { &[] } else { request.other_versions.as_slice() };
    let version_in = |rules: &Node| {
        let mut versions = [request.object.version()].into_iter().chain(others.iter().copied());
        versions.find(|version| rules.items().iter().any(|rule| covers(rule, version, request)))
    };
    let rules = &criteria["resourceRules"];
    let version = if rules.is_empty() { request.object.version() } else { version_in(rules)? };
    let selector = &criteria["objectSelector"];
    let mut objects = [request.object].into_iter().chain(request.old);
    if version_in(&criteria["excludeResourceRules"]).is_some()
        || !selector.is_empty() && !objects.any(|object| selects_object(selector, object.labels()))
    {
        return None;
    }
    match selects_namespace(&criteria["namespaceSelector"], request) {
        Some(false) => None,
        known => Some(Match { version, is_doubtful: known.is_none() }),
    }
}

/// A label whose value only the cluster knows exists all the same. No selector can list the value that it gets here.
fn selects_object(selector: &Node, labels: &Node) -> bool {
    if labels.entries().iter().all(|(_, value)| value.as_str().is_some()) {
        return selects(selector, labels);
    }
    let filled = labels.entries().iter().map(|(key, value)| (key.as_str(), value.as_str().unwrap_or("?")));
    selects(selector, &Node::from_entries(filled))
}

fn lists(rule: &Node, field: &str, value: &str) -> bool {
    rule[field].items().iter().any(|own| own.str() == "*" || own.str() == value)
}

pub fn names_resource(rule: &Node, group: &str, plural: &str) -> bool {
    let mut resources = rule["resources"].items().iter().map(|own| own.str().trim_end_matches("/*"));
    lists(rule, "apiGroups", group) && resources.any(|own| own == "*" || own == plural)
}

fn covers(rule: &Node, version: &str, request: &Request) -> bool {
    let (names, wrong_scope) =
        (&rule["resourceNames"], if request.namespace.is_empty() { "Namespaced" } else { "Cluster" });
    names_resource(rule, request.object.group(), request.plural)
        && lists(rule, "apiVersions", version)
        && lists(rule, "operations", request.operation())
        && rule["scope"].str() != wrong_scope
        && (names.is_empty() || names.items().iter().any(|name| name.str() == request.object.name()))
}

fn selects_namespace(selector: &Node, request: &Request) -> Option<bool> {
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
    let size = |selector: &Node| selector["matchLabels"].entries().len() + selector["matchExpressions"].items().len();
    let holds = selects(&by_name, &labels);
    (!holds || size(&by_name) == size(selector)).then_some(holds)
}
