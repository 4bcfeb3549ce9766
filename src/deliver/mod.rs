//! The last pass, which makes a job's objects safe for Argo CD or Flux to sync.
//!
//! No sync option both leaves an unchanged Pod alone and replaces a changed gang whole. So whatever
//! runs takes the job's revision into its name: an edit makes a new gang, and pruning removes the old one.

mod bare_pods;
pub mod committed;
mod contested;
mod duplicates;
pub mod hooks;
mod job_object;
mod marks;
mod naming;
pub mod output_dir;
mod references;
pub mod repo;
pub mod restart_on;
mod rules;
pub mod sightings;
pub mod uses;

pub use bare_pods::bare_pods;
pub use contested::is_autoscaled;
pub use job_object::{job_object, leaves_out, other_object, without_server_fields};
pub use rules::{
    Links, OLD_JOB_NOT_PRUNED, RENAMES_RUNNING_JOB, check_applied_as_written, check_bare_pods, check_committed,
    check_job_object, check_links, check_name, check_renamed, check_sighted, report_no_pruning,
};
