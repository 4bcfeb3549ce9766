//! `muster targets`, `--target`, and which cluster each target is on.

use serde_json::json;

use super::{app, commit, synced_repo, with_plugin};
use crate::support::jobs::{automatic, gpu_node, list, named};
use crate::support::{Repo, Run, labels, muster_command, muster_in};

/// Each as `name appliedBy env`.
#[track_caller]
fn targets(repo: &Repo, arguments: &str) -> Vec<String> {
    let listing = repo.muster(&format!("targets --format json {arguments}")).exits(0).json();
    let line = |target: &serde_json::Value| {
        ["name", "appliedBy", "env"].map(|key| target[key].as_str().unwrap_or("-")).join(" ")
    };
    listing["targets"].as_array().unwrap().iter().map(line).collect()
}

fn fits(repo: &Repo) -> Vec<String> {
    let plan = repo.muster("plan --format json").json();
    plan["jobs"].as_array().unwrap().iter().map(|job| job["fit"].as_str().unwrap().into()).collect()
}

#[test]
fn with_no_settings_each_app_is_a_target_and_render_asks_which() {
    let repo = synced_repo();
    repo.write("drafts/job.yaml", named("draft"));
    assert_eq!(targets(&repo, ""), [". muster -", "east argocd -", "west argocd -"]);
    insta::assert_snapshot!(repo.muster("targets").exits(0).stdout);
    repo.muster("check").exits(0).says("Checked 3 jobs");
    repo.muster("render").exits(1).says("applies jobs of this repo itself").says("--target");
    assert_eq!(labels(&repo.objects("--target east")), ["TFJob/east"]);
    assert_eq!(labels(&repo.objects("--target . --emit jobs")), ["TFJob/draft"]);
    repo.muster("check --target eats").exits(2).says("did you mean `east`");
}

#[test]
fn the_apps_of_another_team_are_no_concern_of_settings_in_a_subfolder() {
    let repo = synced_repo();
    repo.write("ml/muster.toml", "emit = 'jobs'").write("ml/job.yaml", named("own"));
    muster_in(&repo.path("ml"), "check").exits(0).says("Checked 1 job");
    muster_in(&repo.path("ml"), "render").exits(0).says("name: own");
}

#[test]
fn a_folder_on_the_command_line_is_judged_as_the_app_that_applies_it() {
    let repo = synced_repo();
    assert_eq!(targets(&repo, "west"), ["west argocd -"]);
    assert_eq!(labels(&repo.objects("west --emit jobs")), ["TFJob/west"]);
}

#[test]
fn muster_changes_nothing_in_what_an_app_applies() {
    let repo = synced_repo();
    repo.write("muster.toml", "emit = 'jobs'\non-edit = 'replace'\nvars.TAG = 'x'")
        .write("east/job.yaml", automatic("east"));
    repo.edit("east/job.yaml", "train:1\n", "train:1\n              args: ['$TAG']\n");
    let [job] = &repo.objects("--target east")[..] else { panic!() };
    let worker = &job["spec"]["tfReplicaSpecs"]["Worker"];
    assert_eq!((&job["metadata"]["name"], &worker["replicas"]), (&json!("east"), &json!(2)));
    assert_eq!(worker["template"]["spec"]["containers"][0]["args"][0], "$TAG");
}

#[test]
fn apps_on_one_cluster_share_its_gpus_and_those_on_two_do_not() {
    let repo = synced_repo();
    repo.write("cluster.json", list([gpu_node("n", 3)])).write("muster.toml", "snapshot = 'cluster.json'");
    assert_eq!(fits(&repo), ["fits", "busy"]);

    repo.write("apps/west.yaml", app("west", "west", |spec| spec["destination"]["name"] = "other".into()));
    assert_eq!((fits(&repo), repo.findings("")), (vec!["unknown".into(); 2], vec!["unknown-cluster".into()]));
    repo.write(
        "muster.toml",
        "snapshot = 'cluster.json'\n[env.a]\napps = ['apps/east.yaml']\n[env.b]\napps = ['apps/west.yaml']",
    );
    assert_eq!(fits(&repo), ["fits", "fits"]);
    assert_eq!(targets(&repo, ""), ["east argocd a", "west argocd b"]);
    assert_eq!(targets(&repo, "--env b"), ["west argocd b"]);
    repo.muster("check --env b").exits(0).says("1 env left out");
}

#[test]
fn a_job_sees_the_objects_of_another_app_on_its_cluster() {
    let repo = synced_repo();
    let limits = json!({ "limits": [{ "type": "Container", "max": { "nvidia.com/gpu": "0" } }] });
    let range = json!({ "apiVersion": "v1", "kind": "LimitRange", "metadata": { "name": "none" }, "spec": limits });
    repo.write("platform/range.json", range.to_string())
        .write("apps/platform.yaml", app("platform", "platform", |_| {}));
    repo.muster("check").exits(1).says("east/job.yaml");
    repo.edit("apps/platform.yaml", "\"gpu\"", "\"other\"").muster("check").exits(0);
}

#[test]
fn the_plugin_knows_of_a_class_that_another_app_brings() {
    let repo = synced_repo();
    let class = |name: &str| json!({ "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": { "name": name }, "value": 1 });
    repo.write("cluster.json", list([gpu_node("n", 8), class("old")]))
        .write("west/class.json", class("new").to_string());
    repo.write("muster.toml", "paths = ['east']\nsnapshot = 'cluster.json'")
        .write("apps/east.yaml", app("east", "east", with_plugin));
    repo.edit("east/job.yaml", "          containers:", "          priorityClassName: new\n          containers:");
    let plugin = || Run::of(muster_command(&repo.path("east"), "argocd").env("ARGOCD_APP_NAME", "east"), "");
    repo.muster("check").exits(0);
    plugin().exits(0);
    repo.remove("west/class.json").muster("check").exits(1);
    plugin().exits(1).says("unknown-priority-class");
}

#[test]
fn an_unlocked_job_has_the_count_that_the_plugin_gives_it_without_seeing_other_apps() {
    let repo = synced_repo();
    let unlocked = json!({ "name": "muster", "parameters": [{ "name": "locked", "string": "false" }] });
    repo.write("apps/east.yaml", app("east", "east", |spec| spec["source"]["plugin"] = unlocked));
    repo.write("east/job.yaml", automatic("east")).write("cluster.json", list([gpu_node("n", 6)]));
    let plan = repo.write("muster.toml", "snapshot = 'cluster.json'").muster("plan --format json").json();
    assert_eq!((&plan["jobs"][0]["sizing"]["size"], &plan["jobs"][0]["origin"]), (&json!(6), &json!("fitted")));
    assert!(fits(&repo).contains(&"busy".into()));
}

#[test]
fn one_job_in_two_apps_clashes_only_if_they_surely_share_a_cluster() {
    let repo = synced_repo();
    repo.write("west/job.yaml", named("east")).muster("check").exits(1).says("`east` and `west` both apply the job");
    for name in ["east", "west"] {
        repo.edit(&format!("apps/{name}.yaml"), "\"gpu\"", "\"in-cluster\"");
    }
    repo.muster("check").exits(0);
}

#[test]
fn a_release_that_flux_does_not_reach_is_named_if_it_asks_for_gpus() {
    let repo = Repo::with_job(&named("a"));
    let spec = json!({ "path": "./live", "prune": true, "sourceRef": { "kind": "GitRepository", "name": "repo" } });
    let sync = json!({ "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": { "name": "all" }, "spec": spec });
    let release =
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: ray}\nspec:\n  values: {gpus: 8}\n";
    repo.write("sync.yaml", sync.to_string()).write("live/.gitkeep", "").write("spare/ray.yaml", release);
    repo.muster("check").says("spare/ray.yaml").says("1 unchecked");
}

#[test]
fn a_plugin_app_is_checked_with_its_own_parameters() {
    let repo = synced_repo();
    repo.write("muster.toml", "paths = ['east', 'west']").write("east/job.yaml", automatic("east"));
    repo.write("apps/east.yaml", app("east", "east", with_plugin));
    assert_eq!(targets(&repo, ""), ["east muster -", "west argocd -"]);
    assert_eq!(repo.findings(""), ["stale-lock"]);
    repo.write(
        "apps/east.yaml",
        app("east", "east", |spec| {
            spec["source"]["plugin"] = json!({ "name": "muster", "parameters": [{ "name": "evn", "string": "a" }] })
        }),
    );
    repo.muster("check").exits(1).says("the plugin would fail").says("apps/east.yaml");
}

#[test]
fn the_app_that_applies_the_output_folder_belongs_to_musters_target() {
    let repo = Repo::new();
    repo.write("jobs/a.yaml", named("a")).write("muster.toml", "paths = ['jobs']\nout = 'rendered'");
    repo.write("app.yaml", app("jobs", "rendered", |_| {})).muster("render").exits(0);
    repo.git("init -q");
    commit(&repo);
    assert_eq!(targets(&repo, ""), [". muster -"]);
    repo.edit("jobs/a.yaml", "train:1", "train:2").muster("plan --base main").exits(0).says("(applied by Argo CD)");
}

#[test]
fn envs_that_share_an_output_folder_are_not_rendered() {
    let repo = Repo::new();
    repo.write("dev/a.yaml", named("a")).write("prod/b.yaml", named("b"));
    repo.write("muster.toml", "out = 'rendered'\n[env.dev]\npaths = ['dev']\n[env.prod]\npaths = ['prod']");
    repo.muster("render --env dev").exits(2).says("also the output folder of [env.prod]");
    assert_eq!(targets(&repo, ""), ["dev muster dev", "prod muster prod"]);
}

fn with_chart(repo: &Repo) -> &Repo {
    let job = named("'{{ .Release.Name }}'").replace("replicas: 2", "replicas: {{ .Values.workers }}");
    repo.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 0.1.0\n")
        .write("chart/values.yaml", "workers: 2\ntag: 1\n")
        .write("chart/templates/job.yaml", job.replace("train:1", "train:{{ .Values.tag }}"))
}

#[test]
#[ignore = "needs helm"]
fn each_makes_a_release_of_every_values_file() {
    let repo = Repo::new();
    with_chart(&repo).write("runs/small.yaml", "workers: 3\n").write("runs/old/large.yaml", "workers: 9\n");
    repo.write("muster.toml", "emit = 'jobs'\nsources = [{ chart = 'chart', each = 'runs/*.yaml' }]").git("init -q");
    commit(&repo);
    assert_eq!(labels(&repo.objects("")), ["TFJob/small"]);
    repo.remove("runs/small.yaml").write("runs/big.yaml", "workers: 8\n");
    assert_eq!(super::changes(&repo), ["remove small", "add big"]);
    repo.edit("muster.toml", "runs/", "rnus/").muster("render").exits(2).says("rnus");
}

#[test]
#[ignore = "needs helm"]
fn a_values_file_that_nothing_uses_is_judged_with_its_chart() {
    let repo = Repo::new();
    with_chart(&repo).write("runs/sft.yaml", "workers: -3\ntag: 2\n").write("runs/model.yaml", "layers: 3\ntag: 2\n");
    assert_eq!(targets(&repo, ""), ["chart nobody -", "chart with runs/sft.yaml nobody -"]);
    repo.muster("check").exits(1).says("runs/sft.yaml:1");
}

#[test]
fn an_app_that_applies_itself_to_a_named_cluster_is_one_target() {
    let repo = synced_repo();
    repo.write("apps/root.yaml", app("root", "apps", |_| {}));
    let mut listed = targets(&repo, "");
    listed.sort();
    assert_eq!(listed, ["east argocd -", "root argocd -", "west argocd -"]);
}

#[test]
fn a_file_that_no_app_applies_is_judged_once_however_many_envs_name_their_apps() {
    let repo = synced_repo();
    repo.write("muster.toml", "[env.a]\napps = ['apps/east.yaml']\n[env.b]\napps = ['apps/west.yaml']");
    repo.write("drafts/job.yaml", named("draft"));
    assert_eq!(targets(&repo, ""), [". muster -", "east argocd a", "west argocd b"]);
}

#[test]
fn a_finding_on_a_shared_line_is_new_only_if_it_is_so_for_one_of_its_objects() {
    let repo = synced_repo();
    let jobs = |names: &[&str]| {
        let item = |name: &&str| {
            format!("- {{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {{name: {name}}}, spec: *shared}}\n")
        };
        let pod = "{spec: {containers: [{name: tensorflow, image: 'train:1', imagePullPolicy: Sometimes}]}}";
        let spec = format!("&shared {{tfReplicaSpecs: {{Worker: {{template: {pod}}}}}}}");
        let items = names.iter().map(item).collect::<String>().replacen("*shared", &spec, 1);
        format!("apiVersion: v1\nkind: List\nitems:\n{items}")
    };
    commit(repo.write("east/job.yaml", jobs(&["a", "b"])));
    repo.muster("check").exits(1).says("Sometimes");
    repo.write("east/job.yaml", jobs(&["b"])).muster("check --base main").exits(0);
    repo.write("east/job.yaml", jobs(&["a", "b", "c"])).muster("check --base main").exits(1).says("Sometimes");
}

#[test]
fn the_jobs_in_config_maps_get_one_note_and_each_file_counts_as_unchecked() {
    let repo = synced_repo();
    for name in ["a", "b", "c"] {
        let data = json!({ "job.yaml": named(name) });
        let map = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {data}\n");
        repo.write(&format!("east/{name}.yaml"), map);
    }
    let report = repo.muster("check --format concise").exits(0).says("here and in 2 more objects");
    assert_eq!(report.stdout.matches("holds a job as text").count(), 1, "{report}");
    assert_eq!(repo.muster("check --format json").json()["summary"]["unchecked"], 3);
}
