//! JAXJob `kubeflow.org/v1`.

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use super::RunPolicy;
use super::controller::{self, Wiring, replica_name};
use super::framework::{Framework, PodLabels, ReplicaSpecs, WORKER};
use super::pitfalls::IGNORED_FIELD;
use crate::job::{Blueprint, Duty, Job, Kind, Library, Reading, Rendezvous, Role};
use crate::k8s::pod::env_var;
use crate::kinds::replicas::Replica;
use crate::yaml::{Path, text};

pub const KIND: Kind = Kind {
    id: "JAXJob",
    name: "JAXJob",
    groups: super::GROUPS,
    version: "v1",
    slug: "jaxjob-v1",
    spec_schema: SchemaGenerator::subschema_for::<JAXJobSpec>,
    read,
    stored: Some(&super::STORED),
    passes_through: false,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct JAXJobSpec {
    run_policy: Option<RunPolicy>,
    jax_replica_specs: ReplicaSpecs,
}

struct Jax;

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let mut spec: JAXJobSpec = reading.spec()?;
    let manager = spec.run_policy.as_mut().and_then(|policy| policy.managed_by.take());
    if let Some(manager) = manager.filter(|manager| manager.value != super::OPERATOR) {
        let message = "the operator ignores `managedBy` in a JAXJob, and starts the Pods on this cluster itself";
        reading.findings.report(&IGNORED_FIELD, manager, message, "remove it; `suspend: true` holds the job back");
    }
    controller::blueprint(Jax, &spec.jax_replica_specs, spec.run_policy, reading)
}

impl Wiring for Jax {
    const FRAMEWORK: Framework = Framework {
        specs_field: "jaxReplicaSpecs",
        labels: PodLabels::v1("jaxjob-controller"),
        container: "jax",
        port_name: "jaxjob-port",
        port: 6666,
        restart_policy: "Never",
        roles: &[(WORKER, Duty::Worker)],
        any_role: false,
    };

    fn rendezvous(&self, _: &Job, _: &Role) -> Option<Rendezvous> {
        Some(Rendezvous::fixed(Library::Jax))
    }

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        let Some(workers) = job.role(WORKER) else { return };
        let shared = [
            env_var("PYTHONUNBUFFERED", "1"),
            env_var("COORDINATOR_PORT", text!("{}", Self::FRAMEWORK.port_of(workers))),
            env_var("COORDINATOR_ADDRESS", replica_name(job, WORKER, 0)),
            env_var("NUM_PROCESSES", text!("{}", job.pod_count())),
        ];
        for replica in replicas {
            let id = env_var("PROCESS_ID", text!("{}", replica.index));
            replica.add_env(shared.iter().chain([&id]));
        }
    }

    fn refuses_edit(&self, path: &Path) -> bool {
        RunPolicy::refuses_edit(path) && *path != Path::of(&["spec", "runPolicy", "managedBy"])
    }
}
