//! What `plan` prints.

use super::*;
use crate::support::{muster_in, project};

#[test]
fn the_example_repo() {
    let example = project("fixtures/example");
    insta::assert_snapshot!(muster_in(&example, "plan"));
    insta::assert_snapshot!("json", muster_in(&example, "plan --format json jobs/llm-pretrain.yaml"));
    assert_eq!(muster_in(&example, "render").exits(0).stderr, "");
}

#[test]
fn jobs_in_every_state() {
    let cluster = nodes([4; 16]);
    let repo = scene(&[annotated(automatic("running", template(4)), "max-replicas", "13")], &cluster);
    let pods = as_running(&repo);
    repo.write("cluster.json", list([&cluster[..], &pods].concat()));
    let others = [
        with_role(fixed("mixed", 2, template(4)), "PS", 2, template(2)),
        fixed("paused", 1, template(1)).set("spec runPolicy suspend", true),
        fixed("too-large", 1, template(8)),
        annotated(automatic("waiting", template(4)), "min-replicas", "2"),
    ];
    repo.write("others.json", list(others));
    let run = repo.muster("plan").exits(1).says("error[never-fits]");
    assert!(run.stdout.lines().all(|line| line.chars().count() <= 100), "{run}");
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn with_no_snapshot() {
    let repo = Repo::new();
    write_jobs(&repo, &[automatic("open", template(1)), fixed("written", 2, template(1))]);
    insta::assert_snapshot!(repo.muster("plan --allow pitfall"));
}

#[test]
fn names_from_the_cluster_stay_text() {
    let node = gpu_node("n\u{1b}[2J", 4).set("metadata labels nvidia.com/gpu.product", "x\u{1b}[2J");
    let run = scene(&[fixed("train", 1, template(1))], &[node]).muster("plan --color always").exits(0);
    assert!(!run.says("n\\u{1b}[2J").says("x\\u{1b}[2J").stdout.contains("\u{1b}[2J"));
}
