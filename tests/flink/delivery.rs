//! A cluster with no operator, and edits of one that keeps it.

use serde_json::Value;

use super::cluster;
use crate::support::find;

const JOB: &str = "job: {jarFile: a.jar}";
const HIGH_AVAILABILITY: &str = "flinkProperties: {high-availability: kubernetes, kubernetes.cluster-id: orders-ha}";

/// The objects and their revision.
fn delivered(spec: &str) -> (Vec<Value>, String) {
    let objects = cluster(spec).objects("");
    let selector = &find(&objects, "Service", "orders-jobmanager")["spec"]["selector"];
    let revision = selector["muster/revision"].as_str().unwrap().into();
    (objects, revision)
}

fn config<'a>(objects: &'a [Value], revision: &str) -> &'a str {
    find(objects, "ConfigMap", &format!("orders-{revision}-configmap"))["data"]["flink-conf.yaml"].as_str().unwrap()
}

#[test]
fn every_pod_finds_the_renamed_config_and_the_job_manager() {
    let (objects, revision) = delivered(JOB);
    assert!(config(&objects, &revision).contains("jobmanager.rpc.address: orders-jobmanager\n"));
    let template = |kind, part| &find(&objects, kind, &format!("orders-{revision}-{part}"))["spec"]["template"];
    for (kind, part) in [("StatefulSet", "jobmanager"), ("StatefulSet", "taskmanager"), ("Job", "job-submitter")] {
        assert_eq!(
            template(kind, part)["spec"]["volumes"][0]["configMap"]["name"],
            format!("orders-{revision}-configmap")
        );
    }
    for (key, value) in find(&objects, "Service", "orders-jobmanager")["spec"]["selector"].as_object().unwrap() {
        assert_eq!(&template("StatefulSet", "jobmanager")["metadata"]["labels"][key], value);
    }
}

#[test]
fn an_edited_job_does_not_recover_its_predecessor_but_a_session_keeps_its_jobs() {
    let (objects, revision) = delivered(&format!("{JOB}, {HIGH_AVAILABILITY}"));
    assert!(config(&objects, &revision).contains(&format!("kubernetes.cluster-id: orders-ha-{revision}\n")));
    let (objects, revision) = delivered(&format!("{JOB}, flinkProperties: {{high-availability.type: ZOOKEEPER}}"));
    assert!(config(&objects, &revision).contains(&format!("high-availability.cluster-id: /default-{revision}\n")));
    let (objects, revision) = delivered(HIGH_AVAILABILITY);
    assert!(config(&objects, &revision).contains("kubernetes.cluster-id: orders-ha\n"));
}

#[test]
fn each_feature_that_needs_the_operator_is_named() {
    assert_eq!(cluster("").findings("--emit pods"), [""; 0]);
    assert_eq!(cluster(JOB).findings("--emit pods"), ["no-clean-up"]);
    for spec in [
        "taskManager: {horizontalPodAutoscaler: {maxReplicas: 4}}",
        HIGH_AVAILABILITY,
        "job: {jarFile: a.jar, savepointsDir: /sp}",
        "job: {jarFile: a.jar, autoSavepointSeconds: 300}",
        "job: {jarFile: a.jar, restartPolicy: FromSavepointOnFailure, maxStateAgeToRestoreSeconds: 60}",
        "job: {jarFile: a.jar, cleanupPolicy: {afterJobSucceeds: KeepCluster, afterJobFails: DeleteCluster}}",
    ] {
        assert_eq!(cluster(spec).findings("--emit pods --allow no-clean-up"), ["needs-operator"], "{spec}");
    }
}

#[test]
fn a_plan_says_which_edits_the_webhook_refuses() {
    let is_refused = |before: &str, after: &str| {
        let repo = cluster(before);
        for command in ["init", "add .", "commit -m first"] {
            repo.git(command);
        }
        repo.write("job.yaml", cluster(after).read("job.yaml"));
        let plan = repo.muster("plan --base HEAD --emit jobs --format json").json().to_string();
        assert!(plan.contains("\"refused\":"), "{plan}");
        plan.contains("\"refused\":true")
    };
    assert!(is_refused(JOB, "job: {jarFile: b.jar}"));
    assert!(is_refused("", JOB));
    assert!(is_refused("", "taskManager: {deploymentType: Deployment}"));
    assert!(!is_refused("", "taskManager: {replicas: 5}"));
    assert!(!is_refused("job: {jarFile: a.jar, savepointsDir: /sp}", "job: {jarFile: b.jar, savepointsDir: /sp}"));
}
