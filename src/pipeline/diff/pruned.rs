//! What a merge takes off a cluster, which the work tree's jobs are then planned without.

use std::collections::{BTreeSet, HashMap};

use super::jobs::Version;
use super::pairs::object_identity;
use super::{reach, rules};
use crate::apps::App;
use crate::cluster::Resource;
use crate::job::{Job, JobId};
use crate::k8s::document::Document;
use crate::kinds;
use crate::pipeline::{Analysis, Building, Delivery, Target, TargetSpec};
use crate::yaml::Node;

/// The targets that the base has on one cluster, as far as the sync deletes what leaves them.
#[derive(Default)]
pub struct Pruning<'a>(Vec<&'a Target>);

impl<'a> Pruning<'a> {
    /// `now` are the work tree's targets on that cluster.
    pub fn new(before: Option<&'a Analysis>, now: &[&TargetSpec]) -> Self {
        let (Some(before), Some(any)) = (before, now.first()) else { return Self::default() };
        if now.iter().any(|spec| spec.build == Building::Failed) {
            return Self::default();
        }
        let key = |spec: &TargetSpec| match spec.app.as_ref().filter(|_| !spec.is_own_input()) {
            Some(app) => app.definition.root.title(),
            None => spec.name.clone(),
        };
        let successors: HashMap<_, _> = now.iter().map(|spec| (key(spec), *spec)).collect();
        let is_pruned = |old: &&Target| {
            let successor = successors.get(&key(old)).copied();
            old.cluster == any.cluster
                && old.delivery != Delivery::Never
                && successor.is_none_or(|new| new.is_built() || !old.is_built())
                && prunes(old, successor)
        };
        Self(before.targets.iter().filter(is_pruned).collect())
    }

    pub fn jobs(&self, kept: impl Iterator<Item = JobId>) -> Vec<&'a Job> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let kept: BTreeSet<_> = kept.collect();
        let versions = self.0.iter().flat_map(|target| (0..target.jobs.len()).map(|at| Version { target, at }));
        versions.filter(|old| !kept.contains(&old.job().id()) && !reach::is_kept(*old)).map(Version::job).collect()
    }

    /// The queues, classes, quotas and policies that go. Other rules speak of a claim, a Namespace or a runtime that does.
    pub fn objects<'k>(&self, kept: impl Iterator<Item = &'k Document>) -> Vec<&'a Node> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let kept: BTreeSet<_> = kept.map(|document| object_identity(&document.root)).collect();
        let has_own_rule = |resource: Resource| {
            [Resource::CLAIM, Resource::NAMESPACE].contains(&resource) || kinds::referenced().any(|it| it == resource)
        };
        let mut gone = Vec::new();
        for target in &self.0 {
            let all = target.inventory.repo.iter().map(|document| &document.root);
            let known = all.filter(|object| Resource::of(object).is_some_and(|resource| !has_own_rule(resource)));
            gone.extend(known.filter(|it| !kept.contains(&object_identity(it)) && !rules::is_kept(it, target)));
        }
        gone
    }
}

/// Whether the sync deletes what leaves a target of the base. `successor` is what the work tree has of it.
pub fn prunes(old: &TargetSpec, successor: Option<&TargetSpec>) -> bool {
    match (successor, old.app.as_deref()) {
        (Some(new), _) => new.app.as_deref().is_none_or(App::may_prune) && !refuses_to_empty(new),
        (None, Some(app)) => {
            app.deletes_with_app && (app.is_generated || old.parent.as_deref().is_none_or(App::may_prune))
        }
        (None, None) => true,
    }
}

/// Argo CD's automatic sync does nothing rather than prune an app's last object, unless it has `allowEmpty`.
pub fn refuses_to_empty(target: &TargetSpec) -> bool {
    target.app.as_ref().is_some_and(|app| {
        let (spec, is_whole_app) =
            (&app.definition.root["spec"], app.definition.root["spec"]["sources"].items().len() < 2);
        let is_guarded =
            app.definition.root.kind() == "Application" && !spec["syncPolicy"]["automated"]["allowEmpty"].is_true();
        target.is_empty && is_whole_app && is_guarded && app.is_automatic && app.prunes
    })
}
