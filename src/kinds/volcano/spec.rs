//! The fields of a Volcano Job. Names are judged by `admission`, since the webhook fills in empty ones first.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PodTemplateSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::yaml::{At, Untyped};

/// The arguments of each plugin, by its name.
pub type PluginArguments = BTreeMap<String, At<Vec<At<String>>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolcanoJobSpec {
    #[schemars(length(max = 63))]
    pub scheduler_name: Option<At<String>>,
    #[schemars(range(min = 0))]
    pub min_available: Option<At<i32>>,
    #[serde(default)]
    pub volumes: Vec<At<Volume>>,
    #[serde(default)]
    #[schemars(length(min = 1))]
    pub tasks: Vec<At<Task>>,
    #[serde(default)]
    pub policies: At<Vec<At<LifecyclePolicy>>>,
    #[serde(default)]
    pub plugins: PluginArguments,
    pub running_estimate: Option<At<String>>,
    #[schemars(extend("default" = "default"))]
    pub queue: Option<At<String>>,
    #[schemars(range(min = 0), extend("default" = 3))]
    pub max_retry: Option<At<i32>>,
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<At<i32>>,
    pub priority_class_name: Option<At<String>>,
    #[schemars(range(min = 1))]
    pub min_success: Option<At<i32>>,
    pub network_topology: Option<NetworkTopology>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub name: Option<At<String>>,
    #[schemars(range(min = 0))]
    pub replicas: Option<At<i32>>,
    #[schemars(range(min = 0))]
    pub min_available: Option<At<i32>>,
    #[serde(default)]
    pub template: Untyped<PodTemplateSpec>,
    #[serde(default)]
    pub policies: At<Vec<At<LifecyclePolicy>>>,
    #[schemars(extend("enum" = ["none", "best-effort", "restricted", "single-numa-node"]))]
    pub topology_policy: Option<At<String>>,
    #[schemars(range(min = 0))]
    pub max_retry: Option<At<i32>>,
    pub depends_on: Option<At<DependsOn>>,
    pub partition_policy: Option<At<PartitionPolicy>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    #[schemars(length(min = 1))]
    pub mount_path: At<String>,
    pub volume_claim_name: Option<At<String>>,
    #[serde(default)]
    pub volume_claim: Untyped<PersistentVolumeClaimSpec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LifecyclePolicy {
    pub action: Option<At<String>>,
    pub event: Option<At<Event>>,
    #[serde(default)]
    pub events: Vec<At<Event>>,
    pub exit_code: Option<At<i32>>,
    pub timeout: Option<At<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("enum" = [
    "*", "PodPending", "PodRunning", "PodFailed", "PodEvicted", "Unknown", "TaskCompleted", "OutOfSync",
    "CommandIssued", "JobUpdated", "TaskFailed",
]))]
pub struct Event(pub String);

#[derive(Deserialize, JsonSchema)]
pub struct DependsOn {
    #[serde(default)]
    pub name: Vec<At<String>>,
    pub iteration: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartitionPolicy {
    #[schemars(range(min = 1))]
    pub total_partitions: i32,
    #[schemars(range(min = 1))]
    pub partition_size: i32,
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub min_partitions: i32,
    pub network_topology: Option<NetworkTopology>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkTopology {
    #[schemars(extend("enum" = ["hard", "soft"], "default" = "hard"))]
    pub mode: Option<At<String>>,
    #[schemars(range(min = 0))]
    pub highest_tier_allowed: Option<At<i64>>,
    #[schemars(length(max = 253))]
    pub highest_tier_name: Option<At<String>>,
}

/// A text field, unless it is absent or empty, which Go cannot tell apart.
pub fn given(field: &Option<At<String>>) -> Option<&At<String>> {
    field.as_ref().filter(|text| !text.is_empty())
}

impl PartitionPolicy {
    /// The Pods in `minPartitions`, if that is set.
    pub fn min_pods(&self) -> Option<i64> {
        (self.min_partitions > 0).then(|| i64::from(self.min_partitions) * i64::from(self.partition_size))
    }
}
