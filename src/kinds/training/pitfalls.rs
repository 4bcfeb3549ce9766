//! What training-operator accepts, and then handles in a way that the author did not mean.

use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::job::{Duty, Job, Role};
use crate::kinds::respell;
use crate::yaml::At;
use crate::yaml::edit;

rules! {
    /// A role has zero replicas, and its operator never settles.
    ///
    /// training-operator creates Pod 0 of the role, finds it out of range, deletes it and starts over, for as
    /// long as the job runs. To run without a role, leave it out.
    ZERO_REPLICAS = "zero-replicas", Pitfall, Warning;

    /// No Pod of a training job can complete it.
    ///
    /// A job succeeds when its master, chief or launcher does, or else its workers. That never happens if the
    /// role has `restartPolicy: Always` or is missing, so the job keeps its GPUs until someone deletes it. A JobSet
    /// or a TrainJob succeeds when all of its Jobs do, sshd nodes included, unless its `successPolicy` names fewer.
    pub(in crate::kinds) JOB_NEVER_FINISHES = "job-never-finishes", Pitfall, Warning;

    /// A training job sets something that its operator does not read.
    ///
    /// The schema has room for it, so nothing complains, and the job runs as if it were not there. The
    /// message says what to write in its place.
    pub(in crate::kinds) IGNORED_FIELD = "ignored-field", Pitfall, Warning;

    /// A field of a training job has a value that nothing validates and nothing understands.
    ///
    /// `cleanPodPolicy`, `successPolicy`, `launcherCreationPolicy` and `nprocPerNode` are case-sensitive, and the
    /// CRD takes any text. With `cleanPodPolicy: none`, for one, the operator deletes every Pod and its logs.
    pub(super) UNRECOGNIZED_VALUE = "unrecognized-value", Pitfall, Warning;
}

pub fn check_empty_roles(job: &Job, findings: &mut Findings) {
    // A negative count is read as 0, and has its own error.
    let is_zero = |role: &&Role| {
        role.replicas == 0 && role.replicas_path.as_ref().is_some_and(|path| job.root().at(&path.0).as_int() == Some(0))
    };
    for role in job.roles.iter().filter(is_zero) {
        let message =
            format!("with zero replicas of `{}`, the operator creates and deletes its Pod 0 without end", role.name);
        let written =
            role.replicas_path.as_ref().and_then(|path| path.0.split_last()).map(|(_, way)| job.root().at(way));
        findings.report(&ZERO_REPLICAS, job.count_span(role), message, "use at least 1, or leave the role out").fix(
            if job.pod_count() > 0 {
                written.and_then(|role| edit::remove(role).guess("remove the role"))
            } else {
                None
            },
        );
    }
}

pub fn check_finishes(roles: &[Role], findings: &mut Findings) {
    let of_duty = |duty| roles.iter().find(|role| role.duty == duty);
    if let Some(decider) = [Duty::Launcher, Duty::Leader, Duty::Worker].into_iter().find_map(of_duty) {
        let policy = &decider.template["spec"]["restartPolicy"];
        if policy.str() == "Always" {
            let message = format!(
                "`restartPolicy: Always` reruns `{}` each time it succeeds, so the job never finishes",
                decider.name
            );
            findings
                .report(&JOB_NEVER_FINISHES, policy, message, "use `OnFailure`")
                .fix(edit::replace(&edit::scalar_at(policy), "OnFailure").guess("use `OnFailure`"));
        }
    } else if let Some(server) = of_duty(Duty::Server)
        && of_duty(Duty::Other).is_none()
    {
        let message = "the job has only parameter servers, so nothing trains and it never finishes";
        findings.report(&JOB_NEVER_FINISHES, server, message, "add a `Worker` role");
    }
}

/// `outcome` follows "so it", and says what the operator does with a value outside `known`.
pub fn check_choice(field: &str, written: Option<&At<String>>, known: &[&str], outcome: &str, findings: &mut Findings) {
    if let Some(value) = written.filter(|value| !value.is_empty() && !known.contains(&value.as_str())) {
        let message = format!("the operator does not know `{field}: {}`, so it {outcome}", words::excerpt(value));
        findings
            .report(&UNRECOGNIZED_VALUE, value.span(), message, words::suggest(value, known.iter().copied()))
            .fix(respell(value, known.iter().copied()));
    }
}
