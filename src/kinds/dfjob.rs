//! DfJob `v1alpha1`: a parameter-server TensorFlow job that sizes itself.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::json;

use super::training::{self, RunPolicy};
use super::{check_job_name, replica_count};
use crate::base::diagnostic::Findings;
use crate::base::source::Span;
use crate::job::{
    Arena, AutoSize, Blueprint, Cleanup, Duty, Expansion, Facts, Gang, Job, Kind, NamedJob, Operator, Priorities,
    Reading, Rendezvous, Role, Stored, Stride,
};
use crate::k8s::names::Syntax;
use crate::k8s::pod::{self, env_var};
use crate::yaml::{At, Node, Path, Text, Untyped, list, map, text};

pub const KINDS: &[Kind] = &[Kind {
    id: "DfJob",
    name: "DfJob",
    groups: &[],
    version: "v1alpha1",
    slug: "dfjob-v1alpha1",
    spec_schema: SchemaGenerator::subschema_for::<DfJobSpec>,
    read,
    stored: Some(&STORED),
    passes_through: false,
}];

const STORED: Stored = Stored {
    job_of_pod,
    role_of_pod: |labels| labels["type"].as_str(),
    index_labels: &[],
    arena: Arena::Nothing,
    ..training::STORED
};

const PORT: i64 = 2222;
const WORK_DIR: &str = "work-dir";
/// Positions in `Job::roles`.
const SERVERS: usize = 0;
const WORKERS: usize = 1;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DfJobSpec {
    replica_specs: DfJobRoles,
}

#[derive(Deserialize, JsonSchema)]
struct DfJobRoles {
    #[serde(rename = "PS")]
    servers: At<DfJobRole>,
    #[serde(rename = "Worker")]
    workers: At<DfJobRole>,
}

#[derive(Deserialize, JsonSchema)]
struct DfJobRole {
    replicas: Option<At<i32>>,
    template: Untyped<PodTemplateSpec>,
}

struct DfJob {
    max_workers: u32,
    extra_servers: u32,
    work_dir: Node,
    work_dir_mount: Node,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let DfJobRoles { servers, workers } = reading.spec::<DfJobSpec>()?.replica_specs;
    check_job_name(reading.root, Syntax::ServiceName, reading.findings);
    let roles = vec![
        role("PS", Duty::Server, &servers, reading.findings),
        role("Worker", Duty::Worker, &workers, reading.findings),
    ];
    let (settings, used) = (&reading.settings.dfjob, &mut reading.used_settings);
    let mounts = roles.iter().any(|role| role.template["spec"]["volumes"].named(WORK_DIR).is_none());
    let host_path = mounts
        .then(|| used.take("host-path", &settings.host_path))
        .flatten()
        .unwrap_or("/data/nfs/k8s-tensorflow".into());
    let mount_path = used.take("mount-path", &settings.mount_path).unwrap_or("/data/tensorflow".into());
    let operator = DfJob {
        max_workers: settings.max_workers.map_or(6, |count| count.get().into()),
        extra_servers: settings.extra_ps.map_or(4, u32::from),
        work_dir: map! { "name" => WORK_DIR, "hostPath" => map! { "path" => host_path, "type" => "Directory" } },
        work_dir_mount: map! { "name" => WORK_DIR, "mountPath" => mount_path },
    };
    Some(Blueprint { roles, operator: Arc::new(operator) })
}

fn role(name: &str, duty: Duty, spec: &At<DfJobRole>, findings: &mut Findings) -> Role {
    Role {
        replicas: replica_count(spec.replicas.as_ref(), 0, findings),
        replicas_path: Some(Path::of(&["spec", "replicaSpecs", name, "replicas"])),
        written_template: Node::from(&spec.template),
        never_exits: duty == Duty::Server,
        ..Role::single(name, spec.span, duty, Node::from(&spec.template))
    }
}

fn replica_name(job: &Job, role: &Role, index: u32) -> Text {
    text!("{}-{}-{index}", job.name, role.name.to_lowercase())
}

/// Its Pods have only the labels `app: <job>-<type>-<index>` and `type`.
fn job_of_pod<'a>(_: &str, labels: &'a Node) -> Option<NamedJob<'a>> {
    let (job_and_role, _) = labels["app"].as_str()?.rsplit_once('-')?;
    let (job, role) = job_and_role.rsplit_once('-')?;
    (role == labels["type"].str()).then_some(NamedJob::IfItExists(job))
}

/// The addresses of all replicas, in the two forms that each one is given.
struct ReplicaAddresses {
    arguments: [Node; 2],
    cluster: String,
}

impl ReplicaAddresses {
    fn of(job: &Job) -> Self {
        let addresses = |role: &Role| {
            (0..role.replicas).map(|index| format!("{}:{PORT}", replica_name(job, role, index))).collect::<Vec<_>>()
        };
        let (servers, workers) = (addresses(&job.roles[SERVERS]), addresses(&job.roles[WORKERS]));
        Self {
            arguments: [
                format!("--ps_hosts={}", servers.join(",")).into(),
                format!("--worker_hosts={}", workers.join(",")).into(),
            ],
            cluster: json!({ "ps": servers, "worker": workers }).to_string(),
        }
    }
}

impl DfJob {
    fn wire(&self, spec: &mut Node, role: &Role, index: u32, hosts: &ReplicaAddresses) {
        spec.set("restartPolicy", "Never");
        if spec["volumes"].named(WORK_DIR).is_none() {
            spec["volumes"].push(&self.work_dir);
        }
        let Some(main) = pod::containers_mut(spec).first_mut() else { return };
        let task_type = role.name.to_lowercase();
        main["args"].extend([format!("--job_name={task_type}"), format!("--task_index={index}")]);
        main["args"].extend(&hosts.arguments);
        let task = json!({ "type": task_type, "index": index });
        main["env"].push(env_var(
            "TF_CONFIG",
            format!(r#"{{"environment":"cloud","cluster":{},"task":{task}}}"#, hosts.cluster),
        ));
        if role.duty == Duty::Server {
            main["env"].push(env_var("CUDA_VISIBLE_DEVICES", "-1"));
        }
        if !main["ports"]
            .items()
            .iter()
            .any(|port| port["containerPort"].as_int() == Some(PORT) && matches!(port["protocol"].str(), "" | "TCP"))
        {
            main["ports"].push(map! { "containerPort" => PORT });
        }
        let mounts_it = |mount: &Node| ["name", "mountPath"].iter().any(|&key| mount[key] == self.work_dir_mount[key]);
        if !main["volumeMounts"].items().iter().any(mounts_it) {
            main["volumeMounts"].push(&self.work_dir_mount);
        }
    }

    fn own_sizing(&self, job: &Job) -> Option<AutoSize> {
        let is_open = |role: usize| job.roles[role].replicas == 0;
        let first_open = [WORKERS, SERVERS].into_iter().find(|&role| is_open(role))?;
        let span = job.count_span(&job.roles[first_open]);
        Some(AutoSize {
            span,
            min: 1,
            max: self.max_workers,
            stride: Stride::MultipleOf(1),
            role: WORKERS,
            role_takes_size: is_open(WORKERS),
            followers: is_open(SERVERS).then_some((SERVERS, self.extra_servers)).into_iter().collect(),
        })
    }
}

impl Operator for DfJob {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        let hosts = ReplicaAddresses::of(job);
        for role in &job.roles {
            for index in out.indices(role) {
                let name = replica_name(job, role, index);
                let labels = map! { "app" => job.named(&name), "type" => role.name.to_lowercase() };
                let port = map! { "name" => "replica-port", "protocol" => "TCP", "port" => PORT, "targetPort" => PORT };
                let mut service = job.object("v1", "Service", &name);
                service["metadata"].set("labels", &labels);
                service.set("spec", map! { "type" => "ClusterIP", "selector" => &labels, "ports" => list![port] });
                out.add_for_replica(role, index, service);

                let mut pod = job.pod(name, &role.template);
                pod["metadata"]["labels"].merge(&labels);
                self.wire(&mut pod["spec"], role, index, &hosts);
                out.add_for_replica(role, index, pod);
            }
        }
    }

    /// Its controller had no gang scheduling, so it gets the PodGroup of a TFJob.
    fn gang(&self, job: &Job, priorities: Priorities) -> Gang {
        Gang { annotations: Node::NULL, ..RunPolicy::default().gang(job, priorities) }
    }

    fn facts(&self, job: &Job) -> Facts {
        let fix = "give PS no GPUs, since it is told to use none";
        Facts {
            cleanup: Cleanup::LeavesRunningPods { span: Span::NONE, fix, setting: None },
            own_sizing: self.own_sizing(job),
            rendezvous: Rendezvous::by_role(job, |role| Some(Rendezvous::tensorflow(job, role))),
            ..Facts::default()
        }
    }
}
