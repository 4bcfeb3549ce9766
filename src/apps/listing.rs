//! The files and folders of a repo, and the patterns that pick among them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;

/// Sorted paths from the root, with `/` on every system. What Git ignores is left out, as a controller never gets it.
pub struct Listing {
    pub files: Vec<String>,
}

impl Listing {
    pub fn of(root: &Path) -> Self {
        let mut files: Vec<_> =
            walk(root, true, None).iter().map(|path| slashed(path.strip_prefix(root).unwrap_or(path))).collect();
        files.sort();
        Self { files }
    }

    /// Git has no empty folder.
    pub fn folders(&self) -> BTreeSet<&str> {
        self.files.iter().flat_map(|file| file.match_indices('/').map(|(at, _)| &file[..at])).collect()
    }
}

/// In the order of Go's `filepath.Walk`, which does not follow a link to a folder.
pub fn files_under(folder: &Path, recurses: bool) -> Vec<PathBuf> {
    walk(folder, false, if recurses { None } else { Some(1) })
}

fn walk(folder: &Path, heeds_git: bool, depth: Option<usize>) -> Vec<PathBuf> {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).git_ignore(heeds_git).max_depth(depth).sort_by_file_name(Ord::cmp);
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten();
    entries
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()) || entry.path().is_file())
        .map(ignore::DirEntry::into_path)
        .collect()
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
pub struct Pattern(Option<GlobMatcher>);

impl Pattern {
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
