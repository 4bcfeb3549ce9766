//! Schema faults in words, each with its fix.

use serde_json::Value as Json;

use super::fault::{
    DUPLICATE_ITEM, INVALID_VALUE, MISSING_FIELD, Problem, RefusedObject, SchemaFault, UNAVAILABLE_API_VERSION, subject,
};
use super::keywords::ListKeys;
use super::repair::{Patch, Repair};
use super::rewrite::QUANTITY_PATTERN;
use super::spelling::respell;
use super::view::SchemaView;
use super::{mistyped, unknown};
use crate::base::diagnostic::{Findings, OVER_LIMIT};
use crate::base::words::{self, excerpt};
use crate::yaml::{Node, Path, Text};

impl RefusedObject<'_> {
    /// Reports the fault, unless another says it better.
    pub fn report(&self, fault: &SchemaFault, findings: &mut Findings) -> Option<Repair> {
        let (path, node) = (&fault.path, self.root.at(&fault.path.0));
        let view = self.schema.at(&path.0).unwrap_or(self.schema.beside(&Json::Null));
        let patch = match &fault.problem {
            Problem::Unknown(key) => {
                let patch = unknown::report(self, path, key, view, findings);
                return Some(Repair { path: path.clone().key(key), patch });
            }
            Problem::RepeatedKey => {
                report_repeats(&subject(path), node, view, findings);
                return None;
            }
            Problem::Missing(key) => {
                let is_slip = |(written, _): &(Text, Node)| unknown::meant_field(written, node, view) == Some(key);
                if !node.entries().iter().take(unknown::MOST_COMPARED).any(is_slip) {
                    let message = format!("{} has no `{key}`", subject(path));
                    findings.report(&MISSING_FIELD, node, message, format!("add `{key}`"));
                }
                return None;
            }
            Problem::WrongType | Problem::Wants(_) if view.json["pattern"] == QUANTITY_PATTERN => {
                mistyped::report_quantity(node, findings);
                Patch::Remove
            }
            Problem::WrongType => mistyped::report(&subject(path), node, view, self.is_secret(), findings),
            _ if node.as_str().is_none() && self.has_wrong_type(path) => return None,
            Problem::NotListed(listed) if *path == Path::of(&["apiVersion"]) => {
                report_unserved(self.root, &choices(listed), findings);
                return None;
            }
            Problem::NotListed(listed) => {
                report_unlisted(&subject(path), node, &choices(listed), findings);
                Patch::Remove
            }
            Problem::Wants(wanted) => {
                self.report_unwanted(path, node, wanted, findings);
                Patch::Remove
            }
            Problem::Other(reason) => {
                let message = format!("{} is refused: {reason}", subject(path));
                findings.report(&INVALID_VALUE, node, message, "change it to suit the CRD");
                Patch::Remove
            }
        };
        Some(Repair { path: path.clone(), patch })
    }

    /// Says that `next` and any later faults go unexplained.
    pub fn report_overflow(&self, next: &SchemaFault, findings: &mut Findings) {
        let at = match &next.problem {
            Problem::Unknown(key) => &self.root.at(&next.path.0)[key.as_str()],
            _ => self.root.at(&next.path.0),
        };
        let message = "this object has more faults than muster lists, from here on";
        findings.report(&OVER_LIMIT, at.key_span(), message, "correct the others, and check again");
    }

    fn has_wrong_type(&self, path: &Path) -> bool {
        self.faults.iter().any(|other| other.path == *path && other.problem == Problem::WrongType)
    }

    fn report_unwanted(&self, path: &Path, node: &Node, wanted: &str, findings: &mut Findings) {
        let subject = subject(path);
        let (message, help) = if wanted == "base64" {
            let plain_field = if self.is_secret() { ", or move it to `stringData`" } else { "" };
            (format!("{subject} is not base64"), format!("encode it{plain_field}"))
        } else if self.is_secret() {
            (format!("{subject} cannot have this value"), format!("use {wanted}"))
        } else {
            let shown = excerpt(&node.scalar_text().unwrap_or_default());
            let mark = if node.as_str().is_some() { "`" } else { "" };
            (format!("{subject} cannot be {mark}{shown}{mark}"), format!("use {wanted}"))
        };
        findings.report(&INVALID_VALUE, node, message, help);
    }
}

fn choices(listed: &Json) -> Vec<String> {
    let all = listed.as_array().into_iter().flatten().filter(|choice| !choice.is_null());
    all.map(|choice| choice.as_str().map_or_else(|| choice.to_string(), String::from)).collect()
}

fn report_unlisted(subject: &str, node: &Node, choices: &[String], findings: &mut Findings) {
    let (shown, choices) = (excerpt(&node.scalar_text().unwrap_or_default()), choices.iter().map(String::as_str));
    let help = words::suggest(&shown, choices.clone());
    findings.report(&INVALID_VALUE, node, format!("{subject} cannot be `{shown}`"), help).fix(respell(node, choices));
}

/// Reports an object whose CRD serves only other versions.
pub fn report_unserved(root: &Node, served: &[String], findings: &mut Findings) {
    let message = format!("the CRD of {} does not serve `{}`", root.kind(), excerpt(root.version()));
    let help = match served {
        [] => "set `served: true` for this version in the CRD".into(),
        _ => format!("use {}", words::one_of(served)),
    };
    findings.report(&UNAVAILABLE_API_VERSION, &root["apiVersion"], message, help);
}

fn report_repeats(subject: &str, list: &Node, view: SchemaView, findings: &mut Findings) {
    let keys = ListKeys::from(&view.list_keys());
    let Some((key, _)) = keys.0.first() else { return };
    for (first, second) in keys.repeats(list) {
        let repeated = &list[second][key.as_str()];
        let message =
            format!("{subject} has two items with `{key}: {}`", excerpt(&repeated.scalar_text().unwrap_or_default()));
        findings
            .report(&DUPLICATE_ITEM, repeated, message, "remove or change one")
            .related(&list[first][key.as_str()], "the first");
    }
}
