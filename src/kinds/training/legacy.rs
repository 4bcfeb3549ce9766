//! PyTorchJob and TFJob `v1alpha2`, as their controllers of 2018 ran them.

use std::collections::BTreeMap;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use super::RunPolicy;
use super::controller::{self, Wiring, replica_name, world_env};
use super::framework::{self, Framework, MASTER, PodLabels, ReplicaSpecs};
use super::pitfalls::IGNORED_FIELD;
use super::pytorch::PyTorch;
use super::tensorflow::{self, TensorFlow};
use crate::base::diagnostic::{Findings, Fix, rules};
use crate::job::{Blueprint, Cleanup, Duty, Job, Kind, Library, Reading, Rendezvous, Role};
use crate::k8s::pod::env_var;
use crate::kinds::replicas::Replica;
use crate::yaml::edit;
use crate::yaml::{At, Node, Path, map};

rules! {
    /// A job is written for `v1alpha2`, which no current operator serves.
    ///
    /// muster still makes the Pods that the old controller made. To move to `kubeflow.org/v1`, put
    /// `cleanPodPolicy` and the time to live under `spec.runPolicy`, and write out the defaults that changed:
    /// `cleanPodPolicy` was `Running`, and the `restartPolicy` of a PyTorchJob was `Never`.
    DEPRECATED_VERSION = "deprecated-version", Pitfall, Warning;
}

pub const PYTORCH: Kind = Kind {
    id: "PyTorchJob",
    name: "PyTorchJob",
    groups: &["pytorch.kubeflow.org", "kubeflow.org"],
    version: "v1alpha2",
    slug: "pytorchjob-v1alpha2",
    spec_schema: SchemaGenerator::subschema_for::<LegacyPyTorchJobSpec>,
    read: read_pytorch,
    stored: Some(&super::STORED),
    passes_through: false,
};

pub const TENSORFLOW: Kind = Kind {
    id: "TFJob",
    name: "TFJob",
    groups: super::GROUPS,
    version: "v1alpha2",
    slug: "tfjob-v1alpha2",
    spec_schema: SchemaGenerator::subschema_for::<LegacyTFJobSpec>,
    read: read_tensorflow,
    stored: Some(&super::stored::STORED_TF_JOB),
    passes_through: false,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LegacyPyTorchJobSpec {
    clean_pod_policy: Option<At<String>>,
    ttl_seconds_after_finishing: Option<At<i32>>,
    ttl_seconds_after_finished: Option<At<i32>>,
    pytorch_replica_specs: ReplicaSpecs,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LegacyTFJobSpec {
    clean_pod_policy: Option<At<String>>,
    ttl_seconds_after_finishing: Option<At<i32>>,
    ttl_seconds_after_finished: Option<At<i32>>,
    tf_replica_specs: ReplicaSpecs,
}

fn read_pytorch(reading: &mut Reading) -> Option<Blueprint> {
    let spec: LegacyPyTorchJobSpec = reading.spec()?;
    let roles = "; name the roles `Master` and `Worker`, each with `replicas` and `restartPolicy`";
    report_age(roles, spec.ttl_seconds_after_finished, reading);
    let policy = run_policy(spec.clean_pod_policy, spec.ttl_seconds_after_finishing);
    controller::blueprint(Legacy(LegacyPyTorch), &spec.pytorch_replica_specs, Some(policy), reading)
}

fn read_tensorflow(reading: &mut Reading) -> Option<Blueprint> {
    let spec: LegacyTFJobSpec = reading.spec()?;
    report_age("", spec.ttl_seconds_after_finished, reading);
    let policy = run_policy(spec.clean_pod_policy, spec.ttl_seconds_after_finishing);
    controller::blueprint(Legacy(LegacyTensorFlow), &spec.tf_replica_specs, Some(policy), reading)
}

fn run_policy(clean_pod_policy: Option<At<String>>, time_to_live: Option<At<i32>>) -> RunPolicy {
    RunPolicy { clean_pod_policy, ttl_seconds_after_finished: time_to_live, ..RunPolicy::default() }
}

fn report_age(more_help: &str, newer_time_to_live: Option<At<i32>>, reading: &mut Reading) {
    let message = format!("{} `v1alpha2` is deprecated, and no current operator serves it", reading.root.kind());
    let help = format!(
        "write `apiVersion: kubeflow.org/v1`, and set `cleanPodPolicy` (it was `Running` by default) and any \
         `ttlSecondsAfterFinished` under `spec.runPolicy`{more_help}"
    );
    reading
        .findings
        .report(&DEPRECATED_VERSION, &reading.root["apiVersion"], message, help)
        .fix(move_to_v1(reading.root));
    if let Some(seconds) = newer_time_to_live {
        let message = "the `v1alpha2` controller ignores `ttlSecondsAfterFinished`, so the finished job stays";
        reading.findings.report(&IGNORED_FIELD, seconds, message, "it spells the field `ttlSecondsAfterFinishing`");
    }
}

/// The version is part of the revision, so this restarts the job.
fn move_to_v1(root: &Node) -> Option<Fix> {
    let spec = &root["spec"];
    let run_policy = map! {
        "cleanPodPolicy" => spec["cleanPodPolicy"].as_str().unwrap_or("Running"),
        "ttlSecondsAfterFinished" => spec["ttlSecondsAfterFinishing"].or(&spec["ttlSecondsAfterFinished"]).as_int(),
    };
    let moved = ["cleanPodPolicy", "ttlSecondsAfterFinishing", "ttlSecondsAfterFinished"].map(|field| spec.get(field));
    let mut change =
        edit::replace(&root["apiVersion"], "kubeflow.org/v1").and(edit::set(spec, &["runPolicy"], run_policy));
    change = moved.into_iter().flatten().map(edit::remove).fold(change, edit::Change::and);
    // The default policy of a PyTorchJob has changed.
    for (_, role) in spec["pytorchReplicaSpecs"].entries().iter().filter(|(_, role)| role["restartPolicy"].is_empty()) {
        change = change.and(edit::set(role, &["restartPolicy"], "Never"));
    }
    change.guess("move to `kubeflow.org/v1`, which restarts the job")
}

/// What both old controllers do differently from today's.
struct Legacy<W>(W);

impl<W: Wiring> Wiring for Legacy<W> {
    const FRAMEWORK: Framework = W::FRAMEWORK;

    fn rendezvous(&self, job: &Job, role: &Role) -> Option<Rendezvous> {
        self.0.rendezvous(job, role)
    }

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        self.0.connect(job, replicas);
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        self.0.check(job, findings);
    }

    fn leads(&self, _: &Job, _: &Role, _: u32) -> bool {
        false
    }

    fn exposes(&self, port: &Node) -> bool {
        port["name"].str() == W::FRAMEWORK.port_name
    }

    fn cleanup(&self, run_policy: &RunPolicy) -> Cleanup {
        match &run_policy.clean_pod_policy {
            Some(policy) if policy.value == "None" => Cleanup::LeavesRunningPods {
                span: policy.span,
                fix: "set `spec.cleanPodPolicy: Running`",
                setting: Some((&["spec", "cleanPodPolicy"], "Running")),
            },
            _ => Cleanup::StopsRunningPods,
        }
    }

    fn refuses_edit(&self, _: &Path) -> bool {
        false
    }
}

struct LegacyPyTorch;

impl Wiring for LegacyPyTorch {
    const FRAMEWORK: Framework = Framework {
        labels: PodLabels {
            controller: ("group_name", "pytorch.kubeflow.org"),
            job_name: "pytorch_job_name",
            role: "pytorch-replica-type",
            index: "pytorch-replica-index",
        },
        restart_policy: "Never",
        any_role: true,
        ..PyTorch::FRAMEWORK
    };

    fn rendezvous(&self, job: &Job, _: &Role) -> Option<Rendezvous> {
        job.role(MASTER).map(|_| Rendezvous { ranks_each_pod: true, ..Rendezvous::fixed(Library::Torch) })
    }

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        let Some(master) = job.role(MASTER) else { return };
        let world_at = |address: &str| world_env(job, address, Self::FRAMEWORK.port_of(master));
        let (of_master, of_others) = (world_at("localhost"), world_at(&replica_name(job, MASTER, 0)));
        let unbuffered = env_var("PYTHONUNBUFFERED", "0");
        for replica in replicas {
            let world = if replica.role.duty == Duty::Leader { &of_master } else { &of_others };
            let rank = env_var("RANK", replica.rank());
            replica.add_env(world.iter().chain([&rank, &unbuffered]));
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        framework::require_master(job, Self::FRAMEWORK.specs_field, findings);
        framework::check_one_master(job, findings);
    }
}

struct LegacyTensorFlow;

impl Wiring for LegacyTensorFlow {
    const FRAMEWORK: Framework = Framework {
        labels: PodLabels {
            controller: ("group_name", "kubeflow.org"),
            job_name: "tf_job_name",
            role: "tf-replica-type",
            index: "tf-replica-index",
        },
        ..TensorFlow::FRAMEWORK
    };

    fn rendezvous(&self, job: &Job, role: &Role) -> Option<Rendezvous> {
        Some(Rendezvous::tensorflow(job, role))
    }

    fn connect(&self, job: &Job, replicas: &mut [Replica]) {
        let addresses = |role| tensorflow::addresses(job, role, "");
        let members = job.roles.iter().filter(|role| role.name != "Evaluator");
        let cluster: BTreeMap<_, _> = members.map(|role| (role.name.to_lowercase(), addresses(role))).collect();
        let cluster = serde_json::to_string(&cluster).unwrap_or_default();
        for replica in replicas {
            replica.add_env(&[env_var("TF_CONFIG", tensorflow::config(&cluster, replica))]);
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        tensorflow::check_roles(job, findings);
    }
}
