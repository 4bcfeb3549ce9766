//! One YAML document and the file that it came from.

use std::sync::Arc;

use crate::diagnostic::{Findings, Location};
use crate::source::{Located, Source};
use crate::yaml::Node;

/// Where an object with no namespace is assumed to land.
pub const DEFAULT_NAMESPACE: &str = "default";

#[derive(Clone, Debug)]
pub struct Document {
    pub source: Arc<Source>,
    pub root: Node,
}

impl Document {
    pub fn location(&self, at: impl Located) -> Location {
        Location { source: self.source.clone(), span: at.span() }
    }

    /// The object's name, or failing that its first line.
    pub fn headline(&self) -> Location {
        self.location(self.root["metadata"]["name"].span().or(self.root["kind"].span()).or(self.root.span()))
    }

    pub fn findings(&self) -> Findings {
        Findings::new(self.headline())
    }
}

/// What every Kubernetes object has. A missing field reads as `""`.
impl Node {
    pub fn kind(&self) -> &str {
        self["kind"].str()
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self["apiVersion"].str().rsplit_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self["apiVersion"].str().rsplit('/').next().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self["metadata"]["name"].str()
    }

    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].str()
    }

    pub fn labels(&self) -> &Self {
        &self["metadata"]["labels"]
    }

    pub fn annotations(&self) -> &Self {
        &self["metadata"]["annotations"]
    }

    pub fn set_label(&mut self, key: &str, value: impl Into<Self>) {
        self["metadata"]["labels"].set(key, value);
    }

    pub fn set_annotation(&mut self, key: &str, value: impl Into<Self>) {
        self["metadata"]["annotations"].set(key, value);
    }
}
