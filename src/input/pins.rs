//! Tags and commits of this repo that an app is pinned to, each copied to a scratch folder once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::git::{Git, path_of};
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
    write_commit(&root, &commit, &scratch.path().join("files"), &scratch.path().join("index"))?;
    // This marks the root, beyond which no build may read.
    std::fs::create_dir_all(scratch.path().join("files/.git")).ok()?;
    Some(scratch)
}

/// Writes a commit of the repo that is checked out at `root` into `folder`, with its submodules.
fn write_commit(root: &Path, commit: &str, folder: &Path, index: &Path) -> Option<()> {
    let git = Git::new(root).with("GIT_INDEX_FILE", index);
    git.run(["read-tree", commit], b"").ok()?;
    git.run(["checkout-index", "--all", &format!("--prefix={}/", folder.display())], b"").ok()?;
    if !folder.join(".gitmodules").exists() {
        return Some(());
    }
    let listing = git.run(["ls-tree", "-r", "-z", commit], b"").ok()?;
    for line in listing.split(|&byte| byte == 0).filter_map(|line| line.strip_prefix(b"160000 commit ")) {
        let tab = line.iter().position(|&byte| byte == b'\t')?;
        let (id, path) = (String::from_utf8_lossy(&line[..tab]), path_of(&line[tab + 1..]));
        // One that cannot be copied stays an empty folder, and an app that reads it does not build.
        if root.join(&path).join(".git").exists() {
            let _ = write_commit(&root.join(&path), &id, &folder.join(&path), index);
        }
    }
    Some(())
}
