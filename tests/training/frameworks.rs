//! XGBoostJob, PaddleJob and JAXJob, and what training-operator does for every framework.

use super::builder::{JAX, PADDLE, PYTORCH, TENSORFLOW, XGBOOST, role};
use super::{assert_env, render};
use crate::support::find;

#[test]
fn xgboost_has_ranks_and_the_worker_list_of_lightgbm() {
    let objects = render(&XGBOOST.job("", &[role("Master", 1), role("Worker", 2)]));
    assert_env(&objects, "train-worker-1", "MASTER_ADDR=train-master-0 MASTER_PORT=9999 WORLD_SIZE=3 RANK=2");
    assert_env(&objects, "train-master-0", "RANK=0 WORKER_PORT=9999 WORKER_ADDRS=train-worker-0,train-worker-1");
    assert_env(&render(&XGBOOST.job("", &[role("Master", 1)])), "train-master-0", "WORLD_SIZE=1 !WORKER_ADDRS");
}

#[test]
fn paddle_meets_at_the_master_or_else_at_the_first_worker() {
    let collective = render(&PADDLE.job("", &[role("Worker", 2)]));
    assert_env(&collective, "train-worker-0", "PADDLE_MASTER=$(POD_IP_DUMMY):36543 PADDLE_JOB_ID=train");
    assert_env(&collective, "train-worker-1", "PADDLE_MASTER=train-worker-0:36543 PADDLE_NNODES=2 !PADDLE_TRAINER_NUM");

    let served = render(&PADDLE.job("", &[role("Master", 2), role("Worker", 2)]));
    assert_env(&served, "train-master-1", "PADDLE_MASTER=train-master-0:36543 PADDLE_SERVER_NUM=1");
    assert_env(&served, "train-worker-0", "PADDLE_MASTER=train-master-0:36543 PADDLE_NNODES=4 PADDLE_TRAINER_NUM=1");
}

#[test]
fn jax_is_coordinated_by_its_first_worker() {
    let expected = "COORDINATOR_ADDRESS=train-worker-0 COORDINATOR_PORT=6666 NUM_PROCESSES=3 PROCESS_ID=2";
    assert_env(&render(&JAX.job("", &[role("Worker", 3)])), "train-worker-2", expected);
}

#[test]
fn each_framework_has_its_own_restart_policy_and_leader() {
    for (kind, policy, first_worker_leads) in
        [(PYTORCH, "OnFailure", true), (TENSORFLOW, "Never", true), (JAX, "Never", true), (PADDLE, "OnFailure", false)]
    {
        let objects = render(&kind.job("", &[role("Worker", 2).pod("restartPolicy: Always")]));
        let pods = ["train-worker-0", "train-worker-1"].map(|name| find(&objects, "Pod", name));
        let leads = pods.map(|pod| pod["metadata"]["labels"]["training.kubeflow.org/job-role"] == "master");
        assert_eq!(leads, [first_worker_leads, false]);
        assert_eq!(pods[1]["spec"]["restartPolicy"], policy);
    }
}

#[test]
fn a_job_that_is_suspended_or_managed_elsewhere_makes_nothing() {
    let elsewhere = "runPolicy: {managedBy: kueue.x-k8s.io/multikueue}";
    let count = |job: String| render(&job).len();
    assert_eq!(count(TENSORFLOW.job("runPolicy: {suspend: true}", &[role("Worker", 2)])), 0);
    assert_eq!(count(TENSORFLOW.job(elsewhere, &[role("Worker", 2)])), 0);
    assert_eq!(count(JAX.job(elsewhere, &[role("Worker", 2)])), 4, "the JAX controller does not read the field");
}
