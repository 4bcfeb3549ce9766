//! Which requests the `matchConstraints` of a policy, or the `matchResources` of a binding, pick.

use super::{AdmissionRequest, Operation};
use crate::cluster::selector::selects;
use crate::k8s::cel::Reach;
use crate::yaml::{Node, Text};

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

/// The `matchConstraints` of a policy, or the `matchResources` of a binding.
pub struct MatchCriteria {
    is_exact: bool,
    rules: Vec<ResourceRule>,
    exclusions: Vec<ResourceRule>,
    object_selector: Node,
    namespace_selector: Node,
}

struct ResourceRule {
    groups: Choice,
    versions: Choice,
    resources: Choice,
    operations: Choice,
    names: Choice,
    scope: Text,
}

enum Choice {
    Any,
    Among(Vec<Text>),
}

impl MatchCriteria {
    pub fn read(criteria: &Node) -> Self {
        let rules = |field: &str| criteria[field].items().iter().map(ResourceRule::read).collect();
        Self {
            is_exact: criteria["matchPolicy"].str() == "Exact",
            rules: rules("resourceRules"),
            exclusions: rules("excludeResourceRules"),
            object_selector: criteria["objectSelector"].clone(),
            namespace_selector: criteria["namespaceSelector"].clone(),
        }
    }

    pub fn names_resource(&self, group: &str, plural: &str) -> bool {
        self.rules.iter().any(|rule| rule.names_resource(group, plural))
    }

    /// Adds the parts of an object that decide whether it is picked, other than its kind and its namespace.
    pub fn add_to(&self, reach: &mut Reach) {
        let metadata = reach.add_field(Reach::OBJECT, "metadata");
        if self.rules.iter().chain(&self.exclusions).any(|rule| matches!(rule.names, Choice::Among(_))) {
            reach.add_field(metadata, "name");
        }
        let matched = self.object_selector["matchLabels"].entries().iter().map(|(key, _)| key.as_str());
        for key in matched.chain(self.object_selector["matchExpressions"].items().iter().map(|own| own["key"].str())) {
            let labels = reach.add_field(metadata, "labels");
            reach.add_field(labels, key);
        }
    }

    /// Gives `None` if the criteria are sure not to pick the request.
    pub fn pick<'a>(&self, request: &'a AdmissionRequest) -> Option<PolicyMatch<'a>> {
        let others = if self.is_exact { &[] } else { request.other_versions.as_slice() };
        let version_in = |rules: &[ResourceRule]| {
            let is_covered = |version: &&str| rules.iter().any(|rule| rule.covers(version, request));
            Some(request.version).filter(is_covered).or_else(|| others.iter().copied().find(is_covered))
        };
        let version = if self.rules.is_empty() { request.version } else { version_in(&self.rules)? };
        if version_in(&self.exclusions).is_some() {
            return None;
        }
        let of_new = selects_object(&self.object_selector, request.object);
        let of_old = match request.operation {
            Operation::Update { old } => selects_object(&self.object_selector, old),
            _ => Some(false),
        };
        if (of_new, of_old) == (Some(false), Some(false)) {
            return None;
        }
        let needs_generated_label = of_new != Some(true) && of_old != Some(true);
        match selects_namespace(&self.namespace_selector, request) {
            Some(false) => None,
            known => Some(PolicyMatch { version, needs_namespace_labels: known.is_none(), needs_generated_label }),
        }
    }
}

impl ResourceRule {
    fn read(rule: &Node) -> Self {
        let words = |field: &str| rule[field].items().iter().map(Node::str);
        let names: Vec<_> = words("resourceNames").map(Text::from).collect();
        Self {
            groups: Choice::of(words("apiGroups")),
            versions: Choice::of(words("apiVersions")),
            resources: Choice::of(words("resources").map(|resource| resource.trim_end_matches("/*"))),
            operations: Choice::of(words("operations")),
            names: if names.is_empty() { Choice::Any } else { Choice::Among(names) },
            scope: rule["scope"].str().into(),
        }
    }

    fn names_resource(&self, group: &str, plural: &str) -> bool {
        self.resources.has(plural) && self.groups.has(group)
    }

    fn covers(&self, version: &str, request: &AdmissionRequest) -> bool {
        let wrong_scope = if request.namespace.is_empty() { "Namespaced" } else { "Cluster" };
        self.names_resource(request.group, request.plural)
            && self.versions.has(version)
            && self.operations.has(request.verb())
            && self.scope != wrong_scope
            && self.names.has(request.name)
    }
}

impl Choice {
    fn of<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        let words: Vec<_> = words.map(Text::from).collect();
        if words.iter().any(|word| word == "*") { Self::Any } else { Self::Among(words) }
    }

    fn has(&self, word: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Among(words) => words.iter().any(|own| own == word),
        }
    }
}

/// A label whose value only the cluster knows exists all the same, so only what compares that value stays open.
fn selects_object(selector: &Node, object: &Node) -> Option<bool> {
    if selector.is_empty() {
        return Some(true);
    }
    let labels = object.labels();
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
