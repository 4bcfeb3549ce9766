//! The health checks in `deploy/`, on the states that each operator writes.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Repo, Run, project};

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Starting,
    Running,
    Suspended,
    Finished,
    Failed,
}

const SERVING: [&str; 4] = ["FlinkCluster", "RayCluster", "RayService", "LeaderWorkerSet"];

fn jobs() -> Vec<(Value, State)> {
    use State::*;
    let holding = |types: &[&str]| {
        let (last, earlier) = types.split_last().unwrap();
        let over = earlier
            .iter()
            .map(|name| json!({ "type": name, "status": if *name == "Created" { "True" } else { "False" } }));
        json!({ "conditions": over.chain([json!({ "type": last, "status": "True" })]).collect::<Vec<_>>() })
    };
    let kubeflow = vec![
        (holding(&["Created"]), Starting),
        (holding(&["Created", "Suspended", "Running"]), Running),
        (holding(&["Created", "Suspended"]), Suspended),
        (holding(&["Created", "Running", "Succeeded"]), Finished),
        (holding(&["Created", "Running", "Failed"]), Failed),
    ];
    let counted = |key: &str, done: &str| {
        vec![
            (json!({ key: [{ "active": 1, "ready": 0 }] }), Starting),
            (json!({ key: [{ "active": 1, "ready": 1 }] }), Running),
            (holding(&[done]), Finished),
            (holding(&["Failed"]), Failed),
        ]
    };
    let by_word = |status: fn(&str) -> Value, words: [&str; 4]| {
        words.map(status).into_iter().zip([Starting, Running, Finished, Failed]).collect()
    };
    let mut kinds = vec![
        ("kubeflow.org/v1", "PyTorchJob", kubeflow.clone()),
        ("trainer.kubeflow.org/v1alpha1", "TrainJob", counted("jobsStatus", "Complete")),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", counted("replicatedJobsStatus", "Completed")),
        (
            "batch.volcano.sh/v1alpha1",
            "Job",
            by_word(|word| json!({ "state": { "phase": word } }), ["Pending", "Running", "Completed", "Failed"]),
        ),
        (
            "ray.io/v1",
            "RayJob",
            by_word(|word| json!({ "jobDeploymentStatus": word }), ["Initializing", "Running", "Complete", "Failed"]),
        ),
        (
            "ray.io/v1",
            "RayCluster",
            vec![(json!({ "state": "ready" }), Running), (json!({ "state": "suspended" }), Suspended)],
        ),
        (
            "ray.io/v1",
            "RayService",
            vec![
                (holding(&["Ready"]), Running),
                (holding(&["Ready", "Suspended"]), Suspended),
                (
                    json!({ "conditions": [{ "type": "Ready", "status": "False", "reason": "ValidationFailed" }] }),
                    Failed,
                ),
            ],
        ),
        (
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            vec![(holding(&["Progressing"]), Starting), (holding(&["Progressing", "Available"]), Running)],
        ),
        (
            "flinkoperator.k8s.io/v1beta1",
            "FlinkCluster",
            by_word(
                |word| json!({ "state": "Running", "components": { "job": { "state": word } } }),
                ["Deploying", "Running", "Succeeded", "Lost"],
            ),
        ),
    ];
    kinds.extend(
        ["TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"]
            .map(|kind| ("kubeflow.org/v1", kind, kubeflow[4..].to_vec())),
    );
    let objects = kinds.into_iter().flat_map(|(api_version, kind, states)| {
        let unseen = (states.len() > 1).then(|| (json!({}), Starting));
        states.into_iter().chain(unseen).map(move |(status, state)| {
            (json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": "a" }, "status": status }), state)
        })
    });
    objects.collect()
}

#[test]
#[ignore = "needs argocd"]
fn argo_cd_shows_each_state() {
    let repo = Repo::new();
    for (job, state) in jobs() {
        repo.write("job.json", job.to_string());
        let mut argocd = Command::new("argocd");
        argocd.current_dir(repo.root()).env("HOME", repo.root()).env_remove("KUBECONFIG");
        argocd.args("admin settings resource-overrides health job.json --argocd-cm-path".split(' '));
        let (status, message) = match state {
            State::Starting => ("Progressing", "Starting"),
            State::Running if SERVING.iter().any(|kind| job["kind"] == *kind) => ("Healthy", "Running"),
            State::Running => ("Progressing", "Running"),
            State::Suspended => ("Suspended", "Suspended"),
            State::Finished => ("Healthy", "Finished"),
            State::Failed => ("Degraded", "Failed"),
        };
        let run = Run::of(argocd.arg(project("deploy/argocd/health-patch.yaml")), "").exits(0);
        assert!(run.stdout.contains(&format!("STATUS: {status}\nMESSAGE: {message}")), "{job}\n{run}");
    }
}

#[test]
fn flux_expressions_tell_failed_and_starting_jobs_from_the_others() {
    let patch = super::deploy_file("deploy/flux/health-patch.yaml").remove(0);
    // Without it, Flux's own check of batch Jobs comes first.
    assert!(patch["spec"]["serviceAccountName"].is_string());
    let ended = |how: &str| json!({ "conditions": [{ "type": how, "status": "True" }] });
    let batch_jobs = [
        (json!({ "active": 1, "ready": 0 }), State::Starting),
        (json!({ "active": 1, "ready": 1 }), State::Running),
        (ended("Suspended"), State::Suspended),
        (ended("Complete"), State::Finished),
        (ended("Failed"), State::Failed),
    ]
    .map(|(status, state)| (json!({ "apiVersion": "batch/v1", "kind": "Job", "status": status }), state));
    let group = |object: &Value| object["apiVersion"].as_str().unwrap().split('/').next().map(String::from);
    for (job, state) in jobs().into_iter().chain(batch_jobs) {
        let checks = patch["spec"]["healthCheckExprs"].as_array().unwrap();
        let check = checks.iter().find(|check| check["kind"] == job["kind"] && group(check) == group(&job)).unwrap();
        let mut context = cel::Context::default();
        context.add_variable("status", &job["status"]).unwrap();
        let holds = |key: &str| {
            cel::Program::compile(check[key].as_str().unwrap()).unwrap().execute(&context).unwrap() == true.into()
        };
        let is_current = matches!(state, State::Running | State::Suspended | State::Finished);
        assert_eq!([holds("failed"), holds("current")], [state == State::Failed, is_current], "{job}");
    }
}
