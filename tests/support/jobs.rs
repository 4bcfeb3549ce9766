//! Small inputs that many tests start from.

use serde_json::{Value, json};

use super::setting;

pub const TRAIN: &str = "\
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: train
  namespace: team-a
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: example.com/train:1
              resources:
                limits: {nvidia.com/gpu: 1}
";

/// [`TRAIN`] under another name.
pub fn named(name: &str) -> String {
    super::replaced(TRAIN, "name: train\n", &format!("name: {name}\n"))
}

/// `job` with one more annotation, which must be its first.
pub fn annotated(job: &str, annotation: &str) -> String {
    job.replacen("\nmetadata:\n", &format!("\nmetadata:\n  annotations:\n    {annotation}\n"), 1)
}

/// A job of up to eight workers with a GPU each.
pub fn automatic(name: &str) -> String {
    annotated(&named(name), "muster/max-replicas: \"8\"")
}

pub fn gpu_node(name: &str, gpus: u32) -> Value {
    let resources = json!({ "cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": gpus.to_string() });
    let status = json!({ "capacity": resources, "allocatable": resources, "conditions": [{ "type": "Ready", "status": "True" }] });
    json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name, "labels": { "kubernetes.io/hostname": name } }, "status": status })
}

/// What kubectl prints for these objects.
pub fn list(items: impl IntoIterator<Item = Value>) -> String {
    json!({ "apiVersion": "v1", "kind": "List", "items": items.into_iter().collect::<Vec<_>>() }).to_string()
}

/// Runs seeded cases of a property, and keeps no file of failures.
#[track_caller]
pub fn for_all<S: proptest::strategy::Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value)) {
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    let config = Config {
        cases: cases * setting("MUSTER_TEST_EFFORT", 1),
        rng_seed: RngSeed::Fixed(setting("MUSTER_TEST_SEED", 1)),
        max_shrink_iters: 300,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        property(input);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
