//! The files of one commit, and writing some of them into a folder. The work tree and the index stay as they are.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::{Git, LfsPointer, path_of};
use crate::base::paths::without_dots;
use crate::base::source::io_cause;

/// Where Git keeps a repo, or one of its submodules.
#[derive(Clone)]
pub struct GitRepo {
    /// The top of the work tree. For a submodule it is that of the outermost repo.
    pub work_tree: PathBuf,
    /// The path of a submodule from there.
    pub prefix: PathBuf,
    git_folder: PathBuf,
}

pub struct Commit {
    pub repo: GitRepo,
    pub entries: Vec<TreeEntry>,
    id: String,
    /// It has an index of its own, which holds the commit.
    git: Git,
    /// The folder of that index.
    scratch: PathBuf,
    is_partial_clone: bool,
}

/// One line of `git ls-tree`.
pub struct TreeEntry {
    pub kind: EntryKind,
    /// It starts at the top of the commit.
    pub path: PathBuf,
    id: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Link,
    Folder,
    Submodule,
}

impl GitRepo {
    /// The repo that holds the working directory.
    pub fn here() -> Result<Self, String> {
        let places = Git::new(Path::new(".")).line(["rev-parse", "--show-toplevel", "--absolute-git-dir"])?;
        let (work_tree, git_folder) = places.split_once('\n').unwrap_or_default();
        Ok(Self { work_tree: work_tree.into(), prefix: PathBuf::new(), git_folder: git_folder.into() })
    }

    /// Where one of its links leads: from the top of the work tree if that lies inside it, and else as an absolute path.
    fn follow(&self, link: &Path, target: &Path) -> PathBuf {
        let path = without_dots(&self.work_tree.join(&self.prefix).join(link).with_file_name(target));
        // Only the way into the work tree is resolved, since a commit may have other links beyond it.
        let through = |way: &Path| {
            Some(
                way.canonicalize()
                    .ok()?
                    .strip_prefix(&self.work_tree)
                    .ok()?
                    .iter()
                    .chain(path.strip_prefix(way).ok()?)
                    .collect(),
            )
        };
        path.ancestors().filter_map(through).last().unwrap_or(path)
    }
}

impl Commit {
    /// It keeps a file in `scratch`, which must outlive it.
    pub fn open(repo: GitRepo, id: &str, scratch: &Path) -> Result<Self, String> {
        let git = Git::new(&repo.work_tree).with("GIT_DIR", &repo.git_folder).with("GIT_WORK_TREE", &repo.work_tree);
        let git = git.with("GIT_INDEX_FILE", scratch.join(format!("index-{id}")));
        // The work tree's `.gitattributes` may name other filters. Git before 2.41 takes those all the same.
        let git = git.with("GIT_ATTR_SOURCE", id);
        let listing = git.start(["ls-tree", "-r", "-t", "-z", id]);
        let indexing = git.start(["read-tree", id]);
        let promisors = git.start(["config", "--get-regexp", r"^remote\..*\.promisor$"]);
        let (listing, indexing, promisors) = (listing.output(), indexing.output(), promisors.output());
        let entries = listing?.split(|&byte| byte == 0).filter_map(TreeEntry::parse).collect();
        indexing?;
        Ok(Self { repo, entries, id: id.into(), git, scratch: scratch.into(), is_partial_clone: promisors.is_ok() })
    }

    /// The commits of its submodules, as far as Git has them.
    pub fn submodules(&self) -> impl Iterator<Item = Self> {
        let GitRepo { work_tree, prefix, git_folder } = &self.repo;
        let open = move |TreeEntry { id, path, .. }: &TreeEntry| {
            let prefix = prefix.join(path);
            let homes = [git_folder.join("modules").join(path), work_tree.join(&prefix).join(".git")];
            homes.into_iter().filter(|home| home.exists()).find_map(|git_folder| {
                let repo = GitRepo { work_tree: work_tree.clone(), prefix: prefix.clone(), git_folder };
                Self::open(repo, id, &self.scratch).ok()
            })
        };
        self.entries.iter().filter(|entry| entry.kind == EntryKind::Submodule).filter_map(open)
    }

    /// Where its links lead, from its top.
    pub fn link_targets(&self) -> Result<HashSet<PathBuf>, String> {
        let links: Vec<_> = self.entries.iter().filter(|entry| entry.kind == EntryKind::Link).collect();
        if links.is_empty() {
            return Ok(HashSet::new());
        }
        let answer = self.git.run(["cat-file", "--batch="], ids(&links).as_bytes())?;
        // Each has an empty heading, and then its target on one line.
        let targets = answer.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let followed = links.iter().zip(targets).map(|(link, to)| self.repo.follow(&link.path, &path_of(to)));
        Ok(followed.filter_map(|path| Some(path.strip_prefix(&self.repo.prefix).ok()?.into())).collect())
    }

    /// Writes some of its entries as a checkout would. `root` stands for the top of the work tree.
    pub fn write(&self, entries: &[&TreeEntry], root: &Path) -> Result<(), String> {
        let top = root.join(&self.repo.prefix);
        let (folders, files): (Vec<&TreeEntry>, Vec<_>) = entries.iter().copied().partition(|entry| entry.is_folder());
        for folder in folders {
            fs::create_dir_all(top.join(&folder.path)).map_err(|error| io_cause(&error))?;
        }
        if files.is_empty() {
            return Ok(());
        }
        if self.is_partial_clone {
            // A partial clone fetches what it lacks in one go for a pack, and file by file for a checkout.
            self.git.run(["pack-objects", "--stdout", "--window=0", "--quiet"], ids(&files).as_bytes())?;
        }
        // A filter that `.gitattributes` requires may be missing here, or lack its key.
        if let Err(cause) = self.check_out(&files, &top) {
            self.check_out(&self.copy_unedited(&files, &top).ok_or(cause)?, &top)?;
        }
        #[cfg(unix)]
        for link in files.iter().filter(|entry| entry.kind == EntryKind::Link) {
            self.relink(&link.path, root).map_err(|error| io_cause(&error))?;
        }
        // A linked work tree shares the objects of the main one.
        let shared = fs::read_to_string(self.repo.git_folder.join("commondir")).unwrap_or_default();
        let lfs = self.repo.git_folder.join(shared.trim_end()).join("lfs");
        if lfs.is_dir() {
            let plain = files.iter().filter(|entry| entry.kind == EntryKind::File);
            plain.for_each(|entry| fill_from_lfs(&top.join(&entry.path), &lfs));
        }
        Ok(())
    }

    fn check_out(&self, files: &[&TreeEntry], top: &Path) -> Result<(), String> {
        // Git starts its workers only from this many files on. For fewer they would cost more than they save.
        const WORKERS: [&str; 4] = ["-c", "checkout.workers=0", "-c", "checkout.thresholdForParallelism=500"];
        let into = format!("--prefix={}/", top.display());
        let checkout = ["checkout-index", "--force", "-z", "--stdin", into.as_str()];
        self.git.run(WORKERS.into_iter().chain(checkout), &names(files)).map(drop)
    }

    /// Takes the filtered files from the work tree that are there as in the commit, and returns all others.
    fn copy_unedited<'a>(&self, files: &[&'a TreeEntry], top: &Path) -> Option<Vec<&'a TreeEntry>> {
        let attributes = self.git.run(["check-attr", "-z", "--stdin", "filter"], &names(files)).ok()?;
        let fields: Vec<_> = attributes.split(|&byte| byte == 0).collect();
        let with_filter = fields.chunks_exact(3).filter(|answer| answer[2] != b"unspecified" && answer[2] != b"unset");
        let filtered: HashSet<_> = with_filter.map(|answer| path_of(answer[0])).collect();

        let today = self.repo.work_tree.join(&self.repo.prefix);
        let git = Git::new(&today).with("GIT_DIR", &self.repo.git_folder).with("GIT_WORK_TREE", &today);
        // This fails too if Git wants the filter for a file that is as new as the index.
        let listing = git.start(["diff-index", "--name-only", "-z", &self.id, "--"]).output().ok();
        let touched = listing.map(|names| names.split(|&byte| byte == 0).map(path_of).collect::<HashSet<_>>());
        let is_untouched = |path: &Path| touched.as_ref().is_some_and(|touched| !touched.contains(path));
        // Git also lists a file that only has another time or inode, as in a repo that was copied.
        let is_stored_as = |path: &Path, id: &String| {
            let hashing = [Path::new("hash-object"), Path::new("--no-filters"), Path::new("--"), path];
            git.line(hashing).is_ok_and(|own| own == *id)
        };
        let is_copied = |TreeEntry { kind, path, id }: &TreeEntry| {
            if *kind != EntryKind::File || !filtered.contains(path) || !is_untouched(path) && !is_stored_as(path, id) {
                return false;
            }
            let (file, copy) = (today.join(path), top.join(path));
            // What a sparse checkout leaves out is then missing on both sides.
            !file.exists() || fs::create_dir_all(copy.with_file_name("")).and_then(|()| fs::copy(file, copy)).is_ok()
        };
        Some(files.iter().copied().filter(|file| !is_copied(file)).collect())
    }

    /// From a copy, a link that is absolute or passes out of the repo would lead to the work tree's file, or to none.
    #[cfg(unix)]
    fn relink(&self, link: &Path, root: &Path) -> std::io::Result<()> {
        let path = self.repo.prefix.join(link);
        let copy = root.join(&path);
        // With `core.symlinks` off, Git writes a plain file.
        let Ok(target) = fs::read_link(&copy) else { return Ok(()) };
        if target.is_relative() && !without_dots(&path.with_file_name(&target)).starts_with("..") {
            return Ok(());
        }
        fs::remove_file(&copy)?;
        std::os::unix::fs::symlink(root.join(self.repo.follow(link, &target)), copy)
    }
}

impl TreeEntry {
    fn parse(line: &[u8]) -> Option<Self> {
        let tab = line.iter().position(|&byte| byte == b'\t')?;
        let mut facts = str::from_utf8(&line[..tab]).ok()?.split(' ');
        let kind = match facts.next()? {
            "040000" => EntryKind::Folder,
            "120000" => EntryKind::Link,
            "160000" => EntryKind::Submodule,
            _ => EntryKind::File,
        };
        Some(Self { kind, id: facts.nth(1)?.into(), path: path_of(&line[tab + 1..]) })
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.kind, EntryKind::Folder | EntryKind::Submodule)
    }
}

fn names(entries: &[&TreeEntry]) -> Vec<u8> {
    entries.iter().flat_map(|entry| entry.path.as_os_str().as_encoded_bytes().iter().chain(b"\0")).copied().collect()
}

fn ids(entries: &[&TreeEntry]) -> String {
    entries.iter().flat_map(|entry| [entry.id.as_str(), "\n"]).collect()
}

/// A pointer whose content was never fetched stays, and the run reports it.
fn fill_from_lfs(file: &Path, lfs: &Path) {
    if let Some(LfsPointer { id, .. }) = LfsPointer::parse(&fs::read_to_string(file).unwrap_or_default()) {
        let _ = fs::copy(lfs.join("objects").join(&id[..2]).join(&id[2..4]).join(id), file);
    }
}
