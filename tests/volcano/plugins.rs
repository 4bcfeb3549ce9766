//! What each plugin does to the Pods.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use super::{Edit, container, render, repo, task};
use crate::support::{Repo, Run, env_value, find, labels};

fn with_plugins(plugins: Value, tasks: &[Value]) -> Vec<Value> {
    render(json!({ "plugins": plugins, "tasks": tasks }))
}

#[test]
fn env_gives_the_index() {
    let objects = with_plugins(json!({ "env": [] }), &[task("a", 2)]);
    let wanted = json!([{ "name": "VK_TASK_INDEX", "value": "1" }, { "name": "VC_TASK_INDEX", "value": "1" }]);
    assert_eq!(container(&objects, "j-a-1")["env"], wanted);
}

#[test]
fn svc_lists_hosts_by_the_names_that_templates_choose() {
    let named = task("param-server", 3).with_pod(json!({ "hostname": "ps" }));
    let elsewhere = task("b", 2).with_pod(json!({ "subdomain": "net" }));
    let flags = json!({ "svc": ["-disable-network-policy=1", "--publish-not-ready-addresses"] });
    let objects = with_plugins(flags, &[named, elsewhere]);
    let wanted = json!({
        "VC_PARAM_SERVER_HOSTS": "ps.j", "VC_PARAM_SERVER_NUM": "1", "param_server.host": "ps.j",
        "VC_B_HOSTS": "j-b-0.net,j-b-1.net", "VC_B_NUM": "2", "b.host": "j-b-0.net\nj-b-1.net",
    });
    assert_eq!(find(&objects, "ConfigMap", "j-svc")["data"], wanted);
    assert_eq!(find(&objects, "Service", "j")["spec"]["publishNotReadyAddresses"], true);
    assert!(!labels(&objects).contains(&"NetworkPolicy/j".into()));
}

#[test]
fn with_no_namespace_selectors_name_only_the_job() {
    let objects = repo(json!({}), json!({ "plugins": { "svc": [] }, "tasks": [task("a", 1)] })).objects("--verbatim");
    assert_eq!(find(&objects, "Service", "j")["spec"]["selector"], json!({ "volcano.sh/job-name": "j" }));
}

#[test]
fn mpi_reaches_init_containers_and_keeps_a_declared_port() {
    let master =
        task("master", 1).with_pod(json!({ "initContainers": [{ "name": "init", "image": "example.com/init:1" }] }));
    let ports = json!([{ "name": "ssh", "containerPort": 2222 }]);
    let worker = task("worker", 2).with_container(json!({ "ports": ports }));
    let objects = with_plugins(json!({ "mpi": ["-port", "2222"] }), &[master, worker]);
    let init = &find(&objects, "Pod", "j-master-0")["spec"]["initContainers"][0];
    assert_eq!(env_value(init, "MPI_HOST"), Some("j-worker-0.j,j-worker-1.j"));
    assert_eq!(init["ports"], json!([{ "name": "mpijob-port", "containerPort": 2222 }]));
    assert_eq!(container(&objects, "j-worker-0")["ports"], ports);
    assert_eq!(env_value(container(&objects, "j-worker-0"), "MPI_HOST"), None);
}

#[test]
fn delivery_moves_the_ssh_config_beside_the_keys_and_renders_no_key() {
    let flags = ["--ssh-port=2022", "--ssh-key-file-path=/home/u/.ssh", "--ssh-private-key=hush"];
    let objects = repo(json!({}), json!({ "plugins": { "ssh": flags }, "tasks": [task("a", 1)] })).objects("");
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let config =
        "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nHost j-a-0\n  HostName j-a-0.j\n  Port 2022\n";
    assert_eq!(of_kind("ConfigMap")["data"], json!({ "config": config }));
    let item = |key| json!({ "key": key, "path": format!(".ssh/{key}") });
    let sources = json!([
        { "secret": { "name": "j-ssh", "items": [item("id_rsa"), item("id_rsa.pub"), item("authorized_keys")] } },
        { "configMap": { "name": of_kind("ConfigMap")["metadata"]["name"], "items": [item("config")] } },
    ]);
    assert_eq!(of_kind("Pod")["spec"]["volumes"][0]["projected"], json!({ "sources": sources, "defaultMode": 0o644 }));
    assert!(!json!(objects).to_string().contains("hush"));
}

#[test]
fn pytorch_ranks_only_its_own_tasks() {
    let objects = with_plugins(json!({ "pytorch": [] }), &[task("board", 1), task("worker", 2), task("master", 1)]);
    let env = |pod| ["MASTER_ADDR", "WORLD_SIZE", "RANK"].map(|name| env_value(container(&objects, pod), name));
    for (pod, rank) in [("j-master-0", Some("0")), ("j-worker-1", Some("2")), ("j-board-0", None)] {
        assert_eq!(env(pod), [Some("j-master-0.j"), Some("3"), rank]);
    }
}

#[test]
fn tensorflow_describes_the_cluster_unless_it_is_one_pod() {
    let plugins = json!({ "tensorflow": ["--ps=store", "--port=0x10"] });
    let objects = with_plugins(plugins.clone(), &[task("worker", 2), task("store", 1), task("chief", 0)]);
    let config = r#"{"cluster":{"ps":["j-store-0.j:16"],"worker":["j-worker-0.j:16","j-worker-1.j:16"]},"task":{"type":"ps","index":0}}"#;
    assert_eq!(env_value(container(&objects, "j-store-0"), "TF_CONFIG"), Some(config));
    assert_eq!(env_value(container(&with_plugins(plugins, &[task("worker", 1)]), "j-worker-0"), "TF_CONFIG"), None);
}

#[test]
fn ray_starts_its_containers_and_serves_the_head() {
    let plugins = json!({ "ray": ["--headContainer=main", "--workerContainer=main", "--port=7000"] });
    let objects = with_plugins(plugins, &[task("head", 1), task("worker", 1)]);
    assert_eq!(container(&objects, "j-worker-0")["command"][2], "ray start --block --address=j-head-0.j:7000");
    assert_eq!(container(&objects, "j-head-0")["ports"][0], json!({ "name": "gcs", "containerPort": 7000 }));
    assert_eq!(find(&objects, "Service", "j-head-svc")["spec"]["selector"]["volcano.sh/task-spec"], "head");
}

#[test]
fn hcclrank_counts_masters_first_and_prefers_a_rank_variable() {
    let ranked = task("own", 1).with_container(json!({ "env": [{ "name": "RANK", "value": "9" }] }));
    let objects =
        with_plugins(json!({ "hcclrank": [] }), &[task("worker", 2), task("master", 2), ranked, task("x", 1)]);
    let rank = |pod| find(&objects, "Pod", pod)["metadata"]["annotations"]["hccl/rankIndex"].as_str();
    assert_eq!(["j-master-1", "j-worker-1", "j-own-0", "j-x-0"].map(rank), [Some("1"), Some("3"), Some("9"), None]);
}

/// Runs a worker's wait with an `nc` that logs its arguments and answers at its third call.
fn run_wait(timeout: u32) -> (Run, String) {
    let flags = ["--wait-master-enabled".into(), format!("--wait-master-timeout={timeout}")];
    let objects = with_plugins(json!({ "pytorch": flags }), &[task("master", 1), task("worker", 1)]);
    assert_eq!(find(&objects, "Pod", "j-master-0")["spec"].get("initContainers"), None);
    let script = find(&objects, "Pod", "j-worker-0")["spec"]["initContainers"][0]["command"][2].as_str().unwrap();
    let tools = Repo::new();
    for (name, body) in [("nc", "echo \"$*\" >>calls; [ $(wc -l <calls) -ge 3 ]"), ("sleep", "")] {
        tools.write(name, format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(tools.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", tools.root().display(), std::env::var("PATH").unwrap());
    (
        Run::of(Command::new("sh").args(["-c", script]).current_dir(tools.root()).env("PATH", path), ""),
        tools.read("calls"),
    )
}

#[test]
fn the_wait_ends_when_the_master_answers() {
    let (run, calls) = run_wait(300);
    run.exits(0);
    assert_eq!(calls, "-z -w 2 j-master-0.j 23456\n".repeat(3));
}

#[test]
fn the_wait_fails_at_its_timeout() {
    run_wait(0).0.exits(1).says("j-master-0.j:23456 did not answer within 0s");
}
