//! Values that a chart leaves empty for its user to set. They are placeholders, as `${NAME}` is in a plain file.

use super::actions::{mentions, words};
use super::{Assignment, Chart, values};
use crate::yaml::{Node, text};

/// The functions that only print a value. Any other may treat an empty one as a choice, or expect a list or a map.
const PRINTING: [&str; 7] = ["quote", "squote", "lower", "upper", "trim", "toString", "required"];

/// Values that put `<KEY>` into each blank, or `None` if the chart has no blank.
pub fn marked(chart: &Chart, set: &[Assignment]) -> Option<Node> {
    let actions: Vec<_> = chart.actions().collect();
    mark("", &values::merged(chart, set), &actions)
}

fn mark(key: &str, value: &Node, actions: &[&str]) -> Option<Node> {
    if value.is_map() {
        let changed =
            value.entries().iter().filter_map(|(key, inner)| Some((key.as_str(), mark(key, inner, actions)?)));
        return Node::from_entries(changed).non_empty().cloned();
    }
    if value.is_list() {
        // Helm merges maps and replaces lists, so a list has to be given whole.
        let filled = |item: &Node| {
            let mut item = item.clone();
            mark("", &item, actions).iter().for_each(|marks| crate::input::template::lay_over(&mut item, marks));
            item
        };
        return Some(Node::from_items(value.items().iter().map(filled))).filter(|list| list != value);
    }
    is_blank(key, value, actions).then(|| text!("<{key}>").into())
}

fn is_blank(key: &str, value: &Node, actions: &[&str]) -> bool {
    if key.is_empty() || value.exists() && value.as_str() != Some("") {
        return false;
    }
    let uses: Vec<_> = actions.iter().filter(|action| mentions(action, key)).collect();
    let is_required = uses.iter().any(|action| words(action).any(|word| word == "required"));
    let is_only_printed = !uses.is_empty() && uses.iter().all(|action| only_prints(action, key));
    is_required && !uses.iter().any(|action| action.contains(&format!(".{key}."))) || is_only_printed && !value.exists()
}

fn only_prints(action: &str, key: &str) -> bool {
    let is_value = |word: &str| word.strip_suffix(key).is_some_and(|path| path.ends_with('.'));
    !action.contains(":=") && words(action).all(|word| is_value(word) || PRINTING.contains(&word))
}
