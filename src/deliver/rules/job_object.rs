//! What goes wrong when muster delivers a job object.

use super::{apply_order, as_written, stops_pruning, sync_settings};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::deliver::contested::{self, Rival};
use crate::deliver::hooks;
use crate::job::Job;
use crate::k8s::document::Document;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// A job deletes itself when it has finished, so the next sync runs it again.
    ///
    /// Argo CD and Flux create whatever is in Git and missing from the cluster. With `ttlSecondsAfterFinished` the job
    /// runs, goes and comes back for ever. Remove the field, and remove the job from Git when it has finished. Where
    /// muster delivers the job, it leaves the field out, so the finished job stays. It is an error there for a
    /// RayJob that deletes itself, a SparkApplication and a Workflow, which muster delivers as they are.
    pub TTL_RERUNS_JOB = "ttl-reruns-job", Delivery, Warning;

    /// A job that an edit replaces is not pruned.
    ///
    /// An edit makes a job with a new name, and pruning stops the old one. With pruning off, both run, hold their GPUs and
    /// write to the same checkpoints. Remove the mark, or set `muster/on-edit: update` on the job. It is a warning if the whole app
    /// syncs by itself and does not prune.
    OLD_JOB_NOT_PRUNED = "old-job-not-pruned", Delivery, Error;
}

/// `app` is the Application or Kustomization that applies what muster delivers, if that is known.
pub fn check_job_object(subject: &Subject, app: Option<&Node>, findings: &mut Findings) {
    let Subject { job, inventory, settings, .. } = *subject;
    apply_order::check(subject, findings);
    let needs = job.operator.job_object(job);
    let is_hook = hooks::is_made_for_each_sync(job, None, settings);
    if contested::of_job(job, &needs, &inventory.repo, is_hook).iter().any(|(_, rival)| *rival == Rival::TimeToLive) {
        let message = "muster leaves this TTL out, since a sync would run the deleted job again";
        let help = "remove it, and remove the job from Git when it has finished";
        findings.report(&TTL_RERUNS_JOB, needs.time_to_live, message, help);
    }
    if !is_hook {
        as_written::check_as_is(subject, &app.into(), Severity::Error, findings);
    }
    if job.is_replaced_on_edit() {
        check_pruning(job, findings);
    }
}

fn check_pruning(job: &Job, findings: &mut Findings) {
    for (_, value) in sync_settings(job.root()).filter(|(key, value)| stops_pruning(key, value.str())) {
        findings.report(
            &OLD_JOB_NOT_PRUNED,
            value,
            "an edit starts a new job, and this keeps the old one running beside it",
            "remove it, or set `muster/on-edit: update`",
        );
    }
}

/// `app` syncs by itself, and prunes nothing.
pub fn report_no_pruning(app: &Document, findings: &mut Findings) {
    let message = "an edit starts a job under a new name, and this app leaves the old one running beside it";
    findings.report(&OLD_JOB_NOT_PRUNED, app.headline().span, message, "set `prune: true`").severity(Severity::Warning);
}
