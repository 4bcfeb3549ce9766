//! What muster knows of a cluster: the snapshot, and the objects in the repo that will join it.

pub mod admission;
mod age;
mod capture;
mod captured;
pub mod dra;
mod fields;
mod file;
mod inventory;
pub mod kai;
pub mod kueue;
mod kueue_workload;
mod lent;
mod model;
mod pod;
pub mod policy;
mod priority;
pub mod quota;
mod read;
mod resource;
pub mod scope;
pub mod selector;
pub mod services;
pub mod sidecars;
pub mod status;
pub mod volcano;

pub use crate::k8s::resource::{Lookup, Resource};
pub use age::{check, short_duration};
pub use capture::{ApiServer, Connection, DryRunAnswer, capture};
use captured::Captured;
pub use file::SnapshotFile;
pub use inventory::Inventory;
pub use kueue_workload::{KueueWorkload, QueuePosition};
pub use lent::LentObjects;
pub use model::{ClusterNode, Snapshot};
pub use pod::{ClusterPod, HostPort, Phase};
