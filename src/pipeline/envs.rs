//! The envs of a command: `muster.toml` with the flags laid over it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::flags::Input;
use crate::base::diagnostic::Failure;
use crate::base::paths::absolute;
use crate::cluster::Snapshot;
use crate::config::{Emit, Placeholders, Settings, SettingsFile};
use crate::input::{Builder, Selection, helm};
use crate::job::{Job, command};

/// The flags of one command, with the settings, snapshots and builds that all its runs share.
pub struct Invocation {
    pub input: Input,
    pub file: SettingsFile,
    pub(super) builder: Builder,
    pub(super) jobs_checked: AtomicUsize,
    pub(super) shell_parser: command::Parser,
    outputs: Arc<HashSet<PathBuf>>,
    /// The cluster as `--live` has read it.
    live: Option<Arc<Snapshot>>,
    snapshots: Mutex<HashMap<PathBuf, Arc<Snapshot>>>,
}

/// The top level of the settings or one `[env.NAME]`, with the flags laid over it.
#[derive(Clone)]
pub struct Env {
    pub settings: Arc<Settings>,
    pub snapshot: Option<Arc<Snapshot>>,
    pub selection: Selection,
    /// What becomes of its own paths and sources.
    pub delivery: Delivery,
    /// The APIs that its cluster serves, if Argo CD has said so.
    pub api_versions: Vec<String>,
    /// The values of `--set` and `--var`. They are not in Git, so they may be tokens.
    pub given_values: Vec<String>,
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
    /// `render` could deliver it, but nothing in the repo says that it does.
    Unsaid,
    /// Nothing applies it.
    Never,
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

impl Env {
    /// Whether a placeholder with no value gets a stand-in, so that the rest can be judged.
    pub fn uses_stand_ins(&self) -> bool {
        self.settings.placeholders == Placeholders::Unknown && !self.delivery.is_written()
    }

    /// Its own paths and sources are to be rendered. `outputs` are those of every env.
    pub(super) fn new(settings: Settings, input: &Input, outputs: Arc<HashSet<PathBuf>>) -> Self {
        Self {
            settings: settings.into(),
            snapshot: None,
            selection: input.selection(outputs),
            delivery: Delivery::Rendered,
            api_versions: Vec::new(),
            given_values: input.flags.given_values(),
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.settings.env_name.as_deref()
    }

    /// Whether a flag or a setting says what its input is.
    pub fn names_its_input(&self) -> bool {
        self.settings.names_its_input() || !self.selection.named.is_empty()
    }

    /// What a chart sees of its cluster.
    pub fn capabilities(&self) -> helm::Capabilities {
        let version = self.settings.kubernetes_version.or_else(|| self.snapshot.as_ref()?.version);
        helm::Capabilities {
            kube_version: version.map(|it| format!("{it}.0")),
            api_versions: self.api_versions.clone(),
        }
    }
}

/// The output folders and snapshots of every env, with no link in their paths.
pub(super) fn real_outputs(file: &SettingsFile) -> Arc<HashSet<PathBuf>> {
    Arc::new(file.outputs().filter_map(|path| fs::canonicalize(path).ok()).collect())
}

impl Invocation {
    pub fn new(input: Input, file: SettingsFile, live: Option<Arc<Snapshot>>) -> Self {
        Self {
            outputs: real_outputs(&file),
            builder: Builder::new(input.fetch, !input.no_cache),
            input,
            file,
            live,
            snapshots: Mutex::default(),
            jobs_checked: AtomicUsize::new(0),
            shell_parser: command::Parser::default(),
        }
    }

    /// How many builds have been started so far, and how many jobs checked.
    pub fn progress(&self) -> (usize, usize) {
        (self.builder.builds(), self.jobs_checked.load(Ordering::Relaxed))
    }

    /// The envs that `--env` and `--all-envs` choose. `None` is the top level.
    pub fn chosen_envs(&self) -> Vec<Option<&str>> {
        if self.input.all_envs && self.file.envs().next().is_some() {
            self.file.envs().map(|(name, _)| Some(name)).collect()
        } else {
            vec![self.input.flags.config.env.as_deref()]
        }
    }

    /// The envs that a report on the work tree covers.
    pub fn covered_envs(&self) -> Vec<Option<String>> {
        self.envs_covered_in(&self.file).into_iter().map(|env| env.map(String::from)).collect()
    }

    /// The envs of `file` that a report covers, with the top level last. Flags that name files or a cluster leave one.
    pub(super) fn envs_covered_in<'a>(&'a self, file: &'a SettingsFile) -> Vec<Option<&'a str>> {
        let Input { paths, flags, all_envs, .. } = &self.input;
        let names_input = !paths.is_empty() || self.input.selection(Arc::default()).has_source_flags;
        let is_about_one =
            flags.config.env.is_some() || names_input || flags.cluster.snapshot.is_some() || flags.cluster.live;
        if is_about_one && !all_envs {
            return vec![flags.config.env.as_deref()];
        }
        let mut envs: Vec<_> = file.envs().map(|(name, _)| Some(name)).collect();
        if envs.is_empty() || !all_envs {
            envs.push(None);
        }
        envs
    }

    pub fn settings(&self, env: Option<&str>) -> Result<Settings, Failure> {
        self.input.flags.lay_over(self.file.settings(env)?)
    }

    /// An env with settings that the caller has taken from [`Self::settings`]. With no `delivery`, they decide it.
    pub fn env(&self, settings: Settings, delivery: Option<Delivery>) -> Result<Env, Failure> {
        let env = Env::new(settings, &self.input, self.outputs.clone());
        let delivery = delivery.unwrap_or_else(|| delivery_of(&env.settings, &env.selection, &self.file));
        Ok(Env { snapshot: self.snapshot(env.settings.snapshot.as_deref())?, delivery, ..env })
    }

    /// The cluster of `--live`, else the one in the file.
    pub(super) fn snapshot(&self, path: Option<&Path>) -> Result<Option<Arc<Snapshot>>, Failure> {
        let (None, Some(path)) = (&self.live, path) else { return Ok(self.live.clone()) };
        let (key, known) = (absolute(path), || self.snapshots.lock().unwrap_or_else(PoisonError::into_inner));
        let earlier = known().get(&key).cloned();
        let snapshot = earlier.map_or_else(|| Snapshot::read(path).map(Arc::new), Ok)?;
        Ok(Some(known().entry(key).or_insert(snapshot).clone()))
    }
}

/// muster delivers an env that has an output folder, or whose settings name input that `render` could take.
pub(super) fn delivery_of(settings: &Settings, selection: &Selection, file: &SettingsFile) -> Delivery {
    let is_catalogue = settings.each_file || settings.placeholders == Placeholders::Unknown;
    // A top level whose paths hold the overlays of its envs is there to check them all, not to be rendered.
    let spans_envs = || {
        let mut sources = file.envs().flat_map(|(_, layer)| &layer.sources);
        let is_spanned = |folder: &Path| settings.paths.iter().any(|path| absolute(folder).starts_with(absolute(path)));
        settings.env_name.is_none() && sources.any(|source| is_spanned(source.folder()))
    };
    // The `out` of the top level may be only a default for envs that each name their input.
    let is_only_a_default = settings.env_name.is_none()
        && !settings.names_its_input()
        && file.envs().any(|(_, layer)| layer.names_its_input());
    let is_set_up =
        settings.out.is_some() && !is_only_a_default || settings.names_its_input() && !is_catalogue && !spans_envs();
    if is_set_up && selection.covers_some(settings) { Delivery::Rendered } else { Delivery::Unsaid }
}
