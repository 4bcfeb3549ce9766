//! How much of a change the sync carries out: an app may prune nothing or track a tag, and a target may have no app.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::disposal::Disposal;
use super::jobs::Version;
use super::pairs::Pair;
use super::target::TargetDiff;
use super::transition::Transition;
use super::{Action, FieldChange, JobChange, disposal};
use crate::apps::{App, AppKind, Revision, generator_revisions};
use crate::base::diagnostic::{Diagnostic, rules};
use crate::base::paths::absolute;
use crate::base::source::Location;
use crate::input::Base;
use crate::pipeline::{Building, Delivery};
use crate::yaml::Node;

rules! {
    /// A target does not build at the base, so muster cannot tell what the merge does to its jobs.
    ///
    /// The cluster still runs what the last good commit applied, and this merge may restart or prune any of that. Compare
    /// with that commit, and then merge with this rule allowed. Only `plan --base` reports this.
    pub BASE_NOT_BUILT = "base-not-built", Delivery, Error;
}

impl Transition<'_> {
    /// Whether what the older target had is missing only because something no longer builds.
    /// `broken` are the files that define such apps, whose children are missing too.
    pub fn is_cut_short(&self, broken: &HashSet<PathBuf>) -> bool {
        match (self.sides[0], self.successor) {
            (_, Some(new)) => new.build == Building::Failed || self.stops_building(),
            (old, None) => old
                .and_then(|old| old.app.as_ref())
                .is_some_and(|app| app.defined_in.iter().any(|file| broken.contains(file))),
        }
    }

    pub fn stops_building(&self) -> bool {
        self.successor.or(self.sides[1]).is_some_and(|new| !new.is_built())
            && self.sides[0].is_none_or(|old| old.is_built())
    }

    /// Whether the app and its files stay as they are, and only one side knows the values of its variables.
    pub fn has_stand_ins_on_one_side(&self) -> bool {
        let [Some(old), Some(new)] = self.apps() else { return false };
        old.has_withheld() != new.has_withheld()
            && old.definition.root == new.definition.root
            && texts(old) == texts(new)
    }

    fn apps(&self) -> Pair<&App> {
        self.sides.map(|side| side.and_then(|target| target.app.as_deref()))
    }

    /// Both versions of an app that catches up on earlier merges. The base has those too, so no comparison shows them.
    fn resumed_app(&self) -> Option<[&App; 2]> {
        let [Some(old), Some(new)] = self.apps() else { return None };
        (!self.is_move() && new.is_resumed(old)).then_some([old, new])
    }

    /// A file by which the merge changes an app in a way that muster cannot follow.
    pub fn unjudged_edit(&self, base: &Base) -> Option<&Path> {
        if let Some([old, new]) = self.resumed_app() {
            return new.edited_reference(old).or_else(|| new.defined_in.first().map(PathBuf::as_path));
        }
        let [old, new] = self.apps();
        let is_elsewhere = |app: &App| match &app.revision {
            Revision::Head => false,
            Revision::Pinned(name) => base.branch.as_ref() != Some(name),
            Revision::Branch(name) => match &base.branch {
                Some(own) => own != name,
                None => old.zip(new).is_some_and(|(old, new)| old.revision != new.revision),
            },
        };
        // A generator that reads another revision may give other apps, and muster runs it on the work tree.
        if let (Some(old), Some(new), false) = (old, new, self.is_move())
            && let (Some(before), Some(after)) = (&old.set, &new.set)
            && other_revisions(&before["spec"]["generators"], base)
                != other_revisions(&after["spec"]["generators"], base)
        {
            return new.defined_in.first().map(PathBuf::as_path);
        }
        let follows_other = [old, new].into_iter().flatten().any(is_elsewhere);
        if self.is_move() || !follows_other && self.sides.iter().flatten().all(|side| side.build != Building::Unknown) {
            return None;
        }
        match (old, new) {
            (Some(old), Some(new)) if old.definition.root == new.definition.root && old.revision == new.revision => {
                if follows_other {
                    return new.edited_reference(old);
                }
                let [before, after] = [old, new].map(|app| BTreeSet::from_iter(texts(app)));
                let edited = before.symmetric_difference(&after).next().and_then(|(edited, _)| {
                    old.reads.iter().chain(&new.reads).map(|text| text.path()).find(|path| absolute(path) == *edited)
                });
                edited.or_else(|| new.edited_reference(old))
            }
            _ => new.or(old)?.defined_in.first().map(PathBuf::as_path),
        }
    }

    pub fn check_base(&self) -> Option<Diagnostic> {
        let [Some(old), Some(new)] = self.sides else { return None };
        let is_unknown = old.build == Building::Failed && new.is_built() && new.is_synced() && !new.jobs.is_empty();
        if !is_unknown || self.is_move() {
            return None;
        }
        let place = new
            .app
            .as_ref()
            .map_or_else(|| Location::of_path(crate::config::FILE_NAME), |app| app.definition.headline());
        let message = format!(
            "`{}` does not build at the base, so what this merge does to its jobs is unknown",
            new.listed_name()
        );
        let help = "see that with `--base` and the last commit that built, and then pass `--allow base-not-built`";
        Some(Diagnostic::new(&BASE_NOT_BUILT, place, message, help))
    }

    /// Why the merge does not reach the cluster, as the rest of a sentence that starts with the target's name.
    fn obstacle(&self, base: &Base) -> Option<String> {
        let [Some(old), Some(new)] = self.apps() else { return None };
        if self.is_move() || self.reinstallation.is_some() {
            return None;
        }
        new.obstacle(old, base.branch.as_deref()).or_else(|| {
            // Such a set never updates an app. The app still takes up edits to the files that it reads.
            let policy = new.written()["spec"]["syncPolicy"]["applicationsSync"].str();
            let is_frozen = matches!(policy, "create-only" | "create-delete") && old.set.is_some();
            (is_frozen && new.is_redefined(old) && old.plugins.is_empty() && texts(old) == texts(new))
                .then(|| format!("is made by a set with `{policy}`"))
        })
    }

    /// Drops the changes that the sync will not carry out.
    pub fn limit(&self, diff: &mut TargetDiff, base: &Base) {
        let Some(target) = self.sides[1].or(self.sides[0]) else { return };
        let has_changes = !diff.objects.is_empty()
            || !diff.diagnostics.is_empty()
            || diff.jobs.iter().any(|change| change.action != Action::Leave);
        if !self.is_move()
            && self.sides[0].is_some_and(|old| !old.is_empty)
            && let Some(new) = self.successor
            && new.is_built()
            && disposal::refuses_to_empty(new)
        {
            let name = new.listed_name();
            diff.caveats.push(format!("{name} would be empty, and Argo CD prunes nothing then without `allowEmpty`."));
        }
        if let [Some(old), Some(new)] = self.apps()
            && new.kind == AppKind::Application
            && !old.may_prune()
            && new.prunes
            && !self.is_move()
            && !self.jobs.is_empty()
        {
            let name = target.listed_name();
            diff.caveats.push(format!("{name} starts to prune, which also deletes any job that left it earlier."));
        }
        if let ([Some(old), None], Disposal::Nothing) = (self.apps(), self.disposal)
            && old.prunes
            && (old.deletes_with_app || target.parent.as_ref().is_some_and(|parent| !parent.may_prune()))
            && !self.jobs.is_empty()
        {
            let name = target.listed_name();
            diff.caveats.push(format!("{name} stays on the cluster, and still deletes any job that leaves its files."));
        }
        if let ([_, Some(new)], false) = (self.apps(), self.is_move())
            && let Some(caveat) = &new.merge_caveat
        {
            diff.caveats.push(format!("{} {caveat}.", target.listed_name()));
        }
        if let [Some(old), Some(new)] = self.apps()
            && has_changes
            && !self.is_move()
            && self.reinstallation.is_none()
            && new.is_only_repackaged(old)
        {
            diff.caveats.push(format!(
                "{} keeps its chart's version and its values, so these changes wait for its next upgrade. \
                 If the release has failed, they may come at once.",
                target.listed_name()
            ));
        }
        // A source may have many apps, and most of them have no job.
        if let Some([old, new]) = self.resumed_app()
            && (!self.jobs.is_empty() || old.definition.root != new.definition.root)
        {
            diff.caveats.push(format!(
                "{} is resumed, and applies all that was merged during its pause. \
                 `--base` with a commit from before the pause shows that.",
                target.listed_name()
            ));
        }
        if target.delivery == Delivery::Never {
            *diff = TargetDiff {
                jobs: std::mem::take(&mut diff.jobs),
                objects: std::mem::take(&mut diff.objects),
                ..TargetDiff::default()
            };
            diff.objects.iter_mut().for_each(|change| change.deletes_data = false);
            let of_objects = diff.objects.iter_mut().flat_map(|change| &mut change.fields);
            for field in diff.jobs.iter_mut().flat_map(|change| &mut change.fields).chain(of_objects) {
                (field.effect, field.refused) = (None, false);
            }
        } else if has_changes && let Some(obstacle) = self.obstacle(base) {
            let caveat = format!("{} {obstacle}, so the edits to its files are not applied.", target.listed_name());
            *diff = TargetDiff { jobs: std::mem::take(&mut diff.jobs), caveats: vec![caveat], ..TargetDiff::default() };
            diff.jobs.retain(|change| change.action != Action::Add);
            for change in &mut diff.jobs {
                change.fields.clear();
                change.keeps_running(Action::Leave);
            }
        }
    }

    /// Corrects the change of a job that is not made afresh under its old name, for who applies it.
    pub fn correct(&self, [old, new]: Pair<Version>, change: &mut JobChange) {
        let is_deleted = || old.is_some_and(|old| self.disposal.deletes_job(old));
        match change.action {
            action if new.or(old).is_some_and(|version| version.target.delivery == Delivery::Never) => {
                change.action = if matches!(action, Action::Restart | Action::Update) { Action::Edit } else { action };
                (change.runs, change.is_restarted, change.killed_pods, change.fit) = ([false; 2], false, None, None);
            }
            Action::Remove if !is_deleted() => change.keeps_running(Action::Orphan),
            Action::Restart if !is_deleted() => {
                // The job with the new name starts beside the old one.
                change.gpus.after = change.gpus.before.zip(change.gpus.after).map(|(old, new)| old.saturating_add(new));
                (change.action, change.runs[0], change.is_restarted) = (Action::Add, false, false);
                change.killed_pods = change.killed_pods.map(|_| 0);
            }
            _ => {}
        }
    }

    /// The change of a job's owner, if the old owner deletes the job before the new one makes it again.
    pub fn handover(&self, [old, new]: Pair<Version>) -> Option<FieldChange> {
        let ([Some(from), Some(to)], old, new) = (self.apps(), old?, new?) else { return None };
        let [from, to] = [from, to].map(|app| &app.definition.root);
        let [before, after] = match &self.reinstallation {
            Some(owners) if !self.is_move() => owners.clone(),
            _ if !self.is_move() || from.reference() == to.reference() => return None,
            // Only the namespace or the kind tells these two apps apart.
            _ if old.target.listed_name() == new.target.listed_name() => [from.title(), to.title()],
            _ => [old, new].map(|version| version.target.listed_name().to_owned()),
        };
        self.disposal.deletes_job(old).then(|| FieldChange::new("target", before, after))
    }
}

fn texts(app: &App) -> Vec<(PathBuf, &str)> {
    app.reads.iter().map(|text| (absolute(text.path()), text.text())).collect()
}

/// What the git generators in a tree track, other than the branch that is merged into.
fn other_revisions<'a>(generators: &'a Node, base: &Base) -> BTreeSet<&'a str> {
    let own = ["", "HEAD", base.branch.as_deref().unwrap_or_default()];
    generator_revisions(generators).into_iter().filter(|revision| !own.contains(revision)).collect()
}
