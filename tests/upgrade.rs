//! An upgrade renames, prunes and restarts nothing.
//!
//! Each of these fixtures has a lock and rendered folders that a release wrote. Never write them again: a difference
//! from them is a difference in what runs on users' clusters.

use std::collections::BTreeSet;
use std::fs;

use crate::support::jobs::TRAIN;
use crate::support::{Repo, files_under, find};

const FIRST: &str = "fixtures/first-release";
const SECOND: &str = "fixtures/second-release";

/// As the first release wrote it, this Volcano job object was refused from its second sync on.
const CORRECTED: &str = "rendered/jobs/research/job-tagger.yaml";

/// The lines that may come or go, since none of them changes a name or a Pod.
const HARMLESS: [&str; 12] = [
    // The marks that keep a claim.
    "+annotations:",
    "+argocd.argoproj.io/compare-options: IgnoreExtraneous",
    "+argocd.argoproj.io/sync-options: Prune=false,Delete=false",
    "+kustomize.toolkit.fluxcd.io/prune: disabled",
    // What the cluster has stored anyway.
    "+completionMode: Indexed",
    "+restartPolicy: OnFailure",
    "-creationTimestamp: null",
    "-status: {}",
    "-metadata:",
    "+metadata: {}",
    // What a sync would fight over.
    "-suspend: true",
    "-ttlSecondsAfterFinished: 3600",
];

#[track_caller]
fn assert_runs_as_stored(fixture: &str, repo: &Repo) {
    let stored = Repo::copy_of(fixture);
    assert_eq!(files_under(repo.root()), files_under(stored.root()));
    for name in files_under(repo.root()).into_iter().filter(|name| fixture != FIRST || name != CORRECTED) {
        let (before, after) = (stored.read(&name), repo.read(&name));
        let diff = similar::TextDiff::from_lines(&before, &after);
        let changed = diff.iter_all_changes().filter(|line| line.tag() != similar::ChangeTag::Equal);
        let changed: BTreeSet<_> = changed.map(|line| format!("{}{}", line.tag(), line.value().trim())).collect();
        assert!(changed.iter().all(|line| HARMLESS.contains(&line.as_str())), "{name}: {changed:?}");
    }
}

/// Renders over the stored folder, and then with none.
#[track_caller]
fn assert_upgrades(fixture: &str, env: &str, folder: &str) {
    let repo = Repo::copy_of(fixture);
    repo.muster(&format!("render {env}")).exits(0);
    assert_runs_as_stored(fixture, &repo);
    fs::remove_dir_all(repo.path(folder)).unwrap();
    repo.muster(&format!("render {env}")).exits(0);
    assert_runs_as_stored(fixture, &repo);
}

#[test]
fn a_repo_of_the_first_release_runs_as_it_did() {
    assert_upgrades(FIRST, "", "rendered/pods");
    assert_upgrades(FIRST, "--env operators", "rendered/jobs");
}

#[test]
fn so_do_the_kinds_that_it_passed_through() {
    assert_upgrades("fixtures/workloads", "", "rendered");
    assert_upgrades("fixtures/workloads", "--emit pods", "rendered");
}

#[test]
fn a_repo_of_the_second_release_runs_as_it_did() {
    assert_upgrades(SECOND, "--locked", "rendered/plain");
}

#[test]
#[ignore = "needs kustomize and helm"]
fn so_do_its_overlay_and_its_chart() {
    assert_upgrades(SECOND, "--locked --env built", "rendered/built");
}

#[test]
fn the_corrected_job_keeps_its_name_and_its_pod_templates() {
    let job = |repo: &Repo| {
        let text =
            repo.read(CORRECTED).replacen("# Written by muster.", "#", 1).replace("batch.volcano.sh/", "example.com/");
        let objects = Repo::with_job(&format!("{}---\n{TRAIN}", text.replace("kind: Job", "kind: Stored")))
            .objects("--emit jobs");
        let job = find(&objects, "Stored", "tagger");
        [0, 1].map(|task| ["name", "replicas", "template"].map(|field| job["spec"]["tasks"][task][field].clone()))
    };
    let repo = Repo::copy_of(FIRST);
    let released = job(&repo);
    repo.muster("render --env operators").exits(0);
    assert_eq!(job(&repo), released);
}

#[test]
fn the_first_lock_holds_the_sizes_with_no_snapshot() {
    let (repo, snapshot) = (Repo::copy_of(FIRST), "snapshot = \"cluster/snapshot.json\"\n");
    let settings = repo.read("muster.toml");
    for env in ["", "--env operators"] {
        repo.edit("muster.toml", snapshot, "").muster(&format!("render --locked {env}")).exits(0);
        assert_runs_as_stored(FIRST, repo.write("muster.toml", &settings));
    }
}
