//! Whether the API server accepts a Pod, as Kubernetes 1.34 judges a new one with its default feature gates.

pub(super) mod addresses;
mod containers;
mod dns;
mod env;
pub(super) mod metadata;
mod mounts;
pub(super) mod network_disks;
mod os;
pub(super) mod placement;
pub(super) mod ports;
pub(super) mod probes;
mod profiles;
mod projections;
pub(super) mod resources;
mod security;
mod spec;
pub(super) mod storage_claim;
pub(super) mod versions;
pub(super) mod volumes;

use super::constraint::RuleTable;
use super::validator::{ValidationMode, Validator};
use super::{RolePod, Subject};
use crate::base::diagnostic::Findings;
use crate::base::words;
use crate::cluster::Inventory;
use crate::config::KubernetesVersion;
use crate::job::Job;
use crate::k8s::pod::all_containers;
use crate::yaml::{Node, edit, map};

const OF_POD: &[RuleTable] = &[metadata::TABLE, security::ANNOTATIONS, spec::ANNOTATIONS];

const OF_SPEC: &[RuleTable] = &[
    containers::OF_POD,
    volumes::TABLE,
    resources::OF_POD,
    resources::CLAIMS_OF_POD,
    ports::OF_POD,
    security::OF_POD,
    placement::AFFINITY,
    placement::TOLERATIONS,
    placement::SPREAD,
    dns::TABLE,
    spec::TABLE,
];

const OF_CONTAINER: &[RuleTable] = &[
    containers::OF_CONTAINER,
    resources::OF_CONTAINER,
    resources::CLAIMS_OF_CONTAINER,
    env::TABLE,
    mounts::TABLE,
    ports::OF_CONTAINER,
    probes::PROBES,
    probes::LIFECYCLE,
    security::OF_CONTAINER,
];

/// Checks the Pods of a job.
pub fn check(subject: &Subject, findings: &mut Findings) {
    let Subject { job, inventory, settings, .. } = *subject;
    if job.facts().validates_templates {
        for role in &job.roles {
            findings.within(role, |findings| {
                validate_pod(
                    &mut Validator::new(&role.template, "job", Some(job), findings).in_mode(ValidationMode::Webhook),
                );
            });
        }
    }
    let cluster = ClusterFacts { inventory, version: inventory.version(settings.kubernetes_version) };
    for RolePod { role, pod, object, .. } in subject.role_pods() {
        findings.within(role, |findings| check_one(pod, &object.node, Some(job), cluster, findings));
    }
}

/// What a Pod is validated against.
#[derive(Clone, Copy)]
pub struct ClusterFacts<'a> {
    pub inventory: &'a Inventory,
    pub version: KubernetesVersion,
}

/// `owner` is the Pod itself, or the workload whose template `pod` is. `job` is the one that made it, if any did.
pub fn check_one(pod: &Node, owner: &Node, job: Option<&Job>, cluster: ClusterFacts, findings: &mut Findings) {
    let kind = owner.kind();
    let completed = (kind == "StatefulSet").then(|| as_stateful_set_makes_it(pod, owner));
    let pod = completed.as_ref().unwrap_or(pod);
    let kept = versions::check_pod(pod, cluster.version, findings);
    let mode = if kind == "Pod" { ValidationMode::Server } else { ValidationMode::Template };
    let noun = if kind == "PodTemplate" && job.is_some() { "Pod" } else { kind };
    let validator = Validator::new(kept.as_ref().unwrap_or(pod), noun, job, findings);
    let validator = &mut validator.in_mode(mode).for_version(cluster.version);
    validate_pod(validator);
    spec::check_classes(validator, cluster.inventory);
    check_for_workload(validator, kind);
}

fn validate_pod(validator: &mut Validator) {
    let (pod, spec) = (validator.object, validator.spec());
    validator.tables("template", pod, OF_POD);
    validator.tables("spec", spec, OF_SPEC);
    all_containers(spec).for_each(|container| validator.tables("containers", container, OF_CONTAINER));
}

/// A StatefulSet names its Pods itself, and gives each a volume for each claim template.
fn as_stateful_set_makes_it(template: &Node, set: &Node) -> Node {
    let mut pod = template.clone();
    let spec = &mut pod["spec"];
    spec.remove("hostname");
    spec.remove("subdomain");
    for name in set["spec"]["volumeClaimTemplates"].items().iter().map(|claim| &claim["metadata"]["name"]) {
        let volumes = spec["volumes"].item_list();
        volumes.retain(|volume| volume["name"] != *name);
        volumes.push(map! { "name" => name, "persistentVolumeClaim" => map! { "claimName" => name } });
    }
    pod
}

/// A workload of this kind asks more of its template than a Pod does of itself.
pub fn check_for_workload(validator: &mut Validator, kind: &str) {
    let policies: &[&str] = match kind {
        "Job" | "CronJob" => &["OnFailure", "Never"],
        "StatefulSet" | "Deployment" | "DaemonSet" | "ReplicaSet" => &["Always"],
        _ => return,
    };
    let (is_batch, validator) = (policies.contains(&"Never"), &mut validator.under(&spec::INVALID_POD_SPEC));
    let (written, deadline) = (&validator.spec()["restartPolicy"], &validator.spec()["activeDeadlineSeconds"]);
    let policy = written.non_empty().map_or("Always", Node::str);
    if !policies.contains(&policy) {
        let (spec, meant) = (validator.spec(), if is_batch { "Never" } else { "Always" });
        let fix = edit::set(spec, &["restartPolicy"], meant).guess(format!("set `restartPolicy: {meant}`"));
        let default = if written.is_empty() { ", which is the default" } else { "" };
        let message = format!("the Pods of a {kind} cannot have `restartPolicy: {policy}`{default}");
        validator.refusal(written.or(spec), message, format!("use {}", words::one_of(policies))).fix(fix);
    }
    if deadline.exists() && !is_batch {
        validator.refuse(deadline, format!("the Pods of a {kind} cannot have `activeDeadlineSeconds`"), "remove it");
    }
}
