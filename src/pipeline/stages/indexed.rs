//! The targets once their texts are sorted, and what those of one env have in common.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;

use crate::base::diagnostic::Failure;
use crate::cluster::{LentObjects, Resource};
use crate::input::variables::StandIns;
use crate::k8s::document::Document;
use crate::kinds;
use crate::pipeline::coverage::Tally;
use crate::pipeline::index::{self, Unresolved};
use crate::pipeline::load::{self, RepoReading, Texts};
use crate::pipeline::targets::Loaded;
use crate::pipeline::targets::settle::Unsettled;
use crate::pipeline::{Delivery, Env, Request, TargetSpec, others};
use crate::rules::schemas::Schemas;
use crate::sizing::lock::Lock;

/// A target whose texts are sorted into jobs and other objects.
pub struct Indexed<'a> {
    /// Its position in the list.
    pub at: usize,
    pub loaded: &'a Loaded,
    pub spec: TargetSpec,
    pub has_jobs: bool,
    pub unresolved: Vec<Unresolved>,
    pub tally: Tally,
}

impl<'a> Indexed<'a> {
    pub fn new(at: usize, loaded: &'a Loaded, stand_ins: StandIns) -> Self {
        let (unresolved, mut tally) = index::sort_out_all(&loaded.files, stand_ins, &loaded.spec);
        let has_jobs = tally.jobs > 0 || unresolved.iter().any(|file| matches!(file, Unresolved::Unparsed(_)));
        if !has_jobs && loaded.spec.delivery == Delivery::AsWritten {
            tally.diagnostics.clear();
        }
        tally.others.extend_from_slice(&loaded.known);
        let mut spec = loaded.spec.clone();
        spec.is_empty = !has_jobs && tally.others.is_empty() && tally.diagnostics.is_empty();
        Self { at, loaded, spec, has_jobs, unresolved, tally }
    }

    pub fn unsettled(&mut self) -> Unsettled<'_> {
        Unsettled { spec: &mut self.spec, has_jobs: self.has_jobs, found: &mut self.tally.diagnostics }
    }
}

/// What the targets of one env have in common.
pub struct Common {
    pub schemas: Arc<Schemas>,
    /// The objects under `policies`, which every target is checked against.
    pub policies: Vec<Document>,
    pub lock: Arc<Lock>,
    /// A runtime is installed apart from the jobs that use it, so a target may refer to one of another.
    pub runtimes: LentObjects,
}

/// By the address of each env, since two envs may have one name, as those of plugin apps do.
pub type Commons = HashMap<*const Env, Common>;

pub fn commons(targets: &[Indexed], request: &Request) -> Result<Commons, Failure> {
    let mut by_env = HashMap::<_, Vec<_>>::new();
    targets.iter().for_each(|target| by_env.entry(Arc::as_ptr(&target.spec.env)).or_default().push(target));
    let (mut commons, mut locks) = (Commons::new(), HashMap::<PathBuf, Arc<Lock>>::new());
    for env in targets.iter().map(|target| &target.spec.env) {
        let Some(members) = by_env.remove(&Arc::as_ptr(env)) else { continue };
        let others = || members.iter().flat_map(|target| &target.tally.others);
        let crds = load::configured_crds(RepoReading::new(request, env, &Texts::new()))?;
        let lock = match locks.entry(Lock::path(&env.settings)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Lock::read(&env.settings)?.into()).clone(),
        };
        let is_runtime = |document: &&Document| {
            members.len() > 1
                && Resource::of(&document.root).is_some_and(|it| kinds::referenced().any(|known| known == it))
        };
        let runtimes = LentObjects::new(others().filter(is_runtime));
        let policies = load::configured_policies(RepoReading::new(request, env, &Texts::new()))?;
        let schemas = Arc::new(Schemas::new(policies.iter().chain(others()).chain(&crds)));
        let policies = others::placed(policies, &schemas, &members[0].loaded.spec);
        commons.insert(Arc::as_ptr(env), Common { schemas, policies, lock, runtimes });
    }
    Ok(commons)
}
