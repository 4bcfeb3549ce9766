//! Why a job has not started, in the words of whatever holds it back.

use std::collections::HashMap;

use super::gather::GatheredJob;
use super::run::JobRun;
use super::{JobPod, State};
use crate::base::words::count;
use crate::cluster::volcano::PodGroup;
use crate::cluster::{ClusterPod, Inventory, KueueWorkload, Phase, Resource};
use crate::job::KUEUE_QUEUE_LABEL;
use crate::k8s::resource::References;
use crate::yaml::Node;

const KUEUE_GATE: &str = "kueue.x-k8s.io/admission";
/// A container gives these while it starts as it should.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// What stands for a job in its queue, by namespace and by the name of the job.
pub struct QueueEntries<'a> {
    inventory: &'a Inventory,
    /// A group of bare Pods goes by the name of its Workload.
    workloads: HashMap<(&'a str, &'a str), Vec<KueueWorkload<'a>>>,
    /// Each is here under its own name too.
    pod_groups: HashMap<(&'a str, &'a str), &'a Node>,
}

impl<'a> QueueEntries<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let (mut workloads, mut pod_groups) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for workload in KueueWorkload::unfinished(inventory) {
            let name = workload.owner().map_or(workload.0.name(), |(_, name)| name);
            workloads.entry((workload.namespace(), name)).or_default().push(workload);
        }
        for group in inventory.all(Resource::VOLCANO_POD_GROUP) {
            for name in [group.name(), PodGroup(group).job_name()] {
                pod_groups.entry((group.namespace_or_default(), name)).or_insert(group);
            }
        }
        Self { inventory, workloads, pod_groups }
    }

    fn held_by_kueue(&self, group: &GatheredJob, run: &JobRun) -> Option<String> {
        let kind = group.object.map(Node::kind);
        let of_pods = run.present().filter_map(|member| member.pod.kueue_workload());
        let named =
            [group.name].into_iter().chain(of_pods).filter_map(|name| self.workloads.get(&(group.namespace, name)));
        let mut own = named.flatten().filter(|it| it.owner().is_none_or(|(owner, _)| kind == Some(owner)));
        own.find_map(|workload| Some(format!("{}: {}", not_admitted(workload.local_queue()), workload.obstacle()?)))
    }
}

/// The earliest obstacle counts: a queue comes before the scheduler, and that before the node.
pub fn reason(group: &GatheredJob, run: &JobRun, state: State, entries: &QueueEntries) -> Option<String> {
    if matches!(state, State::Suspended | State::Pending)
        && let Some(said) = entries.held_by_kueue(group, run)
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
        .or_else(|| held_by_volcano(group, &pending, entries))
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
    Some(match pending.iter().find_map(|pod| pod.labels[KUEUE_QUEUE_LABEL].as_str()) {
        Some(queue) if gate == KUEUE_GATE => not_admitted(queue),
        _ => format!("the scheduling gate `{gate}` holds back {pods}"),
    })
}

/// An operator makes no Pod until Volcano has let the job's PodGroup into its queue.
fn held_by_volcano(group: &GatheredJob, pending: &[&ClusterPod], entries: &QueueEntries) -> Option<String> {
    let pod_group = match pending.iter().find(|pod| pod.node_name.is_none()) {
        Some(pod) => {
            entries.inventory.find(Resource::VOLCANO_POD_GROUP, group.namespace, pod.group.as_ref()?).found()?
        }
        None if group.members.is_empty() => *entries.pod_groups.get(&(group.namespace, group.name))?,
        None => return None,
    };
    let held = format!("Volcano holds it in the queue `{}`", PodGroup(pod_group).queue());
    match PodGroup(pod_group).obstacle() {
        Some(message) => Some(format!("{held}: {message}")),
        None => (pod_group["status"]["phase"].str() == "Pending").then_some(held),
    }
}

fn unscheduled(pending: &[&ClusterPod]) -> Option<String> {
    let (message, pods) =
        first_cause(pending, |pod| if pod.node_name.is_none() { pod.message.as_deref() } else { None })?;
    Some(format!("the scheduler finds no node for {pods}: {}", without_preemption(message)))
}

/// The scheduler's message without the part that goes through the same nodes again, to say that nobody can be evicted.
pub fn without_preemption(message: &str) -> &str {
    message.split(" preemption:").next().unwrap_or(message).trim_end_matches('.')
}

fn unstarted(pending: &[&ClusterPod]) -> Option<String> {
    let is_fault = |pod: &ClusterPod, reason: &str| pod.node_name.is_some() && !STARTING.contains(&reason);
    let (reason, pods) = first_cause(pending, |pod| pod.reason.as_deref().filter(|reason| is_fault(pod, reason)))?;
    Some(format!("{pods} cannot start: {reason}"))
}
