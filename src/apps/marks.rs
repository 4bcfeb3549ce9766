//! The annotations and sync options by which an object, or its app, limits what a controller does to it.

use super::objects::{self, HELM_HOOK, listed};
use super::{App, AppKind, SyncController, argocd};
use crate::yaml::Node;

pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub(super) const ARGO_CD_HOOK: &str = "argocd.argoproj.io/hook";

impl App {
    /// Whether a sync, automatic or by hand, is taken to delete the objects that have left the app and have no mark.
    pub fn may_prune(&self) -> bool {
        // Whoever syncs Argo CD by hand is asked whether to prune. Flux goes by `prune` once it is resumed.
        self.prunes || self.kind.controller() == SyncController::ArgoCd && !self.is_automatic
    }

    /// Whether a sync deletes an object that has left the app.
    pub fn prunes_object(&self, object: &Node) -> bool {
        let is_marked = match self.kind {
            AppKind::Application | AppKind::ApplicationSet => {
                is_hook(object) || self.sync_option(object, "Prune") == Some("false")
            }
            AppKind::Kustomization => has_flux_mark(object, "prune", "disabled"),
            AppKind::HelmRelease => is_kept_by_helm(object),
        };
        self.may_prune() && !is_marked && !self.skips(object)
    }

    /// Whether a sync deletes the definition of a child app that has left it. Argo CD empties no app without `allowEmpty`.
    pub fn prunes_child(&self, definition: &Node) -> bool {
        let is_empty = self.plugins.is_empty() && self.built.get().is_some_and(|built| built.texts.is_empty());
        self.prunes_object(definition) && !(is_empty && self.guards_last_object())
    }

    /// Whether its automatic sync does nothing rather than prune all of its objects.
    pub fn guards_last_object(&self) -> bool {
        let allows_empty = self.definition.root["spec"]["syncPolicy"]["automated"]["allowEmpty"].is_true();
        self.kind == AppKind::Application && self.is_automatic && self.prunes && !allows_empty
    }

    /// Whether an object stays when the app is deleted with all that it has applied, or its release is uninstalled.
    pub fn leaves_behind(&self, object: &Node) -> bool {
        match self.kind {
            AppKind::Application | AppKind::ApplicationSet => {
                self.sync_option(object, "Delete") == Some("false")
                    || is_kept_by_helm(object)
                    || object.kind() == "CustomResourceDefinition"
            }
            AppKind::Kustomization => has_flux_mark(object, "prune", "disabled"),
            AppKind::HelmRelease => is_kept_by_helm(object),
        }
    }

    /// Whether its ApplicationSet keeps it when no generator gives it any more.
    pub fn is_kept_by_set(&self) -> bool {
        let policy = self.set.as_ref().map(|set| set["spec"]["syncPolicy"]["applicationsSync"].str());
        matches!(policy, Some("create-only" | "create-update"))
    }

    /// Whether it stays when its ApplicationSet is deleted. The set lets go of it only while a finalizer holds the set.
    pub fn outlives_set(&self) -> bool {
        let finalizers = self.written()["metadata"]["finalizers"].items();
        self.is_kept_by_set() && finalizers.iter().any(|it| it.str().starts_with(argocd::FINALIZER))
    }

    /// Whether the controller creates the object if it is missing, and never changes it.
    pub fn only_creates(&self, object: &Node) -> bool {
        self.kind == AppKind::Kustomization && has_flux_mark(object, "ssa", "IfNotPresent")
    }

    /// Whether the object is a hook that the controller deletes and runs afresh each time that it applies a change.
    pub fn reruns(&self, object: &Node) -> bool {
        let policies =
            [listed(object, "argocd.argoproj.io/hook-delete-policy"), listed(object, "helm.sh/hook-delete-policy")];
        // A hook that is deleted only when it fails is still there from its last run.
        let is_deleted = policies.iter().all(Vec::is_empty)
            || policies.iter().flatten().any(|policy| !matches!(*policy, "HookFailed" | "hook-failed"));
        let is_run = match self.kind {
            AppKind::Application => is_hook(object),
            AppKind::HelmRelease => listed(object, HELM_HOOK).iter().any(|event| event.ends_with("-upgrade")),
            AppKind::ApplicationSet | AppKind::Kustomization => false,
        };
        is_run && (is_deleted || object.name().is_empty())
    }

    /// Whether Argo CD deletes the object and makes it again each time that it applies it.
    pub fn replaces(&self, object: &Node) -> bool {
        self.kind == AppKind::Application
            && ["Force", "Replace"].iter().all(|name| self.sync_option(object, name) == Some("true"))
    }

    /// Whether a sync also applies the objects that have not changed.
    pub fn applies_unchanged(&self) -> bool {
        self.sync_option(&Node::NULL, "ApplyOutOfSyncOnly") != Some("true")
    }

    /// Whether a sync leaves the fields under `ignoreDifferences` as the cluster has them.
    pub fn respects_ignored_differences(&self) -> bool {
        self.sync_option(&Node::NULL, "RespectIgnoreDifferences") == Some("true")
    }

    /// Whether its build has the object, with a mark that tells the controller to leave it as it is.
    fn skips(&self, object: &Node) -> bool {
        self.built.get().is_some_and(|built| built.skipped.contains(&objects::identity(object)))
    }

    /// The value of one of Argo CD's sync options. The object's own wins over that of the Application.
    pub(super) fn sync_option<'a>(&'a self, object: &'a Node, name: &str) -> Option<&'a str> {
        let of_app = self.definition.root["spec"]["syncPolicy"]["syncOptions"].items().iter().map(Node::str);
        let mut options = listed(object, SYNC_OPTIONS).into_iter().chain(of_app);
        options.find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    }
}

/// Whether Argo CD takes the object for a hook. Those never make an app out of sync.
pub fn is_hook(object: &Node) -> bool {
    let helm_events = listed(object, HELM_HOOK);
    object.annotations()[ARGO_CD_HOOK].exists() || !helm_events.is_empty() && helm_events != ["crd-install"]
}

/// Whether an object tells a controller not to prune it, where no app says which controller that is.
pub fn is_marked_against_pruning(object: &Node, controller: SyncController) -> bool {
    match controller {
        SyncController::ArgoCd => listed(object, SYNC_OPTIONS).contains(&"Prune=false"),
        SyncController::Flux => has_flux_mark(object, "prune", "disabled"),
    }
}

/// Flux reads its marks from the labels too, and in any case of letters.
pub(super) fn has_flux_mark(object: &Node, key: &str, value: &str) -> bool {
    let key = format!("kustomize.toolkit.fluxcd.io/{key}");
    [object.labels(), object.annotations()].iter().any(|map| map[key.as_str()].str().eq_ignore_ascii_case(value))
}

fn is_kept_by_helm(object: &Node) -> bool {
    object.annotations()["helm.sh/resource-policy"].str() == "keep"
}
