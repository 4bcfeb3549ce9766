//! `spec.job`, which a session cluster lacks.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::component::{PodSettings, part};
use crate::base::source::{Located, Span};
use crate::yaml::{At, Node, Untyped};

#[derive(JsonSchema)]
pub struct FlinkJob {
    #[schemars(skip)]
    pub span: Span,
    #[schemars(flatten)]
    pub own: JobSettings,
    #[schemars(flatten)]
    pub pod: PodSettings,
}

impl<'de> Deserialize<'de> for FlinkJob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        Ok(Self { span: node.span(), own: part(&node)?, pod: part(&node)? })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSettings {
    #[schemars(extend("default" = "Detached"))]
    pub mode: At<JobMode>,
    pub class_path: Untyped<Vec<String>>,
    pub jar_file: Untyped<String>,
    pub class_name: Untyped<String>,
    pub py_file: Untyped<String>,
    pub py_files: Untyped<String>,
    pub py_module: Untyped<String>,
    pub args: Untyped<Vec<String>>,
    pub parallelism: Option<At<i32>>,
    pub no_logging_to_stdout: bool,
    pub from_savepoint: Untyped<String>,
    pub allow_non_restored_state: bool,
    pub savepoints_dir: Untyped<String>,
    #[schemars(extend("enum" = ["CANONICAL", "NATIVE"]))]
    savepoint_format_type: Option<String>,
    pub take_savepoint_on_update: Option<At<bool>>,
    #[schemars(range(min = 0))]
    pub max_state_age_to_restore_seconds: Option<i32>,
    pub auto_savepoint_seconds: Option<At<i32>>,
    pub savepoint_generation: Option<At<i32>>,
    #[schemars(extend("default" = "Never"))]
    pub restart_policy: At<RestartPolicy>,
    #[schemars(extend("default" = {
        "afterJobSucceeds": "DeleteCluster", "afterJobFails": "KeepCluster", "afterJobCancelled": "DeleteCluster"
    }))]
    pub cleanup_policy: CleanupPolicy,
    pub cancel_requested: Option<At<bool>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum JobMode {
    #[default]
    Detached,
    Blocking,
    Application,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum RestartPolicy {
    #[default]
    Never,
    FromSavepointOnFailure,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CleanupPolicy {
    #[schemars(extend("default" = "DeleteCluster"))]
    pub after_job_succeeds: Option<At<CleanupAction>>,
    #[schemars(extend("default" = "KeepCluster"))]
    pub after_job_fails: Option<At<CleanupAction>>,
    #[schemars(extend("default" = "DeleteCluster"))]
    pub after_job_cancelled: Option<At<CleanupAction>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum CleanupAction {
    KeepCluster,
    DeleteCluster,
    DeleteTaskManager,
}
