//! From a job of Kubeflow's older kinds to a TrainJob, and what differs between any job and its successor.

mod compare;
mod convert;
mod dependents;
mod difference;
mod mpi;
mod pods;
mod replicated_job;
mod runtimes;
mod text;
mod variables;

use std::ops::Range;

pub use self::compare::{Side, compare};
use self::convert::{API_VERSION, Converted, NAMESPACED};
pub use self::dependents::{MentionIndex, dependents};
pub use self::difference::Difference;
use self::replicated_job::Runtime;
use self::runtimes::RuntimeStock;
use crate::base::diagnostic::Failure;
use crate::base::source::Source;
use crate::cluster::Inventory;
use crate::config::Settings;
use crate::job::Job;
use crate::k8s::document::Document;
use crate::kinds;
use crate::simulation::{Processes, Simulation};
use crate::yaml::{self, Node, map};

pub const KINDS: [&str; 4] = ["PyTorchJob", "MPIJob", "JAXJob", "XGBoostJob"];

pub struct Migration<'a> {
    pub old: &'a Job,
    /// The TrainJob, after its runtime if this is the first job to use that.
    pub text: String,
    /// What `text` replaces in the job's file. It is `None` if the job is no document of a plain YAML file.
    pub range: Option<Range<usize>>,
    /// The kind and the name of the runtime.
    pub runtime: String,
    /// The losses come first.
    pub differences: Vec<Difference>,
}

impl Migration<'_> {
    pub fn has_loss(&self) -> bool {
        self.differences.iter().any(|difference| difference.is_loss)
    }

    /// The documents of `text` as a later run would read them. The TrainJob is the last.
    fn documents(&self) -> Vec<Document> {
        let source = Source::new(self.old.document.source.path(), self.text.clone());
        let placed = |mut root: Node| {
            root["metadata"].set_default("namespace", &self.old.root()["metadata"]["namespace"]);
            Document { source: source.clone(), root }
        };
        yaml::parse(&source).unwrap_or_default().into_iter().map(|parsed| placed(parsed.root)).collect()
    }
}

/// Migrates jobs of one target. With `runtime` they all use that one, which must exist.
pub fn migrate<'a>(
    jobs: &[&'a Job],
    runtime: Option<&str>,
    inventory: &Inventory,
    settings: &Settings,
) -> Result<Vec<Migration<'a>>, Failure> {
    // Trainer refuses a job that is applied before its runtime, so the job that is written first gets a shared one.
    let mut jobs = jobs.to_vec();
    jobs.sort_by_cached_key(|job| {
        (job.document.source.path().to_owned(), job.document.headline().range().map(|range| range.start))
    });
    let (mut stock, mut drafts, mut lent) = (RuntimeStock::new(inventory), Vec::new(), Vec::new());
    for old in jobs {
        let named = runtime.map(|name| stock.named(name, old)).transpose()?;
        // It may belong to another target, whose objects the comparison would not see.
        lent.extend(named.clone().map(|root| Document { root, ..old.document.clone() }));
        let migration = draft(old, named, &mut stock, inventory, settings);
        let documents = migration.documents();
        drafts.push((migration, documents));
    }

    let runtimes = drafts.iter().flat_map(|(_, documents)| documents).filter(|it| it.root.kind() == NAMESPACED);
    let known = inventory.repo.iter().chain(runtimes).cloned().chain(lent).collect();
    let extended = Inventory::new(inventory.snapshot.clone(), known);
    let mentions = MentionIndex::new(extended.repo.iter().map(|document| &document.root));
    let conclude = |(mut migration, mut documents): (Migration<'a>, Vec<Document>)| {
        let old = Side { job: migration.old, inventory, settings };
        migration.differences.extend(match read(documents.pop(), &extended, settings) {
            Ok(new) => compare(old, Side { job: &new, inventory: &extended, ..old }, &mentions),
            Err(reason) => vec![Difference::loss("job", format!("Trainer would refuse it: {reason}"))],
        });
        migration.differences.sort_by_key(|difference| !difference.is_loss);
        migration
    };
    Ok(drafts.into_iter().map(conclude).collect())
}

/// Converts a job and writes its text. Its differences are only those that no comparison would show.
fn draft<'a>(
    old: &'a Job,
    named: Option<Node>,
    stock: &mut RuntimeStock,
    inventory: &Inventory,
    settings: &Settings,
) -> Migration<'a> {
    let awake = Side { job: old, inventory, settings }.awake();
    let simulation = Simulation::of(&awake, inventory);
    let processes = Processes::of(&simulation, &settings.accelerators);
    let Converted { mut job, spec, differences } =
        convert::convert(old, &processes, if named.is_some() { Runtime::Named } else { Runtime::Own });
    let mut documents = Vec::new();
    let runtime = named.or_else(|| stock.shared(old, &spec)).unwrap_or_else(|| {
        let new = stock.add(old, spec);
        documents.push(new.clone());
        new
    });
    job["spec"].set("runtimeRef", map! { "kind" => runtime.kind(), "name" => runtime.name() });
    documents.push(job);
    // An app gives its namespace to a job that names none, and another app may give the same file another.
    if !old.root()["metadata"]["namespace"].is_written() {
        documents.iter_mut().for_each(|root| _ = root["metadata"].remove("namespace"));
    }
    let written = text::write(old, documents.iter());
    Migration {
        old,
        runtime: format!("{} {}", runtime.kind(), runtime.name()),
        differences: differences.into_iter().chain(written.lost_comments).chain(built_text(old)).collect(),
        text: written.text,
        range: written.range,
    }
}

/// The remark on a job that an overlay or a chart builds from another file.
fn built_text(old: &Job) -> Option<Difference> {
    let (builder, place) = (&old.document.source, old.document.location(&old.root()["kind"]).traced());
    (builder.is_built() && builder.path() != place.source.path()).then(|| {
        let text = format!(
            "it is printed as {} builds it, with the names, the namespace and the values that it gets there; \
            take those out before it goes into {}",
            builder.name(),
            place.source.name()
        );
        Difference { is_loss: false, topic: "text", text }
    })
}

fn read(document: Option<Document>, inventory: &Inventory, settings: &Settings) -> Result<Job, String> {
    let (document, kind) =
        document.zip(kinds::find(API_VERSION, "TrainJob", settings)).ok_or("its text cannot be read")?;
    let mut findings = document.findings();
    let job = Job::read(kind, document, settings, inventory, &mut findings);
    let refusal = findings.into_diagnostics().into_iter().find(|found| found.is_refusal());
    match (job, refusal) {
        (Some(job), None) => Ok(job),
        (_, refusal) => Err(refusal.map(|found| found.message).unwrap_or_default()),
    }
}
