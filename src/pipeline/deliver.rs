//! The deliver stage: the objects of a target that has no error, for a stream or for the output folder.

use std::collections::BTreeMap;
use std::iter;
use std::path::PathBuf;

use super::collisions::SHARED_KIND;
use super::{AppliedBy, Delivery, Target, TargetSpec, placeholders, scope};
use crate::base::diagnostic::Findings;
use crate::base::paths::relative_to;
use crate::config::{Emit, Settings};
use crate::deliver::output_dir::{self, OutputFile, Rendering};
use crate::deliver::{self, hooks};
use crate::input::display_path;
use crate::job::{EMIT_ANNOTATION, Extent, Job, Lowered, Object};
use crate::k8s::document::{DEFAULT_NAMESPACE, Document};
use crate::rules::{self, Subject};
use crate::simulation::{self, Simulation};
use crate::yaml::Node;

/// The subfolder for objects that have no namespace. No namespace can have this name.
const CLUSTER_FOLDER: &str = "_cluster";

/// What takes one file of the output folder.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// A position in `Target::jobs`.
    Job(usize),
    Other(&'a Document),
}

impl Target {
    /// Everything that `render` writes, in order: first the objects that jobs may need, then the jobs.
    pub fn items(&self) -> Vec<Item<'_>> {
        let others = self.inventory.repo.iter().filter(|document| !self.leaves_out(&document.root, None));
        let jobs = (0..self.jobs.len()).filter(|&at| !self.leaves_out(self.jobs[at].root(), Some(&self.jobs[at])));
        others.map(Item::Other).chain(jobs.map(Item::Job)).collect()
    }

    /// Whether `render` omits a hook for deleting or testing a release, which would otherwise run at the first sync.
    /// Argo CD runs such a hook of a plugin app at the right time, unless it has become bare Pods.
    pub(super) fn leaves_out(&self, object: &Node, job: Option<&Job>) -> bool {
        let is_run_later = self.env.selection.is_of_app && job.is_none_or(|job| job.emit == Some(Emit::Jobs));
        matches!(self.delivery, Delivery::Rendered | Delivery::Unsaid)
            && !is_run_later
            && hooks::is_never_installed(object)
    }

    /// The text that `render` writes for an item. It comes in parts, so that a large job is never all in memory twice.
    pub fn encoded(&self, item: Item, encode: impl Fn(&[Node]) -> String) -> impl Iterator<Item = String> {
        const OBJECTS_PER_PART: usize = 256;
        let mut objects = self.objects(item);
        iter::from_fn(move || {
            let part: Vec<_> = objects.by_ref().take(OBJECTS_PER_PART).collect();
            (!part.is_empty()).then(|| encode(&part))
        })
    }

    fn objects(&self, item: Item) -> Box<dyn Iterator<Item = Node> + '_> {
        match item {
            Item::Other(document) if self.delivery == Delivery::AsWritten => {
                Box::new(iter::once(document.root.clone()))
            }
            Item::Other(document) => Box::new(iter::once(deliver::other_object(&document.root, &self.inventory.repo))),
            Item::Job(at) if self.is_verbatim(at) => {
                let objects = simulation::lower(&self.jobs[at], Extent::Whole, None, &self.inventory);
                Box::new(self.without_yielded(at, objects.into_iter()))
            }
            Item::Job(at) => self.applied(at, Extent::Whole),
        }
    }

    /// What a sync applies for the job at this position.
    pub(super) fn delivered(&self, at: usize, extent: Extent) -> Vec<Node> {
        self.applied(at, extent).collect()
    }

    fn applied(&self, at: usize, extent: Extent) -> Box<dyn Iterator<Item = Node> + '_> {
        let job = &self.jobs[at];
        if self.applied_by != AppliedBy::Muster {
            Box::new(iter::once(job.root().clone()))
        } else if job.emit == Some(Emit::Jobs) {
            Box::new(deliver::job_object(job, &self.inventory.repo, &self.settings).into_iter())
        } else {
            Box::new(self.without_yielded(at, deliver::bare_pods(job, &self.inventory, self.outcomes[at].size, extent)))
        }
    }

    pub(super) fn verbatim(&self, at: usize, extent: Extent) -> Vec<Object> {
        Simulation::of(&self.jobs[at], &self.inventory).objects_of(extent)
    }

    fn without_yielded(&self, at: usize, objects: impl Iterator<Item = Object>) -> impl Iterator<Item = Node> {
        let is_yielded = move |node: &Node| {
            node.kind() == SHARED_KIND && self.yielded_accounts[at].iter().any(|name| name == node.name())
        };
        objects.filter(|object| !object.is_indirect).map(|object| object.node).filter(move |node| !is_yielded(node))
    }

    fn is_verbatim(&self, at: usize) -> bool {
        self.delivery == Delivery::Verbatim && self.jobs[at].facts().is_expanded()
    }

    /// The paths that were read, from the root of the settings, if they may be only a part of the env's input.
    pub fn partial_paths(&self) -> Option<Vec<String>> {
        let (selection, settings) = (&self.env.selection, &*self.settings);
        let flagged = if selection.has_source_flags { &settings.sources[..] } else { &[] };
        let paths = selection.named.iter().map(PathBuf::as_path).chain(flagged.iter().map(|source| source.folder()));
        let from_root = |path| relative_to(settings.root(), &display_path(path));
        (!selection.covers_all(settings)).then(|| paths.map(from_root).collect())
    }

    pub fn rendering(&self, encode: fn(&[Node]) -> String) -> Rendering<'_> {
        Rendering {
            files: self.items().into_iter().map(|item| self.output_file(item, encode)).collect(),
            scope: self.partial_paths(),
            moved_away: BTreeMap::new(),
        }
    }

    fn output_file<'a>(&'a self, item: Item<'a>, encode: fn(&[Node]) -> String) -> OutputFile<'a> {
        let (name, document) = match item {
            Item::Other(document) => (file_name(&document.root), document),
            Item::Job(at) => (job_file_name(&self.jobs[at]), &self.jobs[at].document),
        };
        let input = relative_to(self.settings.root(), document.source.path());
        OutputFile { name, input, content: Box::new(move || self.encoded(item, encode).collect()) }
    }
}

/// The job's document with the namespace that it gets.
fn placed(job: &Job) -> Node {
    let mut root = job.root().clone();
    root["metadata"].set("namespace", job.namespace.as_ref());
    root
}

pub(super) fn job_file_name(job: &Job) -> String {
    if job.kind.passes_through {
        file_name(&placed(job))
    } else {
        output_dir::file_name(job.namespace_or_default(), job.kind.id, &job.name)
    }
}

/// Runs the rules about syncing the job, as far as it is known that and how it will be synced.
/// `subject` holds the operator's objects.
pub(super) fn check(subject: &Subject, size: Option<u32>, target: &TargetSpec, findings: &mut Findings) {
    let (delivery, app) = (target.delivery, target.app.as_deref());
    let Subject { job, settings, .. } = *subject;
    let emit = delivery.emit(job.emit);
    if emit.is_some() {
        deliver::check_name(job.root(), findings);
    }
    if emit == Some(Emit::Pods) {
        let pods = Lowered::new(job, deliver::bare_pods(job, subject.inventory, size, Extent::Last).collect());
        let simulation = subject.simulation.with(&pods);
        let delivered = Subject::new(&simulation, settings);
        deliver::check_bare_pods(&delivered, findings);
        findings.unless_reported(|findings| {
            rules::pod::check(&delivered, findings);
            rules::objects::check_made(&delivered, findings);
        });
    } else if let (Delivery::AsWritten, Some(app)) = (delivery, app) {
        return deliver::check_applied_as_written(subject, &app.definition.root, findings);
    } else if is_synced_as_object(job, settings, delivery) {
        deliver::check_job_object(subject, app.map(|app| &app.definition.root), findings);
    } else {
        return;
    }
    placeholders::check_delivered(job, settings, findings);
    if let Some(app) = app.filter(|app| app.is_automatic && !app.prunes && job.is_renamed_on_edit()) {
        deliver::report_no_pruning(&app.definition, findings);
    }
    if job.has_revision_in_name() {
        deliver::check_renamed(subject, findings);
    }
}

/// Whether it is known that muster delivers the job, in either form.
pub(super) fn is_delivered(job: &Job, settings: &Settings, delivery: Delivery) -> bool {
    delivery.emit(job.emit) == Some(Emit::Pods) || is_synced_as_object(job, settings, delivery)
}

/// A kind that is always delivered as its object may just as well be applied by hand, so `check` needs a sign of a sync.
fn is_synced_as_object(job: &Job, settings: &Settings, delivery: Delivery) -> bool {
    let is_set_up = settings.emit.is_some() || settings.out.is_some() || job.is_replaced_on_edit();
    let is_synced = match delivery {
        Delivery::Rendered => true,
        Delivery::Unsaid => is_set_up || job.root().annotations()[EMIT_ANNOTATION].exists(),
        Delivery::Verbatim | Delivery::AsWritten | Delivery::Never => false,
    };
    job.emit == Some(Emit::Jobs) && is_synced
}

/// The name holds the object's group, which tells a `batch` Job from Volcano's.
fn file_name(object: &Node) -> String {
    let unnamed = if scope::has_no_namespace_folder(object) { CLUSTER_FOLDER } else { DEFAULT_NAMESPACE };
    let kind = [object.kind(), object.group()].join(".");
    let name = object["metadata"]["name"].or(&object["metadata"]["generateName"]).str();
    output_dir::file_name(
        object["metadata"]["namespace"].non_empty().map_or(unnamed, Node::str),
        kind.trim_end_matches('.'),
        name,
    )
}
