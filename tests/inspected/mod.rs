//! Kinds that muster knows as data: the built-in ones, and those under `[[workloads]]`.

mod edits;
mod links;
mod others;
mod status;

use serde_json::{Value, json};

use crate::support::Repo;
use crate::support::jobs::{TRAIN, gpu_node, list};
use crate::trainer::{annotate, repo_of};

const RAY_JOB: &str = "jobs/rayjob.yaml";
const LEADER_WORKER_SET: &str = "jobs/leaderworkerset.yaml";

const SWEEP: &str = "\
apiVersion: example.com/v3
kind: Sweep
metadata: {name: rates}
spec:
  anything: goes
  stages:
    search:
      trials: 3
      pod:
        spec:
          containers:
            - name: trial
              image: example.com/trial:1
              resources: {limits: {nvidia.com/gpu: 1}}
              volumeMounts: [{name: results, mountPath: /results}]
";

const DECLARATION: &str = "\
[[workloads]]
group = 'example.com'
kind = 'Sweep'
added-volumes = ['results']
roles = [{ each = 'spec.stages', template = 'pod', replicas = 'trials' }]
";

/// The plan of the repo's one job, on a node with this many GPUs.
fn planned(repo: &Repo, gpus: u32, pods: &[Value]) -> Value {
    repo.write("cluster.dump", list([&[gpu_node("a", gpus)], pods].concat()));
    repo.muster("plan --snapshot cluster.dump --format json").json()["jobs"][0].take()
}

#[track_caller]
fn assert_needs_gpus(repo: &Repo, gpus: u32) {
    assert_eq!([planned(repo, gpus, &[])["fit"].take(), planned(repo, gpus - 1, &[])["fit"].take()], ["fits", "never"]);
}

#[test]
fn ray_counts_hosts_and_keeps_replicas_within_their_bounds() {
    let repo = repo_of(&[RAY_JOB]);
    assert_needs_gpus(&repo, 8);
    assert_needs_gpus(repo.edit(RAY_JOB, "replicas: 2", "minReplicas: 3"), 12);
    assert_needs_gpus(repo.edit(RAY_JOB, "minReplicas: 3", "replicas: 9\n        maxReplicas: 1"), 4);
}

#[test]
fn a_leader_is_one_of_its_group() {
    let repo = repo_of(&[LEADER_WORKER_SET]);
    assert_eq!(planned(&repo, 4, &[])["gpus"], 4);
}

#[test]
fn a_running_ray_job_does_not_wait_for_its_own_gpus() {
    let pods_of = |cluster: &str| {
        let pod = |index| {
            let labels = json!({ "ray.io/is-ray-node": "yes", "ray.io/cluster": cluster });
            let container = json!({ "name": "ray", "resources": { "limits": { "nvidia.com/gpu": 2 } } });
            let metadata = json!({ "name": format!("worker-{index}"), "namespace": "team-a", "labels": labels });
            let spec = json!({ "nodeName": "a", "containers": [container] });
            json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": { "phase": "Running" } })
        };
        [0, 1, 2, 3].map(pod)
    };
    let repo = repo_of(&[RAY_JOB]);
    assert_eq!(planned(&repo, 8, &pods_of("tune-x7k2p"))["fit"], "fits");
    assert_eq!(planned(&repo, 8, &pods_of("tune-large-x7k2p"))["fit"], "busy");
}

#[test]
fn templates_and_counts_are_judged() {
    let with = |from, to| repo_of(&[RAY_JOB]).edit(RAY_JOB, from, to).findings("");
    assert_eq!(with("  entrypoint:", "  newField: true\n  entrypoint:"), ["unknown-field"]);
    assert_eq!(with("groupName: gpu", "groupName: Big_GPUs"), ["invalid-name"]);
    assert_eq!(with("limits:", "requests:"), ["invalid-resources"]);
    assert_eq!(with("resources:", "resource:"), ["unknown-field"]);
}

#[test]
fn an_inspected_job_is_never_expanded() {
    let repo = repo_of(&[RAY_JOB]);
    assert_eq!(repo.objects("--emit jobs"), repo.objects("--emit pods"));
    annotate(&repo, RAY_JOB, "muster/emit: pods");
    assert_eq!(repo.findings(""), ["cannot-expand"]);
}

#[test]
fn an_inspected_job_is_never_sized() {
    let repo = repo_of(&[RAY_JOB]);
    annotate(&repo, RAY_JOB, "muster/max-replicas: '4'");
    repo.muster("check").exits(1).says("delivered as it is written");
}

#[test]
fn a_declared_kind_is_judged_and_planned() {
    let repo = Repo::with_job(SWEEP);
    repo.write("muster.toml", DECLARATION);
    assert_eq!(repo.findings(""), ["not-checked"]);
    assert_needs_gpus(&repo, 3);
    assert_eq!(planned(&repo, 3, &[])["roles"][0]["name"], "search");
    assert_eq!(repo.edit("muster.toml", "['results']", "[]").findings(""), ["not-checked", "mount-without-volume"]);
}

#[test]
fn a_wrong_path_leaves_the_job_unchecked() {
    let repo = Repo::with_job(SWEEP);
    repo.write("muster.toml", DECLARATION.replace("spec.stages", "spec.steps"));
    assert_eq!(repo.muster("check --format json").json()["summary"]["unchecked"], 1);
}

#[test]
fn a_wrapper_has_the_pods_and_the_faults_of_what_it_wraps() {
    let job: String = TRAIN.lines().map(|line| format!("        {line}\n")).collect();
    let container = "{name: web, image: example.com/web:1, resources: {limits: {nvidia.com/gpu: 1}}}";
    let repo = Repo::with_job(&format!(
        "apiVersion: workload.codeflare.dev/v1beta2\nkind: AppWrapper\nmetadata: {{name: both}}\nspec:\n  components:
    - template:\n{job}    - template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {{name: web}}
        spec: {{replicas: 3, template: {{spec: {{containers: [{container}]}}}}}}\n"
    ));
    assert_eq!(repo.findings(""), ["not-checked"]);
    assert_needs_gpus(&repo, 5);
    assert_eq!(
        repo.edit("job.yaml", "name: tensorflow", "name: main").findings(""),
        ["not-checked", "missing-main-container"]
    );
}

#[test]
fn a_subgroup_of_any_size_is_refused_without_listing_its_hosts() {
    let pod = "{spec: {containers: [{name: a, image: a, resources: {limits: {google.com/tpu: 4}}}]}}";
    let repo = Repo::with_job(&format!(
        "apiVersion: leaderworkerset.x-k8s.io/v1\nkind: LeaderWorkerSet\nmetadata: {{name: chat}}\nspec: \
         {{leaderWorkerTemplate: {{size: 2, subGroupPolicy: {{subGroupSize: 2147483647}}, workerTemplate: {pod}}}}}\n"
    ));
    assert_eq!(repo.findings(""), ["invalid-value"]);
}
