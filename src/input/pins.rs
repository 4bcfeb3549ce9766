//! The tags and commits of this repo that apps are pinned to.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::commit::{Commit, EntryKind, GitRepo, TreeEntry};
use super::copy::{FileStore, RepoCopy};
use super::git::Git;
use super::program::private_folder;
use crate::base::memo::Memo;

#[derive(Default)]
pub struct Pins {
    repo: OnceLock<Option<GitRepo>>,
    copies: Memo<String, Option<Arc<RepoCopy>>>,
}

/// A commit, and after it those of its submodules. A submodule that Git lacks stays an empty folder.
struct PinnedCommits {
    commits: Vec<Commit>,
    /// For each entry of the store, the position of its commit and its position there.
    places: Vec<(usize, usize)>,
}

impl Pins {
    /// It is `None` if Git has no such tag or commit, as in a shallow clone.
    pub fn get(&self, revision: &str) -> Option<Arc<RepoCopy>> {
        self.copies.get(revision.into(), || self.open(revision).map(Arc::new))
    }

    fn open(&self, revision: &str) -> Option<RepoCopy> {
        let repo = self.repo.get_or_init(|| GitRepo::here().ok()).clone()?;
        let is_commit = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
        let name = format!("{}{revision}^{{commit}}", if is_commit { "" } else { "refs/tags/" });
        let id =
            Git::new(&repo.work_tree).line(["rev-parse", "--verify", "--quiet", "--end-of-options", &name]).ok()?;
        let scratch = private_folder().ok()?;
        let commit = Commit::open(repo, &id, scratch.path()).ok()?;
        RepoCopy::new(Arc::new(PinnedCommits::new(commit)), scratch).ok()
    }
}

impl PinnedCommits {
    fn new(top: Commit) -> Self {
        let (mut commits, mut places, mut next) = (vec![top], Vec::new(), 0);
        while let Some(commit) = commits.get(next) {
            let entries = commit.entries.iter().enumerate().filter(|(_, entry)| entry.kind != EntryKind::Folder);
            places.extend(entries.map(|(at, _)| (next, at)));
            let submodules: Vec<_> = commit.submodules().collect();
            commits.extend(submodules);
            next += 1;
        }
        Self { commits, places }
    }
}

impl FileStore for PinnedCommits {
    fn entries(&self) -> Vec<(PathBuf, EntryKind)> {
        let entry = |&(of_commit, at): &(usize, usize)| {
            let Commit { repo, entries, .. } = &self.commits[of_commit];
            (repo.prefix.join(&entries[at].path), entries[at].kind)
        };
        self.places.iter().map(entry).collect()
    }

    fn write(&self, positions: &[usize], root: &Path) -> Result<(), String> {
        let mut by_commit = vec![Vec::<&TreeEntry>::new(); self.commits.len()];
        for (of_commit, at) in positions.iter().map(|&position| self.places[position]) {
            by_commit[of_commit].push(&self.commits[of_commit].entries[at]);
        }
        self.commits.iter().zip(by_commit).try_for_each(|(commit, entries)| commit.write(&entries, root))
    }
}
