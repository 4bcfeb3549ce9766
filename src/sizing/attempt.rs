//! Trying counts of one job against the quotas, the queues and the nodes, with no lasting effect.

use super::budget::{Accounts, BudgetCharge, Budgets, QueueId};
use super::devices::Grant;
use super::kueue::{self, TopologyMiss};
use super::ledger::Ledger;
use super::limit::{Blocker, Limit};
use super::obstacles;
use super::packing::Packer;
use super::queues::{BoxedGate, Flavors, Regime, flavors_of};
use super::workload::Workload;
use crate::job::Job;

/// The state of the cluster that an attempt is made in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scenario {
    Now,
    /// It is empty and healthy. With `has_pools`, it has nodes whose place in a topology is not known yet.
    Ideal {
        has_pools: bool,
    },
}

/// Counts are Pods by role, and include the `settled` ones, which need nothing more.
pub struct FitAttempt<'t, 'a> {
    pub workload: &'a Workload<'a>,
    settled: &'t [u32],
    accounts: &'t Accounts<'a>,
    budgets: &'t Budgets<'a>,
    scenario: Scenario,
    gates: Vec<(QueueId, BoxedGate<'t, 'a>)>,
    /// The Pods of each Pod set that the last attempt left to the scheduler.
    pub unpinned: Vec<u32>,
    pub packer: Packer<'t, 'a>,
}

/// Room that an attempt found.
#[derive(Default)]
pub struct Booking<'a> {
    /// The Pod set and the node of each Pod.
    pub seats: Vec<(usize, usize)>,
    pub grants: Vec<Grant>,
    pub charges: Vec<BudgetCharge<'a>>,
    /// The Kueue flavors that it gets.
    pub flavors: Vec<&'a str>,
    pub depends_on_order: bool,
}

/// Why an attempt failed. Explaining a shortage means reading every node, so that waits until a message needs it.
enum Setback {
    Limit(Limit),
    Short(usize),
}

/// What a job that fits is given.
struct Passed<'a> {
    charges: Vec<BudgetCharge<'a>>,
    flavors: Flavors<'a>,
}

impl<T: Into<Limit>> From<T> for Setback {
    fn from(limit: T) -> Self {
        Self::Limit(limit.into())
    }
}

impl<'t, 'a> FitAttempt<'t, 'a> {
    pub fn new(
        workload: &'a Workload<'a>,
        settled: &'t [u32],
        accounts: &'t Accounts<'a>,
        (budgets, ledger): (&'t Budgets<'a>, &'t mut Ledger<'a>),
        scenario: Scenario,
    ) -> Self {
        let is_ideal = scenario != Scenario::Now;
        let gates = budgets.gates(workload, accounts, ledger, is_ideal);
        let packer = Packer::new(workload, ledger, is_ideal);
        Self { workload, settled, accounts, budgets, scenario, gates, unpinned: Vec::new(), packer }
    }

    /// Tells the queues at which size the next attempts take the job. A gang that has started is past that check.
    pub fn consider(&mut self, job: impl Fn() -> Job) {
        if !self.has_started() {
            self.gates.iter_mut().for_each(|(_, gate)| gate.consider(&job));
        }
    }

    pub fn fits(&mut self, counts: &[u32]) -> bool {
        self.run(counts).is_ok()
    }

    pub fn limit(&mut self, counts: &[u32]) -> Option<Limit> {
        self.run(counts).err().map(|stop| self.explain(stop))
    }

    pub fn book(&mut self, counts: &[u32]) -> Result<Booking<'a>, Limit> {
        let Passed { charges, flavors } = self.run(counts).map_err(|stop| self.explain(stop))?;
        let flavors = flavors.iter().map(|(_, flavor)| flavor.name()).collect();
        let (seats, grants) = (self.packer.placed.clone(), self.packer.grants.clone());
        Ok(Booking { seats, grants, charges, flavors, depends_on_order: self.packer.depends_on_order(&self.unpinned) })
    }

    /// Why no queue runs a job with this many Pods in all.
    pub fn refusal(&self, counts: &[u32]) -> Option<Blocker> {
        self.gates.iter().find_map(|(_, gate)| gate.refuses(counts))
    }

    pub fn regimes(&self, counts: &[u32]) -> Vec<Regime<'a>> {
        self.gates.iter().map(|(_, gate)| gate.regime(counts)).collect()
    }

    fn has_started(&self) -> bool {
        self.settled.iter().any(|&pods| pods > 0)
    }

    fn explain(&self, stop: Setback) -> Limit {
        match stop {
            Setback::Limit(limit) => limit,
            Setback::Short(pod_set) => {
                Limit::Nodes(Box::new(obstacles::shortfall(&self.packer, self.workload, pod_set)))
            }
        }
    }

    fn run(&mut self, counts: &[u32]) -> Result<Passed<'a>, Setback> {
        let missing: Vec<_> = counts.iter().zip(self.settled).map(|(count, has)| count.saturating_sub(*has)).collect();
        if let Some(blocker) = self.refusal(counts) {
            return Err(blocker.into());
        }
        let charges =
            self.budgets.price(self.accounts, &missing, self.scenario != Scenario::Now).map_err(Limit::Budget)?;
        let mut passed = self.admit_and_place(&missing)?;
        passed.charges.extend(charges);
        self.gates.iter().find_map(|(_, gate)| gate.last_limit()).map_or(Ok(passed), |limit| Err(limit.into()))
    }

    fn admit(&self, missing: &[u32], passed_over: &[(usize, &str)]) -> Result<Passed<'a>, Option<Limit>> {
        let mut passed = Passed { charges: Vec::new(), flavors: Vec::new() };
        for (queue, gate) in &self.gates {
            let admission = gate.admit(missing, passed_over)?;
            passed.flavors.extend(admission.flavors);
            passed
                .charges
                .extend(admission.usage.into_iter().map(|(key, amount)| BudgetCharge::Queue(*queue, key, amount)));
        }
        Ok(passed)
    }

    /// A queue goes on to the next flavor only if its topology has no room. On the ideal cluster any flavor will do,
    /// since the job gets a later one whenever the earlier ones are in use.
    fn admit_and_place(&mut self, missing: &[u32]) -> Result<Passed<'a>, Setback> {
        let (mut passed_over, mut last_stop) = (Vec::new(), None);
        loop {
            let passed = match self.admit(missing, &passed_over) {
                Ok(passed) => passed,
                Err(limit) => return Err(last_stop.or(limit.map(Setback::Limit)).unwrap_or(Setback::Short(0))),
            };
            let (role, tries_next, stop) = match self.place(&passed.flavors, missing) {
                Ok(Ok(())) => return Ok(passed),
                Ok(Err(short)) => (self.workload.pod_sets[short].role, false, self.short_of(short)),
                Err(TopologyMiss { role, reason, is_admitted }) => {
                    let remedy = "ask for fewer Pods or a wider level, or make the topology `preferred`";
                    (role, !is_admitted, Blocker::passing(role, reason, remedy).into())
                }
            };
            let (Some(spent), true) =
                (flavors_of(&passed.flavors, role).last(), tries_next || self.scenario != Scenario::Now)
            else {
                return Err(stop);
            };
            passed_over.push((role, spent.name()));
            last_stop = Some(stop);
        }
    }

    /// Pins the roles that have a topology, and packs the others. The inner error is a Pod set that is left short.
    fn place(&mut self, flavors: &Flavors<'a>, missing: &[u32]) -> Result<Result<(), usize>, TopologyMiss> {
        let workload = self.workload;
        self.packer.aim(workload.pod_sets.iter().map(|it| it.placement_in(flavors_of(flavors, it.role))).collect());
        let mut counts = workload.by_pod_set(missing, self.settled);
        let heeds_topology = !self.has_started() && self.scenario != Scenario::Ideal { has_pools: true };
        for roles in if heeds_topology && !flavors.is_empty() { workload.topology_groups() } else { Vec::new() } {
            let Some(flavor) = flavors_of(flavors, roles[0]).find(|flavor| !flavor.levels.is_empty()) else { continue };
            let tree = self.packer.ledger.fleet.domain_tree(&flavor.levels);
            kueue::place(&mut self.packer, workload, &roles, &counts, (flavor.name(), &tree))?;
            for (count, _) in counts.iter_mut().zip(&workload.pod_sets).filter(|(_, it)| roles.contains(&it.role)) {
                *count = 0;
            }
        }
        self.packer.pin();
        self.unpinned = counts;
        Ok(self.packer.pack(&self.unpinned))
    }

    fn short_of(&self, pod_set: usize) -> Setback {
        match self.packer.selector_failure(pod_set).filter(|failure| failure.is_certain) {
            Some(failure) => {
                let (node, name) = (&self.packer.ledger.fleet.nodes[failure.node].name, &failure.attribute);
                let reason = format!(
                    "a selector of its claim reads `{name}`, which a device on `{node}` lacks, and that stops a Pod on every node"
                );
                let remedy = format!("guard the attribute with `has()`, or write `.?{name}.orValue(…)`");
                Blocker::passing(self.workload.pod_sets[pod_set].role, reason, remedy).into()
            }
            None => Setback::Short(pod_set),
        }
    }
}
