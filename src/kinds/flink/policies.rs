//! The PodDisruptionBudget and the HorizontalPodAutoscaler.

use super::spec::FlinkClusterSpec;
use super::{cluster_labels, labelled};
use crate::job::{Expansion, Job};
use crate::yaml::{map, text};

pub fn expand(spec: &FlinkClusterSpec, job: &Job, out: &mut Expansion) {
    let object = |api_version, kind| labelled(job, api_version, kind, text!("flink-{}", job.name), cluster_labels(job));
    if spec.pod_disruption_budget.exists() {
        let mut budget = object("policy/v1", "PodDisruptionBudget");
        budget.set("spec", &spec.pod_disruption_budget);
        budget["spec"]["selector"]["matchLabels"].merge(&cluster_labels(job));
        out.add(budget);
    }
    if let Some(settings) = &spec.task_manager.own.horizontal_pod_autoscaler {
        let target = map! { "apiVersion" => job.kind.api_version(), "kind" => job.kind.name, "name" => &job.name };
        let mut autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler");
        autoscaler["spec"] = map! {
            "scaleTargetRef" => target,
            "minReplicas" => settings.min_replicas.as_ref(),
            "maxReplicas" => &settings.max_replicas,
            "metrics" => settings.metrics.non_empty(),
            "behavior" => &settings.behavior,
        };
        out.add(autoscaler);
    }
}
