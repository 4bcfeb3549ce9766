//! The part of a repo that a run is about, and the apps that bear on it.

use std::path::{Path, PathBuf};

use crate::apps::App;
use crate::base::paths::absolute;
use crate::input::Files;

pub struct Region<'a> {
    /// They are absolute. There is none if the region is the whole repo.
    paths: Vec<PathBuf>,
    files: Files<'a>,
}

impl<'a> Region<'a> {
    /// `paths` are in the work tree, and `root` is the top folder of `files`.
    pub fn new(paths: &[PathBuf], root: &Path, files: Files<'a>) -> Self {
        let paths: Vec<_> = paths.iter().map(|path| absolute(path)).collect();
        let is_whole = paths.contains(&absolute(&files.name(root)));
        Self { paths: if is_whole { Vec::new() } else { paths }, files }
    }

    /// Whether the app is defined here, or may apply a file that lies here.
    pub fn is_touched_by(&self, app: &App) -> bool {
        // Nobody knows what an app would have read that cannot be read itself.
        let may_reach_down = app.scans_subfolders || app.reads.is_empty() && app.has_errors();
        app.defined_in.iter().any(|file| self.holds(file))
            || app.reads.iter().any(|text| self.holds(text.path()))
            || app.folders.iter().any(|folder| self.holds_folder(folder) || may_reach_down && self.lies_in(folder))
            || app.plugins.iter().any(|source| self.holds_folder(&source.folder) || self.lies_in(&source.folder))
    }

    /// `folder` is on the disk, where a Git base has a copy of its own.
    pub fn holds_folder(&self, folder: &Path) -> bool {
        self.holds(&self.files.name(folder))
    }

    fn holds(&self, name: &Path) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|own| absolute(name).starts_with(own))
    }

    fn lies_in(&self, folder: &Path) -> bool {
        let folder = absolute(&self.files.name(folder));
        self.paths.iter().any(|own| own.starts_with(&folder))
    }
}
