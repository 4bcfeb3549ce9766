//! The kinds of object that a snapshot holds, and what it keeps of each.

use super::Resource;
use super::resource::NAME_ONLY;
use crate::k8s::keep::Keep::{self, Amounts, Each, Labels};
use crate::k8s::keep::{RESOURCES, fields, object};
use crate::kinds;

/// The Endpoints object through which `status` finds a dashboard.
pub const DASHBOARD: &str = "tf-job-dashboard";

#[derive(Clone, Copy, Debug)]
pub enum Captured {
    Node,
    Pod,
    Consulted(Resource),
    Job(Keep),
    Endpoints,
    List,
    /// An item of a list of which only the metadata was asked for.
    Metadata,
    /// A kind that muster has no use for, such as Secret.
    Other,
}

impl Captured {
    pub fn of(group: &str, kind: &str) -> Self {
        match (group, kind) {
            ("", "Node") => Self::Node,
            ("", "Pod") => Self::Pod,
            ("", "Endpoints") => Self::Endpoints,
            ("meta.k8s.io", "PartialObjectMetadata") => Self::Metadata,
            _ if kind.ends_with("List") => Self::List,
            _ => kinds::kept_in_snapshot(group, kind)
                .map(Self::Job)
                .or(Resource::named(group, kind).map(Self::Consulted))
                .unwrap_or(Self::Other),
        }
    }

    pub fn keep(self) -> Keep {
        match self {
            Self::Node => NODE,
            Self::Pod => POD,
            Self::Consulted(resource) => resource.keep,
            Self::Job(keep) => keep,
            Self::Endpoints => {
                object!("subsets": Each(&fields!["addresses": Each(&fields!["ip"]), "ports": Each(&fields!["port"])]))
            }
            Self::List => Keep::All,
            Self::Metadata => NAME_ONLY,
            Self::Other => Keep::NOTHING,
        }
    }
}

const NODE: Keep = object!(
    "spec": fields!["unschedulable", "taints": Each(&fields!["key", "value", "effect"])],
    "status": fields!["allocatable": Amounts, "capacity": Amounts, "conditions": Each(&fields!["type", "status"])],
);

const CONTAINERS: Keep = Each(&fields![
    "name",
    "resources": RESOURCES,
    "restartPolicy",
    "ports": Each(&fields!["containerPort", "hostPort", "hostIP", "protocol"]),
]);
const CONTAINER_STATUSES: Keep = Each(&fields![
    "name",
    "restartCount",
    "allocatedResources": Amounts,
    "resources": fields!["requests": Amounts],
    "state": fields!["waiting": fields!["reason"], "terminated": fields!["reason", "finishedAt"]],
]);
const POD: Keep = fields![
    "apiVersion",
    "kind",
    "metadata": fields![
        "name",
        "namespace",
        "labels": Labels,
        "annotations": fields!["muster/*", "scheduling.k8s.io/group-name", "kueue.x-k8s.io/workload"],
        "creationTimestamp",
        "deletionTimestamp",
        "ownerReferences": Each(&fields!["apiVersion", "kind", "name"]),
    ],
    "spec": fields![
        "nodeName",
        "priority",
        "priorityClassName",
        "activeDeadlineSeconds",
        "schedulerName",
        "nodeSelector": Labels,
        "tolerations",
        "containers": CONTAINERS,
        "initContainers": CONTAINERS,
        "resources": RESOURCES,
        "overhead": Amounts,
        "hostNetwork",
        "schedulingGates": Each(&fields!["name"]),
        "resourceClaims",
        "affinity": fields![
            "nodeAffinity": fields!["requiredDuringSchedulingIgnoredDuringExecution"],
            "podAntiAffinity": fields!["requiredDuringSchedulingIgnoredDuringExecution": Each(&Keep::All)],
        ],
    ],
    "status": fields![
        "phase",
        "reason",
        "hostIP",
        "nominatedNodeName",
        "startTime",
        "conditions": Each(&fields!["type", "reason", "message", "lastTransitionTime"]),
        "containerStatuses": CONTAINER_STATUSES,
        "initContainerStatuses": CONTAINER_STATUSES,
    ],
];
