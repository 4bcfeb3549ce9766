//! A cluster at one moment.

use std::collections::BTreeMap;

use super::Resource;
use crate::config::KubernetesVersion;
use crate::pod;
use crate::resources::Resources;
use crate::yaml::{Node, Text};

#[derive(Debug, Default)]
pub struct Snapshot {
    pub version: Option<KubernetesVersion>,
    /// Each served job kind as `group/version/Kind`. `None` if unknown.
    pub served_kinds: Option<Vec<Text>>,
    /// Sorted by name.
    pub nodes: Vec<ClusterNode>,
    /// Sorted by namespace and name.
    pub pods: Vec<ClusterPod>,
    /// In their Kubernetes form. A resource with no entry is unknown; one with an empty list has no objects.
    pub objects: BTreeMap<Resource, Vec<Node>>,
}

#[derive(Clone, Debug)]
pub struct ClusterNode {
    pub name: Text,
    pub labels: Node,
    /// `spec.taints`.
    pub taints: Node,
    pub cordoned: bool,
    pub allocatable: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort {
    pub port: i64,
    pub protocol: Text,
    /// Empty for every address.
    pub address: Text,
}

#[derive(Debug)]
pub struct ClusterPod {
    pub namespace: Text,
    pub name: Text,
    pub labels: Node,
    /// Only muster's own.
    pub annotations: Node,
    pub node_name: Option<Text>,
    pub phase: Phase,
    pub terminating: bool,
    /// What the scheduler reserves for it.
    pub requests: Resources,
    pub limits: Resources,
    pub has_claims: bool,
    pub host_ports: Vec<HostPort>,
    /// The terms of its required Pod anti-affinity.
    pub anti_affinity: Node,
}

impl ClusterNode {
    pub fn from_object(object: &Node) -> Self {
        Self {
            name: object.name().into(),
            labels: object.labels().clone(),
            taints: object["spec"]["taints"].clone(),
            cordoned: object["spec"]["unschedulable"].is_true(),
            allocatable: Resources::read(object["status"]["allocatable"].or(&object["status"]["capacity"])),
        }
    }
}

impl HostPort {
    /// The ports that a Pod with this spec holds on its node while it runs.
    pub fn of_pod(spec: &Node) -> Vec<Self> {
        let sidecars = spec["initContainers"].items().iter().filter(|container| pod::is_sidecar(container));
        let ports = sidecars.chain(spec["containers"].items()).flat_map(|container| container["ports"].items());
        let held = |port: &Node| {
            let implied = port["containerPort"].as_int().filter(|_| spec["hostNetwork"].is_true());
            Some(Self {
                port: port["hostPort"].as_int().filter(|&number| number > 0).or(implied)?,
                protocol: port["protocol"].non_empty().map_or("TCP", Node::str).into(),
                address: Some(port["hostIP"].str()).filter(|&address| address != "0.0.0.0").unwrap_or_default().into(),
            })
        };
        ports.filter_map(held).collect()
    }
}

impl ClusterPod {
    pub fn from_object(object: &Node) -> Self {
        let spec = &object["spec"];
        let own_annotations = object.annotations().entries().iter().filter(|(key, _)| key.starts_with("muster/"));
        Self {
            namespace: object["metadata"]["namespace"].as_str().unwrap_or(crate::document::DEFAULT_NAMESPACE).into(),
            name: object.name().into(),
            labels: object.labels().clone(),
            annotations: Node::from_entries(own_annotations.cloned()),
            node_name: spec["nodeName"].non_empty().map(|name| name.str().into()),
            phase: match object["status"]["phase"].str() {
                "" | "Pending" => Phase::Pending,
                "Running" => Phase::Running,
                "Succeeded" => Phase::Succeeded,
                "Failed" => Phase::Failed,
                _ => Phase::Unknown,
            },
            terminating: object["metadata"]["deletionTimestamp"].exists(),
            requests: Resources::of_pod(spec),
            limits: Resources::across_containers(spec, |container| Resources::read(&container["resources"]["limits"])),
            has_claims: pod::has_claims(spec),
            host_ports: HostPort::of_pod(spec),
            anti_affinity: spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
                .clone(),
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }
}
