//! What a merge would do, for a terminal. The wording is shared with the pull request comment.

use std::collections::HashSet;

use anstyle::Style;

use super::style::{self, paint, printable};
use super::table;
use crate::base::words::{self, count};
use crate::job::Update;
use crate::pipeline::diff::{Action, FieldChange, GpuChange, JobChange, Merge, ObjectChange};

const FIELDS_SHOWN: usize = 8;
const USERS_SHOWN: usize = 3;

pub fn human(merge: &Merge) -> String {
    let jobs: Vec<_> = changed_jobs(merge).collect();
    let heading = paint(style::STRONG, format_args!("Merging into {}", printable(&merge.reference)));
    let mut text = format!("{heading} {}\n", summary(merge, jobs.iter().map(|change| change.action.name())));
    text.extend(merge.evictions.iter().map(|it| table::wrapped("  ", &on_target(it.what.described(), &it.target))));
    let job_row = |change: &&JobChange| {
        let gpus = match gpus(change.gpus).as_str() {
            "0" => String::new(),
            "1" => "1 GPU".into(),
            several => format!("{several} GPUs"),
        };
        let applier =
            if change.applier.is_empty() { String::new() } else { format!(" (applied by {})", change.applier) };
        let hazard = hazard(change).map(|text| paint(style::ERROR, text)).unwrap_or_default();
        vec![action(change.action), on_target(title(change), &change.target) + &applier, gpus, hazard]
    };
    let object_row = |change: &ObjectChange| {
        let users = users(change, printable).map(|users| format!("used by {users}"));
        let hazard = object_hazard(change).map(|text| paint(style::ERROR, text)).unwrap_or_default();
        vec![action(change.action), on_target(object_title(change), &change.target), users.unwrap_or_default(), hazard]
    };
    text += &with_fields(jobs.iter().map(job_row).collect(), jobs.iter().map(|change| &change.fields[..]));
    text += &with_fields(
        merge.objects.iter().map(object_row).collect(),
        merge.objects.iter().map(|change| &change.fields[..]),
    );
    text + &merge.caveats.iter().map(|caveat| format!("{}\n", printable(caveat))).collect::<String>()
}

/// Aligned rows, each with its changed fields below it.
fn with_fields<'a>(rows: Vec<Vec<String>>, fields: impl Iterator<Item = &'a [FieldChange]>) -> String {
    let mut text = String::new();
    for (line, fields) in table::aligned("  ", &rows).lines().zip(fields) {
        text += &format!("{line}\n");
        for field in fields.iter().take(FIELDS_SHOWN) {
            let [before, after] = field.shown();
            let (before, after) = (paint(style::REMOVED, before), paint(style::ADDED, after));
            text += &format!("    {}\n      {before} → {after}\n", field_title(field));
        }
        if fields.len() > FIELDS_SHOWN {
            text += &format!("    and {}\n", count(fields.len() - FIELDS_SHOWN, "more field"));
        }
    }
    text
}

fn action(action: Action) -> String {
    let colour: Style = match action {
        Action::Restart | Action::Remove => style::ERROR,
        Action::Update | Action::Orphan => style::WARNING,
        Action::Add | Action::Edit | Action::Leave => style::GOOD,
    };
    paint(colour, action.name())
}

fn on_target(title: String, target: &str) -> String {
    printable(&if target.is_empty() { title } else { format!("{title} on {target}") })
}

pub fn changed_jobs(merge: &Merge) -> impl Iterator<Item = &JobChange> + Clone {
    merge.changes.iter().filter(|change| change.action != Action::Leave)
}

/// Follows "Merging": `restarts 1 job and adds 2 jobs (GPUs 16 → 40).` `verbs` has one for each changed job, grouped.
pub fn summary<'a>(merge: &Merge, verbs: impl Iterator<Item = &'a str>) -> String {
    if merge.failure.is_some() {
        return "may change any job, since there is nothing to compare with.".into();
    }
    let evicted =
        merge.evictions.iter().filter(|it| it.what.is_evicted).map(|it| (&it.target, it.what.victim.to_string()));
    let verbs: Vec<_> = std::iter::repeat_n("evict", evicted.collect::<HashSet<_>>().len()).chain(verbs).collect();
    let parts = verbs.chunk_by(PartialEq::eq).map(|group| format!("{}s {}", group[0], count(group.len(), "job")));
    let total = (merge.gpus.before != merge.gpus.after).then(|| format!(" (GPUs {})", gpus(merge.gpus)));
    let unjudged = (merge.unchecked_edits > 0)
        .then(|| format!("edits {} that could not be checked", count(merge.unchecked_edits, "file")));
    let none = if unjudged.is_some() { "changes no other job" } else { "changes no job" };
    let jobs = words::series(unjudged.into_iter().chain(parts).chain(verbs.is_empty().then(|| none.into())), "and");
    let objects = (!merge.objects.is_empty()).then(|| {
        let link = if verbs.is_empty() { "but" } else { "and changes" };
        format!(", {link} {}", count(merge.objects.len(), "other object"))
    });
    let unchecked = (merge.unchecked > 0).then(|| format!("; {} unchecked", merge.unchecked));
    format!("{jobs}{}{}{}.", total.unwrap_or_default(), objects.unwrap_or_default(), unchecked.unwrap_or_default())
}

pub fn title(change: &JobChange) -> String {
    format!("{} {}/{}", change.kind, change.namespace, change.name)
}

pub fn object_title(change: &ObjectChange) -> String {
    let slash = if change.namespace.is_empty() { "" } else { "/" };
    format!("{} {}{slash}{}", change.kind, change.namespace, change.name)
}

/// The field's path, and what becomes of it unless that is the obvious.
pub fn field_title(field: &FieldChange) -> String {
    let remark = match field.effect {
        None | Some(Update::Applied) => "",
        Some(Update::Unknown) => " (up to the operator)",
        Some(Update::Restarts) => " (restarts the Pods)",
        Some(Update::Ignored) => " (does not reach what runs)",
        Some(Update::Refused) => " (refused)",
    };
    format!("{}{remark}", printable(&field.path))
}

pub fn gpus(change: GpuChange) -> String {
    let [before, after] =
        [change.before, change.after].map(|number| number.map_or("?".into(), |number| number.to_string()));
    if before == after { after } else { format!("{before} → {after}") }
}

/// The first jobs that use an object, each written by `show`.
pub fn users(change: &ObjectChange, show: impl Fn(&str) -> String) -> Option<String> {
    let users = change.used_by.iter().map(|job| show(job));
    (!change.used_by.is_empty()).then(|| words::some_of(users, USERS_SHOWN))
}

pub fn killed_pods(change: &JobChange) -> Option<String> {
    change.killed_pods.filter(|&pods| pods > 0).map(|pods| format!("kills {}", count(pods, "running Pod")))
}

pub fn rerun(change: &JobChange) -> Option<String> {
    change.runs_again.then(|| "it has finished, and will run again".into())
}

/// The shared files that restart a job, each written by `show`.
pub fn shared_cause(change: &JobChange, show: impl Fn(&str) -> String) -> Option<String> {
    let files = words::series(change.shared_files.iter().take(USERS_SHOWN).map(|file| show(file)), "and");
    (!files.is_empty()).then(|| format!("its own files are unchanged, and the restart comes from {files}"))
}

/// What becomes of an edit of a job that keeps its name.
pub fn update_effect(change: &JobChange) -> Option<&'static str> {
    Some(match change.fields.iter().filter_map(|field| field.effect).max()? {
        Update::Applied => "applied in place",
        Update::Unknown => "up to its operator",
        Update::Restarts => "its Pods are made again",
        Update::Ignored => "running Pods do not get it",
        Update::Refused => "the cluster will refuse it",
    })
}

/// What a reviewer must not miss.
fn hazard(change: &JobChange) -> Option<String> {
    let is_notable = change.fields.iter().any(|field| field.effect > Some(Update::Applied));
    let effect = if is_notable { update_effect(change).map(String::from) } else { None };
    let parts = [killed_pods(change), rerun(change), shared_cause(change, printable), effect];
    parts.into_iter().flatten().reduce(|text, part| format!("{text}; {part}"))
}

fn object_hazard(change: &ObjectChange) -> Option<&'static str> {
    let hazards = [
        (change.deletes_data, "deletes data"),
        (change.is_still_used, "still in use"),
        (change.fields.iter().any(|field| field.refused), "the cluster will refuse it"),
    ];
    hazards.into_iter().find_map(|(applies, text)| applies.then_some(text))
}
