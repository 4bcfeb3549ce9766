//! `render --out`.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::jobs::{TRAIN, named};
use crate::support::{MUSTER, Repo, Run, files_under, muster_command, replaced};

fn rendered() -> Repo {
    let repo = Repo::new();
    repo.write("muster.toml", "paths = [\"jobs\"]\nout = \"out\"")
        .write("jobs/a/a.yaml", named("a"))
        .write("jobs/b.yaml", named("b"));
    repo.muster("render").exits(0);
    repo
}

fn contents(repo: &Repo) -> Vec<(String, String)> {
    files_under(&repo.path("out")).into_iter().map(|name| (repo.read(&format!("out/{name}")), name)).collect()
}

/// Version 1 of the format, which every later release must read.
const INDEX_VERSION_1: &str = "\
# Written by muster. Do not edit: change the source and render again.
# Tree format 1
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - team-a/tfjob-a.yaml # from jobs/a/a.yaml
  - team-a/tfjob-b.yaml # from jobs/b.yaml
";

#[test]
fn only_changed_files_are_touched() {
    let repo = rendered();
    assert_eq!(repo.read("out/kustomization.yaml"), INDEX_VERSION_1);
    let identity = |name: &str| repo.path(name).metadata().map(|file| (file.ino(), file.mtime_nsec())).unwrap();
    repo.write("out/team-a/tfjob-a.yaml", repo.read("out/team-a/tfjob-a.yaml").replace('\n', "\r\n"));
    let before = ["out/team-a/tfjob-a.yaml", "out/team-a/tfjob-b.yaml", "out/kustomization.yaml"].map(identity);
    repo.muster("render --fail-on-change").exits(0).says("nothing changed");
    repo.edit("jobs/b.yaml", "train:1", "train:2")
        .muster("render --fail-on-change")
        .exits(1)
        .says("changed  out/team-a/tfjob-b.yaml");
    let after = ["out/team-a/tfjob-a.yaml", "out/team-a/tfjob-b.yaml", "out/kustomization.yaml"].map(identity);
    assert_eq!([0, 1, 2].map(|at| before[at] == after[at]), [true, false, true]);
}

#[test]
fn stale_files_go_and_nothing_else_does() {
    let repo = rendered();
    repo.write("out/team-a/mine.yaml", "kind: Mine").write("out/README.md", "mine");
    repo.remove("jobs/a/a.yaml").remove("jobs/b.yaml").muster("render").exits(0);
    assert_eq!(files_under(&repo.path("out")), ["README.md", "kustomization.yaml", "team-a/mine.yaml"]);
    assert!(repo.read("out/kustomization.yaml").ends_with("resources: []\n"));
}

#[test]
fn named_paths_remove_only_what_came_from_them() {
    let repo = rendered();
    repo.remove("jobs/b.yaml").write("jobs/a/a.yaml", named("c")).muster("render jobs/a").exits(0);
    assert_eq!(files_under(&repo.path("out")), ["kustomization.yaml", "team-a/tfjob-b.yaml", "team-a/tfjob-c.yaml"]);
    assert!(repo.read("out/kustomization.yaml").contains("tfjob-b.yaml # from jobs/b.yaml"));
    repo.muster("render jobs/a --check").exits(0);
    repo.muster("render --check").exits(1).says("--- out/team-a/tfjob-b.yaml\n+++ /dev/null");
}

#[test]
fn named_paths_neither_overwrite_nor_drop_the_job_of_another_file() {
    let repo = rendered();
    let before = contents(&repo);
    repo.write("jobs/copy.yaml", named("b")).muster("render jobs/copy.yaml").exits(1).says("duplicate-object");
    assert_eq!(contents(&repo), before);
    repo.write("jobs/b.yaml", named("c")).muster("render jobs/b.yaml").exits(0);
    assert!(repo.read("out/kustomization.yaml").contains("team-a/tfjob-b.yaml # from jobs/copy.yaml"));
    repo.muster("render --check").exits(0);
}

#[test]
fn a_read_only_subfolder_changes_nothing() {
    let repo = rendered();
    repo.write("jobs/z.yaml", named("z").replace("team-a", "team-z")).muster("render").exits(0);
    let before = contents(&repo);
    repo.remove("jobs/b.yaml").write("jobs/new.yaml", named("new").replace("team-a", "team-n"));
    repo.edit("jobs/a/a.yaml", "train:1", "train:2").edit("jobs/z.yaml", "train:1", "train:2");
    // Root heeds the mode too once it has lost this capability.
    let heed = if repo.root().metadata().unwrap().uid() == 0 { "setpriv --bounding-set -dac_override" } else { "" };
    let script = format!("chmod 555 out/team-z; {heed} \"$0\" render; code=$?; chmod 755 out/team-z; exit $code");
    Run::of(Command::new("sh").current_dir(repo.root()).args(["-c", &script, MUSTER]), "")
        .exits(2)
        .says("permission denied");
    assert_eq!((contents(&repo), repo.path("out/team-n").exists()), (before, false));
}

#[test]
fn check_and_errors_write_nothing() {
    let repo = rendered();
    let before = contents(&repo);
    repo.edit("jobs/b.yaml", "train:1", "train:2")
        .muster("render --check")
        .exits(1)
        .says("+      image: example.com/train:2");
    repo.write("jobs/c.yaml", "kind: {").muster("render").exits(1);
    assert_eq!(contents(&repo), before);
}

#[test]
fn a_file_or_a_link_in_the_way_is_refused() {
    let repo = Repo::with_job(TRAIN);
    repo.write("one/kustomization.yaml", "resources: []")
        .write("two/team-a/tfjob-train.yaml", "mine: 1")
        .write("three/a", "")
        .write("elsewhere/a", "");
    std::os::unix::fs::symlink("../elsewhere", repo.path("three/team-a")).unwrap();
    let before = files_under(repo.root());
    for folder in ["one", "two", "three"] {
        repo.muster(&format!("render job.yaml --out {folder}")).exits(2).says("muster did not write it");
    }
    assert_eq!(files_under(repo.root()), before);
}

#[test]
fn no_name_leaves_the_folder_or_breaks_the_kustomization() {
    let repo = Repo::new();
    let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: 'system:A #b'}";
    repo.write(
        "a\nb: #.yaml",
        format!("{TRAIN}---\n{role}\n---\napiVersion: v1\nkind: ../../X\nmetadata: {{name: x}}\n"),
    );
    repo.muster("render --out out").exits(0);
    assert_eq!(
        files_under(&repo.path("out")),
        [
            "_cluster/clusterrole.rbac.authorization.k8s.io-system%3a%41%20%23b.yaml",
            "default/%2e.%2f..%2fx-x.yaml",
            "kustomization.yaml",
            "team-a/tfjob-train.yaml"
        ]
    );
    assert_eq!(repo.read("out/kustomization.yaml").lines().count(), 8);
}

#[test]
fn a_full_disk_changes_nothing() {
    let repo = rendered();
    let before = contents(&repo);
    repo.edit("jobs/a/a.yaml", "train:1", "train:2").edit("jobs/b.yaml", "replicas: 2", "replicas: 200");
    // Past the file size limit, a write fails as it does on a full disk.
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$0\" render", MUSTER]).current_dir(repo.root());
    Run::of(&mut limited, "").exits(2).says("cannot write out/team-a/tfjob-b.yaml");
    assert_eq!(contents(&repo), before);
}

#[test]
fn a_killed_run_leaves_the_old_folder_the_new_one_or_one_that_does_not_build() {
    let repo = rendered();
    let jobs = |tag: &str| {
        (0..150).map(|at| replaced(&named(&format!("j{at}")), "train:1", tag)).collect::<Vec<_>>().join("---\n")
    };
    repo.write("jobs/many.yaml", jobs("old")).muster("render").exits(0);
    repo.write("jobs/many.yaml", jobs("new"));
    let mut child = muster_command(repo.root(), "render").stdout(std::process::Stdio::null()).spawn().unwrap();
    let is_barred = || repo.read("out/kustomization.yaml").contains("render-was-interrupted");
    while !is_barred() && child.try_wait().unwrap().is_none() {}
    let _ = child.kill();
    child.wait().unwrap();
    let updated = contents(&repo)
        .iter()
        .filter(|(text, name)| name.ends_with(".yaml") && text.contains("example.com/new"))
        .count();
    assert!(is_barred() || updated == 150);
    if is_barred() {
        repo.muster("render jobs/b.yaml").exits(2).says("was interrupted");
    }
    repo.muster("render").exits(0);
    repo.muster("render --check").exits(0);
    assert_eq!(files_under(&repo.path("out")).len(), 153);
}

#[test]
fn runs_at_the_same_time_lose_nothing() {
    let repo = rendered();
    let names: Vec<_> = (0..6).map(|at| format!("jobs/c{at}.yaml")).collect();
    for name in &names {
        repo.write(name, named(&name[5..7]));
    }
    let start = |name| {
        muster_command(repo.root(), &format!("render {name}")).stdout(std::process::Stdio::null()).spawn().unwrap()
    };
    let children: Vec<_> = names.iter().map(start).collect();
    children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    repo.muster("render --check").exits(0);
}

#[test]
#[ignore = "needs kustomize and flux"]
fn kustomize_and_flux_build_the_folder_and_leave_scripts_alone() {
    let repo = Repo::copy_of("fixtures/kinds");
    repo.write("script.yaml", format!("{TRAIN}              args: [sh, -c, 'echo ${{RANK}} $$']\n"));
    let scratch = Repo::new();
    let spec =
        "{interval: 1m, prune: true, sourceRef: {kind: GitRepository, name: a}, postBuild: {substitute: {other: x}}}";
    scratch.write("sync.yaml", format!("apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: jobs, namespace: flux-system}}\nspec: {spec}"));
    let build = |repo: &Repo| {
        let flux = format!(
            "flux build kustomization jobs --path out --dry-run --kustomization-file {}",
            scratch.path("sync.yaml").display()
        );
        ["kustomize build out", &flux].map(|line| {
            let mut words = line.split(' ');
            Run::of(
                Command::new(words.next().unwrap())
                    .args(words)
                    .current_dir(repo.root())
                    .env("KUBECONFIG", scratch.path("none")),
                "",
            )
        })
    };
    let count = repo.objects(super::ALL_KINDS).len();
    repo.muster(&format!("render --out out {}", super::ALL_KINDS)).exits(0);
    for built in build(&repo) {
        assert_eq!(
            built.exits(0).says("echo ${RANK} $$").stdout.lines().filter(|line| line.starts_with("kind: ")).count(),
            count
        );
    }
    let empty = rendered();
    empty.remove("jobs/a/a.yaml").remove("jobs/b.yaml").muster("render").exits(0);
    build(&empty).into_iter().for_each(|built| assert_eq!(built.exits(0).stdout.trim(), ""));
    empty.edit("out/kustomization.yaml", "[]", "[render-was-interrupted-so-run-it-again.yaml]");
    assert!(build(&empty).iter().all(|built| built.code != 0));
}

#[test]
fn a_check_for_drift_covers_every_env_with_a_folder() {
    let repo = Repo::new();
    repo.write("jobs/a.yaml", TRAIN)
        .write("muster.toml", "paths = ['jobs']\n[env.a]\nout = 'a'\n[env.b]\nout = 'b'\n[env.c]");
    repo.muster("render --env a").exits(0);
    repo.muster("render --check --env a").exits(0);
    repo.muster("render --check").exits(1).says("b is out of date");
    repo.muster("render --fail-on-change").exits(1);
    repo.muster("render --check").exits(0);
}
