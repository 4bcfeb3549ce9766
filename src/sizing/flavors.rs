//! The flavors that Kueue may give the Pods of one role.

use super::topology_request::TopologyRequest;
use super::usage::QuotaKey;
use crate::base::words;
use crate::cluster::kueue::{self, FlavorQuotas, QuotaHolder, ResourceGroup};
use crate::cluster::{Inventory, Resource, selector};
use crate::job::{Job, Role};
use crate::k8s::pod::REQUIRED;
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text};

#[derive(Clone)]
pub struct Flavor<'a> {
    name: &'a str,
    /// Its name with each resource that it has quota for.
    pub keys: Vec<QuotaKey<'a>>,
    pub node_labels: Node,
    pub tolerations: Node,
    taints: Node,
    /// The node labels of its Topology, the widest first. There are none if it has no known Topology.
    pub levels: Vec<Text>,
}

/// What the Pods of one role ask of their ClusterQueue.
#[derive(Default)]
pub struct QueueRequest<'a> {
    /// What Kueue charges for each Pod.
    pub requests: Resources,
    pub topology: TopologyRequest,
    /// The flavors that suit them, in Kueue's order, for each resource group that they draw on.
    pub groups: Vec<Vec<Flavor<'a>>>,
    /// Why no flavor of some group suits them.
    pub mismatch: Option<String>,
}

impl<'a> QueueRequest<'a> {
    pub fn new(job: &Job, role: &Role, expanded: &Node, queue: QuotaHolder<'a>, inventory: &Inventory) -> Self {
        let pod = kueue::judged_pod(job, role, expanded);
        let requests = kueue::charge(pod, job.namespace_or_default(), inventory);
        Self::of_pod(&role.name, &pod["spec"], requests, TopologyRequest::of(pod, role), queue, inventory)
    }

    /// The request of one of the `podSets` of a Workload.
    pub fn of_pod_set(pod_set: &Node, queue: QuotaHolder<'a>, inventory: &Inventory) -> Self {
        let (spec, asked) = (&pod_set["template"]["spec"], &pod_set["topologyRequest"]);
        let level = asked["required"].or(&asked["preferred"]).scalar_text();
        let topology = TopologyRequest { is_written: !asked.is_empty(), level, ..TopologyRequest::default() };
        Self::of_pod(pod_set["name"].str(), spec, Resources::of_pod(spec), topology, queue, inventory)
    }

    fn of_pod(
        role: &str,
        spec: &Node,
        requests: Resources,
        topology: TopologyRequest,
        queue: QuotaHolder<'a>,
        inventory: &Inventory,
    ) -> Self {
        let mut request = Self { requests, topology, ..Self::default() };
        let flavors = |group: ResourceGroup<'a>| group.flavors().map(|quotas| Flavor::new(quotas, inventory));
        let has_only_topologies = queue.groups().flat_map(flavors).all(|flavor| !flavor.levels.is_empty());
        for group in queue.groups() {
            let is_drawn_on = request.requests.iter().any(|(name, amount)| !amount.is_zero() && group.covers(name));
            if !is_drawn_on && !group.covers("pods") {
                continue;
            }
            let (mut suited, mut objections) = (Vec::new(), Vec::new());
            for flavor in flavors(group) {
                let of_topology = || flavor.objection_to_topology(&request.topology, has_only_topologies);
                match flavor.objection_to_pod(spec).or_else(of_topology) {
                    Some(objection) => objections.push(format!("`{}` {objection}", flavor.name())),
                    None => suited.push(flavor),
                }
            }
            if suited.is_empty() {
                let (queue, objections) = (queue.name(), objections.join(", "));
                request.mismatch = Some(format!("no flavor of ClusterQueue `{queue}` suits `{role}`: {objections}"));
            }
            request.groups.push(suited);
        }
        request
    }

    /// What this many Pods take of a flavor.
    pub fn usage<'r>(
        &'r self,
        flavor: &'r Flavor<'a>,
        pods: u32,
    ) -> impl Iterator<Item = (QuotaKey<'a>, Quantity)> + use<'r, 'a> {
        let lines = flavor.keys.iter().map(move |&key| (key, self.charge(key.1) * pods));
        lines.filter(|(_, amount)| !amount.is_zero())
    }

    /// What one Pod takes of a resource.
    pub fn charge(&self, resource: &str) -> Quantity {
        if resource == "pods" { Quantity::whole(1) } else { self.requests.get(resource).unwrap_or_default() }
    }
}

impl<'a> Flavor<'a> {
    fn new(quotas: FlavorQuotas<'a>, inventory: &Inventory) -> Self {
        let spec_of =
            |resource, name: &str| Node::from(inventory.find(resource, "", name).found().map(|it| &it["spec"]));
        let spec = spec_of(Resource::RESOURCE_FLAVOR, quotas.name());
        let topology = spec_of(Resource::TOPOLOGY, spec["topologyName"].str());
        Self {
            name: quotas.name(),
            keys: quotas.quotas().map(|quota| (quotas.name(), quota.resource)).collect(),
            node_labels: spec["nodeLabels"].clone(),
            tolerations: spec["tolerations"].clone(),
            taints: spec["nodeTaints"].clone(),
            levels: topology["levels"].items().iter().map(|level| level["nodeLabel"].str().into()).collect(),
        }
    }

    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Of a Pod's selectors, Kueue heeds only the keys that the flavor has.
    fn objection_to_pod(&self, spec: &Node) -> Option<String> {
        let labels = &self.node_labels;
        let mut selected = spec["nodeSelector"].entries().iter();
        if let Some((key, _)) = selected.find(|(key, value)| labels.get(key).is_some_and(|own| own != value)) {
            return Some(format!("has `{key}={}`", labels[key.as_str()].str()));
        }
        let allows = |term: &Node| {
            let mut expressions = term["matchExpressions"].items().iter();
            expressions.all(|it| labels[it["key"].str()].as_str().is_none_or(|value| selector::holds(it, Some(value))))
        };
        let terms = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].items();
        if !terms.is_empty() && !terms.iter().any(allows) {
            return Some("does not match its node affinity".into());
        }
        let mut tolerations = spec["tolerations"].clone();
        tolerations.extend(self.tolerations.items());
        selector::untolerated(&self.taints, &tolerations)
            .next()
            .map(|it| format!("has the taint `{}`", it["key"].str()))
    }

    fn objection_to_topology(&self, request: &TopologyRequest, has_only_topologies: bool) -> Option<String> {
        match (request.is_written, self.levels.is_empty()) {
            (false, false) if !has_only_topologies => Some("takes only Pods with a topology annotation".into()),
            (false, _) => None,
            (true, true) => Some("has no topology".into()),
            (true, false) => {
                let lacked = request.levels().find(|level| !self.levels.contains(level))?;
                Some(format!("has no topology level `{lacked}`, only {}", words::one_of(&self.levels)))
            }
        }
    }
}
