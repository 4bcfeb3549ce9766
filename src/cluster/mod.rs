//! What muster knows of a cluster: the snapshot, and the objects in the repo that will join it.

mod inventory;
mod model;
mod read;
mod resource;

pub use inventory::{Inventory, Lookup};
pub use model::{ClusterNode, ClusterPod, HostPort, Phase, Snapshot};
pub use resource::Resource;

use crate::diagnostic::{Diagnostic, Failure};

/// How to reach a cluster.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<std::path::PathBuf>,
}

pub fn capture(_connection: &Connection) -> Result<Snapshot, Failure> {
    Err(Failure::new("this build cannot reach a cluster", "pass --snapshot FILE"))
}

/// What is wrong with the snapshot as a whole, such as its age.
pub fn check(_snapshot: &Snapshot, _settings: &crate::config::Settings) -> Vec<Diagnostic> {
    Vec::new()
}
