//! Inference servers, their probes, and the Services that a job's Pods meet through.

use super::QUIET;
use crate::support::Repo;
use crate::training::builder::*;

const UNSERVED: &str = "unserved-port";

/// An Indexed Job of two Pods in the subdomain `pods`.
fn indexed(script: &str, container: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: train}}\nspec: {{completionMode: Indexed, completions: 2, \
         parallelism: 2, template: {{spec: {{restartPolicy: Never, subdomain: pods, containers: [{{name: main, \
         image: a:1, command: [bash, -c, {script:?}], {container}}}]}}}}}}\n"
    )
}

fn service(name: &str, job: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Service\nmetadata: {{name: {name}}}\nspec: {{selector: {{job-name: {job}}}, {spec}}}\n"
    )
}

#[track_caller]
fn assert_rule(job: &str, service: &str, expected: &str) {
    let repo = Repo::new();
    repo.write("job.yaml", format!("{job}{service}"));
    let report = repo.muster("check --format json").json();
    let rules: Vec<_> =
        report["diagnostics"].as_array().unwrap().iter().map(|it| it["rule"].as_str().unwrap()).collect();
    assert_eq!(rules.join(" "), expected, "{job}{service}{report:#}");
}

#[test]
fn a_probe_needs_a_port_that_is_served() {
    let probed = |script: &str, port: u32| {
        indexed(
            script,
            &format!("livenessProbe: {{httpGet: {{port: web}}}}, ports: [{{name: web, containerPort: {port}}}]"),
        )
    };
    let cases = [
        (probed("vllm serve m", 8000), QUIET),
        (probed("vllm serve m", 8080), UNSERVED),
        (probed("vllm serve m --config a.yaml", 8080), QUIET),
        (probed("vllm serve m --port $(pick)", 8080), QUIET),
        (probed("vllm serve m --port 8200", 9400), QUIET),
        (probed("proxy & vllm serve m --port 8200", 8000), QUIET),
        (probed("vllm serve m --headless", 8000), UNSERVED),
        (probed("vllm serve m --headless $MORE", 8000), UNSERVED),
        (probed("python -m sglang.launch_server --host 0.0.0.0", 8000), UNSERVED),
        (probed("python -m sglang.launch_server --host 0.0.0.0", 30000), QUIET),
    ];
    assert_findings("", cases);
}

#[test]
fn a_service_must_suit_the_server_behind_it() {
    let job = indexed("vllm serve m --port 8200", "");
    assert_rule(&job, &service("chat", "train", "ports: [{port: 8000}]"), UNSERVED);
    assert_rule(&job, &service("chat", "train", "ports: [{port: 8000, targetPort: 8200}]"), QUIET);
    assert_rule(&job, &service("chat", "other", "ports: [{port: 8000}]"), QUIET);
    let namesake = service("vllm", "train", "ports: [{port: 8200}]");
    assert_rule(&job, &namesake, "service-sets-variable");
    assert_rule(&job, &service("vllm", "train", "clusterIP: None"), QUIET);
    assert_rule(&job.replace("subdomain: pods", "enableServiceLinks: false"), &namesake, QUIET);
    assert_rule(&indexed("unset VLLM_PORT; vllm serve m --port 8200", ""), &namesake, QUIET);
}

#[test]
fn the_first_node_of_a_server_needs_its_name_before_it_is_ready() {
    let script = "python -m sglang.launch_server --host 0.0.0.0 --nnodes 2 --node-rank $JOB_COMPLETION_INDEX --dist-init-addr train-0.pods:5000";
    let (probed, headless) = (indexed(script, "readinessProbe: {httpGet: {port: 30000}}"), "clusterIP: None");
    assert_rule(&probed, &service("pods", "train", headless), "no-rendezvous");
    assert_rule(&probed, &service("pods", "train", "clusterIP: None, publishNotReadyAddresses: true"), QUIET);
    assert_rule(&indexed(script, ""), &service("pods", "train", headless), QUIET);
}

#[test]
fn no_node_opens_a_store_at_a_cluster_ip() {
    let job = |more: &str| {
        indexed(&format!("torchrun --nnodes=2 --rdzv_backend=c10d --rdzv_endpoint=store:29400 {more} a.py"), "")
    };
    let store = service("store", "train", "ports: [{port: 29400}]");
    assert_rule(&job(""), &store, "no-rendezvous");
    assert_rule(&job("--rdzv_conf is_host=$(first)"), &store, QUIET);
    assert_rule(&job(""), &service("store", "train", "clusterIP: None"), QUIET);
    assert_rule(&job(""), &service("store", "other", "ports: [{port: 29400}]"), QUIET);
}

#[test]
fn a_leader_worker_set_adds_only_its_own_variables() {
    let job = |script: &str| {
        format!(
            "apiVersion: leaderworkerset.x-k8s.io/v1\nkind: LeaderWorkerSet\nmetadata: {{name: serve}}\n\
             spec: {{leaderWorkerTemplate: {{size: 2, workerTemplate: {{spec: {{containers: [{{name: main, image: a:1, \
             command: [sh, -c, {script:?}]}}]}}}}}}}}\n"
        )
    };
    let cases = [
        (job("join $(LWS_LEADER_ADDRESS)"), QUIET),
        (job("join $(LEADER_ADDRESS)"), "undefined-variable"),
        (job("join $(Leader_Address)"), "undefined-variable"),
        (job("Leader_Address() { cat /leader; }; join $(Leader_Address)"), QUIET),
    ];
    assert_findings("", cases);
}
