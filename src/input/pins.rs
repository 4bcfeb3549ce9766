//! Tags and commits of this repo that an app is pinned to, each copied to a scratch folder once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::git::Git;
use super::memo::Memo;
use super::program::private_folder;

#[derive(Default)]
pub struct Pins(Memo<String, Option<Arc<TempDir>>>);

impl Pins {
    /// The folder of the copy. It is `None` if Git has no such tag or commit, as in a shallow clone.
    pub fn get(&self, revision: &str) -> Option<PathBuf> {
        self.0.get(revision.into(), || copy(revision).map(Arc::new)).map(|scratch| scratch.path().join("files"))
    }
}

fn copy(revision: &str) -> Option<TempDir> {
    let root = PathBuf::from(Git::new(Path::new(".")).line(["rev-parse", "--show-toplevel"]).ok()?);
    let is_commit = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    let name = format!("{}{revision}^{{commit}}", if is_commit { "" } else { "refs/tags/" });
    let commit = Git::new(&root).line(["rev-parse", "--verify", "--quiet", "--end-of-options", &name]).ok()?;
    let scratch = private_folder().ok()?;
    let git = Git::new(&root).with("GIT_INDEX_FILE", scratch.path().join("index"));
    git.run(["read-tree", &commit], b"").ok()?;
    git.run(["checkout-index", "--all", &format!("--prefix={}/files/", scratch.path().display())], b"").ok()?;
    // This marks the root, beyond which no build may read.
    std::fs::create_dir_all(scratch.path().join("files/.git")).ok()?;
    Some(scratch)
}
