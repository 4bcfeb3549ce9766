//! Room in `/dev/shm` and under the memory limit, against what a container's programs will take.

use super::{JobFacts, PodFacts};
use crate::base::diagnostic::{Findings, rules};
use crate::job::command::launch::{Argv, Tool};
use crate::job::command::{Command, Word, is_among, is_python};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources;
use crate::yaml::{Node, edit, map};

rules! {
    /// A container has several GPUs and only the default 64 MiB in `/dev/shm`.
    ///
    /// NCCL and data loaders pass tensors between the processes of a Pod through shared memory. They run out of
    /// room, and the job dies with a bus error or an NCCL system error. Mount an `emptyDir` with `medium: Memory` there.
    NO_SHARED_MEMORY = "no-shared-memory", Pitfall, Warning;

    /// A program is told that it has more memory than its container gives it.
    ///
    /// Java's `-Xmx`, Ray's `--object-store-memory` and vLLM's `--cpu-offload-gb`, which counts for each GPU, all come
    /// out of the memory limit, and the container is killed when it passes that. Ray also refuses to start with a
    /// store of over 10 GB that `/dev/shm` cannot hold.
    MEMORY_OVER_LIMIT = "memory-over-limit", Pitfall, Warning;
}

const DEFAULT_SIZE: Quantity = Quantity::whole(64 << 20);

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    for command in role.script.commands.iter().filter(|command| !command.conditional) {
        check_promised(role, command, findings);
    }
    // Other accelerators have their own libraries, which do not talk through it.
    let uses_nccl = role.gpus > 1 && resources::is_gpu(&role.gpu_name);
    if !uses_nccl || role.spec.host_ipc().is_true() || super::gpus::only_launches(job, role) {
        return;
    }
    let sets_off = |role: &PodFacts| role.for_ranks("NCCL_SHM_DISABLE").is_some_and(|flag| flag.text == "1");
    let is_disabled = sets_off(role) || job.mpi_launcher().is_some_and(sets_off);
    if is_disabled || job.mpi_launcher().is_some_and(runs_plain_mpi) {
        return;
    }
    let Some(volume) = shared_memory(role) else {
        let message = format!(
            "{} GPUs share the default 64 MiB of `/dev/shm`, where NCCL and data loaders can run out of room and crash",
            role.gpus
        );
        let help = "mount an `emptyDir` with `medium: Memory` at `/dev/shm`";
        let fix = mount_memory(role).guess("mount memory at `/dev/shm`");
        findings.report(&NO_SHARED_MEMORY, role.gpu_limit, message, help).fix(fix);
        return;
    };
    let limit = &volume["emptyDir"]["sizeLimit"];
    if limit.as_quantity().is_some_and(|size| !size.is_zero() && size <= DEFAULT_SIZE) {
        let message =
            format!("this leaves `/dev/shm` no larger than the default 64 MiB, too little for {} GPUs", role.gpus);
        findings
            .report(&NO_SHARED_MEMORY, limit, message, "raise `sizeLimit` to a few GiB")
            .fix(edit::replace(limit, "8Gi").guess("set it to `8Gi`"));
    }
}

fn check_promised(role: &PodFacts, command: &Command, findings: &mut Findings) {
    const RAY_REFUSES_ABOVE: i64 = 10_000_000_000;
    let (program, name) = (Argv(&command.words), command.program());
    let number = |flag: &str| {
        program.setting(flag).known().and_then(|word| Some((word.text.parse::<f64>().ok()?, word.clone())))
    };
    let promised = match name {
        "java" => command.words.iter().rev().find_map(|word| Some((heap_size(word)?, word.clone()))),
        "ray" => number("object_store_memory"),
        _ if program.server().is_some() => {
            let gpus = program.server_gpus().map_or(1, |gpus| gpus.value).min(role.gpus.max(1));
            number("cpu_offload_gb").map(|(size, word)| (size * gpus as f64 * f64::from(1 << 30), word))
        }
        _ => None,
    };
    let Some((bytes, word)) = promised.filter(|(_, word)| word.written.string.is_written() && !word.injected) else {
        return;
    };
    let exceeds = |limit: &Node| limit.as_quantity().filter(|limit| !limit.is_zero() && bytes > limit.units() as f64);
    let (limit, size) = (&role.container.limits()["memory"], bytes / f64::from(1 << 30));
    if let Some(room) = exceeds(limit) {
        let message = format!("{word} comes to {size:.1} GiB, and the container is killed at its limit of {room}");
        findings.report(&MEMORY_OVER_LIMIT, &word, message, "lower it, or raise the limit").related(limit, "the limit");
    } else if name == "ray" && bytes > RAY_REFUSES_ABOVE as f64 && !role.spec.host_ipc().is_true() {
        let default = Node::from("64Mi");
        let limit = shared_memory(role).map_or(&default, |volume| &volume["emptyDir"]["sizeLimit"]);
        let has_way_out = !command.variables.get("RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE").is_unset()
            || !program.setting("plasma_directory").is_unset();
        if !has_way_out && let Some(room) = exceeds(limit) {
            let message = format!("{word} is more than the {room} of `/dev/shm`, so Ray refuses to start");
            let help = "mount a larger `emptyDir` with `medium: Memory` there";
            findings.report(&MEMORY_OVER_LIMIT, &word, message, help);
        }
    }
}

fn heap_size(word: &Word) -> Option<f64> {
    let size = word.text.strip_prefix("-Xmx")?.to_ascii_lowercase();
    let power = size.chars().last().and_then(|unit| " kmgt".find(unit)).unwrap_or(0);
    Some(size.trim_end_matches(['k', 'm', 'g', 't']).parse::<f64>().ok()? * 1024_f64.powi(power as i32))
}

/// The volume at `/dev/shm`.
fn shared_memory<'a>(role: &PodFacts<'a>) -> Option<&'a Node> {
    let mut mounts = role.container.volume_mounts().items().iter();
    let mount = mounts.find(|mount| matches!(mount["mountPath"].str().trim_end_matches('/'), "/dev/shm" | "/dev"))?;
    Some(role.spec.volumes().named(mount["name"].str()).unwrap_or(mount))
}

fn mount_memory(role: &PodFacts) -> edit::Change {
    let Some(name) = ["shm", "dev-shm"].into_iter().find(|name| role.spec.volumes().named(name).is_none()) else {
        return edit::Change::default();
    };
    let volume = map! { "name" => name, "emptyDir" => map! { "medium" => "Memory" } };
    let mount = map! { "name" => name, "mountPath" => "/dev/shm" };
    edit::append(role.container.0, &["volumeMounts"], mount).and(edit::append(role.spec.0, &["volumes"], volume))
}

/// Whether `mpirun` starts a compiled program with no sign of NCCL. MPI's own buffers fit the default.
fn runs_plain_mpi(launcher: &PodFacts) -> bool {
    let Some((launch, run)) = launcher.launches.remote() else { return false };
    let is_scripted = |word: &Word| is_python(&word.text) || is_among("*.py *.sh", &word.text);
    let (program, mut names) = (launch.program(), launch.variables.written_names());
    let sets_nccl =
        run.rank_env.iter().any(|it| it.name.starts_with("NCCL_")) || names.any(|it| it.starts_with("NCCL_"));
    launch.tool == Tool::Mpirun
        && !(program.may_spawn() || program.is_nccl_test() || program.0.iter().any(is_scripted))
        && !(sets_nccl || launcher.script.names("nccl* NCCL_*") || launcher.container.0["image"].str().contains("nccl"))
}
