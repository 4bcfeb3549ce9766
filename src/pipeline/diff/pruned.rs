//! What a merge takes off a cluster, which the work tree's jobs are then planned without.

use std::collections::{BTreeSet, HashMap};

use super::disposal::Disposal;
use super::jobs::Version;
use super::lineage::Lineage;
use super::pairs::object_identity;
use crate::cluster::Resource;
use crate::job::{Job, JobId};
use crate::k8s::document::Document;
use crate::kinds;
use crate::pipeline::{Analysis, Building, Delivery, Target, TargetSpec};
use crate::yaml::Node;

/// The targets that the base has on one cluster, each with what the sync does to the objects that leave it.
#[derive(Default)]
pub struct Pruning<'a>(Vec<(&'a Target, Disposal<'a>)>);

impl<'a> Pruning<'a> {
    /// `now` are the work tree's targets on that cluster.
    pub fn new(before: Option<&'a Analysis>, now: &'a [TargetSpec], lineage: &Lineage) -> Self {
        let (Some(before), Some(any)) = (before, now.first()) else { return Self::default() };
        if now.iter().any(|spec| spec.build == Building::Failed) {
            return Self::default();
        }
        let key = |spec: &TargetSpec| match &spec.app {
            Some(app) if !spec.is_own_input() => app.definition.root.title(),
            _ => spec.name.clone(),
        };
        let successors: HashMap<_, _> = now.iter().map(|spec| (key(spec), spec)).collect();
        let mut cleanups = Vec::new();
        for old in before.targets.iter().filter(|old| old.cluster == any.cluster && old.delivery != Delivery::Never) {
            let successor = successors.get(&key(old)).copied();
            if successor.is_none_or(|new| new.is_built() || !old.is_built()) {
                cleanups.push((old, Disposal::of(old, successor, lineage)));
            }
        }
        Self(cleanups)
    }

    pub fn jobs(&self, kept: impl Iterator<Item = JobId>) -> Vec<&'a Job> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let (kept, mut gone) = (kept.collect::<BTreeSet<_>>(), Vec::new());
        for &(target, disposal) in &self.0 {
            let all = (0..target.jobs.len()).map(|at| Version { target, at });
            gone.extend(
                all.filter(|old| !kept.contains(&old.job().id()) && disposal.deletes_job(*old)).map(Version::job),
            );
        }
        gone
    }

    /// The queues, classes, quotas and policies that are deleted. Claims, Namespaces and runtimes have rules of their own.
    pub fn objects<'k>(&self, kept: impl Iterator<Item = &'k Document>) -> Vec<&'a Node> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let kept: BTreeSet<_> = kept.map(|document| object_identity(&document.root)).collect();
        let has_own_rule = |resource: Resource| {
            [Resource::CLAIM, Resource::NAMESPACE].contains(&resource) || kinds::referenced().any(|it| it == resource)
        };
        let mut gone = Vec::new();
        for &(target, disposal) in &self.0 {
            let all = target.inventory.repo.iter().map(|document| &document.root);
            let known = all.filter(|object| Resource::of(object).is_some_and(|resource| !has_own_rule(resource)));
            gone.extend(known.filter(|it| !kept.contains(&object_identity(it)) && disposal.deletes(it)));
        }
        gone
    }
}
