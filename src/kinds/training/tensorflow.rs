//! TFJob `kubeflow.org/v1`.

use std::collections::BTreeMap;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::json;

use super::RunPolicy;
use super::controller::{self, Replica, Wiring, replica_name};
use super::framework::{Framework, ReplicaSpecs};
use crate::job::{Blueprint, Duty, Job, Kind, Reading, Role};
use crate::kinds::INVALID_ROLE;
use crate::pod::{self, env_var};
use crate::yaml::Text;

pub const KIND: Kind = Kind {
    name: "TFJob",
    groups: super::GROUPS,
    version: "v1",
    slug: "tfjob-v1",
    spec_schema: SchemaGenerator::subschema_for::<TFJobSpec>,
    read,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct TFJobSpec {
    run_policy: Option<RunPolicy>,
    #[expect(dead_code, reason = "only in the schema: it changes no object")]
    success_policy: Option<String>,
    tf_replica_specs: ReplicaSpecs,
    enable_dynamic_worker: Option<bool>,
}

struct TensorFlow {
    dynamic_workers: bool,
    cluster_domain: Option<Text>,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: TFJobSpec = reading.spec()?;
    let specs = &spec.tf_replica_specs;
    if let (Some(chief), Some(master)) = (specs.get("Chief"), specs.get("Master")) {
        reading
            .findings
            .report(&INVALID_ROLE, master, "a TFJob cannot have both a Master and a Chief", "keep the Chief")
            .related(chief, "the Chief");
    }
    let mut spellings = BTreeMap::new();
    for (name, role) in specs {
        if let Some(other) = spellings.insert(name.to_lowercase(), role) {
            let message = "two roles differ only in case, so their Pods would have the same names";
            reading.findings.report(&INVALID_ROLE, role, message, "rename or remove one").related(other, "the other");
            return None;
        }
    }
    let wiring = TensorFlow {
        dynamic_workers: spec.enable_dynamic_worker == Some(true),
        cluster_domain: reading.used_settings.take("cluster-domain", &reading.settings.operator.cluster_domain),
    };
    controller::blueprint(wiring, specs, spec.run_policy, reading)
}

impl TensorFlow {
    fn addresses(&self, job: &Job, role: &Role) -> Vec<String> {
        let port = Self::FRAMEWORK.port_of(role);
        let address = |index| {
            format!("{}:{port}", job.qualified(&replica_name(job, &role.name, index), self.cluster_domain.as_deref()))
        };
        (0..role.replicas).map(address).collect()
    }
}

/// With dynamic workers, a replica knows only itself and, if it is a worker, the parameter servers.
fn sparse_cluster(cluster: &BTreeMap<String, Vec<String>>, role: &str, index: u32) -> serde_json::Value {
    let own = cluster.get(role).and_then(|addresses| addresses.get(index as usize));
    match role {
        "ps" => json!({ "worker": {}, "ps": [own] }),
        "worker" => json!({ "worker": { index.to_string(): own }, "ps": cluster.get("ps") }),
        _ => json!({ "worker": {}, "ps": [] }),
    }
}

impl Wiring for TensorFlow {
    const FRAMEWORK: Framework = Framework {
        specs_field: "tfReplicaSpecs",
        controller: "tfjob-controller",
        container: "tensorflow",
        port_name: "tfjob-port",
        port: 2222,
        restart_policy: "Never",
        roles: &[
            ("Chief", Duty::Leader),
            ("Master", Duty::Leader),
            ("PS", Duty::Server),
            ("Worker", Duty::Worker),
            ("Evaluator", Duty::Other),
        ],
        any_role: true,
    };

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        let known = job.roles.iter().filter(|role| Self::FRAMEWORK.roles.iter().any(|(name, _)| role.name == *name));
        if known.map(|role| u64::from(role.replicas)).sum::<u64>() == 1 {
            return;
        }
        let cluster: BTreeMap<_, _> =
            job.roles.iter().map(|role| (role.name.to_lowercase(), self.addresses(job, role))).collect();
        let whole_cluster = serde_json::to_string(&cluster).unwrap_or_default();
        for Replica { role, index, pod } in replicas {
            let task_type = role.name.to_lowercase();
            let task = json!({ "type": task_type, "index": index });
            let config = if self.dynamic_workers {
                json!({ "cluster": sparse_cluster(&cluster, &task_type, *index), "task": task }).to_string()
            } else {
                format!(r#"{{"cluster":{whole_cluster},"task":{task},"environment":"cloud"}}"#)
            };
            if let Some(main) = pod::containers_mut(&mut pod["spec"]).get_mut(role.main_container) {
                main["env"].push(env_var("TF_CONFIG", config));
            }
        }
    }
}
