//! The objects that are delivered beside the jobs.

use crate::job::Job;
use crate::k8s::document::Document;
use crate::yaml::{Node, Text};

/// Sorts objects for applying. Namespaces and CRDs come first, since the others need them.
pub fn apply_order(object: &Node) -> (bool, [&str; 3], &str) {
    (comes_later(object.kind()), [object.namespace(), object.kind(), object.name()], object.group())
}

fn comes_later(kind: &str) -> bool {
    !matches!(kind, "Namespace" | "CustomResourceDefinition")
}

/// The object of this kind and name that `job` would get. `repo` is in [`apply_order`].
pub fn find<'a>(repo: &'a [Document], job: &Job, kind: &str, name: &str) -> Option<&'a Document> {
    of_kind(repo, job, kind)
        .into_iter()
        .find_map(|objects| objects.get(objects.binary_search_by(|document| document.root.name().cmp(name)).ok()?))
}

/// The objects of a kind in the job's namespace, and those with none: they are cluster-wide, or land where the job does.
pub fn of_kind<'a>(repo: &'a [Document], job: &Job, kind: &str) -> [&'a [Document]; 2] {
    in_namespace(repo, job.namespace_or_default(), kind)
}

pub fn in_namespace<'a>(repo: &'a [Document], namespace: &str, kind: &str) -> [&'a [Document]; 2] {
    [namespace, ""].map(|namespace| {
        let order = |Document { root, .. }: &Document| {
            (comes_later(root.kind()), root.namespace(), root.kind()).cmp(&(comes_later(kind), namespace, kind))
        };
        let start = repo.partition_point(|object| order(object).is_lt());
        &repo[start..repo.partition_point(|object| order(object).is_le())]
    })
}

/// The job's referenced inputs that are not among `repo`, since they come from the snapshot or from another target.
pub fn borrowed_inputs(job: &Job, repo: &[Document]) -> Vec<Text> {
    let is_own = |entry: &str| {
        let (kind, name) = entry.split_once('/').unwrap_or_default();
        // A job with no namespace may land in that of any.
        let is_anywhere = || repo.iter().any(|other| other.root.kind() == kind && other.root.name() == name);
        find(repo, job, kind, name).is_some() || job.namespace.is_none() && is_anywhere()
    };
    job.referenced_inputs.entries().iter().map(|(entry, _)| entry).filter(|entry| !is_own(entry)).cloned().collect()
}
