//! Scripts that set up PyTorch's process group with no launcher, from the operator's variables or their own flags.

use super::addresses::is_local;
use super::node_count::NNODES_DIFFERS_FROM_PODS;
use super::rendezvous::{NO_RENDEZVOUS, has_torch_peers};
use super::{JobFacts, RoleFacts};
use crate::base::diagnostic::{Findings, Severity};
use crate::job::command::Word;
use crate::job::command::launch::Program;

pub fn check(job: &JobFacts, role: &RoleFacts, findings: &mut Findings) {
    let Some(program) = role.program().filter(|program| !program.may_spawn()) else { return };
    if job.mpi_launcher() == Some(role) && job.spans_pods(role) {
        let address = role.for_ranks("MASTER_ADDR").filter(|address| is_local(&address.text));
        address.iter().for_each(|address| report_local(address, "name the first worker", findings));
    } else if role.launches.is_empty() && has_torch_peers(job, role) && role.injected("MASTER_ADDR").is_some() {
        check_own_world(job, role, program, findings);
        check_one_for_each(job, role, program, findings);
    }
}

fn report_local(address: &Word, help: &str, findings: &mut Findings) {
    let message =
        format!("{address} is each Pod's own rendezvous, so the ranks wait for each other until they time out");
    findings.report(&NO_RENDEZVOUS, address, message, help);
}

fn check_own_world(job: &JobFacts, role: &RoleFacts, program: Program, findings: &mut Findings) {
    let world = program.own_world();
    let pods = u64::from(job.pod_count());
    let gpus: u64 = job.active_roles.iter().map(|role| role.gpus * u64::from(role.pods())).sum();
    let is_first = role.pods() == 1 && job.active_roles.first() == Some(role);
    let address = world.address.known().cloned().or_else(|| role.for_ranks("MASTER_ADDR"));
    // The size counts Pods in some scripts and processes in others.
    let is_wrong = |size: u64| size != pods && size != gpus && (gpus > 0 || !size.is_multiple_of(pods));
    if let Some((_, size)) = world.size.number().filter(|(size, word)| !word.injected && is_wrong(*size)) {
        let message = format!("the script has {size} and the job has {pods} Pods, so its ranks do not make one world");
        findings.report(&NNODES_DIFFERS_FROM_PODS, size, message, "pass `$(WORLD_SIZE)`").severity(Severity::Warning);
    } else if let Some(address) = address.filter(|address| !is_first && is_local(&address.text)) {
        report_local(&address, "use the operator's `MASTER_ADDR`", findings);
    } else if let Some((_, rank)) = world.rank.number().filter(|(_, word)| !word.injected && role.pods() > 1) {
        let message = format!(
            "{rank} gives {} Pods the same rank at the rendezvous, so they wait for the missing ones",
            role.pods()
        );
        findings.report(&NO_RENDEZVOUS, rank, message, "pass `$(RANK)`");
    }
}

/// The operator counts a rank for each process that torchrun would start.
fn check_one_for_each(job: &JobFacts, role: &RoleFacts, program: Program, findings: &mut Findings) {
    let size = role.injected("WORLD_SIZE").and_then(|size| size.str().parse::<u32>().ok());
    let Some(size) = size.filter(|&size| size > job.pod_count()) else { return };
    if role.is_one_process() && program.devices().is_unset() {
        let message = format!(
            "`{}` makes `WORLD_SIZE` {size}, and plain Python is one rank in each of {} Pods, so they wait for the rest",
            job.facts().field_names.processes,
            job.pod_count()
        );
        let help = "start the script with torchrun, unless it starts its own processes";
        findings.report(&NO_RENDEZVOUS, role.injected("PET_NPROC_PER_NODE"), message, help);
    }
}
