//! The amounts that a ResourceQuota demands of Pods, and the jobs whose Pods it refuses even in an empty namespace.

use std::borrow::Cow;

use crate::base::diagnostic::{Diagnostic, Findings, Severity, rules};
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::cluster::quota::{Measure, ResourceQuota};
use crate::cluster::{Inventory, Resource, admission};
use crate::job::Job;
use crate::k8s::pod;
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::rules::{RolePod, Subject};
use crate::yaml::Node;

rules! {
    /// A container lacks a request or a limit that the namespace's ResourceQuota makes compulsory.
    ///
    /// A quota on CPU or memory refuses any Pod with a container that does not state that amount. The other Pods
    /// of the job start, and hold their GPUs while they wait. Set the amount, or give the namespace a LimitRange
    /// with defaults. With no snapshot this is a warning, since the cluster may have one.
    QUOTA_NEEDS_RESOURCES = "quota-needs-resources", Cluster, Error;

    /// A job or another object needs more than the whole of a ResourceQuota, or those of one namespace do together.
    ///
    /// The API server refuses what goes over it: a Pod, a claim, a Service, or any object whose number the quota limits.
    /// The rest of a gang holds its GPUs while it waits. This is a warning if the work can be done a few Pods or jobs
    /// at a time. With a snapshot, it is `never-fits` that says this of a job's Pods.
    pub OVER_QUOTA = "over-quota", Cluster, Error;
}

pub const RAISE_IT: &str = "ask for less, or have the quota raised";

pub fn check_job(subject: &Subject, findings: &mut Findings) {
    for quota in subject.inventory.quotas(subject.job.namespace_or_default()) {
        let covered: Vec<_> =
            subject.role_pods().filter(|role_pod| quota.covers(&role_pod.admitted()["spec"])).collect();
        for role_pod in &covered {
            check_compulsory(&role_pod.admitted()["spec"], role_pod.role.span(), quota, subject.inventory, findings);
        }
        // With a snapshot, sizing holds the job against what is left of the quota.
        if subject.inventory.snapshot.is_none() && !subject.job.is_dormant() {
            check_total(subject, &covered, quota, findings);
        }
    }
}

/// Judges the Pod template of a workload that is no job.
pub fn check_template(inventory: &Inventory, template: &Node, namespace: &str, findings: &mut Findings) {
    for quota in inventory.quotas(namespace) {
        let spec = admission::admitted(&template["spec"], namespace, inventory);
        if quota.covers(&spec) {
            check_compulsory(&spec, template.span(), quota, inventory, findings);
        }
    }
}

/// `spec` is that of an admitted Pod, which is written `at` a role or a template.
fn check_compulsory(spec: &Node, at: Span, quota: ResourceQuota, inventory: &Inventory, findings: &mut Findings) {
    // The server does not ask the containers of a Pod that has amounts of its own.
    if !spec["resources"].is_empty() {
        return;
    }
    // Unless the LimitRanges are known, one of them may fill in what is missing.
    let severity = match (inventory.knows_all(Resource::LIMIT_RANGE), &inventory.snapshot) {
        (true, _) => Severity::Error,
        (false, None) => Severity::Warning,
        (false, Some(_)) => return,
    };
    for container in pod::all_containers(spec) {
        let missing: Vec<_> = quota.hard().filter_map(|(key, _)| lacked(container, key)).collect();
        if !missing.is_empty() {
            report(container, &missing, quota.name(), at, findings).severity(severity);
        }
    }
}

fn check_total(subject: &Subject, role_pods: &[RolePod], quota: ResourceQuota, findings: &mut Findings) {
    let job = subject.job;
    let amounts = |role_pod: &RolePod| {
        let spec = &role_pod.admitted()["spec"];
        (
            Resources::of_pod(spec),
            admission::limits(spec),
            subject.inventory.claim_usage(spec, job.namespace_or_default()),
        )
    };
    let amounts: Vec<_> = role_pods.iter().map(amounts).collect();
    let roles = &at_its_least(job).roles;
    for (key, hard) in quota.hard() {
        let Some(measure) = Measure::of_key(key) else { continue };
        let each = amounts.iter().map(|(requests, limits, claims)| measure.of_pod(requests, limits, claims));
        let each: Vec<_> = role_pods.iter().map(|role_pod| &roles[role_pod.position]).zip(each).collect();
        let total = each.iter().fold(Quantity::ZERO, |sum, &(role, amount)| sum + amount * role.pods());
        let Some(&(role, amount)) = each.iter().max_by_key(|&&(role, amount)| (amount > hard, amount * role.pods()))
        else {
            continue;
        };
        let (at, cause) = match total {
            _ if amount > hard => (role.span, format!("one Pod needs {amount}, so it is refused")),
            _ if total > hard => {
                (job.count_span(role), format!("the job needs {total}, so some of its Pods are refused"))
            }
            _ => continue,
        };
        let message = format!("ResourceQuota `{}` allows {hard} `{key}`, and {cause}", quota.name());
        let found = findings.report(&OVER_QUOTA, at, message, RAISE_IT);
        // The Pods of these kinds can do their work a few at a time.
        if amount <= hard && job.kind.passes_through {
            found.severity(Severity::Warning);
        }
    }
}

/// An automatic job takes no more than fits, so only its least size can be too much.
pub fn at_its_least(job: &Job) -> Cow<'_, Job> {
    job.auto_size.as_ref().map_or(Cow::Borrowed(job), |auto| Cow::Owned(job.resized(auto.smallest())))
}

/// The field that this key of a quota requires, if the container lacks it.
fn lacked(container: &Node, key: &str) -> Option<String> {
    let (field, name) = key.split_once('.').unwrap_or(("requests", key));
    let states = |field: &str| container["resources"][field][name].exists();
    let is_required = matches!((field, name), ("requests" | "limits", "cpu" | "memory"));
    (is_required && !states(field) && !states("limits")).then(|| format!("`{field}.{name}`"))
}

fn report<'f>(
    container: &Node,
    missing: &[String],
    quota: &str,
    role: impl Located,
    findings: &'f mut Findings,
) -> &'f mut Diagnostic {
    let (name, missing) = (&container["name"], words::series(missing, "and"));
    let message = format!(
        "ResourceQuota `{quota}` requires {missing}, which container `{}` lacks, so its Pod is refused",
        name.str()
    );
    let help = if name.is_written() {
        format!("set {missing} in its `resources`")
    } else {
        "the operator adds this container, so give the namespace a LimitRange with defaults".into()
    };
    findings.report(&QUOTA_NEEDS_RESOURCES, name.span().or(role.span()), message, help)
}
