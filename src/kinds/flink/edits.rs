//! What the operator and its webhook do when the `spec` of a cluster changes.

use super::spec::FlinkClusterSpec;
use crate::job::Update;
use crate::yaml::{Node, Path};

/// The operator takes a savepoint and replaces the whole cluster, for any change to what it runs.
pub fn effect(spec: &FlinkClusterSpec, path: &Path) -> Update {
    match path.keys()[..] {
        [_, "job", "savepointGeneration" | "cleanupPolicy" | "restartPolicy" | "cancelRequested", ..] => {
            Update::Applied
        }
        [_, "taskManager", "replicas"] if spec.job.is_none() => Update::Applied,
        _ => Update::Restarts,
    }
}

/// `old` and `new` are the two specs.
pub fn is_refused([old, new]: [&Node; 2], path: &Path) -> bool {
    let (old_job, new_job) = (&old["job"], &new["job"]);
    match path.keys()[..] {
        ["spec", "taskManager", "deploymentType"] => true,
        ["spec", "job", ..] if old_job.exists() != new_job.exists() => true,
        _ if !old_job.exists() => false,
        ["spec", "job", "savepointGeneration"] => !only_asks_for_savepoint(old, new),
        ["spec", ..] if old_job["savepointsDir"].is_empty() => true,
        ["spec", "job", "savepointsDir"] => new_job["savepointsDir"].is_empty(),
        // The operator knows of high availability only if there is a cluster id.
        ["spec", "flinkProperties", "high-availability"] => !old["flinkProperties"]["kubernetes.cluster-id"].is_empty(),
        _ => false,
    }
}

/// The generation may not fall, nor change together with any other field.
fn only_asks_for_savepoint(old: &Node, new: &Node) -> bool {
    let [(old_generation, old_rest), (new_generation, new_rest)] = [old, new].map(|spec| {
        let mut rest = spec.clone();
        (rest["job"].remove("savepointGeneration").and_then(|it| it.as_int()).unwrap_or(0), rest)
    });
    new_generation == old_generation || new_generation > old_generation && old_rest == new_rest
}
