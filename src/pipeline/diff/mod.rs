//! What merging the work tree into a base would do to each job and each other object.

mod admission;
mod cascade;
mod caveats;
mod change;
mod disposal;
mod evictions;
mod fields;
mod held_charts;
mod hooks;
mod ignored;
mod jobs;
mod kueue;
mod lineage;
mod migrations;
mod pairs;
mod pods;
mod pruned;
mod reach;
mod rules;
mod shared;
mod spelling;
mod target;
mod transition;
mod unjudged;
mod updates;
mod users;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

pub use self::admission::applied_namespaces;
pub use self::change::{Action, GpuChange, JobChange, ObjectChange};
pub use self::evictions::{Eviction, evictions};
pub use self::fields::FieldChange;
pub use self::lineage::Lineage;
pub use self::pods::PodIndex;
pub use self::pruned::Pruning;
use self::target::{TargetComparison, TargetDiff};
use self::transition::Transition;
pub use self::unjudged::without_base;
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::paths::relative_to;
use crate::input::Base;
use crate::pipeline::{Analysis, Fate, Target};

#[derive(Serialize)]
pub struct Merge {
    #[serde(rename = "ref")]
    pub reference: String,
    pub commit: String,
    /// Why the base could not be judged. The lists are then empty, and say nothing of what changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    pub gpus: GpuChange,
    /// The gravest change comes first.
    pub changes: Vec<JobChange>,
    pub objects: Vec<ObjectChange>,
    pub evictions: Vec<Eviction>,
    /// What limits the comparison.
    pub caveats: Vec<String>,
    /// How many files hold a job that muster could not judge, and so could not compare.
    #[serde(skip)]
    pub unchecked: usize,
    /// How many files the merge edits whose effect is unknown for that reason.
    #[serde(skip)]
    pub unchecked_edits: usize,
}

/// Also adds what it finds wrong with the merge to the report of `after`.
pub fn compare(base: &Base, before: &Analysis, after: &mut Analysis) -> Merge {
    let mut transitions = transition::transitions(before, &after.targets, &after.apps);
    hooks::note_new_revisions(&mut transitions, base);
    let mut edited = caveats::unjudged_edits(base, [before, after], &transitions);
    let diffs = compare_targets(&transitions, base, [before, after]);
    let lists_jobs = diffs.iter().flat_map(|(_, diff)| &diff.jobs).any(|change| change.action != Action::Leave);
    let (files, of_charts): (Vec<_>, Vec<_>) = held_charts::caveats(base, &transitions, lists_jobs).into_iter().unzip();
    edited.extend(files);
    let (unchecked_edits, mut caveats) = (edited.len(), Vec::from_iter(caveats::of_unjudged_edits(&edited)));
    caveats.extend(of_charts);
    caveats.extend(admission::shut_out(before, after));
    caveats.extend(caveats::of_sides(base, before, after));
    caveats.extend(caveats::of_redirections(&transitions));
    caveats.extend(caveats::of_adoptions(&transitions));
    caveats.extend(caveats::of_narrowing(before, after));
    let (mut changes, mut objects, mut moved, mut gains_namespace) = (Vec::new(), Vec::new(), Vec::new(), false);
    let (mut diagnostics, mut pruned_owners, mut said) = (Vec::new(), Vec::new(), HashSet::new());
    for (target, diff) in diffs {
        // A target that gains something from another is in several transitions.
        caveats.extend(diff.caveats.into_iter().filter(|caveat| said.insert(caveat.clone())));
        changes.extend(diff.jobs);
        objects.extend(diff.objects);
        moved.extend(diff.moved);
        pruned_owners.extend(diff.pruned_owners);
        gains_namespace |= diff.gains_namespace;
        let name = (!target.name.is_empty()).then(|| Arc::from(target.name.as_str()));
        let named = diff.diagnostics.into_iter().map(|found| Diagnostic { target: name.clone(), ..found });
        diagnostics.push((named.collect(), &*target.settings));
    }
    diagnostics.extend(admission::refused_edits(before, &after.targets, &after.report.diagnostics));
    diagnostics.extend(migrations::check(before, &after.targets));
    cascade::remove_held(&mut changes, &pruned_owners);
    diagnostics.iter_mut().flat_map(|(found, _)| found).for_each(|found: &mut Diagnostic| found.is_about_merge = true);
    after.report.add(diagnostics);
    let of_objects = objects.iter_mut().flat_map(|change: &mut ObjectChange| &mut change.fields);
    for field in changes.iter_mut().flat_map(|change: &mut JobChange| &mut change.fields).chain(of_objects) {
        [before, after].iter().for_each(|side| field.conceal(&side.report.confidential));
    }
    changes.sort_by_key(|change| change.action);
    objects.sort_by_key(|change| change.action);
    caveats.extend(caveats::of_moves(moved));
    if gains_namespace {
        caveats.push(caveats::GAINS_NAMESPACE.into());
    }
    Merge {
        reference: base.reference.clone(),
        commit: base.commit.clone(),
        failure: None,
        gpus: GpuChange::of_one_cluster(&changes),
        changes,
        objects,
        evictions: evictions::caused(before, after),
        caveats,
        unchecked: after.report.summary.unchecked,
        unchecked_edits,
    }
}

/// What the merge does in each transition, with its newer target.
fn compare_targets<'a>(
    transitions: &[Transition<'a>],
    base: &Base,
    sides: [&Analysis; 2],
) -> Vec<(&'a Target, TargetDiff)> {
    let [_, after] = sides;
    let files_with_errors = &files_with_errors(after);
    let newly_broken = transitions.iter().filter(|it| it.stops_building()).filter_map(|it| it.sides[1]?.app.as_ref());
    let broken_apps: HashSet<_> = newly_broken.filter_map(|app| app.defined_in.first().cloned()).collect();
    let users = &sides.map(|side| users::UsersByCluster::new(&side.targets));
    let sharing = &shared::Sharing::new(&after.targets);
    let mut diffs = Vec::new();
    for transition in transitions {
        let Some(target) = transition.sides[1].or(transition.sides[0]) else { continue };
        let is_cut_short = transition.is_cut_short(&broken_apps);
        let mut diff = TargetComparison { sharing, users, transition, target, files_with_errors, is_cut_short }.run();
        transition.limit(&mut diff, base);
        diff.diagnostics.extend(transition.check_base());
        diff.diagnostics.extend(admission::refused_prunes(transition, &diff, &after.targets));
        diffs.push((target, diff));
    }
    diffs
}

/// The files that have an error or could not be judged, by their paths from the working directory.
fn files_with_errors(after: &Analysis) -> HashSet<String> {
    let errors = after.report.diagnostics.iter().filter(|found| found.severity == Severity::Error);
    let unbuilt = after.report.fates.iter().filter(|(_, fate)| matches!(fate, Fate::NotBuilt(_) | Fate::Unchecked(_)));
    let broken = errors.map(|found| found.location.source.path()).chain(unbuilt.map(|(path, _)| &**path));
    broken.map(|path| relative_to(Path::new("."), path)).collect()
}
