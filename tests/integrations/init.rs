//! `init` and `completions`.

use super::job;
use crate::support::{Repo, files_under, muster_in};

const WORKFLOW: &str = ".github/workflows/muster.yml";
const HOOKS: &str = ".pre-commit-config.yaml";

#[test]
fn what_it_writes_has_no_finding_and_renders() {
    let repo = Repo::new();
    insta::assert_snapshot!(repo.muster("init"));
    assert_eq!(files_under(repo.root()), [WORKFLOW, HOOKS, "jobs/.gitkeep", "jobs/example.yaml", "muster.toml"]);
    assert_eq!(repo.findings(""), [""; 0]);
    repo.muster("init --deliver argocd").exits(0).says("wrote muster.toml").says("Run `muster render`");
    assert_eq!(repo.muster("render").exits(0).stderr, "");
    assert_eq!(repo.objects("--emit pods").iter().filter(|object| object["kind"] == "Pod").count(), 3);
    repo.remove("jobs/example.yaml").muster("check").exits(0);
}

#[test]
fn the_settings_in_comments_are_real() {
    let repo = Repo::new();
    repo.muster("init --deliver flux").exits(0);
    for key in ["namespace", "gang"] {
        repo.edit("muster.toml", &format!("# {key} = "), &format!("{key} = "));
    }
    repo.edit("jobs/example.yaml", "# annotations:\n  #", "annotations:\n ")
        .muster("check")
        .exits(1)
        .says("unsized-job");
    repo.edit("muster.toml", "# snapshot = ", "snapshot = ").muster("check").exits(2).says("cluster.json");
}

#[test]
fn without_deliver_it_hides_no_folder_renames_nothing_and_adds_no_sample() {
    let repo = Repo::new();
    repo.write("web/namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: web}\n");
    repo.muster("init").exits(0).says("no job that muster can read");
    assert_eq!(files_under(repo.root()), [WORKFLOW, HOOKS, "muster.toml", "web/namespace.yaml"]);
    repo.write("later/train.yaml", job("train")).muster("check").exits(0).says("Checked 1 job");
    assert_eq!(repo.objects("--emit jobs")[1]["metadata"]["name"], "train");
}

#[test]
fn deliver_covers_claims_too_and_leaves_settings_that_already_deliver() {
    let repo = Repo::new();
    let claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n";
    repo.write("jobs/train.yaml", job("train"))
        .write("storage/data.yaml", claim)
        .write("muster.toml", "[vars]\nA = \"1\"\n");
    repo.muster("init --deliver flux").exits(0).says("muster lock --adopt");
    let settings = repo.read("muster.toml");
    for line in ["paths = [\"jobs\", \"storage\"]", "on-edit = \"auto\"", "out = \"rendered\"", "[vars]\nA = \"1\""] {
        assert!(settings.contains(&format!("\n{line}\n")), "{settings}");
    }
    repo.muster("render").exits(0).says("persistentvolumeclaim-data.yaml");
    repo.muster("init --deliver argocd --emit pods").exits(0).says("kept  muster.toml");
    assert_eq!(repo.read("muster.toml"), settings);
}

#[test]
fn it_suggests_no_render_that_would_fail() {
    let repo = Repo::new();
    let run = repo.write("runs/a.yaml", job("tune")).write("runs/b.yaml", job("tune")).muster("init --deliver argocd");
    assert!(
        !run.exits(0).says("Mend the errors that `muster render` would stop at").stdout.contains("Run `muster render")
    );
}

#[test]
fn it_overwrites_nothing() {
    let repo = Repo::new();
    let names = [WORKFLOW, HOOKS, "muster.toml"];
    for name in &names {
        repo.write(name, "mine");
    }
    repo.muster("init").exits(0).says("kept  muster.toml").says("Add this under `repos`").says("id: muster-check");
    assert_eq!(files_under(repo.root()), names, "a repo with settings gets no sample, which would be deployed");
    assert!(names.iter().all(|name| repo.read(name) == "mine"));
}

#[test]
fn it_writes_through_no_link_and_adds_no_sample_to_real_jobs() {
    let repo = Repo::new();
    repo.write("jobs/train.yaml", job("train"));
    std::os::unix::fs::symlink("absent", repo.path(HOOKS)).unwrap();
    repo.muster("init").exits(0);
    assert_eq!(files_under(repo.root()), [WORKFLOW, "jobs/train.yaml", "muster.toml"]);
}

#[test]
fn in_a_subfolder_the_workflow_and_the_hook_go_to_the_root() {
    let repo = Repo::new();
    repo.write("teams/ml/README.md", "").git("init --quiet");
    let run = muster_in(&repo.path("teams/ml"), "init --action example/muster@v1").exits(0);
    assert!(!run.stdout.contains("OWNER"), "{run}");
    assert!(repo.read(WORKFLOW).contains("- uses: example/muster@v1 "));
    assert!(repo.read(WORKFLOW).ends_with("          working-directory: \"teams/ml\"\n"));
    assert!(repo.read(HOOKS).ends_with("        args: [--config, \"teams/ml/muster.toml\"]\n"));
    repo.muster("check --config teams/ml/muster.toml").exits(0).says("Checked 1 job");

    let again = muster_in(&repo.path("teams/ml/jobs"), "init").exits(0).says("kept  ../muster.toml");
    assert!(!again.stdout.contains("wrote"), "{again}");
}

#[test]
fn completions_know_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        Repo::new().muster(&format!("completions {shell}")).exits(0).says("ssh-key").says("deny-warnings");
    }
}
