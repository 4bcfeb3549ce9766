//! What keeps a job out of its Kueue queue at any size, and what the snapshot or the model leaves open.

use super::Kueue;
use super::applicant::Applicant;
use super::tickets::TicketState;
use crate::base::words;
use crate::cluster::kueue::{KueueRefusal, QuotaHolder, Route, VictimPolicy};
use crate::cluster::{Lookup, Resource, selector};
use crate::job::KUEUE_PRIORITY_LABEL;
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::sizing::limit::Blocker;
use crate::sizing::preflight::{Preflight, UncertainAbout, unlisted};
use crate::sizing::workload::Workload;

impl<'a> Kueue<'a> {
    pub(super) fn check_route(
        &self,
        workload: &Workload<'a>,
        route: &Route<'a>,
        is_on_cluster: bool,
        found: &mut Preflight,
    ) {
        let (job, inventory) = (workload.job, self.inventory);
        let mut requests = Resources::default();
        workload.by_role().for_each(|pod_set| requests.raise_to(&pod_set.queued.requests));
        for refusal in route.refusals(job.namespace_or_default(), &requests, inventory, &self.settings.accelerators) {
            match refusal {
                KueueRefusal::Uncovered { is_certain: false, .. } => {
                    found.doubt(
                        UncertainAbout::Fits,
                        format!("{refusal}, and Kueue may or may not be set to leave that out"),
                    );
                }
                _ => found.reported(refusal.to_string(), !matches!(refusal, KueueRefusal::OnHold { .. })),
            }
        }
        let Some(queue) = route.queue else {
            return found
                .doubt(UncertainAbout::Fits, format!("the snapshot does not show Kueue's queue `{}`", route.name));
        };
        let class = job.queued_object().labels()[KUEUE_PRIORITY_LABEL].non_empty().map(|class| class.str());
        if let Some(class) = class.filter(|it| inventory.find(Resource::WORKLOAD_PRIORITY_CLASS, "", it).is_absent()) {
            found.reported(format!("its WorkloadPriorityClass `{}` does not exist", words::excerpt(class)), true);
        }
        self.check_flavors(queue, found);
        let (name, namespace) = (queue.name(), job.namespace_or_default());
        let is_known = inventory.find(Resource::NAMESPACE, "", namespace).found().is_some();
        if !is_known && !selector::selects(queue.namespace_selector(), &inventory.namespace_labels(namespace)) {
            let reason = format!("the snapshot does not show whether ClusterQueue `{name}` selects `{namespace}`");
            found.doubt(UncertainAbout::Fits, reason);
        }
        if queue.cohort().is_some() && !inventory.knows_all(Resource::COHORT) {
            found.doubt(UncertainAbout::Everything, unlisted(Resource::COHORT));
        }
        if self.cohorts.position(name).is_some_and(|at| self.cohorts.has_cycle(at)) {
            let reason = format!("the cohorts above ClusterQueue `{name}` form a cycle, so Kueue admits nothing there");
            found.blockers.push(Blocker::passing(0, reason, "remove the `parentName` of the top cohort"));
        }
        if queue.is_terminating() {
            found.blockers.push(Blocker::passing(
                0,
                format!("ClusterQueue `{name}` is being deleted"),
                "use another queue",
            ));
        }
        let object = job.queued_object();
        let mut keys = ["kueue.x-k8s.io/prebuilt-workload-name", "kueue.x-k8s.io/admission-gated-by"].into_iter();
        if let Some(key) = keys.find(|key| object.labels()[*key].or(&object.annotations()[*key]).exists()) {
            found.unmodelled(UncertainAbout::Now, &format!("by `{key}` another controller has a say in its admission"));
        }
        if queue.has_admission_checks() {
            found.unmodelled(UncertainAbout::Everything, &format!("ClusterQueue `{name}` has admission checks"));
        }
        if !queue.policy().is_strict || queue.pending() == Some(0) {
            return;
        }
        // A job that is on the cluster already, or that has a priority, may be at the head of the queue itself.
        let has_priority = class.is_some() || workload.by_role().any(|it| !it.spec["priorityClassName"].is_empty());
        match (inventory.knows_all(Resource::WORKLOAD), queue.pending()) {
            (true, _) if self.priority(workload).is_some() && !queue.shares_fairly() => {}
            (false, Some(waiting)) if !is_on_cluster && !has_priority => {
                let ahead = words::count(waiting, "workload");
                let reason = format!("ClusterQueue `{name}` is `StrictFIFO`, and has {ahead} ahead of it");
                found.blockers.push(Blocker::passing(0, reason, "let it wait, or use another queue"));
            }
            (is_listed, _) => {
                let about = if is_listed { UncertainAbout::Now } else { UncertainAbout::Fits };
                found.doubt(about, format!("ClusterQueue `{name}` is `StrictFIFO`, and others may wait ahead of it"));
            }
        }
    }

    fn check_flavors(&self, queue: QuotaHolder, found: &mut Preflight) {
        for flavor in queue.groups().flat_map(|group| group.flavors()) {
            let object = self.inventory.find(Resource::RESOURCE_FLAVOR, "", flavor.name()).found();
            let topology = object.and_then(|object| object["spec"]["topologyName"].as_str());
            let needed = [(Resource::RESOURCE_FLAVOR, Some(flavor.name())), (Resource::TOPOLOGY, topology)];
            for (resource, name) in needed.into_iter().filter_map(|(resource, name)| Some((resource, name?))) {
                match self.inventory.find(resource, "", name) {
                    Lookup::Found(_) => {}
                    Lookup::Unknown => found.doubt(UncertainAbout::Everything, unlisted(resource)),
                    Lookup::Absent => {
                        let (queue, kind) = (queue.name(), resource.kind);
                        let reason = format!("ClusterQueue `{queue}` is inactive without its {kind} `{name}`");
                        found.blockers.push(Blocker::passing(0, reason, format!("add the {kind} to the repo")));
                    }
                }
            }
        }
    }

    /// Why muster cannot say whom Kueue would evict for the job.
    pub fn blind_spot(&self, workload: &Workload, queue: usize) -> Option<String> {
        if !self.inventory.knows_all(Resource::WORKLOAD) {
            Some(unlisted(Resource::WORKLOAD))
        } else if self.priority(workload).is_none() {
            Some("the snapshot does not show its priority".into())
        } else {
            self.shares_fairly(queue).then(|| "muster does not model Kueue's fair sharing".into())
        }
    }

    /// Whether Kueue would rather evict than give the job what is free: fewer Pods, a later flavor or a loan.
    pub fn may_evict_instead(&self, applicant: &Applicant<'_, 'a>, counts: &[u32], may_shrink: bool) -> bool {
        let Ok(free) = applicant.assign(&self.cohorts.balance(false), None, counts, &[]) else { return may_shrink };
        let policy = applicant.policy;
        let has_choice = applicant.groups().any(|(.., flavors)| flavors.len() > 1);
        let has_firsts = applicant
            .groups()
            .zip(&free.flavors)
            .all(|((.., flavors), (_, given))| flavors.first().is_some_and(|first| first.name() == given.name()));
        let shuns_loan = policy.prefers_evicting || (policy.avoids_borrowing && !policy.avoids_evicting);
        has_choice && ((free.loan > 0 && shuns_loan) || (!has_firsts && !policy.avoids_evicting))
    }

    /// Whether some Workload may hold quota that the job needs and may take.
    pub fn may_have_victims(&self, workload: &Workload, applicant: &Applicant<'_, 'a>, counts: &[u32]) -> bool {
        let (queue, policy, balance) = (applicant.queue, applicant.policy, self.cohorts.balance(false));
        let has_topology = applicant.groups().flat_map(|(.., flavors)| flavors).any(|it| !it.levels.is_empty());
        let is_content = !has_topology
            && applicant.assign(&balance, None, counts, &[]).is_ok()
            && !self.may_evict_instead(applicant, counts, false);
        if !policy.may_evict() || is_content {
            return false;
        }
        let keys = applicant.groups().flat_map(|(role, request, flavors)| {
            flavors.iter().flat_map(move |flavor| request.usage(flavor, counts[role])).map(|(key, _)| key)
        });
        let keys: Vec<_> = keys.collect();
        let is_known = self.inventory.knows_all(Resource::WORKLOAD) && self.priority(workload).is_some();
        let has_victim = |other: usize, victims: VictimPolicy| {
            let admitted = self.tickets.admitted_in[other].iter().map(|&at| &self.tickets.all[at]);
            let lowest = admitted.filter(|it| it.state == TicketState::Admitted).map(|it| it.priority()).next();
            let is_outranked =
                !is_known || victims == VictimPolicy::Any || lowest.is_some_and(|it| it < applicant.priority());
            victims != VictimPolicy::Nobody
                && is_outranked
                && keys.iter().any(|&it| balance.used(other, it) > Quantity::ZERO)
        };
        let mut borrowers =
            self.cohorts.family(queue).filter(|&(it, ..)| it != queue && balance.borrows_any(it, &keys));
        has_victim(queue, policy.within_queue) || borrowers.any(|(other, ..)| has_victim(other, policy.within_cohort))
    }

    /// Notes the waiting Workloads that may or may not come before a job that borrows this far.
    pub fn check_rivals(&self, applicant: &Applicant, loan: usize, found: &mut Preflight) {
        let family = &self.families[self.cohorts.members[applicant.queue].root];
        if let Some(ticket) = family.guessed_start {
            let cause = if family.shares_fairly { "fair sharing" } else { "its topology" };
            let name = self.tickets.all[ticket].name();
            found.unmodelled(UncertainAbout::Wait, &format!("whether {name} starts before it depends on {cause}"));
        }
        if self.inventory.knows_all(Resource::WORKLOAD) {
            return;
        }
        let mut crowded = self.cohorts.family(applicant.queue).filter(|(_, holder, _)| holder.pending() > Some(0));
        let rival = crowded.find(|&(other, _, policy)| {
            let keeps_quota = policy.is_strict && policy.within_cohort != VictimPolicy::Any;
            family.has_changed || loan > 0 && other != applicant.queue && keeps_quota
        });
        if let Some((_, holder, _)) = rival {
            let (name, unseen) = (holder.name(), unlisted(Resource::WORKLOAD));
            found.doubt(
                UncertainAbout::Fits,
                format!("jobs that wait in ClusterQueue `{name}` may come first, and {unseen}"),
            );
        }
    }
}
