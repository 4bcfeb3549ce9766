//! Edits to a chart that were merged under its old version. Flux holds them back until it packages the chart again.
//! Both sides have them, so no comparison shows what a merge does to a release that still lacks them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::disposal::Disposal;
use super::transition::Transition;
use crate::base::paths::absolute;
use crate::input::helm::CHART_FILE;
use crate::input::{Base, ChartHistory};

/// Each caveat comes with the file by which the merge applies such edits, or gives new values to a chart without them.
/// `lists_jobs` is whether the plan shows a change to any job.
pub fn caveats(base: &Base, transitions: &[Transition], lists_jobs: bool) -> Vec<(PathBuf, String)> {
    let (mut caveats, mut histories) = (Vec::new(), BTreeMap::new());
    for transition in transitions.iter().filter(|transition| !transition.is_move()) {
        let Some((target, old)) = transition.sides[0].and_then(|it| Some((it, it.app.as_deref()?))) else { continue };
        let Some((files, folder)) = old.packaged_files().zip(old.folders.first()) else { continue };
        let new = transition.successor.and_then(|it| it.app.as_deref());
        let upgraded_by = match new {
            Some(new) if new.obstacle(old, base.branch.as_deref()).is_some() => continue,
            Some(new) if new.keeps_package_of(old) => match new.cause_of_upgrade(old) {
                None => continue,
                file => file,
            },
            _ => None,
        };
        let is_archive = folder.is_file();
        if !folder.exists() || matches!(transition.disposal, Disposal::Nothing | Disposal::LeftBehind) {
            continue;
        }
        let folder = base.in_work_tree(folder);
        let mut parts = if is_archive { vec![folder.clone()] } else { parts(&folder, &files.own, files.has_data) };
        // Most edits to these are about other folders.
        if files.is_partial {
            parts.extend(ignore_files_above(&parts));
        }
        parts.extend_from_slice(&files.values);
        let history = histories.entry((folder.clone(), parts.clone()));
        let name = target.listed_name();
        let caveat = match history.or_insert_with(|| ChartHistory::of(&folder, &parts, base)) {
            ChartHistory::Unedited => continue,
            // Most merges edit values, and a shallow clone would cast this doubt on each of them.
            ChartHistory::Unknown if upgraded_by.is_some() && lists_jobs => continue,
            ChartHistory::EditedSince(commit) => {
                let shows = if upgraded_by.is_some() {
                    "judges the new values with that chart"
                } else {
                    "also shows what those do"
                };
                format!(
                    "{name} may still run its chart as of {commit}, since later edits kept the version. \
                     `--base {commit}` {shows}."
                )
            }
            ChartHistory::Unknown => format!(
                "{name} may still run an older chart, if edits were merged under the same version. \
                 A clone with the full history can tell."
            ),
        };
        let manifest = if is_archive { folder.clone() } else { folder.join(CHART_FILE) };
        let definition = || new.unwrap_or(old).defined_in.first().map(PathBuf::as_path);
        let cause = upgraded_by.or_else(|| if base.differs_in(&manifest) { None } else { definition() });
        caveats.push((cause.unwrap_or(&manifest).into(), caveat));
    }
    caveats
}

/// The files and folders that shape what the chart in `folder` renders. Whole folders count, since an edit may have
/// removed a file from one.
fn parts(folder: &Path, files: &[PathBuf], has_data: bool) -> Vec<PathBuf> {
    const READ_BY_HELM: &str = "Chart.yaml Chart.lock requirements.yaml requirements.lock values.yaml \
        values.schema.json .helmignore .sourceignore templates charts crds";
    let inside: Vec<PathBuf> =
        if has_data { vec![folder.into()] } else { READ_BY_HELM.split(' ').map(|name| folder.join(name)).collect() };
    let all = files.iter().map(|file| if file.ends_with(CHART_FILE) { file.with_file_name("") } else { file.into() });
    let own = absolute(folder);
    // A dependency may also lie in a folder of the chart that is not `charts`.
    let others = all.zip(files).filter(move |(part, file)| {
        if file.ends_with(CHART_FILE) { absolute(part) != own } else { !absolute(part).starts_with(&own) }
    });
    inside.into_iter().chain(others.map(|(part, _)| part)).collect()
}

/// Flux heeds a `.sourceignore` in every folder on the way to a part.
fn ignore_files_above(parts: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for part in parts {
        files.extend(absolute(part).ancestors().skip(1).map(|folder| folder.join(".sourceignore")));
    }
    files
}
