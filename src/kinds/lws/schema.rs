//! The fields of a LeaderWorkerSet. They are read through [`super::LeaderWorkerSet`].
#![expect(dead_code, reason = "these types exist for their schema")]

use k8s_openapi::api::apps::v1::StatefulSetPersistentVolumeClaimRetentionPolicy;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeaderWorkerSetSpec {
    #[schemars(range(min = 0, max = 1_000_000), extend("default" = 1))]
    replicas: Option<i32>,
    leader_worker_template: GroupTemplate,
    rollout_strategy: Option<RolloutStrategy>,
    #[schemars(extend("default" = "LeaderCreated"))]
    startup_policy: Option<GroupStartup>,
    network_config: Option<NetworkConfig>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GroupTemplate {
    leader_template: Option<PodTemplateSpec>,
    worker_template: PodTemplateSpec,
    #[schemars(extend("default" = 1))]
    size: Option<i32>,
    #[schemars(extend("default" = "RecreateGroupOnPodRestart"))]
    restart_policy: Option<GroupRestart>,
    sub_group_policy: Option<SubGroupPolicy>,
    volume_claim_templates: Option<Vec<PersistentVolumeClaim>>,
    persistent_volume_claim_retention_policy: Option<StatefulSetPersistentVolumeClaimRetentionPolicy>,
}

#[derive(JsonSchema)]
enum GroupRestart {
    Default,
    RecreateGroupOnPodRestart,
    RecreateGroupAfterStart,
    None,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SubGroupPolicy {
    #[schemars(extend("default" = "LeaderWorker"))]
    sub_group_policy_type: Option<SubGroupType>,
    sub_group_size: Option<i32>,
}

#[derive(JsonSchema)]
enum SubGroupType {
    LeaderWorker,
    LeaderExcluded,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RolloutStrategy {
    #[schemars(extend("default" = "RollingUpdate"))]
    r#type: Option<RolloutType>,
    rolling_update_configuration: Option<RollingUpdate>,
}

#[derive(JsonSchema)]
enum RolloutType {
    RollingUpdate,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: Option<IntOrString>,
    max_surge: Option<IntOrString>,
    #[schemars(extend("default" = 0))]
    partition: Option<i32>,
}

#[derive(JsonSchema)]
enum GroupStartup {
    LeaderCreated,
    LeaderReady,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NetworkConfig {
    // The CRD requires it, and the webhook has filled it in by then.
    subdomain_policy: Option<SubdomainPolicy>,
}

#[derive(JsonSchema)]
enum SubdomainPolicy {
    Shared,
    UniquePerReplica,
}
