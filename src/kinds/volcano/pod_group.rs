//! The PodGroup that every Volcano Job has.

use std::cmp::Reverse;

use super::minimums::{of_job, of_task, sum_of_tasks};
use super::spec::{NetworkTopology, PartitionPolicy, given};
use super::{VolcanoController, pods};
use crate::base::source::Located;
use crate::job::{Gang, Job, Membership, Priorities, Role};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::kinds::written_total;
use crate::yaml::{Node, list, map, text};

const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

pub fn gang(volcano: &VolcanoController, job: &Job, priorities: Priorities) -> Gang {
    let tasks = volcano.tasks(&job.roles);
    let mut task_minimums = Node::NULL;
    for (task, role) in tasks.clone() {
        task_minimums.set(&role.name, of_task(task, role));
    }
    let sub_groups = tasks.filter_map(|(task, role)| Some(sub_group(task.partition_policy.as_ref()?, role)));
    Gang {
        name: job.name.clone(),
        labels: job.root().labels().clone(),
        annotations: job.root().annotations().clone(),
        min_member: of_job(volcano, job),
        min_member_span: volcano.spec.min_available.span(),
        role_minimums: volcano
            .tasks(&job.roles)
            .map(|(task, role)| of_task(task, role).try_into().unwrap_or(0))
            .collect(),
        min_resources: Some(min_resources(volcano, job, priorities)),
        queue: volcano.queue(),
        priority_class: given(&volcano.spec.priority_class_name).into(),
        volcano_spec: map! {
            "minTaskMember" => task_minimums,
            "networkTopology" => volcano.spec.network_topology.as_ref().map(topology),
            "subGroupPolicy" => Node::from_items(sub_groups).non_empty(),
        },
        membership: Membership::Own,
        ..Gang::default()
    }
}

fn topology(written: &NetworkTopology) -> Node {
    map! {
        "mode" => given(&written.mode).map_or("hard", |mode| mode),
        "highestTierAllowed" => written.highest_tier_allowed.as_ref(),
        "highestTierName" => given(&written.highest_tier_name),
    }
}

fn sub_group(policy: &PartitionPolicy, role: &Role) -> Node {
    map! {
        "name" => &role.name,
        "subGroupSize" => policy.partition_size,
        "minSubGroups" => policy.min_partitions,
        "labelSelector" => map! { "matchLabels" => map! { pods::TASK_NAME => &role.name } },
        "matchLabelKeys" => list![pods::PARTITION],
        "networkTopology" => policy.network_topology.as_ref().map(topology),
    }
}

/// The usage of the job's minimum of Pods: each task's own minimum first, then its other replicas. Tasks go by
/// their template's own priority class. A job minimum below the tasks' sum cancels the first round.
fn min_resources(volcano: &VolcanoController, job: &Job, priorities: Priorities) -> Resources {
    let mut left = of_job(volcano, job);
    let heeds_tasks = left >= sum_of_tasks(volcano, job);
    let mut tasks: Vec<_> = volcano.tasks(&job.roles).collect();
    tasks.sort_by_key(|(task, _)| Reverse(priorities(task.template["spec"]["priorityClassName"].str()).unwrap_or(0)));
    let mut take = |wanted: i64| {
        let taken = wanted.min(left).max(0);
        left -= taken;
        taken
    };
    let first_round: Vec<_> =
        tasks.iter().map(|(task, role)| if heeds_tasks { take(of_task(task, role)) } else { 0 }).collect();
    let mut total = Resources::default();
    for ((task, role), first) in tasks.iter().zip(first_round) {
        let count = first + take(i64::from(role.replicas) - first);
        total.add_times(&quota_usage(&task.template["spec"]), u32::try_from(count).unwrap_or(u32::MAX));
    }
    total
}

/// What a ResourceQuota would charge for the template as written. No limit has been copied to a request yet.
fn quota_usage(spec: &Node) -> Resources {
    let overhead = Resources::read(&spec["overhead"]);
    let mut requests = written_total(spec, "requests");
    requests.add(&overhead);
    let mut usage: Resources = ["pods", "count/pods"].into_iter().map(|key| (key.into(), Quantity::whole(1))).collect();
    for (name, amount) in requests.iter() {
        let is_extended = name.contains('/') && !name.contains("kubernetes.io/");
        if COMPUTE.contains(&name.as_str()) || name.starts_with("hugepages-") || is_extended {
            usage.extend([(name.clone(), amount), (text!("requests.{name}"), amount)]);
        }
    }
    for (name, limit) in written_total(spec, "limits").iter().filter(|(name, _)| COMPUTE.contains(&name.as_str())) {
        let extra = if limit.is_zero() { None } else { overhead.get(name) };
        usage.set(text!("limits.{name}"), extra.map_or(limit, |extra| limit + extra));
    }
    usage
}
