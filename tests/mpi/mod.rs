//! MPIJob in both versions, `ssh-key`, and real programs run with the rendered wiring.

mod findings;
mod gang;
mod launcher;
mod objects;
mod scripts;
mod ssh_key;
mod wiring;

use serde_json::Value;

use crate::support::Repo;

const V1: &str = "v1";
const V2: &str = "v2beta1";

/// The job `solve` with two workers of two slots, in `job.yaml`. Each comment marks a place for [`Fill::fill`].
fn job(version: &str) -> Repo {
    Repo::with_job(&format!(
        "\
apiVersion: kubeflow.org/{version}
kind: MPIJob
metadata:
  name: solve
  #metadata
spec:
  slotsPerWorker: 2
  #spec
  runPolicy:
    cleanPodPolicy: Running
    #run-policy
  mpiReplicaSpecs:
    Launcher:
      #launcher-role
      template:
        spec:
          #launcher-pod
          containers:
            - name: launcher
              image: example.com/solver:1
              command: [mpirun, solve]
              #launcher-container
    Worker:
      replicas: 2
      #worker-role
      template:
        spec:
          #worker-pod
          containers:
            - name: worker
              image: example.com/solver:1
              #worker-container
"
    ))
}

trait Fill {
    /// Adds a line at a marked place.
    fn fill(self, place: &str, line: &str) -> Self;
    fn change(self, from: &str, to: &str) -> Self;
}

impl Fill for Repo {
    fn fill(self, place: &str, line: &str) -> Self {
        let (text, mark) = (self.read("job.yaml"), format!("#{place}"));
        let indent = text.lines().find_map(|own| own.strip_suffix(&mark)).unwrap();
        self.change(&mark, &format!("{line}\n{indent}{mark}"))
    }

    fn change(self, from: &str, to: &str) -> Self {
        self.edit("job.yaml", from, to);
        self
    }
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn only<'a>(objects: &'a [Value], kind: &'a str) -> &'a Value {
    let found: Vec<_> = of_kind(objects, kind).collect();
    assert_eq!(found.len(), 1, "one {kind} is wanted");
    found[0]
}

fn hostfile(objects: &[Value]) -> &str {
    only(objects, "ConfigMap")["data"]["hostfile"].as_str().unwrap()
}

fn workers(objects: &[Value]) -> Vec<&Value> {
    of_kind(objects, "Pod").filter(|pod| pod["spec"]["containers"][0]["name"] == "worker").collect()
}

/// The `spec` of the launcher's Pod, in either version.
fn launcher_spec(objects: &[Value]) -> &Value {
    let specs = objects.iter().flat_map(|object| [&object["spec"], &object["spec"]["template"]["spec"]]);
    specs.into_iter().find(|spec| spec["containers"][0]["name"] == "launcher").unwrap()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
