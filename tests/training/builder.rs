//! Jobs written in a line, and tables of them that are checked in one run.

use crate::support::{Repo, replaced};

pub struct Kind {
    api_version: &'static str,
    name: &'static str,
    roles_field: &'static str,
    container: &'static str,
}

const fn v1(name: &'static str, roles_field: &'static str, container: &'static str) -> Kind {
    Kind { api_version: "kubeflow.org/v1", name, roles_field, container }
}

pub const PYTORCH: Kind = v1("PyTorchJob", "pytorchReplicaSpecs", "pytorch");
pub const TENSORFLOW: Kind = v1("TFJob", "tfReplicaSpecs", "tensorflow");
pub const XGBOOST: Kind = v1("XGBoostJob", "xgbReplicaSpecs", "xgboost");
pub const PADDLE: Kind = v1("PaddleJob", "paddleReplicaSpecs", "paddle");
pub const JAX: Kind = v1("JAXJob", "jaxReplicaSpecs", "jax");
pub const MPI_V1: Kind = v1("MPIJob", "mpiReplicaSpecs", "mpi");
pub const MPI: Kind = Kind { api_version: "kubeflow.org/v2beta1", ..MPI_V1 };
pub const OLD_PYTORCH: Kind = Kind { api_version: "kubeflow.org/v1alpha2", ..PYTORCH };
pub const OLD_TENSORFLOW: Kind = Kind { api_version: "kubeflow.org/v1alpha2", ..TENSORFLOW };
pub const DFJOB: Kind = Kind { api_version: "example.com/v1alpha1", ..v1("DfJob", "replicaSpecs", "main") };
pub const VOLCANO: Kind = Kind { api_version: "batch.volcano.sh/v1alpha1", ..v1("Job", "tasks", "main") };

impl Kind {
    /// The job `train`. `spec`, like the fields that a [`Role`] takes, is the inside of a YAML flow map.
    pub fn job(&self, spec: &str, roles: &[Role]) -> String {
        let Self { api_version, name, roles_field, container: main } = self;
        let mut text = format!("apiVersion: {api_version}\nkind: {name}\nmetadata: {{name: train}}\n");
        let is_list = *roles_field == "tasks";
        let entries = roles.iter().map(|Role { name, own, pod, container }| {
            let containers = format!("[{{{container} name: {main}, image: example.com/train:1}}]");
            let fields = format!("{own} template: {{spec: {{{pod} containers: {containers}}}}}");
            if is_list { format!("{{name: {name}, {fields}}}") } else { format!("{name}: {{{fields}}}") }
        });
        let entries = entries.collect::<Vec<_>>().join(",\n  ");
        let roles = if is_list { format!("[{entries}]") } else { format!("{{{entries}}}") };
        text += &format!("spec: {{{roles_field}: {roles}, {spec}}}\n");
        text
    }
}

#[derive(Clone, Default)]
pub struct Role {
    name: &'static str,
    own: String,
    pod: String,
    container: String,
}

pub fn role(name: &'static str, replicas: i32) -> Role {
    uncounted(name).own(&format!("replicas: {replicas}"))
}

pub fn uncounted(name: &'static str) -> Role {
    Role { name, ..Role::default() }
}

impl Role {
    pub fn own(self, fields: &str) -> Self {
        Self { own: format!("{} {fields},", self.own), ..self }
    }

    pub fn pod(self, fields: &str) -> Self {
        Self { pod: format!("{} {fields},", self.pod), ..self }
    }

    pub fn container(self, fields: &str) -> Self {
        Self { container: format!("{} {fields},", self.container), ..self }
    }

    pub fn gpus(self, count: u32) -> Self {
        self.container(&format!("resources: {{limits: {{nvidia.com/gpu: {count}}}}}"))
    }
}

pub fn with_metadata(job: &str, fields: &str) -> String {
    replaced(job, "\nmetadata: {", &format!("\nmetadata: {{{fields}, "))
}

/// Asserts that each job breaks exactly the rules that are named beside it, sorted and parted by spaces.
#[track_caller]
pub fn assert_findings(arguments: &str, cases: impl IntoIterator<Item = (String, &'static str)>) {
    let (repo, cases) = (Repo::new(), Vec::from_iter(cases));
    for (number, (job, _)) in cases.iter().enumerate() {
        repo.write(&format!("{number}.yaml"), with_metadata(job, &format!("namespace: case-{number}")));
    }
    let report = repo.muster(&format!("check --format json {arguments}")).json();
    assert_eq!(report["summary"]["jobs"], cases.len(), "{report:#}");
    let mut wrong = Vec::new();
    for (number, (job, expected)) in cases.iter().enumerate() {
        let all = report["diagnostics"].as_array().unwrap().iter();
        let found: Vec<_> = all.filter(|found| found["file"] == format!("{number}.yaml")).collect();
        let mut rules: Vec<_> = found.iter().map(|found| found["rule"].as_str().unwrap()).collect();
        rules.sort_unstable();
        rules.dedup();
        if rules.join(" ") != *expected {
            let messages: Vec<_> = found.iter().map(|found| found["message"].as_str().unwrap()).collect();
            wrong.push(format!("{job}should give [{expected}], and gives {rules:?}: {messages:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
