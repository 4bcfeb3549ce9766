//! What a sync does with the objects that have left a target.

use super::jobs::Version;
use super::lineage::Lineage;
use crate::apps::{self, App, AppKind, SyncController};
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
    pub fn of(old: &'a TargetSpec, successor: Option<&'a TargetSpec>, lineage: &Lineage) -> Self {
        match (successor, old.app.as_deref()) {
            (Some(new), _) if refuses_to_empty(new) => Self::Nothing,
            (Some(new), _) => Self::Prune(new),
            (None, Some(app)) if lineage.may_be_torn_down(app) => Self::Delete(app),
            (None, Some(app)) if lineage.is_redirected(app) => Self::LeftBehind,
            (None, Some(app)) if !lineage.has_successor(app) => Self::Nothing,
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
