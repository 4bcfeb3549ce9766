//! Pods, claims and the PodGroup.

use serde_json::{Value, json};

use super::{Edit, container, render, repo, task};
use crate::support::{env_value, find, labels, muster_in, project};

fn group(objects: &[Value]) -> &Value {
    &find(objects, "PodGroup", "j")["spec"]
}

fn cpus(task: Value, cpus: u32) -> Value {
    task.with_container(json!({ "resources": { "requests": { "cpu": cpus } } }))
}

#[test]
fn the_examples_have_no_finding() {
    for name in ["mpi", "pytorch", "ray"] {
        let report = muster_in(&project("fixtures/kinds"), &format!("check --format json volcano-{name}.yaml")).json();
        assert_eq!(report["diagnostics"], json!([]), "{name}");
    }
}

#[test]
fn an_mpi_job_in_full() {
    let run = muster_in(&project("fixtures/kinds"), "render --verbatim -n team-a volcano-mpi.yaml").exits(0);
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn tasks_get_the_defaults_of_the_job_and_the_webhook() {
    let unnamed = task("", 1).with_pod(json!({ "hostNetwork": true }));
    let own = task("own", 1).with_pod(json!({ "schedulerName": "other", "priorityClassName": "low" }));
    let objects = render(json!({ "priorityClassName": "high", "queue": "", "tasks": [own, unnamed] }));
    let settings = |pod| {
        ["schedulerName", "priorityClassName", "dnsPolicy"].map(|key| find(&objects, "Pod", pod)["spec"][key].as_str())
    };
    assert_eq!(settings("j-default1-0"), [Some("volcano"), Some("high"), Some("ClusterFirstWithHostNet")]);
    assert_eq!(settings("j-own-0"), [Some("other"), Some("low"), None]);
    assert_eq!(group(&objects)["queue"], "default");
}

#[test]
fn only_scheduling_metadata_of_the_job_reaches_its_pods() {
    let metadata = json!({
        "labels": { "team": "a", "volcano.sh/preemptable": "true" },
        "annotations": { "volcano.sh/jdb-max-unavailable": "1", "volcano.sh/jdb-min-available": "2" },
    });
    let objects = repo(metadata, json!({ "tasks": [task("a", 1)] })).objects("--verbatim");
    let pod = &find(&objects, "Pod", "j-a-0")["metadata"];
    let wanted = json!({
        "volcano.sh/job-name": "j", "volcano.sh/task-spec": "a", "volcano.sh/task-index": "0",
        "volcano.sh/queue-name": "default", "volcano.sh/preemptable": "true",
    });
    assert_eq!(pod["labels"], wanted);
    assert_eq!(pod["annotations"]["volcano.sh/jdb-min-available"], "2");
    assert_eq!(pod["annotations"].get("volcano.sh/jdb-max-unavailable"), None);
    assert_eq!(find(&objects, "PodGroup", "j")["metadata"]["labels"]["team"], "a");
}

#[test]
fn job_volumes_are_named_by_position_and_skip_init_containers() {
    let claim = json!({ "accessModes": ["ReadWriteMany"], "resources": { "requests": { "storage": "1Gi" } } });
    let volumes = json!([
        { "mountPath": "/a", "volumeClaimName": "data" },
        { "mountPath": "/b", "volumeClaimName": "data" },
        { "mountPath": "/c", "volumeClaim": claim },
    ]);
    let init = json!({ "name": "init", "image": "example.com/init:1" });
    let objects =
        render(json!({ "volumes": volumes, "tasks": [task("a", 1).with_pod(json!({ "initContainers": [init] }))] }));
    assert_eq!(labels(&objects), ["PodGroup/j", "PersistentVolumeClaim/j-pvc-2", "Pod/j-a-0"]);
    let mounts = json!([{ "name": "j-volume-0", "mountPath": "/a" }, { "name": "j-volume-2", "mountPath": "/c" }]);
    assert_eq!(container(&objects, "j-a-0")["volumeMounts"], mounts);
    assert_eq!(find(&objects, "Pod", "j-a-0")["spec"]["initContainers"][0], init);
}

#[test]
fn min_resources_takes_task_minimums_first_unless_the_job_minimum_is_below_them() {
    let tasks = [cpus(task("a", 4), 1), cpus(task("b", 4), 100)].map(|task| task.with(json!({ "minAvailable": 2 })));
    for (minimum, members, cpu) in [(0, 4, "202"), (3, 3, "3"), (5, 5, "203"), (7, 7, "304")] {
        let objects = render(json!({ "minAvailable": minimum, "tasks": tasks }));
        assert_eq!(
            (&group(&objects)["minMember"], &group(&objects)["minResources"]["cpu"]),
            (&json!(members), &json!(cpu))
        );
    }
}

#[test]
fn min_resources_ranks_tasks_by_their_own_priority_class_and_not_the_jobs() {
    let urgent = cpus(task("b", 1), 100).with_pod(json!({ "priorityClassName": "high" }));
    let repo = repo(
        json!({}),
        json!({ "minAvailable": 1, "priorityClassName": "high", "tasks": [cpus(task("a", 1), 1), urgent] }),
    );
    repo.write(
        "class.yaml",
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}",
    );
    assert_eq!(group(&repo.objects("--verbatim"))["minResources"]["cpu"], "100");
}

#[test]
fn min_resources_is_quota_usage_in_which_a_limit_is_no_request() {
    let resources = json!({
        "requests": { "cpu": 1, "example.com/nic": 1 },
        "limits": { "cpu": 2, "memory": "1Gi", "example.com/nic": 1, "nvidia.com/gpu": 1 },
    });
    let objects = render(json!({ "tasks": [task("a", 3).with_container(json!({ "resources": resources }))] }));
    let wanted = json!({
        "pods": "3", "count/pods": "3", "cpu": "3", "requests.cpu": "3", "limits.cpu": "6", "limits.memory": "3Gi",
        "example.com/nic": "3", "requests.example.com/nic": "3",
    });
    assert_eq!(group(&objects)["minResources"], wanted);
}

#[test]
fn partitions_label_pods_and_set_the_minimum() {
    let policy = json!({ "totalPartitions": 3, "partitionSize": 2, "minPartitions": 2, "networkTopology": { "highestTierName": "rack" } });
    let objects = render(json!({ "tasks": [task("a", 6).with(json!({ "partitionPolicy": policy }))] }));
    assert_eq!(find(&objects, "Pod", "j-a-5")["metadata"]["labels"]["volcano.sh/partition-id"], "2");
    assert_eq!(group(&objects)["minTaskMember"], json!({ "a": 4 }));
    let sub_group = json!({
        "name": "a", "subGroupSize": 2, "minSubGroups": 2, "matchLabelKeys": ["volcano.sh/partition-id"],
        "labelSelector": { "matchLabels": { "volcano.sh/task-spec": "a" } },
        "networkTopology": { "mode": "hard", "highestTierName": "rack" },
    });
    assert_eq!(group(&objects)["subGroupPolicy"], json!([sub_group]));
}

#[test]
fn whatever_is_derived_from_a_count_follows_the_size() {
    let spec = json!({ "plugins": { "mpi": ["--worker=rank"] }, "tasks": [cpus(task("master", 1), 1), cpus(task("rank", 7), 4)] });
    let repo = repo(json!({ "annotations": { "muster/max-replicas": "8" } }), spec);
    let status = json!({ "allocatable": { "cpu": "10", "memory": "8Gi", "pods": "110" }, "conditions": [{ "type": "Ready", "status": "True" }] });
    let node = json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "n" }, "status": status });
    repo.write("nodes.json", json!({ "apiVersion": "v1", "kind": "List", "items": [node] }).to_string());
    let objects = repo.objects("--verbatim --allow pitfall --snapshot nodes.json job.yaml");
    assert_eq!(env_value(container(&objects, "j-master-0"), "MPI_HOST"), Some("j-rank-0.j,j-rank-1.j"));
    assert_eq!(find(&objects, "ConfigMap", "j-svc")["data"]["VC_RANK_NUM"], "2");
    assert_eq!(group(&objects)["minMember"], 3);
    assert_eq!(group(&objects)["minTaskMember"], json!({ "master": 1, "rank": 2 }));
}
