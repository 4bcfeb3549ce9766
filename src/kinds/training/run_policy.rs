//! `spec.runPolicy`, which every kind of training-operator has.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::Deserialize;

use super::pitfalls;
use crate::base::diagnostic::{Findings, rules};
use crate::base::source::{Located, Span};
use crate::base::words;
use crate::config::Backend;
use crate::job::{Cleanup, Dormant, Gang, Job, OperatorOnlyFeature, Priorities, Role};
use crate::k8s::resources::Resources;
use crate::k8s::schema::INVALID_VALUE;
use crate::kinds::respell;
use crate::yaml::{At, Node, Path, Untyped, edit};

rules! {
    /// A job has a `backoffLimit` that its `ExitCode` restarts never reach.
    ///
    /// `ExitCode` replaces a killed Pod with a new one, and the limit counts restarts inside a Pod. A job that
    /// keeps running out of memory is retried without end, unless it has `activeDeadlineSeconds`.
    UNBOUNDED_RETRIES = "unbounded-retries", Pitfall, Warning;
}

pub const OPERATOR: &str = "kubeflow.org/training-operator";
pub const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";
/// Stands in for `schedulingPolicy.queue` under mpi-operator only.
pub const QUEUE_ANNOTATION: &str = "scheduling.volcano.sh/queue-name";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunPolicy {
    pub clean_pod_policy: Option<At<String>>,
    pub ttl_seconds_after_finished: Option<At<i32>>,
    pub active_deadline_seconds: Option<At<i64>>,
    pub backoff_limit: Option<At<i32>>,
    pub scheduling_policy: Option<SchedulingPolicy>,
    #[schemars(extend("default" = false))]
    pub suspend: Option<At<bool>>,
    pub managed_by: Option<At<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulingPolicy {
    pub min_available: Option<At<i32>>,
    pub queue: Option<At<String>>,
    pub min_resources: Option<Untyped<BTreeMap<String, Quantity>>>,
    pub priority_class: Option<At<String>>,
    pub schedule_timeout_seconds: Option<At<i32>>,
}

impl RunPolicy {
    pub fn check_clean_pod_policy(&self, findings: &mut Findings) {
        pitfalls::check_choice(
            "cleanPodPolicy",
            self.clean_pod_policy.as_ref(),
            &["None", "Running", "All"],
            "deletes every Pod, with its logs, when the job ends",
            findings,
        );
    }

    pub fn check(&self, findings: &mut Findings) {
        self.check_clean_pod_policy(findings);
        if let Some(manager) =
            self.managed_by.as_ref().filter(|manager| ![OPERATOR, MULTIKUEUE].contains(&manager.as_str()))
        {
            let message = format!("`managedBy` cannot be `{}`", words::excerpt(manager));
            findings
                .report(&INVALID_VALUE, manager, message, words::suggest(manager, [OPERATOR, MULTIKUEUE]))
                .fix(respell(manager, [OPERATOR, MULTIKUEUE]));
        }
    }

    /// `exit_code_policy` is where a role asks for `ExitCode`.
    pub fn check_retry_limit(&self, exit_code_policy: Option<Span>, findings: &mut Findings) {
        if self.active_deadline_seconds.is_some() {
            return;
        }
        // A limit of 0 fails the job at the first failed Pod, before anything replaces it.
        if let Some((limit, policy)) = self.backoff_limit.filter(|limit| limit.value > 0).zip(exit_code_policy) {
            let message = "`backoffLimit` does not count the Pods that `ExitCode` replaces, so retries never end";
            let help = "add `runPolicy.activeDeadlineSeconds`, or use `restartPolicy: OnFailure`";
            findings
                .report(&UNBOUNDED_RETRIES, limit, message, help)
                .related(policy, "replaces killed Pods")
                .fix(edit::replace(&edit::scalar_at(policy), "OnFailure").guess("use `restartPolicy: OnFailure`"));
        }
    }

    pub fn check_queue_annotation(&self, job: &Job, findings: &mut Findings) {
        let queue = &job.root().annotations()[QUEUE_ANNOTATION];
        let has_field = self.scheduling_policy.as_ref().is_some_and(|policy| policy.queue.is_some());
        if job.group_backend() == Backend::Volcano && !has_field && !matches!(queue.str(), "" | "default") {
            let message = "the operator ignores this annotation, so the job runs in the queue `default`";
            let help = format!("set `spec.runPolicy.schedulingPolicy.queue: {}`", words::excerpt(queue.str()));
            findings.report(&pitfalls::IGNORED_FIELD, queue, message, help).fix(
                edit::set(job.root(), &["spec", "runPolicy", "schedulingPolicy", "queue"], queue.str())
                    .safe("name the queue under `schedulingPolicy`"),
            );
        }
    }

    /// A job in a Kueue queue is written as suspended, and Kueue starts it.
    pub fn dormant(&self, job: &Job) -> Option<Dormant> {
        let (span, reason) = match (&self.managed_by, &self.suspend) {
            (Some(manager), _) if manager.value == MULTIKUEUE => (manager.span, format!("is managed by {MULTIKUEUE}")),
            (_, Some(suspend)) if suspend.value && !job.kueue_queue().exists() => (suspend.span, "is suspended".into()),
            _ => return None,
        };
        Some(Dormant { span, reason, keeps_gang: false })
    }

    pub fn operator_only_features(&self) -> impl Iterator<Item = OperatorOnlyFeature> {
        let retries = self.backoff_limit.map(OperatorOnlyFeature::retry_limit);
        let deadline = self.active_deadline_seconds.map(OperatorOnlyFeature::deadline);
        [retries, deadline, self.ttl_seconds_after_finished.map(OperatorOnlyFeature::time_to_live)]
            .into_iter()
            .flatten()
    }

    pub fn cleanup(&self) -> Cleanup {
        match &self.clean_pod_policy {
            Some(policy) if policy.value != "None" => Cleanup::StopsRunningPods,
            policy => Cleanup::LeavesRunningPods {
                span: policy.span(),
                fix: "set `spec.runPolicy.cleanPodPolicy: Running`",
                setting: Some((&["spec", "runPolicy", "cleanPodPolicy"], "Running")),
            },
        }
    }

    pub fn refuses_edit(path: &Path) -> bool {
        [Path::of(&["spec", "runPolicy", "managedBy"]), Path::of(&["spec", "runPolicy", "schedulingPolicy", "queue"])]
            .contains(path)
    }

    pub fn gang(&self, job: &Job, priorities: Priorities) -> Gang {
        let unset = SchedulingPolicy::default();
        let policy = self.scheduling_policy.as_ref().unwrap_or(&unset);
        let min_member = policy.min_available.map_or(job.pod_count().into(), |written| written.value.into());
        let written_resources = policy.min_resources.as_deref().map(Resources::read);
        Gang {
            name: job.name.clone(),
            annotations: job.root().annotations().clone(),
            min_member,
            min_member_span: policy.min_available.span(),
            min_resources: written_resources.or_else(|| Some(min_resources(job, min_member, priorities))),
            queue: policy.queue.as_ref().into(),
            priority_class: policy.priority_class.as_ref().into(),
            timeout_seconds: policy.schedule_timeout_seconds.as_ref().into(),
            ..Gang::default()
        }
    }
}

/// The first `min_member` Pods by priority. The operator breaks ties at random; muster keeps role order.
fn min_resources(job: &Job, min_member: i64, priorities: Priorities) -> Resources {
    let mut roles: Vec<&Role> = job.roles.iter().collect();
    roles.sort_by_key(|role| {
        std::cmp::Reverse(priorities(role.template["spec"]["priorityClassName"].str()).unwrap_or(0))
    });
    let mut left = u32::try_from(min_member).unwrap_or(0);
    let mut total = Resources::default();
    for role in roles {
        let taken = role.replicas.min(left);
        left -= taken;
        for container in role.template["spec"]["containers"].items() {
            total.add_times(&Resources::read(requests_else_limits(container)), taken);
        }
    }
    total
}

/// Limits count only for a container that has no requests at all.
fn requests_else_limits(container: &Node) -> &Node {
    container["resources"].get("requests").unwrap_or(&container["resources"]["limits"])
}
