//! Jobs that were put to a real scheduler or queue. Each is an env of one repo.

use serde_json::Value;

use super::{assert_none, read_json};
use crate::support::Repo;

/// Each job was given workers until one stayed Pending.
pub fn replay(suite: &str) {
    plan_each(suite, "counts.json", judge);
}

#[test]
fn preemption() {
    plan_each("preemption", "outcomes.json", |job, answer| {
        let name =
            |victim: &Value| format!("{}/{}", victim["namespace"].as_str().unwrap(), victim["name"].as_str().unwrap());
        let mut evicts: Vec<_> = job["evicts"].as_array().unwrap().iter().map(name).collect();
        evicts.sort();
        let agrees = job["fit"] == if answer["admitted"] == true { "fits" } else { "busy" };
        (!agrees || answer["evicts"] != Value::from(evicts.clone()))
            .then(|| format!("{}, evicting {evicts:?}: {answer}", job["fit"]))
    });
}

/// Plans each case on its dump, and on the snapshot that muster makes of that.
fn plan_each(suite: &str, answers: &str, judge: fn(&Value, &Value) -> Option<String>) {
    let answers = read_json(&format!("{suite}/{answers}")).unwrap();
    let cases = answers.as_object().unwrap();
    let repo = Repo::copy_of(&format!("fixtures/recorded/{suite}"));
    for name in cases.keys() {
        repo.muster(&format!("snapshot --from {name}/cluster.json -o {name}/saved.json")).exits(0);
    }
    for file in ["cluster.json", "saved.json"] {
        let env = |name| format!("[env.{name}]\npaths = [\"{name}/job.yaml\"]\nsnapshot = \"{name}/{file}\"\n");
        repo.write("muster.toml", cases.keys().map(env).collect::<String>());
        let plan = repo.muster("plan --all-envs --format json").json();
        let complaint = |(name, answer): (&String, &Value)| {
            let job = plan["jobs"].as_array().unwrap().iter().find(|job| job["target"] == **name);
            let fault = job.map_or(Some("it is not planned".into()), |job| judge(job, answer));
            fault.map(|fault| format!("{name}/{file}: {fault}"))
        };
        assert_none(&cases.iter().filter_map(complaint).collect::<Vec<_>>(), cases.len());
    }
}

fn judge(job: &Value, answer: &Value) -> Option<String> {
    let replicas = job["roles"].as_array().unwrap().iter().filter_map(|role| role["replicas"].as_u64());
    let workers = if job["fit"] == "fits" { replicas.sum() } else { 0 };
    let bound = answer["workers"].as_u64().unwrap();
    (job["fit"] == "unknown" || workers != bound)
        .then(|| format!("{workers} workers ({}), where the scheduler bound {bound}", job["fit"]))
}
