//! DfJob's objects and its own way of sizing.

use serde_json::json;

use super::builder::{DFJOB, role, uncounted};
use super::{VERBATIM, assert_env, container, render, tf_config};
use crate::support::jobs::{gpu_node, list};
use crate::support::{Repo, find, labels};

#[test]
fn each_replica_is_told_of_the_cluster_by_flags_and_by_config() {
    let workers = role("Worker", 2).container("args: [--steps=9], env: [{name: SEED, value: '1'}]");
    let objects = render(&DFJOB.job("", &[role("PS", 1), workers]));
    let hosts = ["--ps_hosts=train-ps-0:2222", "--worker_hosts=train-worker-0:2222,train-worker-1:2222"];
    let args = json!(["--steps=9", "--job_name=worker", "--task_index=1", hosts[0], hosts[1]]);
    assert_eq!(container(&objects, "train-worker-1")["args"], args);
    let cluster = json!({ "ps": ["train-ps-0:2222"], "worker": ["train-worker-0:2222", "train-worker-1:2222"] });
    let config = json!({ "environment": "cloud", "cluster": cluster, "task": { "type": "ps", "index": 0 } });
    assert_eq!(tf_config(&objects, "train-ps-0"), config);
    assert_env(&objects, "train-ps-0", "CUDA_VISIBLE_DEVICES=-1");
    assert_env(&objects, "train-worker-0", "SEED=1 !CUDA_VISIBLE_DEVICES");

    let selector = &find(&objects, "Service", "train-worker-1")["spec"]["selector"];
    assert_eq!(*selector, json!({ "app": "train-worker-1", "type": "worker" }));
    assert_eq!(*selector, find(&objects, "Pod", "train-worker-1")["metadata"]["labels"]);
}

#[test]
fn the_work_folder_follows_the_settings_unless_the_template_has_one() {
    let own = role("Worker", 1).pod("volumes: [{name: work-dir, emptyDir: {}}]");
    let repo = Repo::with_job(&DFJOB.job("", &[role("PS", 1), own]));
    let objects = repo.write("muster.toml", "dfjob = {host-path = '/nfs', mount-path = '/work'}").objects(VERBATIM);
    for (pod, volume) in [
        ("train-ps-0", json!({ "name": "work-dir", "hostPath": { "path": "/nfs", "type": "Directory" } })),
        ("train-worker-0", json!({ "name": "work-dir", "emptyDir": {} })),
    ] {
        assert_eq!(find(&objects, "Pod", pod)["spec"]["volumes"], json!([volume]));
        assert_eq!(container(&objects, pod)["volumeMounts"], json!([{ "name": "work-dir", "mountPath": "/work" }]));
    }
}

#[test]
fn an_open_count_follows_the_workers_that_fit() {
    let (servers, workers) = (|| uncounted("PS"), || uncounted("Worker").gpus(2));
    for (node_gpus, settings, roles, expected) in [
        ([3, 3], "", [servers(), workers()], [6, 2]),
        ([8, 8], "", [role("PS", 0), workers()], [10, 6]),
        ([8, 8], "dfjob = {max-workers = 7, extra-ps = 0}", [servers(), workers()], [7, 7]),
        ([4, 2], "", [role("PS", 1), workers()], [1, 3]),
        ([4, 2], "", [servers(), role("Worker", 1).gpus(2)], [7, 1]),
    ] {
        let repo = Repo::with_job(&DFJOB.job("", &roles));
        repo.write("muster.toml", settings);
        repo.write("nodes.json", list([gpu_node("a", node_gpus[0]), gpu_node("b", node_gpus[1])]));
        let made = labels(&repo.objects(&format!("{VERBATIM} --snapshot nodes.json")));
        let count = |prefix| made.iter().filter(|label| label.starts_with(prefix)).count();
        assert_eq!(["Pod/train-ps-", "Pod/train-worker-"].map(count), expected, "{node_gpus:?} {settings}");
    }
}
