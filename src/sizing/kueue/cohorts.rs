//! Kueue's quota: what each ClusterQueue can still take, with what its cohort lends.

use std::collections::{BTreeMap, HashMap};

use crate::cluster::kueue::{QueuePolicy, QuotaHolder};
use crate::cluster::{Inventory, Resource};
use crate::k8s::quantity::Quantity;
use crate::sizing::usage::QuotaKey;

/// What a queue or a cohort has of one resource of one flavor.
#[derive(Clone, Copy, Default)]
struct QuotaShare {
    /// Its nominal quota, and all that its children lend.
    total: Quantity,
    /// A queue's reservations, or what the children of a cohort use beyond what they keep.
    used: Quantity,
    borrowing_limit: Option<Quantity>,
    lending_limit: Option<Quantity>,
}

#[derive(Default)]
pub struct CohortMember<'a> {
    /// A cohort has neither.
    pub queue: Option<(QuotaHolder<'a>, QueuePolicy)>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub root: usize,
    /// Whether it is a root only because its parent is below it.
    pub closes_cycle: bool,
    /// The number of steps down to its farthest queue.
    height: usize,
    /// There are few, so a list is faster than a map.
    shares: Vec<(QuotaKey<'a>, QuotaShare)>,
}

/// The queues and the cohorts, as a forest.
#[derive(Default)]
pub struct Cohorts<'a> {
    pub members: Vec<CohortMember<'a>>,
    queues: HashMap<&'a str, usize>,
    cohorts: HashMap<&'a str, usize>,
}

/// The usage of the forest with changes that are only being tried.
pub struct Balance<'c, 'a> {
    cohorts: &'c Cohorts<'a>,
    is_empty: bool,
    /// By member, and by position among its shares.
    changed: BTreeMap<(usize, usize), QuotaShare>,
}

impl QuotaShare {
    /// What it lends to nobody.
    fn kept(self) -> Quantity {
        self.lending_limit.map_or(Quantity::ZERO, |limit| positive(self.total - limit))
    }

    fn lent(self) -> Quantity {
        self.total - self.kept()
    }

    fn used_of_parent(self) -> Quantity {
        positive(self.used - self.kept())
    }

    /// Adds quota and usage, and gives the parts of both that reach its parent.
    fn add(&mut self, (quota, usage): (Quantity, Quantity)) -> (Quantity, Quantity) {
        let before = *self;
        (self.total, self.used) = (self.total + quota, self.used + usage);
        (self.lent() - before.lent(), self.used_of_parent() - before.used_of_parent())
    }
}

impl<'a> CohortMember<'a> {
    fn position(&self, key: QuotaKey) -> Option<usize> {
        self.shares.iter().position(|(own, _)| own.1 == key.1 && own.0 == key.0)
    }

    fn share(&mut self, key: QuotaKey<'a>) -> &mut QuotaShare {
        let at = self.position(key).unwrap_or_else(|| {
            self.shares.push((key, QuotaShare::default()));
            self.shares.len() - 1
        });
        &mut self.shares[at].1
    }
}

fn positive(amount: Quantity) -> Quantity {
    amount.max(Quantity::ZERO)
}

impl<'a> Cohorts<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let mut forest = Self::default();
        let mut holders = Vec::new();
        for cohort in inventory.list(Resource::COHORT, "").map(QuotaHolder) {
            holders.push((forest.cohort(cohort.name()), cohort));
        }
        for queue in inventory.list(Resource::CLUSTER_QUEUE, "").map(QuotaHolder) {
            forest.queues.insert(queue.name(), forest.members.len());
            holders.push((forest.members.len(), queue));
            forest.members.push(CohortMember { queue: Some((queue, queue.policy())), ..CohortMember::default() });
        }
        for &(member, holder) in &holders {
            let parent = holder.cohort().map(|name| forest.cohort(name));
            if let Some(parent) = parent.filter(|&parent| forest.lineage(parent).all(|it| it != member)) {
                forest.members[member].parent = Some(parent);
                forest.members[parent].children.push(member);
            } else {
                forest.members[member].closes_cycle = parent.is_some();
            }
            for (flavor, quota) in holder.quotas() {
                let share = forest.members[member].share((flavor, quota.resource));
                (share.borrowing_limit, share.lending_limit) = (quota.borrowing_limit, quota.lending_limit);
            }
        }
        for member in 0..forest.members.len() {
            for (steps, ancestor) in forest.lineage(member).collect::<Vec<_>>().into_iter().enumerate() {
                forest.members[ancestor].height = forest.members[ancestor].height.max(steps);
                forest.members[member].root = ancestor;
            }
        }
        for (member, holder) in holders {
            for (flavor, quota) in holder.quotas() {
                forest.add(member, (flavor, quota.resource), (quota.nominal, holder.reserved(flavor, quota.resource)));
            }
        }
        forest
    }

    pub fn position(&self, queue: &str) -> Option<usize> {
        self.queues.get(queue).copied()
    }

    /// The queue or the cohort of this name.
    pub fn member(&self, resource: Resource, name: &str) -> Option<usize> {
        if resource == Resource::COHORT { self.cohorts.get(name).copied() } else { self.position(name) }
    }

    /// Whether the cohorts above the queue form a cycle, in which Kueue admits nothing.
    pub fn has_cycle(&self, queue: usize) -> bool {
        self.members[self.members[queue].root].closes_cycle
    }

    /// The ClusterQueues that can lend to this one, and itself.
    pub fn family(&self, queue: usize) -> impl Iterator<Item = (usize, QuotaHolder<'a>, QueuePolicy)> {
        let related = self.members.iter().enumerate().filter(move |(_, it)| it.root == self.members[queue].root);
        related.filter_map(|(at, member)| member.queue.map(|(holder, policy)| (at, holder, policy)))
    }

    /// A negative amount gives quota back.
    pub fn charge(&mut self, queue: usize, key: QuotaKey<'a>, amount: Quantity) {
        self.add(queue, key, (Quantity::ZERO, amount));
    }

    /// The usage as it is, or as if no queue used anything.
    pub fn balance(&self, is_empty: bool) -> Balance<'_, 'a> {
        Balance { cohorts: self, is_empty, changed: BTreeMap::new() }
    }

    fn add(&mut self, member: usize, key: QuotaKey<'a>, mut amounts: (Quantity, Quantity)) {
        let mut next = Some(member);
        while let Some(member) = next.map(|at| &mut self.members[at]) {
            amounts = member.share(key).add(amounts);
            next = member.parent;
        }
    }

    pub fn lineage(&self, member: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(member), |&at| self.members[at].parent)
    }

    /// A cohort exists as soon as something names it.
    fn cohort(&mut self, name: &'a str) -> usize {
        *self.cohorts.entry(name).or_insert_with(|| {
            self.members.push(CohortMember::default());
            self.members.len() - 1
        })
    }
}

impl<'a> Balance<'_, 'a> {
    pub fn take(&mut self, queue: usize, usage: &[(QuotaKey<'a>, Quantity)]) {
        usage.iter().for_each(|&(key, amount)| self.charge(queue, key, amount));
    }

    pub fn give_back(&mut self, queue: usize, usage: &[(QuotaKey<'a>, Quantity)]) {
        usage.iter().for_each(|&(key, amount)| self.charge(queue, key, Quantity::ZERO - amount));
    }

    fn charge(&mut self, queue: usize, key: QuotaKey<'a>, amount: Quantity) {
        let mut amounts = (Quantity::ZERO, amount);
        for member in self.cohorts.lineage(queue) {
            let mut share = self.share(member, key);
            amounts = share.add(amounts);
            self.changed.extend(self.cohorts.members[member].position(key).map(|at| ((member, at), share)));
        }
    }

    pub fn used(&self, member: usize, key: QuotaKey<'a>) -> Quantity {
        self.share(member, key).used
    }

    pub fn nominal(&self, queue: usize, key: QuotaKey<'a>) -> Quantity {
        self.share(queue, key).total
    }

    /// What a queue may still take before it meets its `borrowingLimit`, if it has one.
    pub fn below_limit(&self, queue: usize, key: QuotaKey<'a>) -> Option<Quantity> {
        let share = self.share(queue, key);
        share.borrowing_limit.map(|limit| share.total + limit - share.used)
    }

    pub fn available(&self, queue: usize, key: QuotaKey<'a>) -> Quantity {
        // What is free is the least of what each level lets through, plus what the levels below it keep.
        let (mut kept_below, mut most) = (Quantity::ZERO, None::<Quantity>);
        for member in self.cohorts.lineage(queue) {
            let share = self.share(member, key);
            let through = if self.cohorts.members[member].parent.is_none() {
                Some(share.total - share.used)
            } else {
                kept_below = kept_below + positive(share.kept() - share.used);
                share.borrowing_limit.map(|limit| share.lent() - share.used_of_parent() + limit)
            };
            most = most.into_iter().chain(through.map(|amount| amount + kept_below)).min();
        }
        positive(most.unwrap_or_default())
    }

    pub fn holds(&self, queue: usize, usage: &[(QuotaKey<'a>, Quantity)]) -> bool {
        usage.iter().all(|&(key, amount)| amount <= self.available(queue, key))
    }

    /// Whether a queue or a cohort would use more than its own quota with `amount` added.
    pub fn borrows(&self, member: usize, key: QuotaKey<'a>, amount: Quantity) -> bool {
        let share = self.share(member, key);
        share.used + amount > share.total
    }

    pub fn borrows_any(&self, member: usize, keys: &[QuotaKey<'a>]) -> bool {
        keys.iter().any(|&key| self.borrows(member, key, Quantity::ZERO))
    }

    /// What is left of `amount` once the member has spent the quota that it lends to nobody.
    pub fn beyond_kept(&self, member: usize, key: QuotaKey<'a>, amount: Quantity) -> Quantity {
        let share = self.share(member, key);
        positive(amount - positive(share.kept() - share.used))
    }

    /// The height of the lowest subtree whose own quota holds `amount` more, and whether there is anything above it.
    pub fn loan(&self, queue: usize, key: QuotaKey<'a>, mut amount: Quantity) -> (usize, bool) {
        let members = &self.cohorts.members;
        for member in self.cohorts.lineage(queue) {
            if !self.borrows(member, key, amount) {
                return (members[member].height, members[member].parent.is_some());
            }
            amount = self.beyond_kept(member, key, amount);
        }
        (members[members[queue].root].height, false)
    }

    fn share(&self, member: usize, key: QuotaKey<'a>) -> QuotaShare {
        let Some(at) = self.cohorts.members[member].position(key) else { return QuotaShare::default() };
        if let Some(&share) = self.changed.get(&(member, at)) {
            return share;
        }
        let share = self.cohorts.members[member].shares[at].1;
        if self.is_empty { QuotaShare { used: Quantity::ZERO, ..share } } else { share }
    }
}
