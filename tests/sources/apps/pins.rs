//! Apps that are pinned to a tag, of which muster copies only what they read.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{JOB, URL, application, platform};
use crate::delivery::committed;
use crate::support::{Repo, Run, muster_command};

/// Tags the repo, makes the edit, tags it again, and plans a merge that moves `app.yaml` from the one tag to the other.
/// Also returns how many of the `.py` files, which no app reads, were copied.
fn move_pin(repo: &Repo, edit: impl FnOnce(&Repo) -> &Repo) -> (Run, usize) {
    (0..400).for_each(|at| _ = repo.write(&format!("src/{at}.py"), ""));
    committed(repo).git("tag v1.0");
    committed(edit(repo)).git("tag v1.1");
    repo.edit("app.yaml", "v1.0", "v1.1");

    // This stands for Git, and notes the files that it is asked to write.
    let (tools, path) = (Repo::new(), std::env::var("PATH").unwrap());
    let script = format!(
        "#!/bin/sh\nPATH='{path}'\ncase $* in *checkout-index*) tee -a '{}' | git \"$@\" ;; *) exec git \"$@\" ;; esac\n",
        tools.path("written").display()
    );
    fs::set_permissions(tools.write("git", script).path("git"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = muster_command(repo.root(), "plan --base main");
    let scratch = Repo::new();
    command.env("PATH", format!("{}:{path}", tools.root().display())).env("TMPDIR", scratch.root());
    let run = Run::of(&mut command, "");
    assert_eq!(scratch.root().read_dir().unwrap().count(), 0);
    // The base itself has them all, since it has an app.
    (run, tools.read("written").matches(".py").count() - 400)
}

fn pinned(source: &str) -> String {
    application("a", &format!("targetRevision: v1.0\n{source}"))
}

fn more_workers(repo: &Repo) -> &Repo {
    repo.edit("base/job.yaml", "replicas: 3", "replicas: 5")
}

#[test]
fn a_pin_is_copied_as_far_as_its_kustomizations_reach() {
    let repo = platform();
    repo.write("base/job.yaml", JOB).write("base/kustomization.yaml", "resources: [job.yaml]");
    repo.write("my team/kustomization.yaml", "resources: [../base]");
    repo.write("prod/kustomization.yaml", "resources: [../my team]");
    let (run, copied) = move_pin(repo.write("app.yaml", pinned("path: prod")), more_workers);
    run.says("3 → 5");
    assert_eq!(copied, 0);
}

#[test]
fn a_link_at_a_pin_is_followed() {
    let repo = platform();
    repo.write("base/job.yaml", JOB).write("jobs/.gitkeep", "").write("app.yaml", pinned("path: jobs"));
    symlink("../base/job.yaml", repo.path("jobs/job.yaml")).unwrap();
    move_pin(&repo, more_workers).0.says("3 → 5");
}

#[test]
fn flux_heeds_the_ignore_file_of_its_pin() {
    let repo = platform();
    let app = format!(
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {{name: repo, namespace: ml}}\n\
         spec: {{url: '{URL}', interval: 1m, ref: {{tag: v1.0}}}}\n---\n\
         apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: a, namespace: ml}}\n\
         spec: {{path: base, prune: true, interval: 1m, sourceRef: {{kind: GitRepository, name: repo}}}}\n"
    );
    let job = JOB.replace("name: train", "name: train\n  namespace: ml");
    repo.write("base/job.yaml", &job).write("base/old.yaml", job.replace("name: train", "name: old"));
    let (run, copied) = move_pin(repo.write("app.yaml", app), |repo| repo.write(".sourceignore", "old.yaml"));
    run.says("removes 1 job");
    assert_eq!(copied, 0);
}

#[test]
#[ignore = "needs kustomize"]
fn a_pin_has_the_components_of_its_app_and_the_files_of_a_plugin() {
    let repo = platform();
    let patch = "- {op: replace, path: /spec/tfReplicaSpecs/Worker/replicas, value: 3}";
    let plugin = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, target: {kind: TFJob}, path: ../patch.yaml}";
    repo.write("base/job.yaml", JOB).write("base/kustomization.yaml", "resources: [job.yaml]");
    repo.write("size/kustomization.yaml", "{kind: Component, transformers: [../plugins/all/size.yaml]}");
    repo.write("plugins/all/size.yaml", plugin).write("patch.yaml", patch);
    repo.write("argocd.yaml", "# kustomize.buildOptions: --load-restrictor LoadRestrictionsNone");
    repo.write("app.yaml", pinned("path: base\nkustomize: {components: [../size], ignoreMissingComponents: true}"));
    let (run, copied) = move_pin(&repo, |repo| repo.edit("patch.yaml", "3", "5"));
    run.says("3 → 5");
    assert_eq!(copied, 0);
}

#[test]
#[ignore = "needs helm"]
fn a_pin_has_the_dependencies_of_a_chart_and_the_values_that_a_pattern_matches() {
    let repo = platform();
    let dependency = "{name: train, version: 1.0.0, repository: 'file://../train'}";
    repo.write(
        "outer/Chart.yaml",
        format!("{{apiVersion: v2, name: outer, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    repo.write(
        "app.yaml",
        pinned("path: outer\nhelm: {valueFiles: ['/values/*.yaml'], ignoreMissingValueFiles: true}"),
    );
    let (run, copied) = move_pin(&repo, |repo| repo.write("values/a.yaml", "train: {workers: 5}"));
    run.says("3 → 5");
    assert_eq!(copied, 0);
}

#[test]
#[ignore = "needs kustomize"]
fn a_complaint_about_a_pin_names_no_scratch_folder() {
    let repo = platform();
    repo.write("base/job.yaml", JOB).write("base/kustomization.yaml", "resources: [job.yaml]");
    let (run, _) = move_pin(repo.write("app.yaml", pinned("path: base")), |repo| {
        repo.write("base/twin.yaml", JOB).edit("base/kustomization.yaml", "job.yaml", "job.yaml, twin.yaml")
    });
    assert!(!run.says("`kustomize build base` shows").to_string().contains("/files"));
}

#[test]
fn a_submodule_that_git_lacks_at_a_pin_does_not_pass_for_an_empty_folder() {
    let repo = platform();
    committed(repo.write("app.yaml", pinned("path: team")));
    for (tag, digit) in [("v1.0", "1"), ("v1.1", "2")] {
        repo.git(&format!("update-index --add --cacheinfo 160000,{},team", digit.repeat(40)));
        repo.git("commit -q -m team");
        repo.git(&format!("tag {tag}"));
    }
    repo.git("rm -q --cached team");
    committed(repo.write("team/job.yaml", JOB)).edit("app.yaml", "v1.0", "v1.1");
    repo.muster("plan --base main").says("This merge edits app.yaml, which could not be checked");
}
