//! Whether the Pods that start their own processes form one world. Of the faults of a world only the first is reported,
//! since the others may follow from it.

use super::meeting::{check_address, check_agreement, check_rank, check_variables};
use super::member::{Meeting, NO_RENDEZVOUS, is_wired, why_isolated};
use super::{JobFacts, PodFacts, advice, node_count, shared_store};
use crate::base::diagnostic::{Findings, Severity};
use crate::job::command::launch::{Hosts, Isolation};
use crate::simulation::{Destination, Member, World};

/// `is_explained` is whether the job's kind has found something that may be why its Pods are not told of each other.
pub fn check(job: &JobFacts, is_explained: bool, findings: &mut Findings) {
    let alone = job.worlds.iter().filter(|world| world.is_each_alone).flat_map(|world| &world.members);
    // Pods whose programs get arguments of their own are taken for a sweep.
    let arguments = |pod: &PodFacts| pod.program().map(|it| Vec::from_iter(it.0.iter().map(|word| word.text.clone())));
    let are_several_alone = alone.clone().map(|member| member.pods.count()).sum::<u64>() > 1
        && alone.clone().all(|member| arguments(member.pods.first) == arguments(member.pods.last));
    let check_alone = |it: &Meeting, findings: &mut Findings| {
        if !are_several_alone || findings.passes(|findings| check_meant_to_be_alone(it, is_explained, findings)) {
            check_rank(it, findings);
        }
    };
    type Check<'a> = &'a dyn Fn(&Meeting, &mut Findings);
    let mut all_meet = true;
    for world in &job.worlds {
        // Only the ends of a larger group are simulated, and the Pods between them may complete each run.
        let is_seen_whole = world.members.iter().all(|member| member.pods.count() <= 2);
        let checks: &[Check] = match (world.is_each_alone, world.may_be_several_runs()) {
            (true, _) => &[&check_alone],
            _ if may_be_several_worlds(job, world) => &[&check_variables],
            (_, true) if is_seen_whole => &[&check_variables, &check_address, &check_agreement],
            (_, true) => &[&check_variables, &check_address],
            _ => &[&node_count::check, &check_variables, &check_address, &check_rank, &check_agreement],
        };
        all_meet &= checks.iter().all(|check| {
            findings.passes(|findings| {
                for member in &world.members {
                    findings.within(member.pods.last, |findings| check(&Meeting { job, world, member }, findings));
                }
            })
        });
    }
    if all_meet {
        shared_store::check_runs(job, findings);
    }
    if job.pod_count() > 1 {
        job.active_roles.iter().for_each(|role| check_joins(role, findings));
    }
}

/// Whether its members dial different Pods, and Pods that were not simulated may complete each of those worlds.
fn may_be_several_worlds(job: &JobFacts, world: &World) -> bool {
    let mut hosts = world.members.iter().map(|member| member.dials).filter(|it| matches!(it, Destination::Pod(_)));
    job.processes.ranges().any(|pods| !pods.is_regular)
        && hosts.next().is_some_and(|first| hosts.any(|other| other != first))
}

/// Reports Pods that the operator tells where to meet, and that start nothing which goes there.
fn check_joins(role: &PodFacts, findings: &mut Findings) {
    let help = "start the script with torchrun, which takes its rendezvous from the operator";
    if let Some((launch, run)) = role.launches.remote()
        && matches!(run.hosts, Hosts::Nowhere)
        && !super::launcher::may_have_default_hostfile(role, launch)
        && is_wired(role)
    {
        let message =
            format!("{} has no hostfile and starts ranks only in its own Pod, so each Pod trains alone", launch.tool);
        let found = findings.report(&NO_RENDEZVOUS, &launch.name, message, help);
        advice::downgrade_if_unsure(launch, None, found.severity(Severity::Warning));
    } else if let Some(work) = role.work()
        && role.joins().is_none()
        && role.is_one_process()
        && is_wired(role)
        && role.pods() > 1
        && !role.container.command().is_empty()
        && work.words.iter().all(|word| !word.injected && word.is_known())
        && ["RANK", "NODE_RANK", "MASTER_ADDR"].iter().all(|name| work.variables.get(name).is_unset())
    {
        let message =
            "the operator sets only torchrun's `PET_` variables and no `RANK`, so plain Python finds no rendezvous";
        let found = findings.report(&NO_RENDEZVOUS, work.words.first(), message, help);
        advice::assume("the script does not read them itself", found);
    }
}

fn check_meant_to_be_alone(it: &Meeting, is_explained: bool, findings: &mut Findings) {
    let Member { pods, launch, peers, ranks, .. } = *it.member;
    let is_chosen = !peers.nodes.is_unset() || peers.isolation == Some(Isolation::Standalone);
    let is_told_of_peers = ranks.is_some_and(|(_, last)| last > 0) && !is_chosen
        || launch.variables.get("WORLD_SIZE").number().is_some_and(|(size, _)| size > 1);
    let has_names = pods.count() > 1 && !is_explained && pods.last.spec.subdomain().exists() && !is_chosen;
    if it.member.is_plain() || it.may_run_plainly() || !(is_wired(pods.last) || is_told_of_peers || has_names) {
        return;
    }
    let cause = match (peers.isolation, peers.nodes.word()) {
        (Some(isolation), _) => why_isolated(isolation).into(),
        (None, Some(nodes)) => format!("{} has {nodes}", launch.tool),
        (None, None) => format!("{} has no `{}` and takes itself for the only node", launch.tool, peers.names.nodes),
    };
    let message = format!("{cause}, so each Pod trains alone, with no rendezvous");
    it.report(peers.nodes.word(), message, it.how_to_wire(), findings).severity(Severity::Warning);
}
