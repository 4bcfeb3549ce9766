//! The annotations and labels with which muster steers Argo CD and Flux. `apps::marks` says what they do.

use crate::apps::SYNC_OPTIONS;
use crate::input::variables::SUBSTITUTE_KEY;
use crate::yaml::Node;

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
    object.set_annotation("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent");
}

/// Whether the object is one of a job's bare Pods, or was made along with them.
pub fn is_part_of_bare_pods(object: &Node) -> bool {
    object.labels()[MANAGER_LABEL].str() == "muster"
}
