//! The Pod Security Standards, at each level and version.

use std::fmt;

use super::all_containers;
use crate::base::words::excerpt;
use crate::yaml::Node;

pub const LABEL_PREFIX: &str = "pod-security.kubernetes.io/";
pub const LEVELS: [&str; 3] = ["privileged", "baseline", "restricted"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecurityLevel {
    Privileged,
    Baseline,
    Restricted,
}

/// A level, as one minor version of Kubernetes defines it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Standard {
    pub level: SecurityLevel,
    pub version: u32,
}

/// One thing that a standard does not allow.
pub enum Violation<'a> {
    /// `what` completes "does not allow ...".
    Value { at: &'a Node, what: String, fix: String },
    /// The settings that a container's `securityContext` must have, and that neither it nor the Pod's has.
    Lacks { container: &'a Node, settings: Vec<Hardening> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hardening {
    NoEscalation,
    NoCapabilities,
    NonRoot,
    Seccomp,
}

const DEFAULT_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const RESTRICTED_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
/// These two lists give each value with the version that first allows it.
const SELINUX_TYPES: [(&str, u32); 5] =
    [("", 0), ("container_t", 0), ("container_init_t", 0), ("container_kvm_t", 0), ("container_engine_t", 31)];
const SYSCTLS: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];
const REMOVE: &str = "remove it";
const CONFINE: &str = "use `RuntimeDefault` or `Localhost`";

/// Reads `latest` and `v1.30`.
pub fn parse_version(text: &str) -> Option<u32> {
    if text == "latest" {
        return Some(u32::MAX);
    }
    let minor = text.strip_prefix("v1.")?;
    minor.parse().ok().filter(|number: &u32| number.to_string() == minor)
}

impl Standard {
    /// What a Namespace's labels ask for in a mode such as `enforce`, of a server at this minor version.
    pub fn of(labels: &Node, mode: &str, server: u32) -> Option<Self> {
        let level = match labels.get(&format!("{LABEL_PREFIX}{mode}"))?.str() {
            "privileged" => SecurityLevel::Privileged,
            "baseline" => SecurityLevel::Baseline,
            // A label that cannot be read fails closed.
            _ => SecurityLevel::Restricted,
        };
        let pinned = parse_version(labels[format!("{LABEL_PREFIX}{mode}-version").as_str()].str());
        Some(Self { level, version: pinned.unwrap_or(server).min(server) })
    }

    /// `pod` has `metadata` and `spec`.
    pub fn violations(self, pod: &Node) -> Vec<Violation<'_>> {
        let mut judge = Judge { standard: self, spec: &pod["spec"], found: Vec::new() };
        if self.level > SecurityLevel::Privileged {
            judge.pod();
            judge.annotations(pod.annotations());
            all_containers(judge.spec).for_each(|container| judge.container(container));
        }
        judge.found
    }
}

impl fmt::Display for SecurityLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(LEVELS[*self as usize])
    }
}

impl fmt::Display for Hardening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoEscalation => "`allowPrivilegeEscalation: false`",
            Self::NoCapabilities => "`capabilities.drop: [ALL]`",
            Self::NonRoot => "`runAsNonRoot: true`",
            Self::Seccomp => "`seccompProfile.type: RuntimeDefault`",
        })
    }
}

struct Judge<'a> {
    standard: Standard,
    spec: &'a Node,
    found: Vec<Violation<'a>>,
}

impl<'a> Judge<'a> {
    fn since(&self, version: u32) -> bool {
        self.standard.version >= version
    }

    fn restricts_since(&self, version: u32) -> bool {
        self.standard.level == SecurityLevel::Restricted && self.since(version)
    }

    /// For the settings that only Linux has.
    fn restricts_linux_since(&self, version: u32) -> bool {
        self.restricts_since(version) && !(self.since(25) && self.spec["os"]["name"].str() == "windows")
    }

    /// Root in a user namespace is nobody on the node.
    fn has_own_users(&self) -> bool {
        self.since(35) && self.spec["hostUsers"].as_bool() == Some(false)
    }

    fn lists(&self, allowed: &[(&str, u32)], value: &Node) -> bool {
        allowed.iter().any(|&(own, version)| own == value.str() && self.since(version))
    }

    fn forbid(&mut self, at: &'a Node, what: String, fix: impl Into<String>) {
        self.found.push(Violation::Value { at, what, fix: fix.into() });
    }

    /// Forbids the field at the end of `path`, if it is set and `is_bad` holds for it.
    fn forbid_field(&mut self, holder: &'a Node, path: &[&str], is_bad: impl Fn(&Node) -> bool, fix: &str) {
        let value = path.iter().fold(holder, |node, &key| &node[key]);
        if value.exists() && is_bad(value) {
            let written = excerpt(&value.scalar_text().unwrap_or_default());
            self.forbid(value, format!("`{}: {written}`", path.join(".")), fix);
        }
    }

    fn pod(&mut self) {
        let (spec, context) = (self.spec, &self.spec["securityContext"]);
        for field in ["hostNetwork", "hostPID", "hostIPC"] {
            self.forbid_field(spec, &[field], Node::is_true, REMOVE);
        }
        for name in context["sysctls"].items().iter().map(|sysctl| &sysctl["name"]) {
            if !self.lists(&SYSCTLS, name) {
                self.forbid(name, format!("the sysctl `{}`", excerpt(name.str())), REMOVE);
            }
        }
        let sources = spec["volumes"].items().iter().flat_map(Node::entries);
        for (kind, source) in sources.filter(|(_, source)| source.is_map()) {
            if kind == "hostPath" || self.restricts_since(0) && !RESTRICTED_VOLUMES.contains(&kind.as_str()) {
                self.forbid(source, format!("a volume of type `{kind}`"), "mount it through a PersistentVolumeClaim");
            }
        }
        self.context(context);
    }

    fn annotations(&mut self, annotations: &'a Node) {
        for (key, value) in annotations.entries() {
            let is_confined = value.str() == "runtime/default" || value.str().starts_with("localhost/");
            let is_bad = match key.split_once('/') {
                Some(("container.apparmor.security.beta.kubernetes.io", _)) => !value.is_empty(),
                _ if self.since(19) || value.str() == "docker/default" => false,
                Some(("container.seccomp.security.alpha.kubernetes.io", name)) => {
                    all_containers(self.spec).any(|container| container["name"].str() == name)
                }
                _ => key == "seccomp.security.alpha.kubernetes.io/pod",
            };
            if is_bad && !is_confined {
                self.forbid(value, format!("the profile `{}`", excerpt(value.str())), "use `runtime/default`");
            }
        }
    }

    /// What both a Pod and a container may set in their `securityContext`.
    fn context(&mut self, context: &'a Node) {
        let is_unconfined = |profile: &Node| !matches!(profile.str(), "RuntimeDefault" | "Localhost");
        self.forbid_field(context, &["windowsOptions", "hostProcess"], Node::is_true, REMOVE);
        self.forbid_field(context, &["appArmorProfile", "type"], is_unconfined, CONFINE);
        if self.since(19) {
            self.forbid_field(context, &["seccompProfile", "type"], is_unconfined, CONFINE);
        }
        let is_strange = !self.lists(&SELINUX_TYPES, &context["seLinuxOptions"]["type"]);
        self.forbid_field(context, &["seLinuxOptions", "type"], |_| is_strange, "use `container_t`");
        for field in ["user", "role"] {
            self.forbid_field(context, &["seLinuxOptions", field], |value| !value.is_empty(), REMOVE);
        }
        if self.restricts_since(0) && !self.has_own_users() {
            self.forbid_field(context, &["runAsNonRoot"], |flag| !flag.is_true(), "set it to `true`");
            if self.since(23) {
                self.forbid_field(
                    context,
                    &["runAsUser"],
                    |user| user.as_int() == Some(0),
                    "use a user other than root",
                );
            }
        }
    }

    fn container(&mut self, container: &'a Node) {
        let context = &container["securityContext"];
        self.context(context);
        self.forbid_field(context, &["privileged"], Node::is_true, REMOVE);
        if self.restricts_since(0) || !self.has_own_users() {
            self.forbid_field(context, &["procMount"], |mode| mode.str() != "Default", REMOVE);
        }
        if self.restricts_linux_since(8) {
            self.forbid_field(context, &["allowPrivilegeEscalation"], Node::is_true, "set it to `false`");
        }
        let allowed: &[&str] = if self.restricts_since(22) { &["NET_BIND_SERVICE"] } else { &DEFAULT_CAPABILITIES };
        for added in context["capabilities"]["add"].items().iter().filter(|added| !allowed.contains(&added.str())) {
            let fix = match added.str().strip_prefix("CAP_").filter(|bare| allowed.contains(bare)) {
                Some(bare) => format!("write `{bare}`"),
                None => REMOVE.into(),
            };
            self.forbid(added, format!("the capability `{}`", excerpt(added.str())), fix);
        }
        for port in container["ports"].items() {
            self.forbid_field(port, &["hostPort"], |number| number.as_int() != Some(0), REMOVE);
        }
        if self.since(34) {
            let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| &container[probe]);
            for handler in probes.into_iter().chain(["postStart", "preStop"].map(|hook| &container["lifecycle"][hook]))
            {
                for action in ["httpGet", "tcpSocket"] {
                    self.forbid_field(handler, &[action, "host"], |host| !host.is_empty(), REMOVE);
                }
            }
        }
        self.demand(container);
    }

    fn demand(&mut self, container: &'a Node) {
        let (own, of_pod) = (&container["securityContext"], &self.spec["securityContext"]);
        let is_set = |field: &str| own[field].exists() || of_pod[field].exists();
        let drops_all = own["capabilities"]["drop"].items().iter().any(|dropped| dropped.str() == "ALL");
        let demands = [
            (Hardening::NoEscalation, self.restricts_linux_since(8) && !own["allowPrivilegeEscalation"].exists()),
            (Hardening::NoCapabilities, self.restricts_linux_since(22) && !drops_all),
            (Hardening::NonRoot, self.restricts_since(0) && !self.has_own_users() && !is_set("runAsNonRoot")),
            (Hardening::Seccomp, self.restricts_linux_since(19) && !is_set("seccompProfile")),
        ];
        let settings: Vec<_> = demands.into_iter().filter_map(|(setting, lacks)| lacks.then_some(setting)).collect();
        if !settings.is_empty() {
            self.found.push(Violation::Lacks { container, settings });
        }
    }
}
