//! MPIJob `kubeflow.org/v1`, as training-operator runs it.

mod access;
mod objects;
mod pitfalls;

use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use super::manager::ManagerName;
use super::roles::{self, HostfileOptions, LAUNCHER, ReplicaSpecs, WORKER};
use super::{JOB_NAME_LABEL, OPERATOR_LABEL};
use crate::base::diagnostic::Findings;
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::job::{
    Blueprint, Expansion, Facts, Gang, Job, JobObject, Kind, Operator, OperatorOnlyFeature, Priorities, Reading, Role,
    Update,
};
use crate::k8s::schema::MISSING_FIELD;
use crate::kinds::training::{self, ReplicaSpec, RunPolicy};
use crate::kinds::{INVALID_ROLE, rename_role};
use crate::yaml::{At, Path, Text, map};

pub const KIND: Kind = Kind {
    id: "MPIJob",
    name: "MPIJob",
    groups: super::GROUPS,
    version: "v1",
    slug: "mpijob-v1",
    spec_schema: SchemaGenerator::subschema_for::<MpiJobSpecV1>,
    read,
    stored: Some(&super::STORED),
    passes_through: false,
};

const MANAGER: ManagerName = ManagerName(training::OPERATOR);
const KUBECTL_IMAGE: &str = "ghcr.io/kubeflow/training-v1/kubectl-delivery:latest";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MpiJobSpecV1 {
    slots_per_worker: Option<At<i32>>,
    clean_pod_policy: Option<At<String>>,
    mpi_replica_specs: ReplicaSpecs,
    main_container: Option<At<String>>,
    run_policy: Option<RunPolicy>,
}

struct TrainingOperator {
    hosts: HostfileOptions,
    run_policy: RunPolicy,
    /// The worker container that ranks start in, if the job names one.
    main_container: Option<At<String>>,
    exit_code_policies: Vec<Span>,
    kubectl_image: Text,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: MpiJobSpecV1 = reading.spec()?;
    let specs = &spec.mpi_replica_specs;
    let hosts = HostfileOptions::new(
        spec.slots_per_worker,
        specs.get(LAUNCHER).is_some_and(|launcher| has_gpu_limit(launcher)),
    );
    let mut roles = hosts.read_roles(specs, "Never", reading)?;
    for (name, spec) in roles::unknown(specs) {
        let message = format!("there is no role `{}`", words::excerpt(name));
        reading
            .findings
            .report(&INVALID_ROLE, spec, message, words::suggest(name, [LAUNCHER, WORKER]))
            .fix(rename_role(&reading.root["spec"]["mpiReplicaSpecs"], name, [WORKER]));
    }
    if !has_complete_containers(&roles, reading.findings) {
        return None;
    }

    let main_container = spec.main_container.filter(|name| !name.is_empty());
    if let (Some(name), [_, workers]) = (&main_container, &mut roles[..]) {
        let containers = workers.template["spec"]["containers"].items();
        workers.main_container = containers.iter().position(|own| own["name"].str() == name.value).unwrap_or(0);
    }
    let mut run_policy = spec.run_policy.unwrap_or_default();
    run_policy.clean_pod_policy = run_policy.clean_pod_policy.or(spec.clean_pod_policy);
    let image = reading.used_settings.take("kubectl-image", &reading.settings.operator.kubectl_image);
    let operator = TrainingOperator {
        hosts,
        run_policy,
        main_container,
        exit_code_policies: training::exit_code_policies(specs),
        kubectl_image: image.unwrap_or(KUBECTL_IMAGE.into()),
    };
    Some(Blueprint { roles, operator: Arc::new(operator) })
}

/// The operator's test for a launcher that runs ranks too. The amount plays no part.
fn has_gpu_limit(launcher: &ReplicaSpec) -> bool {
    let containers = launcher.template.iter().flat_map(|template| template["spec"]["containers"].items());
    containers.flat_map(|container| container["resources"]["limits"].entries()).any(|(name, _)| name.contains("gpu"))
}

/// The operator asks this even of a role that makes no Pod.
fn has_complete_containers(roles: &[Role], findings: &mut Findings) -> bool {
    let mut complete = true;
    for role in roles {
        for container in role.template["spec"]["containers"].items() {
            for field in ["name", "image"].into_iter().filter(|&field| container[field].is_empty()) {
                let message = format!("a container of the role `{}` has no `{field}`", role.name);
                findings.report(&MISSING_FIELD, container.get(field).unwrap_or(container), message, "add one");
                complete = false;
            }
        }
    }
    complete
}

impl Operator for TrainingOperator {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        if !job.is_dormant() {
            self.add_objects(job, out);
        }
    }

    fn gang(&self, job: &Job, priorities: Priorities) -> Gang {
        self.run_policy.gang(job, priorities)
    }

    fn facts(&self, job: &Job) -> Facts {
        Facts {
            pod_labels: map! { OPERATOR_LABEL => "mpijob-controller", JOB_NAME_LABEL => job.named(&job.name) },
            dormant: MANAGER.dormant(&self.run_policy, job),
            cleanup: self.run_policy.cleanup(),
            mpi_world: Some(self.hosts.world(job)),
            ..Facts::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        self.find_pitfalls(job, findings);
    }

    fn operator_only_features(&self, _: &Job) -> Vec<OperatorOnlyFeature> {
        self.run_policy
            .operator_only_features()
            .chain(self.exit_code_policies.iter().map(OperatorOnlyFeature::exit_code_restarts))
            .collect()
    }

    fn job_object(&self, _: &Job) -> JobObject {
        JobObject { time_to_live: self.run_policy.ttl_seconds_after_finished.span(), ..JobObject::default() }
    }

    /// With no webhook for this kind, only the CRD's own rule holds.
    fn on_update(&self, path: &Path) -> Update {
        if *path == Path::of(&["spec", "runPolicy", "schedulingPolicy", "queue"]) {
            Update::Refused
        } else {
            Update::usual(path)
        }
    }
}
