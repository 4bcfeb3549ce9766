//! One job's turn at the ledger: its size, its verdict, and the room that it takes.

use std::collections::{BTreeMap, BTreeSet};

use super::attempt::{Booking, FitAttempt, Scenario};
use super::budget::{Accounts, BudgetCharge};
use super::contention::Preemption;
use super::existing_pods::ExistingPods;
use super::gang_size::{self, Parts};
use super::kueue::TicketState;
use super::limit::{Blocker, Limit};
use super::own_pods::OwnPod;
use super::planner::Planner;
use super::preflight::{Preflight, UncertainAbout, Uncertainty};
use super::search::{self, Fitted};
use super::standing::Standing;
use super::verdict::{self, Decision, Judgement};
use super::victims::Victim;
use super::workload::Workload;
use super::{Fit, Outcome, Presence, Seat, SizeOrigin, ideal};
use crate::base::diagnostic::Findings;
use crate::job::{AutoSize, Role};
use crate::yaml::Node;

pub struct JobPlanner<'a> {
    pub workload: &'a Workload<'a>,
    pub own: &'a [OwnPod<'a>],
    /// The size that a lock or its running Pods pin it to.
    pub size: Option<u32>,
    pub origin: SizeOrigin,
    /// A job that is fitted afresh has none until it has a size.
    pub standing: Option<Standing<'a>>,
}

/// One job's access to the ledger and the budgets, with what it has found out so far.
pub struct JobLedger<'t, 'a> {
    pub workload: &'a Workload<'a>,
    pub planner: &'t mut Planner<'a>,
    pub accounts: Accounts<'a>,
    pub preflight: Preflight,
    pub evicts: Vec<Victim>,
}

/// Pods that were taken off their nodes and out of the budgets, with what would put them back.
struct Lifted<'a> {
    nodes: Vec<(OwnPod<'a>, Option<usize>)>,
    refunds: Vec<BudgetCharge<'a>>,
}

/// The room for the whole job, or what stops it and the largest part that has room.
pub type Attempted<'a> = Result<Booking<'a>, (Limit, Option<(u32, Box<Booking<'a>>)>)>;

impl<'a> JobPlanner<'a> {
    pub fn has_started(&self) -> bool {
        self.standing.as_ref().is_some_and(Standing::has_started)
    }

    /// The job's ClusterQueue, and how far it would have to borrow now.
    pub fn queue_and_loan(&self, planner: &Planner<'a>) -> Option<(usize, usize)> {
        let kueue = &planner.budgets.kueue;
        let applicant = kueue.applicant(self.workload)?;
        let counts: Vec<_> = self.standing.as_ref()?.job.roles.iter().map(Role::pods).collect();
        Some((applicant.queue, kueue.loan(&applicant, &counts)))
    }

    pub fn take(mut self, planner: &mut Planner<'a>, findings: &mut Findings) -> Outcome {
        let (workload, first_ahead) = (self.workload, planner.started_ahead.len());
        let mut ledger = JobLedger::new(workload, self.own, planner);
        let open = if self.size.is_none() { workload.job.auto_size.as_ref() } else { None };
        let mut fitted = open.map(|auto| ledger.fresh_size(auto, self.own));
        let size = self.size.or(fitted.as_ref().map(|fitted| fitted.size));
        let standing =
            self.standing.take().unwrap_or_else(|| Standing::after_sync(workload, self.own, size, ledger.planner));
        let (job, existing) = (&*standing.job, &standing.existing);
        let is_awake = existing.presence != Presence::Dormant;

        let booked = fitted.as_mut().and_then(|fitted| fitted.booking.take());
        if booked.is_none() && is_awake && !standing.is_settled() {
            ledger.let_rivals_ahead(Some(&standing));
        }
        let lifted = ledger.lift(&existing.unsettled);
        let (decision, booking) = match booked {
            Some(booking) => (Decision::Fits, Some(booking)),
            // A job that was just sized must fit whole. Any other may start with only its gang minimum.
            None => ledger.judge(&standing, self.origin != SizeOrigin::Fitted),
        };
        let booking = if is_awake { booking } else { None };
        match &booking {
            Some(booking) => {
                ledger.reserve(booking);
                ledger.check_sidecars(booking);
                if self.own.is_empty() && !ledger.planner.has_job_object(job) {
                    ledger.check_object_quotas(job);
                }
            }
            None => ledger.leave_waiting(&standing, lifted, &decision),
        }

        let placement = ledger.placement(existing, booking.as_ref());
        let judgement = Judgement {
            job,
            decision: &decision,
            settled: existing.settled.iter().sum(),
            nodes: placement.iter().map(|seat| &seat.node).collect::<BTreeSet<_>>().len(),
            flavors: booking.iter().flat_map(|booking| booking.flavors.iter().copied()).collect(),
            evicts: &ledger.evicts,
            ahead: &ledger.planner.started_ahead[first_ahead..],
        };
        let needs_room = matches!(decision, Decision::Fits | Decision::Starts { .. });
        let doubt = ledger.doubt_about(&decision);
        let (fit, reason) = match (doubt, open, &fitted) {
            (Some(doubt), ..) => (Fit::Unknown, doubt.reason.clone()),
            (_, Some(auto), Some(fitted)) if needs_room && ledger.evicts.is_empty() => {
                (Fit::Fits, verdict::of_size(auto, fitted))
            }
            _ if needs_room && !is_awake => (Fit::Fits, "there is room for it".into()),
            _ => (judgement.fit(), judgement.reason()),
        };
        let may_spare = fit == Fit::Unknown || job.root()["spec"]["schedule"].exists();
        if is_awake {
            match (doubt, open.zip(size)) {
                (Some(doubt), Some((auto, size))) => verdict::report_doubt(auto, size, doubt, findings),
                (Some(_), None) => {}
                (None, _) => judgement.report(self.is_committed(), findings),
            }
            judgement.report_evictions(may_spare, findings);
            if needs_room && let Some(excess) = &standing.beside_old {
                verdict::report_blocked_replacement(job, excess, findings);
            }
        }
        Outcome {
            size,
            origin: self.origin,
            fit,
            reason,
            presence: existing.presence,
            placement,
            depends_on_order: booking.is_some_and(|booking| booking.depends_on_order),
            claimed: Vec::new(),
            evicts: ledger.evicts,
            may_spare,
            is_evicted: false,
        }
    }

    fn is_committed(&self) -> bool {
        matches!(self.origin, SizeOrigin::Lock | SizeOrigin::Running)
            || self.own.iter().any(|own| own.is_bound() && !own.pod.terminating)
    }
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

    /// The size that fits, with no eviction, once all the job's own Pods are gone.
    fn fresh_size(&mut self, auto: &AutoSize, own: &[OwnPod<'a>]) -> Fitted<'a> {
        let is_blind = self.preflight.doubts.iter().any(|doubt| doubt.about == UncertainAbout::Size);
        if is_blind || self.preflight.blockers.iter().any(|blocker| blocker.is_lasting) {
            return Fitted { size: auto.smallest(), next: None, booking: None };
        }
        self.let_rivals_ahead(None);
        let (lifted, none) = (self.lift(own), vec![0; self.workload.job.roles.len()]);
        let tickets = self.planner.tickets_of(self.workload.job, own);
        let states: Vec<_> =
            tickets.iter().map(|&at| self.planner.budgets.kueue.set_state(at, TicketState::Out)).collect();
        // Kueue may evict for a job that would fit in another flavor without that.
        let may_evict = self.workload.cluster_queue().is_some_and(|queue| queue.policy().may_evict());
        let books = own.is_empty() && tickets.is_empty() && self.preflight.blockers.is_empty() && !may_evict;
        let fitted = self.attempting(&none, |attempt| search::largest_size(attempt, auto, books));
        for (ticket, state) in tickets.into_iter().zip(states) {
            self.planner.budgets.kueue.set_state(ticket, state);
        }
        self.put_back(lifted);
        fitted
    }

    pub fn judge(&mut self, standing: &Standing<'a>, may_start_in_part: bool) -> (Decision, Option<Booking<'a>>) {
        let (workload, job, existing) = (self.workload, &*standing.job, &standing.existing);
        match existing.presence {
            Presence::Finished => return (Decision::Finished, None),
            _ if standing.is_settled() => return (Decision::Running, Some(Booking::default())),
            _ => {}
        }
        let parts = Parts::of(job, workload, &self.planner.settings.accelerators, &existing.settled);
        let fewer = if may_start_in_part { parts.fewer() } else { Vec::new() };
        let attempted = match self.preflight.blockers.first() {
            Some(blocker) => Err((blocker.clone().into(), None)),
            None => self.contend(standing, &parts, &fewer),
        };
        match attempted {
            Ok(booking) => (Decision::Fits, Some(booking)),
            Err((limit, Some((pods, booking)))) => match ideal::homeless_role(workload, self.planner) {
                Some(never) => (never, None),
                None => (Decision::Starts { pods, limit }, Some(*booking)),
            },
            Err((Limit::Blocked(blocker), None)) if blocker.is_lasting => {
                (Decision::Never { pods: parts.least, limit: Limit::Blocked(blocker) }, None)
            }
            Err((limit, None)) => {
                let Planner { budgets, ledger, .. } = &*self.planner;
                let mut queues = self.accounts.queues.iter();
                if let Some(reason) =
                    queues.find_map(|&(it, at)| budgets.system(it).may_make_room(workload, at, &limit, ledger))
                {
                    self.preflight.doubt(UncertainAbout::Wait, reason);
                }
                (ideal::busy_or_never(job, workload, &self.accounts, limit, self.planner), None)
            }
        }
    }

    /// Asks the job's queue for quota and then the nodes for room, and evicts as Kueue and the scheduler would.
    fn contend(&mut self, standing: &Standing<'a>, parts: &Parts, fewer: &[u32]) -> Attempted<'a> {
        let (job, settled) = (&*standing.job, &standing.existing.settled);
        let may_evict = standing.existing.presence != Presence::Dormant;
        let granted =
            if may_evict { self.ask_kueue(standing, parts, fewer).map_err(|it| (it.into(), None))? } else { None };
        let counts = granted.as_ref().unwrap_or(&parts.all);
        let fewer = &fewer[..fewer.partition_point(|&pods| pods < gang_size::sum(counts))];
        let attempt = |ledger: &mut Self| {
            ledger.attempting(settled, |attempt| {
                attempt.consider(|| job.clone());
                attempt.book(counts).map_err(|limit| {
                    let most = search::last_that(fewer, |&pods| attempt.fits(&parts.counts(pods)));
                    (limit, most.and_then(|&pods| Some((pods, Box::new(attempt.book(&parts.counts(pods)).ok()?)))))
                })
            })
        };
        let attempted = match attempt(self) {
            Err((limit @ Limit::Nodes(_), part)) if may_evict => match self.preempt_pods(settled, counts) {
                Preemption::None => Err((limit, part)),
                Preemption::MakesRoom => attempt(self),
                Preemption::InVain => Err((limit, None)),
            },
            attempted => attempted,
        };
        match attempted {
            Ok(booking) if *counts != parts.all => {
                let limit = Blocker::passing(0, "Kueue has quota for no more".into(), "let it run with fewer Pods");
                Err((limit.into(), Some((gang_size::sum(counts), Box::new(booking)))))
            }
            attempted => attempted,
        }
    }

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

    fn lift(&mut self, pods: &[OwnPod<'a>]) -> Lifted<'a> {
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

    fn put_back(&mut self, lifted: Lifted<'a>) {
        for (own, node) in lifted.nodes {
            self.planner.ledger.seat(own.at, own.pod, node);
        }
        self.planner.budgets.charge(&lifted.refunds);
    }

    fn leave_waiting(&mut self, standing: &Standing, lifted: Lifted<'a>, decision: &Decision) {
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

    fn reserve(&mut self, booking: &Booking<'a>) {
        self.planner.budgets.charge(&booking.charges);
        for (&(pod_set, node), grant) in booking.seats.iter().zip(&booking.grants) {
            self.planner.ledger.reserve(self.workload.job, &self.workload.pod_sets[pod_set], node, grant);
        }
    }

    fn placement(&self, existing: &ExistingPods, booking: Option<&Booking>) -> Vec<Seat> {
        let nodes = &self.planner.ledger.fleet.nodes;
        let real = existing.kept.iter().filter_map(|own| Some((own.pod_set.role, own.pod.node_name.as_ref()?)));
        let seats = booking.iter().flat_map(|booking| &booking.seats);
        let planned = seats.map(|&(pod_set, node)| (self.workload.pod_sets[pod_set].role, &nodes[node].name));
        let mut counts = BTreeMap::<_, u32>::new();
        real.chain(planned).for_each(|place| *counts.entry(place).or_default() += 1);
        counts.into_iter().map(|((role, node), pods)| Seat { role, node: node.clone(), pods }).collect()
    }
}
