//! What a capture asks for, and what it writes.

use std::process::Command;

use serde_json::json;

use super::mock::{ALWAYS, Fault, Mock};
use super::{gpu_pod, names};
use crate::support::jobs::{TRAIN, automatic, gpu_node};
use crate::support::{MUSTER, Repo, Run, replaced};

#[test]
fn the_file_is_sorted_with_one_object_to_a_line() {
    let (mock, repo) = (Mock::small_cluster(), Repo::new());
    mock.muster(&repo, "snapshot -o cluster/now.json")
        .exits(0)
        .says("Wrote cluster/now.json with 2 nodes, 5 Pods and 0 jobs");
    let file = repo.read("cluster/now.json");
    let lines: Vec<_> = file.lines().filter(|line| !line.starts_with("\"takenAt\": \"2")).collect();
    insta::assert_snapshot!(lines.join("\n"));
    assert_eq!(mock.requests_with("/pods?limit=500"), 3);
    assert_eq!(mock.requests_with("GET /"), mock.requests_with(""));
}

#[test]
fn the_file_follows_its_schema() {
    let schema = Repo::new().muster("schema snapshot").exits(0).json();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let example = Repo::copy_of("fixtures/snapshots").read("jobs.json");
    for file in [Mock::small_cluster().snapshot(), serde_json::from_str(&example).unwrap()] {
        validator.validate(&file).unwrap();
    }
}

#[test]
fn the_configured_file_is_the_default_output() {
    let (mock, repo) = (Mock::small_cluster(), Repo::new());
    repo.write("muster.toml", "snapshot = 'dev.json'\n[env.prod]\nsnapshot = 'prod.json'");
    mock.muster(&repo, "snapshot --env prod").exits(0).says("Wrote prod.json");
    mock.muster(&repo, "snapshot -o -").exits(0).says("musterSnapshot");
    assert!(repo.path("prod.json").exists() && !repo.path("dev.json").exists());
}

#[test]
fn live_sizes_as_the_file_does() {
    let mock = Mock::serving([gpu_node("gpu-1", 8), gpu_pod("a", "gpu-1", 3)]);
    let repo = Repo::with_job(&automatic("train"));
    mock.muster(&repo, "snapshot -o now.json").exits(0);
    let live = mock.muster(&repo, "plan job.yaml --format json --live").exits(0).json();
    assert_eq!(live["jobs"][0]["roles"][0]["replicas"], 5);
    assert_eq!(live, repo.muster("plan job.yaml --format json --snapshot now.json").json());
}

#[test]
fn a_forbidden_or_absent_resource_is_unknown_and_its_rules_stay_silent() {
    let job = replaced(TRAIN, "          containers:", "          priorityClassName: high\n          containers:");
    let repo = Repo::with_job(&job);
    let reports_class = |mock: &Mock| {
        let note = mock.muster(&repo, "snapshot -o now.json").exits(0).stderr;
        (repo.muster("check job.yaml --snapshot now.json").stdout.contains("`high`"), note.contains("may not list"))
    };
    let answering = |code| Mock::small_cluster().failing("/priorityclasses", Fault::Status(code), ALWAYS);
    assert_eq!(reports_class(&Mock::small_cluster()), (true, false));
    assert_eq!(reports_class(&answering(403)), (false, true));
    assert_eq!(reports_class(&answering(404)), (false, false));
    assert_eq!(answering(403).snapshot()["forbidden"], json!(["priorityclasses.scheduling.k8s.io"]));
}

#[test]
fn served_job_kinds_are_recorded_even_if_their_objects_are_forbidden() {
    let job = |version, kind| json!({ "apiVersion": version, "kind": kind, "metadata": { "name": "train" } });
    let objects =
        [job("kubeflow.org/v1", "TFJob"), job("example.com/v1alpha1", "DfJob"), job("example.com/v1", "Widget")];
    let mock = Mock::serving(objects).failing("/tfjobs", Fault::Status(403), ALWAYS);
    let file = mock.snapshot();
    assert_eq!(file["servedKinds"], json!(["example.com/v1alpha1/DfJob", "kubeflow.org/v1/TFJob"]));
    assert_eq!(names(&file["jobs"]), ["train"]);
    assert_eq!(mock.requests_with("/widgets"), 0);
}

#[test]
fn without_discovery_the_served_kinds_are_unknown() {
    let file = Mock::small_cluster().failing("/apis ", Fault::Status(403), ALWAYS).snapshot();
    assert!(file.get("servedKinds").is_none() && file["objects"].get("Queue").is_none(), "{file}");
}

#[test]
fn an_extension_server_that_is_down_is_passed_over() {
    let mock = Mock::small_cluster().failing("/apis/scheduling.volcano.sh/v1beta1 ", Fault::Status(503), ALWAYS);
    assert_eq!(names(&mock.snapshot()["nodes"]), ["gpu-1", "gpu-2"]);
}

#[test]
#[ignore = "needs script from util-linux"]
fn progress_shows_on_a_terminal_only() {
    let (mock, repo) = (Mock::small_cluster(), Repo::new());
    assert_eq!(mock.muster(&repo, "snapshot").exits(0).stderr, "");
    for command in ["snapshot -o now.json", "status --live"] {
        let mut script = Command::new("script");
        script.current_dir(repo.root()).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        script.args(["-qec", &format!("'{MUSTER}' {command} --kubeconfig kubeconfig"), "/dev/null"]);
        Run::of(&mut script, "").exits(0).says("\r\x1b[KReading pods: 4 ");
    }
}
