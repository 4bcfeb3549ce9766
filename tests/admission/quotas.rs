//! What a ResourceQuota refuses, as far as the repo alone shows it.

use serde_json::{Value, json};

use super::{check, namespace, train_job, under};
use crate::support::control_plane::{ControlPlane, wait_until};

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
    verdict(&[(1, 6), (1, 6)]).exits(0).says("need 12 while they all run");
    for within in [&[(0, 9)][..], &[(2, 4)], &[(1, 4), (1, 4)]] {
        verdict(within).exits(0).says("no problems");
    }
}

#[test]
fn the_objects_of_a_namespace_count_together() {
    let service = |name: &str| object("v1", "Service", name, json!({ "ports": [{ "port": 80 }] }));
    // The job has a Service for each of its 2 Pods.
    let verdict =
        |most: u32| check(&under([quota(json!({ "services": most })), service("a"), service("b"), service("c")]), "");
    verdict(2).exits(1).says("the other objects in namespace `team-a` need 3").says("1 error");
    verdict(4).exits(0).says("warning[over-quota]").says("need 5 while they all run");
    verdict(5).exits(0).says("no problems");

    let jobs = under([quota(json!({ "count/tfjobs.kubeflow.org": 1 }))]);
    check(jobs.write("other.yaml", crate::support::jobs::named("other")), "").exits(1).says("need 2");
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

/// Objects, each with a key of a quota and how much it takes under that.
fn charges() -> Vec<(Value, &'static str, u32)> {
    let ports = json!([{ "name": "a", "port": 80 }, { "name": "b", "port": 81, "nodePort": 30081 }]);
    let service = |kind: &str| object("v1", "Service", "a", json!({ "type": kind, "ports": ports }));
    let mut without_node_ports = service("LoadBalancer");
    without_node_ports["spec"]["allocateLoadBalancerNodePorts"] = json!(false);
    let storage = json!({ "accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": { "requests": { "storage": 5 } } });
    let claim = object("v1", "PersistentVolumeClaim", "a", storage);
    let deployment = workload("Deployment", "a", 1, 3);
    let pod = object("v1", "Pod", "a", deployment["spec"]["template"]["spec"].clone());
    vec![
        (service("NodePort"), "services.nodeports", 2),
        (service("LoadBalancer"), "services.nodeports", 2),
        (without_node_ports, "services.nodeports", 1),
        (service("LoadBalancer"), "services.loadbalancers", 1),
        (service("NodePort"), "count/services", 1),
        (claim.clone(), "persistentvolumeclaims", 1),
        (claim.clone(), "requests.storage", 5),
        (claim.clone(), "fast.storageclass.storage.k8s.io/requests.storage", 5),
        (claim, "fast.storageclass.storage.k8s.io/persistentvolumeclaims", 1),
        (deployment, "count/deployments.apps", 1),
        (pod.clone(), "pods", 1),
        (pod.clone(), "limits.cpu", 3),
        (pod, "cpu", 3),
    ]
}

#[test]
fn an_object_beside_the_jobs_fits_a_quota_of_just_what_it_takes() {
    for (counted, key, amount) in charges() {
        let verdict = |most: u32| check(&under(in_team_b(vec![quota(json!({ key: most })), counted.clone()])), "");
        verdict(amount).exits(0);
        verdict(amount - 1).exits(1).says(&format!("allows {} `{key}`", amount - 1));
    }
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager and kubectl"]
fn an_api_server_charges_those_objects_the_same() {
    let plane = ControlPlane::start().with_controllers("resourcequota");
    let placed = |mut object: Value, at: usize| {
        object["metadata"]["namespace"] = json!(format!("n{at}"));
        object
    };
    let charges = charges();
    let each = charges
        .iter()
        .enumerate()
        .flat_map(|(at, &(_, key, _))| [namespace(&format!("n{at}"), json!({})), placed(quota(json!({ key: 0 })), at)]);
    plane.create(&each.collect::<Vec<_>>());
    for (at, (counted, key, amount)) in charges.into_iter().enumerate() {
        let (sent, mut refusal) = (placed(counted, at).to_string(), String::new());
        wait_until("the quota is in force", || {
            refusal = plane.kubectl("create --dry-run=server -f -", &sent).stderr;
            refusal.contains("exceeded quota")
        });
        assert!(refusal.contains(&format!("requested: {key}={amount},")), "{refusal}");
    }
}

#[test]
fn a_quota_counts_the_job_that_a_cron_job_makes() {
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "a", "image": "a" }] });
    let spec = json!({ "schedule": "@daily", "jobTemplate": { "spec": { "template": { "spec": pod } } } });
    let verdict = |most: u32| {
        check(
            &under([quota(json!({ "count/jobs.batch": most })), object("batch/v1", "CronJob", "a", spec.clone())]),
            "",
        )
    };
    verdict(1).exits(0);
    verdict(0).exits(1).says("allows 0 `count/jobs.batch`");
}

#[test]
fn each_group_of_a_leader_worker_set_counts_once() {
    let template = json!({ "spec": { "containers": [{ "name": "a", "image": "a" }] } });
    let spec = json!({ "replicas": 3, "leaderWorkerTemplate": { "size": 2, "workerTemplate": template } });
    let set = object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "a", spec);
    let verdict = |most: u32| check(&under([set.clone(), quota(json!({ "count/statefulsets.apps": most }))]), "");
    verdict(4).exits(0);
    verdict(3).exits(1).says("the job needs 4");
}

#[test]
fn a_train_job_has_one_job_and_a_claim_for_each_node() {
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let volumes = json!([{ "name": "scratch", "ephemeral": { "volumeClaimTemplate": { "spec": claim } } }]);
    let verdict = |key: &str, most: u32| {
        check(&under(train_job(volumes.clone()).into_iter().chain([quota(json!({ key: most }))])), "")
    };
    for (key, needed) in [("count/jobsets.jobset.x-k8s.io", 1), ("count/jobs.batch", 1), ("persistentvolumeclaims", 4)]
    {
        verdict(key, needed).exits(0);
        verdict(key, needed - 1).exits(1).says(&format!("the job needs {needed}"));
    }
}

#[test]
fn hooks_can_take_turns_under_a_quota() {
    let hook = |name: &str, phase: &str| {
        let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "a", "image": "a:1" }] });
        let mut job = object("batch/v1", "Job", name, json!({ "template": { "spec": pod } }));
        job["metadata"]["annotations"] =
            json!({ "argocd.argoproj.io/hook": phase, "argocd.argoproj.io/hook-delete-policy": "HookSucceeded" });
        job
    };
    let repo = under([quota(json!({ "count/jobs.batch": 1 })), hook("a", "PreSync"), hook("b", "PostSync")]);
    check(&repo, "").exits(0).says("need 2 while they all run");
}

#[test]
fn a_quota_counts_the_devices_of_claims() {
    let requests = json!([{ "name": "gpus", "exactly": { "deviceClassName": "gpu", "count": 2 } }]);
    let (devices, key) = (json!({ "devices": { "requests": requests } }), "gpu.deviceclass.resource.k8s.io/devices");
    let claim = object("resource.k8s.io/v1", "ResourceClaim", "a", devices.clone());
    let verdict = |most: u32| check(&under([claim.clone(), quota(json!({ key: most }))]), "");
    verdict(2).exits(0);
    verdict(1).exits(1).says("the ResourceClaim needs 2");

    let template = object("resource.k8s.io/v1", "ResourceClaimTemplate", "a", json!({ "spec": devices }));
    let claiming = "resourceClaims: [{name: gpus, resourceClaimTemplateName: a}]\n          containers:";
    let verdict = |most: u32| {
        check(under([template.clone(), quota(json!({ key: most }))]).edit("job.yaml", "containers:", claiming), "")
    };
    verdict(4).exits(0);
    verdict(3).exits(1).says("the job needs 4");
}

#[test]
fn jobs_with_generated_names_each_count() {
    let generated =
        |prefix: &str| crate::support::jobs::TRAIN.replace("name: train", &format!("generateName: {prefix}"));
    let repo = under([quota(json!({ "count/tfjobs.kubeflow.org": 2 }))]);
    check(repo.write("a.yaml", generated("a-")).write("b.yaml", generated("b-")), "").exits(1).says("need 3");
}
