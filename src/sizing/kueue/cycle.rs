//! Kueue's scheduling cycle: it tries the head of each queue, those that borrow least first, then by priority and age.

use std::rc::Rc;

use super::Kueue;
use super::applicant::Applicant;
use super::assignment::FlavorAssignment;
use super::preemption::VictimSearch;
use super::tickets::TicketState;
use crate::base::limits::REPLICAS_PER_JOB;
use crate::cluster::QueuePosition;
use crate::cluster::kueue::{KueueRefusal, Route, VictimPolicy};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::sizing::bisect::last_that;
use crate::sizing::flavors::QueueRequest;
use crate::sizing::usage::Usage;
use crate::yaml::Node;

/// How many refused shapes of a queue are remembered.
const RECENT: usize = 32;

/// How far a head must borrow, and its place. The least goes first.
pub type Precedence = (usize, QueuePosition);

/// Says whether the topologies of an assignment hold these counts, once these Workloads are gone.
pub type HasRoom<'h, 'r, 'a> = &'h mut dyn FnMut(&FlavorAssignment<'r, 'a>, &[u32], &[usize]) -> bool;

/// The terms on which Kueue would admit a job.
pub struct Nomination<'r, 'a> {
    pub counts: Vec<u32>,
    pub assignment: FlavorAssignment<'r, 'a>,
    /// Positions in `Tickets::all`, each with whether a tie decides it.
    pub victims: Vec<(usize, bool)>,
}

/// The head of a `StrictFIFO` queue that cannot start. Kueue keeps quota for it from the heads that come after it.
pub struct Stall<'a> {
    pub queue: usize,
    pub precedence: Precedence,
    pub name: String,
    pub kept: Usage<'a>,
}

/// A waiting Workload that gets quota.
pub struct Start<'a> {
    pub ticket: usize,
    pub victims: Vec<(usize, bool)>,
    pub usage: Usage<'a>,
    /// The count of each pod set, and its Pod spec with what its flavors add.
    pub pods: Vec<(u32, Node)>,
    pub has_topology: bool,
    precedence: Precedence,
}

impl<'a> Kueue<'a> {
    /// The error is the assignment of a job that could fit, and has nobody to evict.
    pub fn nominate<'r>(
        &self,
        applicant: &Applicant<'r, 'a>,
        counts: &[u32],
        has_room: HasRoom<'_, 'r, 'a>,
    ) -> Result<Nomination<'r, 'a>, Option<FlavorAssignment<'r, 'a>>> {
        let mut assignment =
            applicant.assign(&self.cohorts.balance(false), Some(self), counts, &[]).map_err(|_| None)?;
        let has_topology = assignment.has_topology();
        if assignment.short.is_empty() && (!has_topology || has_room(&assignment, counts, &[])) {
            return Ok(Nomination { counts: counts.into(), assignment, victims: Vec::new() });
        }
        // Whoever uses a flavor may be in the way in its topology.
        let placed = assignment.flavors.iter().filter(|(_, flavor)| !flavor.levels.is_empty());
        let placed: Vec<_> = placed.map(|(_, flavor)| flavor.name()).collect();
        assignment.short.extend(assignment.usage.iter().map(|(key, _)| *key).filter(|key| placed.contains(&key.0)));
        let search = VictimSearch::new(self, applicant, &assignment.usage, &assignment.short);
        let found = search.victims(&mut |victims| !has_topology || has_room(&assignment, counts, victims));
        let victims = found.map(|(all, _)| all.iter().map(|&victim| (victim, search.is_tied(victim, &all))).collect());
        match victims {
            Some(victims) => Ok(Nomination { counts: counts.into(), assignment, victims }),
            None => Err(Some(assignment)),
        }
    }

    /// Kueue admits the whole job if it can, and else the largest of the `fewer` that it can.
    pub fn nominate_in_part<'r>(
        &self,
        applicant: &Applicant<'r, 'a>,
        counts: &[u32],
        (fewer, part): (&[u32], &dyn Fn(u32) -> Vec<u32>),
        has_room: HasRoom<'_, 'r, 'a>,
    ) -> Result<Nomination<'r, 'a>, Option<FlavorAssignment<'r, 'a>>> {
        self.nominate(applicant, counts, has_room).or_else(|whole| {
            let most = last_that(fewer, |&pods| self.nominate(applicant, &part(pods), has_room).is_ok());
            most.and_then(|&pods| self.nominate(applicant, &part(pods), has_room).ok()).ok_or(whole)
        })
    }

    /// How far up the tree of cohorts a job would have to borrow.
    pub fn loan(&self, applicant: &Applicant<'_, 'a>, counts: &[u32]) -> usize {
        if self.cohorts.members[applicant.queue].parent.is_none() {
            return 0;
        }
        applicant.assign(&self.cohorts.balance(false), Some(self), counts, &[]).map_or(0, |assignment| assignment.loan)
    }

    /// The stalled head before this one that leaves it too little, or that heads its own queue.
    pub fn stalled_by(
        &self,
        queue: usize,
        precedence: Precedence,
        usage: &Usage<'a>,
        victims: &[(usize, bool)],
    ) -> Option<&Stall<'a>> {
        let root = self.cohorts.members[queue].root;
        let stalls = || self.stalls.iter().chain(&self.planned_stalls);
        if let Some(head) = stalls().find(|stall| stall.queue == queue && stall.precedence.1 <= precedence.1) {
            return Some(head);
        }
        let mut balance = self.cohorts.balance(false);
        for ticket in victims.iter().map(|&(victim, _)| &self.tickets.all[victim]) {
            balance.give_back(ticket.queue, &ticket.usage);
        }
        let is_before = |it: &&Stall| it.precedence <= precedence && self.cohorts.members[it.queue].root == root;
        stalls().filter(is_before).filter(|stall| !stall.kept.is_empty()).find(|stall| {
            balance.take(stall.queue, &stall.kept);
            !balance.holds(queue, usage)
        })
    }

    /// What Kueue keeps for a head that waits with this assignment.
    pub fn stall(
        &self,
        applicant: &Applicant<'_, 'a>,
        name: String,
        assignment: Option<FlavorAssignment<'_, 'a>>,
    ) -> Stall<'a> {
        let (queue, balance) = (applicant.queue, self.cohorts.balance(false));
        let FlavorAssignment { usage: mut kept, loan, .. } = assignment.unwrap_or_default();
        if applicant.policy.within_cohort == VictimPolicy::Any {
            kept.clear();
        }
        for (key, amount) in &mut kept {
            let own = balance.nominal(queue, *key) - balance.used(queue, *key);
            let most = if loan > 0 { balance.below_limit(queue, *key) } else { Some(own) };
            *amount = most.map_or(*amount, |most| most.min(*amount)).max(Quantity::ZERO);
        }
        Stall { queue, precedence: (loan, applicant.place), name, kept }
    }

    /// The next waiting Workload to get quota before a job of this queue and precedence, or at all.
    /// It notes the stalled heads on the way.
    pub fn next_start(&mut self, job: Option<(usize, Precedence)>) -> Option<Start<'a>> {
        let root = job.map(|(queue, _)| self.cohorts.members[queue].root);
        // Under fair sharing the order is not known, so a job fits only if it does after all the others.
        let job = job.filter(|&(queue, _)| !self.shares_fairly(queue));
        let is_related = |&queue: &usize| root.is_none_or(|root| self.cohorts.members[queue].root == root);
        let queues: Vec<_> = self.tickets.waiting.keys().copied().filter(is_related).collect();
        let mut starts = Vec::new();
        self.stalls.clear();
        for queue in queues {
            let last = job.filter(|&(own, (loan, _))| own == queue || loan == 0).map(|(_, (_, place))| place);
            starts.extend(self.head(queue, last).map(|start| (queue, start)));
        }
        self.stalls.sort_by_key(|stall| stall.precedence);
        starts.retain(|(queue, start)| {
            job.is_none_or(|(own, precedence)| own == *queue || start.precedence <= precedence)
                && self.stalled_by(*queue, start.precedence, &start.usage, &start.victims).is_none()
        });
        starts.into_iter().map(|(_, start)| start).min_by_key(|start| start.precedence)
    }

    /// Gives a Workload its quota. One with a topology starts only if that has room, which may not be known.
    pub fn start(&mut self, ticket: usize, usage: Usage<'a>, may_lack_room: bool) {
        let queue = self.tickets.all[ticket].queue;
        if may_lack_room || self.shares_fairly(queue) {
            self.families[self.cohorts.members[queue].root].guessed_start = Some(ticket);
        }
        self.tickets.all[ticket].usage = usage;
        self.set_state(ticket, TicketState::Started);
    }

    /// The first Workload of a queue that can start, among those whose place is no later than `last`.
    fn head(&mut self, queue: usize, last: Option<QueuePosition>) -> Option<Start<'a>> {
        let (holder, policy) = self.cohorts.members[queue].queue?;
        let has_changed = self.families[self.cohorts.members[queue].root].has_changed;
        if holder.is_on_hold() || self.cohorts.has_cycle(queue) {
            return None;
        }
        // Workloads of one shape and priority get one answer.
        let mut refused = Vec::new();
        loop {
            let list = self.tickets.waiting.get(&queue)?;
            let at = *list.tickets.get(list.next)?;
            let ticket = &self.tickets.all[at];
            if last.is_some_and(|last| ticket.place > last) {
                break;
            }
            let may_start = ticket.is_fresh || has_changed;
            let may_evict = ticket.is_fresh || list.next >= list.without_victims || policy.is_strict;
            let sort = (ticket.shape, ticket.priority(), may_evict);
            if ticket.state == TicketState::Waiting
                && (policy.is_strict || may_start && !refused.iter().rev().take(RECENT).any(|it| *it == sort))
            {
                match self.try_waiting(at, may_evict) {
                    Some(Ok(start)) if may_start => return Some(start),
                    Some(Ok(start)) => {
                        let name = self.tickets.all[at].name();
                        self.stalls.push(Stall { queue, precedence: start.precedence, name, kept: Vec::new() });
                        break;
                    }
                    Some(Err(stall)) if policy.is_strict => {
                        self.stalls.push(stall);
                        break;
                    }
                    Some(Err(_)) => refused.push(sort),
                    None => {}
                }
            }
            self.tickets.all[at].is_fresh = false;
            self.tickets.waiting.get_mut(&queue)?.next += 1;
        }
        None
    }

    /// `None` if the Workload is not in line at all.
    fn try_waiting(&mut self, at: usize, may_evict: bool) -> Option<Result<Start<'a>, Stall<'a>>> {
        let (ticket, inventory) = (&self.tickets.all[at], self.inventory);
        let (workload, queue, place) = (ticket.workload, ticket.queue, ticket.place);
        let ((holder, policy), pod_sets) = (self.cohorts.members[queue].queue?, workload.pod_sets());
        let read = || pod_sets.iter().map(|pod_set| QueueRequest::of_pod_set(pod_set, holder, inventory)).collect();
        let requests: Rc<[_]> = self.shapes.entry((queue, ticket.shape)).or_insert_with(read).clone();
        let applicant = Applicant { queue, holder, policy, place, roles: requests.iter().enumerate().collect() };

        let counts: Vec<_> = pod_sets.iter().map(|pod_set| workload.count(pod_set)).collect();
        // Kueue lets one pod set of a Workload have a `minCount`.
        let least =
            pod_sets.iter().enumerate().find_map(|(at, it)| Some((at, u32::try_from(it["minCount"].as_int()?).ok()?)));
        let fewer: Vec<_> = least.into_iter().flat_map(|(at, least)| least..counts[at].min(REPLICAS_PER_JOB)).collect();
        let part = |pods| {
            (0..counts.len()).map(|at| if least.is_some_and(|it| it.0 == at) { pods } else { counts[at] }).collect()
        };
        let smallest = fewer.first().map_or_else(|| counts.clone(), |&pods| part(pods));
        if !may_evict && applicant.assign(&self.cohorts.balance(false), None, &smallest, &[]).is_err() {
            return Some(Err(self.stall(&applicant, String::new(), None)));
        }

        let mut asked = Resources::default();
        requests.iter().for_each(|request| asked.raise_to(&request.requests));
        let route = Route::named(Some(workload.local_queue()), workload.namespace(), inventory)?;
        for refusal in route.refusals(workload.namespace(), &asked, inventory, &self.settings.accelerators) {
            match refusal {
                KueueRefusal::Uncovered { is_certain: false, .. } => {}
                KueueRefusal::Uncovered { .. } => return Some(Err(self.stall(&applicant, ticket.name(), None))),
                _ => return None,
            }
        }

        Some(match self.nominate_in_part(&applicant, &counts, (&fewer, &part), &mut |_, _, _| true) {
            Ok(Nomination { counts, assignment, victims }) => {
                let spec = |(role, pod_set): (usize, &Node)| {
                    let mut spec = pod_set["template"]["spec"].clone();
                    for (_, flavor) in assignment.flavors.iter().filter(|(own, _)| *own == role) {
                        spec["nodeSelector"].merge(&flavor.node_labels);
                        spec["tolerations"].extend(flavor.tolerations.items());
                    }
                    (counts[role], spec)
                };
                Ok(Start {
                    ticket: at,
                    victims,
                    pods: pod_sets.iter().enumerate().map(spec).collect(),
                    has_topology: assignment.has_topology(),
                    precedence: (assignment.loan, place),
                    usage: assignment.usage,
                })
            }
            Err(assignment) => Err(self.stall(&applicant, ticket.name(), assignment)),
        })
    }
}
