//! The names under which a snapshot shows a job: its plain name, or that name with any revision.

use std::collections::{BTreeMap, HashMap, HashSet};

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

/// Each object and Pod is under its namespace and every job name that it may belong to.
#[derive(Default)]
pub struct Sightings<'a> {
    objects: HashMap<[&'a str; 2], Vec<&'a Node>>,
    /// Each Pod comes with the revision that follows the name in its label.
    pods: HashMap<[&'a str; 2], Vec<(&'a ClusterPod, Option<&'a str>)>>,
}

impl<'a> Sightings<'a> {
    /// It covers only what may belong to one of `jobs`.
    pub fn new<'j>(snapshot: &'a Snapshot, jobs: impl Iterator<Item = &'j Job>) -> Self {
        let wanted: HashSet<_> = jobs.map(|job| [job.namespace_or_default(), &*job.name]).collect();
        let readings = |namespace: &'a str, name: &'a str| {
            let revised = split_revision(name).map(|(name, revision)| (name, Some(revision)));
            let all =
                [(name, None)].into_iter().chain(revised).map(move |(name, revision)| ([namespace, name], revision));
            all.filter(|(key, _)| wanted.contains(key))
        };
        let mut found = Self::default();
        for object in &snapshot.jobs {
            for (key, revision) in readings(object.namespace_or_default(), object.name()) {
                // Other tools end their jobs' names in a commit's hash, which looks just like a revision.
                if revision.is_none() || object.labels()[JOB_LABEL].str() == key[1] {
                    found.objects.entry(key).or_default().push(object);
                }
            }
        }
        for pod in snapshot.pods.iter().filter(|pod| !pod.terminating) {
            for (_, value) in pod.labels.entries() {
                for (key, revision) in readings(&pod.namespace, value.str()) {
                    let pods = found.pods.entry(key).or_default();
                    if pods.last().is_none_or(|(last, own)| !std::ptr::eq(*last, pod) || *own != revision) {
                        pods.push((pod, revision));
                    }
                }
            }
        }
        found
    }

    pub fn of(&self, job: &Job) -> Vec<Sighting<'a>> {
        let key = [job.namespace_or_default(), &*job.name];
        let mut by_name = BTreeMap::<(Text, bool), Sighting>::new();
        for object in self.objects.get(&key).into_iter().flatten() {
            if object.kind() == job.kind.name && job.kind.is_served_by(object.group()) && !is_part_of_bare_pods(object)
            {
                by_name.entry((object.name().into(), false)).or_default().object = Some(object);
            }
        }
        let mut renamed = HashMap::new();
        for &(pod, revision) in self.pods.get(&key).into_iter().flatten() {
            let place = match pod.labels[REVISION_LABEL].scalar_text() {
                Some(own) => {
                    let is_of_kind = pod.annotations["muster/kind"].as_str().is_none_or(|kind| kind == job.kind.id);
                    let is_own = revision.is_none() && is_of_kind && pod.labels[JOB_LABEL].str() == job.name;
                    is_own.then(|| (text!("{}-{own}", job.name), true))
                }
                None => {
                    let named =
                        revision.map_or(job, |it| renamed.entry(it).or_insert_with(|| job.with_revision_in_name(it)));
                    named.owns(|key| pod.labels[key].scalar_text()).then(|| (named.name.clone(), false))
                }
            };
            if let Some(place) = place {
                by_name.entry(place).or_default().pods.push(pod);
            }
        }
        by_name.into_iter().map(|((name, is_bare), seen)| Sighting { name, is_bare, ..seen }).collect()
    }
}

impl Sighting<'_> {
    /// A job that still waits in a queue has not.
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
