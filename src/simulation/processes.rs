//! What the Pods of a job start. Only a few Pods of a role are worked out: its first and its last, and more between
//! them where those two do not line up. So the work does not grow with the size of the job.

use std::cell::OnceCell;

use super::dns::{Destination, Dns, PodId, RoleNames};
use super::pod::PodFacts;
use super::{RolePod, Simulation};
use crate::config::Accelerators;
use crate::job::MOST_BETWEEN;
use crate::job::command::launch::Peers;
use crate::job::command::{Origin, Parser, Word};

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

impl PodFacts<'_> {
    pub fn id(&self) -> PodId {
        PodId { role: self.position, ordinal: self.ordinal }
    }
}

impl<'a> Processes<'a> {
    pub fn of(simulation: &'a Simulation<'a>, accelerators: &Accelerators) -> Self {
        let parser = Parser::default();
        let read = |role: RolePod<'a>, ordinal| PodFacts::of(role, ordinal, accelerators, &parser);
        let last = |role: RolePod<'a>| Some((role, read(role, role.count().saturating_sub(1))?));
        let (roles, pods): (Vec<_>, Vec<_>) = simulation.role_pods().filter_map(last).unzip();
        let mut all = Self { simulation, role_count: pods.len(), pods, ranges: Vec::new(), names: OnceCell::new() };
        for (last, role) in roles.into_iter().enumerate().filter(|(_, role)| role.count() > 0) {
            let first = if all.pods[last].ordinal == 0 { Some(last) } else { all.add(read(role, 0)) };
            let mut open = vec![(first.unwrap_or(last), last)];
            while let Some((first, last)) = open.pop() {
                let (low, high) = (&all.pods[first], &all.pods[last]);
                // In a role that has had to be cut, the ends of a part may line up by chance.
                let is_part = high.ordinal - low.ordinal + 1 < role.count();
                let is_one_object = low.ordinal / role.per_object() == high.ordinal / role.per_object();
                let is_regular = first == last
                    || all.line_up(low, high)
                        && (!is_part || !is_one_object || ranks_step_evenly(low, high, |ordinal| read(role, ordinal)));
                let halves = if is_regular {
                    None
                } else {
                    all.split(first, last, role.per_object(), |ordinal| read(role, ordinal))
                };
                match halves {
                    Some((before, after)) => open.extend([(after, last), (first, before)]),
                    None => all.ranges.push((first, last, is_regular)),
                }
            }
        }
        all
    }

    fn add(&mut self, pod: Option<PodFacts<'a>>) -> Option<usize> {
        self.pods.push(pod?);
        Some(self.pods.len() - 1)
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
        let before = if cut == low { first } else { self.add(read(cut))? };
        Some((before, if cut + 1 == high { last } else { self.add(read(cut + 1))? }))
    }

    fn line_up(&self, first: &PodFacts<'a>, last: &PodFacts<'a>) -> bool {
        let (Some((launch, one)), Some((other_launch, other))) = (first.joins(), last.joins()) else {
            let outline = |pod: &PodFacts| (pod.joins().is_some(), pod.launches.0.len(), pod.is_idle());
            return outline(first) == outline(last);
        };
        let [here, there] = [(first, one), (last, other)].map(|(pod, peers)| self.destination(pod, peers));
        let each_is_own = here == Destination::Pod(first.id()) && there == Destination::Pod(last.id());
        let ranks_line_up = match (one.rank(), other.rank()) {
            (Some(low), Some(high)) => low <= high && (high - low) % i64::from(last.ordinal - first.ordinal) == 0,
            (low, high) => low == high,
        };
        let outline = |peers: &Peers| {
            let text = |word: Option<&Word>| word.filter(|it| !differs_by_pod(it)).map(|it| it.text.clone());
            let words = [&peers.processes, &peers.backend, &peers.run_id].map(|it| text(it.word()));
            (words, peers.wanted_nodes(), peers.port_number())
        };
        launch.tool == other_launch.tool
            && (each_is_own || here == there && one.host() == other.host())
            && ranks_line_up
            && outline(one) == outline(other)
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
        let is_own = peers.address.word().is_some_and(|address| address.origin == Origin::OwnPod);
        let destination = match peers.host() {
            _ if peers.meets_in_etcd() => Destination::Unknown,
            Some(host) => self.dns().resolve(host, pod),
            None if is_own && peers.address.word().is_some_and(|it| !it.text.contains(['-', '.'])) => {
                Destination::Itself
            }
            None => Destination::Unknown,
        };
        if destination == Destination::Itself { Destination::Pod(pod.id()) } else { destination }
    }
}

/// Whether the first few Pods between two ends have the ranks that those imply.
fn ranks_step_evenly<'a>(
    first: &PodFacts<'a>,
    last: &PodFacts<'a>,
    read: impl Fn(u32) -> Option<PodFacts<'a>>,
) -> bool {
    let (Some(low), Some(high)) = (rank_of(first), rank_of(last)) else { return true };
    let step = (high - low) / i128::from(last.ordinal - first.ordinal).max(1);
    (first.ordinal + 1..last.ordinal).take(MOST_SAMPLES).all(|ordinal| {
        read(ordinal).is_none_or(|pod| rank_of(&pod) == Some(low + step * i128::from(ordinal - first.ordinal)))
    })
}

fn rank_of(pod: &PodFacts) -> Option<i128> {
    pod.joins()?.1.rank().map(i128::from)
}

/// Whether each Pod has a value of its own for the word.
pub fn differs_by_pod(word: &Word) -> bool {
    matches!(word.origin, Origin::OwnPod | Origin::Chance | Origin::PodIndex)
}
