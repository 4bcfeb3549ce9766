//! A render of some paths, into a folder that also holds what other paths gave.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::collisions::DUPLICATE_OBJECT;
use super::{Analysis, Env, Invocation, Request, Scope, Target};
use crate::base::diagnostic::{Diagnostic, Failure};
use crate::base::paths::{absolute, relative_to, without_dots};
use crate::base::source::Location;
use crate::config::{BuildSource, SettingsTable};
use crate::deliver::output_dir::{self, Rendering};
use crate::input::{STDIN, Selection};

pub enum Reconciled {
    /// The folder's files whose objects are now in an input that was not rendered, each with that input.
    MovedAway(BTreeMap<String, String>),
    /// It reports only the objects that one of the folder's other inputs makes too.
    Clashes(Box<Analysis>),
}

/// Reads the folder's other inputs too, so that the render keeps what has moved to one of them and repeats nothing.
///
/// The configured paths count among the inputs if the folder `is_configured`.
pub fn reconcile(
    target: &mut Target,
    folder: &Path,
    is_configured: bool,
    invocation: &Invocation,
) -> Result<Reconciled, Failure> {
    let env = target.env.clone();
    let (settings, named) = (&*env.settings, &env.selection.named);
    let part = Rendering { files: Vec::new(), scope: target.partial_paths(), moved_away: BTreeMap::new() };
    if part.scope.is_none() || named.iter().any(|path| path == Path::new(STDIN)) {
        return Ok(Reconciled::MovedAway(BTreeMap::new()));
    }
    let recorded = output_dir::inputs(folder)?.into_iter().filter(|input| !input.is_empty() && !part.covers(input));
    let configured = if is_configured { &settings.paths[..] } else { &[] };
    let others: BTreeSet<PathBuf> = recorded
        .map(|input| without_dots(&settings.root().join(input)))
        .chain(configured.iter().cloned())
        .filter(|path| path.exists())
        .collect();
    if others.is_empty() {
        return Ok(Reconciled::MovedAway(BTreeMap::new()));
    }
    let selection = Selection { named: named.iter().cloned().chain(others).collect(), ..env.selection.clone() };
    let all = Env { snapshot: None, selection, ..Env::clone(&env) };
    let mut whole = super::run(&Request::new(invocation, Scope::Written(vec![all.into()])))?;

    let is_in_scope = |location: &Location| part.covers(&relative_to(settings.root(), location.source.path()));
    let is_own_clash = |found: &Diagnostic| {
        *found.rule == DUPLICATE_OBJECT
            && (is_in_scope(&found.location) || found.related.iter().any(|(other, _)| is_in_scope(other)))
    };
    whole.report.diagnostics.retain(is_own_clash);
    if !whole.report.diagnostics.is_empty() {
        (whole.report.summary.errors, whole.report.summary.warnings) = (whole.report.diagnostics.len(), 0);
        return Ok(Reconciled::Clashes(whole.into()));
    }
    let mut moved_away = BTreeMap::new();
    for all in &whole.targets {
        // A ServiceAccount that several jobs name is written with the first of them, wherever that lies.
        for (job, yielded) in target.jobs.iter().zip(&mut target.yielded_accounts) {
            if let Ok(at) = all.jobs.binary_search_by_key(&job.id(), |other| other.id()) {
                yielded.clone_from(&all.yielded_accounts[at]);
            }
        }
        let elsewhere = all.rendering(|_| String::new()).files.into_iter().filter(|file| !part.covers(&file.input));
        moved_away.extend(elsewhere.map(|file| (file.name, file.input)));
    }
    Ok(Reconciled::MovedAway(moved_away))
}

/// Fails if writing an env's configured folder would remove what another env, or another release, has put there.
pub fn check_folder_is_own(invocation: &Invocation, env: Option<&str>) -> Result<(), Failure> {
    let (Some(top), Some(own)) = (invocation.file.layer(None), invocation.file.layer(env)) else { return Ok(()) };
    let out = |layer: &SettingsTable| layer.out.clone().or_else(|| top.out.clone());
    let same_out =
        |layer: &SettingsTable| layer.out.as_ref().or(top.out.as_ref()) == own.out.as_ref().or(top.out.as_ref());
    let has_other_input = env.is_some() && own.names_its_input() && top.names_its_input() && same_out(top);
    let sharer = invocation
        .file
        .envs()
        .find(|(name, layer)| Some(*name) != env && same_out(layer) && (env.is_some() || layer.names_its_input()));
    let other =
        sharer.map(|(name, _)| format!("[env.{name}]")).or_else(|| has_other_input.then(|| "the top level".into()));
    if let (Some(other), Some(folder)) = (other, out(own)) {
        let message = format!("{} is also the output folder of {other}, whose jobs would be pruned", folder.display());
        return Err(Failure::new(message, "give each [env.NAME] its own `out`"));
    }
    let sources = if own.sources.is_empty() { &top.sources } else { &own.sources };
    for chart in &invocation.input.flags.sources.chart {
        let is_release = |source: &&BuildSource| absolute(source.folder()) == absolute(chart);
        let has_each = |source: &BuildSource| matches!(source, BuildSource::Chart(chart) if chart.each.is_some());
        if sources.iter().filter(is_release).count() > 1 || sources.iter().filter(is_release).any(has_each) {
            let message = format!("the output folder holds several releases of {}", chart.display());
            return Err(Failure::new(message, "render them all with no --chart, or pass `--out -`"));
        }
    }
    Ok(())
}
