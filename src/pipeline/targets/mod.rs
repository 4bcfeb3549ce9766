//! The resolver: from the repo, the settings and the flags to the list of targets, with the texts of each.

mod apps;
mod as_written;
mod definitions;
mod homes;
mod own;
pub mod plugin;
mod region;
pub mod runtimes;
pub mod settle;
mod spec;
mod through_plugin;
mod unused;
mod values_files;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use self::plugin::releases::AppReleases;
pub use self::spec::{AppliedBy, Building, TOP_LEVEL, TargetCluster, TargetSpec};
use super::coverage::Tally;
use super::load::{Buildable, File, RepoReading};
use super::side::RepoSide;
use super::{Delivery, Env, Request, Scope};
use crate::apps::App;
use crate::base::diagnostic::{Diagnostic, Failure, Group, Severity};
use crate::base::paths::absolute;
use crate::base::source::{Source, read_text};
use crate::base::words;
use crate::input::discover;
use crate::k8s::document::Document;

#[derive(Default)]
pub struct TargetList {
    pub targets: Vec<Loaded>,
    /// What became of each env's files, apart from those that a target has built.
    pub accounts: Vec<(Arc<Env>, Tally)>,
    /// How many envs of `muster.toml` the run says nothing about.
    pub envs_left_out: usize,
    /// Every app of the repo. They are kept also because findings point into their texts.
    pub apps: Vec<Arc<App>>,
}

/// A target with its texts.
pub struct Loaded {
    pub spec: TargetSpec,
    pub files: Vec<File>,
    pub builds: Vec<Build>,
    /// The resources of the Components that nothing includes, which are read as plain files.
    component_files: Arc<Taken>,
    /// Its objects in files that an earlier run has judged, and that are only looked up now.
    pub known: Vec<Document>,
    /// What building it has found.
    pub found: Vec<Diagnostic>,
    /// Whether the run is about it. The others only share their objects and their cluster.
    pub is_reported: bool,
    /// Whether the settings exclude it, so that it is only compared, and none of its findings is reported.
    pub is_excluded: bool,
    /// Whether the merge's edits do not reach it, and it builds just what it did at the base.
    repeats_base: bool,
}

/// The files that one kustomization, release or app is made from.
pub struct Build {
    pub name: String,
    pub inputs: Vec<Arc<Source>>,
    pub has_succeeded: bool,
}

impl Build {
    fn of(source: &Buildable, name: String, has_succeeded: bool) -> Self {
        Self { name, inputs: source.files().into_iter().cloned().collect(), has_succeeded }
    }
}

impl Loaded {
    pub(super) fn new(spec: TargetSpec) -> Self {
        Self {
            spec,
            files: Vec::new(),
            builds: Vec::new(),
            component_files: Arc::default(),
            known: Vec::new(),
            found: Vec::new(),
            is_reported: true,
            is_excluded: false,
            repeats_base: false,
        }
    }

    /// Whether a file is an input of kustomize, and is judged as it stands since it could not be built.
    pub fn is_unbuilt(&self, file: &Source) -> bool {
        let mut inputs = self.builds.iter().filter(|build| !build.has_succeeded).flat_map(|build| &build.inputs);
        self.component_files.has(file.path()) || inputs.any(|input| input.path() == file.path())
    }

    /// Keeps a merge from being blamed for text of the base that its app goes on applying, and that the merge may mend.
    /// The merge may still be why the cluster refuses that text.
    pub fn excuse_base_text(&self, diagnostics: &mut Vec<Diagnostic>) {
        if self.repeats_base {
            diagnostics.retain(|found| found.rule.group == Group::Cluster);
        } else if self.spec.app.as_ref().is_some_and(|app| app.is_held_back) {
            for found in diagnostics.iter_mut().filter(|found| found.rule.group != Group::Cluster) {
                let place = found.location.traced();
                // Text that was fetched or made up has no file in the work tree, so only a file that is there counts.
                let is_gone =
                    |line: &str| read_text(place.source.path()).is_ok_and(|now| !now.lines().any(|it| it == line));
                if place.line_text().is_some_and(is_gone) {
                    found.severity = found.severity.min(Severity::Warning);
                    found.help += " (this line is the base's, and stays in use since the edit to it is not applied)";
                }
            }
        }
    }

    fn fail(&mut self, found: Diagnostic) {
        self.found.push(found);
        self.spec.build = Building::Failed;
    }

    fn leave_unbuilt(&mut self) {
        self.spec.build = self.spec.build.max(Building::Unknown);
    }

    /// Every file that goes into it.
    fn inputs(&self) -> impl Iterator<Item = &Arc<Source>> {
        let plain = self.files.iter().filter(|file| !file.is_build).map(|file| &file.source);
        plain.chain(self.builds.iter().flat_map(|build| &build.inputs))
    }
}

/// Files that belong to some target, by the names that reports give them.
#[derive(Clone, Default)]
struct Taken(HashSet<PathBuf>);

impl Taken {
    fn has(&self, name: &Path) -> bool {
        !self.0.is_empty() && self.0.contains(&absolute(name))
    }

    fn add<'a>(&mut self, sources: impl IntoIterator<Item = &'a Arc<Source>>) {
        self.0.extend(sources.into_iter().map(|source| absolute(source.path())));
    }
}

pub fn resolve(request: &Request) -> Result<TargetList, Failure> {
    let side = RepoSide::new(request.invocation, request.files)?;
    let envs = match &request.scope {
        Scope::Everything => side.covered_envs().into_iter().map(|name| side.env(name).map(Arc::new)).collect(),
        Scope::Env(env) => Ok(vec![env.clone()]),
        Scope::Written(envs) => Ok(envs.clone()),
    }?;
    let walk = |env: &Arc<Env>| discover::discover(&env.selection, &env.settings, request.files);
    // The walks are collected first, so that the failure which is reported is that of the first env.
    let entries: Vec<_> = envs.par_iter().map(walk).collect::<Vec<_>>().into_iter().collect::<Result<_, _>>()?;
    let last = envs.last().zip(entries.last());
    let (definitions, texts) = last.map(|(env, entries)| definitions::find(request, env, entries)).unwrap_or_default();
    let mut synced = apps::resolve(&definitions, request, &side, &envs, &texts)?;

    let is_writing = matches!(request.scope, Scope::Written(_));
    let covers_top_level = envs.last().is_some_and(|last| last.name().is_none());
    let (mut targets, mut accounts, mut of_envs) = (Vec::new(), Vec::new(), Taken::default());
    for (env, entries) in envs.iter().zip(&entries) {
        let mut taken = synced.taken_from(env, is_writing);
        // A top level that muster does not deliver is only there for what the envs leave.
        if env.name().is_none() && !env.delivery.is_written() {
            taken.0.extend(of_envs.0.drain());
        }
        let releases = AppReleases::find(&env.settings, &synced.apps, &definitions.root);
        // An env that only names its apps leaves the files that no app applies to the top level.
        let leaves_files = env.name().is_some()
            && !env.settings.apps.is_empty()
            && !env.names_its_input()
            && !env.delivery.is_written()
            && covers_top_level;
        let entries = if leaves_files { &entries[..0] } else { &entries[..] };
        let (mut own, tally) =
            own::load(entries, RepoReading::new(request, env, &texts), taken, &releases, !is_writing)?;
        if env.name().is_some() && env.settings.names_its_input() && covers_top_level {
            of_envs.add(own.iter().flat_map(Loaded::inputs));
        }
        if let Some(own) = own.first_mut() {
            synced.join(own, is_writing);
        }
        targets.extend(own);
        accounts.push((env.clone(), tally));
    }
    if let Some((env, tally)) = accounts.last_mut()
        && !env.names_its_input()
        && !is_writing
    {
        tally.diagnostics.extend(synced.stray_releases(&definitions, request.files, env));
    }
    targets.extend(synced.targets);
    accounts.extend(synced.accounts);
    make_names_unique(&mut targets);
    let mut listing = TargetList { targets, accounts, envs_left_out: 0, apps: synced.apps };
    if matches!(request.scope, Scope::Everything) {
        let covered: HashSet<_> = listing.targets.iter().filter_map(|target| target.spec.env.name()).collect();
        listing.envs_left_out = request.invocation.file.envs().filter(|(name, _)| !covered.contains(name)).count();
        if let Some(name) = &request.invocation.input.target {
            listing.narrow(name, side.is_base() || request.before().is_some_and(|base| !base.targets.is_empty()))?;
        }
    }
    Ok(listing)
}

/// An app that is named like an env or a folder gets `app/` before its name.
fn make_names_unique(targets: &mut [Loaded]) {
    let mut seen = HashSet::new();
    for Loaded { spec, .. } in targets {
        while !seen.insert(spec.name.clone()) {
            spec.name = format!("app/{}", spec.name);
        }
    }
}

impl TargetList {
    /// Reports only the target of this name. `may_lack` is for a merge, in which one side may not have it.
    fn narrow(&mut self, name: &str, may_lack: bool) -> Result<(), Failure> {
        for target in &mut self.targets {
            target.is_reported = target.spec.listed_name() == name;
            target.spec.is_chosen = target.is_reported;
        }
        let chosen = self.targets.iter().find(|target| target.is_reported).map(|target| &target.spec);
        if chosen.is_none() && !may_lack {
            let known = self.targets.iter().map(|target| target.spec.listed_name());
            let hint = words::closest(name, known).map(|meant| format!("did you mean `{meant}`? "));
            let help = format!("{}`muster targets` lists them", hint.unwrap_or_default());
            return Err(Failure::new(format!("there is no target `{name}`"), help));
        }
        let own_env = chosen.filter(|spec| spec.applied_by == AppliedBy::Muster).map(|spec| &spec.env);
        self.accounts.retain(|(env, _)| own_env.is_some_and(|own| Arc::ptr_eq(own, env)));
        Ok(())
    }
}
