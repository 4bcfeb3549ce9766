//! What training-operator refuses, and what it accepts and then handles badly.

use super::builder::*;
use crate::support::{Repo, replaced};

#[test]
fn roles_and_counts_are_judged_as_each_webhook_does() {
    let (master, workers) = (|| role("Master", 1), || role("Worker", 2));
    let cases = [
        (PYTORCH.job("", &[role("worker", 2)]), "invalid-role"),
        (TENSORFLOW.job("", &[role("worker", 2), role("Board", 1)]), ""),
        (TENSORFLOW.job("", &[role("worker", 2), workers()]), "invalid-role"),
        (TENSORFLOW.job("", &[role("Chief", 1), master()]), "invalid-role"),
        (JAX.job("", &[master(), workers()]), "invalid-role"),
        (XGBOOST.job("", &[workers()]), "invalid-role"),
        (OLD_PYTORCH.job("", &[workers()]), "invalid-role"),
        (PYTORCH.job("elasticPolicy: {}", &[master()]), "invalid-role"),
        (DFJOB.job("", &[workers()]), "missing-field"),
        (PYTORCH.job("", &[role("Master", 2)]), "invalid-replicas"),
        (PYTORCH.job("", &[uncounted("Master")]), "invalid-replicas"),
        (XGBOOST.job("", &[uncounted("Master"), workers()]), "invalid-replicas"),
        (PADDLE.job("", &[role("Master", 2), uncounted("Worker")]), ""),
        (PYTORCH.job("", &[master(), role("Worker", 0)]), "invalid-replicas"),
        (TENSORFLOW.job("", &[master(), role("Worker", 0)]), ""),
        (JAX.job("", &[role("Worker", -1)]), "invalid-replicas"),
        (JAX.job("", &[]), "operator-stalls"),
        (replaced(&JAX.job("", &[workers()]), "name: jax", "name: main"), "missing-main-container"),
        (replaced(&JAX.job("", &[workers()]), "name: train", "name: train.2"), "invalid-job-name"),
        (PYTORCH.job("nprocPerNode: '2', elasticPolicy: {nProcPerNode: 2}", &[workers()]), "conflicting-fields"),
        (PYTORCH.job("elasticPolicy: {rdzvConf: []}", &[workers()]), "operator-stalls"),
        (PADDLE.job("elasticPolicy: {}", &[master()]), "operator-stalls"),
        (TENSORFLOW.job("runPolicy: {managedBy: example.com/other}", &[workers()]), "invalid-value"),
    ];
    assert_findings("--allow pitfall", cases);
}

#[test]
fn settings_that_do_not_do_what_they_say_are_pitfalls() {
    let workers = || role("Worker", 2);
    let exit_code = || workers().own("restartPolicy: ExitCode");
    let cases = [
        (TENSORFLOW.job("", &[role("PS", 0), workers()]), "zero-replicas"),
        (TENSORFLOW.job("", &[role("PS", 2)]), "job-never-finishes"),
        (TENSORFLOW.job("", &[workers().own("restartPolicy: Always")]), "job-never-finishes"),
        (TENSORFLOW.job("", &[role("PS", 1).own("restartPolicy: Always"), workers()]), ""),
        (TENSORFLOW.job("", &[role("Chief", 1), role("Workers", 2)]), "unusable-tf-role"),
        (TENSORFLOW.job("", &[role("Chief", 2)]), "unusable-tf-role"),
        (TENSORFLOW.job("", &[workers(), role("Tensorboard", 1)]), ""),
        (TENSORFLOW.job("runPolicy: {backoffLimit: 3}", &[exit_code()]), "unbounded-retries"),
        (TENSORFLOW.job("runPolicy: {backoffLimit: 0}", &[exit_code()]), ""),
        (TENSORFLOW.job("successPolicy: allWorkers", &[workers()]), "unrecognized-value"),
        (TENSORFLOW.job("successPolicy: AllWorkers", &[workers()]), ""),
        (TENSORFLOW.job("successPolicy: AllWorkers", &[role("Chief", 1), workers()]), "ignored-field"),
        (PYTORCH.job("nprocPerNode: GPU", &[role("Master", 1)]), "unrecognized-value"),
        (PADDLE.job("elasticPolicy: {minReplicas: 1}", &[workers()]), "ignored-field"),
        (JAX.job("runPolicy: {managedBy: kueue.x-k8s.io/multikueue}", &[workers()]), "ignored-field"),
        (OLD_TENSORFLOW.job("ttlSecondsAfterFinishing: 9", &[workers()]), "deprecated-version"),
        (OLD_TENSORFLOW.job("ttlSecondsAfterFinished: 9", &[workers()]), "deprecated-version ignored-field"),
    ];
    assert_findings("", cases);
}

#[test]
fn an_elastic_range_must_hold_every_pod_and_a_master_is_one() {
    const EXCLUDED: &str = "elastic-range-excludes-pods";
    let job = |policy: &str, roles: &[Role]| PYTORCH.job(&format!("elasticPolicy: {{{policy}}}"), roles);
    let (workers, with_master) = ([role("Worker", 3)], [role("Master", 1), role("Worker", 3)]);
    let cases = [
        (job("", &workers), ""),
        (job("", &with_master), EXCLUDED),
        (job("minReplicas: 2, maxReplicas: 4", &with_master), ""),
        (job("minReplicas: 2", &workers), EXCLUDED),
        (job("minReplicas: 4, maxReplicas: 8", &workers), EXCLUDED),
        (job("minReplicas: 3, maxReplicas: 2", &workers), EXCLUDED),
    ];
    assert_findings("", cases);
}

#[test]
fn a_version_that_had_no_roles_is_told_to_write_them() {
    let flat = "{apiVersion: kubeflow.org/v1alpha1, kind: MPIJob, metadata: {name: train}, spec: {replicas: 2}}";
    Repo::with_job(flat).muster("check --format concise").exits(1).says("`muster schema mpijob-v2beta1`");
    let with_roles = replaced(&TENSORFLOW.job("", &[role("Worker", 2)]), "/v1", "/v1beta2");
    assert!(!Repo::with_job(&with_roles).muster("check --format concise").exits(1).stdout.contains("muster schema"));
}
