//! The charts that a chart depends on.

use std::path::{Path, PathBuf};

use super::Package;
use crate::base::limits::CHART_NESTING;
use crate::base::paths::{absolute, without_dots};
use crate::base::source::{Location, Source};
use crate::input::helm::{CHART_FILE, values};
use crate::input::{BuildError, Files, RemoteSource, lies_in_repo_of, tracked};
use crate::yaml::Node;

const DEPENDENCY_FILES: [&str; 2] = [CHART_FILE, "requirements.yaml"];
const LOCK_FILES: [&str; 2] = ["Chart.lock", "requirements.lock"];

impl Package {
    /// Removes the untracked archives that Helm has made of charts in the repo. A sync builds those from their folders.
    fn remove_leftovers(&mut self, charts: &Path, folder: &Path, wanted: &[Node]) {
        let local = local_dependencies(wanted, folder);
        let is_leftover = |subchart: &&Path| {
            subchart.parent() == Some(charts)
                && subchart.extension().is_some_and(|ending| ending == "unpacked")
                && local.contains(&self.document(&subchart.join(CHART_FILE))["name"].str())
        };
        let subcharts = self.files.keys().filter(|path| path.ends_with(CHART_FILE)).filter_map(|path| path.parent());
        let mut leftovers: Vec<PathBuf> = subcharts.filter(is_leftover).map(Path::to_owned).collect();
        if leftovers.is_empty() {
            return;
        }
        let Some(in_git) = tracked::files(&absolute(&folder.join("charts"))) else { return };
        leftovers.retain(|subchart| !in_git.iter().any(|file| file.path.file_stem() == subchart.file_stem()));
        self.files.retain(|path, _| !leftovers.iter().any(|subchart| path.starts_with(subchart)));
    }

    /// Adds the dependencies that `charts/` lacks, as Argo CD and Flux do. Remote ones are only noted.
    pub(super) fn add_dependencies(
        &mut self,
        place: &Path,
        folder: &Path,
        files: Files,
        depth: usize,
    ) -> Result<(), BuildError> {
        let listed = |names: [&str; 2]| -> Vec<_> {
            names.iter().flat_map(|name| self.document(&place.join(name))["dependencies"].items().to_vec()).collect()
        };
        let (wanted, locked) = (listed(DEPENDENCY_FILES), listed(LOCK_FILES));
        let charts = place.join("charts");
        self.remove_leftovers(&charts, folder, &wanted);
        let is_manifest = |path: &&PathBuf| path.ends_with(CHART_FILE) && path.ancestors().nth(2) == Some(&charts);
        let present: Vec<_> =
            self.files.keys().filter(is_manifest).map(|path| self.document(path)["name"].clone()).collect();
        let mut added = Vec::new();
        for (at, dependency) in wanted.iter().enumerate() {
            let (name, repository) = (&dependency["name"], dependency["repository"].str());
            let Some(named_at) = Location::of(name.value_span()) else { continue };
            // Aliases may name several versions of one chart, which the lock lists in the same order.
            let turn = wanted[..=at].iter().filter(|it| it["name"] == *name).count();
            let pinned = locked.iter().filter(|it| it["name"] == *name).take(turn).last();
            let version = &pinned.unwrap_or(dependency)["version"];
            if present.contains(name) || repository.is_empty() || added.contains(&(name, repository, version)) {
                continue;
            }
            added.push((name, repository, version));
            let place = charts.join(format!("dependency-{at}"));
            if let Some(path) = repository.strip_prefix("file://") {
                let inner = Path::new(".").join(without_dots(&folder.join(path)));
                if depth >= CHART_NESTING || !inner.join(CHART_FILE).is_file() || !lies_in_repo_of(&inner, folder) {
                    let cause = format!("the repo has no chart at `{path}`, or that chart depends on this one");
                    return Err(BuildError::certain(named_at, cause, "correct `repository`"));
                }
                self.add_folder(&place, &inner, files, depth + 1)?;
                let (asked, found) =
                    (dependency["version"].str(), self.document(&place.join(CHART_FILE))["version"].str());
                if is_exact(asked) && is_exact(found) && asked != found {
                    let cause = format!("this asks for version {asked}, and the chart at `{path}` has {found}");
                    return Err(BuildError::certain(named_at, cause, "correct `version`, and update Chart.lock"));
                }
            } else {
                let version = version.scalar_text().unwrap_or_default().into();
                let remote = RemoteSource::Chart { repository: repository.into(), name: name.str().into(), version };
                self.lacking.push((place, remote, named_at));
            }
        }
        Ok(())
    }
}

/// The names of those `dependencies` of the chart in `folder` that are charts of the same repo.
pub fn local_dependencies<'a>(dependencies: &'a [Node], folder: &Path) -> Vec<&'a str> {
    let is_local = |dependency: &&Node| {
        let inner = dependency["repository"].str().strip_prefix("file://").map(|path| folder.join(path));
        inner.is_some_and(|inner| inner.join(CHART_FILE).is_file() && lies_in_repo_of(&inner, folder))
    };
    dependencies.iter().filter(is_local).map(|dependency| dependency["name"].str()).collect()
}

/// The dependencies that the chart in `folder` asks for, and those in its lock.
pub fn listed_dependencies(folder: &Path) -> [Vec<Node>; 2] {
    [DEPENDENCY_FILES, LOCK_FILES].map(|names| {
        let sources = names.iter().filter_map(|name| Source::read(&folder.join(name)).ok());
        sources.flat_map(|source| values::parse(&source)["dependencies"].items().to_vec()).collect()
    })
}

/// The folders that the chart in `folder` names as dependencies, whether or not they exist.
pub fn dependency_folders(folder: &Path) -> Vec<PathBuf> {
    let [wanted, _] = listed_dependencies(folder);
    let paths = wanted.iter().filter_map(|dependency| dependency["repository"].str().strip_prefix("file://"));
    paths.map(|path| without_dots(&folder.join(path))).collect()
}

/// Whether a version is three plain numbers, and so no range.
fn is_exact(version: &str) -> bool {
    version.split('.').map(|part| part.parse::<u64>().is_ok()).eq([true; 3])
}
