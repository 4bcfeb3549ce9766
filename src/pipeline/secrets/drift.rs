//! The diff of a file that `render --check` finds out of date.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use super::wording::{placed_lines, starred};
use super::{Confidential, tokens};
use crate::base::source::Source;
use crate::yaml::{self, Node};

impl Confidential {
    /// A unified diff of the real lines, in which each is shown without its secrets. An empty text is no file.
    pub fn diff(&self, path: &Path, old: &str, new: &str) -> String {
        let name = path.to_string_lossy();
        if has_secret_object(old) || has_secret_object(new) {
            return format!("--- {name}\n+++ {name}\n(it holds a Secret, so the change is not shown)\n");
        }
        let [old_source, new_source] = [old, new].map(|text| Source::new(path, text.into()));
        let replaced = self.replaced_by_private(&old_source, &new_source);
        let shown = [
            starred(old, [tokens::in_rendered_file(&old_source), replaced].concat()),
            starred(new, tokens::in_rendered_file(&new_source)),
        ];
        let [old_lines, new_lines, old_shown, new_shown] =
            [old, new, &shown[0], &shown[1]].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let label = |text: &str| if text.is_empty() { "/dev/null" } else { &name };
        let mut printed = format!("--- {}\n+++ {}\n", label(old), label(new));
        let diff = similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_slices(&old_lines, &new_lines);
        for hunk in diff.unified_diff().iter_hunks() {
            printed += &format!("{}\n", hunk.header());
            for change in hunk.iter_changes() {
                let line = match change.new_index() {
                    Some(at) => new_shown.get(at),
                    None => change.old_index().and_then(|at| old_shown.get(at)),
                };
                let line = self.conceal(line.copied().unwrap_or_default());
                printed += &format!("{}{}\n", change.tag(), line.trim_end_matches('\n'));
            }
        }
        printed
    }

    /// What a private value replaces was most likely one too. These are the lines that only `old` has, in the fields in
    /// which `new` has a private value.
    fn replaced_by_private(&self, old: &Source, new: &Source) -> Vec<Range<usize>> {
        let mut fields = HashSet::new();
        visit_values(new, &mut |field, value| {
            if value.scalar_text().is_some_and(|text| self.conceal_value(&text) != text) {
                fields.insert(field.to_owned());
            }
        });
        if fields.is_empty() {
            return Vec::new();
        }
        let (kept, mut lines): (HashSet<_>, _) = (new.text().lines().collect(), Vec::new());
        let is_kept = |offset| kept.contains(old.text()[old.line_range(old.position(offset).line)].trim_end());
        visit_values(old, &mut |field, value| {
            if fields.contains(field)
                && let Some(range) = value.value_span().range_in(old.whole())
            {
                let gone = placed_lines(old.text(), range).filter(|(start, _)| !is_kept(*start));
                lines.extend(gone.map(|(start, line)| start..start + line.len()));
            }
        });
        lines
    }
}

fn has_secret_object(text: &str) -> bool {
    text.lines().any(|line| line.trim_start_matches([' ', '-']) == "kind: Secret" || line.contains("stringData:"))
}

/// Shows `see` each scalar with its field. That is the keys that lead to it, and the name of its `env` entry.
fn visit_values(source: &Source, see: &mut dyn FnMut(&str, &Node)) {
    fn visit(node: &Node, field: &str, see: &mut dyn FnMut(&str, &Node)) {
        if node.scalar_text().is_some() {
            see(field, node);
        }
        for (key, value) in node.entries() {
            let name = if key == "value" { node["name"].str() } else { "" };
            visit(value, &format!("{field}.{name}{key}"), see);
        }
        node.items().iter().for_each(|item| visit(item, field, see));
    }
    for parsed in yaml::parse(source).unwrap_or_default() {
        visit(&parsed.root, "", see);
    }
}
