//! What the members of a world must agree on in order to meet: the address, their ranks, the port and the id.

use std::borrow::Cow;
use std::fmt;

use super::member::{Meeting, why_isolated};
use super::{addresses, advice};
use crate::base::diagnostic::{Findings, Severity};
use crate::job::command::launch::{Isolation, Peers, Tool};
use crate::job::command::{Origin, Setting, Word};
use crate::simulation::{Destination, Member, PodFacts};

/// `env://` has a default for none of its four variables.
pub fn check_variables(it: &Meeting, findings: &mut Findings) {
    let Member { launch, peers: Peers { names, nodes, node_rank, address, port, .. }, .. } = it.member;
    if !it.member.is_plain() {
        return;
    }
    let all = [(names.nodes, nodes), (names.node_rank, node_rank), (names.address, address), (names.port, port)];
    let is_no_number = |word: &&Word| word.text.trim().parse::<i64>().is_err() && !word.text.contains('$');
    if let Some(word) = [nodes, node_rank, port].into_iter().filter_map(Setting::known).find(is_no_number) {
        let message = format!("{word} is no number, so the script stops before the rendezvous");
        it.report(Some(word), message, it.how_to_wire(), findings);
        return;
    }
    let mut missing = all.iter().filter(|(_, value)| value.is_unset()).map(|(name, _)| *name);
    let is_told_otherwise = |name: &str| {
        launch.variables.unexported().any(|it| it.name == name && name.starts_with("MASTER_"))
            || !launch.variables.get("NODE_RANK").is_unset()
    };
    if let (Some(name), None) = (missing.next(), missing.next())
        && names.node_rank == "RANK"
        && it.world.nodes() > 1
        && !is_told_otherwise(name)
    {
        let message =
            format!("`env://` needs `{name}` too, and the script does not get it, so it stops before the rendezvous");
        it.report(None, message, format!("export `{name}`, or put it in `env`"), findings);
    }
}

pub fn check_address(it: &Meeting, findings: &mut Findings) {
    let Member { pods, launch, peers, dials, .. } = *it.member;
    let (address, dns, host) = (peers.address.word(), || it.job.processes.dns(), it.world.host());
    let declines = |pod: &PodFacts| pod.joins().is_some_and(|(_, peers)| peers.is_host().text() == Some("0"));
    let all_decline = || it.world.members.iter().all(|it| declines(it.pods.first) && declines(it.pods.last));
    let is_loopback = |own: &&Word| dns().resolve(&own.text, pods.last) == Destination::Itself;
    if let Some(own) = peers.own_address.known().filter(is_loopback)
        && peers.assigns_ranks()
        && it.world.nodes() > 1
    {
        let problem = format!("{own} sends each rank to its own Pod after the rendezvous");
        it.report_apart(Some(own), &problem, "remove the flag".into(), findings);
        return;
    }
    let shown = fmt::from_fn(|f| match address {
        Some(word) if word.is_known() => write!(f, "{word}"),
        Some(word) => write!(f, "`{}`", word.name),
        None => Ok(()),
    });
    let mut help = None;
    let problem = match (peers.isolation, dials) {
        (None, Destination::Nowhere(miss)) => {
            if let Some((word, host)) = address.zip(peers.host())
                && let Some(found) = addresses::report(it.job, pods.last, word, host, miss, Some(it.world), findings)
            {
                it.weigh(word, found);
            }
            return;
        }
        _ if it.world.nodes() < 2 => return,
        (Some(Isolation::NoTorchrun), _) => {
            let message =
                format!("{}, so each Pod trains alone, with no rendezvous", why_isolated(Isolation::NoTorchrun));
            it.report(None, message, it.how_to_wire(), findings);
            return;
        }
        (Some(isolation), _) => why_isolated(isolation).into(),
        _ if peers.assigns_ranks() && !peers.meets_in_etcd() && all_decline() => {
            "`is_host` is off in every Pod, and none opens the c10d store".into()
        }
        (_, Destination::Pod(pod)) if Some(pod) == host => return,
        _ if it.member.dials_itself()
            && !it.world.members.iter().any(|other| other.dials == dials && !other.dials_itself()) =>
        {
            match address {
                Some(_) => format!("{shown} is each Pod's own rendezvous"),
                None if peers.assigns_ranks() && launch.tool != Tool::Accelerate => {
                    "this back end reads no master address, and there is no `--rdzv_endpoint`".into()
                }
                None => format!("{} has no master address or rendezvous endpoint but its own Pod", launch.tool),
            }
        }
        (_, Destination::Pod(_)) => {
            let Some(name) = host.and_then(|host| dns().address(host)) else { return };
            help = Some(format!("use `{name}`"));
            format!("{shown} is not the Pod that opens the rendezvous, which is `{name}`")
        }
        (_, Destination::Service(service)) => {
            let (selected, first) = dns().selected(service);
            let has_ip = super::services::has_cluster_ip(service);
            let lacks = |port: u64| service["spec"]["ports"].items().iter().all(|it| super::units(&it["port"]) != port);
            let is_opened = it.world.members.iter().any(|it| it.dials_itself() || !it.peers.is_host().is_unset());
            help = Some(match first.and_then(|pod| dns().address(pod)) {
                Some(name) => format!("use the first Pod's name, `{name}`"),
                None => "give the Service `clusterIP: None`, and let it select only the first Pod".into(),
            });
            match peers.port_number().filter(|&port| has_ip && lacks(port)) {
                _ if selected == 0 && peers.is_static() && host.is_some() => {
                    format!("{shown} is a Service that selects none of these Pods")
                }
                _ if selected == 0 => return,
                _ if has_ip && peers.assigns_ranks() && !is_opened => format!(
                    "{shown} is a Service's own IP address, which no node takes for itself, and none opens the c10d store"
                ),
                Some(port) => format!("{shown} is a Service that does not forward port {port}"),
                None => return,
            }
        }
        _ => return,
    };
    let at = if peers.isolation.is_some() { None } else { address };
    let found = it.report_apart(at, &problem, help.unwrap_or_else(|| it.how_to_wire()), findings);
    if let Destination::Service(service) = dials {
        found.related(&service["metadata"]["name"], "the Service");
    }
}

pub fn check_rank(it: &Meeting, findings: &mut Findings) {
    let Member { pods, launch, peers, ranks: Some((first, last)), .. } = *it.member else { return };
    let (rank, flag) = (peers.node_rank.word(), peers.names.node_rank);
    let name = rank.map_or(flag, |rank| &rank.name);
    let overlaps = |other: &&Member| {
        let is_dense = |member: &Member, (low, high): (i64, i64)| (high - low).unsigned_abs() < member.pods.count();
        other.ranks.is_some_and(|ranks| {
            ranks.0 <= last && first <= ranks.1 && is_dense(other, ranks) && is_dense(it.member, (first, last))
        })
    };
    let mut earlier = it.world.members.iter().take_while(|other| !std::ptr::eq(*other, it.member));
    let is_shared = first == last && pods.count() > 1 && !it.world.is_each_alone;
    let beyond =
        peers.wanted_nodes().map(|(_, most)| most).filter(|&most| u64::try_from(last).is_ok_and(|last| last >= most));
    let [completions, parallelism] =
        ["completions", "parallelism"].map(|field| super::units(&pods.last.object["spec"][field]));
    let is_in_waves = first < last
        && parallelism < completions
        && peers.wanted_nodes().is_some_and(|(_, most)| most == pods.count() && most < completions);
    let problem = match (rank, earlier.find(overlaps), beyond) {
        (None, twin, _) if is_shared || twin.is_some() => {
            format!("{} has no `{flag}` or rendezvous back end, and each Pod takes itself for node 0", launch.tool)
        }
        (Some(rank), ..) if is_shared => format!("{rank} gives {} Pods the same rank at the rendezvous", pods.count()),
        (_, Some(twin), _) if twin.pods.last == pods.last => {
            format!("`{name}` gives several Pods of this role the same rank")
        }
        (_, Some(twin), _) => format!("`{name}` gives a Pod here the same rank as one of `{}`", twin.pods.last.name),
        (Some(rank), _, Some(1)) if !rank.injected => {
            format!("{rank} on the only node leaves no rank 0 to open the rendezvous")
        }
        (_, _, Some(nodes @ 2..)) => {
            format!("`{name}` is {last} in a Pod, and the last rank of {nodes} nodes is {}", nodes - 1)
        }
        (Some(rank), ..) if rank.origin == Origin::PodIndex && is_in_waves => {
            format!("the Job has more completions than nodes, and `{name}` is beyond the last rank in its later Pods")
        }
        _ if first < 0 => format!("`{name}` is {first} in a Pod, and ranks start at 0"),
        _ => return,
    };
    let fix = match rank {
        Some(rank) if beyond == Some(1) => advice::set_count(rank, 0),
        Some(rank) if pods.last.injected("RANK").is_some() && rank.name.starts_with('-') => {
            advice::set_value(rank, "$(RANK)").guess("use `$(RANK)`")
        }
        _ => None,
    };
    let help = if beyond == Some(1) { "set it to 0".into() } else { it.how_to_wire() };
    let found = it.report_apart(rank, &problem, help, findings).fix(fix);
    // Since PyTorch 2.13, one node that is told no port meets nobody, whatever its rank.
    if beyond == Some(1) && peers.meeting_port().is_none() {
        found.severity(Severity::Warning);
    }
}

/// Compares a member with the one that opens the store.
pub fn check_agreement(it: &Meeting, findings: &mut Findings) {
    let (Member { pods, peers, .. }, members) = (*it.member, &it.world.members);
    if it.world.nodes() < 2 {
        return;
    }
    let help = || "use the same value in every Pod".to_owned();
    // For port 0 the kernel picks a free one.
    let free_port = peers.meeting_port().filter(|(port, _)| *port == 0).map(|(_, word)| word);
    let has_own_id = it.member.has_own_ids() && !may_hand_on(it, |peers| &peers.run_id);
    let own_id = if has_own_id { peers.run_id.word() } else { None };
    let own_port = if may_hand_on(it, |peers| &peers.port) { None } else { peers.port.word() };
    if let Some(word) = own_port.filter(|port| port.origin == Origin::Chance).or(free_port).or(own_id) {
        let problem = format!("`{}` differs from Pod to Pod, and each value is a rendezvous of its own", word.name);
        it.report_apart(Some(word), &problem, help(), findings);
        return;
    }
    let host = it.world.host().map(|host| host.role);
    let first = members.iter().find(|member| Some(member.pods.last.position) == host).unwrap_or(&members[0]);
    if std::ptr::eq(first, it.member) {
        return;
    }
    for (ours, theirs) in shared_settings(peers).into_iter().zip(shared_settings(first.peers)) {
        let (what, word, other_word) = (ours.noun, ours.word, theirs.word);
        let Some((own, other)) = ours.value.zip(theirs.value).filter(|(own, other)| own != other) else { continue };
        let place =
            if first.pods.last == pods.last { "its first Pod".into() } else { format!("`{}`", first.pods.last.name) };
        let problem = format!("the rendezvous has the {what} `{own}` in `{}` and `{other}` in {place}", pods.last.name);
        // The value that someone wrote is the one to change.
        it.report_apart([word, other_word].into_iter().flatten().find(|it| !it.injected), &problem, help(), findings);
        return;
    }
}

/// Whether the member is one Pod, and all others may learn this setting from it, as through a shared file.
fn may_hand_on(it: &Meeting, setting: fn(&Peers) -> &Setting) -> bool {
    let may_learn = |other: &Member| match setting(other.peers) {
        Setting::Unknown(word) => !word.differs_by_pod() && !matches!(word.origin, Origin::Unset(_)),
        _ => false,
    };
    it.member.pods.count() == 1
        && it.world.members.iter().all(|other| std::ptr::eq(other, it.member) || may_learn(other))
}

/// A setting that all nodes must have in common.
struct SharedSetting<'p> {
    noun: &'static str,
    /// It is `None` if only the running script knows it.
    value: Option<Cow<'p, str>>,
    word: Option<&'p Word>,
}

fn shared_settings<'p>(peers: &'p Peers) -> [SharedSetting<'p>; 3] {
    let with_default = |noun, setting: &'p Setting, default: &'static str| {
        let value = if setting.is_unset() { Some(default) } else { setting.text() };
        SharedSetting { noun, value: value.map(Cow::from), word: setting.word() }
    };
    let port = SharedSetting {
        noun: "port",
        value: peers.port_number().map(|port| port.to_string().into()),
        word: peers.meeting_port().map(|(_, word)| word),
    };
    [port, with_default("back end", &peers.backend, "static"), with_default("id", &peers.run_id, "none")]
}
