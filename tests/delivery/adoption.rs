//! Jobs that run already keep their names when muster starts to deliver them.

use serde_json::{Value, json};

use super::committed;
use super::effects::plan;
use crate::support::jobs::{annotated, automatic, gpu_node, list, named};
use crate::support::{Repo, labels};

const SETTINGS: &str = "paths = ['jobs']\nemit = 'jobs'\nsnapshot = 'cluster.json'\n";

/// Takes a snapshot in which each rendered job has reached `state`.
fn sync(repo: &Repo, state: &str) {
    repo.write("cluster.json", list([gpu_node("n", 16)]));
    let reach = |mut job: Value| {
        job["status"] = json!({ "conditions": [{ "type": state, "status": "True" }] });
        job
    };
    repo.write("cluster.json", list(repo.objects("").into_iter().map(reach).chain([gpu_node("n", 16)])));
}

fn on_edit<'a>(repo: &'a Repo, choice: &str) -> &'a Repo {
    repo.write("muster.toml", format!("{SETTINGS}on-edit = '{choice}'\n"))
}

fn running(choice: &str) -> Repo {
    let repo = Repo::new();
    sync(on_edit(&repo, choice).write("jobs/a.yaml", named("a")).write("jobs/b.yaml", named("b")), "Running");
    repo
}

#[test]
fn a_job_keeps_its_plain_name_until_it_is_edited() {
    let repo = running("update");
    let refusal = on_edit(committed(&repo), "auto").muster("render").exits(1).says("muster lock --adopt");
    assert_eq!(refusal.stdout, "");
    repo.muster("lock --adopt").exits(0).says("adopted as a");
    assert!(repo.read("muster.lock").contains("version = 2\n"));
    assert_eq!(labels(&repo.objects("")), ["TFJob/a", "TFJob/b"]);
    let (merge, findings) = plan(&repo);
    assert!(findings.is_empty() && !merge.to_string().contains("restart"), "{merge}");

    let (merge, findings) = plan(committed(&repo).edit("jobs/a.yaml", "train:1", "train:2"));
    assert_eq!((&merge["changes"][0]["action"], findings), (&json!("restart"), vec![]));
    // The snapshot is now out of date, and must not take the job back.
    repo.muster("lock --adopt").exits(0);
    let edited = labels(&repo.objects(""));
    assert!(edited[0].starts_with("TFJob/a-") && edited[1] == "TFJob/b", "{edited:?}");

    sync(repo.edit("jobs/b.yaml", "train:1", "train:2"), "Running");
    repo.muster("lock").exits(0);
    assert!(!repo.read("muster.lock").contains("[[job]]") && repo.read("muster.lock").contains("version = 1\n"));
}

#[test]
fn a_finished_job_is_not_run_again_and_one_that_is_absent_is_no_obstacle() {
    let repo = running("update");
    sync(&repo, "Succeeded");
    on_edit(&repo, "replace").muster("render").exits(1).says("would run it again");
    repo.write("jobs/new.yaml", named("new")).muster("lock --adopt new").exits(2).says("does not show");
    repo.muster("lock --adopt a").exits(1).says("`b`");
    repo.muster("lock --adopt a b").exits(0);
    assert!(labels(&repo.objects(""))[2].starts_with("TFJob/new-"));
}

#[test]
fn a_job_that_stops_being_replaced_keeps_its_name_for_good() {
    let repo = running("replace");
    let names = labels(&repo.objects(""));
    on_edit(&repo, "update").muster("render").exits(1).says("renames-running-job");
    repo.muster("lock --adopt").exits(0);
    assert_eq!(labels(&repo.edit("jobs/a.yaml", "replicas: 2", "replicas: 3").objects("")), names);
}

#[test]
fn an_automatic_job_is_adopted_at_the_size_that_it_runs_at() {
    let repo = running("update");
    on_edit(&repo, "auto").write("jobs/a.yaml", automatic("a")).muster("lock --adopt").exits(0);
    let job = &repo.edit("muster.toml", "snapshot = 'cluster.json'\n", "").objects("--locked")[0];
    assert_eq!(
        (&job["metadata"]["name"], &job["spec"]["tfReplicaSpecs"]["Worker"]["replicas"]),
        (&json!("a"), &json!(2))
    );
}

#[test]
fn an_operators_job_is_not_swapped_for_bare_pods() {
    running("update").muster("render --emit pods").exits(1).says("renames-running-job").says("muster/emit: jobs");
}

#[test]
fn bare_pods_outlive_an_edit_that_changes_none_of_them() {
    let repo = Repo::with_job(&named("a"));
    let before = repo.objects("job.yaml");
    let pods = before.iter().filter(|object| object["kind"] == "Pod").cloned();
    repo.write("cluster.json", list(pods.chain([gpu_node("n", 16)])))
        .write("job.yaml", named("a") + "              env: []\n");
    assert_ne!(labels(&repo.objects("job.yaml")), labels(&before));
    repo.muster("lock job.yaml --snapshot cluster.json --adopt").exits(0);
    assert_eq!(labels(&repo.objects("job.yaml")), labels(&before));
}

#[test]
fn the_lock_cannot_give_a_job_another_jobs_name() {
    let repo = running("update");
    on_edit(&repo, "auto").muster("lock --adopt").exits(0);
    repo.edit("muster.lock", "adopted-as = \"a\"", "adopted-as = \"b\"").muster("render").exits(2).says("muster.lock:");
}

#[test]
fn with_no_snapshot_the_base_or_the_committed_folder_shows_a_rename() {
    for (from, to) in [("update", "auto"), ("auto", "update"), ("jobs", "pods")] {
        let repo = Repo::with_job(&named("a"));
        let first = if from == "auto" { "auto" } else { "update" };
        repo.write("muster.toml", format!("paths = ['job.yaml']\nemit = 'jobs'\non-edit = '{first}'\n"));
        repo.muster("render --out out").exits(0);
        committed(&repo).edit("muster.toml", &format!("'{from}'"), &format!("'{to}'"));
        assert!(plan(&repo).1.contains(&"error renames-running-job".into()), "{to}");
        repo.muster("render --out out").exits(1).says("is in the output folder");
        repo.muster("render --out out --allow renames-running-job").exits(0);
        repo.edit("job.yaml", "train:1", "train:2").muster("render --out out").exits(0);
    }
}

#[test]
fn nor_are_bare_pods_swapped_for_their_job_object_unasked() {
    let repo = Repo::with_job(&named("a"));
    let pods = repo.objects("job.yaml").into_iter().filter(|object| object["kind"] == "Pod");
    repo.write("cluster.json", list(pods.chain([gpu_node("n", 16)])));
    repo.muster("render job.yaml --snapshot cluster.json --emit jobs").exits(1).says("muster/emit: pods");
    repo.write("job.yaml", annotated(&named("a"), "muster/emit: jobs"));
    repo.muster("render job.yaml --snapshot cluster.json").exits(0);
}
