//! Pod Security admission, which goes by the labels of the Namespace.

use super::Admission;
use super::blame::Blame;
use crate::base::diagnostic::{Findings, Fix, Severity, rules};
use crate::base::source::Located;
use crate::base::words::{self, excerpt};
use crate::cluster::Resource;
use crate::k8s::pod::security::{self, Hardening, LABEL_PREFIX, LEVELS, SecurityLevel, Standard, Violation};
use crate::k8s::schema::{INVALID_VALUE, respell};
use crate::yaml::{Node, edit, list, map};

rules! {
    /// A Pod does not meet the Pod Security level of its Namespace.
    ///
    /// The job is stored, and then the API server refuses each of its Pods, so a dry run of the job shows nothing. RDMA's
    /// `IPC_LOCK` and `hostNetwork` need the level `privileged`. Under the label `warn`, this is a warning. muster does
    /// not know the exemptions in the API server's own configuration.
    pub POD_SECURITY = "pod-security", Cluster, Error;
}

pub fn enforced_level(admission: Admission, namespace: &str) -> Option<SecurityLevel> {
    let labels = admission.inventory.find(Resource::NAMESPACE, "", namespace).found()?.labels();
    Standard::of(labels, "enforce", admission.version.0).map(|standard| standard.level)
}

pub fn check(admission: Admission, pod: &Node, namespace: &str, findings: &mut Findings) {
    check_for(|_| true, admission, pod, namespace, findings);
}

/// For a Pod to which its operator adds more than muster knows.
pub fn check_written_values(admission: Admission, pod: &Node, namespace: &str, findings: &mut Findings) {
    let is_written = |violation: &Violation| matches!(violation, Violation::Value { at, .. } if at.is_written());
    check_for(is_written, admission, pod, namespace, findings);
}

fn check_for(
    counts: fn(&Violation) -> bool,
    admission: Admission,
    pod: &Node,
    namespace: &str,
    findings: &mut Findings,
) {
    let Some(namespace) = admission.inventory.find(Resource::NAMESPACE, "", namespace).found() else { return };
    let labels = namespace.labels();
    let standard = |mode| Standard::of(labels, mode, admission.version.0);
    let (enforced, advised) = (standard("enforce"), standard("warn"));
    let refused = enforced.map(|standard| standard.violations(pod)).unwrap_or_default();
    let (mode, standard, violations) = match (enforced, advised) {
        (Some(standard), _) if !refused.is_empty() => ("enforce", standard, refused),
        (_, Some(standard)) if advised != enforced => ("warn", standard, standard.violations(pod)),
        _ => return,
    };
    let level = format!("Pod Security level `{}`", standard.level);
    let (severity, consequence) = match mode {
        "enforce" => (Severity::Error, "so the Pod is refused"),
        _ => (Severity::Warning, "so the API server warns"),
    };
    let label = &labels[format!("{LABEL_PREFIX}{mode}").as_str()];
    // The label may be someone else's, or one that this very commit removes.
    let is_left_out = label.span().is_none() && !namespace["metadata"]["name"].span().is_none();
    let origin = if is_left_out { "; the level is the snapshot's, since the repo's Namespace sets none" } else { "" };
    for violation in violations.into_iter().filter(counts) {
        let (Violation::Value { at, .. } | Violation::Lacks { container: at, .. }) = violation;
        let blame = Blame::of(at, pod);
        let (cause, help) = describe(&violation, &blame, &level);
        let found = findings.report(&POD_SECURITY, blame.span, format!("{cause}, {consequence}"), help + origin);
        found.severity(severity).related(label, "the Namespace's level");
        if let (Violation::Lacks { container, settings }, None) = (&violation, blame.added_container) {
            found.fix(harden(container, settings));
        }
    }
}

fn describe(violation: &Violation, blame: &Blame, level: &str) -> (String, String) {
    match violation {
        Violation::Value { at, what, fix } => match blame.operator_note() {
            Some((container, help)) => (format!("{level} does not allow {what} in {container}"), help.into()),
            None if !at.is_written() => (
                format!("{level} does not allow {what}, which the operator sets"),
                "use a namespace of a lower level".into(),
            ),
            None => (format!("{level} does not allow {what}"), format!("{fix}, or use a namespace of a lower level")),
        },
        Violation::Lacks { container, settings } => {
            let lacked = words::series(settings, "and");
            let is_inherited = settings.iter().all(|own| matches!(own, Hardening::NonRoot | Hardening::Seccomp));
            let (name, help) = match blame.operator_note() {
                Some((name, _)) if is_inherited => {
                    (name, "set that in the Pod's `securityContext`, which every container inherits")
                }
                Some(note) => note,
                None => {
                    (format!("container `{}`", excerpt(container["name"].str())), "set that in its `securityContext`")
                }
            };
            (format!("{name} lacks {lacked} for {level}"), help.into())
        }
    }
}

/// It is a guess, since the image may need root.
fn harden(container: &Node, settings: &[Hardening]) -> Option<Fix> {
    let entry = |setting: &Hardening| match setting {
        Hardening::NoEscalation => ("allowPrivilegeEscalation", Node::from(false)),
        Hardening::NoCapabilities => ("capabilities", map! { "drop" => list!["ALL"] }),
        Hardening::NonRoot => ("runAsNonRoot", true.into()),
        Hardening::Seccomp => ("seccompProfile", map! { "type" => "RuntimeDefault" }),
    };
    let change = match (container.get("securityContext"), settings[0]) {
        (None, _) => edit::set(container, &["securityContext"], Node::from_entries(settings.iter().map(entry))),
        (Some(context), Hardening::NoCapabilities) => edit::append(context, &["capabilities", "drop"], "ALL"),
        (Some(context), first) => edit::set(context, &[entry(&first).0], entry(&first).1),
    };
    change.guess("set it in the container's `securityContext`")
}

/// The server refuses a Namespace whose labels for Pod Security it cannot read.
pub fn check_labels(labels: &Node, findings: &mut Findings) {
    for (key, value) in labels.entries().iter().filter(|(_, value)| value.as_str().is_some()) {
        let help = match key.strip_prefix(LABEL_PREFIX).unwrap_or_default() {
            "enforce" | "warn" | "audit" if !LEVELS.contains(&value.str()) => words::suggest(value.str(), LEVELS),
            "enforce-version" | "warn-version" | "audit-version" if security::parse_version(value.str()).is_none() => {
                "use `latest`, or a version such as `v1.34`".into()
            }
            _ => continue,
        };
        let message = format!("`{key}` cannot be `{}`, so the Namespace is refused", excerpt(value.str()));
        findings.report(&INVALID_VALUE, value, message, help).fix(respell(value, LEVELS));
    }
}
