//! What a ClusterQueue lets one job take with no eviction.

use super::Kueue;
use super::applicant::Applicant;
use super::cycle::Stall;
use crate::sizing::limit::{Blocker, Limit};
use crate::sizing::queues::{Gate, QuotaGrant, Regime};
use crate::sizing::workload::Workload;

pub struct QuotaGate<'q, 'a> {
    pub kueue: &'q Kueue<'a>,
    pub workload: &'a Workload<'a>,
    pub applicant: Option<Applicant<'a, 'a>>,
    pub when_empty: bool,
}

impl<'a> Gate<'a> for QuotaGate<'_, 'a> {
    fn refuses(&self, counts: &[u32]) -> Option<Blocker> {
        self.workload.by_role().find_map(|pod_set| {
            let (role, pods) = (pod_set.role, counts[pod_set.role]);
            let (size, name) = (pod_set.queued.topology.uneven_slice(pods)?, &self.workload.job.roles[role].name);
            let reason = format!("`{name}` has {pods} Pods in slices of {size}, and Kueue leaves the odd ones gated");
            Some(Blocker::lasting(role, reason, format!("use a multiple of {size}")))
        })
    }

    fn admit(&self, counts: &[u32], passed_over: &[(usize, &str)]) -> Result<QuotaGrant<'a>, Option<Limit>> {
        let Some(applicant) = &self.applicant else { return Ok(QuotaGrant::default()) };
        let (balance, empty) = (self.kueue.cohorts.balance(self.when_empty), self.kueue.cohorts.balance(true));
        let assignment = applicant.assign(&balance, None, counts, passed_over).map_err(|impasse| {
            match applicant.excess(&impasse, counts, &balance, &empty) {
                Some(excess) => Some(Limit::Budget(Box::new(excess))),
                None => passed_over.is_empty().then(|| self.mismatch().into()),
            }
        })?;
        let precedence = (assignment.loan, applicant.place);
        match self.kueue.stalled_by(applicant.queue, precedence, &assignment.usage, &[]) {
            Some(stall) if !self.when_empty => Err(Some(self.kueue.behind(stall, applicant.queue).into())),
            _ => Ok(QuotaGrant { flavors: assignment.flavors, usage: assignment.usage }),
        }
    }

    fn regime(&self, counts: &[u32]) -> Regime<'a> {
        let has_choice = |applicant: &&Applicant| applicant.groups().any(|(.., flavors)| flavors.len() > 1);
        let Some(applicant) = self.applicant.as_ref().filter(has_choice) else { return Regime::default() };
        let balance = self.kueue.cohorts.balance(self.when_empty);
        let first_choice = applicant.assign(&balance, None, counts, &[]).unwrap_or_default().flavors;
        let has_quota = applicant.groups().flat_map(|(role, request, flavors)| {
            let usage = flavors.iter().map(move |flavor| request.usage(flavor, counts[role]).collect::<Vec<_>>());
            usage.map(|usage| balance.holds(applicant.queue, &usage))
        });
        (first_choice.into_iter().map(|(_, flavor)| flavor.name()).collect(), has_quota.collect())
    }
}

impl QuotaGate<'_, '_> {
    /// Why some role has no flavor to try.
    fn mismatch(&self) -> Blocker {
        let found = self.workload.by_role().find_map(|it| Some((it.role, it.queued.mismatch.clone()?)));
        let (role, reason) = found.unwrap_or_default();
        Blocker::lasting(role, reason, "change its selectors, tolerations or topology annotations to suit a flavor")
    }
}

impl Kueue<'_> {
    /// Says why a job of `queue` waits behind a stalled head.
    pub fn behind(&self, stall: &Stall, queue: usize) -> Blocker {
        let name = self.cohorts.members[stall.queue].queue.map_or("", |(holder, _)| holder.name());
        let reason = if stall.queue == queue {
            format!("ClusterQueue `{name}` is `StrictFIFO`, and {} waits ahead of it", stall.name)
        } else {
            format!(
                "Kueue keeps the cohort's idle quota for {}, which heads the `StrictFIFO` queue `{name}`",
                stall.name
            )
        };
        Blocker::passing(0, reason, "let it wait, raise its priority, or use another queue")
    }
}
