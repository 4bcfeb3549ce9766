//! What is lost or unsafe in a sync.

mod apply_order;
mod as_written;
mod bare_pods;
mod cut_off;
mod job_object;
mod renamed;
mod sighted;
mod variables;

pub use self::as_written::check_applied_as_written;
pub use self::bare_pods::check_bare_pods;
pub use self::cut_off::{Links, check_links};
pub use self::job_object::{OLD_JOB_NOT_PRUNED, check_job_object, report_no_pruning};
pub use self::renamed::check_renamed;
pub use self::sighted::{RENAMES_RUNNING_JOB, check_committed, check_sighted};
use crate::base::diagnostic::{Findings, rules};
use crate::yaml::Node;

rules! {
    /// An object has only a `generateName`.
    ///
    /// `kubectl create` takes it, but apply does not, and so neither do Argo CD and Flux. Give it a `name`, and
    /// change `muster/run` to run a job again.
    UNNAMED_OBJECT = "unnamed-object", Delivery, Error;
}

/// Judges any object that is to be applied, job or not.
pub fn check_name(object: &Node, findings: &mut Findings) {
    let prefix = &object["metadata"]["generateName"];
    if object.name().is_empty() && prefix.exists() {
        findings.report(
            &UNNAMED_OBJECT,
            prefix,
            "apply refuses an object that has only a `generateName`",
            "give it a `name`",
        );
    }
}
