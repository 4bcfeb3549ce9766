//! What a chart's templates do with its values, as far as the text of their `{{ }}` actions tells.

use std::collections::BTreeSet;

use super::Chart;

impl Chart {
    pub(super) fn actions(&self) -> impl Iterator<Item = &str> {
        self.templates().flat_map(|template| actions(template.text()))
    }

    /// Whether a build may fail here and pass in the cluster, since the chart asks what is there.
    pub fn depends_on_cluster(&self, has_unknown_apis: bool) -> bool {
        let asks = |word: &str| word == "lookup" || has_unknown_apis && word.contains(".Capabilities");
        self.actions().flat_map(words).any(asks)
    }

    /// The paths of the values that it names in full, such as `workload.gpus`.
    pub fn used_values(&self) -> BTreeSet<&str> {
        self.actions().flat_map(words).filter_map(|word| Some(word.split_once(".Values.")?.1)).collect()
    }
}

fn actions(text: &str) -> impl Iterator<Item = &str> {
    text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0))
}

/// The functions, variables and paths of an action.
pub(super) fn words(action: &str) -> impl Iterator<Item = &str> {
    action.split(|c: char| !c.is_alphanumeric() && !"_.$".contains(c)).filter(|word| !word.is_empty())
}

/// Whether actions use a key, as in `.Values.workers` or `index .Values "max-nodes"`.
pub(super) fn mentions(actions: &str, key: &str) -> bool {
    actions.match_indices(key).any(|(at, _)| {
        actions[..at].ends_with(['.', '"'])
            && !actions[at + key.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
    })
}
