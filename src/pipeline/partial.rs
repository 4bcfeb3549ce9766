//! A render of some paths, into a folder that also holds what other paths gave.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::collisions::DUPLICATE_OBJECT;
use super::{Analysis, Request};
use crate::base::diagnostic::{Diagnostic, Failure};
use crate::base::files::{relative_to, without_dots};
use crate::base::source::Location;
use crate::deliver::output_dir::{self, Rendering};

/// Reads the folder's other inputs too, so that `rendering` keeps what has moved to one of them.
/// If it would make an object that one of them makes, the result is an analysis that reports only this.
///
/// The configured paths count among the inputs if the folder `is_whole_repo`, as the configured one is.
pub fn reconcile(
    rendering: &mut Rendering,
    folder: &Path,
    is_whole_repo: bool,
    request: &Request,
) -> Result<Option<Analysis>, Failure> {
    let settings = &*request.settings;
    if rendering.scope.is_none() || request.paths.iter().any(|path| path == Path::new("-")) {
        return Ok(None);
    }
    let recorded =
        output_dir::inputs(folder)?.into_iter().filter(|input| !input.is_empty() && !rendering.covers(input));
    let configured = settings.paths.iter().filter(|_| is_whole_repo).cloned();
    let others: BTreeSet<PathBuf> = recorded
        .map(|input| without_dots(&settings.root().join(input)))
        .chain(configured)
        .filter(|path| path.exists())
        .collect();
    if others.is_empty() {
        return Ok(None);
    }
    let paths: Vec<_> = request.paths.iter().cloned().chain(others).collect();
    let mut whole = super::run(&Request::new(&paths, request.settings.clone(), None, request.purpose))?;

    let is_in_scope = |location: &Location| rendering.covers(&relative_to(settings.root(), location.source.path()));
    let is_own_clash = |found: &Diagnostic| {
        *found.rule == DUPLICATE_OBJECT
            && (is_in_scope(&found.location) || found.related.iter().any(|(other, _)| is_in_scope(other)))
    };
    whole.report.diagnostics.retain(is_own_clash);
    if !whole.report.diagnostics.is_empty() {
        (whole.report.summary.errors, whole.report.summary.warnings) = (whole.report.diagnostics.len(), 0);
        return Ok(Some(whole));
    }
    let elsewhere = whole.rendering(|_| String::new()).files.into_iter().filter(|file| !rendering.covers(&file.input));
    rendering.moved_away = elsewhere.map(|file| (file.name, file.input)).collect();
    Ok(None)
}
