//! The kinds of object, other than Nodes and Pods, that sizing and the rules consult.

use crate::k8s::keep::Keep::{self, Amounts, Each};
use crate::k8s::keep::{RESOURCES, fields, object};
use crate::k8s::resource::Resource;
use crate::kinds;
use crate::yaml::Node;

const DRA: &str = "resource.k8s.io";
const KUEUE: &str = "kueue.x-k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";

impl Resource {
    pub const NAMESPACE: Self = Self::global("", "Namespace", "namespaces", NAMESPACE);
    pub const PRIORITY_CLASS: Self = Self::global("scheduling.k8s.io", "PriorityClass", "priorityclasses", PRIORITY);
    pub const RUNTIME_CLASS: Self = Self::global("node.k8s.io", "RuntimeClass", "runtimeclasses", RUNTIME);
    pub const RESOURCE_QUOTA: Self = Self::local("", "ResourceQuota", "resourcequotas", LIMIT);
    pub const LIMIT_RANGE: Self = Self::local("", "LimitRange", "limitranges", LIMIT);
    pub const CLAIM: Self = Self::local("", "PersistentVolumeClaim", "persistentvolumeclaims", CLAIM);
    pub const VOLUME: Self = Self::global("", "PersistentVolume", "persistentvolumes", VOLUME);
    pub const VOLCANO_QUEUE: Self = Self::global("scheduling.volcano.sh", "Queue", "queues", LIMIT);
    pub const LOCAL_QUEUE: Self = Self::local(KUEUE, "LocalQueue", "localqueues", LIMIT);
    pub const CLUSTER_QUEUE: Self = Self::global(KUEUE, "ClusterQueue", "clusterqueues", LIMIT);
    pub const RESOURCE_FLAVOR: Self = Self::global(KUEUE, "ResourceFlavor", "resourceflavors", LIMIT);
    pub const COHORT: Self = Self::global(KUEUE, "Cohort", "cohorts", object!("spec"));
    pub const TOPOLOGY: Self = Self::global(KUEUE, "Topology", "topologies", object!("spec"));
    pub const WORKLOAD: Self = Self::local(KUEUE, "Workload", "workloads", WORKLOAD);
    pub const WORKLOAD_PRIORITY_CLASS: Self =
        Self::global(KUEUE, "WorkloadPriorityClass", "workloadpriorityclasses", object!("value"));
    pub const KAI_QUEUE: Self = Self::global("scheduling.run.ai", "Queue", "queues", LIMIT);
    pub const DISRUPTION_BUDGET: Self = Self::local("policy", "PodDisruptionBudget", "poddisruptionbudgets", BUDGET);
    pub const ADMISSION_POLICY: Self =
        Self::global(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", object!("spec"));
    pub const ADMISSION_POLICY_BINDING: Self = Self::global(
        ADMISSION,
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
        object!("spec", "status"),
    );
    pub const VOLCANO_POD_GROUP: Self = Self::local("scheduling.volcano.sh", "PodGroup", "podgroups", POD_GROUP);
    pub const DEVICE_CLASS: Self = Self::global(DRA, "DeviceClass", "deviceclasses", DEVICE_CLASS);
    pub const RESOURCE_SLICE: Self = Self::global(DRA, "ResourceSlice", "resourceslices", object!("spec"));
    pub const RESOURCE_CLAIM: Self = Self::local(DRA, "ResourceClaim", "resourceclaims", RESOURCE_CLAIM);
    pub const CLAIM_TEMPLATE: Self = Self::local(DRA, "ResourceClaimTemplate", "resourceclaimtemplates", TEMPLATE);
    pub const DEVICE_TAINT_RULE: Self = Self::global(DRA, "DeviceTaintRule", "devicetaintrules", object!("spec"));
    pub const COMPUTE_DOMAIN: Self = Self::local("resource.nvidia.com", "ComputeDomain", "computedomains", DOMAIN);
    /// Snapshots leave Services out, so only those of the repo are known.
    pub const SERVICE: Self = Self::local("", "Service", "services", NAME_ONLY);
    pub const CONFIG_MAP: Self = Self::local("", "ConfigMap", "configmaps", NAME_ONLY);
    pub const SERVICE_ACCOUNT: Self = Self::local("", "ServiceAccount", "serviceaccounts", NAME_ONLY);

    /// The resources that a snapshot holds: those above but Services, and those that kinds of job refer to.
    pub fn all() -> impl Iterator<Item = Self> {
        let own = [
            Self::NAMESPACE,
            Self::PRIORITY_CLASS,
            Self::RUNTIME_CLASS,
            Self::RESOURCE_QUOTA,
            Self::LIMIT_RANGE,
            Self::CLAIM,
            Self::VOLUME,
            Self::VOLCANO_QUEUE,
            Self::LOCAL_QUEUE,
            Self::CLUSTER_QUEUE,
            Self::RESOURCE_FLAVOR,
            Self::COHORT,
            Self::TOPOLOGY,
            Self::WORKLOAD,
            Self::WORKLOAD_PRIORITY_CLASS,
            Self::KAI_QUEUE,
            Self::DISRUPTION_BUDGET,
            Self::ADMISSION_POLICY,
            Self::ADMISSION_POLICY_BINDING,
            Self::VOLCANO_POD_GROUP,
            Self::DEVICE_CLASS,
            Self::RESOURCE_SLICE,
            Self::RESOURCE_CLAIM,
            Self::CLAIM_TEMPLATE,
            Self::DEVICE_TAINT_RULE,
            Self::COMPUTE_DOMAIN,
            Self::CONFIG_MAP,
            Self::SERVICE_ACCOUNT,
        ];
        own.into_iter().chain(kinds::referenced())
    }

    /// Whether all that matters of its objects is that they exist.
    pub fn is_named_only(self) -> bool {
        [Self::CONFIG_MAP, Self::SERVICE_ACCOUNT].contains(&self)
    }

    /// What a snapshot files its objects under. Volcano's Queue has the bare kind.
    pub fn key(self) -> &'static str {
        if self == Self::KAI_QUEUE { "Queue.scheduling.run.ai" } else { self.kind }
    }

    /// The name that kubectl and RBAC use, such as `queues.scheduling.volcano.sh`.
    pub fn full_name(self) -> String {
        if self.group.is_empty() { self.plural.into() } else { format!("{}.{}", self.plural, self.group) }
    }

    const fn global(group: &'static str, kind: &'static str, plural: &'static str, keep: Keep) -> Self {
        Self { group, kind, plural, namespaced: false, keep }
    }

    const fn local(group: &'static str, kind: &'static str, plural: &'static str, keep: Keep) -> Self {
        Self { group, kind, plural, namespaced: true, keep }
    }

    pub fn of(object: &Node) -> Option<Self> {
        Self::named(object.group(), object.kind())
    }

    pub fn named(group: &str, kind: &str) -> Option<Self> {
        Self::all().find(|resource| resource.kind == kind && resource.group == group)
    }
}

pub const NAME_ONLY: Keep = fields!["apiVersion", "kind", "metadata": fields!["name", "namespace"]];
const NAMESPACE: Keep = fields![
    "apiVersion",
    "kind",
    "metadata": fields!["name", "labels": Keep::Labels, "annotations": fields!["linkerd.io/inject"]],
];
const PRIORITY: Keep = object!("value", "globalDefault", "preemptionPolicy");
const RUNTIME: Keep = object!("overhead": fields!["podFixed": Amounts], "scheduling");
const VOLUME: Keep = fields!["apiVersion", "kind", "metadata": fields!["name"], "spec": fields!["nodeAffinity"]];
const CLAIM: Keep = object!(
    "spec": fields!["accessModes", "volumeName", "volumeMode", "storageClassName", "resources": RESOURCES],
    "status": fields!["phase", "accessModes"],
);

/// Quotas, limit ranges, queues and flavors. Of the counts of workloads, only that of the waiting ones decides anything.
const LIMIT: Keep = fields![
    "apiVersion",
    "kind",
    "metadata": fields!["name", "namespace", "labels": Keep::Labels, "deletionTimestamp"],
    "spec",
    "status": fields![
        "hard": Amounts,
        "used": Amounts,
        "state",
        "allocated",
        "allocatedNonPreemptible",
        "requested",
        "fairSharing": fields!["weightedShare"],
        "flavorsReservation",
        "flavorsUsage",
        "pendingWorkloads",
        "conditions": Each(&fields!["type", "status", "reason", "message"]),
    ],
];

const BUDGET: Keep = object!("spec": fields!["selector"], "status": fields!["disruptionsAllowed"]);

/// Of the Pod templates, only what decides a flavor and its charge is kept: their commands and env stay out.
const WORKLOAD: Keep = fields![
    "apiVersion",
    "kind",
    "metadata": fields![
        "name",
        "namespace",
        "uid",
        "creationTimestamp",
        "ownerReferences": Each(&fields!["kind", "name"]),
    ],
    "spec": fields![
        "queueName",
        "priority",
        "priorityClassRef": fields!["kind", "name"],
        "priorityClassName",
        "priorityClassSource",
        "active",
        "maximumExecutionTimeSeconds",
        "podSets": Each(&fields![
            "name",
            "count",
            "minCount",
            "topologyRequest": fields!["required", "preferred", "unconstrained", "podSetSliceRequiredTopology"],
            "template": fields!["spec": QUEUED_POD],
        ]),
    ],
    "status": fields![
        "admission": fields![
            "clusterQueue",
            "podSetAssignments": Each(&fields!["name", "count", "flavors": Keep::Labels, "resourceUsage": Amounts]),
        ],
        "reclaimablePods",
        "resourceRequests": Each(&fields!["name", "resources": Amounts]),
        "requeueState": fields!["requeueAt"],
        "accumulatedPastExecutionTimeSeconds",
        "admissionChecks": Each(&fields!["name", "state", "message"]),
        "conditions": Each(&fields!["type", "status", "reason", "message", "lastTransitionTime"]),
    ],
];
const QUEUED_POD: Keep = fields![
    "containers": Each(&fields!["resources": RESOURCES]),
    "initContainers": Each(&fields!["resources": RESOURCES, "restartPolicy"]),
    "resources": RESOURCES,
    "overhead": Amounts,
    "nodeSelector": Keep::Labels,
    "tolerations",
    "affinity": fields!["nodeAffinity": fields!["requiredDuringSchedulingIgnoredDuringExecution"]],
];

const POD_GROUP: Keep = fields![
    "apiVersion",
    "kind",
    "metadata": fields!["name", "namespace", "labels": Keep::Labels, "creationTimestamp"],
    "spec": fields!["queue", "minMember", "minResources", "priorityClassName"],
    "status": fields!["phase", "conditions": Each(&fields!["type", "status", "reason", "message"])],
];

// A driver's opaque `config` may hold anything, so it stays out of classes, templates and claims.
const DEVICE_CLASS: Keep = object!("spec": fields!["selectors", "extendedResourceName"]);
const CLAIM_SPEC: Keep = fields!["devices": fields!["requests", "constraints"]];
const TEMPLATE: Keep = object!("spec": fields!["spec": CLAIM_SPEC]);
const RESOURCE_CLAIM: Keep = fields![
    "apiVersion",
    "kind",
    "metadata": fields!["name", "namespace", "ownerReferences": Each(&fields!["kind"])],
    "spec": CLAIM_SPEC,
    "status": fields![
        "allocation": fields![
            "devices": fields!["results": Each(&fields!["driver", "pool", "device", "adminAccess"])],
            "nodeSelector",
        ],
        "reservedFor": Each(&fields!["name"]),
    ],
];
const DOMAIN: Keep = object!("spec": fields!["channel": fields!["resourceClaimTemplate": fields!["name"]]]);
