//! One YAML document and the file that it came from.

use std::sync::Arc;

use crate::base::diagnostic::{Diagnostic, Findings, ObjectReference};
use crate::base::source::Location;
use crate::base::source::{Located, Source, Span};
use crate::yaml::{Node, Text};

/// Where an object with no namespace is assumed to land.
pub const DEFAULT_NAMESPACE: &str = "default";

#[derive(Clone, Debug)]
pub struct Document {
    pub source: Arc<Source>,
    pub root: Node,
}

impl Document {
    /// The place of `at`, in whichever file that is. With none, it is this document's file.
    pub fn location(&self, at: impl Located) -> Location {
        let (source, span) = (self.source.clone(), at.span());
        if span.is_none() || source.whole().contains(span) {
            return Location { source, span };
        }
        Location::of(span).unwrap_or_else(|| source.into())
    }

    /// The object's name, or failing that its first line.
    pub fn headline(&self) -> Location {
        self.location(self.root["metadata"]["name"].span().or(self.root["kind"].span()).or(self.root.span()))
    }

    pub fn findings(&self) -> Findings {
        Findings::new(self.headline())
    }

    /// Gives each finding the object and the field that make up its key.
    pub fn conclude(&self, findings: Findings) -> Vec<Diagnostic> {
        let mut diagnostics = findings.into_diagnostics();
        if diagnostics.is_empty() {
            return diagnostics;
        }
        let object = Arc::new(self.root.reference());
        let mut by_place: Vec<_> = diagnostics.iter_mut().collect();
        by_place.sort_by_key(|found| found.location.span);
        by_place.iter_mut().for_each(|found| found.object = Some(object.clone()));
        name_fields(&self.root, &mut String::new(), &mut by_place);
        diagnostics
    }
}

/// Items go by their names where they have them, so that a field keeps its path when another is put before it.
fn name_fields(node: &Node, path: &mut String, by_place: &mut [&mut Diagnostic]) {
    let own: Span = if node.is_map() || node.is_list() { node.key_span() } else { node.value_span() };
    for span in [node.key_span(), own] {
        let first = by_place.partition_point(|found| found.location.span < span.part(0..0));
        for found in by_place[first..].iter_mut().take_while(|found| span.contains(found.location.span)) {
            // An alias shares its anchor's place, and the first key of an item stands for the item too.
            if found.field.is_empty() || path.starts_with(&found.field) {
                found.field.clone_from(path);
            }
        }
    }
    let length = path.len();
    for (key, value) in node.entries() {
        path.extend([if length == 0 { "" } else { "." }, key]);
        name_fields(value, path, by_place);
        path.truncate(length);
    }
    for (at, item) in node.items().iter().enumerate() {
        path.extend(["[", &item["name"].as_str().map_or_else(|| at.to_string(), String::from), "]"]);
        name_fields(item, path, by_place);
        path.truncate(length);
    }
}

/// What every Kubernetes object has. A missing field reads as `""`.
impl Node {
    pub fn kind(&self) -> &str {
        self["kind"].str()
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference { kind: self.kind().into(), namespace: self.namespace().into(), name: self.name().into() }
    }

    /// `Service team-a/api`, or `Namespace team-a` if it names no namespace.
    pub fn title(&self) -> String {
        self.reference().to_string()
    }

    /// It is empty for the core group.
    pub fn group(&self) -> &str {
        self.group_and_version().0
    }

    pub fn version(&self) -> &str {
        self.group_and_version().1
    }

    pub fn group_and_version(&self) -> (&str, &str) {
        let text = self["apiVersion"].str();
        text.bytes().rposition(|byte| byte == b'/').map_or(("", text), |slash| (&text[..slash], &text[slash + 1..]))
    }

    pub fn name(&self) -> &str {
        self["metadata"]["name"].str()
    }

    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].str()
    }

    pub fn namespace_or_default(&self) -> &str {
        self["metadata"]["namespace"].non_empty().map_or(DEFAULT_NAMESPACE, Self::str)
    }

    pub fn labels(&self) -> &Self {
        &self["metadata"]["labels"]
    }

    pub fn annotations(&self) -> &Self {
        &self["metadata"]["annotations"]
    }

    pub fn set_label(&mut self, key: &'static str, value: impl Into<Self>) {
        self["metadata"]["labels"].set_entry(&Text::new_static(key), value);
    }

    pub fn set_annotation(&mut self, key: &'static str, value: impl Into<Self>) {
        self["metadata"]["annotations"].set_entry(&Text::new_static(key), value);
    }
}
