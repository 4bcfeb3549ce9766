//! Finding the files that may define Argo CD and Flux apps.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use crate::apps;
use crate::base::paths::{absolute, levels_to_repo_root, up, without_dots};
use crate::config::Settings;
use crate::input::discover::{self, Class, PathEntry};
use crate::input::{Files, Selection, remote_urls};
use crate::pipeline::load::{EarlyRead, Texts};
use crate::pipeline::{Env, Request, Target};

#[derive(Default)]
pub struct Definitions {
    /// The top folder of the repo, where the paths in an app start.
    pub root: PathBuf,
    pub paths: Vec<PathBuf>,
    /// The names of those among `paths` that this side of a merge excludes, and the other does not.
    pub excluded: HashSet<PathBuf>,
    pub remotes: Vec<String>,
}

/// Apps are often defined far from their jobs, so this searches the whole repo, unless the command names single files.
/// It also returns the texts that it has read of the `entries` of `env`, so that they are not read twice.
pub fn find(request: &Request, env: &Arc<Env>, entries: &[PathEntry]) -> (Definitions, Texts) {
    let (invocation, files) = (request.invocation, request.files);
    if env.selection.is_of_app || invocation.input.selection(Arc::default()).has_source_flags {
        return Default::default();
    }
    let own_root = invocation.file.root();
    let levels = levels_to_repo_root(&absolute(own_root));
    let today = Path::new(".").join(without_dots(&own_root.join(up(levels.unwrap_or(0)))));
    let root = if let Files::Commit(base) = files { base.locate(&today) } else { today.clone() };

    let manifests = entries.par_iter().filter(|entry| matches!(entry.class, Class::Manifest) && !entry.is_named);
    let read = |entry: &PathEntry| Some((entry.path.clone(), EarlyRead::new(entry, files.read(&entry.path).ok()?)));
    let texts: Texts = manifests.filter_map(read).collect();
    let named = &invocation.input.paths;
    let is_walked = env.selection.roots(&env.settings).iter().any(|path| absolute(path) == absolute(&root));
    let stays_near = !named.is_empty() && (levels.is_none() || !named.iter().any(|path| path.is_dir()));
    let selection = if stays_near {
        env.selection.clone()
    } else {
        Selection { named: vec![root.clone()], ..env.selection.clone() }
    };
    let walk = |settings: &Settings| discover::discover(&selection, settings, files).ok();
    let whole = if is_walked || stays_near { None } else { walk(&env.settings) };
    let candidates = |entry: &PathEntry| match entry.class {
        Class::Manifest | Class::InChartFolder | Class::Ignored | Class::Kustomization => vec![entry.path.clone()],
        Class::Chart => discover::manifests_in(&entry.path.join("templates")).unwrap_or_default(),
        _ => Vec::new(),
    };
    let may_define = |path: &PathBuf| match texts.get(path) {
        Some(EarlyRead::Text(source)) => apps::may_define(source.text()),
        Some(EarlyRead::Data) => false,
        None => files.is_file(path) && files.text(path).is_ok_and(|text| apps::may_define(&text)),
    };
    let search =
        |entries: &[PathEntry]| -> Vec<_> { entries.par_iter().flat_map_iter(candidates).filter(may_define).collect() };
    let (mut paths, mut excluded) = (search(whole.as_deref().unwrap_or(entries)), HashSet::new());
    if let Some(entries) = with_other_exclusions(request, env).and_then(|settings| walk(&settings)) {
        let own: HashSet<_> = paths.iter().map(|path| files.name(path)).collect();
        for path in search(&entries).into_iter().filter(|path| !own.contains(&files.name(path))) {
            excluded.insert(files.name(&path));
            paths.push(path);
        }
    }
    let remotes = if paths.is_empty() { Vec::new() } else { remote_urls(&today) };
    (Definitions { root, paths, excluded, remotes }, texts)
}

/// The env's settings with the `exclude` of the other side of the merge, if that differs. An app goes on syncing whether
/// or not muster looks at it, so the merge that excludes it, or takes it back in, is compared for it too.
fn with_other_exclusions(request: &Request, env: &Env) -> Option<Settings> {
    if env.settings.exclude.is_empty() {
        return None;
    }
    let other = match (request.files, request.before()) {
        (Files::Commit(_), _) => request.invocation.file.settings(env.name()).ok()?.exclude.clone(),
        (_, Some(before)) => {
            let is_own = |target: &&Target| !target.env.selection.is_of_app;
            let of_env = before.targets.iter().filter(is_own).find(|target| target.env.name() == env.name());
            of_env.or(before.targets.first())?.settings.exclude.clone()
        }
        (_, None) => return None,
    };
    if other == env.settings.exclude {
        return None;
    }
    let mut settings = request.invocation.settings(env.name()).ok()?;
    (settings.exclude, settings.root) = (other, env.settings.root.clone());
    Some(settings)
}
