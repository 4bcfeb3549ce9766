//! XGBoostJob `kubeflow.org/v1`, which also runs LightGBM.

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use super::controller::{self, Wiring, replica_name, world_env};
use super::framework::{self, Framework, MASTER, PodLabels, ReplicaSpecs, WORKER};
use super::{RunPolicy, pitfalls};
use crate::base::diagnostic::Findings;
use crate::job::{Blueprint, Duty, Job, Kind, Library, Reading, Rendezvous, Role};
use crate::k8s::pod::env_var;
use crate::kinds::replicas::Replica;
use crate::yaml::text;

pub const KIND: Kind = Kind {
    id: "XGBoostJob",
    name: "XGBoostJob",
    groups: super::GROUPS,
    version: "v1",
    slug: "xgboostjob-v1",
    spec_schema: SchemaGenerator::subschema_for::<XGBoostJobSpec>,
    read,
    stored: Some(&super::STORED),
    passes_through: false,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct XGBoostJobSpec {
    run_policy: Option<RunPolicy>,
    xgb_replica_specs: ReplicaSpecs,
}

struct XGBoost;

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: XGBoostJobSpec = reading.spec()?;
    framework::check_master_count_is_written(&reading.root["spec"][XGBoost::FRAMEWORK.specs_field], reading.findings);
    controller::blueprint(XGBoost, &spec.xgb_replica_specs, spec.run_policy, reading)
}

impl Wiring for XGBoost {
    const FRAMEWORK: Framework = Framework {
        specs_field: "xgbReplicaSpecs",
        labels: PodLabels::v1("xgboostjob-controller"),
        container: "xgboost",
        port_name: "xgboostjob-port",
        port: 9999,
        restart_policy: "Never",
        roles: &[(MASTER, Duty::Leader), (WORKER, Duty::Worker)],
        any_role: false,
    };

    fn rendezvous(&self, job: &Job, _: &Role) -> Option<Rendezvous> {
        // The master only keeps track of the others, so the Pods are not equals.
        job.role(MASTER).map(|_| Rendezvous::fixed(Library::XGBoost))
    }

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        let Some(master) = job.role(MASTER) else { return };
        let world = world_env(job, &replica_name(job, MASTER, 0), Self::FRAMEWORK.port_of(master));
        let for_lightgbm = job.role(WORKER).filter(|workers| workers.replicas > 0).map(|workers| {
            let addresses: Vec<_> = (0..workers.replicas).map(|index| replica_name(job, WORKER, index)).collect();
            [
                env_var("WORKER_PORT", text!("{}", Self::FRAMEWORK.port_of(workers))),
                env_var("WORKER_ADDRS", addresses.join(",")),
            ]
        });
        let unbuffered = env_var("PYTHONUNBUFFERED", "1");
        for replica in replicas {
            let rank = env_var("RANK", replica.rank());
            replica.add_env(world.iter().chain([&rank, &unbuffered]).chain(for_lightgbm.iter().flatten()));
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        framework::require_master(job, Self::FRAMEWORK.specs_field, findings);
        framework::check_one_master(job, findings);
        if job.role(MASTER).is_some_and(|master| master.replicas == 1) {
            pitfalls::check_empty_roles(job, findings);
        }
    }
}
