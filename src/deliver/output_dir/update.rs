//! Changing an output folder so that whatever stops the change, it is the old one, the new one, or does not build.

use std::fs;
use std::path::Path;

use tempfile::TempPath;

use super::{FileChange, FolderChange, INDEX, Rendering, children, compare, index};
use crate::base::diagnostic::Failure;
use crate::base::files::{self, STAGED_PREFIX, write_failure};

/// Returns what it changed.
pub fn write(folder: &Path, rendering: &Rendering) -> Result<Vec<FileChange<()>>, Failure> {
    fs::create_dir_all(folder).map_err(|error| write_failure(folder, &error))?;
    let _guard = files::exclusive(folder);
    for leftover in children(folder, fs::FileType::is_file)?.iter().filter(|name| name.starts_with(STAGED_PREFIX)) {
        let _ = fs::remove_file(folder.join(leftover));
    }

    // Every byte is on disk before the first file moves, so a full disk changes nothing.
    let FolderChange { mut differences, inputs } =
        compare(folder, rendering, &|name, _, new| stage(folder, name, new))?;
    let new_index = differences.pop_if(|difference| difference.name == INDEX);
    let changed = differences.iter().chain(&new_index).map(FileChange::outline).collect();
    let mut steps = Vec::new();
    if differences.is_empty() {
        steps.extend(new_index);
    } else {
        let index_step = |existed, staged| FileChange { name: INDEX.into(), existed, wanted: Some(staged) };
        let (had_index, staged_index) = match new_index {
            Some(FileChange { existed, wanted: Some(staged), .. }) => (existed, staged),
            _ => (true, set_aside(folder, INDEX)?),
        };
        steps.push(index_step(had_index, stage(folder, INDEX, &index::text(&inputs, true))?));
        steps.append(&mut differences);
        steps.push(index_step(true, staged_index));
    }
    apply_all_or_none(folder, steps)?;
    Ok(changed)
}

impl<T> FileChange<T> {
    fn outline(&self) -> FileChange<()> {
        FileChange { name: self.name.clone(), existed: self.existed, wanted: self.wanted.as_ref().map(drop) }
    }
}

/// If a step fails, as it does in a read-only subfolder, the steps before it are taken back.
fn apply_all_or_none(folder: &Path, steps: Vec<FileChange<TempPath>>) -> Result<(), Failure> {
    let mut undo = Vec::new();
    let outcome = steps.into_iter().try_for_each(|step| {
        let old = step.existed.then(|| set_aside(folder, &step.name)).transpose()?;
        let reverse = FileChange { name: step.name.clone(), existed: step.wanted.is_some(), wanted: old };
        apply(folder, step).map(|()| undo.push(reverse))
    });
    if outcome.is_err() {
        // The kustomization is restored last, so the folder still does not build if this fails too.
        let _ = undo.into_iter().rev().try_for_each(|step| apply(folder, step));
    }
    outcome
}

fn stage(folder: &Path, name: &str, content: &str) -> Result<TempPath, Failure> {
    let staged = files::stage(folder, content.as_bytes())
        .and_then(|file| file.as_file().sync_data().map(|()| file.into_temp_path()));
    staged.map_err(|error| write_failure(&folder.join(name), &error))
}

/// A second link to the file, so that it comes back with its inode and time. Where links fail, a copy.
fn set_aside(folder: &Path, name: &str) -> Result<TempPath, Failure> {
    let link = |path: &Path| fs::hard_link(folder.join(name), path);
    match tempfile::Builder::new().prefix(STAGED_PREFIX).make_in(folder, link) {
        Ok(linked) => Ok(linked.into_temp_path()),
        Err(_) => stage(folder, name, &super::read_own(folder, name)?.unwrap_or_default()),
    }
}

fn apply(folder: &Path, step: FileChange<TempPath>) -> Result<(), Failure> {
    let path = folder.join(&step.name);
    let parent = path.parent().unwrap_or(folder);
    let result = match step.wanted {
        Some(staged) => fs::create_dir_all(parent).and_then(|()| staged.persist(&path).map_err(|failed| failed.error)),
        None => fs::remove_file(&path),
    };
    if parent != folder {
        // Fails, as it should, unless the namespace is now empty.
        let _ = fs::remove_dir(parent);
    }
    result.map_err(|error| write_failure(&path, &error))
}
