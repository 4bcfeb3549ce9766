//! The hooks that a merge runs again, although they may not change themselves.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::jobs::Version;
use super::pairs::{Pair, object_identity};
use super::transition::Transition;
use super::{fields, ignored, updates};
use crate::apps::{self, App, AppKind};
use crate::input::Base;
use crate::pipeline::Target;
use crate::yaml::Node;

/// Whether the job's app runs it afresh at each sync.
pub fn is_rerun(version: Version) -> bool {
    version.is_job_object() && version.target.app.as_ref().is_some_and(|app| app.reruns(version.job().root()))
}

/// Whether a sync that applies the job deletes it first.
pub fn is_replaced(pair: Pair<Version>) -> bool {
    let [Some(old), Some(new)] = pair else { return false };
    let Some(app) = &new.target.app else { return false };
    is_generated(new) || new.is_job_object() && app.replaces([old, new].map(|it| it.job().root()))
}

/// Whether each sync creates the job under another name, and takes the last one for a leftover.
pub fn is_generated(version: Version) -> bool {
    version.is_job_object() && version.target.app.as_ref().is_some_and(|app| app.never_finds(version.job().root()))
}

/// Finds the targets that are synced for a new revision, whatever that changes.
pub fn note_new_revisions(transitions: &mut [Transition], base: &Base) {
    let has_commit = LazyCell::new(|| base.differs_at_all());
    for transition in transitions {
        let (Some(old), Some(new)) = (transition.predecessor, transition.sides[1]) else { continue };
        let (Some(old_app), Some(app)) = (old.app.as_deref(), new.app.as_deref()) else { continue };
        let is_followed = app.follows(base.branch.as_deref());
        transition.is_synced_by_revision = if app.definition.root["spec"]["chartRef"].kind() == "ExternalArtifact" {
            // The revision of such an artifact is a hash of its files.
            is_followed && !old_app.reads.iter().map(|file| file.text()).eq(app.reads.iter().map(|file| file.text()))
        } else {
            syncs_each_commit(app, new) && (git_ref(old_app) != git_ref(app) || is_followed && *has_commit)
        };
    }
}

fn syncs_each_commit(app: &App, target: &Target) -> bool {
    if !app.is_automatic {
        return false;
    }
    let root = &app.definition.root;
    if app.kind == AppKind::HelmRelease {
        // Under this strategy the commit is a part of the chart's version.
        let chart = spec_of(app, "HelmChart").unwrap_or(&root["spec"]["chart"]["spec"]);
        return chart["reconcileStrategy"].str() == "Revision";
    }
    // Argo CD syncs an app that is out of sync once for each commit, unless the app names the paths that count.
    let of_jobs = target.jobs.iter().map(|job| job.root());
    let mut objects = of_jobs.chain(target.inventory.repo.iter().map(|document| &document.root));
    !root.annotations()["argocd.argoproj.io/manifest-generate-paths"].exists()
        && objects.any(|object| app.never_finds(object))
}

fn git_ref(app: &App) -> Option<&Node> {
    spec_of(app, "GitRepository").map(|spec| &spec["ref"])
}

/// The `spec` of the Flux source of this kind that the app names.
fn spec_of<'a>(app: &'a App, kind: &str) -> Option<&'a Node> {
    app.referenced.iter().find(|(_, object)| object.kind() == kind).map(|(_, object)| &object["spec"])
}

/// The change that makes the controller sync a target with such hooks or jobs, in words.
pub fn cause_of_sync(transition: &Transition) -> Option<String> {
    let has_reruns = transition.jobs.iter().any(|&pair| pair[1].is_some_and(is_rerun) || is_replaced(pair));
    if has_reruns { first_change(transition) } else { None }
}

/// The same for any target. It compares all that the newer target delivers.
pub fn first_change(transition: &Transition) -> Option<String> {
    let [Some(source), Some(new)] = transition.sides else { return None };
    if transition.is_move() && !transition.has_new_owner() || !source.is_built() || !new.is_built() {
        return None;
    }
    let app = new.app.as_deref()?;
    let Some(old) = transition.predecessor else { return Some(app.definition.root.title()) };
    if !old.is_built() {
        return None;
    }
    let is_reinstalled = !transition.is_move() && transition.reinstallation.is_some();
    if app.kind == AppKind::HelmRelease
        && (is_reinstalled || old.app.as_deref().is_some_and(|old| is_upgraded(old, app)))
    {
        return Some(app.definition.root.title());
    }
    let [before, after] = [old, new].map(watched_objects);
    let mut left: BTreeMap<_, _> = before.iter().map(|object| (object_identity(object), object)).collect();
    let changed = after.iter().find(|object| {
        !left.remove(&object_identity(object)).is_some_and(|earlier| is_in_sync(app, [earlier, object]))
    });
    // Argo CD starts no sync if all that it would do is a prune that is switched off.
    let removed =
        if app.may_prune() { left.into_values().find(|object| !app.overlooks_leftover(object)) } else { None };
    let revision = transition.is_synced_by_revision.then(|| "the revision of its source".into());
    changed.or(removed).map(Node::title).or(revision)
}

/// Whether the app sees no difference between two versions of an object.
pub fn is_in_sync(app: &App, [old, new]: [&Node; 2]) -> bool {
    fields::is_same(old, new) || ignored::hides_edit(app, new, &updates::between(old, new))
}

/// Helm upgrades a release for new values or a new chart, whether or not they change an object.
fn is_upgraded(old: &App, new: &App) -> bool {
    if new.is_only_repackaged(old) {
        return false;
    }
    let [before, after] = [old, new].map(|app| &app.definition.root["spec"]);
    let differ = |before: &Node, after: &Node, keys: &[&str]| {
        keys.iter().any(|&key| before[key].non_empty() != after[key].non_empty())
    };
    let of_chart = ["chart", "version", "sourceRef", "reconcileStrategy", "valuesFiles"];
    let has_new_values_from = new.edited_reference(old).is_some() && new.cause_of_upgrade(old).is_some();
    has_new_values_from
        || old.chart_version != new.chart_version
        || differ(before, after, &["values", "valuesFrom", "chartRef", "postRenderers"])
        || differ(&before["chart"]["spec"], &after["chart"]["spec"], &of_chart)
}

/// The objects that the controller compares with the cluster. Argo CD leaves the hooks out.
fn watched_objects(target: &Target) -> Vec<Node> {
    let is_release = target.app.as_ref().is_some_and(|app| app.kind == AppKind::HelmRelease);
    let of_jobs = (0..target.jobs.len()).flat_map(|at| Version { target, at }.delivered());
    let others = target.inventory.repo.iter().map(|document| document.root.clone());
    of_jobs.chain(others).filter(|object| is_release || !apps::is_hook(object)).collect()
}
