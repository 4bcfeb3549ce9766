//! The tree of domains that one of Kueue's topologies makes of the nodes.

use crate::cluster::ClusterNode;
use crate::yaml::Text;

pub struct Domain {
    /// Its value of each level down to its own, as in `block-1/rack-2`.
    pub path: String,
    /// The root has depth 0, and a domain of the first level has depth 1.
    pub depth: usize,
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
}

impl DomainTree {
    pub fn new(nodes: &[ClusterNode], levels: &[Text]) -> Self {
        let usable = nodes.iter().enumerate().filter(|(_, node)| !node.cordoned && !node.not_ready);
        let path = |node: &ClusterNode| -> Option<Vec<Text>> {
            levels.iter().map(|level| node.labels[level.as_str()].scalar_text()).collect()
        };
        let mut paths: Vec<_> = usable.filter_map(|(at, node)| Some((path(node)?, at))).collect();
        paths.sort();
        let mut tree =
            Self { levels: levels.into(), domains: Vec::new(), by_depth: vec![Vec::new(); levels.len() + 1] };
        tree.grow(&paths, 0);
        tree
    }

    /// Adds the domain of nodes whose paths agree down to `depth`.
    fn grow(&mut self, paths: &[(Vec<Text>, usize)], depth: usize) -> usize {
        let at = self.domains.len();
        let path = paths.first().map(|(path, _)| path[..depth].join("/")).unwrap_or_default();
        self.domains.push(Domain { path, depth, children: Vec::new(), nodes: Vec::new() });
        self.by_depth[depth].push(at);
        if depth == self.levels.len() {
            self.domains[at].nodes = paths.iter().map(|(_, node)| *node).collect();
        } else {
            let parts = paths.chunk_by(|(left, _), (right, _)| left[depth] == right[depth]);
            self.domains[at].children = parts.map(|part| self.grow(part, depth + 1)).collect();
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
