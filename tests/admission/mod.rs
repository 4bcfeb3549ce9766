//! Pod Security, admission policies, the rules of CRDs, and the webhooks of the queueing systems.

mod controllers;
mod differential;
mod grammar;
mod live;
mod policies;
mod queues;
mod quotas;
mod requests;
mod webhook;

use serde_json::{Value, json};

use crate::support::jobs::{TRAIN, list};
use crate::support::{Repo, Run};

fn namespace(name: &str, labels: Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": labels } })
}

fn admission_object(kind: &str, name: &str, mut spec: Value, fields: Value) -> Value {
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

/// It is on new Pods, unless `fields` of its `spec` say otherwise.
fn policy(name: &str, fields: Value) -> Value {
    let rule = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] });
    admission_object(
        "ValidatingAdmissionPolicy",
        name,
        json!({ "matchConstraints": { "resourceRules": [rule] } }),
        fields,
    )
}

/// It denies, unless `fields` of its `spec` say otherwise.
fn binding(name: &str, fields: Value) -> Value {
    admission_object(
        "ValidatingAdmissionPolicyBinding",
        name,
        json!({ "policyName": name, "validationActions": ["Deny"] }),
        fields,
    )
}

/// The validations that only this very value passes. Each says which part of it differs.
fn demanding_all_of(path: &str, value: &Value) -> Vec<Value> {
    let parts: Vec<_> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (format!("{path}[{at}]"), item)).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (format!("{path}['{key}']"), value)).collect(),
        // The token's volume has a random name.
        Value::String(text) if text.starts_with("kube-api-access-") => return Vec::new(),
        scalar => {
            return vec![
                json!({ "expression": format!("{path} == {scalar}"), "message": format!("{path} is not {scalar}") }),
            ];
        }
    };
    let size = json!({ "expression": format!("size({path}) == {}", parts.len()), "message": format!("{path} is not {value}") });
    // Only the cluster knows these, and they are long.
    let known = parts.iter().filter(|(path, _)| !path.ends_with("['managedFields']"));
    known.flat_map(|(path, part)| demanding_all_of(path, part)).chain([size]).collect()
}

/// A policy with one validation on new objects of a resource, and its binding.
fn on(resource: &str, validation: Value) -> [Value; 2] {
    on_operation("CREATE", resource, vec![validation])
}

fn on_operation(operation: &str, resource: &str, validations: Vec<Value>) -> [Value; 2] {
    let rule = json!({ "apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource] });
    [
        policy("rule", json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": validations })),
        binding("rule", json!({})),
    ]
}

/// A runtime with these volumes, and a TrainJob of 4 nodes on it.
fn train_job(volumes: Value) -> [Value; 2] {
    let container = json!({ "name": "node", "image": "a:1", "resources": { "limits": { "nvidia.com/gpu": 1 } } });
    let labels = json!({ "trainer.kubeflow.org/trainjob-ancestor-step": "trainer" });
    let pod = json!({ "spec": { "restartPolicy": "Never", "containers": [container], "volumes": volumes } });
    let node = json!({ "name": "node", "template": { "metadata": { "labels": labels }, "spec": { "template": pod } } });
    let set = json!({ "metadata": { "labels": { "team": "a" } }, "spec": { "replicatedJobs": [node] } });
    let object = |kind: &str, spec: Value| {
        let metadata = json!({ "name": "tune", "namespace": "team-a" });
        json!({ "apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec })
    };
    [
        object("TrainingRuntime", json!({ "mlPolicy": { "numNodes": 1, "torch": {} }, "template": set })),
        object(
            "TrainJob",
            json!({ "runtimeRef": { "name": "tune", "kind": "TrainingRuntime" }, "trainer": { "numNodes": 4 } }),
        ),
    ]
}

fn check(repo: &Repo, flags: &str) -> Run {
    repo.muster(&format!("check --format concise --allow pitfall {flags}"))
}

/// A repo with a job, and these objects beside it.
fn under(objects: impl IntoIterator<Item = Value>) -> Repo {
    let repo = Repo::with_job(TRAIN);
    repo.write("rule.json", list(objects));
    repo
}
