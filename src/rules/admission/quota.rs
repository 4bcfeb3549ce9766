//! What a ResourceQuota refuses even in an empty namespace.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::requests::plural;
use super::{Admission, is_itself};
use crate::base::diagnostic::{Diagnostic, Findings, Severity, rules};
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::cluster::quota::{Measure, ResourceQuota};
use crate::cluster::{Inventory, Resource, admission, scope};
use crate::config::Emit;
use crate::job::{Job, Object};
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

    /// A job or a volume claim needs more than the whole of a ResourceQuota in its namespace.
    ///
    /// The API server refuses the Pods that go over it, and the others hold their GPUs while they wait. With a
    /// snapshot, `never-fits` says this of a job's Pods.
    OVER_QUOTA = "over-quota", Cluster, Error;
}

pub fn check_job(subject: &Subject, findings: &mut Findings) {
    for quota in subject.inventory.quotas(subject.job.namespace_or_default()) {
        let covered: Vec<_> =
            subject.role_pods().filter(|role_pod| quota.covers(&role_pod.admitted()["spec"])).collect();
        for role_pod in &covered {
            check_compulsory(&role_pod.admitted()["spec"], role_pod.role.span(), quota, subject.inventory, findings);
        }
        // With a snapshot, sizing holds the job against what is left of the quota.
        if subject.inventory.snapshot.is_none() && !subject.job.is_dormant() {
            check_total(subject.job, &covered, quota, findings);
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

fn check_total(job: &Job, role_pods: &[RolePod], quota: ResourceQuota, findings: &mut Findings) {
    let amounts = |role_pod: &RolePod| {
        let spec = &role_pod.admitted()["spec"];
        (Resources::of_pod(spec), admission::limits(spec))
    };
    let amounts: Vec<_> = role_pods.iter().map(amounts).collect();
    let roles = &at_its_least(job).roles;
    for (key, hard) in quota.hard() {
        let Some(measure) = Measure::of_key(key) else { continue };
        let each = amounts.iter().map(|(requests, limits)| measure.of_pod(requests, limits, &Resources::default()));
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
        let found = findings.report(&OVER_QUOTA, at, message, "ask for less, or have the quota raised");
        // The Pods of these kinds can do their work a few at a time.
        if amount <= hard && job.kind.passes_through {
            found.severity(Severity::Warning);
        }
    }
}

/// Holds the job, and the objects other than Pods that it becomes, against the quotas on their numbers.
pub fn check_counts(admission: Admission, subject: &Subject, findings: &mut Findings) {
    let job = subject.job;
    for quota in admission.inventory.quotas(job.namespace_or_default()).filter(|quota| !quota.is_scoped()) {
        let least = at_its_least(job);
        let own = (job.emit != Some(Emit::Pods)).then_some((job.root(), 1));
        let made = subject.objects.iter().filter(|object| !object.is_pod() && !is_itself(&object.node, job.root()));
        let copies = |object: &Object| object.replica.and(object.role).map_or(1, |role| least.roles[role].replicas);
        let mut counts = BTreeMap::<_, i64>::new();
        for (object, copies) in made.map(|object| (&object.node, copies(object))).chain(own) {
            let name = [plural(object, admission.schemas).as_str(), object.group()].join(".");
            *counts.entry(name.trim_end_matches('.').to_owned()).or_default() += i64::from(copies);
        }
        for (key, hard) in quota.hard() {
            let count = counts.get(key.trim_start_matches("count/")).copied().unwrap_or(0);
            if Quantity::whole(count) > hard {
                let message =
                    format!("ResourceQuota `{}` allows {hard} `{key}`, and the job needs {count}", quota.name());
                findings.report(&OVER_QUOTA, Span::NONE, message, "ask for less, or have the quota raised");
            }
        }
    }
}

/// Holds one object, written beside the jobs or made by Kubernetes, against the quotas on numbers.
pub fn check_object(admission: Admission, object: &Node, namespace: &str, findings: &mut Findings) {
    for quota in admission.inventory.quotas(namespace).filter(|quota| !quota.is_scoped()) {
        let declared = admission.schemas.declares_cluster_wide(object);
        // A quota does not yet hold when it is itself created.
        if declared.unwrap_or_else(|| scope::is_cluster_wide(object)) || object.kind() == "ResourceQuota" {
            return;
        }
        let name = [plural(object, admission.schemas).as_str(), object.group()].join(".");
        for (key, hard) in quota.hard() {
            let count = count_under(key, name.trim_end_matches('.'), &object["spec"]);
            if count > 0 && Quantity::whole(count) > hard {
                let (quota, kind) = (quota.name(), words::excerpt(object.kind()));
                let message = format!("ResourceQuota `{quota}` allows {hard} `{key}`, so the {kind} is refused");
                findings.report(&OVER_QUOTA, &object["kind"], message, "ask for less, or have the quota raised");
            }
        }
    }
}

/// What one object of a resource, such as `jobs.batch`, counts under a key of a quota.
fn count_under(key: &str, resource: &str, spec: &Node) -> i64 {
    match (resource, key, spec["type"].str()) {
        ("services", "services.loadbalancers", "LoadBalancer") => 1,
        ("services", "services.nodeports", kind @ ("NodePort" | "LoadBalancer")) => {
            let allocates = kind == "NodePort" || spec["allocateLoadBalancerNodePorts"].as_bool() != Some(false);
            let has_node_port = |port: &Node| allocates || port["nodePort"].as_int().is_some_and(|own| own != 0);
            spec["ports"].items().iter().map(|port| i64::from(has_node_port(port))).sum()
        }
        ("persistentvolumeclaims", _, _) if key.contains(".storageclass.") => {
            let class = key.strip_suffix(".storageclass.storage.k8s.io/persistentvolumeclaims");
            i64::from(class == Some(spec["storageClassName"].str()))
        }
        _ => i64::from(key.trim_start_matches("count/") == resource),
    }
}

/// An automatic job takes no more than fits, so only its least size can be too much.
fn at_its_least(job: &Job) -> Cow<'_, Job> {
    job.auto_size.as_ref().map_or(Cow::Borrowed(job), |auto| Cow::Owned(job.resized(auto.smallest())))
}

pub fn check_claim(admission: Admission, claim: &Node, namespace: &str, findings: &mut Findings) {
    let (written, class) =
        (&claim["spec"]["resources"]["requests"]["storage"], claim["spec"]["storageClassName"].str());
    let keys = ["requests.storage", &format!("{class}.storageclass.storage.k8s.io/requests.storage")];
    for quota in admission.inventory.quotas(namespace).filter(|quota| !quota.is_scoped()) {
        for (key, hard) in
            quota.hard().filter(|&(key, hard)| keys.contains(&key.as_str()) && written.as_quantity() > Some(hard))
        {
            let message = format!("ResourceQuota `{}` allows {hard} `{key}`, so the claim is refused", quota.name());
            findings.report(&OVER_QUOTA, written, message, "ask for less, or have the quota raised");
        }
    }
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
