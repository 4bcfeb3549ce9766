//! What a job names or needs that the cluster and the repo lack.

mod claims;
mod classes;
mod kai;
mod kueue;
mod mesh;
mod missing;
mod served;
mod volcano;

use super::Subject;
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::cluster::{Inventory, Resource};

rules! {
    /// A job names a queue that neither the cluster nor the repo has.
    ///
    /// Volcano refuses such a job, and Kueue and KAI leave it waiting for good. Name a queue that exists, or add the
    /// queue to the repo.
    UNKNOWN_QUEUE = "unknown-queue", Cluster, Error;

    /// A job's queue takes no work from it.
    ///
    /// Volcano refuses a job unless its queue is open. Kueue admits nothing from a queue that is on hold, or from
    /// a namespace that the ClusterQueue does not select. Use another queue, or have this one opened.
    CLOSED_QUEUE = "closed-queue", Cluster, Error;

    /// A job names a queue of Volcano or KAI that has child queues.
    ///
    /// Only a leaf queue takes jobs, so this one never starts. Name one of the children.
    PARENT_QUEUE = "parent-queue", Cluster, Error;
}

pub fn check(subject: &Subject, findings: &mut Findings) {
    claims::check(subject, findings);
    served::check_pod_group(subject, findings);
    kai::check_fractions(subject, findings);
    if subject.inventory.is_empty() {
        return;
    }
    // Only a snapshot can say that an object does not exist.
    let has_snapshot = subject.inventory.snapshot.is_some();
    if has_snapshot {
        served::check(subject, findings);
        classes::check(subject, findings);
    }
    volcano::check(subject, findings);
    kueue::check(subject, findings);
    kai::check_queue(subject, findings);
    if has_snapshot {
        missing::check(subject, findings);
    }
    mesh::check(subject, findings);
}

/// The fix for naming an object that does not exist.
fn existing(inventory: &Inventory, resource: Resource, namespace: &str, written: &str) -> String {
    const MOST_WORTH_COMPARING: usize = 200;
    const MOST_WORTH_LISTING: usize = 6;
    let names: Vec<_> =
        inventory.list(resource, namespace).map(|object| object.name()).take(MOST_WORTH_COMPARING).collect();
    match words::closest(written, names.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if (1..=MOST_WORTH_LISTING).contains(&names.len()) => {
            format!("use {}, or add the {} to the repo", words::one_of(names), resource.kind)
        }
        None => format!("name a {} that exists, or add this one to the repo", resource.kind),
    }
}
