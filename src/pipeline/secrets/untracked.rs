//! Which files Git does not track. It is asked once, and only if a run has a file that it matters for.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::base::files::{absolute, repo_root};
use crate::input::tracked;

#[derive(Default)]
pub struct Untracked(OnceCell<Option<HashSet<PathBuf>>>);

impl Untracked {
    /// A file outside the repo is untracked too. With no repo at all, as under Argo CD, none is.
    pub fn has(&self, path: &Path) -> bool {
        let list = || {
            let here = absolute(Path::new("."));
            let root = repo_root(&here)?;
            Some(tracked::files(root)?.into_iter().map(|file| root.join(file.path)).collect())
        };
        let is_untracked = |tracked: &HashSet<PathBuf>| {
            !tracked.contains(&absolute(path)) && path.canonicalize().is_ok_and(|real| !tracked.contains(&real))
        };
        self.0.get_or_init(list).as_ref().is_some_and(is_untracked)
    }
}
