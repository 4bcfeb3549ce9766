//! mpi-operator's PodGroup.

use serde_json::{Value, json};

use super::{Fill, V2, job, launcher_spec, only, workers};
use crate::support::Repo;

fn with_requests() -> Repo {
    let repo = (job(V2).change("replicas: 2", "replicas: 4"))
        .fill("launcher-container", "resources: {requests: {cpu: 1}}")
        .fill("worker-container", "resources: {requests: {cpu: 10}, limits: {cpu: 20, nvidia.com/gpu: 1}}");
    repo.write(
        "high.yaml",
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}",
    );
    repo
}

fn group(repo: &Repo, backend: &str) -> Value {
    only(&repo.objects(&format!("--verbatim --allow pitfall --gang {backend}")), "PodGroup")["spec"].clone()
}

#[test]
fn limits_fill_in_missing_requests() {
    let resources = json!({ "cpu": "41", "nvidia.com/gpu": "4" });
    let expected = json!({ "minMember": 5, "minResources": resources, "scheduleTimeoutSeconds": 0 });
    assert_eq!(group(&with_requests(), "scheduler-plugins"), expected);
}

#[test]
fn below_the_total_the_role_of_lower_priority_counts_one_time_less_than_the_minimum() {
    let minimum = |count| with_requests().fill("run-policy", &format!("schedulingPolicy: {{minAvailable: {count}}}"));
    assert_eq!(group(&minimum(3), "volcano")["minResources"], json!({ "cpu": "21", "nvidia.com/gpu": "2" }));
    assert_eq!(group(&minimum(1), "volcano")["minResources"], json!({ "cpu": "1", "nvidia.com/gpu": "0" }));
    assert_eq!(group(&minimum(0), "volcano").get("minResources"), None);

    let outranked = group(&minimum(3).fill("worker-pod", "priorityClassName: high"), "volcano");
    assert_eq!(outranked["minResources"], json!({ "cpu": "42", "nvidia.com/gpu": "4" }));
    assert_eq!(outranked["priorityClassName"], "high");
}

#[test]
fn an_ignored_role_counts_in_the_resources_but_not_in_the_minimum() {
    let repo = with_requests().change("Worker:\n", "worker:\n");
    let spec = group(&repo, "volcano");
    assert_eq!((&spec["minMember"], spec.get("minResources")), (&json!(1), None));
    let spec = group(&repo.fill("run-policy", "schedulingPolicy: {minAvailable: 5}"), "volcano");
    assert_eq!(spec["minResources"]["cpu"], "41");
}

#[test]
fn the_policy_beats_the_queue_annotation() {
    let repo = job(V2).fill("metadata", "annotations: {scheduling.volcano.sh/queue-name: shared}");
    assert_eq!(group(&repo, "volcano")["queue"], "shared");
    assert_eq!(group(&repo.fill("run-policy", "schedulingPolicy: {queue: own}"), "volcano")["queue"], "own");
}

#[test]
fn the_scheduler_of_a_template_is_replaced() {
    let objects =
        job(V2).fill("worker-pod", "schedulerName: mine").objects("--verbatim --allow pitfall --gang volcano");
    assert_eq!(workers(&objects)[0]["spec"]["schedulerName"], "volcano");
    assert_eq!(launcher_spec(&objects)["schedulerName"], "volcano");
}
