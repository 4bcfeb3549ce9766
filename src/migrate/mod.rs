//! From a job of Kubeflow's older kinds to a TrainJob, and what differs between any job and its successor.

mod compare;
mod convert;
mod dependents;
mod difference;
mod mpi;
mod pods;
mod text;
mod variables;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;

pub use self::compare::{Side, compare};
use self::convert::{API_VERSION, Converted, NAMESPACED, Runtime};
pub use self::dependents::{MentionIndex, dependents};
pub use self::difference::Difference;
use crate::base::diagnostic::Failure;
use crate::base::source::Source;
use crate::cluster::Inventory;
use crate::config::Settings;
use crate::job::Job;
use crate::k8s::digest;
use crate::k8s::document::Document;
use crate::yaml::{self, Node, Text, text};
use crate::{kinds, simulation};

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
}

/// Migrates jobs of one target. With `runtime` they all use that one, which must exist.
pub fn migrate<'a>(
    jobs: &[&'a Job],
    runtime: Option<&str>,
    inventory: &Inventory,
    settings: &Settings,
) -> Result<Vec<Migration<'a>>, Failure> {
    let known: Vec<_> = kinds::referenced().filter(|it| it.kind.ends_with(NAMESPACED)).collect();
    let (mut new_names, mut drafts, mut lent) = (HashSet::new(), Vec::new(), Vec::new());
    let mut shareable = HashMap::new();
    for document in inventory.repo.iter().filter(|it| it.root.kind() == NAMESPACED) {
        shareable.entry(sharing_key(document, &document.root["spec"])).or_insert_with(|| document.root.clone());
    }
    // Trainer refuses a job that is applied before its runtime, so the job that is written first gets a shared one.
    let mut jobs = jobs.to_vec();
    jobs.sort_by_cached_key(|job| {
        (job.document.source.path().to_owned(), job.document.headline().range().map(|range| range.start))
    });
    for old in jobs {
        let namespace = old.namespace_or_default();
        let existing = || known.iter().flat_map(|&resource| inventory.list(resource, namespace));
        let named = match runtime.map(|name| (name, existing().filter(|it| it.name() == name).last())) {
            Some((name, None)) => {
                let help =
                    "keep it in the repo or pass --snapshot, so that the Pods can be compared; or leave out --runtime";
                return Err(Failure::new(format!("there is no runtime `{name}` for {old}"), help));
            }
            found => found.and_then(|(_, runtime)| runtime),
        };
        // Another target may hold it.
        lent.extend(named.map(|root| Document { root: root.clone(), ..old.document.clone() }));
        let awake = Side { job: old, inventory, settings }.awake();
        let simulation = simulation::Simulation::of(&awake, inventory);
        let processes = simulation::Processes::of(&simulation, &settings.accelerators);
        let Converted { mut job, spec, differences } =
            convert::convert(old, &processes, if named.is_some() { Runtime::Named } else { Runtime::Own });
        let key = sharing_key(&old.document, &spec);
        let (runtime, is_new) = match named.or_else(|| shareable.get(&key)) {
            Some(found) => (found.clone(), false),
            None => {
                let is_free = |name: &Text| !new_names.contains(name) && existing().all(|it| it.name() != name);
                // The name of a job with `generateName` ends in a stand-in for the random characters.
                let given = &old.root()["metadata"];
                let stem = given["name"].or(&given["generateName"]).str().trim_end_matches(['-', '.']);
                let numbered = (2..).map(|number| text!("{stem}-runtime-{number}"));
                let name = [text!("{stem}-runtime")].into_iter().chain(numbered).find(is_free).unwrap_or_default();
                let metadata = yaml::map! { "name" => name, "namespace" => old.root()["metadata"].get("namespace") };
                (
                    yaml::map! { "apiVersion" => API_VERSION, "kind" => NAMESPACED, "metadata" => metadata, "spec" => spec },
                    true,
                )
            }
        };
        job["spec"].set("runtimeRef", yaml::map! { "kind" => runtime.kind(), "name" => runtime.name() });
        // An app gives its namespace to a job that names none, and another app may give the same file another.
        let own_namespace = &old.root()["metadata"]["namespace"];
        let mut documents: Vec<Node> = is_new.then(|| runtime.clone()).into_iter().chain([job]).collect();
        if !own_namespace.is_written() {
            documents.iter_mut().for_each(|root| _ = root["metadata"].remove("namespace"));
        }
        let written = text::write(old, documents.iter());
        let (builder, place) = (&old.document.source, old.document.location(&old.root()["kind"]).traced());
        let as_built = (builder.is_built() && builder.path() != place.source.path()).then(|| {
            let text = format!(
                "it is printed as {} builds it, with the names, the namespace and the values that it gets there; \
                take those out before it goes into {}",
                builder.name(),
                place.source.name()
            );
            Difference { is_loss: false, topic: "text", text }
        });
        let migration = Migration {
            old,
            runtime: format!("{} {}", runtime.kind(), runtime.name()),
            differences: differences.into_iter().chain(written.lost_comments).chain(as_built).collect(),
            text: written.text,
            range: written.range,
        };
        // What is compared is the text itself, as a later run would read it.
        let source = Source::new(old.document.source.path(), migration.text.clone());
        let roots = yaml::parse(&source).unwrap_or_default().into_iter().map(|parsed| {
            let mut root = parsed.root;
            root["metadata"].set_default("namespace", own_namespace);
            root
        });
        drafts.push((migration, roots.map(|root| Document { source: source.clone(), root }).collect::<Vec<_>>()));
        if is_new {
            new_names.insert(Text::from(runtime.name()));
            shareable.insert(key, runtime);
        }
    }
    let runtimes = drafts.iter().flat_map(|(_, documents)| documents).filter(|it| it.root.kind() == NAMESPACED);
    let known = inventory.repo.iter().chain(runtimes).cloned().chain(lent).collect();
    let extended = Inventory::new(inventory.snapshot.clone(), known);
    let mentions = MentionIndex::new(extended.repo.iter().map(|document| &document.root));
    let conclude = |(mut migration, mut documents): (Migration<'a>, Vec<Document>)| {
        let old = Side { job: migration.old, inventory, settings };
        match read(documents.pop(), &extended, settings) {
            Ok(new) => {
                migration.differences.extend(compare(old, Side { job: &new, inventory: &extended, ..old }, &mentions))
            }
            Err(reason) => {
                migration.differences.push(Difference::loss("job", format!("Trainer would refuse it: {reason}")))
            }
        }
        migration.differences.sort_by_key(|difference| !difference.is_loss);
        migration
    };
    Ok(drafts.into_iter().map(conclude).collect())
}

/// What a runtime with this `spec` must have in common with a job to serve it. Folders may be applied apart.
fn sharing_key(document: &Document, spec: &Node) -> (Option<PathBuf>, bool, Text, [u8; 32]) {
    let Document { source, root } = document;
    (source.path().parent().map(PathBuf::from), source.is_built(), root.namespace().into(), digest::of(spec))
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
