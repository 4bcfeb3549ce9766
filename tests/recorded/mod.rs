//! muster against the answers of the real operators, API server and schedulers. `docs/testing.md` describes them.

mod apps;
mod compare;
mod counts;
mod defaults;
mod launches;
mod verdicts;

use std::fs;

use serde_json::Value;

use crate::support::project;

fn read(path: &str) -> Option<String> {
    fs::read_to_string(project("fixtures/recorded").join(path)).ok()
}

fn read_json(path: &str) -> Option<Value> {
    read(path).map(|text| serde_json::from_str(&text).unwrap())
}

#[track_caller]
fn assert_none(complaints: &[String], cases: usize) {
    assert!(cases > 0 && complaints.is_empty(), "of {cases} cases:\n{}", complaints.join("\n"));
}

#[test]
#[ignore = "needs helm and kustomize"]
fn apps_give_the_jobs_that_argo_cd_and_flux_applied() {
    apps::replay();
}

#[test]
fn jobs_become_what_their_operators_made() {
    verdicts::replay("operators");
}

#[test]
fn pods_are_refused_where_the_api_server_refused_them() {
    verdicts::replay("admission");
}

#[test]
fn jobs_are_refused_where_a_policy_or_a_webhook_refused_them() {
    verdicts::replay("policy");
}

#[test]
fn counts_are_those_of_the_scheduler() {
    counts::replay("placement");
}

#[test]
fn train_jobs_and_job_sets_become_what_their_controllers_made() {
    verdicts::replay("trainer");
}

#[test]
fn ray_and_leader_worker_sets_become_what_their_controllers_made() {
    verdicts::replay("ray");
}

#[test]
fn counts_with_device_claims_are_those_of_the_scheduler() {
    counts::replay("dra");
}

#[test]
fn counts_in_a_queue_are_those_of_kueue() {
    counts::replay("kueue-fit");
}

#[test]
fn counts_of_a_gang_are_those_of_volcano() {
    counts::replay("volcano-fit");
}
