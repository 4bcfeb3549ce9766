//! The annotations and labels that steer Argo CD and Flux: those that muster sets, and those that it has to heed.

use crate::apps::SYNC_OPTIONS;
use crate::input::variables::SUBSTITUTE_KEY;
use crate::yaml::{Node, Text};

const APPLY_POLICY: &str = "kustomize.toolkit.fluxcd.io/ssa";
const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";

/// Keeps Flux's `postBuild` from replacing text in the object.
pub fn keep_from_substitution(object: &mut Node) {
    object.set_annotation(SUBSTITUTE_KEY, "disabled");
}

/// The object stays on the cluster when it leaves Git or its app is deleted, and does not keep its app out of sync.
pub fn keep_from_pruning(object: &mut Node) {
    let own = object.annotations()[SYNC_OPTIONS].str().split(',').filter(|it| !it.is_empty());
    let own = own.filter(|it| !it.contains("Prune=") && !it.contains("Delete="));
    let options = own.chain(["Prune=false", "Delete=false"]).collect::<Vec<_>>().join(",");
    object.set_annotation("kustomize.toolkit.fluxcd.io/prune", "disabled");
    object.set_annotation(SYNC_OPTIONS, options);
    object.set_annotation("argocd.argoproj.io/compare-options", "IgnoreExtraneous");
}

pub fn make_part_of_bare_pods(object: &mut Node) {
    object.set_label(MANAGER_LABEL, "muster");
}

pub fn make_create_only(object: &mut Node) {
    object.set_annotation(APPLY_POLICY, "IfNotPresent");
}

/// Whether a sync only ever creates this object, and leaves it alone once it exists.
pub fn is_create_only(object: &Node) -> bool {
    object.annotations()[APPLY_POLICY].str() == "IfNotPresent"
}

/// Whether the object tells Flux to delete it and make it again if an update is refused.
pub fn is_forced_by_flux(object: &Node) -> bool {
    const FORCE: &str = "kustomize.toolkit.fluxcd.io/force";
    object.annotations()[FORCE].or(&object.labels()[FORCE]).str().eq_ignore_ascii_case("enabled")
}

/// Whether the object is one of a job's bare Pods, or was made along with them.
pub fn is_part_of_bare_pods(object: &Node) -> bool {
    object.labels()[MANAGER_LABEL].str() == "muster"
}

/// Where the Application or the object sets one of Argo CD's sync options, such as `Force=true`.
pub fn sync_option<'a>(object: &'a Node, app: &'a Node, option: &str) -> Option<&'a Node> {
    let mut lists =
        app["spec"]["syncPolicy"]["syncOptions"].items().iter().chain([&object.annotations()[SYNC_OPTIONS]]);
    lists.find(|list| list.str().split(',').any(|written| written.trim() == option))
}

/// The annotations and labels with which an object steers Argo CD or Flux.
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

/// Whether an annotation or label of [`sync_settings`] keeps its object when it leaves Git.
pub fn stops_pruning(key: &str, value: &str) -> bool {
    match key.rsplit('/').next() {
        Some("sync-options") => value.split(',').any(|option| option.trim() == "Prune=false"),
        Some("prune" | "reconcile") => value.eq_ignore_ascii_case("disabled"),
        _ => false,
    }
}
