//! Which Pods of a job must start together.

use super::workload::Workload;
use crate::cluster::Inventory;
use crate::config::{Accelerators, Backend};
use crate::job::{Job, Role};
use crate::simulation::{Processes, Simulation};

/// How many Pods the job's gang needs before it starts.
pub fn minimum(job: &Job) -> u32 {
    let all = job.pod_count();
    if job.group_backend() == Backend::Kueue {
        return all;
    }
    u32::try_from(job.gang().min_member).unwrap_or(all).max(1).min(all)
}

/// The parts of a job with which it can run.
pub struct Parts {
    /// The Pods of each role of the whole job.
    pub all: Vec<u32>,
    /// The fewest Pods that must fit.
    pub least: u32,
    /// The Pods of each role that every part has.
    floor: Vec<u32>,
    /// How many groups it has that start one by one.
    pub groups: Option<u32>,
    /// The roles, by what a Pod costs.
    cheapest_first: Vec<usize>,
}

impl Parts {
    /// `has` are the Pods of each role that run already.
    pub fn of(job: &Job, workload: &Workload, accelerators: &Accelerators, has: &[u32]) -> Self {
        let (all, total): (Vec<_>, _) = (job.roles.iter().map(Role::pods).collect(), job.pod_count());
        let groups = job.facts().groups.filter(|&groups| groups > 1 && all.iter().all(|pods| pods % groups == 0));
        let mut floor = has.to_vec();
        let mut least = match (groups, &workload.route) {
            (Some(groups), _) => total / groups,
            // Kueue admits a job whole or not at all, unless the job says that fewer Pods will do.
            (None, Some(_)) => least_parallelism(job).unwrap_or(total).min(total),
            (None, None) => minimum(job),
        };
        if least < total && groups.is_none() {
            let minimums = job.gang().role_minimums;
            // Volcano ignores the minimums of tasks when they add up to more than the job's.
            let binds = sum(&minimums) <= least;
            for (role, awaited) in awaited(job, workload.inventory, accelerators).into_iter().enumerate() {
                let of_gang = if binds { minimums.get(role).copied().unwrap_or(0) } else { 0 };
                floor[role] = floor[role].max(of_gang.max(awaited).min(all[role]));
            }
            least = least.max(sum(&floor));
        }
        let mut pod_sets: Vec<_> = workload.by_role().collect();
        pod_sets.sort_by_key(|pod_set| (accelerators.count(&pod_set.requests), pod_set.requests.get("cpu")));
        Self { all, least, floor, groups, cheapest_first: pod_sets.into_iter().map(|it| it.role).collect() }
    }

    /// The sizes of the parts that are less than the whole, in order.
    pub fn fewer(&self) -> Vec<u32> {
        let step = if self.groups.is_some() { self.least.max(1) } else { 1 };
        (self.least..sum(&self.all)).step_by(step as usize).collect()
    }

    /// The cheapest part of `pods` Pods, by role.
    pub fn counts(&self, pods: u32) -> Vec<u32> {
        if pods >= sum(&self.all) {
            return self.all.clone();
        }
        if let Some(groups) = self.groups {
            return self.all.iter().map(|all| all / groups * (pods / self.least.max(1))).collect();
        }
        let mut counts = self.floor.clone();
        for &role in &self.cheapest_first {
            counts[role] = counts[role].saturating_add(pods.saturating_sub(sum(&counts))).min(self.all[role]);
        }
        counts
    }
}

pub fn sum(counts: &[u32]) -> u32 {
    counts.iter().fold(0, |sum, &count| count.saturating_add(sum))
}

/// Kueue's partial admission, which only a batch Job has.
fn least_parallelism(job: &Job) -> Option<u32> {
    let written = job.queued_object().annotations()["kueue.x-k8s.io/job-min-parallelism"].scalar_text()?;
    written.parse().ok().filter(|&least| least > 0 && job.kind.is_built_in())
}

/// The Pods of each role that the job's processes wait for, whatever its gang needs. A launcher's own flags say most.
fn awaited(job: &Job, inventory: &Inventory, accelerators: &Accelerators) -> Vec<u32> {
    let mut awaited = Processes::of(&Simulation::of(job, inventory), accelerators).pods_awaited();
    if sum(&awaited) == 0 {
        let needs_all = |role: &Role| job.facts().rendezvous.get(&role.name).is_some_and(|it| it.needs_every_pod);
        awaited = job.roles.iter().map(|role| if needs_all(role) { role.pods() } else { 0 }).collect();
    }
    if let Some(world) = &job.facts().mpi_world {
        awaited[world.launcher] = awaited[world.launcher].max(1);
    }
    awaited
}
