//! One role of the old job as a replicated job of the runtime.

use crate::job::Job;
use crate::simulation::PodFacts;
use crate::yaml::{Node, list, map, text};

/// The name of the container that trains, and of its replicated job.
pub const NODE: &str = "node";
/// The most items that `command`, `args` and `env` of a TrainJob may have.
const LONGEST_LIST: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    /// It is written for the job.
    Own,
    /// It exists, so the job can only patch it.
    Named,
}

/// Moves those of the `fields` that leave the TrainJob room to add to them.
pub fn move_to_trainer(container: &mut Node, fields: &[&str], trainer: &mut Node) {
    for &field in fields {
        if container[field].items().len() <= LONGEST_LIST / 2 {
            trainer.set(field, container.remove(field).filter(|value| !value.is_empty()));
        }
    }
}

pub fn node_container(job: &mut Node) -> &mut Node {
    let containers = job["template"]["spec"]["template"]["spec"]["containers"].item_list();
    let at = containers.iter().position(|container| container["name"].str() == NODE).unwrap_or_else(|| {
        containers.push(map! { "name" => NODE });
        containers.len() - 1
    });
    &mut containers[at]
}

/// A part of a Pod, with its references to the container `from` made to the container `to`.
pub fn renamed(node: &Node, from: &str, to: &str) -> Node {
    const PROFILE: &str = "container.apparmor.security.beta.kubernetes.io/";
    let mut node = node.clone();
    if node.is_map() {
        for (key, value) in node.entry_list() {
            let is_reference = matches!(&**key, "containerName" | "kubectl.kubernetes.io/default-container");
            *value = if is_reference && value.str() == from {
                Node::from(to).located(&*value)
            } else {
                renamed(value, from, to)
            };
            if key.strip_prefix(PROFILE) == Some(from) {
                *key = text!("{PROFILE}{to}");
            }
        }
    } else if node.is_list() {
        node.items_mut().iter_mut().for_each(|item| *item = renamed(item, from, to));
    }
    node
}

/// The Pods of a role as their author wrote them, with the old operator's way to treat a failure.
pub fn replicated_job(name: &str, old: &Job, pod: &PodFacts, is_trainer: bool) -> Node {
    let mut template = renamed(pod.written_template.or(&pod.template), pod.container.0["name"].str(), NODE);
    let containers = template["spec"]["containers"].items_mut();
    if let Some(container) = containers.iter_mut().find(|container| container["name"] == pod.container.0["name"]) {
        container.set("name", NODE);
        // The old operator's entry of the same name came later, and won.
        if container["env"].exists() {
            container["env"].item_list().retain(|entry| pod.injected(entry["name"].str()).is_none());
        }
    }
    if let Some(metadata) = template.get_mut("metadata") {
        _ = ["name", "namespace"].map(|key| metadata.remove(key));
    }
    let retries = Retries::of(old, pod);
    template["spec"].set("restartPolicy", if retries.is_in_place { "OnFailure" } else { "Never" });
    // The old operator may have set these.
    for key in ["schedulerName", "dnsPolicy"] {
        template["spec"].set(key, &pod.spec.0[key]);
    }
    let signals = map! { "operator" => "NotIn", "values" => list![130, 134, 137, 139, 143] };
    let failures = map! { "rules" => list![map! { "action" => "FailJob", "onExitCodes" => signals }] };
    let spec = map! {
        "backoffLimit" => retries.limit,
        "podFailurePolicy" => retries.goes_by_exit_code.then_some(failures),
        "template" => template,
    };
    let labels = map! { "labels" => map! { "trainer.kubeflow.org/trainjob-ancestor-step" => "trainer" } };
    map! { "name" => name, "template" => map! { "metadata" => is_trainer.then_some(labels), "spec" => spec } }
}

/// What happens when a Pod of a role fails.
pub struct Retries {
    /// How often it is tried again. With no limit, this is the largest count that a batch Job takes.
    pub limit: i64,
    /// Whether its container is restarted. If not, it gets a new Pod.
    pub is_in_place: bool,
    /// Whether only some exit codes are retried.
    pub goes_by_exit_code: bool,
}

impl Retries {
    pub const UNLIMITED: i64 = i32::MAX as i64;

    pub fn of(job: &Job, pod: &PodFacts) -> Self {
        let is_in_place = pod.spec.0["restartPolicy"].str() != "Never";
        if pod.object.kind() == "Job" {
            let spec = &pod.object["spec"];
            let limit = spec["backoffLimit"].as_int().unwrap_or(6);
            return Self { limit, is_in_place, goes_by_exit_code: spec["podFailurePolicy"].exists() };
        }
        let spec = &job.root()["spec"];
        let roles = spec.entries().iter().find(|(key, _)| key.ends_with("ReplicaSpecs")).map(|(_, roles)| roles);
        let goes_by_exit_code =
            roles.is_some_and(|roles| roles[pod.name.as_str()]["restartPolicy"].str() == "ExitCode");
        let written = spec["runPolicy"]["backoffLimit"].as_int().unwrap_or(Self::UNLIMITED);
        Self { limit: if is_in_place || goes_by_exit_code { written } else { 0 }, is_in_place, goes_by_exit_code }
    }
}
