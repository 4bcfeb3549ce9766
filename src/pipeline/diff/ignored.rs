//! Edits to the fields that an Application lists under `ignoreDifferences`.

use super::FieldChange;
use crate::apps::App;
use crate::base::words;
use crate::yaml::{Node, Step};

/// Names those of an object's edited `fields` that never make its app out of sync.
pub fn caveat(app: Option<&App>, object: &Node, fields: &[FieldChange]) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let app = app?;
    let rules = app.definition.root["spec"]["ignoreDifferences"].items();
    let paths: Vec<Vec<String>> = rules.iter().filter(|rule| selects(rule, object)).flat_map(paths_of).collect();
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

fn selects(rule: &Node, object: &Node) -> bool {
    ["*", object.group()].contains(&rule["group"].str())
        && ["*", object.kind()].contains(&rule.kind())
        && ["", object.name()].contains(&rule["name"].str())
        && ["", object.namespace()].contains(&rule["namespace"].str())
}

/// The parts of each path, where an empty one stands for any item. A jq expression that is more than a path matches nothing.
fn paths_of(rule: &Node) -> Vec<Vec<String>> {
    let mut paths: Vec<Vec<String>> = Vec::new();
    for pointer in rule["jsonPointers"].items() {
        paths.push(pointer.str().split('/').skip(1).map(|part| part.replace("~1", "/").replace("~0", "~")).collect());
    }
    for expression in rule["jqPathExpressions"].items() {
        paths.push(expression.str().replace([']', '?'], "").split(['.', '[']).skip(1).map(String::from).collect());
    }
    paths
}

fn covers(path: &[String], steps: &[Step]) -> bool {
    let is_same = |(part, step): (&String, &Step)| match step {
        Step::Key(key) => key.as_str() == part.as_str(),
        Step::Index(at) => part.is_empty() || part.parse::<usize>().is_ok_and(|own| own == *at),
    };
    (1..=steps.len()).contains(&path.len()) && path.iter().zip(steps).all(is_same)
}
