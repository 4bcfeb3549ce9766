//! FlinkCluster `flinkoperator.k8s.io/v1beta1`.

mod admission;
mod arguments;
mod config;
mod edits;
mod gang;
mod manager;
pub(super) mod memory;
mod network;
mod operator_only_features;
pub(super) mod pitfalls;
mod policies;
mod spec;
mod stalls;
mod stored;
mod templates;
mod version;
mod wiring;
mod workloads;

use std::sync::Arc;

use self::spec::{CleanupAction, FlinkClusterSpec};
use self::version::FlinkVersion;
use crate::base::diagnostic::Findings;
use crate::config::Backend;
use crate::job::{
    Blueprint, Cleanup, Expansion, Facts, Gang, Job, JobObject, Kind, Lifetime, Operator, OperatorOnlyFeature,
    Priorities, Reading, Update,
};
use crate::yaml::{Node, Path, map};

pub const KINDS: &[Kind] = &[Kind {
    id: "FlinkCluster",
    name: "FlinkCluster",
    groups: &["flinkoperator.k8s.io"],
    version: "v1beta1",
    slug: "flinkcluster-v1beta1",
    spec_schema: spec::schema,
    read,
    stored: Some(&stored::STORED),
    passes_through: false,
}];

const JOB_MANAGER: &str = "JobManager";
const TASK_MANAGER: &str = "TaskManager";
const SUBMITTER: &str = "Submitter";

struct FlinkCluster {
    spec: FlinkClusterSpec,
    version: FlinkVersion,
    /// False once a fault is reported. Values that broke the schema are then gone from `spec`.
    is_sound: bool,
}

fn read(reading: &mut Reading) -> Option<Blueprint> {
    let spec: FlinkClusterSpec = reading.spec()?;
    let version = FlinkVersion::read(&spec.flink_version, reading.findings)?;
    let mut cluster = FlinkCluster { spec, version, is_sound: !reading.findings.has_invalid() };
    admission::check(&cluster, reading.root, reading.findings);
    stalls::check(&cluster, reading.findings);
    let roles = templates::roles(&cluster, reading.findings);
    cluster.is_sound = !reading.findings.has_invalid();
    Some(Blueprint { roles, operator: Arc::new(cluster) })
}

fn cluster_labels(job: &Job) -> Node {
    map! { "app" => "flink", "cluster" => job.named(&job.name) }
}

fn component_labels(job: &Job, component: &str) -> Node {
    let mut labels = cluster_labels(job);
    labels.set("component", component);
    labels
}

fn labelled(job: &Job, api_version: &str, kind: &str, name: impl Into<Node>, labels: Node) -> Node {
    let mut object = job.object(api_version, kind, name);
    object["metadata"].set("labels", labels);
    object
}

impl FlinkCluster {
    fn pod_labels(&self, job: &Job) -> Node {
        let (labels, spec) = (cluster_labels(job), &self.spec);
        let pods =
            [&spec.job_manager.pod, &spec.task_manager.pod].into_iter().chain(spec.submitted().map(|job| &job.pod));
        let mut written = pods.flat_map(|pod| pod.pod_labels.entries());
        let overridden = written.any(|(key, value)| labels.get(key).is_some_and(|own| own != value));
        if overridden { Node::NULL } else { labels }
    }

    fn cleanup(&self) -> Cleanup {
        match self.spec.job.as_ref().and_then(|job| job.own.cleanup_policy.after_job_succeeds) {
            Some(action) if action.value == CleanupAction::KeepCluster => Cleanup::LeavesRunningPods {
                span: action.span,
                fix: "set `spec.job.cleanupPolicy.afterJobSucceeds: DeleteTaskManager`",
                setting: Some((&["spec", "job", "cleanupPolicy", "afterJobSucceeds"], "DeleteTaskManager")),
            },
            _ => Cleanup::StopsRunningPods,
        }
    }
}

impl Operator for FlinkCluster {
    fn expand(&self, job: &Job, out: &mut Expansion) {
        out.add(config::config_map(self, job, out.is_delivered()));
        network::expand(self, job, out);
        workloads::expand(self, job, out);
        policies::expand(&self.spec, job, out);
    }

    fn gang(&self, job: &Job, _priorities: Priorities) -> Gang {
        gang::of(self, job)
    }

    fn facts(&self, job: &Job) -> Facts {
        Facts {
            pod_labels: self.pod_labels(job),
            own_backend: Some(if self.spec.uses_volcano() { Backend::Volcano } else { Backend::None }),
            lifetime: Lifetime::Lasts,
            cleanup: self.cleanup(),
            ..Facts::default()
        }
    }

    fn job_object(&self, job: &Job) -> JobObject {
        let is_autoscaled = self.spec.task_manager.own.horizontal_pod_autoscaler.is_some() && job.auto_size.is_none();
        JobObject {
            written_by_autoscaler: Vec::from_iter(
                is_autoscaled.then(|| Path::of(&["spec", "taskManager", "replicas"])),
            ),
            state: Some("its state, since no savepoint is taken"),
            ..JobObject::default()
        }
    }

    fn check(&self, job: &Job, findings: &mut Findings) {
        if self.is_sound {
            pitfalls::check(self, job, findings);
        }
    }

    fn operator_only_features(&self, job: &Job) -> Vec<OperatorOnlyFeature> {
        operator_only_features::of(&self.spec, job)
    }

    fn on_update(&self, path: &Path) -> Update {
        edits::effect(&self.spec, path)
    }

    fn refuses_update(&self, objects: [&Node; 2], path: &Path) -> bool {
        edits::is_refused(objects.map(|object| &object["spec"]), path)
    }
}
