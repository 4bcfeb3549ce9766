//! The cluster as the plan changes it. All jobs draw on one ledger, so that nothing is promised twice.

use std::collections::HashMap;

use jiff::Timestamp;
use rayon::prelude::*;

use super::budget::Budgets;
use super::fleet::{self, Fleet};
use super::kai::Kai;
use super::kueue::Kueue;
use super::ledger::{self, Ledger, Lodging};
use super::own_pods::{self, OwnPod};
use super::preemption::{LossMemory, Tenants};
use super::residents::Residents;
use super::victims::Displacement;
use super::volcano::VolcanoQueues;
use super::waiters::{self, Waiter};
use super::workload::{Surroundings, Workload};
use crate::cluster::{Inventory, Resource, Snapshot};
use crate::config::Settings;
use crate::job::Job;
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
    /// The Pods of others that have no node, in the order in which the scheduler tries them.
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

/// The cluster with no Pods, every node healthy and every pool at its largest.
pub struct Ideal<'a> {
    pub ledger: Ledger<'a>,
    /// The pool of each node that does not exist yet.
    pub pools: Vec<Option<&'a str>>,
}

impl<'a> Planner<'a> {
    pub fn ideal(&mut self) -> (&Budgets<'a>, &mut Ideal<'a>) {
        let ideal = self.ideal.get_or_insert_with(|| {
            let (fleet, pools) = Fleet::at_best(&self.snapshot.nodes, &self.settings.pools);
            let residents = Residents::new(self.inventory);
            let mut ledger = Ledger::new(fleet, residents, None, self.workloads, &self.settings.accelerators);
            ledger.devices.learn_from(&self.ledger.devices);
            Ideal { ledger, pools }
        });
        (&self.budgets, ideal)
    }

    /// The job's objects in the snapshot, of any revision.
    pub fn job_objects(&self, job: &Job) -> impl Iterator<Item = &'a Node> {
        self.snapshot.jobs_named(job.namespace_or_default(), &job.name).filter(|it| it.kind() == job.kind.name)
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
        waiters: waiters::gather(pods, &others, &ledger),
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
        lodgings: HashMap::new(),
        started_ahead: Vec::new(),
        evicted: HashMap::new(),
        displaced: Vec::new(),
        ideal: None,
    };
    work(&mut planner, &owned)
}
