//! A job that is on the cluster already, under another name than it would be delivered under.

use crate::base::diagnostic::{Findings, rules};
use crate::config::{Emit, Settings};
use crate::deliver::sightings::Sighting;
use crate::job::Job;

rules! {
    /// A job runs under one name, and would be delivered under another.
    ///
    /// Turning on the plugin, or changing `on-edit` or `emit`, renames jobs that nobody edited. The sync would stop each
    /// and start it again, or run a finished one a second time. `muster lock --adopt` pins the names that the snapshot
    /// shows, each until its job is next edited. If the restart is meant, ignore this rule for the job.
    RENAMES_RUNNING_JOB = "renames-running-job", Delivery, Error;
}

pub fn check_sighted(job: &Job, sightings: &[Sighting], settings: &Settings, findings: &mut Findings) {
    let is_bare = job.emit != Some(Emit::Jobs);
    let candidates = || sightings.iter().filter(|seen| !seen.is_bare);
    // An edit ends an adoption, and is meant to stop the job that was adopted.
    let is_adopted = |seen: &Sighting| job.adoption.as_ref().is_some_and(|adoption| adoption.name == seen.name);
    let is_lost = |seen: &&Sighting| match (is_bare, job.is_renamed_on_edit()) {
        (true, _) => seen.name == job.name && seen.object.is_some(),
        (false, true) => seen.name == job.name && !is_adopted(seen),
        (false, false) => seen.name != job.name && seen.object.is_some(),
    };
    let Some(seen) = candidates().find(is_lost) else { return };
    let name = job.delivered_name();
    if sightings.iter().any(|seen| seen.name == name && seen.is_bare == is_bare) {
        return;
    }
    let (state, outcome) = if seen.has_finished() { ("has finished", "run it again") } else { ("runs", "restart it") };
    let (form, help) = if is_bare {
        ("bare Pods".into(), "set `emit = \"jobs\"`, or `muster/emit: jobs` on the job".into())
    } else {
        let env = settings.env_name.as_ref().map(|env| format!(" --env {env}")).unwrap_or_default();
        (format!("`{name}`"), format!("run `muster lock --adopt{env}` with a fresh snapshot, and commit muster.lock"))
    };
    let message = format!(
        "the job {state} as the {} `{}`, and delivering it as {form} would {outcome}",
        job.kind.name, seen.name
    );
    findings.report(&RENAMES_RUNNING_JOB, job.document.headline().span, message, help);
}
