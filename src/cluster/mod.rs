//! What muster knows of a cluster: the snapshot, and the objects in the repo that will join it.

mod age;
mod capture;
mod file;
mod inventory;
mod keep;
mod model;
mod pod;
mod read;
mod resource;
mod shape;

pub use age::{check, short_duration};
pub use capture::{Connection, capture};
pub use file::SnapshotFile;
pub use inventory::{Inventory, Lookup};
pub use model::{ClusterNode, Snapshot, timestamp};
pub use pod::{ClusterPod, HostPort, Phase};
pub use resource::Resource;
use shape::Shape;
