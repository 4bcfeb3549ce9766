//! Kustomizations that only list files, which need no kustomize.

use std::collections::HashSet;
use std::sync::Arc;

use super::{InputContent, Kustomization};
use crate::base::source::Source;
use crate::yaml::{self, Node, Value};

/// The files that it lists, if kustomize would surely print their objects as they stand.
pub fn unchanged_files(kustomization: &Kustomization) -> Option<Vec<Arc<Source>>> {
    let closure = kustomization.closure();
    let listed =
        kustomization.all_inputs().filter(|input| matches!(input.content, InputContent::Kustomization(_))).count();
    let is_list = |inner: &&Kustomization| {
        matches!(inner.root.kind(), "" | "Kustomization")
            && inner.root["resources"].items().len() == inner.inputs.len()
            && !inner.shares_its_folder()
    };
    if !kustomization.changes_nothing() || listed + 1 != closure.len() || !closure.iter().all(is_list) {
        return None;
    }
    let (mut files, mut names) = (Vec::new(), HashSet::new());
    for input in kustomization.all_inputs().filter(|input| !matches!(input.content, InputContent::Kustomization(_))) {
        let file = input.source()?;
        for parsed in yaml::parse(file).ok()? {
            let object = &parsed.root;
            let name = [object.group(), object.kind(), object.namespace_or_default(), object.name()];
            let is_object = !object.kind().is_empty() && !object.name().is_empty() && !object.kind().ends_with("List");
            let is_plain =
                |(key, value): &(yaml::Text, Node)| value.as_str().is_some() && !key.contains("config.kubernetes.io");
            let is_kept =
                is_object && parsed.duplicate_keys.is_empty() && object.annotations().entries().iter().all(is_plain);
            if !is_kept || !reads_the_same(object, file) || !names.insert(name.map(String::from)) {
                return None;
            }
        }
        files.push(file.clone());
    }
    // kustomize refuses an empty kustomization.
    closure.iter().all(|inner| inner.is_edited || !inner.inputs.is_empty()).then_some(files)
}

/// kustomize reads `on` as text, and `2030-01-01` as a time.
fn reads_the_same(node: &Node, file: &Source) -> bool {
    let written = file.slice(node.value_span());
    match node.value() {
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => node.scalar_text().is_some_and(|text| text == written),
        Value::Str(_) => {
            !(written.get(..4).is_some_and(|year| year.parse::<u16>().is_ok()) && written[4..].starts_with('-'))
        }
        Value::Null => true,
        Value::List(items) => items.iter().all(|item| reads_the_same(item, file)),
        Value::Map(entries) => entries.iter().all(|(_, value)| reads_the_same(value, file)),
    }
}
