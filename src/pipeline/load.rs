//! From files to jobs and the objects beside them.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::discover::{self, Input, STDIN};
use super::schemas::{self, Schemas};
use super::skip;
use crate::config::Settings;
use crate::diagnostic::{Diagnostic, Failure, Findings, Location, OVER_LIMIT, rules};
use crate::document::Document;
use crate::job::Job;
use crate::kinds::{self, Recognized};
use crate::schema::Verdict;
use crate::source::{Located, ReadError, Source, Span};
use crate::yaml::{self, Node, Parsed};
use crate::{files, limits, template, tree};

rules! {
    /// A file or folder cannot be read as text.
    ///
    /// It may hold a job, and rendering without that job would prune it. Mend the file, or list it under
    /// `exclude` in `muster.toml`.
    UNREADABLE_FILE = "unreadable-file", Invalid, Error;

    /// A file is not valid YAML.
    ///
    /// kubectl would refuse it too. The fault is at the marked place or, with an unclosed quote or bracket,
    /// somewhat before it.
    YAML_SYNTAX = "yaml-syntax", Invalid, Error;

    /// A map has the same key twice.
    ///
    /// kubectl keeps the last and drops the first in silence, such as a whole `env` list. Merge the two.
    DUPLICATE_KEY = "duplicate-key", Pitfall, Error;

    /// A file that was named on the command line holds something that muster leaves out.
    ///
    /// YAML that is no Kubernetes object, and the control objects of kustomize, Argo CD and Flux, are neither
    /// checked nor rendered. In a folder they are only counted.
    SKIPPED_DOCUMENT = "skipped-document", Pitfall, Note;
}

pub enum Item {
    /// `job` is `None` if it is too broken to go on with.
    Job {
        job: Option<Box<Job>>,
        is_sound: bool,
    },
    Other(Document),
}

#[derive(Default)]
pub struct Loaded {
    pub items: Vec<Item>,
    pub sources: Vec<Arc<Source>>,
    pub skipped: usize,
    pub diagnostics: Vec<Diagnostic>,
}

impl Loaded {
    fn skip(&mut self, source: &Arc<Source>, span: Span, reason: &str, was_named: bool) {
        self.skipped += 1;
        if was_named {
            let (location, message) =
                (Location { source: source.clone(), span }, format!("this is left out, since it {reason}"));
            self.diagnostics.push(Diagnostic::new(
                &SKIPPED_DOCUMENT,
                location,
                message,
                "nothing to do, unless it was meant to be a job",
            ));
        }
    }
}

struct File {
    input: Input,
    source: Arc<Source>,
    content: Content,
}

enum Content {
    Documents(Vec<Parsed>),
    /// With the reason, to follow "it".
    Skipped(&'static str),
    Broken(Box<Diagnostic>),
}

pub fn load(paths: &[PathBuf], settings: &Settings) -> Result<Loaded, Failure> {
    let discovery = discover::discover(paths, settings)?;
    let files: Vec<_> = discovery.inputs.into_par_iter().map(|input| File::read(input, settings)).collect();
    let kustomizations = files.iter().filter(|file| skip::is_kustomization(&file.input.path));
    let patches: HashSet<_> =
        kustomizations.flat_map(|file| file.roots().flat_map(|root| skip::patches(&file.input.path, root))).collect();
    let crds: Vec<_> = files.iter().flat_map(File::crds).chain(configured_crds(settings)?).collect();
    let schemas = Schemas::new(crds.iter());

    let is_patch =
        |input: &Input| !input.named && !patches.is_empty() && patches.contains(&files::without_dots(&input.path));
    let parts: Vec<_> = files
        .into_par_iter()
        .map(|file| {
            if is_patch(&file.input) {
                Loaded { skipped: 1, ..Loaded::default() }
            } else {
                file.load(&schemas, settings)
            }
        })
        .collect();
    let mut all = Loaded { skipped: discovery.skipped, ..Loaded::default() };
    all.diagnostics
        .extend(discovery.obstacles.iter().map(|(path, error)| unreadable(path, error)).chain(schemas.defects()));
    for path in discovery.barred {
        all.skip(
            &Arc::new(Source::new(path, String::new())),
            Span::NONE,
            "is a snapshot, a CRD, a values file or output",
            true,
        );
    }
    for part in parts {
        all.items.extend(part.items);
        all.sources.extend(part.sources);
        all.diagnostics.extend(part.diagnostics);
        all.skipped += part.skipped;
    }
    Ok(all)
}

fn configured_crds(settings: &Settings) -> Result<Vec<Document>, Failure> {
    let mut crds = Vec::new();
    for path in &settings.crds {
        let before = crds.len();
        for file in discover::discover(std::slice::from_ref(path), &Settings::default())?
            .inputs
            .into_iter()
            .map(|input| File::read(input, settings))
        {
            crds.extend(file.crds());
            if let Content::Broken(found) = file.content {
                return Err(Failure { message: found.message, help: found.help, location: Some(found.location) });
            }
        }
        if crds.len() == before {
            let message = format!("there is no CustomResourceDefinition in {}", path.display());
            return Err(Failure::new(message, "save one with `kubectl get crd NAME -o yaml`"));
        }
    }
    Ok(crds)
}

fn unreadable(path: &Path, error: &ReadError) -> Diagnostic {
    let rule = if matches!(error, ReadError::TooLarge) { &OVER_LIMIT } else { &UNREADABLE_FILE };
    let location = Location { source: Arc::new(Source::new(path, String::new())), span: Span::NONE };
    Diagnostic::new(rule, location, format!("cannot read this: {}", error.cause()), error.fix())
}

/// The objects of a document: itself, or the items of a `List`.
fn objects(root: &Node) -> Vec<&Node> {
    if root.kind().ends_with("List") && root["items"].is_list() {
        root["items"].items().iter().flat_map(objects).collect()
    } else {
        vec![root]
    }
}

fn parse(source: &Arc<Source>) -> Content {
    match yaml::parse(source.text()) {
        Ok(documents) if documents.is_empty() => Content::Skipped("holds no document"),
        Ok(documents)
            if documents.iter().flat_map(|document| objects(&document.root)).any(skip::is_from_cluster_dump) =>
        {
            Content::Skipped("is a snapshot of a cluster")
        }
        Ok(documents) => Content::Documents(documents),
        Err(error) => {
            let (rule, lead) =
                if error.over_limit { (&OVER_LIMIT, "") } else { (&YAML_SYNTAX, "this is not valid YAML: ") };
            let location = Location { source: source.clone(), span: error.span };
            Content::Broken(Box::new(Diagnostic::new(rule, location, format!("{lead}{}", error.cause), error.fix)))
        }
    }
}

impl File {
    fn read(input: Input, settings: &Settings) -> Self {
        let path = discover::display_path(&input.path);
        let read = if input.path == Path::new(STDIN) {
            Source::read_from(&path, io::stdin().lock(), 0)
        } else {
            Source::read(&path)
        };
        // Repos keep data sets, editor settings and lock files in JSON, often huge or with comments.
        let is_stray_json = !input.named && path.extension().is_some_and(|extension| extension == "json");
        let text = match read {
            Err(ReadError::TooLarge) if is_stray_json => Err(Content::Skipped("is data")),
            Err(error) => Err(Content::Broken(Box::new(unreadable(&path, &error)))),
            Ok(source) if is_stray_json && !source.text().contains("\"kind\"") => Err(Content::Skipped("is data")),
            Ok(source) if source.text().starts_with(tree::MARK) => Err(Content::Skipped("was written by muster")),
            Ok(_) if template::is_partial(&path) => Err(Content::Skipped("is a part of other templates")),
            Ok(source) if template::is_template(&path) => {
                template::render(Arc::new(source), settings).map_err(Content::Broken)
            }
            Ok(source) => Ok(source),
        };
        match text.map(Arc::new) {
            Ok(source) => Self { input, content: parse(&source), source },
            Err(content) => Self { input, content, source: Arc::new(Source::new(path, String::new())) },
        }
    }

    fn roots(&self) -> impl Iterator<Item = &Node> {
        let documents = if let Content::Documents(documents) = &self.content { &documents[..] } else { &[] };
        documents.iter().flat_map(|document| objects(&document.root))
    }

    fn crds(&self) -> impl Iterator<Item = Document> {
        self.roots()
            .filter(|root| schemas::is_crd(root))
            .map(|root| Document { source: self.source.clone(), root: root.clone() })
    }

    fn load(self, schemas: &Schemas, settings: &Settings) -> Loaded {
        let mut loaded = Loaded::default();
        let documents = match self.content {
            Content::Documents(documents) => documents,
            Content::Skipped(reason) => {
                loaded.skip(&self.source, Span::NONE, reason, self.input.named);
                return loaded;
            }
            Content::Broken(found) => {
                return Loaded { sources: vec![self.source], diagnostics: vec![*found], ..loaded };
            }
        };
        for Parsed { root, duplicate_keys } in documents {
            let first_item = loaded.items.len();
            for root in objects(&root) {
                let document = Document { source: self.source.clone(), root: root.clone() };
                let mut findings = document.findings();
                match read_object(document, schemas, settings, &mut findings) {
                    Ok(item) => loaded.items.push(item),
                    Err(reason) => loaded.skip(&self.source, root.span(), reason, self.input.named),
                }
                loaded.diagnostics.append(&mut findings.list);
            }
            if loaded.items[first_item..]
                .iter()
                .any(|item| !matches!(item, Item::Job { job: Some(job), .. } if job.ignores(&DUPLICATE_KEY)))
            {
                for duplicate in duplicate_keys {
                    let message = format!(
                        "`{}` is set twice, and the first value is dropped",
                        crate::words::excerpt(&duplicate.key)
                    );
                    let location = Location { source: self.source.clone(), span: duplicate.second };
                    loaded
                        .diagnostics
                        .push_mut(Diagnostic::new(&DUPLICATE_KEY, location, message, "merge the two"))
                        .related(duplicate.first, "the first");
                }
            }
        }
        loaded.sources.extend((!loaded.items.is_empty()).then_some(self.source));
        loaded
    }
}

/// A job or another object, or else the reason to skip the document.
fn read_object(
    mut document: Document,
    schemas: &Schemas,
    settings: &Settings,
    findings: &mut Findings,
) -> Result<Item, &'static str> {
    const BROKEN: Item = Item::Job { job: None, is_sound: false };
    let kind = match kinds::recognize(&document.root, findings) {
        Recognized::Job(kind) => Some(kind),
        Recognized::NearMiss => return Ok(BROKEN),
        Recognized::Other => skip::reason(&document.root).map_or(Ok(None), Err)?,
    };
    let mut checked = document.root.clone();
    let verdict = schemas.find(&checked, kind).map_or(Verdict::Valid, |schema| schema.check(&mut checked, findings));
    let Some(kind) = kind else {
        crate::rules::objects::check_written(&document.root, findings);
        if !schemas.declares_cluster_wide(&document.root).unwrap_or_else(|| skip::is_cluster_wide(&document.root)) {
            document.root["metadata"].set_default("namespace", settings.namespace.as_deref());
        }
        return Ok(Item::Other(document));
    };
    if verdict == Verdict::Unusable {
        return Ok(BROKEN);
    }
    let mut generic = document.findings();
    crate::rules::objects::check_written(&checked, &mut generic);
    let job = Job::read(kind, Document { root: checked, ..document }, settings, findings)
        .filter(|job| within_replica_limit(job, findings));
    // The kind's own word on its name is the stricter and the more useful.
    generic.list.retain(|found| !findings.list.iter().any(|own| own.location.span == found.location.span));
    findings.list.append(&mut generic.list);
    findings.list.retain(|found| !job.as_ref().is_some_and(|job| job.ignores(found.rule)));
    Ok(Item::Job { job: job.map(Box::new), is_sound: !findings.has_invalid() })
}

fn within_replica_limit(job: &Job, findings: &mut Findings) -> bool {
    let largest = job.auto_size.as_ref().map(|auto| job.resized(auto.largest()));
    let job = largest.as_ref().unwrap_or(job);
    let biggest_role =
        job.roles.iter().max_by_key(|role| role.replicas).filter(|_| job.pod_count() > limits::REPLICAS_PER_JOB);
    if let Some(role) = biggest_role {
        let message =
            format!("{} Pods are over the replica limit of {} for one job", job.pod_count(), limits::REPLICAS_PER_JOB);
        findings.report(&OVER_LIMIT, job.count_span(role), message, "lower the count");
    }
    biggest_role.is_none()
}
