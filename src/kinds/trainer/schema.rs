//! The fields of a TrainJob and of a runtime. They are read as trees, since one is merged into the other.
#![expect(dead_code, reason = "these types exist for their schema")]

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, EnvVar, LocalObjectReference, PodSchedulingGate, PodSecurityContext, ResourceRequirements,
    SecurityContext, Toleration, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;

use crate::kinds::jobset::JobSetSpec;

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrainJobSpec {
    runtime_ref: RuntimeRef,
    initializer: Option<Initializers>,
    trainer: Option<Trainer>,
    #[schemars(length(max = 16), extend("x-kubernetes-list-map-keys" = ["manager"]))]
    runtime_patches: Option<Vec<RuntimePatch>>,
    #[schemars(extend("default" = false))]
    suspend: Option<bool>,
    #[schemars(range(min = 1))]
    active_deadline_seconds: Option<i64>,
    #[schemars(extend("default" = super::CONTROLLER))]
    managed_by: Option<String>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RuntimeRef {
    #[schemars(length(min = 1, max = 253))]
    name: String,
    #[schemars(extend("default" = "trainer.kubeflow.org"))]
    api_group: Option<String>,
    #[schemars(extend("default" = "ClusterTrainingRuntime"))]
    kind: Option<String>,
}

#[derive(JsonSchema)]
struct Initializers {
    dataset: Option<Initializer>,
    model: Option<Initializer>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Initializer {
    #[schemars(length(max = 2048))]
    storage_uri: Option<String>,
    #[schemars(length(max = 128), extend("x-kubernetes-list-map-keys" = ["name"]))]
    env: Option<Vec<EnvVar>>,
    secret_ref: Option<LocalObjectReference>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Trainer {
    #[schemars(length(max = 500))]
    image: Option<String>,
    #[schemars(length(max = 128))]
    command: Option<Vec<String>>,
    #[schemars(length(max = 128))]
    args: Option<Vec<String>>,
    #[schemars(length(max = 128), extend("x-kubernetes-list-map-keys" = ["name"]))]
    env: Option<Vec<EnvVar>>,
    num_nodes: Option<i32>,
    resources_per_node: Option<ResourceRequirements>,
    num_proc_per_node: Option<i32>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RuntimePatch {
    #[schemars(length(min = 1, max = 253))]
    manager: String,
    time: Option<String>,
    training_runtime_spec: Option<RuntimeSpecPatch>,
}

#[derive(JsonSchema)]
struct RuntimeSpecPatch {
    template: Option<Template<JobSetPatch>>,
}

#[derive(JsonSchema)]
#[schemars(rename = "{Spec}Template")]
struct Template<Spec> {
    metadata: Option<ObjectMeta>,
    spec: Option<Spec>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct JobSetPatch {
    #[schemars(length(max = 100), extend("x-kubernetes-list-map-keys" = ["name"]))]
    replicated_jobs: Option<Vec<ReplicatedJobPatch>>,
}

#[derive(JsonSchema)]
struct ReplicatedJobPatch {
    name: String,
    template: Option<Template<JobPatch>>,
}

#[derive(JsonSchema)]
struct JobPatch {
    template: Option<Template<PodPatch>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PodPatch {
    service_account_name: Option<String>,
    #[schemars(length(max = 128), extend("x-kubernetes-list-map-keys" = ["name"]))]
    volumes: Option<Vec<Volume>>,
    #[schemars(length(max = 64), extend("x-kubernetes-list-map-keys" = ["name"]))]
    init_containers: Option<Vec<ContainerPatch>>,
    #[schemars(length(max = 64), extend("x-kubernetes-list-map-keys" = ["name"]))]
    containers: Option<Vec<ContainerPatch>>,
    #[schemars(length(max = 64), extend("x-kubernetes-list-map-keys" = ["name"]))]
    image_pull_secrets: Option<Vec<LocalObjectReference>>,
    security_context: Option<PodSecurityContext>,
    node_selector: Option<BTreeMap<String, String>>,
    affinity: Option<Affinity>,
    #[schemars(length(max = 128))]
    tolerations: Option<Vec<Toleration>>,
    #[schemars(length(max = 16), extend("x-kubernetes-list-map-keys" = ["name"]))]
    scheduling_gates: Option<Vec<PodSchedulingGate>>,
    #[schemars(range(min = 0))]
    termination_grace_period_seconds: Option<i64>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ContainerPatch {
    name: String,
    #[schemars(length(max = 128), extend("x-kubernetes-list-map-keys" = ["name"]))]
    env: Option<Vec<EnvVar>>,
    #[schemars(length(max = 128), extend("x-kubernetes-list-map-keys" = ["name"]))]
    volume_mounts: Option<Vec<VolumeMount>>,
    security_context: Option<SecurityContext>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeSpec {
    ml_policy: Option<MlPolicy>,
    pod_group_policy: Option<PodGroupPolicy>,
    template: Option<Template<JobSetSpec>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MlPolicy {
    num_nodes: Option<i32>,
    torch: Option<TorchPolicy>,
    mpi: Option<MpiPolicy>,
    jax: Option<NoSettings>,
    xgboost: Option<NoSettings>,
    flux: Option<FluxPolicy>,
}

#[derive(JsonSchema)]
#[schemars(extend("properties" = {}))]
struct NoSettings {}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct TorchPolicy {
    env_injection: Option<EnvInjection>,
}

#[derive(JsonSchema)]
struct EnvInjection {
    #[schemars(length(max = 16), extend("x-kubernetes-list-map-keys" = ["jobName"]))]
    targets: Option<Vec<InjectionTarget>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct InjectionTarget {
    job_name: String,
    #[schemars(length(min = 1, max = 8), extend("uniqueItems" = true))]
    container_names: Vec<String>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MpiPolicy {
    #[schemars(extend("default" = 1))]
    num_proc_per_node: Option<i32>,
    #[schemars(extend("enum" = ["OpenMPI", ""], "default" = "OpenMPI"))]
    mpi_implementation: Option<String>,
    #[schemars(extend("default" = "/root/.ssh"))]
    ssh_auth_mount_path: Option<String>,
    #[schemars(extend("default" = false))]
    run_launcher_as_node: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FluxPolicy {
    #[schemars(range(min = 1))]
    num_proc_per_node: Option<i32>,
}

#[derive(JsonSchema)]
struct PodGroupPolicy {
    coscheduling: Option<CoschedulingPolicy>,
    volcano: Option<VolcanoPolicy>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CoschedulingPolicy {
    #[schemars(extend("default" = 60))]
    schedule_timeout_seconds: Option<i32>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct VolcanoPolicy {
    network_topology: Option<PodGroupTopology>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PodGroupTopology {
    #[schemars(extend("enum" = ["hard", "soft"], "default" = "hard"))]
    mode: Option<String>,
    #[schemars(extend("default" = 1))]
    highest_tier_allowed: Option<i64>,
}
