//! The Pods of others that wait for a node in the snapshot.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::ledger::{Demand, Ledger};
use crate::cluster::{ClusterPod, QueuePosition};

/// A Pod, or the Pods of a gang, that the scheduler has found no node for.
pub struct Waiter {
    pub place: QueuePosition,
    /// The position of each Pod in the snapshot, with what it asks for.
    pub pods: Vec<(usize, Demand)>,
    /// How many of the vacated nodes it has been tried on.
    pub seen: usize,
    /// Whether the scheduler has yet to look at it, so that any node may take it.
    pub is_untried: bool,
}

/// `others` are the positions of the Pods that belong to no job of the repo. The result is in the scheduler's order.
pub fn gather(pods: &[ClusterPod], others: &[usize], ledger: &Ledger) -> Vec<Waiter> {
    let mut gangs = BTreeMap::<_, Waiter>::new();
    for (at, pod) in others.iter().map(|&at| (at, &pods[at])).filter(|(_, pod)| waits_for_room(pod)) {
        let place = (Reverse(pod.priority.unwrap_or(0).into()), pod.created.unwrap_or(Timestamp::MIN));
        let name = (&pod.namespace, pod.group.is_some(), pod.group.as_ref().unwrap_or(&pod.name));
        let is_untried = pod.reason.is_none() && pod.placement["schedulerName"].str() == "default-scheduler";
        let waiter = gangs.entry(name).or_insert(Waiter { place, pods: Vec::new(), seen: 0, is_untried });
        waiter.pods.push((at, ledger.demand(&pod.requests)));
    }
    let mut waiters: Vec<_> = gangs.into_values().collect();
    waiters.sort_by_key(|waiter| waiter.place);
    waiters
}

/// Whether the Pod would start if a node had room. One that was refused for another reason stays where it is.
fn waits_for_room(pod: &ClusterPod) -> bool {
    const WANTS: [&str; 4] = ["Insufficient", "Too many pods", "resource", "gang"];
    let lacks_room = pod.message.as_ref().is_none_or(|message| WANTS.iter().any(|word| message.contains(word)));
    let is_free_to_start = pod.gates.is_empty() && !pod.terminating && !pod.has_claims;
    pod.node_name.is_none() && !pod.is_finished() && is_free_to_start && lacks_room
}
