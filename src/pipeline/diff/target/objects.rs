//! What a merge does to the objects of a target that are no jobs.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::{TargetComparison, TargetDiff, never_updated};
use crate::apps::AppKind;
use crate::apps::marks::{self, LiveAndNew};
use crate::base::diagnostic::Findings;
use crate::deliver::hooks::is_never_installed;
use crate::deliver::{uses, without_server_fields};
use crate::job::{Job, JobId, Update};
use crate::k8s::document::Document;
use crate::pipeline::diff::cascade::PrunedOwner;
use crate::pipeline::diff::jobs::{self, Version};
use crate::pipeline::diff::pairs::{self, Pair, object_identity};
use crate::pipeline::diff::{Action, ObjectChange, fields, hooks, ignored, rules, updates};
use crate::yaml::{Node, Text};

/// An object that is no job, with the document that it comes from. That is a job's for a claim which the job makes.
struct Delivered<'a> {
    object: Node,
    document: &'a Document,
    maker: Option<&'a Job>,
}

impl<'a> TargetComparison<'a, '_> {
    /// `fresh` are the jobs that this merge starts or restarts.
    pub(super) fn compare_objects(
        &self,
        changed_jobs: &[Pair<Version<'a>>],
        fresh: &BTreeSet<JobId>,
        diff: &mut TargetDiff,
    ) {
        let sides = [0, 1].map(|side| {
            let written = self.transition.objects.iter().filter_map(|pair| pair[side]);
            let written = written
                .filter(|(target, document)| !target.leaves_out(&document.root, None))
                .map(|(_, document)| document);
            delivered(written, changed_jobs.iter().filter_map(|pair| pair[side]))
        });
        let mut pairs =
            pairs::objects(sides.each_ref().map(|side| side.iter().collect()), |own| object_identity(&own.object));
        let applies_unchanged = self.target.app.as_ref().is_some_and(|app| app.applies_unchanged());
        let is_synced = LazyCell::new(|| hooks::first_change(self.transition).is_some());
        pairs.retain(|pair| match pair {
            // The job's own entry has the changes to a claim that it makes.
            [Some(old), Some(new)] => {
                (old.maker.is_none() || new.maker.is_none()) && !fields::is_same(&old.object, &new.object)
                    || self.loses_data_in_handover(&old.object)
                    || self.loses_data_if_applied([&old.object, &new.object]) && applies_unchanged && *is_synced
                    || self.loses_data_as_hook([&old.object, &new.object]) && *is_synced
            }
            [Some(old), None] => {
                self.transition.disposal.deletes(&old.object)
                    && !self.is_broken(old.document)
                    && !self.is_installed_once(old.document)
            }
            _ => true,
        });
        pairs.into_iter().for_each(|pair| self.compare_object(pair, fresh, diff));
    }

    fn compare_object(&self, [old, new]: Pair<&Delivered<'a>>, fresh: &BTreeSet<JobId>, diff: &mut TargetDiff) {
        let Some(Delivered { object, document, maker }) = new.or(old) else { return };
        let users =
            |side: usize| self.users[side].of(object, &self.transition.sides[side].unwrap_or(self.target).cluster);
        let is_handed_over = new.and(old).is_some_and(|old| self.loses_data_in_handover(&old.object));
        if old.is_some() && new.is_some() && !is_handed_over && self.only_creates(object) {
            diff.caveats.push(never_updated(object));
            return;
        }
        let mut findings = document.findings();
        let (action, mut fields) = match (old, new) {
            (Some(old), Some(new)) => (Action::Update, updates::between(&old.object, &new.object)),
            (Some(_), None) => (Action::Remove, Vec::new()),
            _ => (Action::Add, Vec::new()),
        };
        diff.caveats.extend(ignored::caveat(self.target.app.as_deref(), object, &fields));
        let may_be_refused = fields.iter().any(|field| matches!(field.effect, Some(Update::Refused | Update::Unknown)));
        let is_forced = may_be_refused && old.is_some_and(|old| self.makes_again_if_refused([&old.object, object]));
        if is_forced || is_handed_over {
            fields = fields.into_iter().map(|field| field.with_effect(Update::Applied)).collect();
        }
        if old.is_none() {
            self.check_added(object, &mut findings);
        }
        let used_now = users(1);
        let running_on: Vec<_> = used_now.iter().filter(|(job, _)| !fresh.contains(&job.id())).copied().collect();
        rules::check_object_fields(object, &fields, &running_on, &mut findings);
        let is_replaced = old.zip(new).is_some_and(|(old, new)| self.loses_data_if_applied([&old.object, &new.object]));
        let is_rerun = old.zip(new).is_some_and(|(old, new)| self.loses_data_as_hook([&old.object, &new.object]));
        // A hook is made again whatever the edit, so only `is_rerun` says whether that is a loss.
        let is_forced = is_forced && !self.target.app.as_ref().is_some_and(|app| app.reruns(object));
        let is_deleted = action == Action::Remove || is_forced || is_handed_over || is_replaced || is_rerun;
        let deletes_data = is_deleted && old.is_some_and(|old| rules::holds_data(&old.object));
        if deletes_data {
            // No mark against pruning keeps Helm from deleting a hook.
            let is_helm_hook = marks::is_helm_hook(object)
                && self.target.app.as_ref().is_some_and(|app| app.kind == AppKind::HelmRelease);
            if is_handed_over && !is_helm_hook {
                let cause = "its old app or release deletes it, so first merge a mark that keeps it from that";
                rules::report_made_again(object, cause, &mut findings);
            } else if is_replaced {
                let cause = "with `Force=true` and `Replace=true`, the sync deletes the object to apply it, so pause the sync and remove them both in the cluster and in Git";
                rules::report_made_again(object, cause, &mut findings);
            } else if is_rerun || is_handed_over {
                let cause = "the sync deletes it because it is a hook, so remove its hook annotation";
                rules::report_made_again(object, cause, &mut findings);
            } else if is_forced {
                let cause = "the cluster refuses the edit, so the sync deletes the object to apply it; undo the edit";
                rules::report_made_again(object, cause, &mut findings);
            } else {
                rules::report_pruned(object, &mut findings);
            }
            diff.pruned_owners.extend(PrunedOwner::of(object, &self.target.cluster, new.is_some()));
        }
        diff.diagnostics.extend(
            document.conclude(findings).into_iter().filter(|found| !rules::is_meant(object, *maker, found.rule)),
        );
        diff.gains_namespace |= old.zip(new).is_some_and(|(old, new)| gains_namespace(&old.object, &new.object));

        let used = if used_now.is_empty() && action == Action::Remove { users(0) } else { used_now };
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

    /// The sync that creates an object loses nothing, and the next merge would be blamed for what the later ones do.
    fn check_added(&self, object: &Node, findings: &mut Findings) {
        let applies_unchanged = self.target.app.as_ref().is_some_and(|app| app.applies_unchanged());
        if self.loses_data_as_hook([object; 2]) {
            rules::report_short_lived(object, "remove its hook annotation", findings);
        } else if self.loses_data_if_applied([object; 2]) && applies_unchanged {
            rules::report_short_lived(object, "remove `Force=true` and `Replace=true`", findings);
        }
    }

    /// Whether the sync deletes the object and makes it again, where the cluster would refuse an update.
    fn makes_again_if_refused(&self, sides @ [_, new]: LiveAndNew) -> bool {
        let app = self.target.app.as_deref();
        jobs::forces(app.map(|app| &app.definition.root), sides) || app.is_some_and(|app| app.reruns(new))
    }

    fn loses_data_if_applied(&self, sides @ [live, _]: LiveAndNew) -> bool {
        rules::holds_data(live) && self.target.app.as_ref().is_some_and(|app| app.replaces(sides))
    }

    /// Whether a sync empties a hook that is no scratch space. It is that if it was emptied before too, and either only
    /// other hooks use it, or nothing is known to use it and it goes with its own sync.
    fn loses_data_as_hook(&self, [live, object]: LiveAndNew) -> bool {
        let Some(app) = self.target.app.as_deref() else { return false };
        // An object that becomes a hook of any event leaves its release, and so is pruned.
        let leaves_release = app.kind == AppKind::HelmRelease && marks::is_helm_hook(object) && app.prunes_object(live);
        // Helm knows none of Argo CD's phases, and the build of a release has no idle hook of its own.
        let is_idle = |hook: &Node| app.kind == AppKind::Application && is_never_installed(hook);
        if !rules::holds_data(object) || !(leaves_release || app.reruns(object)) || is_idle(object) {
            return false;
        }
        if !app.reruns(live) {
            return true;
        }
        let key: (Text, Text) = (object.kind().into(), object.name().into());
        let may_be_beside =
            |other: &Node| object.namespace().is_empty() || ["", object.namespace()].contains(&other.namespace());
        let is_user = |other: &Node| match object.kind() {
            "Namespace" => other.kind() != "Namespace" && other.namespace() == object.name(),
            _ => may_be_beside(other) && uses::of_object(other).contains_key(&key),
        };
        let others = self.target.inventory.repo.iter().map(|document| &document.root).filter(|other| is_user(other));
        let jobs = self.users[1].of(object, &self.target.cluster).iter().map(|(job, _)| job.root());
        let users: Vec<&Node> = jobs.chain(others).collect();
        if users.is_empty() {
            return app.keeps_until_next_sync(object) && !app.hooks().iter().any(is_user);
        }
        users.iter().any(|user| !app.reruns(user) && !is_idle(user))
    }

    /// Whether an object of the base holds data, and its app deletes it although another app or release will apply it.
    fn loses_data_in_handover(&self, object: &Node) -> bool {
        let transition = self.transition;
        let [Some(from), Some(to)] = transition.sides.map(|side| side?.app.as_deref()) else { return false };
        // Helm never deletes the definitions in a chart's `crds` folder, which is where most are.
        let is_kept = from.kind == AppKind::HelmRelease && object.kind() == "CustomResourceDefinition";
        // The old release leaves a hook behind, and the new one deletes it to make its own.
        let is_made_again = to.kind == AppKind::HelmRelease && marks::is_helm_hook(object);
        transition.has_new_owner()
            && !is_kept
            && rules::holds_data(object)
            && (is_made_again || transition.disposal.deletes(object))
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
}

fn gains_namespace(old: &Node, new: &Node) -> bool {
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
