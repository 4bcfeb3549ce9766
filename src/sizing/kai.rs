//! What KAI Scheduler lets a queue take: its `limit`, and its `quota` for jobs that cannot be preempted.

use std::collections::HashMap;

use super::ledger::Ledger;
use super::limit::{Blocker, Excess, Limit};
use super::own_pods::OwnPod;
use super::preflight::{Preflight, UncertainAbout, unlisted};
use super::queues::{BoxedGate, Gate, Queues, QuotaGrant};
use super::usage::{QuotaKey, Usage, amount_of};
use super::workload::Workload;
use crate::base::words;
use crate::cluster::kai::{self, KaiQueue, RESOURCES};
use crate::cluster::{ClusterPod, Inventory, Lookup, Resource};
use crate::job::KAI_QUEUE_LABEL;
use crate::k8s::quantity::Quantity;
use crate::yaml::Node;

/// Each bound of a queue, with the field of its status that is held to it.
const BOUNDS: [(&str, &str); 2] = [("limit", "allocated"), ("quota", "allocatedNonPreemptible")];

pub struct Kai<'a> {
    inventory: &'a Inventory,
    all: Vec<KaiQueue<'a>>,
    /// What counts against each bound, with the queues below.
    used: HashMap<(usize, QuotaKey<'a>), Quantity>,
    /// The queues with Pods that wait, other than those of the repo's jobs.
    wanting: Vec<usize>,
    /// The lowest priority that runs in each queue, as far as the Pods name their queue.
    lowest: HashMap<usize, i64>,
}

struct KaiGate<'q, 'a> {
    kai: &'q Kai<'a>,
    workload: &'a Workload<'a>,
    queue: usize,
    bounds: &'static [(&'static str, &'static str)],
    when_empty: bool,
}

impl<'a> Kai<'a> {
    /// `others` are the Pods of the snapshot that belong to no job of the repo.
    pub fn new(inventory: &'a Inventory, others: impl Iterator<Item = &'a ClusterPod>) -> Self {
        let all = kai::queues(inventory).collect();
        let mut kai = Self { inventory, all, used: HashMap::new(), wanting: Vec::new(), lowest: HashMap::new() };
        for (at, queue) in kai.all.iter().enumerate() {
            for ((bound, field), resource) in BOUNDS.into_iter().flat_map(|bound| RESOURCES.map(|it| (bound, it))) {
                kai.used.insert((at, (bound, resource)), queue.reported(resource, field));
            }
        }
        if !kai.all.is_empty() {
            let waiting = others.filter(|pod| pod.placement["schedulerName"].str() == kai::SCHEDULER);
            let mut wanting: Vec<_> =
                waiting.filter_map(|pod| kai.position(pod.labels[KAI_QUEUE_LABEL].str())).collect();
            let lacks = |queue: KaiQueue| queue.reported("gpu", "requested") > queue.reported("gpu", "allocated");
            wanting.extend((0..kai.all.len()).filter(|&at| lacks(kai.all[at])));
            wanting.sort_unstable();
            wanting.dedup();
            kai.wanting = wanting;
            let pods = inventory.snapshot.iter().flat_map(|snapshot| &snapshot.pods);
            for pod in pods.filter(|pod| pod.node_name.is_some() && !pod.is_finished()) {
                if let Some(queue) = kai.position(pod.labels[KAI_QUEUE_LABEL].str()) {
                    let priority = priority_of(pod, inventory);
                    kai.lowest.entry(queue).and_modify(|it| *it = priority.min(*it)).or_insert(priority);
                }
            }
        }
        kai
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.all.binary_search_by(|queue| queue.name().cmp(name)).ok()
    }

    /// The queue and its parents. A cycle ends once it has been through every queue.
    fn lineage(&self, queue: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(queue), |&at| self.position(self.all[at].parent())).take(self.all.len())
    }

    fn used(&self, queue: usize, key: QuotaKey<'a>) -> Quantity {
        self.used.get(&(queue, key)).copied().unwrap_or_default()
    }

    fn bounds(&self, workload: &Workload) -> &'static [(&'static str, &'static str)] {
        if kai::is_preemptible(workload.job, self.inventory) { &BOUNDS[..1] } else { &BOUNDS }
    }

    /// Another queue that waits for GPUs, if the job would take its own queue beyond its `quota`.
    fn competitor(&self, workload: &Workload, queue: usize) -> Option<&'a str> {
        let counts: Vec<_> = workload.job.roles.iter().map(|role| role.pods()).collect();
        let needed = needed(workload, &counts, "gpu") + self.used(queue, ("limit", "gpu"));
        let may_exceed = |quota| workload.job.auto_size.is_some() || needed > quota;
        let other = self.wanting.iter().find(|other| self.lineage(queue).all(|own| own != **other))?;
        self.all[queue].bound("gpu", "quota").is_some_and(may_exceed).then(|| self.all[*other].name())
    }

    /// Whether the job is stopped by a `limit` that jobs fill which KAI could evict for it: those of lower priority in
    /// its queue, or those beyond the `quota` of another queue under that limit.
    fn may_free(&self, workload: &Workload, queue: usize, excess: &Excess) -> bool {
        let Some(resource) = RESOURCES.into_iter().find(|it| *it == excess.key.as_str()) else { return false };
        let used = |at: usize, bound: &'static str| self.used(at, (bound, resource));
        let exceeds = |at: usize, bound: &'static str| {
            self.all[at].bound(resource, bound).is_some_and(|hard| used(at, bound) + excess.needed > hard)
        };
        let Some(full) = self.lineage(queue).find(|&at| exceeds(at, "limit")) else { return false };
        if !kai::is_preemptible(workload.job, self.inventory) && self.lineage(queue).any(|at| exceeds(at, "quota")) {
            return false;
        }
        let has_victims = |at: usize| used(at, "limit") > used(at, "quota");
        let owes = |other: usize| {
            has_victims(other)
                && self.all[other].bound(resource, "quota").is_some_and(|quota| used(other, "limit") > quota)
                && self.lineage(other).any(|at| at == full)
                && self.lineage(queue).all(|at| at != other)
        };
        let usual = usual_priority(self.inventory);
        let priority = self.inventory.priority(kai::priority_class(workload.job).str()).unwrap_or(usual);
        let outranks = self.lowest.get(&queue).copied().unwrap_or(usual) < priority;
        (outranks && has_victims(queue)) || (0..self.all.len()).any(owes)
    }
}

/// The priority that KAI gives a job with no class.
fn usual_priority(inventory: &Inventory) -> i64 {
    inventory.priority("train").unwrap_or(50)
}

/// The priority of a Pod's group, as far as the Pod tells. One with no class has 0 in its `spec`.
fn priority_of(pod: &ClusterPod, inventory: &Inventory) -> i64 {
    let own = pod.priority.map(i64::from).filter(|&priority| priority != 0);
    inventory.priority(pod.labels["priorityClassName"].str()).or(own).unwrap_or_else(|| usual_priority(inventory))
}

fn needed(workload: &Workload, counts: &[u32], resource: &str) -> Quantity {
    workload.by_role().fold(Quantity::ZERO, |sum, pod_set| {
        let fraction = if resource == "gpu" { kai::fraction(&pod_set.annotations) } else { Quantity::ZERO };
        sum + (kai::amount(&pod_set.requests, resource) + fraction) * counts[pod_set.role]
    })
}

impl<'a> Queues<'a> for Kai<'a> {
    fn open(&mut self, workload: &Workload<'a>) -> Option<usize> {
        self.position(kai::queue_name(workload.job)?.str())
    }

    fn check(&self, workload: &Workload<'a>, _: bool, found: &mut Preflight) {
        let Some(name) = kai::queue_name(workload.job) else { return };
        let name = name.str();
        match self.inventory.find(Resource::KAI_QUEUE, "", name) {
            Lookup::Found(_) if self.all.iter().any(|queue| queue.parent() == name) => {
                found.reported(format!("KAI's queue `{name}` has queues below it, and takes no job itself"), true);
            }
            Lookup::Found(_) => {
                let top = self.position(name).and_then(|queue| self.lineage(queue).last()).map(|at| self.all[at]);
                match top.filter(|top| !top.parent().is_empty() && self.position(top.parent()).is_none()) {
                    Some(top) if self.inventory.knows_all(Resource::KAI_QUEUE) => {
                        let reason = format!(
                            "KAI ignores queue `{}`, whose parent `{}` does not exist",
                            top.name(),
                            top.parent()
                        );
                        found.blockers.push(Blocker::lasting(
                            0,
                            reason,
                            "add the parent queue, or remove `parentQueue`",
                        ));
                    }
                    Some(_) => found.doubt(UncertainAbout::Fits, unlisted(Resource::KAI_QUEUE)),
                    None => {}
                }
                if let Some(other) = self.position(name).and_then(|queue| self.competitor(workload, queue)) {
                    let what = format!("beyond its quota it competes with queue `{other}` by KAI's fair share");
                    found.unmodelled(UncertainAbout::Fits, &what);
                }
            }
            Lookup::Absent => found.reported(format!("KAI has no queue `{}`", words::excerpt(name)), true),
            Lookup::Unknown => found.doubt(UncertainAbout::Fits, unlisted(Resource::KAI_QUEUE)),
        }
        if workload.by_role().any(|pod_set| kai::shares_gpus(&pod_set.annotations)) {
            found.unmodelled(UncertainAbout::Fits, "its Pods share GPUs through KAI");
        }
        let mut holders = workload.job.roles.iter().map(|role| &role.template).chain([workload.job.root()]);
        if holders.any(|holder| holder.annotations()["kai.scheduler/topology-required-placement"].exists()) {
            found.unmodelled(UncertainAbout::Fits, "it requires a KAI topology");
        }
    }

    fn gate(&self, workload: &'a Workload<'a>, queue: usize, _: &Ledger, when_empty: bool) -> BoxedGate<'_, 'a> {
        Box::new(KaiGate { kai: self, workload, queue, bounds: self.bounds(workload), when_empty })
    }

    fn held_by(&self, workload: &Workload<'a>, queue: usize, own: &OwnPod<'a>, _: &Node) -> Usage<'a> {
        let keys = self.bounds(workload).iter().flat_map(|&(bound, _)| RESOURCES.map(|resource| (bound, resource)));
        keys.map(|key| (key, kai::amount(&own.pod.requests, key.1).min(self.used(queue, key)))).collect()
    }

    fn charge(&mut self, queue: usize, key: QuotaKey<'a>, amount: Quantity) {
        for at in self.lineage(queue).collect::<Vec<_>>() {
            self.used.insert((at, key), self.used(at, key) + amount);
        }
    }

    fn forget(&mut self, pod: &'a ClusterPod) {
        let Some(queue) = self.position(pod.labels[KAI_QUEUE_LABEL].str()) else { return };
        for key in RESOURCES.map(|resource| ("limit", resource)) {
            self.charge(queue, key, Quantity::ZERO - kai::amount(&pod.requests, key.1).min(self.used(queue, key)));
        }
    }

    /// KAI reclaims for a queue that is below its fair share, and moves Pods to close gaps.
    fn may_make_room(&self, workload: &Workload<'a>, queue: usize, limit: &Limit, _: &Ledger) -> Option<String> {
        if let Limit::Budget(excess) = limit {
            let may_free = self.may_free(workload, queue, excess);
            return may_free
                .then(|| "KAI may evict other jobs of its queues for it, which muster does not model".into());
        }
        let is_used = |at| self.used(at, ("limit", "gpu")) > self.used(at, ("quota", "gpu"));
        (matches!(limit, Limit::Nodes(_)) && (0..self.all.len()).any(is_used))
            .then(|| "KAI may evict other jobs for it by fair share, which muster does not model".into())
    }
}

impl<'a> Gate<'a> for KaiGate<'_, 'a> {
    fn admit(&self, counts: &[u32], _: &[(usize, &str)]) -> Result<QuotaGrant<'a>, Option<Limit>> {
        let keys = self.bounds.iter().flat_map(|&(bound, _)| RESOURCES.map(|resource| (bound, resource)));
        let usage: Usage = keys.map(|key| (key, needed(self.workload, counts, key.1))).collect();
        for (at, &(key, _)) in self.kai.lineage(self.queue).flat_map(|at| usage.iter().map(move |line| (at, line))) {
            let (queue, needed) = (self.kai.all[at], amount_of(&usage, key));
            let Some(hard) = queue.bound(key.1, key.0) else { continue };
            let left = if self.when_empty { hard } else { (hard - self.kai.used(at, key)).max(Quantity::ZERO) };
            if needed > left {
                let whom = if key.0 == "quota" { ", for jobs that cannot be preempted," } else { "" };
                let title = format!("the `{}` of KAI's queue `{}`{whom}", key.0, queue.name());
                let hungriest = self.workload.by_role().max_by_key(|it| kai::amount(&it.requests, key.1));
                let role = hungriest.map_or(0, |pod_set| pod_set.role);
                let excess = Excess { role, title, key: key.1.into(), needed, left, hard, is_min_resources: false };
                return Err(Some(Limit::Budget(Box::new(excess))));
            }
        }
        Ok(QuotaGrant { flavors: Vec::new(), usage })
    }
}
