//! The comment's list of every job, changed or not.

use super::text::{code, escaped, folded, message, table};
use super::{LARGE, cluster};
use crate::base::words::{count, excerpt};
use crate::job::Job;
use crate::pipeline::diff::PodIndex;
use crate::pipeline::{Analysis, Target};
use crate::sizing::{Fit, Outcome, Presence};

pub fn all(analysis: &Analysis, is_open: bool) -> String {
    let is_one_of_several = analysis.targets.len() > 1;
    let rows: Vec<_> = analysis.targets.iter().flat_map(|target| rows(target, is_one_of_several)).collect();
    if rows.is_empty() {
        return String::new();
    }
    let table = table(["Job", "Cluster", "Pods", ":GPUs", "State", "Why"], &rows, LARGE);
    let title = if rows.len() == 1 { "The job".into() } else { format!("All {}", count(rows.len(), "job")) };
    folded(&title, is_open, table.trim_start())
}

fn rows(target: &Target, is_one_of_several: bool) -> Vec<[String; 6]> {
    let pods = PodIndex::of(target);
    let place = if is_one_of_several { cluster(target).unwrap_or_default() } else { String::new() };
    let row = |(job, outcome): (&Job, &Outcome)| {
        let shown = |pods: u32| if job.has_unknown_size() { "?".into() } else { pods.to_string() };
        let roles: Vec<_> =
            job.roles.iter().map(|role| format!("{} {}", shown(role.pods()), escaped(&excerpt(&role.name)))).collect();
        let gpus = outcome.gpus(job, &target.settings.accelerators).map_or("?".into(), |number| number.to_string());
        let (state, reason) = match &pods {
            Some(pods) => state(job, outcome, pods),
            None if outcome.presence == Presence::Dormant => ("suspended", String::new()),
            None => ("", String::new()),
        };
        [code(&job.to_string()), place.clone(), roles.join(", "), gpus, state.into(), message(&reason)]
    };
    target.planned().filter(|(job, _)| !job.is_chore(&target.settings.accelerators)).map(row).collect()
}

/// The word for a job as the snapshot shows it, and the reason.
fn state(job: &Job, outcome: &Outcome, pods: &PodIndex) -> (&'static str, String) {
    let has_started = matches!(outcome.presence, Presence::Running | Presence::Finished);
    let failed = if has_started { pods.failed(job) } else { 0 };
    let word = match (outcome.presence, outcome.fit) {
        (Presence::Finished, _) if failed > 0 => return ("**failed**", format!("{} failed", count(failed, "Pod"))),
        _ if failed > 0 => {
            return (
                "**failing**",
                format!("{} failed, and {} still running", count(failed, "Pod"), pods.running(job)),
            );
        }
        _ if outcome.is_evicted => "**evicted**",
        (Presence::Dormant, _) => "suspended",
        (Presence::Finished, _) => "finished",
        (Presence::Running, Fit::Fits) => "running",
        (_, Fit::Fits) => "fits",
        (_, Fit::Busy) => "**must wait**",
        (_, Fit::Never) => "**never fits**",
        (_, Fit::Unknown) => "fit unknown",
    };
    (word, outcome.reason.clone())
}
