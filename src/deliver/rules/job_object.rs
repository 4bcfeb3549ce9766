//! What goes wrong when muster delivers a job object.

use super::{apply_order, as_written, variables};
use crate::apps::marks::marks_against_pruning;
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::deliver::contested::{self, Rival};
use crate::deliver::hooks;
use crate::job::Job;
use crate::k8s::document::Document;
use crate::rules::Subject;
use crate::yaml::Node;

rules! {
    /// A job that an edit replaces is not pruned.
    ///
    /// An edit makes a job with a new name, and pruning stops the old one. With pruning off, both run, hold their GPUs and
    /// write to the same checkpoints. Remove the mark, or set `muster/on-edit: update` on the job. If the whole app syncs
    /// by itself and does not prune, it is a warning until `plan --base` sees such an edit.
    pub OLD_JOB_NOT_PRUNED = "old-job-not-pruned", Delivery, Error;
}

/// `app` is the Application or Kustomization that applies what muster delivers, if that is known.
pub fn check_job_object(subject: &Subject, app: Option<&Node>, findings: &mut Findings) {
    let Subject { job, inventory, settings, .. } = *subject;
    apply_order::check(subject, findings);
    variables::check(subject, findings);
    let needs = job.operator.job_object(job);
    let fields = contested::of_job(job, &needs, &inventory.repo, hooks::keeps_time_to_live(job, settings));
    if fields.iter().any(|(_, rival)| *rival == Rival::TimeToLive) {
        let message = "muster leaves this TTL out, since a sync would run the deleted job again";
        let help = if job.is_replaced_on_edit() {
            "remove the job from Git when it has finished; remove this with its next edit, since that restarts it"
        } else {
            "remove it, and remove the job from Git when it has finished"
        };
        findings.report(&as_written::TTL_RERUNS_JOB, needs.time_to_live, message, help);
    }
    if !hooks::is_made_for_each_sync(job, app, settings) {
        as_written::check_kept_fields(subject, &app.into(), Severity::Error, findings);
    }
    if job.is_replaced_on_edit() {
        check_pruning(job, findings);
    }
}

fn check_pruning(job: &Job, findings: &mut Findings) {
    for (_, value) in marks_against_pruning(job.root()) {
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
