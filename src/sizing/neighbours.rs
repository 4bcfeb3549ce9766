//! The filters that depend on other Pods: host ports, affinity, anti-affinity and spread. Each is a count of
//! certain Pods in every domain of a topology, and a test of that count.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::fleet::{Bar, Screen, Topology};
use super::ledger::Ledger;
use super::workload::{Shape, Workload};
use crate::rules::cluster::selector::{self, clash};
use crate::yaml::Node;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filter {
    HostPort,
    AntiAffinity,
    Affinity,
    Spread,
}

enum Test {
    Empty,
    /// The first Pod of a group that seeks its own kind may go anywhere.
    Occupied {
        may_found: bool,
    },
    /// The count may be this far above the lowest.
    Level {
        slack: i64,
        has_enough_domains: bool,
    },
}

struct Tally {
    filter: Filter,
    test: Test,
    topology: Rc<Topology>,
    /// For each shape, whether its Pods count.
    counted: Vec<bool>,
    /// The nodes whose Pods count, if not all.
    scope: Option<Vec<bool>>,
    counts: Vec<u32>,
    total: u32,
    /// For a spread: how many domains in scope have each count.
    levels: BTreeMap<u32, u32>,
}

/// The tallies that each shape of one job must pass.
pub struct Neighbours(Vec<Vec<Tally>>);

impl Tally {
    fn new(filter: Filter, test: Test, topology: Rc<Topology>, counted: Vec<bool>) -> Self {
        let counts = vec![0; topology.members.len()];
        Self { filter, test, topology, counted, scope: None, counts, total: 0, levels: BTreeMap::new() }
    }

    fn with(mut self, nodes: impl IntoIterator<Item = usize>) -> Self {
        nodes.into_iter().for_each(|node| self.count(node, 1));
        self
    }

    fn count(&mut self, node: usize, change: i32) {
        let in_scope = self.scope.as_ref().is_none_or(|scope| scope[node]);
        let Some(domain) = self.topology.domain(node).filter(|_| in_scope) else { return };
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
    pub fn new(workload: &Workload, screens: &[Rc<Screen>], ledger: &mut Ledger, ideal: bool) -> Self {
        let mut survey = Survey { namespace: workload.job.namespace_or_default(), shapes: &workload.shapes, ledger };
        let tallies = |(shape, screen): (&Shape, &Rc<Screen>)| {
            let mut tallies = survey.repulsions(shape);
            tallies.extend(survey.attractions(shape, ideal));
            tallies.extend(shape.spread.items().iter().map(|constraint| survey.spread(shape, screen, constraint)));
            tallies
        };
        Self(workload.shapes.iter().zip(screens).map(tallies).collect())
    }

    pub fn constrain(&self, shape: usize) -> bool {
        !self.0[shape].is_empty()
    }

    /// Notes that a Pod of this shape came to the node, or left it.
    pub fn count(&mut self, shape: usize, node: usize, change: i32) {
        self.0.iter_mut().flatten().filter(|tally| tally.counted[shape]).for_each(|tally| tally.count(node, change));
    }

    /// The filter that keeps a Pod of this shape off the node for now.
    pub fn objection(&self, shape: usize, node: usize) -> Option<Filter> {
        let tallies = &self.0[shape];
        let is_unfounded = || tallies.iter().all(|tally| tally.filter != Filter::Affinity || tally.total == 0);
        let passes = |tally: &&Tally| match (&tally.test, tally.count_at(node)) {
            (Test::Empty, count) => count.unwrap_or(0) == 0,
            (_, None) => false,
            (Test::Occupied { may_found }, Some(count)) => count > 0 || *may_found && is_unfounded(),
            (Test::Level { slack, has_enough_domains }, Some(count)) => {
                let lowest = tally.levels.keys().next().filter(|_| *has_enough_domains).copied().unwrap_or(0);
                i64::from(count) - i64::from(lowest) <= *slack
            }
        };
        tallies.iter().find(|tally| !passes(tally)).map(|tally| tally.filter)
    }

    /// The most Pods of this shape that the node can still take, as far as no later Pod can change that.
    pub fn ceiling(&self, shape: usize, node: usize) -> i64 {
        let exclusive = self.0[shape].iter().filter(|tally| matches!(tally.test, Test::Empty));
        let ceiling = |tally: &Tally| match tally.count_at(node) {
            Some(0) if tally.counted[shape] => 1,
            Some(1..) => 0,
            _ => i64::MAX,
        };
        exclusive.map(ceiling).min().unwrap_or(i64::MAX)
    }

    /// The coarsest topology across which the shape must spread.
    pub fn spread_over(&self, shape: usize) -> Option<&Topology> {
        let spreads = self.0[shape].iter().filter(|tally| tally.filter == Filter::Spread);
        spreads.map(|tally| &*tally.topology).min_by_key(|topology| topology.members.len())
    }

    /// The finest topology in which the shape seeks Pods of its own job.
    pub fn gathers_in(&self, shape: usize) -> Option<&Rc<Topology>> {
        let own =
            self.0[shape].iter().filter(|tally| tally.filter == Filter::Affinity && tally.counted.contains(&true));
        own.map(|tally| &tally.topology).max_by_key(|topology| topology.members.len())
    }
}

/// Counts the Pods that are on the cluster before the job.
struct Survey<'s, 'a> {
    namespace: &'s str,
    shapes: &'s [Shape<'s>],
    ledger: &'s mut Ledger<'a>,
}

impl Survey<'_, '_> {
    fn picks_own(&self, terms: &[Node], shape: &Shape) -> bool {
        terms.iter().all(|term| self.ledger.residents.picks(term, self.namespace, self.namespace, &shape.labels))
    }

    /// Which shapes all of the terms pick, and the node of each resident that they pick.
    fn picked(&mut self, terms: &[Node]) -> (Vec<bool>, Vec<usize>) {
        let own = self.shapes.iter().map(|shape| self.picks_own(terms, shape)).collect();
        let residents = &mut self.ledger.residents;
        let likely = terms.first().map(|term| residents.selected(&term["labelSelector"])).unwrap_or_default();
        let picked = likely.into_iter().map(|at| &residents.all[at]).filter(|resident| {
            terms.iter().all(|term| residents.picks(term, self.namespace, resident.namespace, resident.labels))
        });
        (own, picked.filter_map(|resident| resident.node).collect())
    }

    fn repulsions(&mut self, shape: &Shape) -> Vec<Tally> {
        let mut tallies = Vec::new();
        if !shape.host_ports.is_empty() {
            let counted = self.shapes.iter().map(|other| clash(&shape.host_ports, &other.host_ports)).collect();
            let tally = Tally::new(Filter::HostPort, Test::Empty, self.ledger.fleet.by_name.clone(), counted);
            tallies.push(tally.with(self.ledger.residents.holding(&shape.host_ports)));
        }
        if !shape.spec["nodeName"].is_empty() {
            return tallies;
        }
        // By topology key: the shapes, and the nodes of residents, that repel it or that it repels.
        let mut foes = BTreeMap::<&str, (Vec<bool>, Vec<usize>)>::new();
        let none = || (vec![false; self.shapes.len()], Vec::new());
        for (key, node) in self.ledger.residents.repelling(self.namespace, &shape.labels) {
            foes.entry(key).or_insert_with(none).1.push(node);
        }
        for (at, other) in self.shapes.iter().enumerate() {
            for term in other.anti_affinity.items().chunks(1).filter(|term| self.picks_own(term, shape)) {
                foes.entry(term[0]["topologyKey"].str()).or_insert_with(none).0[at] = true;
            }
        }
        for term in shape.anti_affinity.items() {
            let (own, nodes) = self.picked(std::slice::from_ref(term));
            let known = foes.entry(term["topologyKey"].str()).or_insert((own.clone(), Vec::new()));
            known.0.iter_mut().zip(own).for_each(|(counts, is_picked)| *counts |= is_picked);
            known.1.extend(nodes);
        }
        for (key, (counted, nodes)) in foes {
            tallies.push(
                Tally::new(Filter::AntiAffinity, Test::Empty, self.ledger.fleet.topology(key), counted).with(nodes),
            );
        }
        tallies
    }

    /// A Pod counts for the scheduler only if every one of the terms picks it.
    fn attractions(&mut self, shape: &Shape, ideal: bool) -> Vec<Tally> {
        let terms = shape.affinity.items();
        let (counted, nodes) = self.picked(terms);
        if ideal && !counted.contains(&true) {
            return Vec::new();
        }
        let may_found = self.picks_own(terms, shape);
        let tally = |term: &Node| {
            let topology = self.ledger.fleet.topology(term["topologyKey"].str());
            Tally::new(Filter::Affinity, Test::Occupied { may_found }, topology, counted.clone())
                .with(nodes.iter().copied())
        };
        terms.iter().map(tally).collect()
    }

    fn spread(&mut self, shape: &Shape, screen: &Screen, constraint: &Node) -> Tally {
        let fleet = &mut self.ledger.fleet;
        let needed: Vec<_> = shape.spread.items().iter().map(|it| fleet.topology(it["topologyKey"].str())).collect();
        let heeds_selector = constraint["nodeAffinityPolicy"].str() != "Ignore";
        let heeds_taints = constraint["nodeTaintsPolicy"].str() == "Honor";
        let in_scope = |node: usize| {
            let is_left_out =
                heeds_selector && screen.bars[node] == Some(Bar::Unselected) || heeds_taints && screen.tainted[node];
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
        let test = Test::Level {
            slack: constraint["maxSkew"]
                .as_int()
                .unwrap_or(1)
                .saturating_sub(selector::selects(written, &shape.labels).into()),
            has_enough_domains: i64::from(domains) >= constraint["minDomains"].as_int().unwrap_or(1),
        };
        let counted = self.shapes.iter().map(|other| selector::selects(picking, &other.labels)).collect();
        let residents = &mut self.ledger.residents;
        let peers = residents.selected(picking).into_iter().map(|at| &residents.all[at]);
        let peers = peers.filter(|peer| peer.namespace == self.namespace && !peer.terminating);
        let levels = BTreeMap::from([(0, domains)]);
        Tally { scope: Some(scope), levels, ..Tally::new(Filter::Spread, test, topology, counted) }
            .with(peers.filter_map(|peer| peer.node))
    }
}
