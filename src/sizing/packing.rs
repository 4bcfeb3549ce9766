//! Finding a node for every Pod of one job. Attempts are written into the ledger and undone, never copied.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use super::devices::{DeviceDemand, DeviceShape, Grant, SelectorFailure};
use super::fleet::{NodeFilter, Placement};
use super::ledger::{Demand, Ledger, PodShape};
use super::neighbours::Neighbours;
use super::node_memo::{NodeChanges, NodeGroups, NodeMemo};
use super::prospects::Prospects;
use super::workload::Workload;

/// How the Pods of a Pod set pick among the nodes that can take them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    /// The nodes with the fewest free accelerators first, so that whole nodes stay whole.
    Snug,
    /// Where they cost the Pod sets that come later the least room.
    Sparing,
    /// Where they cost those the most, one to a node: what a scheduler may do with no plan.
    Careless,
}

/// Pod sets are positions in the workload. The ledger is as it was once this is dropped.
pub struct Packer<'p, 'a> {
    pub ledger: &'p mut Ledger<'a>,
    workload: &'a Workload<'a>,
    is_ideal: bool,
    pub demands: Vec<Demand>,
    pub device_demands: Vec<DeviceDemand>,
    selector_failures: Vec<Option<SelectorFailure>>,
    pub node_filters: Vec<Rc<NodeFilter>>,
    pub neighbours: Neighbours,
    /// For each Pod set, the nodes that had room for one of its Pods at the start, the most wanted first.
    pub prospects: Vec<Prospects>,
    /// The Pod set and the node of each Pod of the last attempt.
    pub placed: Vec<(usize, usize)>,
    /// The devices of each of those Pods.
    pub grants: Vec<Grant>,
    /// How many of the first of them a queue has pinned to their nodes.
    pinned: usize,
}

impl<'p, 'a> Packer<'p, 'a> {
    /// Call [`Self::aim`] before [`Self::pack`].
    pub fn new(workload: &'a Workload<'a>, ledger: &'p mut Ledger<'a>, is_ideal: bool) -> Self {
        // Claims that cannot be resolved were noted before any attempt, and are left out here.
        let claims = workload.pod_sets.iter().map(|it| ledger.devices.demand(&it.claims, &mut ledger.fleet));
        Self {
            device_demands: claims.map(Result::unwrap_or_default).collect(),
            demands: workload.pod_sets.iter().map(|pod_set| ledger.demand(&pod_set.requests)).collect(),
            ledger,
            workload,
            is_ideal,
            selector_failures: Vec::new(),
            node_filters: Vec::new(),
            neighbours: Neighbours::default(),
            prospects: Vec::new(),
            placed: Vec::new(),
            grants: Vec::new(),
            pinned: 0,
        }
    }

    /// Takes every Pod back, and sets the nodes that each Pod set may use.
    pub fn aim(&mut self, placements: Vec<Placement>) {
        self.undo_to(0);
        self.pinned = 0;
        let filters: Vec<_> = placements.iter().map(|placement| self.ledger.fleet.node_filter(placement)).collect();
        if filters.iter().map(Rc::as_ptr).eq(self.node_filters.iter().map(Rc::as_ptr)) {
            return;
        }
        self.neighbours = Neighbours::new(self.workload, &filters, self.ledger, self.is_ideal);
        self.node_filters = filters;
        self.prospects = self.pod_sets().map(|pod_set| self.snug_nodes(pod_set)).collect();
        self.favour_roomy_domains();
        self.pod_sets().for_each(|pod_set| self.alternate_domains(pod_set));
        let failure = |pod_set: usize| {
            let open = self.node_filters[pod_set].open.iter().copied();
            let passing = open.filter(|&node| self.ledger.shortage(&self.demands[pod_set], node).is_none());
            self.ledger.devices.selector_failure(&self.device_demands[pod_set], passing)
        };
        self.selector_failures = self.pod_sets().map(failure).collect();
    }

    /// The Pods that are placed now stay where they are until the packer is aimed again.
    pub fn pin(&mut self) {
        self.pinned = self.placed.len();
    }

    /// The Pod set and the node of each Pod of the last attempt that no queue has pinned.
    pub fn unpinned(&self) -> &[(usize, usize)] {
        &self.placed[self.pinned..]
    }

    pub fn selector_failure(&self, pod_set: usize) -> Option<&SelectorFailure> {
        self.selector_failures.get(pod_set)?.as_ref()
    }

    /// Why the devices that the attempts found, or failed to find, may not be what the scheduler finds.
    pub fn device_doubt(&self) -> Option<String> {
        if self.device_demands.iter().any(DeviceDemand::was_given_up) {
            return Some("its claims can be served in too many ways for muster to try them all".into());
        }
        let SelectorFailure { attribute, node, .. } =
            self.selector_failures.iter().flatten().find(|it| !it.is_certain)?;
        let node = &self.ledger.fleet.nodes[*node].name;
        Some(format!(
            "a selector reads `{attribute}`, which some devices on `{node}` lack, and fails once it reaches them"
        ))
    }

    /// Places this many Pods of each Pod set, or as many as it can. The error is a Pod set that is left short.
    pub fn pack(&mut self, counts: &[u32]) -> Result<(), usize> {
        let is_stopped = |&it: &usize| counts[it] > 0 && self.selector_failure(it).is_some_and(|it| it.is_certain);
        if let Some(stopped) = self.pod_sets().find(is_stopped) {
            return Err(stopped);
        }
        let largest_first = self.largest_first(counts);
        let Err(short) = self.attempt(counts, &largest_first, Manner::Snug) else { return Ok(()) };
        if largest_first.len() == 1 {
            return Err(short);
        }
        // Another order can help only if the short Pod set fits by itself, or depends on where the others go.
        if self.neighbours.has_filters(short) || self.attempt(counts, &[short], Manner::Snug).is_ok() {
            let mut orders = vec![largest_first.clone(); 3];
            orders[1].sort_by_key(|&pod_set| counts[pod_set]);
            orders[2].sort_by_key(|&pod_set| pod_set != short);
            orders.dedup();
            if orders.iter().any(|order| self.attempt(counts, order, Manner::Sparing).is_ok()) {
                return Ok(());
            }
        }
        // Messages describe the Pods that are placed, so the first attempt is made again.
        self.attempt(counts, &largest_first, Manner::Snug)
    }

    /// Whether Pods that [`Self::pack`] can place may get in each other's way when small ones come first.
    pub fn depends_on_order(&mut self, counts: &[u32]) -> bool {
        self.undo_to(self.pinned);
        let ties = |it: usize| counts[it] > 1 && self.ledger.devices.ties_pods_together(&self.device_demands[it]);
        if self.pod_sets().any(ties) {
            return true;
        }
        let mut order = self.largest_first(counts);
        let gathers = order.iter().any(|&pod_set| self.neighbours.gathers_in(pod_set).is_some());
        if !gathers && (order.len() < 2 || self.at_risk(&order, counts).is_empty()) {
            return false;
        }
        let large_fail = self.attempt(counts, &order, Manner::Careless).is_err();
        order.reverse();
        large_fail || self.attempt(counts, &order, Manner::Careless).is_err()
    }

    fn pod_sets(&self) -> std::ops::Range<usize> {
        0..self.demands.len()
    }

    fn largest_first(&self, counts: &[u32]) -> Vec<usize> {
        let bulk = |&pod_set: &usize| {
            let amounts =
                || self.demands[pod_set].iter().map(|&(column, amount)| (&self.ledger.columns[column], amount));
            let of = |name: &str| amounts().find(|(column, _)| column.name == name).map(|(_, amount)| amount);
            let accelerators = amounts().filter(|(column, _)| column.is_accelerator).map(|(_, amount)| amount).max();
            let claimed = self.device_demands[pod_set].least_devices();
            (
                Reverse((accelerators.unwrap_or(0).saturating_add(claimed), of("cpu"), of("memory"))),
                self.prospects[pod_set].len(),
            )
        };
        let mut order: Vec<_> = self.pod_sets().filter(|&pod_set| counts[pod_set] > 0).collect();
        order.sort_by_cached_key(bulk);
        order
    }

    /// The Pod sets, still in order, that the job's other Pods could leave with no room.
    fn at_risk(&self, order: &[usize], counts: &[u32]) -> Vec<usize> {
        let pods = self.pinned + counts.iter().map(|&count| count as usize).sum::<usize>();
        let is_at_risk = |&pod_set: &usize| {
            let closed = self.neighbours.most_closed_by_a_pod(pod_set);
            closed.is_none_or(|nodes| self.prospects[pod_set].len() < pods.saturating_mul(nodes))
        };
        order.iter().copied().filter(is_at_risk).collect()
    }

    fn attempt(&mut self, counts: &[u32], order: &[usize], manner: Manner) -> Result<(), usize> {
        self.undo_to(self.pinned);
        let (mut left, at_risk) = (counts.to_vec(), self.at_risk(order, counts));
        // A Pod set that waits for the Pods of another, by affinity or spread, gets more turns.
        let mut may_go_on = true;
        while may_go_on {
            let before = self.placed.len();
            let mut later = at_risk.as_slice();
            for &pod_set in order {
                later = later.strip_prefix(&[pod_set]).unwrap_or(later);
                self.fill(pod_set, &mut left[pod_set], later, manner);
            }
            let waits = |&pod_set: &usize| left[pod_set] > 0 && self.neighbours.has_filters(pod_set);
            may_go_on = order.len() > 1 && self.placed.len() > before && order.iter().any(waits);
        }
        order.iter().find(|&&pod_set| left[pod_set] > 0).map_or(Ok(()), |&pod_set| Err(pod_set))
    }

    fn fill(&mut self, pod_set: usize, left: &mut u32, later: &[usize], manner: Manner) {
        if *left == 0 {
            return;
        }
        let prospects = self.prospects[pod_set].clone();
        let spreads = self.neighbours.spread_over(pod_set).is_some();
        let later = &if manner == Manner::Snug { Vec::new() } else { self.grouped(later) };
        let per_visit = if spreads || manner == Manner::Careless { 1 } else { u32::MAX };
        match manner {
            Manner::Sparing if !later.is_empty() => {
                for node in prospects.iter() {
                    while self.harm(pod_set, node, 1, later) == Some(0) {
                        *left -= self.put(pod_set, node, 1);
                        if *left == 0 {
                            return;
                        }
                    }
                }
                let batch = per_visit.min(*left);
                let nodes = prospects.sorted_by(|node| self.harm(pod_set, node, batch, later).unwrap_or(i64::MAX));
                self.sweep(pod_set, left, &nodes, per_visit);
            }
            Manner::Careless => {
                let mut nodes = prospects.reversed();
                if !later.is_empty() && !spreads {
                    nodes = nodes.sorted_by(|node| Reverse(self.harm(pod_set, node, 1, later)));
                }
                self.sweep(pod_set, left, &nodes, per_visit);
            }
            _ => self.sweep(pod_set, left, &prospects, per_visit),
        }
    }

    /// One of each group of Pod sets that have the same room on every node, with the size of its group.
    fn grouped(&self, pod_sets: &[usize]) -> Vec<(usize, i64)> {
        let mut groups = HashMap::new();
        for &it in pod_sets {
            let is_unique = self.neighbours.has_filters(it) || !self.device_demands[it].is_empty();
            let key = (&self.demands[it], Rc::as_ptr(&self.node_filters[it]), is_unique.then_some(it));
            groups.entry(key).or_insert((it, 0)).1 += 1;
        }
        groups.into_values().collect()
    }

    /// Goes round the nodes until the Pods are placed or a whole round places none.
    fn sweep(&mut self, pod_set: usize, left: &mut u32, nodes: &Prospects, per_visit: u32) {
        let mut before = None;
        while before.replace(*left) != Some(*left) {
            for node in nodes.iter() {
                if *left == 0 {
                    return;
                }
                *left -= self.put(pod_set, node, per_visit.min(*left));
            }
        }
    }

    /// Whether the node's resources and the Pods around it allow one more Pod of the Pod set.
    pub fn passes_filters(&self, pod_set: usize, node: usize) -> bool {
        self.ledger.shortage(&self.demands[pod_set], node).is_none()
            && self.neighbours.objection(pod_set, node).is_none()
    }

    /// Puts up to `most` Pods on the node, and says how many.
    pub fn put(&mut self, pod_set: usize, node: usize, most: u32) -> u32 {
        let mut pods = 0;
        while pods < most && self.passes_filters(pod_set, node) {
            let Some(grant) = self.ledger.devices.allocate(&self.device_demands[pod_set], node) else { break };
            self.ledger.devices.take(&grant);
            self.grants.push(grant);
            self.ledger.take_on_trial(&self.demands[pod_set], node, 1);
            self.neighbours.count(pod_set, node, 1);
            self.placed.push((pod_set, node));
            pods += 1;
        }
        pods
    }

    pub fn undo_to(&mut self, kept: usize) {
        self.grants.drain(kept..).for_each(|grant| self.ledger.devices.release(&grant));
        for (pod_set, node) in self.placed.drain(kept..) {
            self.ledger.take_on_trial(&self.demands[pod_set], node, -1);
            self.neighbours.count(pod_set, node, -1);
        }
    }

    pub fn room(&self, pod_set: usize, node: usize) -> i64 {
        if self.node_filters[pod_set].exclusions[node].is_some()
            || self.ledger.shortage(&self.demands[pod_set], node).is_some()
        {
            return 0;
        }
        let of_devices = self.ledger.devices.room(&self.device_demands[pod_set], node);
        self.ledger.room(&self.demands[pod_set], node).min(self.neighbours.ceiling(pod_set, node)).min(of_devices)
    }

    pub fn changes(&self) -> NodeChanges<'_> {
        let mut on_trial: Vec<_> = self.placed.iter().map(|&(_, node)| node).collect();
        on_trial.dedup();
        NodeChanges { nodes: self.ledger.fleet.nodes.len(), lasting: &self.ledger.changes, on_trial }
    }

    /// The shape of a Pod set whose devices have this one.
    pub fn shape(&self, pod_set: usize, devices: DeviceShape) -> PodShape {
        (Rc::as_ptr(&self.node_filters[pod_set]).addr(), self.demands[pod_set].clone(), devices)
    }

    /// Sorts the nodes into groups. `group_of` may depend only on the node's free room and on the Pod set's shape.
    pub fn group_nodes<G: Copy + Ord>(
        &self,
        memo: &NodeMemo<PodShape, NodeGroups<G>>,
        pod_set: usize,
        group_of: impl Fn(usize) -> Option<G>,
    ) -> Rc<NodeGroups<G>> {
        let shape = self.device_demands[pod_set].shape().map(|devices| self.shape(pod_set, devices));
        let blank = || NodeGroups::new(self.ledger.fleet.nodes.len());
        memo.current(shape, self.changes(), blank, |groups, nodes| {
            nodes.iter().for_each(|&node| groups.set(node, group_of(node)))
        })
    }

    /// The room that the `later` Pod sets lose for each of up to `most` Pods on the node, in thousandths of a Pod.
    /// `None` if the node takes none.
    fn harm(&mut self, pod_set: usize, node: usize, most: u32, later: &[(usize, i64)]) -> Option<i64> {
        if !self.passes_filters(pod_set, node) {
            return None;
        }
        let room = |packer: &Self| {
            later.iter().map(|&(it, alike)| packer.room(it, node).saturating_mul(alike)).fold(0, i64::saturating_add)
        };
        let (before, kept) = (room(self), self.placed.len());
        let pods = self.put(pod_set, node, most);
        let lost = before - room(self);
        self.undo_to(kept);
        lost.saturating_mul(1000).checked_div(pods.into())
    }

    /// The nodes with room, by their free accelerators.
    fn snug_nodes(&self, pod_set: usize) -> Prospects {
        const MOST_TOLD_APART: i64 = 16;
        let (ledger, filter) = (&*self.ledger, &self.node_filters[pod_set]);
        let free_if_roomy = |node: usize| {
            let has_room = filter.exclusions[node].is_none()
                && ledger.shortage(&self.demands[pod_set], node).is_none()
                && ledger.devices.room(&self.device_demands[pod_set], node) > 0;
            has_room.then(|| ledger.free_accelerators(node).clamp(0, MOST_TOLD_APART) as u8)
        };
        let all = Prospects::Snug(self.group_nodes(&ledger.memos.vacancies, pod_set, free_if_roomy));
        if !self.neighbours.has_closed_nodes(pod_set) {
            return all;
        }
        all.iter().filter(|&node| self.neighbours.ceiling(pod_set, node) > 0).collect()
    }

    /// The first Pod of a job that gathers decides where all go, so it starts where the scarcest Pod set has most room.
    fn favour_roomy_domains(&mut self) {
        let gathering =
            self.pod_sets().filter_map(|pod_set| Some((pod_set, self.neighbours.gathers_in(pod_set)?.clone())));
        let Some((pod_set, topology)) = gathering.rev().min_by_key(|(pod_set, _)| self.prospects[*pod_set].len())
        else {
            return;
        };
        let mut room = vec![0_i64; topology.members.len()];
        for (node, domain) in self.prospects[pod_set].iter().filter_map(|node| Some((node, topology.domain(node)?))) {
            room[domain] = room[domain].saturating_add(self.room(pod_set, node));
        }
        for nodes in &mut self.prospects {
            *nodes =
                nodes.sorted_by(|node| Reverse(topology.domain(node).map(|domain| (room[domain], Reverse(domain)))));
        }
    }

    /// Takes the domains of a spread in turn, so that one round of the nodes places many Pods.
    fn alternate_domains(&mut self, pod_set: usize) {
        let Some(topology) = self.neighbours.spread_over(pod_set) else { return };
        let mut seen = vec![0_u32; topology.members.len()];
        let rank = |node: usize| {
            let seen = &mut seen[topology.domain(node)?];
            *seen += 1;
            Some((*seen, node))
        };
        let mut ranked: Vec<_> = self.prospects[pod_set].iter().filter_map(rank).collect();
        ranked.sort_by_key(|&(rank, _)| rank);
        self.prospects[pod_set] = ranked.into_iter().map(|(_, node)| node).collect();
    }
}

impl Drop for Packer<'_, '_> {
    fn drop(&mut self) {
        self.undo_to(0);
    }
}
