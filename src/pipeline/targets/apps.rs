//! The targets that the repo's Argo CD and Flux objects define.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::definitions::Definitions;
use super::plugin::releases::AppReleases;
use super::{AppliedBy, Build, Delivery, Loaded, Taken, TargetCluster, TargetSpec, own, plugin};
use crate::apps::{self, App, AppBuild, PluginSource, SyncController};
use crate::base::diagnostic::{Diagnostic, Failure, Severity};
use crate::base::files::absolute;
use crate::base::source::Source;
use crate::config::Settings;
use crate::deliver::output_dir;
use crate::input::{Base, BuildError, Files, Selection, discover, helm};
use crate::pipeline::coverage::{Gap, Tally};
use crate::pipeline::envs::real_outputs;
use crate::pipeline::load::{File, Reading, Signs, Texts, build_failed};
use crate::pipeline::side::RepoSide;
use crate::pipeline::{Env, Request, Scope};
use crate::yaml;

/// What the repo's apps apply.
#[derive(Default)]
pub struct Synced {
    /// Every app. Their texts must outlive the findings that point into them.
    pub apps: Vec<Arc<App>>,
    pub targets: Vec<Loaded>,
    /// One for each app that leaves a folder to the plugin.
    pub accounts: Vec<(Arc<Env>, Tally)>,
    /// The apps that apply a folder which muster writes.
    pub of_outputs: Vec<Arc<App>>,
}

/// Where an app goes.
struct Home {
    env: Arc<Env>,
    /// Whether `apps` in the settings says so.
    is_assigned: bool,
}

pub struct Resolver<'a> {
    pub request: &'a Request<'a>,
    pub side: &'a RepoSide<'a>,
    pub envs: &'a [Arc<Env>],
    pub texts: &'a Texts,
}

impl Resolver<'_> {
    pub fn resolve(&self, Definitions { root, paths, excluded, remotes }: &Definitions) -> Result<Synced, Failure> {
        if paths.is_empty() {
            return Ok(Synced::default());
        }
        let Some(first) = self.envs.last() else { return Ok(Synced::default()) };
        let assigned = self.assignments();
        let mut homes: HashMap<_, _> = self.envs.iter().map(|env| (env.name(), env.clone())).collect();
        if self.covers_every_app() {
            for name in assigned.values().copied().chain([None]) {
                if let Entry::Vacant(home) = homes.entry(name) {
                    home.insert(self.side.env(name)?.into());
                }
            }
        }
        // An env that is nothing but settings for a cluster can be tried on the apps that have none.
        let takes_any = |env: &&Arc<Env>| !env.settings.names_its_input() && env.settings.apps.is_empty();
        let fallback = homes.get(&None).or(self.envs.first().filter(takes_any));
        let home = |app: &App| {
            let files = app.defined_in.iter().map(|file| absolute(file));
            match files.into_iter().find_map(|file| file.ancestors().find_map(|path| assigned.get(path).copied())) {
                Some(name) => homes.get(&name).map(|env| Home { env: env.clone(), is_assigned: true }),
                None => fallback.map(|env| Home { env: env.clone(), is_assigned: false }),
            }
        };
        let repo = apps::Repo {
            root,
            files: self.request.files,
            urls: &first.settings.repo_urls,
            remotes,
            follows_pins: self.request.follows_pins,
            builder: &self.request.invocation.builder,
            capabilities: &|app| home(app).map_or_else(helm::Capabilities::default, |home| home.env.capabilities()),
        };
        let apps: Vec<_> = apps::find(&repo, paths).into_iter().map(Arc::new).collect();
        let (of_outputs, mut others): (Vec<_>, Vec<_>) = apps.iter().partition(|app| applies_output(app, first));

        let invocation = self.request.invocation;
        let own_root = [invocation.file.root().to_owned()];
        let named = if invocation.input.paths.is_empty() { &own_root[..] } else { &invocation.input.paths };
        let (regions, own) = (self.regions(named, root), self.regions(&own_root, root));
        // An app that the merge takes its last file of these regions from has not gone.
        let at_base = self.request.before.iter().flat_map(|before| &before.targets).filter_map(|it| it.app.as_deref());
        let at_base: HashSet<_> = at_base.map(|app| (app.definition.root.reference(), &app.cluster)).collect();
        let is_in_scope = |app: &App| {
            touches(app, &regions, self.request) || at_base.contains(&(app.definition.root.reference(), &app.cluster))
        };
        // In a large repo, the apps of other teams matter only if they share a cluster with those of these settings.
        let is_near = |app: &App| touches(app, &own, self.request) || is_in_scope(app);
        let clusters: HashSet<_> = apps.iter().filter(|app| is_near(app)).map(|app| &app.cluster).collect();
        others.retain(|app| clusters.contains(&app.cluster) || home(app).is_some_and(|home| home.is_assigned));
        let load = |app: &&Arc<App>| {
            let (home, mut targets, mut accounts) = (home(app), Vec::new(), Vec::new());
            let is_reported = !matches!(self.request.scope, Scope::Written(_)) && is_in_scope(app);
            if let Some(home) = &home {
                let built = app.build(&repo);
                let is_asked_for = self.request.invocation.input.target.as_ref() == Some(&app.name);
                if app.plugins.is_empty() || !built.texts.is_empty() || !built.errors.is_empty() {
                    targets.push(Loaded {
                        is_reported,
                        ..as_written(app, built, home, self.inputs(app, built, root), is_asked_for)
                    });
                }
            }
            let plugins = if is_reported { &app.plugins[..] } else { &[] };
            // The plugin looks for settings at and above its folder, so one above these settings never reads them.
            let is_own = |source: &PluginSource| {
                let folder = absolute(&self.request.files.name(&source.folder));
                own.is_empty() || own.iter().any(|own| folder.starts_with(own))
            };
            for (at, source) in plugins.iter().enumerate().filter(|(_, source)| is_own(source)) {
                let name = if targets.is_empty() { app.name.clone() } else { format!("{}/{}", app.name, at + 1) };
                if let Some((target, tally)) = self.through_plugin(app, source, home.as_ref(), root, first) {
                    accounts.push((target.spec.env.clone(), tally));
                    targets.push(Loaded { spec: TargetSpec { name, ..target.spec }, ..target });
                }
            }
            for target in &mut targets {
                target.spec.parent = app.parent.map(|at| apps[at].clone());
                if app.defined_in.last().is_some_and(|file| excluded.contains(file)) {
                    (target.is_excluded, target.found) = (true, Vec::new());
                }
            }
            (targets, accounts)
        };
        let (targets, accounts): (Vec<_>, Vec<_>) = others.par_iter().map(load).unzip();
        Ok(Synced {
            targets: targets.into_iter().flatten().collect(),
            accounts: accounts.into_iter().flatten().collect(),
            of_outputs: of_outputs.into_iter().cloned().collect(),
            apps,
        })
    }

    /// Nobody knows what another plugin reads, so all in its folder counts, unless that is the whole repo.
    fn inputs(&self, app: &App, built: &AppBuild, root: &Path) -> Vec<Arc<Source>> {
        let is_opaque = app.reads.is_empty() && app.plugins.is_empty() && app.kind == apps::AppKind::Application;
        if !is_opaque || built.errors.iter().all(|error| error.is_certain) {
            return app.reads.clone();
        }
        let folders = app.folders.iter().filter(|folder| absolute(folder) != absolute(root));
        let (files, mut paths) = (self.request.files, BTreeSet::new());
        for folder in folders {
            paths.extend(discover::manifests_in(folder).unwrap_or_default());
            let mut all = apps::files_under(folder, true, files);
            all.retain(|path| !Base::is_weights_or_data(path));
            apps::drop_ignored(&mut all, folder, true, files);
            paths.extend(all);
        }
        paths.iter().filter_map(|path| files.read(path).ok()).filter(|source| !source.text().is_empty()).collect()
    }

    fn covers_every_app(&self) -> bool {
        matches!(self.request.scope, Scope::Everything) && self.request.invocation.input.flags.config.env.is_none()
    }

    /// The env of each path under `apps`. Both sides go by today's settings, since those move no app.
    fn assignments(&self) -> HashMap<PathBuf, Option<&str>> {
        let files = self.side.settings_file().into_iter().chain([&self.request.invocation.file]);
        let layers = files.flat_map(|file| {
            let envs = file.envs().map(|(name, layer)| (Some(name), layer));
            file.layer(None).map(|top| (None, top)).into_iter().chain(envs)
        });
        let name = |path: &PathBuf| absolute(&self.request.files.name(path));
        layers.flat_map(|(env, layer)| layer.apps.iter().map(move |path| (name(path), env))).collect()
    }

    /// The paths in full, or none if they take in the whole repo.
    fn regions(&self, named: &[PathBuf], root: &Path) -> Vec<PathBuf> {
        let regions: Vec<_> = named.iter().map(|path| absolute(path)).collect();
        if regions.contains(&absolute(&self.request.files.name(root))) { Vec::new() } else { regions }
    }

    /// What `muster argocd` will render for one source of an app. `None` if the flags leave its env out.
    fn through_plugin(
        &self,
        app: &Arc<App>,
        source: &PluginSource,
        home: Option<&Home>,
        root: &Path,
        fallback: &Arc<Env>,
    ) -> Option<(Loaded, Tally)> {
        let is_assigned = home.is_some_and(|home| home.is_assigned);
        let spec = |env: &Arc<Env>| TargetSpec {
            applied_by: AppliedBy::Muster,
            delivery: Delivery::Rendered,
            cluster: home.map_or_else(|| TargetCluster::OfApp(app.cluster.clone()), |home| cluster(app, home)),
            ..TargetSpec::of_app(env, app)
        };
        let load = || -> Result<_, Failure> {
            let env = Arc::new(self.plugin_env(app, source, root, home.filter(|home| home.is_assigned))?);
            let chosen = self.request.invocation.input.flags.config.env.as_deref();
            if !is_assigned && chosen.is_some() && chosen != env.name() {
                return Ok(None);
            }
            let reading = Reading::new(self.request, &env, self.texts);
            let entries = discover::discover(&env.selection, &env.settings, self.request.files)?;
            let (targets, tally) = own::load(&entries, reading, Taken::default(), &AppReleases::default(), false)?;
            Ok(targets.into_iter().next().map(|own| {
                let TargetSpec { build, unread_runtimes, .. } = own.spec;
                (Loaded { spec: TargetSpec { build, unread_runtimes, ..spec(&env) }, ..own }, tally)
            }))
        };
        load().unwrap_or_else(|failure| {
            let cause = format!("the plugin would fail: {}", failure.message);
            let mut target = Loaded::new(spec(fallback));
            target.fail(build_failed(BuildError::certain(app.definition.headline(), cause, failure.help)));
            Some((target, Tally::default()))
        })
    }

    fn plugin_env(&self, app: &App, source: &PluginSource, root: &Path, home: Option<&Home>) -> Result<Env, Failure> {
        let plugin::Selected { input, file, mut settings, allows_empty } =
            plugin::select(&plugin::PluginCall::of(app, source, root))?;
        let flags = &self.request.invocation.input.flags;
        settings.allow.extend(&flags.allow);
        settings.locked &= !self.side.is_base();
        let snapshot = match &flags.cluster.snapshot {
            Some(path) => self.request.invocation.snapshot(Some(path))?,
            None => self.side.snapshot(settings.snapshot.as_deref(), settings.env_name.as_deref())?,
        };
        let env = Env::new(settings, &input, real_outputs(&file));
        let selection = Selection { is_of_app: true, allows_empty, ..env.selection.clone() };
        Ok(Env { snapshot: snapshot.or_else(|| home?.env.snapshot.clone()), selection, ..env })
    }
}

impl Synced {
    /// Reports each HelmRelease that asks for GPUs and that no Kustomization of the repo reaches, so that it was not built.
    pub fn stray_releases(&self, definitions: &Definitions, files: Files, env: &Env) -> Vec<Diagnostic> {
        let mut reached = Taken::default();
        reached.add(self.apps.iter().flat_map(|app| app.reads.iter().chain([&app.definition.source])));
        reached.0.extend(self.apps.iter().flat_map(|app| &app.defined_in).map(|file| absolute(file)));
        let root = absolute(&files.name(env.settings.root()));
        let report = |path: &PathBuf| {
            let name = files.name(path);
            if reached.has(&name) || !absolute(&name).starts_with(&root) {
                return None;
            }
            let source = files.read(path).ok()?;
            let is_release = yaml::headers(source.text()).flatten().any(|header| header.kind == "HelmRelease");
            let has_gpus = is_release && source.text().lines().any(|line| asks_for_accelerators(line, &env.settings));
            let cause = "this HelmRelease asks for GPUs, and no Flux Kustomization of the repo applies it";
            has_gpus.then(|| Gap::new(cause, "add it to one").of_unchecked(source.into()))
        };
        definitions.paths.iter().filter_map(report).collect()
    }
}

fn applies_output(app: &App, any: &Env) -> bool {
    let is_output = |folder: &PathBuf| {
        folder.canonicalize().is_ok_and(|real| real.ancestors().any(|path| any.selection.outputs.contains(path)))
    };
    let is_written_by_muster = |text: &Arc<Source>| text.text().starts_with(output_dir::MARK);
    !app.folders.is_empty() && app.folders.iter().all(is_output)
        || !app.reads.is_empty() && app.reads.iter().all(is_written_by_muster)
}

/// Whether an app is defined in one of the regions, or may apply a file of one. With no region, every app does.
fn touches(app: &App, regions: &[PathBuf], request: &Request) -> bool {
    let is_inside = |path: &Path| regions.iter().any(|region| absolute(path).starts_with(region));
    let is_above = |path: &Path| regions.iter().any(|region| region.starts_with(absolute(path)));
    let name = |folder: &PathBuf| request.files.name(folder);
    // Nobody knows what an app would have read that cannot be read itself.
    let may_reach_down = app.scans_subfolders || app.reads.is_empty() && app.has_errors();
    regions.is_empty()
        || app.defined_in.iter().any(|file| is_inside(file))
        || app.reads.iter().any(|text| is_inside(text.path()))
        || app.folders.iter().map(name).any(|folder| is_inside(&folder) || may_reach_down && is_above(&folder))
        || app.plugins.iter().map(|plugin| name(&plugin.folder)).any(|folder| is_inside(&folder) || is_above(&folder))
}

fn cluster(app: &App, home: &Home) -> TargetCluster {
    if home.is_assigned { TargetCluster::of_env(&home.env) } else { TargetCluster::OfApp(app.cluster.clone()) }
}

/// An app that its controller builds and applies.
fn as_written(app: &Arc<App>, built: &AppBuild, home: &Home, inputs: Vec<Arc<Source>>, is_asked_for: bool) -> Loaded {
    let applied_by = match app.kind.controller() {
        SyncController::ArgoCd => AppliedBy::ArgoCd,
        SyncController::Flux => AppliedBy::Flux,
    };
    let mut target =
        Loaded::new(TargetSpec { applied_by, cluster: cluster(app, home), ..TargetSpec::of_app(&home.env, app) });
    let file = |source: &Arc<Source>| File::built(source.clone(), app.namespace.clone());
    target.files = built.texts.iter().filter(|text| !text.text().starts_with(output_dir::MARK)).map(file).collect();
    let matters =
        !built.errors.is_empty() && (is_asked_for || may_hold_workload(app, built, &inputs, &home.env.settings));
    for error in built.errors.iter().cloned() {
        if error.is_certain {
            let mut found = build_failed(error);
            // With nothing read, as after a slip in its path, nobody can say what it was meant to hold.
            if !matters && !app.reads.is_empty() {
                (found.severity, found.unchecked) = (Severity::Warning, None);
            }
            target.fail(found);
        } else {
            target.leave_unbuilt();
            if matters {
                let gap = Gap::new(format!("`{}` cannot be built: {}", app.name, error.cause), error.help);
                target.found.push(gap.of_unchecked(error.location));
            }
        }
    }
    for (text, error) in &built.withheld {
        target.leave_unbuilt();
        let settings = &home.env.settings;
        let is_workload = Signs::of([text.text()], settings).holds_workload();
        if is_workload {
            target.files.push(File { has_hidden_values: true, ..file(text) });
        }
        if is_asked_for || !is_workload && text.text().lines().any(|line| asks_for_accelerators(line, settings)) {
            let gap = Gap::new(format!("`{}` cannot be built: {}", app.name, error.cause), &error.help);
            target.found.push(gap.of_unchecked(error.location.clone()));
        }
    }
    target.builds.push(Build { name: app.name.clone(), inputs, has_succeeded: built.errors.is_empty() });
    target
}

/// For an app that was not built, only its texts can tell.
fn may_hold_workload(app: &App, built: &AppBuild, inputs: &[Arc<Source>], settings: &Settings) -> bool {
    let mut definition = String::new();
    yaml::write(&app.definition.root, &mut definition);
    let texts = || inputs.iter().map(|text| text.text()).chain([definition.as_str()]);
    let fails = built.errors.iter().any(|error| error.is_certain);
    let signs = Signs::of(texts(), settings);
    signs.holds_workload()
        || fails && signs.must_not_vanish()
        || texts().flat_map(str::lines).any(|line| asks_for_accelerators(line, settings))
}

/// Whether a line of values gives a count of accelerators. A toleration only names the resource.
fn asks_for_accelerators(line: &str, settings: &Settings) -> bool {
    let line = line.replace('\\', "");
    let words: Vec<_> = line.split([' ', ':', '=', ',', '{', '}', '"', '\'']).filter(|word| !word.is_empty()).collect();
    let is_count = |word: &str| word.parse::<u32>().is_ok_and(|count| count > 0);
    let names_them = |key: &str| settings.accelerators.includes(key) || key.to_lowercase().contains("gpu");
    !line.trim_start().starts_with('#') && words.windows(2).any(|pair| names_them(pair[0]) && is_count(pair[1]))
}
