//! `spec.runPolicy`, which every kind of training-operator has.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::Deserialize;

use super::pitfalls;
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::base::words;
use crate::job::{Cleanup, Dormant, Gang, Job, OperatorOnlyFeature, Priorities, Role};
use crate::k8s::resources::Resources;
use crate::k8s::schema::INVALID_VALUE;
use crate::kinds::respell;
use crate::yaml::{At, Node, Path, Untyped};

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
