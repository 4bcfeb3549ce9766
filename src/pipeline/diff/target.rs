//! Comparing the two versions of one target.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::cascade::PrunedOwner;
use super::jobs::{self, Version};
use super::pairs::{self, Pair, Transition, object_identity};
use super::users::UsersByCluster;
use super::{Action, FieldChange, GpuChange, JobChange, ObjectChange, PodIndex, fields, rules, shared, updates};
use crate::base::diagnostic::Diagnostic;
use crate::base::files::relative_to;
use crate::deliver::{hooks, without_server_fields};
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
    pub holders: Vec<PrunedOwner>,
}

pub struct TargetComparison<'a, 'b> {
    pub sharing: &'b shared::Sharing<'a>,
    pub users: &'b [UsersByCluster<'a>; 2],
    pub share: &'a Transition<'a>,
    /// Those of `share`.
    pub sides: Pair<&'a Target>,
    /// The newer of the two.
    pub target: &'a Target,
    /// What has vanished from one of these files was probably broken, not removed.
    pub files_with_errors: &'a HashSet<String>,
    /// Whether all that has vanished did so because something no longer builds.
    pub is_cut_short: bool,
}

/// An object that is no job, with the document that it comes from. That is a job's for a claim which the job makes.
struct Delivered<'a> {
    object: Node,
    document: &'a Document,
    maker: Option<&'a Job>,
}

impl<'a> TargetComparison<'a, '_> {
    pub fn run(&self) -> TargetDiff {
        let mut pairs = self.share.jobs.clone();
        pairs.retain(|[old, new]| new.is_some() || !old.is_some_and(|old| self.is_broken(&old.job().document)));
        for side in pairs.iter_mut().flatten() {
            *side = side.filter(|it| !is_left_out(it.target, it.job().root(), !it.is_job_object()));
        }
        let never_starts = |side: &Version| {
            let ignores_hooks = side.target.applied_by != AppliedBy::Muster
                && side.app().is_some_and(|app| app.kind() == "Kustomization");
            hooks::is_never_installed(side.job().root()) && !ignores_hooks
        };
        pairs.retain(|pair| !pair.iter().flatten().all(never_starts));
        let have_other_priorities =
            self.sides[0].zip(self.sides[1]).is_some_and(|sides| jobs::have_other_priorities(sides.into()));
        let compare = |&pair| match (self.share.pruning_move(pair), jobs::compare(pair, have_other_priorities)) {
            (Some(moved), (_, fields)) => {
                let causes = fields.into_iter().map(|field| FieldChange { effect: None, refused: false, ..field });
                (Action::Restart, [moved].into_iter().chain(causes).collect())
            }
            (None, compared) => compared,
        };
        let compared: Vec<_> = pairs.par_iter().map(compare).collect();

        let changed = pairs.iter().zip(&compared).filter(|(_, (action, _))| *action != Action::Leave);
        let changed: Vec<_> = changed.map(|(pair, _)| *pair).collect();
        let pods = PodIndex::new(self.target, changed.iter().flatten().flatten().map(|version| version.job()));
        let mut diff = TargetDiff::default();
        let mut fresh = BTreeSet::new();
        for (pair, (action, fields)) in pairs.into_iter().zip(compared) {
            if let [Some(old), Some(new)] = pair {
                diff.note_edit(old, new, action, &fields);
            }
            fresh.extend(pair[1].filter(|_| matches!(action, Action::Restart | Action::Add)).map(|new| new.job().id()));
            let change =
                self.job_change(pair, action, fields, pods.as_ref()).map(|change| self.share.applied(pair, change));
            diff.diagnostics.extend(change.iter().flat_map(|change| rules::check_outcome(pair, change, pods.as_ref())));
            diff.jobs.extend(change);
        }
        self.compare_objects(&changed, &fresh, &mut diff);
        diff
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
        let doomed = old.filter(|_| action != Action::Leave && (is_restarted || !runs[1]) && !is_refused);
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
            let written = self.share.objects.iter().filter_map(|pair| pair[side]);
            let written = written
                .filter(|(target, document)| !is_left_out(target, &document.root, false))
                .map(|(_, document)| document);
            delivered(written, changed_jobs.iter().filter_map(|pair| pair[side]))
        });
        let mut pairs =
            pairs::objects(sides.each_ref().map(|side| side.iter().collect()), |own| object_identity(&own.object));
        pairs.retain(|pair| match pair {
            // The job's own entry has the changes to a claim that it makes.
            [Some(old), Some(new)] => {
                (old.maker.is_none() || new.maker.is_none()) && !fields::is_same(&old.object, &new.object)
            }
            [Some(old), None] => {
                self.share.prunes()
                    && !self.share.skips(&old.object)
                    && !self.is_broken(old.document)
                    && !self.share.keeps(&old.object)
            }
            _ => true,
        });
        if pairs.is_empty() {
            return;
        }
        let users =
            |side: usize, object: &Node| self.users[side].of(object, &self.sides[side].unwrap_or(self.target).cluster);
        for [old, new] in pairs {
            let Some(Delivered { object, document, maker }) = new.or(old) else { continue };
            let mut findings = document.findings();
            let (action, fields) = match (old, new) {
                (Some(old), Some(new)) => (Action::Update, updates::between(&old.object, &new.object)),
                (Some(_), None) => (Action::Remove, Vec::new()),
                _ => (Action::Add, Vec::new()),
            };
            let used_now = users(1, object);
            let running_on: Vec<_> = used_now.iter().filter(|(job, _)| !fresh.contains(&job.id())).copied().collect();
            rules::check_object_fields(object, &fields, &running_on, &mut findings);
            let deletes_data = action == Action::Remove && rules::holds_data(object);
            if deletes_data {
                rules::report_pruned(object, &mut findings);
                diff.holders.extend(PrunedOwner::of(object, &self.target.cluster));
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

impl TargetDiff {
    fn note_edit(&mut self, old: Version, new: Version, action: Action, fields: &[FieldChange]) {
        let job = new.job();
        if action != Action::Leave {
            let mut findings = job.document.findings();
            if action == Action::Restart && fields.iter().all(|field| field.path != "target") {
                rules::check_restart(old, new, fields, &mut findings);
            }
            rules::check_job_fields(new, fields, &mut findings);
            self.diagnostics
                .extend(job.document.conclude(findings).into_iter().filter(|found| !job.ignores(found.rule)));
        }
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

/// Whether the render omits the object as a hook, so that a sync prunes what it applied before.
fn is_left_out(target: &Target, object: &Node, is_bare_pods: bool) -> bool {
    let is_run_later = target.env.selection.is_of_app && !is_bare_pods;
    matches!(target.delivery, Delivery::Rendered | Delivery::Unsaid)
        && !is_run_later
        && hooks::is_never_installed(object)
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
