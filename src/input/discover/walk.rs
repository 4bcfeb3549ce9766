//! The walk of one folder, which also finds what the repo has and the disk or `.gitignore` hides.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use ignore::WalkBuilder;

use super::entry::{Absence, Class, PathEntry};
use crate::base::paths::repo_root;
use crate::base::source::ReadError;
use crate::input::{Files, Filter, display_path, helm, kustomize, tracked};

pub struct Walk<'a> {
    pub root: &'a Path,
    /// The same folder, absolute and with no link in its path.
    pub real_root: &'a Path,
    pub filter: &'a Arc<Filter>,
    pub files: Files<'a>,
}

#[derive(Default)]
struct Listing {
    entries: Vec<PathEntry>,
    /// The links that the walk followed, each before those that lie behind it.
    links: Vec<PathBuf>,
    /// Whether the walk met everything in the folders that it entered, so that `.gitignore` has hidden nothing.
    is_complete: bool,
}

impl Walk<'_> {
    /// Returns whether it followed a link, which may lead to a file twice.
    pub fn run(&self, entries: &mut Vec<PathEntry>) -> bool {
        let Listing { entries: mut found, links, is_complete } = self.list(true);
        // Starting Git takes as long as checking a job, and in a fresh clone it seldom has anything to add.
        if !is_complete || self.filter.has_exceptions() || tracked::may_be_sparse(self.real_root) {
            found.extend(self.hidden(&found));
        }
        for path in self.files.only_in_memory(self.root) {
            let is_in_chart = path.ancestors().any(|folder| folder.join(helm::CHART_FILE).exists());
            found.push(self.unless_excluded(&path, self.classify(&path, is_in_chart)));
        }
        let declared_below = found.iter().filter(|entry| entry.path.ends_with(".gitmodules"));
        let below = declared_below.filter_map(|entry| Some(self.real(entry.path.parent()?)));
        let repos: HashSet<_> = self.real_root.ancestors().map(PathBuf::from).chain(below).collect();
        for submodule in repos.iter().flat_map(|repo| tracked::empty_submodules(repo)) {
            if let Ok(inside) = submodule.strip_prefix(self.real_root)
                && !self.filter.excludes(&submodule, true)
            {
                found.push(PathEntry::found(&self.root.join(inside), Class::Absent(Absence::Submodule)));
            }
        }
        entries.append(&mut found);
        !links.is_empty()
    }

    /// A folder outside the repo may have a link back into the work tree. A commit has its own version of what lies there.
    fn list(&self, follows_gitignore: bool) -> Listing {
        let mut listing = self.list_on_disk(follows_gitignore);
        let Files::Commit(base) = self.files else { return listing };
        let (mut links, mut seen) = (VecDeque::from(listing.links.clone()), HashSet::new());
        while let Some(link) = links.pop_front() {
            let Some(own) = base.version_behind(&link) else { continue };
            let shown = display_path(&link);
            listing.entries.retain(|entry| !entry.path.starts_with(&shown));
            links.retain(|inner| !inner.starts_with(&link));
            if let Ok(real) = own.canonicalize()
                && seen.insert(real.clone())
            {
                let inner = Walk { root: &own, real_root: &real, ..*self }.list_on_disk(follows_gitignore);
                listing.entries.extend(inner.entries);
                listing.is_complete &= inner.is_complete;
                links.extend(inner.links);
            }
        }
        listing
    }

    fn list_on_disk(&self, follows_gitignore: bool) -> Listing {
        if self.real_root.ends_with(".git") {
            return Listing::default();
        }
        let mut walker = WalkBuilder::new(self.root);
        // Only committed ignore files count, so that every machine reads the same files.
        walker.standard_filters(false).git_ignore(follows_gitignore).parents(follows_gitignore);
        walker.require_git(repo_root(self.real_root).is_some()).follow_links(true).sort_by_file_name(Ord::cmp);
        let (exclusions, excluded) = mpsc::channel();
        let (root, real_root, filter) = (self.root.to_owned(), self.real_root.to_owned(), self.filter.clone());
        let linked_folders = Mutex::new(HashSet::new());
        let (met, mut present) = (Arc::new(AtomicUsize::new(0)), 0);
        let counter = met.clone();
        walker.filter_entry(move |entry| {
            counter.fetch_add(1, Ordering::Relaxed);
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            if filter.excludes(&real_root.join(entry.path().strip_prefix(&root).unwrap_or(entry.path())), is_folder) {
                let _ = exclusions.send(PathEntry::found(entry.path(), Class::Excluded));
                return false;
            }
            // Links to links would otherwise double the walk at each level.
            let is_first_visit =
                || linked_folders.lock().is_ok_and(|mut seen| seen.insert(entry.path().canonicalize().ok()));
            let is_skipped = entry.file_name() == ".git" || is_folder && helm::is_inner_folder(entry.path());
            !is_skipped && (!is_folder || !entry.path_is_symlink() || is_first_visit())
        });

        let (mut entries, mut links, mut chart) = (Vec::new(), Vec::new(), None::<PathBuf>);
        for entry in walker.build() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    entries.extend(self.obstacle(error, self.root));
                    continue;
                }
            };
            let path = entry.path();
            if entry.path_is_symlink() {
                links.push(path.to_owned());
            }
            chart.take_if(|chart| !path.starts_with(chart));
            if entry.file_type().is_some_and(|kind| !kind.is_dir()) {
                entries.push(PathEntry::found(path, self.classify(path, chart.is_some())));
                continue;
            }
            present += fs::read_dir(path).map_or(0, Iterator::count);
            if path.join(helm::CHART_FILE).exists() {
                chart.get_or_insert_with(|| path.into());
                entries.push(PathEntry::found(path, Class::Chart));
            }
        }
        entries.extend(excluded.try_iter());
        Listing { entries, links, is_complete: met.load(Ordering::Relaxed) == present }
    }

    fn classify(&self, path: &Path, is_in_chart: bool) -> Class {
        let real = self.real(path);
        if self.filter.is_never_input(&real) {
            if self.filter.bars_by_name(&real) { Class::NeverInput } else { Class::InBarredFolder }
        } else if kustomize::is_kustomization(path) {
            Class::Kustomization
        } else if !self.filter.includes(&real) {
            Class::OtherName
        } else if is_in_chart {
            Class::InChartFolder
        } else {
            Class::Manifest
        }
    }

    /// The manifests that belong to the repo, and that the walk did not meet. Where Git cannot tell, every file belongs.
    fn hidden(&self, found: &[PathEntry]) -> Vec<PathEntry> {
        let belonging: Vec<_> = match tracked::files(self.real_root) {
            Some(files) => {
                files.into_iter().map(|file| (display_path(&self.root.join(file.path)), file.is_sparse)).collect()
            }
            None => self.list(false).entries.into_iter().map(|entry| (entry.path, false)).collect(),
        };
        let met: HashSet<_> = found.iter().map(|entry| entry.path.as_os_str()).collect();
        let hidden = belonging.into_iter().filter(|(path, _)| !met.contains(path.as_os_str())).filter(|(path, _)| {
            matches!(self.classify(path, false), Class::Manifest)
                && !self.filter.excludes(&self.real(path), false)
                && helm::chart_of(path).is_none()
        });
        let entry = |(path, is_sparse): (PathBuf, bool)| {
            if path.exists() {
                Some(PathEntry::found(&path, Class::Ignored))
            } else {
                is_sparse.then(|| PathEntry::found(&path, Class::Absent(Absence::SparseCheckout)))
            }
        };
        hidden.filter_map(entry).collect()
    }

    /// The entry for something that the walk could not read.
    fn obstacle(&self, error: ignore::Error, path: &Path) -> Option<PathEntry> {
        let class = match error {
            ignore::Error::WithDepth { err, .. } => return self.obstacle(*err, path),
            ignore::Error::WithPath { err, path } => return self.obstacle(*err, &path),
            ignore::Error::Loop { child, .. } => {
                return Some(self.unless_excluded(&child, Class::Unreadable(ReadError::LinkCycle)));
            }
            ignore::Error::Io(error)
                if error.kind() == std::io::ErrorKind::NotFound && !self.filter.includes(&self.real(path)) =>
            {
                // A link to a place outside any repo, such as a mounted data set, never held a job.
                let may_be_folder = path.extension().is_none() && fs::read_link(path).is_ok_and(|to| to.is_relative());
                if may_be_folder { Class::Absent(Absence::DanglingLink) } else { Class::OtherName }
            }
            ignore::Error::Io(error) => Class::Unreadable(fs::read_dir(path).err().unwrap_or(error).into()),
            _ => return None,
        };
        Some(self.unless_excluded(path, class))
    }

    fn unless_excluded(&self, path: &Path, class: Class) -> PathEntry {
        PathEntry::found(path, if self.filter.excludes(&self.real(path), true) { Class::Excluded } else { class })
    }

    /// The path in the form that the filter takes.
    fn real(&self, path: &Path) -> PathBuf {
        let inside = path.strip_prefix(self.root).or_else(|_| path.strip_prefix(display_path(self.root)));
        // `join` would put a slash after a root that is a file.
        let mut real = self.real_root.to_owned();
        real.extend(inside.unwrap_or(path));
        real
    }
}

impl PathEntry {
    fn found(path: &Path, class: Class) -> Self {
        Self { path: display_path(path), is_named: false, class }
    }
}
