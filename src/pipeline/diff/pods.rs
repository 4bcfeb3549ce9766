//! The Pods that each job has in the snapshot.

use crate::cluster::{ClusterPod, Phase, Snapshot};
use crate::deliver::sightings;
use crate::job::{JOB_LABEL, Job, RevisionsInUse, State};
use crate::pipeline::Target;
use crate::yaml::map;

pub struct PodIndex<'a>(&'a Snapshot);

impl<'a> PodIndex<'a> {
    /// It is `None` if the target has no snapshot.
    pub fn of(target: &'a Target) -> Option<Self> {
        target.inventory.snapshot.as_deref().map(Self)
    }

    /// How many of the job's Pods have started and not ended.
    pub fn running(&self, job: &Job) -> usize {
        self.count(job, |pod| pod.phase == Phase::Running || pod.phase == Phase::Pending && pod.node_name.is_some())
    }

    /// How the job has finished under the name that it is delivered under.
    pub fn ending(&self, job: &Job) -> Option<State> {
        let name = job.delivered_name();
        sightings::of(job, self.0).iter().find(|seen| seen.name == name)?.ending()
    }

    /// Whether the job is on the cluster, under any name.
    pub fn shows(&self, job: &Job) -> bool {
        !sightings::of(job, self.0).is_empty()
    }

    /// How many of the job's Pods have failed.
    pub fn failed(&self, job: &Job) -> usize {
        self.count(job, |pod| pod.phase == Phase::Failed)
    }

    fn count(&self, job: &Job, counts: impl Fn(&ClusterPod) -> bool) -> usize {
        let labelled = |value: &str| self.0.pods_labelled(job.namespace_or_default(), value);
        let under_one_name = |job: &Job| {
            let shared = job.facts().pod_labels.or(&map! { JOB_LABEL => &job.name }).clone();
            // Each of its Pods has all of these labels, so the rarest one is enough to find them.
            let rarest = shared.entries().iter().map(|(_, value)| labelled(value.str())).min_by_key(|pods| pods.len());
            let is_own = |pod: &ClusterPod| job.owns(|key| pod.labels[key].scalar_text());
            rarest.into_iter().flatten().filter(|pod| !pod.terminating && counts(pod) && is_own(pod)).count()
        };
        let revisions = RevisionsInUse::new(labelled(&job.name).map(|pod| (&*pod.namespace, &pod.labels)));
        revisions.names_of(job).iter().map(|(named, _)| under_one_name(named)).sum()
    }
}
