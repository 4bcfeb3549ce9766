//! What a merge does to one job.

use std::collections::{BTreeMap, HashSet};

use super::fields::{self, FieldChange};
use super::pairs::Pair;
use super::{Action, kueue, updates};
use crate::apps::marks::{self, LiveAndNew};
use crate::cluster::Resource;
use crate::config::Emit;
use crate::deliver::{hooks, is_autoscaled};
use crate::job::{Extent, Job, RUN_ANNOTATION, Update};
use crate::pipeline::Target;
use crate::sizing::Outcome;
use crate::yaml::{Node, Step};

/// A job as one side of the merge has it.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub target: &'a Target,
    pub at: usize,
}

impl<'a> Version<'a> {
    pub fn job(self) -> &'a Job {
        &self.target.jobs[self.at]
    }

    pub fn outcome(self) -> &'a Outcome {
        &self.target.outcomes[self.at]
    }

    pub fn gpus(self) -> Option<i64> {
        self.outcome().gpus(self.job(), &self.target.settings.accelerators)
    }

    /// The replicas between the first and the last differ from those only in their index.
    pub fn delivered(self) -> Vec<Node> {
        self.target.delivered(self.at, Extent::Ends)
    }

    /// The Application, Kustomization or HelmRelease that applies it.
    pub fn app(self) -> Option<&'a Node> {
        self.target.app.as_ref().map(|app| &app.definition.root)
    }

    pub fn is_job_object(self) -> bool {
        self.job().emit == Some(Emit::Jobs)
    }

    /// Everything that its delivered objects are made from, but for priority classes.
    fn inputs(self) -> Node {
        let (job, accounts) = (self.job(), &self.target.yielded_accounts[self.at]);
        let delivery =
            [self.is_job_object(), job.is_renamed_on_edit(), is_autoscaled(job, &self.target.inventory.repo)];
        let inputs = [
            job.root().clone(),
            job.revision_inputs(),
            job.adopted_name().into(),
            job.namespace.as_ref().into(),
            job.backend.name().into(),
        ];
        Node::from_items(inputs.into_iter().chain([Node::from_items(delivery), Node::from_items(accounts)]))
    }
}

/// Whether PodGroups may differ although no job does.
pub fn have_other_priorities([old, new]: [&Target; 2]) -> bool {
    let values = |target: &Target| -> Vec<_> {
        let classes = target.inventory.list(Resource::PRIORITY_CLASS, "");
        classes.map(|class| (class.name().to_owned(), class["value"].as_int())).collect()
    };
    values(old) != values(new)
}

pub fn compare(pair: Pair<Version>, have_other_priorities: bool) -> (Action, Vec<FieldChange>) {
    match pair {
        [Some(old), Some(new)] if !have_other_priorities && fields::is_same(&old.inputs(), &new.inputs()) => {
            (Action::Leave, Vec::new())
        }
        [Some(old), Some(new)] => edit(old, new),
        [Some(_), None] => (Action::Remove, Vec::new()),
        _ => (Action::Add, Vec::new()),
    }
}

fn edit(old: Version, new: Version) -> (Action, Vec<FieldChange>) {
    let (before, after) = (old.delivered(), new.delivered());
    let mut causes = revision_changes(old.job(), new.job());
    if old.is_job_object() != new.is_job_object() || old.job().delivered_name() != new.job().delivered_name() {
        let adoption = || FieldChange::new("muster.lock", old.job().delivered_name(), new.job().delivered_name());
        let switch = delivery_switch(old, new).or_else(|| causes.is_empty().then(adoption));
        let refused = in_place(old, new, &before, &after).into_iter().filter(|field| field.refused);
        return (Action::Restart, switch.into_iter().chain(causes).chain(refused).collect());
    }
    // A job object that keeps its name never learns of these.
    causes.retain(|field| field.path == RUN_ANNOTATION || field.is_under(&["referenced"]));
    let mut changed: Vec<_> = causes.into_iter().map(|field| field.with_effect(Update::Ignored)).collect();
    let is_new = |field: &FieldChange| !field.is_under(&["metadata", "annotations", RUN_ANNOTATION]);
    changed.extend(in_place(old, new, &before, &after).into_iter().filter(is_new));
    let is_unchanged = changed.is_empty() && fields::is_same(&Node::from_items(before), &Node::from_items(after));
    (if is_unchanged { Action::Leave } else { Action::Update }, changed)
}

/// The fields of a job that have the version of its chart, and so change when Flux adds another commit to that, or none.
pub fn changed_by_commit(old: Version, new: Version) -> Vec<FieldChange> {
    let root = new.job().root();
    let Some(app) = &new.target.app else { return Vec::new() };
    let Some([own, other]) = app.across_commits(root) else { return Vec::new() };
    let sides @ [before, after] = if app.loses_commit_in_version() { [other, own] } else { [own, other] };
    let edit = updates::ObjectEdit::new(sides);
    let judged = |field: FieldChange| {
        if field.is_under(&["metadata", "name"]) {
            return Some(field.with_effect(Update::Restarts));
        }
        // A post-renderer may have taken the version out again.
        let is_applied = field.is_under(&["spec"]) && root.at(&field.steps.0) == own.at(&field.steps.0);
        is_applied.then(|| by_operator(old, new, &edit, field))
    };
    fields::between(before, after).into_iter().filter_map(judged).collect()
}

fn delivery_switch(old: Version, new: Version) -> Option<FieldChange> {
    let emit = |version: Version| if version.is_job_object() { "jobs" } else { "pods" };
    let on_edit = |version: Version| if version.job().is_renamed_on_edit() { "replace" } else { "update" };
    let settings = [("emit", emit(old), emit(new)), ("on-edit", on_edit(old), on_edit(new))];
    let (name, before, after) = settings.into_iter().find(|(_, before, after)| before != after)?;
    Some(FieldChange::new(name, before, after))
}

/// The inputs of the revision that differ, under the names that the user knows them by.
fn revision_changes(old: &Job, new: &Job) -> Vec<FieldChange> {
    let renamed = |field: FieldChange| match (&field.steps.0[..], field.path.strip_prefix("referenced.")) {
        ([Step::Key(key)], _) if key == "run" => FieldChange::new(RUN_ANNOTATION, field.before, field.after),
        (_, Some(inside)) => FieldChange { path: inside.into(), ..field },
        _ => field,
    };
    let changed = fields::between(&old.revision_inputs(), &new.revision_inputs());
    changed.into_iter().filter(|field| !field.is_respelled_quantity()).map(renamed).collect()
}

/// The changes to objects that keep their names. A change that every replica has is given once.
fn in_place(old: Version, new: Version, before: &[Node], after: &[Node]) -> Vec<FieldChange> {
    let earlier: BTreeMap<_, _> = before.iter().map(|object| ((object.kind(), object.name()), object)).collect();
    let (mut changed, mut seen) = (Vec::new(), HashSet::new());
    for object in after {
        match earlier.get(&(object.kind(), object.name())) {
            Some(was) if old.is_job_object() && was.kind() == old.job().kind.name => {
                let defaults: BTreeMap<_, _> = old.job().operator.job_object(old.job()).writes.into_iter().collect();
                let edit = updates::ObjectEdit::new([old.job().root(), new.job().root()]);
                // The stored job has its webhook's defaults already, so writing one out changes nothing.
                let judged = |field: FieldChange| match defaults.get(&field.steps) {
                    Some(default) if !field.before.exists() && *default == field.after => {
                        field.with_effect(Update::Applied)
                    }
                    _ => by_operator(old, new, &edit, field),
                };
                changed.extend(fields::between(was, object).into_iter().map(judged));
            }
            Some(was) => {
                let own = updates::between(was, object).into_iter();
                let named = |field: FieldChange| FieldChange {
                    path: format!("{} {}: {}", object.kind(), object.name(), field.path),
                    is_of_part: true,
                    ..field
                };
                changed.extend(own.filter(|field| seen.insert((object.kind(), field.path.clone()))).map(named));
            }
            None => {}
        }
    }
    changed
}

fn by_operator(old: Version, new: Version, edit: &updates::ObjectEdit, field: FieldChange) -> FieldChange {
    let (job, roots) = (old.job(), [old.job().root(), new.job().root()]);
    let default = job.facts().defaults.at(&field.steps.0);
    let spells_default = [&field.before, &field.after].iter().all(|value| !value.exists() || *value == default);
    if spells_default
        || edit.is_stored_alike(&field)
        || field.is_respelled_quantity()
        || hooks::is_made_for_each_sync(job, new.app(), &new.target.settings)
    {
        return field.with_effect(Update::Applied);
    }
    let is_refused = updates::is_refused(roots, &field)
        || job.operator.refuses_update(roots, &field.steps)
        || updates::is_replaced_in_vain(roots, new.target.app.as_deref());
    let effect = if is_refused {
        Update::Refused
    } else if field.is_under(&["spec"]) {
        let effect_under = |job: &Job| {
            if field.before.exists() {
                job.operator.on_update(&field.steps)
            } else {
                job.operator.on_addition(&field.steps)
            }
        };
        // The edit may also change how the operator takes edits, and then the new way counts.
        match [job, new.job()].map(effect_under) {
            [Update::Restarts, now @ Update::Ignored] | [Update::Ignored, now @ Update::Restarts] => now,
            [before, _] => before,
        }
    } else if matches!(field.steps.keys()[..], ["metadata", map @ ("labels" | "annotations"), key]
        if job.operator.restarts_for_metadata(map, key))
    {
        Update::Restarts
    } else if field.is_under(&["apiVersion"]) {
        Update::Unknown
    } else {
        Update::Applied
    };
    let effect = kueue::effect([job, new.job()], &field, effect);
    if effect == Update::Refused && is_forced([old, new]) {
        return FieldChange { is_forced: true, ..field.with_effect(Update::Restarts) };
    }
    field.with_effect(effect)
}

/// Whether Argo CD or Flux deletes the object and makes it again when an update is refused.
pub fn is_forced(versions @ [_, new]: [Version; 2]) -> bool {
    forces(new.app(), versions.map(|version| version.job().root()))
}

/// The same for any object. `app` is the definition of the app that applies it, if that is known.
pub fn forces(app: Option<&Node>, sides: LiveAndNew) -> bool {
    marks::is_forced(sides, app.unwrap_or(const { &Node::NULL }))
}
