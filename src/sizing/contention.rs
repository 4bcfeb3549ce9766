//! A job against the others: who starts before it, and whom Kueue and the scheduler evict for it.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::attempt::{FitAttempt, Scenario};
use super::gang_size::{self, Parts};
use super::job_ledger::JobLedger;
use super::kueue::{Applicant, FlavorAssignment, Nomination};
use super::limit::Blocker;
use super::planner::Planner;
use super::preemption::{LossMemory, Tenants};
use super::preflight::UncertainAbout;
use super::queues::Queues;
use super::standing::Standing;
use crate::cluster::QueuePosition;
use crate::config::Backend;
use crate::job::Role;

/// How often a job is placed in its topology, to find its victims, before muster gives up.
const MOST_PLACEMENTS: usize = 256;

pub enum Preemption {
    None,
    MakesRoom,
    /// The scheduler evicts for one Pod at a time, and some are left with no node.
    InVain,
}

impl<'a> JobLedger<'_, 'a> {
    /// Starts the waiting Workloads and Pods that come before the job. With no `standing`, it has no size yet.
    pub fn let_rivals_ahead(&mut self, standing: Option<&Standing>) {
        let is_admitted = standing.is_some_and(|standing| standing.admitted.is_some());
        if let (Some(applicant), false) = (self.planner.budgets.kueue.applicant(self.workload), is_admitted) {
            let missing =
                standing.map(|it| it.existing.missing(&it.job.roles.iter().map(Role::pods).collect::<Vec<_>>()));
            let loan = |planner: &Planner<'a>| match &missing {
                Some(missing) => planner.budgets.kueue.loan(&applicant, missing),
                None => planner.budgets.kueue.cohorts.lineage(applicant.queue).count() - 1,
            };
            while self
                .planner
                .start_workload_ahead(Some((applicant.queue, (loan(self.planner), applicant.place))))
                .is_some()
            {}
            self.planner.budgets.kueue.check_rivals(&applicant, loan(self.planner), &mut self.preflight);
        }
        self.planner.let_pods_ahead(self.place_of_pods(standing.and_then(|standing| standing.since)));
    }

    /// The place of the job's last Pods in the scheduler's own queue.
    pub fn place_of_pods(&self, since: Option<Timestamp>) -> QueuePosition {
        let lowest = self.pod_priorities().map(|priority| priority.unwrap_or(0)).min();
        (Reverse(lowest.unwrap_or(0)), since.unwrap_or(Timestamp::MAX))
    }

    /// The priority of each Pod set, if its class is known.
    fn pod_priorities(&self) -> impl Iterator<Item = Option<i64>> {
        let pod_sets = self.workload.pod_sets.iter();
        pod_sets.map(|pod_set| self.planner.inventory.priority_of_pod(pod_set.spec["priorityClassName"].str()))
    }

    /// The counts for which Kueue gives the job quota by evicting others or by shrinking it, or has done so already.
    /// The job then holds that quota even if no node has room. It is `None` if only free quota can admit the job.
    pub fn ask_kueue(
        &mut self,
        standing: &Standing<'a>,
        parts: &Parts,
        fewer: &[u32],
    ) -> Result<Option<Vec<u32>>, Blocker> {
        let (workload, kueue) = (self.workload, &self.planner.budgets.kueue);
        let Some(applicant) = kueue.applicant(workload) else { return Ok(None) };
        if self.accounts.admitted.is_some() {
            return Ok(None);
        }
        if let Some(ticket) = standing.admitted {
            self.accounts.admitted = Some(kueue.flavors_held(workload, ticket));
            let counts = kueue.tickets.all[ticket].workload.assignments().iter().filter_map(|it| it["count"].as_int());
            let admitted = u32::try_from(counts.fold(0, i64::saturating_add)).ok().filter(|pods| fewer.contains(pods));
            return Ok(admitted.map(|pods| parts.counts(pods)));
        }
        if !applicant.policy.may_evict() && fewer.is_empty() {
            return Ok(None);
        }
        let existing = &standing.existing;
        if let Some(reason) = kueue.blind_spot(workload, applicant.queue) {
            let missing = existing.missing(&parts.all);
            if kueue.may_have_victims(workload, &applicant, &missing) {
                // A plain `fits` would hide an eviction that Kueue prefers to what is free.
                let may_shrink = !fewer.is_empty() && parts.groups.is_none();
                let about = if kueue.may_evict_instead(&applicant, &missing, may_shrink) {
                    UncertainAbout::Now
                } else {
                    UncertainAbout::Wait
                };
                self.preflight.doubt(about, format!("Kueue may evict other jobs for it, and {reason}"));
            }
            return Ok(None);
        }
        let Some(Nomination { counts, assignment, victims }) = self.nominate(&applicant, standing, parts, fewer) else {
            return Ok(None);
        };
        let counts: Vec<_> = counts.iter().zip(&existing.settled).map(|(missing, has)| missing + has).collect();
        let shrinks = gang_size::sum(&counts) < gang_size::sum(&parts.all)
            && parts.groups.is_none()
            && !assignment.has_topology();
        if victims.is_empty() && !shrinks {
            return Ok(None);
        }
        let kueue = &self.planner.budgets.kueue;
        if let Some(stall) =
            kueue.stalled_by(applicant.queue, (assignment.loan, applicant.place), &assignment.usage, &victims)
        {
            return Err(kueue.behind(stall, applicant.queue));
        }
        let leaves_over = kueue.leaves_over(&assignment, &victims);
        self.evicts = self.planner.evict_workloads(&victims, &format!("{} takes its quota", workload.job));
        let kueue = &mut self.planner.budgets.kueue;
        assignment.usage.iter().for_each(|&(key, amount)| kueue.charge(applicant.queue, key, amount));
        if leaves_over {
            kueue.offer_rest(applicant.queue);
        }
        self.accounts.admitted = Some(assignment.flavors);
        Ok(Some(counts))
    }

    fn nominate(
        &mut self,
        applicant: &Applicant<'a, 'a>,
        standing: &Standing<'a>,
        parts: &Parts,
        fewer: &[u32],
    ) -> Option<Nomination<'a, 'a>> {
        let Planner { budgets, ledger, snapshot, .. } = &mut *self.planner;
        let (workload, accounts, budgets) = (self.workload, &mut self.accounts, &*budgets);
        let (existing, none, mut placements) = (&standing.existing, vec![0; parts.all.len()], 0);
        let mut has_room = |assignment: &FlavorAssignment<'a, 'a>, counts: &[u32], victims: &[usize]| {
            placements += 1;
            if placements > MOST_PLACEMENTS {
                return false;
            }
            let pods = victims.iter().flat_map(|&victim| &budgets.kueue.tickets.all[victim].pods);
            let seats: Vec<_> = pods.map(|&at| (at, ledger.seat(at, &snapshot.pods[at], None))).collect();
            accounts.admitted = Some(assignment.flavors.clone());
            let fits = FitAttempt::new(workload, &none, accounts, (budgets, ledger), Scenario::Now).fits(counts);
            accounts.admitted = None;
            for (at, node) in seats {
                ledger.seat(at, &snapshot.pods[at], node);
            }
            fits
        };
        let part = |pods| existing.missing(&parts.counts(pods));
        let nominated =
            budgets.kueue.nominate_in_part(applicant, &existing.missing(&parts.all), (fewer, &part), &mut has_room);
        if placements > MOST_PLACEMENTS {
            let reason = "Kueue may evict other jobs to make room in its topology, in more ways than muster tries";
            self.preflight.doubt(UncertainAbout::Wait, reason);
            return None;
        }
        nominated.ok()
    }

    /// Evicts the Pods that the scheduler would for these counts.
    pub fn preempt_pods(&mut self, settled: &[u32], counts: &[u32]) -> Preemption {
        let (workload, inventory, lowest) = (self.workload, self.planner.inventory, self.planner.lowest_priority);
        let scheduler = self.other_scheduler();
        let of_gang = if scheduler.is_some() { workload.priority() } else { i64::MIN };
        let priorities = self.pod_priorities().zip(&workload.pod_sets).map(|(priority, pod_set)| {
            let priority = priority.map_or(i64::MAX, |priority| priority.max(of_gang));
            let is_allowed = inventory.may_preempt(pod_set.spec["priorityClassName"].str())
                && pod_set.spec["preemptionPolicy"].str() != "Never"
                && pod_set.spec["nodeName"].is_empty();
            (is_allowed && priority > lowest).then_some(priority)
        });
        let priorities: Vec<_> = priorities.collect();
        if priorities.iter().all(Option::is_none) {
            return Preemption::None;
        }
        let pods = &self.planner.snapshot.pods;
        let Planner { tenants, ledger, .. } = &mut *self.planner;
        let (tenants, mut memory) =
            tenants.take().unwrap_or_else(|| (Tenants::new(pods, ledger, inventory), LossMemory::default()));
        let preempted = self.attempting(settled, |attempt| {
            attempt.fits(counts);
            tenants.preempt(&mut attempt.packer, &mut memory, &attempt.unpinned, &priorities)
        });
        self.planner.tenants = Some((tenants, memory));

        let lacks_priorities =
            priorities.contains(&Some(i64::MAX)) || preempted.pods.iter().any(|&(at, _)| pods[at].priority.is_none());
        let doubt = match scheduler {
            _ if lacks_priorities => {
                "the scheduler may preempt Pods for it, and the snapshot does not show the priorities".into()
            }
            Some(scheduler) => {
                format!("{scheduler} may preempt Pods of lower priority for it, which muster does not model")
            }
            None if preempted.pods.is_empty() => return Preemption::None,
            None => {
                let victims =
                    self.planner.name_victims(&preempted.pods, &format!("{} has a higher priority", workload.job));
                self.evicts.extend(victims);
                // The Pods that do start take the victims' room, so it stays taken.
                if !preempted.places_all {
                    if let Some((tenants, memory)) = &mut self.planner.tenants {
                        tenants.retire(&preempted.pods, &self.planner.ledger);
                        *memory = LossMemory::default();
                    }
                    return Preemption::InVain;
                }
                for &(at, _) in &preempted.pods {
                    self.planner.vacate(at);
                }
                return Preemption::MakesRoom;
            }
        };
        if preempted.places_all {
            self.preflight.doubt(UncertainAbout::Wait, doubt);
        }
        Preemption::None
    }

    /// What schedules the job, unless that is kube-scheduler taking one Pod at a time.
    fn other_scheduler(&self) -> Option<String> {
        let mut names = self.workload.pod_sets.iter().map(|pod_set| pod_set.spec["schedulerName"].str());
        match names.find(|name| !matches!(*name, "" | "default-scheduler")) {
            Some(name) => Some(format!("the scheduler `{name}`")),
            None if self.workload.volcano_queue.is_some() => Some("Volcano".into()),
            None => matches!(self.workload.job.group_backend(), Backend::Kubernetes | Backend::SchedulerPlugins)
                .then(|| "gang scheduling".into()),
        }
    }
}
