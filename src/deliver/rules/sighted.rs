//! A job that is on the cluster already, under another name than it would be delivered under.

use crate::base::diagnostic::{Findings, rules};
use crate::config::{Emit, Settings};
use crate::deliver::sightings::Sighting;
use crate::job::{EMIT_ANNOTATION, Job};

rules! {
    /// A job runs under one name, and would be delivered under another.
    ///
    /// Turning on the plugin, or changing `on-edit` or `emit`, renames jobs that nobody edited. The sync would stop each
    /// and start it again, or run a finished one a second time. `muster lock --adopt` pins the names that the snapshot
    /// shows, each until its job is next edited. muster knows the old name from the snapshot, from the committed output
    /// folder or from the base of a plan. If the restart is meant, ignore this rule for the job.
    pub RENAMES_RUNNING_JOB = "renames-running-job", Delivery, Error;
}

/// `sightings` are what the snapshot shows of the job.
pub fn check_sighted(job: &Job, sightings: &[Sighting], settings: &Settings, findings: &mut Findings) {
    let (name, is_bare) = (job.delivered_name(), job.emit != Some(Emit::Jobs));
    if sightings.iter().any(|seen| seen.name == name && seen.is_bare == is_bare) {
        return;
    }
    let is_certain = |seen: &&Sighting| match (seen.is_bare, is_bare) {
        // Some operators copy the labels of a job to its Pods, which then look like bare ones.
        (true, _) => sightings.iter().all(|other| other.is_bare),
        // Pods alone may be those of another tool's job, unless they have the job's own name.
        (false, _) => seen.object.is_some() || !is_bare && seen.name == job.name,
    };
    if let Some(seen) = sightings.iter().filter(is_certain).find(|seen| is_renamed_unasked(job, seen)) {
        let story = if seen.has_finished() { ["has finished", "run it again"] } else { ["runs", "restart it"] };
        report(job, seen, story, settings, findings);
    }
}

/// `former` is the job as the committed output folder has it, and so as the cluster most likely does.
pub fn check_committed(job: &Job, former: &Sighting, settings: &Settings, findings: &mut Findings) {
    if is_renamed_unasked(job, former) {
        report(job, former, ["is in the output folder", "start it afresh"], settings, findings);
    }
}

/// Whether the job would lose the name and form of `former` for another reason than an edit.
fn is_renamed_unasked(job: &Job, former: &Sighting) -> bool {
    let has_plain_name = former.name == job.name;
    // An edit ends an adoption, and is meant to stop the job that was adopted.
    let was_adopted = job.adoption.as_ref().is_some_and(|adoption| adoption.name == former.name);
    match (former.is_bare, job.emit != Some(Emit::Jobs)) {
        (true, is_bare) => !is_bare && !job.root().annotations()[EMIT_ANNOTATION].exists(),
        (false, true) => has_plain_name || !job.root().annotations()[EMIT_ANNOTATION].exists(),
        (false, false) if job.is_renamed_on_edit() => has_plain_name && !was_adopted,
        (false, false) => former.name != job.delivered_name(),
    }
}

fn report(job: &Job, former: &Sighting, [state, outcome]: [&str; 2], settings: &Settings, findings: &mut Findings) {
    let before = if former.is_bare { "bare Pods".into() } else { format!("the {} `{}`", job.kind.name, former.name) };
    let (after, help) = if job.emit != Some(Emit::Jobs) {
        ("bare Pods".into(), "set `emit = \"jobs\"`, or `muster/emit: jobs` on the job".into())
    } else if former.is_bare {
        let help = "annotate the job with `muster/emit: pods` until it has finished, or `jobs` to restart it";
        (format!("a {}", job.kind.name), help.into())
    } else {
        let env = settings.env_name.as_ref().map(|env| format!(" --env {env}")).unwrap_or_default();
        let help = format!("run `muster lock --adopt{env}` with a fresh snapshot, and commit muster.lock");
        // Adopting would hold back the edit for which the annotation was set, and finds no job that is only in Git.
        let is_unseen = former.object.is_none() && former.pods.is_empty();
        let if_meant = format!("; to restart it now, add `muster/ignore: {}`", RENAMES_RUNNING_JOB.name);
        let help = if job.asks_to_be_replaced() || is_unseen { help + &if_meant } else { help };
        (format!("`{}`", job.delivered_name()), help)
    };
    let message = format!("the job {state} as {before}, and delivering it as {after} would {outcome}");
    findings.report(&RENAMES_RUNNING_JOB, job.document.headline().span, message, help);
}
