//! What a comparison cannot know, or has left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::pairs::object_identity;
use super::transition::Transition;
use crate::apps::{self, AppKind};
use crate::base::paths::relative_to;
use crate::base::words;
use crate::input::{Base, Files};
use crate::pipeline::{Analysis, Building, Fate, Target};

pub const GAINS_NAMESPACE: &str =
    "What had no namespace is taken to be in the one that it now gets. If it was applied to another, it starts again.";

/// The files that the merge adds, edits or removes, and that hold something which muster could not judge.
pub fn unjudged_edits(base: &Base, sides: [&Analysis; 2], transitions: &[Transition]) -> BTreeSet<PathBuf> {
    let fates = sides.iter().flat_map(|side| &side.report.fates);
    let unbuilt =
        fates.filter(|(_, fate)| matches!(fate, Fate::NotBuilt(_) | Fate::Unchecked(_))).map(|(path, _)| &**path);
    // A job that the cluster would refuse may not have been read, and is then in no list of changes.
    let [_, after] = sides;
    let has_lost_jobs = after.targets.iter().map(|target| target.jobs.len()).sum::<usize>() < after.report.summary.jobs;
    let refusals =
        after.report.diagnostics.iter().filter(|found| found.is_refusal() && (has_lost_jobs || found.object.is_none()));
    let suspects: BTreeSet<_> = unbuilt.chain(refusals.map(|found| found.location.source.path())).collect();
    let of_apps = transitions.iter().filter_map(|transition| transition.unjudged_edit(base));
    let edited = suspects.into_iter().filter(|path| base.differs_in(path)).chain(of_apps).map(PathBuf::from);
    edited.chain(edits_in_opaque_folders(base, transitions)).chain(edits_to_output_apps(transitions)).collect()
}

/// The plan compares an output folder as muster writes it, and so does not see what its app then picks or changes.
fn edits_to_output_apps(transitions: &[Transition]) -> Vec<PathBuf> {
    const FIELDS: &str = "path sourceRef targetNamespace namePrefix nameSuffix patches images components postBuild \
        commonMetadata kubeConfig source sources destination";
    let mut edited = Vec::new();
    for transition in transitions {
        let [Some(old), Some(new)] = transition.sides else { continue };
        let has_output = |it: &Target| it.is_own_input() && it.settings.out.as_deref().is_some_and(Path::exists);
        if !has_output(old) || !has_output(new) || transition.is_move() {
            continue;
        }
        let apps = [old, new].map(|target| target.app.as_deref());
        let [before, after] = apps.map(|app| app.map(|app| &app.definition.root["spec"]));
        let is_same = match (before, after) {
            (Some(before), Some(after)) => FIELDS.split(' ').all(|field| before[field] == after[field]),
            (before, after) => before.is_none() && after.is_none(),
        };
        if !is_same {
            edited.extend(apps[1].or(apps[0]).and_then(|app| app.defined_in.first()).cloned());
        }
    }
    edited
}

/// If muster cannot list the apps of an ApplicationSet, one of them may apply any file in the folders that the set names.
/// So may another plugin that runs at the top of the repo.
fn edits_in_opaque_folders(base: &Base, transitions: &[Transition]) -> Vec<PathBuf> {
    let mut edited = Vec::new();
    for (side, files) in [Files::Commit(base), Files::WorkTree].into_iter().enumerate() {
        let targets = transitions.iter().filter_map(|transition| transition.sides[side]);
        let unbuilt = targets.filter(|target| target.build == Building::Unknown).filter_map(|it| it.app.as_deref());
        let mut folders: BTreeSet<&PathBuf> = BTreeSet::new();
        for app in unbuilt {
            let spec = &app.definition.root["spec"];
            let mut sources = spec["sources"].items().iter().chain([&spec["source"]]);
            if app.kind == AppKind::ApplicationSet {
                folders.extend(&app.folders);
            } else if app.plugins.is_empty() && sources.any(|source| source["plugin"].exists()) {
                folders.extend(app.folders.iter().filter(|folder| folder.join(".git").exists()));
            }
        }
        for folder in folders {
            let mut paths = apps::files_under(folder, true, files);
            paths.retain(|path| !Base::is_weights_or_data(path));
            apps::drop_ignored(&mut paths, folder, true, files);
            let names = paths.iter().map(|path| PathBuf::from(relative_to(Path::new("."), &files.name(path))));
            edited.extend(names.filter(|name| base.differs_in(name)));
        }
    }
    edited
}

pub fn of_unjudged_edits(edited: &BTreeSet<PathBuf>) -> Option<String> {
    let files = first_and_more(edited.iter().map(|path| path.display()), "file")?;
    Some(format!("This merge edits {files}, which could not be checked. It may change a job that is not listed here."))
}

pub fn of_sides(base: &Base, before: &Analysis, after: &Analysis) -> Vec<String> {
    let jobs_before: usize = before.targets.iter().map(|target| target.jobs.len()).sum();
    let caveats = [
        (
            !base.is_merge_base,
            format!(
                "No common ancestor was found, as in a shallow clone, so this compares with {} itself.",
                base.reference
            ),
        ),
        (
            before.has_errors() && (jobs_before < before.report.summary.jobs || jobs_before == 0),
            "The base has errors, and a job that could not be read there shows as added.".into(),
        ),
        (
            before.report.summary.unchecked > 0,
            "Some files of the base could not be checked, and a job in one of them shows as added or not at all."
                .into(),
        ),
        (
            after.has_errors() && !after.has_direct_apps,
            "Nothing is rendered until the errors are fixed, and a job that cannot be read is left out here.".into(),
        ),
        (
            after.has_errors() && after.has_direct_apps,
            "The errors do not keep an app from syncing, and a job that cannot be read is left out here.".into(),
        ),
    ];
    caveats.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}

pub fn of_narrowing(before: &Analysis, after: &Analysis) -> Option<String> {
    if let Some(chosen) = after.targets.iter().chain(&before.targets).find(|target| target.is_chosen) {
        let name = chosen.listed_name();
        return Some(format!("This compares only the target `{name}`. The merge may change jobs elsewhere."));
    }
    let selection = after.targets.iter().map(|target| &target.env.selection).find(|own| !own.is_of_app)?;
    let names: Vec<String> = selection.named.iter().map(|path| relative_to(Path::new("."), path)).collect();
    if names.iter().any(String::is_empty) {
        return None;
    }
    Some(format!("This compares only {}. The merge may change jobs elsewhere.", first_and_more(names, "path")?))
}

/// Names both clusters of each app with jobs that gets another destination, since its jobs show on each.
pub fn of_redirections(transitions: &[Transition]) -> Vec<String> {
    let mut left = BTreeMap::new();
    for transition in transitions.iter().filter(|transition| !transition.jobs.is_empty()) {
        if let [Some(old), None] = transition.sides
            && let Some(app) = old.app.as_deref()
        {
            left.insert((object_identity(&app.definition.root), &app.defined_in), &app.cluster);
        }
    }
    let mut lines = Vec::new();
    for transition in transitions {
        if let [None, Some(new)] = transition.sides
            && let Some(app) = new.app.as_deref()
            && let Some(from) = left.remove(&(object_identity(&app.definition.root), &app.defined_in))
            && *from != app.cluster
        {
            lines.push(format!("{} changes its destination from {from} to {}.", new.listed_name(), app.cluster));
        }
    }
    lines
}

/// Names the apps with jobs that a parent takes up. Their files alone do not show whether anybody has applied them yet.
pub fn of_adoptions(transitions: &[Transition]) -> Option<String> {
    let mut names = Vec::new();
    for transition in transitions.iter().filter(|transition| !transition.jobs.is_empty() && !transition.is_move()) {
        if let [Some(old), Some(new)] = transition.sides
            && let (Some(from), Some(to)) = (&old.app, &new.app)
            && from.defined_in.len() < to.defined_in.len()
            && from.defined_in.last() != to.defined_in.last()
        {
            names.push(new.listed_name());
        }
    }
    let apps = first_and_more(names, "app")?;
    Some(format!("A parent app takes up {apps}. Any job there starts, unless somebody has applied its app by hand."))
}

pub fn of_moves(moved: Vec<String>) -> Option<String> {
    let others = (moved.len() > 1).then(|| format!(" (and {})", words::count(moved.len() - 1, "more job")));
    Some(format!(
        "{}{}. If the two folders belong to different Argo CD apps, that restarts it.",
        moved.first()?,
        others.unwrap_or_default()
    ))
}

/// Reads like `a.yaml and 2 more files`. It is `None` if there is no item.
fn first_and_more(items: impl IntoIterator<Item = impl Display>, noun: &str) -> Option<String> {
    let mut items = items.into_iter();
    let first = items.next()?;
    Some(match items.count() {
        0 => first.to_string(),
        others => format!("{first} and {}", words::count(others, &format!("more {noun}"))),
    })
}
