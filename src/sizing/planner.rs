//! Gives each job its turn at one ledger, so that nothing is promised twice.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use rayon::prelude::*;

use super::budget::Budgets;
use super::fleet::{self, Fleet};
use super::ideal::Ideal;
use super::job_planner::JobPlanner;
use super::kai::Kai;
use super::kueue::{Kueue, TicketState};
use super::ledger::{self, Ledger};
use super::own_pods::{self, OwnPod};
use super::preemption::{LossMemory, Tenants};
use super::residents::Residents;
use super::rivals::{Lodging, Waiter};
use super::standing::Standing;
use super::victims::Displacement;
use super::volcano::VolcanoQueues;
use super::workload::{Surroundings, Workload};
use super::{Aftermath, Candidate, Fit, Outcome, Pin, Presence, SizeOrigin, Sizing, supply};
use crate::cluster::{Inventory, Resource, Snapshot};
use crate::config::Settings;
use crate::job::{Job, KUEUE_PRIORITY_LABEL, split_revision};
use crate::yaml::Node;

/// All that the jobs share.
pub struct Planner<'a> {
    pub settings: &'a Settings,
    pub ledger: Ledger<'a>,
    pub budgets: Budgets<'a>,
    pub snapshot: &'a Snapshot,
    pub inventory: &'a Inventory,
    pub now: Timestamp,
    /// Whether Pods hold devices through claims that the snapshot does not list.
    pub hides_allocations: bool,
    pub tolerates_devices: bool,
    pub workloads: &'a [Workload<'a>],
    /// The workload of each Pod that belongs to one, by the Pod's position in the snapshot.
    pub owners: HashMap<usize, usize>,
    /// The lowest priority among the Pods that hold a node.
    pub lowest_priority: i64,
    /// It is made for the first job that may preempt.
    pub tenants: Option<(Tenants<'a>, LossMemory)>,
    /// The node of each Pod that the plan has removed for good, in order.
    pub vacated: Vec<usize>,
    pub waiters: Vec<Waiter>,
    /// The room of each Workload that the plan has started.
    pub lodgings: HashMap<usize, Vec<Lodging>>,
    /// The jobs that waited and have started, as `namespace/name`.
    pub started_ahead: Vec<String>,
    /// What evicts each of the `workloads` that is evicted.
    pub evicted: HashMap<usize, String>,
    pub displaced: Vec<Displacement>,
    ideal: Option<Ideal<'a>>,
}

impl<'a> Planner<'a> {
    pub fn ideal(&mut self) -> (&Budgets<'a>, &mut Ideal<'a>) {
        let ideal = self.ideal.get_or_insert_with(|| {
            let (fleet, pools) = Fleet::at_best(&self.snapshot.nodes, &self.settings.pools);
            let residents = Residents::new(self.inventory);
            Ideal { ledger: Ledger::new(fleet, residents, None, self.workloads, &self.settings.accelerators), pools }
        });
        (&self.budgets, ideal)
    }

    /// The job's objects in the snapshot, of any revision.
    pub fn job_objects(&self, job: &Job) -> impl Iterator<Item = &'a Node> {
        let (jobs, namespace, name) = (&self.snapshot.jobs, job.namespace_or_default(), job.name.as_str());
        let from_first = jobs[jobs.partition_point(|it| (it.namespace(), it.name()) < (namespace, name))..].iter();
        let alike = from_first.take_while(move |it| it.namespace() == namespace && it.name().starts_with(name));
        let is_named =
            move |it: &Node| it.name() == name || split_revision(it.name()).is_some_and(|(stem, _)| stem == name);
        alike.filter(move |it| it.kind() == job.kind.name && is_named(it))
    }

    pub fn has_job_object(&self, job: &Job) -> bool {
        self.job_objects(job).next().is_some()
    }

    /// The Workloads that a job of the repo has in the snapshot.
    pub fn tickets_of(&self, job: &Job, own: &[OwnPod]) -> Vec<usize> {
        self.budgets.kueue.tickets.of_job(job, own.iter().map(|own| own.at))
    }
}

/// Runs `work` on the cluster of the snapshot. It also gets the Pods that each of the jobs has there.
pub fn with_cluster<T>(
    jobs: &[&Job],
    (snapshot, inventory): (&Snapshot, &Inventory),
    settings: &Settings,
    work: impl for<'a> FnOnce(&mut Planner<'a>, &'a [Vec<OwnPod<'a>>]) -> T,
) -> T {
    let Snapshot { nodes, pods, .. } = snapshot;
    let (known, tolerates_devices) = (ledger::residents_of(pods, nodes, inventory), fleet::tolerates_devices(nodes));
    let is_repelled = |namespace: &str, labels: &_| !known.repelling(namespace, labels).is_empty();
    let around = Surroundings { inventory, tolerates_devices, is_repelled: &is_repelled };
    let workloads: Vec<_> = jobs.par_iter().map(|job| Workload::of(job, &around)).collect();
    let mut ledger = Ledger::new(Fleet::new(nodes.into()), known, Some(pods), &workloads, &settings.accelerators);
    let owned = own_pods::find(&workloads, pods, &mut ledger.residents);
    let owners: HashMap<_, _> =
        owned.iter().enumerate().flat_map(|(owner, pods)| pods.iter().map(move |own| (own.at, owner))).collect();
    let others: Vec<_> = (0..pods.len()).filter(|at| !pods[*at].is_finished() && !owners.contains_key(at)).collect();
    let other_pods = || others.iter().map(|&at| &pods[at]);

    let own_groups =
        owned.iter().flatten().filter_map(|own| Some((own.pod.namespace.as_str(), own.pod.group.as_deref()?)));
    let mut volcano = VolcanoQueues::new(inventory, pods, &own_groups.collect(), settings.volcano_queue_plugin);
    volcano.hides_pod_groups =
        !inventory.knows_all(Resource::VOLCANO_POD_GROUP) && other_pods().any(|pod| pod.node_name.is_none());
    let (kai, kueue) = (Kai::new(inventory, other_pods()), Kueue::new(inventory, snapshot, settings));
    let (bound, unknown) = (pods.iter().filter(|pod| pod.node_name.is_some()), inventory.lowest_priority());
    let mut planner = Planner {
        settings,
        ledger,
        budgets: Budgets::new(inventory, pods, volcano, kai, kueue),
        snapshot,
        inventory,
        now: snapshot.now(),
        hides_allocations: !inventory.knows_all(Resource::RESOURCE_CLAIM)
            && other_pods().any(|pod| pod.has_claims && pod.node_name.is_some()),
        tolerates_devices,
        workloads: &workloads,
        owners,
        lowest_priority: bound.map(|pod| pod.priority.map_or(unknown, i64::from)).min().unwrap_or(i64::MAX),
        tenants: None,
        vacated: Vec::new(),
        waiters: Vec::new(),
        lodgings: HashMap::new(),
        started_ahead: Vec::new(),
        evicted: HashMap::new(),
        displaced: Vec::new(),
        ideal: None,
    };
    planner.gather_waiters(others.iter().copied());
    work(&mut planner, &owned)
}

pub fn plan(
    candidates: &[Candidate],
    removed: &[&Job],
    cluster: (&Snapshot, &Inventory),
    settings: &Settings,
) -> Sizing {
    let jobs: Vec<_> = candidates.iter().map(|candidate| candidate.job).chain(removed.iter().copied()).collect();
    let pins: Vec<_> = candidates.iter().map(|candidate| candidate.pin).collect();
    with_cluster(&jobs, cluster, settings, |planner, owned| take_turns(&pins, owned, planner))
}

fn take_turns<'a>(pins: &[Pin], owned: &'a [Vec<OwnPod<'a>>], planner: &mut Planner<'a>) -> Sizing {
    let (mut outcomes, mut diagnostics) = (Vec::new(), Vec::new());
    let mut take = |(at, turn): (usize, JobPlanner<'a>), planner: &mut Planner<'a>| {
        let job = turn.workload.job;
        let mut findings = job.document.findings();
        let outcome = turn.take(planner, &mut findings);
        for victim in if outcome.may_spare { &outcome.evicts[..] } else { &[] } {
            let workloads = planner.workloads;
            planner.evicted.retain(|&owner, _| !victim.is(workloads[owner].job));
        }
        outcomes.push((at, outcome));
        diagnostics.extend(job.document.conclude(findings).into_iter().map(|found| (at, found)));
    };
    let (mut turns, mut borrowers, mut deferred) =
        (turns(pins, owned, planner).into_iter().peekable(), Vec::new(), HashSet::new());
    while let Some(turn) = turns.next_if(|(_, turn)| turn.has_started()) {
        take(turn, planner);
    }
    planner.drain_queues();
    planner.note_cut_quotas();
    // Kueue serves the jobs that stay within their queue's quota before those that borrow.
    while let Some(turn) = turns.next_if(|(_, turn)| turn.standing.is_some()) {
        match turn.1.queue_and_loan(planner) {
            Some((queue, loan)) if loan > 0 || deferred.contains(&queue) => {
                deferred.insert(queue);
                borrowers.push(turn);
            }
            _ => take(turn, planner),
        }
    }
    borrowers.into_iter().chain(turns).for_each(|turn| take(turn, planner));

    let supplies = supply::of(&planner.ledger, &planner.snapshot.pods);
    while planner.start_workload_ahead(None).is_some() {}
    outcomes.sort_by_key(|(at, _)| *at);
    let conclude = |(at, outcome): (usize, Outcome)| match planner.evicted.remove(&at) {
        Some(cause) if outcome.presence == Presence::Running => {
            Outcome { fit: Fit::Busy, reason: format!("it is evicted, since {cause}"), is_evicted: true, ..outcome }
        }
        _ => outcome,
    };
    let outcomes = outcomes.into_iter().map(conclude).collect();
    Sizing {
        outcomes,
        diagnostics,
        aftermath: Aftermath { supplies, displaced: std::mem::take(&mut planner.displaced) },
    }
}

/// Frees all that the sync prunes, and gives the turns in order, each with the position of its job.
/// The workloads that have no pin are those that the sync removes.
fn turns<'a>(pins: &[Pin], owned: &'a [Vec<OwnPod<'a>>], planner: &mut Planner<'a>) -> Vec<(usize, JobPlanner<'a>)> {
    let workloads = planner.workloads;
    let tickets: Vec<_> = workloads.iter().zip(owned).map(|(it, own)| planner.tickets_of(it.job, own)).collect();
    let classes = workloads.iter().zip(&tickets).take(pins.len()).flat_map(|(workload, tickets)| {
        let class = workload.job.queued_object().labels()[KUEUE_PRIORITY_LABEL].as_str();
        tickets.iter().filter_map(move |&ticket| Some((ticket, class?)))
    });
    planner.budgets.kueue.follow_priority_classes(&classes.collect(), planner.snapshot);
    planner.finish_evictions();
    for (at, ((workload, own), tickets)) in workloads.iter().zip(owned).zip(tickets).enumerate() {
        // A job of the repo takes its own turn, in place of its Workload's.
        for &ticket in &tickets {
            if planner.budgets.kueue.tickets.all[ticket].state == TicketState::Waiting {
                planner.budgets.kueue.set_state(ticket, TicketState::Out);
            }
        }
        if at >= pins.len() {
            planner.prune(workload, own, &tickets);
        }
    }
    let size = |at: usize| match (&workloads[at].job.auto_size, pins[at]) {
        (None, _) => (None, SizeOrigin::Written),
        (Some(_), Pin::Locked(size)) => (Some(size), SizeOrigin::Lock),
        (Some(auto), Pin::Running) => own_pods::recorded_size(workloads[at].job, auto, &owned[at])
            .map_or((None, SizeOrigin::Fitted), |size| (Some(size), SizeOrigin::Running)),
        (Some(_), Pin::Released) => (None, SizeOrigin::Fitted),
    };
    let sizes: Vec<_> = (0..pins.len()).into_par_iter().map(size).collect();
    let turn = |(at, (size, origin)): (usize, _)| {
        let (workload, own) = (&workloads[at], &owned[at][..]);
        let standing = (origin != SizeOrigin::Fitted).then(|| Standing::after_sync(workload, own, size, planner));
        (at, JobPlanner { workload, own, size, origin, standing })
    };
    let mut turns: Vec<_> = sizes.into_iter().enumerate().map(turn).collect();
    turns.sort_by_cached_key(|(_, turn)| {
        let (workload, job) = (turn.workload, turn.workload.job);
        let of_kueue = workload.route.as_ref().and_then(|_| planner.budgets.kueue.priority(workload));
        let since = turn.standing.as_ref().and_then(|standing| standing.since).unwrap_or(Timestamp::MAX);
        let place = (Reverse(of_kueue.unwrap_or_else(|| workload.priority())), since);
        let is_new = !turn.own.iter().any(OwnPod::is_bound);
        (
            turn.standing.is_none(),
            !turn.has_started(),
            place,
            is_new,
            job.namespace_or_default(),
            &job.name,
            job.kind.id,
        )
    });
    turns
}
