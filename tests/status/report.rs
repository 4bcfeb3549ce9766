//! What `status` prints.

use serde_json::json;

use super::status;
use crate::capture::gpu_pod;
use crate::capture::mock::Mock;
use crate::support::jobs::gpu_node;
use crate::support::{Repo, muster_in, project};

fn example(arguments: &str) -> String {
    let run = muster_in(&project("fixtures/snapshots"), &format!("status {arguments}")).exits(0);
    assert_eq!(run.stderr, "");
    run.stdout
}

#[test]
fn reports_for_people_fit_100_columns_and_are_those_in_the_manual() {
    let manual = std::fs::read_to_string(project("docs/cluster.md")).unwrap();
    let commands = ["", "-A", "finetune", "ranking", "-n empty", "--nodes"];
    let reports = commands
        .map(|arguments| format!("{}\n{}", format!("$ muster status {arguments}").trim_end(), example(arguments)));
    insta::assert_snapshot!("human", reports.join("\n"));
    assert!(reports.concat().lines().all(|line| line.chars().count() <= 100));
    // This cluster has no queue, so that report is the one which the tests of queues pin.
    let queues = include_str!("../sizing/snapshots/muster__sizing__queues__the_reports_on_queues.snap");
    let blocks = manual.split("```console\n").skip(1).map(|block| block.split("```").next().unwrap());
    for shown in blocks.filter(|block| block.starts_with("$ muster status")) {
        let is_of_queues = shown.strip_prefix("$ muster status --queues\n").is_some_and(|it| queues.contains(it));
        assert!(
            is_of_queues || reports.iter().any(|report| report == shown),
            "docs/cluster.md is out of date:\n{shown}"
        );
    }
}

#[test]
fn json_reports() {
    insta::assert_snapshot!("job", example("finetune --format json"));
    insta::assert_snapshot!("nodes", example("--nodes --format json"));
}

#[test]
fn live_shows_the_namespace_of_the_context() {
    let job = json!({ "apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": { "name": "train", "namespace": "team-b" } });
    let (mock, repo) = (Mock::serving([job]), Repo::new());
    mock.muster(&repo, "status --live").exits(0).says("0 jobs in the namespace default; -A shows 1 more");
    repo.edit("kubeconfig", r#""context":{"#, r#""context":{"namespace":"team-b","#);
    repo.muster("status --live --kubeconfig kubeconfig").exits(0).says("train").says("1 job in the namespace team-b\n");
}

#[test]
fn with_no_cluster_it_says_how_to_name_one() {
    Repo::new().muster("status").exits(2).says("pass --live or --snapshot FILE");
}

#[test]
fn gpus_that_a_node_no_longer_offers_still_show_as_used() {
    let objects = [gpu_node("gpu-1", 0), gpu_pod("a", "gpu-1", 2)];
    let node = &status(&objects, "--nodes --format json").exits(0).json()["nodes"][0];
    assert_eq!([&node["total"], &node["used"], &node["free"], &node["otherPods"]], [0, 2, 0, 1]);
    status(&objects[..1], "--nodes").exits(0).says("No node has GPUs");
}

#[test]
fn text_from_the_cluster_cannot_steer_the_terminal() {
    let mut pod = gpu_pod("pod\x1b[2J", "node\x1b[2J", 1);
    pod["metadata"]["labels"] = json!({ "volcano.sh/job-name": "job\x1b[2J", "volcano.sh/task-spec": "master" });
    for arguments in ["-A", "job\x1b[2J", "--nodes"] {
        let run = status(&[pod.clone(), gpu_node("node\x1b[2J", 8)], &format!("{arguments} --color always")).exits(0);
        assert!(!run.says("job\\u{1b}[2J").stdout.contains("\x1b[2J"));
    }
}

#[test]
fn gpus_of_a_dra_driver_count_on_their_node_and_for_their_job() {
    let object = |kind: &str, name: &str| json!({ "apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": { "name": name, "namespace": "team-b" } });
    let (mut slice, mut claim) = (object("ResourceSlice", "gpu-1"), object("ResourceClaim", "gpus"));
    let devices = json!([{ "name": "gpu-0" }, { "name": "gpu-1" }]);
    slice["spec"] =
        json!({ "driver": "gpu.nvidia.com", "nodeName": "gpu-1", "pool": { "name": "gpu-1" }, "devices": devices });
    let result = json!({ "driver": "gpu.nvidia.com", "pool": "gpu-1", "device": "gpu-0", "request": "gpu" });
    claim["status"] =
        json!({ "allocation": { "devices": { "results": [result] } }, "reservedFor": [{ "name": "worker-0" }] });
    let mut pod = super::operators::replica("worker-0", "Running", 1);
    pod["spec"]["containers"] = json!([{ "name": "main" }]);
    pod["spec"]["resourceClaims"] = json!([{ "name": "gpus", "resourceClaimName": "gpus" }]);
    let objects = [gpu_node("gpu-1", 0), slice, claim, pod];
    assert_eq!(super::only_job(&objects)["allocatedGpus"], 1);
    let row = status(&objects, "--nodes --format json").json()["nodes"][0].take();
    assert_eq!([&row["total"], &row["used"]], [2, 1]);
}
