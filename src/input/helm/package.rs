//! The files of a chart as Helm loads them, with every archive unpacked and every dependency in place.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{CHART_FILE, values};
use crate::base::files::{absolute, without_dots};
use crate::base::limits::{CHART_BYTES, CHART_NESTING};
use crate::base::source::{Location, Source, decode, io_cause};
use crate::input::run::{Bytes, saved_bytes, stays_inside};
use crate::input::traced::blamed_on;
use crate::input::{BuildError, Builder, Files, RemoteSource, lies_in_repo_of, tracked};
use crate::yaml::Node;

const DEPENDENCY_FILES: [&str; 2] = [CHART_FILE, "requirements.yaml"];
const IGNORE_FILE: &str = ".helmignore";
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
        let ignored = ignore_rules(folder);
        let is_ignoring = ignored.is_some();
        let is_kept = move |path: &Path, is_folder: bool| {
            !path.ends_with(".git") && !ignored.as_ref().is_some_and(|rules| rules.matched(path, is_folder).is_ignore())
        };
        let is_walked = is_kept.clone();
        let mut walk = WalkBuilder::new(folder);
        walk.standard_filters(false).follow_links(true);
        walk.filter_entry(move |entry| is_walked(entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir())));
        let unreadable = |path: &Path| {
            let (place, cause) = (Location::of_path(files.name(path)), "cannot read this part of the chart");
            BuildError::unknown(place, cause, "repair the link or the permissions, or list it in .helmignore")
        };
        let mut room = CHART_BYTES;
        for entry in walk.build() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(ignore::Error::WithPath { path, .. }) if is_kept(&path, true) && !is_editor_lock(&path) => {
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
            parts.any(|part| !is_kept(&folder.join(part), part != path))
        };
        if is_ignoring && depth == 0 && (!self.is_whole() || self.files.keys().any(|path| is_hidden(path))) {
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

    /// Removes the untracked archives that Helm has made of charts in the repo. A sync builds those from their folders.
    fn remove_leftovers(&mut self, charts: &Path, folder: &Path, wanted: &[Node]) {
        let local = local_dependencies(wanted, folder);
        let is_leftover = |subchart: &&Path| {
            subchart.parent() == Some(charts)
                && subchart.extension().is_some_and(|ending| ending == "unpacked")
                && local.contains(&self.document(&subchart.join(CHART_FILE))["name"].str())
        };
        let subcharts = self.files.keys().filter(|path| path.ends_with(CHART_FILE)).filter_map(|path| path.parent());
        let mut leftovers: Vec<PathBuf> = subcharts.filter(is_leftover).map(Path::to_owned).collect();
        if leftovers.is_empty() {
            return;
        }
        let Some(in_git) = tracked::files(&absolute(&folder.join("charts"))) else { return };
        leftovers.retain(|subchart| !in_git.iter().any(|file| file.path.file_stem() == subchart.file_stem()));
        self.files.retain(|path, _| !leftovers.iter().any(|subchart| path.starts_with(subchart)));
    }

    /// Adds the dependencies that `charts/` lacks, as Argo CD and Flux do. Remote ones are only noted.
    fn add_dependencies(&mut self, place: &Path, folder: &Path, files: Files, depth: usize) -> Result<(), BuildError> {
        let listed = |names: [&str; 2]| -> Vec<_> {
            names.iter().flat_map(|name| self.document(&place.join(name))["dependencies"].items().to_vec()).collect()
        };
        let (wanted, locked) = (listed(DEPENDENCY_FILES), listed(["Chart.lock", "requirements.lock"]));
        let charts = place.join("charts");
        self.remove_leftovers(&charts, folder, &wanted);
        let is_manifest = |path: &&PathBuf| path.ends_with(CHART_FILE) && path.ancestors().nth(2) == Some(&charts);
        let present: Vec<_> =
            self.files.keys().filter(is_manifest).map(|path| self.document(path)["name"].clone()).collect();
        let mut added = Vec::new();
        for (at, dependency) in wanted.iter().enumerate() {
            let (name, repository) = (&dependency["name"], dependency["repository"].str());
            let Some(named_at) = Location::of(name.value_span()) else { continue };
            // Aliases may name several versions of one chart, which the lock lists in the same order.
            let turn = wanted[..=at].iter().filter(|it| it["name"] == *name).count();
            let pinned = locked.iter().filter(|it| it["name"] == *name).take(turn).last();
            let version = &pinned.unwrap_or(dependency)["version"];
            if present.contains(name) || repository.is_empty() || added.contains(&(name, repository, version)) {
                continue;
            }
            added.push((name, repository, version));
            let place = charts.join(format!("dependency-{at}"));
            if let Some(path) = repository.strip_prefix("file://") {
                let inner = Path::new(".").join(without_dots(&folder.join(path)));
                if depth >= CHART_NESTING || !inner.join(CHART_FILE).is_file() || !lies_in_repo_of(&inner, folder) {
                    let cause = format!("the repo has no chart at `{path}`, or that chart depends on this one");
                    return Err(BuildError::certain(named_at, cause, "correct `repository`"));
                }
                self.add_folder(&place, &inner, files, depth + 1)?;
                let (asked, found) =
                    (dependency["version"].str(), self.document(&place.join(CHART_FILE))["version"].str());
                if is_exact(asked) && is_exact(found) && asked != found {
                    let cause = format!("this asks for version {asked}, and the chart at `{path}` has {found}");
                    return Err(BuildError::certain(named_at, cause, "correct `version`, and update Chart.lock"));
                }
            } else {
                let version = version.scalar_text().unwrap_or_default().into();
                let remote = RemoteSource::Chart { repository: repository.into(), name: name.str().into(), version };
                self.lacking.push((place, remote, named_at));
            }
        }
        Ok(())
    }
}

/// For a commit's chart, the files of the work tree's chart that Git ignores, each after its path from the folder.
/// No merge brings them, so both sides of a comparison get them. Dependencies are lent when the commit is copied.
fn only_in_work_tree(folder: &Path, files: Files) -> Vec<(PathBuf, PathBuf)> {
    let Files::Commit(base) = files else { return Vec::new() };
    let today = Path::new(".").join(base.in_work_tree(&without_dots(folder)));
    let (rules, charts) = (ignore_rules(&today), today.join("charts"));
    let mut walk = WalkBuilder::new(&today);
    walk.standard_filters(false).filter_entry(move |entry| {
        let (path, is_folder) = (entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir()));
        let is_left_out = rules.as_ref().is_some_and(|rules| rules.matched(path, is_folder).is_ignore());
        !is_left_out && !path.ends_with(".git") && path != charts.as_path()
    });
    let mut found = Vec::new();
    for entry in walk.build().flatten() {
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

/// The names of those `dependencies` of the chart in `folder` that are charts of the same repo.
pub fn local_dependencies<'a>(dependencies: &'a [Node], folder: &Path) -> Vec<&'a str> {
    let is_local = |dependency: &&Node| {
        let inner = dependency["repository"].str().strip_prefix("file://").map(|path| folder.join(path));
        inner.is_some_and(|inner| inner.join(CHART_FILE).is_file() && lies_in_repo_of(&inner, folder))
    };
    dependencies.iter().filter(is_local).map(|dependency| dependency["name"].str()).collect()
}

/// The folders that the chart in `folder` names as dependencies, whether or not they exist.
pub fn dependency_folders(folder: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for source in DEPENDENCY_FILES.iter().filter_map(|name| Source::read(&folder.join(name)).ok()) {
        for dependency in values::parse(&source)["dependencies"].items() {
            let path = dependency["repository"].str().strip_prefix("file://");
            folders.extend(path.map(|path| without_dots(&folder.join(path))));
        }
    }
    folders
}

/// Whether a version is three plain numbers, and so no range.
fn is_exact(version: &str) -> bool {
    version.split('.').map(|part| part.parse::<u64>().is_ok()).eq([true; 3])
}

/// Emacs marks a file that has unsaved edits with a link that leads nowhere.
fn is_editor_lock(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".#"))
}

fn refers_elsewhere(schema: &serde_json::Value) -> bool {
    const BUILT_IN: [&str; 6] = [
        "schema",
        "draft-04/schema",
        "draft-06/schema",
        "draft-07/schema",
        "draft/2019-09/schema",
        "draft/2020-12/schema",
    ];
    let is_elsewhere = |(key, value): (&String, &serde_json::Value)| match (key.as_str(), value.as_str()) {
        ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) => !target.starts_with('#'),
        ("$schema", Some(url)) => {
            let draft = ["http", "https"]
                .iter()
                .find_map(|scheme| url.strip_prefix(scheme)?.strip_prefix("://json-schema.org/"));
            !draft.is_some_and(|draft| BUILT_IN.contains(&draft.trim_end_matches('#')))
        }
        _ => refers_elsewhere(value),
    };
    schema.as_object().into_iter().flatten().any(is_elsewhere)
        || schema.as_array().into_iter().flatten().any(refers_elsewhere)
}

/// If a rule has no equal in Git's syntax, Helm is given everything and decides.
fn ignore_rules(folder: &Path) -> Option<Gitignore> {
    let text = Source::read(&folder.join(IGNORE_FILE)).ok()?;
    let mut rules = GitignoreBuilder::new(folder);
    for line in text.text().lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        rules.add_line(None, &as_gitignore(line)?).ok()?;
    }
    rules.build().ok()
}

/// Helm matches with Go's `filepath.Match`, in which only `^` negates a class, and braces are plain characters.
fn as_gitignore(rule: &str) -> Option<String> {
    if rule.starts_with('!') || rule.contains("**") {
        return None;
    }
    let (mut glob, mut letters, mut is_in_class) = (String::new(), rule.chars(), false);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' | '[' if is_in_class => return None,
            '\\' => glob.extend([letter, letters.next()?]),
            '{' | '}' if !is_in_class => glob.extend(['\\', letter]),
            // No name has a NUL, so it only keeps the `!` from being first.
            '!' if is_in_class && glob.ends_with('[') => glob.push_str("\0!"),
            '[' | ']' => {
                is_in_class = letter == '[';
                glob.push(letter);
            }
            _ => glob.push(letter),
        }
    }
    Some(glob)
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
