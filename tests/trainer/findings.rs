//! What `check` says, and where.

use serde_json::Value;

use super::{BATCH_JOB, JOB_SET, MPI_JOB, RUNTIMES, TRAIN_JOB, add_to, repo_of};
use crate::support::Repo;
use crate::support::jobs::{gpu_node, list};

const NONE: [&str; 0] = [];

#[test]
fn the_examples_are_clean() {
    assert_eq!(Repo::copy_of("fixtures/workloads").findings("--allow delivery"), NONE);
}

#[test]
fn a_fault_of_the_runtime_is_shown_in_its_file_beside_the_job() {
    let repo = repo_of(&[RUNTIMES, TRAIN_JOB]);
    repo.edit(RUNTIMES, "{name: shm, mountPath", "{name: memory, mountPath");
    let found = repo.muster("check --format json").exits(1).json()["diagnostics"][0].take();
    assert_eq!([&found["rule"], &found["file"]], ["mount-without-volume", RUNTIMES]);
    assert!(found["related"].as_array().unwrap().iter().any(|other| other["file"] == TRAIN_JOB), "{found:#}");
}

#[test]
fn a_runtime_is_missing_for_certain_only_if_its_name_is_a_plain_slip() {
    let with_name = |name: &str| {
        let repo = repo_of(&[RUNTIMES, TRAIN_JOB]);
        repo.edit(TRAIN_JOB, "torch-cuda", name).findings("")
    };
    for slip in ["troch-cuda", "torchcuda", "open-mpi"] {
        assert_eq!(with_name(slip), ["unknown-runtime"], "{slip}");
    }
    for other in ["torch-cuda-2", "torch-cudf", "torch-distributed"] {
        assert_eq!(with_name(other), ["runtime-not-supplied"], "{other}");
    }
}

#[test]
fn a_job_with_no_runtime_counts_as_unchecked_and_is_still_delivered() {
    let repo = repo_of(&[TRAIN_JOB]);
    assert_eq!(repo.muster("check --format json").exits(0).json()["summary"]["unchecked"], 1);
    for arguments in ["", "--verbatim"] {
        assert_eq!(repo.objects(arguments)[0]["kind"], "TrainJob");
    }
    repo.write("cluster.json", list([gpu_node("a", 1)]));
    assert_eq!(repo.muster("plan --snapshot cluster.json --format json").json()["jobs"][0]["fit"], "unknown");
}

#[test]
fn a_snapshot_supplies_the_runtime_or_shows_that_it_is_missing() {
    let runtime: Value = repo_of(&[RUNTIMES, TRAIN_JOB]).objects("").swap_remove(0);
    let repo = repo_of(&[TRAIN_JOB]);
    repo.write("dump.json", list([gpu_node("a", 16), runtime]));
    repo.muster("snapshot --from dump.json --output cluster.json").exits(0);
    let plan = repo.muster("plan --snapshot cluster.json --format json").exits(0).json();
    assert_eq!(plan["jobs"][0]["fit"], "fits");
    assert_eq!(repo.findings("--snapshot cluster.json"), NONE);
    assert_eq!(repo.edit(TRAIN_JOB, "torch-cuda", "jax").findings("--snapshot cluster.json"), ["unknown-runtime"]);
}

#[test]
fn a_broken_batch_job_is_an_error() {
    for (from, to) in
        [("parallelism: 2", "parallelism: four"), ("          image: example.com/embed:1\n", ""), ("Never", "Always")]
    {
        repo_of(&[BATCH_JOB]).edit(BATCH_JOB, from, to).muster("check").exits(1);
    }
}

/// A JobSet of two Pods, with more fields for the set, for its Job and for its container.
fn job_set(name: &str, set: &str, job: &str, container: &str) -> Repo {
    let pod = format!("{{restartPolicy: Never, containers: [{{name: a, image: a:1, {container}}}]}}");
    let job = format!("{{parallelism: 2, completions: 2, template: {{spec: {pod}}}, {job}}}");
    Repo::with_job(&format!(
        "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nmetadata: {{name: {name}}}\n\
         spec: {{replicatedJobs: [{{name: w, template: {{spec: {job}}}}}], {set}}}\n"
    ))
}

#[test]
fn the_cut_that_is_asked_for_is_the_least_that_lets_the_coordinator_fit() {
    let named = |length: usize| job_set(&"a".repeat(length), "coordinator: {replicatedJob: w}", "", "");
    named(36).muster("check").exits(1).says("cut 8 characters");
    named(29).muster("check").exits(1).says("cut 1 character ");
    assert_eq!(named(28).findings(""), NONE);
}

#[test]
fn only_the_pods_of_an_indexed_job_have_addresses() {
    let env = "env: [{name: MASTER_ADDR, value: train-w-0-0.train}]";
    assert_eq!(job_set("train", "", "", env).findings(""), NONE);
    let unnamed = job_set("train", "", "completionMode: NonIndexed", env);
    unnamed.muster("check --format concise").says("unresolved-address").says("set `completionMode: Indexed`");
}

#[test]
fn a_name_must_leave_room_for_the_last_pod() {
    let with_nodes = |nodes: &str| {
        let repo = repo_of(&[RUNTIMES, TRAIN_JOB]);
        repo.edit(TRAIN_JOB, "name: finetune", &format!("name: {}", "a".repeat(48)));
        repo.edit(TRAIN_JOB, "numNodes: 3", nodes).findings("")
    };
    assert_eq!(with_nodes("numNodes: 10"), NONE);
    assert_eq!(with_nodes("numNodes: 11"), ["invalid-job-name"]);
}

#[test]
fn sshd_nodes_must_be_left_out_of_the_success_policy() {
    let repo = repo_of(&[RUNTIMES, MPI_JOB]);
    repo.edit(RUNTIMES, ", targetReplicatedJobs: [launcher]", "");
    assert_eq!(repo.findings(""), ["job-never-finishes"]);
    assert_eq!(repo.edit(RUNTIMES, "operator: All", "operator: Any").findings(""), NONE);
    // A container that only prints and sleeps for a while does end.
    repo.edit(RUNTIMES, "operator: Any", "operator: All").edit(
        RUNTIMES,
        "[/usr/sbin/sshd, -De]",
        "[sh, -c, 'sshd; sleep 600']",
    );
    assert_eq!(repo.findings(""), NONE);
}

#[test]
fn a_gang_cannot_wait_for_a_job_that_waits_for_it() {
    let repo = repo_of(&[RUNTIMES, MPI_JOB]);
    repo.edit(
        RUNTIMES,
        "runLauncherAsNode: true}\n",
        "runLauncherAsNode: true}\n  podGroupPolicy: {coscheduling: {}}\n",
    );
    assert_eq!(repo.findings(""), NONE);
    add_to(&repo, RUNTIMES, "          dependsOn: [{name: launcher, status: Ready}]\n");
    assert_eq!(repo.findings(""), ["depends-on-deadlock"]);
}

#[test]
fn a_job_that_kueue_holds_is_not_dormant() {
    let repo = repo_of(&[JOB_SET]);
    add_to(&repo, JOB_SET, "  suspend: true\n");
    assert_eq!(repo.findings("--allow delivery"), ["dormant-job"]);
    repo.edit(JOB_SET, "  name: slices\n", "  name: slices\n  labels: {kueue.x-k8s.io/queue-name: research}\n");
    assert_eq!(repo.findings("--allow delivery"), NONE);
}

#[test]
fn a_job_set_may_bring_its_own_service() {
    let repo = repo_of(&[JOB_SET]);
    let name = repo.objects("--verbatim").into_iter().find(|object| object["kind"] == "Service").unwrap();
    let head = format!("apiVersion: v1\nkind: Service\nmetadata: {{name: {}}}\n", name["metadata"]["name"]);
    repo.write("jobs/service.yaml", head + "spec: {clusterIP: None}\n");
    assert_eq!(repo.findings("--allow delivery"), NONE);
}
