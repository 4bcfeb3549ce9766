//! From a repo to checked, sized jobs, in stages: targets, index, resolve, size, simulate, check, deliver.

mod adopt;
mod bystanders;
mod check;
mod check_report;
mod clashes;
mod collisions;
mod context;
mod coverage;
mod deliver;
pub mod diff;
pub mod dry_run;
mod envs;
mod findings;
pub mod fix;
pub mod flags;
mod index;
mod load;
pub mod merge;
mod others;
pub mod partial;
mod placeholders;
mod quotas;
mod recheck;
mod resolve;
mod secrets;
mod side;
mod size;
mod stages;
mod strays;
mod summary;
mod targets;

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

pub use self::check_report::{CheckReport, Summary};
pub use self::collisions::DUPLICATE_OBJECT;
pub use self::coverage::Fate;
pub use self::envs::{Delivery, Env, Invocation};
pub use self::recheck::Recollection;
pub use self::secrets::{Confidential, holds_secret};
pub use self::size::Resize;
pub use self::targets::{AppliedBy, Building, TOP_LEVEL, TargetCluster, TargetSpec, plugin};
use crate::apps::App;
use crate::base::diagnostic::{Failure, ObjectReference};
use crate::cluster::{Inventory, scope};
use crate::input::Files;
use crate::input::variables::StandIns;
use crate::job::Job;
use crate::k8s::schema;
use crate::rules::schemas::Schemas;
use crate::sizing::{Aftermath, Fit, Outcome};
use crate::yaml::{self, Text};

/// Which of the repo's targets a run is about.
#[derive(Clone)]
pub enum Scope {
    /// All that the flags leave.
    Everything,
    /// Those of one env.
    Env(Arc<Env>),
    /// The own input of these envs, of which the caller will write the objects or the lock.
    Written(Vec<Arc<Env>>),
}

/// The findings that the caller needs. A run may leave out the others, which saves most of the work at a base.
#[derive(Clone, Copy)]
pub enum WantedFindings<'a> {
    All,
    /// Those that say whether the cluster accepts a job, or that it could not be checked.
    OfAdmission,
    /// Of the jobs' own findings, only those of these jobs.
    About(&'a HashSet<ObjectReference>),
}

#[derive(Clone)]
pub struct Request<'a> {
    pub invocation: &'a Invocation,
    pub files: Files<'a>,
    pub scope: Scope,
    pub resize: Resize<'a>,
    pub wanted: WantedFindings<'a>,
    /// The same run at a Git base, if the two are to be compared.
    pub base_run: Option<&'a merge::BaseRun<'a>>,
    /// Whether an app that tracks a tag or a commit is built from that, and not from the files as they are.
    pub follows_pins: bool,
    /// The jobs to hold to the names and sizes that they run under. With no name, it is all of them.
    pub adopt: Option<&'a [String]>,
    /// Whether the caller wants the jobs too, and not only the findings.
    pub keeps_jobs: bool,
    /// Whether finding no job is fine, as it is for a hook in a repo that has none yet.
    pub allows_empty: bool,
}

impl<'a> Request<'a> {
    pub fn new(invocation: &'a Invocation, scope: Scope) -> Self {
        Self {
            invocation,
            files: Files::WorkTree,
            scope,
            resize: Resize::Nothing,
            wanted: WantedFindings::All,
            base_run: None,
            follows_pins: false,
            adopt: None,
            keeps_jobs: true,
            allows_empty: false,
        }
    }

    /// The result at the base. This waits for it, so the resolver asks as late as it can, and on its own thread.
    fn before(&self) -> Option<&'a Analysis> {
        self.base_run?.analysis()
    }
}

pub struct Analysis {
    /// For [`Scope::Written`], there is one for each env, in order.
    pub targets: Vec<Target>,
    pub report: CheckReport,
    /// Every app of the repo, with those that the run is not about. A parent comes before its children.
    pub apps: Vec<Arc<App>>,
    /// For a run at a Git base, the branch that this is, if any.
    pub branch: Option<String>,
    /// Whether Argo CD or Flux applies some of the targets by itself, so that no error of muster's stops the sync.
    pub has_direct_apps: bool,
}

/// A target that has been through the stages.
pub struct Target {
    pub spec: TargetSpec,
    /// They have their final counts, and are sorted by namespace and name so that moving a file changes no output.
    pub jobs: Vec<Job>,
    /// There is one for each of `jobs`.
    pub outcomes: Vec<Outcome>,
    /// What the plan leaves of its cluster. Of the targets on one cluster, only the last has it.
    pub aftermath: Aftermath,
    pub inventory: Inventory,
    schemas: Arc<Schemas>,
    /// For each job, the ServiceAccounts that it names and something else writes.
    yielded_accounts: Vec<Vec<Text>>,
}

/// A target, with what was found in it.
pub struct Judged {
    target: Target,
    tally: coverage::Tally,
}

impl Deref for Target {
    type Target = TargetSpec;

    fn deref(&self) -> &TargetSpec {
        &self.spec
    }
}

impl Analysis {
    /// Most apps of a cluster have no job, and a plan has nothing to show of those.
    pub fn keep_targets_with_jobs(&mut self) {
        let is_shown = |target: &Target| {
            target
                .planned()
                .any(|(job, outcome)| !job.is_chore(&target.settings.accelerators) || outcome.fit == Fit::Never)
                || !target.jobs.is_empty() && target.applied_by == AppliedBy::Muster
                || !target.aftermath.supplies.is_empty()
                || target.is_own_input() && target.is_synced()
        };
        if self.targets.iter().any(is_shown) {
            self.targets.retain(is_shown);
        } else {
            self.targets.truncate(1);
        }
    }

    pub fn has_errors(&self) -> bool {
        self.report.summary.errors > 0
    }
}

impl Target {
    pub fn planned(&self) -> impl Iterator<Item = (&Job, &Outcome)> {
        self.jobs.iter().zip(&self.outcomes)
    }
}

pub fn run(request: &Request) -> Result<Analysis, Failure> {
    // On a worker, no stage waits for a hand-over between threads.
    rayon::scope(|scope| {
        scope.spawn(|_| schema::compile_usual_types());
        analyse(targets::resolve(request)?, request)
    })
}

fn analyse(listing: targets::TargetList, request: &Request) -> Result<Analysis, Failure> {
    let judged = judge(&listing, request)?;
    Ok(summary::conclude(listing, judged, request))
}

/// Placeholders with no value get made-up ones. If there are any, it runs again with others, and keeps what both runs find.
fn judge(listing: &targets::TargetList, request: &Request) -> Result<Vec<Judged>, Failure> {
    let mut judged = stages::run(listing, StandIns::First, request)?;
    if judged.iter().any(|first| first.tally.with_unknowns > 0) {
        let second = stages::run(listing, StandIns::Second, request)?;
        for (first, second) in judged.iter_mut().zip(second).filter(|(first, _)| first.tally.with_unknowns > 0) {
            placeholders::keep_common(&mut first.tally.diagnostics, &second.tally.diagnostics);
        }
    }
    // Each thread remembers the last files that it has made fixes for, and none may outlive the run.
    yaml::edit::forget_layouts();
    rayon::spawn_broadcast(|_| yaml::edit::forget_layouts());
    Ok(judged)
}
