//! What KubeRay does when a running object is edited.

use super::cluster::{RayCluster, RayKind};
use crate::job::{Lifetime, Update};
use crate::yaml::{Path, Step};

/// What decides the effect of an edit, taken from the object.
pub struct EditEffects {
    owner: RayKind,
    /// Whether a change to the cluster's spec replaces its Pods.
    replaces: bool,
    groups: usize,
}

impl EditEffects {
    pub fn of(cluster: RayCluster) -> Self {
        let strategy = cluster.root["spec"]["upgradeStrategy"]["type"].str();
        let replaces = match cluster.owner {
            RayKind::Cluster => strategy == "Recreate",
            RayKind::Job => false,
            RayKind::Service => strategy != "None",
        };
        Self { owner: cluster.owner, replaces, groups: cluster.workers().count() }
    }

    pub fn lifetime(&self) -> Lifetime {
        match self.owner {
            RayKind::Job => Lifetime::Ends,
            RayKind::Cluster => Lifetime::Lasts,
            // A new name would drop the Services that its clients call.
            RayKind::Service => Lifetime::Foreign,
        }
    }

    pub fn on_update(&self, path: &Path) -> Update {
        let keys = path.keys();
        let in_cluster = keys.strip_prefix(self.owner.keys());
        match (self.owner, &keys[..], in_cluster) {
            (_, [_, "managedBy"], _) | (_, _, Some(["managedBy"] | ["gcsFaultToleranceOptions", "backend"])) => {
                Update::Refused
            }
            (_, [_, "suspend" | "upgradeStrategy", ..], _) => Update::Applied,
            (RayKind::Job, [_, field, ..], _) if HEEDED_IN_JOB.contains(field) => Update::Applied,
            (RayKind::Job, ..) => Update::Ignored,
            (_, _, Some(inner)) => self.in_cluster(inner, path),
            // KubeRay changes a serve Service only when it turns to another cluster.
            (_, [_, "serveService", ..], _) => Update::Ignored,
            _ => Update::Applied,
        }
    }

    /// A RayCluster finds a group's Pods by its name, so a new group may stand anywhere. A RayService goes by position.
    pub fn on_addition(&self, path: &Path) -> Update {
        let is_group = matches!(path.keys()[..], ["spec", "workerGroupSpecs"]);
        if is_group && self.owner == RayKind::Cluster && !self.replaces {
            Update::Applied
        } else {
            self.on_update(path)
        }
    }

    fn in_cluster(&self, keys: &[&str], path: &Path) -> Update {
        let is_service = self.owner == RayKind::Service;
        let is_appended = matches!(path.0.last(), Some(Step::Index(at)) if *at >= self.groups) || self.groups == 0;
        match keys {
            ["workerGroupSpecs", "replicas" | "minReplicas" | "maxReplicas" | "scaleStrategy", ..] if is_service => {
                Update::Ignored
            }
            ["workerGroupSpecs", "replicas" | "minReplicas" | "maxReplicas" | "scaleStrategy", ..] => Update::Applied,
            [_, "template", "spec", "tolerations" | "schedulingGates", ..] | ["suspend"] => Update::Ignored,
            ["workerGroupSpecs"] if is_appended && (is_service || !self.replaces) => Update::Applied,
            _ if self.replaces => Update::Restarts,
            _ if is_service => Update::Ignored,
            // The operator and the autoscaler read these from the RayCluster as it runs.
            ["workerGroupSpecs", "suspend" | "numOfHosts" | "idleTimeoutSeconds" | "priority"]
            | ["autoscalerOptions", "idleTimeoutSeconds" | "upscalingMode"]
            | ["headGroupSpec", "enableIngress" | "ingressOptions", ..] => Update::Applied,
            _ => Update::Ignored,
        }
    }
}

/// The operator reads these while the job runs, or when it ends.
const HEEDED_IN_JOB: [&str; 6] = [
    "activeDeadlineSeconds",
    "preRunningDeadlineSeconds",
    "backoffLimit",
    "shutdownAfterJobFinishes",
    "ttlSecondsAfterFinished",
    "deletionStrategy",
];
