//! GPUs that are reserved and that no process uses, or that several processes share.

use super::{JobFacts, PodFacts, advice, pod_count};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::job::command::Origin;
use crate::job::command::launch::{CountOf, Hosts, Tool};
use crate::job::{Duty, LAUNCHER_HOLDS_GPUS, PROCESSES_DIFFER_FROM_GPUS};
use crate::simulation::count_visible;
use crate::yaml::{Node, edit};

rules! {
    /// The ranks of a job have unequal numbers of GPUs.
    ///
    /// Plain `python` makes each Pod one rank, and the world size counts Pods, so GPUs above the smallest share
    /// go unused. A master is a rank like any other, and fails or holds the rest back if it alone has no GPU.
    pub(super) UNEQUAL_GPUS_PER_RANK = "unequal-gpus-per-rank", Pitfall, Warning;

    /// `CUDA_VISIBLE_DEVICES` hides GPUs that the container reserves.
    ///
    /// A container sees only its own GPUs, numbered from 0, so there is no need to choose among them. Those
    /// that the variable leaves out stay idle, and no other job can have them.
    HIDDEN_GPUS = "hidden-gpus", Pitfall, Warning;

    /// A command needs a GPU, and its Pod asks for none.
    ///
    /// A container gets only the GPUs in its limits or its claims. The Pod may land on a node that has none, and
    /// NCCL or `--nproc_per_node=gpu` then fails at start.
    NO_GPU_REQUESTED = "no-gpu-requested", Pitfall, Warning;

    /// torchrun starts a process for each CPU of the node, in a container that is limited to a few.
    ///
    /// With no GPU, `auto` counts the node's CPUs and does not look at the limit. On a large node the processes run
    /// out of memory or starve each other. `auto` is the default of a PyTorchJob's `nprocPerNode`. Give a number.
    PROCESS_FOR_EACH_CPU = "process-for-each-cpu", Pitfall, Warning;
}

/// The container runtime reads this variable to choose the GPUs that a container gets.
pub const VISIBLE_TO_CONTAINER: &str = "NVIDIA_VISIBLE_DEVICES";
const VISIBLE_TO_CUDA: &str = "CUDA_VISIBLE_DEVICES";

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    if role.gpus == 0 {
        check_cpus(job, role, findings);
        return check_requested(job, role, findings);
    }
    if only_launches(job, role) {
        let gpus = words::count(role.gpus, "GPU");
        let message = format!("no rank runs on the launcher, so it holds {gpus} idle for the whole run");
        let help = match job.mpi.and_then(|world| world.slots_per_host) {
            Some(_) => format!("remove the limit, or set `{}: true`", job.facts().field_names.launcher_as_host),
            None => "remove the limit".into(),
        };
        findings
            .report(&LAUNCHER_HOLDS_GPUS, role.gpu_limit, message, help)
            .fix(change_gpus(role, edit::remove).guess("remove the GPUs"));
    } else if findings.passes(|findings| check_visible(job, role, findings)) {
        check_processes(job, role, findings);
    }
}

/// Makes the same change to the limit and to the request.
fn change_gpus(role: &PodFacts, change: impl Fn(&Node) -> edit::Change) -> edit::Change {
    let amount = |list: &str| role.container.resources()[list].get(&role.gpu_name);
    ["limits", "requests"].into_iter().filter_map(amount).map(change).reduce(edit::Change::and).unwrap_or_default()
}

pub fn only_launches(job: &JobFacts, role: &PodFacts) -> bool {
    let Some(world) = &job.mpi else { return role.duty == Duty::Launcher && role.launches.is_empty() };
    // Where there is no hostfile, only the command line says whether the launcher is a host.
    let lists_only_others = || match role.launches.remote().map(|(_, run)| &run.hosts) {
        Some(Hosts::List(list)) => list.injected && list.text.split(',').count() as u64 == pod_count(job.mpi_hosts()),
        _ => false,
    };
    let is_no_host = job.mpi_launcher() == Some(role) && !world.hosts.contains(&world.launcher);
    is_no_host && (world.slots_per_host.is_some() || lists_only_others())
}

fn check_visible(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    if let Some(none) = role.script.env.get(VISIBLE_TO_CONTAINER).known().filter(|it| it.text == "none" && !it.injected)
    {
        let message = format!("{none} hides the {} that this container reserves", words::count(role.gpus, "GPU"));
        findings.report(&HIDDEN_GPUS, none, message, "remove the variable, which the device plugin sets");
        return;
    }
    // The script's own choice counts only for a launcher, since it may run other programs on the other GPUs.
    let alone = if role.script.commands.iter().any(|it| it.in_background) { None } else { role.launches.peers() };
    let in_env = alone.map_or(&role.script.env, |(launch, _)| &launch.variables).get(VISIBLE_TO_CUDA);
    let chosen = alone.and_then(|(_, peers)| peers.devices.known()).filter(|ids| ids.text != "all");
    let mpirun = job.mpi_launcher().and_then(|launcher| launcher.launches.remote());
    let on_line = mpirun.and_then(|(_, run)| run.rank_env.iter().rfind(|word| word.name == VISIBLE_TO_CUDA));
    let Some(list) = on_line.or(chosen).or(in_env.known()) else { return };
    let Some(visible) = count_visible(&list.text, role.gpus) else { return };
    let (sees_node, is_in_script) = (role.container.privileged().is_true(), role.sets(VISIBLE_TO_CUDA));
    if visible >= role.gpus || sees_node || alone.is_none() && is_in_script {
        return;
    }
    let processes = alone.and_then(|(_, peers)| peers.processes_per_pod(visible));
    let outcome =
        if processes > Some(visible) { "so some processes find no GPU of their own" } else { "and leaves them idle" };
    let idle = match role.gpus {
        1 => "the container's only GPU".into(),
        gpus => format!("{} of the {gpus} GPUs that this container reserves, {outcome}", gpus - visible),
    };
    if list.injected {
        let message = format!("this role gets {list}, which hides {idle}");
        findings.report(&HIDDEN_GPUS, role.gpu_limit, message, "remove the limit");
    } else {
        let entry = if is_in_script { None } else { role.container.env_var(VISIBLE_TO_CUDA) };
        findings
            .report(&HIDDEN_GPUS, list, format!("{list} hides {idle}"), "remove the variable, or reserve fewer GPUs")
            .fix(entry.and_then(|entry| edit::remove(entry).guess("remove the variable")));
    }
}

fn check_processes(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let Some((launch, peers)) = role.launches.peers() else { return };
    // The script may give the other GPUs to another program.
    let visible = match role.sets(VISIBLE_TO_CUDA) {
        true => launch.variables.get(VISIBLE_TO_CUDA).text().and_then(|list| count_visible(list, role.gpus)),
        false => Some(role.gpus),
    };
    let (Some(gpus @ 1..), tool, flag) = (visible, launch.tool, peers.names.processes) else { return };
    if let Some(count) =
        peers.processes.word().filter(|it| it.text == "cpu" || it.origin == Origin::Output("nproc".into()))
    {
        let message =
            format!("`{}` counts CPUs, so {tool} starts a process for each of those and not for each GPU", count.name);
        let found = findings.report(&PROCESSES_DIFFER_FROM_GPUS, count, message, format!("set it to {gpus}"));
        advice::downgrade_if_unsure(launch, None, found);
    }
    let Some(processes) = peers.processes_per_pod(gpus).filter(|&processes| processes != gpus) else { return };
    let nodes = if peers.counted == CountOf::InAll { peers.nodes.number().map_or(1, |(nodes, _)| nodes) } else { 1 };
    let right = gpus * nodes;
    let count = peers.processes.known();
    let (cause, help) = match count {
        // The operator of an inspected kind may set the count, and torchtune runs a recipe for one device as it is.
        None if !job.facts().is_expanded() || tool == Tool::Tune || peers.counted == CountOf::One => return,
        None => (format!("with no `{flag}`"), format!("set `{flag}` to {right}")),
        Some(count) if count.injected && !count.name.starts_with('-') => {
            (format!("with this `{}`", job.facts().field_names.processes), format!("set it to {right}"))
        }
        Some(count) => (format!("with {count}"), format!("set it to {right}")),
    };
    let outcome = match gpus.checked_sub(processes) {
        Some(idle) => format!("each Pod leaves {idle} idle"),
        None => "some processes find no GPU of their own".to_owned(),
    };
    let shared = if nodes > 1 { format!(", which counts all {nodes} machines") } else { String::new() };
    let started = if processes == 1 { "1 process".into() } else { format!("{processes} processes") };
    let message = format!("{cause}{shared}, {tool} starts {started} for {}, so {outcome}", words::count(gpus, "GPU"));
    // A count that all roles share can suit them only if their GPUs are equal.
    let suits_all = job.active_roles.iter().all(|other| other.gpus == gpus || other.launches.is_empty());
    let fix = if suits_all { count.and_then(|count| advice::set_count(count, right)) } else { None };
    let at = count.unwrap_or(&launch.name).span().or(role.gpu_limit.span());
    let found = findings.report(&PROCESSES_DIFFER_FROM_GPUS, at, message, help);
    advice::downgrade_if_unsure(launch, count, found.related(role.gpu_limit, "the GPUs").fix(fix));
}

fn check_cpus(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    /// A larger limit may be most of a node.
    const FEW: u64 = 16;
    let Some((launch, peers)) = role.launches.peers().filter(|(launch, _)| launch.tool == Tool::Torchrun) else {
        return;
    };
    let Some(count) = peers.processes.known().filter(|count| matches!(&*count.text, "auto" | "cpu")) else { return };
    let limit = &role.container.limits()["cpu"];
    let cpus = super::units(limit);
    if (1..=FEW).contains(&cpus) && role.accelerators == 0 && !may_get_gpu(role) {
        let name = if count.injected { job.facts().field_names.processes } else { &count.name };
        let (each, few) = (&count.text, words::count(cpus, "CPU"));
        let message = format!(
            "with no GPU, `{each}` starts a process for each CPU of the node, and the container is limited to {few}"
        );
        let at = count.span().or(launch.name.span());
        let found = findings.report(&PROCESS_FOR_EACH_CPU, at, message, format!("set `{name}` to {cpus} or fewer"));
        advice::downgrade_if_unsure(
            launch,
            None,
            found.related(limit, "the limit").fix(advice::set_count(count, cpus)),
        );
    }
}

/// Whether a container with no GPU in its limits may get one in another way.
fn may_get_gpu(role: &PodFacts) -> bool {
    role.may_have_devices_besides(&[])
        || role.container.privileged().is_true()
        || role.container.env_var(VISIBLE_TO_CONTAINER).is_some()
        || role.annotations.entries().iter().any(|(key, _)| key.to_ascii_lowercase().contains("gpu"))
}

/// Reports a command that plainly needs a GPU, in a Pod that has no way to get one.
fn check_requested(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let starter = if job.is_mpi_host(role) { job.mpi_launcher().unwrap_or(role) } else { role };
    let (Some(program), false) = (starter.program(), only_launches(job, role)) else { return };
    let for_each_gpu =
        starter.launches.peers().and_then(|(_, peers)| peers.processes.known()).filter(|it| it.text == "gpu");
    let backend = program.setting("backend dist_backend ddp_backend");
    let test = if program.is_nccl_test() { program.0.first() } else { None };
    let Some(need) = for_each_gpu.or(backend.known().filter(|backend| backend.text == "nccl")).or(test) else { return };
    // A job in which only some roles lack GPUs has a rule of its own.
    if !may_get_gpu(role) && job.active_roles.iter().all(|other| other.accelerators == 0) {
        let message = format!("{need} needs a GPU, and `{}` asks for none", role.name);
        findings.report(&NO_GPU_REQUESTED, need, message, "add a GPU such as `nvidia.com/gpu` to its limits");
    }
}

pub fn check_equal_shares(job: &JobFacts, findings: &mut Findings) {
    let is_rank = |role: &&PodFacts| job.rendezvous(role).is_some_and(|rendezvous| rendezvous.ranks_each_pod);
    let ranks = || job.active_roles.iter().filter(is_rank);
    let by_gpus = |role: &&PodFacts| role.gpus;
    let (Some(least), Some(most)) = (ranks().min_by_key(by_gpus), ranks().max_by_key(by_gpus)) else { return };
    if least.gpus == most.gpus || ranks().any(|role| !role.gpus_are_known) {
        return;
    }
    if least.gpus == 0 {
        let uses_nccl = least.script.names("nccl");
        let is_same_line = least.container.arguments().eq(most.container.arguments());
        if least.accelerators == 0 && is_same_line && (uses_nccl || least.launches.peers().is_some()) {
            let (name, other) = (&least.name, &most.name);
            let message = format!("`{name}` is a rank like `{other}` but has no GPU, so it fails or slows every step");
            findings
                .report(&UNEQUAL_GPUS_PER_RANK, least, message, format!("give it {}", words::count(most.gpus, "GPU")))
                .related(most.gpu_limit, "the others' GPUs");
        }
    } else if ranks().all(PodFacts::is_one_process) {
        let message = format!(
            "each Pod is one rank in `WORLD_SIZE`, but `{}` has {} GPUs and `{}` has {}, so the extra ones stay idle",
            most.name, most.gpus, least.name, least.gpus
        );
        let help = "give every role the same number of GPUs, or start one process for each with torchrun";
        let change = change_gpus(most, |amount| advice::replace_number(amount, least.gpus));
        findings
            .report(&UNEQUAL_GPUS_PER_RANK, most.gpu_limit, message, help)
            .related(least.gpu_limit, "the smaller share")
            .fix(change.guess(format!("ask for {}", words::count(least.gpus, "GPU"))));
    }
}
