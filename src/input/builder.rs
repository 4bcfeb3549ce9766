//! The one way to run Helm or kustomize. A run sees only the files that it is given, so they and its arguments are its key.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::hash::Hash;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use sha2::{Digest, Sha256};

use super::cache::BuildCache;
use super::fetch::Fetcher;
use super::pins::Pins;
use super::program::{self, RunError};
use crate::base::source::{Source, decode, io_cause};

pub type Bytes = Arc<[u8]>;

/// Remembers each build for as long as it lives, so both sides of a comparison share those that did not change.
#[derive(Default)]
pub struct Builder {
    outputs: Memo<[u8; 32], Result<Arc<str>, RunError>>,
    pub fetcher: Fetcher,
    pub pins: Pins,
    cache: Option<BuildCache>,
    /// What each program says of itself, or `None` if it does not run.
    versions: Memo<&'static str, Option<String>>,
}

#[derive(Clone, Copy)]
pub(super) enum Program {
    Helm,
    Kustomize,
}

/// A program, and everything that decides what it prints.
#[derive(Clone)]
pub(super) struct Run {
    pub program: Program,
    pub arguments: Vec<String>,
    /// By their paths in the folder where it runs.
    pub files: BTreeMap<PathBuf, Bytes>,
    /// Whether it may print something else next time, such as a random password.
    pub may_vary: bool,
}

/// Works out the value of each key once, however many threads ask for it.
pub(super) struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let slot = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        slot.get_or_init(make).clone()
    }
}

impl Builder {
    /// Without `may_fetch`, what is remote comes from the cache or not at all.
    pub fn new(may_fetch: bool, keeps_builds: bool) -> Self {
        let cache = if keeps_builds { BuildCache::of_user() } else { None };
        Self { fetcher: Fetcher::new(may_fetch), cache, ..Self::default() }
    }

    pub fn builds(&self) -> usize {
        self.outputs.0.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    pub(super) fn output(&self, run: &Run) -> Result<Arc<str>, RunError> {
        let digest = run.digest();
        self.outputs.get(digest, || {
            let cache = if run.may_vary { None } else { self.cache.as_ref() };
            let Some((cache, versions)) = cache.and_then(|cache| Some((cache, self.versions_for(run, cache)?))) else {
                return run.execute();
            };
            let inputs = Sha256::new().chain_update(digest).chain_update(versions).finalize().into();
            match cache.get(&inputs) {
                Some(text) => Ok(text.into()),
                None => run.execute().inspect(|text| _ = cache.put(&inputs, text)),
            }
        })
    }

    fn versions_for(&self, run: &Run, cache: &BuildCache) -> Option<String> {
        let of = |program| self.versions.get(program, || version(program, cache));
        match run.program {
            Program::Helm => of("helm"),
            Program::Kustomize => of("kustomize").or_else(|| of("kubectl")),
        }
    }
}

/// Asking takes as long as a build, so the answer is kept for as long as the program's file stays the same.
fn version(program: &str, cache: &BuildCache) -> Option<String> {
    /// A smaller file is a script or a version manager's shim, which may start another program each time.
    const LEAST_BYTES: u64 = 4 << 20;
    let folders = std::env::var_os("PATH")?;
    let found = std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file());
    let identity = found.and_then(|path| {
        let (real, metadata) = (path.canonicalize().ok()?, path.metadata().ok()?);
        let facts =
            format!("{real:?} {} {:?} {:?}", metadata.len(), metadata.modified().ok()?, metadata.created().ok());
        (real.ends_with(program) && metadata.len() >= LEAST_BYTES).then(|| Sha256::digest(facts).into())
    });
    identity.and_then(|identity| cache.get(&identity)).or_else(|| {
        let flags = if program == "kubectl" { &["--client"][..] } else { &[] };
        let said = program::output(program::command(program).arg("version").args(flags)).ok()?;
        identity.and_then(|identity| cache.put(&identity, &said));
        Some(said)
    })
}

impl Run {
    pub fn new(program: Program) -> Self {
        Self { program, arguments: Vec::new(), files: BTreeMap::new(), may_vary: false }
    }

    fn digest(&self) -> [u8; 32] {
        let mut hasher = Sha256::new();
        let mut add = |bytes: &[u8]| {
            hasher.update(bytes.len().to_le_bytes());
            hasher.update(bytes);
        };
        add(&[self.program as u8]);
        add(&self.arguments.len().to_le_bytes());
        self.arguments.iter().for_each(|argument| add(argument.as_bytes()));
        for (path, bytes) in &self.files {
            add(path.as_os_str().as_encoded_bytes());
            add(bytes);
        }
        hasher.finalize().into()
    }

    /// Runs it afresh. A complaint names the files as if the run's folder were the root of the file system.
    pub fn execute(&self) -> Result<Arc<str>, RunError> {
        let no_room = |error: io::Error| RunError::Trouble(format!("cannot write scratch files: {}", io_cause(&error)));
        let scratch = tempfile::tempdir().map_err(no_room)?;
        let folder = scratch.path().canonicalize().map_err(no_room)?;
        write_all(&folder, &self.files).map_err(no_room)?;
        let start = |program: &str, verb: &str| {
            // Version managers choose the program by the working directory, so that stays as it is.
            let arguments = self.arguments.iter().map(|argument| match argument.split_once(HERE) {
                Some((flag, path)) => format!("{flag}{}/{path}", folder.display()),
                None => argument.clone(),
            });
            program::output(program::command(program).arg(verb).args(arguments))
        };
        let result = match self.program {
            Program::Helm => start("helm", "template"),
            Program::Kustomize => match start("kustomize", "build") {
                Err(RunError::NotInstalled) => start("kubectl", "kustomize"),
                result => result,
            },
        };
        result.map(Arc::from).map_err(|error| match error {
            RunError::Complaint(text) => RunError::Complaint(text.replace(&*folder.to_string_lossy(), "")),
            other => other,
        })
    }
}

/// Stands in an argument for the folder of the run. No argument of a real command can hold it.
pub(super) const HERE: &str = "\0";

fn write_all(folder: &Path, files: &BTreeMap<PathBuf, Bytes>) -> io::Result<()> {
    for (path, bytes) in files {
        if !stays_inside(path) {
            return Err(io::Error::other(format!("{} leads out of the build", path.display())));
        }
        let path = folder.join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, bytes)?;
    }
    Ok(())
}

/// Whether a path, joined to any folder, names something in that folder.
pub(super) fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// A file as it was saved, since line ends change a generator's hash. A text that the disk lacks stands for itself.
pub(super) fn saved_bytes(path: &Path, source: Option<&Arc<Source>>) -> Bytes {
    let saved = if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() };
    match source.map(|source| source.text()) {
        Some(text) if saved != text.as_bytes() && decode(&saved).ok().as_deref() != Some(text) => {
            text.as_bytes().into()
        }
        _ => saved.into(),
    }
}
