//! The use of GPUs, node by node.

use std::collections::{BTreeSet, HashMap};

use super::JobStatus;
use crate::cluster::{ClusterNode, Snapshot};
use crate::config::Accelerators;
use crate::resources::Resources;
use crate::yaml::Text;

/// One kind of accelerator on one node.
pub struct NodeUse<'a> {
    pub node: &'a ClusterNode,
    pub resource: Text,
    pub total: i64,
    pub used: i64,
    /// The namespace and name of each job that holds some.
    pub jobs: BTreeSet<(&'a str, &'a str)>,
}

impl NodeUse<'_> {
    /// Why the node takes no new Pods.
    pub fn obstacle(&self) -> Option<&'static str> {
        let down = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
        let is_down = self.node.taints.items().iter().any(|taint| down.contains(&taint["key"].str()));
        is_down.then_some("not ready").or(self.node.cordoned.then_some("cordoned"))
    }

    /// What a new Pod could get.
    pub fn free(&self) -> i64 {
        if self.obstacle().is_some() { 0 } else { self.total.saturating_sub(self.used).max(0) }
    }
}

pub fn nodes<'a>(snapshot: &'a Snapshot, jobs: &[JobStatus<'a>], accelerators: &Accelerators) -> Vec<NodeUse<'a>> {
    let mut used = HashMap::<&str, Resources>::new();
    for pod in snapshot.pods.iter().filter(|pod| !pod.is_finished()) {
        if let Some(node) = &pod.node_name {
            used.entry(node).or_default().add(&accelerators.among(&pod.requests));
        }
    }
    let mut holders = HashMap::<_, BTreeSet<_>>::new();
    for job in jobs {
        for pod in job.pods.iter().filter(|member| member.holds_node()).map(|member| member.pod) {
            for (resource, _) in accelerators.among(&pod.requests).iter() {
                let place = (pod.node_name.as_deref(), resource.clone());
                holders.entry(place).or_default().insert((job.namespace, job.name));
            }
        }
    }
    let mut rows = Vec::new();
    for node in &snapshot.nodes {
        let used = used.remove(node.name.as_str()).unwrap_or_default();
        // A node whose device plugin is down offers none, while its Pods still hold theirs.
        let mut present = accelerators.among(&node.allocatable);
        present.raise_to(&used);
        rows.extend(present.iter().map(|(resource, _)| NodeUse {
            node,
            resource: resource.clone(),
            total: node.allocatable.get(resource).unwrap_or_default().units(),
            used: used.get(resource).unwrap_or_default().units(),
            jobs: holders.remove(&(Some(node.name.as_str()), resource.clone())).unwrap_or_default(),
        }));
    }
    rows
}
