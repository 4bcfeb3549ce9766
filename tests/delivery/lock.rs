//! `muster.lock`.

use crate::support::Repo;
use crate::support::jobs::{automatic, gpu_node, list, named};

/// One automatic job, and clusters of three and of six GPUs.
fn repo() -> Repo {
    let repo = Repo::new();
    repo.write("jobs/a.yaml", automatic("a"))
        .write("three.json", list([gpu_node("n", 3)]))
        .write("six.json", list([gpu_node("n", 6)]));
    repo.write("muster.toml", "paths = [\"jobs\"]\nenv.prod.snapshot = \"six.json\"");
    repo
}

fn pod_count(repo: &Repo, flags: &str) -> usize {
    repo.objects(flags).iter().filter(|object| object["kind"] == "Pod").count()
}

/// Version 1 of the format, which every later release must read, with the same fingerprint.
const VERSION_1: &str = r#"# Written by muster. Commit it: it keeps automatic jobs at their size.
version = 1

[[job]]
namespace = "team-a"
kind = "TFJob"
name = "a"
replicas = { Worker = 3 }
fingerprint = "acaf844206eeca13"
"#;

#[test]
fn a_lock_holds_the_size_until_a_resize() {
    let repo = repo();
    repo.muster("render").exits(1).says("unsized-job");
    repo.muster("render --snapshot three.json").exits(0);
    assert!(!repo.path("muster.lock").exists());
    repo.muster("lock --snapshot three.json").exits(0);
    assert_eq!(repo.read("muster.lock"), VERSION_1);
    assert_eq!([pod_count(&repo, "--locked"), pod_count(&repo, "--snapshot six.json")], [3, 3]);
    repo.muster("lock --resize").exits(2).says("needs to see the cluster");
    repo.muster("lock --snapshot six.json --resize b").exits(2).says("no job `b`");
    repo.muster("lock --snapshot six.json --resize tfjob/a").exits(0).says("was 3");
    assert_eq!(pod_count(&repo, ""), 6);
}

#[test]
fn an_entry_survives_a_new_image_and_not_new_requests() {
    let repo = repo();
    repo.write("muster.lock", VERSION_1.replace('\n', "\r\n")).edit("jobs/a.yaml", "train:1", "train:2");
    assert_eq!(pod_count(&repo, "--locked --snapshot six.json"), 3);
    repo.edit("jobs/a.yaml", "gpu: 1", "gpu: 1, cpu: 2");
    assert!(repo.muster("render --locked --snapshot six.json").exits(1).says("stale-lock").stdout.is_empty());
    repo.muster("lock --locked --snapshot six.json").exits(1);
    assert_eq!(pod_count(&repo, "--snapshot six.json"), 6);
}

#[test]
fn an_entry_survives_its_namespace_being_written_out_or_taken_out() {
    let (written, bare) = (automatic("a"), automatic("a").replace("  namespace: team-a\n", ""));
    for [before, after] in [[&bare, &written], [&written, &bare]] {
        let repo = repo();
        repo.write("jobs/a.yaml", before).muster("lock -n team-a --snapshot three.json").exits(0);
        assert_eq!(pod_count(repo.write("jobs/a.yaml", after), "-n team-a --snapshot six.json"), 3);
        repo.muster("lock -n team-a --snapshot six.json").exits(0);
        assert_eq!(pod_count(&repo, "-n team-a --locked"), 3);
        assert_eq!(repo.read("muster.lock").matches("[[job]]").count(), 1);
    }
}

#[test]
fn a_render_that_fails_leaves_the_lock_as_it_was() {
    let (repo, render) = (repo(), "render --out out --snapshot three.json");
    repo.write("out/team-a/tfjob-a.yaml", "mine: true").muster(render).exits(2);
    assert!(!repo.path("muster.lock").exists());
    repo.remove("out/team-a/tfjob-a.yaml").muster(render).exits(0);
    let before = repo.read("muster.lock");
    repo.write("jobs/a.yaml", automatic("b")).write("out/team-a/tfjob-b.yaml", "mine: true").muster(render).exits(2);
    assert_eq!(repo.read("muster.lock"), before);
}

#[test]
fn each_env_keeps_its_own_entries() {
    let repo = repo();
    repo.muster("lock --snapshot three.json").exits(0);
    repo.muster("render --locked --env prod").exits(1).says("muster lock --env prod");
    repo.muster("render --env prod --out rendered").exits(0);
    assert_eq!([pod_count(&repo, "--locked"), pod_count(&repo, "--locked --env prod")], [3, 6]);
    repo.write("jobs/a.yaml", named("a")).muster("lock --env prod").exits(0);
    assert_eq!(repo.read("muster.lock"), VERSION_1);
}

#[test]
fn only_a_run_over_everything_removes_entries() {
    let repo = repo();
    repo.write("muster.lock", VERSION_1).remove("jobs/a.yaml").write("jobs/b.yaml", automatic("b"));
    repo.muster("lock jobs/b.yaml --snapshot six.json").exits(0);
    assert_eq!(repo.read("muster.lock").matches("[[job]]").count(), 2);
    repo.muster("lock").exits(0);
    assert!(!repo.read("muster.lock").contains("name = \"a\""));
}

#[test]
fn a_lock_that_cannot_be_read_is_left_alone() {
    let repo = repo();
    for (text, complaint) in [
        (VERSION_1.replace("replicas", "<<<<<<< HEAD\nreplicas = {}\n=======\nreplicas"), "muster.lock:8:1"),
        (VERSION_1.replace("version = 1", "version = 3\nnovelty = 1"), "upgrade muster"),
        (VERSION_1.replace("3 }", "\"3\" }"), "restore the file from Git"),
    ] {
        repo.write("muster.lock", &text);
        for command in ["lock --resize", "render --out rendered"] {
            repo.muster(&format!("{command} --snapshot six.json")).exits(2).says(complaint);
        }
        assert!(repo.read("muster.lock") == text && !repo.path("rendered").exists());
    }
}
