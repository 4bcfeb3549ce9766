//! Schema faults in words, each with its fix.

use serde_json::Value as Json;

use super::generate::QUANTITY_PATTERN;
use super::keywords::ListKeys;
use super::repair::{Patch, Repair};
use super::validate::SchemaOrigin;
use super::view::SchemaView;
use super::{mistyped, unknown};
use crate::base::diagnostic::{Findings, Fix, OVER_LIMIT, rules};
use crate::base::words::{self, excerpt};
use crate::yaml::edit::{self, Change};
use crate::yaml::{Node, Path, Step, Text};

rules! {
    /// A field is misspelt, misplaced or not part of the kind.
    ///
    /// The API server refuses the object, or drops the field in silence when validation is lax. If your
    /// cluster has a newer CRD that knows the field, pass that CRD with `--crd`.
    pub UNKNOWN_FIELD = "unknown-field", Invalid, Error;

    /// A required field is missing.
    ///
    /// The API server or the operator refuses the object. A field set to null counts as missing.
    pub MISSING_FIELD = "missing-field", Invalid, Error;

    /// A value has the wrong type.
    ///
    /// The API server converts nothing. YAML reads a bare `10`, `true`, `on` or `1e-4` as a number or a
    /// boolean, so quote these where a string belongs.
    pub WRONG_TYPE = "wrong-type", Invalid, Error;

    /// A value is outside what its field allows.
    ///
    /// The API server or the operator refuses the object. The message names the allowed values or range.
    pub INVALID_VALUE = "invalid-value", Invalid, Error;

    /// An amount is not a Kubernetes quantity.
    ///
    /// A quantity is a number with an optional suffix such as `m`, `M`, `Mi` or `Gi`, with no space and no
    /// `B`. In a custom resource, a fraction has to be quoted or written in thousandths.
    pub INVALID_QUANTITY = "invalid-quantity", Invalid, Error;

    /// Two items of a list have the same name or key.
    ///
    /// Containers, env entries, volumes, mounts and ports are told apart by a key, and the API server
    /// refuses a repeat. Remove or rename one.
    pub DUPLICATE_ITEM = "duplicate-item", Invalid, Error;

    /// An object has an `apiVersion` that the cluster no longer serves, or does not serve yet.
    ///
    /// The sync fails with "no matches for kind". The cluster's version is that of `--kubernetes-version`, else the
    /// snapshot's, else 1.34. For a custom resource, its CRD says which versions are served.
    pub UNAVAILABLE_API_VERSION = "unavailable-api-version", Invalid, Error;
}

pub struct SchemaFault {
    pub path: Path,
    pub problem: Problem,
}

#[derive(PartialEq)]
pub enum Problem {
    Unknown(Text),
    Missing(Text),
    WrongType,
    /// The value is none of these.
    NotListed(Json),
    /// The value is not what these words describe.
    Wants(String),
    RepeatedKey,
    Other(String),
}

/// One refused object, with all of its faults.
pub struct RefusedObject<'a> {
    pub root: &'a Node,
    pub schema: SchemaView<'a>,
    pub origin: SchemaOrigin,
    pub faults: &'a [SchemaFault],
}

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

    /// No message and no fix may hold a value of a Secret, wherever in it a slip has put that value.
    pub fn is_secret(&self) -> bool {
        self.root.kind() == "Secret"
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

/// The fix for a string that is a slip for one of `choices`.
pub fn respell<'a>(node: &Node, choices: impl IntoIterator<Item = &'a str>) -> Option<Fix> {
    let meant = words::closest(node.non_empty()?.as_str()?, choices)?;
    correct_spelling(edit::replace(node, meant), node.str(), meant)
}

/// Correcting the case of a word is safe, and so is correcting one letter of a long word.
pub fn correct_spelling(change: Change, written: &str, meant: &str) -> Option<Fix> {
    const SHORTEST_TO_TELL_APART: usize = 5;
    let fold = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let tolerance = usize::from(meant.len() >= SHORTEST_TO_TELL_APART);
    let message = format!("write `{meant}`");
    if strsim::osa_distance(&fold(written), &fold(meant)) <= tolerance {
        change.safe(message)
    } else {
        change.guess(message)
    }
}

fn report_repeats(subject: &str, list: &Node, view: SchemaView, findings: &mut Findings) {
    let keys = ListKeys::from(&ListKeys::with_defaults(view));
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

/// The end of a path, which with the excerpt is enough to know the field.
pub fn subject(path: &Path) -> String {
    match path.0.iter().rposition(|step| matches!(step, Step::Key(_))) {
        Some(last_key) => format!("`{}`", Path(path.0[last_key..].to_vec())),
        None => "the object".into(),
    }
}
