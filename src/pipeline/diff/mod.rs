//! What merging the work tree into a base would do to each job and each other object.

mod admission;
mod cascade;
mod cleanup;
mod evictions;
mod fields;
mod hooks;
mod jobs;
mod kueue;
mod migrations;
mod pairs;
mod pods;
mod pruned;
mod reach;
mod rules;
mod shared;
mod spelling;
mod target;
mod updates;
mod users;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

pub use self::admission::applied_namespaces;
pub use self::evictions::{Eviction, evictions};
pub use self::fields::FieldChange;
use self::pairs::Transition;
pub use self::pods::PodIndex;
pub use self::pruned::Pruning;
pub use self::rules::is_about_merge;
use self::target::TargetComparison;
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::base::files::relative_to;
use crate::base::words;
use crate::input::Base;
use crate::pipeline::{Analysis, AppliedBy, Delivery, Fate, TargetCluster};
use crate::sizing::Fit;
use crate::yaml::Text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Restart,
    Remove,
    /// It changes under its old name. The effect of each field says what follows.
    Update,
    Add,
    /// It leaves Git and runs on, since its app does not prune it.
    Orphan,
    /// It changes in a target that nobody applies.
    Edit,
    Leave,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Restart => "restart",
            Self::Remove => "remove",
            Self::Update => "update",
            Self::Add => "add",
            Self::Orphan => "orphan",
            Self::Edit => "edit",
            Self::Leave => "leave",
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobChange {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target: String,
    pub applied_by: AppliedBy,
    /// Who carries the change out, in words. It is empty if the repo does not say.
    #[serde(skip)]
    pub applier: &'static str,
    /// It is `None` for a target that nobody applies.
    #[serde(serialize_with = "cluster_name")]
    pub cluster: Option<TargetCluster>,
    pub kind: &'static str,
    /// The API group of the job object. Bare Pods have none.
    #[serde(skip)]
    pub object_group: Option<Text>,
    pub namespace: Text,
    pub name: Text,
    pub action: Action,
    pub gpus: GpuChange,
    /// How many of its Pods run now and would be deleted. `None` with no snapshot.
    pub killed_pods: Option<usize>,
    /// Whether the snapshot shows that it has finished, and the merge starts it afresh.
    pub runs_again: bool,
    /// The files that restart it, if it shares them all with other jobs.
    pub shared_files: Vec<String>,
    pub fields: Vec<FieldChange>,
    /// Whether it has Pods before and after the merge. A suspended job has none.
    #[serde(skip)]
    pub runs: [bool; 2],
    /// Whether its Pods are replaced, by the sync or by its operator.
    #[serde(skip)]
    pub is_restarted: bool,
    /// It is `None` for a job that is removed.
    #[serde(skip)]
    pub fit: Option<Fit>,
}

/// A change to an object that is no job.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectChange {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target: String,
    pub kind: Text,
    /// It is empty if the object names none.
    pub namespace: Text,
    pub name: Text,
    pub action: Action,
    pub fields: Vec<FieldChange>,
    /// Each job is given as `PyTorchJob team-a/train`.
    pub used_by: Vec<String>,
    /// Whether it is removed while a job still names it.
    #[serde(rename = "stillUsed")]
    pub is_still_used: bool,
    pub deletes_data: bool,
}

/// `None` is unknown: the job has DRA claims, or no size yet.
#[derive(Clone, Copy, Serialize)]
pub struct GpuChange {
    pub before: Option<i64>,
    pub after: Option<i64>,
}

#[derive(Serialize)]
pub struct Merge {
    #[serde(rename = "ref")]
    pub reference: String,
    pub commit: String,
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

fn total(mut counts: impl Iterator<Item = Option<i64>>) -> Option<i64> {
    counts.try_fold(0_i64, |sum, count| Some(sum.saturating_add(count?)))
}

/// Also adds what it finds wrong with the merge to the report of `after`.
pub fn compare(base: &Base, before: &Analysis, after: &mut Analysis) -> Merge {
    let errors = after.report.diagnostics.iter().filter(|found| found.severity == Severity::Error);
    let unbuilt = after.report.fates.iter().filter(|(_, fate)| matches!(fate, Fate::NotBuilt(_) | Fate::Unchecked(_)));
    let broken = errors.map(|found| found.location.source.path()).chain(unbuilt.map(|(path, _)| &**path));
    let files_with_errors: HashSet<_> = broken.map(|path| relative_to(Path::new("."), path)).collect();
    let transitions = pairs::transitions(before, after);
    let edited = unjudged_edits(base, [before, after], &transitions);
    let (unchecked_edits, mut caveats) = (edited.len(), Vec::from_iter(unchecked_caveat(&edited)));
    caveats.extend(admission::shut_out(before, after));
    caveats.extend(self::caveats(base, before, after));
    caveats.extend(pairs::redirections(&transitions));
    caveats.extend(narrowed_caveat(before, after));
    let (mut changes, mut objects, mut moved, mut gains_namespace) = (Vec::new(), Vec::new(), Vec::new(), false);
    let (mut diagnostics, mut holders) = (Vec::new(), Vec::new());
    let newly_broken = transitions
        .iter()
        .filter(|transition| transition.stops_building())
        .filter_map(|transition| transition.sides[1]?.app.as_ref());
    let broken_apps: HashSet<_> = newly_broken.filter_map(|app| app.defined_in.first().cloned()).collect();
    let users = [before, &*after].map(|side| users::UsersByCluster::new(&side.targets));
    let sharing = shared::Sharing::new(&after.targets);
    for transition in &transitions {
        let (sides, is_cut_short) = (transition.sides, transition.is_cut_short(&broken_apps));
        let Some(target) = sides[1].or(sides[0]) else { continue };
        let mut diff = TargetComparison {
            sharing: &sharing,
            users: &users,
            transition,
            sides,
            target,
            files_with_errors: &files_with_errors,
            is_cut_short,
        }
        .run();
        transition.limit(&mut diff, base);
        diff.diagnostics.extend(transition.check_base());
        diff.diagnostics.extend(admission::refused_prunes(transition, &diff, &after.targets));
        caveats.extend(diff.caveats);
        changes.extend(diff.jobs);
        objects.extend(diff.objects);
        moved.extend(diff.moved);
        holders.extend(diff.holders);
        gains_namespace |= diff.gains_namespace;
        let name = (!target.name.is_empty()).then(|| Arc::from(target.name.as_str()));
        let named = diff.diagnostics.into_iter().map(|found| Diagnostic { target: name.clone(), ..found });
        diagnostics.push((named.collect(), &*target.settings));
    }
    diagnostics.extend(admission::refused_edits(before, &after.targets, &after.report.diagnostics));
    drop(users);
    diagnostics.extend(migrations::check(before, &after.targets));
    cascade::remove_held(&mut changes, &holders);
    after.report.add(diagnostics);
    let of_objects = objects.iter_mut().flat_map(|change: &mut ObjectChange| &mut change.fields);
    for field in changes.iter_mut().flat_map(|change: &mut JobChange| &mut change.fields).chain(of_objects) {
        [before, after].iter().for_each(|side| field.conceal(&side.report.confidential));
    }
    changes.sort_by_key(|change| change.action);
    objects.sort_by_key(|change| change.action);
    caveats.extend(moved_caveat(moved));
    caveats.extend(gains_namespace.then(|| {
        "What had no namespace is taken to be in the one that it now gets. If it was applied to another, it starts again."
            .into()
    }));
    Merge {
        reference: base.reference.clone(),
        commit: base.commit.clone(),
        gpus: GpuChange::of_one_cluster(&changes),
        changes,
        objects,
        evictions: evictions::caused(before, after),
        caveats,
        unchecked: after.report.summary.unchecked,
        unchecked_edits,
    }
}

fn cluster_name<S: serde::Serializer>(cluster: &Option<TargetCluster>, serializer: S) -> Result<S::Ok, S::Error> {
    cluster.as_ref().and_then(TargetCluster::name).serialize(serializer)
}

impl GpuChange {
    /// The GPUs of different clusters add up to nothing, so this is unknown unless the merge is about one.
    fn of_one_cluster(changes: &[JobChange]) -> Self {
        let clusters = |only_changed: bool| -> BTreeSet<_> {
            let counted = changes.iter().filter(|change| !only_changed || change.action != Action::Leave);
            counted.filter_map(|change| change.cluster.as_ref()).collect()
        };
        let meant = Some(clusters(true)).filter(|changed| !changed.is_empty()).unwrap_or_else(|| clusters(false));
        if meant.len() > 1 {
            return Self { before: None, after: None };
        }
        // A job that two apps apply runs once.
        let mut jobs = BTreeMap::<_, BTreeMap<&str, Vec<&JobChange>>>::new();
        for change in changes.iter().filter(|change| change.cluster.as_ref().is_some_and(|own| meant.contains(own))) {
            let job = (change.kind, change.object_group.as_deref(), change.namespace.as_str(), change.name.as_str());
            jobs.entry(job).or_default().entry(change.target.as_str()).or_default().push(change);
        }
        let larger = |left: Option<i64>, right: Option<i64>| left.zip(right).map(|(left, right)| left.max(right));
        let mut counts: Vec<Self> = Vec::new();
        for by_target in jobs.values() {
            let each = by_target.values().map(|own| Self::total(own.iter().copied()));
            counts.extend(
                each.reduce(|a, b| Self { before: larger(a.before, b.before), after: larger(a.after, b.after) }),
            );
        }
        Self { before: total(counts.iter().map(|it| it.before)), after: total(counts.iter().map(|it| it.after)) }
    }

    pub fn total<'a>(changes: impl Iterator<Item = &'a JobChange> + Clone) -> Self {
        Self {
            before: total(changes.clone().map(|change| change.gpus.before)),
            after: total(changes.map(|change| change.gpus.after)),
        }
    }
}

/// The files that the merge adds, edits or removes, and that hold something which muster could not judge.
fn unjudged_edits(base: &Base, sides: [&Analysis; 2], transitions: &[Transition]) -> BTreeSet<PathBuf> {
    let fates = sides.iter().flat_map(|side| &side.report.fates);
    let unbuilt =
        fates.filter(|(_, fate)| matches!(fate, Fate::NotBuilt(_) | Fate::Unchecked(_))).map(|(path, _)| &**path);
    // A job with such an error has dropped out, and is in no list of changes.
    let [_, after] = sides;
    let has_lost_jobs = after.targets.iter().map(|target| target.jobs.len()).sum::<usize>() < after.report.summary.jobs;
    let refusals =
        after.report.diagnostics.iter().filter(|found| found.is_refusal() && (has_lost_jobs || found.object.is_none()));
    let suspects: BTreeSet<_> = unbuilt.chain(refusals.map(|found| found.location.source.path())).collect();
    let of_apps = transitions.iter().filter_map(|transition| transition.unjudged_edit(base));
    suspects.into_iter().filter(|path| base.differs_in(path)).chain(of_apps).map(PathBuf::from).collect()
}

fn unchecked_caveat(edited: &BTreeSet<PathBuf>) -> Option<String> {
    let others = (edited.len() > 1).then(|| format!(" and {}", words::count(edited.len() - 1, "more file")));
    let files = format!("{}{}", edited.first()?.display(), others.unwrap_or_default());
    Some(format!("This merge edits {files}, which could not be checked. It may change a job that is not listed here."))
}

fn caveats(base: &Base, before: &Analysis, after: &Analysis) -> Vec<String> {
    let jobs_before: usize = before.targets.iter().map(|target| target.jobs.len()).sum();
    let has_direct_apps = after.targets.iter().any(|target| target.delivery == Delivery::AsWritten);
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
            after.has_errors() && !has_direct_apps,
            "Nothing is rendered until the errors are fixed, and a job that cannot be read is left out here.".into(),
        ),
        (
            after.has_errors() && has_direct_apps,
            "The errors do not keep an app from syncing, and a job that cannot be read is left out here.".into(),
        ),
    ];
    caveats.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}

fn narrowed_caveat(before: &Analysis, after: &Analysis) -> Option<String> {
    if let Some(chosen) = after.targets.iter().chain(&before.targets).find(|target| target.is_chosen) {
        let name = chosen.listed_name();
        return Some(format!("This compares only the target `{name}`. The merge may change jobs elsewhere."));
    }
    let selection = after.targets.iter().map(|target| &target.env.selection).find(|own| !own.is_of_app)?;
    let names: Vec<String> = selection.named.iter().map(|path| relative_to(Path::new("."), path)).collect();
    if names.is_empty() || names.iter().any(|name| name.is_empty()) {
        return None;
    }
    let others = (names.len() > 1).then(|| format!(" and {}", words::count(names.len() - 1, "more path")));
    Some(format!("This compares only {}{}. The merge may change jobs elsewhere.", names[0], others.unwrap_or_default()))
}

fn moved_caveat(moved: Vec<String>) -> Option<String> {
    let others = (moved.len() > 1).then(|| format!(" (and {})", words::count(moved.len() - 1, "more job")));
    Some(format!(
        "{}{}. If the two folders belong to different Argo CD apps, that restarts it.",
        moved.first()?,
        others.unwrap_or_default()
    ))
}
