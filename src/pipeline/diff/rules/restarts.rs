//! Restarts that nobody has asked for.

use super::{listed, names, place};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::Span;
use crate::deliver::{OLD_JOB_NOT_PRUNED, RENAMES_RUNNING_JOB, leaves_out};
use crate::job::{EMIT_ANNOTATION, Extent, Job, RUN_ANNOTATION, State};
use crate::pipeline::diff::fields::{self, FieldChange};
use crate::pipeline::diff::jobs::Version;
use crate::pipeline::diff::{Action, JobChange, PodIndex, hooks, spelling};
use crate::yaml::Node;

rules! {
    /// An edit restarts a job, and its new Pods would be just like the old ones.
    ///
    /// The revision is a hash of the job as written, so `1024Mi` for a `sizeLimit` of `1Gi` makes a new one. So does writing
    /// out a default, removing a TTL that muster leaves out anyway, or a new image in a runtime if the job has its own. Undo
    /// the edit until the job has finished, or keep the job's name with `muster lock --adopt JOB`. If the restart is meant,
    /// set a new `muster/run`. It is a warning where nothing says that the job is synced. Only `plan --base` reports this.
    NEEDLESS_RESTART = "needless-restart", Delivery, Error;

    /// A merge removes a training runtime that a TrainJob still uses.
    ///
    /// The sync prunes the runtime. The job also gets a new revision, so the one that runs is stopped for one that cannot
    /// start. Keep the runtime until its jobs are gone. Only `plan --base` reports this.
    REMOVES_RUNTIME = "removes-runtime", Delivery, Error;

    /// A change to a shared chart, base or runtime would run a job again that has already succeeded.
    ///
    /// The job gets a new name, so it starts afresh and may overwrite its results. Remove finished jobs from Git. To keep
    /// one as it is, run `muster lock --adopt JOB`; to run it again, set a new `muster/run`. Only `plan --base` reports this.
    RERUNS_FINISHED_JOB = "reruns-finished-job", Delivery, Error;
}

pub fn check([old, new]: [Version; 2], change: &JobChange, pods: Option<&PodIndex>, findings: &mut Findings) {
    let (causes, ending) = (&change.fields[..], || pods.and_then(|pods| pods.ending(old.job())));
    if change.runs_again && !change.shared_files.is_empty() && ending() == Some(State::Succeeded) {
        return report_rerun(new.job(), &change.shared_files, findings);
    }
    // A hook, a job that each sync replaces, and one that moves to another app restart whatever their files say.
    // So does one that loses `Force` or `Replace`, and that edit is what ends its restarts.
    let is_up_to_app = causes.iter().any(|field| field.path == "target")
        || new.is_job_object() && new.job().is_hook()
        || hooks::is_replaced([Some(old), Some(new)]) && (causes.is_empty() || !hooks::is_replaced([Some(new); 2]));
    if is_up_to_app || old.job().is_dormant() || new.job().is_dormant() {
        return;
    }
    match (change.action, causes) {
        (Action::Add, _) if ending().is_none() => {
            let message = "the edit starts a job under a new name, and the app leaves the old one running beside it";
            let help = "turn pruning on in the app, or delete the old job and allow this rule for the merge";
            findings.report(&OLD_JOB_NOT_PRUNED, place(causes.iter()), message, help);
        }
        (Action::Restart, [switch]) if ["emit", "on-edit"].contains(&switch.path.as_str()) => {
            // If the snapshot shows the job, `check` has said so already.
            let is_reported = pods.is_some_and(|pods| pods.shows(old.job()));
            if !is_reported {
                check_switch(old, new, switch, findings);
            }
        }
        (Action::Restart, _) if is_needless(old, new, causes) => {
            let message =
                format!("this change to {} restarts the job, though no Pod would differ", names(causes.iter()));
            let help = format!(
                "undo it, or keep the job running with `muster lock --adopt {} --live`; to restart it, set a new `{RUN_ANNOTATION}`",
                new.job().name
            );
            let severity = if is_known_to_run(old) { Severity::Error } else { Severity::Warning };
            findings.report(&NEEDLESS_RESTART, place(causes.iter()), message, help).severity(severity);
        }
        _ => {}
    }
}

/// Whether the repo says how the job gets to a cluster. One that only checks its jobs does not.
fn is_known_to_run(version: Version) -> bool {
    version.target.is_synced() || version.target.settings.emit.is_some() || version.job().is_replaced_on_edit()
}

/// A new `emit` or `on-edit` is all that has changed for the job.
fn check_switch(old: Version, new: Version, switch: &FieldChange, findings: &mut Findings) {
    let own_choice = |version: Version| version.job().root().annotations()[EMIT_ANNOTATION].clone();
    let help = match switch.path.as_str() {
        "emit" if own_choice(old) != own_choice(new) || !is_known_to_run(old) => return,
        "emit" => format!("annotate the job with `{EMIT_ANNOTATION}: {}` until it has finished", switch.before.str()),
        _ => "run `muster lock --adopt --live`, and commit muster.lock".into(),
    };
    let message = format!("nobody has edited the job, and the new `{}` would restart it", switch.path);
    let help = format!("{help}; if the job does not run, allow this rule for the merge");
    findings.report(&RENAMES_RUNNING_JOB, Span::NONE, message, help);
}

/// Whether a restart would start the very Pods that it stops, and nobody asked for that.
fn is_needless(old: Version, new: Version, causes: &[FieldChange]) -> bool {
    let what_runs = |version: Version| {
        let job = version.job();
        let spec = version.is_job_object().then(|| spelling::canonical(&job.with_counts(|_| true)["spec"]));
        // The spec of a job object says all, unless the operator also reads another object, such as a runtime.
        let is_enough = spec.is_some() && job.referenced_inputs.is_empty();
        let objects = if is_enough { Vec::new() } else { version.target.verbatim(version.at, Extent::Ends) };
        Node::from_items(objects.iter().map(|object| spelling::canonical(&object.node)).chain(spec))
    };
    // An object under `muster/restart-on` joins the revision as a hash, and a runtime as itself.
    let is_listed = |field: &FieldChange| field.is_under(&["referenced"]) && field.steps.0.len() == 2;
    let is_deliberate = |field: &FieldChange| {
        let is_unseen = field.is_under(&["referenced"]) && !new.job().facts().is_expanded();
        field.path == RUN_ANNOTATION || field.path == "emit" || is_listed(field) || is_unseen
    };
    // The revision covers a TTL or Kueue's `suspend` too, although neither is delivered.
    let is_left_out = |field: &FieldChange| [old, new].iter().any(|side| leaves_out(side.job(), &field.steps));
    let is_undelivered = new.is_job_object() && !causes.is_empty() && causes.iter().all(is_left_out);
    !causes.iter().any(is_deliberate) && (is_undelivered || fields::is_same(&what_runs(old), &what_runs(new)))
}

fn report_rerun(job: &Job, shared: &[String], findings: &mut Findings) {
    let files = listed(shared.iter().map(String::as_str));
    let message = format!("the job `{}` has succeeded, and the change to {files} would run it again", job.name);
    let help = format!(
        "remove the job from Git, or keep it with `muster lock --adopt {}`; to run it again, set a new `{RUN_ANNOTATION}`",
        job.name
    );
    findings.report(&RERUNS_FINISHED_JOB, Span::NONE, message, help);
}

pub fn check_runtime(old: &Job, new: &Job, findings: &mut Findings) {
    let own_runtime = |job: &Job| {
        let mut entries = job.referenced_inputs.entries().iter().map(|(entry, _)| entry);
        entries.find(|entry| entry.contains("TrainingRuntime/") && !job.borrowed_inputs.contains(entry)).cloned()
    };
    let reference = &new.root()["spec"]["runtimeRef"];
    if let Some(runtime) = own_runtime(old)
        && own_runtime(new).is_none()
        && old.root()["spec"]["runtimeRef"] == *reference
    {
        let message = format!("this merge removes `{runtime}`, and the job `{}` still uses it", new.name);
        findings.report(&REMOVES_RUNTIME, &reference["name"], message, "keep the runtime until its jobs are removed");
    }
}
