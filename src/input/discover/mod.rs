//! Finding everything that is under the paths of a run.

mod entry;
mod walk;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::WalkBuilder;

pub use self::entry::{Absence, Class, PathEntry};
use self::walk::Walk;
use super::selection::has_manifest_extension;
use super::{Files, Filter, STDIN, Selection, display_path, helm, kustomize};
use crate::base::diagnostic::Failure;
use crate::base::source::io_cause;
use crate::config::Settings;

/// The entries are sorted by path, and each file is among them once.
pub fn discover(selection: &Selection, settings: &Settings, files: Files) -> Result<Vec<PathEntry>, Failure> {
    let roots = selection.roots(settings);
    let filter = Arc::new(Filter::new(selection, settings)?);
    let (mut entries, mut may_repeat) = (Vec::new(), roots.len() > 1);
    for root in &roots {
        let mut add_named = |path: PathBuf, class| entries.push(PathEntry { path, is_named: true, class });
        if root == Path::new(STDIN) || !root.exists() && files.is_file(root) {
            add_named(root.clone(), Class::Manifest);
            continue;
        }
        let real = fs::canonicalize(root).or_else(|_| fs::metadata(root).map(|_| root.clone()));
        let real = real.map_err(|error| missing_root(root, &error, selection.named.is_empty()))?;
        match (real.is_dir(), filter.is_never_input(&real), helm::chart_of(root)) {
            // Reading nothing there would render nothing, and prune every job.
            (true, true, _) => {
                let message = format!("cannot read jobs from {}: it is in the output folder", root.display());
                return Err(Failure::new(message, "keep the jobs and the output in folders of their own"));
            }
            (false, true, _) => add_named(display_path(root), Class::NeverInput),
            (_, _, Some(chart)) => add_named(display_path(&chart), Class::Chart),
            (true, ..) => may_repeat |= Walk { root, real_root: &real, filter: &filter, files }.run(&mut entries),
            _ if kustomize::is_kustomization(root) => add_named(display_path(root), Class::Kustomization),
            _ => add_named(display_path(root), Class::Manifest),
        }
    }
    entries.sort_by(|left, right| left.path.cmp(&right.path).then(right.is_named.cmp(&left.is_named)));
    if may_repeat {
        // Of several paths to one file, one that reads it as a manifest wins.
        entries.sort_by_key(|entry| !matches!(entry.class, Class::Manifest));
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(fs::canonicalize(&entry.path).unwrap_or_else(|_| entry.path.clone())));
        entries.sort_by(|left, right| left.path.cmp(&right.path));
    }
    Ok(entries)
}

/// A file, or the manifests in a folder, whatever the settings say and even inside a chart.
pub fn manifests_in(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    fs::metadata(path).map_err(|error| missing_root(path, &error, false))?;
    let mut walk = WalkBuilder::new(path);
    let entries = walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp).build().flatten();
    let is_manifest = |file: &PathBuf| file.is_file() && (file == path || has_manifest_extension(file));
    Ok(entries.map(ignore::DirEntry::into_path).filter(is_manifest).collect())
}

/// Git keeps no empty folder, so a configured one vanishes with its last job. A typo must not pass for that.
fn missing_root(root: &Path, error: &std::io::Error, is_configured: bool) -> Failure {
    let help = if is_configured {
        "correct `paths` in muster.toml, or keep the empty folder in Git with a `.gitkeep`"
    } else {
        "check the path"
    };
    Failure::new(format!("cannot read {}: {}", root.display(), io_cause(error)), help)
}
