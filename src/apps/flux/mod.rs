//! Kustomizations and HelmReleases, read as Flux's controllers read them.

mod artifact;
mod instance;
mod kustomization;
mod release;
mod store;
mod values;
mod variables;

pub use self::instance::{instance_path, is_uninstalled, unfolded};
pub use self::store::{Store, may_hold_values, references};
pub use self::variables::{PostBuild, unknown_variable};
use super::kind::AppKind;
use super::reading::AppReader;
use super::{App, AppBuild, AppCluster, Repo};
use crate::input::BuildError;
use crate::k8s::document::Document;
use crate::yaml::Node;

/// A definition, with the objects on its cluster that it can refer to.
struct FluxScope<'a> {
    root: &'a Node,
    host: &'a AppCluster,
    store: &'a Store,
}

pub fn read(definition: Document, kind: AppKind, host: &AppCluster, store: &Store, reading: &mut AppReader) -> App {
    let root = definition.root.clone();
    let (spec, access) = (&root["spec"], &root["spec"]["kubeConfig"]);
    let cluster = match access["secretRef"]["name"].or(&access["configMapRef"]["name"]).as_str() {
        Some(name) => AppCluster::Named(format!("{}/{name}", root.namespace_or_default())),
        None => host.clone(),
    };
    let mut app = App::new(kind, definition, cluster);
    app.is_automatic = !spec["suspend"].is_true();
    let scope = FluxScope { root: &root, host, store };
    for found in references(&root).filter_map(|reference| scope.find(reference)) {
        app.referenced.push((found.headline().traced().source.path().to_owned(), found.root.clone()));
    }
    let result = match kind {
        AppKind::HelmRelease => release::read(&scope, &mut app, reading),
        _ => kustomization::read(&scope, &mut app, reading),
    };
    app.recipe.errors.extend(result.err());
    // Neither controller cleans up after an object that is suspended.
    app.deletes_with_app &= !spec["suspend"].is_true();
    app
}

pub fn finish(app: &App, built: &mut AppBuild, repo: &Repo) -> Result<(), BuildError> {
    match app.kind {
        AppKind::HelmRelease => release::finish(app, built, repo),
        _ => kustomization::finish(app, built),
    }
}

impl FluxScope<'_> {
    fn find(&self, reference: &Node) -> Option<&Document> {
        self.store.find(self.host, reference, self.root.namespace())
    }

    fn undefined(&self, reference: &Node, app: &App) -> BuildError {
        let cause = format!("no file that Flux applies defines the {} `{}`", reference.kind(), reference["name"].str());
        BuildError::unknown(app.place(&reference["name"]), cause, "commit it, so that muster can read it")
    }
}

/// `commonMetadata` reaches each object's own metadata, and no Pod template.
fn set_common_metadata(object: &mut Node, spec: &Node) {
    for field in ["labels", "annotations"] {
        if let Some(common) = spec["commonMetadata"][field].non_empty() {
            object["metadata"][field].merge(common);
        }
    }
}
