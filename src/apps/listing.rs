//! The files and folders of a repo, and the patterns that pick among them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;

use crate::input::{Files, tracked};

/// Sorted paths from the root, with `/` on every system. What Git ignores and does not track is left out.
pub struct FileListing {
    pub files: Vec<String>,
    /// Flux's `.sourceignore` files among them, the outermost first.
    pub ignore_files: Vec<String>,
}

impl FileListing {
    pub fn of(root: &Path, repo: Files) -> Self {
        // A commit has only tracked files, and a controller gets those whatever `.gitignore` says.
        let heeds_git = !matches!(repo, Files::Commit(_));
        let walked = walk(root, heeds_git, None, repo);
        let mut files: Vec<_> = walked.iter().map(|path| slashed(path.strip_prefix(root).unwrap_or(path))).collect();
        if heeds_git {
            files.sort();
            let all = tracked::files(root).into_iter().flatten().map(|file| slashed(&file.path));
            let missed: Vec<_> =
                all.filter(|file| files.binary_search(file).is_err() && root.join(file).is_file()).collect();
            files.extend(missed);
        }
        Self::new(files)
    }

    pub fn new(mut files: Vec<String>) -> Self {
        files.sort();
        files.dedup();
        let is_ignore_file = |file: &&String| file.rsplit('/').next() == Some(".sourceignore");
        let mut ignore_files: Vec<_> = files.iter().filter(is_ignore_file).cloned().collect();
        ignore_files.sort_by_key(String::len);
        Self { files, ignore_files }
    }

    /// The files that a pattern or its folders may match, going by how it starts.
    pub fn near(&self, pattern: &str) -> impl Iterator<Item = &str> {
        let start = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let later = &self.files[self.files.partition_point(|file| file.as_str() < start)..];
        later[..later.partition_point(|file| file.starts_with(start))].iter().map(String::as_str)
    }
}

/// The folders above a file. Git knows no folder without a file.
pub fn folders_of(file: &str) -> impl Iterator<Item = &str> {
    file.match_indices('/').map(|(at, _)| &file[..at])
}

/// In the order of Go's `filepath.Walk`, which does not follow a link to a folder.
pub fn files_under(folder: &Path, recurses: bool, repo: Files) -> Vec<PathBuf> {
    walk(folder, false, if recurses { None } else { Some(1) }, repo)
}

/// Drops the files below a folder that no commit will have, since Git ignores them and does not track them.
pub fn drop_ignored(files: &mut Vec<PathBuf>, folder: &Path, recurses: bool, repo: Files) {
    if matches!(repo, Files::Commit(_)) {
        return;
    }
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).git_ignore(true).parents(true).max_depth(if recurses { None } else { Some(1) });
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten();
    let mut kept: HashSet<PathBuf> =
        entries.map(ignore::DirEntry::into_path).chain(repo.only_in_memory(folder)).collect();
    // Most folders have nothing that is ignored, and then Git need not run.
    if files.iter().any(|file| !kept.contains(file))
        && let Some(known) = tracked::files(folder)
    {
        kept.extend(known.iter().map(|file| folder.join(&file.path)));
        files.retain(|file| kept.contains(file));
    }
}

fn walk(folder: &Path, heeds_git: bool, depth: Option<usize>, repo: Files) -> Vec<PathBuf> {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).git_ignore(heeds_git).max_depth(depth);
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten();
    let is_file =
        |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_file()) || entry.path().is_file();
    let unsaved =
        repo.only_in_memory(folder).into_iter().filter(|path| depth.is_none() || path.parent() == Some(folder));
    let mut files: Vec<_> = entries.filter(is_file).map(ignore::DirEntry::into_path).chain(unsaved).collect();
    files.sort();
    files
}

pub fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// Whether a `*` takes in a `/`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Star {
    CrossesFolders,
    StaysInFolder,
    /// Only `**` crosses.
    DoubleCrosses,
}

/// A pattern that is not valid matches nothing.
pub struct PathPattern(Option<GlobMatcher>);

impl PathPattern {
    pub fn new(written: &str, star: Star) -> Self {
        let mut pattern = written.to_owned();
        while star != Star::DoubleCrosses && pattern.contains("**") {
            pattern = pattern.replace("**", "*");
        }
        let glob =
            GlobBuilder::new(&pattern).literal_separator(star != Star::CrossesFolders).empty_alternates(true).build();
        Self(glob.ok().map(|glob| glob.compile_matcher()))
    }

    pub fn matches(&self, path: &str) -> bool {
        self.0.as_ref().is_some_and(|glob| glob.is_match(path))
    }
}
