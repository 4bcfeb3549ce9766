//! Taking a snapshot, and reading one.

mod connection;
mod faults;
mod listing;
pub mod mock;
mod reader;
mod real_server;

use serde_json::{Value, json};

/// A running Pod of no job, in `team-b`.
pub fn gpu_pod(name: &str, node: &str, gpus: u32) -> Value {
    let resources = json!({ "limits": { "nvidia.com/gpu": gpus.to_string() } });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": name, "namespace": "team-b" },
        "spec": { "nodeName": node, "containers": [{ "name": "main", "image": "example.com/main:1", "resources": resources }] },
        "status": { "phase": "Running" },
    })
}

/// The `name` of each entry of a list in a snapshot.
fn names(entries: &Value) -> Vec<&str> {
    let entries = entries.as_array().unwrap().iter();
    entries.map(|entry| entry.get("metadata").unwrap_or(entry)["name"].as_str().unwrap()).collect()
}
