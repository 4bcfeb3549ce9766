//! Finding the files that may define Argo CD and Flux apps.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use crate::apps;
use crate::base::files::{absolute, levels_to_repo_root, up, without_dots};
use crate::config::Settings;
use crate::input::discover::{self, Class, PathEntry};
use crate::input::{Files, Selection, remote_urls};
use crate::pipeline::load::Texts;
use crate::pipeline::{Env, Request};

#[derive(Default)]
pub struct Definitions {
    /// The top folder of the repo, where the paths in an app start.
    pub root: PathBuf,
    pub paths: Vec<PathBuf>,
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
    let texts: Texts =
        manifests.filter_map(|entry| Some((entry.path.clone(), files.read(&entry.path).ok()?))).collect();
    let named = &invocation.input.paths;
    let is_walked = env.selection.roots(&env.settings).iter().any(|path| absolute(path) == absolute(&root));
    let stays_near = !named.is_empty() && (levels.is_none() || !named.iter().any(|path| path.is_dir()));
    let whole = if is_walked || stays_near {
        None
    } else {
        discover::discover(&Selection { named: vec![root.clone()], ..env.selection.clone() }, &env.settings, files).ok()
    };
    let candidates = |entry: &PathEntry| match entry.class {
        Class::Manifest | Class::InChartFolder | Class::Ignored | Class::Kustomization => vec![entry.path.clone()],
        Class::Chart => discover::manifests_in(&entry.path.join("templates")).unwrap_or_default(),
        _ => Vec::new(),
    };
    let may_define = |path: &PathBuf| match texts.get(path) {
        Some(source) => apps::may_define(source.text()),
        None => files.is_file(path) && files.text(path).is_ok_and(|text| apps::may_define(&text)),
    };
    let searched = whole.as_deref().unwrap_or(entries).par_iter();
    let paths: Vec<_> = searched.flat_map_iter(candidates).filter(may_define).collect();
    let remotes = if paths.is_empty() { Vec::new() } else { remote_urls(&today) };
    (Definitions { root, paths, remotes }, texts)
}
