//! The files that users copy: `deploy/`, the Action and the workflows.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use super::{configured_repo, path_with};
use crate::delivery::deploy_file;
use crate::support::jobs::named;
use crate::support::{MUSTER, Repo, Run, files_under, find, project};

fn text(path: &str) -> String {
    fs::read_to_string(project(path)).unwrap()
}

fn run(folder: &Repo, program: &str, arguments: &[String]) -> Run {
    Run::of(Command::new(program).current_dir(folder.root()).args(arguments), "")
}

#[test]
fn examples_name_this_version() {
    let version = env!("CARGO_PKG_VERSION");
    assert!(text("deploy/argocd/sidecar-patch.yaml").contains(&format!("/muster:{version}\n")));
    assert!(text("deploy/flux/render.yml").contains(&format!("/muster@v{version} ")));
    assert!(text("deploy/Dockerfile").contains(&format!("FROM rust:{}-", env!("CARGO_PKG_RUST_VERSION"))));
}

#[test]
fn the_page_of_the_action_lists_each_input_and_output() {
    let (action, page) = (text("action.yml"), text("docs/integrations.md"));
    let declarations = action.split("\nruns:").next().unwrap().lines();
    let names: Vec<_> = declarations.filter_map(|line| line.strip_prefix("  ")?.strip_suffix(':')).collect();
    assert!(names.len() > 10);
    for name in names {
        assert!(page.contains(&format!("`{name}`")), "{name} is missing");
    }
}

#[test]
#[ignore = "needs setpriv as root, else unshare"]
fn the_plugin_runs_as_user_999_in_what_argo_cd_gives_it() {
    let objects = deploy_file("deploy/argocd/plugin.yaml");
    let spec = &find(&objects, "ConfigManagementPlugin", "muster")["spec"];
    assert!(spec.get("discover").is_none() && spec.get("version").is_none());
    let (repo, image) = (configured_repo(), Repo::new());
    fs::copy(MUSTER, image.path("muster")).unwrap();
    for folder in [&repo, &image] {
        run(folder, "chmod", &["-R", "a+rX", "."].map(String::from)).exits(0);
    }
    let is_root = repo.root().metadata().unwrap().uid() == 0;
    let as_999 = if is_root { "setpriv --reuid 999 --regid 999 --clear-groups" } else { "unshare --map-user 999" };
    let in_sidecar = |command: &Value| {
        let mut words = as_999.split(' ').chain(command.as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        let mut sidecar = Command::new(words.next().unwrap());
        sidecar.args(words).current_dir(repo.path("jobs")).env_clear().env("PATH", path_with(image.root())).envs([
            ("HOME", "/nonexistent"),
            ("ARGOCD_APP_NAME", "argocd_training"),
            ("ARGOCD_APP_NAMESPACE", "team-a"),
            ("ARGOCD_APP_SOURCE_PATH", "jobs"),
            ("ARGOCD_APP_PARAMETERS", "null"),
            ("KUBE_VERSION", "1.34.3"),
            ("KUBE_API_VERSIONS", "apps/v1,apps/v1/Deployment,v1,v1/Pod"),
        ]);
        Run::of(&mut sidecar, "").exits(0)
    };
    assert_eq!(in_sidecar(&json!(["id", "-u"])).stdout, "999\n");
    assert_eq!(
        in_sidecar(&spec["generate"]["command"]).says("kind: Pod").stdout,
        repo.muster("render -n team-a").stdout
    );
    assert_eq!(in_sidecar(&spec["parameters"]["dynamic"]["command"]).json()[0]["name"], "env");
}

#[test]
#[ignore = "needs kustomize"]
fn the_sidecar_patch_keeps_the_repo_server() {
    let install = Repo::new();
    let server = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: argocd-repo-server}, spec: {template: {spec:
        {containers: [{name: repo-server}], volumes: [{name: var-files}, {name: plugins}]}}}}";
    install
        .write("server.yaml", server)
        .write("patch.yaml", text("deploy/argocd/sidecar-patch.yaml"))
        .write("kustomization.yaml", "resources: [server.yaml]\npatches: [{path: patch.yaml}]");
    let built = run(&install, "kustomize", &["build".into()]).exits(0);
    built.says("name: repo-server").says("name: muster\n").says("runAsUser: 999").says("- name: var-files");
}

#[test]
fn the_flux_workflow_renders_an_ignored_namespace_and_starts_over_when_it_loses_a_race() {
    let [origin, run_of_workflow, rival, bin] = [(); 4].map(|()| Repo::new());
    origin.git("init -q --bare");
    rival.git(&format!("clone -q {} .", origin.root().display()));
    let push = |job: &str| {
        rival.write(&format!("jobs/{job}.yaml"), named(job)).git("add --all");
        rival.git("commit -q -m job");
        rival.git("push -q origin HEAD:main");
    };
    rival.write("muster.toml", "paths = [\"jobs\"]").write(".gitignore", "team-a/");
    push("first");
    run_of_workflow.git(&format!("clone -q {} .", origin.root().display()));
    push("second");

    let workflow = text("deploy/flux/render.yml");
    std::os::unix::fs::symlink(MUSTER, bin.path("muster")).unwrap();
    let mut step = Command::new("bash");
    step.args(["-ec", workflow.split_once("run: |\n").unwrap().1]).current_dir(run_of_workflow.root()).env_clear();
    Run::of(step.env("PATH", path_with(bin.root())).env("GITHUB_REF", "refs/heads/main"), "").exits(0);
    origin.git("ls-tree -r main").says("rendered/team-a/tfjob-first.yaml").says("rendered/team-a/tfjob-second.yaml");
}

#[test]
#[ignore = "needs actionlint, zizmor and shellcheck"]
fn the_action_and_every_workflow_are_lint_free() {
    let repo = Repo::new();
    repo.git("init --quiet");
    repo.muster("init").exits(0);
    let copied = |folder: &str| -> Vec<_> {
        let paths = files_under(&project(folder)).into_iter().map(|file| format!("{folder}/{file}"));
        paths.inspect(|path| _ = repo.write(path, text(path))).collect()
    };
    let scripts = [copied("action"), copied(".github/scripts")].concat();
    copied(".github/workflows");
    repo.write("action.yml", text("action.yml")).write(".github/workflows/render.yml", text("deploy/flux/render.yml"));

    run(&repo, "shellcheck", &scripts).exits(0);
    run(&repo, "actionlint", &[]).exits(0);
    run(&repo, "zizmor", &["--offline", "--strict-collection", "."].map(String::from)).exits(0).says("No findings");
}
