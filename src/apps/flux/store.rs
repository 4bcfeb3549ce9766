//! The objects that Flux's definitions refer to, as the repo applies them to each cluster.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::apps::kind::AppKind;
use crate::apps::{AppCluster, objects};
use crate::k8s::document::Document;
use crate::yaml::{Node, Text, map};

const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";

#[derive(Default)]
pub struct Store {
    /// Flux's sources, ConfigMaps and Secrets, by kind and name.
    objects: HashMap<(Text, Text), Vec<(AppCluster, Document)>>,
    /// The titles of the apps above each HelmRelease and HelmChart.
    owners: HashMap<(AppCluster, [String; 4]), Node>,
}

/// Whether a text, or a kind, may stand for a ConfigMap or a Secret.
pub fn may_hold_values(text: &str) -> bool {
    ["ConfigMap", "Secret", "configMapGenerator", "secretGenerator"].iter().any(|word| text.contains(word))
}

/// The references of a Flux definition to its source, its variables and its values. Each has a `kind` and a `name`.
pub fn references(definition: &Node) -> impl Iterator<Item = &Node> {
    let is_flux = matches!(AppKind::of(definition), Some(AppKind::Kustomization | AppKind::HelmRelease));
    let spec = &definition["spec"];
    let sources = [&spec["sourceRef"], &spec["chartRef"], &spec["chart"]["spec"]["sourceRef"]];
    let all = sources.into_iter().chain(spec["postBuild"]["substituteFrom"].items()).chain(spec["valuesFrom"].items());
    all.filter(move |reference| is_flux && reference.exists())
}

impl Store {
    pub fn add(&mut self, cluster: &AppCluster, document: &Document) {
        let object = &document.root;
        let artifacts = if object.kind() == "ArtifactGenerator" { object["spec"]["artifacts"].items() } else { &[] };
        for artifact in artifacts {
            let root = map! {
                "apiVersion" => format!("{SOURCE_GROUP}/v1"),
                "kind" => "ExternalArtifact",
                "metadata" => map! { "name" => &artifact["name"], "namespace" => &object["metadata"]["namespace"] },
                "spec" => map! { "copy" => &artifact["copy"], "sources" => &object["spec"]["sources"] },
            };
            self.add(cluster, &Document { source: document.source.clone(), root });
        }
        if matches!((object.group(), object.kind()), (SOURCE_GROUP, _) | ("", "ConfigMap" | "Secret")) {
            let key = (object.kind().into(), object.name().into());
            self.objects.entry(key).or_default().push((cluster.clone(), document.clone()));
        }
    }

    /// Remembers who applies an object, if a packaged chart is deleted along with it.
    pub fn note_owners(&mut self, cluster: &AppCluster, object: &Node, titles: impl Iterator<Item = String>) {
        if matches!(object.kind(), "HelmRelease" | "HelmChart") {
            self.owners.entry((cluster.clone(), objects::identity(object))).or_insert_with(|| Node::from_items(titles));
        }
    }

    pub fn owners_of(&self, cluster: &AppCluster, object: &Node) -> Node {
        self.owners.get(&(cluster.clone(), objects::identity(object))).cloned().unwrap_or_default()
    }

    /// The references of a definition to what is not known to be on its cluster.
    pub fn lacking<'a>(&self, cluster: &AppCluster, definition: &'a Node) -> impl Iterator<Item = &'a Node> {
        let is_there =
            move |reference: &Node| self.candidates(reference, definition.namespace()).any(|(own, _)| own == cluster);
        references(definition).filter(move |reference| !is_there(reference))
    }

    /// A source may be set up from another folder. Values may differ between clusters, so those never come from another.
    pub fn find(&self, cluster: &AppCluster, reference: &Node, namespace: &str) -> Option<&Document> {
        let own = self.candidates(reference, namespace).rfind(|(own, _)| own == cluster);
        let source = || self.candidates(reference, namespace).find(|(_, it)| it.root.group() == SOURCE_GROUP);
        own.or_else(source).map(|(_, document)| document)
    }

    /// An object that names no namespace may be applied to any, and so matches every reference to its name.
    fn candidates<'s>(
        &'s self,
        reference: &Node,
        namespace: &str,
    ) -> impl DoubleEndedIterator<Item = &'s (AppCluster, Document)> + use<'s> {
        let namespace = Text::from(reference["namespace"].non_empty().map_or(namespace, Node::str));
        let named = self.objects.get(&(reference.kind().into(), reference["name"].str().into())).into_iter().flatten();
        named.filter(move |(_, it)| namespace.is_empty() || ["", &namespace].contains(&it.root.namespace()))
    }
}

/// The entries of a ConfigMap or a Secret, or `None` if SOPS has encrypted them.
pub fn data(object: &Node) -> Option<Node> {
    if object["sops"].exists() {
        return None;
    }
    let mut data = object["data"].clone();
    if object.kind() == "Secret" {
        for (_, value) in data.entries_mut() {
            let bytes = BASE64_STANDARD.decode(value.str().replace(['\n', '\r'], "")).ok()?;
            *value = Node::from(String::from_utf8(bytes).ok()?).located(&*value);
        }
        data.merge(&object["stringData"]);
    }
    Some(data)
}
