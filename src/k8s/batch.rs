//! What a kind and the shared rules both read of a `batch/v1` Job.

use crate::yaml::Node;

/// The label and the annotation in which each Pod of an Indexed Job has its index.
pub const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";

/// Whether the Job with this `spec` numbers its Pods.
pub fn is_indexed(spec: &Node) -> bool {
    spec["completionMode"].str() == "Indexed"
}
