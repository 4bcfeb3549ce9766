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

/// Writes item by item: a child's peak memory is never reported below that of its parent.
pub fn write_dump(path: &Path, nodes: usize) {
    let (mut file, mut random) = (BufWriter::new(File::create(path).unwrap()), Rng::with_seed(2));
    let mut separator = "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n        ";
    let mut write = |item: Value| {
        let mut text = Vec::new();
        item.serialize(&mut Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(b"    "))).unwrap();
        let indented = String::from_utf8(text).unwrap().replace('\n', "\n        ");
        write!(file, "{}{indented}", std::mem::replace(&mut separator, ",\n        ")).unwrap();
    };
    (0..nodes).for_each(|at| write(node(at, &mut random)));
    (0..nodes * PODS_PER_NODE).for_each(|at| write(pod(at % nodes, at / nodes, &mut random)));
    write!(file, "\n    ],\n    \"kind\": \"List\"\n}}\n").and_then(|()| file.flush()).unwrap();
}

fn node_name(at: usize) -> String {
    format!("gpu-{at:05}.example.internal")
}

fn node(at: usize, random: &mut Rng) -> Value {
    let resources = json!({ "cpu": "128", "memory": "1024Gi", "ephemeral-storage": "3500Gi", "nvidia.com/gpu": "8", "pods": "110" });
    let labels = json!({
        "kubernetes.io/arch": "amd64", "kubernetes.io/hostname": node_name(at), "kubernetes.io/os": "linux",
        "nvidia.com/gpu.product": PRODUCTS[at % PRODUCTS.len()], "topology.kubernetes.io/zone": format!("zone-{}", at % 4),
    });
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

fn conditions(kinds: &[&str]) -> Value {
    kinds.iter().map(|kind| json!({ "lastTransitionTime": CREATED, "status": "True", "type": kind })).collect()
}

fn uid(random: &mut Rng) -> String {
    format!("{:032x}", random.u128(..))
}
