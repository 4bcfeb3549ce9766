//! Typed views of a Pod's `spec` and its containers, so that a mistyped key does not compile.
//! A field comes back as its node, which a finding can point at, and is null if it is not set.

use crate::base::source::{Located, Span};
use crate::yaml::Node;

/// Declares a method for each field, given by its path.
macro_rules! fields {
    ($($method:ident: $($key:literal).+,)+) => {$(
        pub fn $method(self) -> &'a Node {
            &self.0$([$key])+
        }
    )+};
}

/// The `spec` of a Pod or a Pod template.
#[derive(Clone, Copy)]
pub struct PodSpec<'a>(pub &'a Node);

impl<'a> PodSpec<'a> {
    fields! {
        affinity: "affinity",
        dns_policy: "dnsPolicy",
        dns_searches: "dnsConfig"."searches",
        host_aliases: "hostAliases",
        hostname: "hostname",
        host_ipc: "hostIPC",
        host_network: "hostNetwork",
        nameservers: "dnsConfig"."nameservers",
        node_selector: "nodeSelector",
        restart_policy: "restartPolicy",
        scheduler_name: "schedulerName",
        security_context: "securityContext",
        subdomain: "subdomain",
        topology_spread: "topologySpreadConstraints",
        volumes: "volumes",
    }

    /// Takes a Pod or a Pod template.
    pub fn of(pod: &'a Node) -> Self {
        Self(&pod["spec"])
    }

    pub fn container(self, at: usize) -> Container<'a> {
        Container(&self.0["containers"][at])
    }

    pub fn containers(self) -> impl Iterator<Item = Container<'a>> + Clone {
        self.0["containers"].items().iter().map(Container)
    }

    pub fn init_containers(self) -> impl Iterator<Item = Container<'a>> {
        self.0["initContainers"].items().iter().map(Container)
    }

    /// Init containers, then the others.
    pub fn all_containers(self) -> impl Iterator<Item = Container<'a>> {
        super::all_containers(self.0).map(Container)
    }

    pub fn has_claims(self) -> bool {
        super::has_claims(self.0)
    }
}

#[derive(Clone, Copy)]
pub struct Container<'a>(pub &'a Node);

impl<'a> Container<'a> {
    fields! {
        args: "args",
        command: "command",
        env: "env",
        env_from: "envFrom",
        lifecycle: "lifecycle",
        limits: "resources"."limits",
        ports: "ports",
        privileged: "securityContext"."privileged",
        resources: "resources",
        security_context: "securityContext",
        volume_mounts: "volumeMounts",
    }

    /// The items of `command`, then those of `args`.
    pub fn arguments(self) -> impl Iterator<Item = &'a Node> + Clone {
        self.command().items().iter().chain(self.args().items())
    }

    /// What the image runs in the place of a missing `command`. It is empty unless the image is a well-known one.
    pub fn known_entrypoint(self) -> &'static [&'static str] {
        let repository = self.0["image"].str().split('@').next().unwrap_or_default();
        let is_vllm =
            repository.rsplit_once("vllm/vllm-openai").is_some_and(|(_, tag)| tag.is_empty() || tag.starts_with(':'));
        if is_vllm && self.command().is_empty() { &["vllm", "serve"] } else { &[] }
    }

    /// The entry of `env` that the process sees, which is the last of its name.
    pub fn env_var(self, name: &str) -> Option<&'a Node> {
        super::effective_env(self.0, name)
    }

    /// Whether both are the same container of the same Pod.
    pub fn is(self, other: Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Located for Container<'_> {
    fn span(&self) -> Span {
        self.0.span()
    }
}
