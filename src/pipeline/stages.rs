//! Taking the targets through the stages after loading, one cluster at a time.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rayon::prelude::*;

use super::check::{self, Checked};
use super::collisions::{self, Claimant};
use super::context::StageContext;
use super::coverage::Tally;
use super::diff::{Pruning, applied_namespaces};
use super::index::{self, Unresolved};
use super::load::{self, RepoReading, Texts};
use super::others;
use super::resolve::{self, Resolved};
use super::targets::Loaded;
use super::targets::settle::{self, Unsettled};
use super::{
    Analysis, AppliedBy, Delivery, Env, Judged, Request, Target, TargetCluster, TargetSpec, clashes, quotas, size,
};
use crate::base::diagnostic::{Diagnostic, Failure};
use crate::cluster::{Inventory, LentObjects, Resource};
use crate::input::variables::StandIns;
use crate::k8s::document::Document;
use crate::k8s::schema::NOT_EVALUATED;
use crate::kinds;
use crate::rules::admission::QuotaUsage;
use crate::rules::schemas::Schemas;
use crate::rules::written;
use crate::sizing::lock::Lock;
use crate::sizing::{Aftermath, Outcome};

/// A target whose texts are sorted into jobs and other objects.
struct Indexed<'a> {
    /// Its position in the list.
    at: usize,
    loaded: &'a Loaded,
    spec: TargetSpec,
    has_jobs: bool,
    unresolved: Vec<Unresolved>,
    tally: Tally,
}

/// What the targets of one env have in common.
struct Common {
    schemas: Arc<Schemas>,
    /// The objects under `policies`, which every target is checked against.
    policies: Vec<Document>,
    lock: Arc<Lock>,
    /// A runtime is installed apart from the jobs that use it, so a target may refer to one of another.
    runtimes: LentObjects,
}

type Commons = HashMap<*const Env, Common>;

/// Jobs of one target that have been checked.
#[derive(Default)]
struct Batch {
    jobs: Vec<Checked>,
    quota_usages: Vec<QuotaUsage>,
    aftermath: Aftermath,
    tally: Tally,
}

/// The result has the order of `targets`.
pub fn run(targets: &[Loaded], stand_ins: StandIns, request: &Request) -> Result<Vec<Judged>, Failure> {
    let index = |(at, loaded)| Indexed::new(at, loaded, stand_ins);
    let mut indexed: Vec<_> = targets.par_iter().enumerate().map(index).collect();
    settle::settle(&mut indexed.iter_mut().map(Indexed::unsettled).collect::<Vec<_>>(), request);
    let mut commons = commons(&indexed, request)?;
    let mut clusters = BTreeMap::<TargetCluster, Vec<_>>::new();
    for target in indexed {
        let common = &commons[&Arc::as_ptr(&target.spec.env)];
        clusters.entry(target.spec.cluster.clone()).or_default().push((target, common));
    }
    let done = clusters.into_par_iter().map(|(_, members)| run_cluster(members, request));
    let mut judged: Vec<_> = done.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    judged.sort_by_key(|(at, _)| *at);

    for (at, Judged { target, tally }) in &mut judged {
        if targets[*at].is_excluded {
            tally.diagnostics.clear();
        }
        if targets[*at].is_reported
            && let Some(common) = commons.remove(&Arc::as_ptr(&target.env))
        {
            for document in &common.policies {
                let mut findings = document.findings();
                written::check(&document.root, &common.schemas, &target.inventory, &target.settings, &mut findings);
                let found = document.conclude(findings).into_iter();
                // Policies are never sent to the cluster, so admission does not apply to them.
                tally.diagnostics.extend(found.filter(|found| found.is_refusal() || *found.rule == NOT_EVALUATED));
            }
            tally.diagnostics.extend(common.schemas.defects());
        }
    }
    Ok(judged.into_iter().map(|(_, judged)| judged).collect())
}

impl<'a> Indexed<'a> {
    fn new(at: usize, loaded: &'a Loaded, stand_ins: StandIns) -> Self {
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

    fn unsettled(&mut self) -> Unsettled<'_> {
        Unsettled { spec: &mut self.spec, has_jobs: self.has_jobs, found: &mut self.tally.diagnostics }
    }
}

fn commons(targets: &[Indexed], request: &Request) -> Result<Commons, Failure> {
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

fn run_cluster(mut members: Vec<(Indexed, &Common)>, request: &Request) -> Result<Vec<(usize, Judged)>, Failure> {
    // Pruning matters only for a snapshot. A job that is missing because its file has an error has not been removed.
    let has_lost_files = members.iter().flat_map(|(it, _)| &it.tally.diagnostics).any(Diagnostic::is_refusal);
    let specs: Vec<_> = members.iter().map(|(target, _)| target.spec.clone()).collect();
    let is_known = !has_lost_files && specs.iter().any(|spec| spec.snapshot().is_some());
    let pruning = if is_known { Pruning::new(request.before(), &specs) } else { Pruning::default() };
    let inventories = inventories(&mut members, &pruning, request.before());
    let is_reported = members.iter().any(|(target, _)| target.loaded.is_reported);
    let shares_gpus = is_reported && inventories.iter().any(|inventory| inventory.snapshot.is_some());
    let take_jobs = |(target, _): &mut (Indexed, _)| {
        if shares_gpus || target.loaded.is_reported { std::mem::take(&mut target.unresolved) } else { Vec::new() }
    };
    let unresolved: Vec<_> = members.iter_mut().map(take_jobs).collect();
    let contexts = members.iter().zip(&inventories).map(|((target, common), inventory)| StageContext {
        request,
        target: &target.spec,
        schemas: &common.schemas,
        inventory,
        lock: &common.lock,
        pruning: &pruning,
    });
    let contexts: Vec<_> = contexts.collect();
    let mut batches = if shares_gpus {
        run_together(unresolved, &contexts)?
    } else {
        let apart = unresolved.into_par_iter().zip(&contexts).map(|(files, context)| run_apart(files, context));
        apart.collect::<Result<_, _>>()?
    };
    batches.par_iter_mut().zip(&contexts).zip(&members).for_each(|((batch, context), (target, _))| {
        if target.loaded.is_reported {
            batch.tally.diagnostics.extend(others::check(context, target.loaded, target.has_jobs));
        }
    });
    let jobs = contexts.iter().zip(&batches).map(|(context, batch)| (context.target, &batch.jobs[..]));
    let over_quota = quotas::check(contexts.iter().zip(batches.iter().map(|batch| &batch.quota_usages[..])));
    for (at, found) in clashes::check(jobs).into_iter().chain(over_quota) {
        batches[at].tally.diagnostics.push(found);
    }
    // What sizing says of the whole cluster goes with the last target that a report shows.
    let shown =
        |with_jobs: bool| members.iter().rposition(|(it, _)| it.loaded.is_reported && (it.has_jobs || !with_jobs));
    if let Some(at) = shown(true).or(shown(false)) {
        batches[at].aftermath = std::mem::take(&mut batches[0].aftermath);
    }
    let parts = members.into_par_iter().zip(batches).zip(inventories);
    Ok(parts
        .map(|(((target, common), batch), inventory)| (target.at, conclude(target, batch, inventory, common)))
        .collect())
}

/// One for each target. They all find the objects of the whole cluster.
fn inventories(members: &mut [(Indexed, &Common)], pruning: &Pruning, before: Option<&Analysis>) -> Vec<Inventory> {
    let place = |(target, common): &mut (Indexed, &Common)| {
        others::placed(std::mem::take(&mut target.tally.others), &common.schemas, &target.spec)
    };
    let own: Vec<_> = members.iter_mut().map(place).collect();
    let place_jobs = |(target, common): &mut (Indexed, &Common)| {
        others::placed(std::mem::take(&mut target.tally.selectable), &common.schemas, &target.spec)
    };
    let selectable: Vec<_> = members.iter_mut().flat_map(place_jobs).collect();
    let specs = || members.iter().map(|(target, _)| &target.spec);
    // What muster writes may not depend on anything that is not applied to the same cluster.
    let lent = match members.first() {
        Some((first, common)) if !specs().any(|spec| spec.delivery.is_written()) => {
            common.runtimes.lent_to(first.spec.file.as_deref().unwrap_or_default())
        }
        _ => LentObjects::default(),
    };
    let snapshot =
        specs().filter(|spec| spec.env.selection.is_of_app).chain(specs()).find_map(TargetSpec::snapshot).cloned();
    let policies = members.first().map(|(_, common)| common.policies.clone()).unwrap_or_default();
    let managed = specs().zip(&own).filter_map(|(spec, documents)| managed_namespace(spec, documents));
    let implied = policies.into_iter().chain(managed);
    let mut whole = Inventory::after_sync(
        snapshot,
        &pruning.objects(own.iter().flatten()),
        &specs().next().map(|spec| applied_namespaces(before, &spec.cluster)).unwrap_or_default(),
        lent,
        implied.chain(selectable).chain(own.iter().flatten().cloned()).collect(),
    );
    if let Some((_, common)) = members.first() {
        whole.environment = common.schemas.environment().clone();
    }
    let apps = specs().map(|spec| spec.app.as_ref().map(|app| app.definition.root.clone()).unwrap_or_default());
    own.into_iter().zip(apps).map(|(documents, app)| whole.for_target(documents, app)).collect()
}

/// The Namespace that a target's app manages, unless one of the target's `own` objects takes its place.
fn managed_namespace(spec: &TargetSpec, own: &[Document]) -> Option<Document> {
    let managed = spec.app.as_ref()?.managed_namespace.as_ref()?;
    let is_same = |it: &Document| Resource::NAMESPACE.is_kind_of(&it.root) && it.root.name() == managed.root.name();
    if own.iter().any(is_same) { None } else { Some(managed.clone()) }
}

/// With no snapshot no job affects the size of another, so the files can be checked in small batches.
fn run_apart(unresolved: Vec<Unresolved>, context: &StageContext) -> Result<Batch, Failure> {
    // Few files at a time keep `check` small, and several keep the code of each stage in the processor's cache.
    const FILES_PER_BATCH: usize = 64;
    let run = |files| Ok(run_together(vec![files], std::slice::from_ref(context))?.pop().unwrap_or_default());
    let merge = |mut whole: Batch, part: Batch| {
        whole.jobs.extend(part.jobs);
        whole.quota_usages.extend(part.quota_usages);
        whole.tally.absorb(part.tally);
        Ok(whole)
    };
    unresolved.into_par_iter().chunks(FILES_PER_BATCH).map(run).try_reduce(Batch::default, merge)
}

/// Sizes the jobs of several targets against one cluster, and gives a batch for each target.
fn run_together(unresolved: Vec<Vec<Unresolved>>, contexts: &[StageContext]) -> Result<Vec<Batch>, Failure> {
    let resolved = unresolved.into_par_iter().zip(contexts).map(|(files, context)| resolve::resolve(files, context));
    let (mut jobs, mut tallies): (Vec<_>, Vec<_>) = resolved.unzip();
    let (outcomes, aftermath) = size::size(&mut jobs, contexts, &mut tallies)?;
    let parts = jobs.into_par_iter().zip(outcomes).zip(tallies).zip(contexts);
    let mut batches: Vec<_> =
        parts.map(|(((jobs, outcomes), tally), context)| check_all(jobs, outcomes, tally, context)).collect();
    if let Some(first) = batches.first_mut() {
        first.aftermath = aftermath;
    }
    Ok(batches)
}

fn check_all(jobs: Vec<Resolved>, outcomes: Vec<Outcome>, mut tally: Tally, context: &StageContext) -> Batch {
    context.request.invocation.jobs_checked.fetch_add(jobs.len(), Ordering::Relaxed);
    let quota_usages = quotas::usages_of(&jobs, context);
    let checked = jobs.into_par_iter().zip(outcomes).map(|(job, outcome)| check::check(job, outcome, context));
    let (jobs, found): (Vec<_>, Vec<_>) = checked.unzip();
    tally.diagnostics.extend(found.into_iter().flatten());
    Batch { jobs, quota_usages, aftermath: Aftermath::default(), tally }
}

/// Judges what shows only in the target as a whole.
fn conclude(
    Indexed { spec, has_jobs, mut tally, .. }: Indexed,
    batch: Batch,
    mut inventory: Inventory,
    common: &Common,
) -> Judged {
    let Batch { jobs: mut checked, aftermath, tally: found, .. } = batch;
    tally.absorb(found);
    // These looked like jobs by their first lines, and turned out to be other objects once they were parsed.
    inventory.repo.append(&mut tally.others);
    checked.sort_by(|left, right| left.id.cmp(&right.id));
    let written: Vec<_> = inventory.repo.iter().map(Claimant::of_written).collect();
    let claimants: Vec<_> = written.iter().chain(checked.iter().map(|job| &job.claimant)).collect();
    if !spec.is_unrelated_files() && (has_jobs || spec.applied_by == AppliedBy::Muster) {
        tally.diagnostics.extend(collisions::check(&claimants).into_iter().chain(check::output_size(&checked)));
    }
    tally
        .diagnostics
        .extend(crate::rules::pitfalls::shared_store::check(checked.iter().flat_map(|job| job.meeting.as_deref())));
    tally
        .diagnostics
        .extend(crate::deliver::check_links(checked.iter().filter_map(|job| job.links.as_deref()), &inventory.repo));
    let offers = checked.iter().filter_map(|job| job.offer.as_deref());
    tally.diagnostics.extend(crate::rules::links::selectors::check(offers, &inventory));
    let yielded_accounts = collisions::yielded_accounts(&claimants);

    // A plan would show the counts of the base as those of an overlay that does not build.
    if spec.applied_by == AppliedBy::Nobody && !spec.is_built() {
        checked.clear();
    }
    let (jobs, outcomes) = checked.into_iter().filter_map(|job| job.kept).map(|kept| *kept).unzip();
    Judged {
        target: Target {
            spec,
            jobs,
            outcomes,
            aftermath,
            inventory,
            schemas: common.schemas.clone(),
            yielded_accounts,
        },
        tally,
    }
}
