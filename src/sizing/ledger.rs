//! What is left on each node, in whole numbers.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::devices::{DeviceShape, Devices, Grant};
use super::domain_tree::DomainRooms;
use super::fleet::Fleet;
use super::holdings::{self, Holdings};
use super::limit::Obstacle;
use super::node_memo::{NodeGroups, NodeMemo};
use super::residents::{Resident, Residents};
use super::workload::{PodSet, Workload};
use crate::cluster::{ClusterNode, ClusterPod, Inventory};
use crate::config::Accelerators;
use crate::job::Job;
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text};

pub const POD_SLOTS: &str = "pods";
/// The kubelet's default, for a pool or a hand-written node that does not say.
const USUAL_POD_SLOTS: i64 = 110;

/// One resource across the nodes.
pub struct Column {
    pub name: Text,
    pub is_accelerator: bool,
    pub total: i64,
    pub allocatable: Vec<i64>,
    /// Negative where a node is overcommitted.
    pub free: Vec<i64>,
}

/// Positive amounts, each with the position of its column. Accelerators come first.
pub type Demand = Vec<(usize, i64)>;

/// All that decides whether a node has room for a Pod, other Pods aside. The first is the address of its node filter.
pub type PodShape = (usize, Demand, DeviceShape);

/// What jobs have asked about every node.
#[derive(Default)]
pub struct NodeMemos {
    /// The nodes that have room, by how many accelerators they have free.
    pub vacancies: NodeMemo<PodShape, NodeGroups<u8>>,
    pub obstacles: NodeMemo<PodShape, NodeGroups<Obstacle>>,
    /// The key also has the address of the tree, and what the Pods at each depth must be a multiple of.
    pub domain_rooms: NodeMemo<(PodShape, usize, Vec<i64>), DomainRooms>,
}

pub struct Ledger<'a> {
    pub fleet: Fleet<'a>,
    pub residents: Residents<'a>,
    pub devices: Devices<'a>,
    pub holdings: Holdings<'a>,
    /// The accelerators, and then the other resources that some job asks for.
    pub columns: Vec<Column>,
    /// How often a Pod of the snapshot has left each node or come to it.
    pub moves: Vec<usize>,
    /// The node of each lasting change of free room, in order.
    pub changes: Vec<usize>,
    pub memos: NodeMemos,
}

/// The room that the plan has given to a Pod of a Workload that waited.
pub struct Lodging {
    resident: usize,
    demand: Demand,
}

/// The snapshot's Pods, in its order, each on the node that it holds.
pub fn residents_of<'a>(pods: &'a [ClusterPod], nodes: &[ClusterNode], inventory: &'a Inventory) -> Residents<'a> {
    let positions: HashMap<_, _> = nodes.iter().enumerate().map(|(at, node)| (&node.name, at)).collect();
    let mut residents = Residents::new(inventory);
    for pod in pods {
        residents.add(Resident {
            namespace: &pod.namespace,
            labels: &pod.labels,
            host_ports: &pod.host_ports,
            anti_affinity: &pod.anti_affinity,
            terminating: pod.terminating,
            node: if pod.is_finished() {
                None
            } else {
                pod.node_name.as_ref().and_then(|name| positions.get(name)).copied()
            },
        });
    }
    residents
}

/// The amount in whole units, rounded as the scheduler does.
pub fn counted(name: &str, amount: Quantity) -> i64 {
    if name == "cpu" { amount.millis() } else { amount.units() }
}

/// Turns the result of [`counted`] back into a quantity for a message.
pub fn quantity(name: &str, amount: i64) -> Quantity {
    const MEBI: i64 = 1 << 20;
    let written = match name {
        "cpu" => Quantity::parse(&format!("{amount}m")),
        _ if amount >= MEBI && !name.contains('/') => Quantity::parse(&format!("{}Mi", amount / MEBI)),
        _ => None,
    };
    written.unwrap_or(Quantity::whole(amount))
}

impl<'a> Ledger<'a> {
    /// `pods` are the first of the `residents`. With none, the cluster is taken to be empty.
    pub fn new(
        mut fleet: Fleet<'a>,
        residents: Residents<'a>,
        pods: Option<&'a [ClusterPod]>,
        workloads: &[Workload],
        accelerators: &Accelerators,
    ) -> Self {
        let offered: BTreeSet<_> =
            fleet.nodes.iter().flat_map(|node| node.allocatable.iter()).map(|(name, _)| name.as_str()).collect();
        let asked =
            workloads.iter().flat_map(|workload| &workload.pod_sets).flat_map(|pod_set| pod_set.requests.iter());
        let offered = offered.into_iter().filter(|name| accelerators.includes(name));
        let names: BTreeSet<_> = offered.chain(asked.map(|(name, _)| name.as_str())).chain([POD_SLOTS]).collect();
        let column = |name: &str| {
            let unstated = if name == POD_SLOTS { USUAL_POD_SLOTS } else { 0 };
            let offer =
                |node: &ClusterNode| node.allocatable.get(name).map_or(unstated, |amount| counted(name, amount).max(0));
            let allocatable: Vec<_> = fleet.nodes.iter().map(offer).collect();
            Column {
                name: name.into(),
                is_accelerator: accelerators.includes(name),
                total: allocatable.iter().copied().fold(0, i64::saturating_add),
                free: allocatable.clone(),
                allocatable,
            }
        };
        let mut columns: Vec<_> = names.into_iter().map(column).collect();
        columns.sort_by_key(|column| !column.is_accelerator);
        let mut holdings = Holdings::default();
        for (at, (pod, resident)) in pods.unwrap_or_default().iter().zip(&residents.all).enumerate() {
            let Some(node) = resident.node else { continue };
            let mut held = pod.claimed.as_ref().map_or(0, |claimed| accelerators.count(claimed));
            for column in &mut columns {
                let share = column.share(&pod.requests);
                column.free[node] = column.free[node].saturating_sub(share);
                held = held.saturating_add(if column.is_accelerator { share } else { 0 });
            }
            if held > 0 {
                holdings.add((&pod.namespace, holdings::holder_of(pod)), at, node, held);
            }
        }
        let devices = Devices::new(residents.inventory, &mut fleet, pods);
        let moves = vec![0; fleet.nodes.len()];
        Self { fleet, residents, devices, holdings, columns, moves, changes: Vec::new(), memos: NodeMemos::default() }
    }

    pub fn demand(&self, requests: &Resources) -> Demand {
        let shares = self.columns.iter().map(|column| column.share(requests));
        shares.enumerate().filter(|&(_, amount)| amount > 0).collect()
    }

    /// The first column of which the node has too little.
    pub fn shortage(&self, demand: &Demand, node: usize) -> Option<usize> {
        demand.iter().find(|&&(column, amount)| self.columns[column].free[node] < amount).map(|&(column, _)| column)
    }

    /// How many such Pods the node's resources can take.
    pub fn room(&self, demand: &Demand, node: usize) -> i64 {
        demand.iter().map(|&(column, amount)| self.columns[column].free[node] / amount).min().unwrap_or(0).max(0)
    }

    pub fn accelerators(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().take_while(|column| column.is_accelerator)
    }

    /// Takes the room of `pods` Pods from the node. A negative number gives it back.
    fn take(&mut self, demand: &Demand, node: usize, pods: i64) {
        self.take_on_trial(demand, node, pods);
        self.changes.push(node);
    }

    /// The same for a caller that will undo it, so that the memos need not hear of it.
    pub fn take_on_trial(&mut self, demand: &Demand, node: usize, pods: i64) {
        for &(column, amount) in demand {
            let free = &mut self.columns[column].free[node];
            *free = free.saturating_sub(amount.saturating_mul(pods));
        }
    }

    /// Moves the snapshot's Pod at this position to a node or off it, and gives the node that it had.
    pub fn seat(&mut self, at: usize, pod: &ClusterPod, node: Option<usize>) -> Option<usize> {
        let (demand, before) = (self.demand(&pod.requests), std::mem::replace(&mut self.residents.all[at].node, node));
        self.changes.extend(self.devices.seat(at, node.is_some()));
        if before.is_some() != node.is_some() {
            self.holdings.seat(at, node.is_some());
        }
        for (node, pods) in [(before, -1), (node, 1)] {
            if let Some(node) = node {
                self.take(&demand, node, pods);
                self.moves[node] += 1;
            }
        }
        before
    }

    /// Promises a node to a Pod, for every later job to see.
    pub fn reserve(&mut self, job: &'a Job, pod_set: &'a PodSet, node: usize, grant: &Grant) {
        let (namespace, before) = (job.namespace_or_default(), self.free_accelerators(node));
        self.take(&self.demand(&pod_set.requests), node, 1);
        self.devices.take(grant);
        let held = before.saturating_sub(self.free_accelerators(node));
        self.holdings.add((namespace, &job.name), self.residents.all.len(), node, held);
        let PodSet { labels, host_ports, anti_affinity, .. } = pod_set;
        self.residents.add(Resident {
            namespace,
            labels,
            host_ports,
            anti_affinity,
            terminating: false,
            node: Some(node),
        });
    }

    /// Gives a node to a Pod of which only the requests are known.
    pub fn lodge(&mut self, job: (&'a str, &'a str), demand: &Demand, node: usize, accelerators: i64) -> Lodging {
        let (at, nothing) = (self.residents.all.len(), const { &Node::NULL });
        self.take(demand, node, 1);
        self.holdings.add(job, at, node, accelerators);
        self.residents.add(Resident {
            namespace: job.0,
            labels: nothing,
            host_ports: &[],
            anti_affinity: nothing,
            terminating: false,
            node: Some(node),
        });
        Lodging { resident: at, demand: demand.clone() }
    }

    /// Takes a Pod that [`Self::lodge`] gave a node off it again, and returns that node.
    pub fn dislodge(&mut self, Lodging { resident, demand }: Lodging) -> Option<usize> {
        let node = self.residents.all[resident].node.take()?;
        self.take(&demand, node, -1);
        self.holdings.seat(resident, false);
        Some(node)
    }

    /// The accelerators of any sort that are free on the node.
    pub fn free_accelerators(&self, node: usize) -> i64 {
        self.accelerators()
            .map(|column| column.free[node])
            .fold(self.devices.free_accelerators[node], i64::saturating_add)
    }
}

impl Column {
    /// What a Pod with these requests takes of it.
    pub fn share(&self, requests: &Resources) -> i64 {
        if self.name == POD_SLOTS {
            1
        } else {
            requests.get(&self.name).map_or(0, |amount| counted(&self.name, amount).max(0))
        }
    }
}
