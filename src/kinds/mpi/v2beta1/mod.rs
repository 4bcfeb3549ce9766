//! MPIJob `kubeflow.org/v2beta1`, as mpi-operator runs it.

mod gang;
mod objects;
mod pitfalls;
mod validate;

use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

pub(in crate::kinds) use self::pitfalls::WORKER_WITHOUT_SSHD;
use super::manager::ManagerName;
use super::roles::{HostfileOptions, ReplicaSpecs, WORKER};
use super::{JOB_NAME_LABEL, OPERATOR_LABEL};
use crate::base::diagnostic::Findings;
use crate::job::{Blueprint, Expansion, Facts, Gang, Job, Kind, Operator, OperatorOnlyFeature, Priorities, Reading};
use crate::kinds::training::RunPolicy;
use crate::yaml::{At, Text, map};

pub const KIND: Kind = Kind {
    id: "MPIJob",
    name: "MPIJob",
    groups: super::GROUPS,
    version: "v2beta1",
    slug: "mpijob-v2beta1",
    spec_schema: SchemaGenerator::subschema_for::<MpiJobSpec>,
    read,
    stored: Some(&super::STORED),
    passes_through: false,
};

const MANAGER: ManagerName = ManagerName("kubeflow.org/mpi-operator");
const ROOT_SSH_FOLDER: &str = "/root/.ssh";
const AT_STARTUP: &str = "AtStartup";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MpiJobSpec {
    #[schemars(extend("default" = 1))]
    slots_per_worker: Option<At<i32>>,
    #[schemars(extend("default" = false))]
    run_launcher_as_worker: Option<bool>,
    run_policy: Option<RunPolicy>,
    mpi_replica_specs: ReplicaSpecs,
    #[schemars(extend("default" = ROOT_SSH_FOLDER))]
    ssh_auth_mount_path: Option<At<String>>,
    #[schemars(extend("default" = AT_STARTUP))]
    launcher_creation_policy: Option<At<String>>,
    #[schemars(with = "Implementation", extend("default" = "OpenMPI"))]
    mpi_implementation: Option<At<Implementation>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
enum Implementation {
    #[default]
    #[serde(rename = "OpenMPI")]
    OpenMpi,
    Intel,
    #[serde(rename = "MPICH")]
    Mpich,
}

struct MpiOperator {
    hosts: HostfileOptions,
    implementation: At<Implementation>,
    run_policy: RunPolicy,
    /// These include the roles that the operator runs nothing for, since it still counts their resources.
    specs: ReplicaSpecs,
    ssh_folder: At<String>,
    /// A `launcherCreationPolicy` that holds the launcher back until the workers are ready.
    late_launcher: Option<At<String>>,
    cluster_domain: Option<Text>,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: MpiJobSpec = reading.spec()?;
    let domain = reading.used_settings.take("cluster-domain", &reading.settings.operator.cluster_domain);
    let ssh_folder = spec.ssh_auth_mount_path.filter(|path| !path.is_empty());
    let operator = MpiOperator {
        hosts: HostfileOptions::new(spec.slots_per_worker, spec.run_launcher_as_worker.unwrap_or_default()),
        implementation: spec.mpi_implementation.unwrap_or_default(),
        run_policy: spec.run_policy.unwrap_or_default(),
        specs: spec.mpi_replica_specs,
        ssh_folder: ssh_folder.unwrap_or_else(|| At { value: ROOT_SSH_FOLDER.into(), ..At::default() }),
        late_launcher: spec.launcher_creation_policy.filter(|policy| !["", AT_STARTUP].contains(&policy.as_str())),
        cluster_domain: domain.filter(|domain| !domain.is_empty()),
    };
    operator.validate(reading.root, reading.findings);
    let roles = operator.hosts.read_roles(&operator.specs, "OnFailure", reading)?;
    Some(Blueprint { roles, operator: Arc::new(operator) })
}

impl MpiOperator {
    fn is_managed_elsewhere(&self) -> bool {
        MANAGER.other(&self.run_policy).is_some()
    }
}

impl Operator for MpiOperator {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        if !self.is_managed_elsewhere() {
            self.add_objects(job, out);
        }
    }

    fn gang(&self, job: &Job, priorities: Priorities) -> Gang {
        self.pod_group(job, priorities)
    }

    fn facts(&self, job: &Job) -> Facts {
        Facts {
            pod_labels: map! { OPERATOR_LABEL => "mpi-operator", JOB_NAME_LABEL => job.named(&job.name) },
            dormant: MANAGER.dormant(&self.run_policy, job),
            cleanup: self.run_policy.cleanup(),
            mpi_world: Some(self.hosts.world(job)),
            ssh_secret: (!self.is_managed_elsewhere()).then(|| objects::ssh_secret(job)),
            ..Facts::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        self.validate_counts(job, findings);
        self.find_pitfalls(job, findings);
    }

    /// The retry limit and the deadline are not here, since the launcher's batch Job keeps them.
    fn operator_only_features(&self, job: &Job) -> Vec<OperatorOnlyFeature> {
        let has_workers = job.role(WORKER).is_some();
        let late_launcher = if has_workers { self.late_launcher.as_ref() } else { None };
        let early_launcher = late_launcher.map(|policy| {
            OperatorOnlyFeature::new(
                policy,
                "nothing holds the launcher back, so it may use up its retries before the workers are ready",
                "wait for the hosts of /etc/mpi/hostfile in the launcher's command, and remove this field",
            )
        });
        let calls_back = has_workers && self.implementation.value != Implementation::OpenMpi;
        let no_search_domain = (calls_back && job.namespace.is_none()).then(|| {
            OperatorOnlyFeature::new(
                self.implementation,
                "the workers cannot resolve the launcher's name, since their DNS search domain needs the namespace",
                "set `metadata.namespace`, or pass --namespace",
            )
        });
        let time_to_live = self.run_policy.ttl_seconds_after_finished.map(OperatorOnlyFeature::time_to_live);
        [early_launcher, no_search_domain, time_to_live].into_iter().flatten().collect()
    }
}
