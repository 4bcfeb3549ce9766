//! The values that fill templates, from the settings and then from files and flags.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use serde::Deserialize;

use crate::base::source::Source;
use crate::yaml::{Node, Untyped};

/// A table of `muster.toml` whose keys the user chooses.
pub type ValueTable = Untyped<BTreeMap<String, serde_json::Value>>;

#[derive(Default, Deserialize)]
#[serde(from = "ValueTable")]
pub struct TemplateValues {
    pub tree: Node,
    /// The files of `--values`. The tree points into their texts, so it owns them.
    pub files: Vec<Arc<Source>>,
}

impl From<ValueTable> for TemplateValues {
    fn from(table: ValueTable) -> Self {
        Self { tree: table.0, files: Vec::new() }
    }
}

impl Deref for TemplateValues {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.tree
    }
}
