//! The repo as it was at a commit, in a scratch folder.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::git::Git;
use crate::base::diagnostic::Failure;
use crate::base::paths::{absolute, relative_to, without_dots};
use crate::base::source::{Location, Source, read_text};

pub struct Base {
    pub reference: String,
    pub commit: String,
    /// Whether the commit is where HEAD left the reference, which leaves out what others have merged since.
    pub is_merge_base: bool,
    /// The name of the branch, without its remote, if the reference is one.
    pub branch: Option<String>,
    pub(super) work_tree: PathBuf,
    /// The folder of the copy, which lies in `scratch`.
    pub(super) files: PathBuf,
    pub(super) scratch: TempDir,
}

impl Base {
    /// Where the base has its version of a path. A path outside the repo is the same for both.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let in_copy = |path: &Path| {
            let inside = relative_to(&self.work_tree, path);
            if Path::new(&inside).starts_with("..") { None } else { Some(self.files.join(inside)) }
        };
        // A link may lead elsewhere at the base, so the work tree's links count only for a path that the base lacks.
        in_copy(path).filter(|own| own.exists()).unwrap_or_else(|| {
            let real = path.canonicalize().unwrap_or_else(|_| path.into());
            in_copy(&real).unwrap_or(real)
        })
    }

    /// Where a path in the base's settings leads. It may be absolute or leave the copy, and the settings may lie outside.
    pub fn follow(&self, path: &Path) -> PathBuf {
        if without_dots(path).starts_with(&self.files) { path.into() } else { self.locate(&self.in_work_tree(path)) }
    }

    /// Whether the base lacks a file of the work tree only since Git ignores it, so that no merge adds it.
    pub fn lacks_ignored(&self, path: &Path) -> bool {
        let is_ignored = |path: &Path| git_confirms(["check-ignore", "--quiet"], path);
        let Ok(real) = path.canonicalize() else { return false };
        !self.locate(path).exists() && (is_ignored(path) || is_ignored(&real))
    }

    /// Whether it lacks a link for that reason. It may still have its own version of the file that the link leads to.
    pub fn lacks_ignored_link(&self, path: &Path) -> bool {
        let own = self.files.join(relative_to(&self.work_tree, path));
        path.is_symlink() && !own.exists() && git_confirms(["check-ignore", "--quiet"], path)
    }

    /// What stands in for a file that the base's settings name, if the base lacks it only since Git ignores it.
    pub fn stand_in(&self, path: &Path) -> Option<PathBuf> {
        if path.exists() {
            return None;
        }
        let today = self.in_work_tree(path);
        if self.lacks_ignored(&today) {
            Some(today)
        } else {
            self.lacks_ignored_link(&today).then(|| self.locate(&today))
        }
    }

    /// Whether Git tracks a file of the work tree.
    pub fn is_tracked_today(path: &Path) -> bool {
        git_confirms(["ls-files", "--error-unmatch"], path)
    }

    /// Whether a folder outside the repo holds all of it, so that a walk would meet the work tree in place of the base.
    pub fn lies_below(&self, folder: &Path) -> bool {
        self.work_tree.starts_with(absolute(folder))
    }

    /// The work tree's path, from the working directory, for a file of the base.
    pub fn in_work_tree(&self, path: &Path) -> PathBuf {
        let Ok(inside) = path.strip_prefix(&self.files) else { return path.into() };
        relative_to(Path::new("."), &self.work_tree.join(inside)).into()
    }

    /// A failure of the run at the base as a user should read it, with the work tree's names for the files.
    pub fn explain(&self, Failure { message, help, location }: Failure) -> Failure {
        let [copy, top] = [self.files.clone(), self.in_work_tree(&self.files)].map(|folder| folder.join(""));
        let message = message.replace(&*copy.to_string_lossy(), &top.to_string_lossy());
        let renamed = |place: Location| {
            if !place.source.path().starts_with(&copy) {
                return place;
            }
            let source = Source::new(self.in_work_tree(place.source.path()), place.source.text().into());
            place.range().map_or_else(|| source.clone().into(), |range| source.location(range))
        };
        let location = location.map(renamed);
        let place = location.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        Failure { message: format!("at {}: {place}{message}", self.reference), help, location }
    }

    /// Whether only one side has the file, or each has another text. For a submodule it is the commit that counts.
    pub fn differs_in(&self, path: &Path) -> bool {
        let earlier = self.locate(path);
        let is_empty_folder = |path: &Path| fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        if is_empty_folder(path) || is_empty_folder(&earlier) {
            let only = format!(":(literal){}", path.display());
            let arguments =
                ["diff-index", "--name-only", "--ignore-submodules=dirty", self.commit.as_str(), "--", only.as_str()];
            return Git::new(Path::new(".")).line(arguments).is_ok_and(|names| !names.is_empty());
        }
        read_text(path).ok() != read_text(&earlier).ok()
    }

    /// Whether a file is of a kind that is often large, and that the copy may therefore lack.
    pub fn is_weights_or_data(path: &Path) -> bool {
        const WEIGHTS_AND_DATA: [&str; 12] =
            ["bin", "ckpt", "gif", "ipynb", "jpg", "mp4", "npy", "parquet", "pdf", "png", "pt", "safetensors"];
        path.extension().is_some_and(|ending| WEIGHTS_AND_DATA.iter().any(|known| ending == *known))
    }

    /// Stands for paths that the base does not have.
    pub fn empty_folder(&self) -> PathBuf {
        self.files.join(".git")
    }
}

/// Whether a command of Git's succeeds for a path of the work tree.
fn git_confirms([command, option]: [&str; 2], path: &Path) -> bool {
    Git::new(Path::new(".")).line([Path::new(command), Path::new(option), Path::new("--"), path]).is_ok()
}
