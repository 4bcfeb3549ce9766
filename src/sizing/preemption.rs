//! kube-scheduler's preemption. For each Pod that has no node, it finds the Pods of lower priority that would have to
//! leave each node, and takes the node whose loss is least.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use jiff::Timestamp;

use super::ledger::{Demand, Ledger};
use super::packing::Packer;
use super::residents::Seated;
use crate::cluster::{ClusterPod, Inventory, Resource, selector};
use crate::k8s::resource::References;

/// The scheduler stops looking once it has found victims on a tenth of the nodes, and on at least this many.
const LEAST_SAMPLE: usize = 100;

/// A Pod of the snapshot that holds a node.
struct Tenant {
    pod: usize,
    priority: i64,
    started: Timestamp,
    demand: Demand,
    /// The PodDisruptionBudgets that cover it.
    budgets: Vec<usize>,
}

pub struct Tenants<'a> {
    pods: &'a [ClusterPod],
    /// The Pods of each node, in the order in which the scheduler spares them.
    by_node: Vec<Vec<Tenant>>,
    /// How many more Pods each PodDisruptionBudget lets go.
    allowed: Vec<i64>,
}

/// What a node would lose, in the order in which the scheduler weighs it. The least is chosen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Loss {
    broken_budgets: usize,
    highest_priority: i64,
    /// Each priority is raised to be positive, so that one more victim always weighs more.
    priorities: i64,
    victims: usize,
    /// The start of the oldest victim of the highest priority.
    started: Reverse<Timestamp>,
}

/// The victims on one node, each with whether it ties with a Pod of another job that is spared.
type NodeVictims = Rc<[(usize, bool)]>;

/// What a node would lose for a Pod of one sort, and the state of the node for which that holds.
struct RememberedLoss {
    free: Vec<i64>,
    moves: usize,
    choice: Option<(Loss, NodeVictims)>,
}

/// The losses by node, for each of the latest sizes and priorities of Pods. Few nodes change from one job to the next.
#[derive(Default)]
pub struct LossMemory(Vec<(Demand, i64, BTreeMap<usize, RememberedLoss>)>);

/// The outcome of preemption for one job.
#[derive(Default)]
pub struct Preempted {
    /// Positions in the snapshot, each with whether chance decides it.
    pub pods: Vec<(usize, bool)>,
    pub places_all: bool,
}

struct Preemptor<'r, 'p, 'a> {
    packer: &'r mut Packer<'p, 'a>,
    tenants: &'r Tenants<'a>,
    /// The Pods that have been chosen as victims so far.
    gone: HashSet<usize>,
    /// The nodes of those.
    lost_on: HashSet<usize>,
    memory: &'r mut LossMemory,
}

impl<'a> Tenants<'a> {
    /// A Pod whose priority the snapshot does not show gets the lowest.
    pub fn new(pods: &'a [ClusterPod], ledger: &Ledger, inventory: &Inventory) -> Self {
        let budgets: Vec<_> = inventory.all(Resource::DISRUPTION_BUDGET);
        let (mut by_node, lowest): (Vec<Vec<_>>, _) = (Vec::new(), inventory.lowest_priority());
        by_node.resize_with(ledger.fleet.nodes.len(), Vec::new);
        for (at, pod) in pods.iter().enumerate() {
            let Some(node) = ledger.residents.all[at].node else { continue };
            let first = budgets.partition_point(|budget| budget.namespace_or_default() < pod.namespace.as_str());
            let local = (first..budgets.len()).take_while(|&it| budgets[it].namespace_or_default() == pod.namespace);
            let covers = |&it: &usize| {
                let selector = &budgets[it]["spec"]["selector"];
                !selector.is_empty() && selector::selects(selector, &pod.labels)
            };
            by_node[node].push(Tenant {
                pod: at,
                priority: pod.priority.map_or(lowest, i64::from),
                started: pod.started.unwrap_or(Timestamp::MAX),
                demand: ledger.demand(&pod.requests),
                budgets: local.filter(covers).collect(),
            });
        }
        by_node.iter_mut().for_each(|tenants| tenants.sort_by_key(|it| (Reverse(it.priority), it.started)));
        let allowed = budgets.iter().map(|it| it["status"]["disruptionsAllowed"].as_int().unwrap_or(i64::MAX));
        Self { pods, by_node, allowed: allowed.collect() }
    }

    /// Keeps later jobs from evicting these Pods, whose room has gone to another.
    pub fn retire(&mut self, victims: &[(usize, bool)], ledger: &Ledger) {
        for &(pod, _) in victims {
            if let Some(node) = ledger.residents.all[pod].node {
                self.by_node[node].retain(|tenant| tenant.pod != pod);
            }
        }
    }

    /// Goes on from the packer's last attempt at `counts`, which are by Pod set. The packer is of no use afterwards.
    /// `priorities` has that of each Pod set that may preempt.
    pub fn preempt(
        &self,
        packer: &mut Packer<'_, 'a>,
        memory: &mut LossMemory,
        counts: &[u32],
        priorities: &[Option<i64>],
    ) -> Preempted {
        let mut left = counts.to_vec();
        packer.unpinned().iter().for_each(|&(pod_set, _)| left[pod_set] = left[pod_set].saturating_sub(1));
        let mut order: Vec<_> = (0..counts.len()).collect();
        order.sort_by_key(|&pod_set| Reverse(priorities[pod_set]));
        let (mut preemptor, mut pods) =
            (Preemptor { packer, tenants: self, gone: HashSet::new(), lost_on: HashSet::new(), memory }, Vec::new());
        for pod_set in order {
            if let Some(priority) = priorities[pod_set] {
                pods.extend(preemptor.place(pod_set, priority, &mut left[pod_set]));
            }
        }
        for &(pod, _) in &pods {
            let ledger = &mut *preemptor.packer.ledger;
            if let Some(node) = ledger.residents.all[pod].node {
                ledger.take_on_trial(&ledger.demand(&self.pods[pod].requests), node, 1);
            }
        }
        Preempted { pods, places_all: left.iter().all(|&pods| pods == 0) }
    }
}

impl Preemptor<'_, '_, '_> {
    /// Places the Pods that are `left` of one Pod set, and gives their victims.
    fn place(&mut self, pod_set: usize, priority: i64, left: &mut u32) -> Vec<(usize, bool)> {
        let filter = self.packer.node_filters[pod_set].clone();
        if !self.gone.is_empty() {
            filter.open.iter().for_each(|&node| *left -= self.packer.put(pod_set, node, *left));
        }
        let sample = (filter.open.len() / 10).max(LEAST_SAMPLE);
        let (mut nodes, mut choices) = (filter.open.iter(), BTreeMap::new());
        let (mut picks, mut is_sampled) = (Vec::new(), false);
        while *left > 0 {
            while choices.len() <= sample {
                let Some(&node) = nodes.next() else { break };
                choices.extend(self.remembered_choice(pod_set, priority, node));
            }
            is_sampled |= choices.len() > sample;
            let Some(((loss, node), choice)) = choices.pop_first() else { break };
            // The job's own Pods may have changed what the filters say of the node.
            if self.packer.neighbours.has_filters(pod_set) {
                let fresh = self.choice(pod_set, priority, node);
                if fresh.as_ref().is_none_or(|(_, fresh)| *fresh != choice) {
                    choices.extend(fresh);
                    continue;
                }
            }
            for tenant in self.tenants.by_node[node].iter().filter(|it| choice.iter().any(|(pod, _)| *pod == it.pod)) {
                self.count(tenant, node, -1);
                self.gone.insert(tenant.pod);
            }
            let placed = self.packer.put(pod_set, node, *left);
            *left -= placed;
            choices.extend(self.choice(pod_set, priority, node));
            self.lost_on.insert(node);
            picks.push((loss, node, placed, choice));
        }

        // A pick is tied if a node that was left alone would have lost as little, and the later picks follow from it.
        let (mut victims, mut is_tied) = (Vec::new(), is_sampled);
        let last = picks.last().map(|&(loss, node, ..)| (loss, node, self.packer.room(pod_set, node)));
        for (loss, node, placed, choice) in picks {
            // Had an equal node with more room come first, this one would have been spared.
            let is_avoidable = last.is_some_and(|it| it.0 == loss && it.1 != node && it.2 >= i64::from(placed));
            let mut equals = choices.range((loss, 0)..=(loss, usize::MAX));
            is_tied = is_tied || equals.any(|(_, other)| self.jobs(other) != self.jobs(&choice));
            victims.extend(choice.iter().map(|&(pod, ties_on_node)| (pod, is_tied || is_avoidable || ties_on_node)));
        }
        victims
    }

    fn jobs(&self, choice: &NodeVictims) -> Vec<(&str, (&str, &str))> {
        choice.iter().map(|&(pod, _)| self.job(pod)).collect()
    }

    fn job(&self, pod: usize) -> (&str, (&str, &str)) {
        (&self.tenants.pods[pod].namespace, self.tenants.pods[pod].job())
    }

    fn remembered_choice(
        &mut self,
        pod_set: usize,
        priority: i64,
        node: usize,
    ) -> Option<((Loss, usize), NodeVictims)> {
        const MOST_SORTS: usize = 32;
        let Packer { ledger, demands, neighbours, device_demands, .. } = &*self.packer;
        if neighbours.has_filters(pod_set)
            || device_demands[pod_set].least_devices() > 0
            || self.lost_on.contains(&node)
        {
            return self.choice(pod_set, priority, node);
        }
        let (sorts, demand) = (&mut self.memory.0, &demands[pod_set]);
        if sorts.first().is_none_or(|(known, of, _)| (known, *of) != (demand, priority)) {
            let found = sorts.iter().position(|(known, of, _)| (known, *of) == (demand, priority));
            let sort = found.map_or_else(|| (demand.clone(), priority, BTreeMap::new()), |at| sorts.remove(at));
            sorts.insert(0, sort);
            sorts.truncate(MOST_SORTS);
        }
        let free = || demand.iter().map(|&(column, _)| ledger.columns[column].free[node]);
        let moves = ledger.moves[node];
        if let Some(known) = sorts[0].2.get(&node).filter(|it| it.moves == moves && free().eq(it.free.iter().copied()))
        {
            return known.choice.clone().map(|(loss, choice)| ((loss, node), choice));
        }
        let free = free().collect();
        let found = self.choice(pod_set, priority, node);
        let choice = found.clone().map(|((loss, _), choice)| (loss, choice));
        self.memory.0[0].2.insert(node, RememberedLoss { free, moves, choice });
        found
    }

    /// The scheduler takes every lower Pod off the node, and puts back those with which the new one still fits.
    fn choice(&mut self, pod_set: usize, priority: i64, node: usize) -> Option<((Loss, usize), NodeVictims)> {
        let tenants = &self.tenants.by_node[node];
        let lower = tenants[tenants.partition_point(|it| it.priority >= priority)..].iter();
        let is_there =
            |it: &&Tenant| self.packer.ledger.residents.all[it.pod].node.is_some() && !self.gone.contains(&it.pod);
        let mut spent = Vec::new();
        let breaks_budget = |it: &Tenant, spent: &mut Vec<usize>| {
            spent.extend(&it.budgets);
            let times = |budget: &usize| spent.iter().filter(|it| *it == budget).count() as i64;
            it.budgets.iter().any(|budget| times(budget) > self.tenants.allowed[*budget])
        };
        let mut lower: Vec<_> = lower.filter(is_there).map(|it| (breaks_budget(it, &mut spent), it)).collect();
        // Claimed devices stay taken in the scheduler's trial, since it cannot tell that a victim frees them.
        if lower.is_empty() || self.packer.ledger.devices.room(&self.packer.device_demands[pod_set], node) == 0 {
            return None;
        }
        lower.sort_by_key(|(breaks, _)| !breaks);
        lower.iter().for_each(|(_, tenant)| self.count(tenant, node, -1));
        let (could_fit, mut victims, mut spared) = (self.packer.passes_filters(pod_set, node), Vec::new(), Vec::new());
        for &(breaks, tenant) in &lower {
            self.count(tenant, node, 1);
            if could_fit && !self.packer.passes_filters(pod_set, node) {
                self.count(tenant, node, -1);
                victims.push((breaks, tenant));
            } else {
                spared.push(tenant);
            }
        }
        victims.iter().for_each(|(_, tenant)| self.count(tenant, node, 1));

        let (Reverse(highest_priority), started) =
            victims.iter().map(|(_, it)| (Reverse(it.priority), it.started)).min()?;
        let loss = Loss {
            broken_budgets: victims.iter().filter(|(breaks, _)| *breaks).count(),
            highest_priority,
            priorities: victims.iter().map(|(_, it)| it.priority - i64::from(i32::MIN)).sum(),
            victims: victims.len(),
            started: Reverse(started),
        };
        let is_tied = |victim: &Tenant| {
            let mut equals = spared.iter().filter(|it| (it.priority, it.started) == (victim.priority, victim.started));
            equals.any(|it| self.job(it.pod) != self.job(victim.pod))
        };
        Some(((loss, node), victims.iter().map(|(_, victim)| (victim.pod, is_tied(victim))).collect()))
    }

    fn count(&mut self, tenant: &Tenant, node: usize, change: i32) {
        self.packer.ledger.take_on_trial(&tenant.demand, node, change.into());
        self.packer.neighbours.count_resident(Seated { resident: tenant.pod, node }, change);
    }
}
