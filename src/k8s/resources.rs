//! Amounts by resource name, and what a Pod asks the scheduler for.

use crate::k8s::quantity::Quantity;
use crate::yaml::{Node, Text};

/// A whole GPU of any vendor, as opposed to a slice or another accelerator.
pub fn is_gpu(resource: &str) -> bool {
    resource.ends_with("/gpu")
}

/// Sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources(Vec<(Text, Quantity)>);

impl Resources {
    /// Reads a map such as `resources.limits`, and skips any value that is not a quantity.
    pub fn read(map: &Node) -> Self {
        let mut resources = Self::default();
        resources.set_all(map);
        resources
    }

    /// A container's requests once the API server has filled the missing ones from its limits.
    pub fn of_container(container: &Node) -> Self {
        let resources = &container["resources"];
        let mut requests = Self::read(&resources["limits"]);
        requests.set_all(&resources["requests"]);
        requests
    }

    fn set_all(&mut self, map: &Node) {
        for (name, amount) in map.entries() {
            if let Some(amount) = amount.as_quantity() {
                self.update(name, |_| amount);
            }
        }
    }

    /// What the scheduler reserves for a Pod with this spec.
    pub fn of_pod(spec: &Node) -> Self {
        let mut total = Self::across_containers(spec, Self::of_container);
        let pod_level = &spec["resources"];
        for (name, limit) in Self::read(&pod_level["limits"]).iter() {
            total.update(name, |own| own.unwrap_or(limit));
        }
        total.set_all(&pod_level["requests"]);
        total.add(&Self::read(&spec["overhead"]));
        total
    }

    /// The peak of `amounts` over a Pod's life: init containers run one by one, and sidecars stay.
    pub fn across_containers(spec: &Node, amounts: impl Fn(&Node) -> Self) -> Self {
        let (mut running, mut peak) = (Self::default(), Self::default());
        for container in spec["initContainers"].items() {
            if crate::k8s::pod::is_sidecar(container) {
                running.add(&amounts(container));
            } else {
                let mut during = amounts(container);
                during.add(&running);
                peak.raise_to(&during);
            }
        }
        for own in spec["containers"].items().iter().map(amounts) {
            if running.is_empty() { running = own } else { running.add(&own) }
        }
        running.raise_to(&peak);
        running
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, Quantity)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn get(&self, name: &str) -> Option<Quantity> {
        self.position(name).ok().map(|at| self.0[at].1)
    }

    pub fn set(&mut self, name: Text, amount: Quantity) {
        self.update(&name, |_| amount);
    }

    /// `change` gets the amount that the resource has so far, if it has any.
    fn update(&mut self, name: &Text, change: impl FnOnce(Option<Quantity>) -> Quantity) {
        match self.position(name) {
            Ok(at) => self.0[at].1 = change(Some(self.0[at].1)),
            Err(at) => self.0.insert(at, (name.clone(), change(None))),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.add_times(other, 1);
    }

    pub fn add_times(&mut self, other: &Self, times: u32) {
        if times == 0 {
            return;
        }
        for (name, amount) in other.iter() {
            self.update(name, |own| own.unwrap_or_default() + amount * times);
        }
    }

    /// Takes the larger amount of each resource.
    pub fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.update(name, |own| own.map_or(amount, |own| own.max(amount)));
        }
    }

    /// What it has more of than `other`, and how much more.
    pub fn beyond(&self, other: &Self) -> Self {
        let differences =
            self.iter().map(|(name, amount)| (name.clone(), amount - other.get(name).unwrap_or_default()));
        differences.filter(|(_, amount)| *amount > Quantity::ZERO).collect()
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        // The first letters mostly differ, which spares a call to compare the rest.
        self.0.binary_search_by(|(own, _)| (own.bytes().next(), own.as_str()).cmp(&(name.bytes().next(), name)))
    }
}

/// A later amount replaces an earlier one of the same name.
impl Extend<(Text, Quantity)> for Resources {
    fn extend<I: IntoIterator<Item = (Text, Quantity)>>(&mut self, amounts: I) {
        amounts.into_iter().for_each(|(name, amount)| self.set(name, amount));
    }
}

impl FromIterator<(Text, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Text, Quantity)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        resources.extend(amounts);
        resources
    }
}

impl From<&Resources> for Node {
    fn from(resources: &Resources) -> Self {
        Self::from_entries(resources.iter().map(|(name, amount)| (name.clone(), amount)))
    }
}
