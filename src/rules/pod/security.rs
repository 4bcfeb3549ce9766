//! Security contexts, and the namespaces that a Pod shares with its node.

use super::{os, profiles};
use crate::base::diagnostic::rules;
use crate::base::words::excerpt;
use crate::k8s::names::Syntax::SysctlName;
use crate::k8s::pod::all_containers;
use crate::rules::constraint::Constraint::{self, Between, Fields, Is, OneOf, Unique, With};
use crate::rules::constraint::{MAX_INT32, RuleTable, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::Node;

rules! {
    /// A security context has a value that the API server refuses, or two that contradict each other.
    ///
    /// A privileged container cannot forbid privilege escalation, a Pod cannot set the sysctls of a namespace that it
    /// shares with its node, and a `Localhost` profile needs its name. What a Namespace forbids is `pod-security`.
    pub INVALID_SECURITY_CONTEXT = "invalid-security-context", Invalid, Error;
}

const ID: Constraint = Between(0, MAX_INT32);

const SHARED: Constraint = Fields(&[
    ("runAsUser", ID),
    ("runAsGroup", ID),
    ("seccompProfile", profiles::SECCOMP_FIELD),
    ("appArmorProfile", profiles::APP_ARMOR_FIELD),
    ("windowsOptions", Fields(os::WINDOWS_OPTIONS)),
]);

pub const OF_CONTAINER: RuleTable = (
    &INVALID_SECURITY_CONTEXT,
    &[(
        "securityContext",
        Fields(&[
            (WHOLE, SHARED),
            ("procMount", OneOf(&["Default", "Unmasked"])),
            ("procMount", With(unmasked)),
            (WHOLE, With(escalation)),
        ]),
    )],
);

pub const OF_POD: RuleTable = (
    &INVALID_SECURITY_CONTEXT,
    &[
        (
            "securityContext",
            Fields(&[
                (WHOLE, SHARED),
                ("fsGroup", ID),
                ("supplementalGroups", ID),
                ("fsGroupChangePolicy", OneOf(&["OnRootMismatch", "Always"])),
                ("supplementalGroupsPolicy", OneOf(&["Merge", "Strict"])),
                ("seLinuxChangePolicy", With(relabelling)),
                ("sysctls", Unique("name")),
                ("sysctls", Fields(&[("name", Is(SysctlName)), ("name", With(own_namespace))])),
            ]),
        ),
        ("shareProcessNamespace", With(shared_processes)),
        ("hostUsers", With(user_namespace)),
        (WHOLE, Fields(os::OF_POD)),
    ],
);

pub const ANNOTATIONS: RuleTable =
    (&INVALID_SECURITY_CONTEXT, &[("metadata", Fields(&[("annotations", With(profiles::annotations))]))]);

fn relabelling(validator: &mut Validator, policy: &Node) {
    let policies: &[&str] = if validator.is_since(37) { &["Recursive", "MountOption"] } else { &["Recursive"] };
    validator.enforce("seLinuxChangePolicy", policy, OneOf(policies));
}

fn unmasked(validator: &mut Validator, mount: &Node) {
    if mount.str() == "Unmasked" && validator.spec()["hostUsers"].as_bool() != Some(false) {
        validator.refuse(mount, "`Unmasked` needs a user namespace", "set `hostUsers: false` on the Pod");
    }
}

fn escalation(validator: &mut Validator, context: &Node) {
    let allowed = &context["allowPrivilegeEscalation"];
    if allowed.as_bool() != Some(false) {
        return;
    }
    // The server knows only this spelling, and lets `SYS_ADMIN` pass.
    let admin = context["capabilities"]["add"].items().iter().find(|name| name.str() == "CAP_SYS_ADMIN");
    let privileged = context.get("privileged").filter(|flag| flag.is_true());
    if let Some((grant, name)) = privileged.zip(Some("privileged")).or(admin.zip(Some("CAP_SYS_ADMIN"))) {
        let message = format!("`allowPrivilegeEscalation: false` contradicts `{name}`");
        validator.refuse_beside(allowed, message, "remove one of them", (grant, "granted here"));
    }
}

fn own_namespace(validator: &mut Validator, sysctl: &Node) {
    const IPC: [&str; 10] =
        ["sem", "shm", "shmall", "shmmax", "shmmni", "shm_rmid_forced", "msg", "msgmax", "msgmnb", "msgmni"];
    let name = sysctl.str().replace('/', ".");
    let shared = match name.split_once('.') {
        Some(("net", _)) => "hostNetwork",
        Some(("kernel", rest)) if IPC.contains(&rest) => "hostIPC",
        Some(("fs", rest)) if rest.starts_with("mqueue.") => "hostIPC",
        _ => return,
    };
    if validator.spec()[shared].is_true() {
        let message = format!("`{}` would change the node, since the Pod has `{shared}`", excerpt(sysctl.str()));
        validator.refuse(sysctl, message, "set it on the node instead");
    }
}

fn shared_processes(validator: &mut Validator, shares: &Node) {
    if shares.is_true() && validator.spec()["hostPID"].is_true() {
        validator.refuse(shares, "`shareProcessNamespace` and `hostPID` are both on", "keep one");
    }
}

fn user_namespace(validator: &mut Validator, host_users: &Node) {
    let spec = validator.spec();
    let shared = ["hostNetwork", "hostPID", "hostIPC"].into_iter().find(|&key| spec[key].is_true());
    let devices = all_containers(spec).any(|container| !container["volumeDevices"].is_empty());
    if let Some(key) = shared.or(devices.then_some("volumeDevices"))
        && !host_users.is_true()
    {
        validator.refuse(host_users, format!("`hostUsers: false` cannot go with `{key}`"), "remove one of them");
    }
}
