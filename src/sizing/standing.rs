//! Where a job stands once a sync has pruned what it replaces: what it keeps, and since when it waits.

use std::borrow::Cow;
use std::collections::HashSet;

use jiff::Timestamp;

use super::Presence;
use super::budget::System;
use super::existing_pods::ExistingPods;
use super::kueue::TicketState;
use super::limit::Excess;
use super::own_pods::OwnPod;
use super::planner::Planner;
use super::workload::Workload;
use crate::cluster::KueueWorkload;
use crate::config::Emit;
use crate::job::{Job, Role, split_revision};
use crate::kinds;
use crate::yaml::Node;

pub struct Standing<'a> {
    /// The job, with its counts resolved.
    pub job: Cow<'a, Job>,
    pub existing: ExistingPods<'a>,
    /// The Workload by which it holds quota for all its Pods.
    pub admitted: Option<usize>,
    /// Since when it has waited, unchanged. A job that is new or restarts goes to the back.
    pub since: Option<Timestamp>,
    /// The quota that refuses a new revision while the old one is still there.
    pub beside_old: Option<Box<Excess>>,
}

impl<'a> Standing<'a> {
    /// Frees the Pods and the Workloads that the sync takes from the job.
    pub fn after_sync(
        workload: &'a Workload<'a>,
        own: &[OwnPod<'a>],
        size: Option<u32>,
        planner: &mut Planner<'a>,
    ) -> Self {
        let job = size.map_or(Cow::Borrowed(workload.job), |size| Cow::Owned(workload.job.resized(size)));
        let (tickets, known) = (&planner.budgets.kueue.tickets, &planner.settings.accelerators);
        let own_tickets = tickets.of_job(&job, own.iter().map(|own| own.at));
        let is_whole = job.facts().groups.is_none() && !job.root().annotations()["kueue.x-k8s.io/elastic-job"].exists();
        let mut existing = ExistingPods::of(&job, own, false, known);
        let staying = existing.kept.iter().chain(&existing.unsettled);
        let with_pods: HashSet<_> = staying.filter_map(|own| tickets.of_pod(own.at)).collect();
        let is_resized = |&at: &usize| is_whole && has_other_counts(tickets.all[at].workload, &job);
        let is_replaced = existing.presence == Presence::Outdated && !with_pods.is_empty();
        let is_requeued = is_replaced || with_pods.iter().any(is_resized);
        if is_requeued {
            existing = ExistingPods::of(&job, own, true, known);
        }
        if existing.presence != Presence::Dormant && has_finished(&job, planner) {
            existing.presence = Presence::Finished;
        }
        let stays = |at: &usize| {
            let ticket = &tickets.all[*at];
            let revision = split_revision(ticket.workload.job_name()).filter(|(name, _)| *name == job.name);
            let is_current = match ticket.pods.is_empty() {
                true => !is_resized(at) && revision.is_none_or(|(_, revision)| job.revision() == revision),
                false => with_pods.contains(at) && !is_requeued,
            };
            is_current && !matches!(existing.presence, Presence::Dormant | Presence::Finished)
        };
        let (current, outdated): (Vec<_>, Vec<_>) = own_tickets.into_iter().partition(stays);
        let admitted = current.iter().copied().find(|&at| is_whole && tickets.all[at].state == TicketState::Admitted);
        let queued = current.iter().map(|&at| tickets.all[at].place.1).min();
        let unbound = existing.unsettled.iter().filter(|own| own.pod.node_name.is_none());
        let since = queued.or(unbound.map(|own| own.pod.created.unwrap_or(Timestamp::MIN)).min());
        if let Some(queued) = queued {
            planner.budgets.kueue.keep_place(workload, queued);
        }

        let mut beside_old = None;
        if existing.presence == Presence::Outdated && own.iter().any(|own| own.revision().is_some()) {
            let missing = existing.missing(&job.roles.iter().map(Role::pods).collect::<Vec<_>>());
            let accounts = planner.budgets.accounts(workload);
            beside_old = planner.budgets.price(&accounts, &missing, false).err();
        }
        planner.prune(workload, &existing.pruned, &outdated);
        Self { job, existing, admitted, since, beside_old }
    }

    /// Whether it holds room that no other job of the plan may have.
    pub fn has_started(&self) -> bool {
        self.admitted.is_some() || self.existing.kept.iter().chain(&self.existing.unsettled).any(OwnPod::is_bound)
    }

    /// Whether it asks for no room.
    pub fn is_settled(&self) -> bool {
        let has_all = self.job.roles.iter().map(Role::pods).eq(self.existing.settled.iter().copied());
        match self.existing.presence {
            Presence::Finished => true,
            Presence::Running => self.existing.is_ending || has_all,
            _ => false,
        }
    }
}

/// Whether the job object that the sync applies is on the cluster and has ended. Its Pods may be gone by now.
fn has_finished(job: &Job, planner: &Planner) -> bool {
    let mut namesakes = planner.job_objects(job).peekable();
    if job.emit == Some(Emit::Pods) || namesakes.peek().is_none() {
        return false;
    }
    let name = if job.emit == Some(Emit::Jobs) { job.delivered_name() } else { job.name.clone() };
    let progress = |object: &Node| {
        let (_, stored) = kinds::stored().find(|(kind, _)| kind.id == job.kind.id)?;
        (stored.progress)(object)
    };
    namesakes.filter(|object| object.name() == name).filter_map(progress).any(|progress| progress.state.is_finished())
}

/// Kueue answers a new count with a new Workload. Only pod sets that are the job's roles can be compared.
fn has_other_counts(workload: KueueWorkload, job: &Job) -> bool {
    let mut written: Vec<_> = job.roles.iter().map(|role| i64::from(role.pods())).filter(|&pods| pods > 0).collect();
    let mut held: Vec<_> =
        workload.pod_sets().iter().filter_map(|it| it["count"].as_int()).filter(|&it| it > 0).collect();
    written.sort_unstable();
    held.sort_unstable();
    written.len() == held.len() && written != held
}

impl<'a> Planner<'a> {
    /// Takes Pods and Workloads of a job of the repo off the cluster for good.
    pub fn prune(&mut self, workload: &'a Workload<'a>, pods: &[OwnPod<'a>], tickets: &[usize]) {
        if pods.is_empty() && tickets.is_empty() {
            return;
        }
        let accounts = self.budgets.accounts(workload);
        for own in pods.iter().filter(|own| !own.pod.is_finished()) {
            self.owners.remove(&own.at);
            let node = self.vacate(own.at);
            // An eviction may have taken the Pod already.
            if node.is_some()
                || !own.is_bound()
                || own.pod.node_name.as_ref().is_some_and(|it| self.ledger.fleet.position(it).is_none())
            {
                let labels = node.map_or(Node::NULL, |node| self.ledger.fleet.nodes[node].labels.clone());
                self.budgets.refund(workload, &accounts, own, &labels);
            }
        }
        let kueue = &mut self.budgets.kueue;
        let mut freed: Vec<_> = tickets.iter().map(|&at| kueue.tickets.all[at].queue).collect();
        if pods.iter().any(OwnPod::is_bound) {
            freed
                .extend(accounts.queues.iter().filter(|(system, _)| *system == System::Kueue).map(|&(_, queue)| queue));
        }
        for &ticket in tickets {
            kueue.set_state(ticket, TicketState::Out);
        }
        freed.into_iter().for_each(|queue| kueue.wake(queue));
    }
}
