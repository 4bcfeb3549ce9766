//! The kinds of object that a snapshot holds, and what it keeps of each.

use super::Resource;
use super::keep::Keep::{self, Amounts, Each, Labels};
use super::keep::fields;

/// The Endpoints object through which `status` finds a dashboard.
pub const DASHBOARD: &str = "tf-job-dashboard";

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Node,
    Pod,
    Consulted(Resource),
    Job(Keep),
    Endpoints,
    List,
    /// Of no use to muster, as a Secret is.
    Other,
}

impl Shape {
    pub fn of(group: &str, kind: &str) -> Self {
        match (group, kind) {
            ("", "Node") => Self::Node,
            ("", "Pod") => Self::Pod,
            ("", "Endpoints") => Self::Endpoints,
            ("kubeflow.org", "PyTorchJob" | "TFJob" | "XGBoostJob" | "PaddleJob" | "JAXJob" | "MPIJob")
            | ("pytorch.kubeflow.org", "PyTorchJob")
            | (_, "DfJob") => Self::Job(TRAINING_JOB),
            ("batch.volcano.sh", "Job") => Self::Job(VOLCANO_JOB),
            ("flinkoperator.k8s.io", "FlinkCluster") => Self::Job(FLINK_CLUSTER),
            _ if kind.ends_with("List") => Self::List,
            _ => Resource::named(group, kind).map_or(Self::Other, Self::Consulted),
        }
    }

    pub fn keep(self) -> Keep {
        match self {
            Self::Node => NODE,
            Self::Pod => POD,
            Self::Consulted(Resource::NAMESPACE) => object!(),
            Self::Consulted(Resource::PRIORITY_CLASS) => object!("value", "globalDefault", "preemptionPolicy"),
            Self::Consulted(Resource::RUNTIME_CLASS) => object!("overhead": fields!["podFixed": Amounts], "scheduling"),
            Self::Consulted(Resource::CLAIM) => CLAIM,
            Self::Consulted(_) => LIMIT,
            Self::Job(keep) => keep,
            Self::Endpoints => {
                object!("subsets": Each(&fields!["addresses": Each(&fields!["ip"]), "ports": Each(&fields!["port"])]))
            }
            Self::List => Keep::All,
            Self::Other => Keep::NOTHING,
        }
    }
}

/// The keep-list of an object whose name and labels are all that matters of its metadata.
macro_rules! object {
    ($($rest:tt)*) => {
        const { fields!["apiVersion", "kind", "metadata": fields!["name", "namespace", "labels": Labels], $($rest)*] }
    };
}
use object;

const NODE: Keep = object!(
    "spec": fields!["unschedulable", "taints": Each(&fields!["key", "value", "effect"])],
    "status": fields!["allocatable": Amounts, "capacity": Amounts],
);

const RESOURCES: Keep = fields!["requests": Amounts, "limits": Amounts];
const CONTAINERS: Keep = Each(&fields![
    "name",
    "resources": RESOURCES,
    "restartPolicy",
    "ports": Each(&fields!["containerPort", "hostPort", "hostIP", "protocol"]),
]);
const CONTAINER_STATUSES: Keep = Each(&fields![
    "name",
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
        "annotations": fields!["muster/*"],
        "creationTimestamp",
        "deletionTimestamp",
        "ownerReferences": Each(&fields!["apiVersion", "kind", "name"]),
    ],
    "spec": fields![
        "nodeName",
        "containers": CONTAINERS,
        "initContainers": CONTAINERS,
        "resources": RESOURCES,
        "overhead": Amounts,
        "hostNetwork",
        "resourceClaims",
        "affinity": fields!["podAntiAffinity": fields!["requiredDuringSchedulingIgnoredDuringExecution": Each(&Keep::All)]],
    ],
    "status": fields![
        "phase",
        "reason",
        "hostIP",
        "startTime",
        "conditions": Each(&fields!["type", "reason", "lastTransitionTime"]),
        "containerStatuses": CONTAINER_STATUSES,
        "initContainerStatuses": CONTAINER_STATUSES,
    ],
];

const CLAIM: Keep = object!(
    "spec": fields!["accessModes", "volumeName", "volumeMode", "storageClassName", "resources": RESOURCES],
    "status": fields!["phase", "accessModes"],
);

/// Quotas, limit ranges, queues and flavors. Counts of workloads stay out: they change all day and decide nothing.
const LIMIT: Keep = object!(
    "spec",
    "status": fields![
        "hard": Amounts,
        "used": Amounts,
        "state",
        "allocated",
        "flavorsReservation",
        "flavorsUsage",
        "conditions": Each(&fields!["type", "status", "reason", "message"]),
    ],
);

const JOB_METADATA: Keep =
    fields!["name", "namespace", "labels": Labels, "annotations": fields!["muster/*"], "creationTimestamp"];
const SIZED_CONTAINERS: Keep = Each(&fields!["resources": RESOURCES, "restartPolicy"]);
const ROLE: Keep = fields![
    "name",
    "replicas",
    "template": fields!["spec": fields![
        "containers": SIZED_CONTAINERS,
        "initContainers": SIZED_CONTAINERS,
        "resourceClaims": Each(&fields!["name"]),
    ]],
];
const ROLES: Keep = fields!["*": ROLE];

const TRAINING_JOB: Keep = fields![
    "apiVersion",
    "kind",
    "metadata": JOB_METADATA,
    "spec": fields![
        "pytorchReplicaSpecs": ROLES,
        "tfReplicaSpecs": ROLES,
        "xgbReplicaSpecs": ROLES,
        "paddleReplicaSpecs": ROLES,
        "jaxReplicaSpecs": ROLES,
        "mpiReplicaSpecs": ROLES,
        "replicaSpecs": ROLES,
    ],
    "status": fields![
        "startTime",
        "completionTime",
        "conditions": Each(&fields!["type", "status", "lastTransitionTime", "lastUpdateTime"]),
    ],
];

const VOLCANO_JOB: Keep = fields![
    "apiVersion",
    "kind",
    "metadata": JOB_METADATA,
    "spec": fields!["tasks": Each(&ROLE)],
    "status": fields![
        "state": fields!["phase", "lastTransitionTime"],
        "conditions": Each(&fields!["status", "lastTransitionTime"]),
    ],
];

const FLINK_MANAGER: Keep = fields!["replicas", "resources": RESOURCES];
const FLINK_CLUSTER: Keep = fields![
    "apiVersion",
    "kind",
    "metadata": JOB_METADATA,
    "spec": fields!["jobManager": FLINK_MANAGER, "taskManager": FLINK_MANAGER],
    "status": fields!["state", "components": fields!["job": fields!["state", "startTime", "completionTime"]]],
];
