//! What a sync does with the objects that have left a target.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::jobs::Version;
use super::pairs::{Identity, object_identity};
use crate::apps::{self, App, AppCluster, AppKind, SyncController};
use crate::deliver::hooks;
use crate::pipeline::TargetSpec;
use crate::yaml::Node;

#[derive(Clone, Copy)]
pub enum Disposal<'a> {
    /// They all stay on the cluster.
    Nothing,
    /// They all stay too, since their app now looks only at another cluster.
    LeftBehind,
    /// The sync of this target prunes them.
    Prune(&'a TargetSpec),
    /// This app is deleted with its objects, or its release is uninstalled.
    Delete(&'a App),
}

impl<'a> Disposal<'a> {
    /// For a target of the base. `successor` is what the work tree has of it.
    pub fn of(old: &'a TargetSpec, successor: Option<&'a TargetSpec>, trees: &AppTrees) -> Self {
        match (successor, old.app.as_deref()) {
            (Some(new), _) if refuses_to_empty(new) => Self::Nothing,
            (Some(new), _) => Self::Prune(new),
            (None, Some(app)) if !trees.takes_objects_along(app) => Self::Nothing,
            (None, Some(app)) if !old.is_own_input() => Self::Delete(app),
            (None, _) => Self::Prune(old),
        }
    }

    pub fn deletes(self, object: &Node) -> bool {
        match self {
            Self::Nothing | Self::LeftBehind => false,
            Self::Delete(app) => !app.leaves_behind(object),
            Self::Prune(TargetSpec { app: Some(app), .. }) => app.prunes_object(object),
            // With no app known, an output folder is taken to be for Flux, and elsewhere either mark counts.
            Self::Prune(TargetSpec { settings, .. }) => {
                let is_marked = |controller| apps::is_marked_against_pruning(object, controller);
                !is_marked(SyncController::Flux) && (settings.out.is_some() || !is_marked(SyncController::ArgoCd))
            }
        }
    }

    /// With no app known, a job's marks against pruning are ignored: it is safer to warn of a removal that does not come.
    pub fn deletes_job(self, old: Version) -> bool {
        if old.app().is_none() {
            return self.deletes(&Node::NULL);
        }
        if !old.is_job_object() {
            let pods: Vec<_> = old.delivered().into_iter().filter(|object| object.kind() == "Pod").collect();
            return if pods.is_empty() { self.deletes(&Node::NULL) } else { pods.iter().any(|pod| self.deletes(pod)) };
        }
        // No sync prunes a hook. Argo CD deletes it with its app, and Helm never does.
        let outlives = hooks::is_made_for_each_sync(old.job(), old.app(), &old.target.settings)
            && !matches!(self, Self::Delete(app) if app.kind == AppKind::Application);
        !outlives && self.deletes(old.job().root())
    }
}

/// Argo CD's automatic sync does nothing rather than prune an app's last object, unless it has `allowEmpty`.
pub fn refuses_to_empty(target: &TargetSpec) -> bool {
    let Some(app) = &target.app else { return false };
    let is_whole_app = app.definition.root["spec"]["sources"].items().len() < 2;
    target.is_empty && is_whole_app && app.guards_last_object()
}

/// The apps of both sides, which tell what becomes of an app whose definition leaves its parent.
#[derive(Default)]
pub struct AppTrees<'a> {
    before: &'a [Arc<App>],
    /// The apps of the work tree that build.
    now: BTreeMap<(Identity<'a>, &'a AppCluster), &'a App>,
}

impl<'a> AppTrees<'a> {
    pub fn new(before: &'a [Arc<App>], now: impl Iterator<Item = &'a Arc<App>>) -> Self {
        Self { before, now: now.filter(|app| app.is_built()).map(|app| (key(app), &**app)).collect() }
    }

    /// Whether the objects of an app of the base are deleted, once nothing applies its definition where it was.
    fn takes_objects_along(&self, app: &App) -> bool {
        app.deletes_with_app && self.loses_definition(app)
    }

    /// Whoever applied a definition by hand is taken to delete it by hand.
    fn loses_definition(&self, app: &App) -> bool {
        let (Some(parent), None) = (self.parent(app), &app.set) else {
            return !app.is_kept_by_set() && !self.is_made_by_leftover_set(app);
        };
        let definition = &app.definition.root;
        match self.now.get(&key(parent)) {
            Some(now) => now.prunes_child(definition),
            None if self.takes_objects_along(parent) => !parent.leaves_behind(definition),
            // A parent that stays on the cluster goes on syncing.
            None => parent.prunes_object(definition),
        }
    }

    /// Whether its set leaves Git and is not pruned, and goes on making it from files that are still there.
    fn is_made_by_leftover_set(&self, app: &App) -> bool {
        let (Some(parent), Some(set)) = (self.parent(app), &app.set) else { return false };
        let mut sets_now = self.now.values().filter_map(|other| other.set.as_ref());
        self.now.get(&key(parent)).is_some_and(|now| !now.applies(set) && !now.prunes_child(set))
            && !app.reads.is_empty()
            && app.reads.iter().all(|text| text.path().exists())
            && !sets_now.any(|other| object_identity(other) == object_identity(set))
    }

    fn parent(&self, app: &App) -> Option<&'a App> {
        self.before.get(app.parent?).map(|parent| &**parent)
    }
}

fn key(app: &App) -> (Identity<'_>, &AppCluster) {
    (object_identity(&app.definition.root), &app.cluster)
}
