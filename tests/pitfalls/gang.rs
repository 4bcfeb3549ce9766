//! A gang's minimum and its scheduler.

use super::QUIET;
use crate::training::builder::*;

#[test]
fn the_minimum_must_cover_every_rank_and_no_more_than_every_pod() {
    const PARTIAL: &str = "partial-gang";
    let least = |count| format!("runPolicy: {{schedulingPolicy: {{minAvailable: {count}}}}}");
    let (ranks, workers) = ([role("Master", 1), role("Worker", 3)], [role("Worker", 4)]);
    let mpi = [role("Launcher", 1).runs("mpirun solve"), role("Worker", 4)];
    let cases = [
        (PYTORCH.job(&least(5), &ranks), "gang-never-complete"),
        (PYTORCH.job(&least(4), &ranks), QUIET),
        (PYTORCH.job(&least(3), &ranks), PARTIAL),
        (PYTORCH.job(&(least(2) + ", elasticPolicy: {minReplicas: 2, maxReplicas: 4}"), &workers), QUIET),
        (JAX.job(&least(2), &workers), PARTIAL),
        (PADDLE.job(&least(2), &workers), PARTIAL),
        (TENSORFLOW.job(&least(2), &workers), PARTIAL),
        (TENSORFLOW.job(&least(2), &[role("PS", 1), role("Worker", 4)]), QUIET),
        (MPI.job(&least(3), &mpi), PARTIAL),
        (MPI.job(&least(4), &mpi), QUIET),
    ];
    assert_findings("--gang volcano", cases.clone());
    assert_findings("--gang scheduler-plugins", cases.clone());
    assert_findings("--gang none", cases.map(|(job, _)| (job, QUIET)));
}

#[test]
fn a_templates_scheduler_must_be_the_gangs() {
    const BYPASSED: &str = "gang-bypassed";
    let with = |name: &str| role("Worker", 2).pod(&format!("schedulerName: {name}"));
    let cases = [
        (JAX.job("", &[with("default-scheduler")]), BYPASSED),
        (JAX.job("", &[with("volcano-gpu")]), QUIET),
        (MPI.job("", &[role("Launcher", 1), with("default-scheduler")]), QUIET),
    ];
    assert_findings("--gang volcano", cases);
    let cases = [
        (TENSORFLOW.job("", &[role("PS", 1), with("default-scheduler")]), BYPASSED),
        (TENSORFLOW.job("", &[with("default-scheduler")]), QUIET),
    ];
    assert_findings("--gang scheduler-plugins", cases);
}
