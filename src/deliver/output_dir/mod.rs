//! The folder that `render --out` keeps: a file for each job or other object, and a kustomization.

mod index;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use rayon::prelude::*;

use self::index::{INDEX, InputFiles};
pub use self::update::write;
use crate::base::diagnostic::Failure;
use crate::base::source::{decode, io_cause};
use crate::yaml::Node;

/// Starts every file of an output folder. muster replaces or removes no file without it, and reads none with it.
pub const MARK: &str = "# Written by muster.";
const HEADER: &str = "# Written by muster. Do not edit: change the source and render again.\n";

/// A file that the folder should have.
pub struct OutputFile<'a> {
    /// It comes from [`file_name`].
    pub name: String,
    /// The input file, relative to the root of the repo.
    pub input: String,
    pub content: Box<dyn Fn() -> String + Sync + 'a>,
}

/// What a run renders, and how much of the folder it speaks for.
pub struct Rendering<'a> {
    pub files: Vec<OutputFile<'a>>,
    /// The paths that were read, relative to the root of the repo. `None` if they are all of them.
    pub scope: Option<Vec<String>>,
    /// Files whose objects have moved to an input outside the scope, with that input. They stay as they are.
    pub moved_away: InputFiles,
}

impl Rendering<'_> {
    /// Whether this run has read an input file.
    pub fn covers(&self, input: &str) -> bool {
        let is_under = |path: &String| !input.is_empty() && Path::new(input).starts_with(path);
        self.scope.as_ref().is_none_or(|scope| scope.iter().any(is_under))
    }
}

/// The input files that the folder was rendered from, relative to the root of the repo.
pub fn inputs(folder: &Path) -> Result<BTreeSet<String>, Failure> {
    Ok(index::parse(&read_own(folder, INDEX)?.unwrap_or_default())?.inputs.into_values().collect())
}

/// One file that is not as it should be.
pub struct FileChange<T> {
    pub name: String,
    pub existed: bool,
    /// `None` if the file is to be removed.
    pub wanted: Option<T>,
}

/// `<folder>/<kind>-<name>.yaml`, with nothing in it that could leave the folder or clash where case is ignored.
pub fn file_name(folder: &str, kind: &str, name: &str) -> String {
    format!("{}/{}.yaml", safe(folder), safe(&format!("{}-{name}", kind.to_lowercase())))
}

fn safe(text: &str) -> String {
    const LONGEST: usize = 200;
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' => encoded.push(byte.into()),
            b'-' | b'.' if !encoded.is_empty() => encoded.push(byte.into()),
            _ => encoded += &format!("%{byte:02x}"),
        }
    }
    if encoded.len() <= LONGEST {
        encoded
    } else {
        format!("{}~{}", &encoded[..LONGEST], crate::k8s::digest::hex(&Node::from(text), 16))
    }
}

/// What `describe` says of each file that differs, given its path, its text and the text that it should have.
pub fn diff(
    folder: &Path,
    rendering: &Rendering,
    describe: impl Fn(&Path, &str, &str) -> String + Sync,
) -> Result<String, Failure> {
    let found = compare(folder, rendering, &|name, old, new| Ok(describe(&folder.join(name), old, new)))?;
    let removal = |name: &str| Ok(describe(&folder.join(name), &read_own(folder, name)?.unwrap_or_default(), ""));
    found.differences.into_iter().map(|change| change.wanted.map_or_else(|| removal(&change.name), Ok)).collect()
}

/// Fails if something is in the way of [`write`].
pub fn check_writable(folder: &Path, rendering: &Rendering) -> Result<(), Failure> {
    compare(folder, rendering, &|_, _, _| Ok(())).map(drop)
}

struct FolderChange<T> {
    /// The kustomization, if it differs, is last.
    differences: Vec<FileChange<T>>,
    /// It covers every file that is in the folder before or after.
    inputs: InputFiles,
}

type Prepare<'a, T> = &'a (dyn Fn(&str, &str, &str) -> Result<T, Failure> + Sync);

/// Calls `prepare` with the name, old text and new text of each file to write, so that few are in memory at once.
fn compare<T: Send>(folder: &Path, rendering: &Rendering, prepare: Prepare<T>) -> Result<FolderChange<T>, Failure> {
    let against = |name: &str, new: &str| {
        let old = read_own(folder, name)?;
        if old.as_deref() == Some(new) {
            return Ok(None);
        }
        let wanted = Some(prepare(name, old.as_deref().unwrap_or_default(), new)?);
        Ok::<_, Failure>(Some(FileChange { name: name.into(), existed: old.is_some(), wanted }))
    };
    let before = index::parse(&read_own(folder, INDEX)?.unwrap_or_default())?;
    if before.is_interrupted && rendering.scope.is_some() {
        return Err(Failure::new(
            format!("an earlier render of {} was interrupted", folder.display()),
            "render once with no PATH, to complete it",
        ));
    }
    let compare_entry = |entry: &OutputFile| {
        let content = (entry.content)();
        // A suspended job may have no object, and then has no file.
        if content.is_empty() {
            return Ok(None);
        }
        Ok(Some((entry.name.clone(), entry.input.clone(), against(&entry.name, &format!("{HEADER}{content}"))?)))
    };
    let compared: Vec<_> = rendering.files.par_iter().map(compare_entry).collect::<Result<_, Failure>>()?;
    let (mut differences, mut listed) = (Vec::new(), BTreeMap::new());
    for (name, input, difference) in compared.into_iter().flatten() {
        listed.insert(name, input);
        differences.extend(difference);
    }
    let mut inputs = listed.clone();
    let rendered: BTreeSet<_> = rendering.files.iter().map(|file| &file.name).collect();
    for name in own_files(folder, &listed)? {
        let input = rendering.moved_away.get(&name).or(before.inputs.get(&name)).cloned().unwrap_or_default();
        if rendering.covers(&input) || rendered.contains(&name) {
            differences.push(FileChange { name: name.clone(), existed: true, wanted: None });
        } else {
            listed.insert(name.clone(), input.clone());
        }
        inputs.insert(name, input);
    }
    differences.extend(against(INDEX, &index::text(&listed, false))?);
    Ok(FolderChange { differences, inputs })
}

/// The text of a file that muster wrote, or `None` if there is no file. Anything else in its place is refused.
fn read_own(folder: &Path, name: &str) -> Result<Option<String>, Failure> {
    let path = folder.join(name);
    let foreign = |path: &Path| {
        Failure::new(
            format!("{} is in the way, and muster did not write it", path.display()),
            "move it, or render to another folder",
        )
    };
    if let Some((parent, _)) = name.split_once('/')
        && folder.join(parent).is_symlink()
    {
        return Err(foreign(&folder.join(parent)));
    }
    match fs::symlink_metadata(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unreadable(&path, &error)),
        Ok(metadata) if !metadata.is_file() => Err(foreign(&path)),
        Ok(_) => marked_text(&path)?.map(Some).ok_or_else(|| foreign(&path)),
    }
}

fn marked_text(path: &Path) -> Result<Option<String>, Failure> {
    let bytes = fs::read(path).map_err(|error| unreadable(path, &error))?;
    Ok(decode(&bytes).ok().filter(|text| text.starts_with(MARK)))
}

/// The files that muster wrote here, other than the `known` ones. An output folder inside this one has its own kustomization.
fn own_files(folder: &Path, known: &InputFiles) -> Result<Vec<String>, Failure> {
    let mut names = Vec::new();
    for parent in
        children(folder, fs::FileType::is_dir)?.into_iter().filter(|parent| !folder.join(parent).join(INDEX).exists())
    {
        for name in
            children(&folder.join(&parent), fs::FileType::is_file)?.into_iter().map(|file| format!("{parent}/{file}"))
        {
            if name.ends_with(".yaml") && !known.contains_key(&name) && marked_text(&folder.join(&name))?.is_some() {
                names.push(name);
            }
        }
    }
    Ok(names)
}

/// Sorted names, without links.
fn children(folder: &Path, wanted: fn(&fs::FileType) -> bool) -> Result<Vec<String>, Failure> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|error| unreadable(folder, &error))?,
    };
    let entries = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| wanted(&kind)));
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

fn unreadable(path: &Path, error: &std::io::Error) -> Failure {
    Failure::new(format!("cannot read {}: {}", path.display(), io_cause(error)), "check the path and its permissions")
}
