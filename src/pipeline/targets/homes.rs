//! Which env each app belongs to.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;

use super::TargetCluster;
use crate::apps::App;
use crate::base::diagnostic::Failure;
use crate::base::paths::absolute;
use crate::pipeline::side::RepoSide;
use crate::pipeline::{Env, Request, Scope};

/// The env whose settings and snapshot an app is judged with.
pub struct Home {
    pub env: Arc<Env>,
    /// Whether `apps` in the settings says so.
    pub is_assigned: bool,
}

impl Home {
    pub fn cluster_of(&self, app: &App) -> TargetCluster {
        if self.is_assigned { TargetCluster::of_env(&self.env) } else { TargetCluster::OfApp(app.cluster.clone()) }
    }
}

pub struct Homes<'a> {
    /// The name of the env of each path under `apps`.
    assigned: HashMap<PathBuf, Option<&'a str>>,
    /// The envs that the run covers, by name.
    envs: HashMap<Option<&'a str>, Arc<Env>>,
    /// The env of the apps that none claims.
    fallback: Option<Arc<Env>>,
}

impl<'a> Homes<'a> {
    pub fn new(request: &Request<'a>, side: &'a RepoSide, covered: &'a [Arc<Env>]) -> Result<Self, Failure> {
        if !side.is_base() {
            refuse_missing_paths(request, covered)?;
        }
        // The work tree's settings come last and win on both sides, since an edit to `apps` moves no app.
        let mut assigned = HashMap::new();
        for file in [side.settings_file(), &request.invocation.file] {
            let top = file.layer(None).map(|top| (None, top));
            for (name, layer) in top.into_iter().chain(file.envs().map(|(name, layer)| (Some(name), layer))) {
                assigned.extend(layer.apps.iter().map(|path| (absolute(&request.files.name(path)), name)));
            }
        }
        let mut envs: HashMap<_, _> = covered.iter().map(|env| (env.name(), env.clone())).collect();
        if matches!(request.scope, Scope::Everything) && request.invocation.input.flags.config.env.is_none() {
            for name in assigned.values().copied().chain([None]) {
                if let Entry::Vacant(slot) = envs.entry(name) {
                    slot.insert(side.env(name)?.into());
                }
            }
        }
        // An env that only describes a cluster, and is chosen with --env, is tried on the apps that no env claims.
        let takes_any = |env: &&Arc<Env>| !env.settings.names_its_input() && env.settings.apps.is_empty();
        let fallback = envs.get(&None).or(covered.first().filter(takes_any)).cloned();
        Ok(Self { assigned, envs, fallback })
    }

    /// `None` if the app belongs to an env that the run leaves out.
    pub fn of(&self, app: &App) -> Option<Home> {
        let name_for = |file: &PathBuf| absolute(file).ancestors().find_map(|path| self.assigned.get(path).copied());
        match app.defined_in.iter().find_map(name_for) {
            Some(name) => self.envs.get(&name).map(|env| Home { env: env.clone(), is_assigned: true }),
            None => self.fallback.clone().map(|env| Home { env, is_assigned: false }),
        }
    }
}

/// A slip under `apps` would leave the env's apps to other settings and another snapshot.
fn refuse_missing_paths(request: &Request, covered: &[Arc<Env>]) -> Result<(), Failure> {
    for path in covered.iter().flat_map(|env| &env.settings.apps).filter(|path| !path.exists()) {
        // The merge that removes the last of those apps must still be planned.
        let mut earlier = request.before().into_iter().flat_map(|before| &before.apps).flat_map(|app| &app.defined_in);
        if !earlier.any(|file| absolute(file).starts_with(absolute(path))) {
            let name = request.files.name(path);
            let message = format!("`apps` in muster.toml names {}, which does not exist", name.display());
            return Err(Failure::new(message, "correct the path, or remove it"));
        }
    }
    Ok(())
}
