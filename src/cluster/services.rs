//! Finding the Services that may select a Pod, without asking each Service of the repo.

use std::collections::HashMap;

use crate::cluster::Resource;
use crate::k8s::document::Document;
use crate::yaml::{Node, Text};

/// Holds the position of each Service among the documents, under its namespace and the rarest value of its selector.
/// Whatever the Service selects has a label with that value.
#[derive(Clone, Default)]
pub struct ServicesBySelector(HashMap<(Text, Text), Vec<usize>>);

/// The entries of a Service's selector that hold for all Pods of a role or for none. An index singles one out.
pub fn labels_of_roles(service: &Node) -> impl Iterator<Item = &(Text, Node)> {
    service["spec"]["selector"].entries().iter().filter(|(key, _)| !key.ends_with("index"))
}

impl ServicesBySelector {
    pub fn of(documents: &[Document]) -> Self {
        let services =
            documents.iter().map(|it| &it.root).enumerate().filter(|(_, it)| Resource::SERVICE.is_kind_of(it));
        let mut counts = HashMap::<&str, usize>::new();
        for (_, value) in services.clone().flat_map(|(_, service)| labels_of_roles(service)) {
            *counts.entry(value.str()).or_default() += 1;
        }
        let mut index = Self::default();
        for (at, service) in services {
            if let Some(rarest) =
                labels_of_roles(service).map(|(_, value)| value.str()).min_by_key(|value| counts[value])
            {
                index.0.entry((service.namespace_or_default().into(), rarest.into())).or_default().push(at);
            }
        }
        index
    }

    /// The positions, in order, of the Services that may select a Pod whose labels have these values.
    pub fn candidates<'v>(&self, namespace: &str, values: impl Iterator<Item = &'v str>) -> Vec<usize> {
        let found = values.filter_map(|value| self.0.get(&(namespace.into(), value.into())));
        let mut positions: Vec<_> = found.flatten().copied().collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}
