//! The jobs that stay in Git, and that the cluster deletes along with their Namespace or the definition of their kind.

use super::{Action, FieldChange, JobChange};
use crate::pipeline::TargetCluster;
use crate::yaml::Node;

/// An object that the merge prunes, and that holds others.
pub struct PrunedOwner {
    cluster: TargetCluster,
    object: Node,
    /// Whether it stays in Git, so that a sync makes it and its jobs again.
    comes_back: bool,
}

impl PrunedOwner {
    pub fn of(object: &Node, cluster: &TargetCluster, comes_back: bool) -> Option<Self> {
        let holds_others = matches!(object.kind(), "Namespace" | "CustomResourceDefinition");
        holds_others.then(|| Self { cluster: cluster.clone(), object: object.clone(), comes_back })
    }

    fn holds(&self, job: &JobChange) -> bool {
        let spec = &self.object["spec"];
        let is_inside = match self.object.kind() {
            "Namespace" => job.namespace == self.object.name(),
            _ => job.object_group.as_deref() == Some(spec["group"].str()) && job.kind == spec["names"]["kind"].str(),
        };
        is_inside && job.cluster.as_ref() == Some(&self.cluster)
    }
}

pub fn remove_held(changes: &mut [JobChange], pruned_owners: &[PrunedOwner]) {
    for job in changes.iter_mut().filter(|job| !matches!(job.action, Action::Remove | Action::Add)) {
        let Some(PrunedOwner { object, comes_back, .. }) = pruned_owners.iter().find(|owner| owner.holds(job)) else {
            continue;
        };
        let cause = FieldChange::new(object.kind(), object.name(), Node::NULL);
        if !comes_back || job.action == Action::Orphan {
            job.fields = vec![cause];
            (job.action, job.runs[1], job.gpus.after, job.is_restarted) = (Action::Remove, false, Some(0), false);
            (job.killed_pods, job.fit, job.runs_again) = (None, None, false);
            job.shared_files.clear();
        } else if job.action != Action::Restart {
            job.fields = vec![cause];
            (job.action, job.is_restarted, job.killed_pods) = (Action::Restart, true, None);
        }
    }
}
