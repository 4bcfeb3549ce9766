//! The values that fill templates and variables, from the settings and then from files and flags.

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
pub struct VariableValues {
    /// A number or a boolean counts as its text.
    pub by_name: Node,
    /// The names whose values a file of variables makes with an operator, as in `${TAG:0:7}`.
    pub computed: Vec<String>,
}

impl From<ValueTable> for VariableValues {
    fn from(table: ValueTable) -> Self {
        Self { by_name: table.0, computed: Vec::new() }
    }
}

impl Deref for VariableValues {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.by_name
    }
}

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
