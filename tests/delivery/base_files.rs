//! What the copy of the base has behind links and filters, in submodules and in a linked work tree.
#![cfg(unix)]

use std::os::unix::fs::symlink;

use super::committed;
use crate::support::jobs::{TRAIN, named};
use crate::support::{Repo, muster_in, replaced};

const NEW_IMAGE: &str = r#""example.com/train:1" → "example.com/train:2""#;

/// The tag of its job's image is the variable `TAG`, or else 1.
fn repo_with_variable() -> Repo {
    Repo::with_job(&replaced(TRAIN, "train:1", "train:${TAG:-1}"))
}

#[test]
fn a_link_that_the_merge_turns_leads_to_the_old_file_at_the_base() {
    for (settings, flag) in [("var-files = ['x.vars']", ""), ("", "--var-file x.vars")] {
        for target in ["new.env", "new.vars"] {
            let repo = repo_with_variable();
            symlink("old.env", repo.write("old.env", "TAG=0").write(target, "TAG=2").path("x.vars")).unwrap();
            committed(repo.write(".gitignore", "*.env").write("muster.toml", settings));
            symlink(target, repo.remove("x.vars").path("x.vars")).unwrap();
            repo.muster(&format!("plan --base main {flag}")).says(&NEW_IMAGE.replace(":1", ":0"));
        }
    }
}

#[test]
fn the_base_lacks_a_link_that_the_merge_adds() {
    let repo = repo_with_variable();
    symlink("prod.vars", committed(repo.write("prod.vars", "TAG=2")).path("x.vars")).unwrap();
    repo.git("add x.vars");
    repo.muster("plan --base main --var-file x.vars").says(NEW_IMAGE);
}

#[test]
fn a_way_out_of_the_repo_and_back_leads_to_the_version_of_each_side() {
    let (repo, outside) = (repo_with_variable(), Repo::new());
    symlink(outside.root(), repo.path("shared")).unwrap();
    symlink(repo.write("prod.vars", "TAG=1").path("prod.vars"), outside.path("x.vars")).unwrap();
    committed(repo.write("muster.toml", "var-files = ['shared/x.vars']"));
    repo.write("prod.vars", "TAG=2").muster("plan --base main").says(NEW_IMAGE);
}

#[test]
fn a_submodule_tells_which_of_its_files_are_ignored_and_which_are_tracked() {
    let (repo, library) = (repo_with_variable(), Repo::new());
    committed(library.write(".gitignore", "*.env"));
    committed(&repo).git(&format!("-c protocol.file.allow=always submodule -q add {} sub", library.root().display()));
    committed(repo.write("muster.toml", "var-files = ['sub/x.vars']"));
    repo.write("sub/x.vars", "TAG=2").git("-C sub add x.vars");
    repo.muster("plan --base main").says(NEW_IMAGE);
    repo.write("sub/x.env", "TAG=3").muster("plan --base main --var-file sub/x.env").says("changes no job");
}

#[test]
fn no_archive_is_lent_through_a_link_out_of_the_copy() {
    let (repo, outside) = (Repo::with_job(TRAIN), Repo::new());
    repo.write("c/Chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0\n")
        .write("muster.toml", "paths = ['job.yaml']");
    symlink(outside.root(), repo.path("c/charts")).unwrap();
    committed(&repo).remove("c/charts").write("c/charts/lib-1.0.0.tgz", "").muster("plan --base main");
    assert!(!outside.path("lib-1.0.0.tgz").exists());
}

#[test]
fn a_filter_that_fails_minds_no_touched_file_and_hides_no_edit() {
    let repo = Repo::with_job(TRAIN);
    committed(repo.write(".gitattributes", "*.txt filter=locked").write("key.txt", "1"));
    for setting in ["clean cat", "smudge false", "required true"] {
        repo.git(&format!("config filter.locked.{setting}"));
    }
    std::fs::File::open(repo.path("key.txt")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    repo.muster("plan --base main").exits(0).says("changes no job");
    repo.git("update-index --assume-unchanged job.yaml");
    repo.edit("job.yaml", "train:1", "train:2").muster("plan --base main").exits(0).says(NEW_IMAGE);
}

#[test]
fn a_linked_work_tree_has_the_lfs_objects_of_the_main_one() {
    let (repo, id) = (repo_with_variable(), "ab".repeat(32));
    repo.write("x.vars", format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize 5\n"));
    committed(repo.write("muster.toml", "var-files = ['x.vars']")).git("worktree add -q linked");
    repo.write(&format!(".git/lfs/objects/ab/ab/{id}"), "TAG=1").write("linked/x.vars", "TAG=2");
    muster_in(&repo.path("linked"), "plan --base main").exits(0).says(NEW_IMAGE);
}

#[test]
fn a_filter_that_is_not_installed_minds_no_file_that_is_new_or_left_out() {
    let repo = Repo::with_job(TRAIN);
    committed(repo.write(".gitattributes", "keys/* filter=locked").write("keys/key.yaml", "a: 1"));
    // Git reads a file again that is newer than its index.
    std::fs::File::open(repo.path(".git/index"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1))
        .unwrap();
    for setting in ["clean false", "smudge false", "required true"] {
        repo.git(&format!("config filter.locked.{setting}"));
    }
    repo.muster("plan --base main").exits(0).says("changes no job");
    repo.git("-c filter.locked.required=false sparse-checkout set other");
    assert!(!repo.path("keys/key.yaml").exists());
    repo.muster("plan --base main").exits(0).says("changes no job");
}

#[test]
fn a_file_that_is_not_checked_out_is_edited_only_if_git_says_so() {
    let repo = Repo::with_job(TRAIN);
    committed(repo.write("other/job.yaml", replaced(TRAIN, "name: train", "name: other"))).git("checkout -qb next");
    committed(repo.edit("other/job.yaml", "train:1", "train:2")).git("sparse-checkout set none");
    repo.muster("plan --base HEAD").says("changes no job");
    repo.muster("plan --base main").says("This merge edits other/job.yaml,");
}

#[test]
fn a_walk_out_of_the_repo_and_back_meets_the_jobs_of_each_side() {
    let (repo, outside) = (Repo::new(), Repo::new());
    repo.write("real/job.yaml", TRAIN).write("more/a.yaml", named("a")).write("more/b.yaml", named("b"));
    symlink(outside.root(), repo.path("jobs")).unwrap();
    symlink(repo.path("real/job.yaml"), outside.path("job.yaml")).unwrap();
    symlink(repo.path("more"), outside.path("more")).unwrap();
    committed(repo.write("muster.toml", "paths = ['jobs']")).muster("plan --base main").says("changes no job");
    repo.remove("more/b.yaml").muster("plan --base main").says("removes 1 job");
    repo.edit("real/job.yaml", "train:1", "train:2").muster("plan --base main").says(NEW_IMAGE);
}

#[test]
fn a_run_from_a_folder_that_the_merge_adds_has_the_rest_of_the_base() {
    let repo = Repo::new();
    committed(repo.write("old/a.yaml", named("a")).write("old/b.yaml", named("b")));
    let plan =
        |paths| muster_in(&repo.write("new/c.yaml", named("c")).path("new"), &format!("plan --base main {paths}"));
    plan("").says("adds 1 job");
    plan("../old").says("changes no job");
    repo.remove("old/b.yaml");
    plan("../old").says("removes 1 job");
}

#[test]
fn a_stand_in_is_no_edit_and_is_not_shown() {
    let repo = Repo::with_job(&replaced(TRAIN, "example.com/train:1", "${REGISTRY}/train:1"));
    committed(&repo).write("muster.toml", "version = 2\nplaceholders = 'unknown'");
    repo.muster("plan --base main").says("changes no job");
    let plan = repo.edit("job.yaml", "train:1", "train:2").muster("plan --base main");
    plan.says(&NEW_IMAGE.replace("example.com", "${REGISTRY}"));
}

#[test]
fn a_submodule_that_cannot_be_copied_hides_no_removal() {
    let (repo, library) = (Repo::with_job(TRAIN), Repo::new());
    committed(library.write(".gitattributes", "*.txt filter=locked").write("key.txt", "1").write("a.yaml", named("a")));
    committed(&repo).git(&format!("-c protocol.file.allow=always submodule -q add {} sub", library.root().display()));
    committed(&repo);
    for setting in ["clean cat", "smudge false", "required true"] {
        repo.git(&format!("-C sub config filter.locked.{setting}"));
    }
    repo.remove("sub/a.yaml").muster("plan --base main").says("removes 1 job");
    repo.write("sub/key.txt", "22").muster("plan --base main").says("cannot read `main` from Git: in sub:");
}
