//! PaddleJob `kubeflow.org/v1`. With a Master it runs parameter servers, and without one a collective.

use k8s_openapi::api::autoscaling::v2::MetricSpec;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use super::RunPolicy;
use super::controller::{self, Wiring, replica_name};
use super::framework::{Framework, MASTER, PodLabels, ReplicaSpecs, WORKER};
use super::pitfalls::IGNORED_FIELD;
use crate::job::{Blueprint, Duty, Job, Kind, Library, Reading, Rendezvous, Role};
use crate::k8s::pod::env_var;
use crate::kinds::OPERATOR_STALLS;
use crate::kinds::replicas::Replica;
use crate::yaml::{At, Node, Untyped, map, text};

pub const KIND: Kind = Kind {
    id: "PaddleJob",
    name: "PaddleJob",
    groups: super::GROUPS,
    version: "v1",
    slug: "paddlejob-v1",
    spec_schema: SchemaGenerator::subschema_for::<PaddleJobSpec>,
    read,
    stored: Some(&super::STORED),
    passes_through: false,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PaddleJobSpec {
    run_policy: Option<RunPolicy>,
    elastic_policy: Option<At<PaddleElasticPolicy>>,
    paddle_replica_specs: ReplicaSpecs,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "only in the schema: the operator does not use it")]
struct PaddleElasticPolicy {
    min_replicas: Option<i32>,
    max_replicas: Option<i32>,
    max_restarts: Option<i32>,
    metrics: Option<Untyped<Vec<MetricSpec>>>,
}

struct Paddle;

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: PaddleJobSpec = reading.spec()?;
    let specs = &spec.paddle_replica_specs;
    if let Some(elastic) = &spec.elastic_policy {
        if elastic.min_replicas.or(elastic.max_replicas).is_none() && !specs.contains_key(WORKER) {
            let message = "an `elasticPolicy` with no bounds crashes the operator when the job has no `Worker`";
            reading.findings.report(&OPERATOR_STALLS, elastic, message, "remove it");
        } else {
            let message = "the operator ignores the `elasticPolicy` of a PaddleJob, so every Pod is always needed";
            let help = "remove it; `muster/max-replicas` sizes the job from the cluster";
            reading.findings.report(&IGNORED_FIELD, elastic, message, help);
        }
    }
    controller::blueprint(Paddle, specs, spec.run_policy, reading)
}

impl Wiring for Paddle {
    const FRAMEWORK: Framework = Framework {
        specs_field: "paddleReplicaSpecs",
        labels: PodLabels::v1("paddlejob-controller"),
        container: "paddle",
        port_name: "master",
        port: 36543,
        restart_policy: "OnFailure",
        roles: &[(MASTER, Duty::Leader), (WORKER, Duty::Worker)],
        any_role: false,
    };

    fn rendezvous(&self, _: &Job, _: &Role) -> Option<Rendezvous> {
        Some(Rendezvous::fixed(Library::Paddle))
    }

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        let Some(hosts) = job.role(MASTER).or_else(|| job.role(WORKER)) else { return };
        let port = Self::FRAMEWORK.port_of(hosts);
        let shared = [
            env_var("PYTHONUNBUFFERED", "1"),
            env_var("PADDLE_JOB_ID", &job.name),
            env_var("PADDLE_NNODES", text!("{}", job.pod_count())),
        ];
        // The Pod that holds the rendezvous knows that by finding its own address here.
        let own_address = map! { "fieldRef" => map! { "fieldPath" => "status.podIP" } };
        let of_host = [
            map! { "name" => "POD_IP_DUMMY", "valueFrom" => own_address },
            env_var("PADDLE_MASTER", text!("$(POD_IP_DUMMY):{port}")),
        ];
        let of_others = [env_var("PADDLE_MASTER", text!("{}:{port}", replica_name(job, &hosts.name, 0)))];
        let [server, trainer] = ["PADDLE_SERVER_NUM", "PADDLE_TRAINER_NUM"].map(|name| env_var(name, "1"));
        for replica in replicas {
            let is_host = replica.role.name == hosts.name && replica.index == 0;
            let master: &[Node] = if is_host { &of_host } else { &of_others };
            let count = if replica.role.duty == Duty::Leader { &server } else { &trainer };
            replica.add_env(shared.iter().chain(master).chain((hosts.duty == Duty::Leader).then_some(count)));
        }
    }

    fn leads(&self, _: &Job, role: &Role, _: u32) -> bool {
        role.duty == Duty::Leader
    }
}
