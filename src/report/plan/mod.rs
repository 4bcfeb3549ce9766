//! The report of `plan`.

use serde_json::{Value, json};

use crate::config::Settings;
use crate::job::Role;
use crate::pipeline::Analysis;

/// One entry of `jobs` for each job of the analysis, in order.
pub fn json(analysis: &Analysis, settings: &Settings) -> Value {
    let role = |role: &Role| {
        let held = settings.accelerators.of_pod(&role.template["spec"]);
        let accelerators =
            held.map(|held| held.iter().map(|(name, amount)| (name.as_str(), amount.units())).collect::<Value>());
        json!({ "name": role.name, "replicas": role.replicas, "accelerators": accelerators })
    };
    let jobs = analysis.planned().map(|(job, outcome)| {
        let roles: Vec<_> = job.roles.iter().map(role).collect();
        json!({ "kind": job.kind.name, "namespace": job.namespace_or_default(), "name": job.name, "fit": outcome.fit, "reason": outcome.reason, "roles": roles })
    });
    json!({ "version": 1, "jobs": jobs.collect::<Vec<_>>() })
}

pub fn human(analysis: &Analysis, _settings: &Settings) -> String {
    analysis.planned().map(|(job, outcome)| format!("{job}: {} Pods {}\n", job.pod_count(), outcome.reason)).collect()
}
