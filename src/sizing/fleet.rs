//! The nodes, and which of them a Pod may use whatever else runs there.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use foldhash::{HashMap, HashMapExt};

use super::domain_tree::DomainTree;
use crate::cluster::ClusterNode;
use crate::cluster::selector;
use crate::config::Pool;
use crate::k8s::digest;
use crate::yaml::{Node, Text, list, map, text};

const CORDON: &str = "node.kubernetes.io/unschedulable";

/// A division of the nodes, such as by the value of a label.
pub struct Topology {
    /// The domain of each node.
    pub domains: Vec<Option<u32>>,
    /// The name and the first node of each domain.
    pub members: Vec<(Text, usize)>,
    /// The most nodes that one domain has.
    pub largest_domain: usize,
}

/// Why a Pod may not use a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exclusion {
    Unselected,
    Tainted,
    Cordoned,
    NotReady,
}

/// All that picks a Pod's nodes, whatever runs on them.
#[derive(Clone)]
pub struct Placement {
    pub node_name: Option<Text>,
    /// A node must carry all of these sets of labels.
    pub labels: Vec<Node>,
    /// The Kueue flavors that added labels and tolerations.
    pub flavors: Vec<Text>,
    /// The terms of a required node affinity.
    pub terms: Node,
    /// The same, for each volume that only some nodes reach, with the name of its claim.
    pub volumes: Vec<(Text, Node)>,
    pub tolerations: Node,
}

impl Placement {
    fn digest(&self) -> [u8; 32] {
        digest::of(&list![
            self.node_name.as_ref(),
            Node::from_items(&self.labels),
            Node::from_items(&self.flavors),
            &self.terms,
            Node::from_items(self.volumes.iter().map(|(claim, terms)| list![claim, terms])),
            &self.tolerations
        ])
    }
}

/// What a placement makes of each node.
pub struct NodeFilter {
    pub placement: Placement,
    pub exclusions: Vec<Option<Exclusion>>,
    /// Whether the node has any taint that the Pod does not tolerate, even one that only reports its state.
    pub tainted: Vec<bool>,
    /// The nodes with no exclusion.
    pub open: Vec<usize>,
    /// Why it selects no node, and the remedy, once a message has needed them.
    pub mismatch: OnceCell<(String, Option<String>)>,
}

pub struct Fleet<'a> {
    pub nodes: Cow<'a, [ClusterNode]>,
    /// Each node is a domain of its own.
    pub by_name: Rc<Topology>,
    /// How many of the nodes exist. The rest are those that pools may add.
    existing: usize,
    by_taints: Topology,
    by_label: HashMap<Text, Rc<Topology>>,
    domain_trees: HashMap<Vec<Text>, Rc<DomainTree>>,
    node_filters: HashMap<[u8; 32], Rc<NodeFilter>>,
}

impl Topology {
    fn by(nodes: &[ClusterNode], name: impl Fn(&ClusterNode) -> Option<Text>) -> Self {
        let (mut known, mut members) = (HashMap::new(), Vec::new());
        let domain = |(at, node)| {
            let entry = known.entry(name(node)?).or_insert_with_key(|name: &Text| {
                members.push((name.clone(), at));
                members.len() as u32 - 1
            });
            Some(*entry)
        };
        let domains: Vec<_> = nodes.iter().enumerate().map(domain).collect();
        let mut sizes = vec![0; members.len()];
        domains.iter().flatten().for_each(|&domain| sizes[domain as usize] += 1);
        Self { domains, members, largest_domain: sizes.into_iter().max().unwrap_or(0) }
    }

    pub fn domain(&self, node: usize) -> Option<usize> {
        self.domains[node].map(|domain| domain as usize)
    }

    /// Clears the mark of each node whose domain name fails the test.
    fn narrow(&self, marks: &mut [bool], test: impl Fn(Option<&str>) -> bool) {
        let verdicts: Vec<_> = self.members.iter().map(|(name, _)| test(Some(name))).collect();
        let otherwise = test(None);
        for (mark, domain) in marks.iter_mut().zip(&self.domains) {
            *mark &= domain.map_or(otherwise, |domain| verdicts[domain as usize]);
        }
    }
}

impl<'a> Fleet<'a> {
    pub fn new(nodes: Cow<'a, [ClusterNode]>) -> Self {
        let taints =
            |node: &ClusterNode| Some(node.taints.items().iter().map(describe).collect::<Vec<_>>().join(",").into());
        Self {
            by_name: Rc::new(Topology::by(&nodes, |node| Some(node.name.clone()))),
            by_taints: Topology::by(&nodes, taints),
            existing: nodes.len(),
            by_label: HashMap::new(),
            domain_trees: HashMap::new(),
            node_filters: HashMap::new(),
            nodes,
        }
    }

    /// The cluster at its best: every node healthy, and then the nodes that each pool may add, with that pool's name.
    pub fn at_best(nodes: &[ClusterNode], pools: &'a [Pool]) -> (Self, Vec<Option<&'a str>>) {
        let healthy = |node: &ClusterNode| {
            let mut node = node.clone();
            (node.cordoned, node.not_ready) = (false, false);
            node.taints = Node::from_items(node.taints.items().iter().filter(|taint| !is_passing(taint)));
            node
        };
        let mut all: Vec<_> = nodes.iter().map(healthy).collect();
        let mut sources = vec![None; all.len()];
        for pool in pools {
            let is_member =
                |node: &&ClusterNode| !pool.labels.0.is_empty() && selector::includes(&node.labels, &pool.labels.0);
            all.extend((nodes.iter().filter(is_member).count()..pool.max_nodes.into()).map(|at| pool_node(pool, at)));
            sources.resize(all.len(), Some(pool.name.as_str()));
        }
        (Self { existing: nodes.len(), ..Self::new(all.into()) }, sources)
    }

    pub fn topology(&mut self, label: &str) -> Rc<Topology> {
        let divide = || Rc::new(Topology::by(&self.nodes, |node| node.labels[label].scalar_text()));
        self.by_label.entry(label.into()).or_insert_with(divide).clone()
    }

    pub fn domain_tree(&mut self, levels: &[Text]) -> Rc<DomainTree> {
        self.domain_trees.entry(levels.into()).or_insert_with(|| Rc::new(DomainTree::new(&self.nodes, levels))).clone()
    }

    /// The position of a node of the snapshot. Those come first, sorted by name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.nodes[..self.existing].binary_search_by(|node| node.name.as_str().cmp(name)).ok()
    }

    pub fn node_filter(&mut self, placement: &Placement) -> Rc<NodeFilter> {
        let key = placement.digest();
        if let Some(node_filter) = self.node_filters.get(&key) {
            return node_filter.clone();
        }
        let (selected, tolerations) = (self.selected(placement), &placement.tolerations);
        let worst = |taints: &Node| selector::untolerated(taints, tolerations).map(exclusion_by).min();
        let by_taints: Vec<_> =
            self.by_taints.members.iter().map(|&(_, node)| worst(&self.nodes[node].taints)).collect();
        let by_taint = |node: usize| self.by_taints.domain(node).and_then(|domain| by_taints[domain]);
        let cordon = worst(&list![map! { "key" => CORDON, "effect" => "NoSchedule" }]);
        let exclusion = |(at, node): (usize, &ClusterNode)| match (selected[at], node.cordoned) {
            (false, _) => Some(Exclusion::Unselected),
            (true, true) => by_taint(at).or(cordon),
            (true, false) => by_taint(at),
        };
        let exclusions: Vec<_> = self.nodes.iter().enumerate().map(exclusion).collect();
        let node_filter = NodeFilter {
            placement: placement.clone(),
            tainted: (0..exclusions.len()).map(|node| by_taint(node).is_some()).collect(),
            open: (0..exclusions.len()).filter(|&node| exclusions[node].is_none()).collect(),
            exclusions,
            mismatch: OnceCell::new(),
        };
        self.node_filters.entry(key).or_insert(Rc::new(node_filter)).clone()
    }

    fn selected(&mut self, placement: &Placement) -> Vec<bool> {
        let mut marks = self.selected_by(&placement.terms);
        for (_, terms) in &placement.volumes {
            marks.iter_mut().zip(self.selected_by(terms)).for_each(|(mark, is_reached)| *mark &= is_reached);
        }
        if let Some(name) = placement.node_name.as_deref() {
            self.by_name.narrow(&mut marks, |own| own == Some(name));
        }
        for (key, value) in placement.labels.iter().flat_map(Node::entries) {
            self.topology(key).narrow(&mut marks, |own| own == Some(value.str()));
        }
        marks
    }

    /// Marks the nodes that at least one of the node selector terms picks, or all if `terms` is null.
    pub fn selected_by(&mut self, terms: &Node) -> Vec<bool> {
        let mut union = vec![!terms.exists(); self.nodes.len()];
        for term in terms.items() {
            let mut marks = vec![!term["matchExpressions"].or(&term["matchFields"]).is_empty(); union.len()];
            for expression in term["matchExpressions"].items() {
                self.topology(expression["key"].str()).narrow(&mut marks, |value| selector::holds(expression, value));
            }
            for field in term["matchFields"].items() {
                self.by_name.narrow(&mut marks, |name| selector::holds(field, name));
            }
            union.iter_mut().zip(marks).for_each(|(mark, is_picked)| *mark |= is_picked);
        }
        union
    }
}

/// `key=value:effect`, as kubectl writes a taint.
pub fn describe(taint: &Node) -> String {
    let value = taint["value"].non_empty().map(|value| format!("={}", value.str())).unwrap_or_default();
    format!("{}{value}:{}", taint["key"].str(), taint["effect"].str())
}

/// Whether the taint reports a state of the node, as opposed to what the node is kept for.
pub fn is_passing(taint: &Node) -> bool {
    const OF_CONTROLLERS: [&str; 4] = [
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cloudprovider.kubernetes.io/shutdown",
        "ToBeDeletedByClusterAutoscaler",
        "karpenter.sh/disrupted",
    ];
    taint["key"].str().starts_with("node.kubernetes.io/") || OF_CONTROLLERS.contains(&taint["key"].str())
}

fn exclusion_by(taint: &Node) -> Exclusion {
    match taint["key"].str() {
        CORDON => Exclusion::Cordoned,
        _ if is_passing(taint) => Exclusion::NotReady,
        _ => Exclusion::Tainted,
    }
}

/// Whether the cluster is GKE, EKS or AKS, whose API servers run the ExtendedResourceToleration plugin.
pub fn tolerates_devices(nodes: &[ClusterNode]) -> bool {
    const MARKS: [&str; 4] =
        ["cloud.google.com/gke-", "eks.amazonaws.com/", "alpha.eksctl.io/", "kubernetes.azure.com/"];
    let mut keys = nodes.iter().flat_map(|node| node.labels.entries());
    keys.any(|(key, _)| MARKS.iter().any(|mark| key.starts_with(mark)))
}

pub fn pool_node(pool: &Pool, at: usize) -> ClusterNode {
    let name = text!("{}/{at}", pool.name);
    let mut labels = map! { "kubernetes.io/hostname" => &name, "kubernetes.io/os" => "linux" };
    labels.merge(&pool.labels.0);
    ClusterNode::from_object(&map! {
        "metadata" => map! { "name" => name, "labels" => labels },
        "spec" => map! { "taints" => &pool.taints.0 },
        "status" => map! { "allocatable" => &pool.allocatable.0 },
    })
}
