//! The Volcano Job.

mod objects;
mod plugins;
mod verdicts;

use serde_json::{Value, json};

use crate::support::Repo;

/// A task with one container, `main`.
fn task(name: &str, replicas: u32) -> Value {
    let containers = json!([{ "name": "main", "image": "example.com/train:1.0" }]);
    json!({ "name": name, "replicas": replicas, "template": { "spec": { "restartPolicy": "Never", "containers": containers } } })
}

/// Edits a task at each of its levels. A null removes a field.
trait Edit: Sized {
    fn at(self, pointer: &str, fields: Value) -> Self;

    fn with(self, fields: Value) -> Self {
        self.at("", fields)
    }

    fn with_pod(self, fields: Value) -> Self {
        self.at("/template/spec", fields)
    }

    fn with_container(self, fields: Value) -> Self {
        self.at("/template/spec/containers/0", fields)
    }

    fn running(self, script: &str) -> Self {
        self.with_container(json!({ "command": ["sh", "-c", script] }))
    }
}

impl Edit for Value {
    fn at(mut self, pointer: &str, fields: Value) -> Self {
        let target = self.pointer_mut(pointer).unwrap().as_object_mut().unwrap();
        target.extend(fields.as_object().unwrap().clone());
        target.retain(|_, value| !value.is_null());
        self
    }
}

/// A repo with the job `j`.
fn repo(metadata: Value, spec: Value) -> Repo {
    let metadata = json!({ "name": "j" }).with(metadata);
    let job = json!({ "apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": metadata, "spec": spec });
    Repo::with_job(&format!("{job:#}"))
}

#[track_caller]
fn render(spec: Value) -> Vec<Value> {
    repo(json!({}), spec).objects("--verbatim --allow pitfall -n team-a")
}

#[track_caller]
fn container<'a>(objects: &'a [Value], pod: &str) -> &'a Value {
    &crate::support::find(objects, "Pod", pod)["spec"]["containers"][0]
}
