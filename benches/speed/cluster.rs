//! A seeded cluster, as `kubectl get nodes,pods -A -o json` prints it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use fastrand::Rng;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

pub const TEAMS: usize = 40;
pub const PRODUCTS: [&str; 3] = ["NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-80GB", "NVIDIA-L40S"];
const PODS_PER_NODE: usize = 30;
const DAEMONS: [&str; 5] = ["kube-proxy", "cni", "device-plugin", "node-exporter", "log-shipper"];
const CREATED: &str = "2026-03-02T09:14:07Z";

pub const LEVELS: [&str; 3] = ["example.com/block", "example.com/rack", "kubernetes.io/hostname"];
const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
const DRIVER: &str = "gpu.nvidia.com";

/// How Pods get their GPUs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allocation {
    Plain,
    /// Each GPU is a device in a ResourceSlice, and Pods hold them through claims.
    Devices,
    /// Each team has a Kueue queue, over one flavor with the topology `LEVELS`.
    Topology,
    /// Workloads hold every GPU, more wait, and each team's queue may evict.
    Preemption,
}

/// Writes item by item: a child's peak memory is never reported below that of its parent.
pub fn write_dump(path: &Path, nodes: usize, allocation: Allocation) {
    let (mut file, mut random) = (BufWriter::new(File::create(path).unwrap()), Rng::with_seed(2));
    let mut separator = "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n        ";
    let mut write = |item: Value| {
        let mut text = Vec::new();
        item.serialize(&mut Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(b"    "))).unwrap();
        let indented = String::from_utf8(text).unwrap().replace('\n', "\n        ");
        write!(file, "{}{indented}", std::mem::replace(&mut separator, ",\n        ")).unwrap();
    };
    (0..nodes).for_each(|at| write(node(at, allocation, &mut random)));
    for at in 0..nodes * PODS_PER_NODE {
        let mut pod = pod(at % nodes, at / nodes, &mut random);
        if let Some(claim) = (allocation == Allocation::Devices).then(|| claim_gpus(&mut pod)).flatten() {
            write(claim);
        }
        if allocation == Allocation::Preemption && at / nodes == DAEMONS.len() {
            join_workload(&mut pod, at % nodes * 4 / 5);
        }
        write(pod);
    }
    match allocation {
        Allocation::Plain => {}
        Allocation::Devices => (0..nodes).map(|at| slice(at, &mut random)).chain([device_class()]).for_each(write),
        Allocation::Topology => (0..TEAMS).flat_map(team_queues).chain(topology()).for_each(write),
        Allocation::Preemption => {
            (0..nodes).map(|at| workload(at, nodes, &mut random)).chain(evicting_queues()).for_each(write);
        }
    }
    write!(file, "\n    ],\n    \"kind\": \"List\"\n}}\n").and_then(|()| file.flush()).unwrap();
}

fn node_name(at: usize) -> String {
    format!("gpu-{at:05}.example.internal")
}

fn node(at: usize, allocation: Allocation, random: &mut Rng) -> Value {
    let mut resources = json!({ "cpu": "128", "memory": "1024Gi", "ephemeral-storage": "3500Gi", "nvidia.com/gpu": "8", "pods": "110" });
    let mut labels = json!({
        "kubernetes.io/arch": "amd64", "kubernetes.io/hostname": node_name(at), "kubernetes.io/os": "linux",
        "nvidia.com/gpu.product": PRODUCTS[at % PRODUCTS.len()], "topology.kubernetes.io/zone": format!("zone-{}", at % 4),
    });
    match allocation {
        Allocation::Plain | Allocation::Preemption => {}
        Allocation::Devices => resources["nvidia.com/gpu"] = "0".into(),
        Allocation::Topology => {
            (labels[LEVELS[0]], labels[LEVELS[1]]) = (format!("b{}", at / 500).into(), format!("r{}", at / 25).into());
        }
    }
    let taint = json!({ "effect": "NoSchedule", "key": "nvidia.com/gpu", "value": "present" });
    let taints = Vec::from_iter((at % PRODUCTS.len() < 2).then_some(taint));
    let conditions = conditions(&["Ready"]);
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": { "creationTimestamp": CREATED, "labels": labels, "name": node_name(at), "uid": uid(random) },
        "spec": { "taints": taints, "unschedulable": random.u8(..100) == 0 },
        "status": { "allocatable": resources, "capacity": resources, "conditions": conditions },
    })
}

/// The first Pods of a node are its daemons, and the next may hold GPUs.
fn pod(node: usize, slot: usize, random: &mut Rng) -> Value {
    let service = random.usize(..4000);
    let (app, namespace) = match DAEMONS.get(slot) {
        Some(daemon) => (daemon.to_string(), "kube-system".into()),
        None => (format!("service-{service}"), format!("team-{}", service % TEAMS)),
    };
    let mut requests =
        json!({ "cpu": format!("{}m", 100 * (1 + service % 8)), "memory": format!("{}Mi", 256 << (service % 4)) });
    if slot == DAEMONS.len() {
        requests["nvidia.com/gpu"] = random.choice(["0", "0", "1", "2", "4", "8", "8"]).into();
    }
    let image = format!("example.com/{namespace}/{app}:1.{}", service % 30);
    let container = json!({
        "env": [{ "name": "LOG_LEVEL", "value": "info" }, { "name": "SERVICE", "value": app }],
        "image": image, "imagePullPolicy": "IfNotPresent", "name": "main",
        "resources": { "limits": requests, "requests": requests },
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        "volumeMounts": [{ "mountPath": "/etc/service", "name": "settings", "readOnly": true }],
    });
    let tolerations = ["not-ready", "unreachable"].map(|state| {
        json!({ "effect": "NoExecute", "key": format!("node.kubernetes.io/{state}"), "operator": "Exists", "tolerationSeconds": 300 })
    });
    let state = json!({
        "containerID": format!("containerd://{:032x}", random.u128(..)), "image": image, "name": "main", "ready": true,
        "restartCount": 0, "state": { "running": { "startedAt": CREATED } },
    });
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "creationTimestamp": CREATED, "labels": { "app": app, "pod-template-hash": format!("{:08x}", service * 7919) },
            "name": format!("{app}-{node}-{slot}"), "namespace": namespace,
            "ownerReferences": [{ "apiVersion": "apps/v1", "controller": true, "kind": "ReplicaSet", "name": app, "uid": uid(random) }],
            "resourceVersion": random.u32(..).to_string(), "uid": uid(random),
        },
        "spec": {
            "containers": [container], "dnsPolicy": "ClusterFirst", "nodeName": node_name(node), "priority": 0,
            "restartPolicy": "Always", "schedulerName": "default-scheduler", "serviceAccountName": "default",
            "tolerations": tolerations, "volumes": [{ "configMap": { "defaultMode": 420, "name": app }, "name": "settings" }],
        },
        "status": {
            "conditions": conditions(&["Initialized", "Ready", "ContainersReady", "PodScheduled"]), "containerStatuses": [state],
            "hostIP": format!("10.0.{}.{}", node / 250, node % 250), "phase": "Running", "startTime": CREATED,
        },
    })
}

/// Moves the Pod's GPUs from its requests into the claim that it returns.
fn claim_gpus(pod: &mut Value) -> Option<Value> {
    let resources = &mut pod["spec"]["containers"][0]["resources"];
    resources["limits"].as_object_mut()?.remove("nvidia.com/gpu");
    let gpus = resources["requests"].as_object_mut()?.remove("nvidia.com/gpu")?;
    let gpus = gpus.as_str()?.parse::<usize>().ok().filter(|&gpus| gpus > 0)?;
    pod["spec"]["resourceClaims"] = json!([{ "name": "gpus", "resourceClaimTemplateName": "gpus" }]);
    let (name, node) = (&pod["metadata"]["name"], &pod["spec"]["nodeName"]);
    let results: Value =
        (0..gpus).map(|at| json!({ "driver": DRIVER, "pool": node, "device": format!("gpu-{at}") })).collect();
    Some(json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim",
        "metadata": { "name": name, "namespace": pod["metadata"]["namespace"], "ownerReferences": [{ "kind": "Pod", "name": name }] },
        "spec": { "devices": { "requests": [{ "name": "gpus", "exactly": { "deviceClassName": DRIVER, "count": gpus } }] } },
        "status": { "allocation": { "devices": { "results": results } }, "reservedFor": [{ "resource": "pods", "name": name }] },
    }))
}

fn slice(node: usize, random: &mut Rng) -> Value {
    let device = |at: usize| {
        let attributes = json!({
            "architecture": { "string": "Hopper" }, "brand": { "string": "Nvidia" }, "type": { "string": "gpu" },
            "cudaComputeCapability": { "version": "9.0.0" }, "driverVersion": { "version": "580.95.5" },
            "productName": { "string": PRODUCTS[node % PRODUCTS.len()] }, "uuid": { "string": uid(random) },
            "resource.kubernetes.io/pciBusID": { "string": format!("0000:{at}3:00.0") },
            "resource.kubernetes.io/pcieRoot": { "string": format!("pci0000:{}0", at / 2) },
        });
        json!({ "name": format!("gpu-{at}"), "attributes": attributes, "capacity": { "memory": { "value": "80Gi" } } })
    };
    let (name, devices) = (node_name(node), (0..8).map(device).collect::<Value>());
    let pool = json!({ "name": name, "generation": 1, "resourceSliceCount": 1 });
    object(
        "resource.k8s.io/v1",
        "ResourceSlice",
        &name,
        json!({ "driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices }),
    )
}

fn device_class() -> Value {
    let expression = "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'";
    object(
        "resource.k8s.io/v1",
        "DeviceClass",
        DRIVER,
        json!({ "selectors": [{ "cel": { "expression": expression } }] }),
    )
}

fn team_queues(team: usize) -> [Value; 2] {
    let (name, quotas) = (format!("team-{team}"), [("cpu", "16000"), ("memory", "128Ti"), ("nvidia.com/gpu", "1000")]);
    let resources = quotas.map(|(name, quota)| json!({ "name": name, "nominalQuota": quota }));
    let group = json!({ "coveredResources": quotas.map(|(name, _)| name), "flavors": [{ "name": "gpus", "resources": resources }] });
    let mut local = object(KUEUE, "LocalQueue", "training", json!({ "clusterQueue": name }));
    local["metadata"]["namespace"] = name.as_str().into();
    [
        local,
        object(
            KUEUE,
            "ClusterQueue",
            &name,
            json!({ "cohortName": "all", "namespaceSelector": {}, "resourceGroups": [group] }),
        ),
    ]
}

/// Makes the Pod hold its whole node for a Workload.
fn join_workload(pod: &mut Value, workload: usize) {
    pod["metadata"]["namespace"] = format!("team-{}", workload % TEAMS).into();
    pod["metadata"]["annotations"] = json!({ "kueue.x-k8s.io/workload": format!("job-{workload}") });
    pod["spec"]["containers"][0]["resources"] = json!({ "limits": { "nvidia.com/gpu": "8" } });
}

/// Four in five hold one node or two, and the rest wait.
fn workload(at: usize, nodes: usize, random: &mut Rng) -> Value {
    let (team, count, is_admitted) =
        (format!("team-{}", at % TEAMS), 1 + usize::from(at.is_multiple_of(4)), at < nodes * 4 / 5);
    let containers = json!([{ "name": "main", "resources": { "limits": { "nvidia.com/gpu": "8" } } }]);
    let pod_set = json!({ "name": "main", "count": count, "template": { "spec": { "containers": containers } } });
    let priority = if is_admitted { random.choice([0, 0, 100, 500]) } else { Some(0) };
    let spec = json!({ "queueName": "training", "priority": priority, "podSets": [pod_set] });
    let mut workload = object(KUEUE, "Workload", &format!("job-{at}"), spec);
    let owner = json!({ "apiVersion": "batch/v1", "kind": "Job", "name": format!("run-{at}") });
    workload["metadata"] = json!({ "name": format!("job-{at}"), "namespace": team, "uid": uid(random), "creationTimestamp": CREATED, "ownerReferences": [owner] });
    let assignment = json!({ "name": "main", "count": count, "flavors": { "nvidia.com/gpu": "gpus" }, "resourceUsage": { "nvidia.com/gpu": (8 * count).to_string() } });
    workload["status"] = match is_admitted {
        true => {
            json!({ "admission": { "clusterQueue": team, "podSetAssignments": [assignment] }, "conditions": conditions(&["QuotaReserved", "Admitted"]) })
        }
        false => {
            json!({ "conditions": [{ "type": "QuotaReserved", "status": "False", "message": "insufficient unused quota" }] })
        }
    };
    workload
}

fn evicting_queues() -> impl Iterator<Item = Value> {
    let evicting = |[local, mut queue]: [Value; 2]| {
        queue["spec"]["preemption"] = json!({ "withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any" });
        [local, queue]
    };
    let mut class = object(KUEUE, "WorkloadPriorityClass", "urgent", Value::Null);
    class["value"] = 1000.into();
    (0..TEAMS).map(team_queues).flat_map(evicting).chain([class, object(KUEUE, "ResourceFlavor", "gpus", json!({}))])
}

fn topology() -> [Value; 2] {
    [
        object(
            KUEUE,
            "ResourceFlavor",
            "gpus",
            json!({ "nodeLabels": { "kubernetes.io/os": "linux" }, "topologyName": "fabric" }),
        ),
        object(KUEUE, "Topology", "fabric", json!({ "levels": LEVELS.map(|label| json!({ "nodeLabel": label })) })),
    ]
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

fn conditions(kinds: &[&str]) -> Value {
    kinds.iter().map(|kind| json!({ "lastTransitionTime": CREATED, "status": "True", "type": kind })).collect()
}

fn uid(random: &mut Rng) -> String {
    format!("{:032x}", random.u128(..))
}
