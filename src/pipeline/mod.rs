//! From paths to checked, sized jobs. Files are worked on in parallel, and everything is sorted once.

mod collisions;
mod discover;
mod examine;
mod file;
mod load;
mod output;
mod pins;
mod placeholders;
mod review;
mod schemas;
mod skip;

use std::path::PathBuf;

use rayon::prelude::*;

use self::examine::Examiner;
use self::load::{Loaded, Loader};
pub use self::pins::Resize;
use self::review::Tally;
pub use self::review::{Review, Summary};
use crate::cluster::{self, Inventory, Snapshot};
use crate::config::Settings;
use crate::diagnostic::Failure;
use crate::document::Document;
use crate::job::Job;
use crate::lock::Lock;
use crate::sizing::{Outcome, Sizing};
use crate::yaml::Text;

/// What the caller will do with the jobs, which decides the rules that apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Inspect,
    Lock,
    Deliver,
    RenderVerbatim,
}

pub struct Request<'a> {
    /// From the command line. With none, the configured paths or else the working directory.
    pub paths: &'a [PathBuf],
    pub settings: &'a Settings,
    pub snapshot: Option<Snapshot>,
    pub purpose: Purpose,
    pub resize: Resize<'a>,
}

impl<'a> Request<'a> {
    pub fn new(paths: &'a [PathBuf], settings: &'a Settings, snapshot: Option<Snapshot>, purpose: Purpose) -> Self {
        Self { paths, settings, snapshot, purpose, resize: Resize::Nothing }
    }
}

pub struct Analysis {
    /// With their counts resolved, by namespace and name, so that moving a file changes no output.
    pub jobs: Vec<Job>,
    /// Has an outcome for each of `jobs`.
    pub sizing: Sizing,
    pub inventory: Inventory,
    /// The paths that were read, if they may be only a part of the repo.
    pub partial_paths: Option<Vec<PathBuf>>,
    pub review: Review,
    purpose: Purpose,
    /// For each job, the ServiceAccounts that it names and something else writes.
    yielded_accounts: Vec<Vec<Text>>,
}

impl Analysis {
    pub fn planned(&self) -> impl Iterator<Item = (&Job, &Outcome)> {
        self.jobs.iter().zip(&self.sizing.outcomes)
    }
}

pub fn analyze(request: Request) -> Result<Analysis, Failure> {
    let Request { paths, settings, snapshot, purpose, resize } = request;
    let (loader, mut loaded, job_files) = Loader::open(paths, settings)?;
    loaded.extend(loader.load_all(job_files));
    loaded.tally.diagnostics.extend(loader.schemas.defects());
    loaded.tally.diagnostics.extend(snapshot.iter().flat_map(|snapshot| cluster::check(snapshot, settings)));
    sort(&mut loaded);
    let inventory = Inventory::new(snapshot, loaded.others.clone());
    let examiner = Examiner { settings, inventory: &inventory, lock: &Lock::read(settings)?, purpose, resize };
    let (jobs, sizing, tally) = examiner.examine_all(loaded)?;
    let yielded_accounts = collisions::yielded_accounts(&tally.claimants);
    let partial_paths = (!discover::covers_all(paths, settings))
        .then(|| paths.iter().map(|path| discover::display_path(path)).collect());
    let review = tally.conclude(paths, settings);
    Ok(Analysis { jobs, sizing, inventory, partial_paths, review, purpose, yielded_accounts })
}

/// The review that [`analyze`] gives. With no cluster to share, jobs meet only in the names that they claim, so each
/// file is judged alone and its trees are dropped at once.
pub fn review(request: Request) -> Result<Review, Failure> {
    let Request { paths, settings, snapshot: None, purpose, resize } = request else {
        return analyze(request).map(|analysis| analysis.review);
    };
    let (loader, mut consulted, job_files) = Loader::open(paths, settings)?;
    sort(&mut consulted);
    let inventory = Inventory::new(None, consulted.others.clone());
    let examiner = Examiner { settings, inventory: &inventory, lock: &Lock::read(settings)?, purpose, resize };
    let tally_of = |loaded| examiner.examine_all(loaded).map(|(.., tally)| tally);
    let parts = job_files.into_par_iter().map(|file| loader.load(file)).chain([consulted]).map(tally_of);
    let mut tally = parts.try_reduce(Tally::default, |mut whole, part| {
        whole.absorb(part);
        Ok(whole)
    })?;
    tally.diagnostics.extend(loader.schemas.defects());
    Ok(tally.conclude(paths, settings))
}

/// Jobs by namespace and name, and the other objects in an order that applies.
fn sort(loaded: &mut Loaded) {
    loaded
        .jobs
        .sort_by_cached_key(|(job, _)| (Text::from(job.namespace_or_default()), job.name.clone(), job.kind.name));
    loaded.others.sort_by_cached_key(|Document { root, .. }| {
        let comes_first = matches!(root.kind(), "Namespace" | "CustomResourceDefinition");
        (!comes_first, [root.namespace(), root.kind(), root.name(), root.group()].map(Text::from))
    });
}
