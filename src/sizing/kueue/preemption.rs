//! Kueue's classical preemption: it takes Workloads in a fixed order until the job fits, then spares those that it can.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::Kueue;
use super::applicant::Applicant;
use super::cohorts::Balance;
use super::tickets::{Ticket, TicketState};
use crate::cluster::kueue::VictimPolicy;
use crate::k8s::quantity::Quantity;
use crate::sizing::usage::QuotaKey;

/// The groups of candidates, in the order in which Kueue takes them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CandidateGroup {
    /// The job is within the quota of a subtree that the candidate's queue is not in.
    ByQuota,
    ByPriority,
    OwnQueue,
}

/// The search for the victims of one job. Workloads are positions in `Tickets::all`.
pub struct VictimSearch<'h, 'k, 'a> {
    kueue: &'k Kueue<'a>,
    applicant: &'h Applicant<'h, 'a>,
    usage: &'h [(QuotaKey<'a>, Quantity)],
    short: &'h [QuotaKey<'a>],
    /// The other queues that borrow what is short, each with the lowest cohort that it shares with the job's queue.
    borrowers: BTreeMap<usize, (CandidateGroup, usize)>,
}

impl<'h, 'k, 'a> VictimSearch<'h, 'k, 'a> {
    pub fn new(
        kueue: &'k Kueue<'a>,
        applicant: &'h Applicant<'h, 'a>,
        usage: &'h [(QuotaKey<'a>, Quantity)],
        short: &'h [QuotaKey<'a>],
    ) -> Self {
        let mut search = Self { kueue, applicant, usage, short, borrowers: BTreeMap::new() };
        if applicant.policy.within_cohort != VictimPolicy::Nobody {
            search.find_borrowers();
        }
        search
    }

    fn find_borrowers(&mut self) {
        let (cohorts, balance) = (&self.kueue.cohorts, self.kueue.cohorts.balance(false));
        let (mut remaining, mut group) = (self.usage.to_vec(), CandidateGroup::ByPriority);
        for member in cohorts.lineage(self.applicant.queue) {
            let Some(cohort) = cohorts.members[member].parent else { break };
            if remaining.iter().all(|&(key, amount)| !balance.borrows(member, key, amount)) {
                group = CandidateGroup::ByQuota;
            }
            remaining.iter_mut().for_each(|(key, amount)| *amount = balance.beyond_kept(member, *key, *amount));
            let mut others: Vec<_> = cohorts.members[cohort].children.iter().filter(|&&it| it != member).collect();
            while let Some(&other) = others.pop() {
                if balance.borrows_any(other, self.short) {
                    others.extend(&cohorts.members[other].children);
                    self.borrowers.insert(other, (group, cohort));
                }
            }
        }
    }

    /// The group of a Workload that the policies let the job evict.
    fn group_of(&self, ticket: &Ticket<'a>) -> Option<CandidateGroup> {
        if ticket.state != TicketState::Admitted {
            return None;
        }
        let (policy, place) = (self.applicant.policy, self.applicant.place);
        let (group, victims) = match ticket.queue == self.applicant.queue {
            true => (CandidateGroup::OwnQueue, policy.within_queue),
            false => (self.borrowers.get(&ticket.queue)?.0, policy.within_cohort),
        };
        let is_allowed = match victims {
            VictimPolicy::Nobody => false,
            VictimPolicy::LowerPriority => place.0 < ticket.place.0,
            VictimPolicy::LowerOrNewerEqualPriority => place < ticket.place,
            VictimPolicy::Any => true,
        };
        (is_allowed && ticket.usage.iter().any(|(key, _)| self.short.contains(key))).then_some(group)
    }

    /// The candidates of one queue, in order.
    fn candidates_in(&self, queue: usize, victims: VictimPolicy) -> impl Iterator<Item = usize> {
        let tickets = &self.kueue.tickets;
        let (pool, priority) = (&tickets.admitted_in[queue], self.applicant.priority());
        let end = pool.partition_point(|&at| match victims {
            VictimPolicy::Nobody => false,
            VictimPolicy::LowerPriority => tickets.all[at].priority() < priority,
            VictimPolicy::LowerOrNewerEqualPriority => tickets.all[at].priority() <= priority,
            VictimPolicy::Any => true,
        });
        pool[..end].iter().copied().filter(|&at| self.group_of(&tickets.all[at]).is_some())
    }

    /// The candidates of a group, in order. Its queues are merged only as far as they are read.
    fn candidates(&self, group: CandidateGroup) -> impl Iterator<Item = usize> {
        let (policy, tickets) = (self.applicant.policy, &self.kueue.tickets.all);
        let own = (group == CandidateGroup::OwnQueue).then_some((self.applicant.queue, policy.within_queue));
        let others =
            self.borrowers.iter().filter(|(_, it)| it.0 == group).map(|(&queue, _)| (queue, policy.within_cohort));
        let mut queues: Vec<_> =
            own.into_iter().chain(others).map(|(it, victims)| self.candidates_in(it, victims)).collect();
        let mut next_of = move |queue: usize| {
            queues.get_mut(queue).map(|it| it.next().map(|at| Reverse((tickets[at].turn, at, queue))))
        };
        let mut heads: BinaryHeap<_> = (0..).map_while(&mut next_of).flatten().collect();
        std::iter::from_fn(move || {
            let Reverse((_, at, queue)) = heads.pop()?;
            heads.extend(next_of(queue).flatten());
            Some(at)
        })
    }

    /// The victims, and the usage without them. `has_room` says whether a topology holds the job without them.
    pub fn victims(&self, has_room: &mut dyn FnMut(&[usize]) -> bool) -> Option<(Vec<usize>, Balance<'k, 'a>)> {
        if !self.applicant.policy.may_evict() {
            return None;
        }
        let (queue, balance) = (self.applicant.queue, self.kueue.cohorts.balance(false));
        let has = |group| self.candidates(group).next().is_some();
        let is_forbidden = self.applicant.policy.while_borrowing.is_none();
        let is_under_quota = self.short.iter().all(|&key| balance.used(queue, key) < balance.nominal(queue, key));
        let by_quota = has(CandidateGroup::ByQuota);
        // Kueue makes one try or two, each of which either lets the job borrow or does not.
        let may_borrow: &[bool] =
            if (!by_quota && !has(CandidateGroup::ByPriority)) || (is_forbidden && !is_under_quota) {
                &[true]
            } else if is_forbidden && !by_quota {
                &[false, true]
            } else {
                &[true, false]
            };
        may_borrow.iter().find_map(|&may_borrow| self.pick(may_borrow, has_room))
    }

    fn pick(
        &self,
        may_borrow: bool,
        has_room: &mut dyn FnMut(&[usize]) -> bool,
    ) -> Option<(Vec<usize>, Balance<'k, 'a>)> {
        let (queue, tickets) = (self.applicant.queue, &self.kueue.tickets.all);
        let mut balance = self.kueue.cohorts.balance(false);
        let mut fits = |balance: &Balance<'_, 'a>, victims: &[usize]| {
            let borrows = || self.usage.iter().any(|&(key, amount)| balance.borrows(queue, key, amount));
            (may_borrow || !borrows()) && balance.holds(queue, self.usage) && has_room(victims)
        };
        let groups = [CandidateGroup::ByQuota, CandidateGroup::ByPriority, CandidateGroup::OwnQueue];
        let (mut candidates, mut victims) = (groups.into_iter().flat_map(|group| self.candidates(group)), Vec::new());
        while victims.is_empty() || !fits(&balance, &victims) {
            let victim = candidates.find(|&at| self.is_still_fair(&tickets[at], may_borrow, &balance))?;
            balance.give_back(tickets[victim].queue, &tickets[victim].usage);
            victims.push(victim);
        }
        for at in (0..victims.len() - 1).rev() {
            let spared = victims.remove(at);
            balance.take(tickets[spared].queue, &tickets[spared].usage);
            if !fits(&balance, &victims) {
                balance.give_back(tickets[spared].queue, &tickets[spared].usage);
                victims.insert(at, spared);
            }
        }
        Some((victims, balance))
    }

    /// Another queue loses Workloads only as long as it borrows.
    fn is_still_fair(&self, ticket: &Ticket<'a>, may_borrow: bool, balance: &Balance<'_, 'a>) -> bool {
        let Some(&(group, cohort)) = self.borrowers.get(&ticket.queue) else { return true };
        let is_low = |most| ticket.priority() <= most && ticket.priority() < self.applicant.priority();
        let mut below = self.kueue.cohorts.lineage(ticket.queue).take_while(|&member| member != cohort);
        (!may_borrow || group == CandidateGroup::ByQuota || self.applicant.policy.while_borrowing.is_some_and(is_low))
            && below.all(|member| balance.borrows_any(member, self.short))
    }

    /// Whether only its uid puts this victim before a Workload that stays.
    pub fn is_tied(&self, victim: usize, victims: &[usize]) -> bool {
        let tickets = &self.kueue.tickets.all;
        let Some(group) = self.group_of(&tickets[victim]) else { return false };
        let ranks = self.candidates(group).filter(|at| !victims.contains(at)).map(|at| tickets[at].eviction_rank());
        let own = tickets[victim].eviction_rank();
        ranks.take_while(|rank| *rank <= own).any(|rank| rank == own)
    }
}
