//! The Pods that each job has in the snapshot.

use std::collections::{HashMap, HashSet};

use crate::cluster::{ClusterPod, Phase};
use crate::deliver::sightings::Sightings;
use crate::job::{JOB_LABEL, Job, RevisionsInUse, State};
use crate::pipeline::Target;
use crate::yaml::map;

pub struct PodIndex<'a> {
    /// The key is a namespace, a label and its value.
    by_label: HashMap<[&'a str; 3], Vec<&'a ClusterPod>>,
    revisions: RevisionsInUse<'a>,
    sightings: Sightings<'a>,
}

impl<'a> PodIndex<'a> {
    /// It covers the namespaces of `jobs`, and is `None` if the target has no snapshot.
    pub fn new<'j>(target: &'a Target, jobs: impl Iterator<Item = &'j Job> + Clone) -> Option<Self> {
        let snapshot = target.inventory.snapshot.as_ref()?;
        let sightings = Sightings::new(snapshot, jobs.clone());
        let namespaces: HashSet<_> = jobs.map(Job::namespace_or_default).collect();
        let pods = snapshot.pods.iter().filter(|pod| !pod.terminating && namespaces.contains(&*pod.namespace));
        let mut by_label = HashMap::<_, Vec<_>>::new();
        for pod in pods.clone() {
            for (key, value) in pod.labels.entries() {
                by_label.entry([&*pod.namespace, key, value.str()]).or_default().push(pod);
            }
        }
        Some(Self {
            by_label,
            sightings,
            revisions: RevisionsInUse::new(pods.map(|pod| (&*pod.namespace, &pod.labels))),
        })
    }

    /// How many of the job's Pods have started and not ended.
    pub fn running(&self, job: &Job) -> usize {
        self.count(job, |pod| pod.phase == Phase::Running || pod.phase == Phase::Pending && pod.node_name.is_some())
    }

    /// How the job has finished under the name that it is delivered under.
    pub fn ending(&self, job: &Job) -> Option<State> {
        let name = job.delivered_name();
        self.sightings.of(job).iter().find(|seen| seen.name == name)?.ending()
    }

    /// Whether the job is on the cluster, under any name.
    pub fn shows(&self, job: &Job) -> bool {
        !self.sightings.of(job).is_empty()
    }

    /// How many of the job's Pods have failed.
    pub fn failed(&self, job: &Job) -> usize {
        self.count(job, |pod| pod.phase == Phase::Failed)
    }

    fn count(&self, job: &Job, counts: impl Fn(&ClusterPod) -> bool) -> usize {
        let under_one_name = |job: &Job| {
            let shared = job.facts().pod_labels.or(&map! { JOB_LABEL => &job.name }).clone();
            let holders = shared.entries().iter().map(|(key, value)| {
                self.by_label.get(&[job.namespace_or_default(), key, value.str()]).map_or(&[][..], Vec::as_slice)
            });
            // Each of its Pods has all of these labels, so the rarest one is enough to find them.
            let candidates = holders.min_by_key(|pods| pods.len()).unwrap_or_default();
            candidates.iter().filter(|pod| counts(pod) && job.owns(|key| pod.labels[key].scalar_text())).count()
        };
        self.revisions.names_of(job).iter().map(|(named, _)| under_one_name(named)).sum()
    }
}
