//! A PodDisruptionBudget, which keeps a node drain from taking one Pod of a gang.

use crate::job::{JOB_LABEL, Job, Object};
use crate::yaml::{Node, map};

pub fn apply(job: &Job, objects: &mut [Object]) -> Option<Node> {
    if job.pod_count() < 2 {
        return None;
    }
    let mut selector = job.facts().pod_labels.clone();
    if selector.is_empty() {
        selector = map! { JOB_LABEL => job.named(&job.name) };
        objects.iter_mut().filter_map(Object::pod_mut).for_each(|pod| pod["metadata"]["labels"].merge(&selector));
    }
    let mut budget = job.object("policy/v1", "PodDisruptionBudget", &job.name);
    budget.set("spec", map! { "minAvailable" => job.pod_count(), "selector" => map! { "matchLabels" => selector } });
    Some(budget)
}
