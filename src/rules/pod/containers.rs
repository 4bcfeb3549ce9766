//! A container's name, image and restarts, and what sets init containers apart.

use crate::base::diagnostic::rules;
use crate::base::words::excerpt;
use crate::k8s::names::Syntax::DnsLabel;
use crate::k8s::pod::{all_containers, is_sidecar};
use crate::k8s::schema::MISSING_FIELD;
use crate::rules::constraint::Constraint::{self, AtMostItems, Fields, Needs, OneOf, Required, With};
use crate::rules::constraint::{RuleTable, WHOLE};
use crate::rules::validator::{ValidationMode, Validator};
use crate::yaml::{Node, edit};

rules! {
    /// A container has a name, an image or a policy that the API server refuses.
    ///
    /// Names are lower-case, and differ across containers and init containers, the operator's included. Only an init
    /// container with `restartPolicy: Always` may have probes or hooks.
    INVALID_CONTAINER = "invalid-container", Invalid, Error;
}

pub const PULL_POLICY: Constraint = OneOf(&["", "Always", "IfNotPresent", "Never"]);

const RESTART_RULE: Constraint = Fields(&[
    ("action", OneOf(&["Restart", "RestartAllContainers"])),
    ("action", With(restart_action)),
    ("exitCodes", Required),
    ("exitCodes", Fields(&[("operator", OneOf(&["In", "NotIn"])), ("values", AtMostItems(255))])),
]);

pub const OF_CONTAINER: RuleTable = (
    &INVALID_CONTAINER,
    &[
        ("name", Needs(DnsLabel)),
        (WHOLE, With(image)),
        ("imagePullPolicy", PULL_POLICY),
        ("terminationMessagePolicy", OneOf(&["", "File", "FallbackToLogsOnError"])),
        ("restartPolicy", OneOf(&["Always", "OnFailure", "Never"])),
        ("restartPolicyRules", AtMostItems(20)),
        ("restartPolicyRules", RESTART_RULE),
    ],
);

pub const OF_POD: RuleTable = (
    &INVALID_CONTAINER,
    &[
        ("containers", Required),
        (WHOLE, With(distinct_names)),
        ("containers", With(|validator, container| restarts(validator, container, false))),
        ("initContainers", With(init_container)),
        ("ephemeralContainers", With(ephemeral)),
    ],
);

/// From this version, a rule may restart every container of the Pod, and a sidecar may have rules.
const RESTART_ALL: u32 = 36;

fn restart_action(validator: &mut Validator, action: &Node) {
    if action.str() == "RestartAllContainers"
        && validator.mode != ValidationMode::Webhook
        && !validator.is_since(RESTART_ALL)
    {
        let help = "use `Restart`, or give your cluster's version with `--kubernetes-version`";
        validator.refuse(action, format!("`RestartAllContainers` needs Kubernetes 1.{RESTART_ALL}"), help);
    }
}

fn image(validator: &mut Validator, container: &Node) {
    let image = &container["image"];
    if image.is_empty() {
        let message = format!("the container `{}` has no `image`", container["name"].str());
        validator.report(&MISSING_FIELD, container, message, "add one");
    } else if image.str().trim() != image.str() {
        let fix = edit::replace(image, image.str().trim()).safe("trim the image's name");
        validator.refusal(image, "the image has a space or a line break at one end", "remove it").fix(fix);
    }
}

fn distinct_names(validator: &mut Validator, spec: &Node) {
    let containers = spec["containers"].items().iter().chain(spec["initContainers"].items());
    let names = containers.map(|container| (container["name"].str(), &container["name"]));
    validator.repeats(names, |name| format!("two containers are named `{}`", excerpt(name)));
}

fn init_container(validator: &mut Validator, container: &Node) {
    restarts(validator, container, is_sidecar(container));
    for key in ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"] {
        if let Some(field) = container.get(key)
            && !is_sidecar(container)
        {
            let help = "remove it, or make this a sidecar with `restartPolicy: Always`";
            validator.refuse(field, format!("an init container cannot have `{key}`"), help);
        }
    }
    if let Some(policy) = container["resizePolicy"].non_empty()
        && validator.mode == ValidationMode::Webhook
    {
        validator.refuse(policy, "the operator takes no `resizePolicy` on an init container", "remove it");
    }
    let has_rules = validator.mode != ValidationMode::Webhook && !container["restartPolicyRules"].is_empty();
    if has_rules && is_sidecar(container) && !validator.is_since(RESTART_ALL) {
        let message = format!("a sidecar cannot have `restartPolicyRules` before Kubernetes 1.{RESTART_ALL}");
        validator.refuse_field(&container["restartPolicyRules"], message);
    }
    // Kubernetes 1.36 began to resize init containers that run once, and cannot restart them to do so.
    for policy in container["resizePolicy"].items().iter().map(|entry| &entry["restartPolicy"]) {
        if policy.str() == "RestartContainer" && !is_sidecar(container) && validator.is_since(36) {
            validator.refuse(policy, "a resize cannot restart an init container", "use `NotRequired`");
        }
    }
}

fn restarts(validator: &mut Validator, container: &Node, is_sidecar: bool) {
    match container.get("restartPolicy") {
        Some(policy) if validator.mode == ValidationMode::Webhook && !is_sidecar => {
            let message = "the operator takes a container's own `restartPolicy` only as `Always` on an init container";
            validator.refuse(policy, message, "set the policy on the Pod");
        }
        None if validator.mode != ValidationMode::Webhook && !container["restartPolicyRules"].is_empty() => {
            validator.missing("containers", container, "restartPolicy");
        }
        _ => {}
    }
}

fn ephemeral(validator: &mut Validator, container: &Node) {
    let help = "move it to `containers`, or add it to the running Pod with `kubectl debug`";
    validator.refuse(container, "a new Pod cannot have an ephemeral container", help);
}

/// The security context of the Pod, then that of each container.
pub fn security_contexts(spec: &Node) -> impl Iterator<Item = &Node> {
    std::iter::once(spec).chain(all_containers(spec)).filter_map(|owner| owner.get("securityContext"))
}
