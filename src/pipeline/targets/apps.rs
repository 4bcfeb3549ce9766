//! The targets that the repo's Argo CD and Flux objects define.

use std::collections::HashSet;
use std::iter;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::definitions::Definitions;
use super::homes::Homes;
use super::region::Region;
use super::through_plugin::PluginLoader;
use super::{AppliedBy, Loaded, Taken, as_written};
use crate::apps::{self, App};
use crate::base::diagnostic::{Diagnostic, Failure};
use crate::base::paths::absolute;
use crate::base::source::Source;
use crate::deliver::output_dir;
use crate::input::{Files, helm};
use crate::kinds;
use crate::pipeline::coverage::{Gap, Tally};
use crate::pipeline::load::{Texts, may_request_accelerators};
use crate::pipeline::side::RepoSide;
use crate::pipeline::{Env, Request, Scope};
use crate::yaml;

/// What the repo's apps apply.
#[derive(Default)]
pub struct Synced {
    /// Every app. Their texts must outlive the findings that point into them.
    pub apps: Vec<Arc<App>>,
    pub targets: Vec<Loaded>,
    /// What became of the files of each folder that an app leaves to the plugin.
    pub accounts: Vec<(Arc<Env>, Tally)>,
    /// The apps that apply a folder which muster writes.
    of_outputs: Vec<Arc<App>>,
}

/// `envs` are those that the run covers, and `texts` the files that have been read already.
pub fn resolve(
    definitions: &Definitions,
    request: &Request,
    side: &RepoSide,
    envs: &[Arc<Env>],
    texts: &Texts,
) -> Result<Synced, Failure> {
    let (Definitions { root, paths, excluded, remotes }, input) = (definitions, &request.invocation.input);
    let (Some(top), false) = (envs.last(), paths.is_empty()) else { return Ok(Synced::default()) };
    let homes = Homes::new(request, side, envs)?;
    let before = request.before();
    let base_apps = before.map(|it| apps::BaseApps::new(&it.apps, it.branch.as_deref())).unwrap_or_default();
    let repo = apps::Repo {
        root,
        files: request.files,
        urls: &top.settings.repo_urls,
        remotes,
        follows_pins: request.follows_pins,
        base_apps: &base_apps,
        builder: &request.invocation.builder,
        capabilities: &|app| homes.of(app).map_or_else(helm::Capabilities::default, |home| home.env.capabilities()),
        is_workload: &|app, object| homes.of(app).is_some_and(|home| kinds::is_workload(object, &home.env.settings)),
    };
    let apps: Vec<_> = apps::find(&repo, paths).into_iter().map(Arc::new).collect();
    let (of_outputs, mut others): (Vec<_>, Vec<_>) = apps.iter().partition(|app| applies_output(app, top));

    let project = [request.invocation.file.root().to_owned()];
    let named = Region::new(if input.paths.is_empty() { &project[..] } else { &input.paths }, root, request.files);
    let project = Region::new(&project, root, request.files);
    // An app has not gone just because the merge takes away its last file under the paths.
    let at_base = before.iter().flat_map(|before| &before.targets).filter_map(|it| it.app.as_deref());
    let at_base: HashSet<_> = at_base.map(|app| (app.definition.root.reference(), &app.cluster)).collect();
    let is_in_scope =
        |app: &App| named.is_touched_by(app) || at_base.contains(&(app.definition.root.reference(), &app.cluster));
    // In a large repo, the apps of other teams matter only if they share a cluster with those of these settings.
    let near = apps.iter().filter(|app| project.is_touched_by(app) || is_in_scope(app));
    let clusters: HashSet<_> = near.map(|app| &app.cluster).collect();
    others.retain(|app| clusters.contains(&app.cluster) || homes.of(app).is_some_and(|home| home.is_assigned));

    // A parent or a set holds no job itself, and hides those of its children once it stops building.
    let mut above_jobs = HashSet::new();
    if let Some(before) = before {
        for app in before.targets.iter().filter(|it| !it.jobs.is_empty()).filter_map(|it| it.app.as_ref()) {
            let ancestry = iter::successors(Some(app), |child| before.apps.get(child.parent?));
            above_jobs.extend(ancestry.map(|it| it.written().title()));
        }
    }

    let plugin = PluginLoader { request, side, texts, root, fallback: top };
    let load = |app: &&Arc<App>| {
        let (home, mut targets, mut accounts) = (homes.of(app), Vec::new(), Vec::new());
        let is_reported = !matches!(request.scope, Scope::Written(_)) && is_in_scope(app);
        if let Some(home) = &home {
            let built = app.build(&repo);
            if app.plugins.is_empty() || !built.texts.is_empty() || !built.errors.is_empty() {
                let is_asked_for = input.target.as_ref() == Some(&app.name);
                let had_jobs = above_jobs.contains(&app.written().title());
                targets.push(Loaded { is_reported, ..as_written::load(app, home, &repo, is_asked_for, had_jobs) });
            }
        }
        for (at, source) in app.plugins.iter().enumerate() {
            // The plugin looks for settings at and above its folder, so one above these settings never reads them.
            if is_reported
                && project.holds_folder(&source.folder)
                && let Some((mut target, tally)) = plugin.load(app, source, home.as_ref())
            {
                if !targets.is_empty() {
                    target.spec.name = format!("{}/{}", app.name, at + 1);
                }
                accounts.push((target.spec.env.clone(), tally));
                targets.push(target);
            }
        }
        targets.iter_mut().for_each(|target| target.spec.parent = app.parent.map(|at| apps[at].clone()));
        if app.defined_in.last().is_some_and(|file| excluded.contains(file)) {
            targets.iter_mut().for_each(|target| (target.is_excluded, target.found) = (true, Vec::new()));
            accounts.iter_mut().for_each(|(_, tally)| tally.diagnostics.clear());
        }
        (targets, accounts)
    };
    let (targets, accounts): (Vec<_>, Vec<_>) = others.par_iter().with_max_len(1).map(load).unzip();
    Ok(Synced {
        targets: targets.into_iter().flatten().collect(),
        accounts: accounts.into_iter().flatten().collect(),
        of_outputs: of_outputs.into_iter().cloned().collect(),
        apps,
    })
}

fn applies_output(app: &App, any: &Env) -> bool {
    let is_output = |folder: &PathBuf| {
        folder.canonicalize().is_ok_and(|real| real.ancestors().any(|path| any.selection.outputs.contains(path)))
    };
    let is_written_by_muster = |text: &Arc<Source>| text.text().starts_with(output_dir::MARK);
    !app.folders.is_empty() && app.folders.iter().all(is_output)
        || !app.reads.is_empty() && app.reads.iter().all(is_written_by_muster)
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
            let has_gpus = is_release && may_request_accelerators(source.text(), &env.settings);
            let cause = "this HelmRelease asks for GPUs, and no Flux Kustomization of the repo applies it";
            has_gpus.then(|| Gap::new(cause, "add it to one").of_unchecked(source.into()))
        };
        definitions.paths.iter().filter_map(report).collect()
    }

    /// The files that are not an env's own, since an app applies them.
    pub(super) fn taken_from(&self, env: &Env, is_writing: bool) -> Taken {
        let mut taken = Taken::default();
        if !env.names_its_input() {
            taken.add(self.apps.iter().flat_map(|app| &app.reads));
        } else if is_writing || env.settings.out.is_some() {
            // What muster is told to write is its own, whoever else applies it.
            return taken;
        }
        // A file of definitions that the user named is checked through its apps, and must not be reported as skipped.
        let named = Taken(env.selection.named.iter().map(|path| absolute(path)).collect());
        let holds_only_apps = |source: &&Arc<Source>| {
            let defines_app =
                |header: yaml::Header| apps::may_define(&format!("{} {}", header.api_version, header.kind));
            named.has(source.path()) && yaml::headers(source.text()).all(|header| header.is_some_and(defines_app))
        };
        taken.add(self.apps.iter().map(|app| &app.definition.source).filter(holds_only_apps));
        let takes = |target: &&Loaded| {
            let (own, other) = (env.name(), target.spec.env.name());
            own.is_none() || own == other || other.is_none() && target.spec.applied_by != AppliedBy::Muster
        };
        taken.add(self.targets.iter().filter(takes).flat_map(Loaded::inputs));
        taken
    }

    /// Gives an env's own target the app that applies its output folder.
    pub(super) fn join(&mut self, own: &mut Loaded, is_writing: bool) {
        if let Some(out) = own.spec.settings.out.as_deref().map(absolute) {
            let applies = |app: &&Arc<App>| app.folders.iter().any(|folder| absolute(folder).starts_with(&out));
            // An app that does not prune may stand beside it, to create what the jobs need first.
            own.spec.app = self.of_outputs.iter().filter(applies).min_by_key(|app| !app.may_prune()).cloned();
        }
        // An app that applies the very files that are being rendered would have its jobs counted twice.
        if is_writing && !self.targets.is_empty() {
            let mut written = Taken::default();
            written.add(own.inputs());
            self.targets.retain(|target| !target.inputs().any(|file| written.has(file.path())));
        }
    }
}
