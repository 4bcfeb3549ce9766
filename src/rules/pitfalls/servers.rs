//! vLLM and SGLang, against the probes and the Services around them.

use super::member::NO_RENDEZVOUS;
use super::{JobFacts, PodFacts, advice, services};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::cluster::selector;
use crate::job::command::launch::{Argv, Tool, host_of};
use crate::job::command::{Command, Setting, Word, is_shell, terms};
use crate::k8s::pod;
use crate::yaml::{Node, edit};

rules! {
    /// A probe or a Service points at a port on which the inference server does not listen.
    ///
    /// The Pod is restarted or never ready, or no request reaches it. vLLM and SGLang listen on their `--port`, and
    /// with `--headless` vLLM opens no HTTP port at all. SGLang listens only on 127.0.0.1 unless it has a `--host`.
    UNSERVED_PORT = "unserved-port", Pitfall, Warning;

    /// A Service named `vllm` sets a variable that vLLM reads.
    ///
    /// Kubernetes gives each Pod `NAME_PORT=tcp://…` for every Service of its namespace. vLLM expects a number in
    /// `VLLM_PORT`, and stops at start. Rename the Service, or set `enableServiceLinks: false`.
    SERVICE_SETS_VARIABLE = "service-sets-variable", Pitfall, Warning;
}

/// Any other port may be one that the server opens for its own ends.
const HTTP_PORTS: [u64; 4] = [80, 8000, 8080, 30000];

struct Server<'r> {
    name: &'static str,
    program: Argv<'r>,
    /// Where it serves HTTP, if that is known.
    port: Option<u64>,
    is_headless: bool,
}

impl<'r> Server<'r> {
    fn of(role: &'r PodFacts) -> Option<Self> {
        let program = role.program()?;
        let name = program.server()?;
        let port = match program.setting("port") {
            Setting::Unset if program.setting("config").is_unset() => Some(if name == "vLLM" { 8000 } else { 30000 }),
            port => port.number().map(|(number, _)| number),
        };
        Some(Self { name, program, port, is_headless: program.has_word("--headless") })
    }

    /// Whether only its own Pod can reach it. The kubelet probes the Pod's address.
    fn is_local(&self) -> bool {
        match self.program.setting("host") {
            Setting::Unset => self.name == "SGLang" && self.program.setting("config").is_unset(),
            host => matches!(host.text(), Some("127.0.0.1" | "localhost")),
        }
    }

    /// Whether surely nothing in the Pod listens on `port`.
    fn lacks(&self, role: &PodFacts, port: u64) -> bool {
        let has_sidecar = role.spec.containers().count() > 1
            || role.spec.init_containers().any(|container| pod::is_sidecar(container.0));
        let may_start_more = role.script.commands.iter().any(|command| {
            let is_script = is_shell(command.program()) || command.program().ends_with(".sh");
            is_script || command.in_background
        });
        let has_unknown_entrypoint =
            role.container.command().is_empty() && role.container.known_entrypoint().is_empty();
        if has_sidecar || may_start_more || has_unknown_entrypoint || role.container.lifecycle().exists() {
            return false;
        }
        let in_env = role.container.env().items().iter().flat_map(|entry| terms(entry["value"].str()));
        let mut written = role.script.commands.iter().flat_map(Command::terms).chain(in_env);
        let is_unused = HTTP_PORTS.contains(&port) && !written.any(|term| term.parse() == Ok(port));
        match self.port {
            Some(own) if own == port => self.is_headless,
            own => is_unused && (own.is_some() || self.is_headless),
        }
    }

    fn report(&self, at: &Node, outcome: &str, findings: &mut Findings) {
        let name = self.name;
        if self.is_headless {
            let message = format!("with `--headless` {name} serves no HTTP, so {outcome}");
            findings.report(&UNSERVED_PORT, at, message, "remove the probe from these Pods");
        } else if let Some(port) = self.port {
            let message = format!("{name} listens on port {port} and not on this one, so {outcome}");
            findings
                .report(&UNSERVED_PORT, at, message, format!("use port {port}"))
                .related(self.program.setting("port").word(), "the server's port")
                .fix(Some(at).filter(|at| at.as_int().is_some()).and_then(|at| advice::set_number(at, port)));
        }
    }
}

/// A port is a number, or the name of one of the container's.
fn port_number(role: &PodFacts, port: &Node) -> Option<u64> {
    let named = || role.container.ports().named(port.as_str()?)?["containerPort"].as_int();
    port.as_int().or_else(named).map(i64::unsigned_abs)
}

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let Some(server) = Server::of(role) else { return };

    for (name, outcome) in [
        ("startupProbe", "the container is restarted again and again"),
        ("livenessProbe", "the container is restarted again and again"),
        ("readinessProbe", "the Pod is never ready"),
    ] {
        let action = role.container.0[name]["httpGet"].or(&role.container.0[name]["tcpSocket"]);
        let (Some(port), false) = (port_number(role, &action["port"]), action["host"].exists()) else { continue };
        if server.lacks(role, port) {
            server.report(&action["port"], outcome, findings);
        } else if server.is_local() && server.port == Some(port) {
            let message = format!("{} listens only on 127.0.0.1, where no probe reaches it, so {outcome}", server.name);
            findings.report(&UNSERVED_PORT, &action["port"], message, "give the server `--host 0.0.0.0`");
        }
    }
    check_targets(job, role, &server, findings);
    check_links(job, role, &server, findings);
}

fn check_targets(job: &JobFacts, role: &PodFacts, server: &Server, findings: &mut Findings) {
    for service in
        services::selecting(job, role).into_iter().filter(|it| services::has_cluster_ip(it) && !server.is_headless)
    {
        let [only] = service["spec"]["ports"].items() else { continue };
        let target = only["targetPort"].or(&only["port"]);
        let selected: Vec<_> = job.active_roles.iter().filter(|it| services::selects(service, job, it)).collect();
        let lacks_it = |role: &&PodFacts| {
            Server::of(role).zip(port_number(role, target)).is_some_and(|(server, port)| server.lacks(role, port))
        };
        let is_selected =
            |other: &Node| selector::includes(other["spec"]["template"].labels(), &service["spec"]["selector"]);
        if selected.first() == Some(&role)
            && selected.iter().all(lacks_it)
            && !services::neighbours(job).any(is_selected)
        {
            server.report(target, "no request to this Service is answered", findings);
        }
    }
}

fn check_links(job: &JobFacts, role: &PodFacts, server: &Server, findings: &mut Findings) {
    const NAME: &str = "VLLM_PORT";
    let is_linked = server.name == "vLLM"
        && role.spec.0["enableServiceLinks"].as_bool() != Some(false)
        && role.variables().get(NAME).is_unset()
        && role.variables().unread().is_none()
        && !role.script.assigns(NAME);
    if is_linked
        && let Some(service) = job.subject.inventory.service(job.namespace_or_default(), "vllm")
        && services::has_cluster_ip(service)
    {
        let message = format!("the Service `vllm` sets `{NAME}` to a URL in these Pods, so vLLM stops at start");
        let help = "set `enableServiceLinks: false` in the Pod, or rename the Service";
        findings
            .report(&SERVICE_SETS_VARIABLE, server.program.0.first().span().or(role.container.span()), message, help)
            .related(&service["metadata"]["name"], "the Service")
            .fix(edit::set(role.spec.0, &["enableServiceLinks"], false).guess("turn the Services' variables off"));
    }
}

/// Judges the address at which the nodes of one server meet.
pub fn check_meeting(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let is_first = job.active_roles.iter().find(|other| !other.launches.is_empty()) == Some(role);
    if let Some((launch, peers)) = role.launches.peers()
        && let (Tool::Server(_), Some(address)) = (launch.tool, peers.address.known())
        && is_first
        && job.spans_pods(role)
        && job.facts().is_expanded()
    {
        check_published(job, role, address, findings);
    }
}

/// A server answers only when all its nodes have joined, and a Service leaves out a Pod that is not ready.
fn check_published(job: &JobFacts, role: &PodFacts, address: &Word, findings: &mut Findings) {
    let Some(port) = Server::of(role).and_then(|server| server.port) else { return };
    let probes = ["readinessProbe", "startupProbe"].map(|name| &role.container.0[name]["httpGet"]["port"]);
    let Some(probe) = probes.into_iter().find(|probe| port_number(role, probe) == Some(port)) else { return };
    let mut labels = host_of(&address.text).split('.');
    let (first, second) = (labels.next(), labels.next());
    let is_named = |service: &&Node| {
        let name = Some(service.name());
        name == first || name == second && role.spec.subdomain().str() == service.name()
    };
    let made = job.made("Service").map(|made| &made.node);
    let Some(service) = made.chain(services::selecting(job, role)).find(is_named) else {
        return;
    };
    if !service["spec"]["publishNotReadyAddresses"].is_true() && !role.spec.host_aliases().exists() {
        let message = format!(
            "this probe passes only when all nodes have joined, and until then {address} leads nowhere, so they never do"
        );
        let is_own = service["spec"].is_written() && service["kind"].is_written();
        let help = "set `publishNotReadyAddresses: true` on the Service, or remove the probe";
        let fix = is_own.then(|| edit::set(service, &["spec", "publishNotReadyAddresses"], true));
        findings
            .report(&NO_RENDEZVOUS, probe, message, help)
            .related(address, "the address")
            .fix(fix.and_then(|change| change.guess("publish Pods that are not ready")));
    }
}
