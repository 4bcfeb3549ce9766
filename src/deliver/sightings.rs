//! The names under which a snapshot shows a job: its plain name, or that name with any revision.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::marks::is_part_of_bare_pods;
use crate::cluster::{ClusterPod, Phase, Snapshot};
use crate::job::{JOB_LABEL, Job, REVISION_LABEL, State, split_revision};
use crate::kinds;
use crate::yaml::{Node, Text, text};

/// A job under one name.
#[derive(Default)]
pub struct Sighting<'a> {
    pub name: Text,
    /// Whether muster delivered it as bare Pods.
    pub is_bare: bool,
    pub object: Option<&'a Node>,
    pub pods: Vec<&'a ClusterPod>,
}

pub fn of<'a>(job: &Job, snapshot: &'a Snapshot) -> Vec<Sighting<'a>> {
    let mut by_name = BTreeMap::<(Text, bool), Sighting>::new();
    for object in snapshot.jobs_named(job.namespace_or_default(), &job.name) {
        // Other tools end their jobs' names in a commit's hash, which looks just like a revision.
        let has_own_name = object.name() == job.name || object.labels()[JOB_LABEL].str() == job.name;
        let is_of_kind = object.kind() == job.kind.name && job.kind.is_served_by(object.group());
        if has_own_name && is_of_kind && !is_part_of_bare_pods(object) {
            by_name.entry((object.name().into(), false)).or_default().object = Some(object);
        }
    }
    let mut renamed = HashMap::new();
    for pod in snapshot.pods_labelled(job.namespace_or_default(), &job.name).filter(|pod| !pod.terminating) {
        if let Some(revision) = pod.labels[REVISION_LABEL].scalar_text() {
            let is_of_kind = pod.annotations["muster/kind"].as_str().is_none_or(|kind| kind == job.kind.id);
            if is_of_kind && pod.labels[JOB_LABEL].str() == job.name {
                by_name.entry((text!("{}-{revision}", job.name), true)).or_default().pods.push(pod);
            }
            continue;
        }
        for revision in revisions_in_labels(pod, &job.name) {
            let named = revision.map_or(job, |it| renamed.entry(it).or_insert_with(|| job.with_revision_in_name(it)));
            if named.owns(|key| pod.labels[key].scalar_text()) {
                by_name.entry((named.name.clone(), false)).or_default().pods.push(pod);
            }
        }
    }
    by_name.into_iter().map(|((name, is_bare), seen)| Sighting { name, is_bare, ..seen }).collect()
}

/// What follows `name` in the values of a Pod's labels. `None` stands for the plain name.
fn revisions_in_labels<'a>(pod: &'a ClusterPod, name: &str) -> BTreeSet<Option<&'a str>> {
    let revision = |value: &'a str| match split_revision(value) {
        _ if value == name => Some(None),
        Some((stem, revision)) if stem == name => Some(Some(revision)),
        _ => None,
    };
    pod.labels.entries().iter().filter_map(|(_, value)| revision(value.str())).collect()
}

impl Sighting<'_> {
    /// A job that still waits in a queue has not finished.
    pub fn has_finished(&self) -> bool {
        self.ending().is_some()
    }

    /// How it has finished. Its operator may have deleted its Pods since.
    pub fn ending(&self) -> Option<State> {
        let progress =
            self.object.and_then(|object| (kinds::of_stored(object.group(), object.kind())?.stored?.progress)(object));
        let has_failed = self.pods.iter().any(|pod| pod.phase == Phase::Failed);
        match progress {
            Some(progress) => progress.state.is_finished().then_some(progress.state),
            None if self.pods.is_empty() || !self.pods.iter().all(|pod| pod.is_finished()) => None,
            None => Some(if has_failed { State::Failed } else { State::Succeeded }),
        }
    }

    /// The size at which an automatic job has the counts that are seen here.
    pub fn size(&self, job: &Job) -> Option<u32> {
        let counts = |object: &Node| {
            let roles = (job.kind.stored?.roles)(object);
            Some(roles.iter().map(|role| (role.name.to_lowercase(), role.pods)).collect::<BTreeMap<_, _>>())
        };
        let seen = self.object.and_then(counts);
        job.auto_size.as_ref()?.sizes().into_iter().find(|&size| match &seen {
            Some(_) => counts(&job.resized(size).with_sized_counts()) == seen,
            None => usize::try_from(job.resized(size).pod_count()) == Ok(self.pods.len()),
        })
    }
}
