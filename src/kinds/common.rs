//! What several kinds read or check in the same way.

use std::collections::HashMap;

use sha1::{Digest, Sha1};

use super::{CANNOT_EXPAND, INVALID_JOB_NAME, INVALID_REPLICAS};
use crate::base::diagnostic::{Findings, Fix};
use crate::base::source::Located;
use crate::base::words::{self, excerpt};
use crate::config::Emit;
use crate::job::{Dormant, Gang, Job, KUEUE_QUEUE_LABEL, Role};
use crate::k8s::digest;
use crate::k8s::names::Syntax;
use crate::k8s::resources::Resources;
use crate::k8s::schema::{self, INVALID_VALUE, MISSING_FIELD};
use crate::yaml::{At, Node, Text, edit, text};

/// The job's name, with a `generateName` completed as the API server would, and the field that holds it.
pub fn written_name(root: &Node) -> (Text, &Node) {
    let (name, prefix) = (&root["metadata"]["name"], &root["metadata"]["generateName"]);
    if name.is_empty() { (text!("{}xxxxx", prefix.str()), prefix) } else { (name.str().into(), name) }
}

/// Reports a job name, or a `generateName`, that lacks the syntax that the operator asks for.
pub fn check_job_name(root: &Node, syntax: Syntax, findings: &mut Findings) {
    let (completed, written) = written_name(root);
    if let Some(fault) = syntax.fault(&completed) {
        let message = format!("the job name `{}` {fault}", excerpt(written.str()));
        findings.report(&INVALID_JOB_NAME, written, message, syntax.fix());
    }
}

/// Reports a value that is given and lacks the syntax, even an empty one. `noun` starts the message.
pub fn check_syntax(noun: &str, value: impl Into<Node>, syntax: Syntax, findings: &mut Findings) {
    let value: Node = value.into();
    if value.exists()
        && let Some(fault) = syntax.fault(value.str())
    {
        findings.report(&INVALID_VALUE, &value, format!("{noun} `{}` {fault}", excerpt(value.str())), syntax.fix());
    }
}

/// Reports the name of a controller or a manager that is not of the form `example.com/name`.
pub fn check_domain_path(field: &str, value: &Node, findings: &mut Findings) {
    let is_path = |path: &str| {
        !path.is_empty() && path.chars().all(|any| any.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(any))
    };
    let is_valid =
        value.str().split_once('/').is_some_and(|(domain, path)| Syntax::DnsSubdomain.accepts(domain) && is_path(path));
    if value.exists() && !is_valid {
        let message = format!("`{field}` cannot be `{}`", excerpt(value.str()));
        findings.report(&INVALID_VALUE, value, message, "write a domain and a path, such as `example.com/research`");
    }
}

/// A written count, else `default`. A negative one is reported and taken as 0.
pub fn replica_count(written: Option<&At<i32>>, default: u32, findings: &mut Findings) -> u32 {
    written.map_or(default, |count| {
        u32::try_from(count.value).unwrap_or_else(|_| {
            let message = format!("a role cannot have {} replicas", count.value);
            findings.report(&INVALID_REPLICAS, count.span(), message, "use at least 1");
            0
        })
    })
}

/// A count in a tree, else `default`. A negative one is taken as 0, and left for another rule to report.
pub fn count(written: &Node, default: u32) -> u32 {
    written.as_int().map_or(default, |count| count.clamp(0, u32::MAX.into()).try_into().unwrap_or(default))
}

/// Reads `spec.managedBy` and `spec.suspend`, for a kind whose own controller is called `controller`.
pub fn dormant(root: &Node, controller: &str) -> Option<Dormant> {
    match root["spec"]["managedBy"].non_empty().filter(|manager| manager.str() != controller) {
        Some(manager) => {
            let reason = format!("is managed by {}", excerpt(manager.str()));
            Some(Dormant { span: manager.span(), reason, keeps_gang: false })
        }
        None => suspended(root, &root["spec"]["suspend"]),
    }
}

/// A job in a Kueue queue is written as suspended, and Kueue starts it.
pub fn suspended(root: &Node, suspend: &Node) -> Option<Dormant> {
    let is_held = suspend.is_true() && !root.labels()[KUEUE_QUEUE_LABEL].exists();
    is_held.then(|| Dormant { span: suspend.span(), reason: "is suspended".into(), keeps_gang: true })
}

/// The gang of a kind whose operator makes none, from the Pods that each role cannot run without.
pub fn gang_of(job: &Job, role_minimums: Vec<u32>) -> Gang {
    let mut min_resources = Resources::default();
    for (role, &pods) in job.roles.iter().zip(&role_minimums).filter(|(_, pods)| **pods > 0) {
        min_resources.add_times(&Resources::of_pod(&role.template["spec"]), pods);
    }
    Gang {
        name: job.name.clone(),
        min_member: role_minimums.iter().copied().map(i64::from).sum(),
        min_resources: Some(min_resources),
        role_minimums,
        ..Gang::default()
    }
}

/// The `requests` or the `limits` of a Pod template as it is written, before a limit is copied to a request.
pub fn written_total(spec: &Node, side: &str) -> Resources {
    let mut total = Resources::across_containers(spec, |container| Resources::read(&container["resources"][side]));
    total.extend(Resources::read(&spec["resources"][side]).iter().map(|(name, amount)| (name.clone(), amount)));
    total
}

/// Reports a job that asks for Pods which muster cannot make.
pub fn refuse_expansion(job: &Job, reason: &str, findings: &mut Findings) {
    if job.emit == Some(Emit::Pods) {
        let message = format!("the job cannot be delivered as Pods, since {reason}");
        findings.report(
            &CANNOT_EXPAND,
            &job.root().annotations()["muster/emit"],
            message,
            "remove `muster/emit: pods`",
        );
    }
}

/// The fix for a string that is a slip for one of `choices`, where only its place is at hand.
pub fn respell<'a>(value: impl Located, choices: impl IntoIterator<Item = &'a str>) -> Option<Fix> {
    schema::respell(&edit::scalar_at(value), choices)
}

/// Renames the entry `written` of a map of roles to the role that it is a slip for, if the map lacks that one.
pub fn rename_role<'a>(roles: &Node, written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<Fix> {
    let meant = words::closest(written, known).filter(|meant| !roles[*meant].exists())?;
    schema::correct_spelling(edit::rename(&roles[written], meant), written, meant)
}

/// Rules and reports tell roles apart by name, and these kinds may repeat one.
pub fn number_namesakes(roles: &mut [Role]) {
    let mut seen = HashMap::<Text, u32>::new();
    for role in roles {
        let earlier = seen.entry(role.name.clone()).or_default();
        *earlier += 1;
        if *earlier > 1 {
            role.name = text!("{} ({earlier})", role.name);
        }
    }
}

/// Reports a Pod template of which no Pod can be made.
pub fn has_container(template: &Node, findings: &mut Findings) -> bool {
    let has_one = !template["spec"]["containers"].is_empty();
    if !has_one {
        findings.report(
            &MISSING_FIELD,
            template,
            "this Pod template has no container",
            "add one under `spec.containers`",
        );
    }
    has_one
}

/// Reports a job that asks to be sized, of a kind whose counts muster does not write. Says whether it did.
pub fn refuse_sizing(root: &Node, findings: &mut Findings) -> bool {
    let Some(bound) = root.annotations().get("muster/max-replicas") else { return false };
    let message = format!("muster does not size a {}, since it is delivered as it is written", root.kind());
    findings.report(&INVALID_VALUE, bound, message, "remove the annotation");
    true
}

/// In hexadecimal, as the controllers of JobSet and LeaderWorkerSet write it into labels.
pub fn sha1_hex(text: &str) -> String {
    digest::hex_digits(&Sha1::digest(text)).collect()
}
