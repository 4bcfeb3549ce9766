//! What a ResourceQuota refuses, as far as the repo alone shows it.

use serde_json::{Value, json};

use super::{check, under};

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name, "namespace": "team-a" }, "spec": spec })
}

fn quota(hard: Value) -> Value {
    object("v1", "ResourceQuota", "a", json!({ "hard": hard }))
}

/// Moves the objects out of the job's namespace.
fn in_team_b(mut objects: Vec<Value>) -> Vec<Value> {
    objects.iter_mut().for_each(|object| object["metadata"]["namespace"] = json!("team-b"));
    objects
}

fn workload(kind: &str, name: &str, replicas: u32, cpus: u32) -> Value {
    let (labels, resources) = (json!({ "app": name }), json!({ "limits": { "cpu": cpus } }));
    let pod = json!({ "containers": [{ "name": "a", "image": "a", "resources": resources }] });
    let template = json!({ "metadata": { "labels": labels }, "spec": pod });
    object(
        "apps/v1",
        kind,
        name,
        json!({ "replicas": replicas, "selector": { "matchLabels": labels }, "template": template }),
    )
}

#[test]
fn a_quota_counts_the_job_and_its_services() {
    let check_under = |key: &str, most: u32| {
        let metadata = json!({ "name": "a", "namespace": "team-a" });
        check(
            &under([
                json!({ "apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": { "hard": { key: most } } }),
            ]),
            "",
        )
    };
    for (key, needed) in [("services", 2), ("count/services", 2), ("count/tfjobs.kubeflow.org", 1)] {
        check_under(key, needed).exits(0);
        check_under(key, needed - 1).exits(1).says(&format!("the job needs {needed}"));
    }
}

#[test]
fn a_quota_demands_amounts_of_a_pod_beside_the_jobs_too() {
    let verdict = |resources: Value| {
        let metadata = json!({ "name": "a", "namespace": "team-b" });
        let spec = json!({ "containers": [{ "name": "a", "image": "a", "resources": resources }] });
        let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec });
        let hard = json!({ "hard": { "requests.cpu": 8 } });
        let quota = json!({ "apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": hard });
        check(&under([pod, quota]), "")
    };
    verdict(json!({})).says("quota-needs-resources");
    assert!(!verdict(json!({ "requests": { "cpu": 1 } })).stdout.contains("quota-needs-resources"));
}

#[test]
fn a_quota_counts_the_objects_beside_the_jobs_and_what_kubernetes_makes() {
    let object = |version: &str, kind: &str, spec: Value| json!({ "apiVersion": version, "kind": kind, "metadata": { "name": "a", "namespace": "team-b" }, "spec": spec });
    let service = object("v1", "Service", json!({ "type": "LoadBalancer", "ports": [{ "port": 80 }] }));
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "a", "image": "a" }] });
    let cron = json!({ "schedule": "@daily", "jobTemplate": { "spec": { "template": { "spec": pod } } } });
    for (key, counted) in [
        ("services.loadbalancers", service.clone()),
        ("services.nodeports", service),
        ("persistentvolumeclaims", object("v1", "PersistentVolumeClaim", claim)),
        ("count/jobs.batch", object("batch/v1", "CronJob", cron)),
    ] {
        let quota = |most: u32| object("v1", "ResourceQuota", json!({ "hard": { key: most } }));
        check(&under([quota(1), counted.clone()]), "").exits(0);
        check(&under([quota(0), counted]), "").exits(1).says(&format!("allows 0 `{key}`"));
    }
}

#[test]
fn the_pods_of_a_workload_beside_the_jobs_are_held_against_the_quota() {
    let verdict = |workloads: &[(u32, u32)]| {
        let each = workloads
            .iter()
            .zip(["a", "b"])
            .map(|(&(replicas, cpus), name)| workload("Deployment", name, replicas, cpus));
        check(&under(in_team_b(each.chain([quota(json!({ "limits.cpu": 8 }))]).collect())), "")
    };
    verdict(&[(1, 9)]).exits(1).says("allows 8 `limits.cpu`, and one Pod needs 9");
    verdict(&[(3, 4)]).exits(0).says("warning[over-quota]").says("the Deployment needs 12");
    for within in [&[(0, 9)][..], &[(2, 4)], &[(1, 4), (1, 4)]] {
        verdict(within).exits(0).says("no problems");
    }
}

#[test]
fn each_pod_of_a_stateful_set_has_claims_of_its_own() {
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": { "requests": { "storage": "1Ti" } } });
    let mut set = workload("StatefulSet", "a", 3, 1);
    set["spec"]["volumeClaimTemplates"] = json!([{ "metadata": { "name": "data" }, "spec": claim }]);
    let verdict = |key: &str, most: &str| check(&under(in_team_b(vec![set.clone(), quota(json!({ key: most }))])), "");
    verdict("requests.storage", "3Ti").exits(0);
    verdict("slow.storageclass.storage.k8s.io/requests.storage", "1Ti").exits(0);
    verdict("fast.storageclass.storage.k8s.io/requests.storage", "2Ti").exits(1).says("the StatefulSet needs 3Ti");
    verdict("persistentvolumeclaims", "2").exits(1).says("the StatefulSet needs 3");
}
