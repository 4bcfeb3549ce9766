//! A Pod on the cluster, cut down to what the scheduler and `status` look at.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::{LabelSchema, amounts, is_false};
use crate::config::Accelerators;
use crate::job::JOB_LABEL;
use crate::k8s::document::DEFAULT_NAMESPACE;
use crate::k8s::pod;
use crate::k8s::resources::Resources;
use crate::kinds;
use crate::yaml::{Node, Text, map, text};

/// It names the Volcano PodGroup of a Pod.
pub const GROUP_ANNOTATION: &str = "scheduling.k8s.io/group-name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostPort {
    pub port: i64,
    #[schemars(with = "String")]
    pub protocol: Text,
    /// Empty for every address.
    #[serde(default, skip_serializing_if = "Text::is_empty")]
    #[schemars(with = "String")]
    pub address: Text,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterPod {
    #[schemars(with = "String")]
    pub namespace: Text,
    #[schemars(with = "String")]
    pub name: Text,
    #[serde(rename = "node", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub node_name: Option<Text>,
    pub phase: Phase,
    /// Why it waits or ended badly, such as `Unschedulable` or `OOMKilled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Text>,
    /// What the scheduler says of it while it has no node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub message: Option<Text>,
    /// The scheduling gates that keep it from the scheduler.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub gates: Vec<Text>,
    /// How often its containers have been restarted, in all.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub restarts: u32,
    /// The name of its Volcano PodGroup.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub group: Option<Text>,
    /// The name of its Kueue Workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub workload: Option<Text>,
    /// `spec.priority`. Unknown if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// While it waits for a node: its scheduler, node selector, node affinity and tolerations, in the form of a Pod's
    /// `spec`, and its `nominatedNodeName`.
    #[serde(default, skip_serializing_if = "Node::is_empty")]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub placement: Node,
    /// `spec.activeDeadlineSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<u32>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub terminating: bool,
    /// What the scheduler reserves for it.
    #[serde(default, with = "amounts", skip_serializing_if = "Resources::is_empty")]
    #[schemars(with = "LabelSchema")]
    pub requests: Resources,
    #[serde(default, with = "amounts", skip_serializing_if = "Resources::is_empty")]
    #[schemars(with = "LabelSchema")]
    pub limits: Resources,
    /// Whether it gets devices through dynamic resource allocation.
    #[serde(default, skip_serializing_if = "is_false")]
    pub has_claims: bool,
    /// The accelerators that are allocated to its claims, if the snapshot has those.
    #[serde(skip)]
    pub claimed: Option<Resources>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_ports: Vec<HostPort>,
    /// The terms of its required Pod anti-affinity.
    #[serde(default, skip_serializing_if = "Node::is_empty")]
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    pub anti_affinity: Node,
    #[serde(default, skip_serializing_if = "Node::is_empty")]
    #[schemars(with = "LabelSchema")]
    pub labels: Node,
    /// Only muster's own.
    #[serde(default, skip_serializing_if = "Node::is_empty")]
    #[schemars(with = "LabelSchema")]
    pub annotations: Node,
    /// The job object that owns it, as `Kind/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub owner: Option<Text>,
    /// Its owner as `Kind/name`, if that is of another kind, such as a batch Job or a ReplicaSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub controller: Option<Text>,
    #[serde(rename = "hostIP", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub host_ip: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub created: Option<Timestamp>,
    /// When its node took it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub started: Option<Timestamp>,
    /// When a condition last changed or a container last ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub changed: Option<Timestamp>,
}

impl HostPort {
    /// The ports that a Pod with this spec holds on its node while it runs.
    pub fn of_pod(spec: &Node) -> Vec<Self> {
        let sidecars = spec["initContainers"].items().iter().filter(|container| pod::is_sidecar(container));
        let ports = sidecars.chain(spec["containers"].items()).flat_map(|container| container["ports"].items());
        let held = |port: &Node| {
            let implied = if spec["hostNetwork"].is_true() { port["containerPort"].as_int() } else { None };
            Some(Self {
                port: port["hostPort"].as_int().filter(|&number| number > 0).or(implied)?,
                protocol: port["protocol"].non_empty().map_or("TCP", Node::str).into(),
                address: Some(port["hostIP"].str()).filter(|&address| address != "0.0.0.0").unwrap_or_default().into(),
            })
        };
        ports.filter_map(held).collect()
    }
}

impl ClusterPod {
    pub fn from_object(object: &Node) -> Self {
        let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
        let text = |field: &Node| field.non_empty().map(|value| Text::from(value.str()));
        let own_annotations = object.annotations().entries().iter().filter(|(key, _)| key.starts_with("muster/"));
        let owners = metadata["ownerReferences"].items();
        let owner = owners.iter().find(|it| kinds::is_pod_owner(it.group(), it.kind()));
        let reference = |owner: &Node| text!("{}/{}", owner.kind(), owner["name"].str());
        // The API server gives every Pod a priority, so only a Pod that was written by hand has none.
        let unwritten = spec["priorityClassName"].is_empty().then_some(0);
        let is_waiting = spec["nodeName"].is_empty() && matches!(status["phase"].str(), "" | "Pending");
        let transitions = status["conditions"].items().iter().map(|condition| &condition["lastTransitionTime"]);
        let endings = container_statuses(status).map(|container| &container["state"]["terminated"]["finishedAt"]);
        let unscheduled = if spec["nodeName"].is_empty() { condition(status, "PodScheduled") } else { None };
        let restarts = container_statuses(status).filter_map(|it| u32::try_from(it["restartCount"].as_int()?).ok());
        Self {
            namespace: text(&metadata["namespace"]).unwrap_or(Text::new_static(DEFAULT_NAMESPACE)),
            name: object.name().into(),
            labels: object.labels().clone(),
            annotations: Node::from_entries(own_annotations.cloned()),
            node_name: text(&spec["nodeName"]),
            phase: match status["phase"].str() {
                "" | "Pending" => Phase::Pending,
                "Running" => Phase::Running,
                "Succeeded" => Phase::Succeeded,
                "Failed" => Phase::Failed,
                _ => Phase::Unknown,
            },
            reason: reason(status).map(Text::from),
            message: unscheduled.and_then(|condition| text(&condition["message"])),
            gates: spec["schedulingGates"].items().iter().map(|gate| gate["name"].str().into()).collect(),
            restarts: restarts.fold(0, u32::saturating_add),
            group: text(&object.annotations()[GROUP_ANNOTATION]),
            workload: text(&object.annotations()["kueue.x-k8s.io/workload"]),
            priority: spec["priority"].as_int().and_then(|it| it.try_into().ok()).or(unwritten),
            placement: if is_waiting { placement(spec, status) } else { Node::NULL },
            deadline: spec["activeDeadlineSeconds"].as_int().and_then(|it| it.try_into().ok()),
            claimed: None,
            terminating: metadata["deletionTimestamp"].exists(),
            requests: Resources::of_pod(&with_resizes(spec, status)),
            limits: Resources::across_containers(spec, |container| Resources::read(&container["resources"]["limits"])),
            has_claims: pod::has_claims(spec),
            host_ports: HostPort::of_pod(spec),
            anti_affinity: spec["affinity"]["podAntiAffinity"][pod::REQUIRED].clone(),
            owner: owner.map(reference),
            controller: if owner.is_none() { owners.first().map(reference) } else { None },
            host_ip: text(&status["hostIP"]),
            created: metadata["creationTimestamp"].as_time(),
            started: status["startTime"].as_time(),
            changed: transitions.chain(endings).filter_map(Node::as_time).max(),
        }
    }

    /// The position of a Pod among those of a snapshot.
    pub fn position(pods: &[Self], namespace: &str, name: &str) -> Option<usize> {
        pods.binary_search_by(|pod| (pod.namespace.as_str(), pod.name.as_str()).cmp(&(namespace, name))).ok()
    }

    /// The positions of a namespace's Pods among those of a snapshot.
    pub fn in_namespace(pods: &[Self], namespace: &str) -> std::ops::Range<usize> {
        let first = pods.partition_point(|pod| pod.namespace.as_str() < namespace);
        first..pods.partition_point(|pod| pod.namespace.as_str() <= namespace)
    }

    /// The accelerators that it holds, by request or by claim. `None` if its claims have no known allocation.
    pub fn accelerators(&self, known: &Accelerators) -> Option<Resources> {
        let mut held = known.among(&self.requests);
        if self.has_claims {
            held.add(&known.among(self.claimed.as_ref()?));
        }
        Some(held)
    }

    /// The kind and the name of the job that it belongs to, else its own.
    pub fn job(&self) -> (&str, &str) {
        const NAMING_LABELS: [(&str, &str); 2] =
            [("jobset.sigs.k8s.io/jobset-name", "JobSet"), ("leaderworkerset.sigs.k8s.io/name", "LeaderWorkerSet")];
        let delivered = self.annotations["muster/kind"].as_str().zip(self.labels[JOB_LABEL].as_str());
        let labelled = || NAMING_LABELS.into_iter().find_map(|(key, kind)| Some((kind, self.labels[key].as_str()?)));
        let owner = self.owner.as_ref().or(self.controller.as_ref()).and_then(|owner| owner.split_once('/'));
        match (delivered.or_else(labelled).or(owner), self.labels["pod-template-hash"].as_str()) {
            (Some(("ReplicaSet", name)), Some(hash)) => {
                ("Deployment", name.strip_suffix(hash).map_or(name, |name| name.trim_end_matches('-')))
            }
            (job, _) => job.unwrap_or(("Pod", &self.name)),
        }
    }

    /// The name of its Workload, if it says.
    pub fn kueue_workload(&self) -> Option<&str> {
        self.workload.as_deref().or(self.labels["kueue.x-k8s.io/pod-group-name"].as_str())
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }
}

fn placement(spec: &Node, status: &Node) -> Node {
    let required = spec["affinity"]["nodeAffinity"][pod::REQUIRED].non_empty();
    map! {
        "schedulerName" => spec["schedulerName"].non_empty().map_or("default-scheduler", Node::str),
        "nodeSelector" => spec["nodeSelector"].non_empty(),
        "affinity" => required.map(|required| map! { "nodeAffinity" => map! { pod::REQUIRED => required } }),
        "tolerations" => spec["tolerations"].non_empty(),
        "nominatedNodeName" => status["nominatedNodeName"].non_empty(),
    }
}

fn container_statuses(status: &Node) -> impl Iterator<Item = &Node> {
    status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items())
}

fn condition<'a>(status: &'a Node, name: &str) -> Option<&'a Node> {
    status["conditions"].items().iter().find(|found| found["type"].str() == name)
}

fn condition_reason<'a>(status: &'a Node, name: &str) -> Option<&'a str> {
    condition(status, name)?["reason"].as_str()
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

fn reason(status: &Node) -> Option<&str> {
    let states = container_statuses(status).map(|container| &container["state"]);
    let of_containers = states.filter_map(|state| state["waiting"].or(&state["terminated"])["reason"].as_str());
    let mut reasons =
        status["reason"].as_str().into_iter().chain(of_containers).chain(condition_reason(status, "PodScheduled"));
    reasons.find(|reason| !matches!(*reason, "" | "Completed"))
}

/// The spec as the scheduler counts it during an in-place resize: each container holds the most of what it asks
/// for, what it was granted and what it has. What it asks for does not count if the node can never grant it.
fn with_resizes(spec: &Node, status: &Node) -> Node {
    let mut resized = spec.clone();
    let infeasible = condition_reason(status, "PodResizePending") == Some("Infeasible");
    for (list, statuses) in [("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")] {
        for (at, container) in spec[list].items().iter().enumerate() {
            let Some(own) = status[statuses].named(container["name"].str()) else { continue };
            let (granted, actual) = (&own["allocatedResources"], &own["resources"]["requests"]);
            let asked = &container["resources"]["requests"];
            let is_resizable = list == "containers" || pod::is_sidecar(container);
            if !is_resizable || !own["resources"].exists() || (actual == asked && granted.or(asked) == asked) {
                continue;
            }
            let mut held = Resources::of_container(container);
            if infeasible {
                held.extend(Resources::read(actual).iter().map(|(name, amount)| (name.clone(), amount)));
            }
            held.raise_to(&Resources::read(actual));
            held.raise_to(&Resources::read(granted));
            if let Some(container) = resized[list].items_mut().get_mut(at) {
                container["resources"].set("requests", &held);
            }
        }
    }
    resized
}
