//! PyTorchJob: ranks, the elastic policy, and the wait for the master.

use std::process::Command;

use serde_json::{Value, json};

use super::builder::{OLD_PYTORCH, PYTORCH, Role, role};
use super::{VERBATIM, assert_env, render};
use crate::support::{Repo, Run, find, labels};

fn master_and_workers() -> [Role; 2] {
    [role("Master", 1), role("Worker", 2)]
}

#[test]
fn workers_follow_the_master_in_rank_and_meet_on_its_port() {
    let master = role("Master", 1).container("ports: [{name: pytorchjob-port, containerPort: 29500}]");
    let objects = render(&PYTORCH.job("", &[master, role("Worker", 2)]));
    let shared = "MASTER_ADDR=train-master-0 PET_MASTER_ADDR=train-master-0 MASTER_PORT=29500 PET_MASTER_PORT=29500 \
        WORLD_SIZE=3 PET_NNODES=3 PET_NPROC_PER_NODE=auto";
    for (rank, pod) in ["train-master-0", "train-worker-0", "train-worker-1"].into_iter().enumerate() {
        assert_env(&objects, pod, &format!("{shared} RANK={rank} PET_NODE_RANK={rank}"));
    }
    let service = &find(&objects, "Service", "train-master-0")["spec"];
    assert_eq!(service["clusterIP"], "None");
    assert_eq!(service["ports"], json!([{ "name": "pytorchjob-port", "port": 29500 }]));
}

#[test]
fn only_a_numeric_count_of_processes_multiplies_the_world() {
    for (spec, expected) in [
        ("nprocPerNode: '4'", "WORLD_SIZE=12 PET_NPROC_PER_NODE=4"),
        ("nprocPerNode: gpu", "WORLD_SIZE=3 PET_NPROC_PER_NODE=gpu"),
        ("elasticPolicy: {nProcPerNode: 4}", "WORLD_SIZE=3 PET_NPROC_PER_NODE=4"),
    ] {
        assert_env(&render(&PYTORCH.job(spec, &master_and_workers())), "train-worker-1", expected);
    }
}

#[test]
fn an_elastic_policy_becomes_torchruns_variables() {
    for (policy, expected) in [
        ("", "PET_NNODES=3:3 PET_RDZV_BACKEND=c10d PET_RDZV_ENDPOINT=train-worker-0:23456 !MASTER_ADDR !RANK"),
        ("minReplicas: 2", "PET_NNODES=2:2"),
        ("minReplicas: 2, maxReplicas: 4, maxRestarts: 7", "PET_NNODES=2:4 PET_MAX_RESTARTS=7"),
        ("rdzvHost: store, rdzvPort: 2379, rdzvId: a", "PET_RDZV_ENDPOINT=store:2379 PET_RDZV_ID=a"),
        ("rdzvConf: [{key: a, value: '1'}, {key: b}], standalone: true", "PET_RDZV_CONF=a=1,b= PET_STANDALONE="),
    ] {
        let job = PYTORCH.job(&format!("elasticPolicy: {{{policy}}}"), &[role("Worker", 3)]);
        assert_env(&render(&job), "train-worker-2", expected);
    }
}

#[test]
fn metrics_make_an_autoscaler_that_delivery_leaves_out() {
    let metric = "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}";
    let policy = format!("elasticPolicy: {{minReplicas: 1, maxReplicas: 4, metrics: [{metric}]}}");
    let repo = Repo::with_job(&PYTORCH.job(&policy, &[role("Worker", 2)]));
    let objects = repo.objects(VERBATIM);
    let spec = &find(&objects, "HorizontalPodAutoscaler", "train")["spec"];
    assert_eq!(
        spec["scaleTargetRef"],
        json!({ "apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "train" })
    );
    assert_eq!([&spec["minReplicas"], &spec["maxReplicas"]], [1, 4]);
    assert!(!labels(&repo.objects("")).iter().any(|label| label.starts_with("HorizontalPodAutoscaler")));
}

#[test]
fn the_old_master_calls_itself_localhost_and_nobody_waits_for_it() {
    let objects = render(&OLD_PYTORCH.job("", &master_and_workers()));
    assert_env(&objects, "train-master-0", "MASTER_ADDR=localhost RANK=0 WORLD_SIZE=3 !PET_NNODES");
    assert_env(&objects, "train-worker-1", "MASTER_ADDR=train-master-0 RANK=2 MASTER_PORT=23456");
    let worker = find(&objects, "Pod", "train-worker-1");
    assert_eq!(worker["metadata"]["labels"]["pytorch-replica-index"], "1");
    assert_eq!((&worker["spec"]["restartPolicy"], worker["spec"].get("initContainers")), (&json!("Never"), None));
}

/// Runs a worker's init container with a resolver that knows the master from its `ready_at`th lookup on.
fn wait_for_master(init: &Value, ready_at: u32) -> Run {
    let stand_ins = format!(
        r#"asked=0; sleep() {{ :; }}
        nslookup() {{ asked=$((asked + 1)); [ "$1" = train-master-0 ] && [ $asked -ge {ready_at} ]; }}"#
    );
    let [shell, flag, script] = [0, 1, 2].map(|at| init["command"][at].as_str().unwrap());
    Run::of(Command::new(shell).args([flag, &format!("{stand_ins}\n{script}")]), "")
}

#[test]
fn a_worker_waits_until_the_master_resolves_and_gives_up_after_its_tries() {
    let repo = Repo::with_job(&PYTORCH.job("", &master_and_workers()));
    let objects = repo.write("muster.toml", "[operator]\ninit-image = 'busybox:1'\ninit-tries = 3").objects(VERBATIM);
    assert_eq!(find(&objects, "Pod", "train-master-0")["spec"].get("initContainers"), None);
    let init = &find(&objects, "Pod", "train-worker-0")["spec"]["initContainers"][0];
    assert_eq!(init["image"], "busybox:1");
    assert_eq!(wait_for_master(init, 1).exits(0).stdout, "");
    assert_eq!(wait_for_master(init, 3).exits(0).stdout.lines().count(), 2);
    wait_for_master(init, 4).exits(1).says("train-master-0 has no address after 3 tries");
}
