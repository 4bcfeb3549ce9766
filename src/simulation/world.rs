//! The worlds that the Pods of a job form, when each Pod starts its own processes. As in PyTorch, a world is a set of
//! processes that train together.

use super::dns::Destination;
use super::pod::PodId;
use super::processes::{PodRange, Processes};
use crate::job::command::launch::{CountOf, Launch, Peers};

/// A range of Pods that run the same launch, each as one node of a world.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub pods: PodRange<'a>,
    /// The launch of the last Pod.
    pub launch: &'a Launch<'a>,
    pub peers: &'a Peers,
    /// Where they look for the others. A single Pod that dials itself has `Pod` here, and not `Itself`.
    pub dials: Destination<'a>,
    /// The node ranks that the first and the last Pod are told.
    pub ranks: Option<(i64, i64)>,
}

impl Member<'_> {
    pub fn is_plain(&self) -> bool {
        self.peers.counted == CountOf::One
    }

    pub fn dials_itself(&self) -> bool {
        self.dials == Destination::Itself
            || self.pods.count() == 1 && self.dials == Destination::Pod(self.pods.last.id())
    }

    /// How many processes each Pod starts. A plain program may start more for the GPUs that it finds.
    pub fn processes(&self) -> Option<u64> {
        let pod = self.pods.last;
        // A privileged container chooses among all the GPUs of its node.
        let visible = match self.launch.variables.get("CUDA_VISIBLE_DEVICES").known() {
            Some(list) if !pod.container.privileged().is_true() => count_visible(&list.text, pod.gpus),
            _ => None,
        };
        self.peers.processes_per_pod(visible.unwrap_or(pod.gpus).min(pod.gpus))
    }

    pub fn has_pod(&self, pod: PodId) -> bool {
        (self.pods.first.id()..=self.pods.last.id()).contains(&pod)
    }

    /// Whether each Pod has a run id of its own.
    pub fn has_own_ids(&self) -> bool {
        let Some(id) = self.peers.run_id.word().filter(|id| id.differs_by_pod()) else { return false };
        let first = self.pods.first.joins().and_then(|(_, peers)| peers.run_id.known());
        first.is_none_or(|first| first.text != id.text)
    }
}

/// How many of a container's GPUs a list of indices shows. CUDA stops reading at the first that names no device.
pub fn count_visible(list: &str, gpus: u64) -> Option<u64> {
    let indices = list.split(',').map(str::trim).filter(|index| !index.is_empty()).map(|index| index.parse().ok());
    let indices: Vec<i64> = indices.collect::<Option<_>>()?;
    Some(indices.iter().take_while(|&&index| u64::try_from(index).is_ok_and(|index| index < gpus)).count() as u64)
}

/// The Pods that are meant to meet. Whether they do is for the rules to say.
pub struct World<'a> {
    pub members: Vec<Member<'a>>,
    /// Whether each Pod is a whole world by itself, as in a sweep.
    pub is_each_alone: bool,
}

impl World<'_> {
    /// How many Pods meet.
    pub fn nodes(&self) -> u64 {
        if self.is_each_alone { 1 } else { self.members.iter().map(|member| member.pods.count()).sum() }
    }

    /// Whether it has as many nodes as each of them waits for, as far as that is known.
    pub fn is_complete(&self) -> bool {
        let (nodes, mut wanted) = (self.nodes(), self.members.iter().filter_map(|it| it.peers.wanted_nodes()));
        wanted.all(|(least, most)| (least..=most).contains(&nodes))
    }

    /// Whether it has more Pods than one run takes, and they have different ids.
    pub fn may_be_several_runs(&self) -> bool {
        let nodes = self.nodes();
        self.members.iter().all(|member| member.peers.leaves_room_for_runs(nodes)) && self.has_several_ids()
    }

    pub fn has_several_ids(&self) -> bool {
        let ends = self.members.iter().flat_map(|it| [it.pods.first, it.pods.last]);
        let mut ids = ends.filter_map(|pod| pod.joins()?.1.run_id.text());
        ids.next().is_some_and(|first| ids.any(|id| id != first))
    }

    /// Splits it by run id, as a c10d store does. It gives `None` unless there are several runs, and each is complete.
    fn runs(&self) -> Option<Vec<Self>> {
        let port = self.members.first()?.peers.port_number();
        let is_known = self.members.iter().all(|it| it.pods.is_regular && it.peers.port_number() == port);
        if !is_known || !self.may_be_several_runs() {
            return None;
        }
        let mut runs = Vec::<Self>::new();
        for &member in &self.members {
            match runs.iter_mut().find(|run| run.members[0].peers.run_id.text() == member.peers.run_id.text()) {
                Some(run) => run.members.push(member),
                None => runs.push(Self { members: vec![member], is_each_alone: false }),
            }
        }
        runs.iter().all(Self::is_complete).then_some(runs)
    }

    /// How many processes it has.
    pub fn size(&self) -> Option<u64> {
        let of_member = |it: &Member| it.processes()?.checked_mul(if self.is_each_alone { 1 } else { it.pods.count() });
        self.members.iter().try_fold(0_u64, |sum, it| sum.checked_add(of_member(it)?))
    }

    /// The Pod that opens the store: node 0, else the one that others dial.
    pub fn host(&self) -> Option<PodId> {
        let dialled = |member: &Member| if let Destination::Pod(pod) = member.dials { Some(pod) } else { None };
        let by_others = self.members.iter().filter(|it| !it.dials_itself()).find_map(dialled);
        let mut zeros = self.members.iter().filter(|it| matches!(it.ranks, Some((0, _)))).map(|it| it.pods.first.id());
        let zero = zeros.clone().find(|zero| Some(*zero) == by_others).or_else(|| zeros.next());
        zero.or(by_others).or_else(|| self.members.iter().find_map(dialled))
    }
}

impl Processes<'_> {
    fn member<'p>(&'p self, pods: PodRange<'p>) -> Option<Member<'p>> {
        let ((_, first), (launch, peers)) = (pods.first.joins()?, pods.last.joins()?);
        let dials = match (self.destination(pods.first, first), self.destination(pods.last, peers)) {
            (one, other) if one == other => one,
            _ if pods.is_regular => Destination::Itself,
            _ => Destination::Unknown,
        };
        let ranks = if pods.is_regular { first.rank().zip(peers.rank()) } else { None };
        Some(Member { pods, launch, peers, dials, ranks })
    }

    /// How many Pods of each role the launch waits for before it trains, by position in `Job::roles`.
    pub fn pods_awaited(&self) -> Vec<u32> {
        let mut awaited = vec![0_u32; self.simulation.job.roles.len()];
        // mpirun starts its helper on every host that it is given, whether or not ranks go there.
        if self.mpi_launcher().and_then(|it| self.place(it.launches.remote()?.0)).is_some_and(|it| it.from_hostfile) {
            self.mpi_hosts().for_each(|host| awaited[host.position] = host.pods());
        }
        for world in self.worlds().iter().filter(|world| !world.is_each_alone) {
            let mut left = world.members.iter().filter_map(|it| Some(it.peers.wanted_nodes()?.0)).max().unwrap_or(0);
            for member in &world.members {
                let taken = left.min(member.pods.count());
                awaited[member.pods.last.position] += u32::try_from(taken).unwrap_or(0);
                left -= taken;
            }
        }
        awaited
    }

    /// Pods that dial the same place under one run id are a world, if they are as many as they wait for. The Pods that
    /// are left over form one last world, in which the rules look for the fault.
    pub fn worlds(&self) -> Vec<World<'_>> {
        let mut members: Vec<_> = self.ranges().filter_map(|pods| self.member(pods)).collect();
        // A launcher meets only other launchers.
        if members.iter().any(|member| !member.is_plain()) {
            members.retain(|member| !member.is_plain());
        }
        let mut worlds = Vec::<World>::new();
        for &member in &members {
            let wants_nobody = member.peers.wanted_nodes() == Some((1, 1));
            let is_shared = |other: &Member| other.dials == member.dials && !other.dials_itself();
            let is_each_alone = wants_nobody
                && match member.dials {
                    Destination::Pod(_) if member.dials_itself() => {
                        member.peers.isolation.is_some() || !members.iter().any(is_shared)
                    }
                    Destination::Pod(_) => member.has_own_ids(),
                    _ => true,
                };
            let dials_same = |world: &&mut World| {
                let other = &world.members[0];
                let is_pod = matches!(member.dials, Destination::Pod(_));
                !world.is_each_alone
                    && other.dials == member.dials
                    && (is_pod || other.peers.host() == member.peers.host())
            };
            match worlds.iter_mut().find(dials_same) {
                Some(world) if !is_each_alone => world.members.push(member),
                _ => worlds.push(World { members: vec![member], is_each_alone }),
            }
        }
        let runs = worlds.into_iter().flat_map(|world| world.runs().unwrap_or_else(|| vec![world]));
        let (mut worlds, short): (Vec<_>, Vec<_>) =
            runs.partition(|it| it.is_complete() && (it.is_each_alone || it.members[0].dials != Destination::Itself));
        let mut members: Vec<_> = short.into_iter().flat_map(|world| world.members).collect();
        members.sort_by_key(|member| member.pods.first.id());
        if !members.is_empty() {
            worlds.push(World { members, is_each_alone: false });
        }
        worlds
    }
}
