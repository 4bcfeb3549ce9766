//! Paths: their spellings, the way from one to another, and the root of the repo that holds one.

use std::path::{Component, Path, PathBuf};

/// Resolves `.` and `..` without looking at the disk.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            part => tidy.push(part),
        }
    }
    tidy
}

/// The way from the folder `root` to `path`, with `/` on every system. Empty for the folder itself.
pub fn relative_to(root: &Path, path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let [root, path] = [root, path].map(|path| without_dots(&here.join(path)));
    let shared = root.iter().zip(&path).take_while(|(left, right)| left == right).count();
    let steps = root
        .iter()
        .skip(shared)
        .map(|_| "..".into())
        .chain(path.iter().skip(shared).map(|part| part.to_string_lossy()));
    steps.collect::<Vec<_>>().join("/")
}

/// How many folders above `folder` the nearest one is that holds `name`.
pub fn levels_up_to(folder: &Path, name: &str) -> Option<usize> {
    folder.ancestors().position(|folder| folder.join(name).exists())
}

/// How many folders above `folder` the root of its Git repo is.
pub fn levels_to_repo_root(folder: &Path) -> Option<usize> {
    levels_up_to(folder, ".git")
}

/// The root of the Git repo that holds an absolute path.
pub fn repo_root(path: &Path) -> Option<&Path> {
    path.ancestors().nth(levels_to_repo_root(path)?)
}

/// `../..` for two levels.
pub fn up(levels: usize) -> PathBuf {
    std::iter::repeat_n("..", levels).collect()
}

/// The same for every spelling of a path that has no link in it.
pub fn absolute(path: &Path) -> PathBuf {
    without_dots(&std::path::absolute(Path::new(".").join(path)).unwrap_or_default())
}
