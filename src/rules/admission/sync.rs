//! Objects as Argo CD and Flux send them to the API server: with the labels and annotations that they track them by.

use crate::apps::AppKind;
use crate::apps::marks::is_helm_hook;
use crate::k8s::cel::unknown;
use crate::yaml::Node;

/// `app` is the definition of the app that applies the object. With a null, the object stays as it is.
pub fn tracked(mut object: Node, app: &Node) -> Node {
    let namespace = || app["metadata"]["namespace"].non_empty().map_or_else(unknown, |own| Node::from(own.str()));
    match AppKind::of(app) {
        Some(AppKind::Application | AppKind::ApplicationSet) if object.kind() != "CustomResourceDefinition" => {
            // It depends on where Argo CD is installed.
            object.set_annotation("argocd.argoproj.io/tracking-id", unknown());
        }
        Some(AppKind::Kustomization) => {
            object.set_label("kustomize.toolkit.fluxcd.io/name", app.name());
            object.set_label("kustomize.toolkit.fluxcd.io/namespace", namespace());
        }
        // A hook is no part of the release.
        Some(AppKind::HelmRelease) if !is_helm_hook(&object) => {
            object.set_label("helm.toolkit.fluxcd.io/name", app.name());
            object.set_label("helm.toolkit.fluxcd.io/namespace", namespace());
            object.set_label("app.kubernetes.io/managed-by", "Helm");
            object.set_annotation("meta.helm.sh/release-name", unknown());
            object.set_annotation("meta.helm.sh/release-namespace", unknown());
        }
        _ => {}
    }
    object
}
