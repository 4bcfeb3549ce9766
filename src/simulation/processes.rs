//! What the Pods of a job start. Only a few Pods of a role are evaluated, so the work does not grow with the job.
//!
//! The first and the last Pod *line up* if they run the same launch, with ranks that allow equal steps between them.
//! They then stand for the whole role. If they do not, the role is cut into ranges whose ends do.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::dns::{Destination, Dns, RoleNames};
use super::pod::{PodFacts, PodReader};
use super::{RolePod, Simulation};
use crate::config::Accelerators;
use crate::job::MOST_BETWEEN;
use crate::job::command::launch::Peers;
use crate::job::command::{Origin, Parser, Setting};

/// How many Pods inside a range are compared with its ends.
const MOST_SAMPLES: usize = 8;

pub struct Processes<'a> {
    pub simulation: &'a Simulation<'a>,
    /// The last Pod of each role comes first.
    pods: Vec<PodFacts<'a>>,
    role_count: usize,
    /// The positions in `pods` of the ends of each range, and whether they line up.
    ranges: Vec<(usize, usize, bool)>,
    names: OnceCell<Vec<RoleNames>>,
    /// Whether a test in a script may single out a Pod that was not evaluated.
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

/// A role whose Pods are being evaluated.
#[derive(Clone, Copy)]
struct RoleReader<'a, 'r> {
    role: RolePod<'a>,
    /// The position in `Processes::pods` of its last Pod.
    last: usize,
    reader: PodReader<'r>,
}

impl<'a> Processes<'a> {
    pub fn of(simulation: &'a Simulation<'a>, accelerators: &Accelerators) -> Self {
        Self::with_parser(simulation, accelerators, &Parser::default())
    }

    /// The same for one of many jobs, which may have scripts and words in common.
    pub fn with_parser(simulation: &'a Simulation<'a>, accelerators: &Accelerators, parser: &Parser) -> Self {
        let (reader, mut roles) = (PodReader { accelerators, parser }, Vec::new());
        let mut pods = Vec::with_capacity(2 * simulation.lowered.roles.len());
        for role in simulation.role_pods() {
            if let Some(pod) = PodFacts::of(role, role.count().saturating_sub(1), pods.last(), reader) {
                roles.push(RoleReader { role, last: pods.len(), reader });
                pods.push(pod);
            }
        }
        let (role_count, names) = (pods.len(), OnceCell::new());
        let mut all = Self { simulation, role_count, pods, ranges: Vec::new(), names, may_hide_pods: false };
        roles.into_iter().filter(|it| it.role.count() > 0).for_each(|role| all.add_ranges(role));
        all
    }

    /// Cuts a role into ranges whose Pods line up, as far as the limit on Pods allows.
    fn add_ranges(&mut self, role: RoleReader<'a, '_>) {
        let first = self.evaluate(role, 0, &[role.last]).unwrap_or(role.last);
        let mut open = vec![(first, role.last)];
        while let Some((first, last)) = open.pop() {
            let (low, high) = (&self.pods[first], &self.pods[last]);
            let samples = self.samples_between(role.role, low, high);
            let sampled = (low.ordinal + 1..high.ordinal).take(samples);
            let mut is_regular = first == last
                || self.line_up(low, high)
                    && sampled.map(|at| self.read(role, at)).all(|pod| pod.is_some_and(|it| self.fits(low, &it, high)));
            let odd_one = if is_regular { self.singled_out(role, low, high, samples) } else { None };
            let between = (high.ordinal - low.ordinal).saturating_sub(1) as usize;
            let tests_pod = low.script.tests_pod || high.script.tests_pod;
            let may_hide_pods = tests_pod && between > if is_regular { samples } else { 0 };
            if let Some(pod) = odd_one {
                if let Some(parts) = self.isolate(role, first, pod, last) {
                    open.extend(parts.into_iter().rev());
                    continue;
                }
                is_regular = false;
            }
            match if is_regular { None } else { self.split(role, first, last) } {
                Some((before, after)) => open.extend([(after, last), (first, before)]),
                None => {
                    self.may_hide_pods |= may_hide_pods;
                    self.add_range(first, last, is_regular);
                }
            }
        }
    }

    /// How many of the Pods after `low` to compare with the ends. Those may line up by chance in a role that has had to
    /// be cut, in one that is several runs, and where a test may single out a Pod.
    fn samples_between(&self, role: RolePod, low: &PodFacts, high: &PodFacts) -> usize {
        let is_part = high.ordinal - low.ordinal + 1 < role.count();
        // For a Pod of another object the job is expanded again, so a large role gets one such sample at most.
        let is_one_object = low.ordinal / role.per_object() == high.ordinal / role.per_object();
        let is_cheap = is_one_object || role.count() as usize <= MOST_SAMPLES;
        let tests_pod = low.script.tests_pod || high.script.tests_pod;
        if is_one_object && (is_part || self.run_id(high).is_some()) || tests_pod && is_cheap {
            MOST_SAMPLES
        } else {
            usize::from(is_part && self.may_be_one_of_several(high))
        }
    }

    fn read(&self, RoleReader { role, last, reader }: RoleReader<'a, '_>, ordinal: u32) -> Option<PodFacts<'a>> {
        PodFacts::of(role, ordinal, Some(&self.pods[last]), reader)
    }

    /// The position of the role's Pod with this ordinal, which is added unless it is at one of the `known` positions.
    fn evaluate(&mut self, role: RoleReader<'a, '_>, ordinal: u32, known: &[usize]) -> Option<usize> {
        match known.iter().find(|&&at| self.pods[at].ordinal == ordinal) {
            Some(&at) => Some(at),
            None => Some(self.add(self.read(role, ordinal)?)),
        }
    }

    fn is_full(&self) -> bool {
        self.pods.len() >= 2 * self.role_count + MOST_BETWEEN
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

    /// Whether a Pod between two ends starts the same as they do, with the rank that they imply.
    fn fits(&self, first: &PodFacts<'a>, pod: &PodFacts<'a>, last: &PodFacts<'a>) -> bool {
        let rank_of = |pod: &PodFacts| pod.joins()?.1.rank();
        let (steps, all_steps) = (i64::from(pod.ordinal - first.ordinal), i64::from(last.ordinal - first.ordinal));
        let is_in_step = |(low, high): (i64, i64)| rank_of(pod) == Some(low + (high - low) / all_steps * steps);
        rank_of(first).zip(rank_of(last)).is_none_or(is_in_step) && self.line_up(first, pod)
    }

    /// A Pod beyond the `samples` for which a test in the script comes out differently, and that does not fit the ends.
    fn singled_out(
        &self,
        role: RoleReader<'a, '_>,
        low: &PodFacts<'a>,
        high: &PodFacts<'a>,
        samples: usize,
    ) -> Option<PodFacts<'a>> {
        let mut in_step = BTreeSet::new();
        for (end, other) in [(low, high), (high, low)] {
            // A test that compares the same numbers at both ends looks at nothing that follows the index.
            let turns = end.script.turns.difference(&other.script.turns);
            in_step.extend(turns.filter_map(|&(_, turn)| end.ordinal.checked_add_signed(turn)));
        }
        let scaled = &crossings(low, high) - &in_step;
        let unseen = low.ordinal.saturating_add(1 + samples as u32)..high.ordinal;
        let mut suspects = Vec::new();
        for ordinals in [in_step, scaled] {
            suspects.extend(ordinals.into_iter().filter(|ordinal| unseen.contains(ordinal)).take(MOST_SAMPLES));
        }
        suspects.into_iter().filter_map(|ordinal| self.read(role, ordinal)).find(|pod| !self.fits(low, pod, high))
    }

    /// Cuts a range into the Pods before `pod`, that one, and those after it.
    fn isolate(
        &mut self,
        role: RoleReader<'a, '_>,
        first: usize,
        pod: PodFacts<'a>,
        last: usize,
    ) -> Option<[(usize, usize); 3]> {
        if self.is_full() {
            return None;
        }
        let before = self.evaluate(role, pod.ordinal - 1, &[first])?;
        let after = self.evaluate(role, pod.ordinal + 1, &[last])?;
        let own = self.add(pod);
        Some([(first, before), (own, own), (after, last)])
    }

    /// Cuts a range where its Pods most likely differ: after a batch Job, after a role's first Pod, or in the middle.
    fn split(&mut self, role: RoleReader<'a, '_>, first: usize, last: usize) -> Option<(usize, usize)> {
        let (low, high, each) = (self.pods[first].ordinal, self.pods[last].ordinal, role.role.per_object());
        let cut = match low {
            _ if self.is_full() => return None,
            _ if each > 1 && low / each < high / each => low / each * each + each - 1,
            0 => 0,
            _ => low.midpoint(high),
        };
        Some((self.evaluate(role, cut, &[first])?, self.evaluate(role, cut + 1, &[last])?))
    }

    /// Whether two Pods start the same, but for ranks between which the Pods in between can count in equal steps.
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
        Dns { simulation: self.simulation, roles: self.names.get_or_init(|| Dns::names(self.simulation, &self.pods)) }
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

/// The Pods at which a tested value reaches the number that it is compared with, if it goes from one end to the other in
/// equal steps of any size, as `RANK * 2` and `100 - RANK` do.
fn crossings(low: &PodFacts, high: &PodFacts) -> BTreeSet<u32> {
    let with_goal = |&(value, turn): &(i64, i32)| (i128::from(value) + i128::from(turn), i128::from(value));
    let ends: BTreeMap<_, _> = high.script.turns.difference(&low.script.turns).map(with_goal).collect();
    let mut found = BTreeSet::new();
    for (goal, start) in low.script.turns.difference(&high.script.turns).map(with_goal) {
        let way = (goal - start) * i128::from(high.ordinal - low.ordinal);
        if let Some(steps) = ends.get(&goal).and_then(|end| way.checked_div(end - start))
            && let Ok(ordinal) = u32::try_from(i128::from(low.ordinal) + steps)
        {
            // The value may pass the number between two Pods.
            found.extend([ordinal, ordinal.saturating_add(1)]);
        }
    }
    found
}
