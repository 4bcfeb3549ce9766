//! The fields of a JobSet. They are read through the views of [`super::set`], since a TrainJob's is merged from trees.
#![expect(dead_code, reason = "these types exist for their schema")]

use k8s_openapi::api::batch::v1::JobSpec;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobSetSpec {
    #[schemars(extend("x-kubernetes-list-map-keys" = ["name"]))]
    replicated_jobs: Option<Vec<ReplicatedJobSpec>>,
    network: Option<Network>,
    success_policy: Option<SuccessPolicy>,
    failure_policy: Option<FailurePolicy>,
    startup_policy: Option<StartupPolicy>,
    suspend: Option<bool>,
    coordinator: Option<Coordinator>,
    managed_by: Option<String>,
    #[schemars(range(min = 0))]
    ttl_seconds_after_finished: Option<i32>,
    #[schemars(length(max = 50))]
    volume_claim_policies: Option<Vec<VolumeClaimPolicy>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ReplicatedJobSpec {
    name: String,
    #[schemars(extend("default" = "default"))]
    group_name: Option<String>,
    template: JobTemplate,
    #[schemars(extend("default" = 1))]
    replicas: Option<i32>,
    #[schemars(length(max = 5), extend("x-kubernetes-list-map-keys" = ["name"]))]
    depends_on: Option<Vec<Dependency>>,
}

#[derive(JsonSchema)]
struct JobTemplate {
    metadata: Option<ObjectMeta>,
    spec: Option<JobSpec>,
}

#[derive(JsonSchema)]
struct Dependency {
    name: String,
    status: AwaitedStatus,
}

#[derive(JsonSchema)]
enum AwaitedStatus {
    Ready,
    Complete,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Network {
    #[serde(rename = "enableDNSHostnames")]
    enable_dns_hostnames: Option<bool>,
    subdomain: Option<String>,
    publish_not_ready_addresses: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SuccessPolicy {
    operator: SuccessOperator,
    target_replicated_jobs: Option<Vec<String>>,
}

#[derive(JsonSchema)]
enum SuccessOperator {
    All,
    Any,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FailurePolicy {
    max_restarts: Option<i32>,
    restart_strategy: Option<RestartStrategy>,
    rules: Option<Vec<FailureRule>>,
}

#[derive(JsonSchema)]
enum RestartStrategy {
    Recreate,
    BlockingRecreate,
    InPlaceRestart,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FailureRule {
    // The CRD requires it, and the webhook has made one up by then.
    name: Option<String>,
    action: FailureAction,
    on_job_failure_reasons: Option<Vec<String>>,
    on_job_failure_message_patterns: Option<Vec<String>>,
    target_replicated_jobs: Option<Vec<String>>,
}

#[derive(JsonSchema)]
enum FailureAction {
    FailJobSet,
    RestartJobSet,
    RestartJobSetAndIgnoreMaxRestarts,
    RestartJob,
    RestartJobAndIgnoreMaxRestarts,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StartupPolicy {
    startup_policy_order: StartupOrder,
}

#[derive(JsonSchema)]
enum StartupOrder {
    AnyOrder,
    InOrder,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Coordinator {
    replicated_job: String,
    job_index: Option<i64>,
    pod_index: Option<i64>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct VolumeClaimPolicy {
    #[schemars(length(max = 50))]
    templates: Option<Vec<PersistentVolumeClaim>>,
    retention_policy: Option<RetentionPolicy>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RetentionPolicy {
    when_deleted: Option<Retention>,
}

#[derive(JsonSchema)]
enum Retention {
    Delete,
    Retain,
}
