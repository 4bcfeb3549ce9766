//! Kustomizations and HelmReleases, read as Flux's controllers read them.

mod kustomization;
mod release;
mod store;
mod variables;

pub use self::store::{Store, may_hold_values, references};
pub use self::variables::{Variables, unknown_variable};
use super::reading::{Checkout, Reading};
use super::seeds::AppKind;
use super::{App, Built, Cluster, Controller, Repo, Revision};
use crate::input::BuildError;
use crate::k8s::document::Document;
use crate::yaml::Node;

/// A definition, and what it can refer to.
struct Context<'a> {
    root: &'a Node,
    host: &'a Cluster,
    store: &'a Store,
}

pub fn read(definition: Document, kind: AppKind, host: &Cluster, store: &Store, reading: &mut Reading) -> App {
    let root = definition.root.clone();
    let (spec, access) = (&root["spec"], &root["spec"]["kubeConfig"]);
    let cluster = match access["secretRef"]["name"].or(&access["configMapRef"]["name"]).as_str() {
        Some(name) => Cluster::Named(format!("{}/{name}", root.namespace_or_default())),
        None => host.clone(),
    };
    let mut app = App::new(Controller::Flux, definition, cluster);
    app.is_automatic = !spec["suspend"].is_true();
    let context = Context { root: &root, host, store };
    let result = match kind {
        AppKind::HelmRelease => release::read(&context, &mut app, reading),
        _ => kustomization::read(&context, &mut app, reading),
    };
    app.recipe.errors.extend(result.err());
    app
}

pub fn finish(app: &App, built: &mut Built, repo: &Repo) -> Result<(), BuildError> {
    match AppKind::of(&app.definition.root) {
        Some(AppKind::HelmRelease) => release::finish(app, built, repo),
        _ => kustomization::finish(app, built),
    }
}

impl Context<'_> {
    fn find(&self, reference: &Node) -> Option<&Document> {
        self.store.find(self.host, reference, self.root.namespace())
    }

    /// The repo that a `sourceRef` names. One that no file defines was made when Flux was set up, for this repo.
    fn checkout(&self, reference: &Node, path: &str, app: &mut App, reading: &Reading) -> Result<Checkout, BuildError> {
        let named_at = app.place(&reference["name"]);
        let (kind, name) = (reference.kind(), reference["name"].str());
        if kind != "GitRepository" {
            let help = "run muster in the repo that its files come from";
            return Err(BuildError::unknown(
                named_at,
                format!("it comes from the {kind} `{name}`, which muster does not read"),
                help,
            ));
        }
        let Some(source) = self.find(reference) else {
            let checkout = Checkout { root: reading.repo.root.into(), is_here: true, named_at };
            return match checkout.path(&checkout.root, path, &checkout.named_at) {
                Ok(path) if !path.exists() && name != "flux-system" => Err(self.undefined(reference, app)),
                _ => Ok(checkout),
            };
        };
        let (spec, wanted) = (&source.root["spec"], &source.root["spec"]["ref"]);
        let given = |field: &str| wanted[field].non_empty().and_then(Node::scalar_text).map(String::from);
        let revision = (given("commit").map(Revision::Pinned))
            .or_else(|| given("name").map(|name| Revision::of(&name)))
            .or_else(|| given("semver").or_else(|| given("tag")).map(Revision::Pinned))
            .unwrap_or_else(|| given("branch").map_or(Revision::Head, Revision::Branch));
        let checkout = reading.checkout(spec["url"].str(), &revision, path, named_at)?;
        app.is_automatic &= !spec["suspend"].is_true();
        if checkout.is_here {
            app.revision = revision;
        }
        let is_included = |it: &Node| {
            let into = it["toPath"].or(&it["repository"]["name"]).str();
            crate::base::files::without_dots(path.as_ref()).starts_with(crate::base::files::without_dots(into.as_ref()))
        };
        if spec["include"].items().iter().any(is_included) {
            let cause = "it comes from a repo that its GitRepository includes";
            return Err(BuildError::unknown(checkout.named_at, cause, "run muster in that repo"));
        }
        Ok(checkout)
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
