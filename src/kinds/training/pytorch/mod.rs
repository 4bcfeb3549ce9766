//! PyTorchJob `kubeflow.org/v1`.

mod elastic;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use self::elastic::ElasticPolicy;
use super::controller::{self, Wiring, replica_name};
use super::framework::{self, Framework, MASTER, PodLabels, ReplicaSpecs, WORKER};
use super::{RunPolicy, pitfalls};
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::job::{Blueprint, Duty, Expansion, Job, Kind, Library, OperatorOnlyFeature, Reading, Rendezvous, Role};
use crate::k8s::pod::env_var;
use crate::kinds::INVALID_REPLICAS;
use crate::kinds::replicas::{Replica, edit_shared_list};
use crate::yaml::{At, Node, Text, list, map, text};

pub const KIND: Kind = Kind {
    id: "PyTorchJob",
    name: "PyTorchJob",
    groups: super::GROUPS,
    version: "v1",
    slug: "pytorchjob-v1",
    spec_schema: SchemaGenerator::subschema_for::<PyTorchJobSpec>,
    read,
    stored: Some(&super::STORED),
    passes_through: false,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PyTorchJobSpec {
    run_policy: Option<RunPolicy>,
    elastic_policy: Option<At<ElasticPolicy>>,
    pytorch_replica_specs: ReplicaSpecs,
    nproc_per_node: Option<At<String>>,
}

pub struct PyTorch {
    elastic: Option<ElasticPolicy>,
    /// `None` only when the elastic policy sets the number instead.
    processes: Option<Node>,
    init_image: Text,
    init_tries: Text,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: PyTorchJobSpec = reading.spec()?;
    let specs = &spec.pytorch_replica_specs;
    framework::check_master_count_is_written(&reading.root["spec"][PyTorch::FRAMEWORK.specs_field], reading.findings);
    if let Some(count) = spec.nproc_per_node.as_ref().filter(|count| count.parse::<u32>().is_err()) {
        let outcome = "passes it to torchrun, which stops at start";
        pitfalls::check_choice("nprocPerNode", Some(count), &["auto", "gpu", "cpu", "xpu"], outcome, reading.findings);
    }
    if let Some(elastic) = &spec.elastic_policy {
        elastic.check(
            &reading.root["spec"]["elasticPolicy"],
            specs.contains_key(WORKER),
            spec.nproc_per_node.span(),
            reading.findings,
        );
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
    /// The variables that every Pod gets before its rank.
    fn master_env(&self, job: &Job) -> Vec<Node> {
        let mut env = vec![env_var("PYTHONUNBUFFERED", "1")];
        if let Some(master) = job.role(MASTER) {
            let (address, port) = (replica_name(job, MASTER, 0), text!("{}", Self::FRAMEWORK.port_of(master)));
            let processes = self.processes.as_ref().and_then(|count| count.str().parse().ok()).unwrap_or(1_i64);
            env.extend([
                env_var("MASTER_PORT", &port),
                env_var("PET_MASTER_PORT", port),
                env_var("MASTER_ADDR", &address),
                env_var("PET_MASTER_ADDR", address),
                env_var("WORLD_SIZE", text!("{}", processes.saturating_mul(job.pod_count().into()))),
            ]);
        }
        env
    }

    /// The variables that every Pod gets after its rank.
    fn torchrun_env(&self, job: &Job) -> Vec<Node> {
        let mut env: Vec<_> = self.processes.iter().map(|count| env_var("PET_NPROC_PER_NODE", count)).collect();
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
        labels: PodLabels::v1("pytorchjob-controller"),
        container: "pytorch",
        port_name: "pytorchjob-port",
        port: 23456,
        restart_policy: "OnFailure",
        roles: &[(MASTER, Duty::Leader), (WORKER, Duty::Worker)],
        any_role: false,
    };

    fn rendezvous(&self, job: &Job, _: &Role) -> Option<Rendezvous> {
        let has_master = job.role(MASTER).is_some();
        Some(Rendezvous {
            library: Library::Torch,
            needs_every_pod: has_master && self.elastic.is_none(),
            ranks_each_pod: has_master,
        })
    }

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        let (before, after) = (self.master_env(job), self.torchrun_env(job));
        let has_master = job.role(MASTER).is_some();
        for replica in replicas.iter_mut() {
            let rank = replica.rank();
            let ranks = has_master.then(|| [env_var("RANK", &rank), env_var("PET_NODE_RANK", &rank)]);
            replica.add_env(before.iter().chain(ranks.iter().flatten()).chain(&after));
        }
        edit_shared_list(replicas, "initContainers", |role, spec| {
            if has_master && role.duty == Duty::Worker {
                spec["initContainers"].push(self.wait_for_master(job));
            }
        });
    }

    fn add_objects(&self, job: &Job, out: &mut Expansion) {
        let autoscaler =
            self.elastic.as_ref().zip(job.role(WORKER)).and_then(|(elastic, workers)| elastic.autoscaler(job, workers));
        if let Some(autoscaler) = autoscaler {
            out.add(autoscaler);
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        framework::check_one_master(job, findings);
        let Some(workers) = job.role(WORKER) else { return };
        // A negative count is read as 0, and has its own error.
        if workers
            .replicas_path
            .as_ref()
            .and_then(|path| job.root().at(&path.0).as_int())
            .is_some_and(|count| count < 0)
        {
            return;
        }
        if workers.replicas == 0 {
            let message = "the operator refuses a role with zero replicas";
            findings.report(
                &INVALID_REPLICAS,
                job.count_span(workers),
                message,
                "use at least 1, or leave the role out",
            );
        } else if let Some(elastic) = &self.elastic {
            elastic.check_range(job, workers, findings);
        }
    }

    fn autoscaled_role<'a>(&self, job: &'a Job) -> Option<&'a Role> {
        let workers = job.role(WORKER)?;
        self.elastic.as_ref()?.is_autoscaled(workers).then_some(workers)
    }

    fn operator_only_features(&self) -> Option<OperatorOnlyFeature> {
        self.elastic.as_ref()?.metrics.as_ref().map(OperatorOnlyFeature::autoscaling)
    }
}
