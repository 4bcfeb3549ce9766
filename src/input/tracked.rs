//! What only Git can say of a repo's files: which it tracks, which it ignores, and which it has not checked out.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::git::{Git, path_of};
use crate::base::paths::repo_root;

pub struct Tracked {
    /// It starts at the folder that was asked about.
    pub path: PathBuf,
    /// Whether a sparse checkout has left it out.
    pub is_sparse: bool,
}

/// The files that Git tracks under a folder. `None` if Git cannot tell, as in the copy that Argo CD sends.
pub fn files(folder: &Path) -> Option<Vec<Tracked>> {
    let git_folder = repo_root(folder)?.join(".git");
    if git_folder.is_dir() && !git_folder.join("HEAD").exists() {
        return None;
    }
    let listing = Git::new(folder).run(["ls-files", "-z", "-t", "--recurse-submodules"], b"").ok()?;
    let lines = listing.split(|&byte| byte == 0).filter_map(|line| line.split_at_checked(2));
    Some(lines.map(|(tag, path)| Tracked { path: path_of(path), is_sparse: tag == b"S " }).collect())
}

/// Whether the repo that holds a folder may be a sparse checkout, or have a submodule that is one.
pub fn may_be_sparse(folder: &Path) -> bool {
    let Some(root) = repo_root(folder) else { return false };
    // In a linked work tree and in a submodule, `.git` is a file that names Git's folder.
    let pointer = fs::read_to_string(root.join(".git")).unwrap_or_default();
    let git = root.join(pointer.trim_end().strip_prefix("gitdir: ").unwrap_or(".git"));
    // Version 2 of the index has no room for the mark of a file that is left out. A split index has two files.
    let mut header = [0; 8];
    let is_plain = fs::File::open(git.join("index")).and_then(|mut index| index.read_exact(&mut header)).is_ok()
        && header == *b"DIRC\0\0\0\x02";
    !is_plain || git.join("info/sparse-checkout").exists() || git.join("modules").exists()
}

/// The submodules of the repo in `folder` that are empty.
pub fn empty_submodules(folder: &Path) -> Vec<PathBuf> {
    let declarations = fs::read_to_string(folder.join(".gitmodules")).unwrap_or_default();
    let settings = declarations.lines().filter_map(|line| line.split_once('='));
    let paths =
        settings.filter(|(key, _)| key.trim() == "path").map(|(_, path)| folder.join(path.trim().trim_matches('"')));
    paths.filter(|path| fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())).collect()
}

/// The untracked files and folders that Git ignores, from the `root` of their repo.
pub fn ignored(root: &Path) -> Vec<PathBuf> {
    let arguments = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let listing = Git::new(root).run(arguments, b"").unwrap_or_default();
    listing.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(path_of).collect()
}
