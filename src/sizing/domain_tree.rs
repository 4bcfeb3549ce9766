//! The tree of domains that one of Kueue's topologies makes of the nodes.

use crate::cluster::ClusterNode;
use crate::yaml::Text;

pub struct Domain {
    /// Its value of each level down to its own, as in `block-1/rack-2`.
    pub path: String,
    /// The root has depth 0, and a domain of the first level has depth 1.
    pub depth: usize,
    parent: Option<usize>,
    pub children: Vec<usize>,
    /// Only a domain of the last level has nodes.
    pub nodes: Vec<usize>,
}

/// Kueue uses only the nodes that are ready, are not cordoned, and have the label of every level.
pub struct DomainTree {
    pub levels: Vec<Text>,
    /// The root comes first.
    pub domains: Vec<Domain>,
    pub by_depth: Vec<Vec<usize>>,
    /// The domain of the last level that each node is in.
    leaves: Vec<Option<usize>>,
}

/// How many Pods of one shape each domain of a tree holds.
#[derive(Clone)]
pub struct DomainRooms {
    /// What the nodes of each domain, or its children, hold together.
    sums: Vec<i128>,
    /// The same, rounded down to whole slices.
    rooms: Vec<i64>,
}

impl DomainTree {
    pub fn new(nodes: &[ClusterNode], levels: &[Text]) -> Self {
        let usable = nodes.iter().enumerate().filter(|(_, node)| !node.cordoned && !node.not_ready);
        let path = |node: &ClusterNode| -> Option<Vec<Text>> {
            levels.iter().map(|level| node.labels[level.as_str()].scalar_text()).collect()
        };
        let mut paths: Vec<_> = usable.filter_map(|(at, node)| Some((path(node)?, at))).collect();
        paths.sort();
        let (by_depth, leaves) = (vec![Vec::new(); levels.len() + 1], vec![None; nodes.len()]);
        let mut tree = Self { levels: levels.into(), domains: Vec::new(), by_depth, leaves };
        tree.grow(&paths, 0, None);
        tree
    }

    /// Adds the domain of nodes whose paths agree down to `depth`.
    fn grow(&mut self, paths: &[(Vec<Text>, usize)], depth: usize, parent: Option<usize>) -> usize {
        let at = self.domains.len();
        let path = paths.first().map(|(path, _)| path[..depth].join("/")).unwrap_or_default();
        self.domains.push(Domain { path, depth, parent, children: Vec::new(), nodes: Vec::new() });
        self.by_depth[depth].push(at);
        if depth == self.levels.len() {
            self.domains[at].nodes = paths.iter().map(|(_, node)| *node).collect();
            paths.iter().for_each(|(_, node)| self.leaves[*node] = Some(at));
        } else {
            let parts = paths.chunk_by(|(left, _), (right, _)| left[depth] == right[depth]);
            self.domains[at].children = parts.map(|part| self.grow(part, depth + 1, Some(at))).collect();
        }
        at
    }

    pub fn depth_of(&self, level: &str) -> Option<usize> {
        self.levels.iter().position(|own| own == level).map(|at| at + 1)
    }

    pub fn ends_in_hosts(&self) -> bool {
        self.levels.last().is_some_and(|level| level == "kubernetes.io/hostname")
    }
}

impl DomainRooms {
    pub fn new(tree: &DomainTree) -> Self {
        Self { sums: vec![0; tree.domains.len()], rooms: vec![0; tree.domains.len()] }
    }

    pub fn of(&self, domain: usize) -> i64 {
        self.rooms[domain]
    }

    /// Counts the domains of these nodes again. The Pods at each depth must be a multiple of its entry in `multiples`.
    pub fn recount(
        &mut self,
        tree: &DomainTree,
        nodes: &[usize],
        multiples: &[i64],
        room_on: impl Fn(&[usize]) -> i64,
    ) {
        let mut leaves: Vec<_> = nodes.iter().filter_map(|&node| tree.leaves[node]).collect();
        leaves.sort_unstable();
        leaves.dedup();
        for leaf in leaves {
            let mut change = i128::from(room_on(&tree.domains[leaf].nodes)) - self.sums[leaf];
            for domain in std::iter::successors(Some(leaf), |&at| tree.domains[at].parent) {
                self.sums[domain] += change;
                let pods = i64::try_from(self.sums[domain]).unwrap_or(i64::MAX);
                let room = pods - pods % multiples[tree.domains[domain].depth];
                change = i128::from(room - std::mem::replace(&mut self.rooms[domain], room));
            }
        }
    }
}
