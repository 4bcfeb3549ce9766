//! The limits above the nodes, and what each job has taken of them: ResourceQuotas and queues.

use std::collections::HashMap;
use std::ops::Range;

use super::kai::Kai;
use super::kueue::Kueue;
use super::ledger::Ledger;
use super::limit::Excess;
use super::own_pods::OwnPod;
use super::queues::{Admitted, BoxedGate, Flavors, Queues};
use super::usage::QuotaKey;
use super::volcano::VolcanoQueues;
use super::workload::{PodSet, Workload};
use crate::cluster::quota::{Measure, ResourceQuota};
use crate::cluster::{ClusterPod, Inventory};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text};

/// One key of a ResourceQuota.
struct QuotaLine<'a> {
    quota: &'a str,
    key: Text,
    measure: Measure,
    hard: Quantity,
    used: Quantity,
}

/// What one job draws on.
pub struct Accounts<'a> {
    /// Each line of a ResourceQuota, with the Pod sets that it counts.
    lines: Vec<(usize, Vec<&'a PodSet<'a>>)>,
    pub queues: Vec<QueueId>,
    /// The flavors in which Kueue has given it quota already.
    pub admitted: Option<Flavors<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum System {
    Volcano,
    Kai,
    Kueue,
}

/// A queue, by its position in its system.
pub type QueueId = (System, usize);

/// An amount that a job adds to some usage.
pub enum BudgetCharge<'a> {
    Quota(usize, Quantity),
    Queue(QueueId, QuotaKey<'a>, Quantity),
}

pub struct Budgets<'a> {
    inventory: &'a Inventory,
    pods: &'a [ClusterPod],
    lines: Vec<QuotaLine<'a>>,
    /// The lines of each ResourceQuota, by namespace and name.
    quotas: HashMap<(&'a str, &'a str), Range<usize>>,
    volcano: VolcanoQueues<'a>,
    kai: Kai<'a>,
    pub kueue: Kueue<'a>,
}

impl System {
    pub const ALL: [Self; 3] = [Self::Volcano, Self::Kai, Self::Kueue];
}

impl<'a> Budgets<'a> {
    pub fn new(
        inventory: &'a Inventory,
        pods: &'a [ClusterPod],
        volcano: VolcanoQueues<'a>,
        kai: Kai<'a>,
        kueue: Kueue<'a>,
    ) -> Self {
        Self { inventory, pods, lines: Vec::new(), quotas: HashMap::new(), volcano, kai, kueue }
    }

    pub fn system(&self, system: System) -> &dyn Queues<'a> {
        match system {
            System::Volcano => &self.volcano,
            System::Kai => &self.kai,
            System::Kueue => &self.kueue,
        }
    }

    pub fn system_mut(&mut self, system: System) -> &mut dyn Queues<'a> {
        match system {
            System::Volcano => &mut self.volcano,
            System::Kai => &mut self.kai,
            System::Kueue => &mut self.kueue,
        }
    }

    pub fn accounts(&mut self, workload: &'a Workload<'a>) -> Accounts<'a> {
        let (inventory, namespace) = (self.inventory, workload.job.namespace_or_default());
        let mut lines = Vec::new();
        for quota in inventory.quotas(namespace) {
            let counted: Vec<_> = workload.by_role().filter(|pod_set| quota.covers(&pod_set.spec)).collect();
            lines.extend(self.open(namespace, quota).map(|line| (line, counted.clone())));
        }
        let queues = System::ALL.into_iter().filter_map(|it| Some((it, self.system_mut(it).open(workload)?))).collect();
        Accounts { lines, queues, admitted: None }
    }

    /// What each of the job's queues lets it take, now or on the empty cluster.
    pub fn gates(
        &self,
        workload: &'a Workload<'a>,
        accounts: &Accounts<'a>,
        ledger: &Ledger,
        when_empty: bool,
    ) -> Vec<(QueueId, BoxedGate<'_, 'a>)> {
        let gate = |(system, queue): QueueId| -> BoxedGate<'_, 'a> {
            match &accounts.admitted {
                Some(flavors) if system == System::Kueue && !when_empty => Box::new(Admitted(flavors.clone())),
                _ => self.system(system).gate(workload, queue, ledger, when_empty),
            }
        };
        accounts.queues.iter().map(|&queue| (queue, gate(queue))).collect()
    }

    /// What this many more Pods of each role would take of the ResourceQuotas.
    pub fn price(
        &self,
        accounts: &Accounts,
        counts: &[u32],
        when_empty: bool,
    ) -> Result<Vec<BudgetCharge<'a>>, Box<Excess>> {
        let mut charges = Vec::new();
        for (at, pod_sets) in &accounts.lines {
            let QuotaLine { quota, key, measure, hard, used } = &self.lines[*at];
            let left = if when_empty { *hard } else { (*hard - *used).max(Quantity::ZERO) };
            let cost = |it: &PodSet| measure.of_pod(&it.requests, &it.limits, &it.claim_usage) * counts[it.role];
            let needed = pod_sets.iter().fold(Quantity::ZERO, |sum, pod_set| sum + cost(pod_set));
            if needed > left
                && let Some(costliest) = pod_sets.iter().max_by_key(|pod_set| cost(pod_set))
            {
                let (role, title, key) = (costliest.role, format!("ResourceQuota `{quota}`"), key.clone());
                return Err(Box::new(Excess { role, title, key, needed, left, hard: *hard, is_min_resources: false }));
            }
            charges.push(BudgetCharge::Quota(*at, needed));
        }
        Ok(charges)
    }

    pub fn charge(&mut self, charges: &[BudgetCharge<'a>]) {
        charges.iter().for_each(|charge| self.apply(charge, |amount| amount));
    }

    /// Takes one of the job's own Pods out of the usage, and gives what would put it back.
    pub fn refund(
        &mut self,
        workload: &Workload<'a>,
        accounts: &Accounts,
        own: &OwnPod<'a>,
        labels: &Node,
    ) -> Vec<BudgetCharge<'a>> {
        let OwnPod { pod, pod_set, .. } = *own;
        let mut refunds = Vec::new();
        for (at, _) in accounts.lines.iter().filter(|(_, counted)| counted.iter().any(|it| it.role == pod_set.role)) {
            let QuotaLine { measure, used, .. } = &self.lines[*at];
            refunds.push(BudgetCharge::Quota(
                *at,
                measure.of_pod(&pod.requests, &pod.limits, &pod_set.claim_usage).min(*used),
            ));
        }
        for &(system, queue) in if own.is_bound() { &accounts.queues[..] } else { &[] } {
            let held = self.system(system).held_by(workload, queue, own, labels);
            refunds.extend(held.into_iter().map(|(key, amount)| BudgetCharge::Queue((system, queue), key, amount)));
        }
        refunds.iter().for_each(|refund| self.apply(refund, |amount| Quantity::ZERO - amount));
        refunds
    }

    /// Takes a Pod of another job, which is deleted, out of the limits that surely count it.
    pub fn forget(&mut self, pod: &'a ClusterPod) {
        System::ALL.into_iter().for_each(|system| self.system_mut(system).forget(pod));
        for quota in self.inventory.quotas(&pod.namespace).filter(|quota| !quota.is_scoped()) {
            for at in self.open(&pod.namespace, quota) {
                let line = &mut self.lines[at];
                let held = line.measure.of_pod(&pod.requests, &pod.limits, &Resources::default());
                line.used = line.used - held.min(line.used);
            }
        }
    }

    fn apply(&mut self, charge: &BudgetCharge<'a>, signed: fn(Quantity) -> Quantity) {
        match *charge {
            BudgetCharge::Quota(line, amount) => self.lines[line].used = self.lines[line].used + signed(amount),
            BudgetCharge::Queue((system, queue), key, amount) => {
                self.system_mut(system).charge(queue, key, signed(amount))
            }
        }
    }

    fn open(&mut self, namespace: &'a str, quota: ResourceQuota<'a>) -> Range<usize> {
        let read = || {
            // The status lags, and a quota that is new in the repo has none. Pods do not say enough to apply a scope.
            let local =
                if quota.is_scoped() { &[] } else { &self.pods[ClusterPod::in_namespace(self.pods, namespace)] };
            let (first, no_claims) = (self.lines.len(), Resources::default());
            self.lines.extend(quota.hard().filter_map(|(key, hard)| {
                let measure = Measure::of_key(key)?;
                let live = local.iter().filter(|pod| !pod.is_finished());
                let seen =
                    live.fold(Quantity::ZERO, |sum, pod| sum + measure.of_pod(&pod.requests, &pod.limits, &no_claims));
                Some(QuotaLine {
                    quota: quota.name(),
                    key: key.clone(),
                    measure,
                    hard,
                    used: seen.max(quota.used(key)),
                })
            }));
            first..self.lines.len()
        };
        self.quotas.entry((namespace, quota.name())).or_insert_with(read).clone()
    }
}
