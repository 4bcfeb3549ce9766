//! Which jobs hold the accelerators of each node.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::bit_set::BitSet;
use crate::base::words;
use crate::cluster::ClusterPod;
use crate::job::JOB_LABEL;

const MOST_NAMED: usize = 3;

/// Accelerators of a node that a holder takes. A negative number gives them back.
#[derive(Clone, Copy)]
struct Holding {
    holder: usize,
    node: usize,
    accelerators: i64,
}

/// What each holder has on some nodes, after the first `seen` changes.
#[derive(Default)]
struct Ranking {
    seen: usize,
    sums: HashMap<usize, i128>,
    /// The holders that have any, the largest first.
    ranked: BTreeSet<(Reverse<i128>, usize)>,
}

#[derive(Default)]
pub struct Holdings<'a> {
    /// The namespace and the name of each job or lone Pod.
    holders: Vec<(&'a str, &'a str)>,
    positions: HashMap<(&'a str, &'a str), usize>,
    /// By position in `Residents::all`.
    of_resident: HashMap<usize, Holding>,
    changes: Vec<Holding>,
    /// Many jobs suit the same nodes, so each ranking is kept and only brought up to date.
    rankings: RefCell<HashMap<BitSet, Ranking>>,
}

/// The name of the Pod's job, else its own.
pub fn holder_of(pod: &ClusterPod) -> &str {
    let owner = pod.owner.as_deref().and_then(|owner| Some(owner.split_once('/')?.1));
    pod.labels[JOB_LABEL].as_str().or(owner).or(pod.group.as_deref()).unwrap_or(&pod.name)
}

impl<'a> Holdings<'a> {
    pub fn add(&mut self, holder: (&'a str, &'a str), resident: usize, node: usize, accelerators: i64) {
        if accelerators > 0 {
            let holder = *self.positions.entry(holder).or_insert_with(|| {
                self.holders.push(holder);
                self.holders.len() - 1
            });
            let holding = Holding { holder, node, accelerators };
            self.of_resident.insert(resident, holding);
            self.changes.push(holding);
        }
    }

    /// Notes that a resident left its node, or came back.
    pub fn seat(&mut self, resident: usize, is_seated: bool) {
        if let Some(&holding) = self.of_resident.get(&resident) {
            let accelerators = if is_seated { holding.accelerators } else { -holding.accelerators };
            self.changes.push(Holding { accelerators, ..holding });
        }
    }

    /// Reads like `GPUs there are held by ml/llama (16), ml/bert (4) and 2 more`.
    pub fn describe(&self, nodes: &BitSet) -> Option<String> {
        let mut rankings = self.rankings.borrow_mut();
        let Ranking { seen, sums, ranked } = rankings.entry(nodes.clone()).or_default();
        let unseen = &self.changes[std::mem::replace(seen, self.changes.len())..];
        for &Holding { holder, accelerators, .. } in unseen.iter().filter(|change| nodes.contains(change.node)) {
            let sum = sums.entry(holder).or_default();
            ranked.remove(&(Reverse(*sum), holder));
            *sum += i128::from(accelerators);
            if *sum > 0 {
                ranked.insert((Reverse(*sum), holder));
            }
        }
        let name = |&(Reverse(sum), at): &(Reverse<i128>, usize)| {
            let (namespace, name) = self.holders[at];
            format!("{namespace}/{name} ({sum})")
        };
        let rest = (ranked.len() > MOST_NAMED).then(|| format!("{} more", ranked.len() - MOST_NAMED));
        let all = words::series(ranked.iter().take(MOST_NAMED).map(name).chain(rest), "and");
        (!ranked.is_empty()).then(|| format!("GPUs there are held by {all}"))
    }
}
