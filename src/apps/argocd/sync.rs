//! Which of the built objects a sync applies.

use std::collections::HashSet;
use std::sync::Arc;

use crate::apps::marks::{ARGO_CD_HOOK, is_hook, is_replaced_by_argo_cd};
use crate::apps::objects::{self, HELM_HOOK, listed, runs_with_release};
use crate::apps::{App, AppBuild};
use crate::base::source::{Located, Location, Source};
use crate::input::BuildError;
use crate::yaml::Node;

/// Drops the hooks that no sync runs. Of two objects with one name only the last is kept.
pub fn finish(app: &App, built: &mut AppBuild) -> Result<(), BuildError> {
    let namespace = app.namespace.as_deref();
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
        if let Some((object, (cause, help))) = after.iter().find_map(|object| Some((object, refusal(object, app)?))) {
            let metadata = &object["metadata"];
            let place = Location { source: text.clone(), span: metadata["name"].or(&metadata["generateName"]).span() };
            return Err(BuildError::certain(
                place,
                format!("Argo CD cannot sync this {}: {cause}", object.kind()),
                help,
            ));
        }
        texts.extend(objects::rewritten(text, &before, after));
    }
    texts.reverse();
    built.texts = texts;
    Ok(())
}

/// Argo CD skips a file that does not look like a manifest, and fails on any other that holds more than objects.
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

fn refusal(object: &Node, app: &App) -> Option<(&'static str, &'static str)> {
    let (is_hook, is_created) = (is_hook(object), is_replaced_by_argo_cd([object; 2], &app.definition.root));
    if object.name().is_empty() && object["metadata"]["generateName"].exists() && !is_hook && !is_created {
        Some(("only a hook may have `generateName` and no name", "give it a `name`"))
    } else if !is_hook
        && object.namespace().is_empty()
        && app.namespace.is_none()
        && objects::is_surely_namespaced(object)
    {
        Some((
            "it has no namespace, and nor has the app",
            "set `metadata.namespace`, or the app's `destination.namespace`",
        ))
    } else {
        None
    }
}

fn is_synced(object: &Node) -> bool {
    const OTHER_TIMES: [&str; 4] = ["Skip", "SyncFail", "PreDelete", "PostDelete"];
    let (own, helms) = (listed(object, ARGO_CD_HOOK), listed(object, HELM_HOOK));
    if own.iter().any(|hook| matches!(*hook, "PreSync" | "Sync" | "PostSync")) {
        return true;
    }
    !is_hook(object) || !own.iter().any(|hook| OTHER_TIMES.contains(hook)) && runs_with_release(&helms)
}
