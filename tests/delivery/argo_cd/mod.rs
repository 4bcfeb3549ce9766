//! Syncing with a real Argo CD, through the shipped `plugin.yaml` and `application.yaml`.

#![expect(clippy::print_stdout, reason = "a run that fails must show what Argo CD was doing")]

mod merges;
mod server;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::server::{ArgoCd, is_loopback_only, run_in_own_network};
use super::{committed, deploy_file};
use crate::support::Repo;
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::jobs::{gpu_node, list, named};

/// Each app has its own repo, and a namespace of its name.
struct App {
    name: &'static str,
    repo: Repo,
    /// The folder that holds `one.yaml` and `two.yaml`.
    jobs: &'static str,
}

fn apps() -> [App; 4] {
    let apps = [
        ("pods", "jobs", "paths = [\"jobs\"]"),
        ("replace", "jobs", "paths = [\"jobs\"]\nemit = \"jobs\"\non-edit = \"replace\""),
        ("overlay", "base", "[[sources]]\nkustomize = \"prod\""),
        ("chart", "chart/templates", "[[sources]]\nchart = \"chart\""),
    ]
    .map(|(name, jobs, settings)| {
        let repo = Repo::new();
        repo.write("muster.toml", settings).write(&format!("{jobs}/.gitkeep"), "");
        for job in ["one", "two"] {
            repo.write(&format!("{jobs}/{job}.yaml"), named(job).replace("  namespace: team-a\n", ""));
        }
        App { name, repo, jobs }
    });
    let [.., overlay, chart] = &apps;
    overlay.repo.write("base/kustomization.yaml", "resources: [one.yaml, two.yaml]");
    overlay.repo.write(
        "prod/kustomization.yaml",
        "resources: [../base]\nimages: [{name: example.com/train, newName: example.com/prod}]",
    );
    chart
        .repo
        .write("chart/Chart.yaml", "{apiVersion: v2, name: train, version: 1.0.0}")
        .write("chart/values.yaml", "workers: 2");
    chart.repo.remove("chart/templates/.gitkeep").edit(
        "chart/templates/two.yaml",
        "replicas: 2",
        "replicas: {{ .Values.workers }}",
    );
    apps
}

/// The uid of everything that runs, by namespace, kind and name.
fn uids(plane: &ControlPlane) -> BTreeMap<String, Value> {
    let live =
        plane.list("pods,tfjobs -A").into_iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
    let entry = |object: Value| {
        let [namespace, name] = ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap());
        (format!("{namespace} {} {name}", object["kind"].as_str().unwrap()), object["metadata"]["uid"].clone())
    };
    live.map(entry).collect()
}

/// Waits until `holds` is true of each Application and the commit that its repo is at.
fn wait_for(plane: &ControlPlane, apps: &[App], what: &str, holds: impl Fn(&Value, &str) -> bool) {
    let heads: BTreeMap<_, _> = apps.iter().map(|app| (app.name, app.repo.git("rev-parse HEAD").stdout)).collect();
    let mut last = String::new();
    wait_until(what, || {
        let stored = plane.list("applications -n argocd");
        let late: Vec<_> =
            stored.iter().filter(|app| !holds(app, heads[app["metadata"]["name"].as_str().unwrap()].trim())).collect();
        let state = json!(
            late.iter()
                .map(|app| [
                    &app["metadata"]["name"],
                    &app["status"]["conditions"],
                    &app["status"]["operationState"]["message"]
                ])
                .collect::<Vec<_>>()
        );
        if std::mem::replace(&mut last, state.to_string()) != last {
            println!("until {what}: {last}");
        }
        stored.len() == apps.len() && late.is_empty()
    });
}

fn is_synced(app: &Value, commit: &str) -> bool {
    let status = &app["status"];
    status["sync"]["revision"] == commit
        && status["sync"]["status"] == "Synced"
        && status["operationState"]["phase"] == "Succeeded"
        && app["operation"].is_null()
}

fn commit_to_each(plane: &ControlPlane, apps: &[App], edit: impl Fn(&App)) {
    for app in apps {
        edit(app);
        committed(&app.repo);
    }
    plane.kubectl("annotate applications --all -n argocd --overwrite argocd.argoproj.io/refresh=normal", "").exits(0);
}

#[test]
#[ignore = "needs argocd, redis-server, etcd, kube-apiserver, kube-controller-manager, kubectl, kustomize, helm, unshare and ip"]
fn every_source_syncs_without_a_needless_restart_or_a_wrong_prune() {
    if !is_loopback_only() {
        return run_in_own_network();
    }
    let (plane, apps) = (ControlPlane::start().with_controllers("garbagecollector"), apps());
    plane.install_kind("kubeflow.org/v1", "TFJob");
    let _argo_cd = ArgoCd::start(&plane);
    let plane = &plane;
    let shipped = deploy_file("deploy/argocd/application.yaml").remove(0);
    for app in &apps {
        let mut application = shipped.clone();
        application["metadata"]["name"] = app.name.into();
        application["spec"]["destination"]["namespace"] = app.name.into();
        application["spec"]["source"]["repoURL"] = format!("file://{}", committed(&app.repo).root().display()).into();
        plane.create(&[
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": app.name } }),
            application,
        ]);
    }
    wait_for(plane, &apps, "the first commit is synced", is_synced);
    let first = uids(plane);
    assert_eq!(first.len(), 4 + 2 + 4 + 4, "{first:?}");
    assert!(
        plane.list("pods -n overlay").iter().all(|pod| pod["spec"]["containers"][0]["image"] == "example.com/prod:1")
    );

    commit_to_each(plane, &apps, |app| _ = app.repo.write("README.md", "No job changes."));
    wait_for(plane, &apps, "a commit that changes no job is synced", is_synced);
    let again = json!({ "operation": { "sync": { "prune": true, "syncOptions": shipped["spec"]["syncPolicy"]["syncOptions"] } } });
    for app in &apps {
        plane.kubectl(&format!("patch application {} -n argocd --type merge -p {again}", app.name), "").exits(0);
    }
    wait_for(plane, &apps, "it is synced once more by hand", |app, commit| {
        is_synced(app, commit) && app["status"]["operationState"]["syncResult"]["revision"] == commit
    });
    assert_eq!(uids(plane), first);

    commit_to_each(plane, &apps, |app| _ = app.repo.edit(&format!("{}/one.yaml", app.jobs), "train:1", "train:2"));
    wait_for(plane, &apps, "an edit is synced", is_synced);
    let edited = uids(plane);
    assert_eq!(edited.len(), first.len(), "{edited:?}");
    for (name, uid) in &first {
        assert_eq!(edited.get(name), Some(uid).filter(|_| name.contains(" two-")), "{name}");
    }

    commit_to_each(plane, &apps, |app| {
        _ = app.repo.edit(&format!("{}/one.yaml", app.jobs), "replicas: 2", "replicas: many")
    });
    wait_for(plane, &apps, "a broken commit is refused", |app, _| {
        app["status"]["conditions"].to_string().contains("error[")
    });
    assert_eq!(uids(plane), edited);

    commit_to_each(plane, &apps, |app| {
        app.repo.remove(&format!("{}/one.yaml", app.jobs)).remove(&format!("{}/two.yaml", app.jobs));
        if app.name == "overlay" {
            app.repo.write("base/kustomization.yaml", "resources: []");
        }
    });
    wait_until("the last jobs are pruned", || uids(plane).is_empty());
}

#[test]
#[ignore = "needs argocd, redis-server, etcd, kube-apiserver, kube-controller-manager, kubectl, unshare and ip"]
fn running_jobs_are_adopted_and_only_an_edit_replaces_one() {
    if !is_loopback_only() {
        return run_in_own_network();
    }
    let plane = ControlPlane::start().with_controllers("garbagecollector");
    plane.install_kind("kubeflow.org/v1", "TFJob");
    let _argo_cd = ArgoCd::start(&plane);
    let (plane, apps) = (&plane, [App { name: "team-a", repo: Repo::new(), jobs: "jobs" }]);
    let repo = apps[0].repo.write("jobs/one.yaml", named("one")).write("jobs/two.yaml", named("two"));

    // At first Argo CD applies the folder itself.
    let mut application = deploy_file("deploy/argocd/application.yaml").remove(0);
    let address = format!("file://{}", committed(repo).root().display());
    application["metadata"]["name"] = "team-a".into();
    application["spec"]["destination"]["namespace"] = "team-a".into();
    application["spec"]["source"] = json!({ "repoURL": address, "targetRevision": "main", "path": "jobs" });
    plane.create(&[json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "team-a" } }), application]);
    wait_for(plane, &apps, "the plain folder is synced", is_synced);
    let first = uids(plane);
    assert_eq!(Vec::from_iter(first.keys()), ["team-a TFJob one", "team-a TFJob two"]);

    let elsewhere = Repo::new();
    elsewhere.write("cluster.json", list(plane.list("tfjobs -A").into_iter().chain([gpu_node("n", 8)])));
    let snapshot = format!("--snapshot {}", elsewhere.path("cluster.json").display());
    repo.write("muster.toml", "paths = [\"jobs\"]\nemit = \"jobs\"\non-edit = \"auto\"");
    repo.muster(&format!("render {snapshot}")).exits(1).says("renames-running-job");
    repo.muster(&format!("lock {snapshot} --adopt")).exits(0);
    commit_to_each(plane, &apps, |_| {});
    wait_for(plane, &apps, "the lock is synced", is_synced);
    let plugin = json!({ "spec": { "source": { "path": ".", "plugin": { "name": "muster" } } } });
    plane.kubectl(&format!("patch application team-a -n argocd --type merge -p {plugin}"), "").exits(0);
    wait_until("the plugin has labelled both jobs", || plane.list("tfjobs -A -l muster/job").len() == 2);
    wait_for(plane, &apps, "the plugin's output is synced", is_synced);
    assert_eq!(uids(plane), first);

    commit_to_each(plane, &apps, |app| _ = app.repo.edit("jobs/one.yaml", "train:1", "train:2"));
    wait_for(plane, &apps, "an edit is synced", is_synced);
    let edited = Vec::from_iter(uids(plane));
    assert!(edited.len() == 2 && edited[0].0.starts_with("team-a TFJob one-"), "{edited:?}");
    assert_eq!(edited[1].1, first["team-a TFJob two"]);
}
