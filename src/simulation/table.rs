//! The table of a job's processes. It is plain data, so that two jobs can be compared.

use std::ops::Range;

use super::dns::{Destination, PodId};
use super::placement::Placement;
use super::pod::PodFacts;
use super::processes::{PodRange, Processes};
use super::world::{Member, World};
use crate::base::source::{Located, Span};
use crate::job::Rendezvous;
use crate::job::command::Setting;
use crate::job::command::launch::{Counted, Launch, Peers, Tool};

/// Values are equal whatever their spans and reasons.
#[derive(Clone, Debug)]
pub enum Value<T> {
    /// The span is where it is written, if it is.
    Known(T, Span),
    Unknown(String),
}

impl<T> Value<T> {
    pub fn known(&self) -> Option<&T> {
        if let Self::Known(value, _) = self { Some(value) } else { None }
    }

    pub fn reason(&self) -> Option<&str> {
        if let Self::Unknown(reason) = self { Some(reason) } else { None }
    }

    /// A value that follows from `setting`. `otherwise` is the reason if that is not what is unknown.
    fn of(value: Option<T>, setting: &Setting, otherwise: &str) -> Self {
        match (value, setting) {
            (Some(value), _) => Self::Known(value, setting.word().span()),
            (None, Setting::Unknown(word)) if !word.name.is_empty() => {
                Self::Unknown(format!("`{}` is not known, since {}", word.name, word.origin.reason()))
            }
            (None, _) => Self::Unknown(otherwise.into()),
        }
    }
}

impl<T: PartialEq> PartialEq for Value<T> {
    fn eq(&self, other: &Self) -> bool {
        self.known() == other.known()
    }
}

/// Pods of one role that each start the same number of processes. The process with local rank `n` takes GPU `n`.
pub struct Row<'a> {
    /// One of those Pods, or the last of their role.
    pub pod: &'a PodFacts<'a>,
    pub ordinals: Range<u32>,
    /// The host names of the first and the last, unless those are random.
    pub hosts: Option<(String, String)>,
    /// What starts the processes, and so gives them their program and variables. `None` if the command is not known.
    pub launch: Option<&'a Launch<'a>>,
    pub per_pod: Value<u64>,
    /// The rank of the first process. The others follow it.
    pub first_rank: Value<u64>,
    /// Rows of one world have the same number here. It is `None` if each Pod is a world of its own.
    pub world: Option<usize>,
    pub world_size: Value<u64>,
    pub address: Value<String>,
}

const UNREAD: &str = "muster cannot read what the container runs";

impl Processes<'_> {
    /// A Pod that starts no process of any world has no row.
    pub fn table(&self) -> Vec<Row<'_>> {
        if let Some(launcher) = self.mpi_launcher() {
            let placement = launcher.launches.remote().and_then(|(launch, _)| self.place(launch));
            return placement.and_then(|it| self.placed(&it, launcher)).unwrap_or_else(|| self.slots(launcher));
        }
        let worlds = self.worlds();
        let mut rows = Vec::new();
        for (number, world) in worlds.iter().enumerate() {
            rows.extend(world.members.iter().map(|member| self.joined(member, world, number)));
        }
        if rows.is_empty() {
            let is_wired =
                |it: &PodRange| self.simulation.job.rendezvous(it.last).is_some_and(Rendezvous::counts_ranks);
            rows.extend(self.ranges().filter(is_wired).filter_map(|pods| self.wired(pods)));
            number_in_order(&mut rows);
        }
        rows.sort_by_key(|row| (row.pod.position, row.ordinals.start));
        rows
    }

    /// A row of which nothing is known yet, for this reason.
    fn row<'p>(&self, pod: &'p PodFacts<'p>, ordinals: Range<u32>, reason: &str) -> Row<'p> {
        let name = |ordinal| self.dns().host_name(PodId { role: pod.position, ordinal });
        Row {
            pod,
            hosts: name(ordinals.start).zip(name(ordinals.end.saturating_sub(1))),
            ordinals,
            launch: None,
            per_pod: Value::Unknown(reason.into()),
            first_rank: Value::Unknown(reason.into()),
            world: Some(0),
            world_size: Value::Unknown(reason.into()),
            address: Value::Unknown(reason.into()),
        }
    }

    fn joined<'p>(&self, member: &Member<'p>, world: &World, number: usize) -> Row<'p> {
        let (Member { pods, peers, .. }, is_complete) = (*member, world.is_complete());
        let is_sure = |it: &Member| !it.is_plain() || it.pods.last.gpus <= 1;
        let per_pod = if is_sure(member) { member.processes() } else { None };
        let per_pod = Value::of(per_pod, &peers.processes, why_uncounted(peers));
        let in_steps = |it: &Member| it.ranks.filter(|(low, high)| (high - low).unsigned_abs() + 1 == it.pods.count());
        let before = |sum: u64, it: &Member| match in_steps(it)?.0 < in_steps(member)?.0 {
            true => sum.checked_add(it.processes().filter(|_| is_sure(it))?.checked_mul(it.pods.count())?),
            false => Some(sum),
        };
        let (first_rank, reason) = match world.nodes() {
            _ if !is_complete => (None, "the launchers wait for another number of nodes"),
            1 => (Some(0), ""),
            _ if peers.assigns_ranks() => (None, "the nodes get their ranks at the rendezvous"),
            _ => (world.members.iter().try_fold(0, before), "it does not follow from the ranks of the nodes"),
        };
        let size = if is_complete && world.members.iter().all(is_sure) { world.size() } else { None };
        let is_counted = peers.wanted_nodes().is_some();
        Row {
            launch: Some(member.launch),
            first_rank: Value::of(first_rank, &peers.node_rank, reason),
            world: (!world.is_each_alone).then_some(number),
            world_size: match &per_pod {
                Value::Unknown(reason) if is_complete => Value::Unknown(reason.clone()),
                _ => Value::of(
                    size.filter(|_| is_counted),
                    &peers.nodes,
                    if is_complete { "not every Pod's count is known" } else { reason },
                ),
            },
            address: address(peers, member.dials == Destination::Itself && peers.host() != Some("localhost")),
            per_pod,
            ..self.row(pods.last, pods.first.ordinal..pods.last.ordinal + 1, "")
        }
    }

    /// What the operator's variables ask of Pods whose command cannot be read.
    fn wired<'p>(&self, pods: PodRange<'p>) -> Option<Row<'p>> {
        let (pod, peers) = (pods.last, Peers::wired(&pods.last.env)?);
        let mut row = self.row(pod, pods.first.ordinal..pod.ordinal + 1, UNREAD);
        // Any script may start a process for each GPU.
        let is_one = pod.gpus_are_known && pod.accelerators <= 1;
        if let Some(count) = peers.processes.number().map(|(count, _)| count).or(is_one.then_some(1))
            && pod.launches.is_empty()
        {
            row.per_pod = Value::Known(count, peers.processes.word().span());
        }
        row.address = address(&peers, false);
        (!pod.is_idle()).then_some(row)
    }

    /// The slots of the hostfile, for a launcher whose own choice is not known.
    fn slots(&self, launcher: &PodFacts) -> Vec<Row<'_>> {
        let world = self.simulation.job.facts().mpi_world.as_ref();
        let slots = world.and_then(|world| Some(Value::Known(world.slots_per_host?.into(), world.slots_span)));
        let reason =
            if launcher.launches.is_empty() { UNREAD } else { "muster cannot tell where the launcher puts its ranks" };
        let mut rows: Vec<_> = self.mpi_hosts().map(|pod| self.row(pod, 0..pod.pods(), reason)).collect();
        if let Some(slots) = slots.filter(|_| launcher.launches.is_empty()) {
            rows.iter_mut().for_each(|row| row.per_pod = slots.clone());
            number_in_order(&mut rows);
        }
        rows
    }

    fn placed<'p>(&self, placement: &Placement<'p>, launcher: &PodFacts) -> Option<Vec<Row<'p>>> {
        let (mut shares, mut rows) = (placement.shares()?.into_iter(), Vec::new());
        let (mut hosts, mut ranks) = (0, 0);
        let span = placement.run.per_host.as_ref().map_or(placement.slots_span, |(_, word)| word.span());
        for &pod in &placement.roles {
            let mut start = 0;
            while start < pod.pods() {
                if hosts == 0 {
                    let Some(next) = shares.next() else { break };
                    (hosts, ranks) = next;
                }
                let taken = u32::try_from(hosts).unwrap_or(u32::MAX).min(pod.pods() - start);
                let row = self.row(pod, start..start + taken, "the launcher has no host name");
                let address =
                    self.dns().host_name(launcher.id()).map_or(row.address.clone(), |it| Value::Known(it, Span::NONE));
                rows.push(Row { launch: Some(placement.launch), per_pod: Value::Known(ranks, span), address, ..row });
                (start, hosts) = (start + taken, hosts - u64::from(taken));
            }
        }
        number_in_order(&mut rows);
        if placement.run.round_robin && placement.launch.tool == Tool::Mpirun
            || !placement.from_hostfile && !matches!(placement.roles[..], [_])
        {
            rows.iter_mut().for_each(|row| {
                row.first_rank = Value::Unknown("the ranks do not follow the order of the hosts".into())
            });
        }
        Some(rows)
    }
}

/// Gives the processes of all rows their ranks in one world, if their counts are known.
fn number_in_order(rows: &mut [Row]) {
    let counts: Option<Vec<_>> =
        rows.iter().map(|row| row.per_pod.known()?.checked_mul(row.ordinals.len() as u64)).collect();
    let (size, mut rank) = (counts.iter().flatten().fold(0, |sum: u64, count| sum.saturating_add(*count)), 0_u64);
    for (row, count) in rows.iter_mut().zip(counts.into_iter().flatten()) {
        (row.first_rank, row.world_size) = (Value::Known(rank, Span::NONE), Value::Known(size, Span::NONE));
        rank = rank.saturating_add(count);
    }
}

fn why_uncounted(peers: &Peers) -> &'static str {
    match peers.counted {
        Counted::One => "the script may start a process for each GPU",
        _ => "the launcher counts the devices or the CPUs that it finds",
    }
}

fn address(peers: &Peers, is_own: bool) -> Value<String> {
    let host = if is_own { Some("localhost") } else { peers.host() };
    let with_port = |host: &str| peers.port_number().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    Value::of(host.map(with_port), &peers.address, "nothing names it")
}
