//! An Application, read as Argo CD's repo server reads it.

mod chart;
mod directory;
mod environment;
mod overlay;
mod sync;

use std::path::{Path, PathBuf};

use self::environment::BuildEnvironment;
pub use self::overlay::{BUILD_OPTIONS, build_options_in};
pub use self::sync::finish;
pub(super) use super::marks::FINALIZER;
use super::marks::app_has_option;
use super::reading::{AppReader, RepoCheckout};
use super::{App, AppCluster, AppKind, PluginSource, Revision, objects};
use crate::input::helm::CHART_FILE;
use crate::input::kustomize::FILE_NAMES;
use crate::input::{BuildError, RemoteSource};
use crate::k8s::document::Document;
use crate::yaml::{Node, map};

const PLUGIN: &str = "muster";

/// One source of an app, with what the files in its folder override.
struct AppSource<'a> {
    fields: Node,
    /// All sources of the app, for `$name/values.yaml`.
    siblings: &'a [Node],
    environment: BuildEnvironment,
    /// It has none if it is a chart from a repository.
    place: Option<(RepoCheckout, PathBuf)>,
}

pub fn read(definition: Document, host: &AppCluster, reading: &mut AppReader) -> App {
    let root = definition.root.clone();
    let (spec, destination) = (&root["spec"], &root["spec"]["destination"]);
    let cluster = match destination["name"].or(&destination["server"]).str().trim_end_matches('/') {
        "" | "in-cluster" | "https://kubernetes.default.svc" => host.clone(),
        name => AppCluster::Named(name.into()),
    };
    let mut app = App::new(AppKind::Application, definition, cluster);
    let automated = &spec["syncPolicy"]["automated"];
    app.namespace = destination["namespace"].non_empty().map(|name| name.str().into());
    app.managed_namespace = managed_namespace(&app);
    app.is_automatic = automated.exists() && automated["enabled"].as_bool() != Some(false);
    app.prunes = app.is_automatic && automated["prune"].is_true();
    app.deletes_with_app = root["metadata"]["finalizers"].items().iter().any(|it| it.str().starts_with(FINALIZER));

    let sources = match (&spec["sources"], &spec["source"], &spec["sourceHydrator"]["drySource"]) {
        (several, ..) if !several.is_empty() => several.items(),
        (_, one, dry) => one.or(dry).non_empty().map(std::slice::from_ref).unwrap_or_default(),
    };
    let is_here = |source: &&Node| {
        !source["chart"].exists()
            && reading.addresses.is_here(source["repoURL"].str(), reading.repo.root, source["path"].str())
    };
    // A merge reaches the app if any of its sources follows a branch, so such a source speaks for all.
    let revisions: Vec<_> = sources.iter().filter(is_here).map(revision_of).collect();
    app.tracks_several = revisions.iter().any(|revision| *revision != revisions[0]);
    app.revision = revisions.into_iter().min_by_key(|it| matches!(it, Revision::Pinned(_))).unwrap_or(Revision::Head);
    for source in sources {
        let is_only_a_ref =
            sources.len() > 1 && source["path"].is_empty() && source["chart"].is_empty() && !is_oci(source);
        if !is_only_a_ref && let Err(error) = add_source(source, sources, &mut app, reading) {
            app.recipe.errors.push(error);
        }
    }
    app
}

/// `managedNamespaceMetadata` counts only together with `CreateNamespace=true`.
fn managed_namespace(app: &App) -> Option<Document> {
    let spec = &app.definition.root["spec"];
    let mut metadata = spec["syncPolicy"]["managedNamespaceMetadata"].clone();
    if !metadata.is_map() || !app_has_option(&app.definition.root, "CreateNamespace=true") {
        return None;
    }
    metadata.set("name", spec["destination"]["namespace"].non_empty()?);
    let root = map! { "apiVersion" => "v1", "kind" => "Namespace", "metadata" => metadata };
    Some(Document { source: app.definition.source.clone(), root })
}

fn revision_of(source: &Node) -> Revision {
    Revision::of(&source["targetRevision"].scalar_text().unwrap_or_default())
}

fn is_oci(source: &Node) -> bool {
    source["repoURL"].str().starts_with("oci://")
}

fn add_source(fields: &Node, siblings: &[Node], app: &mut App, reading: &mut AppReader) -> Result<(), BuildError> {
    let environment = BuildEnvironment::of(&app.definition.root, fields);
    let mut source = AppSource { fields: fields.clone(), siblings, environment, place: None };
    let url = fields["repoURL"].str();
    if fields["chart"].non_empty().is_some() || is_oci(fields) {
        let (repository, name) = match fields["chart"].non_empty() {
            Some(name) if !is_oci(fields) => (url, name.str()),
            _ => url.rsplit_once('/').unwrap_or_default(),
        };
        let repository = if repository.contains("://") { repository.into() } else { format!("oci://{repository}") };
        let version = fields["targetRevision"].scalar_text().unwrap_or_default().into();
        let remote = RemoteSource::Chart { repository, name: name.into(), version };
        let chart = reading.remote_chart(&remote, &app.place(fields["chart"].or(&fields["repoURL"])));
        return chart::add(&source, chart, app, reading);
    }
    let (path, named_at) = (fields["path"].str(), app.place(&fields["path"]));
    let checkout = match reading.checkout(url, &revision_of(fields), path, app.place(&fields["repoURL"])) {
        // The chart is out of reach, but its values files may be in this repo, and an edit to them must be seen.
        Err(error) if fields["helm"].exists() => return chart::add(&source, Err(error), app, reading),
        result => result?,
    };
    let folder = checkout.source(path, &named_at, app)?;
    if path.starts_with('/') || !folder.is_dir() {
        return Err(BuildError::certain(
            named_at,
            "Argo CD needs the path of a folder",
            "name it from the repo's root, with no `/` before it",
        ));
    }
    let mut tools = tools_named_in(fields);
    for name in [".argocd-source.yaml".into(), format!(".argocd-source-{}.yaml", app.definition.root.name())] {
        if folder.join(&name).is_file() {
            let text = reading.file(&folder.join(name), &checkout, &named_at)?;
            app.reads.push(text.clone());
            if let Some(patch) = objects::documents(&text)?.first() {
                objects::merge_patch(&mut source.fields, patch);
                for tool in TOOLS {
                    if patch[tool].exists() && !tools.contains(&tool) {
                        tools.push(tool);
                    }
                }
                tools.retain(|&tool| source.fields[tool].exists());
            }
        }
    }
    source.place = Some((checkout.clone(), folder.clone()));
    match tools[..] {
        [first, second, ..] => {
            let cause = format!("this source has both `{first}` and `{second}`, and Argo CD builds it with one tool");
            Err(BuildError::certain(app.place(&source.fields[second]), cause, "remove one of them"))
        }
        ["plugin"] => add_plugin(&source.fields["plugin"], &checkout, folder, app),
        _ => match tools.first().copied().unwrap_or_else(|| tool_for(&folder)) {
            "helm" => chart::add(&source, reading.chart(&folder, &named_at), app, reading),
            "kustomize" => overlay::add(&source, &folder, app, reading),
            _ => directory::add(&source.fields["directory"], &checkout, &folder, app, reading),
        },
    }
}

const TOOLS: [&str; 4] = ["kustomize", "helm", "directory", "plugin"];

/// Argo CD drops a block that sets nothing, unless it is a plugin's.
fn tools_named_in(source: &Node) -> Vec<&'static str> {
    fn sets_something(node: &Node) -> bool {
        if node.is_map() {
            node.entries().iter().any(|(_, value)| sets_something(value))
        } else {
            !node.is_empty() && node.as_bool() != Some(false)
        }
    }
    TOOLS
        .into_iter()
        .filter(|&tool| sets_something(&source[tool]) || tool == "plugin" && source[tool].exists())
        .collect()
}

fn tool_for(folder: &Path) -> &'static str {
    if FILE_NAMES.iter().any(|name| folder.join(name).is_file()) {
        "kustomize"
    } else if folder.join(CHART_FILE).is_file() {
        "helm"
    } else {
        "directory"
    }
}

fn add_plugin(plugin: &Node, checkout: &RepoCheckout, folder: PathBuf, app: &mut App) -> Result<(), BuildError> {
    if plugin["name"].str() != PLUGIN || !checkout.is_here {
        let cause = match plugin["name"].non_empty() {
            Some(name) => format!("the plugin `{}` builds it", name.str()),
            None => "a plugin builds it".into(),
        };
        return Err(BuildError::unknown(app.place(plugin), cause, "pipe what the plugin prints into `muster check -`"));
    }
    app.plugins.push(PluginSource { folder, parameters: plugin["parameters"].clone() });
    Ok(())
}
