//! Syncs that fail under Argo CD's `Replace=true`, on objects that the merge need not even edit.

use std::cell::LazyCell;

use super::edits::EDIT_NOT_APPLIED;
use super::is_meant;
use crate::apps::marks::{self, LiveAndNew};
use crate::apps::{App, AppKind};
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::source::Span;
use crate::base::words;
use crate::deliver::hooks::is_never_installed;
use crate::job::Job;
use crate::k8s::document::Document;
use crate::pipeline::diff::jobs::{self, Version};
use crate::pipeline::diff::pairs::{self, object_identity};
use crate::pipeline::diff::transition::Transition;
use crate::pipeline::diff::{Action, hooks, updates};
use crate::yaml::Node;

/// An object that is delivered after the merge.
struct Applied<'a> {
    /// What the merge's sync finds in the cluster.
    live: Option<Node>,
    new: Node,
    document: &'a Document,
    job: Option<&'a Job>,
}

impl Applied<'_> {
    fn sides(&self) -> LiveAndNew<'_> {
        [self.live.as_ref().unwrap_or(&self.new), &self.new]
    }

    /// Only the first and the last of a job's bare Pods are compared, so they go by the job's name.
    fn title(&self) -> String {
        let new = &self.new;
        match self.job {
            Some(job) if new.kind() == "Pod" && job.root().kind() != "Pod" => format!("the Pods of `{}`", job.name),
            _ => format!("the {} `{}`", new.kind(), new.name()),
        }
    }
}

/// One finding for the whole app, if the merge starts a sync that fails, or is the cause that later ones do.
pub fn check_replacements(transition: &Transition) -> Vec<Diagnostic> {
    let [old_app, Some(app)] = transition.sides.map(|side| side?.app.as_deref()) else { return Vec::new() };
    let is_new_here = transition.has_new_owner();
    let is_unknown = transition.is_move() && !is_new_here || transition.sides[0].is_some_and(|old| !old.is_built());
    if app.kind != AppKind::Application || is_unknown {
        return Vec::new();
    }
    let mut all = under_option(transition, app);
    all.retain(|it| !is_meant(&it.new, it.job, &EDIT_NOT_APPLIED));
    let (mut failing, mut passing): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| it.live.is_some() && is_refused(app, it.sides()));

    let cause = LazyCell::new(|| hooks::first_change(transition));
    failing.retain(|it| {
        let sides @ [live, new] = it.sides();
        let failed_before = old_app.is_some_and(|old| old.applies_unchanged() && is_refused(old, [live; 2]));
        let is_due_to_merge = is_new_here
            || !hooks::is_in_sync(app, sides)
            || app.applies_unchanged() && (!failed_before || cause.is_some());
        // An edit that is refused in any case has a finding of its own, which names the fields.
        is_due_to_merge && !updates::between(live, new).iter().any(|field| field.refused)
    });
    // The merge's own sync creates these, or forces them one last time.
    passing.retain(|it| app.applies_unchanged() && is_refused(app, [&it.new; 2]));
    let is_later = failing.is_empty();
    if is_later {
        failing = passing;
    }
    // A Job with a time to live may be gone by then. An option that leaves Git may have left the cluster already.
    let may_pass = |it: &Applied| {
        let [live, new] = it.sides();
        live["spec"]["ttlSecondsAfterFinished"].exists()
            || !marks::is_replaced_by_argo_cd([new; 2], &app.definition.root)
    };
    failing.sort_by_key(may_pass);
    let Some(first) = failing.first() else { return Vec::new() };

    let mut titles: Vec<_> = failing.iter().map(Applied::title).collect();
    titles.dedup();
    let sync = match &*cause {
        _ if is_later => "each later sync".into(),
        Some(cause) => format!("the sync that the change to {cause} starts"),
        None => "the next sync".into(),
    };
    let verb = if may_pass(first) { "may" } else { "will" };
    let severity = if is_later || may_pass(first) { Severity::Warning } else { Severity::Error };
    let message = format!(
        "the cluster refuses to replace {} under `Replace=true`, so {sync} {verb} fail",
        words::some_of(titles, 3)
    );
    let help = if marks::is_replaced_by_argo_cd(first.sides(), &Node::NULL) {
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
fn under_option<'a>(transition: &Transition<'a>, app: &App) -> Vec<Applied<'a>> {
    let has_option = |sides: LiveAndNew| marks::is_replaced_by_argo_cd(sides, &app.definition.root);
    let mut all = Vec::new();
    for &pair in &transition.jobs {
        let [old, Some(new)] = pair else { continue };
        let (job, roots) = (new.job(), [old.unwrap_or(new), new].map(|it| it.job().root()));
        if !has_option(roots) {
            continue;
        }
        let kept = if transition.handover(pair).is_some() { None } else { old };
        // A job object that takes no edit has a finding of its own, which names the fields.
        if new.is_job_object() && is_refused(app, roots) && jobs::compare([kept, Some(new)], false).0 == Action::Update
        {
            continue;
        }
        let (before, after) = (kept.map(Version::delivered).unwrap_or_default(), new.delivered());
        for objects in pairs::objects([before.iter().collect(), after.iter().collect()], object_identity) {
            if let [live, Some(new)] = objects.map(Option::<&Node>::cloned) {
                all.push(Applied { live, new, document: &job.document, job: Some(job) });
            }
        }
    }
    for &pair in &transition.objects {
        let [old, Some((_, new))] = pair else { continue };
        let mut live = old.map(|(_, old)| &old.root);
        live.take_if(|old| transition.has_new_owner() && transition.disposal.deletes(old));
        if has_option([live.unwrap_or(&new.root), &new.root]) {
            all.push(Applied { live: live.cloned(), new: new.root.clone(), document: new, job: None });
        }
    }
    all
}
