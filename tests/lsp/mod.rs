//! `muster lsp`.

mod client;

use std::process::Command;

use serde_json::{Value, json};

use self::client::Client;
use crate::support::jobs::{TRAIN, gpu_node, list, named};
use crate::support::{MUSTER, Repo, Run, project, replaced};

const NUMBER: &str = "              args: [\"É😀\", 64]\n";

#[test]
fn a_finding_follows_the_unsaved_text_and_its_fix_removes_it() {
    let repo = Repo::new();
    let name = "my jobs/job.yaml";
    let mut client = Client::start(repo.write(name, TRAIN), json!({}));
    client.open(name);
    client.shown(name, &[]);
    let typed = format!("{TRAIN}              env: [{{name: A, value: 64}}]\n").replace('\n', "\r\n");
    client.type_in(name, &typed);
    let found = client.shown(name, &["wrong-type"]);
    assert_eq!(
        (&found[0]["severity"], &found[0]["range"]["start"]),
        (&json!(1), &json!({ "line": 16, "character": 37 }))
    );

    let actions = client.actions(name, &found[0]["range"]);
    assert_eq!((&actions[0]["title"], &actions[0]["isPreferred"]), (&json!("muster: quote the value"), &json!(true)));
    assert_eq!(
        actions[0]["edit"]["changes"][client.uri(name)],
        json!([{ "range": found[0]["range"], "newText": "\"64\"" }])
    );
    client.type_in(name, &typed.replace("64", "\"64\""));
    client.shown(name, &[]);
    assert_eq!(repo.read(name), TRAIN);

    assert_eq!(client.ask("textDocument/rename", json!({})), -32601);
    assert_eq!(client.ask("textDocument/hover", json!({ "position": 1 })), -32602);
    assert_eq!((client.ask("shutdown", Value::Null), client.leave()), (Value::Null, 0));
}

#[test]
fn a_keystroke_in_a_script_keeps_what_its_job_has_found() {
    let script =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: run}\ndata:\n  run.sh: torchrun --nnodes=5 train.py\n";
    let repo = Repo::with_job(
        "apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nmetadata: {name: train}\nspec:\n  pytorchReplicaSpecs:\n    \
        Master:\n      replicas: 1\n      template:\n        spec:\n          \
        volumes: [{name: run, configMap: {name: run}}]\n          containers:\n          \
        - {name: pytorch, image: 'a:1', command: [bash, /s/run.sh], volumeMounts: [{name: run, mountPath: /s}]}\n",
    );
    let mut client = Client::start(repo.write("script.yaml", script), json!({}));
    client.shown("script.yaml", &["nnodes-differs-from-pods"]);
    client.open("script.yaml");
    client.type_in("script.yaml", &format!("{script}# Typing.\n"));
    assert!(client.hover("script.yaml", 4, 29).starts_with("**nnodes-differs-from-pods**"));
}

#[test]
fn columns_are_counted_as_the_client_asks() {
    let repo = Repo::with_job(&format!("{TRAIN}{NUMBER}"));
    for (asked, agreed, column) in [("utf-8", "utf-8", 31), ("utf-32", "utf-32", 27), ("other", "utf-16", 28)] {
        let mut client = Client::start(&repo, json!({ "general": { "positionEncodings": [asked] } }));
        assert_eq!(client.introduction["capabilities"]["positionEncoding"], agreed);
        assert_eq!(client.shown("job.yaml", &["wrong-type"])[0]["range"]["start"]["character"], column);
        client.open("job.yaml");
        assert!(client.hover("job.yaml", 16, column).starts_with("**wrong-type**: "));
        assert_eq!(client.leave(), 1, "it was not shut down");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_keystroke_in_a_release_keeps_what_its_build_has_shown() {
    let release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: a, namespace: team-a}\n\
        spec:\n  interval: 1m\n  chart: {spec: {chart: ./c, sourceRef: {kind: GitRepository, name: flux-system}}}\n  \
        values: {count: 2}\n";
    let repo = Repo::new();
    repo.write("c/Chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0\n").write("release.yaml", release);
    repo.write("c/templates/job.yaml", replaced(TRAIN, "replicas: 2", "replicas: {{ .Values.count }}"));
    let mut client = Client::start(&repo, json!({}));
    client.open("release.yaml");
    client.shown("release.yaml", &[]);
    client.type_in("release.yaml", &format!("{release}# Typing.\n"));
    assert!(client.hover("release.yaml", 2, 17).contains("2 Pods, 2 GPUs"));
}

#[test]
fn a_fix_that_guesses_is_marked() {
    let repo = Repo::with_job(&replaced(TRAIN, "{nvidia.com/gpu: 1}", "{nvidia.com/gpu: 1, memory: 16GB}"));
    let mut client = Client::start(&repo, json!({}));
    client.open("job.yaml");
    let found = client.shown("job.yaml", &["invalid-quantity"]);
    let actions = client.actions("job.yaml", &found[0]["range"]);
    assert!(
        actions[0]["title"].as_str().unwrap().contains("(unsafe: ") && actions[0]["isPreferred"] == false,
        "{actions}"
    );
}

#[test]
fn hover_gives_a_field_s_documentation_and_what_a_job_becomes() {
    let repo = Repo::with_job(TRAIN);
    repo.write("muster.toml", "snapshot = \"cluster.json\"\n").write("cluster.json", list([gpu_node("a", 8)]));
    let mut client = Client::start(&repo, json!({}));
    client.open("job.yaml");
    client.shown("job.yaml", &[]);
    assert_eq!(client.hover("job.yaml", 8, 8), "`replicas`: How many Pods this role has.");
    assert!(client.hover("job.yaml", 13, 15).starts_with("`image`: Container image name."));
    assert!(client.hover("job.yaml", 3, 9).contains("TFJob team-a/train  fits  2 Pods, 2 GPUs"));
    client.type_in("job.yaml", &replaced(TRAIN, "replicas: 2", "replicas: 9"));
    assert!(client.hover("job.yaml", 3, 9).contains("never fits  9 Pods, 9 GPUs"));
    assert_eq!(client.hover("job.yaml", 900, 900), "");
    client.type_in("job.yaml", &format!("a: 1\n---\n{TRAIN}---\nb: [\""));
    assert_eq!(client.hover("job.yaml", 10, 8), "`replicas`: How many Pods this role has.");
}

#[test]
fn a_plain_file_of_an_app_is_judged_with_no_pause() {
    let app = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: a, namespace: argocd}\nspec:\n  \
        project: default\n  source: {repoURL: 'https://example.com/r.git', path: jobs}\n  \
        destination: {server: 'https://kubernetes.default.svc', namespace: team-a}\n";
    let (repo, name) = (Repo::new(), "jobs/job.yaml");
    let mut client = Client::start(repo.write("app.yaml", app).write(name, TRAIN), json!({}));
    client.open(name);
    client.shown(name, &[]);
    client.type_in(name, &replaced(TRAIN, "replicas: 2", "replicas: 9"));
    assert!(client.hover(name, 3, 9).contains("9 Pods, 9 GPUs"));
}

#[test]
fn it_follows_other_files_the_snapshot_and_the_settings() {
    let repo = Repo::with_job(TRAIN);
    let mut client = Client::start(repo.write("other.yaml", named("other")), json!({}));
    client.open("job.yaml");
    client.type_in("job.yaml", &named("other"));
    client.shown("other.yaml", &["duplicate-object"]);
    client.type_in("job.yaml", TRAIN);
    client.shown("other.yaml", &[]);

    let change = |client: &mut Client, name: &str, text: &str| {
        repo.write(name, text).write("other.yaml", "");
        client.tell("workspace/didChangeWatchedFiles", json!({ "changes": [{ "uri": client.uri(name), "type": 2 }] }));
    };
    change(&mut client, "muster.toml", "snapshto = \"cluster.json\"\n");
    assert!(client.shown("muster.toml", &[""])[0]["message"].as_str().unwrap().contains("did you mean `snapshot`"));
    repo.write("cluster.json", list([gpu_node("a", 1)]));
    change(&mut client, "muster.toml", "snapshot = \"cluster.json\"\n");
    client.shown("job.yaml", &["never-fits"]);
    change(&mut client, "cluster.json", &list([gpu_node("a", 8)]));
    client.shown("job.yaml", &[]);
}

#[test]
fn a_file_that_is_only_opened_is_answered_from_the_last_run() {
    let repo = Repo::with_job(TRAIN);
    repo.write("other.yaml", TRAIN);
    let watching = json!({ "workspace": { "didChangeWatchedFiles": { "dynamicRegistration": true } } });
    let mut client = Client::start(&repo, watching);
    client.shown("other.yaml", &["duplicate-object"]);
    // The client does not tell of this, so only a new run would find that the clash is gone.
    repo.write("job.yaml", "");
    client.open("other.yaml");
    client.shown("other.yaml", &["duplicate-object"]);
    client.type_in("other.yaml", &format!("{TRAIN}\n"));
    client.shown("other.yaml", &[]);
}

#[test]
fn it_stays_up_while_a_job_is_typed_from_its_first_letter() {
    let repo = Repo::with_job(TRAIN);
    let mut client = Client::start(&repo, json!({}));
    client.open("job.yaml");
    client.shown("job.yaml", &[]);
    let whole = format!("{TRAIN}{NUMBER}");
    for (end, _) in whole.char_indices().step_by(3) {
        client.type_in("job.yaml", &whole[..end]);
        client.hover("job.yaml", whole[..end].lines().count().saturating_sub(1) as u32, 8);
    }
    client.type_in("job.yaml", &whole);
    client.shown("job.yaml", &["wrong-type"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_finding_lands_in_the_patch_that_is_being_typed() {
    let repo = Repo::new();
    let patch = "apiVersion: kubeflow.org/v1\nkind: TFJob\nmetadata:\n  name: train\n  namespace: team-a\nspec:\n  tfReplicaSpecs:\n    Worker:\n      replicas: 4\n";
    repo.write("base/job.yaml", TRAIN).write("base/kustomization.yaml", "resources: [job.yaml]\n");
    repo.write("prod/size.yaml", patch);
    repo.write("prod/kustomization.yaml", "resources: [../base]\nnamePrefix: p-\npatches: [{path: size.yaml}]\n");
    let mut client = Client::start(&repo, json!({}));
    client.open("prod/size.yaml");
    client.shown("prod/size.yaml", &[]);
    assert!(client.hover("prod/size.yaml", 3, 9).contains("TFJob team-a/p-train  fit unknown  4 Pods, 4 GPUs"));
    client.type_in("prod/size.yaml", &replaced(patch, "replicas: 4", "replicas: four"));
    assert_eq!(client.shown("prod/size.yaml", &["wrong-type"])[0]["range"]["start"]["line"], 8);
}

/// It is set up with the lines that the manual gives.
#[test]
#[ignore = "needs nvim"]
fn neovim_shows_a_finding_applies_its_fix_and_sees_it_go() {
    let manual = std::fs::read_to_string(project("docs/integrations.md")).unwrap();
    let set_up = manual.split("```lua\n").nth(1).unwrap().split("```").next().unwrap();
    let repo = Repo::with_job(&format!("{TRAIN}{NUMBER}"));
    repo.write("muster.toml", "").write("init.lua", replaced(set_up, "'muster', 'lsp'", &format!("'{MUSTER}', 'lsp'")));
    let mut editor = Command::new("nvim");
    editor.current_dir(repo.root()).envs(["HOME", "XDG_STATE_HOME"].map(|name| (name, repo.root())));
    editor.args(["--clean", "--headless", "-n", "-u", "init.lua", "job.yaml", "-S"]).arg(project("tests/lsp/fix.lua"));
    Run::of(&mut editor, "").exits(0).says("wrong-type");
    assert_eq!(repo.read("job.yaml"), format!("{TRAIN}{}", NUMBER.replace("64", "\"64\"")));
}
