//! The values of a HelmRelease: `valuesFrom` and `values`, merged as Flux merges them.

use std::sync::Arc;

use super::{FluxScope, store};
use crate::apps::{App, objects};
use crate::base::source::{Located, Source};
use crate::input::BuildError;
use crate::input::helm::{self, Assignment, Typing};
use crate::input::template::lay_over;
use crate::yaml::Node;

/// What Helm is given, in rising precedence.
#[derive(Default)]
pub struct ReleaseValues {
    pub files: Vec<Arc<Source>>,
    pub assignments: Vec<Assignment>,
}

/// A `targetPath` with its value.
struct PathValue {
    path: String,
    assignment: Assignment,
    /// Whether Flux writes it into the inline values, which nothing overrides.
    is_inline: bool,
}

/// Flux means a `targetPath` to override everything. But it merges the inline values again at the end, so the path wins
/// over those only where it has been written into one of their own maps or lists.
pub(super) fn read(scope: &FluxScope, app: &mut App) -> Result<ReleaseValues, BuildError> {
    let inline = &scope.root["spec"]["values"];
    let (mut files, mut at_paths, mut merged) = (Vec::new(), Vec::<PathValue>::new(), Node::empty_map());
    for reference in scope.root["spec"]["valuesFrom"].items() {
        let Some(value) = referenced_value(scope, reference, app)? else { continue };
        let text = objects::embedded(&value, app.place(&reference["name"]));
        app.reads.push(text.clone());
        let path = reference["targetPath"].str();
        if path.is_empty() {
            let values = objects::documents(&text).ok().and_then(|all| all.into_iter().next()).unwrap_or_default();
            at_paths.retain(|earlier| earlier.is_inline || !overrides(&values, &earlier.path));
            lay_over(&mut merged, &values);
            files.push(text);
            continue;
        }
        let is_inline = lands_in_inline(path, inline, &merged);
        let is_taken = at_paths.iter().any(|earlier| earlier.is_inline && earlier.path == path);
        if is_inline || !is_taken && !overrides(inline, path) {
            at_paths.retain(|earlier| earlier.path != path);
            at_paths.push(PathValue { path: path.into(), assignment: assignment(reference, &value), is_inline });
        }
        lay_over(&mut merged, inline);
    }
    files.extend(inline.non_empty().map(|inline| objects::as_text(inline, app.place(inline))));
    Ok(ReleaseValues { files, assignments: at_paths.into_iter().map(|value| value.assignment).collect() })
}

/// The entry of a ConfigMap or a Secret that a reference names. `None` if it is optional and missing.
fn referenced_value(scope: &FluxScope, reference: &Node, app: &App) -> Result<Option<Node>, BuildError> {
    let (is_optional, named_at) = (reference["optional"].is_true(), app.place(&reference["name"]));
    let Some(document) = scope.find(reference) else {
        return if is_optional { Ok(None) } else { Err(scope.undefined(reference, app)) };
    };
    let Some(data) = store::data(&document.root) else {
        return Err(BuildError::unknown(named_at, "these values are encrypted", "keep only secrets in them"));
    };
    let key = reference["valuesKey"].non_empty().map_or("values.yaml", Node::str);
    if data.get(key).is_none() && !is_optional {
        let cause = format!("{} has no key `{key}`", document.root.title());
        return Err(BuildError::certain(named_at, cause, "add it, or correct `valuesKey`"));
    }
    Ok(data.get(key).cloned())
}

fn assignment(reference: &Node, value: &Node) -> Assignment {
    let is_quoted = |text: &str| ['"', '\''].iter().any(|&quote| text.starts_with(quote) && text.ends_with(quote));
    let (typing, text) = match value.str() {
        text if reference["literal"].is_true() => (Typing::Text, helm::literal(text)),
        text if is_quoted(text) => (Typing::Text, text.trim_matches(['"', '\'']).into()),
        text => (Typing::Guessed, text.into()),
    };
    Assignment { typing, text: format!("{}={text}", reference["targetPath"].str()), span: value.span() }
}

/// The keys of a path such as `a.b[1].c`, each with its index. A backslash makes a dot part of a key.
fn steps(path: &str) -> Vec<(String, Option<usize>)> {
    let mut is_escaped = false;
    let keys = path.split(|letter| !std::mem::replace(&mut is_escaped, letter == '\\') && letter == '.');
    let step = |key: &str| {
        let (name, rest) = key.split_once('[').unwrap_or((key, ""));
        (name.replace('\\', ""), rest.split(']').next().and_then(|index| index.parse().ok()))
    };
    keys.map(step).collect()
}

/// Whether merging `values` replaces what is at the path.
fn overrides(mut values: &Node, path: &str) -> bool {
    for (key, index) in steps(path) {
        match values.get(&key) {
            None => return false,
            Some(inner) if index.is_some() || !inner.is_map() => return true,
            Some(inner) => values = inner,
        }
    }
    true
}

/// Whether the path ends in a map or a list of `inline` itself. A merge copies a map only if `merged` has one there too,
/// and it never copies a list.
fn lands_in_inline(path: &str, mut inline: &Node, mut merged: &Node) -> bool {
    let steps = steps(path);
    for (at, (key, index)) in steps.iter().enumerate() {
        (inline, merged) = (&inline[key.as_str()], &merged[key.as_str()]);
        match index {
            Some(index) => return *index < inline.items().len(),
            None if at + 1 == steps.len() || !inline.is_map() => return false,
            None if !merged.is_map() => return true,
            None => {}
        }
    }
    false
}
