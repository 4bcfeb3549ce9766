//! Which objects live outside any namespace.

use crate::k8s::resource::Resource;
use crate::yaml::Node;

const CLUSTER_WIDE_KINDS: [&str; 14] = [
    "APIService",
    "CSIDriver",
    "CustomResourceDefinition",
    "DeviceClass",
    "HyperNode",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Node",
    "PersistentVolume",
    "StorageClass",
    "Topology",
    "ValidatingAdmissionPolicy",
    "ValidatingWebhookConfiguration",
    "WorkloadPriorityClass",
];

/// A guess from the kind, for an object whose CRD is not at hand.
pub fn is_cluster_wide(object: &Node) -> bool {
    // `ClusterRole` is a role for the whole cluster. A database's `Cluster`, and Cluster API's kinds, are not of that sort.
    let describes_a_cluster = object.kind() == "Cluster" || object.group().ends_with("cluster.x-k8s.io");
    has_no_namespace_folder(object) && !describes_a_cluster
}

/// Whether an object that names no namespace is filed with the cluster-wide ones. File names may never change.
pub fn has_no_namespace_folder(object: &Node) -> bool {
    Resource::of(object).is_some_and(|resource| !resource.namespaced)
        || object.kind().starts_with("Cluster")
        || CLUSTER_WIDE_KINDS.contains(&object.kind())
}
