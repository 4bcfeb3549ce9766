//! What needs a person's attention.

use std::collections::BTreeMap;

use serde::Serialize;

use super::run::JobRun;
use super::{JobPod, State};
use crate::base::words::{count, series};
use crate::cluster::{ClusterPod, Phase};

const PODS_ANNOTATION: &str = "muster/pods";
/// Pods are created and bound one by one, so a younger gang may just be starting.
const SETTLING_SECONDS: i64 = 120;
const LOOPING_RESTARTS: u32 = 3;

#[derive(Serialize)]
pub struct StatusFlag {
    pub name: &'static str,
    pub message: String,
    pub help: &'static str,
}

pub fn of(members: &[JobPod], run: &JobRun, state: State, allocated_gpus: Option<i64>) -> Vec<StatusFlag> {
    [broken_gang(run, state), crash_loop(run, state), idle_gpus(run, state, allocated_gpus), two_revisions(members)]
        .into_iter()
        .flatten()
        .collect()
}

fn idle_gpus(run: &JobRun, state: State, allocated_gpus: Option<i64>) -> Option<StatusFlag> {
    let held = allocated_gpus.filter(|&held| held > 0 && state.is_finished())?;
    Some(StatusFlag {
        name: "holds-gpus",
        message: format!("the job has finished and still holds {}", count(held, "GPU")),
        help: match run.revision {
            Some(_) => "remove it from Git, or change `muster/run` to run it again",
            None => "delete the job, or have its operator clean up running Pods",
        },
    })
}

fn broken_gang(run: &JobRun, state: State) -> Option<StatusFlag> {
    let holding = run.present().filter(|member| member.holds_node()).count();
    let is_bare = run.revision.is_some();
    if holding == 0 || state == State::Succeeded || !is_bare && !matches!(state, State::Running | State::Pending) {
        return None;
    }
    let is_settled = |member: &JobPod| member.age.is_none_or(|age| age > SETTLING_SECONDS);
    let is_unplaced = |member: &&JobPod| member.is(Phase::Pending) && !member.holds_node() && is_settled(member);
    let unplaced = run.present().filter(is_unplaced).count();
    // An operator replaces what fails or goes missing. Nothing does for bare Pods.
    let failed = run.present().filter(|member| is_bare && member.is(Phase::Failed)).count();
    let present = run.present().count();
    let recorded = run.present().filter_map(|member| member.pod.annotations[PODS_ANNOTATION].str().parse().ok()).max();
    let whole = if run.present().any(is_settled) { present.max(recorded.unwrap_or(0)) } else { present };

    let faults = [(whole - present, "missing"), (failed, "failed"), (unplaced, "unscheduled")];
    let faults: Vec<_> =
        faults.iter().filter(|(pods, _)| *pods > 0).map(|(pods, how)| format!("{pods} {how}")).collect();
    (!faults.is_empty()).then(|| StatusFlag {
        name: "broken-gang",
        message: format!("the gang is broken: of {}, {}", count(whole, "Pod"), series(faults, "and")),
        help: if whole - present + failed > 0 {
            "change `muster/run` to start the whole gang again"
        } else {
            "make room or shrink the job; a gang scheduler would start all of its Pods or none"
        },
    })
}

/// Such a Pod counts as Running, and so does its job, while the other ranks wait for it on their GPUs.
fn crash_loop(run: &JobRun, state: State) -> Option<StatusFlag> {
    let crashing = run.present().map(|member| member.pod).filter(|pod| !state.is_finished() && is_crash_looping(pod));
    let worst = crashing.clone().max_by_key(|pod| pod.restarts)?;
    let others = match crashing.count() - 1 {
        0 => String::new(),
        others => format!("; the same goes for {}", count(others, "other Pod")),
    };
    Some(StatusFlag {
        name: "crash-loop",
        message: format!(
            "{} keeps crashing, and has been restarted {}{others}",
            worst.name,
            count(worst.restarts, "time")
        ),
        help: "`kubectl logs --previous` shows how its last try ended",
    })
}

/// Between two waits a container that loops is seen as having just failed.
fn is_crash_looping(pod: &ClusterPod) -> bool {
    let reason = pod.reason.as_deref().unwrap_or_default();
    let has_just_failed = matches!(reason, "Error" | "OOMKilled") && pod.restarts >= LOOPING_RESTARTS;
    !pod.is_finished() && (reason == "CrashLoopBackOff" || has_just_failed)
}

fn two_revisions(members: &[JobPod]) -> Option<StatusFlag> {
    let mut all_terminating = BTreeMap::new();
    for member in members.iter().filter(|member| !member.pod.is_finished()) {
        *all_terminating.entry(member.revision()?).or_insert(true) &= member.pod.terminating;
    }
    let named = all_terminating
        .iter()
        .map(|(revision, terminating)| format!("{revision}{}", if *terminating { " (terminating)" } else { "" }));
    (all_terminating.len() > 1).then(|| StatusFlag {
        name: "two-revisions",
        message: format!("revisions {} are live at once", series(named, "and")),
        help: "they may write the same checkpoints; turn pruning on, or delete the old Pods",
    })
}
