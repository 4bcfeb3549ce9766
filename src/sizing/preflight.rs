//! What can be said of a job before any count is tried: what blocks it outright, and what muster cannot know.

use super::limit::Blocker;
use crate::cluster::Resource;

/// Which verdicts cannot be trusted, because of something that muster cannot see or does not model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UncertainAbout {
    /// There may be less room than muster sees.
    Fits,
    /// There may be more room than muster sees.
    Shortage,
    /// The ideal cluster may have more room than muster sees.
    Never,
    /// Room may be made for a job that has none now.
    Wait,
    /// It is not known whether the job starts now, though it is known whether it ever could.
    Now,
    Everything,
    /// Nothing is known of its claims, so not even a size can be estimated.
    Size,
}

pub struct Uncertainty {
    pub about: UncertainAbout,
    pub reason: String,
}

#[derive(Default)]
pub struct Preflight {
    pub blockers: Vec<Blocker>,
    pub doubts: Vec<Uncertainty>,
}

impl Preflight {
    pub fn doubt(&mut self, about: UncertainAbout, reason: impl Into<String>) {
        self.doubts.push(Uncertainty { about, reason: reason.into() });
    }

    pub fn unmodelled(&mut self, about: UncertainAbout, what: &str) {
        self.doubt(about, format!("{what}, which muster does not model"));
    }

    /// Notes a cause that a cluster rule reports.
    pub fn reported(&mut self, reason: String, is_lasting: bool) {
        self.blockers.push(Blocker { role: 0, reason, remedy: None, is_lasting });
    }
}

pub fn unlisted(resource: Resource) -> String {
    format!("the snapshot does not list `{}`", resource.full_name())
}
