//! Template values from `--values` and `--set`, over those of `muster.toml`.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::diagnostic::Failure;
use crate::base::source::{Located, Location, Source};
use crate::yaml::{self, Node};

/// Returns the texts of the files.
pub fn apply_flags(values: &mut Node, files: &[PathBuf], assignments: &[String]) -> Result<Vec<Arc<Source>>, Failure> {
    let mut texts = Vec::new();
    for path in files {
        let source = Source::read(path).map_err(|error| error.failure(path))?;
        // The line is named and not shown, since such a file may hold tokens.
        let refuse = |span, cause: &str, help: &str| {
            Failure::new(format!("{}: {cause}", Location { source: source.clone(), span }), help)
        };
        let broken = |error: yaml::SyntaxError| refuse(error.span, &error.message(), error.fix);
        // The values keep their places, so their text must outlive this loop.
        texts.push(source.clone());
        for document in yaml::parse(&source).map_err(broken)? {
            if !document.root.is_map() {
                return Err(refuse(document.root.span(), "a values file must be a map", "write `name: value` lines"));
            }
            lay_over(values, &document.root);
        }
    }
    for assignment in assignments {
        let is_path = |key: &str| {
            key.split('.').all(|part| !part.is_empty()) && key.split('.').count() <= crate::base::limits::NESTING
        };
        let Some((key, text)) = assignment.split_once('=').filter(|(key, _)| is_path(key)) else {
            return Err(Failure::new(
                format!("`--set {}` sets nothing", assignment.split('=').next().unwrap_or_default()),
                "write KEY=VALUE, as in `image.tag=1.4`",
            ));
        };
        *key.split('.').fold(&mut *values, |map, part| &mut map[part]) = typed(text);
    }
    Ok(texts)
}

/// A whole number or a boolean only if it prints back the same, so that the tags `1.10` and `007` stay text.
fn typed(text: &str) -> Node {
    let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text).map(Node::from);
    number.or_else(|| text.parse::<bool>().ok().map(Node::from)).unwrap_or_else(|| text.into())
}

/// Maps merge key by key, and anything else is replaced.
pub fn lay_over(base: &mut Node, overlay: &Node) {
    for (key, value) in overlay.entries() {
        match base.get_mut(key).filter(|old| old.is_map() && value.is_map()) {
            Some(old) => lay_over(old, value),
            None => base[key.as_str()] = value.clone(),
        }
    }
}
