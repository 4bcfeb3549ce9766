//! One file, from its bytes to a text that holds objects.

use std::path::Path;
use std::sync::Arc;

use super::RepoReading;
use super::documents;
use super::foreign::{self, FailedStep};
use super::signs::Signs;
use crate::base::diagnostic::{Diagnostic, Failure, OVER_LIMIT, Severity, rules};
use crate::base::limits::FILE_BYTES;
use crate::base::source::{Location, ReadError, Source};
use crate::deliver::output_dir;
use crate::input::discover::{self, Class, PathEntry};
use crate::input::{LfsPointer, STDIN, template};
use crate::k8s::document::Document;
use crate::pipeline::Delivery;
use crate::pipeline::coverage::{Gap, Tally};
use crate::rules::schemas;
use crate::yaml::{self, Node, Text};

rules! {
    /// A file or folder cannot be read as text.
    ///
    /// It may hold a job, and rendering without that job would prune it. Fix the file, or list it under
    /// `exclude` in `muster.toml`.
    UNREADABLE_FILE = "unreadable-file", Invalid, Error;
}

/// A text that may hold objects.
#[derive(Clone)]
pub struct File {
    pub source: Arc<Source>,
    /// Whether the user named it, as opposed to a folder that holds it.
    pub is_named: bool,
    /// Whether kustomize or Helm printed it. The files that they read are accounted for in its place.
    pub is_build: bool,
    /// The namespace of its objects that name none, if that differs from the settings'.
    pub namespace: Option<Text>,
    /// Whether its controller fills in variables whose values only the cluster has.
    pub has_hidden_values: bool,
}

impl File {
    pub fn plain(source: Arc<Source>, is_named: bool) -> Self {
        Self { source, is_named, is_build: false, namespace: None, has_hidden_values: false }
    }

    pub fn built(source: Arc<Source>, namespace: Option<Text>) -> Self {
        Self { is_build: true, namespace, ..Self::plain(source, false) }
    }
}

/// A manifest that was read before its turn.
pub enum EarlyRead {
    Text(Arc<Source>),
    /// A data set in JSON. Its text is dropped at once, since a repo may have hundreds of megabytes of them.
    Data,
}

impl EarlyRead {
    pub fn new(entry: &PathEntry, source: Arc<Source>) -> Self {
        let text = source.text();
        let is_data = is_stray_json(entry) && LfsPointer::parse(text).is_none() && foreign::is_data(text);
        if is_data { Self::Data } else { Self::Text(source) }
    }
}

/// Repos keep data sets, editor settings and lock files in JSON, often huge or with comments.
fn is_stray_json(entry: &PathEntry) -> bool {
    !entry.is_named && entry.path.extension().is_some_and(|extension| extension == "json")
}

/// Reads a manifest, and renders it if it is a template. Whatever else becomes of it goes into the tally.
pub fn read(entry: &PathEntry, reading: RepoReading, tally: &mut Tally) -> Option<File> {
    let (env, settings) = (reading.env, &*reading.env.settings);
    let stdin_name = if entry.path == Path::new(STDIN) { env.selection.stdin_name.as_deref() } else { None };
    let path = stdin_name.unwrap_or(&entry.path);
    let name = reading.files.name(path);
    let is_stray_json = is_stray_json(entry);
    let read = match reading.texts.get(&entry.path) {
        Some(EarlyRead::Data) => return skipped(Location::of_path(name), "is data", entry, tally),
        Some(EarlyRead::Text(source)) => Ok(source.clone()),
        None => reading.files.read(&entry.path),
    };
    let source = match read {
        Ok(source) if stdin_name.is_some() => Source::new(&name, source.text().into()),
        Ok(source) => source,
        Err(ReadError::TooLarge) if is_stray_json => return skipped(Location::of_path(name), "is data", entry, tally),
        Err(error) => {
            tally.refuse(unreadable(&name, &error));
            return None;
        }
    };
    let text = source.text();
    if LfsPointer::parse(text).is_some_and(|pointer| pointer.size <= FILE_BYTES) {
        let gap = Gap::new(
            "it is in Git LFS and was not fetched",
            "run `git lfs pull`, or give actions/checkout `lfs: true`",
        );
        tally.diagnostics.push(gap.of_left_out(source.into(), env.delivery));
        return None;
    }
    if is_stray_json && foreign::is_data(text) {
        return skipped(source.into(), "is data", entry, tally);
    }
    if text.starts_with(output_dir::MARK) {
        if !entry.is_named && !is_in_output_folder(&entry.path, reading) && Signs::of([text], settings).holds_job() {
            let gap = Gap::new("it holds a job, and its first line says that muster wrote it", "remove that line");
            tally.diagnostics.push(gap.of_left_out(source.into(), env.delivery));
            return None;
        }
        return skipped(source.into(), "was written by muster", entry, tally);
    }
    if template::is_partial(&name) {
        return skipped(source.into(), "is a part of other templates", entry, tally);
    }
    if !template::is_template(&name) {
        return Some(File::plain(source, entry.is_named));
    }
    match template::render(source.clone(), path, settings) {
        Ok(rendered) => {
            // What a template did not mean to say must not reach a cluster.
            let severity = if reading.env.delivery == Delivery::Rendered { Severity::Error } else { Severity::Warning };
            tally.diagnostics.extend(rendered.warnings.into_iter().map(|found| Diagnostic { severity, ..found }));
            tally.included.extend(rendered.included.iter().map(|path| reading.files.name(path)));
            Some(File::plain(rendered.source, entry.is_named))
        }
        Err(found) => match foreign::excuse(text, FailedStep::Rendering, entry.is_named, env) {
            Some(reason) => skipped(Location::of_path(name), reason, entry, tally),
            None => {
                tally.refuse(*found);
                None
            }
        },
    }
}

fn skipped(location: Location, reason: &'static str, entry: &PathEntry, tally: &mut Tally) -> Option<File> {
    tally.skip_file(location, reason, entry.is_named);
    None
}

fn is_in_output_folder(path: &Path, reading: RepoReading) -> bool {
    let index = reading.files.read(&path.with_file_name("../kustomization.yaml"));
    index.is_ok_and(|index| index.text().starts_with(output_dir::MARK))
}

pub fn unreadable(path: &Path, error: &ReadError) -> Diagnostic {
    let rule = if matches!(error, ReadError::TooLarge) { &OVER_LIMIT } else { &UNREADABLE_FILE };
    Diagnostic::new(rule, Location::of_path(path), format!("cannot read this: {}", error.cause()), error.fix())
}

/// The CustomResourceDefinitions that `--crd` and the settings name.
pub fn configured_crds(reading: RepoReading) -> Result<Vec<Document>, Failure> {
    let mut crds = Vec::new();
    for path in &reading.env.settings.crds {
        let before = crds.len();
        crds.extend(objects_in(path, reading)?.into_iter().filter(|document| schemas::is_crd(&document.root)));
        if crds.len() == before {
            let message = format!("there is no CustomResourceDefinition in {}", path.display());
            return Err(Failure::new(message, "save the cluster's with `muster snapshot --crds DIR`"));
        }
    }
    Ok(crds)
}

/// The objects under the setting `policies`.
pub fn configured_policies(reading: RepoReading) -> Result<Vec<Document>, Failure> {
    let all = reading.env.settings.policies.iter().map(|path| objects_in(path, reading));
    Ok(all.collect::<Result<Vec<_>, _>>()?.concat())
}

fn objects_in(path: &Path, reading: RepoReading) -> Result<Vec<Document>, Failure> {
    let stop = |found: Diagnostic| Failure::new(found.message, found.help).at(found.location);
    let mut objects = Vec::new();
    for path in discover::manifests_in(path)? {
        let mut tally = Tally::default();
        let Some(File { source, .. }) =
            read(&PathEntry { path, is_named: false, class: Class::Manifest }, reading, &mut tally)
        else {
            tally.diagnostics.pop().map_or(Ok(()), |found| Err(stop(found)))?;
            continue;
        };
        for parsed in yaml::parse(&source).map_err(|error| stop(documents::syntax_error(&source, error)))? {
            let is_object =
                |root: &&Node| (root["apiVersion"].exists() || root["kind"].exists()) && root.kind() != "Kustomization";
            let roots = documents::objects(&parsed.root).into_iter().filter(is_object);
            objects.extend(roots.map(|root| Document { source: source.clone(), root: root.clone() }));
        }
    }
    Ok(objects)
}
