//! Which files are not in Git. Git is asked at most twice, and only if a run has a file that it matters for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::base::paths::{absolute, repo_root};
use crate::input::tracked;

#[derive(Default)]
pub struct Untracked {
    /// The root of the repo and the files that it tracks. With no repo at all, as under Argo CD, no file is untracked.
    repo: OnceLock<Option<(PathBuf, HashSet<PathBuf>)>>,
    ignored: OnceLock<HashSet<PathBuf>>,
}

impl Untracked {
    fn repo(&self) -> Option<&(PathBuf, HashSet<PathBuf>)> {
        let list = || {
            let root = repo_root(&absolute(Path::new(".")))?.to_owned();
            let files = tracked::files(&root)?.into_iter().map(|file| root.join(file.path)).collect();
            Some((root, files))
        };
        self.repo.get_or_init(list).as_ref()
    }

    /// A file outside the repo is untracked too.
    pub fn has(&self, path: &Path) -> bool {
        self.repo().is_some_and(|(_, tracked)| {
            !tracked.contains(&absolute(path)) && path.canonicalize().is_ok_and(|real| !tracked.contains(&real))
        })
    }

    /// Whether the file is kept out of Git on purpose, and is not merely new.
    pub fn is_ignored(&self, path: &Path) -> bool {
        let Some((root, _)) = self.repo() else { return false };
        let list = || tracked::ignored(root).into_iter().map(|path| root.join(path)).collect();
        self.has(path) && absolute(path).ancestors().any(|part| self.ignored.get_or_init(list).contains(part))
    }

    pub fn is_outside_repo(&self, path: &Path) -> bool {
        self.repo().is_some_and(|(root, _)| !absolute(path).starts_with(root)) && self.has(path)
    }
}
