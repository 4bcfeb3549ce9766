//! The user's own Services, against the addresses at which a job's Pods meet.

use super::addresses::host_of;
use super::host_names::HostNames;
use super::rendezvous::NO_RENDEZVOUS;
use super::{JobFacts, RoleFacts, advice, servers};
use crate::base::diagnostic::Findings;
use crate::job::command::launch::{Launch, Peers, Tool};
use crate::job::command::{Word, mentions};
use crate::yaml::{Node, edit};

/// The repo's objects in the job's namespace that are no jobs.
pub fn neighbours<'j>(job: &'j JobFacts) -> impl Iterator<Item = &'j Node> {
    let objects = job.subject.inventory.repo.iter().map(|document| &document.root);
    objects.filter(move |object| object.namespace_or_default() == job.namespace_or_default())
}

pub fn of_repo<'j>(job: &'j JobFacts) -> impl Iterator<Item = &'j Node> {
    neighbours(job).filter(|object| object.kind() == "Service" && object.group().is_empty())
}

pub fn has_cluster_ip(service: &Node) -> bool {
    service["spec"]["clusterIP"].str() != "None" && service["spec"]["type"].str() != "ExternalName"
}

/// Whether a Service selects some of the role's Pods. Any of them may have the index that it asks for.
pub fn selects(service: &Node, job: &JobFacts, role: &RoleFacts) -> bool {
    let of_job = &job.facts().pod_labels;
    let has = |key: &str, value: &Node| {
        let is_job_name = key.ends_with("job-name") && value.str() == role.object.name();
        is_job_name || [role.template.labels(), &of_job].iter().any(|labels| labels.get(key) == Some(value))
    };
    let mut wanted = service["spec"]["selector"].entries().iter().filter(|(key, _)| !key.ends_with("index")).peekable();
    wanted.peek().is_some() && wanted.all(|(key, value)| has(key, value))
}

pub fn check(job: &JobFacts, role: &RoleFacts, findings: &mut Findings) {
    let is_first = job.active_roles.iter().find(|other| !other.launches.is_empty()) == Some(role);
    let Some((launch, peers)) = role.launches.peers().filter(|_| is_first && job.spans_pods(role)) else { return };
    let Some(address) = peers.address.known().filter(|_| job.facts().is_expanded()) else { return };
    match launch.tool {
        Tool::Torchrun if !address.injected => check_store_has_host(job, role, (launch, peers), address, findings),
        Tool::Server(_) => check_published(job, role, address, findings),
        _ => {}
    }
}

/// With c10d, the node that finds the endpoint among its own names and addresses opens the store.
fn check_store_has_host(
    job: &JobFacts,
    role: &RoleFacts,
    (launch, peers): (&Launch, &Peers),
    address: &Word,
    findings: &mut Findings,
) {
    let is_told = |role: &RoleFacts| role.mentions("is_host") || mentions(role.container.env(), "is_host");
    let is_c10d = peers.backend.known().is_some_and(|backend| backend.text == "c10d");
    if !is_c10d || job.active_roles.iter().any(|role| is_told(role) || !role.spec.host_aliases().is_empty()) {
        return;
    }
    let mut labels = host_of(&address.text).split('.');
    let name = labels.next().unwrap_or_default();
    let is_elsewhere = labels.next().is_some_and(|namespace| namespace != job.namespace_or_default());
    let Some(names) = HostNames::of(job).filter(|names| !is_elsewhere && !names.is_host(name)) else { return };
    // Another role may call the same store by a local name, and so open it.
    let is_shared = |other: &RoleFacts| {
        other.launches.peers().and_then(|(_, it)| it.address.known()).is_some_and(|it| it.text == address.text)
    };
    let is_for_job = |service: &&Node| service.name() == name && has_cluster_ip(service) && selects(service, job, role);
    if let Some(service) = of_repo(job).find(is_for_job).filter(|_| job.active_roles.iter().all(is_shared)) {
        let message = format!(
            "{address} is a Service's own IP address, which no node takes for itself, so none opens the c10d store"
        );
        let help = match names.nearest(name) {
            Some(host) => format!("use the first Pod's name, `{host}`"),
            None => "give the Service `clusterIP: None`, and let it select only the first Pod".into(),
        };
        let found = findings.report(&NO_RENDEZVOUS, address, message, help);
        advice::allow_for(launch, found.related(&service["metadata"]["name"], "the Service"));
    }
}

/// A server answers only when all its nodes have joined, and a Service leaves out a Pod that is not ready.
fn check_published(job: &JobFacts, role: &RoleFacts, address: &Word, findings: &mut Findings) {
    let Some(port) = servers::Server::of(role).and_then(|server| server.port) else { return };
    let probes = ["readinessProbe", "startupProbe"].map(|name| &role.container.0[name]["httpGet"]["port"]);
    let Some(probe) = probes.into_iter().find(|probe| servers::port_number(role, probe) == Some(port)) else { return };
    let mut labels = host_of(&address.text).split('.');
    let (first, second) = (labels.next(), labels.next());
    let is_named = |service: &&Node| {
        let name = Some(service.name());
        name == first || name == second && role.spec.subdomain().str() == service.name()
    };
    let made = job.made("Service").map(|made| &made.node);
    let Some(service) = made.chain(of_repo(job).filter(|it| selects(it, job, role))).find(is_named) else { return };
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
