//! The pitfalls that both a kind and the shared rules report.

use crate::base::diagnostic::{Diagnostic, Findings, rules};
use crate::base::source::Located;
use crate::base::words;

rules! {
    /// A launcher such as torchrun starts more or fewer processes than its container has GPUs.
    ///
    /// Each process takes the GPU of its local rank. With fewer, the other GPUs stay idle; with more, the extra
    /// processes fail on a GPU that is not there. torchrun's value `auto` always fits. accelerate's
    /// `--num_processes` counts the processes of all machines together. Ray's `num-gpus` must match too.
    pub PROCESSES_DIFFER_FROM_GPUS = "processes-differ-from-gpus", Pitfall, Warning;

    /// A launcher reserves GPUs, and no rank runs on it.
    ///
    /// It only starts processes elsewhere, so its GPUs stay idle for the whole run. Remove them, or make the
    /// launcher one of the hosts (`runLauncherAsWorker` in an MPIJob). The submitter of a RayJob needs no GPU either.
    pub LAUNCHER_HOLDS_GPUS = "launcher-holds-gpus", Pitfall, Warning;

    /// A launcher cannot read its own command line, and stops at start.
    ///
    /// torchrun, accelerate, deepspeed, horovodrun and mpirun take the first word that is no flag for the program to
    /// start. So a flag that has lost its dashes or its value, or that is misspelt, leaves them nothing to run.
    /// KubeRay hands `rayStartParams` to a shell, so `ray start` cannot read JSON that has no single quotes around it.
    pub BAD_LAUNCHER_ARGUMENT = "bad-launcher-argument", Pitfall, Error;

    /// A private key is mounted so that others can read it, and ssh refuses such a key.
    ///
    /// A Secret's files have mode 0644 by default, and `fsGroup` makes every mounted file readable by the group. ssh
    /// minds only when it runs as root, who owns the file. mpi-operator restricts its key only when `sshAuthMountPath`
    /// is exactly `/root/.ssh`, and Trainer always mounts its own readable by the group.
    pub SSH_KEY_TOO_OPEN = "ssh-key-too-open", Pitfall, Warning;
}

/// Ray takes `num-gpus` on trust. A count of 0 keeps tasks off a node, and is meant.
pub fn report_announced_gpus(
    at: impl Located,
    told: u64,
    held: u64,
    findings: &mut Findings,
) -> Option<&mut Diagnostic> {
    if told == 0 || held == 0 || told == held {
        return None;
    }
    let outcome = if told > held { "it places tasks on GPUs that are not there" } else { "it never uses the rest" };
    let message = format!("Ray is told of {} and the container has {held}, so {outcome}", words::count(told, "GPU"));
    Some(findings.report(&PROCESSES_DIFFER_FROM_GPUS, at, message, format!("set it to {held}")))
}
