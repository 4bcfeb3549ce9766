//! muster's `invalid` verdict on mutated jobs, against a real API server's dry run of each job and its Pod.
//!
//! `MUSTER_MUTANTS` sets their number and `MUSTER_TEST_SEED` picks them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::mutants::{Edit, Mutator, POD_EDITS};
use crate::support::control_plane::{ControlPlane, wait_until};
use crate::support::dry_run::DryRun;
use crate::support::{Repo, setting, upstream_crds};

const NAME: &str = "unnamed";
const BATCH: usize = 1000;

/// A valid job, and the object that its operator makes from the template that is mutated.
struct Base {
    job: Value,
    template: String,
    made: Value,
    /// Fields of the template that the operator replaces or drops.
    overruled: &'static [&'static str],
}

impl Base {
    /// The template is that of the first role, which has a restart policy beside it.
    fn new(api_version: &str, kind: &str, field: &str, container: &str, roles: [(&str, &str); 2]) -> Self {
        let spec = json!({ "containers": [{ "name": container, "image": "example.com/train:1" }] });
        let specs = roles.map(|(role, policy)| {
            (role.to_string(), json!({ "replicas": 1, "restartPolicy": policy, "template": { "spec": spec } }))
        });
        let job = json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": { "name": NAME, "namespace": "default" },
            "spec": { field: Value::from_iter(specs) },
        });
        let prefix = format!("{NAME}-{}", roles[0].0.to_lowercase());
        let is_wanted = |object: &Value| {
            (object["kind"] == "Pod" || object["kind"] == "Job")
                && object["metadata"]["name"].as_str().unwrap().starts_with(&prefix)
        };
        let made = Repo::with_job(&job.to_string()).objects("--verbatim --allow pitfall").into_iter().find(is_wanted);
        Self { job, template: format!("/spec/{field}/{}/template", roles[0].0), made: made.unwrap(), overruled: &[] }
    }

    fn all() -> [Self; 3] {
        let (v1, v2) = ("kubeflow.org/v1", "kubeflow.org/v2beta1");
        let mpi = Self::new(v2, "MPIJob", "mpiReplicaSpecs", "mpi", [("Launcher", "OnFailure"), ("Worker", "Never")]);
        [
            Self::new(v1, "PyTorchJob", "pytorchReplicaSpecs", "pytorch", [("Worker", "Never"), ("Master", "Never")]),
            Self::new(v1, "TFJob", "tfReplicaSpecs", "tensorflow", [("Worker", "OnFailure"), ("PS", "Always")]),
            Self { overruled: &["spec.hostname =", "spec.subdomain", "metadata.finalizers"], ..mpi },
        ]
    }

    /// muster renders nothing for a job that it refuses, so the edits go onto what it rendered for the valid one.
    fn mutate(&self, name: String, mut edits: Vec<Edit>) -> Mutant {
        edits.retain(|edit| !self.overruled.iter().any(|field| edit.text.contains(field)));
        let named = |object: &Value| serde_json::from_str::<Value>(&object.to_string().replace(NAME, &name)).unwrap();
        let container = &self.job.pointer(&self.template).unwrap()["spec"]["containers"][0]["name"];
        let edited = |mut object: Value, pointer: &str| {
            edits.iter().for_each(|edit| edit.apply(object.pointer_mut(pointer).unwrap()));
            serde_json::from_str::<Value>(&object.to_string().replace("MAIN", container.as_str().unwrap())).unwrap()
        };
        let mut objects = vec![edited(named(&self.job), &self.template)];
        let pod = if self.made["kind"] == "Pod" {
            edited(named(&self.made), "")
        } else {
            let workload = objects.push_mut(edited(named(&self.made), "/spec/template"));
            let mut pod = workload["spec"]["template"].clone();
            (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
            pod["metadata"]["name"] = workload["metadata"]["name"].clone();
            pod
        };
        objects.push(pod);
        let lines = edits.iter().map(|edit| edit.text.as_str());
        let summary = format!("{}:\n  {}", self.job["kind"], lines.collect::<Vec<_>>().join("\n  "));
        Mutant { name, summary, objects }
    }
}

struct Mutant {
    name: String,
    summary: String,
    /// The job comes first.
    objects: Vec<Value>,
}

fn classes() -> [Value; 3] {
    let priority = |name: &str, value: i32, policy: Option<&str>| {
        json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": { "name": name },
            "value": value, "preemptionPolicy": policy,
        })
    };
    let runtime = json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": { "name": "sandbox" }, "handler": "kata",
        "overhead": { "podFixed": { "cpu": "250m" } }, "scheduling": { "nodeSelector": { "pool": "safe" } },
    });
    [priority("high", 1000, None), priority("patient", 10, Some("Never")), runtime]
}

/// How many of `mutants` the server refuses, and each disagreement in words.
fn compare(server: &DryRun, mutants: &[Mutant]) -> (usize, Vec<String>) {
    let repo = Repo::new();
    repo.write("classes.json", json!({ "apiVersion": "v1", "kind": "List", "items": classes() }).to_string());
    for mutant in mutants {
        repo.write(&format!("{}.json", mutant.name), mutant.objects[0].to_string());
    }
    let report = repo.muster("check --format json").json();
    assert_eq!(report["summary"]["jobs"], mutants.len());
    // Services are not in the dry run.
    let is_refusal = |found: &&Value| found["group"] == "invalid" && found["rule"] != "invalid-service";
    let refusals: Vec<_> = report["diagnostics"].as_array().unwrap().iter().filter(is_refusal).collect();

    let (mut refused, mut disagreements) = (0, Vec::new());
    for mutant in mutants {
        let theirs = mutant.objects.iter().find_map(|object| server.refusal(object));
        let ours = refusals.iter().find(|found| found["file"] == format!("{}.json", mutant.name));
        refused += usize::from(theirs.is_some());
        if theirs.is_some() != ours.is_some() {
            let theirs = theirs.as_deref().unwrap_or("accepted");
            let ours = ours.map_or("accepted", |found| found["message"].as_str().unwrap());
            disagreements.push(format!("{}\n  server: {theirs:.600}\n  muster: {ours}", mutant.summary));
        }
    }
    (refused, disagreements)
}

#[test]
#[ignore = "needs etcd, kube-apiserver 1.34, kubectl and MUSTER_UPSTREAM_CRDS"]
fn verdicts_are_those_of_an_api_server_with_the_upstream_crds() {
    assert!(upstream_crds().is_some(), "set MUSTER_UPSTREAM_CRDS to the folder of the operators' CRDs");
    let (count, seed) = (setting("MUSTER_MUTANTS", 400), setting("MUSTER_TEST_SEED", 1));
    let (bases, plane) = (Base::all(), ControlPlane::start());
    for Base { job, .. } in &bases {
        plane.install_kind(job["apiVersion"].as_str().unwrap(), job["kind"].as_str().unwrap());
    }
    plane.create(&classes());
    let server = DryRun::on(&plane);
    let unedited =
        bases.each_ref().map(|base| base.mutate(base.job["kind"].as_str().unwrap().to_lowercase() + "-0", vec![]));
    wait_until("the valid jobs are accepted", || compare(&server, &unedited) == (0, Vec::new()));

    let mut mutator = Mutator::new(POD_EDITS, seed);
    let mutants: Vec<_> = (0..count)
        .map(|number| {
            bases[(number + number / 7) % bases.len()].mutate(format!("m{number:07}"), mutator.mutant(number))
        })
        .collect();
    let (refused, disagreements): (Vec<_>, Vec<_>) = mutants.chunks(BATCH).map(|batch| compare(&server, batch)).unzip();
    let (refused, disagreements) = (refused.iter().sum::<usize>(), disagreements.concat());
    let distinct = mutants.iter().map(|mutant| &mutant.summary).collect::<BTreeSet<_>>().len();
    println!(
        "seed {seed}: {count} mutants, {distinct} distinct, {refused} refused, {} disagreements",
        disagreements.len()
    );
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!((count / 5..count * 4 / 5).contains(&refused), "the mutants should be a mix of valid and invalid");
}
