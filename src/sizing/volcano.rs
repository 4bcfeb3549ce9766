//! What Volcano lets a queue take. It enqueues a gang by its `minResources`, and then allocates by its Pods' requests.

use std::collections::{HashMap, HashSet};

use super::ledger::{self, Column, Ledger, POD_SLOTS};
use super::limit::{Excess, Limit};
use super::own_pods::OwnPod;
use super::preflight::{Preflight, UncertainAbout, unlisted};
use super::queues::{BoxedGate, Gate, Queues, QuotaGrant};
use super::usage::{QuotaKey, Usage};
use super::workload::Workload;
use crate::base::words;
use crate::cluster::volcano::{self, DEFAULT_QUEUE, PodGroup};
use crate::cluster::{ClusterPod, Inventory, Lookup, Resource};
use crate::config::QueuePlugin;
use crate::job::Job;
use crate::k8s::quantity::Quantity;
use crate::k8s::resource::References;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text};

/// Volcano enqueues gangs until they ask for this many times the cluster.
const OVERCOMMIT: f64 = 1.2;

#[derive(Default)]
struct QueueAccount {
    name: Text,
    parent: Option<usize>,
    weight: f64,
    capability: Resources,
    guarantee: Resources,
    /// The guarantees of its children together.
    guaranteed_below: Resources,
    /// Whether it has jobs of its own, and so competes for a share.
    is_active: bool,
    /// These three include the queue's descendants.
    allocated: Resources,
    /// What enqueued gangs lack of their `minResources`.
    enqueued: Resources,
    /// What running gangs hold beyond their `minResources`.
    elastic: Resources,
    /// What its Pods with no node ask for.
    pending: Resources,
    /// The lowest priority among its Pods that have a node.
    lowest_priority: Option<i64>,
}

pub struct VolcanoQueues<'a> {
    inventory: &'a Inventory,
    /// Whether Pods wait that may belong to PodGroups which the snapshot does not list.
    pub hides_pod_groups: bool,
    plugin: QueuePlugin,
    /// The first is the root, which stands for the cluster.
    all: Vec<QueueAccount>,
    by_name: HashMap<Text, usize>,
}

/// The live Pods of one PodGroup.
#[derive(Default)]
struct GroupPods {
    /// How many have a node.
    bound: i64,
    allocated: Resources,
    pending: Resources,
    /// The lowest priority among those that have a node.
    lowest: Option<i64>,
}

/// One limit on one resource, in the ledger's units.
struct QueueBound {
    title: String,
    resource: Text,
    hard: i64,
    used: i64,
}

/// The limits that one job meets.
struct Headroom<'a> {
    workload: &'a Workload<'a>,
    /// What Volcano must have room for to enqueue the job.
    min_resources: Resources,
    to_allocate: Vec<QueueBound>,
    to_enqueue: Vec<QueueBound>,
}

fn amount(resources: &Resources, column: &Column) -> i64 {
    resources.get(&column.name).map_or(0, |amount| ledger::counted(&column.name, amount))
}

impl<'a> VolcanoQueues<'a> {
    /// `planned` has the namespace and name of each PodGroup of the repo's jobs, whose needs the plan itself decides.
    pub fn new(
        inventory: &'a Inventory,
        pods: &[ClusterPod],
        planned: &HashSet<(&str, &str)>,
        plugin: QueuePlugin,
    ) -> Self {
        let root = QueueAccount { name: "root".into(), ..QueueAccount::default() };
        let by_name = HashMap::from([(root.name.clone(), 0)]);
        let mut queues = Self { inventory, hides_pod_groups: false, plugin, by_name, all: vec![root] };
        let written: Vec<_> = volcano::queues(inventory).filter(|queue| queue.name() != "root").collect();
        for queue in &written {
            let (at, parent) = (queues.position(queue.name()), queues.by_parent_name(queue.parent()));
            let parent = if queues.lineage(parent).any(|it| it == at) { 0 } else { parent };
            let own = &mut queues.all[at];
            (own.parent, own.weight) = (Some(parent), queue.weight() as f64);
            (own.capability, own.guarantee) = (queue.capability(), queue.guarantee());
            let pool = if plugin == QueuePlugin::Capacity { parent } else { 0 };
            queues.all[pool].guaranteed_below.add(&queue.guarantee());
        }
        queues.count_groups(inventory, pods, planned);
        // The status is all that a snapshot without PodGroups has.
        let parents: HashSet<_> = written.iter().map(|queue| queue.parent()).collect();
        for queue in &written {
            let (at, reported) = (queues.position(queue.name()), queue.allocated());
            queues.all[at].is_active |= !parents.contains(queue.name()) && reported.iter().any(|(_, it)| !it.is_zero());
            queues.all[at].allocated.raise_to(&reported);
        }
        queues
    }

    fn count_groups(&mut self, inventory: &Inventory, pods: &[ClusterPod], planned: &HashSet<(&str, &str)>) {
        let mut members = HashMap::<_, GroupPods>::new();
        // A Pod that is being deleted holds its node, but no longer counts for its queue.
        for pod in pods.iter().filter(|pod| !pod.is_finished() && !pod.terminating) {
            let Some(group) = &pod.group else { continue };
            let own = members.entry((pod.namespace.as_str(), group.as_str())).or_default();
            if pod.node_name.is_some() {
                own.bound += 1;
                own.lowest = own.lowest.into_iter().chain([pod.priority.unwrap_or(0).into()]).min();
                own.allocated.add(&pod.requests);
            } else {
                own.pending.add(&pod.requests);
            }
        }
        for group in inventory.all(Resource::VOLCANO_POD_GROUP).into_iter().map(PodGroup) {
            let id = (group.0.namespace(), group.0.name());
            let GroupPods { bound, allocated, pending, lowest } = members.remove(&id).unwrap_or_default();
            let (at, least) = (self.position(group.queue()), group.min_resources());
            self.allocate(at, &allocated);
            self.all[at].lowest_priority = self.all[at].lowest_priority.into_iter().chain(lowest).min();
            if planned.contains(&id) {
                continue;
            }
            self.ask(at, &pending);
            let lacking = if group.is_enqueued(bound) { least.beyond(&allocated) } else { Resources::default() };
            for queue in self.lineage(at).collect::<Vec<_>>() {
                self.all[queue].enqueued.add(&lacking);
                self.all[queue].elastic.add(&allocated.beyond(&least));
            }
        }
    }

    /// The position of a queue. One that is not known has no limits.
    fn position(&mut self, name: &str) -> usize {
        *self.by_name.entry(name.into()).or_insert_with(|| {
            self.all.push(QueueAccount { name: name.into(), parent: Some(0), weight: 1.0, ..QueueAccount::default() });
            self.all.len() - 1
        })
    }

    fn by_parent_name(&mut self, name: &str) -> usize {
        if name.is_empty() { 0 } else { self.position(name) }
    }

    /// Negative amounts give back.
    fn allocate(&mut self, queue: usize, amounts: &Resources) {
        self.all[queue].is_active = true;
        self.lineage(queue).collect::<Vec<_>>().into_iter().for_each(|at| self.all[at].allocated.add(amounts));
    }

    /// Pods that wait claim their queue's share, even if their gang can never start.
    fn ask(&mut self, queue: usize, amounts: &Resources) {
        self.all[queue].is_active = true;
        self.all[queue].pending.add(amounts);
    }

    fn headroom(&self, workload: &'a Workload<'a>, queue: usize, ledger: &Ledger, when_empty: bool) -> Headroom<'a> {
        let (min_resources, to_allocate, to_enqueue) = Default::default();
        let mut headroom = Headroom { workload, min_resources, to_allocate, to_enqueue };
        let heeded = if self.plugin == QueuePlugin::Capacity { usize::MAX } else { 1 };
        for column in ledger.columns.iter().filter(|column| column.name != POD_SLOTS) {
            let spent = |resources: &Resources| if when_empty { 0 } else { amount(resources, column).max(0) };
            let line = |title: String, hard, used| QueueBound { title, resource: column.name.clone(), hard, used };
            for at in self.lineage(queue).filter(|&at| at != 0).take(heeded) {
                let (own, most) = (&self.all[at], self.real_capability(at, column));
                let title = match own.capability.get(&column.name) {
                    Some(_) if amount(&own.capability, column) == most => {
                        format!("the capability of queue `{}`", own.name)
                    }
                    _ if most < column.total => format!("queue `{}`, after other queues' guarantees,", own.name),
                    _ => "the cluster".into(),
                };
                let competes = self.plugin == QueuePlugin::Proportion && !when_empty;
                let share = if competes { self.deserved(at, column) } else { most };
                // A share as large as the cluster is no limit of the queue, and the nodes give a better message.
                if share < column.total {
                    let by_weight = format!("queue `{}`, by its weight against the demand of other queues,", own.name);
                    let title = if share < most { by_weight } else { title.clone() };
                    headroom.to_allocate.push(line(title, share, spent(&own.allocated)));
                }
                let promised = spent(&own.allocated).saturating_add(spent(&own.enqueued)) - spent(&own.elastic);
                headroom.to_enqueue.push(line(title, most, promised));
            }
            if spent(&self.all[0].enqueued) > 0 {
                let in_use = column.total - column.free.iter().fold(0, |sum: i64, free| sum.saturating_add(*free));
                let (most, promised) =
                    (column.total as f64 * OVERCOMMIT, in_use.saturating_add(spent(&self.all[0].enqueued)));
                headroom.to_enqueue.push(line("Volcano's limit on enqueued gangs".into(), most as i64, promised));
            }
        }
        headroom
    }

    /// Its capability, or what the guarantees of the queues beside it leave if that is less.
    fn real_capability(&self, at: usize, column: &Column) -> i64 {
        let own = &self.all[at];
        let Some(parent) = own.parent else { return column.total };
        let pool = if self.plugin == QueuePlugin::Capacity { parent } else { 0 };
        let open = (self.real_capability(pool, column) - amount(&self.all[pool].guaranteed_below, column)).max(0);
        let left = open.saturating_add(amount(&own.guarantee, column));
        own.capability.get(&column.name).map_or(left, |_| left.min(amount(&own.capability, column)))
    }

    /// The most that the `proportion` plugin would give the queue, however much it asked for. Each round shares what
    /// is left by weight, among the queues that still want more.
    fn deserved(&self, queue: usize, column: &Column) -> i64 {
        struct Bid {
            queue: usize,
            most: f64,
            given: f64,
        }
        let bid = |(at, own): (usize, &QueueAccount)| {
            let asked = amount(&own.allocated, column).saturating_add(amount(&own.pending, column));
            let most = self.real_capability(at, column).min(if at == queue { i64::MAX } else { asked });
            Bid { queue: at, most: most.max(amount(&own.guarantee, column)) as f64, given: 0.0 }
        };
        let active = self.all.iter().enumerate().filter(|(at, own)| *at == queue || own.is_active && *at != 0);
        let (mut bids, mut left): (Vec<_>, _) = (active.map(bid).collect(), column.total as f64);
        loop {
            let (round, weights) = (left, bids.iter().map(|bid| self.all[bid.queue].weight).sum::<f64>());
            for bid in &mut bids {
                let own = &self.all[bid.queue];
                let given =
                    (bid.given + round * own.weight / weights).max(amount(&own.guarantee, column) as f64).min(bid.most);
                left -= given - std::mem::replace(&mut bid.given, given);
            }
            let given = bids.iter().find(|bid| bid.queue == queue).map_or(0.0, |bid| bid.given);
            let before = bids.len();
            bids.retain(|bid| bid.given < bid.most);
            if left <= 0.0 || bids.len() == before || bids.iter().all(|bid| bid.queue != queue) {
                // The margin makes up for rounding in the divisions.
                return (given * (1.0 + 1e-12)) as i64;
            }
        }
    }

    /// Another queue that holds more accelerators than its share, and lets Volcano take them back.
    fn debtor(&self, queue: usize, ledger: &Ledger) -> Option<&'a str> {
        let competing = self.all.iter().enumerate().filter(|&(at, own)| at == queue || own.is_active && at != 0);
        let weights: f64 = competing.map(|(_, own)| own.weight).sum();
        let mut others = volcano::queues(self.inventory).filter(|other| other.is_reclaimable());
        let exceeds = |other: &volcano::VolcanoQueue| {
            let Some(&at) = self.by_name.get(other.name()) else { return false };
            let share = |column: &Column| match self.plugin {
                QueuePlugin::Capacity => amount(&other.deserved(), column) as f64,
                QueuePlugin::Proportion => column.total as f64 * self.all[at].weight / weights,
            };
            let is_over = |column: &Column| amount(&self.all[at].allocated, column) as f64 > share(column);
            self.lineage(queue).all(|own| own != at) && ledger.accelerators().any(is_over)
        };
        others.find(exceeds).map(volcano::VolcanoQueue::name)
    }

    fn lineage(&self, queue: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(queue), |&at| self.all[at].parent)
    }
}

impl<'a> Queues<'a> for VolcanoQueues<'a> {
    fn open(&mut self, workload: &Workload<'a>) -> Option<usize> {
        workload.volcano_queue.as_ref().map(|name| self.position(name))
    }

    fn check(&self, workload: &Workload<'a>, _: bool, found: &mut Preflight) {
        let Some(name) = &workload.volcano_queue else { return };
        match self.inventory.find(Resource::VOLCANO_QUEUE, "", name) {
            Lookup::Found(queue) => {
                if let Some(state) = volcano::VolcanoQueue(queue).closure() {
                    found.reported(format!("queue `{name}` is {state}"), false);
                }
                if self.hides_pod_groups {
                    found.doubt(UncertainAbout::Fits, unlisted(Resource::VOLCANO_POD_GROUP));
                }
            }
            _ if name == DEFAULT_QUEUE => {}
            Lookup::Absent => found.reported(format!("the cluster has no queue `{}`", words::excerpt(name)), true),
            Lookup::Unknown => found.doubt(UncertainAbout::Fits, unlisted(Resource::VOLCANO_QUEUE)),
        }
        let spec = workload.job.gang().volcano_spec;
        if spec["networkTopology"].exists() && spec["networkTopology"]["mode"].str() != "soft" {
            found.unmodelled(UncertainAbout::Fits, "its PodGroup has a hard `networkTopology`");
        }
        if spec["subGroupPolicy"].items().iter().any(|policy| policy["networkTopology"].exists()) {
            found.unmodelled(UncertainAbout::Fits, "its partitions have a `networkTopology`");
        }
    }

    fn gate(&self, workload: &'a Workload<'a>, queue: usize, ledger: &Ledger, when_empty: bool) -> BoxedGate<'_, 'a> {
        Box::new(self.headroom(workload, queue, ledger, when_empty))
    }

    fn held_by(&self, _: &Workload<'a>, queue: usize, own: &OwnPod<'a>, _: &Node) -> Usage<'a> {
        if own.pod.terminating {
            return Vec::new();
        }
        let counted = |name: &str| self.all[queue].allocated.get(name).unwrap_or_default().max(Quantity::ZERO);
        own.pod.requests.iter().map(|(name, amount)| (("", name.as_str()), amount.min(counted(name)))).collect()
    }

    fn charge(&mut self, queue: usize, (_, resource): QuotaKey<'a>, amount: Quantity) {
        self.allocate(queue, &[(Text::from(resource), amount)].into_iter().collect());
    }

    fn forget(&mut self, pod: &'a ClusterPod) {
        let group = |name: &Text| self.inventory.find(Resource::VOLCANO_POD_GROUP, &pod.namespace, name).found();
        if let (Some(group), false) = (pod.group.as_ref().and_then(group), pod.terminating) {
            let queue = self.position(PodGroup(group).queue());
            pod.requests.iter().for_each(|(name, amount)| self.charge(queue, ("", name), Quantity::ZERO - amount));
        }
    }

    fn wait(&mut self, workload: &Workload<'a>, queue: usize, counts: &[u32]) {
        self.ask(queue, &workload.requests(counts));
    }

    /// A snapshot does not show whether the scheduler runs its `preempt` and `reclaim` actions.
    fn may_make_room(&self, workload: &Workload<'a>, queue: usize, limit: &Limit, ledger: &Ledger) -> Option<String> {
        let outranks = self.all[queue].lowest_priority.is_some_and(|lowest| lowest < workload.priority());
        let deed = match limit {
            Limit::Blocked(_) => return None,
            _ if outranks => "preempt Pods of lower priority in its queue".into(),
            Limit::Budget(_) => return None,
            Limit::Nodes(_) => format!("reclaim GPUs from queue `{}`", self.debtor(queue, ledger)?),
        };
        Some(format!("Volcano may {deed}, which muster does not model"))
    }
}

impl<'a> Gate<'a> for Headroom<'a> {
    fn consider(&mut self, sized: &dyn Fn() -> Job) {
        self.min_resources = self.workload.min_resources(&sized());
    }

    fn admit(&self, counts: &[u32], _: &[(usize, &str)]) -> Result<QuotaGrant<'a>, Option<Limit>> {
        let needed = self.workload.requests(counts);
        if let Some(excess) = self.to_allocate.iter().find_map(|line| line.excess(&needed, self.workload, false)) {
            return Err(Some(Limit::Budget(excess)));
        }
        let usage = self.workload.by_role().flat_map(|pod_set| {
            pod_set.requests.iter().map(|(name, amount)| (("", name.as_str()), amount * counts[pod_set.role]))
        });
        Ok(QuotaGrant { flavors: Vec::new(), usage: usage.collect() })
    }

    fn last_limit(&self) -> Option<Limit> {
        self.to_enqueue.iter().find_map(|line| line.excess(&self.min_resources, self.workload, true)).map(Limit::Budget)
    }
}

impl QueueBound {
    fn excess(&self, amounts: &Resources, workload: &Workload, is_min_resources: bool) -> Option<Box<Excess>> {
        let left = self.hard.saturating_sub(self.used).clamp(0, self.hard.max(0));
        let needed = amounts.get(&self.resource).filter(|&needed| ledger::counted(&self.resource, needed) > left)?;
        let hungriest = workload.by_role().max_by_key(|pod_set| pod_set.requests.get(&self.resource))?;
        Some(Box::new(Excess {
            role: hungriest.role,
            title: self.title.clone(),
            key: self.resource.clone(),
            needed,
            left: ledger::quantity(&self.resource, left),
            hard: ledger::quantity(&self.resource, self.hard),
            is_min_resources,
        }))
    }
}
