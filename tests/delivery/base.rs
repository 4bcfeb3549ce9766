//! What `--base` takes the base to be: its settings, its files, and its faults.

use super::committed;
use crate::support::jobs::TRAIN;
use crate::support::{Repo, muster_in, replaced};

const NEW_IMAGE: &str = r#""example.com/train:1" → "example.com/train:2""#;

fn job_with_variable() -> String {
    replaced(TRAIN, "train:1", "train:${TAG:-0}")
}

#[test]
fn each_side_has_the_settings_that_are_nearest_there() {
    let (top, near) = (Some("muster.toml"), Some("jobs/muster.toml"));
    for (before, after, images) in [
        (top, None, ["1", "0"]),
        (near, None, ["1", "0"]),
        (None, top, ["0", "2"]),
        (top, near, ["1", "2"]),
        (near, top, ["1", "2"]),
    ] {
        let repo = Repo::new();
        repo.write("jobs/job.yaml", job_with_variable());
        if let Some(file) = before {
            repo.write(file, "vars.TAG = 1");
        }
        committed(&repo);
        if let Some(file) = before {
            repo.remove(file);
        }
        if let Some(file) = after {
            repo.write(file, "vars.TAG = 2");
        }
        let [old, new] = images.map(|tag| format!("\"example.com/train:{tag}\""));
        muster_in(&repo.path("jobs"), "plan --base main").says("restarts 1 job.").says(&format!("{old} → {new}"));
    }
}

#[test]
fn settings_from_outside_git_do_not_lead_the_base_into_the_work_tree() {
    let (repo, outside) = (Repo::new(), Repo::new());
    committed(repo.write("jobs/job.yaml", TRAIN).write(".gitignore", "muster.toml"));
    repo.edit("jobs/job.yaml", "train:1", "train:2");
    outside.write("muster.toml", format!("paths = ['{}']", repo.path("jobs").display()));
    repo.muster(&format!("plan --base main --config {}", outside.path("muster.toml").display())).says(NEW_IMAGE);
    repo.write("muster.toml", "paths = ['jobs']").muster("plan --base main").says(NEW_IMAGE);
}

#[test]
#[cfg(unix)]
fn settings_behind_an_ignored_link_are_those_of_each_side() {
    let (repo, outside) = (Repo::with_job(&job_with_variable()), Repo::new());
    let settings = "paths = ['job.yaml']\nvars.TAG = 1";
    committed(repo.write(".gitignore", "muster.toml").write("settings/prod.toml", settings));
    std::os::unix::fs::symlink("settings/prod.toml", repo.path("muster.toml")).unwrap();
    repo.muster("plan --base main").exits(0).says("changes no job");
    repo.edit("settings/prod.toml", "TAG = 1", "TAG = 2").muster("plan --base main").says(NEW_IMAGE);

    outside.write("prod.toml", settings);
    std::os::unix::fs::symlink(outside.path("prod.toml"), repo.remove("muster.toml").path("muster.toml")).unwrap();
    repo.muster("plan --base main").exits(0).says("changes no job");
}

#[test]
fn a_folder_above_the_repo_is_not_compared_with_itself() {
    let above = Repo::new();
    above.write("repo/job.yaml", TRAIN);
    for command in ["init -q", "add -A", "commit -qm base"] {
        above.git(&format!("-C repo {command}"));
    }
    above.edit("repo/job.yaml", "train:1", "train:2");
    muster_in(&above.path("repo"), "plan --base main ..").exits(1).says("holds the whole repo");
}

#[test]
fn a_file_of_a_flag_serves_both_sides_only_if_git_ignores_it() {
    let repo = Repo::with_job(&job_with_variable());
    committed(repo.write(".gitignore", "x.vars")).write("x.vars", "TAG=1").write("new.vars", "TAG=1");
    repo.muster("plan --base main --var-file x.vars").exits(0).says("changes no job");
    repo.muster("plan --base main --var-file new.vars").says("restarts 1 job");
}

#[test]
fn a_file_of_variables_that_the_merge_adds_is_not_lent_to_the_base() {
    let repo = Repo::with_job(&job_with_variable());
    committed(repo.write(".gitignore", "muster.toml")).write("muster.toml", "var-files = ['x.vars']");
    repo.write("x.vars", "TAG=1").muster("plan --base main").exits(0).says("changes no job");
    repo.git("add x.vars");
    repo.muster("plan --base main").says("restarts 1 job");
}

#[test]
#[cfg(unix)]
fn variables_behind_an_ignored_link_are_those_of_each_side() {
    let repo = Repo::with_job(&job_with_variable());
    repo.write(".gitignore", ".env").write("muster.toml", "var-files = ['.env']");
    committed(repo.write("prod.vars", "TAG=1"));
    std::os::unix::fs::symlink("prod.vars", repo.path(".env")).unwrap();
    repo.muster("plan --base main").exits(0).says("changes no job");
    repo.write("prod.vars", "TAG=2").muster("plan --base main").says(NEW_IMAGE);
}

#[test]
fn crds_that_git_ignores_serve_both_sides() {
    let repo = Repo::with_job(TRAIN);
    committed(repo.write(".gitignore", "crds/").write("muster.toml", "crds = ['crds']"));
    let crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: as.example.com}\n\
        spec: {group: example.com, scope: Namespaced, names: {kind: A, plural: as}, \
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}\n";
    repo.write("crds/a.yaml", crd);
    repo.edit("job.yaml", "train:1", "train:2").muster("plan --base main").exits(0).says(NEW_IMAGE);
}

#[test]
fn a_base_that_cannot_be_judged_says_why_and_can_be_allowed() {
    for (settings, file, cause) in [
        ("", "muster.lock", "at main: muster.lock:1:5"),
        ("", "muster.toml", "at main: muster.toml:1:5"),
        ("crds = ['gone']", "notes", "at main: cannot read gone:"),
        ("policies = ['gone']", "notes", "at main: cannot read gone:"),
        ("var-files = ['x.vars']", "x.vars", "at main: x.vars:1:"),
    ] {
        let repo = Repo::with_job(TRAIN);
        committed(repo.write("muster.toml", settings).write(file, "junk\n")).remove(file).write("muster.toml", "");
        repo.muster("plan --base main").exits(1).says("base-not-built").says(cause);
        repo.muster("plan --base main --allow base-not-built").exits(0).says("may change any job").says(cause);
        repo.muster("plan --base main --format markdown").says("may change any job");
        assert!(repo.muster("plan --base main --format json").json()["base"]["failure"].is_string());
        repo.write("broken.yaml", "kind: {").muster("check --base main").exits(1).says("broken.yaml").says(cause);
    }
}

#[test]
fn a_large_file_is_copied_if_another_names_it() {
    let repo = Repo::with_job(&job_with_variable());
    let variables = |tag: u8| format!("# {}\nTAG={tag}\n", "x".repeat(100_000));
    committed(repo.write("muster.toml", "var-files = ['my vars.bin']").write("my vars.bin", variables(1)));
    repo.write("my vars.bin", variables(2)).muster("plan --base main").says(NEW_IMAGE);
}

#[test]
fn a_partial_clone_fetches_no_large_file_that_nothing_names() {
    let repo = Repo::with_job(TRAIN);
    for byte in [1, 2] {
        committed(repo.write("model.pt", vec![byte; 100_000]));
    }
    repo.git("config uploadpack.allowFilter true");
    repo.git(&format!("clone -q --filter=blob:none file://{} clone", repo.root().display()));
    muster_in(&repo.path("clone"), "plan --base HEAD~1").says("changes no job");
    assert_eq!(repo.git("-C clone rev-list --objects --missing=print HEAD").stdout.matches('?').count(), 1);
}

#[test]
#[ignore = "needs kustomize"]
fn a_base_has_a_patch_however_it_is_named() {
    let plugin = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: ../p/x.patch\n";
    for (patch, field) in
        [("my p/x.patch", "patches: [{path: ../my p/x.patch}]"), ("p/x.patch", "transformers: [plugin.yaml]")]
    {
        let repo = Repo::new();
        repo.write("k/job.yaml", TRAIN).write("k/plugin.yaml", plugin).write(patch, TRAIN);
        repo.write("k/kustomization.yaml", format!("resources: [job.yaml]\n{field}\n"));
        committed(repo.write("muster.toml", "sources = [{ kustomize = 'k' }]"));
        repo.muster("plan --base main").exits(0).says("changes no job");
        repo.edit(patch, "train:1", "train:2").muster("plan --base main").says(NEW_IMAGE);
    }
}

#[test]
#[cfg(unix)]
fn a_link_leads_to_the_version_of_each_side_however_it_is_written() {
    use std::os::unix::fs::symlink;
    for way in 0..3 {
        let (repo, outside) = (Repo::with_job(&job_with_variable()), Repo::new());
        symlink(repo.root(), outside.path("alias")).unwrap();
        let out_and_in = std::path::Path::new("..").join(repo.root().file_name().unwrap());
        let top = [repo.root().into(), outside.path("alias"), out_and_in];
        symlink(top[way].join("prod.vars"), repo.path("x.vars")).unwrap();
        committed(repo.write("muster.toml", "var-files = ['x.vars']").write("prod.vars", "TAG=1"));
        repo.muster("plan --base main").exits(0).says("changes no job");
        repo.write("prod.vars", "TAG=2").muster("plan --base main").says(NEW_IMAGE);
    }
}

#[test]
#[cfg(unix)]
fn a_link_out_of_the_repo_leads_to_the_same_file_on_both_sides() {
    let above = Repo::new();
    above.write("repo/job.yaml", job_with_variable()).write("repo/muster.toml", "var-files = ['x.vars']");
    std::os::unix::fs::symlink("../site.vars", above.write("site.vars", "TAG=1").path("repo/x.vars")).unwrap();
    for command in ["init -q", "add -A", "commit -qm base"] {
        above.git(&format!("-C repo {command}"));
    }
    muster_in(&above.path("repo"), "plan --base main").exits(0).says("changes no job");
}

#[test]
#[cfg(unix)]
fn a_filter_that_fails_stops_only_a_merge_that_edits_its_file() {
    let repo = Repo::with_job(TRAIN);
    committed(repo.write(".gitattributes", "*.txt filter=locked").write("notes/key.txt", "1"));
    for setting in ["clean cat", "smudge false", "required true"] {
        repo.git(&format!("config filter.locked.{setting}"));
    }
    repo.muster("plan --base main").exits(0).says("changes no job");
    repo.edit("job.yaml", "train:1", "train:2").muster("plan --base main").exits(0).says(NEW_IMAGE);
    repo.write("notes/key.txt", "22").muster("plan --base main").exits(2).says("each filter in .gitattributes");
}

#[test]
#[ignore = "needs helm"]
fn values_that_git_ignores_serve_both_sides() {
    for settings in ["sources = [{ chart = 'c', values = ['site.yaml'] }]", "chart-values.c = ['site.yaml']"] {
        let repo = Repo::new();
        repo.write("c/Chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0\n").write("site.yaml", "tag: 1");
        repo.write("c/templates/job.yaml", replaced(TRAIN, "train:1", "train:{{ required \"a tag\" .Values.tag }}"));
        committed(repo.write(".gitignore", "site.yaml").write("muster.toml", settings));
        repo.muster("plan --base main").exits(0).says("changes no job");
        repo.edit("c/templates/job.yaml", "{{ required \"a tag\" .Values.tag }}", "2");
        repo.muster("plan --base main").exits(0).says(NEW_IMAGE);
    }
}

#[test]
#[cfg(unix)]
fn a_tracked_link_to_an_ignored_file_serves_both_sides() {
    let repo = Repo::with_job(&job_with_variable());
    std::os::unix::fs::symlink(".env", repo.write(".env", "TAG=1").path("x.vars")).unwrap();
    committed(repo.write(".gitignore", ".env").write("muster.toml", "var-files = ['x.vars']"));
    repo.muster("plan --base main").exits(0).says("changes no job");
}
