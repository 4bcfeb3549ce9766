//! The names of objects: those that the user writes, and those that operators make from a job's.

use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words::{self, excerpt};
use crate::config::KubernetesVersion;
use crate::job::{Job, Object};
use crate::k8s::names::{LABEL_LENGTH, SUBDOMAIN_LENGTH, Syntax, completed};
use crate::rules::constraint::Constraint;
use crate::rules::pod::metadata;
use crate::rules::validator::{Validator, is_named_after};
use crate::yaml::Node;

rules! {
    /// An object has no name, or a name or a namespace that its kind does not allow.
    ///
    /// Most names are lower-case letters, digits, dashes and dots. A Service or a host name may have no dot, and before
    /// Kubernetes 1.36 a Service starts with a letter. The same holds for the objects that are named after a job and its roles.
    pub INVALID_NAME = "invalid-name", Invalid, Error;

    /// A job's name is too long for something that is named after it.
    ///
    /// Operators add the role and the index, and a Service name, a host name or a label value has at most 63
    /// characters. The job is stored, then never gets that object. The limit can be reached only at index 10 or 100.
    pub NAME_TOO_LONG = "name-too-long", Invalid, Error;
}

/// A dash and a hash of up to ten characters follow a StatefulSet's name in a label of its Pods.
const STATEFUL_SET_LENGTH: usize = LABEL_LENGTH - 11;
const RANDOM_SUFFIX: usize = 5;

/// What an object's name must be, and why it may be shorter than its syntax allows.
#[derive(Clone, Copy)]
struct NameLimits {
    syntax: Syntax,
    longest: usize,
    reason: &'static str,
}

impl NameLimits {
    fn plain(syntax: Syntax) -> Self {
        let longest = match syntax {
            Syntax::DnsSubdomain => SUBDOMAIN_LENGTH,
            Syntax::PathSegment => usize::MAX,
            _ => LABEL_LENGTH,
        };
        Self { syntax, longest, reason: "" }
    }

    fn of_name(object: &Node, version: KubernetesVersion) -> Self {
        let within = |syntax, longest, reason| Self { syntax, longest, reason };
        match (object.group(), object.kind()) {
            ("", "Service") => Self::plain(of_service(version)),
            ("", "Namespace") => Self::plain(Syntax::DnsLabel),
            ("apps", "StatefulSet") => {
                within(Syntax::DnsLabel, STATEFUL_SET_LENGTH, " that its Pods' `controller-revision-hash` label leaves")
            }
            ("batch", "Job") => within(Syntax::DnsSubdomain, LABEL_LENGTH, " for its Pods' `job-name` label"),
            ("batch", "CronJob") => within(Syntax::DnsSubdomain, 52, " that the names of its Jobs leave"),
            ("", "Event") | ("policy", _) | ("networking.k8s.io", "IPAddress") | ("storage.k8s.io", "CSIDriver") => {
                Self::plain(Syntax::PathSegment)
            }
            ("rbac.authorization.k8s.io" | "certificates.k8s.io" | "apiregistration.k8s.io", _) => {
                Self::plain(Syntax::PathSegment)
            }
            // These have their own API server, and their own rules.
            (group, _) if group.ends_with(".openshift.io") => Self::plain(Syntax::PathSegment),
            _ => Self::plain(Syntax::DnsSubdomain),
        }
    }

    fn excess(self, name: &str) -> usize {
        name.len().saturating_sub(self.longest)
    }

    fn length_fault(self, name: &str) -> String {
        format!("has {} characters, over the limit of {}{}", name.len(), self.longest, self.reason)
    }
}

/// From Kubernetes 1.36, the name of a Service may start with a digit.
pub fn of_service(version: KubernetesVersion) -> Syntax {
    if version.0 >= 36 { Syntax::DnsLabel } else { Syntax::ServiceName }
}

pub fn check_written(validator: &mut Validator) {
    let (metadata, limits) =
        (&validator.object["metadata"], NameLimits::of_name(validator.object, validator.version()));
    let (validator, name, prefix) = (&mut validator.under(&INVALID_NAME), &metadata["name"], &metadata["generateName"]);
    for key in ["name", "generateName", "namespace"] {
        metadata::string(validator, key, &metadata[key]);
    }
    if name.is_empty() && prefix.is_empty() {
        validator.missing("metadata", metadata, "name");
    }
    if !prefix.is_empty() && !limits.syntax.accepts(&completed(prefix.str())) {
        validator.syntax("generateName", prefix, limits.syntax);
    }
    validator.enforce("name", name, Constraint::IfSet(limits.syntax));
    let excess = limits.excess(name.str());
    if excess > 0 {
        let help = format!("cut {}", words::count(excess, "character"));
        validator.refuse(name, format!("the name {}", limits.length_fault(name.str())), help);
    }
    validator.enforce("namespace", &metadata["namespace"], Constraint::IfSet(Syntax::DnsLabel));
}

/// A text in one of a job's objects that may hold the job's name.
struct NameUse<'a> {
    object: &'a Object,
    /// What messages call the text. It is empty for the object's own name.
    noun: &'static str,
    value: &'a Node,
    limits: NameLimits,
}

impl NameUse<'_> {
    fn subject(&self) -> String {
        let text = excerpt(self.value.str());
        match self.noun {
            "" => format!("the {} name `{text}`", self.object.node.kind()),
            noun => format!("the {noun} `{text}`"),
        }
    }
}

/// Adds each name in the object that breaks its limits to `faulty`.
fn find_faulty<'a>(object: &'a Object, version: KubernetesVersion, faulty: &mut Vec<NameUse<'a>>) {
    let mut check = |noun, value: &'a Node, limits: NameLimits| {
        let text = value.str();
        if !text.is_empty() && (limits.excess(text) > 0 || !limits.syntax.accepts(text)) {
            faulty.push(NameUse { object, noun, value, limits });
        }
    };
    let (node, pod) = (&object.node, object.pod());
    let (host_name, label_value) = (NameLimits::plain(Syntax::DnsLabel), NameLimits::plain(Syntax::LabelValue));
    check("", &node["metadata"]["name"], NameLimits::of_name(node, version));
    if let Some(spec) = pod.map(|pod| &pod["spec"]) {
        check("host name", &spec["hostname"], host_name);
        check("subdomain", &spec["subdomain"], host_name);
        spec["volumes"].items().iter().for_each(|volume| check("volume name", &volume["name"], host_name));
    }
    let template = pod.filter(|pod| !std::ptr::eq(*pod, node));
    for owner in [Some(node), template].into_iter().flatten() {
        owner.labels().entries().iter().for_each(|(_, value)| check("label value", value, label_value));
    }
}

/// One name makes many, so only the worst of their faults is reported.
pub fn check_generated(job: &Job, objects: &[Object], version: KubernetesVersion, findings: &mut Findings) {
    let mut faulty = Vec::new();
    objects.iter().for_each(|object| find_faulty(object, version, &mut faulty));
    let generated = faulty.into_iter().filter(|found| found.noun.is_empty() || is_named_after(job, found.value));
    let Some(worst) = generated.min_by_key(|found| std::cmp::Reverse(found.limits.excess(found.value.str()))) else {
        return;
    };
    let (text, limits, metadata) = (worst.value.str(), worst.limits, &job.root()["metadata"]);
    let (name, excess) = (metadata["name"].or(&metadata["generateName"]), limits.excess(text));
    let kind = worst.object.node.kind();
    let refused = if kind == "StatefulSet" { "so it gets no Pod".into() } else { format!("so the {kind} is refused") };
    if excess > 0 {
        let message = format!("{} {}, {refused}", worst.subject(), limits.length_fault(text));
        let mut help = format!("cut {} from the job's name", words::count(excess, "character"));
        if metadata["name"].is_empty() {
            help += &format!("; the API server adds {RANDOM_SUFFIX} to a `generateName`");
        }
        findings.report(&NAME_TOO_LONG, name, message, help);
    } else if let Some(fault) = limits.syntax.fault(text) {
        // If the job's name is sound, the fault is in the role's.
        let role =
            if limits.syntax.accepts(&job.name) { worst.object.role.and_then(|at| job.roles.get(at)) } else { None };
        let help = format!("rename the {}: {}", if role.is_some() { "role" } else { "job" }, limits.syntax.fix());
        let at = role.span().or(name.span());
        findings.report(&INVALID_NAME, at, format!("{} {fault}, {refused}", worst.subject()), help);
    }
}
