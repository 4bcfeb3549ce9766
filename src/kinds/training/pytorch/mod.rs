//! PyTorchJob `kubeflow.org/v1`.

mod elastic;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use self::elastic::ElasticPolicy;
use super::RunPolicy;
use super::controller::{self, Replica, Wiring, replica_name};
use super::framework::{Framework, ReplicaSpecs};
use crate::diagnostic::Findings;
use crate::job::{Blueprint, Duty, Expansion, Job, Kind, Reading, Role, Supervised};
use crate::kinds::INVALID_REPLICAS;
use crate::pod::{self, env_var};
use crate::source::Located;
use crate::yaml::{At, Node, Text, list, map, text};

pub const KIND: Kind = Kind {
    name: "PyTorchJob",
    groups: super::GROUPS,
    version: "v1",
    slug: "pytorchjob-v1",
    spec_schema: SchemaGenerator::subschema_for::<PyTorchJobSpec>,
    read,
};

const MASTER: &str = "Master";
const WORKER: &str = "Worker";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PyTorchJobSpec {
    run_policy: Option<RunPolicy>,
    elastic_policy: Option<At<ElasticPolicy>>,
    pytorch_replica_specs: ReplicaSpecs,
    nproc_per_node: Option<At<String>>,
}

struct PyTorch {
    elastic: Option<ElasticPolicy>,
    /// `None` only when the elastic policy sets the number instead.
    processes: Option<Node>,
    init_image: Text,
    init_tries: Text,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: PyTorchJobSpec = reading.spec()?;
    let specs = &spec.pytorch_replica_specs;
    if let Some(master) = specs.get(MASTER).filter(|master| master.replicas.is_none()) {
        reading.findings.report(
            &INVALID_REPLICAS,
            master,
            "a Master must say how many replicas it has",
            "add `replicas: 1`",
        );
    }
    if let Some(elastic) = &spec.elastic_policy {
        elastic.check(elastic.span, specs.contains_key(WORKER), spec.nproc_per_node.span(), reading.findings);
    }
    let elastic = spec.elastic_policy.map(|policy| policy.value);
    let by_default = elastic.as_ref().is_none_or(|policy| policy.n_proc_per_node.is_none()).then(|| "auto".into());
    let (settings, used) = (&reading.settings.operator, &mut reading.used_settings);
    let waits = specs.contains_key(MASTER) && specs.contains_key(WORKER);
    let wiring = PyTorch {
        elastic,
        processes: spec.nproc_per_node.as_ref().map(Node::from).or(by_default),
        init_image: waits
            .then(|| used.take("init-image", &settings.init_image))
            .flatten()
            .unwrap_or("alpine:3.10".into()),
        init_tries: waits.then(|| used.take("init-tries", &settings.init_tries)).flatten().unwrap_or("100".into()),
    };
    controller::blueprint(wiring, specs, spec.run_policy, reading)
}

impl PyTorch {
    fn env(&self, job: &Job, role: &Role, index: u32) -> Vec<Node> {
        let mut env = vec![env_var("PYTHONUNBUFFERED", "1")];
        if let Some(master) = job.role(MASTER) {
            let (address, port) = (replica_name(job, MASTER, 0), text!("{}", Self::FRAMEWORK.port_of(master)));
            let processes = self.processes.as_ref().and_then(|count| count.str().parse().ok()).unwrap_or(1_i64);
            let rank = text!("{}", index + u32::from(role.duty == Duty::Worker));
            env.extend([
                env_var("MASTER_PORT", &port),
                env_var("PET_MASTER_PORT", port),
                env_var("MASTER_ADDR", &address),
                env_var("PET_MASTER_ADDR", address),
                env_var("WORLD_SIZE", text!("{}", processes.saturating_mul(job.pod_count().into()))),
                env_var("RANK", &rank),
                env_var("PET_NODE_RANK", rank),
            ]);
        }
        env.extend(self.processes.iter().map(|count| env_var("PET_NPROC_PER_NODE", count)));
        match (&self.elastic, job.role(WORKER)) {
            (Some(elastic), Some(workers)) => env.extend(elastic.env(job, workers, Self::FRAMEWORK.port_of(workers))),
            _ => env.push(env_var("PET_NNODES", text!("{}", job.pod_count()))),
        }
        env
    }

    /// Holds a worker back until the master's name resolves, which happens once the master is ready.
    fn wait_for_master(&self, job: &Job) -> Node {
        let script = format!(
            "master={}\ntries={}\n{}",
            replica_name(job, MASTER, 0),
            self.init_tries,
            include_str!("wait-for-master.sh")
        );
        map! {
            "name" => "init-pytorch",
            "image" => &self.init_image,
            "imagePullPolicy" => "IfNotPresent",
            "command" => list!["sh", "-c", script],
            "resources" => map! {
                "limits" => map! { "cpu" => "100m", "memory" => "20Mi" },
                "requests" => map! { "cpu" => "50m", "memory" => "10Mi" },
            },
        }
    }
}

impl Wiring for PyTorch {
    const FRAMEWORK: Framework = Framework {
        specs_field: "pytorchReplicaSpecs",
        controller: "pytorchjob-controller",
        container: "pytorch",
        port_name: "pytorchjob-port",
        port: 23456,
        restart_policy: "OnFailure",
        roles: &[(MASTER, Duty::Leader), (WORKER, Duty::Worker)],
        any_role: false,
    };

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        let wait = job.role(MASTER).map(|_| self.wait_for_master(job));
        for Replica { role, index, pod } in replicas {
            let env = self.env(job, role, *index);
            for container in pod::containers_mut(&mut pod["spec"]) {
                container["env"].extend(&env);
            }
            if let Some(wait) = wait.as_ref().filter(|_| role.duty == Duty::Worker) {
                pod["spec"]["initContainers"].push(wait);
            }
        }
    }

    fn add_objects(&self, job: &Job, out: &mut Expansion) {
        let autoscaler =
            self.elastic.as_ref().zip(job.role(WORKER)).and_then(|(elastic, workers)| elastic.autoscaler(job, workers));
        if let Some(autoscaler) = autoscaler {
            out.add(autoscaler);
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        for role in &job.roles {
            if role.duty == Duty::Leader && role.replicas != 1 {
                let message = format!("a Master is exactly 1 replica, not {}", role.replicas);
                findings.report(
                    &INVALID_REPLICAS,
                    job.count_span(role),
                    message,
                    "use 1, and give the others to `Worker`",
                );
            } else if role.replicas == 0 {
                let help = "use at least 1, or leave the role out";
                findings.report(
                    &INVALID_REPLICAS,
                    job.count_span(role),
                    "the operator refuses a role with zero replicas",
                    help,
                );
            }
        }
    }

    fn supervised(&self) -> Option<Supervised> {
        self.elastic.as_ref()?.metrics.as_ref().map(Supervised::autoscaling)
    }
}
