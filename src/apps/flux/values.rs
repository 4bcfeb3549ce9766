//! The values of a HelmRelease: `valuesFrom` and `values`, in the order that Flux documents.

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

/// A `targetPath` whose value Flux's code has not overridden so far.
struct StandingPath<'a> {
    path: &'a Node,
    /// Whether Flux writes it into the inline values, which nothing overrides.
    is_inline: bool,
}

/// A `targetPath` overrides everything, as Flux documents. Flux's code merges later files and then the inline values over
/// it, unless it has been written into a map or a list of the inline values. The app gets each path that loses so.
pub(super) fn read(scope: &FluxScope, app: &mut App) -> Result<ReleaseValues, BuildError> {
    let inline = &scope.root["spec"]["values"];
    let (mut values, mut merged) = (ReleaseValues::default(), Node::empty_map());
    let (mut standing, mut lost) = (Vec::<StandingPath>::new(), Vec::new());
    for reference in scope.root["spec"]["valuesFrom"].items() {
        let Some(value) = referenced_value(scope, reference, app)? else { continue };
        let text = objects::embedded(&value, app.place(&reference["name"]));
        app.reads.push(text.clone());
        let Some(path) = reference["targetPath"].non_empty() else {
            let file = objects::documents(&text).ok().and_then(|all| all.into_iter().next()).unwrap_or_default();
            let overridden =
                standing.extract_if(.., |earlier| !earlier.is_inline && overrides(&file, earlier.path.str()));
            lost.extend(overridden.map(|earlier| earlier.path));
            lay_over(&mut merged, &file);
            values.files.push(text);
            continue;
        };
        let key = format!("{}=", path.str());
        values.assignments.retain(|earlier| !earlier.text.starts_with(&key));
        values.assignments.push(assignment(reference, &value));

        let is_inline = lands_in_inline(path.str(), inline, &merged);
        let is_taken = standing.iter().any(|earlier| earlier.is_inline && earlier.path == path);
        if is_inline || !is_taken && !overrides(inline, path.str()) {
            standing.push(StandingPath { path, is_inline });
        } else {
            lost.push(path);
        }
        lay_over(&mut merged, inline);
    }
    app.contested_paths = lost.into_iter().map(|path| app.place(path)).collect();
    values.files.extend(inline.non_empty().map(|inline| objects::as_text(inline, app.place(inline))));
    Ok(values)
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
