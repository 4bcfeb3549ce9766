//! The envs as one side of a merge has them. A Git base has its own settings, lock and snapshot: that is what was deployed.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::envs::delivery_of;
use super::flags::{Input, JobFlags};
use super::{Env, Invocation};
use crate::base::diagnostic::Failure;
use crate::base::memo::Memo;
use crate::base::paths::relative_to;
use crate::cluster::Snapshot;
use crate::config::{self, Placeholders, Settings, SettingsFile};
use crate::input::{Base, Files};

/// The work tree, or a Git base.
pub(super) struct RepoSide<'a> {
    pub invocation: &'a Invocation,
    at_base: Option<BaseSettings<'a>>,
}

struct BaseSettings<'a> {
    base: &'a Base,
    file: SettingsFile,
    outputs: Arc<HashSet<PathBuf>>,
    /// The flags, with the base's version of each path that it has.
    input: Input,
    /// Whether the work tree has the same snapshot at a path. Each env and each app with the plugin asks.
    same_snapshots: Memo<PathBuf, bool>,
}

impl<'a> RepoSide<'a> {
    pub fn new(invocation: &'a Invocation, files: Files<'a>) -> Result<Self, Failure> {
        let at_base = if let Files::Commit(base) = files { Some(BaseSettings::new(base, invocation)?) } else { None };
        Ok(Self { invocation, at_base })
    }

    pub fn is_base(&self) -> bool {
        self.at_base.is_some()
    }

    pub fn settings_file(&self) -> &SettingsFile {
        self.at_base.as_ref().map_or(&self.invocation.file, |at_base| &at_base.file)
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
    fn new(base: &'a Base, now: &Invocation) -> Result<Self, Failure> {
        let mut input = now.input.clone();
        let JobFlags { values, crd, sources, .. } = &mut input.flags;
        // What Git ignores is the same for both sides. Jobs are no such thing: they may be made from files that changed.
        for list in [values, crd, &mut sources.var_file] {
            *list = list.iter().map(|path| base.locate_or_borrow(path)).filter(|path| path.exists()).collect();
        }
        for list in [&mut input.paths, &mut sources.kustomize, &mut sources.chart] {
            *list = list.iter().map(|path| base.locate(path)).filter(|path| path.exists()).collect();
        }
        input.flags.cluster.snapshot = input.flags.cluster.snapshot.map(|path| base.locate(&path));
        let file = settings_at(base, now)?;
        let outputs = Arc::new(file.outputs().filter_map(|path| fs::canonicalize(base.follow(path)).ok()).collect());
        Ok(Self { base, file, outputs, input, same_snapshots: Memo::default() })
    }

    fn env(&self, name: Option<&str>, side: &RepoSide) -> Result<Env, Failure> {
        let (base, now) = (self.base, side.invocation);
        // A new env cannot have been rendered.
        let was_deployed = name.is_none() || self.file.layer(name).is_some();
        let mut own = if was_deployed { self.file.settings(name)? } else { Settings::default() };
        own.move_paths(|path| base.follow(path));
        // A merge that adds the first settings does not add the jobs that were already there.
        own.root = base.follow(if self.file.path().is_some() { self.file.root() } else { now.file.root() });
        base.make_folder(&own.root);
        for path in own.given_files_mut().filter(|path| !path.exists()) {
            let borrowed = base.locate_or_borrow(&base.in_work_tree(path));
            if borrowed.exists() {
                *path = borrowed;
            }
        }
        // A file of variables is often made just before the run, and is then the same for both sides without being ignored.
        for path in own.var_files.iter_mut().filter(|path| !path.exists()) {
            let real = base.resolve(&base.in_work_tree(path));
            if !Base::is_tracked_today(&real) {
                *path = relative_to(Path::new("."), &real).into();
            }
        }
        own.var_files.retain(|path| path.exists());
        let mut settings = self.input.flags.lay_over(own)?;
        (settings.locked, settings.env_name) = (false, name.map(String::from));

        let mut selection = self.input.selection(self.outputs.clone());
        let delivery = delivery_of(&settings, &selection, &self.file);
        // Stand-ins on one side alone would pass for edits.
        if now.settings(name).is_ok_and(|today| today.placeholders == Placeholders::Unknown) {
            settings.placeholders = Placeholders::Unknown;
        }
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
        if !was_deployed || is_gone {
            (selection.named, settings.sources) = (vec![base.empty_folder()], Vec::new());
        }
        if let Some(folder) = selection.roots(&settings).iter().find(|folder| base.lies_below(folder)) {
            let message = format!("{} holds the whole repo, and Git has no version of it", folder.display());
            return Err(Failure::new(message, "name folders inside the repo, or set `paths`"));
        }
        let snapshot = side.snapshot(settings.snapshot.as_deref(), name)?;
        Ok(Env { snapshot, selection, delivery, ..Env::new(settings, &self.input, self.outputs.clone()) })
    }
}

/// The settings that the same command would have read at the base. They may lie in another folder than today's.
fn settings_at(base: &Base, now: &Invocation) -> Result<SettingsFile, Failure> {
    match now.file.path() {
        Some(path) if base.lacks_ignored(path) || base.lacks_ignored_link(path) => {
            SettingsFile::read_in_place_of(path, &base.locate_or_borrow(path))
        }
        _ => settings_path(base, now).map_or_else(|| Ok(SettingsFile::default()), |it| SettingsFile::read(Some(&it))),
    }
}

fn settings_path(base: &Base, now: &Invocation) -> Option<PathBuf> {
    if let Some(given) = &now.input.flags.config.config {
        return Some(base.locate(given)).filter(|path| path.exists());
    }
    let here = base.locate(Path::new("."));
    Some(here.ancestors().nth(config::levels_to_settings(&here)?)?.join(config::FILE_NAME))
}
