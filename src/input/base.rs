//! The repo as it was at a commit, in a scratch folder.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::TempDir;

use super::git::{Git, path_of};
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
    /// What a sparse checkout leaves out of the work tree, by absolute paths.
    pub(super) sparse: HashSet<PathBuf>,
    /// What differs between the commit and the index, by absolute paths.
    pub(super) staged: OnceLock<Option<HashSet<PathBuf>>>,
}

impl Base {
    /// Where the base has its version of a path. A path outside the repo is the same for both.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let own = self.in_copy(&absolute(path)).filter(|own| own.exists());
        if let Some(own) = &own
            && self.holds(own)
        {
            return own.clone();
        }
        let real = self.resolve(path);
        self.in_copy(&real).or(own).unwrap_or(real)
    }

    fn in_copy(&self, path: &Path) -> Option<PathBuf> {
        Some(self.files.join(path.strip_prefix(&self.work_tree).ok()?))
    }

    /// Whether a path leads to something in the copy, with no link taking it elsewhere.
    pub(super) fn holds(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| self.files.canonicalize().is_ok_and(|top| real.starts_with(top)))
    }

    /// Where the base has its version of what a link leads to, if that lies in the work tree and Git does not ignore it.
    pub(super) fn version_behind(&self, link: &Path) -> Option<PathBuf> {
        if !link.canonicalize().ok()?.starts_with(&self.work_tree) || self.holds(link) {
            return None;
        }
        let today = self.in_work_tree(link);
        (!self.lacks_ignored(&today)).then(|| self.locate(&today))
    }

    /// Where a path would lead if the base were checked out in the work tree. It is absolute, and may not exist.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        // As many as Linux follows, which ends a cycle.
        const MOST_LINKS: usize = 40;
        let (mut reached, mut rest) = (PathBuf::new(), std::env::current_dir().unwrap_or_default().join(path));
        let mut links = 0;
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { return reached };
            let next = without_dots(&reached.join(part));
            rest = match self.link_target(&next) {
                Some(target) if links < MOST_LINKS => {
                    links += 1;
                    target.join(parts.as_path())
                }
                _ => {
                    reached = next;
                    parts.as_path().into()
                }
            };
        }
    }

    /// A link of the work tree counts only if the base has nothing in its place, and the merge does not add it.
    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        match self.in_copy(path) {
            None => fs::read_link(path).ok(),
            Some(own) if own.symlink_metadata().is_ok() => {
                let target = fs::read_link(own).ok()?;
                Some(target.strip_prefix(&self.files).map_or_else(|_| target.clone(), |it| self.work_tree.join(it)))
            }
            Some(_) => fs::read_link(path).ok().filter(|_| !Self::is_tracked_today(path)),
        }
    }

    /// Where a path in the base's settings leads. It may be absolute or leave the copy, and the settings may lie outside.
    pub fn follow(&self, path: &Path) -> PathBuf {
        let stays_in_copy = without_dots(path).starts_with(&self.files) && (self.holds(path) || !path.exists());
        if stays_in_copy { path.into() } else { self.locate(&self.in_work_tree(path)) }
    }

    /// As `locate`, but a file that the base lacks only since Git ignores it serves both sides, as no merge adds it.
    pub fn locate_or_borrow(&self, path: &Path) -> PathBuf {
        let own = self.locate(path);
        if own.exists() {
            return own;
        }
        let real = self.resolve(path);
        if !real.exists() || !is_ignored(path) && !is_ignored(&real) {
            own
        } else if real.canonicalize().ok() == path.canonicalize().ok() {
            path.into()
        } else {
            relative_to(Path::new("."), &real).into()
        }
    }

    /// Whether the base lacks a file of the work tree only since Git ignores it.
    pub fn lacks_ignored(&self, path: &Path) -> bool {
        !self.locate(path).exists() && self.locate_or_borrow(path).exists()
    }

    /// Whether it lacks a link for that reason. It may still have its own version of the file that the link leads to.
    pub fn lacks_ignored_link(&self, path: &Path) -> bool {
        let own = self.files.join(relative_to(&self.work_tree, path));
        path.is_symlink() && !own.exists() && is_ignored(path)
    }

    /// Whether Git tracks a file of the work tree, or of one of its submodules.
    pub fn is_tracked_today(path: &Path) -> bool {
        let Some((folder, name)) = real_folder_and_name(path) else { return false };
        let only = format!(":(literal){}", folder.join(name).display());
        let names = Git::new(Path::new(".")).line(["ls-files", "--recurse-submodules", "--", only.as_str()]);
        names.is_ok_and(|names| !names.is_empty())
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

    /// Whether there is anything to merge: a commit, or a change that is not committed yet.
    pub fn differs_at_all(&self) -> bool {
        let git = Git::new(&self.work_tree);
        let status = ["--no-optional-locks", "status", "--porcelain", "-unormal", "--ignore-submodules=dirty"];
        git.line(["rev-parse", "HEAD"]).as_ref() != Ok(&self.commit) || git.line(status).as_deref() != Ok("")
    }

    /// Whether only one side has the file, or each has another text. For a submodule it is the commit that counts.
    pub fn differs_in(&self, path: &Path) -> bool {
        if !self.sparse.is_empty() && self.sparse.contains(&absolute(path)) {
            return self.differs_in_index(&absolute(path));
        }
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

    /// A file in a submodule is taken to differ if the submodule does.
    fn differs_in_index(&self, path: &Path) -> bool {
        let staged = self.staged.get_or_init(|| {
            let arguments = ["diff-index", "--cached", "--name-only", "-z", self.commit.as_str(), "--"];
            let listing = Git::new(&self.work_tree).start(arguments).output().ok()?;
            let names = listing.split(|&byte| byte == 0).filter(|name| !name.is_empty());
            Some(names.map(|name| self.work_tree.join(path_of(name))).collect())
        });
        staged.as_ref().is_none_or(|staged| path.ancestors().any(|own| staged.contains(own)))
    }

    /// Whether a file is of a kind that is often large, and that the copy may therefore lack.
    pub fn is_weights_or_data(path: &Path) -> bool {
        const WEIGHTS_AND_DATA: [&str; 12] =
            ["bin", "ckpt", "gif", "ipynb", "jpg", "mp4", "npy", "parquet", "pdf", "png", "pt", "safetensors"];
        path.extension().is_some_and(|ending| WEIGHTS_AND_DATA.iter().any(|known| ending == *known))
    }

    /// Gives the copy an empty folder in the place of one that the merge adds, so that a run can start there.
    pub fn make_folder(&self, path: &Path) {
        if path.ancestors().find(|own| own.exists()).is_some_and(|nearest| self.holds(nearest)) {
            // If this fails the run reports the folder as missing.
            let _ = fs::create_dir_all(path);
        }
    }

    /// Stands for paths that the base does not have.
    pub fn empty_folder(&self) -> PathBuf {
        self.files.join(".git")
    }
}

fn is_ignored(path: &Path) -> bool {
    let Some((folder, name)) = real_folder_and_name(path) else { return false };
    let confirms = |asked_in: &Path, file: &Path| {
        Git::new(asked_in).line([Path::new("check-ignore"), Path::new("--quiet"), Path::new("--"), file]).is_ok()
    };
    // Only a submodule can tell for its own files.
    confirms(Path::new("."), &folder.join(name)) || confirms(&folder, name) && !Base::is_tracked_today(path)
}

/// Git takes no path that has a link on the way to its last part.
fn real_folder_and_name(path: &Path) -> Option<(PathBuf, &Path)> {
    Some((Path::new(".").join(path).parent()?.canonicalize().ok()?, Path::new(path.file_name()?)))
}
