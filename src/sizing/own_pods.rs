//! The Pods that a job has on the cluster already.

use std::collections::BTreeMap;

use super::fingerprint;
use super::residents::Residents;
use super::workload::{PodSet, Workload};
use crate::cluster::ClusterPod;
use crate::config::Accelerators;
use crate::job::{AutoSize, JOB_LABEL, Job, REPLICAS_ANNOTATION, REVISION_LABEL, RevisionsInUse, SIZING_ANNOTATION};
use crate::k8s::resources::Resources;
use crate::yaml::{Text, map};

#[derive(Clone, Copy)]
pub struct OwnPod<'a> {
    /// Its position in the snapshot.
    pub at: usize,
    pub pod: &'a ClusterPod,
    /// The Pod set of its role.
    pub pod_set: &'a PodSet<'a>,
    /// The revision in the name of its job object, if that is replaced on each edit.
    revision_in_name: Option<&'a str>,
}

/// The Pods of each workload. No Pod has two owners.
pub fn find<'a>(workloads: &'a [Workload], pods: &'a [ClusterPod], residents: &mut Residents) -> Vec<Vec<OwnPod<'a>>> {
    let mut owned = vec![Vec::new(); workloads.len()];
    let mut is_taken = vec![false; pods.len()];
    let is_needed = workloads.iter().any(|workload| workload.job.has_revision_in_name());
    let searched = if is_needed { pods } else { &[] };
    let in_use = RevisionsInUse::new(searched.iter().map(|pod| (pod.namespace.as_str(), &pod.labels)));
    let names = workloads.iter().enumerate().flat_map(|(owner, workload)| {
        let marked = move |(job, revision): (Job, _)| (owner, job.facts().pod_labels.clone(), job, revision);
        in_use.names_of(workload.job).into_iter().map(marked)
    });
    // A job that is known only by its name comes last, so that it takes no Pod of a namesake of another kind.
    let mut names: Vec<_> = names.collect();
    names.sort_by_key(|(_, labels, ..)| labels.is_empty());
    for (owner, labels, job, revision_in_name) in names {
        let selector = map! { "matchLabels" => labels.or(&map! { JOB_LABEL => &workloads[owner].job.name }) };
        let found = match job.root().kind() {
            "Pod" => ClusterPod::position(pods, job.namespace_or_default(), &job.name).into_iter().collect(),
            _ => residents.selected(&selector, ClusterPod::in_namespace(pods, job.namespace_or_default())),
        };
        for at in found {
            let pod = &pods[at];
            let is_own = job.facts().has_generated_labels(|key| pod.labels[key].scalar_text());
            if is_own && !std::mem::replace(&mut is_taken[at], true) {
                let pod_set = workloads[owner].pod_set_of(pod);
                owned[owner].extend(pod_set.map(|pod_set| OwnPod { at, pod, pod_set, revision_in_name }));
            }
        }
    }
    owned
}

impl OwnPod<'_> {
    pub fn is_bound(&self) -> bool {
        self.pod.node_name.is_some() && !self.pod.is_finished()
    }

    pub fn revision(&self) -> Option<Text> {
        self.pod.labels[REVISION_LABEL].scalar_text().or(self.revision_in_name.map(Text::from))
    }

    /// Whether a sync leaves it in place. An operator's Pod has no revision, so its accelerators must tell.
    pub fn is_current(&self, revision: &str, accelerators: &Accelerators) -> bool {
        let looks_alike = || accelerators.among(&self.pod.requests) == accelerators.among(&self.pod_set.requests);
        !self.pod.terminating && self.revision().map_or_else(looks_alike, |own| own == revision)
    }
}

/// The size that the Pods were made for, if it still holds.
pub fn recorded_size(job: &Job, auto: &AutoSize, pods: &[OwnPod]) -> Option<u32> {
    let mut gangs = BTreeMap::<_, Vec<&OwnPod>>::new();
    for own in pods {
        let size = own.pod.annotations[REPLICAS_ANNOTATION].scalar_text().and_then(|size| size.parse().ok());
        if let Some(size) = size.filter(|&size| auto.allows(size)) {
            gangs.entry((size, own.revision())).or_default().push(own);
        }
    }
    let current = (!gangs.is_empty()).then(|| fingerprint(job, auto))?;
    let asked = |requests: &Resources| -> Resources {
        requests.iter().filter(|(_, amount)| !amount.is_zero()).map(|(name, amount)| (name.clone(), amount)).collect()
    };
    let holds = |own: &&OwnPod| match own.pod.annotations[SIZING_ANNOTATION].scalar_text() {
        Some(recorded) => recorded == current,
        None => asked(&own.pod.requests) == asked(&own.pod_set.requests),
    };
    let valid = gangs.iter().filter(|(_, gang)| gang.iter().all(holds));
    let best = valid.max_by_key(|((size, revision), gang)| {
        let stays = gang.iter().any(|own| !own.pod.terminating);
        let is_unchanged = revision.as_ref().is_some_and(|revision| *revision == job.resized(*size).revision());
        (stays, is_unchanged, gang.iter().any(|own| own.is_bound()))
    });
    best.map(|((size, _), _)| *size)
}
