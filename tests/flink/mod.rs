//! FlinkCluster.

mod delivery;
mod findings;
mod objects;
mod submitter;

use serde_json::Value;

use crate::support::{Repo, find};

/// A cluster named `orders`. `spec` is the inside of a flow map, and may set its own `flinkVersion`.
fn cluster(spec: &str) -> Repo {
    let version = if spec.contains("flinkVersion") { "" } else { "flinkVersion: '1.20', " };
    Repo::with_job(&format!(
        "apiVersion: flinkoperator.k8s.io/v1beta1\nkind: FlinkCluster\nmetadata: {{name: orders}}\n\
         spec: {{{version}image: {{name: example.com/flink:1.20}}, {spec}}}\n"
    ))
}

#[track_caller]
fn verbatim(spec: &str) -> Vec<Value> {
    cluster(spec).objects("--verbatim --allow pitfall")
}

#[track_caller]
fn file<'a>(objects: &'a [Value], name: &str) -> &'a str {
    find(objects, "ConfigMap", "orders-configmap")["data"][name].as_str().unwrap()
}
