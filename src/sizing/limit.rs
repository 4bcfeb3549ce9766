//! What keeps a job from getting more Pods: the nodes, a quota or a queue.

use super::fleet::Exclusion;
use crate::k8s::quantity::Quantity;
use crate::yaml::Text;

pub enum Limit {
    Nodes(Box<Shortfall>),
    Budget(Box<Excess>),
    Blocked(Box<Blocker>),
}

/// Why an attempt left Pods without a node.
pub struct Shortfall {
    /// A position in `Job::roles`.
    pub role: usize,
    pub placed: u32,
    /// Whether no node at all takes a Pod of the role.
    pub is_homeless: bool,
    /// Reads like `the 4 nodes that suit it have 8 of 32 GPUs free; GPUs there are held by ml/llama (24)`.
    pub summary: String,
    /// What would let a Pod onto more nodes, if that is plain.
    pub remedy: Option<String>,
}

/// What keeps a Pod off one node. The first three are those of a node that suits the Pod.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// Too little is free in this column of the ledger.
    Full(usize),
    /// Its free devices do not serve the Pod's claims.
    Claims,
    Neighbour(PodFilter),
    Excluded(Exclusion),
    /// The node has less in this column than one Pod asks for, even when it is empty.
    Small(usize),
    /// The node has too few devices that match the request at this position, even when it is empty.
    Unequipped(usize),
}

/// The scheduler's filters that depend on other Pods.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodFilter {
    HostPort,
    AntiAffinity,
    Affinity,
    Spread,
}

/// A quota or a queue that has too little of one resource.
pub struct Excess {
    pub role: usize,
    /// What a message calls the quota or the queue.
    pub title: String,
    pub key: Text,
    pub needed: Quantity,
    pub left: Quantity,
    pub hard: Quantity,
    /// Whether `needed` is the PodGroup's `minResources`, as opposed to what the Pods request.
    pub is_min_resources: bool,
}

/// Any other cause, such as a queue on hold or a rack that is too small.
#[derive(Clone)]
pub struct Blocker {
    pub role: usize,
    pub reason: String,
    /// `None` if a cluster rule reports the cause itself.
    pub remedy: Option<String>,
    /// Whether it stays however many Pods end.
    pub is_lasting: bool,
}

impl Blocker {
    pub fn lasting(role: usize, reason: String, remedy: impl Into<String>) -> Self {
        Self { role, reason, remedy: Some(remedy.into()), is_lasting: true }
    }

    pub fn passing(role: usize, reason: String, remedy: impl Into<String>) -> Self {
        Self { is_lasting: false, ..Self::lasting(role, reason, remedy) }
    }
}

impl From<Blocker> for Limit {
    fn from(blocker: Blocker) -> Self {
        Self::Blocked(Box::new(blocker))
    }
}

impl Limit {
    /// A position in `Job::roles`.
    pub fn role(&self) -> usize {
        match self {
            Self::Nodes(shortfall) => shortfall.role,
            Self::Budget(excess) => excess.role,
            Self::Blocked(blocker) => blocker.role,
        }
    }

    pub fn summary(&self) -> String {
        match self {
            Self::Nodes(shortfall) => shortfall.summary.clone(),
            Self::Blocked(blocker) => blocker.reason.clone(),
            Self::Budget(excess) => match &**excess {
                Excess { title, key, left, hard, .. } if left == hard => format!("{title} allows {hard} `{key}`"),
                Excess { title, key, left, hard, .. } => format!("{title} has {left} of {hard} `{key}` left"),
            },
        }
    }
}
