//! Claimed devices counted as accelerators, under the name that a device plugin would give them.

use std::collections::{HashMap, HashSet};

use super::claim::{DeviceRequest, DeviceSubRequest, expressions};
use super::{Allocation, ClaimSource, Count, Device, ResourceSlice};
use crate::cluster::{ClusterPod, Inventory, Resource, Snapshot};
use crate::config::Accelerators;
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::yaml::Node;

const NVIDIA: &str = "gpu.nvidia.com";
const NVIDIA_MIG: &str = "nvidia.com/mig-device";

/// The drivers of accelerators. Each installs a DeviceClass of its own name.
const ACCELERATOR_DRIVERS: [(&str, &str); 6] = [
    (NVIDIA, "nvidia.com/gpu"),
    ("gpu.amd.com", "amd.com/gpu"),
    ("gpu.intel.com", "gpu.intel.com/xe"),
    ("gaudi.intel.com", "habana.ai/gaudi"),
    ("tpu.google.com", "google.com/tpu"),
    ("neuron.aws.com", "aws.amazon.com/neuron"),
];

/// Parts of the names of classes and drivers that give network cards and NVLink channels.
const NO_ACCELERATORS: [&str; 3] = ["compute-domain", "dra.net", "dranet"];

fn resource_of_driver(driver: &str) -> Option<&'static str> {
    ACCELERATOR_DRIVERS.iter().find(|(known, _)| *known == driver).map(|(_, resource)| *resource)
}

impl Device<'_> {
    /// `None` if it is no accelerator.
    pub fn resource(self) -> Option<&'static str> {
        let is_mig = self.driver == NVIDIA && self.own_text("type") == Some("mig");
        if is_mig { Some(NVIDIA_MIG) } else { resource_of_driver(self.driver) }
    }
}

impl Inventory {
    /// The accelerators that a Pod with this spec holds, by request or by claim. `None` if its claims do not tell.
    pub fn accelerators_of_pod(&self, spec: &Node, namespace: &str, known: &Accelerators) -> Option<Resources> {
        let mut held = Resources::of_pod(spec);
        for entry in spec["resourceClaims"].items() {
            held.add(&self.claimed(entry, "", namespace)?);
        }
        Some(known.among(&held))
    }

    /// The accelerators that one container of that Pod sees.
    pub fn accelerators_of_container(
        &self,
        container: &Node,
        spec: &Node,
        namespace: &str,
        known: &Accelerators,
    ) -> Option<Resources> {
        let mut held = Resources::of_container(container);
        for used in container["resources"]["claims"].items() {
            let entry = spec["resourceClaims"].named(used["name"].str())?;
            held.add(&self.claimed(entry, used["request"].str(), namespace)?);
        }
        Some(known.among(&held))
    }

    /// What an entry of `resourceClaims` gives through one of its requests, or through all if `only` is empty.
    fn claimed(&self, entry: &Node, only: &str, namespace: &str) -> Option<Resources> {
        // The devices of a shared claim belong to no one Pod, so a sum over Pods would count them many times.
        let ClaimSource::Template(claim) = self.claim_source(entry, namespace) else { return None };
        let mut held = Resources::default();
        for request in claim.requests.iter().filter(|request| only.is_empty() || request.name == only) {
            held.add(&self.requested(request)?);
        }
        Some(held)
    }

    /// A request has a count only if all of its choices give the same.
    fn requested(&self, request: &DeviceRequest) -> Option<Resources> {
        let mut outcomes = request.choices.iter().map(|choice| self.chosen(choice));
        let first = outcomes.next()??;
        outcomes.all(|other| other.as_ref() == Some(&first)).then_some(first)
    }

    fn chosen(&self, choice: &DeviceSubRequest) -> Option<Resources> {
        let class = self.find(Resource::DEVICE_CLASS, "", &choice.class).found().map(|class| &class["spec"]);
        let selectors = class.map(expressions).unwrap_or_default();
        let mentions = |text: &str| choice.class.contains(text) || selectors.iter().any(|own| own.contains(text));
        if NO_ACCELERATORS.into_iter().any(mentions) {
            return Some(Resources::default());
        }
        let is_mig = ["mig.nvidia.com", "'mig'", "\"mig\""].into_iter().any(mentions);
        let of_driver = ACCELERATOR_DRIVERS.iter().find(|(driver, _)| mentions(driver)).map(|(_, resource)| *resource);
        let declared = class.and_then(|class| class["extendedResourceName"].as_str());
        let resource = is_mig.then_some(NVIDIA_MIG).or(of_driver).or(declared)?;
        let Count::Exactly(count) = choice.count else { return None };
        Some(Resources::from_iter([(resource.into(), Quantity::whole(count.into()))]))
    }
}

/// Gives each Pod with claims the accelerators that are allocated to it. A shared claim counts for its first Pod.
pub fn note_claimed(snapshot: &mut Snapshot) {
    let Some(claims) = snapshot.objects.get(&Resource::RESOURCE_CLAIM) else { return };
    let slices = snapshot.objects.get(&Resource::RESOURCE_SLICE).into_iter().flatten().map(ResourceSlice::of);
    // The driver tells what any other device is.
    let partitions = slices.flat_map(ResourceSlice::devices).filter(|device| device.resource() == Some(NVIDIA_MIG));
    let partitions: HashSet<_> = partitions.map(Device::id).collect();
    let mut by_pod = HashMap::<_, Resources>::new();
    for claim in claims {
        let Some(allocation) = Allocation::of(claim) else { continue };
        let mut users =
            claim["status"]["reservedFor"].items().iter().map(|user| (claim.namespace(), user["name"].str()));
        let Some(first) = users.next() else { continue };
        let held = by_pod.entry(first).or_default();
        for id in allocation.devices() {
            let resource = if partitions.contains(&id) { Some(NVIDIA_MIG) } else { resource_of_driver(id.0) };
            held.add(&resource.map(|name| (name.into(), Quantity::whole(1))).into_iter().collect());
        }
        for other in users {
            by_pod.entry(other).or_default();
        }
    }
    for ((namespace, name), held) in by_pod {
        if let Some(at) = ClusterPod::position(&snapshot.pods, namespace, name) {
            snapshot.pods[at].claimed = Some(held);
        }
    }
}
