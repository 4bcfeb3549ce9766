//! Lifecycle policies: what the controller does on an event or an exit code.

use std::collections::BTreeMap;

use super::duration;
use super::spec::{Event, LifecyclePolicy, given};
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::Located;
use crate::base::words;
use crate::job::OperatorOnlyFeature;
use crate::yaml::At;

rules! {
    /// Volcano refuses a lifecycle policy.
    ///
    /// A policy has either events or a non-zero `exitCode`, and an action that is open to users. Within one list
    /// each event and each code appears once, and `*` stands alone.
    INVALID_POLICY = "invalid-policy", Invalid, Error;

    /// A Volcano lifecycle policy is accepted and never acts.
    ///
    /// The controller passes over `PodPending` unless the policy has a `timeout`. The webhook does not check the
    /// action of an `exitCode` policy, and the controller does nothing for one that it does not know.
    INEFFECTIVE_POLICY = "ineffective-policy", Pitfall, Warning;
}

const ANY_EVENT: &str = "*";
const TASK_COMPLETED: &str = "TaskCompleted";
const INTERNAL_EVENTS: [&str; 3] = ["OutOfSync", "CommandIssued", "PodRunning"];
const ENDING_ACTIONS: [&str; 3] = ["CompleteJob", "TerminateJob", "AbortJob"];
const ACTIONS: [&str; 8] = [
    "CompleteJob",
    "TerminateJob",
    "AbortJob",
    "RestartJob",
    "RestartTask",
    "RestartPod",
    "RestartPartition",
    "ResumeJob",
];

impl LifecyclePolicy {
    fn all_events(&self) -> impl Iterator<Item = &At<Event>> {
        self.events.iter().chain(&self.event)
    }

    fn event_named(&self, name: &str) -> Option<&At<Event>> {
        self.all_events().find(|event| event.0 == name)
    }

    fn action(&self) -> &str {
        self.action.as_ref().map_or("", |action| action)
    }
}

/// The `TaskCompleted` event that one of these policies waits for.
pub fn awaited_completion(policies: &[At<LifecyclePolicy>]) -> Option<&At<Event>> {
    policies.iter().find_map(|policy| policy.event_named(TASK_COMPLETED))
}

/// Whether one of these policies ends the job when a task completes.
pub fn end_on_completion(policies: &[At<LifecyclePolicy>]) -> bool {
    let hears =
        |policy: &LifecyclePolicy| policy.event_named(TASK_COMPLETED).or(policy.event_named(ANY_EVENT)).is_some();
    policies.iter().any(|policy| hears(policy) && ENDING_ACTIONS.contains(&policy.action()))
}

pub fn operator_only_features(policies: &At<Vec<At<LifecyclePolicy>>>) -> Option<OperatorOnlyFeature> {
    let loss = "nothing acts on these policies, so no event restarts or ends the job";
    let remedy = "remove them; rerun with `muster/run`, and remove the job from Git when it has finished";
    (!policies.is_empty()).then(|| OperatorOnlyFeature::new(policies, loss, remedy))
}

/// Checks the list of the job or of one task.
pub fn check(policies: &[At<LifecyclePolicy>], findings: &mut Findings) {
    let (mut events, mut codes) = (BTreeMap::new(), BTreeMap::new());
    for (at, policy) in policies.iter().enumerate() {
        check_one(policy, findings);
        for event in policy.all_events() {
            if let Some((_, first)) = events.insert(event.0.as_str(), (at, event)).filter(|(owner, _)| *owner != at) {
                let message = format!("the event `{}` has two policies", event.0);
                findings.report(&INVALID_POLICY, event, message, "keep one").related(first, "the other");
            }
        }
        if let Some((code, first)) = policy.exit_code.and_then(|code| Some((code, codes.insert(code.value, code)?))) {
            let message = format!("the exit code {} has two policies", code.value);
            findings.report(&INVALID_POLICY, code, message, "keep one").related(first, "the other");
        }
    }
    if let Some((_, any)) = events.get(ANY_EVENT)
        && events.len() > 1
    {
        findings.report(
            &INVALID_POLICY,
            any,
            "`*` cannot stand beside other events",
            "name each event, or keep only `*`",
        );
    }
}

fn check_one(policy: &At<LifecyclePolicy>, findings: &mut Findings) {
    duration::check(policy.timeout.as_ref(), findings);
    let has_events = policy.all_events().next().is_some();
    let fault = match policy.exit_code {
        Some(code) if has_events => {
            Some((code.span, "a policy cannot have both an event and an `exitCode`", "make two policies of it"))
        }
        Some(code) if code.value == 0 => {
            Some((code.span, "a policy cannot act on exit code 0", "use `event: TaskCompleted`"))
        }
        None if !has_events => {
            Some((policy.span, "this policy has nothing to act on", "add an `event` or an `exitCode`"))
        }
        _ => None,
    };
    if let Some((span, message, help)) = fault {
        findings.report(&INVALID_POLICY, span, message, help);
        return;
    }
    for event in policy.all_events().filter(|event| INTERNAL_EVENTS.contains(&event.0.as_str())) {
        let message = format!("the event `{}` is for Volcano's own use", event.0);
        findings.report(&INVALID_POLICY, event, message, "use an event such as `PodFailed` or `TaskCompleted`");
    }
    if !ACTIONS.contains(&policy.action()) {
        let fault = match given(&policy.action) {
            Some(action) => format!("a policy cannot take the action `{}`", words::excerpt(action)),
            None => "this policy has no `action`".into(),
        };
        let (rule, outcome) =
            if has_events { (&INVALID_POLICY, "") } else { (&INEFFECTIVE_POLICY, ", so nothing happens") };
        let help = words::suggest(policy.action(), ACTIONS);
        findings.report(rule, policy.action.span().or(policy.span), fault + outcome, help);
    }
    if let Some(pending) = policy.event_named("PodPending")
        && policy.timeout.is_none()
    {
        let message = "Volcano ignores `PodPending` in a policy with no `timeout`, so Pods may wait for ever";
        findings.report(&INEFFECTIVE_POLICY, pending, message, "say how long they may wait, as in `timeout: 10m`");
    }
}
