//! The plan is the sync: over random commits, `plan --base` names exactly the jobs that Argo CD starts, stops or replaces.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::server::{ArgoCd, is_loopback_only, run_in_own_network};
use super::{is_synced, uids};
use crate::delivery::committed;
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::jobs::{annotated, automatic, gpu_node, list, named};
use crate::support::{Repo, setting};

/// The children of the app `root`. Each has a folder and a namespace of its name, and jobs move among the first three.
const APPS: [&str; 4] = ["folder", "overlay", "chart", "sized"];
const JOBS: usize = 5;
const CHART: &str = "{{- range $name, $run := .Values.runs }}\n---\nJOB{{- end }}\n";

#[derive(Clone, Copy, Debug)]
enum Step {
    Edit,
    Reformat,
    /// In the chart, a job is a values file of its own.
    AddOrMove,
    Remove,
    TogglePlugin,
    TogglePrefix,
    NewSnapshot,
}

#[derive(Default)]
struct JobFile {
    app: usize,
    tag: u32,
    comments: usize,
}

struct Model {
    repo: Repo,
    jobs: BTreeMap<usize, JobFile>,
    has_plugin: bool,
    has_prefix: bool,
    gpus: u32,
}

impl Model {
    fn take(&mut self, step: Step, random: &mut fastrand::Rng) {
        let job = random.usize(..JOBS);
        match step {
            Step::Edit => self.jobs.values_mut().filter(|_| random.bool()).for_each(|file| file.tag += 1),
            Step::Reformat => self.jobs.values_mut().for_each(|file| file.comments += 1),
            Step::AddOrMove => self.jobs.entry(job).or_default().app = random.usize(..3),
            Step::Remove => drop(self.jobs.remove(&job)),
            Step::TogglePlugin => self.has_plugin ^= true,
            Step::TogglePrefix => self.has_prefix ^= true,
            Step::NewSnapshot => self.gpus = random.u32(1..=8),
        }
    }

    fn application(&self, name: &str, path: &str, namespace: &str, mut source: Value) -> Value {
        source["repoURL"] = format!("file://{}", self.repo.root().display()).into();
        source["path"] = path.into();
        // Argo CD drops an empty list, which would keep the parent out of sync.
        let options = [if name == "overlay" { "Prune=false" } else { "Validate=true" }];
        let spec = json!({
            "project": "default",
            "source": source,
            "destination": { "server": "https://kubernetes.default.svc", "namespace": namespace },
            "syncPolicy": { "automated": { "prune": true, "allowEmpty": true }, "syncOptions": options },
        });
        let metadata = json!({ "name": name, "namespace": "argocd" });
        json!({ "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec })
    }

    fn write(&self) {
        let repo = &self.repo;
        for folder in APPS.into_iter().chain(["values"]) {
            let _ = std::fs::remove_dir_all(repo.path(folder));
        }
        let unplaced = |text: String| text.replace("  namespace: team-a\n", "");
        // Each job's own option overrides the `Prune=false` of the app `overlay`.
        let prunable = |name: &str| annotated(&named(name), "argocd.argoproj.io/sync-options: Prune=true");
        let job = |name: &str, tag: &str| unplaced(prunable(name)).replace("train:1", &format!("train:{tag}"));
        repo.write("muster.toml", "emit = 'jobs'\non-edit = 'replace'\nsnapshot = 'cluster.json'\nallow = ['cluster']");
        repo.write("cluster.json", list([gpu_node("n", self.gpus)]))
            .write("sized/job.yaml", unplaced(automatic("sized")));
        repo.write("folder/job.yaml", job("first", "1")).write("overlay/job.yaml", job("first", "1"));
        repo.write("chart/Chart.yaml", "{apiVersion: v2, name: runs, version: 1.0.0}")
            .write("values/none.yaml", "runs: {}");
        repo.write("chart/templates/jobs.yaml", CHART.replace("JOB", &job("{{ $name }}", "{{ $run.tag }}")));
        repo.write("chart/templates/first.yaml", job("first", "1"));
        repo.write("chart/templates/hook.yaml", unplaced(annotated(&named("hook"), "argocd.argoproj.io/hook: Sync")));
        let mut resources = vec!["job.yaml".to_owned()];
        for (number, JobFile { app, tag, comments }) in &self.jobs {
            let (name, comments) = (format!("job{number}"), "# A note.\n".repeat(*comments));
            match APPS[*app] {
                "chart" => {
                    repo.write(&format!("values/{name}.yaml"), format!("{comments}runs: {{{name}: {{tag: v{tag}}}}}"))
                }
                folder => repo.write(&format!("{folder}/{name}.yaml"), comments + &job(&name, &format!("v{tag}"))),
            };
            if APPS[*app] == "overlay" {
                resources.push(format!("{name}.yaml"));
            }
        }
        repo.write("overlay/kustomization.yaml", json!({ "resources": resources }).to_string());
        let sources = [
            if self.has_plugin { json!({ "plugin": { "name": "muster" } }) } else { json!({}) },
            if self.has_prefix { json!({ "kustomize": { "namePrefix": "new" } }) } else { json!({}) },
            json!({ "helm": { "valueFiles": ["/values/*.yaml"] } }),
            json!({ "plugin": { "name": "muster", "parameters": [{ "name": "locked", "string": "false" }] } }),
        ];
        for (name, source) in APPS.into_iter().zip(sources) {
            repo.write(&format!("apps/{name}.json"), format!("{:#}", self.application(name, name, name, source)));
        }
        repo.write("root.json", format!("{:#}", self.application("root", "apps", "argocd", json!({}))));
    }

    /// What the plan says of the work tree, as `action namespace/name`.
    fn planned(&self, code: i32) -> BTreeSet<String> {
        let plan = self.repo.muster("plan --base synced --format json --allow renames-running-job").exits(code).json();
        let changes = plan["base"]["changes"].as_array().unwrap().iter();
        let text = |change: &Value| {
            let [action, namespace, name] = ["action", "namespace", "name"].map(|key| change[key].as_str().unwrap());
            (!["leave", "update"].contains(&action)).then(|| format!("{action} {namespace}/{name}"))
        };
        changes.filter_map(text).collect()
    }
}

/// Has the apps read the newest commit, and waits until `holds` is true of each.
fn refresh(plane: &ControlPlane, repo: &Repo, names: &[&str], holds: impl Fn(&Value, &str) -> bool) {
    const REFRESH: &str = "argocd.argoproj.io/refresh";
    let head = repo.git("rev-parse HEAD").stdout;
    plane
        .kubectl(&format!("annotate -n argocd --overwrite applications {} {REFRESH}=normal", names.join(" ")), "")
        .exits(0);
    let mut last = Value::Null;
    wait_until(&format!("Argo CD has dealt with {names:?}"), || {
        let is_done = |app: &Value| app["metadata"]["annotations"][REFRESH].is_null() && holds(app, head.trim());
        let stored = plane.list("applications -n argocd");
        let late =
            stored.iter().filter(|app| names.iter().any(|name| app["metadata"]["name"] == *name) && !is_done(app));
        let state: Value = late.map(|app| json!([app["metadata"]["name"], app["status"]["conditions"]])).collect();
        if std::mem::replace(&mut last, state.clone()) != state {
            println!("waiting for {state}");
        }
        state == json!([])
    });
}

/// The parent goes first, so that no child meets the new commit with its old definition.
fn sync(plane: &ControlPlane, repo: &Repo) {
    committed(repo).git("branch --force synced");
    refresh(plane, repo, &["root"], is_synced);
    // An app that has never had an object has never had an operation.
    let is_idle =
        |app: &Value, commit: &str| app["status"]["sync"]["revision"] == commit && app["status"]["resources"].is_null();
    refresh(plane, repo, &APPS, |app, commit| is_synced(app, commit) || is_idle(app, commit));
}

/// The uid of each job, by its namespace and its name without the revision.
fn jobs(plane: &ControlPlane) -> BTreeMap<String, Value> {
    let all = uids(plane);
    let name = |key: &str| key.replace(" TFJob ", "/").split('-').next().unwrap().to_owned();
    let jobs: BTreeMap<_, _> = all.iter().map(|(key, uid)| (name(key), uid.clone())).collect();
    assert_eq!(jobs.len(), all.len(), "a job runs twice: {all:?}");
    jobs
}

#[test]
#[ignore = "needs argocd, redis-server, etcd, kube-apiserver, kube-controller-manager, kubectl, kustomize, helm, unshare and ip"]
fn the_plan_names_exactly_the_jobs_that_a_sync_starts_stops_or_replaces() {
    use Step::*;
    if !is_loopback_only() {
        return run_in_own_network();
    }
    let plane = &ControlPlane::start().with_controllers("garbagecollector");
    plane.install_kind("kubeflow.org/v1", "TFJob");
    plane.create(&APPS.map(|name| json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } })));
    let _argo_cd = ArgoCd::start(plane);
    // A sync with a hook waits until its jobs are healthy, and no operator runs here.
    let health = json!({ "data": { "resource.customizations.health.kubeflow.org_TFJob": "return{status='Healthy'}" } });
    plane.kubectl(&format!("patch -n argocd configmap argocd-cm --type merge --patch {health}"), "").exits(0);

    let random = &mut fastrand::Rng::with_seed(setting("MUSTER_TEST_SEED", 1));
    let first = (0..3).map(|job| (job, JobFile { app: random.usize(..3), ..JobFile::default() })).collect();
    let mut model = Model { repo: Repo::new(), jobs: first, has_plugin: false, has_prefix: random.bool(), gpus: 8 };
    model.write();
    committed(&model.repo);
    plane.kubectl("create -f -", &model.repo.read("root.json")).exits(0);
    sync(plane, &model.repo);
    let (mut before, mut seen) = (jobs(plane), BTreeSet::new());
    for _ in 0..setting("MUSTER_TEST_EFFORT", 1) {
        // Every kind of step comes up in each round, in any order.
        let mut steps = [
            Edit,
            Edit,
            Reformat,
            AddOrMove,
            AddOrMove,
            AddOrMove,
            AddOrMove,
            Remove,
            TogglePlugin,
            TogglePlugin,
            TogglePrefix,
            NewSnapshot,
        ];
        random.shuffle(&mut steps);
        for commit in steps.chunks(3) {
            commit.iter().for_each(|step| model.take(*step, random));
            model.write();
            let planned = model.planned(0);
            sync(plane, &model.repo);
            let after = jobs(plane);
            let action = |name: &String| match (before.get(name), after.get(name)) {
                (Some(old), Some(new)) => (old != new).then(|| format!("restart {name}")),
                (old, _) => Some(format!("{} {name}", if old.is_some() { "remove" } else { "add" })),
            };
            let happened: BTreeSet<_> = before.keys().chain(after.keys()).filter_map(action).collect();
            assert_eq!(planned, happened, "after {commit:?}");
            seen.extend(happened.iter().map(|change| change.split(' ').next().unwrap().to_owned()));
            before = after;
        }
        let broken = APPS[random.usize(..2)];
        model.repo.write(&format!("{broken}/job.yaml"), "apiVersion: v1\nkind: {\nmetadata:\n");
        assert_eq!(model.planned(1), BTreeSet::new());
        refresh(plane, committed(&model.repo), &[broken], |app, _| {
            app["status"]["conditions"].to_string().contains("ComparisonError")
        });
        assert_eq!(jobs(plane), before);
    }
    assert_eq!(seen.len(), 3, "the commits only gave {seen:?}");
}
