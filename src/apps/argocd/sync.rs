//! Which of the built objects a sync applies.

use std::collections::HashSet;
use std::sync::Arc;

use crate::apps::Built;
use crate::apps::objects::{self, HELM_HOOK, listed, runs_with_release};
use crate::base::source::{Located, Location, Source};
use crate::input::BuildError;
use crate::yaml::Node;

const HOOK: &str = "argocd.argoproj.io/hook";

/// Of two objects with one name the last wins, whole.
pub fn finish(built: &mut Built, namespace: Option<&str>) -> Result<(), BuildError> {
    let (mut names, mut texts) = (HashSet::new(), Vec::new());
    for text in built.texts.iter().rev() {
        let before = manifests(text)?;
        let mut is_last = |object: &Node| {
            let namespace = object["metadata"]["namespace"].non_empty().map(Node::str).or(namespace);
            let name = [object.group(), object.kind(), namespace.unwrap_or_default(), object.name()];
            object.name().is_empty() || names.insert(name.map(String::from))
        };
        let mut after: Vec<_> = before.iter().rev().filter(|it| is_last(it) && is_synced(it)).cloned().collect();
        after.reverse();
        texts.extend(objects::rewritten(text, &before, after));
    }
    texts.reverse();
    built.texts = texts;
    Ok(())
}

/// A file that does not look like a manifest is passed over, and any other has to be nothing but objects.
fn manifests(text: &Arc<Source>) -> Result<Vec<Node>, BuildError> {
    let is_json = text.path().extension().is_some_and(|ending| ending == "json");
    let looks_like_one = ["apiVersion:", "kind:", "metadata:"].iter().all(|key| text.text().contains(key));
    let all = match objects::objects(text) {
        Err(_) if !looks_like_one && !is_json => return Ok(Vec::new()),
        result => result?,
    };
    match all.iter().position(|object| object.kind().is_empty()) {
        None => Ok(all),
        Some(0) if !looks_like_one && (!is_json || all[0].is_map()) => Ok(Vec::new()),
        Some(at) => {
            let place = Location { source: text.clone(), span: all[at].span() };
            let help = "give it a `kind`, or move it out of the app's folder";
            Err(BuildError::certain(place, "this is no Kubernetes object, so Argo CD syncs nothing of its app", help))
        }
    }
}

fn is_synced(object: &Node) -> bool {
    const OTHER_TIMES: [&str; 4] = ["Skip", "SyncFail", "PreDelete", "PostDelete"];
    let (own, helms) = (listed(object, HOOK), listed(object, HELM_HOOK));
    if own.iter().any(|hook| matches!(*hook, "PreSync" | "Sync" | "PostSync")) {
        return true;
    }
    let is_hook =
        object.annotations()[HOOK].exists() || object.annotations()[HELM_HOOK].exists() && helms != ["crd-install"];
    !is_hook || !own.iter().any(|hook| OTHER_TIMES.contains(hook)) && runs_with_release(&helms)
}
