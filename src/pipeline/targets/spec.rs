//! What is known of a target before any of its objects is read.

use std::sync::Arc;

use serde::Serialize;

use crate::apps::{self, App, SyncController};
use crate::cluster::{Resource, Snapshot};
use crate::config::{BuildSource, Settings};
use crate::k8s::document::Document;
use crate::pipeline::{Delivery, Env, strays};
use crate::rules;
use crate::yaml::Node;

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
    pub cluster: TargetCluster,
    pub env: Arc<Env>,
    /// The settings of `env`.
    pub settings: Arc<Settings>,
    /// The Argo CD or Flux object that syncs it.
    pub app: Option<Arc<App>>,
    /// The overlay or the release, if nobody applies it, as `[[sources]]` would declare it.
    pub source: Option<BuildSource>,
    /// The app that applies the definition of `app`.
    pub parent: Option<Arc<App>>,
    pub build: Building,
    /// Whether it has no object at all. The index stage finds that out.
    pub is_empty: bool,
    /// Whether `--target` has narrowed the run to it.
    pub is_chosen: bool,
    /// The runtimes that its env renders and that it does not read.
    pub(super) unread_runtimes: Arc<[Document]>,
}

/// Whether a target has all of its objects. The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Building {
    Whole,
    /// muster cannot build a part of it, though its controller may.
    Unknown,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AppliedBy {
    Muster,
    ArgoCd,
    Flux,
    Nobody,
}

/// Targets on one cluster share its GPUs, and see each other's objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TargetCluster {
    /// The cluster of an env, or with the empty name that of the top level.
    OfEnv(String),
    /// Where an app goes that no env claims.
    OfApp(apps::AppCluster),
    /// The target of this name is an alternative to the others, and shares a cluster with none of them.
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
            cluster: TargetCluster::of_env(env),
            env: env.clone(),
            settings: env.settings.clone(),
            app: None,
            parent: None,
            is_empty: false,
            is_chosen: false,
            source: None,
            build: Building::Whole,
            unread_runtimes: Arc::default(),
        }
    }

    /// An overlay, a chart or a catalogue's file that nothing applies.
    pub fn of_unused(env: &Arc<Env>, name: String, file: String) -> Self {
        let name = env.name().map_or_else(|| name.clone(), |env| format!("{env}: {name}"));
        Self {
            cluster: TargetCluster::Alone(name.clone()),
            name,
            applied_by: AppliedBy::Nobody,
            file: Some(file),
            delivery: Delivery::Never,
            ..Self::of_env(env)
        }
    }

    pub(super) fn of_app(env: &Arc<Env>, app: &Arc<App>) -> Self {
        Self {
            name: app.name.clone(),
            file: Some(app.definition.headline().traced().source.name()),
            delivery: Delivery::AsWritten,
            app: Some(app.clone()),
            ..Self::of_env(env)
        }
    }

    /// Whether it is an env's own paths and sources.
    pub fn is_own_input(&self) -> bool {
        self.applied_by == AppliedBy::Muster && self.file.is_none()
    }

    /// Whether it is made of whatever plain files no app applies, since the settings name no input.
    pub(super) fn takes_the_rest(&self) -> bool {
        self.is_own_input() && !self.env.names_its_input() && !self.env.selection.is_of_app
    }

    /// Whether the repo says that something applies it.
    pub fn is_synced(&self) -> bool {
        matches!(self.delivery, Delivery::Rendered | Delivery::AsWritten)
    }

    /// Whether it holds the files that no app applies, which are not applied together either.
    pub fn is_unrelated_files(&self) -> bool {
        self.is_own_input() && self.delivery == Delivery::Never
    }

    pub fn is_built(&self) -> bool {
        self.build == Building::Whole
    }

    /// The snapshot of its env, unless the target may be on another cluster.
    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        let is_elsewhere = matches!(self.cluster, TargetCluster::OfApp(_)) && self.applied_by != AppliedBy::Muster;
        if is_elsewhere { None } else { self.env.snapshot.as_ref() }
    }

    /// Whether muster judges and plans one of its objects that is no job. Most of what a cluster runs has nothing to do with jobs.
    pub fn concerns(&self, object: &Node, has_jobs: bool) -> bool {
        let bears_on_jobs = || {
            Resource::of(object).is_some_and(|it| ![Resource::CONFIG_MAP, Resource::SERVICE_ACCOUNT].contains(&it))
                || object.kind() == "CustomResourceDefinition"
                    && crate::kinds::is_job_kind(object["spec"]["names"]["kind"].str(), &self.settings)
        };
        self.applied_by == AppliedBy::Muster
            || strays::reason(object).is_none() && (has_jobs || bears_on_jobs() || rules::queues::resembles_one(object))
    }

    /// Who carries out a change to it, in words. It is empty if the repo does not say.
    pub fn applier(&self) -> &'static str {
        match self.app.as_ref().map(|app| (app.kind.controller(), app.is_automatic)) {
            Some((SyncController::ArgoCd, true)) => "Argo CD",
            Some((SyncController::ArgoCd, false)) => "Argo CD, once somebody syncs it",
            Some((SyncController::Flux, true)) => "Flux",
            Some((SyncController::Flux, false)) => "Flux, once it is resumed",
            None if self.delivery == Delivery::Never => "nobody",
            None => "",
        }
    }

    pub fn cluster_name(&self) -> Option<String> {
        self.cluster.name().or_else(|| Some(self.app.as_ref()?.cluster.to_string()))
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
            Self::ArgoCd => "argocd",
            Self::Flux => "flux",
            Self::Nobody => "nobody",
        }
    }
}

impl TargetCluster {
    pub(super) fn of_env(env: &Env) -> Self {
        Self::OfEnv(env.name().unwrap_or_default().into())
    }

    /// `None` if nothing names it.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::OfEnv(name) if !name.is_empty() => Some(name.clone()),
            Self::OfApp(cluster) => Some(cluster.to_string()),
            Self::OfEnv(_) | Self::Alone(_) => None,
        }
    }
}
