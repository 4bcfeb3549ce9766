//! Paths as a code host knows them: from the root of the repo, wherever muster runs.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::base::paths;
use crate::base::source::Location;
use crate::base::source::Source;
use crate::config;

/// Where CI systems say that the checkout is. One that was unpacked from an archive has no `.git`.
const CHECKOUT_VARIABLES: [&str; 2] = ["GITHUB_WORKSPACE", "CI_PROJECT_DIR"];

pub struct RepoPaths {
    root: Option<PathBuf>,
}

impl RepoPaths {
    pub fn new() -> Self {
        let root = fs::canonicalize(".").ok().map(|here| root_above(&here).unwrap_or(here));
        Self { root }
    }

    /// Free of symbolic links, since a diff shows the file and not the link. `None` for what is no file of a
    /// repo, such as standard input or a folder.
    pub fn file(&self, source: &Source) -> Option<String> {
        let real = fs::canonicalize(source.path()).ok().filter(|real| !real.is_dir())?;
        let own_root = self.root.clone().filter(|root| real.starts_with(root));
        let inside = real.strip_prefix(own_root.or_else(|| root_above(&real))?).ok()?;
        Some(inside.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
    }

    /// [`Self::file`], or else the name as it was given.
    pub fn name(&self, source: &Source) -> String {
        self.file(source).unwrap_or_else(|| source.name())
    }

    /// `name:line:column`.
    pub fn place(&self, location: &Location) -> String {
        let position = location.start().map(|at| format!(":{}:{}", at.line, at.column));
        self.name(&location.source) + &position.unwrap_or_default()
    }
}

fn root_above(path: &Path) -> Option<PathBuf> {
    let of_settings = || path.ancestors().nth(paths::levels_up_to(path, config::FILE_NAME)?).map(Path::to_owned);
    let mut checkouts = CHECKOUT_VARIABLES.iter().filter_map(|name| fs::canonicalize(env::var_os(name)?).ok());
    paths::repo_root(path)
        .map(Path::to_owned)
        .or_else(|| checkouts.find(|root| path.starts_with(root)))
        .or_else(of_settings)
}
