//! The Workloads and the Pods that wait on the cluster already. Those ahead of a job take what the plan frees first.

use super::kueue::{Precedence, Start};
use super::planner::Planner;
use super::waiters::Waiter;
use super::workload::placement;
use crate::cluster::QueuePosition;
use crate::k8s::resources::Resources;

impl<'a> Planner<'a> {
    /// Gives the vacated nodes to the waiting Pods that the scheduler takes before a Pod of this place.
    pub fn let_pods_ahead(&mut self, place: QueuePosition) {
        let mut waiters = std::mem::take(&mut self.waiters);
        for waiter in waiters.iter_mut().take_while(|waiter| waiter.place <= place) {
            let Some(&(first, _)) = waiter.pods.first() else { continue };
            // A Pod that has preempted others has their node kept for it.
            let nominated = self.snapshot.pods[first].placement["nominatedNodeName"].as_str();
            if let ([_], Some(node)) = (&waiter.pods[..], nominated.and_then(|it| self.ledger.fleet.position(it))) {
                self.seat_waiting(first, node);
                waiter.pods.clear();
            } else if waiter.is_untried || waiter.seen < self.vacated.len() {
                self.try_waiter(waiter);
            }
        }
        self.waiters = waiters;
    }

    /// Only a vacated node can have changed the scheduler's answer, but the rest of a gang may go anywhere.
    fn try_waiter(&mut self, waiter: &mut Waiter) {
        let first_new = std::mem::replace(&mut waiter.seen, self.vacated.len());
        let (mut seats, is_untried) = (Vec::new(), std::mem::take(&mut waiter.is_untried));
        for (at, demand) in &waiter.pods {
            let (pod, ledger) = (&self.snapshot.pods[*at], &mut self.ledger);
            let anywhere = if seats.is_empty() && !is_untried { 0 } else { ledger.fleet.nodes.len() };
            let mut nodes = self.vacated[first_new..].iter().copied().chain(0..anywhere);
            let Some(roomy) = nodes.find(|&node| ledger.shortage(demand, node).is_none()) else { break };
            let filter = ledger.fleet.node_filter(&placement(&pod.placement, &pod.requests, false));
            let takes = |&node: &usize| filter.exclusions[node].is_none() && ledger.shortage(demand, node).is_none();
            let Some(node) = [roomy].into_iter().chain(nodes).find(takes) else { break };
            ledger.take_on_trial(demand, node, 1);
            seats.push(node);
        }
        waiter.pods.iter().zip(&seats).for_each(|((_, demand), &node)| self.ledger.take_on_trial(demand, node, -1));
        if seats.len() == waiter.pods.len() {
            waiter.pods.drain(..).zip(seats).for_each(|((at, _), node)| self.seat_waiting(at, node));
        }
    }

    fn seat_waiting(&mut self, at: usize, node: usize) {
        let pod = &self.snapshot.pods[at];
        self.ledger.seat(at, pod, Some(node));
        self.ledger.holdings.add(
            (&pod.namespace, pod.job().1),
            at,
            node,
            self.settings.accelerators.count(&pod.requests),
        );
        self.started_ahead.push(format!("{}/{}", pod.namespace, pod.job().1));
    }

    /// Starts the next Workload that Kueue admits before a job of this queue and precedence, or at all.
    pub fn start_workload_ahead(&mut self, job: Option<(usize, Precedence)>) -> Option<usize> {
        let Start { ticket, victims, usage, pods, has_topology, .. } = self.budgets.kueue.next_start(job)?;
        let own = &self.budgets.kueue.tickets.all[ticket];
        let (name, workload, queue) = (own.name(), own.workload, own.queue);
        let cause = format!("{name}, which waits now, takes its quota");
        let evicted = self.evict_workloads(&victims, &cause);
        self.displace(evicted, &cause, true);
        if !victims.is_empty() {
            self.budgets.kueue.offer_rest(queue);
        }
        let wanted: usize = pods.iter().map(|(count, _)| *count as usize).sum();
        let (ledger, mut lodgings) = (&mut self.ledger, Vec::new());
        for (count, spec) in pods {
            let requests = Resources::of_pod(&spec);
            let (demand, gpus) = (ledger.demand(&requests), self.settings.accelerators.count(&requests));
            let filter = ledger.fleet.node_filter(&placement(&spec, &requests, self.tolerates_devices));
            let mut nodes: Vec<_> =
                filter.open.iter().copied().filter(|&it| ledger.shortage(&demand, it).is_none()).collect();
            nodes.sort_by_key(|&node| ledger.free_accelerators(node));
            let seats =
                nodes.into_iter().flat_map(|node| std::iter::repeat_n(node, ledger.room(&demand, node) as usize));
            for node in seats.take(count as usize).collect::<Vec<_>>() {
                lodgings.push(ledger.lodge((workload.namespace(), workload.job_name()), &demand, node, gpus));
            }
        }
        let needs_domain = workload.pod_sets().iter().any(|pod_set| {
            let asked = &pod_set["topologyRequest"];
            wanted > 1 && asked["required"].or(&asked["podSetSliceRequiredTopology"]).exists()
        });
        self.budgets.kueue.start(ticket, usage, has_topology && (needs_domain || lodgings.len() < wanted));
        self.lodgings.insert(ticket, lodgings);
        self.started_ahead.push(name);
        Some(ticket)
    }

    /// Frees the nodes of a Workload that the plan has started.
    pub fn dislodge(&mut self, ticket: usize) {
        for lodging in self.lodgings.remove(&ticket).unwrap_or_default() {
            self.vacated.extend(self.ledger.dislodge(lodging));
        }
    }
}
