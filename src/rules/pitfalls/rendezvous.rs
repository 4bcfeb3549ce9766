//! Whether the Pods that start their own processes form one world. Of the faults of a world only the first is reported,
//! since the others may follow from it.

use super::{JobFacts, RoleFacts, addresses, advice, node_count};
use crate::base::diagnostic::{Diagnostic, Findings, Severity, rules};
use crate::job::command::launch::{Hosts, Isolation, Peers, Tool};
use crate::job::command::{Setting, Word};
use crate::simulation::{Destination, Member, World};

rules! {
    /// The nodes of a job have no way to meet.
    ///
    /// They need one address and port, and either a rank each or a rendezvous back end such as `c10d`. A PyTorchJob
    /// gets these from a `Master` role or an `elasticPolicy`, and with neither gets nothing. torchrun reads
    /// `PET_MASTER_ADDR` and `PET_NODE_RANK`, not `MASTER_ADDR` and `RANK`, and other launchers have their own flags.
    /// It is a warning where each Pod trains alone, or where it depends on the image or the script.
    pub(super) NO_RENDEZVOUS = "no-rendezvous", Pitfall, Error;
}

const WAIT: &str = "so the nodes wait for each other until they time out";

/// One member of a world, under judgement.
pub struct Meeting<'m> {
    pub job: &'m JobFacts<'m>,
    pub world: &'m World<'m>,
    pub member: &'m Member<'m>,
}

/// `is_explained` is whether the job's kind has found something that may be why its Pods are not told of each other.
pub fn check(job: &JobFacts, is_explained: bool, findings: &mut Findings) {
    let alone = job.worlds.iter().filter(|world| world.is_each_alone).flat_map(|world| &world.members);
    // Pods whose programs get arguments of their own are taken for a sweep.
    let arguments = |pod: &RoleFacts| pod.program().map(|it| Vec::from_iter(it.0.iter().map(|word| word.text.clone())));
    let is_sweep = alone.clone().any(|member| arguments(member.pods.first) != arguments(member.pods.last));
    let are_several_alone = alone.map(|member| member.pods.count()).sum::<u64>() > 1 && !is_sweep;
    let check_alone = |it: &Meeting, findings: &mut Findings| {
        if !(are_several_alone && it.check_meant_to_be_alone(is_explained, findings)) {
            it.check_rank(findings);
        }
    };
    for world in &job.worlds {
        let checks: &[&dyn Fn(&Meeting, &mut Findings)] = match world.is_each_alone {
            true => &[&check_alone],
            false => &[
                &node_count::check,
                &check_variables,
                &check_address,
                &|it, findings| it.check_rank(findings),
                &check_agreement,
            ],
        };
        checks.iter().all(|check| {
            findings.passes(|findings| {
                for member in &world.members {
                    findings.within(member.pods.last, |findings| check(&Meeting { job, world, member }, findings));
                }
            })
        });
    }
    for role in job.active_roles.iter().filter(|role| job.pod_count() > 1 && is_wired(role)) {
        if let Some((launch, run)) = role.launches.remote()
            && matches!(run.hosts, Hosts::Nowhere)
            && !super::launcher::may_have_default_hostfile(role, launch)
        {
            let message = format!(
                "{} has no hostfile and starts ranks only in its own Pod, so each Pod trains alone",
                launch.tool
            );
            let help = "start the script with torchrun, which takes its rendezvous from the operator";
            advice::allow_for(
                launch,
                findings.report(&NO_RENDEZVOUS, &launch.name, message, help).severity(Severity::Warning),
            );
        }
    }
}

/// Whether the operator tells the role's Pods where to meet.
fn is_wired(role: &RoleFacts) -> bool {
    ["MASTER_ADDR", "PET_MASTER_ADDR", "PET_RDZV_ENDPOINT"].iter().any(|name| role.injected(name).is_some())
}

impl Meeting<'_> {
    /// Makes a finding about `word` a warning if it rests on an assumption.
    pub fn weigh<'d>(&self, word: &Word, found: &'d mut Diagnostic) -> &'d mut Diagnostic {
        let mut words = [word].into_iter().chain(self.member.peers.nodes.word());
        match words.find_map(|word| word.assumes.as_ref()) {
            Some(name) => advice::assume(&format!("the image does not set `{name}`"), found),
            None => advice::allow_for(self.member.launch, found),
        }
        found
    }

    fn report<'f>(
        &self,
        at: Option<&Word>,
        message: String,
        help: String,
        findings: &'f mut Findings,
    ) -> &'f mut Diagnostic {
        let word = at.unwrap_or(&self.member.launch.name);
        let at = if word.written.string.is_written() { word } else { &self.member.launch.name };
        self.weigh(word, findings.report(&NO_RENDEZVOUS, at, message, help))
    }

    /// Says whether it reported.
    fn check_meant_to_be_alone(&self, is_explained: bool, findings: &mut Findings) -> bool {
        let Member { pods, launch, peers, ranks, .. } = *self.member;
        let is_chosen = !peers.nodes.is_unset() || peers.isolation == Some(Isolation::Standalone);
        let is_told_of_peers = ranks.is_some_and(|(_, last)| last > 0) && !is_chosen
            || launch.variables.get("WORLD_SIZE").number().is_some_and(|(size, _)| size > 1);
        let subdomain = pods.last.spec.subdomain();
        let has_names = pods.count() > 1 && !is_explained && subdomain.exists() && !is_chosen;
        if self.member.is_plain() || self.may_run_plainly() || !(is_wired(pods.last) || is_told_of_peers || has_names) {
            return false;
        }
        let cause = match (peers.isolation, peers.nodes.word()) {
            (Some(isolation), _) => why_isolated(isolation).into(),
            (None, Some(nodes)) => format!("{} has {nodes}", launch.tool),
            (None, None) => {
                format!("{} has no `{}` and takes itself for the only node", launch.tool, peers.names.nodes)
            }
        };
        let message = format!("{cause}, so each Pod trains alone, with no rendezvous");
        self.report(peers.nodes.word(), message, self.how_to_wire(), findings).severity(Severity::Warning);
        true
    }

    /// These start no torchrun for one GPU, and their one process then reads the operator's variables.
    pub fn may_run_plainly(&self) -> bool {
        let Member { pods, launch, peers, .. } = self.member;
        matches!(launch.tool, Tool::LlamaFactory | Tool::Tune) && pods.last.gpus < 2 && peers.nodes.is_unset()
    }

    fn check_rank(&self, findings: &mut Findings) {
        let Member { pods, launch, peers, ranks: Some((first, last)), .. } = *self.member else { return };
        let (rank, flag) = (peers.node_rank.word(), peers.names.node_rank);
        let name = rank.map_or(flag, |rank| &rank.name);
        let overlaps = |other: &&Member| {
            let is_dense = |it: &Member, (low, high): (i64, i64)| (high - low).unsigned_abs() < it.pods.count();
            other.ranks.is_some_and(|it| {
                it.0 <= last && first <= it.1 && is_dense(other, it) && is_dense(self.member, (first, last))
            })
        };
        let mut earlier = self.world.members.iter().take_while(|other| !std::ptr::eq(*other, self.member));
        let is_shared = first == last && pods.count() > 1 && !self.world.is_each_alone;
        let beyond = peers
            .wanted_nodes()
            .map(|(_, most)| most)
            .filter(|&most| u64::try_from(last).is_ok_and(|last| last >= most));
        let problem = match (rank, earlier.find(overlaps), beyond) {
            (None, twin, _) if is_shared || twin.is_some() => {
                format!("{} has no `{flag}` or rendezvous back end, and each Pod takes itself for node 0", launch.tool)
            }
            (Some(rank), ..) if is_shared => {
                format!("{rank} gives {} Pods the same rank at the rendezvous", pods.count())
            }
            (_, Some(twin), _) if twin.pods.last == pods.last => {
                format!("`{name}` gives several Pods of this role the same rank")
            }
            (_, Some(twin), _) => {
                format!("`{name}` gives a Pod here the same rank as one of `{}`", twin.pods.last.name)
            }
            (Some(rank), _, Some(1)) if !rank.injected => {
                format!("{rank} on the only node leaves no rank 0 to open the rendezvous")
            }
            (_, _, Some(nodes @ 2..)) => {
                format!("`{name}` is {last} in a Pod, and the last rank of {nodes} nodes is {}", nodes - 1)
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
        let help = if beyond == Some(1) { "set it to 0".into() } else { self.how_to_wire() };
        let found = self.report(rank, format!("{problem}, {WAIT}"), help, findings).fix(fix);
        // Since 2.13, one node that is told no port meets nobody, whatever its rank.
        if beyond == Some(1) && peers.meeting_port().is_none() {
            found.severity(Severity::Warning);
        }
    }

    pub fn how_to_wire(&self) -> String {
        let Member { pods, launch, peers, .. } = self.member;
        let (role, names) = (pods.last, peers.names);
        let given = |names: [&'static str; 2]| names.into_iter().find(|name| role.injected(name).is_some());
        let wiring = [
            (names.nodes, given(["PET_NNODES", "WORLD_SIZE"])),
            (names.node_rank, given(["RANK", "PET_NODE_RANK"])),
            (names.address, given(["MASTER_ADDR", "PET_MASTER_ADDR"])),
            (names.port, given(["MASTER_PORT", "PET_MASTER_PORT"])),
        ];
        let pair = |(name, variable): (&str, Option<&str>)| {
            variable.filter(|it| *it != name && !name.is_empty()).map(|it| format!("{name}=$({it})"))
        };
        let reads_operators =
            matches!(launch.tool, Tool::Torchrun | Tool::Tune) && role.injected("PET_NNODES").is_some();
        match (peers.isolation, reads_operators, is_wired(role)) {
            (Some(Isolation::NoEndpoint), ..) => "pass the first Pod's name and a port as `--rdzv_endpoint`".into(),
            (Some(Isolation::NoTorchrun), ..) => "pass `--multi_gpu`".into(),
            (.., true) if self.member.is_plain() => {
                "use the `RANK`, `WORLD_SIZE` and `MASTER_ADDR` that the operator sets".into()
            }
            (_, true, true) => "remove torchrun's own rendezvous flags, and it takes the operator's".into(),
            (_, true, false) => "add a `Master` role or an `elasticPolicy`".into(),
            (_, false, true) => format!("pass `{}`", wiring.into_iter().filter_map(pair).collect::<Vec<_>>().join(" ")),
            (_, false, false) => {
                let count = if peers.nodes.is_unset() {
                    format!("set `{}` to {}, ", names.nodes, self.job.processes.pod_count())
                } else {
                    String::new()
                };
                format!(
                    "{count}give each Pod its own `{}` from 0, and the first one's name as `{}`",
                    names.node_rank, names.address
                )
            }
        }
    }
}

fn why_isolated(isolation: Isolation) -> &'static str {
    match isolation {
        Isolation::Standalone => "`--standalone` gives each Pod a rendezvous of its own",
        Isolation::NoEndpoint => "tune gives each Pod a rendezvous of its own unless it has `--rdzv_endpoint`",
        Isolation::NoTorchrun => {
            "accelerate starts one process with no rank unless it has several GPUs or `--multi_gpu`"
        }
    }
}

/// `env://` has a default for none of its four variables.
fn check_variables(it: &Meeting, findings: &mut Findings) {
    let Member { launch, peers: Peers { names, nodes, node_rank, address, port, .. }, .. } = it.member;
    let all = [(names.nodes, nodes), (names.node_rank, node_rank), (names.address, address), (names.port, port)];
    let mut missing = all.iter().filter(|(_, value)| value.is_unset()).map(|(name, _)| *name);
    let is_told_otherwise = |name: &str| {
        launch.variables.unexported().any(|it| it.name == name && name.starts_with("MASTER_"))
            || !launch.variables.get("NODE_RANK").is_unset()
    };
    if let (Some(name), None) = (missing.next(), missing.next())
        && it.member.is_plain()
        && names.node_rank == "RANK"
        && it.world.nodes() > 1
        && !is_told_otherwise(name)
    {
        let message =
            format!("`env://` needs `{name}` too, and the script does not get it, so it stops before the rendezvous");
        it.report(None, message, format!("export `{name}`, or put it in `env`"), findings);
    }
}

fn check_address(it: &Meeting, findings: &mut Findings) {
    let Member { pods, launch, peers, dials, .. } = *it.member;
    let (address, dns, host) = (peers.address.word(), it.job.processes.dns(), it.world.host());
    let shown = || {
        address
            .map(|word| if word.is_known() { word.to_string() } else { format!("`{}`", word.name) })
            .unwrap_or_default()
    };
    let mut help = it.how_to_wire();
    let problem = match (peers.isolation, dials) {
        (None, Destination::Nowhere(miss)) => {
            let found = address.zip(peers.host()).and_then(|(word, host)| {
                addresses::report(it.job, pods.last, word, host, miss, Some(it.world), findings)
            });
            if let Some((found, word)) = found.zip(address) {
                it.weigh(word, found);
            }
            return;
        }
        _ if it.world.nodes() < 2 => return,
        (Some(Isolation::NoTorchrun), _) => {
            let message =
                format!("{}, so each Pod trains alone, with no rendezvous", why_isolated(Isolation::NoTorchrun));
            it.report(None, message, help, findings);
            return;
        }
        (Some(isolation), _) => why_isolated(isolation).into(),
        (_, Destination::Pod(pod)) if Some(pod) == host => return,
        _ if it.member.dials_itself() => match address {
            Some(_) => format!("{} is each Pod's own rendezvous", shown()),
            None if peers.assigns_ranks() && launch.tool != Tool::Accelerate => {
                "this back end reads no master address, and there is no `--rdzv_endpoint`".into()
            }
            None => format!("{} has no master address or rendezvous endpoint but its own Pod", launch.tool),
        },
        (_, Destination::Pod(_)) => {
            let Some(name) = host.and_then(|host| dns.address(host)) else { return };
            help = format!("use `{name}`");
            format!("{} is not the Pod that opens the rendezvous, which is `{name}`", shown())
        }
        (_, Destination::Service(service)) => {
            let (selected, first) = dns.selected(service);
            let has_ip = super::services::has_cluster_ip(service);
            let lacks = |port: u64| service["spec"]["ports"].items().iter().all(|it| super::units(&it["port"]) != port);
            let is_opened = peers.may_name_host || it.world.members.iter().any(Member::dials_itself);
            help = first
                .and_then(|pod| dns.address(pod))
                .map_or("give the Service `clusterIP: None`, and let it select only the first Pod".into(), |name| {
                    format!("use the first Pod's name, `{name}`")
                });
            match peers.port_number().filter(|&port| has_ip && lacks(port)) {
                _ if selected == 0 && peers.is_static() && host.is_some() => {
                    format!("{} is a Service that selects none of these Pods", shown())
                }
                _ if selected == 0 => return,
                _ if has_ip && peers.assigns_ranks() && !is_opened => format!(
                    "{} is a Service's own IP address, which no node takes for itself, and none opens the c10d store",
                    shown()
                ),
                Some(port) => format!("{} is a Service that does not forward port {port}", shown()),
                None => return,
            }
        }
        _ => return,
    };
    let at = if peers.isolation.is_some() { None } else { address };
    let found = it.report(at, format!("{problem}, {WAIT}"), help, findings);
    if let Destination::Service(service) = dials {
        found.related(&service["metadata"]["name"], "the Service");
    }
}

/// Compares a member with the one that opens the store.
fn check_agreement(it: &Meeting, findings: &mut Findings) {
    let (peers, members) = (it.member.peers, &it.world.members);
    let is_host = |member: &&Member| it.world.host().is_some_and(|host| host.role == member.pods.last.position);
    let first = members.iter().find(is_host).unwrap_or(&members[0]);
    let own_port = peers.port.word().filter(|port| port.origin == crate::job::command::Origin::Chance);
    let text = |setting: &Setting, default: &str| match setting {
        Setting::Unknown(_) => None,
        _ => Some(setting.known().map_or(default, |word| &word.text).to_owned()),
    };
    let values = |peers: &Peers| {
        [peers.port_number().map(|port| port.to_string()), text(&peers.backend, "static"), text(&peers.run_id, "none")]
    };
    let words = |peers: &'_ Peers| {
        [peers.meeting_port().map(|(_, word)| word), peers.backend.word(), peers.run_id.word()]
            .map(|word| word.cloned())
    };
    let differs = |&at: &usize| {
        values(peers)[at].as_ref().zip(values(first.peers)[at].as_ref()).is_some_and(|(own, other)| own != other)
    };
    let (word, problem) = if let Some(word) =
        own_port.or(it.member.has_own_ids().then(|| peers.run_id.word()).flatten())
    {
        (
            Some(word.clone()),
            format!("`{}` differs from Pod to Pod, and each value is a rendezvous of its own", word.name),
        )
    } else if let Some(at) = (0..3).find(differs) {
        let [own, other] = [peers, first.peers].map(|peers| values(peers)[at].clone().unwrap_or_default());
        // The value that someone wrote is the one to change.
        let word =
            [peers, first.peers].into_iter().filter_map(|peers| words(peers)[at].clone()).find(|word| !word.injected);
        let (what, role) = (["port", "back end", "id"][at], &it.member.pods.last.name);
        let place = if first.pods.last == it.member.pods.last {
            "its first Pod".into()
        } else {
            format!("`{}`", first.pods.last.name)
        };
        (word, format!("the rendezvous has the {what} `{own}` in `{role}` and `{other}` in {place}"))
    } else {
        return;
    };
    if it.world.nodes() > 1 {
        it.report(word.as_ref(), format!("{problem}, {WAIT}"), "use the same value in every Pod".into(), findings);
    }
}
