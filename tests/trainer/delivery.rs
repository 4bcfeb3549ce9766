//! These kinds are delivered as their own objects, unless a job asks for Pods.

use super::{BATCH_JOB, JOB_SET, RUNTIMES, TRAIN_JOB, annotate, batch_jobs, main_container, repo_of};
use crate::support::jobs::{gpu_node, list};
use crate::support::{Repo, env_value, labels, replaced};

#[test]
fn a_runtime_from_the_snapshot_is_no_part_of_the_revision() {
    let repo = repo_of(&[RUNTIMES, TRAIN_JOB]);
    let runtimes = list(repo.objects("").into_iter().filter(|object| object["kind"] != "TrainJob"));
    repo.remove(RUNTIMES).write("muster.toml", "emit = 'jobs'\non-edit = 'auto'\nallow = ['cluster']");
    let names = |flags: &str| labels(&repo.objects(&format!("{TRAIN_JOB} {flags}")));
    for (from, to) in [("numNodes: 3", "numNodes: 3"), ("    numNodes: 3\n", "")] {
        repo.edit(TRAIN_JOB, from, to);
        let unseen = names("");
        for cluster in [runtimes.clone(), replaced(&runtimes, "\"numNodes\":1", "\"numNodes\":2").replace("2.9", "3.0")]
        {
            repo.write("cluster.json", cluster.replacen('[', &format!("[{},", gpu_node("n", 64)), 1));
            assert_eq!(names("--snapshot cluster.json"), unseen);
        }
    }
}

#[test]
fn as_pods_every_address_holds_the_revision_which_covers_the_runtime() {
    let repo = repo_of(&[RUNTIMES, TRAIN_JOB]);
    annotate(&repo, TRAIN_JOB, "muster/emit: pods");
    let revision = |repo: &Repo| {
        let objects = repo.objects("");
        let job = batch_jobs(&objects)[0];
        let set = job["metadata"]["name"].as_str().unwrap().strip_suffix("-node-0").unwrap();
        assert_eq!(env_value(main_container(job), "PET_MASTER_ADDR").unwrap(), format!("{set}-node-0-0.{set}"));
        assert!(labels(&objects).contains(&format!("Service/{set}")));
        set.strip_prefix("finetune-").unwrap().to_owned()
    };
    let first = revision(&repo);
    assert_eq!(revision(repo.edit(RUNTIMES, "# A platform", "# The platform")), first);
    assert_ne!(revision(repo.edit(RUNTIMES, "torch:2.9", "torch:3.0")), first);
}

fn plan_after(files: &[&str], file: &str, from: &str, to: &str) -> String {
    let repo = repo_of(files);
    for command in ["init -qb main", "add -A", "commit -qm first"] {
        repo.git(command);
    }
    repo.edit(file, from, to).muster("plan --base main").to_string()
}

#[test]
fn a_merge_says_which_edits_are_refused() {
    let is_refused = |files: &[&str], from, to| plan_after(files, files[0], from, to).contains("edit-not-applied");
    assert!(is_refused(&[TRAIN_JOB, RUNTIMES], "numNodes: 3", "numNodes: 2"));
    assert!(!is_refused(&[TRAIN_JOB, RUNTIMES], "  trainer:", "  suspend: true\n  trainer:"));
    assert!(is_refused(&[JOB_SET], "pretrain:3", "pretrain:4"));
    assert!(is_refused(&[BATCH_JOB], "embed:1", "embed:2"));
    assert!(!is_refused(&[BATCH_JOB], "parallelism: 2", "parallelism: 1"));
}

#[test]
fn a_merge_names_the_jobs_that_use_an_edited_runtime() {
    let report = plan_after(&[RUNTIMES, TRAIN_JOB], RUNTIMES, "torch:2.9", "torch:3.0");
    assert!(report.contains("edit-not-applied") && report.contains("finetune"), "{report}");
}
