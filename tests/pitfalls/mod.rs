//! The pitfalls that every kind shares: each spelling of a mistake, and the look-alikes that must stay quiet.

mod env;
mod fixes;
mod gang;
mod launchers;
mod mpirun;
mod names;
mod pods;
mod ray;
mod scripts;
mod servers;
mod torchrun;
mod worlds;

use crate::training::builder::{MPI, PYTORCH, Role, role, with_metadata};

const QUIET: &str = "";
const ANY_MEMORY: &str = "--allow no-shared-memory";

/// A master and two workers with four GPUs each, which `fill` completes alike.
fn pytorch(fill: impl Fn(Role) -> Role) -> String {
    PYTORCH.job("", &[role("Master", 1), role("Worker", 2)].map(|role| fill(role.gpus(4))))
}

/// Two workers with four GPUs and four slots each.
fn mpi(launcher: impl Fn(Role) -> Role, worker: impl Fn(Role) -> Role) -> String {
    let roles = [launcher(role("Launcher", 1)), worker(role("Worker", 2).gpus(4))];
    MPI.job("slotsPerWorker: 4, runPolicy: {cleanPodPolicy: Running}", &roles)
}

impl Role {
    /// Runs `line` with no shell. Its words are parted by spaces.
    fn runs(self, line: &str) -> Self {
        self.container(&format!("command: {:?}", Vec::from_iter(line.split(' '))))
    }

    fn script(self, script: &str) -> Self {
        self.container(&format!("command: [bash, -c, {script:?}]"))
    }

    fn env(self, name: &str, value: &str) -> Self {
        self.container(&format!("env: [{{name: {name}, value: {value:?}}}]"))
    }
}

/// `job`, with two to four workers as the cluster allows.
fn sized(job: &str) -> String {
    with_metadata(job, "annotations: {muster/min-replicas: '2', muster/max-replicas: '4'}")
}
