//! One job's turn at the ledger: its size, its verdict, and the room that it takes.

use std::collections::BTreeSet;

use super::attempt::Booking;
use super::bisect::last_that;
use super::contention::Preemption;
use super::gang_size::{self, Parts};
use super::job_ledger::JobLedger;
use super::kueue::TicketState;
use super::limit::{Blocker, Limit};
use super::own_pods::OwnPod;
use super::planner::Planner;
use super::preflight::UncertainAbout;
use super::search::{self, Fitted};
use super::standing::Standing;
use super::verdict::{self, Decision, Judgement};
use super::workload::Workload;
use super::{Fit, Outcome, Presence, SizeOrigin, ideal};
use crate::base::diagnostic::Findings;
use crate::job::{AutoSize, Role};

pub struct JobPlanner<'a> {
    pub workload: &'a Workload<'a>,
    pub own: &'a [OwnPod<'a>],
    /// The size that a lock or its running Pods pin it to.
    pub size: Option<u32>,
    pub origin: SizeOrigin,
    /// A job that is fitted afresh has none until it has a size.
    pub standing: Option<Standing<'a>>,
}

/// The room for the whole job, or what stops it and the largest part that has room.
type Attempted<'a> = Result<Booking<'a>, (Limit, Option<(u32, Box<Booking<'a>>)>)>;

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

impl<'a> JobLedger<'_, 'a> {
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

    /// Decides on the job at its size, and finds the room for it or for the part of it that can start.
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
                    let most = last_that(fewer, |&pods| attempt.fits(&parts.counts(pods)));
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
}
