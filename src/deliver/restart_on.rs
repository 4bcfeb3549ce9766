//! `muster/restart-on`: objects whose content joins a job's revision.

use super::repo;
use crate::base::diagnostic::{Findings, rules};
use crate::base::words::{self, excerpt};
use crate::cluster::Inventory;
use crate::job::{Job, RESTART_ON_ANNOTATION};
use crate::k8s::digest;
use crate::k8s::document::Document;
use crate::yaml::Node;

rules! {
    /// `muster/restart-on` names an object that is not delivered with the job.
    ///
    /// Each entry is `Kind/name`, and the object must be among the files that muster reads, in the job's namespace.
    /// Without it the job would get another revision, and restart.
    UNKNOWN_RESTART_OBJECT = "unknown-restart-object", Invalid, Error;
}

/// The kind and the name in each entry of the job's annotation. The kind is empty if the entry has no slash.
pub fn entries(job: &Job) -> impl Iterator<Item = (&str, &str)> {
    let written = job.root().annotations()[RESTART_ON_ANNOTATION].str().split([',', '\n']).map(str::trim);
    written.filter(|entry| !entry.is_empty()).map(|entry| entry.split_once('/').unwrap_or(("", entry)))
}

/// Adds a hash of each named object to the job's revision. A hash keeps a Secret's values out of every plan.
pub fn join_revision(job: &mut Job, inventory: &Inventory, findings: &mut Findings) {
    let (objects, mut hashes) = (&inventory.repo, Vec::new());
    for (kind, name) in entries(job) {
        match repo::find(objects, job, kind, name) {
            Some(Document { root, .. }) => {
                let key = [kind, root.namespace(), name].map(Into::into);
                let hash = inventory.content_hashes.get(key, || digest::hex(&content(root), 16));
                hashes.push((format!("{kind}/{name}"), hash));
            }
            None => report_missing(job, kind, name, objects, findings),
        }
    }
    for (entry, hash) in hashes {
        job.referenced_inputs.set_default(&entry, hash);
    }
}

/// A new label or annotation restarts nothing, on these objects as on the job.
fn content(object: &Node) -> Node {
    let is_content = |key: &str| !matches!(key, "apiVersion" | "metadata" | "status");
    Node::from_entries(object.entries().iter().filter(|(key, _)| is_content(key)).cloned())
}

fn report_missing(job: &Job, kind: &str, name: &str, objects: &[Document], findings: &mut Findings) {
    const MOST_WORTH_COMPARING: usize = 200;
    let written = if kind.is_empty() { name.into() } else { format!("{kind}/{name}") };
    let neighbours = objects.iter().take(MOST_WORTH_COMPARING).map(|document| &document.root);
    let known: Vec<_> = neighbours
        .filter(|object| ["", job.namespace_or_default()].contains(&object.namespace()))
        .map(|object| format!("{}/{}", object.kind(), object.name()))
        .collect();
    let help = match words::closest(&written, known.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if kind.is_empty() => format!("name its kind too, as in `ConfigMap/{}`", excerpt(name)),
        None => "put its file under the paths that muster reads, or remove it from the list".into(),
    };
    let message =
        format!("there is no `{}` among the objects of namespace `{}`", excerpt(&written), job.namespace_or_default());
    findings.report(&UNKNOWN_RESTART_OBJECT, &job.root().annotations()[RESTART_ON_ANNOTATION], message, help);
}
