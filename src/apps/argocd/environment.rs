//! The variables that Argo CD fills into some fields of a source.

use std::cell::Cell;

use crate::apps::App;
use crate::base::source::{Located, Location, Span};
use crate::input::BuildError;
use crate::yaml::{Node, map};

pub struct BuildEnvironment {
    values: Node,
    /// A field that has used the id of the commit, which is not known before the merge.
    uses_commit: Cell<Span>,
}

impl BuildEnvironment {
    pub fn of(application: &Node, source: &Node) -> Self {
        let spec = &application["spec"];
        let values = map! {
            "$" => "$",
            "ARGOCD_APP_NAME" => application.name(),
            "ARGOCD_APP_NAMESPACE" => &spec["destination"]["namespace"],
            "ARGOCD_APP_PROJECT_NAME" => spec["project"].non_empty().map_or("default", Node::str),
            "ARGOCD_APP_REVISION" => "c".repeat(40),
            "ARGOCD_APP_REVISION_SHORT" => "c".repeat(7),
            "ARGOCD_APP_REVISION_SHORT_8" => "c".repeat(8),
            "ARGOCD_APP_SOURCE_REPO_URL" => &source["repoURL"],
            "ARGOCD_APP_SOURCE_PATH" => &source["path"],
            "ARGOCD_APP_SOURCE_TARGET_REVISION" => source["targetRevision"].scalar_text(),
        };
        Self { values, uses_commit: Cell::new(Span::NONE) }
    }

    /// As Go's `os.Expand` does. An unknown name gives nothing.
    pub fn expand(&self, field: &Node) -> String {
        let text = field.scalar_text().unwrap_or_default();
        let (mut expanded, mut rest) = (String::new(), text.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let is_special = |c: char| "*#$@!?-".contains(c) || c.is_ascii_digit();
            let (name, length) = match after.strip_prefix('{') {
                Some(inner) => inner.find('}').map_or(("", 1), |end| (&inner[..end], end + 2)),
                None if after.starts_with(is_special) => (&after[..1], 1),
                None => {
                    let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
                    (&after[..end], end)
                }
            };
            if name.starts_with("ARGOCD_APP_REVISION") {
                self.uses_commit.set(field.span());
            }
            expanded.push_str(if length == 0 { "$" } else { self.values[name].str() });
            rest = &after[length..];
        }
        expanded + rest
    }

    /// Says so if the app differs at every commit, since no comparison of files shows that.
    pub fn report_to(&self, app: &mut App) {
        if let Some(place) = Location::of(self.uses_commit.get()) {
            let cause = "this is the id of the commit, so every merge changes whatever holds it";
            app.recipe.errors.push(BuildError::unknown(
                place,
                cause,
                "keep it out of jobs, or give them a fixed value",
            ));
        }
    }
}
