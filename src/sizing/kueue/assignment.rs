//! Kueue's choice of flavors: each role gets one of each resource group, by quota alone and before any node is seen.

use std::cmp::Reverse;

use super::Kueue;
use super::applicant::Applicant;
use super::cohorts::Balance;
use super::preemption::VictimSearch;
use crate::cluster::kueue::QueuePolicy;
use crate::k8s::quantity::Quantity;
use crate::sizing::flavors::{Flavor, QueueRequest};
use crate::sizing::limit::Excess;
use crate::sizing::usage::{QuotaKey, Usage, amount_of};

#[derive(Default)]
pub struct FlavorAssignment<'r, 'a> {
    pub flavors: Vec<(usize, &'r Flavor<'a>)>,
    /// Each key is here once.
    pub usage: Usage<'a>,
    /// The keys of which too little is free.
    pub short: Vec<QuotaKey<'a>>,
    /// How far up the tree of cohorts it has to borrow.
    pub loan: usize,
}

/// A role for which no flavor of a resource group will do.
pub struct Impasse<'r, 'a> {
    role: usize,
    request: &'r QueueRequest<'a>,
    flavors: Vec<&'r Flavor<'a>>,
    /// What the roles before it were given.
    usage: Usage<'a>,
}

/// What it takes to get some quota. The best comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FitMode {
    /// Evictions could free it, but there is nobody to evict.
    Waiting,
    EvictsInQueue,
    EvictsInCohort,
    Free,
}

#[derive(Clone, Copy)]
struct Grade {
    mode: FitMode,
    loan: usize,
}

impl Grade {
    const BEST: Self = Self { mode: FitMode::Free, loan: 0 };

    /// The greater is preferred.
    fn merit(self, policy: QueuePolicy) -> impl Ord {
        let first = if policy.prefers_evicting { self.loan } else { 0 };
        (self.mode != FitMode::Waiting, Reverse(first), self.mode, Reverse(self.loan))
    }

    fn ends_search(self, policy: QueuePolicy) -> bool {
        let is_content = self.mode == FitMode::Free || self.mode != FitMode::Waiting && !policy.avoids_evicting;
        is_content && (self.loan == 0 || !policy.avoids_borrowing)
    }
}

impl FlavorAssignment<'_, '_> {
    pub fn has_topology(&self) -> bool {
        self.flavors.iter().any(|(_, flavor)| !flavor.levels.is_empty())
    }
}

impl<'r, 'a> Applicant<'r, 'a> {
    /// With `evictions`, a flavor may be chosen that has too little free.
    pub fn assign(
        &self,
        balance: &Balance<'_, 'a>,
        evictions: Option<&Kueue<'a>>,
        counts: &[u32],
        passed_over: &[(usize, &str)],
    ) -> Result<FlavorAssignment<'r, 'a>, Impasse<'r, 'a>> {
        let mut assignment = FlavorAssignment::default();
        for (role, request, flavors) in self.groups() {
            let open = flavors.iter().filter(|flavor| !passed_over.contains(&(role, flavor.name())));
            let mut best: Option<(Grade, &Flavor, Vec<_>)> = None;
            for flavor in open.clone() {
                let graded = request.usage(flavor, counts[role]).map(|(key, amount)| {
                    let needed = amount + amount_of(&assignment.usage, key);
                    Some((key, needed, self.grade(balance, evictions, key, needed)?))
                });
                let Some(lines) = graded.collect::<Option<Vec<_>>>() else { continue };
                let worst = lines.iter().map(|(.., grade)| *grade).min_by_key(|grade| grade.merit(self.policy));
                let grade = worst.unwrap_or(Grade::BEST);
                let is_final = grade.ends_search(self.policy);
                if is_final || best.as_ref().is_none_or(|(it, ..)| grade.merit(self.policy) > it.merit(self.policy)) {
                    best = Some((grade, flavor, lines));
                }
                if is_final {
                    break;
                }
            }
            let Some((_, flavor, lines)) = best else {
                return Err(Impasse { role, request, flavors: open.collect(), usage: assignment.usage });
            };
            assignment.flavors.push((role, flavor));
            for (key, needed, grade) in lines {
                assignment.usage.retain(|(own, _)| *own != key);
                assignment.usage.push((key, needed));
                assignment.short.extend((grade.mode != FitMode::Free).then_some(key));
                assignment.loan = assignment.loan.max(grade.loan);
            }
        }
        Ok(assignment)
    }

    /// `None` if the queue cannot get this much.
    fn grade(
        &self,
        balance: &Balance<'_, 'a>,
        evictions: Option<&Kueue<'a>>,
        key: QuotaKey<'a>,
        needed: Quantity,
    ) -> Option<Grade> {
        let (loan, may_reclaim) = balance.loan(self.queue, key, needed);
        if needed <= balance.available(self.queue, key) {
            return Some(Grade { mode: FitMode::Free, loan });
        }
        let kueue = evictions?;
        let may_evict =
            needed <= balance.nominal(self.queue, key) || may_reclaim || self.policy.while_borrowing.is_some();
        if !may_evict || needed > kueue.cohorts.balance(true).available(self.queue, key) {
            return None;
        }
        let (usage, short) = ([(key, needed)], [key]);
        let Some((victims, after)) = VictimSearch::new(kueue, self, &usage, &short).victims(&mut |_| true) else {
            return Some(Grade { mode: FitMode::Waiting, loan });
        };
        let is_in_queue = victims.iter().any(|&victim| kueue.tickets.all[victim].queue == self.queue);
        let mode = if is_in_queue { FitMode::EvictsInQueue } else { FitMode::EvictsInCohort };
        Some(Grade { mode, loan: after.loan(self.queue, key, needed).0 })
    }

    /// The flavor that comes nearest. `None` if there was none to try.
    pub fn excess(
        &self,
        impasse: &Impasse<'r, 'a>,
        counts: &[u32],
        now: &Balance<'_, 'a>,
        empty: &Balance<'_, 'a>,
    ) -> Option<Excess> {
        let Impasse { role, request, flavors, usage } = impasse;
        let short = flavors.iter().rev().filter_map(|flavor| {
            let mut lines = request.usage(flavor, counts[*role]);
            lines.find(|&(key, amount)| amount + amount_of(usage, key) > now.available(self.queue, key))
        });
        let (key, _) = short.max_by_key(|&(key, _)| now.available(self.queue, key))?;
        // Only a role with no other flavor is sure to draw on this one too.
        let sharers = self.groups().filter(|(other, _, flavors)| other == role || flavors.len() == 1);
        let costs: Vec<_> = sharers
            .flat_map(|(role, request, flavors)| flavors.iter().flat_map(move |it| request.usage(it, counts[role])))
            .collect();
        let loans = self.holder.cohort().map(|name| format!(", with loans from cohort `{name}`,")).unwrap_or_default();
        Some(Excess {
            role: *role,
            title: format!("flavor `{}` of ClusterQueue `{}`{loans}", key.0, self.holder.name()),
            key: key.1.into(),
            needed: amount_of(&costs, key),
            left: now.available(self.queue, key),
            hard: empty.available(self.queue, key),
            is_min_resources: false,
        })
    }
}
