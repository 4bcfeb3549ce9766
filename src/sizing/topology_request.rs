//! What a role asks of one of Kueue's topologies.

use serde::Deserialize;

use crate::job::Role;
use crate::yaml::{Node, Text};

const PREFIX: &str = "kueue.x-k8s.io/podset-";

/// What the annotations of a Pod template ask for.
#[derive(Default)]
pub struct TopologyRequest {
    pub is_written: bool,
    /// The level of which one domain should hold the whole role.
    pub level: Option<Text>,
    pub is_required: bool,
    /// The widest comes first.
    pub slices: Vec<Slice>,
    /// Roles of one group share a domain.
    pub group: Option<Text>,
}

/// The Pods come in lots of `size`, each within one domain of a level.
#[derive(Deserialize)]
pub struct Slice {
    #[serde(rename = "topology")]
    pub level: Text,
    pub size: u32,
}

impl TopologyRequest {
    pub fn of(pod: &Node, role: &Role) -> Self {
        let annotation = |name: &str| pod.annotations()[format!("{PREFIX}{name}").as_str()].scalar_text();
        let layers =
            annotation("slice-required-topology-constraints").and_then(|text| serde_json::from_str(&text).ok());
        // A JobSet's slices are its Jobs, unless it says otherwise.
        let size = annotation("slice-size").and_then(|size| size.parse().ok()).unwrap_or(role.pods_per_replica);
        let single = annotation("slice-required-topology").map(|level| Slice { level, size });
        let mut slices: Vec<Slice> = layers.unwrap_or_else(|| single.into_iter().collect());
        slices.retain(|slice| slice.size > 0);
        let required = annotation("required-topology");
        let level = required.clone().or_else(|| annotation("preferred-topology"));
        Self {
            is_written: level.is_some() || !slices.is_empty() || annotation("unconstrained-topology").is_some(),
            is_required: required.is_some(),
            group: annotation("group-name"),
            level,
            slices,
        }
    }

    pub fn levels(&self) -> impl Iterator<Item = &Text> {
        self.level.iter().chain(self.slices.iter().map(|slice| &slice.level))
    }

    /// The size of a slice that does not divide the count. Kueue leaves the odd Pods gated for good.
    pub fn uneven_slice(&self, pods: u32) -> Option<u32> {
        self.slices.iter().map(|slice| slice.size).find(|&size| !pods.is_multiple_of(size))
    }
}
