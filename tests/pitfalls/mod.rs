//! The pitfalls that every kind shares: each spelling of a mistake, and the look-alikes that must stay quiet.

mod gang;
mod mpirun;
mod pods;
mod torchrun;

use crate::training::builder::{Role, with_metadata};

const QUIET: &str = "";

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
