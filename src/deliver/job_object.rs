//! Objects that are delivered as they were written: jobs for a cluster that runs their operator, and everything else.

use super::{contested, hooks, marks};
use crate::config::Settings;
use crate::input::variables::SUBSTITUTE_KEY;
use crate::job::{JOB_LABEL, Job, REVISION_LABEL};
use crate::k8s::document::Document;
use crate::yaml::{Node, Path, Step};

/// What the API server writes under `metadata`. It refuses the first three from an apply.
const SERVER_FIELDS: [&str; 9] = [
    "uid",
    "resourceVersion",
    "managedFields",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
    "ownerReferences",
];

/// The claims that the job needs, and then the job itself. `repo` holds the other objects that are applied with it.
pub fn job_object(job: &Job, repo: &[Document], settings: &Settings) -> Vec<Node> {
    let mut root = without_server_fields(job.untouched.clone().unwrap_or_else(|| job.with_sized_counts()));
    root["metadata"].set("namespace", job.namespace.as_ref());
    if job.untouched.is_none() || job.is_replaced_on_edit() {
        root.remove("status");
    }
    let mut needs = job.operator.job_object(job);
    for (path, value) in &needs.writes {
        write(&mut root, path, value);
    }
    for (path, _) in contested::of_job(job, &needs, repo, hooks::keeps_time_to_live(job, settings)) {
        write(&mut root, &path, &Node::NULL);
    }
    // Flux may be meant to fill in a kind that passes through, as it does any other object of the user's. It must not
    // change a job that has a revision, since the revision would no longer stand for what runs.
    let is_for_flux_to_fill = job.kind.passes_through && !job.is_replaced_on_edit();
    if !is_for_flux_to_fill && would_be_substituted(&root) && !root.annotations()[SUBSTITUTE_KEY].exists() {
        marks::keep_from_substitution(&mut root);
    }
    if job.has_revision_in_name() {
        root["metadata"].set("name", job.delivered_name());
    }
    if job.has_revision_in_name() || job.is_replaced_on_edit() {
        root.set_label(JOB_LABEL, &job.name);
        root.set_label(REVISION_LABEL, job.revision());
    }
    needs.claims.iter_mut().for_each(marks::keep_from_pruning);
    needs.claims.into_iter().chain([root]).collect()
}

/// Whether the job sets a field that its delivered object lacks, whatever else is applied with it.
pub fn leaves_out(job: &Job, field: &Path) -> bool {
    let needs = job.operator.job_object(job);
    contested::of_job(job, &needs, &[], job.is_hook()).iter().any(|(path, _)| path == field)
}

/// An object of `repo` that is no job.
pub fn other_object(object: &Node, repo: &[Document]) -> Node {
    let mut object = without_server_fields(object.clone());
    if let Some(count) = contested::scaled_count(&object, repo) {
        write(&mut object, &count, &Node::NULL);
    }
    object
}

/// Null removes the field.
fn write(root: &mut Node, path: &Path, value: &Node) {
    if let Some((Step::Key(key), way)) = path.0.split_last()
        && let Some(parent) = root.at_mut(way)
    {
        parent.set(key, value);
    }
}

/// An object that was saved with `kubectl get` loses what the cluster wrote into it. Any other stays as it is.
pub fn without_server_fields(mut object: Node) -> Node {
    if !SERVER_FIELDS[..3].iter().any(|field| object["metadata"][*field].exists()) {
        return object;
    }
    object.remove("status");
    object["metadata"].entry_list().retain(|(key, _)| !SERVER_FIELDS.contains(&key.as_str()));
    if let Some(annotations) = object["metadata"].get_mut("annotations") {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    if (object.group(), object.kind()) == ("batch", "Job") && !object["spec"]["manualSelector"].is_true() {
        remove_generated_selector(&mut object);
    }
    object
}

/// A batch Job's selector and labels hold its old uid and name, which the server refuses in a new one.
fn remove_generated_selector(job: &mut Node) {
    let remove_labels = |holder: &mut Node| {
        if let Some(labels) = holder.get_mut("metadata").and_then(|metadata| metadata.get_mut("labels")) {
            let is_generated =
                |key: &str| ["controller-uid", "job-name"].contains(&key.trim_start_matches("batch.kubernetes.io/"));
            labels.entry_list().retain(|(key, _)| !is_generated(key));
        }
    };
    job["spec"].remove("selector");
    remove_labels(&mut job["spec"]["template"]);
    remove_labels(job);
}

fn would_be_substituted(node: &Node) -> bool {
    ["${", "$$"].iter().any(|mark| node.str().contains(mark)) || node.children().any(would_be_substituted)
}
