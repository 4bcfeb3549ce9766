//! The annotations and sync options by which an object, or its app, limits what a controller does to it.

use super::objects::{self, HELM_HOOK, listed};
use super::{App, AppKind, SyncController};
use crate::yaml::{Node, Text};

pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const ARGO_CD_HOOK: &str = "argocd.argoproj.io/hook";
/// An Application with this finalizer deletes its objects when it is deleted itself.
pub(super) const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// An object as the cluster has it, and as it is applied. A mark that deletes it counts on either, so the merge that
/// removes such a mark is still synced under it.
pub type LiveAndNew<'a> = [&'a Node; 2];

/// When a hook is deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DeletePolicy {
    BeforeCreation,
    Succeeded,
    Failed,
}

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
                is_hook(object) || self.deletion_option(object, "Prune") == Some("false")
            }
            AppKind::Kustomization => is_marked_against_pruning(object, SyncController::Flux),
            AppKind::HelmRelease => is_kept_by_helm(object) || is_helm_hook(object),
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
                self.deletion_option(object, "Delete") == Some("false")
                    || is_kept_by_helm(object)
                    || object.kind() == "CustomResourceDefinition"
            }
            AppKind::Kustomization => is_marked_against_pruning(object, SyncController::Flux),
            AppKind::HelmRelease => is_kept_by_helm(object) || is_helm_hook(object),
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
        self.is_kept_by_set() && finalizers.iter().any(|it| it.str().starts_with(FINALIZER))
    }

    /// Whether the controller creates the object if it is missing, and never changes it.
    pub fn only_creates(&self, object: &Node) -> bool {
        self.kind == AppKind::Kustomization && is_create_only(object)
    }

    /// Whether the object is a hook that the controller deletes and runs afresh each time that it applies a change.
    pub fn reruns(&self, object: &Node) -> bool {
        // A hook that is deleted only when it fails is still there from its last run.
        let is_deleted = self.delete_policies(object).iter().any(|policy| *policy != DeletePolicy::Failed);
        let is_run = match self.kind {
            AppKind::Application => is_hook(object),
            // Helm never deletes a definition, whatever its policy says.
            AppKind::HelmRelease if object.kind() == "CustomResourceDefinition" => false,
            AppKind::HelmRelease if self.definition.root["spec"]["upgrade"]["disableHooks"].is_true() => false,
            AppKind::HelmRelease => listed(object, HELM_HOOK).iter().any(|event| event.ends_with("-upgrade")),
            AppKind::ApplicationSet | AppKind::Kustomization => false,
        };
        is_run && (is_deleted || object.name().is_empty())
    }

    /// All of its hooks, also those that run only for a failed sync, a test, a rollback or a deletion.
    pub fn hooks(&self) -> Vec<Node> {
        let is_own = |object: &Node| match self.kind {
            AppKind::Application => is_hook(object) && !listed(object, ARGO_CD_HOOK).contains(&"Skip"),
            AppKind::HelmRelease => is_helm_hook(object),
            AppKind::ApplicationSet | AppKind::Kustomization => false,
        };
        let texts = self.built.get().into_iter().flat_map(|built| &built.with_hooks);
        objects::documents_of(texts).into_iter().map(|document| document.root).filter(is_own).collect()
    }

    /// Whether a hook is still there when the next sync comes to make it again.
    pub fn keeps_until_next_sync(&self, hook: &Node) -> bool {
        !self.delete_policies(hook).contains(&DeletePolicy::Succeeded) && !hook.name().is_empty()
    }

    /// Argo CD reads Helm's annotation too, and takes the default if it knows none of the values. Helm takes it only if
    /// there is no annotation, so there a value such as `never` keeps the hook.
    fn delete_policies(&self, hook: &Node) -> Vec<DeletePolicy> {
        const OF_HELM: &str = "helm.sh/hook-delete-policy";
        const NAMES: [(DeletePolicy, &str, &str); 3] = [
            (DeletePolicy::BeforeCreation, "before-hook-creation", "BeforeHookCreation"),
            (DeletePolicy::Succeeded, "hook-succeeded", "HookSucceeded"),
            (DeletePolicy::Failed, "hook-failed", "HookFailed"),
        ];
        let is_argo_cd = self.kind == AppKind::Application;
        let (helms, own) = (listed(hook, OF_HELM), listed(hook, "argocd.argoproj.io/hook-delete-policy"));
        let named = NAMES
            .into_iter()
            .filter(|(_, in_helm, in_argo_cd)| helms.contains(in_helm) || is_argo_cd && own.contains(in_argo_cd));
        let policies: Vec<_> = named.map(|(policy, ..)| policy).collect();
        let has_none = if is_argo_cd { policies.is_empty() } else { !hook.annotations()[OF_HELM].exists() };
        if has_none { vec![DeletePolicy::BeforeCreation] } else { policies }
    }

    /// Whether Argo CD deletes the object and makes it again when it applies it, although it is no hook.
    pub fn replaces(&self, sides @ [_, new]: LiveAndNew) -> bool {
        self.kind == AppKind::Application && !is_hook(new) && is_made_again_by_argo_cd(sides, &self.definition.root)
    }

    /// Whether Argo CD finds no live object for it, since it has only a `generateName`. The app is then never in sync.
    pub fn never_finds(&self, object: &Node) -> bool {
        self.kind == AppKind::Application
            && object.name().is_empty()
            && !is_hook(object)
            && is_replaced_by_argo_cd([object; 2], &self.definition.root)
    }

    /// Whether it stays in sync although the object has left it and is still in the cluster.
    pub fn overlooks_leftover(&self, object: &Node) -> bool {
        self.kind == AppKind::Application
            && listed(object, "argocd.argoproj.io/compare-options").contains(&"IgnoreExtraneous")
    }

    /// Whether a sync also applies the objects that have not changed.
    pub fn applies_unchanged(&self) -> bool {
        applies_unchanged(&self.definition.root)
    }

    /// Whether a sync leaves the fields under `ignoreDifferences` as the cluster has them.
    pub fn respects_ignored_differences(&self) -> bool {
        app_has_option(&self.definition.root, "RespectIgnoreDifferences=true")
    }

    /// Whether its build has the object, with a mark that tells the controller to leave it as it is.
    fn skips(&self, object: &Node) -> bool {
        self.built.get().is_some_and(|built| built.skipped.contains(&objects::identity(object)))
    }

    /// The value of Argo CD's option `Prune` or `Delete`. The object's own wins over that of the Application.
    fn deletion_option<'a>(&'a self, object: &'a Node, name: &str) -> Option<&'a str> {
        let mut options = listed(object, SYNC_OPTIONS).into_iter().chain(options_of_app(&self.definition.root));
        options.find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    }
}

fn options_of_app(app: &Node) -> impl Iterator<Item = &str> {
    app["spec"]["syncPolicy"]["syncOptions"].items().iter().map(Node::str)
}

/// Whether an Application has a sync option, such as `CreateNamespace=true`.
pub(super) fn app_has_option(app: &Node, option: &str) -> bool {
    options_of_app(app).any(|own| own == option)
}

fn has_option(object: &Node, option: &str) -> bool {
    listed(object, SYNC_OPTIONS).contains(&option)
}

/// Whether a sync of this Application also applies the objects that have not changed.
pub fn applies_unchanged(app: &Node) -> bool {
    !app_has_option(app, "ApplyOutOfSyncOnly=true")
}

/// Whether Argo CD creates or replaces the object, and never applies it. An object cannot opt out of its app's option.
pub fn is_replaced_by_argo_cd(sides: LiveAndNew, app: &Node) -> bool {
    sides.iter().any(|side| has_option(side, "Replace=true")) || app_has_option(app, "Replace=true")
}

/// Whether Argo CD deletes the object and makes it again each time that it would apply it.
pub fn is_made_again_by_argo_cd(sides @ [_, new]: LiveAndNew, app: &Node) -> bool {
    // It updates these instead, since so much would be deleted with them.
    let is_spared = matches!(new.kind(), "Namespace" | "CustomResourceDefinition");
    has_force_option(sides) && is_replaced_by_argo_cd(sides, app) && !is_spared
}

/// The field of its `spec` over which Argo CD fails to replace the object in place. The text lacks it, the cluster has
/// filled it in, and it may not change.
pub fn lost_in_replacement(sides @ [live, new]: LiveAndNew, app: &Node) -> Option<&'static str> {
    let field = match (live.group(), live.kind()) {
        ("batch", "Job") if !live["spec"]["manualSelector"].is_true() => "selector",
        ("", "Pod") if new["spec"]["nodeName"].is_empty() => "nodeName",
        ("", "PersistentVolumeClaim") if new["spec"]["volumeName"].is_empty() => "volumeName",
        _ => return None,
    };
    // An object with only a `generateName` is created, never replaced.
    let is_replaced = !new.name().is_empty()
        && matches!(app.kind(), "" | "Application")
        && is_replaced_by_argo_cd(sides, app)
        && !has_force_option(sides);
    is_replaced.then_some(field)
}

/// Argo CD ignores this option on an Application.
fn has_force_option(sides: LiveAndNew) -> bool {
    sides.iter().any(|side| has_option(side, "Force=true"))
}

/// Whether the object is deleted and made again when an update is refused. `app` is the definition of the app that
/// applies it, or null if that is not known.
pub fn is_forced(sides @ [_, new]: LiveAndNew, app: &Node) -> bool {
    let is_forced_by_flux = sides.iter().any(|side| has_flux_mark(side, "force", "enabled"));
    // kubectl deletes nothing in a server-side apply, but a replacement is no apply.
    let is_forced_by_argo_cd = if is_replaced_by_argo_cd(sides, app) {
        is_made_again_by_argo_cd(sides, app)
    } else {
        has_force_option(sides) && !is_applied_server_side(new, app)
    };
    match app.kind() {
        "Application" => is_forced_by_argo_cd,
        "Kustomization" => is_forced_by_flux || app["spec"]["force"].is_true(),
        "" => is_forced_by_argo_cd || is_forced_by_flux,
        _ => false,
    }
}

/// Whether an Application or a Kustomization applies the object on the server's side.
pub fn is_applied_server_side(object: &Node, app: &Node) -> bool {
    let is_asked = has_option(object, "ServerSideApply=true") || app_has_option(app, "ServerSideApply=true");
    app.kind() == "Kustomization" || is_asked && !has_option(object, "ServerSideApply=false")
}

/// Whether the object tells Flux to create it, and to leave it alone once it exists.
pub fn is_create_only(object: &Node) -> bool {
    has_flux_mark(object, "ssa", "IfNotPresent")
}

/// Whether Argo CD takes the object for a hook. Those never make an app out of sync.
pub fn is_hook(object: &Node) -> bool {
    let helm_events = listed(object, HELM_HOOK);
    object.annotations()[ARGO_CD_HOOK].exists() || !helm_events.is_empty() && helm_events != ["crd-install"]
}

/// Whether Helm takes the object for a hook. Those are no part of the release, so neither an upgrade nor an uninstall prunes them.
pub fn is_helm_hook(object: &Node) -> bool {
    object.annotations()[HELM_HOOK].exists()
}

/// Whether an object tells a controller not to prune it, whatever its app says.
pub fn is_marked_against_pruning(object: &Node, controller: SyncController) -> bool {
    marks_against_pruning(object).any(|(told, _)| told == controller)
}

/// The value of each annotation or label that keeps the object when it leaves Git, with the controller that heeds it.
pub fn marks_against_pruning(object: &Node) -> impl Iterator<Item = (SyncController, &Node)> {
    let for_argo_cd = has_option(object, "Prune=false").then(|| &object.annotations()[SYNC_OPTIONS]);
    let for_flux = [("prune", "disabled"), ("reconcile", "disabled"), ("ssa", "Ignore")].into_iter();
    let for_flux = for_flux.flat_map(move |(key, value)| flux_marks(object, key, value));
    let for_argo_cd = for_argo_cd.map(|mark| (SyncController::ArgoCd, mark));
    for_argo_cd.into_iter().chain(for_flux.map(|mark| (SyncController::Flux, mark)))
}

/// The annotations and labels with which an object steers Argo CD, Flux or Helm.
pub fn sync_settings(object: &Node) -> impl Iterator<Item = &(Text, Node)> {
    const ARGO_CD: [&str; 6] =
        ["sync-options", "sync-wave", "compare-options", "hook", "hook-delete-policy", "ignore-healthcheck"];
    const FLUX: [&str; 4] = ["prune", "force", "ssa", "reconcile"];
    let steers = |key: &str| match key.split_once('/') {
        Some(("argocd.argoproj.io", name)) => ARGO_CD.contains(&name),
        Some(("kustomize.toolkit.fluxcd.io", name)) => FLUX.contains(&name),
        Some(("helm.sh", name)) => ["hook", "resource-policy"].contains(&name),
        _ => false,
    };
    object.annotations().entries().iter().chain(object.labels().entries()).filter(move |(key, _)| steers(key))
}

pub(super) fn has_flux_mark(object: &Node, key: &str, value: &str) -> bool {
    flux_marks(object, key, value).next().is_some()
}

/// Flux reads its marks from the labels too, and their values in any case of letters.
fn flux_marks<'a>(object: &'a Node, key: &str, value: &str) -> impl Iterator<Item = &'a Node> {
    let entries = object.annotations().entries().iter().chain(object.labels().entries());
    let of_key = entries.filter(move |(own, _)| own.strip_prefix("kustomize.toolkit.fluxcd.io/") == Some(key));
    of_key.map(|(_, mark)| mark).filter(move |mark| mark.str().eq_ignore_ascii_case(value))
}

fn is_kept_by_helm(object: &Node) -> bool {
    object.annotations()["helm.sh/resource-policy"].str() == "keep"
}
