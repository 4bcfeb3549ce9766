//! What Kueue does when something that it has admitted changes under its old name.

use super::fields::FieldChange;
use crate::job::{Job, KUEUE_PRIORITY_LABEL, KUEUE_QUEUE_LABEL, Update};
use crate::yaml::Node;

const TIME_LIMIT_LABEL: &str = "kueue.x-k8s.io/max-exec-time-seconds";
const PREBUILT_WORKLOAD_LABEL: &str = "kueue.x-k8s.io/prebuilt-workload-name";
const ELASTIC_ANNOTATION: &str = "kueue.x-k8s.io/elastic-job";

/// How Kueue holds back the Pods of a kind.
#[derive(PartialEq, Eq)]
enum KueueControl {
    /// It suspends the object, and keeps a Workload with the object's counts and containers.
    AsJob,
    /// It gates the Pods, in groups that may not change their shape.
    AsGroups,
    /// It gates each Pod alone.
    PodByPod,
}

fn control(object: &Node) -> Option<KueueControl> {
    match (object.group(), object.kind()) {
        ("leaderworkerset.x-k8s.io", _) | ("apps", "StatefulSet") => Some(KueueControl::AsGroups),
        ("apps", "Deployment") | ("", "Pod") => Some(KueueControl::PodByPod),
        ("batch", "Job") | ("sagemaker.amazonaws.com", _) => Some(KueueControl::AsJob),
        ("kubeflow.org" | "trainer.kubeflow.org" | "jobset.x-k8s.io" | "ray.io", _) => Some(KueueControl::AsJob),
        ("workload.codeflare.dev", _) | ("sparkoperator.k8s.io", "SparkApplication") => Some(KueueControl::AsJob),
        _ => None,
    }
}

fn is_queued(object: &Node) -> bool {
    object.labels()[KUEUE_QUEUE_LABEL].exists()
}

/// Whether Kueue's webhook refuses the change to `object`. A job that `is_held` by its own `suspend` may still join a queue.
pub fn refuses(object: &Node, field: &FieldChange, is_held: bool) -> bool {
    let Some(control) = control(object) else { return false };
    match field.steps.keys()[..] {
        ["metadata", "labels", KUEUE_QUEUE_LABEL] => !is_held,
        _ if !is_queued(object) => false,
        ["metadata", "labels", KUEUE_PRIORITY_LABEL] => !field.before.exists() || !field.after.exists(),
        ["metadata", "labels", TIME_LIMIT_LABEL | PREBUILT_WORKLOAD_LABEL] => control == KueueControl::AsJob,
        ["metadata", "annotations", ELASTIC_ANNOTATION] => {
            (field.before.str() == "true") != (field.after.str() == "true")
        }
        ["spec", "parallelism"] => object.annotations()["kueue.x-k8s.io/job-min-parallelism"].exists(),
        ["spec", "replicas"] if object.kind() == "StatefulSet" => {
            field.before.as_int() != Some(0) && field.after.as_int() != Some(0)
        }
        ["spec", ref inside @ ..] => control == KueueControl::AsGroups && changes_shape(inside, field),
        _ => false,
    }
}

fn changes_shape(keys: &[&str], field: &FieldChange) -> bool {
    const PLACEMENT: [&str; 8] = [
        "nodeSelector",
        "affinity",
        "tolerations",
        "runtimeClassName",
        "priority",
        "topologySpreadConstraints",
        "overhead",
        "resourceClaims",
    ];
    let in_pod = match keys {
        ["leaderWorkerTemplate", "size"] => {
            return [&field.before, &field.after].iter().any(|it| it.as_int() > Some(1));
        }
        ["leaderWorkerTemplate", _, "spec", rest @ ..] | ["template", "spec", rest @ ..] => rest,
        _ => return false,
    };
    match in_pod {
        ["containers" | "initContainers"] | ["resources", "requests", ..] => true,
        ["containers" | "initContainers", "ports", ..]
        | ["containers" | "initContainers", "resources", "requests", ..] => true,
        [key, ..] => PLACEMENT.contains(key),
        [] => false,
    }
}

/// Kueue stops a job whose counts or containers no longer match its Workload, and queues it again.
pub fn effect([old, new]: [&Job; 2], field: &FieldChange, by_operator: Update) -> Update {
    if refuses(old.root(), field, old.is_dormant()) {
        return Update::Refused;
    }
    if !is_queued(old.root()) || control(old.root()) != Some(KueueControl::AsJob) || by_operator == Update::Refused {
        return by_operator;
    }
    let counts = |job: &Job| job.roles.iter().map(|role| role.pods()).collect::<Vec<_>>();
    let is_elastic = old.root().annotations()[ELASTIC_ANNOTATION].str() == "true";
    let keys = field.steps.keys();
    let is_in_container = keys.iter().any(|key| matches!(*key, "containers" | "initContainers"));
    let is_role = [&field.before, &field.after].iter().any(|value| value["template"].exists());
    let is_count = keys.last().is_some_and(|key| {
        ["replicas", "minReplicas", "maxReplicas", "parallelism", "completions", "numOfHosts", "numNodes"].contains(key)
    });
    let is_resized = (is_role || is_count && !is_elastic) && counts(old) != counts(new);
    if field.is_under(&["spec"]) && (is_in_container || is_resized) { Update::Restarts } else { by_operator }
}
