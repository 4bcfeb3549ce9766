//! The parts of the comment that say what a merge does.

use std::collections::{BTreeMap, BTreeSet};

use super::text::{code, fenced, folded, table};
use super::{LARGE, SMALL};
use crate::base::words::{excerpt, path_excerpt};
use crate::pipeline::TargetCluster;
use crate::pipeline::diff::{Action, FieldChange, GpuChange, JobChange, Merge, ObjectChange};
use crate::report::diff;
use crate::report::style::printable;
use crate::sizing::Fit;

/// What a reviewer sees a job do. The gravest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Restart,
    Stop,
    Start,
    Update,
    /// A suspended job comes or goes, and no Pod with it.
    Add,
    Remove,
    Orphan,
    Edit,
}

impl Verb {
    fn of(change: &JobChange) -> Self {
        let is_refused = change.action == Action::Update && change.fields.iter().any(|field| field.refused);
        match (change.runs, change.action) {
            _ if is_refused => Self::Update,
            (_, Action::Orphan) => Self::Orphan,
            (_, Action::Edit) => Self::Edit,
            ([true, true], _) if change.is_restarted => Self::Restart,
            ([true, false], _) => Self::Stop,
            ([false, true], _) => Self::Start,
            (_, Action::Add) => Self::Add,
            (_, Action::Remove) => Self::Remove,
            _ => Self::Update,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Restart => "restart",
            Self::Stop => "stop",
            Self::Start => "start",
            Self::Update => "update",
            Self::Add => "add",
            Self::Remove => "remove",
            Self::Orphan => "orphan",
            Self::Edit => "edit",
        }
    }
}

fn fit_of_new_pods(change: &JobChange) -> Option<Fit> {
    if matches!(Verb::of(change), Verb::Start | Verb::Restart) { change.fit } else { None }
}

fn in_order(merge: &Merge) -> Vec<&JobChange> {
    let mut changed: Vec<_> = diff::changed_jobs(merge).collect();
    changed.sort_by_key(|change| Verb::of(change));
    changed
}

pub fn verbs(merge: &Merge) -> impl Iterator<Item = &'static str> {
    in_order(merge).into_iter().map(|change| Verb::of(change).name())
}

/// The GPUs of each cluster, if the merge has jobs on several.
pub fn by_cluster(merge: &Merge) -> String {
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    for change in &merge.changes {
        change.cluster.iter().for_each(|cluster| clusters.entry(cluster).or_default().push(change));
    }
    if clusters.len() < 2 || diff::changed_jobs(merge).next().is_none() {
        return String::new();
    }
    let row = |(name, changes): (&&TargetCluster, &Vec<&JobChange>)| {
        let changed = changes.iter().filter(|change| change.action != Action::Leave).count();
        let name = name.name().map_or("the top level's".into(), |name| target_name(&name));
        [name, format!("{changed} of {}", changes.len()), diff::gpus(GpuChange::total(changes.iter().copied()))]
    };
    table(
        ["Cluster", ":Jobs that change", ":GPUs of all its jobs"],
        &clusters.iter().map(row).collect::<Vec<_>>(),
        SMALL,
    )
}

pub fn jobs(merge: &Merge) -> String {
    let row = |change: &JobChange| {
        let verb = Verb::of(change);
        let fit = match fit_of_new_pods(change) {
            Some(Fit::Fits) => "yes",
            Some(Fit::Busy) => "**not now**",
            Some(Fit::Never) => "**never**",
            Some(Fit::Unknown) if change.killed_pods.is_some() => "unknown",
            _ => "",
        };
        let cause = match change.action {
            Action::Add if change.fields.is_empty() => "new job".into(),
            Action::Add => format!("{}: the old job is not pruned, and runs on", cause(&change.fields)),
            Action::Orphan => "no longer applied, but not pruned: it runs on".into(),
            Action::Remove if change.fields.is_empty() => "removed from Git".into(),
            Action::Remove => format!("deleted with its {}", cause(&change.fields)),
            _ => cause(&change.fields),
        };
        let effect = diff::update_effect(change).map(|effect| format!(": {effect}")).unwrap_or_default();
        let (verb, title) = (format!("**{}s**", verb.name()), code(&diff::title(change)));
        [
            verb,
            title,
            target_name(&change.target),
            change.applier.into(),
            diff::gpus(change.gpus),
            fit.into(),
            cause + &effect,
        ]
    };
    let rows: Vec<_> = in_order(merge).into_iter().map(row).collect();
    table(["Change", "Job", "Target", "Applied by", ":GPUs", "Fits", "Why"], &rows, LARGE)
}

pub fn objects(merge: &Merge) -> String {
    let row = |change: &ObjectChange| {
        let verb = match change.action {
            Action::Remove => "**deletes**",
            Action::Add => "creates",
            _ => "changes",
        };
        let users = diff::users(change, code).unwrap_or_default();
        [verb.into(), code(&diff::object_title(change)), target_name(&change.target), users, cause(&change.fields)]
    };
    table(
        ["Change", "Other object", "Target", "Used by", "Fields"],
        &merge.objects.iter().map(row).collect::<Vec<_>>(),
        SMALL,
    )
}

/// The risks that no finding tells of.
pub fn risks(merge: &Merge) -> impl Iterator<Item = String> {
    let subject = |title: String, target: &str| match target {
        "" => code(&title),
        name => format!("{} on {}", code(&title), target_name(name)),
    };
    let of_job = move |change: &JobChange| {
        let wait = match fit_of_new_pods(change) {
            Some(Fit::Busy) => Some("the new Pods must wait for room".into()),
            Some(Fit::Never) => Some("the new Pods can never start".into()),
            _ => None,
        };
        let parts: Vec<_> = diff::killed_pods(change)
            .map(|killed| format!("merging {killed}"))
            .into_iter()
            .chain(diff::rerun(change))
            .chain(diff::shared_cause(change, code))
            .chain(wait)
            .collect();
        (!parts.is_empty()).then(|| format!("{}: {}.", subject(diff::title(change), &change.target), parts.join("; ")))
    };
    let still_used = merge.objects.iter().filter(|change| change.is_still_used).map(move |change| {
        let users = diff::users(change, code).unwrap_or_default();
        format!("{} is deleted, and still used by {users}.", subject(diff::object_title(change), &change.target))
    });
    in_order(merge).into_iter().filter_map(of_job).chain(still_used)
}

pub fn fields(merge: &Merge) -> String {
    let of_jobs = in_order(merge).into_iter().map(|change| (diff::title(change), &change.target, &change.fields));
    let of_objects = merge.objects.iter().map(|change| (diff::object_title(change), &change.target, &change.fields));
    let mut edited = of_jobs.chain(of_objects).filter(|(_, _, fields)| !fields.is_empty()).peekable();
    if edited.peek().is_none() {
        return String::new();
    }
    let lines = edited.flat_map(|(title, target, fields)| {
        let place = if target.is_empty() { String::new() } else { format!(" on {target}") };
        let changes = fields.iter().map(|field| {
            let [before, after] = field.shown();
            format!("  {}\n-   {before}\n+   {after}\n", diff::field_title(field))
        });
        std::iter::once(format!("@@ {} @@\n", printable(&(title + &place)))).chain(changes)
    });
    folded("Changed fields", false, &fenced("diff", lines, LARGE))
}

pub fn target_name(target: &str) -> String {
    if target.is_empty() { String::new() } else { code(&path_excerpt(target)) }
}

/// The names of the first changed fields.
fn cause(fields: &[FieldChange]) -> String {
    const SHOWN: usize = 3;
    let names: BTreeSet<_> = fields.iter().map(FieldChange::short_name).collect();
    let shown = names.iter().take(SHOWN).map(|name| code(&excerpt(name)));
    shown.chain((names.len() > SHOWN).then(|| "…".into())).collect::<Vec<_>>().join(", ")
}
