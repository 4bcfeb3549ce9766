//! The objects of a text, and the small changes that controllers make to them.

use std::sync::Arc;

use crate::base::source::{Location, Source};
use crate::input::{BuildError, traced};
use crate::k8s::document::Document;
use crate::yaml::{self, Node};

/// The documents of a text.
pub fn documents(text: &Arc<Source>) -> Result<Vec<Node>, BuildError> {
    let parsed = yaml::parse(text).map_err(|error| {
        let location = Location { source: text.clone(), span: error.span };
        BuildError::certain(location, error.message(), error.fix)
    })?;
    Ok(parsed.into_iter().map(|parsed| parsed.root).collect())
}

/// Its documents, with the items of a `List` in place of that.
pub fn objects(text: &Arc<Source>) -> Result<Vec<Node>, BuildError> {
    let unpack = |root: Node| if root["items"].is_list() { root["items"].items().to_vec() } else { vec![root] };
    Ok(documents(text)?.into_iter().flat_map(unpack).collect())
}

/// `text` itself if `after` is all of its objects as they were, so that fixes still find their file.
pub fn rewritten(text: &Arc<Source>, before: &[Node], after: Vec<Node>) -> Option<Arc<Source>> {
    if after.is_empty() {
        None
    } else if before == after {
        Some(text.clone())
    } else {
        Some(traced::assembled(after, text.clone().into()))
    }
}

pub fn identity(object: &Node) -> [String; 4] {
    [object.group(), object.kind(), object.namespace(), object.name()].map(String::from)
}

/// The values of an annotation that is a list with commas.
pub fn listed<'a>(object: &'a Node, annotation: &str) -> Vec<&'a str> {
    object.annotations()[annotation].str().split(',').map(str::trim).filter(|value| !value.is_empty()).collect()
}

pub const HELM_HOOK: &str = "helm.sh/hook";

/// Whether Helm's hooks make an object a part of an install or an upgrade.
pub fn runs_with_release(hooks: &[&str]) -> bool {
    hooks.iter().any(|hook| matches!(*hook, "pre-install" | "post-install" | "pre-upgrade" | "post-upgrade"))
}

/// A JSON merge patch: maps merge, null removes, and anything else is replaced.
pub fn merge_patch(target: &mut Node, patch: &Node) {
    for (key, value) in patch.entries() {
        match target.get_mut(key) {
            Some(old) if old.is_map() && value.is_map() => merge_patch(old, value),
            _ => target.set(key, value),
        }
    }
}

/// A text that holds nothing but this tree.
pub fn as_text(tree: &Node, fallback: Location) -> Arc<Source> {
    traced::assembled(vec![tree.clone()], fallback)
}

/// The string, as a file of its own.
pub fn embedded(string: &Node, fallback: Location) -> Arc<Source> {
    traced::embedded(string.str(), Location::of(string.value_span()).unwrap_or(fallback))
}

pub fn is_surely_namespaced(object: &Node) -> bool {
    match (object.group(), object.kind()) {
        ("", kind) => {
            ["ConfigMap", "Secret", "Service", "ServiceAccount", "Pod", "PersistentVolumeClaim"].contains(&kind)
        }
        ("batch" | "apps" | "ray.io" | "jobset.x-k8s.io" | "leaderworkerset.x-k8s.io" | "batch.volcano.sh", _) => true,
        ("kubeflow.org" | "trainer.kubeflow.org", kind) => kind.ends_with("Job") || kind == "TrainingRuntime",
        (group, kind) => group.ends_with(".toolkit.fluxcd.io") || kind == "FlinkCluster" || kind == "LocalQueue",
    }
}

/// The objects of the texts that can be parsed.
pub fn documents_of<'a>(texts: impl IntoIterator<Item = &'a Arc<Source>>) -> Vec<Document> {
    let of_text = |text: &Arc<Source>| {
        let (source, all) = (text.clone(), objects(text).unwrap_or_default());
        all.into_iter().map(move |root| Document { source: source.clone(), root })
    };
    texts.into_iter().flat_map(of_text).collect()
}
