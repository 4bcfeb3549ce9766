//! Comparing the two versions of one target.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::cascade::PrunedOwner;
use super::jobs::{self, Version};
use super::pairs::{self, Pair, Transition, object_identity};
use super::users::UsersByCluster;
use super::{
    Action, FieldChange, GpuChange, JobChange, ObjectChange, PodIndex, fields, hooks, ignored, rules, shared, updates,
};
use crate::apps::AppKind;
use crate::base::diagnostic::Diagnostic;
use crate::base::files::relative_to;
use crate::deliver::hooks::is_never_installed;
use crate::deliver::without_server_fields;
use crate::job::{Job, JobId, Update};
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
    /// It is edited, and the controller only ever creates it.
    NeverUpdated,
}

/// An object that is no job, with the document that it comes from. That is a job's for a claim which the job makes.
struct Delivered<'a> {
    object: Node,
    document: &'a Document,
    maker: Option<&'a Job>,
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
        for (pair, JobDiff { action, fields, handling }) in pairs.into_iter().zip(compared) {
            if let [Some(old), Some(new)] = pair {
                if handling == Handling::Applied && action != Action::Leave {
                    diff.diagnostics.extend(check_edit(old, new, action, &fields));
                }
                if action == Action::Update && new.is_job_object() {
                    diff.caveats.extend(ignored::caveat(self.target.app.as_deref(), new.job().root(), &fields));
                }
                diff.note_move(old, new, action);
            }
            if matches!(action, Action::Restart | Action::Add) {
                fresh.extend(pair[1].map(|new| new.job().id()));
            }
            let Some(mut change) = self.job_change(pair, action, fields, pods.as_ref()) else { continue };
            match handling {
                Handling::Applied => self.transition.correct(pair, &mut change),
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
            let ignores_hooks = side.target.applied_by != AppliedBy::Muster
                && side.app().is_some_and(|app| app.kind() == "Kustomization");
            is_never_installed(side.job().root()) && !ignores_hooks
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

    /// Whether the sync deletes the object and makes it again, where the cluster would refuse an update.
    fn makes_again_if_refused(&self, object: &Node) -> bool {
        let app = self.target.app.as_deref();
        jobs::forces(app.map(|app| &app.definition.root), object) || app.is_some_and(|app| app.reruns(object))
    }

    /// Whether an object of the base holds data, and its app deletes it although another app or release will apply it.
    fn loses_data_in_handover(&self, object: &Node) -> bool {
        let transition = self.transition;
        let [Some(from), Some(to)] = transition.sides.map(|side| side.and_then(|target| target.app.as_deref())) else {
            return false;
        };
        let has_new_owner = if transition.is_move() {
            from.definition.root.reference() != to.definition.root.reference()
        } else {
            transition.reinstallation.is_some()
        };
        // Helm never deletes the definitions in a chart's `crds` folder, which is where most are.
        let is_kept = from.kind == AppKind::HelmRelease && object.kind() == "CustomResourceDefinition";
        has_new_owner && !is_kept && rules::holds_data(object) && transition.disposal.deletes(object)
    }

    /// Whether an object of the base is in a chart's `crds` folder, from which Helm deletes nothing.
    fn is_installed_once(&self, document: &Document) -> bool {
        let app = self.transition.sides[0].and_then(|target| target.app.as_deref());
        if document.root.kind() != "CustomResourceDefinition" || app.is_none_or(|app| app.kind != AppKind::HelmRelease)
        {
            return false;
        }
        let file = document.headline().traced().source;
        let is_under = |folder: &str| file.path().iter().any(|part| part == folder);
        is_under("crds") && !is_under("templates")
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
            runs_again: (action == Action::Restart || is_restarted && new.is_some_and(jobs::is_forced))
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

    /// `fresh` are the jobs that this merge starts or restarts.
    fn compare_objects(&self, changed_jobs: &[Pair<Version<'a>>], fresh: &BTreeSet<JobId>, diff: &mut TargetDiff) {
        let sides = [0, 1].map(|side| {
            let written = self.transition.objects.iter().filter_map(|pair| pair[side]);
            let written = written
                .filter(|(target, document)| !target.leaves_out(&document.root, None))
                .map(|(_, document)| document);
            delivered(written, changed_jobs.iter().filter_map(|pair| pair[side]))
        });
        let mut pairs =
            pairs::objects(sides.each_ref().map(|side| side.iter().collect()), |own| object_identity(&own.object));
        pairs.retain(|pair| match pair {
            // The job's own entry has the changes to a claim that it makes.
            [Some(old), Some(new)] => {
                (old.maker.is_none() || new.maker.is_none()) && !fields::is_same(&old.object, &new.object)
                    || self.loses_data_in_handover(&old.object)
            }
            [Some(old), None] => {
                self.transition.disposal.deletes(&old.object)
                    && !self.is_broken(old.document)
                    && !self.is_installed_once(old.document)
            }
            _ => true,
        });
        if pairs.is_empty() {
            return;
        }
        let users = |side: usize, object: &Node| {
            self.users[side].of(object, &self.transition.sides[side].unwrap_or(self.target).cluster)
        };
        for [old, new] in pairs {
            let Some(Delivered { object, document, maker }) = new.or(old) else { continue };
            let is_handed_over = new.and(old).is_some_and(|old| self.loses_data_in_handover(&old.object));
            if old.is_some() && new.is_some() && !is_handed_over && self.only_creates(object) {
                diff.caveats.push(never_updated(object));
                continue;
            }
            let mut findings = document.findings();
            let (action, mut fields) = match (old, new) {
                (Some(old), Some(new)) => (Action::Update, updates::between(&old.object, &new.object)),
                (Some(_), None) => (Action::Remove, Vec::new()),
                _ => (Action::Add, Vec::new()),
            };
            diff.caveats.extend(ignored::caveat(self.target.app.as_deref(), object, &fields));
            let is_forced = fields.iter().any(|field| field.refused) && self.makes_again_if_refused(object);
            if is_forced || is_handed_over {
                fields = fields.into_iter().map(|field| field.with_effect(Update::Applied)).collect();
            }
            let used_now = users(1, object);
            let running_on: Vec<_> = used_now.iter().filter(|(job, _)| !fresh.contains(&job.id())).copied().collect();
            rules::check_object_fields(object, &fields, &running_on, &mut findings);
            let is_deleted = action == Action::Remove || is_forced || is_handed_over;
            let deletes_data = is_deleted && old.is_some_and(|old| rules::holds_data(&old.object));
            if deletes_data {
                if is_handed_over {
                    let cause = "its old app or release deletes it, so first merge a mark that keeps it from that";
                    rules::report_made_again(object, cause, &mut findings);
                } else if is_forced {
                    let cause =
                        "the cluster refuses the edit, so the sync deletes the object to apply it; undo the edit";
                    rules::report_made_again(object, cause, &mut findings);
                } else {
                    rules::report_pruned(object, &mut findings);
                }
                diff.pruned_owners.extend(PrunedOwner::of(object, &self.target.cluster, new.is_some()));
            }
            diff.diagnostics.extend(
                document.conclude(findings).into_iter().filter(|found| !rules::is_meant(object, *maker, found.rule)),
            );
            diff.gains_namespace |= old.zip(new).is_some_and(|(old, new)| is_elsewhere(&old.object, &new.object));

            let used = if used_now.is_empty() && action == Action::Remove { users(0, object) } else { used_now };
            let used_by: BTreeSet<_> = used.iter().map(|(job, _)| *job).chain(*maker).map(Job::to_string).collect();
            diff.objects.push(ObjectChange {
                target: self.target.name.clone(),
                kind: object.kind().into(),
                namespace: object.namespace().into(),
                name: object.name().into(),
                action,
                fields,
                used_by: used_by.into_iter().collect(),
                is_still_used: action == Action::Remove && !used_now.is_empty(),
                deletes_data,
            });
        }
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
    Some(relative_to(root, folder)).filter(|path| !path.is_empty()).unwrap_or(".".into())
}

fn is_elsewhere(old: &Node, new: &Node) -> bool {
    old.namespace().is_empty() && !["", "default"].contains(&new.namespace())
}

/// The target's own objects, and the claims that `jobs` make.
fn delivered<'a>(
    written: impl Iterator<Item = &'a Document>,
    jobs: impl Iterator<Item = Version<'a>>,
) -> Vec<Delivered<'a>> {
    let written = written.map(|document| Delivered {
        object: without_server_fields(document.root.clone()),
        document,
        maker: None,
    });
    let made = jobs.flat_map(|version| {
        let (job, objects) = (version.job(), version.delivered().into_iter());
        let claims = objects.filter(|object| object.kind() == "PersistentVolumeClaim");
        claims.map(move |object| Delivered { object, document: &job.document, maker: Some(job) })
    });
    written.chain(made).collect()
}
