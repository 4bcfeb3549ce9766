//! Counts come from packing node by node, under the limits above the nodes.

mod budgets;
mod dra;
mod extremes;
mod filters;
mod kinds;
mod kueue;
mod ledger;
mod neighbours;
mod pins;
mod queues;
mod random;
mod reasons;
mod report;
mod rules;
mod running;
mod scheduler;
mod steps;
mod volcano;

use serde_json::{Value, json};

use crate::support::Repo;
use crate::support::jobs::{gpu_node, list};

const GPU: &str = "nvidia.com/gpu";
const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

trait Edit {
    /// Sets the value at a path of keys and indices, which spaces divide.
    fn set(self, path: &str, value: impl Into<Value>) -> Self;
}

impl Edit for Value {
    fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split(' ').fold(&mut self, |at, step| match step.parse::<usize>() {
            Ok(index) => &mut at[index],
            Err(_) => &mut at[step],
        }) = value.into();
        self
    }
}

/// A Pod template with the label `app: train`.
fn template(gpus: u32) -> Value {
    let limits = if gpus > 0 { json!({ GPU: gpus.to_string() }) } else { json!({}) };
    let container = json!({ "name": "tensorflow", "image": "example.com/train:1", "resources": { "limits": limits } });
    json!({ "metadata": { "labels": { "app": "train" } }, "spec": { "containers": [container] } })
}

fn requesting(template: Value, resource: &str, amount: &str) -> Value {
    template.set(&format!("spec containers 0 resources requests {resource}"), amount)
}

/// A spec with one required term of `podAffinity` or `podAntiAffinity` on the label `app`.
fn minding(template: Value, side: &str, app: &str, topology: &str) -> Value {
    let term = json!({ "labelSelector": { "matchLabels": { "app": app } }, "topologyKey": topology });
    template.set(&format!("spec affinity {side} {REQUIRED}"), [term])
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } })
}

fn in_team(object: Value) -> Value {
    object.set("metadata namespace", "team-a")
}

fn with_role(job: Value, role: &str, replicas: u32, template: Value) -> Value {
    job.set(&format!("spec tfReplicaSpecs {role}"), json!({ "replicas": replicas, "template": template }))
}

fn fixed(name: &str, workers: u32, template: Value) -> Value {
    with_role(in_team(object("kubeflow.org/v1", "TFJob", name)), "Worker", workers, template)
}

/// An automatic job of up to 64 workers.
fn automatic(name: &str, template: Value) -> Value {
    annotated(fixed(name, 1, template), "max-replicas", "64")
}

fn annotated(job: Value, key: &str, value: &str) -> Value {
    job.set(&format!("metadata annotations muster/{key}"), value)
}

/// `n0`, `n1` and so on, with these numbers of GPUs.
fn nodes<const N: usize>(gpus: [u32; N]) -> [Value; N] {
    std::array::from_fn(|at| gpu_node(&format!("n{at}"), gpus[at]))
}

fn tainted(node: Value, key: &str, effect: &str) -> Value {
    node.set("spec taints", json!([{ "key": key, "value": "yes", "effect": effect }]))
}

/// A running Pod, with its name as the label `app`.
fn resident(name: &str, node: &str, template: Value) -> Value {
    let pod = in_team(object("v1", "Pod", name)).set("spec", template["spec"].clone());
    pod.set("metadata labels app", name).set("spec nodeName", node).set("status phase", "Running")
}

fn quota(hard: Value) -> Value {
    in_team(object("v1", "ResourceQuota", "team")).set("spec hard", hard)
}

fn limit_range(range: Value) -> Value {
    in_team(object("v1", "LimitRange", "bounds")).set("spec limits", [range.set("type", "Container")])
}

fn priority_class(name: &str, value: i32) -> Value {
    object("scheduling.k8s.io/v1", "PriorityClass", name).set("value", value)
}

fn volcano_queue(name: &str, spec: Value) -> Value {
    object("scheduling.volcano.sh/v1beta1", "Queue", name).set("spec", spec)
}

fn in_volcano_queue(job: Value, queue: &str) -> Value {
    annotated(job, "gang", "volcano").set("spec runPolicy schedulingPolicy queue", queue)
}

/// The LocalQueue `training` and its ClusterQueue, with a quota of GPUs for each flavor.
fn kueue_queues(flavors: &[(&str, u32)]) -> [Value; 2] {
    let flavor =
        |&(name, gpus): &(&str, u32)| json!({ "name": name, "resources": [{ "name": GPU, "nominalQuota": gpus }] });
    let group = json!({ "coveredResources": [GPU], "flavors": flavors.iter().map(flavor).collect::<Value>() });
    [
        in_team(object("kueue.x-k8s.io/v1beta2", "LocalQueue", "training")).set("spec clusterQueue", "shared"),
        object("kueue.x-k8s.io/v1beta2", "ClusterQueue", "shared")
            .set("spec", json!({ "namespaceSelector": {}, "resourceGroups": [group] })),
    ]
}

fn in_kueue_queue(job: Value) -> Value {
    job.set("metadata labels kueue.x-k8s.io/queue-name", "training")
}

/// A repo of these objects, whose settings name a snapshot of the cluster.
fn scene(objects: &[Value], cluster: &[Value]) -> Repo {
    let repo = Repo::new();
    repo.write("muster.toml", "snapshot = \"cluster.json\"\nallow = [\"pitfall\", \"delivery\"]\n");
    write_jobs(&repo, objects);
    repo.write("cluster.json", list(cluster.to_vec()));
    repo
}

fn write_jobs(repo: &Repo, objects: &[Value]) {
    repo.write("jobs.yaml", objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>());
}

/// The entries of the plan, whose jobs must all be valid.
#[track_caller]
fn planned(repo: &Repo) -> Vec<Value> {
    repo.muster("plan --format json --allow cluster").exits(0).json()["jobs"].as_array().unwrap().clone()
}

#[track_caller]
fn plan(job: &Value, cluster: &[Value]) -> Value {
    planned(&scene(std::slice::from_ref(job), cluster)).remove(0)
}

/// The size of an automatic job, or 0 if not even its smallest fits.
fn room(entry: &Value) -> u64 {
    if entry["fit"] == "fits" { entry["sizing"]["size"].as_u64().unwrap() } else { 0 }
}

/// How many Pods of this template fit.
#[track_caller]
fn workers(template: &Value, cluster: &[Value]) -> u64 {
    room(&plan(&automatic("train", template.clone()), cluster))
}

/// `severity rule` of each finding.
#[track_caller]
fn verdicts(repo: &Repo) -> Vec<String> {
    let report = repo.muster("check --format json").json();
    let line = |found: &Value| format!("{} {}", found["severity"].as_str().unwrap(), found["rule"].as_str().unwrap());
    report["diagnostics"].as_array().unwrap().iter().map(line).collect()
}

/// The Pods that `render` gives, running where the plan puts them. The repo holds one job of workers alone.
fn as_running(repo: &Repo) -> Vec<Value> {
    let placement = planned(repo).remove(0)["placement"].take();
    let seats = placement.as_array().unwrap().iter();
    let nodes = seats.flat_map(|seat| vec![seat["node"].clone(); seat["pods"].as_u64().unwrap() as usize]);
    let pods = repo.objects("").into_iter().filter(|object| object["kind"] == "Pod");
    pods.zip(nodes).map(|(pod, node)| pod.set("spec nodeName", node).set("status phase", "Running")).collect()
}
