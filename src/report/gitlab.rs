//! GitLab's code quality report.

use std::collections::HashMap;

use serde_json::json;

use super::repo_paths::RepoPaths;
use super::style::printable;
use crate::base::diagnostic::{Diagnostic, Severity};
use crate::k8s::digest;
use crate::yaml::Node;

pub fn report(diagnostics: &[Diagnostic]) -> String {
    let paths = RepoPaths::new();
    let mut seen = HashMap::new();
    let item = |found: &Diagnostic| {
        let path = paths.name(&found.location.source);
        // GitLab tells new findings from old by fingerprint, so that is the finding's key, with no line or wording.
        // It also shows equal fingerprints as one, so repeats are counted.
        let subject = found.object.as_deref().map_or_else(|| path.clone(), ToString::to_string);
        let identity = [found.rule.name.to_owned(), subject, found.field.clone()];
        let repeat = *seen.entry(identity.clone()).and_modify(|repeat| *repeat += 1).or_insert(0_usize);
        let fingerprint = digest::hex(&Node::from_items(identity.into_iter().chain([repeat.to_string()])), 32);
        json!({
            "description": printable(&format!("{} ({})", found.message, found.help)),
            "check_name": found.rule.name,
            "fingerprint": fingerprint,
            "severity": severity(found.severity),
            "location": { "path": path, "lines": { "begin": found.location.start().map_or(1, |at| at.line) } },
        })
    };
    super::pretty_json(&super::LazyList::new(diagnostics.iter().map(item)))
}

fn severity(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "major",
        Severity::Warning => "minor",
        Severity::Note => "info",
    }
}
