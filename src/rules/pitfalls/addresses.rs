//! Written addresses, against the names that the job's Pods really have.

use super::{JobFacts, PodFacts, advice};
use crate::base::diagnostic::{Diagnostic, Findings, rules};
use crate::base::words;
use crate::job::command::Word;
use crate::job::command::launch::{Hosts, Tool, host_of};
use crate::k8s::batch::is_indexed;
use crate::simulation::{Destination, Miss, World};
use crate::yaml::Node;

rules! {
    /// An address is meant for one of the job's own Pods, and no Pod or Service has that name.
    ///
    /// The other Pods wait for it until they time out. Each kind names its hosts in its own way, and most names hold
    /// the job's name, so they change with it. Where the operator sets a variable such as `MASTER_ADDR`, use that.
    /// It is a warning if the name may be that of a Service which muster was not given.
    UNRESOLVED_ADDRESS = "unresolved-address", Pitfall, Error;
}

const MOST_ADDRESSES: usize = 50;
const ENDINGS_OF_ADDRESSES: [&str; 10] =
    ["addr", "address", "host", "hosts", "endpoint", "dist_url", "dist-url", "init_method", "init-method", "master"];

/// Judges the addresses that a script or mpirun is given. The one at which a world meets is judged with that world.
pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    if !job.facts().is_expanded() || job.pod_count() < 2 {
        return;
    }
    check_call_back(job, role, findings);
    check_etcd(job, role, findings);
    for address in written_addresses(role) {
        let meeting = role.joins().and_then(|(_, peers)| peers.host());
        for host in address.text.split(',').take(MOST_ADDRESSES).map(host_of).filter(|host| Some(*host) != meeting) {
            // The ssh config of an MPI job can complete a bare host name.
            if let Destination::Nowhere(miss) = job.processes.dns().resolve(host, role)
                && !(miss == Miss::WrongDomain && job.mpi.is_some() && !host.contains('.'))
                && let Some(found) = report(job, role, &address, host, miss, None, findings)
            {
                match (host_list(role).is_some_and(|list| list.text == address.text), miss) {
                    (false, _) => advice::assume("something dials it", found),
                    (true, Miss::WrongDomain) => advice::assume("no ssh config completes it", found),
                    _ => {}
                }
                return;
            }
        }
    }
}

fn host_list<'p>(role: &'p PodFacts) -> Option<&'p Word> {
    if let Hosts::List(list) = &role.launches.remote()?.1.hosts { Some(list) } else { None }
}

/// A store outside the job may have any name. But one of the repo's Services on the same port is likely the one meant.
fn check_etcd(job: &JobFacts, role: &PodFacts, findings: &mut Findings) -> Option<()> {
    let (_, peers) = role.launches.peers().filter(|(_, peers)| peers.meets_in_etcd())?;
    let destination = job.processes.dns().resolve(peers.host()?, role);
    let may_run_etcd =
        |pod: &PodFacts| pod.scripts().count() > 1 || pod.script.commands.iter().any(|it| it.program() == "etcd");
    if matches!(destination, Destination::Itself | Destination::Pod(_)) && !job.active_roles.iter().any(may_run_etcd) {
        let message = "this back end meets in an etcd, and its endpoint is one of the job's own Pods, which runs none";
        let help = "use `c10d`, or name the Service of an etcd";
        advice::assume(
            "the image starts none",
            findings.report(&UNRESOLVED_ADDRESS, peers.backend.word(), message, help),
        );
    }
    let (host, (port, address)) = peers.host().filter(|host| !host.contains('.')).zip(peers.meeting_port())?;
    let has_port =
        |service: &&Node| service["spec"]["ports"].items().iter().any(|it| super::units(&it["port"]) == port);
    if destination == Destination::Nowhere(Miss::NoSuchName) {
        let meant = super::services::of_repo(job).find(has_port)?.name();
        let message =
            format!("`{}` in `{}` is the name of no Service, so it never resolves", words::excerpt(host), address.name);
        let found = findings.report(&UNRESOLVED_ADDRESS, address, message, format!("did you mean `{meant}`?"));
        advice::assume("the cluster has no such Service", found);
    }
    Some(())
}

/// Intel MPI's helpers call the launcher by its bare host name, unless it is told to hand out an address.
fn check_call_back(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let Some((launch, run)) = role.launches.remote().filter(|(launch, _)| launch.tool == Tool::Mpirun) else { return };
    let is_intel = launch.variables.get("I_MPI_HYDRA_HOST_FILE").known().is_some_and(|file| !file.injected);
    let has_own_dns = |pod: &PodFacts| {
        pod.spec.host_network().is_true() || !pod.spec.dns_searches().is_empty() || pod.has_own_hosts()
    };
    if let Some(host) = role.spec.hostname().as_str()
        && is_intel
        && !run.names_interface
        && launch.doubt().is_none()
        && matches!(run.hosts, Hosts::Operators)
        && !job.active_roles.iter().any(has_own_dns)
        && job.processes.dns().service(host).is_none()
        && job.subject.objects.iter().any(|it| it.node.kind() == "Service" && it.replica.is_none())
    {
        let message = format!("Intel MPI tells the workers to call `{host}`, which does not resolve in their Pods");
        let help = "set `I_MPI_HYDRA_IFACE=eth0`, and it gives them its IP address";
        advice::assume("the image has Intel MPI", findings.report(&UNRESOLVED_ADDRESS, &launch.name, message, help));
    }
}

fn is_address(name: &str) -> bool {
    let [.., next_to_last, last] = *name.as_bytes() else { return false };
    // The last two letters rule out most names.
    let tail = [next_to_last.to_ascii_lowercase(), last.to_ascii_lowercase()];
    let ends_with = |ending: &&str| {
        ending.as_bytes().last_chunk() == Some(&tail)
            && name.get(name.len().saturating_sub(ending.len())..).is_some_and(|own| own.eq_ignore_ascii_case(ending))
    };
    ENDINGS_OF_ADDRESSES.iter().any(ends_with)
}

/// The values of variables and flags whose names say that they hold an address.
fn written_addresses(role: &PodFacts) -> Vec<Word> {
    let in_env = role.variables().written_names().filter(|name| is_address(name)).take(MOST_ADDRESSES);
    let mut found: Vec<_> = in_env.filter_map(|name| role.for_ranks(name)).collect();
    if let Some(program) = role.program() {
        let flags = program.0.iter().filter_map(|word| word.text.strip_prefix("--")?.split('=').next());
        let values = flags.filter(|flag| is_address(flag)).take(MOST_ADDRESSES).map(|flag| program.setting(flag));
        found.extend(values.filter_map(|value| value.known().cloned()));
    }
    if let Some((_, run)) = role.launches.remote() {
        found.extend(run.rank_env.iter().filter(|word| is_address(&word.name) && word.is_known()).cloned());
    }
    found.extend(host_list(role).cloned());
    found.retain(|word| !word.injected);
    found
}

/// Reports a `host` in `address` that leads nowhere, unless it may be meant for something outside the job. `world` is
/// the one that meets there.
pub fn report<'f>(
    job: &JobFacts,
    role: &PodFacts,
    address: &Word,
    host: &str,
    miss: Miss,
    world: Option<&World>,
    findings: &'f mut Findings,
) -> Option<&'f mut Diagnostic> {
    // The store of a complete world is in one of its own Pods.
    let is_own = world.is_some_and(|world| world.is_complete() && world.nodes() > 1);
    let (nearest, subdomain) = (job.processes.dns().nearest(host), role.spec.subdomain());
    let mut help = match &nearest {
        Some(name) => format!("did you mean `{name}`?"),
        None if job.made("Job").any(|it| !is_indexed(&it.node["spec"])) => {
            "set `completionMode: Indexed`, without which the Pods of a Job get random names".into()
        }
        None => "give the Pods a `subdomain` that is the name of a headless Service, and add it to the address; a JobSet does both unless `enableDNSHostnames` is off".into(),
    };
    let cause = match miss {
        Miss::FixedIp if !is_own => return None,
        Miss::NoSuchName if !is_own && !is_meant_for(job, host) => return None,
        Miss::FixedIp => {
            let message =
                format!("{address} is a fixed IP address, and each Pod gets a new one, so the nodes never meet");
            let found = findings.report(&UNRESOLVED_ADDRESS, address, message, "use the host name of the first Pod");
            advice::assume("it is no Service's", found);
            return Some(found);
        }
        Miss::WrongDomain if address.injected && subdomain.is_written() => {
            let real = nearest.map_or(String::new(), |name| format!("; the first Pod is `{name}`"));
            let message = format!("the operator sets {address}, which does not resolve with this `subdomain`{real}");
            let help = "remove `subdomain`, so that the Pods get the names that the operator expects";
            return Some(findings.report(&UNRESOLVED_ADDRESS, subdomain, message, help));
        }
        Miss::HasPort => {
            help = "give the port a flag or a variable of its own".into();
            "is taken for a host name, port and all".into()
        }
        Miss::NotSelected(service) => {
            help = "let its `selector` match the labels of the Pods".into();
            format!("is a Pod that the Service `{}` does not select", service.name())
        }
        Miss::NoService => {
            help = format!("add a Service `{}` with `clusterIP: None` that selects these Pods", subdomain.str());
            "needs a headless Service with the name of its subdomain".into()
        }
        Miss::LacksIndex => "names a Job and lacks the index of a Pod".into(),
        Miss::WrongDomain | Miss::NoSuchName => "is the name of no Pod or Service".to_owned(),
    };
    let message = format!("`{}` in `{}` {cause}, so it never resolves", words::excerpt(host), address.name);
    let fix = nearest.filter(|name| help.contains(name)).zip(address.literal()).and_then(|(name, literal)| {
        let start = address.text.find(host)?;
        if address.text.contains(',') { None } else { advice::respell(&literal.part(start..start + host.len()), &name) }
    });
    let found = findings.report(&UNRESOLVED_ADDRESS, address, message, help).fix(fix);
    match miss {
        Miss::NotSelected(service) => _ = found.related(&service["spec"]["selector"], "the selector"),
        Miss::NoService | Miss::NoSuchName => {
            advice::assume("no such Service comes from outside the checked files", found)
        }
        _ => {}
    }
    Some(found)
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
