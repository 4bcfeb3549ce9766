//! Edits to something that keeps its name, which the cluster refuses or which miss the running job.

use super::data::check_scale_down;
use super::{listed, names, place};
use crate::base::diagnostic::{Findings, Severity, rules};
use crate::base::source::Span;
use crate::base::words::{self, excerpt};
use crate::deliver::uses::Use;
use crate::job::{Job, Lifetime, RESTART_ON_ANNOTATION, RUN_ANNOTATION, Update};
use crate::pipeline::deliver::is_delivered;
use crate::pipeline::diff::fields::FieldChange;
use crate::pipeline::diff::jobs::Version;
use crate::pipeline::diff::updates;
use crate::yaml::{Node, Step};

rules! {
    /// Something changes under its old name, and the change is refused or does not reach the running job.
    ///
    /// Operators leave running Pods as they are, a container reads its environment once, and some fields may never change.
    /// A refused object fails each sync, and under Flux it holds up all others. `on-edit = "replace"`, `muster/run` and
    /// `muster/restart-on` restart a job with the change. A refusal is an error, and the rest a warning. Only
    /// `plan --base` reports this.
    pub EDIT_NOT_APPLIED = "edit-not-applied", Delivery, Error;
}

/// `fields` are those of the job, and of the objects that it makes.
pub fn check_job_fields(version: Version, fields: &[FieldChange], findings: &mut Findings) {
    check_scale_down(version.job().root(), fields, findings);
    let (name, target) = (&version.job().name, version.target);
    let restart = match version.job().facts().lifetime {
        _ if updates::is_replaced_in_vain([version.job().root(); 2], target.app.as_deref()) => {
            // Argo CD heeds the option on the live object too, so that removing it there is refused like any edit.
            "give the job a new name and remove `Replace=true`, under which it takes no edit at all".into()
        }
        // muster's annotations do nothing where an app or a person applies the file itself.
        _ if version.is_job_object() && !is_delivered(version.job(), &target.settings, target.delivery) => {
            "undo this, or give the job a new name".into()
        }
        _ if version.job().is_renamed_on_edit() => {
            format!("set a new `{RUN_ANNOTATION}` too, to restart the job with it")
        }
        _ if version.job().is_hook() => "undo this, or give the job a new name, since a hook is never replaced".into(),
        Lifetime::Foreign => "undo this, or give the object a new name".into(),
        _ => "set `muster/on-edit: replace`, so that an edit starts a new job".into(),
    };
    let (of_parts, own): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.is_of_part);
    if let Some(refused) = if_any(own.iter().copied().filter(|field| field.refused)) {
        let message = format!("the cluster refuses to change {} of the existing job `{name}`", names(refused.clone()));
        findings.report(&EDIT_NOT_APPLIED, place(refused), message, &restart);
    }
    if let Some(refused) = if_any(of_parts.iter().copied().filter(|field| field.refused)) {
        let paths = words::series(refused.clone().take(3).map(|field| format!("`{}`", excerpt(&field.path))), "and");
        let message = format!("the cluster refuses to change {paths}, so the sync will fail");
        findings.report(&EDIT_NOT_APPLIED, place(refused), message, "undo this, or give the job a new name");
    }
    // A nightly clean-up gets the change with its next run, which is all that its author wants.
    if version.job().is_chore(&version.target.settings.accelerators) {
        return;
    }
    let is_lost = |field: &&FieldChange| field.effect == Some(Update::Ignored) && !is_cosmetic(field);
    if let Some(lost) = if_any(fields.iter().filter(is_lost)) {
        let message = format!("this change to {} will not reach the running job `{name}`", names(lost.clone()));
        findings.report(&EDIT_NOT_APPLIED, place(lost), message, restart).severity(Severity::Warning);
    }
}

/// Only schedulers act on a label or an annotation of a Pod that exists.
fn is_cosmetic(field: &FieldChange) -> bool {
    let [.., Step::Key(map), Step::Key(key)] = &field.steps.0[..] else { return false };
    let is_for_scheduler = ["volcano.sh/", "kueue.x-k8s.io/"].iter().any(|domain| key.contains(domain));
    field.is_of_part && (map == "labels" || map == "annotations") && !is_for_scheduler
}

/// `running_on` are the jobs that use the object and that this merge does not restart.
pub fn check_object_fields(object: &Node, fields: &[FieldChange], running_on: &[(&Job, Use)], findings: &mut Findings) {
    check_scale_down(object, fields, findings);
    let title = format!("{} `{}`", object.kind(), object.name());
    if let Some(refused) = if_any(fields.iter().filter(|field| field.refused)) {
        let message =
            format!("the cluster refuses to change {} of the {title}, so the sync will fail", names(refused.clone()));
        findings.report(&EDIT_NOT_APPLIED, place(refused), message, "undo this, or give the object a new name");
        return;
    }
    let is_content =
        |field: &FieldChange| ["data", "binaryData", "stringData"].iter().any(|key| field.is_under(&[key]));
    let is_sealed = |field: &FieldChange| field.is_under(&["spec", "encryptedData"]);
    let Some(hardest) = running_on.iter().map(|(_, how)| *how).max() else { return };
    if !fields.iter().any(|field| is_content(field) || is_sealed(field)) {
        return;
    }
    let jobs = listed(running_on.iter().filter(|(_, how)| *how == hardest).map(|(job, _)| &*job.name));
    let (message, severity) = match hardest {
        Use::AtStart => (format!("the running Pods of {jobs} keep the old content of the {title}"), Severity::Warning),
        Use::Live => {
            (format!("the {title} changes under the running Pods of {jobs}, which do not restart"), Severity::Note)
        }
    };
    // The annotation does nothing for a job that keeps its name.
    let help = if running_on.iter().all(|(job, how)| *how != hardest || job.is_renamed_on_edit()) {
        let (kind, name) = (object.kind(), object.name());
        format!("to restart a job with it, annotate the job with `{RESTART_ON_ANNOTATION}: {kind}/{name}`")
    } else {
        "to restart a job with it, give the job a new name".into()
    };
    findings.report(&EDIT_NOT_APPLIED, Span::NONE, message, help).severity(severity);
}

fn if_any<I: Iterator + Clone>(items: I) -> Option<I> {
    items.clone().next().is_some().then_some(items)
}
