//! Jobs that were really started with torchrun, accelerate and mpirun.

use serde_json::Value;

use super::{assert_none, read, read_json};
use crate::support::Repo;

#[test]
fn a_job_that_ran_has_a_rank_for_each_gpu_and_any_other_is_reported_with_at_most_one_error() {
    let outcomes = read_json("launch/outcomes.json").unwrap();
    let cases = outcomes.as_object().unwrap();
    let complaint = |(name, answer): (&String, &Value)| {
        let repo = Repo::new();
        repo.write("job.yaml", read(&format!("launch/{name}.yaml")).unwrap());
        let report = repo.muster("check --format json").json();
        let counts = |found: &&Value| found["severity"] != "note" && found["rule"] != answer["true-warning"];
        let found: Vec<_> = report["diagnostics"].as_array().unwrap().iter().filter(counts).collect();
        let rules: Vec<_> = found.iter().map(|found| &found["rule"]).collect();
        let errors = found.iter().filter(|found| found["severity"] == "error").count();
        let is_right = if answer["outcome"] == "runs" {
            let job = &repo.muster("plan --format json").json()["jobs"][0];
            found.is_empty() && job["ranks"] == job["gpus"]
        } else if answer["assumes"].is_string() || answer["missed"] == true {
            errors == 0
        } else {
            !found.is_empty() && errors <= 1
        };
        (!is_right).then(|| format!("{name}: {answer}, and muster finds {rules:?}"))
    };
    assert_none(&Vec::from_iter(cases.iter().filter_map(complaint)), cases.len());
}
