//! Jobs that muster delivered as Pods. Each test starts from what `render` gives.

use serde_json::{Value, json};

use super::{changed_at, flags, in_phase, minute, only_job};
use crate::support::jobs::{TRAIN, annotated};
use crate::support::{Repo, files_under, project};

/// The Pods that the rendered objects lead to.
fn pods_of(job: &str) -> Vec<Value> {
    let of_object = |object: Value| {
        if object["kind"] == "Pod" {
            return vec![object];
        }
        let replica = |index| {
            let mut pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": object["spec"]["template"]["metadata"], "spec": object["spec"]["template"]["spec"] });
            pod["metadata"]["name"] = json!(format!("{}-{index}", object["metadata"]["name"].as_str().unwrap()));
            pod
        };
        let has_pods = object["spec"].get("template").is_some();
        (0..object["spec"]["replicas"].as_u64().unwrap_or(1)).filter(|_| has_pods).map(replica).collect()
    };
    Repo::with_job(job).objects("").into_iter().flat_map(of_object).collect()
}

/// The two workers of [`TRAIN`].
fn workers(phases: [&str; 2]) -> Vec<Value> {
    pods_of(TRAIN).into_iter().zip(phases).map(|(pod, phase)| in_phase(pod, phase, 1)).collect()
}

#[test]
fn a_running_job_of_each_kind_is_whole_and_has_a_chief() {
    let line = |file: String| {
        let pods = pods_of(&std::fs::read_to_string(project("fixtures/kinds").join(&file)).unwrap());
        let job = only_job(&pods.into_iter().map(|pod| in_phase(pod, "Running", 1)).collect::<Vec<_>>());
        assert_eq!((&job["state"], flags(&job)), (&json!("RUNNING"), Vec::new()), "{file}");
        assert_eq!(job["allocatedGpus"], job["requestedGpus"], "{file}");
        let chief = job["chief"]["name"].as_str().unwrap().replace(job["revision"].as_str().unwrap(), "REVISION");
        format!("{file}: {} {chief}\n", job["kind"].as_str().unwrap())
    };
    insta::assert_snapshot!(files_under(&project("fixtures/kinds")).into_iter().map(line).collect::<String>());
}

#[test]
fn the_state_and_the_flags_come_from_the_pods() {
    let held = "holds-gpus: the job has finished and still holds 1 GPU";
    let cases: [(_, _, &[_]); 6] = [
        (["Pending", "Pending"], "PENDING", &[]),
        (["Running", "Pending"], "PENDING", &["broken-gang: the gang is broken: of 2 Pods, 1 unscheduled"]),
        (["Running", "Succeeded"], "RUNNING", &[]),
        (["Succeeded", "Succeeded"], "SUCCEEDED", &[]),
        (["Running", "Failed"], "FAILED", &["broken-gang: the gang is broken: of 2 Pods, 1 failed", held]),
        (["Failed", "Failed"], "FAILED", &[]),
    ];
    for (phases, state, expected) in cases {
        let job = only_job(&workers(phases));
        assert_eq!(job["state"], state, "{phases:?}");
        assert_eq!(flags(&job), expected, "{phases:?}");
    }
}

#[test]
fn a_job_lasts_until_its_first_failure_or_its_last_success() {
    for (phase, minutes) in [("Failed", 4), ("Succeeded", 8)] {
        let pods: Vec<_> = workers([phase; 2]).into_iter().zip([9, 5]).map(|(pod, at)| changed_at(pod, at)).collect();
        assert_eq!(only_job(&pods)["durationSeconds"], minutes * 60, "{phase}");
    }
}

#[test]
fn a_missing_pod_breaks_a_gang_unless_it_is_just_starting() {
    let mut pod = workers(["Running"; 2]).remove(0);
    assert_eq!(flags(&only_job(&[pod.clone()])), ["broken-gang: the gang is broken: of 2 Pods, 1 missing"]);
    pod["metadata"]["creationTimestamp"] = json!(jiff::Timestamp::now());
    assert_eq!(flags(&only_job(&[pod])), [""; 0]);
}

#[test]
fn a_launcher_decides_and_its_earlier_tries_do_not() {
    let mut pods = pods_of(&std::fs::read_to_string(project("fixtures/kinds/mpijob-v2beta1.yaml")).unwrap());
    let at = pods.iter().position(|pod| pod["metadata"]["name"].as_str().unwrap().contains("launcher")).unwrap();
    let launcher = pods.remove(at);
    let mut first_try = in_phase(launcher.clone(), "Failed", 1);
    first_try["metadata"]["name"] = json!("first-try");
    let rest: Vec<_> = pods.into_iter().map(|pod| in_phase(pod, "Running", 1)).chain([first_try]).collect();
    let with_launcher = |phase| only_job(&[&rest[..], &[in_phase(launcher.clone(), phase, 2)]].concat());
    let (running, done) = (with_launcher("Running"), with_launcher("Succeeded"));
    assert_eq!((&running["state"], flags(&running)), (&json!("RUNNING"), Vec::new()));
    assert_eq!([&done["state"], &done["flags"][0]["name"]], ["SUCCEEDED", "holds-gpus"]);
}

#[test]
fn two_live_revisions_are_flagged_and_the_newer_gives_the_state() {
    let rerun: Vec<_> =
        pods_of(&annotated(TRAIN, "muster/run: again")).into_iter().map(|pod| in_phase(pod, "Pending", 5)).collect();
    let mut old = workers(["Running"; 2]);
    let job = only_job(&[&old[..], &rerun].concat());
    assert_eq!(job["revision"], rerun[0]["metadata"]["labels"]["muster/revision"]);
    assert_eq!([&job["state"], &job["flags"][0]["name"]], ["PENDING", "two-revisions"]);

    old.iter_mut().for_each(|pod| pod["metadata"]["deletionTimestamp"] = json!(minute(6)));
    assert!(flags(&only_job(&[&old[..], &rerun].concat()))[0].contains(" (terminating)"));
    assert_eq!(only_job(&old)["state"], "TERMINATING");
    assert_eq!(flags(&only_job(&[workers(["Succeeded"; 2]), rerun].concat())), [""; 0]);
}
