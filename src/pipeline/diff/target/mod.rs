//! Comparing the two versions of one target: its jobs here, and then its other objects.

mod objects;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::cascade::PrunedOwner;
use super::jobs::{self, Version};
use super::pairs::Pair;
use super::transition::Transition;
use super::users::UsersByCluster;
use super::{Action, FieldChange, GpuChange, JobChange, ObjectChange, PodIndex, hooks, ignored, rules, shared};
use crate::base::diagnostic::Diagnostic;
use crate::base::paths::relative_to;
use crate::deliver::hooks::is_never_installed;
use crate::job::Update;
use crate::k8s::document::Document;
use crate::pipeline::{AppliedBy, Delivery, Target};
use crate::yaml::Node;

/// What the merge does to one target.
#[derive(Default)]
pub struct TargetDiff {
    pub jobs: Vec<JobChange>,
    pub objects: Vec<ObjectChange>,
    pub diagnostics: Vec<Diagnostic>,
    /// The jobs that keep their bytes and move to another folder, each with the two folders.
    pub moved: Vec<String>,
    /// Whether something that had no namespace gets one.
    pub gains_namespace: bool,
    pub caveats: Vec<String>,
    pub pruned_owners: Vec<PrunedOwner>,
}

pub struct TargetComparison<'a, 'b> {
    pub sharing: &'b shared::Sharing<'a>,
    pub users: &'b [UsersByCluster<'a>; 2],
    pub transition: &'a Transition<'a>,
    /// The newer side of the transition.
    pub target: &'a Target,
    /// What has vanished from one of these files was probably broken, not removed.
    pub files_with_errors: &'a HashSet<String>,
    /// Whether all that has vanished did so because something no longer builds.
    pub is_cut_short: bool,
}

struct JobDiff {
    action: Action,
    fields: Vec<FieldChange>,
    handling: Handling,
}

/// How the controller treats a job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Handling {
    Applied,
    /// One app deletes it, and another makes it again.
    HandedOver,
    /// The sync runs it afresh.
    Hook,
    /// The sync deletes it and makes it again, under `Force` and `Replace`.
    Replaced,
    /// The sync creates it under another name, from its `generateName`.
    Generated,
    /// It is edited, and the controller only ever creates it.
    NeverUpdated,
}

impl<'a> TargetComparison<'a, '_> {
    pub fn run(&self) -> TargetDiff {
        let pairs = self.job_pairs();
        let have_other_priorities = self.transition.sides[0]
            .zip(self.transition.sides[1])
            .is_some_and(|sides| jobs::have_other_priorities(sides.into()));
        let sync_cause = hooks::cause_of_sync(self.transition);
        let compare = |&pair| self.compare_job(pair, have_other_priorities, sync_cause.is_some());
        let compared: Vec<_> = pairs.par_iter().map(compare).collect();

        let changed = pairs.iter().zip(&compared).filter(|(_, it)| it.action != Action::Leave);
        let changed: Vec<_> = changed.map(|(pair, _)| *pair).collect();
        let pods = PodIndex::of(self.target);
        let (mut diff, mut fresh) = (TargetDiff::default(), BTreeSet::new());
        let has_hook_to_run = compared.iter().any(|it| it.handling == Handling::Hook);
        let loses_commit = self.target.app.as_ref().is_some_and(|app| app.loses_commit_in_version());
        for (pair, JobDiff { mut action, mut fields, handling }) in pairs.into_iter().zip(compared) {
            if let [Some(old), Some(new)] = pair {
                if handling == Handling::Applied && action != Action::Leave {
                    diff.diagnostics.extend(check_edit(old, new, action, &fields));
                }
                if action == Action::Update && new.is_job_object() {
                    diff.caveats.extend(ignored::caveat(self.target.app.as_deref(), new.job().root(), &fields));
                }
                diff.note_move(old, new, action);
                // Any other merge would change these too, so no finding blames this one for them.
                if (self.transition.is_synced_by_revision || loses_commit)
                    && matches!(action, Action::Leave | Action::Update)
                {
                    let mut by_commit = jobs::changed_by_commit(old, new);
                    by_commit.retain(|field| fields.iter().all(|edited| edited.path != field.path));
                    if !by_commit.is_empty() {
                        action = Action::Update;
                        fields.extend(by_commit);
                        diff.caveats.extend((!loses_commit).then(|| has_commit_in_version(self.target)));
                    }
                }
            }
            if matches!(action, Action::Restart | Action::Add) {
                fresh.extend(pair[1].map(|new| new.job().id()));
            }
            let Some(mut change) = self.job_change(pair, action, fields, pods.as_ref()) else { continue };
            match handling {
                Handling::Applied | Handling::Generated => self.transition.correct(pair, &mut change),
                Handling::HandedOver | Handling::Replaced => {}
                // A hook is meant to run again, whichever file has changed.
                Handling::Hook => change.shared_files.clear(),
                Handling::NeverUpdated => {
                    change.keeps_running(Action::Leave);
                    diff.caveats.extend(pair[1].map(|new| never_updated(new.job().root())));
                }
            }
            diff.diagnostics.extend(rules::check_outcome(pair, &change, pods.as_ref()));
            diff.jobs.push(change);
        }
        if has_hook_to_run {
            let name = self.target.listed_name();
            diff.caveats.push(match sync_cause {
                Some(cause) => format!("{name} runs its hooks at each sync, and the change to {cause} starts one."),
                None => format!("Argo CD starts no sync for a hook alone, so those of {name} wait for its next sync."),
            });
        }
        self.compare_objects(&changed, &fresh, &mut diff);
        diff.diagnostics.extend(rules::check_replacements(self.transition));
        diff
    }

    /// The jobs that a sync starts on either side.
    fn job_pairs(&self) -> Vec<Pair<Version<'a>>> {
        let mut pairs = self.transition.jobs.clone();
        pairs.retain(|[old, new]| new.is_some() || !old.is_some_and(|old| self.is_broken(&old.job().document)));
        // A difference from a stand-in is no change. The plan names the edit as unchecked instead.
        if self.transition.has_stand_ins_on_one_side() {
            pairs.retain(|pair| matches!(pair, [Some(old), Some(new)] if old.job().root() == new.job().root()));
        }
        for side in pairs.iter_mut().flatten() {
            side.take_if(|it| it.target.leaves_out(it.job().root(), Some(it.job())));
        }
        let never_starts = |side: &Version| {
            // The build of an app has only what its controller applies.
            let is_built_by_app = side.target.applied_by != AppliedBy::Muster && side.app().is_some();
            is_never_installed(side.job().root()) && !is_built_by_app
        };
        pairs.retain(|pair| !pair.iter().flatten().all(never_starts));
        pairs
    }

    /// `is_synced` says that some change makes the controller run the target's hooks.
    fn compare_job(&self, pair: Pair<Version>, have_other_priorities: bool, is_synced: bool) -> JobDiff {
        let (action, fields) = jobs::compare(pair, have_other_priorities);
        let made_afresh = |cause: Option<FieldChange>, fields: Vec<FieldChange>, handling| {
            let edits = fields.into_iter().map(|field| FieldChange { effect: None, refused: false, ..field });
            JobDiff { action: Action::Restart, fields: cause.into_iter().chain(edits).collect(), handling }
        };
        if let Some(handover) = self.transition.handover(pair) {
            return made_afresh(Some(handover), fields, Handling::HandedOver);
        }
        match (pair[1], action) {
            (Some(new), Action::Add) if hooks::is_rerun(new) && self.transition.sides[0].is_some() => {
                JobDiff { action, fields, handling: Handling::Hook }
            }
            (Some(new), Action::Update) if hooks::is_rerun(new) => made_afresh(None, fields, Handling::Hook),
            (Some(new), Action::Leave) if is_synced && hooks::is_rerun(new) => {
                made_afresh(None, fields, Handling::Hook)
            }
            (Some(new), Action::Update | Action::Leave)
                if hooks::is_generated(new) && (is_synced || action == Action::Update) =>
            {
                made_afresh(None, fields, Handling::Generated)
            }
            (_, Action::Update) if hooks::is_replaced(pair) => made_afresh(None, fields, Handling::Replaced),
            (_, Action::Leave)
                if is_synced
                    && hooks::is_replaced(pair)
                    && self.target.app.as_ref().is_some_and(|app| app.applies_unchanged()) =>
            {
                made_afresh(None, fields, Handling::Replaced)
            }
            (Some(new), Action::Update) if new.is_job_object() && self.only_creates(new.job().root()) => {
                JobDiff { action: Action::Leave, fields: Vec::new(), handling: Handling::NeverUpdated }
            }
            _ => JobDiff { action, fields, handling: Handling::Applied },
        }
    }

    fn only_creates(&self, object: &Node) -> bool {
        self.target.app.as_ref().is_some_and(|app| app.only_creates(object))
    }

    fn is_broken(&self, document: &Document) -> bool {
        self.is_cut_short
            || !self.files_with_errors.is_empty()
                && self.files_with_errors.contains(&relative_to(Path::new("."), document.source.path()))
    }

    fn job_change(
        &self,
        [old, new]: Pair<Version>,
        action: Action,
        fields: Vec<FieldChange>,
        pods: Option<&PodIndex>,
    ) -> Option<JobChange> {
        let job = new.or(old)?.job();
        let runs = [old, new].map(|side| side.is_some_and(|version| !version.job().is_dormant()));
        let is_restarted =
            action == Action::Restart || fields.iter().any(|field| field.effect == Some(Update::Restarts));
        let is_refused = action == Action::Update && fields.iter().any(|field| field.refused);
        let loses_pods = action != Action::Leave && (is_restarted || !runs[1]) && !is_refused;
        let doomed = if loses_pods { old } else { None };
        let count = |side: Option<Version>| side.map_or(Some(0), Version::gpus);
        Some(JobChange {
            target: self.target.name.clone(),
            applied_by: if self.target.delivery == Delivery::Never {
                AppliedBy::Nobody
            } else {
                self.target.applied_by
            },
            applier: self.target.applier(),
            cluster: (self.target.delivery != Delivery::Never).then(|| self.target.cluster.clone()),
            kind: job.kind.name,
            object_group: new.or(old)?.is_job_object().then(|| job.root().group().into()),
            namespace: job.namespace_or_default().into(),
            name: job.name.clone(),
            action,
            gpus: GpuChange { before: count(old), after: count(new) },
            killed_pods: pods.map(|pods| doomed.map_or(0, |old| pods.running(old.job()))),
            runs_again: (action == Action::Restart
                || is_restarted && old.zip(new).is_some_and(|pair| jobs::is_forced(pair.into())))
                && old.zip(pods).is_some_and(|(old, pods)| pods.ending(old.job()).is_some()),
            shared_files: if is_restarted {
                self.sharing.files(job, &fields, &self.target.settings)
            } else {
                Vec::new()
            },
            fields,
            runs,
            is_restarted: is_restarted && !is_refused,
            fit: new.map(|new| new.outcome().fit),
        })
    }
}

fn check_edit(old: Version, new: Version, action: Action, fields: &[FieldChange]) -> Vec<Diagnostic> {
    let job = new.job();
    let mut findings = job.document.findings();
    if action == Action::Restart {
        rules::check_restart(old, new, fields, &mut findings);
    }
    rules::check_job_fields(new, fields, &mut findings);
    job.document.conclude(findings).into_iter().filter(|found| !job.ignores(found.rule)).collect()
}

fn has_commit_in_version(target: &Target) -> String {
    format!(
        "{} has `reconcileStrategy: Revision`, so every merge changes the jobs that contain its chart's version.",
        target.listed_name()
    )
}

fn never_updated(object: &Node) -> String {
    format!("{} has `ssa: IfNotPresent`, so Flux does not apply the edits to it.", object.title())
}

impl TargetDiff {
    /// Records that a job changes its namespace or its folder.
    fn note_move(&mut self, old: Version, new: Version, action: Action) {
        let job = new.job();
        self.gains_namespace |= old.job().namespace_or_default() != job.namespace_or_default();
        let [from, to] =
            [old, new].map(|version| version.job().document.source.path().parent().unwrap_or(Path::new("")));
        // An output folder is applied as a whole, wherever its inputs are.
        let has_moved = from != to
            && !relative_to(from, to).is_empty()
            && new.target.settings.out.is_none()
            && new.target.app.is_none();
        if has_moved && action != Action::Restart {
            let [from, to] = [from, to].map(|folder| shown_folder(new.target.settings.root(), folder));
            self.moved.push(format!("{job} moves from {from}/ to {to}/"));
        }
    }
}

fn shown_folder(root: &Path, folder: &Path) -> String {
    let path = relative_to(root, folder);
    if path.is_empty() { ".".into() } else { path }
}
