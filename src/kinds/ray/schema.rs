//! The fields of KubeRay's kinds. They are read as trees, since the Pods are made of the user's own values.
#![expect(dead_code, reason = "these types exist for their schema")]

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    EnvFromSource, EnvVar, EnvVarSource, PodTemplateSpec, ResourceRequirements, SecurityContext, Service, VolumeMount,
};
use k8s_openapi::api::networking::v1::{IngressTLS, NetworkPolicyEgressRule, NetworkPolicyIngressRule};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;

type Strings = BTreeMap<String, String>;

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RayClusterSpec {
    head_group_spec: HeadGroup,
    worker_group_specs: Option<Vec<WorkerGroup>>,
    ray_version: Option<String>,
    suspend: Option<bool>,
    managed_by: Option<String>,
    upgrade_strategy: Option<ClusterUpgrade>,
    enable_in_tree_autoscaling: Option<bool>,
    autoscaler_options: Option<AutoscalerOptions>,
    head_service_annotations: Option<Strings>,
    auth_options: Option<AuthOptions>,
    gcs_fault_tolerance_options: Option<FaultTolerance>,
    history_server_options: Option<HistoryServer>,
    network_policy: Option<NetworkIsolation>,
    tls_options: Option<TlsOptions>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct HeadGroup {
    template: PodTemplateSpec,
    ray_start_params: Option<Strings>,
    resources: Option<Strings>,
    labels: Option<Strings>,
    service_type: Option<String>,
    head_service: Option<Service>,
    enable_ingress: Option<bool>,
    ingress_options: Option<IngressOptions>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WorkerGroup {
    group_name: String,
    template: PodTemplateSpec,
    #[schemars(extend("default" = 0))]
    replicas: Option<i32>,
    #[schemars(extend("default" = 0))]
    min_replicas: Option<i32>,
    #[schemars(extend("default" = i32::MAX))]
    max_replicas: Option<i32>,
    #[schemars(extend("default" = 1))]
    num_of_hosts: Option<i32>,
    #[schemars(extend("default" = 0))]
    priority: Option<i32>,
    idle_timeout_seconds: Option<i32>,
    ray_start_params: Option<Strings>,
    resources: Option<Strings>,
    labels: Option<Strings>,
    scale_strategy: Option<ScaleStrategy>,
    suspend: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ScaleStrategy {
    workers_to_delete: Option<Vec<String>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct IngressOptions {
    host: Option<String>,
    path: Option<String>,
    path_type: Option<PathType>,
    tls: Option<Vec<IngressTLS>>,
}

#[derive(JsonSchema)]
enum PathType {
    Exact,
    Prefix,
    ImplementationSpecific,
}

#[derive(JsonSchema)]
struct ClusterUpgrade {
    r#type: Option<ClusterUpgradeType>,
}

#[derive(JsonSchema)]
enum ClusterUpgradeType {
    Recreate,
    None,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AutoscalerOptions {
    version: Option<AutoscalerVersion>,
    upscaling_mode: Option<UpscalingMode>,
    idle_timeout_seconds: Option<i32>,
    image: Option<String>,
    image_pull_policy: Option<String>,
    command: Option<Vec<String>>,
    args: Option<Vec<String>>,
    env: Option<Vec<EnvVar>>,
    env_from: Option<Vec<EnvFromSource>>,
    resources: Option<ResourceRequirements>,
    security_context: Option<SecurityContext>,
    volume_mounts: Option<Vec<VolumeMount>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "lowercase")]
enum AutoscalerVersion {
    V1,
    V2,
}

#[derive(JsonSchema)]
enum UpscalingMode {
    Default,
    Aggressive,
    Conservative,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AuthOptions {
    mode: Option<AuthMode>,
    secret_name: Option<String>,
    enable_k8s_token_auth: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "lowercase")]
enum AuthMode {
    Disabled,
    Token,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FaultTolerance {
    backend: Option<StoreBackend>,
    redis_address: Option<String>,
    redis_username: Option<RedisCredential>,
    redis_password: Option<RedisCredential>,
    external_storage_namespace: Option<String>,
    storage: Option<EmbeddedStore>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "lowercase")]
enum StoreBackend {
    Redis,
    RocksDb,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RedisCredential {
    value: Option<String>,
    value_from: Option<EnvVarSource>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct EmbeddedStore {
    claim_name: Option<String>,
    size: Option<Quantity>,
    storage_class_name: Option<String>,
    access_modes: Option<Vec<String>>,
    sub_path: Option<String>,
    deletion_policy: Option<StoreDeletion>,
}

#[derive(JsonSchema)]
enum StoreDeletion {
    DeleteWithCluster,
    Retain,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct HistoryServer {
    collector_options: Option<CollectorOptions>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CollectorOptions {
    image: Option<String>,
    image_pull_policy: Option<String>,
    env: Option<Vec<EnvVar>>,
    resources: Option<ResourceRequirements>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NetworkIsolation {
    #[schemars(extend("default" = "DenyAll"))]
    mode: Option<IsolationMode>,
    head: Option<TrafficRules>,
    worker: Option<TrafficRules>,
    #[schemars(extend("x-kubernetes-list-map-keys" = ["groupName"]))]
    worker_groups: Option<Vec<GroupTrafficRules>>,
}

#[derive(JsonSchema)]
enum IsolationMode {
    #[serde(rename = "DenyAll")]
    Both,
    #[serde(rename = "DenyAllIngress")]
    Ingress,
    #[serde(rename = "DenyAllEgress")]
    Egress,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct TrafficRules {
    ingress_rules: Option<Vec<NetworkPolicyIngressRule>>,
    egress_rules: Option<Vec<NetworkPolicyEgressRule>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GroupTrafficRules {
    group_name: String,
    #[serde(flatten)]
    rules: TrafficRules,
}

#[derive(JsonSchema)]
struct TlsOptions {
    enabled: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RayJobSpec {
    entrypoint: Option<String>,
    entrypoint_num_cpus: Option<f64>,
    entrypoint_num_gpus: Option<f64>,
    entrypoint_resources: Option<String>,
    #[serde(rename = "runtimeEnvYAML")]
    runtime_env_yaml: Option<String>,
    metadata: Option<Strings>,
    job_id: Option<String>,
    ray_cluster_spec: Option<RayClusterSpec>,
    cluster_selector: Option<Strings>,
    #[schemars(extend("default" = "K8sJobMode"))]
    submission_mode: Option<String>,
    submitter_pod_template: Option<PodTemplateSpec>,
    submitter_config: Option<SubmitterConfig>,
    suspend: Option<bool>,
    managed_by: Option<String>,
    #[schemars(extend("default" = 0))]
    backoff_limit: Option<i32>,
    active_deadline_seconds: Option<i32>,
    #[schemars(range(min = 1))]
    pre_running_deadline_seconds: Option<i32>,
    shutdown_after_job_finishes: Option<bool>,
    #[schemars(extend("default" = 0))]
    ttl_seconds_after_finished: Option<i32>,
    deletion_strategy: Option<DeletionStrategy>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SubmitterConfig {
    backoff_limit: Option<i32>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DeletionStrategy {
    on_success: Option<DeletionOnEnd>,
    on_failure: Option<DeletionOnEnd>,
    #[schemars(length(min = 1))]
    deletion_rules: Option<Vec<DeletionRule>>,
}

#[derive(JsonSchema)]
struct DeletionOnEnd {
    policy: Option<DeletionPolicy>,
}

#[derive(JsonSchema)]
struct DeletionRule {
    policy: DeletionPolicy,
    condition: DeletionCondition,
}

#[derive(JsonSchema)]
enum DeletionPolicy {
    #[serde(rename = "DeleteCluster")]
    Cluster,
    #[serde(rename = "DeleteWorkers")]
    Workers,
    #[serde(rename = "DeleteSelf")]
    Job,
    #[serde(rename = "DeleteNone")]
    Nothing,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DeletionCondition {
    job_status: Option<JobEnd>,
    job_deployment_status: Option<DeploymentEnd>,
    #[schemars(range(min = 0), extend("default" = 0))]
    ttl_seconds: Option<i32>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum JobEnd {
    Succeeded,
    Failed,
}

#[derive(JsonSchema)]
enum DeploymentEnd {
    Failed,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RayServiceSpec {
    ray_cluster_config: RayClusterSpec,
    serve_config_v2: Option<String>,
    serve_service: Option<Service>,
    exclude_head_pod_from_serve_svc: Option<bool>,
    upgrade_strategy: Option<ServiceUpgrade>,
    #[schemars(range(min = 0))]
    ray_cluster_deletion_delay_seconds: Option<i32>,
    service_unhealthy_second_threshold: Option<i32>,
    deployment_unhealthy_second_threshold: Option<i32>,
    suspend: Option<bool>,
    managed_by: Option<String>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ServiceUpgrade {
    r#type: Option<String>,
    cluster_upgrade_options: Option<IncrementalUpgrade>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct IncrementalUpgrade {
    gateway_class_name: String,
    step_size_percent: i32,
    interval_seconds: i32,
    #[schemars(extend("default" = 100))]
    max_surge_percent: Option<i32>,
}
