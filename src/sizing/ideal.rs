//! Telling `busy` from `never`, by trying the job on the [`Ideal`] cluster.

use super::attempt::{FitAttempt, Scenario};
use super::budget::Accounts;
use super::gang_size::Parts;
use super::limit::Limit;
use super::obstacles;
use super::packing::Packer;
use super::planner::{Ideal, Planner};
use super::prospects::Prospects;
use super::verdict::Decision;
use super::workload::Workload;
use crate::job::Job;

/// The decision on a job that `limit` stops now: `Never` if the ideal cluster has no room for its gang either.
pub fn busy_or_never<'a>(
    job: &Job,
    workload: &'a Workload<'a>,
    accounts: &Accounts<'a>,
    limit: Limit,
    planner: &mut Planner<'a>,
) -> Decision {
    let none = vec![0; job.roles.len()];
    let parts = Parts::of(job, workload, &planner.settings.accelerators, &none);
    let (pods, counts) = (parts.least, parts.counts(parts.least));
    let (budgets, Ideal { ledger, pools }) = planner.ideal();
    let scenario = Scenario::Ideal { has_pools: pools.last().is_some_and(Option::is_some) };
    let mut attempt = FitAttempt::new(workload, &none, accounts, (budgets, ledger), scenario);
    attempt.consider(|| job.clone());
    if let Some(limit) = attempt.limit(&counts)
        && attempt.packer.device_doubt().is_none()
    {
        return Decision::Never { pods, limit };
    }
    let short = workload.pod_sets.iter().zip(&attempt.packer.prospects).filter(|(it, _)| it.role == limit.role());
    let may_grow = matches!(limit, Limit::Nodes(_)) && scenario == Scenario::Ideal { has_pools: true };
    let pool = if may_grow { short.flat_map(|(_, nodes)| nodes.iter()).find_map(|node| pools[node]) } else { None };
    Decision::Busy { limit, pool: pool.map(String::from) }
}

/// `Never`, if no node will ever suit one of the job's roles, although its gang could start without that role.
pub fn homeless_role<'a>(workload: &'a Workload<'a>, planner: &mut Planner<'a>) -> Option<Decision> {
    let mut packer = Packer::new(workload, &mut planner.ideal().1.ledger, true);
    packer.aim(workload.pod_sets.iter().map(|pod_set| pod_set.placement.clone()).collect());
    let pod_set = packer.prospects.iter().position(Prospects::is_empty)?;
    let mut counts = vec![0; workload.pod_sets.len()];
    counts[pod_set] = 1;
    let short = packer.pack(&counts).err()?;
    Some(Decision::Never { pods: 1, limit: Limit::Nodes(Box::new(obstacles::shortfall(&packer, workload, short))) })
}
