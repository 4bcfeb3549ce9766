//! The filters that depend on other Pods: host ports, affinity, anti-affinity and spread. Each is a count of
//! certain Pods in every domain of a topology, and a test of that count.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::fleet::{Exclusion, NodeFilter, Topology};
use super::ledger::Ledger;
use super::limit::PodFilter;
use super::residents::Seated;
use super::workload::{PodSet, Workload};
use crate::cluster::selector::{self, clash};
use crate::yaml::{Node, map};

enum CountTest {
    Empty,
    /// The first Pod of a group that seeks its own kind may go anywhere.
    Occupied {
        may_be_first: bool,
    },
    /// The count may be this far above the lowest.
    Level {
        slack: i64,
        has_enough_domains: bool,
    },
}

struct DomainCounts {
    constraint: PodFilter,
    test: CountTest,
    topology: Rc<Topology>,
    /// Whether the Pods of each Pod set count.
    counted: Vec<bool>,
    /// The nodes whose Pods count, if not all.
    scope: Option<Vec<bool>>,
    /// The residents that count, in order.
    residents: Vec<usize>,
    counts: Vec<u32>,
    total: u32,
    /// How many domains in scope have each count. Only a spread has this.
    levels: BTreeMap<u32, u32>,
}

/// The checks that each Pod set of one job must pass.
#[derive(Default)]
pub struct Neighbours(Vec<Vec<DomainCounts>>);

impl DomainCounts {
    fn new(constraint: PodFilter, test: CountTest, topology: Rc<Topology>, counted: Vec<bool>) -> Self {
        let counts = vec![0; topology.members.len()];
        Self {
            constraint,
            test,
            topology,
            counted,
            scope: None,
            residents: Vec::new(),
            counts,
            total: 0,
            levels: BTreeMap::new(),
        }
    }

    fn with(mut self, seated: impl IntoIterator<Item = Seated>) -> Self {
        for Seated { resident, node } in seated {
            self.residents.push(resident);
            self.count(node, 1);
        }
        // They come as a few sorted runs, which this sort merges in linear time.
        self.residents.sort();
        self
    }

    fn count(&mut self, node: usize, change: i32) {
        if self.scope.as_ref().is_some_and(|scope| !scope[node]) {
            return;
        }
        let Some(domain) = self.topology.domain(node) else { return };
        let before = self.counts[domain];
        self.counts[domain] = before.saturating_add_signed(change);
        self.total = self.total.saturating_add_signed(change);
        if let Some(domains) = self.levels.remove(&before) {
            self.levels.extend((domains > 1).then_some((before, domains - 1)));
            *self.levels.entry(self.counts[domain]).or_default() += 1;
        }
    }

    fn count_at(&self, node: usize) -> Option<u32> {
        self.topology.domain(node).map(|domain| self.counts[domain])
    }
}

impl Neighbours {
    /// In an `ideal` cluster, the Pods of others that a job seeks are wherever it needs them.
    pub fn new(workload: &Workload, node_filters: &[Rc<NodeFilter>], ledger: &mut Ledger, ideal: bool) -> Self {
        let mut census =
            Census { namespace: workload.job.namespace_or_default(), pod_sets: &workload.pod_sets, ledger };
        let checks = |(pod_set, node_filter): (&PodSet, &Rc<NodeFilter>)| {
            let mut checks = census.repulsions(pod_set);
            checks.extend(census.attractions(pod_set, ideal));
            checks.extend(
                pod_set.spread.items().iter().map(|constraint| census.spread(pod_set, node_filter, constraint)),
            );
            checks
        };
        Self(workload.pod_sets.iter().zip(node_filters).map(checks).collect())
    }

    pub fn has_filters(&self, pod_set: usize) -> bool {
        !self.0[pod_set].is_empty()
    }

    /// Whether Pods that are there already keep this Pod set off some node.
    pub fn has_closed_nodes(&self, pod_set: usize) -> bool {
        self.0[pod_set].iter().any(|check| matches!(check.test, CountTest::Empty) && check.total > 0)
    }

    /// The most nodes that one Pod of the job can close to this Pod set. Affinity and spread have no such bound.
    pub fn most_closed_by_a_pod(&self, pod_set: usize) -> Option<usize> {
        let closed =
            |check: &DomainCounts| matches!(check.test, CountTest::Empty).then_some(check.topology.largest_domain);
        // Every domain holds the Pod's own node, which counts once.
        self.0[pod_set].iter().try_fold(1, |nodes, check| Some(nodes + closed(check)?.saturating_sub(1)))
    }

    /// Notes that a Pod of this Pod set came to the node, or left it.
    pub fn count(&mut self, pod_set: usize, node: usize, change: i32) {
        self.0.iter_mut().flatten().filter(|check| check.counted[pod_set]).for_each(|check| check.count(node, change));
    }

    /// Notes that a resident left its node, or came back.
    pub fn count_resident(&mut self, Seated { resident, node }: Seated, change: i32) {
        for check in self.0.iter_mut().flatten() {
            let first = check.residents.partition_point(|&it| it < resident);
            for _ in 0..check.residents[first..].partition_point(|&it| it == resident) {
                check.count(node, change);
            }
        }
    }

    /// The filter that keeps a Pod of this Pod set off the node for now.
    pub fn objection(&self, pod_set: usize, node: usize) -> Option<PodFilter> {
        let checks = &self.0[pod_set];
        let has_no_member = || checks.iter().all(|check| check.constraint != PodFilter::Affinity || check.total == 0);
        let passes = |check: &&DomainCounts| match (&check.test, check.count_at(node)) {
            (CountTest::Empty, count) => count.unwrap_or(0) == 0,
            (_, None) => false,
            (CountTest::Occupied { may_be_first }, Some(count)) => count > 0 || *may_be_first && has_no_member(),
            (CountTest::Level { slack, has_enough_domains }, Some(count)) => {
                let lowest = if *has_enough_domains { check.levels.keys().next().copied().unwrap_or(0) } else { 0 };
                i64::from(count) - i64::from(lowest) <= *slack
            }
        };
        checks.iter().find(|check| !passes(check)).map(|check| check.constraint)
    }

    /// The most Pods of this Pod set that the node can still take, as far as no later Pod can change that.
    pub fn ceiling(&self, pod_set: usize, node: usize) -> i64 {
        let exclusive = self.0[pod_set].iter().filter(|check| matches!(check.test, CountTest::Empty));
        let ceiling = |check: &DomainCounts| match check.count_at(node) {
            Some(0) if check.counted[pod_set] => 1,
            Some(1..) => 0,
            _ => i64::MAX,
        };
        exclusive.map(ceiling).min().unwrap_or(i64::MAX)
    }

    /// The coarsest topology across which the Pod set must spread.
    pub fn spread_over(&self, pod_set: usize) -> Option<&Topology> {
        let spreads = self.0[pod_set].iter().filter(|check| check.constraint == PodFilter::Spread);
        spreads.map(|check| &*check.topology).min_by_key(|topology| topology.members.len())
    }

    /// The finest topology in which the Pod set seeks Pods of its own job.
    pub fn gathers_in(&self, pod_set: usize) -> Option<&Rc<Topology>> {
        let own = self.0[pod_set]
            .iter()
            .filter(|check| check.constraint == PodFilter::Affinity && check.counted.contains(&true));
        own.map(|check| &check.topology).max_by_key(|topology| topology.members.len())
    }
}

/// Counts the Pods that are on the cluster before the job.
struct Census<'s, 'a> {
    namespace: &'s str,
    pod_sets: &'s [PodSet<'s>],
    ledger: &'s mut Ledger<'a>,
}

impl Census<'_, '_> {
    fn picks_own(&self, terms: &[Node], pod_set: &PodSet) -> bool {
        terms.iter().all(|term| self.ledger.residents.picks(term, self.namespace, self.namespace, &pod_set.labels))
    }

    /// Which Pod sets all of the terms pick, and the residents that they pick.
    fn picked(&mut self, terms: &[Node]) -> (Vec<bool>, Vec<Seated>) {
        let own = self.pod_sets.iter().map(|pod_set| self.picks_own(terms, pod_set)).collect();
        (own, self.ledger.residents.picked(terms, self.namespace).map(|(seated, _)| seated).collect())
    }

    fn repulsions(&mut self, pod_set: &PodSet) -> Vec<DomainCounts> {
        let mut checks = Vec::new();
        if !pod_set.host_ports.is_empty() {
            let counted = self.pod_sets.iter().map(|other| clash(&pod_set.host_ports, &other.host_ports)).collect();
            let check =
                DomainCounts::new(PodFilter::HostPort, CountTest::Empty, self.ledger.fleet.by_name.clone(), counted);
            checks.push(check.with(self.ledger.residents.holding(&pod_set.host_ports)));
        }
        if !pod_set.spec["nodeName"].is_empty() {
            return checks;
        }
        // Each topology key gets the Pod sets, and the nodes of residents, that repel it or that it repels.
        let mut foes = BTreeMap::<&str, (Vec<bool>, Vec<Seated>)>::new();
        let none = || (vec![false; self.pod_sets.len()], Vec::new());
        for (key, nodes) in self.ledger.residents.repelling(self.namespace, &pod_set.labels) {
            foes.entry(key).or_insert_with(none).1.extend(nodes);
        }
        for (at, other) in self.pod_sets.iter().enumerate() {
            for term in other.anti_affinity.items().chunks(1).filter(|term| self.picks_own(term, pod_set)) {
                foes.entry(term[0]["topologyKey"].str()).or_insert_with(none).0[at] = true;
            }
        }
        for term in pod_set.anti_affinity.items() {
            let (own, nodes) = self.picked(std::slice::from_ref(term));
            let known = foes.entry(term["topologyKey"].str()).or_insert((own.clone(), Vec::new()));
            known.0.iter_mut().zip(own).for_each(|(counts, is_picked)| *counts |= is_picked);
            known.1.extend(nodes);
        }
        for (key, (counted, nodes)) in foes {
            checks.push(
                DomainCounts::new(PodFilter::AntiAffinity, CountTest::Empty, self.ledger.fleet.topology(key), counted)
                    .with(nodes),
            );
        }
        checks
    }

    /// A Pod counts for the scheduler only if every one of the terms picks it.
    fn attractions(&mut self, pod_set: &PodSet, ideal: bool) -> Vec<DomainCounts> {
        let terms = pod_set.affinity.items();
        if terms.is_empty() {
            return Vec::new();
        }
        let (counted, nodes) = self.picked(terms);
        if ideal && !counted.contains(&true) {
            return Vec::new();
        }
        let may_be_first = self.picks_own(terms, pod_set);
        let check = |term: &Node| {
            let topology = self.ledger.fleet.topology(term["topologyKey"].str());
            DomainCounts::new(PodFilter::Affinity, CountTest::Occupied { may_be_first }, topology, counted.clone())
                .with(nodes.iter().copied())
        };
        terms.iter().map(check).collect()
    }

    fn spread(&mut self, pod_set: &PodSet, node_filter: &NodeFilter, constraint: &Node) -> DomainCounts {
        let fleet = &mut self.ledger.fleet;
        let needed: Vec<_> = pod_set.spread.items().iter().map(|it| fleet.topology(it["topologyKey"].str())).collect();
        let heeds_selector = constraint["nodeAffinityPolicy"].str() != "Ignore";
        let heeds_taints = constraint["nodeTaintsPolicy"].str() == "Honor";
        let in_scope = |node: usize| {
            let is_left_out = heeds_selector && node_filter.exclusions[node] == Some(Exclusion::Unselected)
                || heeds_taints && node_filter.tainted[node];
            !is_left_out && needed.iter().all(|topology| topology.domains[node].is_some())
        };
        let scope: Vec<_> = (0..fleet.nodes.len()).map(in_scope).collect();
        let topology = fleet.topology(constraint["topologyKey"].str());
        let mut is_open = vec![false; topology.members.len()];
        for domain in (0..scope.len()).filter(|&node| scope[node]).filter_map(|node| topology.domain(node)) {
            is_open[domain] = true;
        }
        let domains = is_open.iter().filter(|&&is_open| is_open).count() as u32;

        // The scheduler counts no Pod for a selector that requires nothing.
        let written = &constraint["labelSelector"];
        let picking = if written["matchLabels"].is_empty() && written["matchExpressions"].is_empty() {
            &Node::NULL
        } else {
            written
        };
        let test = CountTest::Level {
            slack: constraint["maxSkew"]
                .as_int()
                .unwrap_or(1)
                .saturating_sub(selector::selects(written, &pod_set.labels).into()),
            has_enough_domains: i64::from(domains) >= constraint["minDomains"].as_int().unwrap_or(1),
        };
        let counted = self.pod_sets.iter().map(|other| selector::selects(picking, &other.labels)).collect();
        let term = [map! { "labelSelector" => picking }];
        let peers = self.ledger.residents.picked(&term, self.namespace).filter(|(_, peer)| !peer.terminating);
        let levels = BTreeMap::from([(0, domains)]);
        DomainCounts { scope: Some(scope), levels, ..DomainCounts::new(PodFilter::Spread, test, topology, counted) }
            .with(peers.map(|(seated, _)| seated))
    }
}
