//! Where a text holds the values of Secrets, going by its structure.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::wording::{indentation, placed_lines};
use crate::base::source::{Source, Span};
use crate::base::words;
use crate::yaml::{self, Node, Parsed};

pub fn of_secrets(source: &Source) -> Vec<Range<usize>> {
    if may_hold_secret(source.text()) { in_documents(source, yaml::parse(source).as_deref().ok()) } else { Vec::new() }
}

fn may_hold_secret(text: &str) -> bool {
    ["ecret", "stringData", "/data"].iter().any(|sign| text.contains(sign))
}

/// The same for a text that has been parsed already. `documents` is `None` if it is no YAML.
pub fn in_documents(source: &Source, documents: Option<&[Parsed]>) -> Vec<Range<usize>> {
    let text = source.text();
    if !may_hold_secret(text) {
        return Vec::new();
    }
    let Some(documents) = documents else {
        let is_secret = |document: &Range<usize>| text[document.clone()].lines().any(names_secret);
        return yaml::document_ranges(text)
            .filter(is_secret)
            .flat_map(|document| values_by_line(text, document))
            .collect();
    };
    let mut spans = Vec::new();
    documents.iter().for_each(|parsed| find_secrets(&parsed.root, &mut spans));
    // A value that a second key of the same name has replaced is in the file all the same.
    let dropped = documents.iter().filter(|parsed| is_secret(&parsed.root) && !parsed.duplicate_keys.is_empty());
    let whole_documents = dropped.filter_map(|parsed| parsed.root.value_span().range_in(source.whole()));
    let exact = spans.iter().filter_map(|span| span.range_in(source.whole()));
    exact.chain(whole_documents.flat_map(|document| values_by_line(text, document))).collect()
}

/// Each value of a Secret, as its Pods get it.
pub fn values_of(secret: &Node) -> impl Iterator<Item = String> {
    let decoded = secret["data"].entries().iter().filter_map(|(_, value)| {
        let bytes = BASE64_STANDARD.decode(value.str().split_whitespace().collect::<String>()).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    });
    let plain = secret["stringData"].entries().iter().filter_map(|(_, value)| Some(value.scalar_text()?.into()));
    decoded.chain(plain)
}

fn visit_scalars(node: &Node, visit: &mut dyn FnMut(&Node)) {
    if node.scalar_text().is_some() {
        visit(node);
    }
    node.children().for_each(|inner| visit_scalars(inner, visit));
}

/// A slip in `kind` is a likely reason for a finding, and must not uncover the values.
fn is_secret(root: &Node) -> bool {
    let kind = root.entries().iter().find(|(key, _)| words::closest(key, ["kind"]).is_some());
    root["stringData"].exists() || kind.is_some_and(|(_, kind)| words::closest(kind.str(), ["Secret"]).is_some())
}

pub fn names_secret(line: &str) -> bool {
    may_hold_secret(line) && has_any(line, &["kind:Secret", "stringData:", "secretGenerator:"])
}

/// Quotes and spaces do not count, so that a sign is found however YAML or JSON spells it.
fn has_any(text: &str, signs: &[&str]) -> bool {
    let bare = text.replace(['"', '\'', ' ', '\t'], "");
    signs.iter().any(|sign| bare.contains(sign))
}

/// A Secret may lie inside another object, as in a List or an AppWrapper, or be patched by a kustomization.
fn find_secrets(node: &Node, spans: &mut Vec<Span>) {
    const PUBLIC: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];
    let mut hide = |value: &Node| visit_scalars(value, &mut |scalar| spans.push(scalar.value_span()));
    // A reference to a Secret has its kind too, and a name beside that.
    let has_values = node["data"].exists() || node["stringData"].exists() || !node["name"].exists();
    if has_values && is_secret(node) {
        node.entries().iter().filter(|(key, _)| !PUBLIC.contains(&key.as_str())).for_each(|(_, value)| hide(value));
        return hide(&node.annotations()["kubectl.kubernetes.io/last-applied-configuration"]);
    }
    node["secretGenerator"].items().iter().for_each(|generator| hide(&generator["literals"]));
    if node["op"].exists() && ["/data", "/stringData"].iter().any(|start| node["path"].str().starts_with(start)) {
        hide(&node["value"]);
    }
    let inline = node["patchesStrategicMerge"].items().iter().chain(node.get("patch"));
    let fills_secret = |patch: &&Node| match node["target"].kind() {
        "Secret" => true,
        // A target that has only a name or a label may be a Secret.
        "" if has_any(patch.str(), &["path:/data", "path:/stringData"]) => true,
        _ => names_secret(patch.str()),
    };
    inline.filter(fills_secret).for_each(hide);
    node.children().for_each(|inner| find_secrets(inner, spans));
}

/// All that follows the first key of each line, for text whose structure cannot be trusted. A block scalar has no
/// keys, and where it ends is unknown, so every later line that is as deep counts whole.
pub fn values_by_line(text: &str, document: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut block_depth = usize::MAX;
    placed_lines(text, document).filter(|(_, line)| !line.starts_with("---")).map(move |(start, line)| {
        let depth = indentation(line);
        let is_in_block = depth > block_depth || block_depth != usize::MAX && line.starts_with('\t');
        if line.split_whitespace().skip(1).any(|word| word.starts_with(['|', '>'])) {
            block_depth = block_depth.min(depth);
        }
        let key_end = line.find(": ").or_else(|| line.trim_end().strip_suffix(':').map(str::len));
        let kept = match key_end {
            Some(end) if !is_in_block && !line[..end].trim_start_matches([' ', '-', '{']).contains([' ', '=']) => {
                end + 1
            }
            _ => 0,
        };
        start + kept..start + line.len()
    })
}

/// The comments in Secrets, which often hold an old or a decoded value.
pub fn of_comments(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    if !text.contains('#') {
        return found;
    }
    for document in yaml::document_ranges(text).filter(|document| text[document.clone()].lines().any(names_secret)) {
        for (start, line) in placed_lines(text, document) {
            let mark = line.match_indices('#').find(|(at, _)| *at == 0 || line[..*at].ends_with([' ', '\t']));
            found.extend(mark.map(|(at, _)| start + at + 1..start + line.len()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use crate::pipeline::holds_secret;

    #[test]
    fn an_inline_patch_of_data_counts_unless_its_target_is_of_another_kind() {
        let patch =
            |target: &str| format!("patches: [{{target: {target}, patch: '[{{op: add, path: /data/a, value: b}}]'}}]");
        assert!(holds_secret(&patch("{name: s}")) && !holds_secret(&patch("{kind: ConfigMap}")));
    }

    #[test]
    fn a_broken_secret_is_known_however_its_kind_is_quoted() {
        for text in ["kind: 'Secret'\ndata: [", "kind:  \"Secret\"\ndata: [", r#"{"kind":"Secret","data":{"a":"b",,}}"#]
        {
            assert!(holds_secret(text), "{text}");
        }
    }
}
