//! What muster knows of a cluster: the snapshot, and the objects in the repo that will join it.

mod age;
mod file;
mod inventory;
mod keep;
mod model;
mod pod;
mod read;
mod resource;
mod shape;

pub use age::{check, short_duration};
pub use file::SnapshotFile;
pub use inventory::{Inventory, Lookup};
pub use model::{ClusterNode, Snapshot, timestamp};
pub use pod::{ClusterPod, HostPort, Phase};
pub use resource::Resource;
use shape::Shape;

use crate::diagnostic::Failure;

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
