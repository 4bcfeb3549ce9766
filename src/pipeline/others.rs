//! The objects that are no jobs: where they go, and what is wrong with them.

use rayon::prelude::*;

use super::context::StageContext;
use super::targets::Loaded;
use super::{TargetSpec, strays};
use crate::base::crash;
use crate::base::diagnostic::Diagnostic;
use crate::deliver::repo::apply_order;
use crate::k8s::document::{DEFAULT_NAMESPACE, Document};
use crate::rules::schemas::Schemas;
use crate::yaml::Node;
use crate::{deliver, kinds, rules};

/// Gives them their namespaces, and the order in which they are applied.
pub fn placed(mut own: Vec<Document>, schemas: &Schemas, target: &TargetSpec) -> Vec<Document> {
    for Document { root, .. } in &mut own {
        if !schemas.is_cluster_wide(root) {
            root["metadata"].set_default("namespace", target.settings.namespace.as_deref());
        }
    }
    own.sort_by(|left, right| apply_order(&left.root).cmp(&apply_order(&right.root)));
    own
}

/// Judges the objects that are delivered as they were written.
pub fn check(
    &StageContext { target, schemas, inventory, .. }: &StageContext,
    loaded: &Loaded,
    has_jobs: bool,
) -> Vec<Diagnostic> {
    let judge = |document: &Document| {
        let mut findings = document.findings();
        let is_binding = document.root.kind() == "ClusterRoleBinding";
        let completed =
            (is_binding && loaded.is_unbuilt(&document.source)).then(|| with_subjects_placed(&document.root));
        rules::written::check(
            completed.as_ref().unwrap_or(&document.root),
            schemas,
            inventory,
            &target.settings,
            &mut findings,
        );
        if target.delivery.emit(target.settings.emit).is_some() {
            deliver::check_name(&document.root, &mut findings);
        }
        document.conclude(findings)
    };
    let is_new = |document: &Document| {
        loaded.known.is_empty() || loaded.files.iter().any(|file| file.source.path() == document.source.path())
    };
    let matters = |root: &Node| {
        target.concerns(root, has_jobs)
            || kinds::is_meant_for_accelerators(root, &target.settings)
            || strays::reason(root).is_none() && rules::written::has_uncounted_gpus(root, &target.settings)
    };
    let judged = inventory
        .repo
        .par_iter()
        .filter(|document| is_new(document) && matters(&document.root) && !strays::is_merged_by_server(&document.root));
    judged.flat_map_iter(|document| crash::working_on(document.source.path(), || judge(document))).collect()
}

/// kustomize gives each subject of a binding the namespace of its ServiceAccount, so a file that it has not built may
/// rightly name none.
fn with_subjects_placed(binding: &Node) -> Node {
    let mut placed = binding.clone();
    for account in placed.items_mut_at("subjects").iter_mut().filter(|subject| subject.kind() == "ServiceAccount") {
        account.set_default("namespace", DEFAULT_NAMESPACE);
    }
    placed
}
