//! Another repo, or another revision of this one, in a scratch folder that is filled only as far as it is read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use tempfile::TempDir;

use super::commit::EntryKind;
use super::kustomize::{self, KustomizationReader};
use super::{BuildError, Files, helm};
use crate::base::source::Location;

/// Where the files of a copy come from.
pub trait FileStore: Send + Sync {
    /// Each with its path from the top of the repo. A folder needs an entry only if nothing may be in it.
    fn entries(&self) -> Vec<(PathBuf, EntryKind)>;

    /// Writes the entries at these positions below `root`.
    fn write(&self, positions: &[usize], root: &Path) -> Result<(), String>;
}

pub struct RepoCopy {
    pub root: PathBuf,
    store: Arc<dyn FileStore>,
    entries: Vec<(PathBuf, EntryKind)>,
    /// The submodules whose files the store lacks. No other folder of a repo can be empty.
    absent_submodules: Vec<PathBuf>,
    /// After one failure nothing more is read, since a file that is missing would pass for one that the repo lacks.
    unwritten: Mutex<Result<Unwritten, String>>,
    _scratch: TempDir,
}

struct Unwritten {
    /// The position of each entry, by its path.
    positions: BTreeMap<PathBuf, usize>,
    /// How often some of the entries have been written so far.
    writes: usize,
}

impl RepoCopy {
    pub(super) fn new(store: Arc<dyn FileStore>, scratch: TempDir) -> io::Result<Self> {
        let (root, entries) = (scratch.path().join("files"), store.entries());
        // This marks the root, beyond which no build may read.
        fs::create_dir_all(root.join(".git"))?;
        let positions: BTreeMap<_, _> = entries.iter().enumerate().map(|(at, (path, _))| (path.clone(), at)).collect();
        let is_empty = |folder: &&PathBuf| {
            let next = positions.range::<PathBuf, _>(*folder..).nth(1);
            !next.is_some_and(|(path, _)| path.starts_with(folder))
        };
        let folders = entries.iter().filter(|(_, kind)| matches!(kind, EntryKind::Folder | EntryKind::Submodule));
        let absent_submodules = folders.map(|(path, _)| path).filter(is_empty).cloned().collect();
        Ok(Self {
            root,
            store,
            entries,
            absent_submodules,
            unwritten: Mutex::new(Ok(Unwritten { positions, writes: 0 })),
            _scratch: scratch,
        })
    }

    /// The paths of all its files from the root, whether or not they have been written.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let files = self.entries.iter().filter(|(_, kind)| matches!(kind, EntryKind::File | EntryKind::Link));
        files.map(|(path, _)| path.as_path())
    }

    /// Writes the file or folder at `path`, which starts with the root and has no `..`, and all that its kustomizations
    /// and charts name. This must come before any look at that path. `named_at` is blamed for a failure.
    pub fn bring(&self, path: &Path, named_at: &Location) -> Result<(), BuildError> {
        if let Some(submodule) = self.absent_submodules.iter().find(|it| path.starts_with(self.root.join(it))) {
            let message =
                format!("`{}` is a submodule, and its files at that revision are missing", submodule.display());
            let help = "run muster in that repo, with the whole history of its submodules";
            return Err(BuildError::unknown(named_at.clone(), message, help));
        }
        let mut state = self.unwritten.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = match &mut *state {
            Ok(unwritten) => self.write_with_inputs(path, unwritten),
            Err(cause) => Err(cause.clone()),
        };
        outcome.map_err(|cause| {
            let message = format!("cannot copy the files of that revision: {cause}");
            *state = Err(cause);
            BuildError::unknown(named_at.clone(), message, "check TMPDIR, and fetch the revision again")
        })
    }

    fn write_with_inputs(&self, path: &Path, unwritten: &mut Unwritten) -> Result<(), String> {
        /// Asking Git for files costs about as much as writing this many.
        const FILES_PER_WRITE: usize = 50;
        let (mut wanted, mut build_files) = (vec![path.to_owned()], Vec::new());
        loop {
            let inside = wanted.iter().filter_map(|path| path.strip_prefix(&self.root).ok());
            let mut positions: Vec<_> = inside.flat_map(|path| unwritten.take(path)).collect();
            if positions.is_empty() {
                return Ok(());
            }
            unwritten.writes += 1;
            // A path through a link may lead anywhere, and many small writes cost more than one of everything.
            let has_link = positions.iter().any(|&at| self.entries[at].1 == EntryKind::Link);
            if has_link || unwritten.writes * FILES_PER_WRITE >= unwritten.positions.len() {
                positions.extend(std::mem::take(&mut unwritten.positions).into_values());
                return self.store.write(&positions, &self.root);
            }
            self.store.write(&positions, &self.root)?;
            let written = positions.iter().map(|&at| self.root.join(&self.entries[at].0));
            build_files
                .extend(written.filter(|file| kustomize::is_kustomization(file) || file.ends_with(helm::CHART_FILE)));
            // The earlier ones are read again, since what a plugin loads shows only once its configuration is there.
            wanted = inputs_of(&build_files);
        }
    }
}

impl Unwritten {
    /// Removes the entries at and below a path, and a link that lies on the way to it.
    fn take(&mut self, path: &Path) -> Vec<usize> {
        let later = self.positions.range(path.to_owned()..).map(|(own, _)| own);
        let below: Vec<PathBuf> = later.take_while(|own| own.starts_with(path)).cloned().collect();
        let paths = below.iter().map(PathBuf::as_path).chain(path.ancestors().skip(1));
        paths.filter_map(|path| self.positions.remove(path)).collect()
    }
}

/// The files and folders that these kustomizations and `Chart.yaml` files name.
fn inputs_of(build_files: &[PathBuf]) -> Vec<PathBuf> {
    let (mut reader, mut paths) = (KustomizationReader::new(Files::WorkTree), Vec::new());
    for file in build_files {
        let folder = file.with_file_name("");
        if file.ends_with(helm::CHART_FILE) {
            paths.extend(helm::dependency_folders(&folder));
            paths.push(folder);
        } else if let Some(kustomization) = reader.read(&folder) {
            paths.extend(kustomization.inputs.iter().map(|input| input.path.clone()));
        }
    }
    paths
}
