//! A Pod's claims, resolved against the classes and the devices.

use std::cell::Cell;
use std::rc::Rc;

use super::matcher::DeviceSelection;
use super::{Devices, SharedClaim};
use crate::base::words;
use crate::cluster::dra::{self, Allocation, ClaimSource, ClaimSpec, Count, DeviceSubRequest};
use crate::cluster::{Lookup, Resource};
use crate::sizing::fleet::Fleet;
use crate::yaml::{Node, Text};

/// What each Pod of one Pod set claims.
#[derive(Default)]
pub struct DeviceDemand {
    pub(super) claims: Vec<WantedClaim>,
    /// How often the search for an allocation has had to take a device back.
    pub(super) backtracks: Cell<u32>,
    /// Whether a Pod on one node can change the room on another, through a shared claim or a device of many nodes.
    spans_nodes: bool,
}

/// The choices of each request, as the address of a selection and a count.
pub type DeviceShape = Vec<Vec<(usize, Count)>>;

pub(super) struct WantedClaim {
    /// A position in `Devices::shared`.
    pub shared: Option<usize>,
    /// The choices of each request.
    pub requests: Vec<Vec<WantedDevices>>,
}

pub(super) struct WantedDevices {
    pub class: Text,
    pub count: Count,
    pub selection: Rc<DeviceSelection>,
    /// The position in its claim, and the attribute, of each `matchAttribute` that binds it.
    pub constraints: Vec<(usize, Text)>,
}

/// Why a Pod's claims cannot be put to the devices.
pub enum ClaimFault {
    /// An object that they need does not exist.
    Missing {
        resource: Resource,
        name: Text,
    },
    Unknown(String),
}

impl WantedDevices {
    pub fn accepts(&self, device: usize) -> bool {
        self.selection.accepted.contains(device)
    }
}

impl DeviceDemand {
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    /// How many devices each Pod gets at least.
    pub fn least_devices(&self) -> i64 {
        let count = |wanted: &WantedDevices| if let Count::Exactly(count) = wanted.count { count.into() } else { 1 };
        self.requests().filter_map(|choices| choices.iter().map(count).min()).fold(0, i64::saturating_add)
    }

    /// All that decides its room on a node, if that depends on the node alone.
    pub fn shape(&self) -> Option<DeviceShape> {
        let of_choice = |wanted: &WantedDevices| (Rc::as_ptr(&wanted.selection).addr(), wanted.count);
        (!self.spans_nodes).then(|| self.requests().map(|choices| choices.iter().map(of_choice).collect()).collect())
    }

    /// The class that the request at this position prefers.
    pub fn class_of(&self, request: usize) -> &str {
        self.requests().nth(request).and_then(|choices| choices.first()).map_or("", |wanted| wanted.class.as_str())
    }

    fn requests(&self) -> impl Iterator<Item = &Vec<WantedDevices>> {
        self.claims.iter().flat_map(|claim| &claim.requests)
    }

    pub(super) fn choices(&self) -> impl Iterator<Item = &WantedDevices> {
        self.requests().flatten()
    }
}

impl<'a> Devices<'a> {
    pub fn demand(&mut self, sources: &[ClaimSource<'a>], fleet: &mut Fleet) -> Result<DeviceDemand, ClaimFault> {
        let mut demand = DeviceDemand::default();
        for source in sources {
            demand.claims.push(match source {
                ClaimSource::Template(spec) => self.wanted_claim(spec, None)?,
                ClaimSource::Shared(claim) => {
                    let shared = self.shared_claim(claim, fleet);
                    self.wanted_claim(&ClaimSpec::read(&claim["spec"]), Some(shared))?
                }
                ClaimSource::Missing { resource, name, is_certain } => {
                    return Err(missing(*resource, name, *is_certain));
                }
            });
        }
        let may_roam = |wanted: &WantedDevices| self.networked.iter().cloned().flatten().any(|it| wanted.accepts(it));
        demand.spans_nodes = demand.claims.iter().any(|claim| claim.shared.is_some()) || demand.choices().any(may_roam);
        Ok(demand)
    }

    fn wanted_claim(&mut self, spec: &ClaimSpec, shared: Option<usize>) -> Result<WantedClaim, ClaimFault> {
        if let Some(field) = spec.unmodelled {
            return Err(ClaimFault::Unknown(format!("its claim uses `{field}`, which muster does not model")));
        }
        if spec.has_tolerations && self.tainted.contains(&true) {
            return Err(ClaimFault::Unknown(
                "its claim tolerates taints of devices, which muster does not model".into(),
            ));
        }
        let mut requests = Vec::new();
        for request in &spec.requests {
            let wanted = |choice: &DeviceSubRequest| {
                let binds =
                    |names: &[Text]| names.is_empty() || names.contains(&request.name) || names.contains(&choice.name);
                let binding = spec.constraints.iter().enumerate().filter(|(_, it)| binds(&it.requests));
                self.wanted_devices(choice, binding.map(|(at, it)| (at, it.attribute.clone())).collect())
            };
            requests.push(request.choices.iter().map(wanted).collect::<Result<_, _>>()?);
        }
        Ok(WantedClaim { shared, requests })
    }

    fn wanted_devices(
        &mut self,
        choice: &DeviceSubRequest,
        constraints: Vec<(usize, Text)>,
    ) -> Result<WantedDevices, ClaimFault> {
        let class = match self.inventory.find(Resource::DEVICE_CLASS, "", &choice.class) {
            Lookup::Found(class) => &class["spec"],
            other => return Err(missing(Resource::DEVICE_CLASS, &choice.class, other.is_absent())),
        };
        if !self.inventory.knows_any(Resource::RESOURCE_SLICE) {
            return Err(ClaimFault::Unknown("the snapshot does not list ResourceSlices".into()));
        }
        let expressions = dra::expressions(class).into_iter().chain(choice.selectors.iter().cloned()).collect();
        let selection = self.matcher.select(expressions, &self.all, &self.inventory.environment);
        let wanted = WantedDevices { class: choice.class.clone(), count: choice.count, selection, constraints };
        self.beyond_the_model(&wanted).map_or(Ok(wanted), |reason| Err(ClaimFault::Unknown(reason)))
    }

    fn beyond_the_model(&self, wanted: &WantedDevices) -> Option<String> {
        if let Some(reason) = &wanted.selection.doubt {
            return Some(format!("muster cannot evaluate a selector for class `{}`: {reason}", wanted.class));
        }
        if let Some((_, feature)) = self.unmodelled.iter().find(|(device, _)| wanted.accepts(*device)) {
            return Some(format!("devices of class `{}` have `{feature}`, which muster does not model", wanted.class));
        }
        if wanted.count != Count::All {
            return None;
        }
        let device = self.incomplete.iter().cloned().flatten().find(|&device| wanted.accepts(device))?;
        Some(format!("it claims all devices of a node, and pool `{}` lacks a slice", self.all[device].pool))
    }

    fn shared_claim(&mut self, claim: &'a Node, fleet: &mut Fleet) -> usize {
        *self.shared_by_name.entry((claim.namespace(), claim.name())).or_insert_with(|| {
            let allocation = if self.is_ideal { None } else { Allocation::of(claim) };
            let nodes = allocation.map(|allocation| fleet.selected_by(allocation.node_terms()));
            let users = allocation.map_or(0, |_| claim["status"]["reservedFor"].items().len());
            self.shared.push(SharedClaim { nodes, devices: Vec::new(), users });
            self.shared.len() - 1
        })
    }
}

fn missing(resource: Resource, name: &Text, is_certain: bool) -> ClaimFault {
    if is_certain {
        return ClaimFault::Missing { resource, name: name.clone() };
    }
    ClaimFault::Unknown(format!(
        "neither the repo nor the snapshot has its {} `{}`",
        resource.kind,
        words::excerpt(name)
    ))
}
