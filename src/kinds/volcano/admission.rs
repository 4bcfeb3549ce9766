//! What the CRD and the webhook refuse, whatever the counts.

use std::collections::BTreeMap;

use super::spec::{NetworkTopology, Task, given};
use super::{VolcanoController, dependencies, duration, pods, policies, volumes};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::job::Role;
use crate::k8s::names::{LABEL_LENGTH, Syntax};
use crate::k8s::pod;
use crate::k8s::schema::{DUPLICATE_ITEM, INVALID_VALUE};
use crate::kinds::{CONFLICTING_FIELDS, INVALID_JOB_NAME, check_job_name, check_syntax, written_name};
use crate::yaml::{At, Node};

rules! {
    /// A Volcano task has a `topologyPolicy`, and a container that does not ask for whole CPUs.
    ///
    /// NUMA placement pins cores, so the webhook wants a whole, non-zero CPU request from every container, init
    /// containers included. A limit counts only if the container has no requests at all.
    NUMA_WITHOUT_WHOLE_CPUS = "numa-without-whole-cpus", Invalid, Error;
}

pub fn check(volcano: &VolcanoController, roles: &[Role], root: &Node, findings: &mut Findings) {
    let spec = &volcano.spec;
    check_names(volcano, roles, root, findings);
    check_queue(given(&spec.queue), findings);
    // The CRD has a pattern for this field, which an empty name does not match.
    check_syntax("the priority class", spec.priority_class_name.as_ref(), Syntax::DnsSubdomain, findings);
    check_topology(spec.network_topology.as_ref(), findings);
    duration::check(spec.running_estimate.as_ref(), findings);
    policies::check(&spec.policies, findings);
    volumes::check(&spec.volumes, findings);
    dependencies::check_graph(volcano, roles, findings);
    for task in &spec.tasks {
        policies::check(&task.policies, findings);
        check_topology(task.partition_policy.as_ref().and_then(|policy| policy.network_topology.as_ref()), findings);
        check_whole_cpus(task, findings);
    }
    for plugin in volcano.plugins.all() {
        plugin.admit(roles, findings);
    }
}

fn check_names(volcano: &VolcanoController, roles: &[Role], root: &Node, findings: &mut Findings) {
    if findings.passes(|findings| check_written_names(volcano, roles, root, findings)) {
        check_trial_pod_names(roles, root, findings);
    }
}

fn check_written_names(volcano: &VolcanoController, roles: &[Role], root: &Node, findings: &mut Findings) {
    let syntax = if volcano.plugins.svc.is_some() { Syntax::ServiceName } else { Syntax::DnsSubdomain };
    check_job_name(root, syntax, findings);
    let mut seen = BTreeMap::new();
    for (task, role) in volcano.tasks(roles) {
        check_syntax("the task name", given(&task.name), Syntax::DnsLabel, findings);
        if let Some(first) = seen.insert(&role.name, role) {
            let message = format!("two tasks are named `{}`", words::excerpt(&role.name));
            findings.report(&DUPLICATE_ITEM, role, message, "rename one").related(first, "the other");
        }
    }
}

/// The webhook tries one Pod name for each task, with the task's position where the index belongs.
fn check_trial_pod_names(roles: &[Role], root: &Node, findings: &mut Findings) {
    let (job_name, written) = written_name(root);
    let trials = roles.iter().zip(0..).map(|(role, at)| (pods::name(&job_name, role, at), role));
    if let Some((name, role)) = trials.filter(|(name, _)| name.len() > LABEL_LENGTH).max_by_key(|(name, _)| name.len())
    {
        let message = format!("the Pod name `{name}` has {} characters, over the limit of {LABEL_LENGTH}", name.len());
        let help = format!("shorten the name of the job or the task by {}", name.len() - LABEL_LENGTH);
        findings.report(&INVALID_JOB_NAME, written, message, help).related(role, "the task");
    }
}

fn check_queue(queue: Option<&At<String>>, findings: &mut Findings) {
    check_syntax("the queue", queue, Syntax::DnsSubdomain, findings);
    if let Some(root) = queue.filter(|queue| queue.value == "root") {
        findings.report(&INVALID_VALUE, root, "the queue `root` takes no jobs", "use a queue that has no children");
    }
}

fn check_topology(topology: Option<&NetworkTopology>, findings: &mut Findings) {
    let both = topology.and_then(|topology| topology.highest_tier_allowed.zip(given(&topology.highest_tier_name)));
    if let Some((tier, name)) = both {
        let message = "`highestTierName` and `highestTierAllowed` exclude each other";
        findings.report(&CONFLICTING_FIELDS, name, message, "keep one").related(tier, "the tier by number");
    }
}

fn check_whole_cpus(task: &Task, findings: &mut Findings) {
    let Some(policy) = given(&task.topology_policy).filter(|policy| policy.value != "none") else { return };
    for container in pod::all_containers(&task.template["spec"]) {
        let cpu = &container["resources"]["requests"].or(&container["resources"]["limits"])["cpu"];
        if cpu.as_quantity().is_none_or(|cpu| cpu.is_zero() || cpu.millis() % 1000 != 0) {
            let name = words::excerpt(container["name"].str());
            let message = format!("the container `{name}` must request whole CPUs under a `topologyPolicy`");
            let help = "request a whole number, such as `cpu: 2`, or remove the policy";
            findings
                .report(&NUMA_WITHOUT_WHOLE_CPUS, cpu.span().or(container["name"].span()), message, help)
                .related(policy, "the policy");
        }
    }
}
