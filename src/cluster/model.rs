//! A cluster at one moment.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::{LabelSchema, amounts, is_false};
use super::{ClusterPod, Resource};
use crate::base::memo::Memo;
use crate::config::KubernetesVersion;
use crate::job::split_revision;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text};

#[derive(Debug, Default)]
pub struct Snapshot {
    /// The file that it was read from.
    pub path: Option<PathBuf>,
    /// The namespace of the kubeconfig context, if it was read live.
    pub context_namespace: Option<Text>,
    /// When the cluster was read. Raw kubectl output does not say.
    pub taken: Option<Timestamp>,
    pub version: Option<KubernetesVersion>,
    /// Each served job kind as `group/version/Kind`. `None` if unknown.
    pub served_kinds: Option<Vec<Text>>,
    /// What the user who took it was not allowed to list, as `plural.group`.
    pub forbidden: Vec<Text>,
    /// Sorted by name.
    pub nodes: Vec<ClusterNode>,
    /// Sorted by namespace and name.
    pub pods: Vec<ClusterPod>,
    /// The operators' job objects in their Kubernetes form, cut down to sizes and status. Sorted like the Pods.
    pub jobs: Vec<Node>,
    /// The other objects, in their Kubernetes form. A resource with no entry is unknown; one with an empty list has no objects.
    pub objects: BTreeMap<Resource, Vec<Node>>,
    /// The `host:port` of the job dashboard, by namespace.
    pub dashboards: BTreeMap<Text, Text>,
    /// For each namespace that has been asked about, the positions of its Pods by the values of their labels.
    pub(super) by_label_value: Memo<Text, Arc<PodsByLabelValue>>,
}

type PodsByLabelValue = HashMap<Text, Arc<[usize]>>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterNode {
    #[schemars(with = "String")]
    pub name: Text,
    #[serde(default, skip_serializing_if = "is_false")]
    pub cordoned: bool,
    /// Whether its `Ready` condition is anything but true.
    #[serde(default, rename = "notReady", skip_serializing_if = "is_false")]
    pub not_ready: bool,
    #[serde(with = "amounts")]
    #[schemars(with = "LabelSchema")]
    pub allocatable: Resources,
    /// `spec.taints`.
    #[serde(default, skip_serializing_if = "Node::is_empty")]
    #[schemars(with = "Vec<LabelSchema>")]
    pub taints: Node,
    #[serde(default, skip_serializing_if = "Node::is_empty")]
    #[schemars(with = "LabelSchema")]
    pub labels: Node,
}

impl ClusterNode {
    pub fn from_object(object: &Node) -> Self {
        let mut conditions = object["status"]["conditions"].items().iter();
        Self {
            name: object.name().into(),
            labels: object.labels().clone(),
            taints: object["spec"]["taints"].clone(),
            cordoned: object["spec"]["unschedulable"].is_true(),
            not_ready: conditions.any(|it| it["type"].str() == "Ready" && it["status"].str() != "True"),
            allocatable: Resources::read(object["status"]["allocatable"].or(&object["status"]["capacity"])),
        }
    }
}

impl Snapshot {
    /// An object as the cluster has it. One of a cluster-wide resource has the namespace `""`.
    pub fn find(&self, resource: Resource, namespace: &str, name: &str) -> Option<&Node> {
        let objects = self.objects.get(&resource)?;
        objects
            .get(objects.binary_search_by(|object| (object.namespace(), object.name()).cmp(&(namespace, name))).ok()?)
    }

    /// The Pods that have a label whose value is `name`, with or without a revision after it.
    pub fn pods_labelled(&self, namespace: &str, name: &str) -> impl ExactSizeIterator<Item = &ClusterPod> + use<'_> {
        let index = self.by_label_value.get(namespace.into(), || {
            let mut index = HashMap::<Text, Vec<_>>::new();
            for at in ClusterPod::in_namespace(&self.pods, namespace) {
                for value in self.pods[at].labels.entries().iter().map(|(_, value)| value.str()) {
                    for name in [value].into_iter().chain(split_revision(value).map(|(name, _)| name)) {
                        index.entry(name.into()).or_default().push(at);
                    }
                }
            }
            index.values_mut().for_each(Vec::dedup);
            Arc::new(index.into_iter().map(|(name, positions)| (name, positions.into())).collect())
        });
        let positions = index.get(name).cloned().unwrap_or_default();
        (0..positions.len()).map(move |at| &self.pods[positions[at]])
    }

    /// The job objects that have this name, with or without a revision after it.
    pub fn jobs_named(&self, namespace: &str, name: &str) -> impl Iterator<Item = &Node> {
        let from = |name: &str| self.jobs.partition_point(|it| (it.namespace(), it.name()) < (namespace, name));
        // A dot is the character that follows the dash.
        let alike = &self.jobs[from(name)..from(&format!("{name}."))];
        alike
            .iter()
            .filter(move |it| it.name() == name || split_revision(it.name()).is_some_and(|(stem, _)| stem == name))
    }

    /// The moment that it shows. Raw kubectl output is taken to be new.
    pub fn now(&self) -> Timestamp {
        self.taken.unwrap_or_else(Timestamp::now)
    }
}
