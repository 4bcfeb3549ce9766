//! mpi-operator's PodGroup, whose arithmetic differs from training-operator's.

use super::MpiOperator;
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::base::words;
use crate::config::Backend;
use crate::job::{Gang, Job, Membership, Priorities};
use crate::k8s::resources::Resources;
use crate::kinds::OPERATOR_STALLS;
use crate::kinds::mpi::roles::{self, WORKER};
use crate::kinds::training::QUEUE_ANNOTATION;
use crate::yaml::Node;

/// A role's part in the group's `minResources`.
struct RoleDemand<'a> {
    is_worker: bool,
    replicas: u32,
    priority: i64,
    pod: &'a Node,
}

pub fn has_pod_group(job: &Job) -> bool {
    matches!(job.group_backend(), Backend::Volcano | Backend::SchedulerPlugins)
}

fn scheduling_policy(job: &Job) -> &Node {
    &job.root()["spec"]["runPolicy"]["schedulingPolicy"]
}

pub fn min_member(job: &Job) -> i64 {
    scheduling_policy(job)["minAvailable"].as_int().unwrap_or(job.pod_count().into())
}

impl MpiOperator {
    pub(super) fn pod_group(&self, job: &Job, priorities: Priorities) -> Gang {
        let policy = scheduling_policy(job);
        let classes = job.roles.iter().map(|role| &role.template["spec"]["priorityClassName"]);
        let written_resources = policy.get("minResources").map(Resources::read);
        Gang {
            name: job.name.clone(),
            min_member: min_member(job),
            min_member_span: policy["minAvailable"].span(),
            min_resources: written_resources.or_else(|| self.min_resources(job, priorities)),
            queue: policy["queue"].or(&job.root().annotations()[QUEUE_ANNOTATION]).clone(),
            priority_class: classes.fold(&policy["priorityClass"], Node::or).clone(),
            timeout_seconds: policy["scheduleTimeoutSeconds"].or(&0.into()).clone(),
            membership: Membership::ReplacesScheduler,
            ..Gang::default()
        }
    }

    /// If `minAvailable` is below the number of Pods, the operator counts `minAvailable - 1` Pods of the role with the lower
    /// priority, even if that is the launcher. On a tie it takes the workers.
    fn min_resources(&self, job: &Job, priorities: Priorities) -> Option<Resources> {
        let min_member = u32::try_from(min_member(job)).ok().filter(|&minimum| minimum > 0)?;
        let run = job.roles.iter().map(|role| (role.name == WORKER, role.replicas, &role.template["spec"]));
        let ignored = roles::unknown(&self.specs).filter_map(|(_, spec)| {
            Some((false, u32::try_from(spec.replicas?.value).ok()?, &spec.template.as_ref()?["spec"]))
        });
        let mut shares: Vec<_> = (run.chain(ignored))
            .map(|(is_worker, replicas, pod)| RoleDemand {
                is_worker,
                replicas,
                priority: priorities(pod["priorityClassName"].str()).unwrap_or(0),
                pod,
            })
            .collect();
        shares.sort_by_key(|share| std::cmp::Reverse(share.priority));
        if let [first, second, ..] = &shares[..]
            && first.replicas.saturating_add(second.replicas) > min_member
        {
            let tie = first.priority == second.priority;
            let cut = if tie { shares.iter().position(|share| share.is_worker)? } else { 1 };
            shares[cut].replicas = min_member - 1;
        }
        let mut total = Resources::default();
        for RoleDemand { replicas, pod, .. } in shares {
            for container in pod["containers"].items() {
                // `add_times` would leave out a role with no Pods, whose resources the operator lists as zeros.
                let requests = Resources::of_container(container);
                total.add(&requests.iter().map(|(name, amount)| (name.clone(), amount * replicas)).collect());
            }
        }
        Some(total)
    }

    /// The operator reads the counts of the first two roles, and gives a default only to those it knows.
    pub(super) fn check_countable(&self, job: &Job, findings: &mut Findings) {
        let adds_up = has_pod_group(job) && !scheduling_policy(job)["minResources"].exists() && min_member(job) != 0;
        if !adds_up || self.specs.len() > 2 || job.is_dormant() {
            return;
        }
        if let Some((name, spec)) = roles::unknown(&self.specs).find(|(_, spec)| spec.replicas.is_none()) {
            let message = format!("the operator crashes on `{}`, an unknown role with no count", words::excerpt(name));
            findings.report(&OPERATOR_STALLS, spec, message, "name it `Worker` and give it `replicas`, or remove it");
        }
    }
}
