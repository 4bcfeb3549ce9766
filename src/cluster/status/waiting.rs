//! Why a job has not started, in the words of whatever holds it back.

use std::collections::HashMap;

use super::gather::GatheredJob;
use super::run::JobRun;
use super::{JobPod, State};
use crate::base::words::count;
use crate::cluster::volcano::PodGroup;
use crate::cluster::{ClusterPod, Inventory, KueueWorkload, Phase, Resource};
use crate::job::KUEUE_QUEUE_LABEL;
use crate::yaml::Node;

const KUEUE_GATE: &str = "kueue.x-k8s.io/admission";
/// A container gives these while it starts as it should.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// Kueue's Workloads, by namespace and by the name of their job or their group of Pods.
pub struct KueueWorkloads<'a>(HashMap<(&'a str, &'a str), Vec<KueueWorkload<'a>>>);

impl<'a> KueueWorkloads<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for workload in KueueWorkload::unfinished(inventory) {
            let name = workload.owner().map_or(workload.0.name(), |(_, name)| name);
            by_name.entry((workload.namespace(), name)).or_default().push(workload);
        }
        Self(by_name)
    }

    fn obstacle(&self, group: &GatheredJob, run: &JobRun) -> Option<String> {
        let kind = group.object.map(Node::kind);
        let of_pods = run.present().filter_map(|member| member.pod.kueue_workload());
        let named = [group.name].into_iter().chain(of_pods).filter_map(|name| self.0.get(&(group.namespace, name)));
        let mut own = named.flatten().filter(|it| it.owner().is_none_or(|(owner, _)| kind == Some(owner)));
        own.find_map(|workload| Some(format!("{}: {}", not_admitted(workload.local_queue()), workload.obstacle()?)))
    }
}

/// The earliest obstacle counts: a queue comes before the scheduler, and that before the node.
pub fn reason(group: &GatheredJob, run: &JobRun, state: State, inventory: &Inventory, workloads: &KueueWorkloads) -> Option<String> {
    if matches!(state, State::Suspended | State::Pending)
        && let Some(said) = workloads.obstacle(group, run)
    {
        return Some(said);
    }
    if state == State::Suspended {
        return Some(not_admitted(group.object?.labels()[KUEUE_QUEUE_LABEL].as_str()?));
    }
    let pending: Vec<_> =
        run.present().filter(|member| member.is(Phase::Pending)).map(|member: &JobPod| member.pod).collect();
    if state != State::Pending && (state != State::Running || pending.is_empty()) {
        return None;
    }
    gated(&pending)
        .or_else(|| held_by_volcano(group, &pending, inventory))
        .or_else(|| unscheduled(&pending))
        .or_else(|| unstarted(&pending))
}

fn not_admitted(queue: &str) -> String {
    format!("Kueue has not admitted it to the queue `{queue}`")
}

/// What `cause` gives for the first Pod that has one, and the number of Pods that have any.
fn first_cause<'a>(
    pods: &[&'a ClusterPod],
    cause: impl Fn(&'a ClusterPod) -> Option<&'a str>,
) -> Option<(&'a str, String)> {
    let causes: Vec<_> = pods.iter().filter_map(|pod| cause(pod)).collect();
    Some((causes.first()?, count(causes.len(), "Pod")))
}

fn gated(pending: &[&ClusterPod]) -> Option<String> {
    let (gate, pods) = first_cause(pending, |pod| Some(pod.gates.first()?))?;
    let queue = pending.iter().find_map(|pod| pod.labels[KUEUE_QUEUE_LABEL].as_str()).filter(|_| gate == KUEUE_GATE);
    Some(queue.map_or_else(|| format!("the scheduling gate `{gate}` holds back {pods}"), not_admitted))
}

/// An operator makes no Pod until Volcano has let the job's PodGroup into its queue.
fn held_by_volcano(group: &GatheredJob, pending: &[&ClusterPod], inventory: &Inventory) -> Option<String> {
    let is_named_after_job = |it: &&Node| it.name() == group.name || PodGroup(it).job_name() == group.name;
    let pod_group = match pending.iter().find(|pod| pod.node_name.is_none()) {
        Some(pod) => inventory.find(Resource::VOLCANO_POD_GROUP, group.namespace, pod.group.as_ref()?).found()?,
        None if group.members.is_empty() => {
            inventory.list(Resource::VOLCANO_POD_GROUP, group.namespace).find(is_named_after_job)?
        }
        None => return None,
    };
    let held = format!("Volcano holds it in the queue `{}`", PodGroup(pod_group).queue());
    match PodGroup(pod_group).obstacle() {
        Some(message) => Some(format!("{held}: {message}")),
        None => (pod_group["status"]["phase"].str() == "Pending").then_some(held),
    }
}

fn unscheduled(pending: &[&ClusterPod]) -> Option<String> {
    let (message, pods) = first_cause(pending, |pod| pod.message.as_deref().filter(|_| pod.node_name.is_none()))?;
    Some(format!("the scheduler finds no node for {pods}: {}", verdict(message)))
}

/// The scheduler's message without the part that goes through the same nodes again, to say that nobody can be evicted.
pub fn verdict(message: &str) -> &str {
    message.split(" preemption:").next().unwrap_or(message).trim_end_matches('.')
}

fn unstarted(pending: &[&ClusterPod]) -> Option<String> {
    let is_fault = |pod: &ClusterPod, reason: &str| pod.node_name.is_some() && !STARTING.contains(&reason);
    let (reason, pods) = first_cause(pending, |pod| pod.reason.as_deref().filter(|reason| is_fault(pod, reason)))?;
    Some(format!("{pods} cannot start: {reason}"))
}
