//! Written addresses, against the names that the job's Pods really have.

use std::net::Ipv4Addr;

use super::host_names::HostNames;
use super::{JobFacts, RoleFacts, advice};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::words;
use crate::job::command::launch::{Hosts, Tool};
use crate::job::command::{Excerpt, Word};
use crate::k8s::batch::is_indexed;

rules! {
    /// An address is meant for one of the job's own Pods, and no Pod or Service has that name.
    ///
    /// The other Pods wait for it until they time out. Each kind names its hosts in its own way, and most names hold
    /// the job's name, so they change with it. Where the operator sets a variable such as `MASTER_ADDR`, use that.
    UNRESOLVED_ADDRESS = "unresolved-address", Pitfall, Warning;
}

const LONGEST_HOST: usize = 253;
const MOST_ADDRESSES: usize = 50;

pub fn check(job: &JobFacts, role: &RoleFacts, findings: &mut Findings) {
    if !job.facts().is_expanded() || job.pod_count() < 2 || !role.spec.host_aliases().is_empty() {
        return;
    }
    check_call_back(job, role, findings);
    let meeting = role.launches.peers().filter(|(_, peers)| !peers.meets_in_etcd() && !peers.is_standalone);
    let meeting = meeting.filter(|_| job.spans_pods(role)).and_then(|(_, peers)| peers.address.known());
    let is_reported = meeting.is_some_and(|address| check_address(job, role, address, true, findings));
    if !is_reported {
        written_addresses(role).iter().any(|address| check_address(job, role, address, false, findings));
    }
}

/// Intel MPI's helpers call the launcher by its bare host name, unless it is told to hand out an address.
fn check_call_back(job: &JobFacts, role: &RoleFacts, findings: &mut Findings) {
    let Some((launch, run)) = role.launches.remote().filter(|(launch, _)| launch.tool == Tool::Mpirun) else { return };
    let is_intel = launch.variables.get("I_MPI_HYDRA_HOST_FILE").known().is_some_and(|file| !file.injected);
    let is_told = !launch.variables.get("I_MPI_HYDRA_IFACE").is_unset()
        || ["iface", "localhost", "/etc/hosts", "resolv.conf"].iter().any(|text| role.mentions(text));
    let has_own_dns = |role: &RoleFacts| {
        role.spec.host_network().is_true() || !role.spec.dns_searches().is_empty() || role.mentions("/etc/hosts")
    };
    let Some(host) = role.spec.hostname().as_str().filter(|_| is_intel && !is_told && launch.doubt().is_none()) else {
        return;
    };
    if matches!(run.hosts, Hosts::Operators)
        && !job.active_roles.iter().any(has_own_dns)
        && HostNames::of(job).is_some_and(|names| !names.resolves(host))
        && !has_own_service(job, host)
    {
        let message = format!("Intel MPI tells the workers to call `{host}`, which does not resolve in their Pods");
        let help = "set `I_MPI_HYDRA_IFACE=eth0`, and it gives them its IP address";
        findings.report(&UNRESOLVED_ADDRESS, &launch.name, message, help);
    }
}

/// The values of variables and flags whose names say that they hold an address.
fn written_addresses(role: &RoleFacts) -> Vec<Word> {
    let is_address = |name: &str| {
        let name = name.to_ascii_lowercase().replace('-', "_");
        ["addr", "address", "host", "hosts", "endpoint", "dist_url", "init_method", "master"]
            .iter()
            .any(|it| name.ends_with(it))
    };
    let variables = role.variables();
    let in_env = variables.written_names().filter(|name| is_address(name)).take(MOST_ADDRESSES);
    let mut found: Vec<_> = in_env.filter_map(|name| role.for_ranks(name)).collect();
    if let Some(program) = role.program() {
        let flags = program.0.iter().filter_map(|word| word.text.strip_prefix("--")?.split('=').next());
        let values = flags.filter(|flag| is_address(flag)).take(MOST_ADDRESSES).map(|flag| program.setting(flag));
        found.extend(values.filter_map(|value| value.known().cloned()));
    }
    if let Some((_, run)) = role.launches.remote() {
        found.extend(run.rank_env.iter().filter(|word| is_address(&word.name) && word.is_known()).cloned());
        found.extend(if let Hosts::List(list) = &run.hosts { Some(list.clone()) } else { None });
    }
    found.retain(|word| !word.injected);
    found
}

/// Says whether it reported. `is_meeting` is whether the launcher's nodes meet there.
fn check_address(job: &JobFacts, role: &RoleFacts, address: &Word, is_meeting: bool, findings: &mut Findings) -> bool {
    let hosts = address.text.split(',').take(MOST_ADDRESSES).map(host_of);
    let is_fixed_ip = |host: &str| host.parse().is_ok_and(|ip: Ipv4Addr| !ip.is_loopback() && !ip.is_unspecified());
    if is_meeting
        && hosts.clone().any(is_fixed_ip)
        && !role.spec.host_network().is_true()
        && !role.may_have_other_devices()
    {
        let message = format!("{address} is a fixed IP address, and each Pod gets a new one, so the nodes never meet");
        findings.report(&UNRESOLVED_ADDRESS, address, message, "use the host name of the first Pod");
        return true;
    }
    let mut own_hosts = hosts.filter(|host| host.len() <= LONGEST_HOST && is_meant_for(job, host)).peekable();
    let Some(names) = own_hosts.peek().and_then(|_| HostNames::of(job)) else { return false };
    // A search domain, the ssh config of an MPI job or a Pod's own hosts file can complete a bare host name.
    let completes = !role.spec.dns_searches().is_empty() || job.mpi.is_some() || role.pods() == 1;
    let is_found = |host: &str| names.resolves(host) || completes && names.is_host(host) || has_own_service(job, host);
    let Some(host) = own_hosts.find(|host| !is_found(host)) else { return false };

    let nearest = names.nearest(host);
    if address.injected {
        let real = nearest.map_or(String::new(), |name| format!("; the first Pod is `{name}`"));
        let message = format!("the operator sets {address}, which does not resolve with this `subdomain`{real}");
        let help = "remove `subdomain`, so that the Pods get the names that the operator expects";
        findings.report(&UNRESOLVED_ADDRESS, role.spec.subdomain(), message, help).severity(Severity::Error);
        return true;
    }
    let is_batch_job = names.is_batch_job(host.split('.').next().unwrap_or_default());
    let cause =
        if is_batch_job { "names a Job and lacks the index of a Pod" } else { "is the name of no Pod or Service" };
    let message = format!("`{}` in `{}` {cause}, so it never resolves", words::excerpt(host), address.name);
    let help = match &nearest {
        Some(name) => format!("did you mean `{name}`?"),
        None if job.made("Job").any(|it| !is_indexed(&it.node["spec"])) => {
            "set `completionMode: Indexed`, without which the Pods of a Job get random names".into()
        }
        None => "give the Pods a `subdomain` that is the name of a headless Service, and add it to the address".into(),
    };
    let fix = nearest.zip(address.literal()).and_then(|(name, literal)| {
        let start = literal.range.start + address.text.find(host).filter(|_| !address.text.contains(','))?;
        advice::replace(&Excerpt::new(&literal.string, start..start + host.len()), &name)
            .guess(format!("write `{name}`"))
    });
    // Any other name might be that of a Service which muster was not given.
    let severity = if is_batch_job { Severity::Error } else { Severity::Warning };
    findings.report(&UNRESOLVED_ADDRESS, address, message, help).severity(severity).fix(fix);
    true
}

/// Whether a host name is made like those of the job's Pods, perhaps from a name that the job once had.
fn is_meant_for(job: &JobFacts, host: &str) -> bool {
    let label = host.split('.').next().unwrap_or_default();
    let stem = label.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
    let is_numbered = label[stem.len()..].contains('-');
    let after_job = label.strip_prefix(job.name.as_str()).and_then(|rest| rest.strip_prefix('-'));
    job.active_roles.iter().any(|role| {
        let role = role.name.to_ascii_lowercase();
        after_job == Some(&role) || is_numbered && (stem == role || stem.ends_with(&format!("-{role}")))
    }) || after_job.is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '-'))
}

/// Whether the repo has a Service for the name.
fn has_own_service(job: &JobFacts, host: &str) -> bool {
    let first_label = host.split('.').next().unwrap_or_default();
    job.subject.inventory.repo.iter().any(|it| it.root.kind() == "Service" && it.root.name() == first_label)
}

/// Whether an address leads each Pod to itself.
pub fn is_local(address: &str) -> bool {
    matches!(host_of(address), "localhost" | "127.0.0.1" | "0.0.0.0") || address.is_empty() || address.starts_with(':')
}

pub fn host_of(address: &str) -> &str {
    let without_scheme = address.trim().rsplit("://").next().unwrap_or_default();
    without_scheme.split([':', '/']).next().unwrap_or_default()
}
