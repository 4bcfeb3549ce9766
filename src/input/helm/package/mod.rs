//! The files of a chart as Helm loads them, with every archive unpacked and every dependency in place.

mod dependencies;
mod ignored;
mod schema;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use self::dependencies::{dependency_folders, listed_dependencies, local_dependencies};
use self::ignored::{IGNORE_FILE, IgnoreRules};
use self::schema::refers_elsewhere;
use super::values;
use crate::base::limits::{CHART_BYTES, CHART_NESTING};
use crate::base::paths::without_dots;
use crate::base::source::{Location, Source, decode, io_cause};
use crate::input::run::{Bytes, saved_bytes, stays_inside};
use crate::input::traced::blamed_on;
use crate::input::{BuildError, Builder, Files, RemoteSource, lies_in_repo_of, tracked};
use crate::yaml::Node;

const SCHEMA_FILE: &str = "values.schema.json";

#[derive(Clone, Debug)]
pub struct PackedFile {
    pub bytes: Bytes,
    /// It has none if it is binary.
    pub source: Option<Arc<Source>>,
    /// All releases of a chart share this, so that each file is parsed once.
    document: Arc<OnceLock<Node>>,
}

impl PackedFile {
    pub fn new(bytes: Bytes, source: Option<Arc<Source>>) -> Self {
        Self { bytes, source, document: Arc::default() }
    }

    /// It is null if the file is no YAML.
    fn document(&self) -> &Node {
        self.document.get_or_init(|| self.source.as_deref().map(values::parse).unwrap_or_default())
    }
}

/// Each file by its path from the chart's folder.
#[derive(Clone, Debug, Default)]
pub struct Package {
    pub files: BTreeMap<PathBuf, PackedFile>,
    /// The values schemas that refer to an address, which Helm would fetch.
    remote_schemas: BTreeSet<PathBuf>,
    /// The dependencies that have to be fetched, each with the folder that it belongs in and the place that names it.
    lacking: Vec<(PathBuf, RemoteSource, Location)>,
}

impl Package {
    pub fn of_folder(folder: &Path, files: Files) -> Result<Self, BuildError> {
        let mut package = Self::default();
        package.add_folder(Path::new(""), folder, files, 0)?;
        Ok(package)
    }

    /// Nobody can edit a file in an archive, so `named_at` is blamed for all that is in it.
    pub fn of_archive(archive: &[u8], named_at: &Location) -> Result<Self, BuildError> {
        let mut package = Self::default();
        package.add_archive(Path::new(""), archive, named_at, 0)?;
        Ok(package)
    }

    pub fn is_whole(&self) -> bool {
        self.lacking.is_empty()
    }

    pub fn with_dependencies(&self, builder: &Builder) -> Result<Self, BuildError> {
        let mut whole = Self { lacking: Vec::new(), ..self.clone() };
        for (place, remote, named_at) in &self.lacking {
            whole.add_archive(place, &builder.fetcher.file(remote, named_at)?, named_at, 0)?;
        }
        Ok(whole)
    }

    pub fn source(&self, path: &Path) -> Option<&Arc<Source>> {
        self.files.get(path)?.source.as_ref()
    }

    pub fn document(&self, path: &Path) -> &Node {
        self.files.get(path).map_or(const { &Node::NULL }, PackedFile::document)
    }

    /// Its files at `place`, without a values schema that Helm would have to fetch parts of.
    pub fn for_helm(&self, place: &Path, skips_schema: bool) -> impl Iterator<Item = (PathBuf, Bytes)> {
        let is_left_out =
            move |path: &Path| skips_schema && path.ends_with(SCHEMA_FILE) || self.remote_schemas.contains(path);
        let given = self.files.iter().filter(move |(path, _)| !is_left_out(path));
        given.map(move |(path, file)| (place.join(path), file.bytes.clone()))
    }

    fn add_folder(&mut self, place: &Path, folder: &Path, files: Files, depth: usize) -> Result<(), BuildError> {
        let folder = &Path::new(".").join(folder);
        let rules = IgnoreRules::of(folder);
        let unreadable = |path: &Path| {
            let (place, cause) = (Location::of_path(files.name(path)), "cannot read this part of the chart");
            BuildError::unknown(place, cause, "repair the link or the permissions, or list it in .helmignore")
        };
        let mut room = CHART_BYTES;
        for entry in rules.walk(folder).follow_links(true).build() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(ignore::Error::WithPath { path, .. }) if rules.keep(&path, true) && !is_editor_lock(&path) => {
                    return Err(unreadable(&path));
                }
                Err(_) => continue,
            };
            let blame =
                |cause: &str, help| BuildError::certain(Location::of_path(files.name(entry.path())), cause, help);
            if entry.path_is_symlink() && entry.depth() > 0 && !lies_in_repo_of(entry.path(), folder) {
                return Err(blame("this link leads out of the repo", "copy what it names into the repo"));
            }
            let inner = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            let Some(size) = entry.metadata().ok().filter(std::fs::Metadata::is_file).map(|it| it.len()) else {
                continue;
            };
            room = room.checked_sub(size).ok_or_else(|| blame(&too_large(), "list large files in .helmignore"))?;
            let source = files.read(entry.path()).ok();
            if source.is_none() && std::fs::File::open(entry.path()).is_err() {
                return Err(unreadable(entry.path()));
            }
            let bytes = saved_bytes(entry.path(), source.as_ref());
            let whole = || Location::of_path(files.name(entry.path()));
            self.add(place.join(inner), PackedFile::new(bytes, source), whole, depth)?;
        }
        for (inner, path) in only_in_work_tree(folder, files) {
            let Some(left) = path.metadata().ok().and_then(|it| room.checked_sub(it.len())) else { continue };
            room = left;
            let source = Files::WorkTree.read(&path).ok();
            self.files.insert(place.join(inner), PackedFile::new(saved_bytes(&path, source.as_ref()), source));
        }
        self.add_dependencies(place, folder, files, depth)?;
        // A template may read the file of rules, but Helm must not apply them to a dependency that is unpacked here.
        let is_hidden = |path: &Path| {
            let mut parts = path.ancestors().take_while(|part| !part.as_os_str().is_empty());
            parts.any(|part| !rules.keep(&folder.join(part), part != path))
        };
        if rules.are_known() && depth == 0 && (!self.is_whole() || self.files.keys().any(|path| is_hidden(path))) {
            self.files.remove(Path::new(IGNORE_FILE));
        }
        Ok(())
    }

    fn add(
        &mut self,
        path: PathBuf,
        file: PackedFile,
        blamed: impl FnOnce() -> Location,
        depth: usize,
    ) -> Result<(), BuildError> {
        let is_subchart = path.parent().is_some_and(|folder| folder.ends_with("charts"));
        if is_subchart && path.extension().is_some_and(|ending| ending == "tgz") {
            return self.add_archive(&path.with_extension("unpacked"), &file.bytes, &blamed(), depth + 1);
        }
        if path.ends_with(SCHEMA_FILE) && serde_json::from_slice(&file.bytes).is_ok_and(|it| refers_elsewhere(&it)) {
            self.remote_schemas.insert(path.clone());
        }
        self.files.insert(path, file);
        Ok(())
    }

    fn add_archive(&mut self, place: &Path, bytes: &[u8], blamed: &Location, depth: usize) -> Result<(), BuildError> {
        let unpacked = if depth > CHART_NESTING { Err(io::Error::other("it nests too deeply")) } else { unpack(bytes) };
        let unpacked = unpacked.map_err(|error| {
            let cause = format!("cannot unpack this chart: {}", io_cause(&error));
            BuildError::unknown(blamed.clone(), cause, "fetch or package it again")
        })?;
        for (inner, bytes) in unpacked {
            let source = decode(&bytes).ok().map(|text| blamed_on(text, blamed.clone()));
            self.add(place.join(inner), PackedFile::new(bytes.into(), source), || blamed.clone(), depth)?;
        }
        Ok(())
    }
}

/// For a commit's chart, the files of the work tree's chart that Git ignores, each after its path from the folder.
/// No merge brings them, so both sides of a comparison get them. Dependencies are lent when the commit is copied.
fn only_in_work_tree(folder: &Path, files: Files) -> Vec<(PathBuf, PathBuf)> {
    let Files::Commit(base) = files else { return Vec::new() };
    let today = Path::new(".").join(base.in_work_tree(&without_dots(folder)));
    let charts = today.join("charts");
    let mut found = Vec::new();
    for entry in IgnoreRules::of(&today).walk(&today).build().flatten().filter(|it| !it.path().starts_with(&charts)) {
        if entry.file_type().is_some_and(|kind| kind.is_file())
            && let Ok(inner) = entry.path().strip_prefix(&today)
            && !folder.join(inner).exists()
        {
            found.push((inner.to_owned(), entry.path().to_owned()));
        }
    }
    // Most charts have no such file, and then Git need not run.
    if !found.is_empty() {
        let ignored: BTreeSet<PathBuf> = tracked::ignored(&today).into_iter().collect();
        found.retain(|(inner, _)| inner.ancestors().any(|part| ignored.contains(part)));
    }
    found
}

/// Emacs marks a file that has unsaved edits with a link that leads nowhere.
fn is_editor_lock(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".#"))
}

/// The files of an archive, by their paths below its one top folder.
fn unpack(bytes: &[u8]) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut plain = Vec::new();
    if flate2::read::GzDecoder::new(bytes).take(CHART_BYTES + 1).read_to_end(&mut plain)? as u64 > CHART_BYTES {
        return Err(io::Error::other(too_large()));
    }
    let mut files = Vec::new();
    for entry in tar::Archive::new(&plain[..]).entries()? {
        let mut entry = entry?;
        let path: PathBuf = entry.path()?.components().skip(1).collect();
        if entry.header().entry_type().is_file() && stays_inside(&path) && !path.ends_with(IGNORE_FILE) {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            files.push((path, bytes));
        }
    }
    Ok(files)
}

fn too_large() -> String {
    format!("the chart is over the size limit of {} MiB", CHART_BYTES >> 20)
}
