//! What goes wrong when a job object is synced again and again.

use super::{apply_order, stops_pruning, sync_settings};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::deliver::contested::{self, Rival};
use crate::job::Job;
use crate::rules::Subject;
use crate::yaml::{Node, Path, Step};

rules! {
    /// A job deletes itself when it has finished, so the next sync runs it again.
    ///
    /// Argo CD and Flux create whatever is in Git and missing from the cluster. With `ttlSecondsAfterFinished` the job
    /// runs, goes and comes back for ever. Remove the field, and remove the job from Git when it has finished. Where
    /// muster delivers the job, it leaves the field out, and this is only a note.
    TTL_RERUNS_JOB = "ttl-reruns-job", Delivery, Warning;

    /// A job writes out a field that Kueue or an autoscaler changes, so each sync sets it back.
    ///
    /// Kueue clears `suspend` when it admits a job, and a sync that sets it again stops the Pods. An autoscaler's count is
    /// undone in the same way. Remove the field, or list it under the Application's `ignoreDifferences`. Where muster
    /// delivers the job, it leaves the field out.
    SYNC_UNDOES_FIELD = "sync-undoes-field", Delivery, Warning;

    /// A job object leaves out a default that its webhook writes, so a second apply is refused.
    ///
    /// The webhook fills in the field only when the job is created. The next client-side apply, which is Argo CD's
    /// default, takes it away again, and the field may not change. Write the value into the job.
    SECOND_APPLY_REFUSED = "second-apply-refused", Delivery, Warning;

    /// A job that an edit replaces is marked never to be pruned.
    ///
    /// An edit makes a job with a new name, and pruning stops the old one. With pruning off, both run, hold their GPUs and
    /// write to the same checkpoints. Remove the mark, or set `muster/on-edit: update` on the job.
    OLD_JOB_NOT_PRUNED = "old-job-not-pruned", Delivery, Error;
}

/// muster delivers the job object.
pub fn check_job_object(subject: &Subject, findings: &mut Findings) {
    let Subject { job, inventory, settings, .. } = *subject;
    apply_order::check(subject, findings);
    let needs = job.operator.job_object(job);
    if contested::of_job(job, &needs, &inventory.repo, settings).iter().any(|(_, rival)| *rival == Rival::TimeToLive) {
        let message = "muster leaves this TTL out, since a sync would run the deleted job again";
        let help = "remove it, and remove the job from Git when it has finished";
        findings.report(&TTL_RERUNS_JOB, needs.time_to_live, message, help).severity(Severity::Note);
    }
    if job.is_replaced_on_edit() {
        check_pruning(job, findings);
    }
}

/// Argo CD or Flux applies the job as it is. `restores` says whether a sync sets a field back once the cluster changes it.
pub fn check_applied_as_written(subject: &Subject, restores: &dyn Fn(&Path) -> bool, findings: &mut Findings) {
    let Subject { job, inventory, settings, .. } = *subject;
    let needs = job.operator.job_object(job);
    for (path, rival) in contested::of_job(job, &needs, &inventory.repo, settings) {
        let (rule, message, help) = match rival {
            Rival::TimeToLive => (
                &TTL_RERUNS_JOB,
                "the finished job is deleted after this time, and the next sync then runs it again",
                "remove this TTL, and remove the job from Git when it has finished",
            ),
            _ if !restores(&path) => continue,
            Rival::Kueue => (
                &SYNC_UNDOES_FIELD,
                "Kueue changes `suspend` to start the job, and each sync sets it back, which stops the Pods",
                "remove it; Kueue holds a job in its queue by itself",
            ),
            Rival::Autoscaler => (
                &SYNC_UNDOES_FIELD,
                "an autoscaler changes this count, and each sync sets it back",
                "remove it, or have the sync ignore it, as with Argo CD's `ignoreDifferences`",
            ),
        };
        findings.report(rule, job.root().at(&path.0), message, help);
    }
    if !job.is_hook() {
        check_defaults(job, &needs.writes, findings);
    }
}

fn check_defaults(job: &Job, defaults: &[(Path, Node)], findings: &mut Findings) {
    for (path, value) in defaults {
        let Some((Step::Key(field), way)) = path.0.split_last() else { continue };
        let value = words::excerpt(&value.scalar_text().unwrap_or_default());
        findings.report(
            &SECOND_APPLY_REFUSED,
            job.root().at(way).span(),
            format!("the webhook sets `{field}` here, and refuses a later apply that leaves it out"),
            format!("add `{field}: {value}`; that changes nothing in a job that runs"),
        );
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
