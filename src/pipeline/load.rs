//! From files to jobs and the objects beside them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::discover;
use super::file::{self, Content, File};
use super::review::Tally;
use super::schemas::Schemas;
use super::skip;
use crate::config::Settings;
use crate::diagnostic::{Diagnostic, Failure, Findings, Location, OVER_LIMIT, rules};
use crate::document::Document;
use crate::job::Job;
use crate::kinds::{self, Recognized};
use crate::schema::Verdict;
use crate::source::{Located, Source, Span};
use crate::yaml::Parsed;
use crate::{files, limits};

rules! {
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

enum Item {
    /// With whether it is sound so far. `None` if it is too broken to go on with.
    Job(Option<Box<(Job, bool)>>),
    Other(Document),
}

#[derive(Default)]
pub struct Loaded {
    /// Each with whether it is sound so far.
    pub jobs: Vec<(Job, bool)>,
    pub others: Vec<Document>,
    pub tally: Tally,
}

impl Extend<Self> for Loaded {
    fn extend<T: IntoIterator<Item = Self>>(&mut self, parts: T) {
        for part in parts {
            self.jobs.extend(part.jobs);
            self.others.extend(part.others);
            self.tally.absorb(part.tally);
        }
    }
}

impl Loaded {
    fn skip(&mut self, location: Location, reason: &str, was_named: bool) {
        self.tally.skipped += 1;
        if was_named {
            let message = format!("this is left out, since it {reason}");
            let help = "nothing to do, unless it was meant to be a job";
            self.tally.diagnostics.push(Diagnostic::new(&SKIPPED_DOCUMENT, location, message, help));
        }
    }

    fn add_document(&mut self, parsed: Parsed, source: &Arc<Source>, was_named: bool, loader: &Loader) {
        let mut minds_duplicates = false;
        for root in file::objects(&parsed.root) {
            let document = Document { source: source.clone(), root: root.clone() };
            let mut findings = document.findings();
            match read_object(document, &loader.schemas, loader.settings, &mut findings) {
                Ok(Item::Job(job)) => {
                    minds_duplicates |= job.as_deref().is_none_or(|(job, _)| !job.ignores(&DUPLICATE_KEY));
                    self.tally.jobs += 1;
                    self.jobs.extend(job.map(|job| *job));
                }
                Ok(Item::Other(document)) => {
                    minds_duplicates = true;
                    self.others.push(document);
                }
                Err(reason) => self.skip(Location { source: source.clone(), span: root.span() }, reason, was_named),
            }
            self.tally.diagnostics.append(&mut findings.list);
        }
        for duplicate in parsed.duplicate_keys.iter().filter(|_| minds_duplicates) {
            let key = crate::words::excerpt(&duplicate.key);
            let message = format!("`{key}` is set twice, and the first value is dropped");
            let location = Location { source: source.clone(), span: duplicate.second };
            let found = Diagnostic::new(&DUPLICATE_KEY, location, message, "merge the two");
            self.tally.diagnostics.push_mut(found).related(duplicate.first, "the first");
        }
    }
}

pub struct Loader<'a> {
    pub schemas: Schemas,
    settings: &'a Settings,
}

impl<'a> Loader<'a> {
    /// Loads each file that a rule may consult, and returns those that hold only jobs, still to be loaded.
    pub fn open(paths: &[PathBuf], settings: &'a Settings) -> Result<(Self, Loaded, Vec<File>), Failure> {
        let discovery = discover::discover(paths, settings)?;
        let mut files: Vec<_> = discovery.inputs.into_par_iter().map(|input| File::read(input, settings)).collect();
        let crds: Vec<_> = files.iter().flat_map(File::crds).chain(configured_crds(settings)?).collect();
        let loader = Self { schemas: Schemas::new(crds.iter()), settings };

        let mut loaded = Loaded::default();
        loaded.tally.skipped = discovery.skipped + remove_patches(&mut files);
        loaded.tally.diagnostics.extend(discovery.obstacles.iter().map(|(path, error)| file::unreadable(path, error)));
        for path in discovery.barred {
            loaded.skip(Location::of_path(path), "is a snapshot, a CRD, a values file or output", true);
        }
        let (job_files, consulted) = files.into_iter().partition(File::holds_only_jobs);
        loaded.extend(loader.load_all(consulted));
        Ok((loader, loaded, job_files))
    }

    pub fn load_all(&self, files: Vec<File>) -> Vec<Loaded> {
        files.into_par_iter().map(|file| self.load(file)).collect()
    }

    pub fn load(&self, file: File) -> Loaded {
        let (mut loaded, source, was_named) = (Loaded::default(), file.source.clone(), file.input.named);
        match file.into_content() {
            Content::Skipped(reason) => loaded.skip(Location { source, span: Span::NONE }, reason, was_named),
            Content::Broken(found) => {
                loaded.tally.diagnostics.push(*found);
                loaded.tally.sources.push(source);
            }
            Content::Documents(documents) => {
                documents.into_iter().for_each(|parsed| loaded.add_document(parsed, &source, was_named, self));
                let holds_objects = loaded.tally.jobs + loaded.others.len() > 0;
                loaded.tally.sources.extend(holds_objects.then_some(source));
            }
        }
        loaded
    }
}

/// Takes out the files that a kustomization names as patches, and counts them.
fn remove_patches(files: &mut Vec<File>) -> usize {
    let kustomizations = files.iter().filter(|file| skip::is_kustomization(&file.input.path));
    let patches: HashSet<_> =
        kustomizations.flat_map(|file| file.roots().flat_map(|root| skip::patches(&file.input.path, root))).collect();
    let is_patch = |file: &mut File| {
        !file.input.named && !patches.is_empty() && patches.contains(&files::without_dots(&file.input.path))
    };
    files.extract_if(.., is_patch).count()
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
            if let Content::Broken(found) = file.into_content() {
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

/// A job or another object, or else the reason to skip the document.
fn read_object(
    mut document: Document,
    schemas: &Schemas,
    settings: &Settings,
    findings: &mut Findings,
) -> Result<Item, &'static str> {
    const BROKEN: Item = Item::Job(None);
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
    Ok(Item::Job(job.map(|job| Box::new((job, !findings.has_invalid())))))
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
