//! What several rules need to know of a job, worked out once.

use std::ops::Deref;

use crate::job::{Job, MpiWorld, Object};
use crate::rules::Subject;
use crate::simulation::{PodFacts, Processes, World};
use crate::yaml::Node;

pub struct JobFacts<'a> {
    pub subject: &'a Subject<'a>,
    pub processes: &'a Processes<'a>,
    /// The last Pod of each role that has any.
    pub active_roles: &'a [PodFacts<'a>],
    /// It is empty if the operator may add what muster cannot see.
    pub worlds: Vec<World<'a>>,
    pub mpi: Option<&'a MpiWorld>,
}

impl Deref for JobFacts<'_> {
    type Target = Job;

    fn deref(&self) -> &Job {
        self.subject.job
    }
}

impl<'a> JobFacts<'a> {
    pub fn new(subject: &'a Subject<'a>, processes: &'a Processes<'a>) -> Self {
        let facts = subject.job.facts();
        let worlds = if facts.is_expanded() { processes.worlds() } else { Vec::new() };
        Self { subject, processes, active_roles: processes.roles(), worlds, mpi: facts.mpi_world.as_ref() }
    }

    pub fn mpi_hosts(&self) -> impl Iterator<Item = &PodFacts<'a>> + Clone {
        self.processes.mpi_hosts()
    }

    pub fn is_mpi_host(&self, role: &PodFacts) -> bool {
        self.mpi_hosts().any(|host| host == role)
    }

    pub fn mpi_launcher(&self) -> Option<&PodFacts<'a>> {
        self.processes.mpi_launcher()
    }

    pub fn made(&self, kind: &str) -> impl Iterator<Item = &'a Object> {
        self.subject.simulation.made(kind)
    }

    /// The world that the last Pod of a role is in.
    pub fn world_of(&self, role: &PodFacts) -> Option<&World<'a>> {
        self.worlds.iter().find(|world| world.members.iter().any(|member| member.pods.last.id() == role.id()))
    }

    /// Whether the processes of a role train together with those of other Pods.
    pub fn spans_pods(&self, role: &PodFacts) -> bool {
        match role.launches.peers().and_then(|(_, peers)| peers.node_range()) {
            Some((_, most, _)) => most > 1,
            None if self.mpi.is_some() => pod_count(self.mpi_hosts()) > 1,
            None => self.pod_count() > 1 && self.rendezvous(role).is_some(),
        }
    }
}

pub fn pod_count<'a>(roles: impl IntoIterator<Item = &'a PodFacts<'a>>) -> u64 {
    roles.into_iter().map(|role| u64::from(role.pods())).sum()
}

/// Sums and products of such counts cannot overflow.
pub fn units(amount: &Node) -> u64 {
    amount.as_quantity().map_or(0, |amount| amount.units().clamp(0, u32::MAX.into()).unsigned_abs())
}
