//! A name for each app that no other has.

use std::collections::HashMap;

use super::listing::slashed;
use super::{App, AppCluster};

/// Apps that share a name get whichever of their kind, cluster, namespace and file tells them apart.
pub fn make_unique(apps: &mut [App]) {
    let qualifiers: [fn(usize, &App) -> String; 5] = [
        |_, app| app.definition.root.kind().to_lowercase(),
        |_, app| match &app.cluster {
            AppCluster::Unnamed { root: name } | AppCluster::Named(name) => name.clone(),
        },
        |_, app| app.definition.root.namespace_or_default().into(),
        |_, app| app.defined_in.last().map(|file| slashed(file)).unwrap_or_default(),
        |at, _| at.to_string(),
    ];
    for qualifier in qualifiers {
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        apps.iter().enumerate().for_each(|(at, app)| by_name.entry(app.name.clone()).or_default().push(at));
        for group in by_name.values().filter(|group| group.len() > 1) {
            let words: Vec<_> = group.iter().map(|&at| qualifier(at, &apps[at])).collect();
            if words.iter().any(|word| *word != words[0]) {
                group.iter().zip(words).for_each(|(&at, word)| apps[at].name = format!("{word}/{}", apps[at].name));
            }
        }
    }
}
