//! The nodes that have room for a Pod of some Pod set, in the order in which they are tried.

use std::rc::Rc;

use super::bit_set::BitSet;
use super::node_memo::NodeGroups;

#[derive(Clone)]
pub enum Prospects {
    /// The nodes with the fewest free accelerators come first. Jobs whose Pods have one shape share these.
    Snug(Rc<NodeGroups<u8>>),
    /// The order, or the choice of nodes, is the job's own.
    Listed(Rc<[usize]>),
}

impl Prospects {
    pub fn len(&self) -> usize {
        match self {
            Self::Snug(groups) => groups.members.values().map(BitSet::len).sum(),
            Self::Listed(nodes) => nodes.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = usize> + '_> {
        match self {
            Self::Snug(groups) => Box::new(groups.members.values().flat_map(BitSet::iter)),
            Self::Listed(nodes) => Box::new(nodes.iter().copied()),
        }
    }

    /// Nodes with equal keys keep their order.
    pub fn sorted_by<K: Ord>(&self, mut key: impl FnMut(usize) -> K) -> Self {
        let mut nodes: Vec<_> = self.iter().collect();
        nodes.sort_by_cached_key(|&node| key(node));
        Self::Listed(nodes.into())
    }

    pub fn reversed(&self) -> Self {
        Vec::from_iter(self.iter()).into_iter().rev().collect()
    }
}

impl FromIterator<usize> for Prospects {
    fn from_iter<I: IntoIterator<Item = usize>>(nodes: I) -> Self {
        Self::Listed(nodes.into_iter().collect())
    }
}
