//! TFJob's `TF_CONFIG`.

use serde_json::json;

use super::builder::{OLD_TENSORFLOW, TENSORFLOW, role};
use super::{VERBATIM, assert_env, render, tf_config};
use crate::support::Repo;

fn address(replica: &str) -> String {
    format!("train-{replica}.team-a.svc:2222")
}

#[test]
fn every_replica_knows_the_cluster_and_its_own_task() {
    let objects = render(&TENSORFLOW.job("", &[role("chief", 1), role("PS", 1), role("Worker", 2)]));
    let workers = ["worker-0", "worker-1"].map(address);
    let cluster = json!({ "chief": [address("chief-0")], "ps": [address("ps-0")], "worker": workers });
    for (task, index) in [("chief", 0), ("ps", 0), ("worker", 1)] {
        let expected = json!({ "cluster": cluster, "task": { "type": task, "index": index }, "environment": "cloud" });
        assert_eq!(tf_config(&objects, &format!("train-{task}-{index}")), expected);
    }
}

#[test]
fn a_lone_replica_of_the_known_roles_gets_no_config() {
    assert_env(&render(&TENSORFLOW.job("", &[role("Worker", 1), role("Board", 2)])), "train-worker-0", "!TF_CONFIG");
}

#[test]
fn a_dynamic_worker_knows_only_itself_and_the_servers() {
    let objects = render(&TENSORFLOW.job("enableDynamicWorker: true", &[role("PS", 1), role("Worker", 3)]));
    let cluster = json!({ "worker": { "2": address("worker-2") }, "ps": [address("ps-0")] });
    let expected = json!({ "cluster": cluster, "task": { "type": "worker", "index": 2 } });
    assert_eq!(tf_config(&objects, "train-worker-2"), expected);
    assert_eq!(tf_config(&objects, "train-ps-0")["cluster"], json!({ "worker": {}, "ps": [address("ps-0")] }));
}

#[test]
fn addresses_take_the_cluster_domain_and_the_roles_own_port() {
    let workers = role("Worker", 2).container("ports: [{name: tfjob-port, containerPort: 3000}]");
    let repo = Repo::with_job(&TENSORFLOW.job("", &[workers]));
    let objects = repo.write("muster.toml", "operator.cluster-domain = 'gpu.example'").objects(VERBATIM);
    let config = tf_config(&objects, "train-worker-0");
    assert_eq!(config["cluster"]["worker"][1], "train-worker-1.team-a.svc.gpu.example:3000");
}

#[test]
fn the_old_cluster_has_short_names_and_no_evaluator() {
    let objects = render(&OLD_TENSORFLOW.job("", &[role("Worker", 1), role("Evaluator", 1)]));
    let config = tf_config(&objects, "train-evaluator-0");
    assert_eq!(config["cluster"], json!({ "worker": ["train-worker-0:2222"] }));
    assert_eq!(config["task"], json!({ "type": "evaluator", "index": 0 }));
}
