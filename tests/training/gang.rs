//! What each gang back end adds to a job.

use serde_json::{Value, json};

use super::VERBATIM;
use super::builder::{DFJOB, MPI, PYTORCH, VOLCANO, assert_findings, role, with_metadata};
use crate::support::{Repo, find, labels};

const QUEUED: &str = "labels: {kueue.x-k8s.io/queue-name: research}";

fn job(scheduling_policy: &str) -> String {
    let master = role("Master", 1).container("resources: {requests: {cpu: 1}, limits: {nvidia.com/gpu: 1}}");
    let spec = format!("runPolicy: {{schedulingPolicy: {{{scheduling_policy}}}}}");
    PYTORCH.job(&spec, &[master, role("Worker", 3).gpus(2).pod("schedulerName: own")])
}

fn render(job: &str, backend: &str) -> Vec<Value> {
    Repo::with_job(job).objects(&format!("{VERBATIM} --gang {backend}"))
}

#[test]
fn volcanos_group_counts_limits_only_where_a_container_has_no_requests() {
    let resources = |gpus| json!({ "cpu": "1", "nvidia.com/gpu": gpus });
    for (policy, expected) in [
        ("", json!({ "minMember": 4, "minResources": resources("6"), "queue": "default" })),
        ("minAvailable: 2, queue: q", json!({ "minMember": 2, "minResources": resources("2"), "queue": "q" })),
        ("minResources: {cpu: 9}", json!({ "minMember": 4, "minResources": { "cpu": "9" }, "queue": "default" })),
    ] {
        assert_eq!(find(&render(&job(policy), "volcano"), "PodGroup", "train")["spec"], expected);
    }
}

#[test]
fn pods_name_their_group_and_keep_a_scheduler_of_their_own() {
    for (backend, api_version, mark) in [
        ("volcano", "scheduling.volcano.sh/v1beta1", "/annotations/scheduling.k8s.io~1group-name"),
        ("scheduler-plugins", "scheduling.x-k8s.io/v1alpha1", "/labels/scheduling.x-k8s.io~1pod-group"),
    ] {
        let objects = render(&job(""), backend);
        assert_eq!(objects[0]["apiVersion"], api_version, "the group comes before its Pods");
        for (name, scheduler) in [("train-master-0", backend), ("train-worker-2", "own")] {
            let pod = find(&objects, "Pod", name);
            assert_eq!(pod["metadata"].pointer(mark), Some(&json!("train")));
            assert_eq!(pod["spec"]["schedulerName"], scheduler);
        }
    }
}

#[test]
fn scheduler_plugins_takes_the_timeout_and_the_configured_scheduler() {
    let repo = Repo::with_job(&job("scheduleTimeoutSeconds: 90, queue: q"));
    repo.write("muster.toml", "gang = 'scheduler-plugins'\noperator.scheduler-name = 'second'");
    let objects = repo.objects(VERBATIM);
    let spec = &find(&objects, "PodGroup", "train")["spec"];
    assert_eq!((&spec["scheduleTimeoutSeconds"], spec.get("queue")), (&json!(90), None));
    assert_eq!(find(&objects, "Pod", "train-master-0")["spec"]["schedulerName"], "second");
}

#[test]
fn kueue_marks_the_pods_and_adds_no_object() {
    let queued = with_metadata(&job(""), QUEUED);
    let objects = render(&queued, "kueue");
    assert_eq!(labels(&objects), labels(&render(&job(""), "none")));
    let metadata = &find(&objects, "Pod", "train-worker-2")["metadata"];
    for (place, key, value) in [
        ("labels", "queue-name", "research"),
        ("labels", "pod-group-name", "train"),
        ("annotations", "pod-group-total-count", "4"),
        ("annotations", "retriable-in-group", "false"),
    ] {
        assert_eq!(metadata[place][format!("kueue.x-k8s.io/{key}")], value);
    }
}

#[test]
fn a_budget_selects_every_pod_of_a_job_that_has_several() {
    for job in [job(""), DFJOB.job("", &[role("PS", 1), role("Worker", 3)])] {
        let objects = render(&job, "pdb");
        let budget = &find(&objects, "PodDisruptionBudget", "train")["spec"];
        let selector = budget["selector"]["matchLabels"].as_object().unwrap();
        let is_selected = |pod: &&Value| selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value);
        assert!(selector.values().any(|value| value == "train"));
        assert_eq!(objects.iter().filter(|object| object["kind"] == "Pod").filter(is_selected).count(), 4);
        assert_eq!(budget["minAvailable"], 4);
    }
    let alone = render(&PYTORCH.job("", &[role("Master", 1)]), "pdb");
    assert_eq!(labels(&alone), ["Service/train-master-0", "Pod/train-master-0"]);
}

#[test]
fn a_back_end_refuses_a_job_that_it_cannot_serve() {
    let queued = |job: String| with_metadata(&job, QUEUED);
    let under = |backend: &str, job: String| with_metadata(&job, &format!("annotations: {{muster/gang: {backend}}}"));
    let cases = [
        (queued(job("")), ""),
        (job(""), "unsupported-gang"),
        (queued(MPI.job("", &[role("Launcher", 1), role("Worker", 2)])), "unsupported-gang"),
        (queued(VOLCANO.job("", &[role("worker", 2)])), "unsupported-gang"),
        (under("volcano", job("minAvailable: 0")), ""),
        (under("scheduler-plugins", job("minAvailable: 0")), "unsupported-gang"),
    ];
    assert_findings("--gang kueue --emit pods --allow pitfall --allow delivery", cases);
}
