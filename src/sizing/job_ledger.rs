//! What one job reads from the ledger and the budgets, and writes into them.

use std::collections::BTreeMap;

use super::attempt::{Booking, FitAttempt, Scenario};
use super::budget::{Accounts, BudgetCharge};
use super::existing_pods::ExistingPods;
use super::own_pods::OwnPod;
use super::planner::Planner;
use super::preflight::{Preflight, UncertainAbout, Uncertainty};
use super::standing::Standing;
use super::verdict::Decision;
use super::victims::Victim;
use super::workload::Workload;
use super::{Presence, Seat};
use crate::job::Role;
use crate::yaml::Node;

/// One job's access to the ledger and the budgets, with what it has found out so far.
pub struct JobLedger<'t, 'a> {
    pub workload: &'a Workload<'a>,
    pub planner: &'t mut Planner<'a>,
    pub accounts: Accounts<'a>,
    pub preflight: Preflight,
    pub evicts: Vec<Victim>,
}

/// Pods that were taken off their nodes and out of the budgets, with what would put them back.
pub struct Lifted<'a> {
    nodes: Vec<(OwnPod<'a>, Option<usize>)>,
    refunds: Vec<BudgetCharge<'a>>,
}

impl<'t, 'a> JobLedger<'t, 'a> {
    pub fn new(workload: &'a Workload<'a>, own: &[OwnPod], planner: &'t mut Planner<'a>) -> Self {
        let (accounts, preflight) = (planner.budgets.accounts(workload), Preflight::of(workload, own, planner));
        Self { workload, planner, accounts, preflight, evicts: Vec::new() }
    }

    /// Runs `search` on the cluster as it is now, and notes what muster could not decide meanwhile.
    pub fn attempting<T>(&mut self, settled: &[u32], search: impl FnOnce(&mut FitAttempt<'_, 'a>) -> T) -> T {
        let shared = (&self.planner.budgets, &mut self.planner.ledger);
        let mut attempt = FitAttempt::new(self.workload, settled, &self.accounts, shared, Scenario::Now);
        let found = search(&mut attempt);
        if let Some(reason) = attempt.packer.device_doubt() {
            self.preflight.doubt(UncertainAbout::Everything, reason);
        }
        found
    }

    /// The first thing that muster does not know and that could overturn the decision.
    pub fn doubt_about(&self, decision: &Decision) -> Option<&Uncertainty> {
        let is_blocked = !self.preflight.blockers.is_empty();
        let is_refused = self.preflight.blockers.iter().any(|blocker| blocker.is_lasting);
        self.preflight.doubts.iter().find(|doubt| match decision {
            Decision::Finished | Decision::Running => false,
            Decision::Fits | Decision::Starts { .. } => {
                !matches!(doubt.about, UncertainAbout::Shortage | UncertainAbout::Never | UncertainAbout::Wait)
            }
            // Claims that are left out can only make a shortage worse.
            Decision::Busy { .. } => {
                !is_blocked
                    && !matches!(doubt.about, UncertainAbout::Fits | UncertainAbout::Never | UncertainAbout::Size)
            }
            Decision::Never { .. } => {
                !is_refused
                    && matches!(
                        doubt.about,
                        UncertainAbout::Shortage | UncertainAbout::Never | UncertainAbout::Everything
                    )
            }
        })
    }

    /// Takes Pods of the job off the cluster, so that their room counts as free while it is tried.
    pub fn lift(&mut self, pods: &[OwnPod<'a>]) -> Lifted<'a> {
        let Planner { ledger, budgets, .. } = &mut *self.planner;
        let mut lifted = Lifted { nodes: Vec::new(), refunds: Vec::new() };
        for own in pods.iter().filter(|own| !own.pod.is_finished()) {
            let node = ledger.seat(own.at, own.pod, None);
            let labels = node.map_or(Node::NULL, |node| ledger.fleet.nodes[node].labels.clone());
            lifted.refunds.extend(budgets.refund(self.workload, &self.accounts, own, &labels));
            lifted.nodes.push((*own, node));
        }
        lifted
    }

    pub fn put_back(&mut self, lifted: Lifted<'a>) {
        for (own, node) in lifted.nodes {
            self.planner.ledger.seat(own.at, own.pod, node);
        }
        self.planner.budgets.charge(&lifted.refunds);
    }

    /// A job that gets no room keeps its old Pods, and its claim on its queues.
    pub fn leave_waiting(&mut self, standing: &Standing, lifted: Lifted<'a>, decision: &Decision) {
        self.put_back(lifted);
        if !matches!(decision, Decision::Busy { .. }) || standing.existing.presence == Presence::Dormant {
            return;
        }
        let missing = standing.existing.missing(&standing.job.roles.iter().map(Role::pods).collect::<Vec<_>>());
        for &(system, queue) in &self.accounts.queues {
            self.planner.budgets.system_mut(system).wait(self.workload, queue, &missing);
        }
        if self.accounts.admitted.is_none() && self.preflight.blockers.is_empty() {
            self.planner.budgets.kueue.leave_at_head(self.workload, &missing);
        }
    }

    pub fn reserve(&mut self, booking: &Booking<'a>) {
        self.planner.budgets.charge(&booking.charges);
        for (&(pod_set, node), grant) in booking.seats.iter().zip(&booking.grants) {
            self.planner.ledger.reserve(self.workload.job, &self.workload.pod_sets[pod_set], node, grant);
        }
    }

    pub fn placement(&self, existing: &ExistingPods, booking: Option<&Booking>) -> Vec<Seat> {
        let nodes = &self.planner.ledger.fleet.nodes;
        let real = existing.kept.iter().filter_map(|own| Some((own.pod_set.role, own.pod.node_name.as_ref()?)));
        let seats = booking.iter().flat_map(|booking| &booking.seats);
        let planned = seats.map(|&(pod_set, node)| (self.workload.pod_sets[pod_set].role, &nodes[node].name));
        let mut counts = BTreeMap::<_, u32>::new();
        real.chain(planned).for_each(|place| *counts.entry(place).or_default() += 1);
        counts.into_iter().map(|((role, node), pods)| Seat { role, node: node.clone(), pods }).collect()
    }
}
