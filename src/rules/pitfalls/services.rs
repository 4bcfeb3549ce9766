//! The user's own Services, against the addresses at which a job's Pods meet.

use super::member::NO_RENDEZVOUS;
use super::{JobFacts, PodFacts, servers};
use crate::base::diagnostic::Findings;
use crate::job::command::Word;
use crate::job::command::launch::{Tool, host_of};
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
pub fn selects(service: &Node, job: &JobFacts, role: &PodFacts) -> bool {
    let of_job = &job.facts().pod_labels;
    let has = |key: &str, value: &Node| {
        let is_job_name = key.ends_with("job-name") && value.str() == role.object.name();
        is_job_name || [role.template.labels(), of_job].iter().any(|labels| labels.get(key) == Some(value))
    };
    let mut wanted = service["spec"]["selector"].entries().iter().filter(|(key, _)| !key.ends_with("index")).peekable();
    wanted.peek().is_some() && wanted.all(|(key, value)| has(key, value))
}

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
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
