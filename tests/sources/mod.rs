//! Jobs that come from kustomizations, charts and variables, and the targets that they make up.

mod apps;
mod cache;
mod fetch;
mod helm;
mod kustomize;
mod targets;
mod variables;

use crate::support::Repo;

/// Three workers that have no fault. Tests name its lines.
const JOB: &str = "\
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: train
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 3
      template:
        spec:
          containers:
            - name: tensorflow
              image: example.com/train:1
              resources:
                limits:
                  memory: 4Gi
";

/// Each finding of `check` as `file:line rule`, with 0 for a file as a whole.
#[track_caller]
fn places(repo: &Repo, arguments: &str) -> Vec<String> {
    let report = repo.muster(&format!("check --format json {arguments}")).json();
    let place = |found: &serde_json::Value| {
        let (file, rule) = (found["file"].as_str().unwrap(), found["rule"].as_str().unwrap());
        format!("{file}:{} {rule}", found["line"].as_u64().unwrap_or(0))
    };
    report["diagnostics"].as_array().unwrap().iter().map(place).collect()
}
