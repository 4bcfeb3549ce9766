//! The validators that muster is timed beside.

use std::path::{Path, PathBuf};

use crate::measure::{self, Task};

/// Each is timed with this many workers, and its fastest time counts.
pub const WORKERS: [u32; 3] = [2, 4, 8];

pub struct Peer {
    pub program: &'static str,
    /// These end with the flag for the number of workers.
    flags: &'static str,
    schema_flag: &'static str,
    schema_file: &'static str,
}

static PEERS: [Peer; 2] = [
    Peer {
        program: "kubeconform",
        flags: "-strict -n",
        schema_flag: "-schema-location",
        schema_file: "{{.Group}}/{{.ResourceKind}}_{{.ResourceAPIVersion}}.json",
    },
    Peer {
        program: "flux-schema",
        flags: "validate --concurrent",
        schema_flag: "--schema-location",
        schema_file: "{{.Group}}/{{.Kind}}_{{.Version}}.json",
    },
];

/// Those that can run here. It prints a row for each of the others.
pub fn installed() -> Vec<&'static Peer> {
    let can_run = |peer: &&Peer| schemas().is_some() && measure::is_on_path(peer.program);
    let (installed, missing): (Vec<_>, Vec<_>) = PEERS.iter().partition(can_run);
    for Peer { program, .. } in missing {
        println!("| {program} | | | not run: it must be on PATH, with its schemas in MUSTER_PEER_SCHEMAS |");
    }
    installed
}

fn schemas() -> Option<PathBuf> {
    std::env::var_os("MUSTER_PEER_SCHEMAS").map(PathBuf::from)
}

impl Peer {
    pub fn command_line(&self, workers: u32) -> String {
        format!("{} {} {workers}", self.program, self.flags)
    }

    pub fn task(&self, repo: &Path, workers: u32) -> Task {
        let mut task = Task::new(repo, self.program, &format!("{} {workers} {}", self.flags, self.schema_flag));
        task.arguments.extend([schemas().unwrap().join(self.schema_file).into(), ".".into()]);
        task
    }
}
