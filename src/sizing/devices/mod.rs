//! The devices that drivers publish: which nodes reach them, and who holds them.

mod allocate;
mod demand;
mod matcher;
mod shortage;

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

pub use allocate::{Grant, SelectorFailure};
pub use demand::{ClaimFault, DeviceDemand, DeviceShape};

use self::matcher::Matcher;
use super::bit_set::BitSet;
use super::fleet::Fleet;
use crate::cluster::dra::{Allocation, Device, ResourceSlice, TaintRule};
use crate::cluster::{ClusterPod, Inventory, Resource};
use crate::config::KubernetesVersion;
use crate::k8s::resource::References;

/// From this version on, the scheduler passes over a pool until all of its slices are there.
const SKIPS_INCOMPLETE_POOLS: KubernetesVersion = KubernetesVersion(36);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Nobody,
    Cluster,
    Plan,
}

/// A ResourceClaim that Pods name.
#[derive(Default)]
struct SharedClaim {
    /// The nodes that can use it, if the cluster has allocated it.
    nodes: Option<Vec<bool>>,
    /// Its devices, if the plan has allocated it.
    devices: Vec<usize>,
    users: usize,
}

/// Devices are positions in `all`, which is in the order that the scheduler tries them.
pub struct Devices<'a> {
    inventory: &'a Inventory,
    /// Whether the cluster's claims are taken to be gone.
    is_ideal: bool,
    pub all: Vec<Device<'a>>,
    pub holders: Vec<Holder>,
    /// Those that nobody holds.
    free: BitSet,
    /// The node of each device that belongs to one node.
    homes: Vec<Option<usize>>,
    /// The devices of the slices that name no node.
    networked: Vec<Range<usize>>,
    /// The node of each device that is an accelerator and belongs to one node.
    pub accelerator_nodes: Vec<Option<usize>>,
    /// How many such devices are free on each node.
    pub free_accelerators: Vec<i64>,
    /// The devices that each node reaches.
    reach: Vec<Vec<Range<usize>>>,
    /// The devices that use a feature which muster does not model, with its name.
    unmodelled: Vec<(usize, &'static str)>,
    /// Whether a DeviceTaintRule keeps new claims off each device. The ideal cluster has no such taint.
    tainted: Vec<bool>,
    /// The devices of pools that lack a slice.
    incomplete: Vec<Range<usize>>,
    /// The devices that go when a Pod goes, by its position in the snapshot.
    of_pod: HashMap<usize, Vec<usize>>,
    shared: Vec<SharedClaim>,
    shared_by_name: HashMap<(&'a str, &'a str), usize>,
    matcher: Matcher<'a>,
}

impl<'a> Devices<'a> {
    /// With no `pods`, the cluster is taken to be empty.
    pub fn new(inventory: &'a Inventory, fleet: &mut Fleet, pods: Option<&[ClusterPod]>) -> Self {
        let mut devices = Self {
            inventory,
            is_ideal: pods.is_none(),
            all: Vec::new(),
            holders: Vec::new(),
            free: BitSet::new(0),
            homes: Vec::new(),
            networked: Vec::new(),
            accelerator_nodes: Vec::new(),
            free_accelerators: vec![0; fleet.nodes.len()],
            reach: vec![Vec::new(); fleet.nodes.len()],
            unmodelled: Vec::new(),
            tainted: Vec::new(),
            incomplete: Vec::new(),
            of_pod: HashMap::new(),
            shared: Vec::new(),
            shared_by_name: HashMap::new(),
            matcher: Matcher::default(),
        };
        devices.publish(fleet);
        devices.free = BitSet::new(devices.all.len());
        (0..devices.all.len()).for_each(|device| devices.give(device, Holder::Nobody));
        if let Some(pods) = pods
            && !devices.all.is_empty()
        {
            devices.hold_allocated(pods);
        }
        devices
    }

    /// Takes over what `other`, which has the same devices, has found out about selectors.
    pub fn learn_from(&mut self, other: &Self) {
        self.matcher = other.matcher.clone();
    }

    fn publish(&mut self, fleet: &mut Fleet) {
        let mut slices: Vec<_> = self.inventory.list(Resource::RESOURCE_SLICE, "").map(ResourceSlice::of).collect();
        slices.sort_by_cached_key(|slice| slice.pool());
        let skips_incomplete = self.inventory.version(None) >= SKIPS_INCOMPLETE_POOLS;
        for pool in slices.chunk_by(|left, right| left.pool() == right.pool()) {
            let newest = pool.iter().map(|slice| slice.generation()).max();
            let current: Vec<_> = pool.iter().filter(|slice| Some(slice.generation()) == newest).collect();
            let is_complete = current.iter().all(|slice| slice.slices_in_pool() <= current.len());
            if skips_incomplete && !is_complete {
                continue;
            }
            for &slice in current {
                let added = self.add(slice, fleet);
                self.incomplete.extend((!is_complete).then_some(added));
            }
        }
    }

    fn add(&mut self, slice: ResourceSlice<'a>, fleet: &mut Fleet) -> Range<usize> {
        let (first, home) = (self.all.len(), slice.node_name().and_then(|name| fleet.position(name)));
        let rules: Vec<_> = self.inventory.list(Resource::DEVICE_TAINT_RULE, "").map(TaintRule).collect();
        for device in slice.devices() {
            let mut taints = rules.iter().filter(|rule| !self.is_ideal && rule.may_taint(device));
            self.tainted.push(taints.clone().any(|rule| !rule.has_expressions()));
            if taints.any(|rule| rule.has_expressions()) {
                self.unmodelled.push((self.all.len(), "a DeviceTaintRule with selectors"));
            }
            self.unmodelled.extend(device.unmodelled().map(|feature| (self.all.len(), feature)));
            self.accelerator_nodes.push(device.resource().and(home));
            self.holders.push(Holder::Cluster);
            self.all.push(device);
            self.homes.push(home);
        }
        let added = first..self.all.len();
        if let Some(home) = home {
            self.reach[home].push(added.clone());
        } else if slice.node_name().is_none() {
            self.networked.push(added.clone());
            let nodes = self.reach.iter_mut().zip(fleet.selected_by(slice.node_terms()));
            nodes.filter(|(_, is_picked)| *is_picked).for_each(|(reach, _)| reach.push(added.clone()));
        }
        added
    }

    fn hold_allocated(&mut self, pods: &[ClusterPod]) {
        let positions: HashMap<_, _> = self.all.iter().enumerate().map(|(at, device)| (device.id(), at)).collect();
        for claim in self.inventory.all(Resource::RESOURCE_CLAIM) {
            let Some(allocation) = Allocation::of(claim) else { continue };
            let held: Vec<_> = allocation.devices().filter_map(|id| positions.get(&id).copied()).collect();
            held.iter().for_each(|&device| self.give(device, Holder::Cluster));
            let is_of_one_pod = claim["metadata"]["ownerReferences"].items().iter().any(|owner| owner.kind() == "Pod");
            let user = claim["status"]["reservedFor"][0]["name"].as_str();
            if is_of_one_pod
                && let Some(pod) = user.and_then(|name| ClusterPod::position(pods, claim.namespace(), name))
            {
                self.of_pod.entry(pod).or_default().extend(held);
            }
        }
    }

    /// Frees the devices of the snapshot's Pod at this position, or gives them back to it. Returns their nodes.
    pub fn seat(&mut self, pod: usize, is_seated: bool) -> Vec<usize> {
        let devices = self.of_pod.get(&pod).cloned().unwrap_or_default();
        for &device in &devices {
            self.give(device, if is_seated { Holder::Cluster } else { Holder::Nobody });
        }
        let mut nodes: Vec<_> = devices.into_iter().filter_map(|device| self.homes[device]).collect();
        nodes.dedup();
        nodes
    }

    fn give(&mut self, device: usize, holder: Holder) {
        let holder = if self.tainted[device] { Holder::Cluster } else { holder };
        let before = std::mem::replace(&mut self.holders[device], holder);
        if holder == Holder::Nobody {
            self.free.insert(device);
        } else {
            self.free.remove(device);
        }
        if let Some(node) = self.accelerator_nodes[device] {
            self.free_accelerators[node] += i64::from(holder == Holder::Nobody) - i64::from(before == Holder::Nobody);
        }
    }

    fn within_reach(&self, node: usize) -> impl Iterator<Item = usize> + Clone {
        self.reach[node].iter().cloned().flatten()
    }

    fn is_free(&self, device: usize) -> bool {
        self.free.contains(device)
    }
}
