//! Dynamic resource allocation: the devices that drivers publish, and the claims through which Pods get them.

mod accelerators;
mod cel;
mod claim;

pub use accelerators::note_claimed;
pub use cel::{DeviceSelector, Match, compile_selector};
pub use claim::{Allocation, ClaimSource, ClaimSpec, Count, DeviceSubRequest, MOST_DEVICES, expressions};

use crate::yaml::{Node, Text};

/// The fields of a device that change how it is allocated, and that muster does not model.
const UNMODELLED: [&str; 8] = [
    "taints",
    "consumesCounters",
    "allowMultipleAllocations",
    "bindingConditions",
    "nodeAllocatableResources",
    "nodeName",
    "nodeSelector",
    "allNodes",
];

/// One entry of a ResourceSlice's `devices`.
#[derive(Clone, Copy)]
pub struct Device<'a> {
    pub driver: &'a str,
    pub pool: &'a str,
    pub name: &'a str,
    fields: &'a Node,
}

/// A device's driver, pool and name.
pub type DeviceId<'a> = (&'a str, &'a str, &'a str);

#[derive(Clone, Copy)]
pub struct ResourceSlice<'a>(&'a Node);

#[derive(Clone, Copy)]
pub struct TaintRule<'a>(pub &'a Node);

impl TaintRule<'_> {
    /// Whether it keeps new claims off the device, as far as its names tell. With no selector it picks no device.
    pub fn may_taint(self, device: Device) -> bool {
        let selector = &self.0["spec"]["deviceSelector"];
        let names = [("driver", device.driver), ("pool", device.pool), ("device", device.name)];
        matches!(self.0["spec"]["taint"]["effect"].str(), "NoSchedule" | "NoExecute")
            && selector.exists()
            && names.into_iter().all(|(field, name)| selector[field].as_str().is_none_or(|picked| picked == name))
    }

    /// Whether it also picks by class or by CEL, as it could before Kubernetes 1.35.
    pub fn has_expressions(self) -> bool {
        let selector = &self.0["spec"]["deviceSelector"];
        !selector["deviceClassName"].or(&selector["selectors"]).is_empty()
    }
}

impl<'a> ResourceSlice<'a> {
    pub fn of(object: &'a Node) -> Self {
        Self(&object["spec"])
    }

    /// The driver and the name of its pool.
    pub fn pool(self) -> (&'a str, &'a str) {
        (self.0["driver"].str(), self.0["pool"]["name"].str())
    }

    pub fn generation(self) -> i64 {
        self.0["pool"]["generation"].as_int().unwrap_or(0)
    }

    /// How many slices the pool has once the driver has published them all.
    pub fn slices_in_pool(self) -> usize {
        self.0["pool"]["resourceSliceCount"].as_int().and_then(|count| count.try_into().ok()).unwrap_or(1)
    }

    pub fn node_name(self) -> Option<&'a str> {
        self.0["nodeName"].non_empty().map(Node::str)
    }

    /// The terms that pick its nodes if it names none. They are null if it is for all nodes.
    pub fn node_terms(self) -> &'a Node {
        &self.0["nodeSelector"]["nodeSelectorTerms"]
    }

    pub fn devices(self) -> impl Iterator<Item = Device<'a>> {
        let (driver, pool) = self.pool();
        // Before v1beta2, all but the name stood under `basic`.
        let device =
            move |entry: &'a Node| Device { driver, pool, name: entry["name"].str(), fields: entry["basic"].or(entry) };
        self.0["devices"].items().iter().map(device)
    }
}

impl<'a> Device<'a> {
    pub fn id(self) -> DeviceId<'a> {
        (self.driver, self.pool, self.name)
    }

    pub fn attributes(self) -> &'a [(Text, Node)] {
        self.fields["attributes"].entries()
    }

    pub fn capacities(self) -> &'a [(Text, Node)] {
        self.fields["capacity"].entries()
    }

    /// Its attributes and its capacities.
    pub fn facts(self) -> impl Iterator<Item = &'a (Text, Node)> {
        self.attributes().iter().chain(self.capacities())
    }

    pub fn product(self) -> Option<&'a str> {
        self.own_text("productName")
    }

    /// A field of the device whose effect muster does not model.
    pub fn unmodelled(self) -> Option<&'static str> {
        let is_list = |(_, fact): &(Text, Node)| fact.entries().iter().any(|(_, value)| value.is_list());
        let set = UNMODELLED.into_iter().find(|field| is_set(&self.fields[*field]));
        set.or_else(|| self.attributes().iter().any(is_list).then_some("list attributes"))
    }

    /// The value of `domain/name`, such as `{string: Hopper}`. A driver may leave its own domain out.
    pub fn attribute(self, qualified: &str) -> Option<&'a Node> {
        let bare = qualified.strip_prefix(self.driver).and_then(|rest| rest.strip_prefix('/'));
        let attributes = &self.fields["attributes"];
        attributes.get(qualified).or_else(|| attributes.get(bare?))
    }

    /// A string attribute in the driver's own domain.
    fn own_text(self, name: &str) -> Option<&'a str> {
        let bare = self.fields["attributes"].get(name);
        bare.or_else(|| self.attribute(&format!("{}/{name}", self.driver)))?["string"].as_str()
    }
}

fn is_set(field: &Node) -> bool {
    !field.is_empty() && field.as_bool() != Some(false)
}
