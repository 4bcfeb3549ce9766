//! Saying what a node lacks of the devices that a Pod claims.

use super::Devices;
use super::demand::{DeviceDemand, WantedDevices};
use crate::cluster::dra::Count;
use crate::sizing::bit_set::BitSet;

impl Devices<'_> {
    /// The position of a request for which the node has too few devices, even if all are free.
    pub fn unservable_request(&self, demand: &DeviceDemand, node: usize) -> Option<usize> {
        Some(self.short_request(demand, node, |_| true)?.0)
    }

    /// What the nodes have of the devices that stop the next Pod. It follows "has" or "have".
    pub fn describe_shortage(&self, demand: &DeviceDemand, nodes: &BitSet) -> String {
        let first = nodes.iter().next();
        if let Some((_, wanted)) = first.and_then(|node| self.short_request(demand, node, |it| self.is_free(it))) {
            let mut reached = BitSet::new(self.all.len());
            nodes.iter().flat_map(|node| &self.reach[node]).for_each(|range| reached.insert_range(range.clone()));
            let matching = reached.intersection(&wanted.selection.accepted);
            let left = matching.intersection(&self.free).len();
            let lots = if left > 0 { ", in lots too small for a Pod" } else { "" };
            return format!("{left} of {} matching `{}` devices left over{lots}", matching.len(), wanted.class);
        }
        match demand.choices().find_map(|wanted| wanted.constraints.first()) {
            _ if demand.claims.iter().any(|claim| !self.needs_devices(claim)) => "no access to its shared claim".into(),
            Some((_, attribute)) => format!("too few free devices that agree in `{attribute}`"),
            None => "no set of free devices that serves all of its requests".into(),
        }
    }

    /// The position and the first choice of a request, none of whose choices finds enough among the devices that `counts` accepts.
    fn short_request<'d>(
        &self,
        demand: &'d DeviceDemand,
        node: usize,
        counts: impl Fn(usize) -> bool,
    ) -> Option<(usize, &'d WantedDevices)> {
        let is_short = |wanted: &WantedDevices| {
            let found = self.within_reach(node).filter(|&device| wanted.accepts(device) && counts(device)).count();
            found < if let Count::Exactly(count) = wanted.count { count as usize } else { 1 }
        };
        let requests = demand.claims.iter().flat_map(|claim| claim.requests.iter().map(move |it| (claim, it)));
        let mut short = requests
            .enumerate()
            .filter(|(_, (claim, choices))| self.needs_devices(claim) && choices.iter().all(is_short));
        short.find_map(|(at, (_, choices))| Some((at, choices.first()?)))
    }
}
