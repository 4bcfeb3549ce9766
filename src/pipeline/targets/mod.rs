//! The resolver: from the repo, the settings and the flags to the list of targets, with the texts of each.

mod own;
pub mod plugin;
mod spec;
mod unused;
mod values_files;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::spec::{AppliedBy, Cluster, Delivery, TOP_LEVEL, TargetSpec};
use super::coverage::Tally;
use super::envs::Side;
use super::load::{File, Reading};
use super::{Env, Request, Scope};
use crate::base::diagnostic::{Diagnostic, Failure};
use crate::base::files::absolute;
use crate::base::source::Source;
use crate::base::words;
use crate::input::discover;

pub struct Listing {
    pub targets: Vec<Loaded>,
    /// What became of each env's files, apart from those that a target has built.
    pub accounts: Vec<(Arc<Env>, Tally)>,
    /// How many envs of `muster.toml` the run says nothing about.
    pub envs_left_out: usize,
}

/// A target with its texts.
pub struct Loaded {
    pub spec: TargetSpec,
    pub files: Vec<File>,
    pub builds: Vec<Build>,
    /// What building it has found.
    pub found: Vec<Diagnostic>,
    /// Whether the run is about it. The others only share their objects and their cluster.
    pub is_reported: bool,
}

/// The files that one kustomization, release or app is made from.
pub struct Build {
    pub name: String,
    pub inputs: Vec<Arc<Source>>,
    pub has_succeeded: bool,
}

impl Loaded {
    fn new(spec: TargetSpec) -> Self {
        Self { spec, files: Vec::new(), builds: Vec::new(), found: Vec::new(), is_reported: true }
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

pub fn resolve(request: &Request) -> Result<Listing, Failure> {
    let side = Side::new(request.invocation, request.files);
    let envs = match &request.scope {
        Scope::Everything => side.covered_envs().into_iter().map(|name| side.env(name).map(Arc::new)).collect(),
        Scope::Env(env) => Ok(vec![env.clone()]),
        Scope::Written(envs) => Ok(envs.clone()),
    }?;
    let mut listing = Listing { targets: Vec::new(), accounts: Vec::new(), envs_left_out: 0 };
    let mut of_envs = Taken::default();
    for env in &envs {
        let reading = Reading::new(request, env);
        // A top level that muster does not deliver is only there for what the envs leave.
        let takes_the_rest = env.name().is_none() && !env.delivery.is_written();
        let taken = if takes_the_rest { std::mem::take(&mut of_envs) } else { Taken::default() };
        let entries = discover::discover(&env.selection, &env.settings)?;
        let (targets, tally) = own::load(&entries, reading, taken, !matches!(request.scope, Scope::Written(_)))?;
        if env.name().is_some()
            && env.settings.names_its_input()
            && envs.last().is_some_and(|last| last.name().is_none())
        {
            of_envs.add(targets.iter().flat_map(Loaded::inputs));
        }
        listing.targets.extend(targets);
        listing.accounts.push((env.clone(), tally));
    }
    if matches!(request.scope, Scope::Everything) {
        let covered: HashSet<_> = listing.targets.iter().filter_map(|target| target.spec.env.name()).collect();
        listing.envs_left_out = request.invocation.file.envs().filter(|(name, _)| !covered.contains(name)).count();
        if let Some(name) = &request.invocation.input.target {
            listing.narrow(name, side.is_base())?;
        }
    }
    Ok(listing)
}

impl Listing {
    /// A base may well lack the target.
    fn narrow(&mut self, name: &str, is_base: bool) -> Result<(), Failure> {
        self.targets.iter_mut().for_each(|target| target.is_reported = target.spec.listed_name() == name);
        let chosen = self.targets.iter().find(|target| target.is_reported).map(|target| &target.spec);
        if chosen.is_none() && !is_base {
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
