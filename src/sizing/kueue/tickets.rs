//! The Workloads of the snapshot, as the plan changes them: who holds quota, who waits, and whose Pods are whose.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::cohorts::Cohorts;
use crate::cluster::{ClusterPod, Inventory, KueueWorkload, QueuePosition};
use crate::job::{Job, split_revision};
use crate::sizing::usage::Usage;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TicketState {
    Waiting,
    Admitted,
    /// The plan has admitted it, and does not evict it again.
    Started,
    /// It holds no quota, and is in no queue.
    Out,
}

/// A Kueue Workload of the snapshot. `Workload` alone means a job of the repo in this module.
pub struct Ticket<'a> {
    pub workload: KueueWorkload<'a>,
    /// A position in `Cohorts::members`.
    pub queue: usize,
    pub place: QueuePosition,
    pub reserved: Option<Timestamp>,
    /// Its position in `Tickets::admitted`.
    pub turn: usize,
    /// The address of its pod sets, which equal ones share.
    pub shape: usize,
    pub state: TicketState,
    pub usage: Usage<'a>,
    /// Positions in the snapshot.
    pub pods: Vec<usize>,
    /// Whether Kueue has yet to try it. If not, it waits for a change in its cohort.
    pub is_fresh: bool,
}

/// The Workloads that wait in one ClusterQueue, in order.
#[derive(Default)]
pub struct WaitingList {
    pub tickets: Vec<usize>,
    /// Those before this position have been tried since quota was last freed.
    pub next: usize,
    /// Those before this position have found nobody to evict, and only quota that is free can help them.
    pub without_victims: usize,
}

impl WaitingList {
    /// Marks the Workloads from this position on for another try at the free quota.
    pub fn rewind(&mut self, at: usize) {
        (self.without_victims, self.next) = (self.without_victims.max(self.next), self.next.min(at));
    }
}

#[derive(Default)]
pub struct Tickets<'a> {
    pub all: Vec<Ticket<'a>>,
    /// Those that hold quota in the snapshot, in the order in which Kueue evicts.
    pub admitted: Vec<usize>,
    /// The same, by queue.
    pub admitted_in: Vec<Vec<usize>>,
    pub waiting: BTreeMap<usize, WaitingList>,
    of_pod: HashMap<usize, usize>,
    /// By namespace, and by the kind and the name in Git of the job object.
    of_job: HashMap<(&'a str, &'a str, &'a str), Vec<usize>>,
}

impl Ticket<'_> {
    pub fn priority(&self) -> i64 {
        self.place.0.0
    }

    /// The lowest priority goes first, then the latest admission.
    pub fn eviction_rank(&self) -> (i64, Reverse<Timestamp>) {
        (self.priority(), Reverse(self.reserved.unwrap_or(Timestamp::MAX)))
    }

    /// `team-a/train`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.workload.namespace(), self.workload.job_name())
    }
}

impl<'a> Tickets<'a> {
    pub fn new(inventory: &'a Inventory, cohorts: &Cohorts<'a>, pods: &'a [ClusterPod]) -> Self {
        let ticket = |workload: KueueWorkload<'a>| {
            Some(Ticket {
                workload,
                queue: cohorts.position(workload.cluster_queue(inventory)?)?,
                place: workload.place(),
                reserved: workload.reserved_at(),
                state: if workload.holds_quota() {
                    TicketState::Admitted
                } else if workload.is_set_aside() {
                    TicketState::Out
                } else {
                    TicketState::Waiting
                },
                turn: 0,
                shape: workload.pod_sets().as_ptr().addr(),
                usage: workload.usage(),
                pods: Vec::new(),
                is_fresh: workload.refusal().is_none(),
            })
        };
        let all = KueueWorkload::unfinished(inventory).filter_map(ticket).collect();
        let mut tickets = Self { all, admitted_in: vec![Vec::new(); cohorts.members.len()], ..Self::default() };
        if !tickets.all.is_empty() {
            tickets.put_in_order();
            tickets.link(pods);
        }
        tickets
    }

    /// Sorts the Workloads by their priorities. It must come before any is tried or evicted.
    pub fn put_in_order(&mut self) {
        let Self { all, admitted, admitted_in, waiting, .. } = self;
        *admitted = (0..all.len()).filter(|&at| all[at].state == TicketState::Admitted).collect();
        admitted.sort_by_cached_key(|&at| (all[at].eviction_rank(), all[at].workload.0["metadata"]["uid"].str()));
        admitted_in.iter_mut().for_each(Vec::clear);
        for (turn, &at) in admitted.iter().enumerate() {
            all[at].turn = turn;
            admitted_in[all[at].queue].push(at);
        }
        waiting.clear();
        for (at, ticket) in all.iter().enumerate().filter(|(_, ticket)| ticket.state == TicketState::Waiting) {
            waiting.entry(ticket.queue).or_default().tickets.push(at);
        }
        waiting.values_mut().for_each(|list| list.tickets.sort_by_key(|&at| all[at].place));
    }

    fn link(&mut self, pods: &'a [ClusterPod]) {
        let mut by_name = HashMap::new();
        for (at, Ticket { workload, .. }) in self.all.iter().enumerate() {
            let namespace = workload.namespace();
            by_name.insert((namespace, "Workload", workload.0.name()), at);
            for owner in workload.0["metadata"]["ownerReferences"].items() {
                let known = by_name.entry((namespace, owner.kind(), owner["name"].str())).or_insert(at);
                if workload.holds_quota() {
                    *known = at;
                }
            }
            if let Some((kind, name)) = workload.owner() {
                for name in [name].into_iter().chain(split_revision(name).map(|(name, _)| name)) {
                    self.of_job.entry((namespace, kind, name)).or_default().push(at);
                }
            }
        }
        for (at, pod) in pods.iter().enumerate() {
            let named = pod.kueue_workload();
            let owner = pod.owner.as_ref().or(pod.controller.as_ref()).and_then(|owner| owner.split_once('/'));
            let mut names =
                named.map(|name| ("Workload", name)).into_iter().chain([("Pod", pod.name.as_str())]).chain(owner);
            let find = |(kind, name)| by_name.get(&(pod.namespace.as_str(), kind, name)).copied();
            if let Some(ticket) = names.find_map(find).or_else(|| find(pod.job())) {
                self.all[ticket].pods.push(at);
                self.of_pod.insert(at, ticket);
            }
        }
    }

    pub fn of_pod(&self, pod: usize) -> Option<usize> {
        self.of_pod.get(&pod).copied()
    }

    /// The Workloads of a job of the repo, of any revision. `pods` are the positions of its Pods.
    pub fn of_job(&self, job: &Job, pods: impl Iterator<Item = usize>) -> Vec<usize> {
        let named = self.of_job.get(&(job.namespace_or_default(), job.kind.name, job.name.as_str()));
        let mut found: Vec<_> = named.into_iter().flatten().copied().collect();
        found.extend(pods.filter_map(|pod| self.of_pod(pod)));
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Puts an evicted Workload back in its old place.
    pub fn requeue(&mut self, ticket: usize) {
        (self.all[ticket].state, self.all[ticket].is_fresh) = (TicketState::Waiting, true);
        let list = self.waiting.entry(self.all[ticket].queue).or_default();
        let at = list.tickets.partition_point(|&other| self.all[other].place <= self.all[ticket].place);
        list.tickets.insert(at, ticket);
        list.rewind(at);
    }
}
