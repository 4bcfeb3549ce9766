//! A chart's values as Helm merges them, each with the place that set it.

use std::path::Path;

use super::{Assignment, Chart};
use crate::base::limits::NESTING;
use crate::base::source::Source;
use crate::input::template::lay_over;
use crate::yaml::{self, Node};

pub fn parse(source: &Source) -> Node {
    yaml::parse(source).into_iter().flatten().next().map(|parsed| parsed.root).unwrap_or_default()
}

pub fn merged(chart: &Chart, assignments: &[Assignment]) -> Node {
    let mut values = defaults(chart, Path::new(""));
    chart.overrides.iter().for_each(|source| lay_over(&mut values, &parse(source)));
    let mut in_turn: Vec<_> = assignments.iter().collect();
    in_turn.sort_by_key(|assignment| assignment.typing);
    for Assignment { text, span, .. } in in_turn {
        for (key, value) in split(text, ',').iter().filter_map(|pair| pair.split_once('=')) {
            let keys = split(key, '.').into_iter().take(NESTING);
            // The items of a list are not told apart, so the whole list is laid at the assignment.
            let mut keys = keys.scan(false, |in_list, key| {
                let name = key.split('[').next().unwrap_or_default().replace('\\', "");
                (!std::mem::replace(in_list, key.contains('['))).then_some(name)
            });
            let slot = keys.by_ref().fold(&mut values, |map, key| &mut map[key.as_str()]);
            *slot = Node::from(value.replace("\\,", ",")).located(*span);
        }
    }
    values
}

/// Each value that an assignment gives. Unlike [`merged`], it has every item of a list.
pub fn assigned(assignment: &Assignment) -> impl Iterator<Item = String> {
    let (_, values) = assignment.text.split_once('=').unwrap_or_default();
    // After a comma comes the next item of a list, or another `KEY=VALUE`.
    let parts = split(values, ',').into_iter();
    let values = parts.flat_map(|part| [Some(part), part.split_once('=').map(|(_, value)| value)]).flatten();
    values.map(|value| value.trim_matches(['{', '}']).replace("\\,", ","))
}

/// Splits at each `mark` that has no backslash before it.
fn split(text: &str, mark: char) -> Vec<&str> {
    let mut is_escaped = false;
    text.split(|c| !std::mem::replace(&mut is_escaped, c == '\\') && c == mark).collect()
}

fn defaults(chart: &Chart, folder: &Path) -> Node {
    let mut values = Node::empty_map();
    for (name, subchart) in chart.subcharts(folder) {
        values.set(&name, defaults(chart, &subchart));
    }
    lay_over(&mut values, chart.package.document(&folder.join("values.yaml")));
    values
}

/// A value, with the way to it.
pub struct ChartValue<'a> {
    pub keys: Vec<&'a str>,
    pub node: &'a Node,
    /// The map or list that holds it.
    pub parent: &'a Node,
}

/// Every value below `parent` that `wanted` picks.
pub fn find<'a>(
    parent: &'a Node,
    keys: &mut Vec<&'a str>,
    wanted: &dyn Fn(&Node) -> bool,
    found: &mut Vec<ChartValue<'a>>,
) {
    let entries = parent.entries().iter().map(|(key, node)| (Some(key.as_str()), node));
    for (key, node) in entries.chain(parent.items().iter().map(|node| (None, node))) {
        keys.extend(key);
        if node.is_written() && wanted(node) {
            found.push(ChartValue { keys: keys.clone(), node, parent });
        }
        find(node, keys, wanted, found);
        keys.truncate(keys.len() - usize::from(key.is_some()));
    }
}
