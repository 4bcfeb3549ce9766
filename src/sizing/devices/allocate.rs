//! Giving one Pod its devices as the scheduler does: the first fit in order, with backtracking inside that Pod only.

use super::demand::{DeviceDemand, WantedClaim, WantedDevices};
use super::{Devices, Holder};
use crate::cluster::dra::{Count, MOST_DEVICES, Match};
use crate::yaml::Text;

/// Kubernetes lets no more Pods share one claim.
const MOST_USERS: usize = 256;
/// After this many for one Pod set, muster stops searching and calls the fit unknown.
const BACKTRACK_LIMIT: u32 = 2_000_000;

/// The devices of one Pod.
#[derive(Clone, Default)]
pub struct Grant {
    own: Vec<usize>,
    /// Each shared claim that it uses, with the devices that were allocated if it is the first to.
    shared: Vec<(usize, Vec<usize>)>,
}

/// A selector reads an attribute that a device on a node lacks.
pub struct SelectorFailure {
    pub attribute: Text,
    pub node: usize,
    /// Whether the scheduler meets that device already for the first Pod.
    pub is_certain: bool,
}

struct Pick<'d> {
    claim: usize,
    device: usize,
    wanted: &'d WantedDevices,
}

struct AllocationSearch<'d, 'a> {
    devices: &'d Devices<'a>,
    demand: &'d DeviceDemand,
    node: usize,
    /// Each request that needs devices, after the position of its claim.
    requests: Vec<(usize, &'d [WantedDevices])>,
    picks: Vec<Pick<'d>>,
    met_failure: bool,
}

impl DeviceDemand {
    pub fn was_given_up(&self) -> bool {
        self.backtracks.get() >= BACKTRACK_LIMIT
    }
}

impl<'a> Devices<'a> {
    pub fn allocate(&self, demand: &DeviceDemand, node: usize) -> Option<Grant> {
        if demand.is_empty() {
            return Some(Grant::default());
        }
        let mut search = (self.room(demand, node) > 0).then(|| self.search(demand, node))?;
        if !search.serve(0) {
            return None;
        }
        let mut grant = Grant::default();
        for (at, claim) in demand.claims.iter().enumerate() {
            let picked = search.picks.iter().filter(|pick| pick.claim == at).map(|pick| pick.device);
            match claim.shared {
                Some(shared) => grant.shared.push((shared, picked.collect())),
                None => grant.own.extend(picked),
            }
        }
        Some(grant)
    }

    pub fn take(&mut self, grant: &Grant) {
        self.hand_over(grant, Holder::Plan);
        for (shared, devices) in &grant.shared {
            self.shared[*shared].users += 1;
            self.shared[*shared].devices.extend(devices);
        }
    }

    pub fn release(&mut self, grant: &Grant) {
        self.hand_over(grant, Holder::Nobody);
        for (shared, devices) in &grant.shared {
            self.shared[*shared].users -= 1;
            self.shared[*shared].devices.retain(|device| !devices.contains(device));
        }
    }

    /// A bound on how many such Pods the node's free devices can serve, which takes no account of constraints.
    #[inline]
    pub fn room(&self, demand: &DeviceDemand, node: usize) -> i64 {
        if demand.is_empty() {
            return i64::MAX;
        }
        let of_choice = |wanted: &WantedDevices| {
            let free = self.within_reach(node).filter(|&device| self.is_free(device) && wanted.accepts(device)).count();
            match wanted.count {
                Count::Exactly(count) => free as i64 / i64::from(count),
                Count::All => free.min(1) as i64,
            }
        };
        let of_claim = |claim: &WantedClaim| {
            let by_request = claim.requests.iter().map(|choices| choices.iter().map(of_choice).sum::<i64>());
            let allocations = || by_request.clone().min().unwrap_or(i64::MAX);
            let Some(shared) = claim.shared.map(|at| &self.shared[at]) else { return allocations() };
            let is_usable = match &shared.nodes {
                Some(nodes) => nodes[node],
                None if shared.devices.is_empty() => allocations() > 0,
                None => shared.devices.iter().all(|device| self.reach[node].iter().any(|range| range.contains(device))),
            };
            if is_usable { MOST_USERS.saturating_sub(shared.users) as i64 } else { 0 }
        };
        demand.claims.iter().map(of_claim).min().unwrap_or(i64::MAX)
    }

    /// Whether the first Pod decides which nodes the others can use.
    pub fn ties_pods_together(&self, demand: &DeviceDemand) -> bool {
        demand.claims.iter().filter_map(|claim| claim.shared).any(|at| self.shared[at].nodes.is_none())
    }

    /// `nodes` are those that pass the scheduler's other filters.
    pub fn selector_failure(
        &self,
        demand: &DeviceDemand,
        nodes: impl Iterator<Item = usize>,
    ) -> Option<SelectorFailure> {
        let undecided: Vec<_> = demand.choices().filter(|wanted| wanted.selection.meets_lack).collect();
        if undecided.is_empty() {
            return None;
        }
        let mut possible = None;
        for node in nodes {
            let lacked = |wanted: &&WantedDevices| {
                let mut tried = self.within_reach(node).filter(|&it| self.is_free(it) || wanted.count == Count::All);
                tried.find_map(|device| {
                    if let Match::Lacks(name) = wanted.selection.judge(device) { Some(name.clone()) } else { None }
                })
            };
            let Some(attribute) = undecided.iter().find_map(lacked) else { continue };
            let mut search = self.search(demand, node);
            search.serve(0);
            let failure = SelectorFailure { attribute, node, is_certain: search.met_failure };
            if failure.is_certain {
                return Some(failure);
            }
            possible = possible.or(Some(failure));
        }
        possible
    }

    pub(super) fn needs_devices(&self, claim: &WantedClaim) -> bool {
        claim.shared.map(|at| &self.shared[at]).is_none_or(|it| it.nodes.is_none() && it.devices.is_empty())
    }

    fn hand_over(&mut self, grant: &Grant, holder: Holder) {
        let all = grant.own.iter().chain(grant.shared.iter().flat_map(|(_, devices)| devices));
        all.for_each(|&device| self.give(device, holder));
    }

    fn search<'d>(&'d self, demand: &'d DeviceDemand, node: usize) -> AllocationSearch<'d, 'a> {
        let open = demand.claims.iter().enumerate().filter(|(_, claim)| self.needs_devices(claim));
        let requests = open.flat_map(|(at, claim)| claim.requests.iter().map(move |choices| (at, choices.as_slice())));
        AllocationSearch {
            devices: self,
            demand,
            node,
            requests: requests.collect(),
            picks: Vec::new(),
            met_failure: false,
        }
    }
}

impl<'d> AllocationSearch<'d, '_> {
    /// Serves the requests from this one on.
    fn serve(&mut self, request: usize) -> bool {
        let Some(&(_, choices)) = self.requests.get(request) else { return true };
        choices.iter().any(|wanted| {
            let (devices, is_all) = (self.devices, wanted.count == Count::All);
            let tried = devices.within_reach(self.node).filter(|&it| is_all || devices.is_free(it) && !self.has(it));
            let candidates: Vec<_> = tried.filter(|&device| *wanted.selection.judge(device) != Match::No).collect();
            let count = if let Count::Exactly(count) = wanted.count { count as usize } else { candidates.len() };
            count > 0 && self.pick(request, wanted, &candidates, count)
        })
    }

    /// Picks `count` of the candidates, the earliest first, and then serves the later requests.
    fn pick(&mut self, request: usize, wanted: &'d WantedDevices, candidates: &[usize], count: usize) -> bool {
        if count == 0 {
            return self.serve(request + 1);
        }
        let claim = self.requests[request].0;
        for (at, &device) in candidates.iter().enumerate() {
            if candidates.len() - at < count {
                // The scheduler evaluates the rest before it gives up.
                self.met_failure |= candidates[at..].iter().any(|&device| !wanted.accepts(device));
                return false;
            }
            self.met_failure |= !wanted.accepts(device);
            if self.met_failure || self.demand.was_given_up() {
                return false;
            }
            if self.allows(claim, wanted, device) {
                self.picks.push(Pick { claim, device, wanted });
                if self.pick(request, wanted, &candidates[at + 1..], count - 1) {
                    return true;
                }
                self.picks.pop();
                self.demand.backtracks.update(|count| count + 1);
            }
        }
        false
    }

    fn has(&self, device: usize) -> bool {
        self.picks.iter().any(|pick| pick.device == device)
    }

    fn allows(&self, claim: usize, wanted: &WantedDevices, device: usize) -> bool {
        let of_claim = || self.picks.iter().filter(|pick| pick.claim == claim);
        let agrees = |constraint: &(usize, Text)| {
            let value = |device: usize| self.devices.all[device].attribute(&constraint.1);
            let first = of_claim().find(|pick| pick.wanted.constraints.contains(constraint));
            value(device).is_some() && first.is_none_or(|first| value(first.device) == value(device))
        };
        self.devices.is_free(device)
            && !self.has(device)
            && of_claim().count() < MOST_DEVICES as usize
            && wanted.constraints.iter().all(agrees)
    }
}
