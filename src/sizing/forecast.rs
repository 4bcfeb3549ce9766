//! When a job that is not on the cluster could start at the latest, going by the deadlines of those that are.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::job_ledger::JobLedger;
use super::kueue::TicketState;
use super::planner::{Planner, with_cluster};
use super::standing::Standing;
use super::verdict::Decision;
use crate::cluster::{ClusterPod, Inventory, Snapshot};
use crate::config::Settings;
use crate::job::Job;

/// What a deadline ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Expiry {
    Workload(usize),
    Pod(usize),
}

/// `None` if the jobs that have no deadline could keep it waiting, or muster cannot tell.
pub fn latest_start(job: &Job, cluster: (&Snapshot, &Inventory), settings: &Settings) -> Option<Timestamp> {
    with_cluster(&[job], cluster, settings, |planner, _| wait_for_room(planner))
}

fn wait_for_room(planner: &mut Planner) -> Option<Timestamp> {
    planner.finish_evictions();
    let (workload, mut now, mut endings) = (planner.workloads.first()?, planner.now, deadlines(planner));
    let snapshot = planner.snapshot;
    let pods = &snapshot.pods;
    let standing = Standing::after_sync(workload, &[], None, planner);
    let (mut ledger, mut started) = (JobLedger::new(workload, &[], planner), HashSet::new());
    let mut unplaced: Vec<_> = (0..pods.len()).filter(|&at| pods[at].node_name.is_none()).collect();
    unplaced.retain(|&at| own_deadline(&pods[at]).is_some());
    loop {
        ledger.let_rivals_ahead(Some(&standing));
        let (decision, _) = ledger.judge(&standing, false);
        match decision {
            Decision::Fits if ledger.doubt_about(&decision).is_none() => return Some(now),
            Decision::Busy { .. } => {}
            _ => return None,
        }
        let planner = &mut *ledger.planner;
        for &ticket in planner.lodgings.keys().filter(|&&ticket| started.insert(ticket)) {
            let own = &planner.budgets.kueue.tickets.all[ticket];
            let of_pods: Option<Vec<_>> = own.pods.iter().map(|&at| own_deadline(&pods[at])).collect();
            let longest = of_pods.and_then(|seconds| seconds.into_iter().max());
            let allowed = own.workload.seconds_allowed().into_iter().chain(longest).min();
            endings.extend(after(Some(now), allowed).map(|end| (end, Expiry::Workload(ticket))));
        }
        // The deadline of a Pod that waited runs from when it gets a node.
        unplaced.retain(|&at| {
            let is_seated = planner.ledger.residents.all[at].node.is_some();
            if is_seated {
                endings.extend(after(Some(now), own_deadline(&pods[at])).map(|end| (end, Expiry::Pod(at))));
            }
            !is_seated
        });
        now = now.max(endings.first()?.0);
        while let Some((_, ending)) = endings.first().copied().filter(|&(end, _)| end <= now) {
            endings.pop_first();
            match ending {
                Expiry::Pod(at) => planner.end_pod(at),
                Expiry::Workload(ticket) => {
                    planner.end_workload(ticket);
                    planner.budgets.kueue.wake(planner.budgets.kueue.tickets.all[ticket].queue);
                }
            }
        }
    }
}

fn after(start: Option<Timestamp>, seconds: Option<i64>) -> Option<Timestamp> {
    start?.checked_add(SignedDuration::from_secs(seconds?)).ok()
}

/// A Pod's own deadline counts only if it has no owner, since an owner makes a new Pod.
fn own_deadline(pod: &ClusterPod) -> Option<i64> {
    if pod.owner.is_some() || pod.controller.is_some() { None } else { pod.deadline.map(i64::from) }
}

fn deadlines(planner: &Planner) -> BTreeSet<(Timestamp, Expiry)> {
    let (snapshot, tickets) = (planner.snapshot, &planner.budgets.kueue.tickets);
    let of_objects = snapshot.jobs.iter().filter_map(|job| {
        let seconds = job["spec"]["activeDeadlineSeconds"].or(&job["spec"]["runPolicy"]["activeDeadlineSeconds"]);
        let end = after(job["status"]["startTime"].as_time(), seconds.as_int())?;
        Some(((job.namespace_or_default(), (job.kind(), job.name())), end))
    });
    let of_objects: HashMap<_, _> = of_objects.collect();
    let of_pod = |at: usize| {
        let pod = &snapshot.pods[at];
        match pod.owner.as_ref().or(pod.controller.as_ref()) {
            Some(owner) => of_objects.get(&(pod.namespace.as_str(), owner.split_once('/')?)).copied(),
            None => after(pod.started, own_deadline(pod)),
        }
    };
    let seated = (0..snapshot.pods.len()).filter(|&at| planner.ledger.residents.all[at].node.is_some());
    let mut endings: BTreeSet<_> = seated.filter_map(|at| Some((of_pod(at)?, Expiry::Pod(at)))).collect();
    for (at, ticket) in tickets.all.iter().enumerate().filter(|(_, ticket)| ticket.state == TicketState::Admitted) {
        let workload = ticket.workload;
        let of_owner = workload.owner().and_then(|owner| of_objects.get(&(workload.namespace(), owner)).copied());
        let live = ticket.pods.iter().filter(|&&pod| !snapshot.pods[pod].is_finished());
        let of_pods = live.map(|&pod| of_pod(pod)).collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max());
        let ends = [after(workload.admitted_at(), workload.seconds_allowed()), of_owner, of_pods];
        endings.extend(ends.into_iter().flatten().min().map(|end| (end, Expiry::Workload(at))));
    }
    endings
}
