//! The kinds of object, other than Nodes and Pods, that sizing and the rules consult.

use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    pub group: &'static str,
    pub kind: &'static str,
    pub namespaced: bool,
}

impl Resource {
    pub const NAMESPACE: Self = Self::global("", "Namespace");
    pub const PRIORITY_CLASS: Self = Self::global("scheduling.k8s.io", "PriorityClass");
    pub const RUNTIME_CLASS: Self = Self::global("node.k8s.io", "RuntimeClass");
    pub const RESOURCE_QUOTA: Self = Self::local("", "ResourceQuota");
    pub const LIMIT_RANGE: Self = Self::local("", "LimitRange");
    pub const CLAIM: Self = Self::local("", "PersistentVolumeClaim");
    pub const VOLCANO_QUEUE: Self = Self::global("scheduling.volcano.sh", "Queue");
    pub const LOCAL_QUEUE: Self = Self::local("kueue.x-k8s.io", "LocalQueue");
    pub const CLUSTER_QUEUE: Self = Self::global("kueue.x-k8s.io", "ClusterQueue");
    pub const RESOURCE_FLAVOR: Self = Self::global("kueue.x-k8s.io", "ResourceFlavor");

    pub const ALL: [Self; 10] = [
        Self::NAMESPACE,
        Self::PRIORITY_CLASS,
        Self::RUNTIME_CLASS,
        Self::RESOURCE_QUOTA,
        Self::LIMIT_RANGE,
        Self::CLAIM,
        Self::VOLCANO_QUEUE,
        Self::LOCAL_QUEUE,
        Self::CLUSTER_QUEUE,
        Self::RESOURCE_FLAVOR,
    ];

    const fn global(group: &'static str, kind: &'static str) -> Self {
        Self { group, kind, namespaced: false }
    }

    const fn local(group: &'static str, kind: &'static str) -> Self {
        Self { group, kind, namespaced: true }
    }

    pub fn of(object: &Node) -> Option<Self> {
        Self::named(object.group(), object.kind())
    }

    pub fn named(group: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|resource| resource.kind == kind && resource.group == group)
    }
}
