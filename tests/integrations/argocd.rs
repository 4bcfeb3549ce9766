//! `muster argocd` gives what `render` gives, or nothing.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{bad_job, configured_repo, job};
use crate::support::{Repo, Run, files_under, muster_command, replaced};

/// Runs the plugin in `folder` for an app whose path in its repo is `source_path`.
fn plugin_in(repo: &Repo, folder: &str, source_path: &str, parameters: Value) -> Run {
    let mut command = muster_command(&repo.path(folder), "argocd");
    command.envs([
        ("ARGOCD_APP_NAMESPACE", "team-a"),
        ("KUBE_VERSION", "1.34.3"),
        ("ARGOCD_APP_SOURCE_PATH", source_path),
    ]);
    Run::of(command.env("ARGOCD_APP_PARAMETERS", parameters.to_string()), "")
}

fn plugin(repo: &Repo, app: &str, parameters: Value) -> Run {
    plugin_in(repo, app, app, parameters)
}

#[track_caller]
fn assert_renders_as(run: Run, repo: &Repo, flags: &str) {
    let expected = repo.muster(&format!("render {flags}")).exits(0).stdout;
    assert!(expected.contains("kind: "));
    assert_eq!(run.exits(0).stdout, expected);
}

#[track_caller]
fn assert_refused(run: Run, code: i32, reason: &str) {
    assert_eq!(run.exits(code).says(reason).stdout, "");
}

#[test]
fn it_renders_into_the_destination_namespace() {
    let repo = configured_repo();
    assert_renders_as(plugin(&repo, ".", Value::Null), &repo, "-n team-a");
    assert_renders_as(plugin(&repo, ".", json!([])), &repo, "-n team-a");
    assert_renders_as(repo.muster("argocd"), &repo, "");
    repo.write("muster.toml", "namespace = \"reviewed\"");
    assert_renders_as(plugin(&repo, ".", Value::Null), &repo, "");
}

#[test]
fn parameters_stand_for_flags() {
    let repo = configured_repo();
    repo.write("muster.toml", "paths = [\"jobs\"]\n[env.prod]\ngang = \"volcano\"\n").write("more/b.yaml", job("b"));
    for (parameter, flags) in [
        (json!({ "name": "env", "string": "prod" }), "-n team-a --env prod"),
        (json!({ "name": "gang", "string": "scheduler-plugins" }), "-n team-a --gang scheduler-plugins"),
        (json!({ "name": "gang", "string": "" }), "-n team-a"),
        (json!({ "name": "emit", "string": "jobs" }), "-n team-a --emit jobs"),
        (json!({ "name": "namespace", "string": "other" }), "-n other"),
        (json!({ "name": "paths", "array": ["jobs", "more"] }), "-n team-a jobs more"),
        (json!({ "name": "paths", "string": "more/b.yaml" }), "-n team-a more"),
    ] {
        assert_renders_as(plugin(&repo, ".", json!([parameter])), &repo, flags);
    }
    repo.edit("jobs/train.yaml", "      replicas: 1\n", "      replicas: 2\n      replicas: 1\n");
    assert_refused(plugin(&repo, ".", Value::Null), 1, "duplicate-key");
    plugin(&repo, ".", json!([{ "name": "allow", "array": ["duplicate-key"] }])).exits(0);
}

#[test]
fn parameters_fill_templates() {
    let repo = configured_repo();
    let template = replaced(&job("{{ name }}"), "train:1.0", "train:{{ image.tag }}");
    repo.write("jobs/b.yaml.j2", template).write("values.yaml", "name: filled");
    let parameters =
        json!([{ "name": "values", "array": ["values.yaml"] }, { "name": "set", "map": { "image.tag": "v7" } }]);
    let run = plugin(&repo, ".", parameters).says("example.com/train:v7");
    assert_renders_as(run, &repo, "-n team-a --values values.yaml --set image.tag=v7");
}

#[test]
fn a_wrong_parameter_stops_the_render() {
    let repo = configured_repo();
    for (parameters, reason) in [
        (json!([{ "name": "gnag", "string": "pdb" }]), "did you mean `gang`?"),
        (json!([{ "name": "live", "string": "true" }]), "there is no parameter `live`"),
        (json!([{ "name": "gang", "string": "volcan" }]), "did you mean `volcano`?"),
        (json!([{ "name": "gang", "array": ["pdb"] }]), "give it under `string`"),
        (json!([{ "name": "gang", "string": "pdb" }, { "name": "gang", "string": "none" }]), "two values"),
        (json!([{ "name": "locked", "string": "no" }]), "use `true` or `false`"),
        (json!([{ "name": "allow", "string": "invalid" }]), "cannot be silenced"),
        (json!([{ "name": "env", "string": "prod" }]), "there is no [env.prod]"),
        (json!({ "name": "env" }), "is not a list of parameters"),
    ] {
        assert_refused(plugin(&repo, ".", parameters), 2, reason);
    }
}

#[test]
fn it_announces_each_parameter_that_it_takes() {
    let repo = configured_repo();
    let announced = Repo::new().muster("argocd --announce").exits(0).json();
    let names: Vec<_> = announced.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [
            "env",
            "paths",
            "namespace",
            "gang",
            "emit",
            "snapshot",
            "locked",
            "allow",
            "crd",
            "values",
            "set",
            "var",
            "var-file"
        ]
    );
    assert_renders_as(plugin(&repo, ".", announced), &repo, "-n team-a");
}

#[test]
fn one_bad_job_means_no_output() {
    let repo = configured_repo();
    repo.write("jobs/typo.yaml", bad_job("typo"));
    assert_refused(plugin(&repo, ".", Value::Null), 1, "jobs/typo.yaml:8:7");
}

#[test]
fn only_configured_paths_may_be_empty() {
    let repo = configured_repo();
    repo.remove("jobs/train.yaml");
    for app in [".", "jobs"] {
        assert_eq!(plugin(&repo, app, Value::Null).exits(0).stdout, "");
    }
    repo.write("other/README.md", "");
    assert_refused(plugin(&repo, ".", json!([{ "name": "paths", "string": "other" }])), 1, "no-jobs");
    repo.write("muster.toml", "");
    assert_refused(plugin(&repo, "jobs", Value::Null), 1, "no-jobs");
}

#[test]
fn it_is_locked_and_writes_nothing() {
    let repo = configured_repo();
    let worker =
        "    Worker:\n      template: {spec: {containers: [{name: pytorch, image: 'example.com/train:1.0'}]}}\n";
    let node =
        "{apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: '8', memory: 8Gi, pods: '4'},
        conditions: [{type: Ready, status: 'True'}]}}";
    repo.write("jobs/train.yaml", job("train\n  annotations: {muster/max-replicas: '8'}") + worker)
        .write("muster.toml", "paths = [\"jobs\"]\nout = \"rendered\"\n")
        .write("cluster.yaml", node);
    let before = files_under(repo.root());
    let snapshot = json!({ "name": "snapshot", "string": "cluster.yaml" });
    assert_refused(plugin(&repo, ".", json!([snapshot])), 1, "muster.lock");
    let unlocked = plugin(&repo, ".", json!([snapshot, { "name": "locked", "string": "false" }]));
    assert_eq!(files_under(repo.root()), before);
    assert_renders_as(unlocked, &repo, "-n team-a --snapshot cluster.yaml --out -");

    repo.muster("lock --snapshot cluster.yaml").exits(0);
    for app in [".", "jobs"] {
        assert_renders_as(plugin(&repo, app, Value::Null), &repo, "-n team-a --snapshot cluster.yaml --out -");
    }
}

#[test]
fn an_app_below_the_settings_gets_only_its_own_jobs() {
    let repo = Repo::new();
    repo.write(
        "muster.toml",
        "paths = [\"teams/a\", \"teams/b\", \"shared\"]\ngang = \"volcano\"\nout = \"shared/out\"",
    );
    for folder in ["teams/a/vision", "teams/a/speech", "teams/b", "teams/drafts", "shared/out"] {
        repo.write(&format!("{folder}/job.yaml"), job(&folder.replace('/', "-")));
    }
    assert_renders_as(plugin(&repo, "teams/a/vision", Value::Null), &repo, "-n team-a --out - teams/a/vision");
    assert_renders_as(plugin(&repo, "teams", Value::Null), &repo, "-n team-a --out - teams/a teams/b");
    assert_refused(plugin(&repo, "teams/drafts", Value::Null), 2, "none of the `paths`");
    assert_refused(plugin(&repo, "shared/out", Value::Null), 2, "never reads jobs from");
}

#[test]
fn settings_from_outside_the_repo_are_never_used() {
    let sidecar = Repo::new();
    sidecar.write("muster.toml", "").write("sent/jobs/train.yaml", job("train"));
    // The whole repo, and then only the subtree `ml`.
    for source_path in ["jobs", "./jobs/", "teams/ml/jobs"] {
        assert_refused(plugin_in(&sidecar, "sent/jobs", source_path, Value::Null), 2, "there is no muster.toml");
    }
    assert_refused(plugin_in(&sidecar, "sent", ".", Value::Null), 2, "there is no muster.toml");
    symlink("../muster.toml", sidecar.path("sent/muster.toml")).unwrap();
    assert_refused(plugin_in(&sidecar, "sent", ".", Value::Null), 2, "leads outside the repo");
}

#[test]
fn nothing_outside_the_repo_is_read() {
    let sidecar = Repo::new();
    sidecar.write("other/job.yaml", job("other")).write("sent/muster.toml", "paths = [\"jobs\"]");
    sidecar.write("sent/jobs/train.yaml", job("train"));
    symlink("../other", sidecar.path("sent/link")).unwrap();
    let run = |parameters| plugin_in(&sidecar, "sent", ".", parameters);
    for name in ["paths", "snapshot", "values", "crd"] {
        for path in ["../other/job.yaml", "../absent", "link/job.yaml", "-", sidecar.path("other").to_str().unwrap()] {
            assert_refused(run(json!([{ "name": name, "string": path }])), 2, "outside the folder of muster.toml");
        }
    }
    run(Value::Null).exits(0);

    for setting in
        ["paths = [\"../other\"]", "paths = [\"../absent\"]", "paths = [\"jobs\"]\nsnapshot = \"link/job.yaml\"", ""]
    {
        sidecar.write("sent/muster.toml", setting);
        assert_refused(run(Value::Null), 2, "leads outside the repo");
    }
}
