//! Syncs that fail under Argo CD's `Replace=true`, on objects that the merge need not even edit.

use std::cell::LazyCell;

use super::edits::EDIT_NOT_APPLIED;
use super::is_meant;
use crate::apps::{App, AppKind, marks};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::source::Span;
use crate::base::words;
use crate::deliver::hooks::is_never_installed;
use crate::job::Job;
use crate::k8s::document::Document;
use crate::pipeline::diff::pairs::{self, object_identity};
use crate::pipeline::diff::transition::Transition;
use crate::pipeline::diff::{Action, hooks, jobs, updates};
use crate::yaml::Node;

/// An object that is delivered before and after the merge.
struct Kept<'a> {
    sides: [Node; 2],
    document: &'a Document,
    job: Option<&'a Job>,
}

impl Kept<'_> {
    /// Only the first and the last of a job's bare Pods are compared, so they go by the job's name.
    fn title(&self) -> String {
        let [_, new] = &self.sides;
        match self.job {
            Some(job) if new.kind() == "Pod" && job.root().kind() != "Pod" => format!("the Pods of `{}`", job.name),
            _ => format!("the {} `{}`", new.kind(), new.name()),
        }
    }
}

/// One finding for the whole app, if the merge starts a sync that fails or sets the option that fails the next one.
pub fn check_replacements(transition: &Transition) -> Vec<Diagnostic> {
    let [Some(old_app), Some(app)] = transition.sides.map(|side| side.and_then(|target| target.app.as_deref())) else {
        return Vec::new();
    };
    if app.kind != AppKind::Application || transition.is_move() || transition.reinstallation.is_some() {
        return Vec::new();
    }
    let cause = LazyCell::new(|| hooks::first_change(transition));
    let is_due_to_merge = |kept: &Kept| {
        let sides @ [live, _] = kept.sides.each_ref();
        let failed_before = old_app.applies_unchanged() && is_refused(old_app, [live; 2]);
        !hooks::is_in_sync(app, sides) || app.applies_unchanged() && (!failed_before || cause.is_some())
    };
    let mut failing = under_option(transition, app);
    failing.retain(|kept| {
        is_refused(app, kept.sides.each_ref())
            && !is_meant(&kept.sides[1], kept.job, &EDIT_NOT_APPLIED)
            && is_due_to_merge(kept)
    });
    // A Job with a time to live may be gone by then. An option that leaves Git may have left the cluster already.
    let may_pass = |Kept { sides: [live, new], .. }: &Kept| {
        live["spec"]["ttlSecondsAfterFinished"].exists()
            || !marks::is_replaced_by_argo_cd([new; 2], &app.definition.root)
    };
    failing.sort_by_key(may_pass);
    let Some(first) = failing.first() else { return Vec::new() };

    let mut titles: Vec<_> = failing.iter().map(Kept::title).collect();
    titles.dedup();
    let sync = match &*cause {
        Some(cause) => format!("the sync that the change to {cause} starts"),
        None => "the next sync".into(),
    };
    let (severity, verb) = if may_pass(first) { (Severity::Warning, "may") } else { (Severity::Error, "will") };
    let message = format!(
        "the cluster refuses to replace {} under `Replace=true`, so {sync} {verb} fail",
        words::some_of(titles, 3)
    );
    let help = if marks::is_replaced_by_argo_cd(first.sides.each_ref(), &Node::NULL) {
        "remove the option from the object, in the cluster too, or add `ApplyOutOfSyncOnly=true` to the app to spare unedited objects"
    } else {
        "remove the option from the app, and set it only on the objects that need it"
    };
    let mut findings = first.document.findings();
    findings.report(&EDIT_NOT_APPLIED, Span::NONE, message, help).severity(severity);
    first.document.conclude(findings)
}

/// Whether a sync that applies the object fails on it.
fn is_refused(app: &App, sides @ [_, new]: [&Node; 2]) -> bool {
    updates::is_replaced_in_vain(sides, Some(app)) && !app.reruns(new) && !is_never_installed(new)
}

/// The objects that have `Replace=true`, or whose job or app has it.
fn under_option<'a>(transition: &Transition<'a>, app: &App) -> Vec<Kept<'a>> {
    let has_option = |sides: [&Node; 2]| marks::is_replaced_by_argo_cd(sides, &app.definition.root);
    let mut all = Vec::new();
    for &pair in &transition.jobs {
        let [Some(old), Some(new)] = pair else { continue };
        // An edited job object has a finding of its own, which names the fields.
        if !has_option([old.job().root(), new.job().root()])
            || new.is_job_object() && jobs::compare(pair, false).0 == Action::Update
        {
            continue;
        }
        let (before, after, job) = (old.delivered(), new.delivered(), new.job());
        for objects in pairs::objects([before.iter().collect(), after.iter().collect()], object_identity) {
            if let [Some(live), Some(applied)] = objects {
                all.push(Kept { sides: [live.clone(), applied.clone()], document: &job.document, job: Some(job) });
            }
        }
    }
    for &pair in &transition.objects {
        if let [Some((_, old)), Some((_, new))] = pair
            && has_option([&old.root, &new.root])
        {
            all.push(Kept { sides: [old.root.clone(), new.root.clone()], document: new, job: None });
        }
    }
    all
}
