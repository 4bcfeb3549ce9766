//! The env as a rank sees it, which is not the env of its container if sshd or a shell stands between them.

use super::{JobFacts, PodFacts};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::job::command::launch::{Hosts, Launch, Remote, Tool};
use crate::job::command::{Command, Variables, Word};

rules! {
    /// A variable that is meant for the training processes never reaches them.
    ///
    /// sshd starts each MPI rank with a fresh environment, so a worker's own `env` is lost, and Open MPI forwards
    /// only the launcher's variables that `-x` names. In a script, a variable that is not exported stays in the shell.
    ENV_MISSES_RANKS = "env-misses-ranks", Pitfall, Warning;
}

/// The files through which a script can hand its environment on by itself.
const ENV_FILES: &str = "environment *nccl.conf .deepspeed_env *profile profile.d *bashrc";

/// Whether only a process that trains has a use for this variable.
fn is_for_ranks(name: &str) -> bool {
    let Some(mark) = name.bytes().position(|byte| byte == b'_') else { return name == "PYTHONPATH" };
    let rest = &name[mark + 1..];
    match &name[..mark] {
        "NCCL" | "RCCL" | "GLOO" | "NVSHMEM" | "FI" | "UCX" | "HOROVOD" | "MASTER" | "OMP" => true,
        "TORCH" | "PYTORCH" | "TF" | "XLA" | "JAX" | "TRANSFORMERS" | "HF" | "WANDB" | "MLFLOW" => true,
        "OFI" => rest.starts_with("NCCL_"),
        "CUDA" => rest.starts_with("DEVICE_") || rest.starts_with("LAUNCH_"),
        _ => false,
    }
}

/// Whether a variable may be meant for mpirun, its ssh or its shell.
fn is_for_launcher(name: &str) -> bool {
    const PARTS: [&str; 15] = [
        "MPI", "PMIX", "PRTE", "OPAL", "HYDRA", "HWLOC", "SSH", "PATH", "LD_", "HOME", "USER", "TMP", "VISIBLE",
        "NVIDIA_", "PYTHON",
    ];
    PARTS.iter().any(|part| name.contains(part)) || !name.contains('_') || name.contains(char::is_lowercase)
}

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    check_exported(role, findings);
    let (Some((launch, run)), true) = (role.launches.remote(), job.mpi_launcher() == Some(role)) else { return };
    let workers: Vec<_> = job.mpi_hosts().filter(|host| *host != role).collect();
    let saves_env = |role: &&PodFacts| {
        let lists_env = |it: &Command| {
            matches!((it.program(), it.arguments().next()), ("env" | "printenv", _) | ("export", Some("-p")))
        };
        role.script.commands.iter().any(lists_env) || role.script.names(ENV_FILES)
    };
    // If some ranks run on the launcher, any variable of its own makes them differ from the others.
    let is_host = job.is_mpi_host(role) && role.script.commands.len() == 1;
    let matters = |name: &str| is_for_ranks(name) || is_host && !is_for_launcher(name);
    let has_some = launch.variables.written_names().any(matters)
        || workers.iter().any(|worker| worker.script.env.written_names().any(is_for_ranks));
    let uses_ssh = || job.facts().ssh_secret.is_some() && run.parameter("*_agent").is_none();
    let is_remote = !workers.is_empty() && !matches!(run.hosts, Hosts::Nowhere);
    // A script on either side may set anything.
    let starts_plainly = || workers.iter().all(|worker| runs_only_sshd(worker)) && !launch.program().may_spawn();
    if has_some && is_remote && uses_ssh() && starts_plainly() && !workers.iter().chain([&role]).any(saves_env) {
        check_forwarded(role, (launch, run), &workers, matters, findings);
    }
}

fn runs_only_sshd(worker: &PodFacts) -> bool {
    let is_opaque = |command: &Command| command.words.iter().any(|word| word.text.ends_with(".sh"));
    worker.script.names("sshd")
        && !worker.script.commands.iter().any(is_opaque)
        && !worker.container.lifecycle().exists()
}

fn check_forwarded(
    role: &PodFacts,
    (launch, run): (&Launch, &Remote),
    workers: &[&PodFacts],
    matters: impl Fn(&str) -> bool,
    findings: &mut Findings,
) {
    let is_named = |name: &str| run.forwarded.is_some() && run.forwards(name);
    let is_given = |name: &str| {
        run.rank_env.iter().any(|word| word.name == name)
            || run.forwards(name) && !launch.variables.get(name).is_unset()
    };
    let how = |name: &str| match launch.tool {
        Tool::Deepspeed => "list each in `.deepspeed_env`".to_owned(),
        _ => format!("pass `-x {name}` to mpirun, and likewise for any other"),
    };
    let lost = lost_names(&launch.variables, matters, |name| is_given(name) || role.script.reads(name));
    if let Some(first) = lost.first() {
        let message = format!("{} does not forward {}, so no rank on a worker gets it", launch.tool, some_of(&lost));
        let at = launch.variables.get(first).word().span();
        findings.report(&ENV_MISSES_RANKS, at, message, how(first));
    }
    // A file that the launcher reads may give the ranks anything.
    if launch.doubt().is_some() {
        return;
    }
    for worker in workers {
        let own = &worker.script.env;
        let lost = lost_names(own, is_for_ranks, |name| {
            is_given(name) || is_named(name) || lost.contains(&name) || worker.script.reads(name)
        });
        let Some(first) = lost.first() else { continue };
        let message =
            format!("sshd starts each rank with a fresh environment, so no rank gets the worker's {}", some_of(&lost));
        let help = match run.forwards(first) {
            true => "set it on the launcher, which forwards it".into(),
            false => format!("set it on the launcher, and {}", how(first)),
        };
        findings.report(&ENV_MISSES_RANKS, own.get(first).word(), message, help);
    }
}

fn lost_names<'v>(
    variables: &'v Variables,
    matters: impl Fn(&str) -> bool,
    arrives: impl Fn(&str) -> bool,
) -> Vec<&'v str> {
    const MOST_WORTH_JUDGING: usize = 200;
    let mut names: Vec<_> = variables.written_names().filter(|name| matters(name)).take(MOST_WORTH_JUDGING).collect();
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(*name) && !arrives(name));
    names
}

/// `` `A`, `B` or 3 more ``.
fn some_of(names: &[&str]) -> String {
    const MOST_NAMED: usize = 3;
    let named = names.iter().take(MOST_NAMED).map(|name| format!("`{}`", words::excerpt(name)));
    let rest = names.len().checked_sub(MOST_NAMED).filter(|&more| more > 0).map(|more| format!("{more} more"));
    words::series(named.chain(rest), "or")
}

fn check_exported(role: &PodFacts, findings: &mut Findings) {
    let Some(work) = role.work().filter(|work| work.variables.unread().is_none()) else { return };
    let is_lost = |word: &&Word| {
        let is_for_programs = || is_for_ranks(&word.name) || word.name.starts_with("CUDA_VISIBLE");
        is_for_programs() && !role.script.reads(&word.name) && word.written.text().starts_with(word.name.as_str())
    };
    if let Some(lost) = work.variables.unexported().find(is_lost) {
        let message = format!("`{}` is not exported, so `{}` never sees it", lost.name, work.program());
        let start = lost.written.part(0..1);
        let fix = super::advice::replace(&start, &format!("export {}", start.text())).guess("export it");
        findings.report(&ENV_MISSES_RANKS, lost, message, "put `export` before it").fix(fix);
    }
}
