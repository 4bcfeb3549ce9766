//! How an operator connects the processes of a job, so that no shared rule has to guess it from their env.

use std::collections::BTreeMap;

use super::{Duty, Job, Role};
use crate::yaml::Text;

/// The library for which an operator wires the Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Torch,
    TensorFlow,
    Jax,
    XGBoost,
    Paddle,
}

/// What the operator tells the Pods of one role about their peers. For MPI see [`super::MpiWorld`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rendezvous {
    pub library: Library,
    /// Whether training cannot start until every Pod of the role has joined.
    pub needs_every_pod: bool,
    /// Whether each Pod gets a `RANK`, so that a plain `python` in it trains as the equal of the others.
    pub ranks_each_pod: bool,
}

impl Rendezvous {
    /// A world of a fixed size.
    pub const fn fixed(library: Library) -> Self {
        Self { library, needs_every_pod: true, ranks_each_pod: false }
    }

    pub fn by_role(job: &Job, of_role: impl Fn(&Role) -> Option<Self>) -> BTreeMap<Text, Self> {
        job.roles.iter().filter_map(|role| Some((role.name.clone(), of_role(role)?))).collect()
    }

    /// Whether the library has one world of numbered processes, so that a plan can say how many there are.
    pub fn counts_ranks(self) -> bool {
        matches!(self.library, Library::Torch | Library::Jax | Library::XGBoost)
    }

    /// A TensorFlow cluster needs all of its workers when they all-reduce, which they do if it has no parameter server.
    pub fn tensorflow(job: &Job, role: &Role) -> Self {
        let has = |duty| job.roles.iter().any(|role| role.duty == duty && role.replicas > 0);
        let all_reduces = has(Duty::Worker) && !has(Duty::Server);
        Self { needs_every_pod: all_reduces && role.duty != Duty::Other, ..Self::fixed(Library::TensorFlow) }
    }
}
