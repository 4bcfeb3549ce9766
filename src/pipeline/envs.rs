//! The envs of a run: `muster.toml` and the flags, as they apply to the work tree or to a Git base.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::Delivery;
use super::flags::Input;
use crate::base::diagnostic::Failure;
use crate::base::files::absolute;
use crate::cluster::Snapshot;
use crate::config::{self, Placeholders, Settings, SettingsFile};
use crate::input::discover::STDIN;
use crate::input::{Base, Builder, Files, Filter, Selection, helm};

/// The flags of one command, with what it reads only once however often it runs the stages.
pub struct Invocation {
    pub input: Input,
    pub file: SettingsFile,
    pub(super) builder: Builder,
    pub(super) jobs_checked: AtomicUsize,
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

impl Env {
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
        RepoSide::new(self, Files::WorkTree).covered_envs().into_iter().map(|env| env.map(String::from)).collect()
    }

    pub fn settings(&self, env: Option<&str>) -> Result<Settings, Failure> {
        self.input.flags.lay_over(self.file.settings(env)?)
    }

    /// An env with settings that the caller has taken from [`Self::settings`]. With no `delivery`, they decide it.
    pub fn env(&self, settings: Settings, delivery: Option<Delivery>) -> Result<Env, Failure> {
        let selection = self.input.selection(self.outputs.clone());
        let delivery = delivery.unwrap_or_else(|| delivery_of(&settings, &selection, &self.file));
        Ok(Env {
            snapshot: self.snapshot(settings.snapshot.as_deref())?,
            settings: settings.into(),
            selection,
            delivery,
            api_versions: Vec::new(),
            given_values: self.input.flags.given_values(),
        })
    }

    /// The cluster of `--live`, else the one in the file.
    pub(super) fn snapshot(&self, path: Option<&Path>) -> Result<Option<Arc<Snapshot>>, Failure> {
        let (None, Some(path)) = (&self.live, path) else { return Ok(self.live.clone()) };
        let (key, known) = (absolute(path), || self.snapshots.lock().unwrap_or_else(PoisonError::into_inner));
        let earlier = known().get(&key).cloned();
        let snapshot = earlier.map_or_else(|| Snapshot::read(path).map(Arc::new), Ok)?;
        Ok(Some(known().entry(key).or_insert(snapshot).clone()))
    }

    /// Copies the repo as it was where the work tree left `reference`.
    pub fn check_out(&self, reference: &str) -> Result<Base, Failure> {
        if self.input.paths.iter().any(|path| path == Path::new(STDIN)) {
            let help = "name files or folders, or drop --base";
            return Err(Failure::new("standard input has no version at the base", help));
        }
        let settings: Vec<_> =
            self.covered_envs().iter().map(|env| self.settings(env.as_deref())).collect::<Result<_, _>>()?;
        let filters = settings.iter().map(|settings| Filter::new(&Selection::default(), settings));
        let filters: Vec<_> = filters.collect::<Result<_, _>>()?;
        let named: HashSet<_> = settings.iter().flat_map(|it| &it.var_files).map(|path| absolute(path)).collect();
        Base::check_out(reference, &|path| named.contains(path) || filters.iter().any(|filter| filter.includes(path)))
    }
}

/// muster delivers an env that has an output folder, or whose settings name input that `render` could take.
fn delivery_of(settings: &Settings, selection: &Selection, file: &SettingsFile) -> Delivery {
    let is_catalogue = settings.each_file || settings.placeholders == Placeholders::Unknown;
    // A top level that spans the overlays of its envs is there to check them all.
    let spans_envs = || {
        let mut sources = file.envs().flat_map(|(_, layer)| &layer.sources);
        let is_spanned = |folder: &Path| settings.paths.iter().any(|path| absolute(folder).starts_with(absolute(path)));
        settings.env_name.is_none() && sources.any(|source| is_spanned(source.folder()))
    };
    // Its `out` may be only a default for envs that each name their input.
    let only_lends_out = settings.env_name.is_none()
        && !settings.names_its_input()
        && file.envs().any(|(_, layer)| layer.names_its_input());
    let is_set_up =
        settings.out.is_some() && !only_lends_out || settings.names_its_input() && !is_catalogue && !spans_envs();
    if is_set_up && selection.covers_some(settings) { Delivery::Rendered } else { Delivery::Unsaid }
}

/// One version of the repo's settings. A Git base has its own, with its own lock and snapshot: that is what was deployed.
pub(super) struct RepoSide<'a> {
    pub invocation: &'a Invocation,
    earlier: Option<Earlier<'a>>,
}

struct Earlier<'a> {
    base: &'a Base,
    /// `None` if it has a fault, which the work tree may repair.
    file: Option<SettingsFile>,
    outputs: Arc<HashSet<PathBuf>>,
    /// The flags, with the base's version of each path that it has.
    input: Input,
}

impl<'a> RepoSide<'a> {
    pub fn new(invocation: &'a Invocation, files: Files<'a>) -> Self {
        let earlier = if let Files::Commit(base) = files { Some(Earlier::new(base, invocation)) } else { None };
        Self { invocation, earlier }
    }

    pub fn is_base(&self) -> bool {
        self.earlier.is_some()
    }

    /// `None` for a base whose `muster.toml` has a fault.
    pub fn settings_file(&self) -> Option<&SettingsFile> {
        match &self.earlier {
            None => Some(&self.invocation.file),
            Some(earlier) => earlier.file.as_ref(),
        }
    }

    /// The envs that a report covers, with the top level last. Flags that name files or a cluster speak of one env.
    pub fn covered_envs(&self) -> Vec<Option<&str>> {
        let Input { paths, flags, all_envs, .. } = &self.invocation.input;
        let names_input = !paths.is_empty() || self.invocation.input.selection(Arc::default()).has_source_flags;
        let is_about_one =
            flags.config.env.is_some() || names_input || flags.cluster.snapshot.is_some() || flags.cluster.live;
        if is_about_one && !all_envs {
            return vec![flags.config.env.as_deref()];
        }
        let mut envs: Vec<_> =
            self.settings_file().iter().flat_map(|file| file.envs()).map(|(name, _)| Some(name)).collect();
        if envs.is_empty() || !all_envs {
            envs.push(None);
        }
        envs
    }

    pub fn env(&self, name: Option<&str>) -> Result<Env, Failure> {
        match &self.earlier {
            None => self.invocation.env(self.invocation.settings(name)?, None),
            Some(earlier) => earlier.env(name, self),
        }
    }

    /// The snapshot that this side has at `path`. A base that has none, or today's, gets today's, which is read once.
    pub fn snapshot(&self, path: Option<&Path>, env: Option<&str>) -> Result<Option<Arc<Snapshot>>, Failure> {
        let Self { invocation, earlier: Some(Earlier { base, .. }), .. } = self else {
            return self.invocation.snapshot(path);
        };
        if let Some(path) = path.filter(|path| path.is_file()) {
            let today = base.in_work_tree(path);
            let is_same = fs::read(path).ok() == fs::read(&today).ok();
            if let Ok(snapshot) = invocation.snapshot(Some(if is_same { &today } else { path })) {
                return Ok(snapshot);
            }
        }
        let configured = [env, None].into_iter().find_map(|env| invocation.file.layer(env)?.snapshot.as_deref());
        invocation.snapshot(invocation.input.flags.cluster.snapshot.as_deref().or(configured))
    }
}

impl<'a> Earlier<'a> {
    fn new(base: &'a Base, now: &Invocation) -> Self {
        let mut input = now.input.clone();
        for list in input.flags.path_lists().into_iter().chain([&mut input.paths]) {
            *list = list.iter().map(|path| base.locate(path)).filter(|path| path.exists()).collect();
        }
        input.flags.cluster.snapshot = input.flags.cluster.snapshot.map(|path| base.locate(&path));
        let path = base.locate(now.file.path().unwrap_or(Path::new(config::FILE_NAME)));
        let file = if path.exists() { SettingsFile::read(Some(&path)).ok() } else { Some(SettingsFile::default()) };
        Self { base, outputs: file.as_ref().map(real_outputs).unwrap_or_default(), file, input }
    }

    fn env(&self, name: Option<&str>, side: &RepoSide) -> Result<Env, Failure> {
        let (base, now) = (self.base, side.invocation);
        let own = self.file.as_ref().and_then(|file| file.settings(name).ok());
        // A new env, or settings that this change repairs, cannot have been rendered.
        let was_deployed = own.is_some();
        let mut own = own.unwrap_or_default();
        own.root = base.locate(now.file.root());
        // A file of variables may be kept out of Git, and is then the same for both sides.
        for path in own.var_files.iter_mut().filter(|path| !path.exists()) {
            *path = base.in_work_tree(path);
        }
        own.var_files.retain(|path| path.exists());
        let mut settings = self.input.flags.lay_over(own)?;
        (settings.locked, settings.env_name) = (false, name.map(String::from));

        let mut selection = self.input.selection(self.outputs.clone());
        let delivery = self.file.as_ref().map_or(Delivery::Unsaid, |file| delivery_of(&settings, &selection, file));
        let today = now.input.selection(Arc::default());
        let had_input = settings.names_its_input();
        settings.paths.retain(|path| path.exists());
        settings.sources.retain(|source| source.folder().exists());
        let is_gone = if today.named.is_empty() && !today.has_source_flags {
            had_input && !settings.names_its_input()
        } else {
            selection.named.is_empty() && !selection.has_source_flags
        };
        if !was_deployed || is_gone || !settings.root().exists() {
            (selection.named, settings.sources) = (vec![base.empty_folder()], Vec::new());
        }
        let snapshot = side.snapshot(settings.snapshot.as_deref(), name)?;
        Ok(Env {
            settings: settings.into(),
            snapshot,
            selection,
            delivery,
            api_versions: Vec::new(),
            given_values: self.input.flags.given_values(),
        })
    }
}
