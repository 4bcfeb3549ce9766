//! The Pods of a job before its plugins change them, and the names by which they reach each other.

use super::spec::{Task, given};
use super::{VolcanoController, volumes};
use crate::job::{Expansion, Job, Role};
use crate::kinds::replicas::Replica;
use crate::yaml::{Node, Text, map, text};

pub const JOB_NAME: &str = "volcano.sh/job-name";
pub const TASK_NAME: &str = "volcano.sh/task-spec";
pub const PARTITION: &str = "volcano.sh/partition-id";
pub const TASK_INDEX: &str = "volcano.sh/task-index";
const QUEUE_NAME: &str = "volcano.sh/queue-name";
/// Copied from the job, as labels and as annotations.
const PREEMPTION_KEYS: [&str; 2] = ["volcano.sh/preemptable", "volcano.sh/cooldown-time"];
const REVOCABLE_ZONE: &str = "volcano.sh/revocable-zone";
/// Only the first that the job has is copied.
const BUDGET_KEYS: [&str; 2] = ["volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable"];

pub fn name(job_name: &str, role: &Role, index: u32) -> Text {
    text!("{job_name}-{}-{index}", role.name)
}

/// The labels by which the job's Services and its NetworkPolicy find its Pods.
pub fn selector(job: &Job) -> Node {
    map! { JOB_NAME => job.named(&job.name), "volcano.sh/job-namespace" => job.namespace.as_ref() }
}

pub fn hostname(job: &Job, role: &Role, index: u32) -> Text {
    role.template["spec"]["hostname"].non_empty().map_or_else(|| name(&job.name, role, index), |own| own.str().into())
}

pub fn address(job: &Job, role: &Role, index: u32) -> String {
    let subdomain = role.template["spec"]["subdomain"].non_empty().map_or(job.name.as_str(), Node::str);
    [&hostname(job, role, index), ".", subdomain].concat()
}

/// The replicas that host lists name. Those that share the template's `hostname` are listed once.
pub fn listed(role: &Role) -> std::ops::Range<u32> {
    0..if role.template["spec"]["hostname"].is_empty() { role.replicas } else { role.replicas.min(1) }
}

pub fn addresses(job: &Job, role: &Role) -> Vec<String> {
    listed(role).map(|index| address(job, role, index)).collect()
}

pub fn make<'a>(volcano: &VolcanoController, job: &'a Job, out: &Expansion) -> Vec<Replica<'a>> {
    let mut replicas = Vec::new();
    for (task, role) in volcano.spec.tasks.iter().zip(&job.roles) {
        let template = shared_template(volcano, job, task, role);
        let partition_size =
            task.partition_policy.as_ref().and_then(|policy| u32::try_from(policy.partition_size).ok());
        for index in out.indices(role) {
            let mut pod = job.pod(name(&job.name, role, index), &template);
            let written_index = text!("{index}");
            pod.set_label(TASK_INDEX, &written_index);
            pod.set_annotation(TASK_INDEX, written_index);
            if let Some(partition) = partition_size.and_then(|size| index.checked_div(size)) {
                pod.set_label(PARTITION, text!("{partition}"));
            }
            replicas.push(Replica { role, index, pod });
        }
    }
    replicas
}

/// What every Pod of a task has.
fn shared_template(volcano: &VolcanoController, job: &Job, task: &Task, role: &Role) -> Node {
    let mut template = role.template.clone();
    volumes::mount(&volcano.spec.volumes, job, &mut template["spec"]);
    let membership = map! {
        JOB_NAME => job.named(&job.name),
        TASK_NAME => Node::from(&role.name).located(role),
        QUEUE_NAME => volcano.queue(),
    };

    let labels = &mut template["metadata"]["labels"];
    labels.merge(&selector(job));
    labels.merge(&membership);
    copy(job.root().labels(), PREEMPTION_KEYS, labels);

    let annotations = &mut template["metadata"]["annotations"];
    annotations.merge(&membership);
    annotations.merge(&map! {
        "scheduling.k8s.io/group-name" => &job.name,
        "volcano.sh/job-version" => "0",
        "volcano.sh/job-retry-count" => "0",
        "volcano.sh/template-uid" => text!("{}-{}", job.name, role.name),
        "volcano.sh/numa-topology-policy" => given(&task.topology_policy),
    });
    let of_job = job.root().annotations();
    let budget = BUDGET_KEYS.into_iter().find(|key| of_job[*key].exists());
    copy(of_job, PREEMPTION_KEYS.into_iter().chain([REVOCABLE_ZONE]).chain(budget), annotations);
    template
}

fn copy(from: &Node, keys: impl IntoIterator<Item = &'static str>, to: &mut Node) {
    for key in keys.into_iter().filter(|key| from[*key].exists()) {
        to.set(key, &from[key]);
    }
}
