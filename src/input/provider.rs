//! The one way in which the pipeline reads a repo, so that a commit is just another input.

use std::collections::HashMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::Base;
use crate::base::paths::{absolute, relative_to, without_dots};
use crate::base::source::{ReadError, Source, read_text, read_text_from};

/// The path that stands for standard input.
pub const STDIN: &str = "-";

/// A path as reports show it: without `./`.
pub fn display_path(path: &Path) -> PathBuf {
    if path == Path::new(STDIN) {
        return "<stdin>".into();
    }
    let tidy: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    if tidy.as_os_str().is_empty() { ".".into() } else { tidy }
}

/// Which version of the repo is read.
#[derive(Clone, Copy)]
pub enum Files<'a> {
    WorkTree,
    Commit(&'a Base),
    /// The work tree, with these texts in place of the files that reports call by these names.
    Fixed(&'a HashMap<PathBuf, String>),
}

impl<'a> Files<'a> {
    /// What reports call the file at `path`. A commit's files go by their names in the work tree.
    pub fn name(self, path: &Path) -> PathBuf {
        match self {
            Self::WorkTree | Self::Fixed(_) => display_path(path),
            Self::Commit(base) => display_path(&base.in_work_tree(&without_dots(path))),
        }
    }

    pub fn read(self, path: &Path) -> Result<Arc<Source>, ReadError> {
        Ok(Source::new(self.name(path), self.text(path)?))
    }

    /// For a file that no finding will point into.
    pub fn text(self, path: &Path) -> Result<String, ReadError> {
        match self.unsaved(path) {
            Some(text) => Ok(text.into()),
            None if path == Path::new(STDIN) => read_text_from(io::stdin().lock(), 0),
            None => read_text(path),
        }
    }

    pub fn is_file(self, path: &Path) -> bool {
        self.unsaved(path).is_some() || path.is_file()
    }

    /// The files below a folder that a walk of the disk does not meet, since they have never been saved.
    pub fn only_in_memory(self, folder: &Path) -> Vec<PathBuf> {
        let Self::Fixed(texts) = self else { return Vec::new() };
        let top = absolute(folder);
        let inside = |name: &PathBuf| Some(folder.join(absolute(name).strip_prefix(&top).ok()?));
        texts.keys().filter(|name| !name.exists()).filter_map(inside).collect()
    }

    fn unsaved(self, path: &Path) -> Option<&'a str> {
        let Self::Fixed(texts) = self else { return None };
        let respelled = || texts.get(Path::new(&relative_to(Path::new("."), path)));
        texts.get(&self.name(path)).or_else(respelled).map(String::as_str)
    }
}
