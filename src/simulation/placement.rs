//! Where a launcher such as mpirun puts the ranks that it starts in other Pods.

use super::dns::Destination;
use super::pod::PodFacts;
use super::processes::Processes;
use crate::base::source::{Located, Span};
use crate::job::command::Word;
use crate::job::command::launch::{Hosts, Launch, Remote};

pub struct RankPlacement<'a> {
    pub launch: &'a Launch<'a>,
    pub run: &'a Remote,
    /// The roles whose Pods are the job's hosts.
    pub roles: Vec<&'a PodFacts<'a>>,
    /// How many of those Pods the launcher is given.
    pub hosts: u64,
    /// The slots of each.
    pub slots: u64,
    pub slots_span: Span,
    pub from_hostfile: bool,
}

impl<'a> Processes<'a> {
    /// The last Pod of the role at a position in `Job::roles`.
    pub fn role_at(&self, position: usize) -> Option<&PodFacts<'a>> {
        self.roles().iter().find(|role| role.position == position)
    }

    /// The roles that `mpirun` may start ranks on.
    pub fn mpi_hosts(&self) -> impl Iterator<Item = &PodFacts<'a>> + Clone {
        self.simulation.job.facts().mpi_world.iter().flat_map(|world| &world.hosts).filter_map(|&at| self.role_at(at))
    }

    pub fn mpi_launcher(&self) -> Option<&PodFacts<'a>> {
        self.role_at(self.simulation.job.facts().mpi_world.as_ref()?.launcher)
    }

    /// It gives `None` unless muster can work out which host gets how many ranks.
    pub fn place<'p>(&'p self, launch: &'p Launch<'p>) -> Option<RankPlacement<'p>> {
        let world = self.simulation.job.facts().mpi_world.as_ref()?;
        let run = launch.remote().filter(|run| run.placement_is_known && !run.elastic)?;
        let roles: Vec<_> = self.mpi_hosts().collect();
        let all: u64 = roles.iter().map(|role| u64::from(role.pods())).sum();
        let ((hosts, slots), slots_span, from_hostfile) = match (&run.hosts, world.slots_per_host) {
            (Hosts::Operators, Some(slots)) => ((all, slots.into()), world.slots_span, true),
            (Hosts::List(list), _) => (self.listed(list, &world.hosts)?, list.span(), false),
            _ => return None,
        };
        let hosts = if run.host_count.is_unset() { hosts } else { run.host_count.number()?.0 };
        let placement = RankPlacement { launch, run, roles, hosts, slots, slots_span, from_hostfile };
        ((1..=all).contains(&hosts) && slots > 0).then_some(placement)
    }

    /// The number of hosts in a list and the slots of each, if they are Pods of these roles and have equal slots.
    fn listed(&self, list: &Word, roles: &[usize]) -> Option<(u64, u64)> {
        let (launcher, mut slots) = (self.mpi_launcher()?, std::collections::BTreeMap::<_, u64>::new());
        for entry in list.text.split(',') {
            let (host, count) = entry.split_once(':').unwrap_or((entry, "1"));
            let is_host = |it| matches!(it, Destination::Pod(pod) if roles.contains(&pod.role));
            if !list.injected && !is_host(self.dns().resolve(host, launcher)) {
                return None;
            }
            *slots.entry(host).or_default() += u64::from(count.parse::<u32>().ok()?);
        }
        let each = *slots.values().next()?;
        slots.values().all(|count| *count == each).then_some((slots.len() as u64, each))
    }
}

impl RankPlacement<'_> {
    /// The most ranks that go to one host before the next.
    pub fn per_host(&self) -> u64 {
        self.run.per_host.as_ref().map_or(self.slots, |(count, _)| *count)
    }

    /// The ranks that the command line asks for, with the word that does.
    pub fn asked(&self) -> Option<(u64, &Word)> {
        self.run.ranks.number().filter(|(count, _)| *count > 0)
    }

    /// How many ranks start.
    pub fn size(&self) -> Option<u64> {
        let fills = self.run.ranks.is_unset() || self.run.ranks.number().is_some();
        self.asked().map(|(count, _)| count).or(fills.then(|| self.per_host().saturating_mul(self.hosts)))
    }

    /// Whether the ranks are shared out evenly, as opposed to filling one host after another.
    pub fn is_spread(&self) -> bool {
        self.run.round_robin || self.size() > Some(self.per_host().saturating_mul(self.hosts))
    }

    /// The hosts in order, as some counts of hosts with the ranks that each of them gets.
    pub fn shares(&self) -> Option<Vec<(u64, u64)>> {
        let (size, each) = (self.size()?, self.per_host().max(1));
        let (hosts, fuller) = (self.hosts, size % self.hosts);
        let mut shares = match self.is_spread() {
            true => vec![(fuller, size / hosts + 1), (hosts - fuller, size / hosts)],
            false => vec![(size / each, each), ((size % each).min(1), size % each)],
        };
        shares.retain(|&(hosts, ranks)| hosts > 0 && ranks > 0);
        Some(shares)
    }
}
