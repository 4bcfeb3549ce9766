//! The `spec` of a FlinkCluster, with the defaults of its CRD.

mod component;
mod job;
mod managers;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, LocalObjectReference, PersistentVolumeClaim};
use k8s_openapi::api::policy::v1::PodDisruptionBudgetSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Value, json};

pub use component::{Daemon, ManagerSpec, PodSettings};
pub use job::{CleanupAction, FlinkJob, JobMode, RestartPolicy};
pub use managers::{AccessScope, Ingress, JobManager, NamedPorts, TaskManager};

use crate::yaml::{At, Untyped};

type TextMap = Untyped<BTreeMap<String, String>>;

pub fn schema(generator: &mut SchemaGenerator) -> Schema {
    let spec = generator.subschema_for::<FlinkClusterSpec>();
    let definitions = generator.definitions_mut();
    // The mutating webhook rewrites every quantity before the CRD judges it, so `cpu: 0.5` is accepted.
    definitions.insert(Quantity::schema_name().into(), json!({ "type": ["number", "string"] }));
    // k8s-openapi requires a claim's `metadata`, and the CRD does not.
    if let Some(Value::Object(claim)) = definitions.get_mut(PersistentVolumeClaim::schema_name().as_ref()) {
        claim.remove("required");
    }
    spec
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlinkClusterSpec {
    // The CRD requires it, but the mutating webhook writes an empty one first.
    #[serde(default)]
    #[schemars(extend("default" = ""))]
    pub flink_version: Untyped<String>,
    pub image: Image,
    #[serde(default)]
    pub service_account_name: Untyped<String>,
    #[serde(default)]
    pub batch_scheduler_name: Untyped<String>,
    pub batch_scheduler: Option<At<BatchScheduler>>,
    #[serde(default)]
    pub pod_disruption_budget: Untyped<PodDisruptionBudgetSpec>,
    #[serde(default)]
    #[schemars(extend("default" = { "replicas": 1 }))]
    pub job_manager: ManagerSpec<JobManager>,
    #[serde(default)]
    #[schemars(extend("default" = { "replicas": 3 }))]
    pub task_manager: ManagerSpec<TaskManager>,
    pub job: Option<FlinkJob>,
    #[serde(default)]
    pub env_vars: Untyped<Vec<EnvVar>>,
    #[serde(default)]
    pub env_from: Untyped<Vec<EnvFromSource>>,
    #[serde(default)]
    pub flink_properties: TextMap,
    pub hadoop_config: Option<At<HadoopConfig>>,
    pub gcp_config: Option<At<GcpConfig>>,
    #[serde(default)]
    pub log_config: TextMap,
    #[expect(dead_code, reason = "only in the schema: it changes no object")]
    revision_history_limit: Option<i32>,
    #[schemars(extend("default" = true))]
    #[expect(dead_code, reason = "only in the schema: it changes no object")]
    recreate_on_update: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    #[schemars(length(min = 1))]
    pub name: Untyped<String>,
    #[serde(default)]
    #[schemars(extend("enum" = ["Always", "Never", "IfNotPresent"], "default" = "Always"))]
    pub pull_policy: Untyped<String>,
    #[serde(default)]
    pub pull_secrets: Untyped<Vec<LocalObjectReference>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BatchScheduler {
    // Required and filled in, as `flinkVersion` is.
    #[schemars(extend("default" = ""))]
    pub name: Untyped<String>,
    pub queue: Untyped<String>,
    pub priority_class_name: Untyped<String>,
}

pub const HADOOP_MOUNT_PATH: &str = "/etc/hadoop/conf";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HadoopConfig {
    #[schemars(length(min = 1))]
    pub config_map_name: Untyped<String>,
    #[schemars(extend("default" = HADOOP_MOUNT_PATH))]
    pub mount_path: Untyped<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GcpConfig {
    pub service_account: Option<At<GcpServiceAccount>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GcpServiceAccount {
    pub secret_name: Untyped<String>,
    pub key_file: Untyped<String>,
    pub mount_path: Untyped<String>,
}

impl FlinkClusterSpec {
    /// The job, if the JobManager runs it.
    pub fn application(&self) -> Option<&FlinkJob> {
        self.job.as_ref().filter(|job| job.own.mode.value == JobMode::Application)
    }

    /// The job, if a submitter hands it to the JobManager.
    pub fn submitted(&self) -> Option<&FlinkJob> {
        self.job.as_ref().filter(|job| job.own.mode.value != JobMode::Application)
    }

    /// The `batchScheduler` block, unless the older `batchSchedulerName` replaces it.
    pub fn scheduler_block(&self) -> Option<&BatchScheduler> {
        if self.batch_scheduler_name.exists() { None } else { self.batch_scheduler.as_deref() }
    }

    pub fn scheduler_name(&self) -> &Untyped<String> {
        self.scheduler_block().map_or(&self.batch_scheduler_name, |block| &block.name)
    }

    pub fn uses_volcano(&self) -> bool {
        self.scheduler_name().str() == "volcano"
    }
}
