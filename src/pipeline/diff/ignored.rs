//! Edits that leave an app in sync, such as those to the fields that it lists under `ignoreDifferences`.

use globset::GlobBuilder;

use super::FieldChange;
use crate::apps::App;
use crate::base::words;
use crate::k8s::defaults;
use crate::yaml::{Node, Step};

/// Names those of an object's edited `fields` that never make its app out of sync.
pub fn caveat(app: Option<&App>, object: &Node, fields: &[FieldChange]) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let app = app?;
    let paths: Vec<Vec<String>> = rules_for(app, object).flat_map(paths_of).collect();
    let mut names: Vec<String> = Vec::new();
    for field in fields {
        if !field.is_of_part && paths.iter().any(|path| covers(path, &field.steps.0)) {
            names.push(format!("`{}`", field.path));
        }
    }
    if names.is_empty() {
        return None;
    }
    let outcome = if app.respects_ignored_differences() {
        "no sync applies that edit"
    } else {
        "that edit starts no sync, and waits for the next one"
    };
    let (names, title) = (words::some_of(names, MOST_NAMED), object.title());
    Some(format!("{} has {names} of {title} under `ignoreDifferences`, so {outcome}.", app.name))
}

/// Whether none of an object's edited `fields` makes its app out of sync.
pub fn hides_edit(app: &App, object: &Node, fields: &[FieldChange]) -> bool {
    let mut paths: Vec<Vec<String>> = rules_for(app, object).flat_map(paths_of).collect();
    if object.kind() == "Secret" {
        // Argo CD compares `stringData` as a part of `data`.
        let of_data = paths.iter().filter(|path| path.first().is_some_and(|key| key == "data"));
        let as_written: Vec<_> = of_data.map(|path| [&["stringData".to_owned()][..], &path[1..]].concat()).collect();
        paths.extend(as_written);
    }
    fields.iter().all(|field| {
        field.is_under(&["status"])
            || is_respelled(object, field)
            || paths.iter().any(|path| covers(path, &field.steps.0))
    })
}

/// Whether the cluster stores both values alike. It keeps a quantity in a custom resource as it is written.
fn is_respelled(object: &Node, field: &FieldChange) -> bool {
    let is_empty_metadata = matches!(field.steps.keys()[..], ["metadata", "labels" | "annotations"])
        && field.before.is_empty()
        && field.after.is_empty();
    is_empty_metadata || field.is_respelled_quantity() && defaults::is_built_in(object)
}

/// Whether a sync may copy this field, or a part of it, from the live object into what it applies.
pub fn may_keep_live_field(app: &App, object: &Node, keys: &[&str]) -> bool {
    let overlaps = |path: &Vec<String>| path.iter().zip(keys).all(|(part, key)| part == key);
    let may_select = |rule: &Node| !rule["managedFieldsManagers"].is_empty() || paths_of(rule).iter().any(overlaps);
    app.respects_ignored_differences() && rules_for(app, object).any(may_select)
}

fn rules_for<'a>(app: &'a App, object: &'a Node) -> impl Iterator<Item = &'a Node> {
    app.definition.root["spec"]["ignoreDifferences"].items().iter().filter(move |rule| selects(rule, object))
}

fn selects(rule: &Node, object: &Node) -> bool {
    ["", object.name()].contains(&rule["name"].str())
        && ["", object.namespace()].contains(&rule["namespace"].str())
        && matches_glob(rule.kind(), object.kind())
        && matches_glob(rule["group"].str(), object.group())
}

fn matches_glob(pattern: &str, text: &str) -> bool {
    if pattern == "*" || !pattern.contains(['*', '?', '[', '{']) {
        return ["*", text].contains(&pattern);
    }
    GlobBuilder::new(pattern).empty_alternates(true).build().is_ok_and(|glob| glob.compile_matcher().is_match(text))
}

/// The parts of each path, where an empty one stands for any item. A jq expression that is more than a path has no parts.
fn paths_of(rule: &Node) -> Vec<Vec<String>> {
    let mut paths: Vec<Vec<String>> = Vec::new();
    for pointer in rule["jsonPointers"].items() {
        paths.push(pointer.str().split('/').skip(1).map(|part| part.replace("~1", "/").replace("~0", "~")).collect());
    }
    for expression in rule["jqPathExpressions"].items() {
        paths.push(parts_of_jq_path(expression.str()));
    }
    paths
}

/// A key in quotes, as in `.data["a.yaml"]` or `.data."a.yaml"`, is taken as it is.
fn parts_of_jq_path(expression: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for (at, piece) in expression.trim().split('"').enumerate() {
        if at % 2 == 0 {
            let plain = piece.replace(".[", "[").replace([']', '?'], "");
            let mut names = plain.split(['.', '[']);
            if names.next() != Some("") || plain.contains(['|', ',', '(']) {
                return Vec::new();
            }
            parts.extend(names.map(String::from));
        } else if let Some(last) = parts.last_mut() {
            last.push_str(piece);
        }
    }
    parts
}

fn covers(path: &[String], steps: &[Step]) -> bool {
    let is_same = |(part, step): (&String, &Step)| match step {
        Step::Key(key) => key.as_str() == part.as_str(),
        Step::Index(at) => part.is_empty() || part.parse::<usize>().is_ok_and(|own| own == *at),
    };
    (1..=steps.len()).contains(&path.len()) && path.iter().zip(steps).all(is_same)
}
