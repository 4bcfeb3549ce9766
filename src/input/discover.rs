//! Everything that is under the paths, and what each thing is by its name and place.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use ignore::WalkBuilder;

pub use super::git::LfsPointer;
use super::selection::has_manifest_extension;
use super::{Files, Filter, Selection, helm, kustomize, tracked};
use crate::base::diagnostic::Failure;
use crate::base::files::repo_root;
use crate::base::source::{ReadError, io_cause};
use crate::config::Settings;

pub const STDIN: &str = "-";

pub struct PathEntry {
    pub path: PathBuf,
    /// Whether the user named it, as opposed to a folder that holds it.
    pub is_named: bool,
    pub class: Class,
}

pub enum Class {
    Manifest,
    Kustomization,
    /// The folder of a Helm chart.
    Chart,
    /// A manifest that lies beside a `Chart.yaml`, and is none of the chart's templates.
    InChartFolder,
    /// A manifest that Git tracks although `.gitignore` names it.
    Ignored,
    /// A file whose name is not that of a manifest.
    OtherName,
    Excluded,
    /// A snapshot, a CRD or a values file.
    NeverInput,
    /// It lies in a folder for output, CRDs or policies.
    InBarredFolder,
    Absent(Absence),
    Unreadable(ReadError),
}

/// Why something that the repo has is not on the disk.
#[derive(Clone, Copy)]
pub enum Absence {
    Submodule,
    DanglingLink,
    SparseCheckout,
}

/// A path as reports show it: without `./`.
pub fn display_path(path: &Path) -> PathBuf {
    if path == Path::new(STDIN) {
        return "<stdin>".into();
    }
    let tidy: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    if tidy.as_os_str().is_empty() { ".".into() } else { tidy }
}

/// Whether a file's name suggests YAML or JSON, even with a slip or another ending, as in `job.yaml-template`.
pub fn is_named_like_a_manifest(path: &Path) -> bool {
    const ENDINGS: [&str; 9] = ["tpl", "tmpl", "template", "j2", "jinja", "jinja2", "in", "envsubst", "txt"];
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let Some((_, ending)) = name.rsplit_once('.') else { return true };
    let is_slip = |meant: &str| ending.len() > 2 && strsim::osa_distance(ending, meant) <= 1;
    [".yaml", ".yml"].iter().any(|part| name.contains(part)) && !matches!(ending, "md" | "swp")
        || ENDINGS.contains(&ending)
        || ["yaml", "json"].into_iter().any(is_slip) && ending != "jsonl"
}

/// Sorted by path.
pub fn discover(selection: &Selection, settings: &Settings, files: Files) -> Result<Vec<PathEntry>, Failure> {
    let roots = selection.roots(settings);
    let filter = Arc::new(Filter::new(selection, settings)?);
    let (mut entries, mut may_repeat) = (Vec::new(), roots.len() > 1);
    for root in &roots {
        let mut add_named = |path: PathBuf, class| entries.push(PathEntry { path, is_named: true, class });
        if root == Path::new(STDIN) || !root.exists() && files.is_file(root) {
            add_named(root.clone(), Class::Manifest);
            continue;
        }
        let real = fs::canonicalize(root).or_else(|_| fs::metadata(root).map(|_| root.clone()));
        let real = real.map_err(|error| missing_root(root, &error, selection.named.is_empty()))?;
        match (real.is_dir(), filter.is_never_input(&real), helm::chart_of(root)) {
            // Reading nothing there would render nothing, and prune every job.
            (true, true, _) => {
                let message = format!("cannot read jobs from {}: it is in the output folder", root.display());
                return Err(Failure::new(message, "keep the jobs and the output in folders of their own"));
            }
            (false, true, _) => add_named(display_path(root), Class::NeverInput),
            (_, _, Some(chart)) => add_named(display_path(&chart), Class::Chart),
            (true, ..) => may_repeat |= Walk { root, real_root: &real, filter: &filter, files }.run(&mut entries),
            _ if kustomize::is_kustomization(root) => add_named(display_path(root), Class::Kustomization),
            _ => add_named(display_path(root), Class::Manifest),
        }
    }
    entries.sort_by(|left, right| left.path.cmp(&right.path).then(right.is_named.cmp(&left.is_named)));
    if may_repeat {
        // Of several paths to one file, one that reads it as a manifest wins.
        entries.sort_by_key(|entry| !matches!(entry.class, Class::Manifest));
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(fs::canonicalize(&entry.path).unwrap_or_else(|_| entry.path.clone())));
        entries.sort_by(|left, right| left.path.cmp(&right.path));
    }
    Ok(entries)
}

/// A file, or the manifests in a folder, whatever the settings say and even inside a chart.
pub fn manifests_in(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    fs::metadata(path).map_err(|error| missing_root(path, &error, false))?;
    let mut walk = WalkBuilder::new(path);
    let entries = walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp).build().flatten();
    let is_manifest = |file: &PathBuf| file.is_file() && (file == path || has_manifest_extension(file));
    Ok(entries.map(ignore::DirEntry::into_path).filter(is_manifest).collect())
}

/// Git keeps no empty folder, so a configured one vanishes with its last job. A typo must not pass for that.
fn missing_root(root: &Path, error: &std::io::Error, is_configured: bool) -> Failure {
    let help = if is_configured {
        "correct `paths` in muster.toml, or keep the empty folder in Git with a `.gitkeep`"
    } else {
        "check the path"
    };
    Failure::new(format!("cannot read {}: {}", root.display(), io_cause(error)), help)
}

struct Walk<'a> {
    root: &'a Path,
    real_root: &'a Path,
    filter: &'a Arc<Filter>,
    files: Files<'a>,
}

#[derive(Default)]
struct Listing {
    entries: Vec<PathEntry>,
    followed_link: bool,
    /// Whether the walk met everything in the folders that it entered, so that `.gitignore` has hidden nothing.
    is_complete: bool,
}

impl Walk<'_> {
    /// Returns whether it followed a link, which may lead to a file twice.
    fn run(&self, entries: &mut Vec<PathEntry>) -> bool {
        let Listing { entries: mut found, followed_link, is_complete } = self.list(true);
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
        followed_link
    }

    fn list(&self, follows_gitignore: bool) -> Listing {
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

        let (mut entries, mut followed_link, mut chart) = (Vec::new(), false, None::<PathBuf>);
        for entry in walker.build() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    entries.extend(self.obstacle(error, self.root));
                    continue;
                }
            };
            followed_link |= entry.path_is_symlink();
            let path = entry.path();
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
        Listing { entries, followed_link, is_complete: met.load(Ordering::Relaxed) == present }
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

    fn real(&self, path: &Path) -> PathBuf {
        let inside = path.strip_prefix(self.root).or_else(|_| path.strip_prefix(display_path(self.root)));
        self.real_root.join(inside.unwrap_or(path))
    }
}

impl PathEntry {
    fn found(path: &Path, class: Class) -> Self {
        Self { path: display_path(path), is_named: false, class }
    }
}
