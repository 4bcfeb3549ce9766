//! Where muster delivers, a green `check` means that `render` and `argocd` succeed, and agree with `plan` on every name.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::Value;

use super::{app, with_plugin};
use crate::support::jobs::{automatic, for_all, gpu_node, list, named};
use crate::support::{Repo, Run, muster_command, project};

const SETTINGS: [&str; 7] = [
    "emit = 'jobs'",
    "on-edit = 'replace'",
    "gang = 'volcano'",
    "namespace = 'team-a'",
    "snapshot = 'cluster.json'",
    "vars.TAG = 7",
    "allow = ['pitfall', 'cluster']",
];

/// Files that are fine under some settings and stop a render under others.
fn files() -> Vec<(String, String)> {
    let fixture = |path: &str| std::fs::read_to_string(project("fixtures").join(path)).unwrap();
    let queued =
        named("queued").replacen("\nmetadata:\n", "\nmetadata:\n  labels: {kueue.x-k8s.io/queue-name: q}\n", 1);
    let files = [
        ("plain.yaml", named("plain")),
        ("automatic.yaml", automatic("automatic")),
        ("queued.yaml", queued),
        ("long.yaml", named(&"l".repeat(50))),
        ("variable.yaml", named("variable").replace("train:1", "train:${TAG}")),
        ("backup.yaml.tpl", named("backup")),
        ("kustomization.yaml", "resources: [first.yaml]\nnamePrefix: p-\n".into()),
        ("pytorch.yaml", fixture("kinds/pytorchjob.yaml")),
        ("mpi.yaml", fixture("kinds/mpijob-v2beta1.yaml")),
        ("volcano.yaml", fixture("kinds/volcano-pytorch.yaml")),
        ("trainjob.yaml", fixture("workloads/jobs/trainjob.yaml")),
        ("runtimes.yaml", fixture("workloads/jobs/runtimes.yaml")),
    ];
    files.into_iter().map(|(name, text)| (name.into(), text)).collect()
}

/// The jobs that some of the objects belong to, by the names that they have in Git.
fn delivered_jobs(objects: &[Value]) -> BTreeSet<&str> {
    let is_job = |object: &&Value| object["kind"].as_str().unwrap().ends_with("Job");
    let labelled = objects.iter().filter_map(|object| object["metadata"]["labels"]["muster/job"].as_str());
    let as_written = objects.iter().filter(is_job).filter(|job| job["metadata"]["labels"]["muster/job"].is_null());
    labelled.chain(as_written.map(|job| job["metadata"]["name"].as_str().unwrap())).collect()
}

#[test]
fn a_green_check_is_followed_by_the_render_that_the_plan_shows() {
    let (green, red) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let inputs =
        (subsequence(SETTINGS.to_vec(), 0..=7), subsequence(files(), 0..3), any::<bool>(), select(vec![".", "jobs"]));
    for_all(30, inputs, |(settings, files, is_locked, app_path)| {
        let repo = Repo::new();
        repo.write("muster.toml", format!("paths = ['jobs']\n{}", settings.join("\n")))
            .write("jobs/first.yaml", named("first"));
        repo.write("cluster.json", list([gpu_node("a", 8), gpu_node("b", 8)]))
            .write("app.yaml", app("jobs", app_path, with_plugin));
        for (name, text) in &files {
            repo.write(&format!("jobs/{name}"), text);
        }
        if is_locked {
            repo.muster("lock --snapshot cluster.json");
        }
        let mut plugin = muster_command(&repo.path(app_path), "argocd");
        let synced = Run::of(plugin.env("ARGOCD_APP_NAMESPACE", "team-a").env("ARGOCD_APP_SOURCE_PATH", app_path), "");
        if repo.muster("check").code != 0 {
            red.fetch_add(1, Ordering::Relaxed);
            assert_ne!(synced.code, 0, "check fails for what the plugin delivers");
            return;
        }
        green.fetch_add(1, Ordering::Relaxed);
        // The app's destination is all that the plugin knows and `render` does not.
        assert_eq!(repo.muster("render -n team-a").exits(0).stdout, synced.exits(0).stdout);
        let plan = repo.muster("plan --format json").exits(0).json();
        let planned: BTreeSet<_> =
            plan["jobs"].as_array().unwrap().iter().map(|job| job["name"].as_str().unwrap()).collect();
        let objects = repo.objects("--target jobs");
        assert_eq!(delivered_jobs(&objects), planned);
        assert_eq!(objects, repo.objects("-n team-a"));
    });
    assert!(green.into_inner() >= 5 && red.into_inner() >= 5);
}
