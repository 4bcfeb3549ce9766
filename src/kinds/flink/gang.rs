//! The Volcano PodGroup, with the operator's own way of adding up resources.

use super::manager::{amount, upper_bound};
use super::{FlinkCluster, JOB_MANAGER, TASK_MANAGER};
use crate::job::{Gang, Job, Membership, Role};
use crate::k8s::pod;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, text};

pub fn of(cluster: &FlinkCluster, job: &Job) -> Gang {
    let mut total = Resources::default();
    for role in &job.roles {
        for container in pod::all_containers(&role.template["spec"]) {
            total.add_times(&counted(&container["resources"]), role.replicas);
        }
        for claim in claims(cluster, role) {
            total.add_times(&Resources::read(&claim["spec"]["resources"]["requests"]), role.replicas);
        }
    }
    let spelt_out = total
        .iter()
        .flat_map(|(name, amount)| ["", "requests.", "limits."].map(|prefix| (text!("{prefix}{name}"), amount)));
    let scheduler = cluster.spec.scheduler_block();
    Gang {
        name: text!("flink-{}", job.name),
        min_member: job.pod_count().into(),
        min_resources: Some(spelt_out.collect()),
        queue: scheduler.map(|scheduler| &scheduler.queue).into(),
        priority_class: scheduler.map(|scheduler| &scheduler.priority_class_name).into(),
        membership: Membership::ReplacesScheduler,
        ..Gang::default()
    }
}

/// GPUs and other extended resources are not counted.
fn counted(resources: &Node) -> Resources {
    let compute = ["cpu", "memory"].map(|name| (name, amount(upper_bound(resources, name))));
    let storage = ["storage", "ephemeral-storage"].map(|name| (name, amount(&resources["requests"][name])));
    let storage = storage.into_iter().filter(|(_, amount)| !amount.is_zero());
    compute.into_iter().chain(storage).map(|(name, amount)| (name.into(), amount)).collect()
}

/// The claim templates of a StatefulSet, or every ephemeral volume of a Deployment. A batch Job has none.
fn claims<'a>(cluster: &'a FlinkCluster, role: &'a Role) -> impl Iterator<Item = &'a Node> {
    let spec = &cluster.spec;
    let (templates, volumes): (&[Node], &[Node]) = match role.name.as_str() {
        JOB_MANAGER if spec.application().is_none() => (spec.job_manager.daemon.volume_claim_templates.items(), &[]),
        TASK_MANAGER => {
            let tasks = &spec.task_manager;
            let volumes = if tasks.own.is_deployment() { tasks.pod.volumes.items() } else { &[] };
            (tasks.daemon.volume_claim_templates.items(), volumes)
        }
        _ => (&[], &[]),
    };
    templates.iter().chain(volumes.iter().map(|volume| &volume["ephemeral"]["volumeClaimTemplate"]))
}
