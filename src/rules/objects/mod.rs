//! Whether the API server accepts an object, apart from the Pod spec that it may hold.

mod access;
mod autoscaler;
mod batch;
mod classes;
mod cron;
pub(super) mod data;
mod definitions;
mod devices;
mod ingress;
mod names;
mod network_policy;
mod persistent_volume;
mod policies;
mod quota;
mod service;
mod size;
mod workloads;

use super::Subject;
use super::constraint::Constraint::IfSet;
use super::constraint::{Table, WHOLE};
use super::pod::resources::INVALID_RESOURCE_CLAIM;
use super::pod::{self, metadata, storage_claim, versions};
use super::validator::Validator;
use crate::base::diagnostic::{Findings, Rule, rules};
use crate::k8s::names::Syntax::DnsSubdomain;
use crate::k8s::schema::built_in;
use crate::yaml::Node;

rules! {
    /// An object, such as a claim, a Role or a queue, breaks a rule that the API server or a webhook has for its kind.
    ///
    /// If you wrote the object, the sync fails. Operators also copy claims, autoscaler metrics, ingress hosts and
    /// deadlines from a job into objects of their own without checking them. The job is then stored, and the operator
    /// fails to make that object, again and again.
    pub INVALID_OBJECT = "invalid-object", Invalid, Error;
}

/// Checks the objects that a job makes.
pub fn check_made(subject: &Subject, findings: &mut Findings) {
    let job = subject.job;
    let version = subject.inventory.version(subject.settings.kubernetes_version);
    names::check_generated(job, subject.objects, version, findings);
    let mut most_bytes = 0;
    for object in subject.objects {
        let (kind, role) = (object.node.kind(), object.role.and_then(|at| job.roles.get(at)));
        findings.within(role, |findings| {
            let mended = match (kind, role) {
                ("Service", Some(role)) => service::without_lost_protocols(&object.node, role, findings),
                ("Job", _) => {
                    let mut kept = object.node.clone();
                    versions::check_object(&mut kept, version, findings);
                    Some(kept)
                }
                _ => None,
            };
            let node = mended.as_ref().unwrap_or(&object.node);
            let validator = &mut Validator::new(node, kind, Some(job), findings).for_version(version);
            // `pod` validates the metadata of a Pod.
            if kind != "Pod" {
                validator.tables("object", node, &[metadata::TABLE]);
                check_rules_of_kind(validator);
            }
            most_bytes = most_bytes.max(size::check_object(validator));
        });
    }
    size::check_values(subject, most_bytes, findings);
}

/// Checks a job object as the user wrote it. Its Pods are checked once it is expanded.
pub fn check_written(object: &Node, findings: &mut Findings) {
    let kind = object.kind();
    check_envelope(&mut Validator::new(object, kind, None, findings));
    if built_in::position(object["apiVersion"].str(), kind).is_some() {
        check_rules_of_kind(&mut Validator::new(object, kind, None, findings));
        if let Some(template) = pod_of(object) {
            pod::check_for_workload(&mut Validator::new(template, kind, None, findings), kind);
        }
    }
}

/// Checks what an object of any kind has: a name, metadata and a size.
pub(super) fn check_envelope(validator: &mut Validator) {
    names::check_written(validator);
    validator.tables("object", validator.object, &[metadata::TABLE]);
    size::check_object(validator);
}

/// The Pod that an object of a built-in kind is, or the template that it holds.
pub fn pod_of(object: &Node) -> Option<&Node> {
    match object.kind() {
        "Pod" => Some(object),
        "CronJob" => object["spec"]["jobTemplate"]["spec"].get("template"),
        _ => object["spec"].get("template"),
    }
}

/// The object is of a built-in kind, or an operator has made it.
pub(super) fn check_rules_of_kind(validator: &mut Validator) {
    const SPEC: &str = "spec";
    let (object, kind) = (validator.object, validator.object.kind());
    let (part, table): (_, Table) = match kind {
        "ClusterRole" | "Role" => (WHOLE, access::ROLE),
        "ClusterRoleBinding" | "RoleBinding" => (WHOLE, access::BINDING),
        "ConfigMap" => (WHOLE, data::CONFIG_MAP),
        "CronJob" => (SPEC, cron::CRON_JOB),
        "CustomResourceDefinition" => (SPEC, definitions::SPEC),
        "DaemonSet" => (SPEC, workloads::DAEMON_SET),
        "Deployment" => (SPEC, workloads::DEPLOYMENT),
        "DeviceClass" => (SPEC, devices::CLASS),
        "HorizontalPodAutoscaler" => (SPEC, autoscaler::SPEC),
        "Ingress" => (SPEC, ingress::SPEC),
        "Job" => (SPEC, batch::JOB),
        "LimitRange" => (SPEC, quota::LIMIT_RANGE),
        "Namespace" => (SPEC, classes::NAMESPACE),
        "NetworkPolicy" => (SPEC, network_policy::SPEC),
        "PersistentVolume" => (SPEC, persistent_volume::SPEC),
        "PersistentVolumeClaim" => (SPEC, storage_claim::CLAIM),
        "PodDisruptionBudget" => (SPEC, workloads::DISRUPTION_BUDGET),
        "PodGroup" => (SPEC, &[("queue", IfSet(DnsSubdomain))]),
        "PriorityClass" => (WHOLE, classes::PRIORITY),
        "ReplicaSet" => (SPEC, workloads::REPLICATED),
        "ResourceClaim" => (SPEC, devices::CLAIM),
        "ResourceClaimTemplate" => (SPEC, devices::TEMPLATE),
        "ResourceQuota" => (SPEC, quota::RESOURCE_QUOTA),
        "RuntimeClass" => (WHOLE, classes::RUNTIME),
        "Secret" => (WHOLE, data::SECRET),
        "Service" => (SPEC, service::SPEC),
        "StatefulSet" => (SPEC, workloads::STATEFUL_SET),
        "StorageClass" => (WHOLE, classes::STORAGE),
        "ValidatingAdmissionPolicy" => (SPEC, policies::POLICY),
        "ValidatingAdmissionPolicyBinding" => (SPEC, policies::BINDING),
        _ => return,
    };
    let (owner, node) = if part == WHOLE { (kind, object) } else { (part, &object[part]) };
    validator.under(rule_of_kind(kind)).fields(owner, node, table);
}

/// The rule under which the faults of a built-in kind are reported.
pub(super) fn rule_of_kind(kind: &str) -> &'static Rule {
    match kind {
        "Service" => &service::INVALID_SERVICE,
        "ResourceClaim" | "ResourceClaimTemplate" => &INVALID_RESOURCE_CLAIM,
        _ => &INVALID_OBJECT,
    }
}
