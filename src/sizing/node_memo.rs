//! What has been worked out from the free room of every node. Many jobs have Pods of one shape and each job changes few
//! nodes, so only those are read again.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::rc::Rc;

use super::bit_set::BitSet;

/// Each value is as large as the cluster, so a memo starts afresh once it has this many.
const MOST_REMEMBERED: usize = 256;

/// Where the nodes may differ from what a memo saw.
pub struct NodeChanges<'c> {
    /// How many nodes there are.
    pub nodes: usize,
    /// The node of each change that stays, since the ledger was made.
    pub lasting: &'c [usize],
    /// The nodes that hold the Pods of an attempt, which will be taken back.
    pub on_trial: Vec<usize>,
}

pub struct NodeMemo<K, V>(RefCell<HashMap<K, Remembered<V>>>);

struct Remembered<V> {
    value: Rc<V>,
    /// How many of the lasting changes it shows.
    seen: usize,
    on_trial: Vec<usize>,
}

impl<K, V> Default for NodeMemo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> NodeMemo<K, V> {
    /// The value for the nodes as they are now. `read` brings it up to date for some nodes, and a `blank` one gets all.
    /// With no key, nothing is remembered.
    pub fn current(
        &self,
        key: Option<K>,
        NodeChanges { nodes, lasting, on_trial }: NodeChanges,
        blank: impl FnOnce() -> V,
        read: impl FnOnce(&mut V, &[usize]),
    ) -> Rc<V> {
        let mut all = self.0.borrow_mut();
        let (mut value, stale) = match key.as_ref().and_then(|key| all.remove(key)) {
            Some(known) if lasting.len() - known.seen < nodes => {
                (known.value, [&lasting[known.seen..], &known.on_trial[..], &on_trial[..]].concat())
            }
            _ => (Rc::new(blank()), Vec::from_iter(0..nodes)),
        };
        if !stale.is_empty() {
            read(Rc::make_mut(&mut value), &stale);
        }
        if let Some(key) = key {
            if all.len() >= MOST_REMEMBERED {
                all.clear();
            }
            all.insert(key, Remembered { value: value.clone(), seen: lasting.len(), on_trial });
        }
        value
    }
}

/// Nodes sorted into groups. A node may be in none.
#[derive(Clone)]
pub struct NodeGroups<G> {
    of_node: Vec<Option<G>>,
    /// None is empty.
    pub members: BTreeMap<G, BitSet>,
}

impl<G: Copy + Ord> NodeGroups<G> {
    pub fn new(nodes: usize) -> Self {
        Self { of_node: vec![None; nodes], members: BTreeMap::new() }
    }

    pub fn set(&mut self, node: usize, group: Option<G>) {
        let before = std::mem::replace(&mut self.of_node[node], group);
        if before == group {
            return;
        }
        if let Some(before) = before
            && let Some(members) = self.members.get_mut(&before)
        {
            members.remove(node);
            if members.is_empty() {
                self.members.remove(&before);
            }
        }
        if let Some(group) = group {
            self.members.entry(group).or_insert_with(|| BitSet::new(self.of_node.len())).insert(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{NodeChanges, NodeMemo};

    #[test]
    fn only_changed_nodes_are_read_again_and_those_of_a_trial_twice() {
        let memo = NodeMemo::<(), Vec<usize>>::default();
        let read = |lasting: &[usize], on_trial: &[usize]| {
            let (changes, mut read) = (NodeChanges { nodes: 4, lasting, on_trial: on_trial.into() }, Vec::new());
            memo.current(Some(()), changes, Vec::new, |_, nodes| read.extend_from_slice(nodes));
            read
        };
        assert_eq!(read(&[], &[]), [0, 1, 2, 3]);
        assert_eq!(read(&[2], &[1]), [2, 1]);
        assert_eq!(read(&[2], &[]), [1]);
        assert!(read(&[2], &[]).is_empty());
    }
}
