//! What is known of a target before any of its objects is read.

use std::sync::Arc;

use serde::Serialize;

use crate::config::{Emit, Settings};
use crate::job::Job;
use crate::pipeline::Env;

/// What `muster targets` and `--target` call the plain files and sources of the top level.
pub const TOP_LEVEL: &str = ".";

/// Objects that are applied together.
#[derive(Clone)]
pub struct TargetSpec {
    /// What reports call it, such as `overlays/prod`. It is empty for the top level's own input.
    pub name: String,
    pub applied_by: AppliedBy,
    /// The file that defines it.
    pub file: Option<String>,
    pub delivery: Delivery,
    pub cluster: Cluster,
    pub env: Arc<Env>,
    /// Those of `env`.
    pub settings: Arc<Settings>,
    /// Whether all of it could be built, so that what it lacks is really gone.
    pub is_built: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AppliedBy {
    Muster,
    Nobody,
}

/// How a target reaches its cluster, which decides the rules that apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// muster sizes, names and renders it for a sync.
    Rendered,
    /// muster prints the operators' own objects, for reading.
    Verbatim,
    /// Argo CD or Flux applies its objects as they are written.
    AsWritten,
    /// `render` would deliver it, and nothing says that anybody runs that.
    Unsaid,
    Never,
}

/// Targets on one cluster share its GPUs, and see each other's objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cluster {
    /// The cluster of an env, or with the empty name that of the top level.
    OfEnv(String),
    /// The target of this name is an alternative to the others, and meets none of them.
    Alone(String),
}

impl TargetSpec {
    /// An env's own paths and sources.
    pub fn of_env(env: &Arc<Env>) -> Self {
        let name = env.name().unwrap_or_default();
        Self {
            name: name.into(),
            applied_by: AppliedBy::Muster,
            file: None,
            delivery: env.delivery,
            cluster: Cluster::OfEnv(name.into()),
            env: env.clone(),
            settings: env.settings.clone(),
            is_built: true,
        }
    }

    /// An overlay, a chart or a catalogue's file that nothing applies.
    pub fn of_unused(env: &Arc<Env>, name: String, file: String) -> Self {
        let name = env.name().map_or_else(|| name.clone(), |env| format!("{env}: {name}"));
        Self {
            cluster: Cluster::Alone(name.clone()),
            name,
            applied_by: AppliedBy::Nobody,
            file: Some(file),
            delivery: Delivery::Never,
            ..Self::of_env(env)
        }
    }

    /// The name for `--target`.
    pub fn listed_name(&self) -> &str {
        if self.name.is_empty() { TOP_LEVEL } else { &self.name }
    }
}

impl AppliedBy {
    pub fn name(self) -> &'static str {
        match self {
            Self::Muster => "muster",
            Self::Nobody => "nobody",
        }
    }
}

impl Cluster {
    /// `None` if nothing names it.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::OfEnv(name) if !name.is_empty() => Some(name),
            Self::OfEnv(_) | Self::Alone(_) => None,
        }
    }
}

impl Delivery {
    /// Whether muster writes the objects, so that what it leaves out is pruned and every value must be known.
    pub fn is_written(self) -> bool {
        matches!(self, Self::Rendered | Self::Verbatim)
    }

    /// What muster delivers a job or another object as, if the rules about that apply to it.
    pub fn emit(self, asked: Option<Emit>) -> Option<Emit> {
        match self {
            Self::Rendered => Some(asked.unwrap_or(Emit::Pods)),
            Self::Unsaid if asked == Some(Emit::Pods) => asked,
            Self::Unsaid | Self::Verbatim | Self::AsWritten | Self::Never => None,
        }
    }

    /// Whether every replica of the job will be written.
    pub fn expands(self, job: &Job) -> bool {
        self == Self::Verbatim && job.facts().is_expanded() || self == Self::Rendered && job.emit != Some(Emit::Jobs)
    }
}
