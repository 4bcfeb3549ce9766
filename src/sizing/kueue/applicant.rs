//! What asks Kueue for quota.

use crate::cluster::QueuePosition;
use crate::cluster::kueue::{QueuePolicy, QuotaHolder};
use crate::sizing::flavors::{Flavor, QueueRequest};

/// A job of the repo, or a Workload that waits, as Kueue sees it.
pub struct Applicant<'r, 'a> {
    pub queue: usize,
    pub holder: QuotaHolder<'a>,
    pub policy: QueuePolicy,
    pub place: QueuePosition,
    /// Each comes with its position in the counts.
    pub roles: Vec<(usize, &'r QueueRequest<'a>)>,
}

impl<'r, 'a> Applicant<'r, 'a> {
    pub fn priority(&self) -> i64 {
        self.place.0.0
    }

    /// Each role with the flavors of each resource group that it draws on.
    pub fn groups(&self) -> impl Iterator<Item = (usize, &'r QueueRequest<'a>, &'r [Flavor<'a>])> {
        self.roles.iter().flat_map(|&(role, request)| request.groups.iter().map(move |it| (role, request, &it[..])))
    }
}
