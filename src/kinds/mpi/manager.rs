//! `runPolicy.managedBy` and `suspend`. Neither MPI operator has a webhook, so any manager is stored.

use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::{Dormant, Job};
use crate::kinds::respell;
use crate::kinds::training::{MULTIKUEUE, RunPolicy};
use crate::yaml::At;

rules! {
    /// An MPIJob is `managedBy` a controller that is neither its operator nor MultiKueue.
    ///
    /// The operator passes over such a job without an event or a status, so a slip in the name leaves it
    /// waiting for ever. If a controller of your own runs the job, allow this rule.
    UNKNOWN_MANAGER = "unknown-manager", Pitfall, Error;
}

/// The name by which an operator knows itself in `managedBy`.
#[derive(Clone, Copy)]
pub struct ManagerName(pub &'static str);

impl ManagerName {
    /// The controller that has the job, if it is not this one.
    pub fn other(self, policy: &RunPolicy) -> Option<&At<String>> {
        policy.managed_by.as_ref().filter(|manager| manager.value != self.0)
    }

    pub fn check(self, policy: &RunPolicy, findings: &mut Findings) {
        if let Some(manager) = self.other(policy).filter(|manager| manager.value != MULTIKUEUE) {
            let message = format!("the operator leaves the job to `{}`, so it never starts", words::excerpt(manager));
            findings
                .report(&UNKNOWN_MANAGER, manager, message, words::suggest(manager, [self.0, MULTIKUEUE]))
                .fix(respell(manager, [self.0, MULTIKUEUE]));
        }
    }

    pub fn dormant(self, policy: &RunPolicy, job: &Job) -> Option<Dormant> {
        let Some(manager) = self.other(policy) else { return policy.dormant(job) };
        let reason = format!("is managed by {}", words::excerpt(manager));
        Some(Dormant { span: manager.span, reason, keeps_gang: false })
    }
}
