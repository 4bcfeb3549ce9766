//! Fills in the table of a job's processes.

use std::ops::Range;

use super::dns::Destination;
use super::placement::RankPlacement;
use super::pod::{PodFacts, PodId};
use super::processes::{PodRange, Processes};
use super::world::{Member, World};
use crate::base::source::{Located, Span};
use crate::job::command::Setting;
use crate::job::command::launch::{CountOf, Peers, Tool};
use crate::job::{Deduced, ProcessRow, Rendezvous};

/// A value that follows from `setting`. If it is unknown, the reason is the setting's own, or else `otherwise`.
fn deduced<T>(value: Option<T>, setting: &Setting, otherwise: &str) -> Deduced<T> {
    match (value, setting) {
        (Some(value), _) => Deduced::Known(value, setting.word().span()),
        (None, Setting::Unknown(word)) if !word.name.is_empty() => {
            Deduced::Unknown(format!("`{}` is not known, since {}", word.name, word.origin.reason()))
        }
        (None, _) => Deduced::Unknown(otherwise.into()),
    }
}

const UNREAD: &str = "muster cannot read what the container runs";
const TOO_VARIED: &str = "more Pods differ from each other than muster evaluates";

impl Processes<'_> {
    pub fn table(&self) -> &[ProcessRow] {
        self.simulation.lowered.table.get_or_init(|| self.rows())
    }

    /// A Pod that starts no process of any world has no row.
    pub(super) fn rows(&self) -> Vec<ProcessRow> {
        if let Some(launcher) = self.mpi_launcher() {
            let placement = launcher.launches.remote().and_then(|(launch, _)| self.place(launch));
            return placement.and_then(|it| self.placed(&it, launcher)).unwrap_or_else(|| self.slots(launcher));
        }
        let (worlds, mut members) = (self.worlds(), Vec::new());
        for (number, world) in worlds.iter().enumerate() {
            members.extend(world.members.iter().map(|member| (member, world, number)));
        }
        members.sort_by_key(|(member, ..)| member.pods.first.id());
        let mut rows: Vec<_> = members.iter().map(|&(member, world, at)| self.joined(member, world, at)).collect();
        if rows.is_empty() {
            let is_wired =
                |it: &PodRange| self.simulation.job.rendezvous(it.last).is_some_and(Rendezvous::counts_ranks);
            rows.extend(self.ranges().filter(is_wired).filter_map(|pods| self.wired(pods)));
            number_in_order(&mut rows);
        }
        rows
    }

    /// A row of which nothing is known yet, for this reason.
    fn row(&self, pod: &PodFacts, ordinals: Range<u32>, reason: &str) -> ProcessRow {
        let name = |ordinal| self.dns().host_name(PodId { role: pod.position, ordinal });
        ProcessRow {
            role: pod.name.clone(),
            gpus: pod.gpus_are_known.then_some(pod.gpus),
            hosts: name(ordinals.start).zip(name(ordinals.end.saturating_sub(1))),
            ordinals,
            launcher: None,
            assumes: None,
            per_pod: Deduced::Unknown(reason.into()),
            first_rank: Deduced::Unknown(reason.into()),
            world: Some(0),
            world_size: Deduced::Unknown(reason.into()),
            address: Deduced::Unknown(reason.into()),
        }
    }

    fn joined(&self, member: &Member, world: &World, number: usize) -> ProcessRow {
        // Pods that were not evaluated may belong to other worlds, or complete what is left over of several.
        let is_mixed = world.members.iter().any(|it| it.dials != member.dials);
        let is_vague = world.members.iter().any(|it| !it.pods.is_regular)
            || is_mixed && self.ranges().any(|pods| !pods.is_regular);
        let (Member { pods, peers, .. }, is_complete) = (*member, world.is_complete() && !is_vague);
        let is_sure = |it: &Member| !it.is_plain() || it.pods.last.gpus <= 1;
        let per_pod = if is_sure(member) { member.processes() } else { None };
        let per_pod = deduced(per_pod, &peers.processes, why_uncounted(peers));
        let in_steps = |it: &Member| it.ranks.filter(|(low, high)| (high - low).unsigned_abs() + 1 == it.pods.count());
        let before = |sum: u64, it: &Member| match in_steps(it)?.0 < in_steps(member)?.0 {
            true if is_sure(it) => sum.checked_add(it.processes()?.checked_mul(it.pods.count())?),
            true => None,
            false => Some(sum),
        };
        let (first_rank, reason) = match world.nodes() {
            _ if world.may_be_several_runs() => {
                (None, "the Pods have several run ids, and muster cannot match them up")
            }
            _ if is_vague => (None, TOO_VARIED),
            _ if !is_complete => (None, "the launchers wait for another number of nodes"),
            1 => (Some(0), ""),
            _ if peers.assigns_ranks() => (None, "the nodes get their ranks at the rendezvous"),
            _ => (world.members.iter().try_fold(0, before), "it does not follow from the ranks of the nodes"),
        };
        let is_counted = is_complete && peers.wanted_nodes().is_some() && world.members.iter().all(is_sure);
        let size = if is_counted { world.size() } else { None };
        ProcessRow {
            launcher: Some(member.launch.tool),
            assumes: member.launch.assumes,
            first_rank: deduced(first_rank, &peers.node_rank, reason),
            world: (!world.is_each_alone).then_some(number),
            world_size: match &per_pod {
                Deduced::Unknown(reason) if is_complete => Deduced::Unknown(reason.clone()),
                _ => deduced(size, &peers.nodes, if is_complete { "not every Pod's count is known" } else { reason }),
            },
            address: match pods.is_regular {
                true => address(peers, member.dials == Destination::Itself && peers.host() != Some("localhost")),
                false => Deduced::Unknown(TOO_VARIED.into()),
            },
            per_pod,
            ..self.row(pods.last, pods.first.ordinal..pods.last.ordinal + 1, "")
        }
    }

    /// What the operator's variables ask of Pods whose command cannot be read.
    fn wired(&self, pods: PodRange) -> Option<ProcessRow> {
        let (pod, peers) = (pods.last, Peers::wired(&pods.last.script.env)?);
        let mut row = self.row(pod, pods.first.ordinal..pod.ordinal + 1, UNREAD);
        // Any script may start a process for each GPU.
        let is_one = pod.gpus_are_known && pod.accelerators <= 1;
        if let Some(count) = peers.processes.number().map(|(count, _)| count).or(is_one.then_some(1))
            && pod.launches.is_empty()
        {
            row.per_pod = Deduced::Known(count, peers.processes.word().span());
        }
        row.address = address(&peers, false);
        (!pod.is_idle()).then_some(row)
    }

    /// The slots of the hostfile, for a launcher whose own choice is not known.
    fn slots(&self, launcher: &PodFacts) -> Vec<ProcessRow> {
        let world = self.simulation.job.facts().mpi_world.as_ref();
        let slots = world.and_then(|world| Some(Deduced::Known(world.slots_per_host?.into(), world.slots_span)));
        let reason =
            if launcher.launches.is_empty() { UNREAD } else { "muster cannot tell where the launcher puts its ranks" };
        let mut rows: Vec<_> = self.mpi_hosts().map(|pod| self.row(pod, 0..pod.pods(), reason)).collect();
        if let Some(slots) = slots
            && launcher.launches.is_empty()
        {
            rows.iter_mut().for_each(|row| row.per_pod = slots.clone());
            number_in_order(&mut rows);
        }
        rows
    }

    fn placed(&self, placement: &RankPlacement, launcher: &PodFacts) -> Option<Vec<ProcessRow>> {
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
                let address = self
                    .dns()
                    .host_name(launcher.id())
                    .map_or(row.address.clone(), |it| Deduced::Known(it, Span::NONE));
                let (launcher, assumes) = (Some(placement.launch.tool), placement.launch.assumes);
                rows.push(ProcessRow { launcher, assumes, per_pod: Deduced::Known(ranks, span), address, ..row });
                (start, hosts) = (start + taken, hosts - u64::from(taken));
            }
        }
        number_in_order(&mut rows);
        if placement.run.round_robin && placement.launch.tool == Tool::Mpirun
            || !placement.from_hostfile && !matches!(placement.roles[..], [_])
        {
            for row in &mut rows {
                row.first_rank = Deduced::Unknown("the ranks do not follow the order of the hosts".into());
            }
        }
        Some(rows)
    }
}

/// Gives the processes of all rows their ranks in one world, if their counts are known.
fn number_in_order(rows: &mut [ProcessRow]) {
    let counts: Option<Vec<_>> =
        rows.iter().map(|row| row.per_pod.known()?.checked_mul(row.ordinals.len() as u64)).collect();
    let (size, mut rank) = (counts.iter().flatten().fold(0, |sum: u64, count| sum.saturating_add(*count)), 0_u64);
    for (row, count) in rows.iter_mut().zip(counts.into_iter().flatten()) {
        (row.first_rank, row.world_size) = (Deduced::Known(rank, Span::NONE), Deduced::Known(size, Span::NONE));
        rank = rank.saturating_add(count);
    }
}

fn why_uncounted(peers: &Peers) -> &'static str {
    match peers.counted {
        CountOf::One => "the script may start a process for each GPU",
        _ => "the launcher counts the devices or the CPUs that it finds",
    }
}

fn address(peers: &Peers, is_own: bool) -> Deduced<String> {
    let host = if is_own { Some("localhost") } else { peers.host() };
    let with_port = |host: &str| peers.port_number().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    deduced(host.map(with_port), &peers.address, "nothing names it")
}
