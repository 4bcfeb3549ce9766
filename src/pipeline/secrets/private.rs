//! The files that give values to a build or to variables, and that are not in Git.

use std::path::{Path, PathBuf};

use super::places;
use super::untracked::Untracked;
use crate::base::redact::SHORTEST_TELLING;
use crate::base::source::{Source, read_text};
use crate::yaml::{self, Node};

pub struct PrivateFile {
    pub path: PathBuf,
    /// Each value, after its key or the name of its variable.
    pub values: Vec<(String, String)>,
}

impl PrivateFile {
    /// A file of values, or a manifest that Git ignores. One that is merely new is about to be committed.
    pub fn of_input(source: &Source, untracked: &Untracked) -> Option<Self> {
        let is_manifest = is_manifest(source);
        let is_private = if is_manifest { untracked.is_ignored(source.path()) } else { untracked.has(source.path()) };
        if !is_private || is_template_or_default(source.path(), untracked) {
            return None;
        }
        let (text, mut values) = (source.text(), Vec::new());
        match yaml::parse(source) {
            Ok(documents) => documents.iter().for_each(|parsed| collect(&parsed.root, "", !is_manifest, &mut values)),
            Err(_) => {
                let lines = places::values_by_line(text, 0..text.len());
                values.extend(lines.map(|range| (String::new(), text[range].trim().to_owned())));
            }
        }
        Some(Self { path: source.path().into(), values })
    }

    /// A file of `NAME=value` lines. `variables` are the values as muster has read them, with quotes and names undone.
    pub fn of_variables(path: &Path, variables: &Node, untracked: &Untracked) -> Option<Self> {
        if !untracked.has(path) {
            return None;
        }
        let written = assignments(&read_text(path).ok()?);
        let read = written.iter().filter_map(|(name, _)| Some((name.clone(), variables[&**name].as_str()?.into())));
        Some(Self { path: path.into(), values: read.chain(written.clone()).collect() })
    }
}

/// The name and the value in each line of an env file. A line that has no `=` is a value with no name.
pub fn assignments(text: &str) -> Vec<(String, String)> {
    let split = |line: &str| {
        let (start, value) = line.split_once('=').unwrap_or(("", line));
        (start.split_whitespace().last().unwrap_or_default().into(), value.trim_matches(['"', '\'']).into())
    };
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).map(split).collect()
}

/// Adds each scalar with its key. `counts` says that the node is among values: in a manifest, only what a program is
/// handed is, since the rest is names and structure.
fn collect(node: &Node, key: &str, counts: bool, values: &mut Vec<(String, String)>) {
    // A short number is a count, and no secret.
    if let Some(text) = node.scalar_text()
        && counts
        && (node.as_str().is_some() || text.len() >= SHORTEST_TELLING)
    {
        values.push((key.into(), text.into()));
    }
    for (inner, value) in node.entries() {
        let counts = counts || matches!(inner.as_str(), "value" | "args" | "data" | "stringData" | "literals");
        let name = if inner == "value" { node["name"].as_str() } else { None };
        collect(value, name.unwrap_or(inner), counts, values);
    }
    node.items().iter().for_each(|item| collect(item, key, counts, values));
}

/// Whether the text holds objects itself. A file of values may have some further down, for its chart to print.
pub fn is_manifest(source: &Source) -> bool {
    let text = source.text();
    let is_at_top = |line: &str| line.trim_start_matches(['"', '\'']).starts_with("apiVersion");
    let is_in_flow_style = || text.lines().any(|line| line.trim_start_matches("--- ").starts_with('{'));
    is_kustomization(source) || text.contains("apiVersion") && (text.lines().any(is_at_top) || is_in_flow_style())
}

pub fn is_kustomization(source: &Source) -> bool {
    source.path().file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"))
}

/// A chart's own files are public, and are untracked whenever the chart was fetched.
pub fn is_template_or_default(path: &Path, untracked: &Untracked) -> bool {
    let is_own_part = |part: &Path| {
        let chart = part.with_file_name("Chart.yaml");
        let is_own = match part.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            // A repo may track a chart and keep its values out of Git.
            "values.yaml" => untracked.has(&chart),
            "templates" | "charts" | "crds" | "files" | "values.schema.json" | ".helmignore" | "LICENSE" => true,
            name => name.starts_with("Chart.") || name.ends_with(".md"),
        };
        is_own && chart.exists()
    };
    path.extension().is_some_and(|extension| extension == "j2") || path.ancestors().any(is_own_part)
}
