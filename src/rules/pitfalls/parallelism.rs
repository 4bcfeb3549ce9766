//! The sizes that a training framework or a server is told, against the ranks and GPUs that it gets.

use super::node_count::NNODES_DIFFERS_FROM_PODS;
use super::{JobFacts, PodFacts, advice, pod_count};
use crate::base::diagnostic::{Diagnostic, Findings, Severity, rules};
use crate::base::words;
use crate::job::PROCESSES_DIFFER_FROM_GPUS;
use crate::job::command::Word;
use crate::job::command::launch::{Argv, Product};
use crate::simulation::Member;

rules! {
    /// The parallel sizes of a model do not fit the job's ranks or GPUs.
    ///
    /// Megatron-LM, NeMo and torchtitan stop at start unless the product of the tensor, pipeline and context sizes
    /// divides the number of ranks. vLLM and SGLang need a GPU for each part of the model.
    PARALLELISM_DOES_NOT_FIT = "parallelism-does-not-fit", Pitfall, Error;
}

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let Some(program) = role.program().filter(|program| program.0.len() > 1) else { return };
    if let Some(needed) = program.local_server_gpus().or_else(|| program.server_gpus()) {
        return check_server(job, role, program, &needed, findings);
    }
    if !job.facts().is_expanded() {
        return;
    }
    if let Some(each) =
        program.gpus_per_rank().filter(|each| role.launches.is_empty() && (1..each.value).contains(&role.gpus))
    {
        let message =
            format!("{each} takes {} GPUs and the container has {}, so the test fails", each.value, role.gpus);
        report(role, &each, message, findings);
    }
    check_lightning(job, role, program, findings);
    let parts = program.model_parallelism();
    let batches = program.batch_sizes();
    let Some(ranks) = (parts.is_some() || batches.is_some()).then(|| world_size(job, role)).flatten() else { return };
    let model_ranks = parts.as_ref().map_or(1, |parts| parts.value);
    if let Some(parts) = &parts
        && ranks % model_ranks != 0
    {
        let message = format!(
            "with {parts} one model takes {model_ranks} ranks, which does not divide the job's {ranks}, so training stops at start"
        );
        report(role, parts, message, findings);
    } else if let Some((global, micro)) = batches {
        let step = micro.saturating_mul(ranks / model_ranks);
        if global.number().is_some_and(|size| !size.is_multiple_of(step)) && step > 0 {
            let message = format!(
                "{global} is no multiple of the {step} samples that all ranks take in one step, so training stops at start"
            );
            let found =
                findings.report(&PARALLELISM_DOES_NOT_FIT, &global, message, format!("use a multiple of {step}"));
            let mut sizes = vec![global.clone()];
            sizes.extend(program.setting("micro_batch_size").word().cloned());
            sizes.extend(parts.into_iter().flat_map(|parts| parts.factors));
            weigh(role, &sizes, found);
        }
    }
}

fn report(role: &PodFacts, sizes: &Product, message: String, findings: &mut Findings) {
    let help = "change these sizes, or the job's GPUs";
    weigh(role, &sizes.factors, findings.report(&PARALLELISM_DOES_NOT_FIT, sizes.factors.first(), message, help));
}

fn weigh(role: &PodFacts, sizes: &[Word], found: &mut Diagnostic) {
    if let Some(launch) = role.launches.main() {
        let counts = launch.peers().into_iter().flat_map(|it| [it.nodes.word(), it.processes.word()]).flatten();
        advice::downgrade_if_unsure(launch, sizes.iter().chain(counts), found);
    }
}

/// How many ranks the role's program runs among, if that is known.
fn world_size(job: &JobFacts, role: &PodFacts) -> Option<u64> {
    let ranks = match role.launches.remote().filter(|(launch, _)| !launch.program().may_spawn()) {
        Some((launch, run)) => {
            run.ranks.number().map(|(count, _)| count).or_else(|| job.processes.place(launch)?.size())
        }
        None => {
            let is_counted = |it: &Member| !it.is_plain() && it.peers.wanted_nodes().is_some();
            job.world_of(role).filter(|world| world.is_complete() && world.members.iter().all(is_counted))?.size()
        }
    };
    ranks.filter(|&ranks| ranks > 0)
}

fn check_server(job: &JobFacts, role: &PodFacts, program: Argv, needed: &Product, findings: &mut Findings) {
    // Each group of a job that has several holds its own copy of the model.
    let groups = job.facts().groups.unwrap_or(1).max(1);
    let is_one_pod = job.pod_count() <= groups;
    let is_alone = is_one_pod && program.setting("nnodes").is_unset() && !role.script.names("ray ray_* *ray.sh --ray*");
    let gpus = match program.setting("nnodes").number() {
        Some((nodes, _)) => role.gpus * nodes,
        None if is_alone => role.gpus,
        // It may take the GPUs of the job's other Pods, but those of a job that grows cannot be counted.
        None if is_one_pod || job.active_roles.iter().any(|it| !it.gpus_are_known || it.gpus == 0) => return,
        None => job.active_roles.iter().map(|other| other.gpus * u64::from(other.pods() / groups)).sum(),
    };
    if (1..needed.value).contains(&gpus) && !role.container.privileged().is_true() {
        let (size, whole) = (needed.value, if groups > 1 { "each replica" } else { "the job" });
        let message =
            format!("with {needed} the model takes {size} GPUs and {whole} has {gpus}, so the server never starts");
        report(role, needed, message, findings);
    }
}

/// Lightning multiplies its nodes by its devices, and waits for that many ranks whatever the launcher says.
fn check_lightning(job: &JobFacts, role: &PodFacts, program: Argv, findings: &mut Findings) {
    let pods = match (job.world_of(role), role.joins()) {
        (Some(world), Some((_, peers))) => {
            (world.is_complete() && peers.wanted_nodes().is_some() || role.launches.is_empty()).then(|| world.nodes())
        }
        _ => job.mpi.is_some().then(|| pod_count(job.mpi_hosts())),
    };
    let (nodes, devices) = (program.nodes(), program.devices());
    if let Some(((_, word), pods)) = nodes.number().zip(pods).filter(|((nodes, _), pods)| nodes != pods) {
        let has = words::count(pods, "Pod");
        let message = format!("the trainer has {word} and trains on {has}, so it fails or waits for ranks");
        let fix = job.auto_size.is_none().then(|| advice::set_count(word, pods)).flatten();
        let found = findings.report(&NNODES_DIFFERS_FROM_PODS, word, message, format!("set it to {pods}"));
        found.severity(Severity::Warning).fix(fix);
    }
    let gpus = job.mpi_hosts().next().unwrap_or(role).gpus;
    if let Some((_, word)) = devices.number().filter(|(devices, _)| gpus > 0 && *devices != gpus) {
        let has = words::count(gpus, "GPU");
        let message = format!("the trainer has {word} for {has} in each Pod, so it fails or leaves some idle");
        let found = findings.report(&PROCESSES_DIFFER_FROM_GPUS, word, message, format!("set it to {gpus}"));
        found.fix(advice::set_count(word, gpus));
    }
}
