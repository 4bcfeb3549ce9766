//! The PodDisruptionBudget and the HorizontalPodAutoscaler. The webhook checks neither, and the API server both.

use super::spec::{Autoscaler, FlinkClusterSpec};
use super::{cluster_labels, labelled};
use crate::diagnostic::Findings;
use crate::job::{Expansion, Job};
use crate::kinds::CONFLICTING_FIELDS;
use crate::schema::{INVALID_VALUE, MISSING_FIELD};
use crate::words;
use crate::yaml::{Node, map, text};

/// Each type of metric, and the field that describes it.
const METRIC_SOURCES: [(&str, &str); 5] = [
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
    ("Pods", "pods"),
    ("Object", "object"),
    ("External", "external"),
];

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

pub fn check(spec: &FlinkClusterSpec, findings: &mut Findings) {
    check_budget(&spec.pod_disruption_budget, findings);
    if let Some(autoscaler) = &spec.task_manager.own.horizontal_pod_autoscaler {
        check_bounds(autoscaler, findings);
        autoscaler.metrics.items().iter().for_each(|metric| check_metric(metric, findings));
    }
}

fn check_budget(budget: &Node, findings: &mut Findings) {
    if let (Some(least), Some(most)) = (budget.get("minAvailable"), budget.get("maxUnavailable")) {
        let message = "a PodDisruptionBudget cannot have both `minAvailable` and `maxUnavailable`";
        findings.report(&CONFLICTING_FIELDS, most, message, "keep one").related(least, "the other");
    }
    let is_percentage = |text: &str| {
        let digits = text.strip_suffix('%').filter(|digits| !digits.starts_with('+'));
        digits.and_then(|digits| digits.parse::<u8>().ok()).is_some_and(|percent| percent <= 100)
    };
    for field in ["minAvailable", "maxUnavailable"] {
        let value = &budget[field];
        if value.as_int().is_some_and(|count| count < 0) || value.as_str().is_some_and(|text| !is_percentage(text)) {
            let message = format!("`{field}` cannot be `{}`", words::excerpt(&value.scalar_text().unwrap_or_default()));
            findings.report(&INVALID_VALUE, value, message, "use a count without quotes, or a percentage up to `100%`");
        }
    }
    check_choice(budget, "unhealthyPodEvictionPolicy", &["IfHealthyBudget", "AlwaysAllow"], findings);
}

fn check_bounds(autoscaler: &Autoscaler, findings: &mut Findings) {
    if let Some(least) = autoscaler.min_replicas.filter(|least| least.value < 1) {
        findings.report(&INVALID_VALUE, least, format!("`minReplicas` cannot be {}", least.value), "use at least 1");
    }
    let (least, most) = (autoscaler.min_replicas.map_or(1, |least| least.value.max(1)), autoscaler.max_replicas);
    if most.value < least {
        findings
            .report(
                &INVALID_VALUE,
                most,
                format!("`maxReplicas` cannot be {}", most.value),
                format!("use at least {least}"),
            )
            .related(autoscaler.min_replicas, "the minimum");
    }
}

fn check_metric(metric: &Node, findings: &mut Findings) {
    check_choice(metric, "type", &METRIC_SOURCES.map(|(name, _)| name), findings);
    let Some((name, field)) = METRIC_SOURCES.into_iter().find(|(name, _)| *name == metric["type"].str()) else {
        return;
    };
    for (_, stray) in METRIC_SOURCES.into_iter().filter(|(_, other)| *other != field && metric[*other].exists()) {
        let message = format!("a metric of type `{name}` cannot have `{stray}`");
        findings.report(&CONFLICTING_FIELDS, &metric[stray], message, format!("describe it under `{field}` alone"));
    }
    let Some(source) = metric.get(field) else {
        findings.report(
            &MISSING_FIELD,
            &metric["type"],
            format!("a metric of type `{name}` needs `{field}`"),
            "add it",
        );
        return;
    };
    let target = &source["target"];
    check_choice(target, "type", &["Utilization", "Value", "AverageValue"], findings);
    let goals: &[&str] = match name {
        "Pods" => &["averageValue"],
        "Object" | "External" => &["value", "averageValue"],
        _ => &["averageUtilization", "averageValue"],
    };
    match goals.iter().filter_map(|goal| target.get(goal)).collect::<Vec<_>>()[..] {
        [] => {
            _ = findings.report(
                &MISSING_FIELD,
                target,
                "the target has no goal",
                format!("add {}", words::one_of(goals)),
            )
        }
        [first, second] if name != "Object" => {
            findings
                .report(&CONFLICTING_FIELDS, second, "the target has two goals", "keep one")
                .related(first, "the other");
        }
        _ => {}
    }
    for goal in ["value", "averageValue", "averageUtilization"] {
        if target[goal].as_quantity().is_some_and(|amount| amount.nanos() <= 0) {
            findings.report(&INVALID_VALUE, &target[goal], format!("`{goal}` must be above 0"), "raise it");
        }
    }
}

fn check_choice(owner: &Node, field: &str, choices: &[&str], findings: &mut Findings) {
    if let Some(value) = owner.get(field).filter(|value| !choices.contains(&value.str())) {
        let message = format!("`{field}` cannot be `{}`", words::excerpt(value.str()));
        findings.report(&INVALID_VALUE, value, message, words::suggest(value.str(), choices.iter().copied()));
    }
}
