//! What a merge does to one job or one other object, as reports show it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::fields::FieldChange;
use crate::pipeline::{AppliedBy, TargetCluster};
use crate::sizing::Fit;
use crate::yaml::Text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Restart,
    Remove,
    /// It changes under its old name. The effect of each field says what follows.
    Update,
    Add,
    /// It leaves Git and runs on, since its app does not prune it.
    Orphan,
    /// It changes in a target that nobody applies.
    Edit,
    Leave,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Restart => "restart",
            Self::Remove => "remove",
            Self::Update => "update",
            Self::Add => "add",
            Self::Orphan => "orphan",
            Self::Edit => "edit",
            Self::Leave => "leave",
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobChange {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target: String,
    pub applied_by: AppliedBy,
    /// Who carries the change out, in words. It is empty if the repo does not say.
    #[serde(skip)]
    pub applier: &'static str,
    /// It is `None` for a target that nobody applies.
    #[serde(serialize_with = "cluster_name")]
    pub cluster: Option<TargetCluster>,
    pub kind: &'static str,
    /// The API group of the job object. Bare Pods have none.
    #[serde(skip)]
    pub object_group: Option<Text>,
    pub namespace: Text,
    pub name: Text,
    pub action: Action,
    pub gpus: GpuChange,
    /// How many of its Pods run now and would be deleted. `None` with no snapshot.
    pub killed_pods: Option<usize>,
    /// Whether the snapshot shows that it has finished, and the merge starts it afresh.
    pub runs_again: bool,
    /// The files that restart it, if it shares them all with other jobs.
    pub shared_files: Vec<String>,
    pub fields: Vec<FieldChange>,
    /// Whether it has Pods before and after the merge. A suspended job has none.
    #[serde(skip)]
    pub runs: [bool; 2],
    /// Whether its Pods are replaced, by the sync or by its operator.
    #[serde(skip)]
    pub is_restarted: bool,
    /// It is `None` for a job that is removed.
    #[serde(skip)]
    pub fit: Option<Fit>,
}

/// A change to an object that is no job.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectChange {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target: String,
    pub kind: Text,
    /// It is empty if the object names none.
    pub namespace: Text,
    pub name: Text,
    pub action: Action,
    pub fields: Vec<FieldChange>,
    /// Each job is given as `PyTorchJob team-a/train`.
    pub used_by: Vec<String>,
    /// Whether it is removed while a job still names it.
    #[serde(rename = "stillUsed")]
    pub is_still_used: bool,
    pub deletes_data: bool,
}

/// `None` is unknown: the job has DRA claims, or no size yet.
#[derive(Clone, Copy, Serialize)]
pub struct GpuChange {
    pub before: Option<i64>,
    pub after: Option<i64>,
}

impl JobChange {
    /// Corrects a change that the sync does not carry out.
    pub(super) fn keeps_running(&mut self, action: Action) {
        (self.action, self.is_restarted) = (action, false);
        (self.runs[1], self.gpus.after) = (self.runs[0], self.gpus.before);
        self.killed_pods = self.killed_pods.map(|_| 0);
    }
}

fn cluster_name<S: serde::Serializer>(cluster: &Option<TargetCluster>, serializer: S) -> Result<S::Ok, S::Error> {
    cluster.as_ref().and_then(TargetCluster::name).serialize(serializer)
}

impl GpuChange {
    /// A sum over several clusters means nothing, so this is unknown unless the merge is about one.
    pub(super) fn of_one_cluster(changes: &[JobChange]) -> Self {
        let clusters = |only_changed: bool| -> BTreeSet<_> {
            let counted = changes.iter().filter(|change| !only_changed || change.action != Action::Leave);
            counted.filter_map(|change| change.cluster.as_ref()).collect()
        };
        let changed = clusters(true);
        let meant = if changed.is_empty() { clusters(false) } else { changed };
        if meant.len() > 1 {
            return Self { before: None, after: None };
        }
        // A job that two apps apply runs once.
        let mut jobs = BTreeMap::<_, BTreeMap<&str, Vec<&JobChange>>>::new();
        for change in changes.iter().filter(|change| change.cluster.as_ref().is_some_and(|own| meant.contains(own))) {
            let job = (change.kind, change.object_group.as_deref(), change.namespace.as_str(), change.name.as_str());
            jobs.entry(job).or_default().entry(change.target.as_str()).or_default().push(change);
        }
        let larger = |left: Option<i64>, right: Option<i64>| left.zip(right).map(|(left, right)| left.max(right));
        let mut counts: Vec<Self> = Vec::new();
        for by_target in jobs.values() {
            let each = by_target.values().map(|own| Self::total(own.iter().copied()));
            counts.extend(
                each.reduce(|a, b| Self { before: larger(a.before, b.before), after: larger(a.after, b.after) }),
            );
        }
        Self { before: total(counts.iter().map(|it| it.before)), after: total(counts.iter().map(|it| it.after)) }
    }

    pub fn total<'a>(changes: impl Iterator<Item = &'a JobChange> + Clone) -> Self {
        Self {
            before: total(changes.clone().map(|change| change.gpus.before)),
            after: total(changes.map(|change| change.gpus.after)),
        }
    }
}

fn total(mut counts: impl Iterator<Item = Option<i64>>) -> Option<i64> {
    counts.try_fold(0_i64, |sum, count| Some(sum.saturating_add(count?)))
}
