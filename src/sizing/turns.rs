//! The order in which the jobs get room: those that run, then those that wait, then those that are sized afresh.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::Timestamp;
use rayon::prelude::*;

use super::job_planner::JobPlanner;
use super::kueue::TicketState;
use super::own_pods::{self, OwnPod};
use super::planner::{Planner, with_cluster};
use super::standing::Standing;
use super::{Aftermath, Candidate, Fit, Outcome, Pin, Presence, SizeOrigin, Sizing, supply};
use crate::cluster::{Inventory, Snapshot};
use crate::config::Settings;
use crate::job::{Job, KUEUE_PRIORITY_LABEL};

pub fn plan(
    candidates: &[Candidate],
    removed: &[&Job],
    cluster: (&Snapshot, &Inventory),
    settings: &Settings,
) -> Sizing {
    let jobs: Vec<_> = candidates.iter().map(|candidate| candidate.job).chain(removed.iter().copied()).collect();
    let pins: Vec<_> = candidates.iter().map(|candidate| candidate.pin).collect();
    with_cluster(&jobs, cluster, settings, |planner, owned| take_turns(&pins, owned, planner))
}

fn take_turns<'a>(pins: &[Pin], owned: &'a [Vec<OwnPod<'a>>], planner: &mut Planner<'a>) -> Sizing {
    let (mut outcomes, mut diagnostics) = (Vec::new(), Vec::new());
    let mut take = |(at, turn): (usize, JobPlanner<'a>), planner: &mut Planner<'a>| {
        let job = turn.workload.job;
        let mut findings = job.document.findings();
        let outcome = turn.take(planner, &mut findings);
        for victim in if outcome.may_spare { &outcome.evicts[..] } else { &[] } {
            let workloads = planner.workloads;
            planner.evicted.retain(|&owner, _| !victim.is(workloads[owner].job));
        }
        outcomes.push((at, outcome));
        diagnostics.extend(job.document.conclude(findings).into_iter().map(|found| (at, found)));
    };
    let (mut turns, mut borrowers, mut deferred) =
        (turns(pins, owned, planner).into_iter().peekable(), Vec::new(), HashSet::new());
    while let Some(turn) = turns.next_if(|(_, turn)| turn.has_started()) {
        take(turn, planner);
    }
    planner.drain_queues();
    planner.note_cut_quotas();
    // Kueue serves the jobs that stay within their queue's quota before those that borrow.
    while let Some(turn) = turns.next_if(|(_, turn)| turn.standing.is_some()) {
        match turn.1.queue_and_loan(planner) {
            Some((queue, loan)) if loan > 0 || deferred.contains(&queue) => {
                deferred.insert(queue);
                borrowers.push(turn);
            }
            _ => take(turn, planner),
        }
    }
    borrowers.into_iter().chain(turns).for_each(|turn| take(turn, planner));

    let supplies = supply::of(&planner.ledger, &planner.snapshot.pods);
    while planner.start_workload_ahead(None).is_some() {}
    outcomes.sort_by_key(|(at, _)| *at);
    let conclude = |(at, outcome): (usize, Outcome)| match planner.evicted.remove(&at) {
        Some(cause) if outcome.presence == Presence::Running => {
            Outcome { fit: Fit::Busy, reason: format!("it is evicted, since {cause}"), is_evicted: true, ..outcome }
        }
        _ => outcome,
    };
    let outcomes = outcomes.into_iter().map(conclude).collect();
    Sizing {
        outcomes,
        diagnostics,
        aftermath: Aftermath { supplies, displaced: std::mem::take(&mut planner.displaced) },
    }
}

/// Frees all that the sync prunes, and gives the turns in order, each with the position of its job.
/// The workloads that have no pin are those that the sync removes.
fn turns<'a>(pins: &[Pin], owned: &'a [Vec<OwnPod<'a>>], planner: &mut Planner<'a>) -> Vec<(usize, JobPlanner<'a>)> {
    let workloads = planner.workloads;
    let tickets: Vec<_> = workloads.iter().zip(owned).map(|(it, own)| planner.tickets_of(it.job, own)).collect();
    let classes = workloads.iter().zip(&tickets).take(pins.len()).flat_map(|(workload, tickets)| {
        let class = workload.job.queued_object().labels()[KUEUE_PRIORITY_LABEL].as_str();
        tickets.iter().filter_map(move |&ticket| Some((ticket, class?)))
    });
    planner.budgets.kueue.follow_priority_classes(&classes.collect(), planner.snapshot);
    planner.finish_evictions();
    for (at, ((workload, own), tickets)) in workloads.iter().zip(owned).zip(tickets).enumerate() {
        // A job of the repo takes its own turn, in place of its Workload's.
        for &ticket in &tickets {
            if planner.budgets.kueue.tickets.all[ticket].state == TicketState::Waiting {
                planner.budgets.kueue.set_state(ticket, TicketState::Out);
            }
        }
        if at >= pins.len() {
            planner.prune(workload, own, &tickets);
        }
    }
    let size = |at: usize| match (&workloads[at].job.auto_size, pins[at]) {
        (None, _) => (None, SizeOrigin::Written),
        (Some(_), Pin::Locked(size)) => (Some(size), SizeOrigin::Lock),
        (Some(auto), Pin::Running) => own_pods::recorded_size(workloads[at].job, auto, &owned[at])
            .map_or((None, SizeOrigin::Fitted), |size| (Some(size), SizeOrigin::Running)),
        (Some(_), Pin::Released) => (None, SizeOrigin::Fitted),
    };
    let sizes: Vec<_> = (0..pins.len()).into_par_iter().map(size).collect();
    let turn = |(at, (size, origin)): (usize, _)| {
        let (workload, own) = (&workloads[at], &owned[at][..]);
        let standing = (origin != SizeOrigin::Fitted).then(|| Standing::after_sync(workload, own, size, planner));
        (at, JobPlanner { workload, own, size, origin, standing })
    };
    let mut turns: Vec<_> = sizes.into_iter().enumerate().map(turn).collect();
    turns.sort_by_cached_key(|(_, turn)| {
        let (workload, job) = (turn.workload, turn.workload.job);
        let of_kueue = workload.route.as_ref().and_then(|_| planner.budgets.kueue.priority(workload));
        let since = turn.standing.as_ref().and_then(|standing| standing.since).unwrap_or(Timestamp::MAX);
        let place = (Reverse(of_kueue.unwrap_or_else(|| workload.priority())), since);
        let is_new = !turn.own.iter().any(OwnPod::is_bound);
        (
            turn.standing.is_none(),
            !turn.has_started(),
            place,
            is_new,
            job.namespace_or_default(),
            &job.name,
            job.kind.id,
        )
    });
    turns
}
