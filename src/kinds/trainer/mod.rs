//! TrainJob `trainer.kubeflow.org/v1alpha1`, as Kubeflow Trainer v2.3.0 runs it. With its runtime it is lowered to a
//! JobSet, which makes batch Jobs. Each replicated job is a role, whose replicas are the Pods of one Job.

mod admission;
mod controller;
mod lowering;
mod mpi;
mod patch;
mod pitfalls;
mod policies;
mod runtime;
mod schema;
mod sent;
mod torchtune;
mod train_job;
mod unresolved;

use std::sync::Arc;

use schemars::SchemaGenerator;

use self::controller::TrainJobController;
pub(super) use self::runtime::KINDS as RUNTIMES;
use self::runtime::RuntimeLookup;
use self::train_job::{MlFramework, NODE, TrainJob};
use super::jobset::{self, NAME_LABEL};
use super::{batch, count, dormant, written_name};
use crate::job::{Blueprint, Duty, Kind, NamedJob, Reading, Role, Stored, StoredRole, Update};
use crate::k8s::keep::Keep::{self, Each};
use crate::k8s::keep::{RESOURCES, fields};
use crate::k8s::schema::MISSING_FIELD;
use crate::yaml::{Node, Path};

const GROUP: &str = "trainer.kubeflow.org";
const CONTROLLER: &str = "trainer.kubeflow.org/trainjob-controller";

pub const KINDS: &[Kind] = &[Kind {
    id: "TrainJob",
    name: "TrainJob",
    groups: &[GROUP],
    version: "v1alpha1",
    slug: "trainjob-v1alpha1",
    spec_schema: SchemaGenerator::subschema_for::<schema::TrainJobSpec>,
    read,
    stored: Some(&STORED),
    passes_through: true,
}];

const STORED: Stored = Stored {
    keep: fields![
        "apiVersion",
        "kind",
        "metadata": Stored::METADATA,
        "spec": fields!["trainer": fields!["numNodes", "resourcesPerNode": RESOURCES]],
        "status": fields!["conditions": Stored::CONDITIONS, "jobsStatus": Each(&fields!["name", "ready"])],
    ],
    roles: |object| {
        let trainer = &object["spec"]["trainer"];
        vec![StoredRole {
            name: NODE,
            pods: count(&trainer["numNodes"], 1).into(),
            pod_spec: unresolved::pod_spec(trainer),
        }]
    },
    progress: |object| batch::progress(&object["status"], object["status"]["jobsStatus"].items()),
    // Its Pods have only the labels of its JobSet, which has its name.
    job_of_pod: |_, labels| labels[NAME_LABEL].as_str().map(NamedJob::IfItExists),
    ..jobset::STORED
};

fn count_path() -> Path {
    Path::of(&["spec", "trainer", "numNodes"])
}

/// Patches may change while the job is suspended, and then only where its Pods go.
fn on_update(path: &Path, is_suspended: bool) -> Update {
    const FIXED: [&str; 7] = [
        "containers",
        "initContainers",
        "volumes",
        "imagePullSecrets",
        "securityContext",
        "serviceAccountName",
        "terminationGracePeriodSeconds",
    ];
    match path.keys().as_slice() {
        [_, "suspend"] => Update::Applied,
        [_, "runtimePatches", inner @ ..] if is_suspended && !inner.iter().any(|key| FIXED.contains(key)) => {
            Update::Applied
        }
        _ => Update::Refused,
    }
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    if !reading.root["spec"].exists() {
        reading.findings.report(&MISSING_FIELD, reading.root, "the job has no `spec`", "add one, with a `runtimeRef`");
        return None;
    }
    admission::check_own_fields(reading.root, reading.findings);
    let dormant = dormant(reading.root, CONTROLLER);
    let runtime = match runtime::find(reading) {
        RuntimeLookup::Usable(runtime) => runtime,
        RuntimeLookup::Unchecked(reason) => return Some(unresolved::blueprint(reading.root, reason, dormant)),
        RuntimeLookup::Refused => return None,
    };
    let ((name, written), findings) = (written_name(reading.root), &mut *reading.findings);
    let train = TrainJob { name: &name, spec: &reading.root["spec"], runtime: &runtime };
    if !admission::patches_apply(train, findings) {
        return None;
    }
    let lowered = train.job_set();
    let set = train.view(&lowered);
    if !set.has_pods(findings) {
        return None;
    }
    admission::check(train, set, findings);
    admission::check_counts(train, set, findings);
    set.admit(findings);
    findings.unless_reported(|findings| set.admit_counts(written, findings));
    let roles = roles(train, &lowered);
    Some(Blueprint { roles, operator: Arc::new(TrainJobController { runtime, dormant }) })
}

fn roles(train: TrainJob, lowered: &Node) -> Vec<Role> {
    let (set, counted) = (train.view(lowered), train.counted_job(lowered));
    let role = |(at, job): (usize, jobset::ReplicatedJob)| Role {
        duty: match job.name() {
            _ if Some(at) == counted => Duty::Worker,
            mpi::LAUNCHER if train.launcher_is_node() => Duty::Leader,
            mpi::LAUNCHER if train.policy() == Some(MlFramework::Mpi) => Duty::Launcher,
            _ => Duty::Other,
        },
        replicas: job.spec().pods(),
        pods_per_replica: job.replicas(),
        replicas_path: (Some(at) == counted).then(count_path),
        main_container: job.pod_spec()["containers"]
            .items()
            .iter()
            .position(|own| own["name"].str() == NODE)
            .unwrap_or(0),
        ..set.role(job)
    };
    set.jobs().enumerate().map(role).collect()
}
