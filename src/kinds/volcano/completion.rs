//! How a job comes to an end, and restart policies that keep it from doing so.

use super::spec::VolcanoJobSpec;
use super::{VolcanoController, policies};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::job::{Cleanup, Job, OperatorOnlyFeature, Role};
use crate::yaml::edit;

rules! {
    /// A Volcano policy waits for `TaskCompleted` from Pods that restart for ever.
    ///
    /// A Pod's `restartPolicy` is `Always` unless it says otherwise, and Volcano sets none. The task runs again each
    /// time it succeeds, so the event never comes and the job keeps its GPUs. Use `OnFailure` or `Never`.
    TASK_NEVER_COMPLETES = "task-never-completes", Pitfall, Error;

    /// A Volcano task has no `restartPolicy`, so it runs again each time it finishes.
    ///
    /// Volcano sets none, and a Pod's default is `Always`: the job never completes or frees its nodes. Use
    /// `OnFailure` or `Never`, or write `Always` for a server.
    RESTART_POLICY_UNSET = "restart-policy-unset", Pitfall, Warning;
}

/// Without a policy or `minSuccess`, a job ends only when every Pod has.
pub fn cleanup(spec: &VolcanoJobSpec) -> Cleanup {
    let mut lists = spec.tasks.iter().map(|task| &task.policies).chain([&spec.policies]);
    if spec.min_success.is_some() || lists.any(|list| policies::end_on_completion(list)) {
        return Cleanup::StopsRunningPods;
    }
    let fix = "add `policies: [{event: TaskCompleted, action: CompleteJob}]` to the task that ends the job";
    Cleanup::LeavesRunningPods { span: Span::NONE, fix, setting: None }
}

pub fn operator_only_features(min_success: impl Located) -> OperatorOnlyFeature {
    let loss = "nothing stops the other Pods once this many have succeeded";
    OperatorOnlyFeature::new(min_success, loss, "remove the job from Git when it has finished")
}

pub fn check(volcano: &VolcanoController, job: &Job, findings: &mut Findings) {
    let spec = &volcano.spec;
    let tasks = volcano.tasks(&job.roles).filter(|(_, role)| role.replicas > 0);
    let mut finite = tasks.clone().filter(|(_, role)| !restarts_always(role) && !role.never_exits);
    let any_completes = finite.clone().next().is_some();
    let job_ends_early = spec.min_success.is_some() || policies::end_on_completion(&spec.policies);
    let another_ends_it = finite.any(|(task, _)| job_ends_early || policies::end_on_completion(&task.policies));
    let any_awaited = tasks.clone().any(|(task, _)| policies::awaited_completion(&task.policies).is_some());
    let awaited_by_job = if any_completes { None } else { policies::awaited_completion(&spec.policies) };

    for (task, role) in tasks.filter(|(_, role)| restarts_always(role) && !volcano.plugins.serves(role)) {
        let written = &role.template["spec"]["restartPolicy"];
        let name = words::excerpt(&role.name);
        let help = "set `restartPolicy: OnFailure` or `Never` in its `template.spec`";
        let fix = || {
            edit::set(&task.template, &["spec", "restartPolicy"], "OnFailure").guess("set `restartPolicy: OnFailure`")
        };
        if let Some(event) = policies::awaited_completion(&task.policies).or(awaited_by_job) {
            let cause = if written.is_empty() { "has no `restartPolicy`" } else { "has `restartPolicy: Always`" };
            let message = format!("the task `{name}` {cause}, so it runs again when it succeeds and never completes");
            findings
                .report(&TASK_NEVER_COMPLETES, written.span().or(role.span), message, help)
                .related(event, "this event never comes")
                .fix(fix());
        } else if written.is_empty() && !another_ends_it && !any_awaited {
            let message = format!(
                "the task `{name}` has no `restartPolicy`, so it runs again each time it ends and the job never does"
            );
            findings
                .report(&RESTART_POLICY_UNSET, role, message, format!("{help}, or `Always` for a server"))
                .fix(fix());
        }
    }
}

/// A container's own `restartPolicy` overrides the Pod's.
fn restarts_always(role: &Role) -> bool {
    let spec = &role.template["spec"];
    let mut policies = spec["containers"].items().iter().map(|own| own["restartPolicy"].or(&spec["restartPolicy"]));
    policies.any(|policy| matches!(policy.str(), "" | "Always"))
}
