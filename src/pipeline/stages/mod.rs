//! Taking the targets through the stages after loading, one cluster at a time.

mod batch;
mod indexed;
mod inventories;

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use self::batch::{Batch, run_apart, run_together};
use self::indexed::{Common, Indexed, commons};
use super::collisions::{self, Claimant};
use super::context::StageContext;
use super::diff::{Lineage, Pruning};
use super::targets::{TargetList, settle};
use super::{AppliedBy, Judged, Request, Target, TargetCluster, check, clashes, others, quotas};
use crate::base::diagnostic::{Diagnostic, Failure};
use crate::cluster::Inventory;
use crate::deliver;
use crate::input::variables::StandIns;
use crate::k8s::schema::NOT_EVALUATED;
use crate::rules::links::selectors;
use crate::rules::pitfalls::shared_store;
use crate::rules::written;

/// The result has the order of the targets.
pub fn run(listing: &TargetList, stand_ins: StandIns, request: &Request) -> Result<Vec<Judged>, Failure> {
    let targets = &listing.targets;
    let index = |(at, loaded)| Indexed::new(at, loaded, stand_ins);
    let mut indexed: Vec<_> = targets.par_iter().enumerate().map(index).collect();
    settle::settle(&mut indexed.iter_mut().map(Indexed::unsettled).collect::<Vec<_>>(), request);
    let mut commons = commons(&indexed, request)?;
    let mut clusters = BTreeMap::<TargetCluster, Vec<_>>::new();
    for target in indexed {
        let common = &commons[&Arc::as_ptr(&target.spec.env)];
        clusters.entry(target.spec.cluster.clone()).or_default().push((target, common));
    }
    let lineage = request.before().map(|before| Lineage::new(&before.apps, &listing.apps)).unwrap_or_default();
    let done = clusters.into_par_iter().map(|(_, members)| run_cluster(members, &lineage, request));
    let mut judged: Vec<_> = done.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    judged.sort_by_key(|(at, _)| *at);

    for (at, Judged { target, tally }) in &mut judged {
        if targets[*at].is_excluded {
            tally.diagnostics.clear();
        }
        targets[*at].excuse_base_text(&mut tally.diagnostics);
        if targets[*at].is_reported
            && let Some(common) = commons.remove(&Arc::as_ptr(&target.env))
        {
            tally.diagnostics.extend(check_common(&common, target));
        }
    }
    Ok(judged.into_iter().map(|(_, judged)| judged).collect())
}

/// Judges the policies and the CRDs of an env. The first of its targets that a report shows gets the findings.
fn check_common(common: &Common, target: &Target) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for document in &common.policies {
        let mut findings = document.findings();
        written::check(&document.root, &common.schemas, &target.inventory, &target.settings, &mut findings);
        let found = document.conclude(findings).into_iter();
        // Policies are never sent to the cluster, so admission does not apply to them.
        diagnostics.extend(found.filter(|found| found.is_refusal() || *found.rule == NOT_EVALUATED));
    }
    diagnostics.extend(common.schemas.defects());
    diagnostics
}

/// Each result comes with the position of its target in the whole list.
fn run_cluster(
    mut members: Vec<(Indexed, &Common)>,
    lineage: &Lineage,
    request: &Request,
) -> Result<Vec<(usize, Judged)>, Failure> {
    // Pruning matters only for a snapshot. A job that is missing because its file has an error has not been removed.
    let has_lost_files = members.iter().flat_map(|(it, _)| &it.tally.diagnostics).any(Diagnostic::is_refusal);
    let specs: Vec<_> = members.iter().map(|(target, _)| target.spec.clone()).collect();
    let is_known = !has_lost_files && specs.iter().any(|spec| spec.snapshot().is_some());
    let pruning = if is_known { Pruning::new(request.before(), &specs, lineage) } else { Pruning::default() };
    let inventories = inventories::of_cluster(&mut members, &pruning, request.before());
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
    let store_users = checked.iter().filter_map(|job| job.store_user.as_deref());
    tally.diagnostics.extend(shared_store::check(store_users));
    let links = checked.iter().filter_map(|job| job.links.as_deref());
    tally.diagnostics.extend(deliver::check_links(links, &inventory.repo));
    let offered_pods = checked.iter().filter_map(|job| job.offered_pods.as_deref());
    tally.diagnostics.extend(selectors::check(offered_pods, &inventory));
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
