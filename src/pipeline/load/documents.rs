//! From a text to its objects.

use std::sync::Arc;

use crate::base::diagnostic::{Diagnostic, OVER_LIMIT, rules};
use crate::base::source::{Location, Source};
use crate::yaml::{Node, SyntaxError};

rules! {
    /// A file is not valid YAML.
    ///
    /// kubectl would refuse it too. The fault is at the marked place or, with an unclosed quote or bracket,
    /// somewhat before it.
    pub YAML_SYNTAX = "yaml-syntax", Invalid, Error;
}

/// The objects of a document: itself, or the items of a `List`.
pub fn objects(root: &Node) -> Vec<&Node> {
    if root.kind().ends_with("List") && root["items"].is_list() {
        root["items"].items().iter().flat_map(objects).collect()
    } else {
        vec![root]
    }
}

pub fn syntax_error(source: &Arc<Source>, error: SyntaxError) -> Diagnostic {
    let rule = if error.over_limit { &OVER_LIMIT } else { &YAML_SYNTAX };
    Diagnostic::new(rule, Location { source: source.clone(), span: error.span }, error.message(), error.fix)
}
