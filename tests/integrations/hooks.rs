//! The hooks, run by pre-commit itself.

use std::fs;
use std::process::Command;

use super::{bad_job, commit, configured_repo, job, path_with_muster};
use crate::support::{Repo, Run, project};

/// A repo that offers muster's hooks, and a cache for pre-commit.
struct Hooks {
    source: Repo,
    cache: Repo,
}

impl Hooks {
    fn with(files: impl IntoIterator<Item = String>) -> Self {
        let source = Repo::new();
        for file in files.into_iter().chain([".pre-commit-hooks.yaml".into()]) {
            source.write(&file, fs::read(project(&file)).unwrap());
        }
        commit(&source);
        Self { source, cache: Repo::new() }
    }

    /// Stages everything, and runs pre-commit as a commit would.
    fn pre_commit(&self, repo: &Repo, arguments: &[&str]) -> Run {
        repo.git("add --all");
        let mut command = Command::new("pre-commit");
        command.current_dir(repo.root()).args(arguments).env("PRE_COMMIT_HOME", self.cache.root());
        Run::of(command.env("PATH", path_with_muster()), "")
    }

    fn try_hook(&self, repo: &Repo, id: &str) -> Run {
        self.pre_commit(repo, &["try-repo", self.source.root().to_str().unwrap(), id])
    }
}

#[test]
#[ignore = "needs pre-commit"]
fn check_blocks_a_bad_job_and_passes_a_good_one_or_none() {
    let (hooks, repo) = (Hooks::with([]), Repo::new());
    commit(&repo);
    hooks.try_hook(repo.write("README.md", "Jobs\n"), "muster-check-system").exits(0).says("Passed");
    hooks.try_hook(repo.write("train.yaml", job("train")), "muster-check-system").exits(0).says("Passed");
    hooks.try_hook(repo.write("train.yaml", bad_job("train")), "muster-check-system").exits(1).says("train.yaml:8:7");
}

#[test]
#[ignore = "needs pre-commit"]
fn render_notices_new_files_and_deleted_jobs() {
    let (hooks, repo) = (Hooks::with([]), configured_repo());
    commit(repo.write("muster.toml", "paths = [\"jobs\"]\nout = \"rendered\"\n"));
    let render = || hooks.try_hook(&repo, "muster-render-system");
    render().exits(1);
    render().exits(0);
    assert!(repo.read("rendered/kustomization.yaml").contains("train"));

    commit(&repo);
    repo.write("README.md", "Jobs\n");
    render().exits(0).says("Passed");

    commit(&repo);
    repo.remove("jobs/train.yaml");
    render().exits(1);
    assert!(repo.read("rendered/kustomization.yaml").contains("resources: []"));
    render().exits(0);
}

#[test]
#[ignore = "needs pre-commit"]
fn the_hook_that_init_writes_works() {
    let (hooks, repo) = (Hooks::with([]), Repo::new());
    commit(&repo);
    repo.muster("init").exits(0);
    hooks.pre_commit(&repo, &["run"]).exits(0).says("Passed");
    hooks.pre_commit(repo.write("jobs/typo.yaml", bad_job("typo")), &["run"]).exits(1).says("unknown-field");
}

#[test]
#[ignore = "needs pre-commit, and makes a release build"]
fn the_hook_builds_from_source() {
    let tracked = Run::of(Command::new("git").current_dir(project(".")).args(["ls-files", "-z"]), "").exits(0).stdout;
    let (hooks, repo) = (Hooks::with(tracked.split_terminator('\0').map(String::from)), configured_repo());
    // `try-repo` would build anew for each run.
    let (source, revision) = (hooks.source.root().display(), commit(&hooks.source));
    let config = format!("repos: [{{repo: '{source}', rev: '{revision}', hooks: [{{id: muster-check}}]}}]\n");
    commit(repo.write(".pre-commit-config.yaml", config));
    hooks.pre_commit(&repo, &["run"]).exits(0).says("Installing environment").says("Passed");
    hooks.pre_commit(repo.write("jobs/typo.yaml", bad_job("typo")), &["run"]).exits(1).says("jobs/typo.yaml:8:7");
}
