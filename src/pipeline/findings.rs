//! From what the stages have found to what a report says: in the user's own files, in order, and each thing once.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::placeholders;
use super::secrets::{Confidential, Excerpts};
use crate::base::diagnostic::{Diagnostic, Group, Severity};
use crate::base::words::{self, some_of};
use crate::config::Settings;

/// How many jobs or targets one finding names.
const MOST_NAMED: usize = 20;

/// A finding at the place that a person would edit.
pub struct Settled {
    pub found: Diagnostic,
    /// Whether it was made in built text, where one written line can stand for many jobs.
    was_built: bool,
}

/// Applies the levels of one env, and moves each finding to the file that a person wrote.
pub fn settle(diagnostics: Vec<Diagnostic>, settings: &Settings, confidential: &Confidential) -> Vec<Settled> {
    let mut secrets = Excerpts::new(confidential, &diagnostics);
    let mut settle = |found: Diagnostic| {
        let mut found = placeholders::recognize(found);
        found.severity = settings.severity(found.rule, found.severity)?;
        let was_built = found.location.source.is_built();
        secrets.conceal(&mut found);
        trace(&mut found, confidential, &mut secrets);
        let is_about_object = found.object.as_ref().is_some_and(|object| !object.is_secret());
        for text in
            [&mut found.message, &mut found.help].into_iter().chain(found.related.iter_mut().map(|(_, label)| label))
        {
            *text = if is_about_object { confidential.conceal(text) } else { confidential.conceal_complaint(text) };
        }
        Some(Settled { found, was_built })
    };
    without_echoes(diagnostics).into_iter().filter_map(&mut settle).collect()
}

/// Drops what depends on a stand-in, and each finding that [yields](Diagnostic::unless_reported) to an earlier one.
fn without_echoes(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let (mut keys, mut refused) = (HashSet::new(), HashSet::new());
    diagnostics.retain(|found| {
        let place = (found.location.span, found.object.clone(), found.target.clone());
        let has_new_key = keys.insert((place.clone(), found.key()));
        let is_echo = found.yields && (!has_new_key || refused.contains(&place));
        refused.extend(found.is_refusal().then_some(place));
        !is_echo && !found.location.has_stand_in()
    });
    diagnostics
}

/// Moves a finding about built text to the file that gave the text, and quotes the built line.
fn trace(found: &mut Diagnostic, confidential: &Confidential, secrets: &mut Excerpts) {
    let (built, written) = (secrets.masked(&found.location), found.location.traced());
    let is_secret = built.line_text() != found.location.line_text();
    // kustomize prints a flow list with an item to a line, which tells the reader nothing new.
    let built_text = found.location.line_text().unwrap_or_default().trim().trim_start_matches("- ");
    let is_same_line = written.line_text().is_some_and(|line| line.contains(built_text));
    let line =
        found.location.start().map(|at| found.location.source.location(found.location.source.line_range(at.line)));
    let has_stand_in = line.is_some_and(|line| line.has_stand_in());
    // A values file does not say that it feeds a Secret, so none of it is shown.
    found.location = if is_secret && found.location.source.is_built() {
        written.source.clone().into()
    } else {
        secrets.masked(&written)
    };
    for (location, _) in &mut found.related {
        *location = secrets.masked(&location.traced());
    }
    found.related.retain(|(location, _)| location.order() != found.location.order());
    if !is_same_line
        && !has_stand_in
        && let Some(line) = built.line_text()
    {
        found.help += &format!(" (the line renders as `{}`)", words::excerpt(&confidential.conceal(line.trim())));
    }
}

/// Sorts, and says each thing once. A line that several jobs or targets share is reported with their names.
pub fn merge(mut settled: Vec<Settled>, names_targets: bool) -> Vec<Diagnostic> {
    settled.sort_by(|left, right| left.found.location.order().cmp(&right.found.location.order()));
    let mut merged = Vec::new();
    for place in settled.chunk_by(|left, right| left.found.location.order() == right.found.location.order()) {
        let (mut groups, mut positions) = (Vec::<Vec<&Settled>>::new(), HashMap::new());
        // A line that breaks two builds is an error only for the one with a workload, and that says it all.
        let stops_build = |one: &&Settled| one.found.severity == Severity::Error && one.found.unchecked.is_some();
        let errors: HashSet<_> = place.iter().filter(stops_build).map(|one| &one.found.message).collect();
        for one in place {
            if one.found.severity < Severity::Error && errors.contains(&one.found.message) {
                continue;
            }
            let at = *positions.entry(one.found.statement()).or_insert(groups.len());
            match groups.get_mut(at) {
                Some(group) => group.push(one),
                None => groups.push(vec![one]),
            }
        }
        merged.extend(groups.iter().filter_map(|group| with_names(group, names_targets)));
    }
    fold_by_kind(merged)
}

/// One finding speaks for all objects and kinds that get the same advice.
fn fold_by_kind(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    const MOST_KINDS: usize = 5;
    let topic_and_kind = |found: &Diagnostic| {
        if found.is_about_kind && found.severity == Severity::Note || found.is_about_stub_crd {
            Some(((found.rule.name, found.severity, found.help.clone()), found.object.as_ref()?.kind.clone()))
        } else {
            None
        }
    };
    let mut topics = HashMap::<_, (Vec<_>, Vec<_>)>::new();
    let mut counted = HashSet::new();
    for found in &diagnostics {
        let Some((topic, kind)) = topic_and_kind(found) else { continue };
        let (kinds, keys) = topics.entry(topic.clone()).or_default();
        keys.extend(found.keys());
        if counted.insert((topic, found.object.clone(), found.location.source.path().to_path_buf())) {
            kinds.push(kind);
        }
    }
    diagnostics.retain_mut(|found| {
        let Some((topic, own)) = topic_and_kind(found) else { return true };
        let Some((kinds, mut keys)) = topics.remove(&topic) else { return false };
        // The first key is this finding's own.
        found.folded = keys.split_off(1);
        let (same, others): (Vec<_>, Vec<_>) = kinds.into_iter().partition(|kind| *kind == own);
        if same.len() > 1 {
            found.message += &format!(", here and in {}", words::count(same.len() - 1, "more object"));
        }
        if !others.is_empty() {
            found.message += &format!("; the same goes for {}", some_of(BTreeSet::from_iter(others), MOST_KINDS));
        }
        true
    });
    diagnostics
}

fn with_names(group: &[&Settled], names_targets: bool) -> Option<Diagnostic> {
    let (mut found, was_built) = (group.first()?.found.clone(), group.iter().any(|one| one.was_built));
    let objects: BTreeSet<_> = group.iter().filter_map(|one| one.found.object.as_deref()).collect();
    let mut keys = HashSet::from([found.key()]);
    found.folded = group.iter().map(|one| one.found.key()).filter(|key| keys.insert(key.clone())).collect();
    let own_file = found.location.source.name();
    let targets: BTreeSet<_> =
        group.iter().filter_map(|one| one.found.target.as_deref()).filter(|&name| name != own_file).collect();
    let needs_object = objects.len() > 1 || found.location.span.is_none() || found.rule.group == Group::Cluster;
    let parts = [
        (was_built && needs_object && !objects.is_empty()).then(|| format!("for {}", some_of(&objects, MOST_NAMED))),
        (names_targets && !targets.is_empty()).then(|| format!("in {}", some_of(&targets, MOST_NAMED))),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    // A note about a kind holds wherever that kind is.
    if !parts.is_empty() && !found.is_about_kind {
        found.help += &format!(" ({})", parts.join(" "));
    }
    Some(found)
}
