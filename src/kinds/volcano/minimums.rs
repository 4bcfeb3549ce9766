//! `minAvailable` of the job and of each task, and whatever else must agree with the replica counts.

use super::VolcanoController;
use super::spec::Task;
use crate::base::diagnostic::{Findings, Fix, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::job::{Job, Role};
use crate::kinds::OPERATOR_STALLS;
use crate::yaml::edit;

rules! {
    /// A Volcano Job or one of its tasks has a `minAvailable` above its replicas.
    ///
    /// The webhook refuses the job. Leave `minAvailable` out to have it follow the counts, which matters most for
    /// a job that is sized from the cluster.
    MIN_AVAILABLE_ABOVE_REPLICAS = "min-available-above-replicas", Invalid, Error;

    /// A Volcano task's counts disagree with its `partitionPolicy`.
    ///
    /// The webhook wants `replicas` to be `totalPartitions` times `partitionSize`, and `minAvailable`, if both are
    /// set, to be `minPartitions` times `partitionSize`.
    PARTITION_MISMATCH = "partition-mismatch", Invalid, Error;

    /// A Volcano Job's `minAvailable` is below the sum of its tasks', which turns theirs off.
    ///
    /// The scheduler then starts the job with any Pods that reach the job's minimum, even if a task has none. Leave
    /// the job's `minAvailable` out, and it becomes the sum.
    TASK_MINIMUMS_IGNORED = "task-minimums-ignored", Pitfall, Warning;

    /// A Volcano task has no `replicas`, so it gets no Pod.
    ///
    /// Other kinds take a missing count as 1, and Volcano takes it as 0. Write the count, even if it is 0.
    TASK_WITHOUT_REPLICAS = "task-without-replicas", Pitfall, Warning;

    /// A Volcano Job's `minSuccess` is above its number of Pods.
    ///
    /// The job is marked as failed even when every Pod succeeds. Lower `minSuccess`, or leave it out.
    UNREACHABLE_MIN_SUCCESS = "unreachable-min-success", Pitfall, Warning;
}

pub fn of_task(task: &Task, role: &Role) -> i64 {
    let written = task.min_available.map(|minimum| minimum.value.into());
    written.or_else(|| task.partition_policy.as_ref()?.min_pods()).unwrap_or(role.replicas.into())
}

pub fn sum_of_tasks(volcano: &VolcanoController, job: &Job) -> i64 {
    volcano.tasks(&job.roles).fold(0, |sum, (task, role)| sum.saturating_add(of_task(task, role)))
}

/// The webhook takes 0 as unset.
pub fn of_job(volcano: &VolcanoController, job: &Job) -> i64 {
    let written = volcano.spec.min_available.filter(|minimum| minimum.value != 0);
    written.map_or_else(|| sum_of_tasks(volcano, job), |minimum| minimum.value.into())
}

pub fn check(volcano: &VolcanoController, job: &Job, findings: &mut Findings) {
    let pods = i64::from(job.pod_count());
    if pods == 0 {
        let at = job.roles.first().map(|role| job.count_span(role));
        findings.report(&OPERATOR_STALLS, at, "no task has a replica, so nothing runs", "set `replicas` on each task");
        return;
    }
    for (task, role) in volcano.tasks(&job.roles) {
        check_task(job, task, role, findings);
    }
    if let Some(minimum) = volcano.spec.min_available.filter(|minimum| i64::from(minimum.value) > pods) {
        let message = format!("`minAvailable` is {}, and the job has {}", minimum.value, words::count(pods, "Pod"));
        findings
            .report(&MIN_AVAILABLE_ABOVE_REPLICAS, minimum, message, "leave it out to have it follow the counts")
            .fix(leave_out(minimum));
    }
}

fn check_task(job: &Job, task: &Task, role: &Role, findings: &mut Findings) {
    let replicas = i64::from(role.replicas);
    if let Some(minimum) = task.min_available.filter(|minimum| i64::from(minimum.value) > replicas) {
        let message =
            format!("`minAvailable` is {}, and the task has {}", minimum.value, words::count(replicas, "replica"));
        findings
            .report(&MIN_AVAILABLE_ABOVE_REPLICAS, minimum, message, "leave it out to have it follow the count")
            .related(job.count_span(role), "the count")
            .fix(leave_out(minimum));
    }
    let Some(policy) = &task.partition_policy else { return };
    let (total, size, least) = (policy.total_partitions, policy.partition_size, policy.min_partitions);
    let held = i64::from(total) * i64::from(size);
    let (at, message, help) = match task.min_available.zip(policy.min_pods()) {
        _ if held != replicas => (
            job.count_span(role),
            format!("the task has {}, and its partitions hold {total} x {size}", words::count(replicas, "replica")),
            format!("use a fixed `replicas: {held}`, or change the partitions"),
        ),
        Some((written, wanted)) if i64::from(written.value) != wanted => (
            written.span,
            format!("`minAvailable` is {}, and `minPartitions` asks for {least} x {size}", written.value),
            "leave `minAvailable` out to have it follow the partitions".into(),
        ),
        None if least > total => {
            (policy.span, format!("`minPartitions` is {least}, of only {total}"), format!("use at most {total}"))
        }
        _ => return,
    };
    findings.report(&PARTITION_MISMATCH, at, message, help).related(policy, "the partitions");
}

pub fn check_pitfalls(volcano: &VolcanoController, job: &Job, findings: &mut Findings) {
    for (at, (_, role)) in
        volcano.tasks(&job.roles).enumerate().filter(|(_, (task, role))| task.replicas.is_none() && role.replicas == 0)
    {
        let message = format!("the task `{}` has no `replicas`, so it gets no Pod", role.name);
        findings
            .report(&TASK_WITHOUT_REPLICAS, role, message, "add `replicas: 1`")
            .fix(edit::set(&job.root()["spec"]["tasks"][at], &["replicas"], 1).guess("add `replicas: 1`"));
    }
    let pods = i64::from(job.pod_count());
    if let Some(minimum) = volcano.spec.min_success.filter(|minimum| i64::from(minimum.value) > pods) {
        let pods = words::count(pods, "Pod");
        let message = format!("`minSuccess` is {} and the job has {pods}, so it can only fail", minimum.value);
        findings
            .report(&UNREACHABLE_MIN_SUCCESS, minimum, message, "lower it, or leave it out")
            .fix(leave_out(minimum));
    }
    check_ignored_minimums(volcano, job, findings);
}

fn check_ignored_minimums(volcano: &VolcanoController, job: &Job, findings: &mut Findings) {
    let (minimum, sum) = (of_job(volcano, job), sum_of_tasks(volcano, job));
    let tasks = &volcano.spec.tasks;
    // A low minimum is how a job with `dependsOn` gets its first Pods placed.
    if minimum >= sum || tasks.iter().any(|task| task.depends_on.is_some()) {
        return;
    }
    if let Some(ignored) = tasks.iter().find_map(|task| task.min_available.filter(|own| own.value > 0)) {
        let message = format!(
            "the job's `minAvailable` of {minimum} is below its tasks' sum of {sum}, so the scheduler ignores theirs \
             and may start the job with a task short of Pods"
        );
        let help = format!("raise it to {sum}, or leave it out");
        findings
            .report(&TASK_MINIMUMS_IGNORED, volcano.spec.min_available, message, help)
            .related(ignored, "ignored")
            .fix(leave_out(volcano.spec.min_available));
    }
}

fn leave_out(minimum: impl Located) -> Option<Fix> {
    edit::remove(&edit::scalar_at(minimum)).guess("leave it out")
}
