//! A FluxInstance, from whose `sync` the Flux Operator makes a GitRepository and a Kustomization.

use std::path::Path;

use crate::apps::App;
use crate::apps::listing::FileListing;
use crate::apps::objects::documents_of;
use crate::base::source::read_text;
use crate::input::{Base, Files, kustomize};
use crate::k8s::document::Document;
use crate::yaml::{Node, map};

/// The operator puts this label on what it makes.
const INSTANCE_LABEL: &str = "fluxcd.controlplane.io/name";

/// The two objects that a FluxInstance of a Git repo stands for. Any other object stands for itself.
pub fn unfolded(document: Document) -> Vec<Document> {
    let (root, sync) = (&document.root, &document.root["spec"]["sync"]);
    let is_instance = root.kind() == "FluxInstance" && root.group() == "fluxcd.controlplane.io";
    if !is_instance || sync.kind() != "GitRepository" || sync["url"].is_empty() {
        return vec![document];
    }
    let namespace = root["metadata"]["namespace"].non_empty().map_or("flux-system", Node::str);
    let name = Node::from(sync["name"].non_empty().map_or(namespace, Node::str)).located(&root["metadata"]["name"]);
    let labels = map! { INSTANCE_LABEL => root.name() };
    let metadata = map! { "name" => &name, "namespace" => namespace, "labels" => labels };
    let source = map! {
        "apiVersion" => "source.toolkit.fluxcd.io/v1",
        "kind" => "GitRepository",
        "metadata" => &metadata,
        "spec" => map! { "url" => &sync["url"], "ref" => map! { "name" => &sync["ref"] } },
    };
    let reference = map! { "kind" => "GitRepository", "name" => name };
    let kustomization = map! {
        "apiVersion" => "kustomize.toolkit.fluxcd.io/v1",
        "kind" => "Kustomization",
        "metadata" => metadata,
        "spec" => map! { "path" => &sync["path"], "prune" => true, "sourceRef" => reference },
    };
    vec![
        Document { source: document.source.clone(), root: source },
        Document { source: document.source.clone(), root: kustomization },
    ]
}

/// The path of a Kustomization that a FluxInstance stands for.
pub fn instance_path(object: &Node) -> Option<&str> {
    if object.labels()[INSTANCE_LABEL].exists() { object["spec"]["path"].as_str() } else { None }
}

/// Whether an app of the base stands for a FluxInstance that the work tree has dropped, with no other edit to its files.
///
/// The operator stops Flux before it deletes an instance's objects, so all that they have applied stays. But Flux may
/// sync the merge first, and prune what else it removes. An instance that only loses its `sync` prunes everything.
pub fn is_uninstalled(app: &App, base: &Base, root: &Path) -> bool {
    let (Some(_), Some(file)) = (instance_path(&app.definition.root), app.defined_in.first()) else { return false };
    if read_text(file).is_ok_and(|text| text.contains("FluxInstance")) {
        return false;
    }
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_unrelated = |line: &&str| !line.contains(&*name);
    let is_unedited = app.reads.iter().all(|old| {
        let new = read_text(old.path()).unwrap_or_default();
        if old.path() == file {
            documents_of([old]).len() == 1
        } else if kustomize::is_kustomization(old.path()) {
            new.lines().filter(is_unrelated).eq(old.text().lines().filter(is_unrelated))
        } else {
            new == old.text()
        }
    });
    is_unedited && !may_have_moved(base, root)
}

/// Whether another file of the work tree may hold the instance now, by itself or through its chart. One that the merge
/// leaves alone and that has a `sync` is for another cluster.
fn may_have_moved(base: &Base, root: &Path) -> bool {
    let root = Path::new(".").join(base.in_work_tree(root));
    let is_manifest = |file: &&String| [".yaml", ".yml", ".json", ".tpl"].iter().any(|end| file.ends_with(end));
    FileListing::of(&root, Files::WorkTree).files.iter().filter(is_manifest).any(|file| {
        let path = root.join(file);
        let text = read_text(&path).unwrap_or_default();
        let has_instance = text.contains("FluxInstance");
        (has_instance || text.contains("flux-instance")) && base.differs_in(&path)
            || has_instance && !text.contains("sync")
    })
}
