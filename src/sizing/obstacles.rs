//! Saying why the next Pod has no node.

use std::collections::BTreeMap;

use super::bit_set::BitSet;
use super::fleet::{self, Exclusion};
use super::ledger::{self, Column, POD_SLOTS};
use super::limit::{Obstacle, PodFilter, Shortfall};
use super::mismatch;
use super::packing::Packer;
use super::workload::Workload;
use crate::base::words;
use crate::cluster::selector;
use crate::k8s::resources::is_gpu;

/// The first obstacle of a node that does not suit the Pod.
const UNSUITED: Obstacle = Obstacle::Excluded(Exclusion::Unselected);

/// The nodes that one Pod set selects, sorted by what keeps its next Pod off them.
struct NodeSurvey<'s, 'p, 'a> {
    packer: &'s Packer<'p, 'a>,
    workload: &'s Workload<'s>,
    pod_set: usize,
    nodes: BTreeMap<Obstacle, BitSet>,
}

/// `pod_set` is the one that the packer's last attempt left short.
pub fn shortfall(packer: &Packer, workload: &Workload, pod_set: usize) -> Shortfall {
    let survey = NodeSurvey { packer, workload, pod_set, nodes: by_obstacle(packer, pod_set) };
    let mut suited = BitSet::new(packer.ledger.fleet.nodes.len());
    survey.nodes.range(..UNSUITED).for_each(|(_, nodes)| suited.insert_all(nodes));
    let (summary, remedy) =
        if suited.is_empty() { survey.why_none_suits() } else { (survey.why_full(&suited), survey.toleration()) };
    let role = workload.pod_sets[pod_set].role;
    let is_homeless = !packer.placed.iter().any(|&(other, _)| workload.pod_sets[other].role == role);
    Shortfall { role, placed: packer.placed.len() as u32, is_homeless, summary, remedy }
}

fn by_obstacle(packer: &Packer, pod_set: usize) -> BTreeMap<Obstacle, BitSet> {
    let groups = packer.group_nodes(&packer.ledger.memos.obstacles, pod_set, |node| obstacle(packer, pod_set, node));
    let mut nodes = groups.members.clone();
    // What other Pods object to differs from job to job, so the memo cannot have it.
    if packer.neighbours.has_filters(pod_set)
        && let Some(roomy) = nodes.remove(&Obstacle::Claims)
    {
        for node in roomy.iter() {
            let obstacle = packer.neighbours.objection(pod_set, node).map_or(Obstacle::Claims, Obstacle::Neighbour);
            nodes.entry(obstacle).or_insert_with(|| BitSet::new(packer.ledger.fleet.nodes.len())).insert(node);
        }
    }
    nodes
}

/// Other Pods aside. `None` if the Pod set does not select the node.
fn obstacle(packer: &Packer, pod_set: usize, node: usize) -> Option<Obstacle> {
    let (ledger, demand) = (&packer.ledger, &packer.demands[pod_set]);
    let exclusion = packer.node_filters[pod_set].exclusions[node];
    if exclusion == Some(Exclusion::Unselected) {
        return None;
    }
    let small = demand.iter().find(|&&(column, amount)| ledger.columns[column].allocatable[node] < amount);
    (small.map(|&(column, _)| Obstacle::Small(column)))
        .or_else(|| ledger.devices.unservable_request(&packer.device_demands[pod_set], node).map(Obstacle::Unequipped))
        .or(exclusion.map(Obstacle::Excluded))
        .or_else(|| ledger.shortage(demand, node).map(Obstacle::Full))
        .or(Some(Obstacle::Claims))
}

impl NodeSurvey<'_, '_, '_> {
    fn columns(&self) -> &[Column] {
        &self.packer.ledger.columns
    }

    fn why_full(&self, suited: &BitSet) -> String {
        let flavors = &self.packer.node_filters[self.pod_set].placement.flavors;
        let place =
            if flavors.is_empty() { String::new() } else { format!(" in flavor `{}`", flavors.join("` and `")) };
        let (subject, has) = match suited.len() {
            1 => (format!("the one node that suits it{place}"), "has"),
            nodes => (format!("the {nodes} nodes that suit it{place}"), "have"),
        };
        let is_accelerator =
            |it: &Obstacle| matches!(it, Obstacle::Full(column) if self.columns()[*column].is_accelerator);
        let lacks_accelerators = self.nodes.keys().any(is_accelerator);
        let others: Vec<_> = self.nodes.range(..UNSUITED).filter(|(obstacle, _)| !is_accelerator(obstacle)).collect();
        let counted =
            |&(obstacle, nodes): &(&Obstacle, &BitSet)| format!("{} {}", nodes.len(), self.predicate(*obstacle, nodes));
        let mut clauses = match others.as_slice() {
            [] => vec![format!("{subject} {has} {}", self.accelerators(suited))],
            _ if lacks_accelerators => {
                let rest = words::series(others.iter().map(counted), "and");
                vec![format!("{subject} {has} {}, but {rest}", self.accelerators(suited))]
            }
            [(only, nodes)] => vec![format!("{subject} {}", self.predicate(**only, nodes))],
            _ => vec![format!("of {subject}, {}", words::series(others.iter().map(counted), "and"))],
        };
        if lacks_accelerators || self.nodes.contains_key(&Obstacle::Claims) {
            clauses.extend(self.packer.ledger.holdings.describe(suited));
        }
        clauses.extend(self.excluded("more "));
        clauses.join("; ")
    }

    /// Reads like `12 of 32 GPUs free, 3 of them stranded in lots too small for a Pod`.
    fn accelerators(&self, suited: &BitSet) -> String {
        let Some(&(at, each)) = self.packer.demands[self.pod_set].first() else { return String::new() };
        let column = &self.columns()[at];
        let (mut total, mut free, mut stranded) = (0_i64, 0_i64, 0_i64);
        suited.iter().for_each(|node| {
            let left = column.free[node].max(0);
            total = total.saturating_add(column.allocatable[node]);
            free = free.saturating_add(left);
            stranded = stranded.saturating_add(if left < each { left } else { 0 });
        });
        // What the job's own Pods have taken in this attempt counts as free.
        let own = self.packer.placed.iter().filter(|(_, node)| suited.contains(*node));
        let taken = own.flat_map(|(pod_set, _)| &self.packer.demands[*pod_set]).filter(|(column, _)| *column == at);
        let free = taken.fold(free, |free, (_, amount)| free.saturating_add(*amount));
        let all = devices(total, &column.name);
        let amount = if free == total { format!("{all} in all") } else { format!("{free} of {all} free") };
        if stranded == 0 {
            amount
        } else {
            format!("{amount}, {stranded} of them stranded in lots too small for a Pod")
        }
    }

    fn predicate(&self, obstacle: Obstacle, nodes: &BitSet) -> String {
        let (is, has, s) = if nodes.len() == 1 { ("is", "has", "s") } else { ("are", "have", "") };
        match obstacle {
            Obstacle::Full(column) if self.columns()[column].name == POD_SLOTS => format!("run{s} out of Pod slots"),
            Obstacle::Full(column) => format!("run{s} out of `{}`", self.columns()[column].name),
            Obstacle::Neighbour(PodFilter::HostPort) => format!("{has} its host port taken"),
            Obstacle::Neighbour(PodFilter::AntiAffinity) => format!("{is} ruled out by anti-affinity"),
            Obstacle::Neighbour(PodFilter::Affinity) => format!("{is} ruled out by Pod affinity"),
            Obstacle::Neighbour(PodFilter::Spread) => format!("{is} ruled out by topology spread"),
            Obstacle::Excluded(Exclusion::Cordoned) => format!("{is} cordoned"),
            Obstacle::Excluded(Exclusion::NotReady) => format!("{is} not ready"),
            Obstacle::Excluded(_) => format!("{has} the taint `{}`", self.taint().unwrap_or_default()),
            Obstacle::Claims | Obstacle::Small(_) | Obstacle::Unequipped(_) => {
                let demand = &self.packer.device_demands[self.pod_set];
                format!("{has} {}", self.packer.ledger.devices.describe_shortage(demand, nodes))
            }
        }
    }

    /// The nodes that are selected and large enough, and that the Pod may not use.
    fn excluded(&self, adjective: &str) -> Vec<String> {
        let range = Obstacle::Excluded(Exclusion::Tainted)..=Obstacle::Excluded(Exclusion::NotReady);
        let clause = |(&obstacle, nodes): (&Obstacle, &BitSet)| {
            format!("{} {}", words::count(nodes.len(), &format!("{adjective}node")), self.predicate(obstacle, nodes))
        };
        self.nodes.range(range).map(clause).collect()
    }

    fn taint(&self) -> Option<String> {
        let node =
            &self.packer.ledger.fleet.nodes[self.nodes.get(&Obstacle::Excluded(Exclusion::Tainted))?.iter().next()?];
        let mut taints =
            selector::untolerated(&node.taints, &self.packer.node_filters[self.pod_set].placement.tolerations);
        taints.find(|taint| !fleet::is_passing(taint)).map(fleet::describe)
    }

    fn toleration(&self) -> Option<String> {
        self.taint().map(|taint| format!("tolerate the taint `{taint}`"))
    }

    fn why_none_suits(&self) -> (String, Option<String>) {
        let excluded = self.excluded("");
        if !excluded.is_empty() {
            return (
                format!("of the nodes that are large enough, {}", words::series(excluded, "and")),
                self.toleration(),
            );
        }
        let (fleet, filter) = (&self.packer.ledger.fleet, &self.packer.node_filters[self.pod_set]);
        let is_narrowed = filter.exclusions.contains(&Some(Exclusion::Unselected));
        let among = if is_narrowed { "node that it selects" } else { "node" };
        // The nodes that got furthest through the checks say most.
        match self.nodes.iter().next_back() {
            Some((&Obstacle::Small(column), nodes)) => {
                let Column { name, allocatable, .. } = &self.columns()[column];
                let most = ledger::quantity(name, nodes.iter().map(|node| allocatable[node]).max().unwrap_or(0));
                let asked = self.workload.pod_sets[self.pod_set].requests.get(name).unwrap_or_default();
                if most.is_zero() {
                    return (format!("no {among} offers `{name}`"), Some(mismatch::of_resource(name, &fleet.nodes)));
                }
                let summary = format!("it asks for {asked} `{name}`, and no {among} offers more than {most}");
                (summary, Some(format!("lower `{name}` from {asked} to {most}")))
            }
            Some((&Obstacle::Unequipped(request), _)) => {
                let class = self.packer.device_demands[self.pod_set].class_of(request);
                let remedy = "compare the claim's count and selectors with `kubectl get resourceslices -o yaml`";
                (format!("no {among} has enough devices of class `{class}` that match its claim"), Some(remedy.into()))
            }
            _ if fleet.nodes.is_empty() => ("the cluster has no node".into(), None),
            _ => filter.mismatch.get_or_init(|| mismatch::of_placement(&filter.placement, &fleet.nodes)).clone(),
        }
    }
}

/// `2 GPUs`, or `4 google.com/tpu`.
pub fn devices(units: i64, resource: &str) -> String {
    if is_gpu(resource) { words::count(units, "GPU") } else { format!("{units} {resource}") }
}
