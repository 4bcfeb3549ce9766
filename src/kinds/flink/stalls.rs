//! What the webhook admits and the controller cannot act on.

use super::FlinkCluster;
use crate::base::diagnostic::Findings;
use crate::base::words;
use crate::k8s::schema::INVALID_VALUE;
use crate::kinds::OPERATOR_STALLS;

const DEPLOYMENT_TYPES: [&str; 2] = ["StatefulSet", "Deployment"];

pub fn check(cluster: &FlinkCluster, findings: &mut Findings) {
    let spec = &cluster.spec;
    if let Some(job) = spec.application().filter(|job| !job.own.class_name.exists()) {
        let message = "the operator crashes on an Application job with no `className`, and makes no workload";
        findings.report(
            &OPERATOR_STALLS,
            job.own.mode,
            message,
            "add `className`, even if the jar names its main class",
        );
    }
    if let Some(config) = spec.gcp_config.as_ref().filter(|config| config.service_account.is_none()) {
        let message = "the operator crashes on a `gcpConfig` with no `serviceAccount`, and makes no workload";
        findings.report(&OPERATOR_STALLS, config, message, "add `serviceAccount`, or remove `gcpConfig`");
    }
    let workload = &spec.task_manager.own.deployment_type;
    if workload.exists() && !DEPLOYMENT_TYPES.contains(&workload.str()) {
        let message =
            format!("the operator makes no TaskManager for the `deploymentType` `{}`", words::excerpt(workload.str()));
        findings.report(&OPERATOR_STALLS, workload, message, words::suggest(workload.str(), DEPLOYMENT_TYPES));
    }
    let scheduler = spec.scheduler_name();
    if !scheduler.is_empty() && !spec.uses_volcano() {
        let message = format!(
            "the operator has no batch scheduler `{}`, so it makes no workload",
            words::excerpt(scheduler.str())
        );
        findings.report(&OPERATOR_STALLS, scheduler, message, words::suggest(scheduler.str(), ["volcano"]));
    }
    for (name, file) in spec.log_config.entries().iter().filter(|(name, _)| !is_file_name(name)) {
        findings.report(
            &INVALID_VALUE,
            file.key_span(),
            format!("`{}` cannot name a file in the cluster's ConfigMap", words::excerpt(name)),
            "use up to 253 letters, digits, `-`, `_` and `.`",
        );
    }
}

fn is_file_name(name: &str) -> bool {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    plain && (1..=253).contains(&name.len()) && name != "." && !name.starts_with("..")
}
