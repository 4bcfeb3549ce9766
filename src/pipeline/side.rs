//! The envs as one side of a merge has them. A Git base has its own settings, lock and snapshot: that is what was deployed.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::envs::{delivery_of, real_outputs};
use super::flags::Input;
use super::{Delivery, Env, Invocation};
use crate::base::diagnostic::Failure;
use crate::base::memo::Memo;
use crate::cluster::Snapshot;
use crate::config::{self, SettingsFile};
use crate::input::{Base, Files};

/// The work tree, or a Git base.
pub(super) struct RepoSide<'a> {
    pub invocation: &'a Invocation,
    at_base: Option<BaseSettings<'a>>,
}

struct BaseSettings<'a> {
    base: &'a Base,
    /// `None` if it has a fault, which the work tree may repair.
    file: Option<SettingsFile>,
    outputs: Arc<HashSet<PathBuf>>,
    /// The flags, with the base's version of each path that it has.
    input: Input,
    /// Whether the work tree has the same snapshot at a path. Each env and each app with the plugin asks.
    same_snapshots: Memo<PathBuf, bool>,
}

impl<'a> RepoSide<'a> {
    pub fn new(invocation: &'a Invocation, files: Files<'a>) -> Self {
        let at_base = if let Files::Commit(base) = files { Some(BaseSettings::new(base, invocation)) } else { None };
        Self { invocation, at_base }
    }

    pub fn is_base(&self) -> bool {
        self.at_base.is_some()
    }

    /// `None` for a base whose `muster.toml` has a fault.
    pub fn settings_file(&self) -> Option<&SettingsFile> {
        match &self.at_base {
            None => Some(&self.invocation.file),
            Some(at_base) => at_base.file.as_ref(),
        }
    }

    pub fn covered_envs(&self) -> Vec<Option<&str>> {
        self.invocation.envs_covered_in(self.settings_file())
    }

    pub fn env(&self, name: Option<&str>) -> Result<Env, Failure> {
        match &self.at_base {
            None => self.invocation.env(self.invocation.settings(name)?, None),
            Some(at_base) => at_base.env(name, self),
        }
    }

    /// The snapshot that this side has at `path`. A base that has none, or the same as the work tree, shares the work tree's.
    pub fn snapshot(&self, path: Option<&Path>, env: Option<&str>) -> Result<Option<Arc<Snapshot>>, Failure> {
        let Self { invocation, at_base: Some(BaseSettings { base, same_snapshots, .. }) } = self else {
            return self.invocation.snapshot(path);
        };
        if let Some(path) = path.filter(|path| path.is_file()) {
            let today = base.in_work_tree(path);
            let is_same = same_snapshots.get(path.into(), || fs::read(path).ok() == fs::read(&today).ok());
            if let Ok(snapshot) = invocation.snapshot(Some(if is_same { &today } else { path })) {
                return Ok(snapshot);
            }
        }
        let configured = [env, None].into_iter().find_map(|env| invocation.file.layer(env)?.snapshot.as_deref());
        invocation.snapshot(invocation.input.flags.cluster.snapshot.as_deref().or(configured))
    }
}

impl<'a> BaseSettings<'a> {
    fn new(base: &'a Base, now: &Invocation) -> Self {
        let mut input = now.input.clone();
        for list in input.flags.path_lists().into_iter().chain([&mut input.paths]) {
            *list = list.iter().map(|path| base.locate(path)).filter(|path| path.exists()).collect();
        }
        input.flags.cluster.snapshot = input.flags.cluster.snapshot.map(|path| base.locate(&path));
        let path = base.locate(now.file.path().unwrap_or(Path::new(config::FILE_NAME)));
        let file = if path.exists() { SettingsFile::read(Some(&path)).ok() } else { Some(SettingsFile::default()) };
        Self {
            base,
            outputs: file.as_ref().map(real_outputs).unwrap_or_default(),
            file,
            input,
            same_snapshots: Memo::default(),
        }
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
        // Such a base has no job, and an empty folder is how the stages are told so.
        if !was_deployed || is_gone || !settings.root().exists() {
            (selection.named, settings.sources) = (vec![base.empty_folder()], Vec::new());
        }
        let snapshot = side.snapshot(settings.snapshot.as_deref(), name)?;
        Ok(Env { snapshot, selection, delivery, ..Env::new(settings, &self.input, self.outputs.clone()) })
    }
}
