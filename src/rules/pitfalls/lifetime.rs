//! What becomes of a role's Pods when they fail, and when the job ends.

use super::{JobFacts, PodFacts};
use crate::base::diagnostic::{Findings, rules};
use crate::base::words;
use crate::job::Cleanup;
use crate::k8s::pod::PodSpec;
use crate::yaml::{Node, edit};

rules! {
    /// Pods that never exit keep their GPUs after the job has ended.
    ///
    /// MPI workers, parameter servers and Pods with `restartPolicy: Always` run until something stops them, and
    /// `cleanPodPolicy` defaults to `None`. With `Running` the operator deletes them and keeps the logs of the rest.
    /// The cluster of a RayJob stays unless the job has `shutdownAfterJobFinishes`.
    pub(super) GPUS_OUTLIVE_JOB = "gpus-outlive-job", Pitfall, Warning;

    /// A Pod template sets a `restartPolicy` that the operator replaces.
    ///
    /// In the Kubeflow kinds the policy belongs to the role, beside `replicas`, and has a default that differs
    /// by kind. The one in the template never reaches a Pod.
    RESTART_POLICY_OVERWRITTEN = "restart-policy-overwritten", Pitfall, Warning;
}

pub fn check(job: &JobFacts, role: &PodFacts, findings: &mut Findings) {
    let effective = role.spec.restart_policy();
    let written = PodSpec::of(&role.written_template).restart_policy();
    if let Some(written) = written.non_empty().filter(|written| *written != effective) {
        let message = format!(
            "the operator replaces the template's `restartPolicy: {}`, so these Pods get `{}`",
            words::excerpt(written.str()),
            effective.str()
        );
        let help = "remove it; a role that may choose has its own `restartPolicy`, beside `replicas`";
        findings
            .report(&RESTART_POLICY_OVERWRITTEN, written, message, help)
            .related(effective, "the role's")
            .fix(edit::remove(written).guess("remove it"));
    }

    let never_exits = |role: &PodFacts| role.never_exits || role.spec.restart_policy().str() == "Always";
    // If the first role never exits, nothing ends the job in the first place.
    let job_ends = job
        .active_roles
        .first()
        .is_some_and(|first| first.spec.restart_policy().str() != "Always" || first.never_exits);
    if role.accelerators > 0
        && never_exits(role)
        && job_ends
        && let Cleanup::LeavesRunningPods { span, fix, setting } = job.facts().cleanup
    {
        let message =
            format!("the Pods of `{}` never exit, so they keep their GPUs after training has ended", role.name);
        let typed = |value: &str| value.parse::<bool>().map_or_else(|_| Node::from(value), Node::from);
        let change = setting.and_then(|(keys, value)| edit::set(job.root(), keys, typed(value)).guess(fix));
        findings.report(&GPUS_OUTLIVE_JOB, span, message, fix).related(role, "runs until it is stopped").fix(change);
    }
}
