//! What a claim asks for, and where a Pod's claims come from.

use super::{DeviceId, is_set};
use crate::cluster::quota::{CLAIM_COUNT_KEY, DEVICE_COUNT_SUFFIX};
use crate::cluster::{Inventory, Lookup, Resource};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text, text};

/// Kubernetes allocates no more to one claim.
pub const MOST_DEVICES: u32 = 32;
/// The class of the channel that NVIDIA's controller puts into the template of a ComputeDomain.
const CHANNEL_CLASS: &str = "compute-domain-default-channel.nvidia.com";

#[derive(Clone, Default)]
pub struct ClaimSpec {
    pub requests: Vec<DeviceRequest>,
    pub constraints: Vec<MatchAttribute>,
    /// A field of the claim whose effect muster does not model.
    pub unmodelled: Option<&'static str>,
    /// Whether a request tolerates some taint of a device.
    pub has_tolerations: bool,
}

#[derive(Clone)]
pub struct DeviceRequest {
    pub name: Text,
    /// The entries of `firstAvailable`, or the one under `exactly`.
    pub choices: Vec<DeviceSubRequest>,
}

#[derive(Clone)]
pub struct DeviceSubRequest {
    /// What a constraint calls it: `request`, or `request/choice`.
    pub name: Text,
    pub class: Text,
    /// CEL expressions.
    pub selectors: Vec<Text>,
    pub count: Count,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Count {
    Exactly(u32),
    All,
}

/// The devices of some requests must agree in an attribute.
#[derive(Clone)]
pub struct MatchAttribute {
    /// With none, it binds all requests.
    pub requests: Vec<Text>,
    pub attribute: Text,
}

/// What stands behind an entry of a Pod's `resourceClaims`.
pub enum ClaimSource<'a> {
    /// Each Pod gets a claim of its own.
    Template(ClaimSpec),
    /// One ResourceClaim serves every Pod that names it.
    Shared(&'a Node),
    /// The object does not exist, or neither the repo nor the snapshot can tell.
    Missing { resource: Resource, name: Text, is_certain: bool },
}

/// The devices that a ResourceClaim has been given.
#[derive(Clone, Copy)]
pub struct Allocation<'a>(&'a Node);

impl ClaimSpec {
    pub fn read(spec: &Node) -> Self {
        let devices = &spec["devices"];
        let mut claim = Self::default();
        for request in devices["requests"].items() {
            let name = request["name"].str();
            // Before v1beta2, the fields of `exactly` stood in the request itself.
            let choices = match request["firstAvailable"].items() {
                [] => vec![claim.choice(name.into(), request["exactly"].or(request))],
                listed => listed.iter().map(|it| claim.choice(text!("{name}/{}", it["name"].str()), it)).collect(),
            };
            claim.requests.push(DeviceRequest { name: name.into(), choices });
        }
        for constraint in devices["constraints"].items() {
            let requests = constraint["requests"].items().iter().map(|name| name.str().into()).collect();
            match constraint["matchAttribute"].as_str() {
                Some(attribute) => claim.constraints.push(MatchAttribute { requests, attribute: attribute.into() }),
                None => claim.unmodelled = Some("distinctAttribute"),
            }
        }
        claim
    }

    fn choice(&mut self, name: Text, fields: &Node) -> DeviceSubRequest {
        let mut unmodelled = ["adminAccess", "capacity", "derivedAttributes"].into_iter();
        self.unmodelled = self.unmodelled.or(unmodelled.find(|field| is_set(&fields[*field])));
        self.has_tolerations |= !fields["tolerations"].is_empty();
        let count = match fields["allocationMode"].str() {
            "All" => Count::All,
            _ => Count::Exactly(fields["count"].as_int().map_or(1, |count| count.clamp(1, u32::MAX.into()) as u32)),
        };
        DeviceSubRequest { name, class: fields["deviceClassName"].str().into(), selectors: expressions(fields), count }
    }

    /// What one such claim takes of a ResourceQuota. Of the choices of a request, each class counts its largest.
    pub fn quota_usage(&self) -> Resources {
        let mut usage = Resources::from_iter([(CLAIM_COUNT_KEY.into(), Quantity::whole(1))]);
        for request in &self.requests {
            let mut most = Resources::default();
            for choice in &request.choices {
                let count = if let Count::Exactly(count) = choice.count { count } else { MOST_DEVICES };
                let key = text!("{}{DEVICE_COUNT_SUFFIX}", choice.class);
                most.raise_to(&Resources::from_iter([(key, Quantity::whole(count.into()))]));
            }
            usage.add(&most);
        }
        usage
    }

    fn of_compute_domain() -> Self {
        let (name, class) = (Text::from("channel"), CHANNEL_CLASS.into());
        let choice = DeviceSubRequest { name: name.clone(), class, selectors: Vec::new(), count: Count::Exactly(1) };
        Self { requests: vec![DeviceRequest { name, choices: vec![choice] }], ..Self::default() }
    }
}

/// The CEL expressions of a request, or of the `spec` of a DeviceClass.
pub fn expressions(holder: &Node) -> Vec<Text> {
    holder["selectors"].items().iter().map(|selector| selector["cel"]["expression"].str().into()).collect()
}

impl<'a> Allocation<'a> {
    pub fn of(claim: &'a Node) -> Option<Self> {
        claim["status"].get("allocation").map(Self)
    }

    /// The terms that pick the nodes which reach its devices. They are null if all do.
    pub fn node_terms(self) -> &'a Node {
        &self.0["nodeSelector"]["nodeSelectorTerms"]
    }

    /// Administrative access takes a device from nobody, so it is left out.
    pub fn devices(self) -> impl Iterator<Item = DeviceId<'a>> {
        let held = self.0["devices"]["results"].items().iter().filter(|result| !result["adminAccess"].is_true());
        held.map(|result| (result["driver"].str(), result["pool"].str(), result["device"].str()))
    }
}

impl Inventory {
    /// `entry` is an item of the `resourceClaims` of a Pod in `namespace`.
    pub fn claim_source(&self, entry: &Node, namespace: &str) -> ClaimSource<'_> {
        let (resource, name) = match entry["resourceClaimName"].non_empty() {
            Some(name) => (Resource::RESOURCE_CLAIM, name.str()),
            None => (Resource::CLAIM_TEMPLATE, entry["resourceClaimTemplateName"].str()),
        };
        let is_template = resource == Resource::CLAIM_TEMPLATE;
        match self.find(resource, namespace, name) {
            Lookup::Found(template) if is_template => ClaimSource::Template(ClaimSpec::read(&template["spec"]["spec"])),
            Lookup::Found(claim) => ClaimSource::Shared(claim),
            _ if is_template && self.has_compute_domain_for(name, namespace) => {
                ClaimSource::Template(ClaimSpec::of_compute_domain())
            }
            other => ClaimSource::Missing { resource, name: name.into(), is_certain: other.is_absent() },
        }
    }

    /// What the claims that are made for one Pod with this spec take of a ResourceQuota.
    pub fn claim_usage(&self, spec: &Node, namespace: &str) -> Resources {
        let mut usage = Resources::default();
        for entry in spec["resourceClaims"].items() {
            if let ClaimSource::Template(template) = self.claim_source(entry, namespace) {
                usage.add(&template.quota_usage());
            }
        }
        usage
    }

    fn has_compute_domain_for(&self, template: &str, namespace: &str) -> bool {
        let mut domains = self.list(Resource::COMPUTE_DOMAIN, namespace);
        domains.any(|domain| domain["spec"]["channel"]["resourceClaimTemplate"]["name"].str() == template)
    }
}
