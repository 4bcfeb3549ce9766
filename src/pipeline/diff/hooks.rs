//! The hooks that a merge runs again, although they may not change themselves.

use std::collections::BTreeMap;

use super::jobs::Version;
use super::pairs::{Pair, object_identity};
use super::transition::Transition;
use super::{fields, ignored, updates};
use crate::apps::{self, App, AppKind};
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
    new.is_job_object() && app.replaces([old, new].map(|it| it.job().root()))
}

/// The change that makes the controller sync a target with such hooks or jobs, in words.
pub fn cause_of_sync(transition: &Transition) -> Option<String> {
    let has_reruns = transition.jobs.iter().any(|&pair| pair[1].is_some_and(is_rerun) || is_replaced(pair));
    if has_reruns { first_change(transition) } else { None }
}

/// The same for any target. It compares all that the target delivers.
pub fn first_change(transition: &Transition) -> Option<String> {
    let (Some(old), Some(new)) = (transition.sides[0], transition.successor) else { return None };
    if transition.is_move() || !old.is_built() || !new.is_built() {
        return None;
    }
    let app = new.app.as_deref()?;
    if app.kind == AppKind::HelmRelease && old.app.as_deref().is_some_and(|old| is_upgraded(old, app)) {
        return Some(app.definition.root.title().to_string());
    }
    let [before, after] = [old, new].map(watched_objects);
    let mut left: BTreeMap<_, _> = before.iter().map(|object| (object_identity(object), object)).collect();
    let changed = after.iter().find(|object| {
        !left.remove(&object_identity(object)).is_some_and(|earlier| is_in_sync(app, [earlier, object]))
    });
    // Argo CD starts no sync if all that it would do is a prune that is switched off.
    let removed =
        if app.may_prune() { left.into_values().find(|object| !app.overlooks_leftover(object)) } else { None };
    changed.or(removed).map(|object| object.title().to_string())
}

/// Whether the app sees no difference between two versions of an object.
pub fn is_in_sync(app: &App, [old, new]: [&Node; 2]) -> bool {
    fields::is_same(old, new) || ignored::hides_edit(app, new, &updates::between(old, new))
}

/// Helm upgrades a release for new values or a new chart, whether or not they change an object.
fn is_upgraded(old: &App, new: &App) -> bool {
    let [before, after] = [old, new].map(|app| &app.definition.root["spec"]);
    let differ = |before: &Node, after: &Node, keys: &[&str]| {
        keys.iter().any(|&key| before[key].non_empty() != after[key].non_empty())
    };
    let of_chart = ["chart", "version", "sourceRef", "reconcileStrategy", "valuesFiles"];
    // Under this strategy the commit is a part of the chart's version.
    let has_new_revision = after["chart"]["spec"]["reconcileStrategy"].str() == "Revision"
        && !old.reads.iter().map(|file| file.text()).eq(new.reads.iter().map(|file| file.text()));
    has_new_revision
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
