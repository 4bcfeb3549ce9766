//! Finding the Pods of a job whose name on the cluster holds its revision.

use std::collections::{BTreeSet, HashMap};

use crate::job::Job;
use crate::yaml::Node;

/// It is part of the names of running Pods, and may never change.
pub const REVISION_LENGTH: usize = 8;

/// The revisions that Pods' labels show, by namespace and job name.
#[derive(Default)]
pub struct RevisionsInUse<'a>(HashMap<(&'a str, &'a str), BTreeSet<&'a str>>);

impl<'a> RevisionsInUse<'a> {
    /// Takes the namespace and the labels of each Pod.
    pub fn new(pods: impl Iterator<Item = (&'a str, &'a Node)>) -> Self {
        let mut found = Self::default();
        for (namespace, labels) in pods {
            for (name, revision) in labels.entries().iter().filter_map(|(_, value)| split_revision(value.str())) {
                found.0.entry((namespace, name)).or_default().insert(revision);
            }
        }
        found
    }

    /// The job under each name that its Pods may go by, with the revision in that name. Its own name comes first,
    /// since it may have started before `on-edit` was set.
    pub fn names_of(&self, job: &Job) -> Vec<(Job, Option<&'a str>)> {
        let mut names = vec![(job.clone(), None)];
        if let Some(revisions) = self.0.get(&(job.namespace_or_default(), &*job.name))
            && job.has_revision_in_name()
        {
            names.extend(revisions.iter().map(|&revision| (job.with_revision_in_name(revision), Some(revision))));
        }
        names
    }
}

/// `train-0a1b2c3d` is the job `train` at the revision `0a1b2c3d`.
pub fn split_revision(name: &str) -> Option<(&str, &str)> {
    let is_revision = |text: &str| {
        text.len() == REVISION_LENGTH && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    name.rsplit_once('-').filter(|(_, last)| is_revision(last))
}
