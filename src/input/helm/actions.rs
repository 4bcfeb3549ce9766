//! What a chart's templates do with its values, as far as the text of their `{{ }}` actions tells.

use std::collections::BTreeSet;

use super::{Chart, Release};

/// Helm's functions that give another result at each run, beside those that start with `rand` or `gen`.
const VOLATILE: [&str; 7] = ["now", "ago", "uuidv4", "shuffle", "htpasswd", "bcrypt", "encryptAES"];
/// These list a map in a random order, which is often the same order twice.
const UNORDERED: [&str; 2] = ["keys", "values"];

impl Chart {
    pub(super) fn actions(&self) -> impl Iterator<Item = &str> {
        self.templates().flat_map(|template| actions(template.text()))
    }

    /// How many more builds it takes to see it vary, if it does. `tpl` runs the actions in values and data too.
    pub(super) fn tries_to_see_it_vary(&self, release: &Release) -> usize {
        let files = self.files().chain(&self.overrides);
        let texts = files.map(|source| source.text()).chain(release.assignments.iter().map(|it| it.text.as_str()));
        let tries = |action: &str| {
            let is_volatile =
                |word: &str| VOLATILE.contains(&word) || word.starts_with("rand") || word.starts_with("gen");
            let is_unordered = words(action).any(|word| UNORDERED.contains(&word)) && !action.contains("sortAlpha");
            // Prose in quotes and comments has these words too.
            let is_called = !action.contains("/*") && UNORDERED.iter().any(|name| action.contains(&format!("{name} ")));
            if is_unordered && is_called { 8 } else { usize::from(is_unordered || words(action).any(is_volatile)) }
        };
        texts.flat_map(actions).map(tries).max().unwrap_or_default()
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

/// A template as if it ran over a year later, since two builds in a row print the same date.
pub(super) fn at_a_later_time(template: &str) -> String {
    let is_call = |(at, _): &(usize, &str)| {
        let (before, after) = (&template[..*at], &template[at + 3..]);
        let action = before.rfind("{{").map(|start| &before[start..]).filter(|action| !action.contains("}}"));
        let is_code = action.is_some_and(|action| action.matches(['"', '`']).count().is_multiple_of(2));
        is_code && before.ends_with([' ', '(', '{', '|']) && after.starts_with([' ', ')', '}', '|'])
    };
    let (mut later, mut copied_to) = (String::new(), 0);
    for (at, _) in template.match_indices("now").filter(is_call) {
        later.extend([&template[copied_to..at], r#"(dateModify "9601h1m1s" now)"#]);
        copied_to = at + 3;
    }
    later + &template[copied_to..]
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
