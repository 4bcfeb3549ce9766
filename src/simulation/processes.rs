//! What the Pods of a job start. Only a few Pods of a role are worked out: its first and its last, and more between
//! them where those two do not line up. So the work does not grow with the size of the job.

use std::cell::OnceCell;

use super::dns::{Destination, Dns, RoleNames};
use super::pod::PodFacts;
use super::{RolePod, Simulation};
use crate::config::Accelerators;
use crate::job::MOST_BETWEEN;
use crate::job::command::launch::Peers;
use crate::job::command::{Origin, Parser, Setting};

/// How many Pods inside a range are held against its ends.
const MOST_SAMPLES: usize = 8;

pub struct Processes<'a> {
    pub simulation: &'a Simulation<'a>,
    /// The last Pod of each role comes first.
    pods: Vec<PodFacts<'a>>,
    role_count: usize,
    /// The positions in `pods` of the ends of each range, and whether they line up.
    ranges: Vec<(usize, usize, bool)>,
    names: OnceCell<Vec<RoleNames>>,
    /// Whether a test in a script may single out a Pod that was not worked out.
    pub may_hide_pods: bool,
}

/// Some Pods of one role that follow each other.
#[derive(Clone, Copy)]
pub struct PodRange<'a> {
    pub first: &'a PodFacts<'a>,
    pub last: &'a PodFacts<'a>,
    /// Whether they all start the same, but for a rank that grows in equal steps. If not, only the ends are known.
    pub is_regular: bool,
}

impl PodRange<'_> {
    pub fn count(&self) -> u64 {
        u64::from(self.last.ordinal - self.first.ordinal) + 1
    }
}

impl<'a> Processes<'a> {
    pub fn of(simulation: &'a Simulation<'a>, accelerators: &Accelerators) -> Self {
        let parser = Parser::default();
        let read = |role: RolePod<'a>, ordinal| PodFacts::of(role, ordinal, None, accelerators, &parser);
        let last = |role: RolePod<'a>| Some((role, read(role, role.count().saturating_sub(1))?));
        let (roles, pods): (Vec<_>, Vec<_>) = simulation.role_pods().filter_map(last).unzip();
        let mut all = Self {
            simulation,
            role_count: pods.len(),
            pods,
            ranges: Vec::new(),
            names: OnceCell::new(),
            may_hide_pods: false,
        };
        for (last, role) in roles.into_iter().enumerate().filter(|(_, role)| role.count() > 0) {
            let first = match &all.pods[last] {
                only if only.ordinal == 0 => Some(last),
                twin => PodFacts::of(role, 0, Some(twin), accelerators, &parser).map(|pod| all.add(pod)),
            };
            let mut open = vec![(first.unwrap_or(last), last)];
            while let Some((first, last)) = open.pop() {
                let (low, high) = (&all.pods[first], &all.pods[last]);
                // The ends may line up by chance in a role that has had to be cut, in one that is several runs, and where
                // a test may single out a Pod. Pods of other objects cost more, so a large role gets one sample of those.
                let is_part = high.ordinal - low.ordinal + 1 < role.count();
                let is_one_object = low.ordinal / role.per_object() == high.ordinal / role.per_object();
                let is_cheap = is_one_object || role.count() as usize <= MOST_SAMPLES;
                let tests_pod = low.script.tests_pod || high.script.tests_pod;
                let samples = match is_one_object && (is_part || all.run_id(high).is_some()) || tests_pod && is_cheap {
                    true => MOST_SAMPLES,
                    false => usize::from(is_part && all.may_be_one_of_several(high)),
                };
                let read = |ordinal| read(role, ordinal);
                let is_regular = first == last || all.line_up(low, high) && all.samples_agree(low, high, samples, read);
                let between = (high.ordinal - low.ordinal).saturating_sub(1) as usize;
                let may_hide_pods = tests_pod && between > if is_regular { samples } else { 0 };
                match if is_regular { None } else { all.split(first, last, role.per_object(), read) } {
                    Some((before, after)) => open.extend([(after, last), (first, before)]),
                    None => {
                        all.may_hide_pods |= may_hide_pods;
                        all.add_range(first, last, is_regular);
                    }
                }
            }
        }
        all
    }

    fn add(&mut self, pod: PodFacts<'a>) -> usize {
        self.pods.push(pod);
        self.pods.len() - 1
    }

    /// Neighbours that belong to the same run become one range again.
    fn add_range(&mut self, mut first: usize, last: usize, is_regular: bool) {
        if let Some(&(start, _, true)) = self.ranges.last()
            && is_regular
            && self.pods[start] == self.pods[last]
            && self.run_id(&self.pods[last]).is_some()
            && self.line_up(&self.pods[start], &self.pods[last])
        {
            first = start;
            self.ranges.pop();
        }
        self.ranges.push((first, last, is_regular));
    }

    /// The id of a Pod's run, if that follows the Pod and the job may be several runs.
    fn run_id<'p>(&self, pod: &'p PodFacts) -> Option<&'p str> {
        let (_, peers) = pod.joins()?;
        let id = peers.run_id.known().filter(|id| id.differs_by_pod() || id.injected)?;
        peers.leaves_room_for_runs(self.simulation.job.pod_count().into()).then_some(&id.text)
    }

    /// Whether the job has more Pods than this one's launcher takes.
    fn may_be_one_of_several(&self, pod: &PodFacts) -> bool {
        let wanted = pod.joins().and_then(|(_, peers)| peers.wanted_nodes());
        wanted.is_some_and(|(_, most)| most < u64::from(self.simulation.job.pod_count()))
    }

    /// Whether the first few Pods between two ends are known to start the same, with the ranks that the ends imply.
    fn samples_agree(
        &self,
        first: &PodFacts<'a>,
        last: &PodFacts,
        samples: usize,
        read: impl Fn(u32) -> Option<PodFacts<'a>>,
    ) -> bool {
        let rank_of = |pod: &PodFacts| pod.joins()?.1.rank();
        let ranks = rank_of(first).zip(rank_of(last));
        let agrees = |pod: PodFacts<'a>| {
            let (steps, all_steps) = (i64::from(pod.ordinal - first.ordinal), i64::from(last.ordinal - first.ordinal));
            let is_in_step =
                ranks.is_none_or(|(low, high)| rank_of(&pod) == Some(low + (high - low) / all_steps * steps));
            is_in_step && self.line_up(first, &pod)
        };
        (first.ordinal + 1..last.ordinal).take(samples).map(read).all(|pod| pod.is_some_and(agrees))
    }

    /// Cuts a range where its Pods most likely differ: after a batch Job, after a role's first Pod, or in the middle.
    fn split(
        &mut self,
        first: usize,
        last: usize,
        each: u32,
        read: impl Fn(u32) -> Option<PodFacts<'a>>,
    ) -> Option<(usize, usize)> {
        let (low, high) = (self.pods[first].ordinal, self.pods[last].ordinal);
        let cut = match low {
            _ if self.pods.len() >= 2 * self.role_count + MOST_BETWEEN => return None,
            _ if each > 1 && low / each < high / each => low / each * each + each - 1,
            0 => 0,
            _ => low.midpoint(high),
        };
        let before = if cut == low { first } else { self.add(read(cut)?) };
        Some((before, if cut + 1 == high { last } else { self.add(read(cut + 1)?) }))
    }

    fn line_up(&self, first: &PodFacts<'a>, last: &PodFacts<'a>) -> bool {
        let (Some((launch, one)), Some((other_launch, other))) = (first.joins(), last.joins()) else {
            let outline = |pod: &PodFacts| (pod.joins().is_some(), pod.launches.all.len(), pod.is_idle());
            return outline(first) == outline(last);
        };
        let [here, there] = [(first, one), (last, other)].map(|(pod, peers)| self.destination(pod, peers));
        let each_is_own = here == Destination::Pod(first.id()) && there == Destination::Pod(last.id());
        let ranks_line_up = match (one.rank(), other.rank()) {
            (Some(low), Some(high)) => low <= high && (high - low) % i64::from(last.ordinal - first.ordinal) == 0,
            (low, high) => low == high,
        };
        let is_same = |one: &Setting, other: &Setting| {
            let [one, other] =
                [one, other].map(|it| it.word().filter(|word| !word.differs_by_pod()).map(|it| &it.text));
            one == other
        };
        launch.tool == other_launch.tool
            && (each_is_own || here == there && one.host() == other.host())
            && ranks_line_up
            && is_same(&one.processes, &other.processes)
            && is_same(&one.backend, &other.backend)
            && is_same(&one.run_id, &other.run_id)
            && self.run_id(first) == self.run_id(last)
            && (one.wanted_nodes(), one.port_number()) == (other.wanted_nodes(), other.port_number())
    }

    /// The last Pod of each role that has any.
    pub fn roles(&self) -> &[PodFacts<'a>] {
        &self.pods[..self.role_count]
    }

    pub fn pod_count(&self) -> u64 {
        self.ranges().map(|pods| pods.count()).sum()
    }

    /// All Pods, in order.
    pub fn ranges(&self) -> impl Iterator<Item = PodRange<'_>> + Clone {
        self.ranges.iter().map(|&(first, last, is_regular)| PodRange {
            first: &self.pods[first],
            last: &self.pods[last],
            is_regular,
        })
    }

    pub fn dns(&self) -> Dns<'_> {
        Dns { simulation: self.simulation, roles: self.names.get_or_init(|| Dns::names(self.simulation)) }
    }

    /// Where a Pod's launcher looks for the others. An address of its own gives that Pod.
    pub fn destination(&self, pod: &PodFacts, peers: &Peers) -> Destination<'_> {
        let is_own =
            peers.address.word().is_some_and(|it| it.origin == Origin::OwnPod && !it.text.contains(['-', '.']));
        let destination = match peers.host() {
            _ if peers.meets_in_etcd() => Destination::Unknown,
            Some(host) => self.dns().resolve(host, pod),
            None if is_own => Destination::Itself,
            None => Destination::Unknown,
        };
        if destination == Destination::Itself { Destination::Pod(pod.id()) } else { destination }
    }
}
