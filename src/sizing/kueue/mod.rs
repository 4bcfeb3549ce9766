//! Kueue: its quota, its Workloads, and whom it admits and evicts.

mod applicant;
mod assignment;
mod checks;
mod cohorts;
mod cycle;
mod gate;
mod preemption;
mod tickets;
mod topology_placement;

pub use applicant::Applicant;
pub use assignment::FlavorAssignment;
pub use cycle::{Nomination, Precedence, Start};
pub use tickets::TicketState;
pub use topology_placement::{TopologyMiss, place};

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use jiff::Timestamp;

use self::cohorts::Cohorts;
use self::cycle::Stall;
use self::gate::QuotaGate;
use self::tickets::{Tickets, WaitingList};
use super::flavors::{Flavor, QueueRequest};
use super::ledger::Ledger;
use super::own_pods::OwnPod;
use super::preflight::Preflight;
use super::queues::{BoxedGate, Flavors, Queues};
use super::usage::{QuotaKey, Usage, amount_of};
use super::workload::Workload;
use crate::cluster::kueue::QuotaHolder;
use crate::cluster::{Inventory, Resource, Snapshot, selector};
use crate::config::Settings;
use crate::job::KUEUE_PRIORITY_LABEL;
use crate::k8s::quantity::Quantity;
use crate::yaml::Node;

/// Only Kubernetes' two system classes have a higher priority, and neither of those can be the global default.
const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;

/// What is known of a tree of cohorts, or of a queue that is in none.
#[derive(Clone, Default)]
struct Family {
    shares_fairly: bool,
    /// Whether the plan has freed quota in it, or the repo changes its terms.
    has_changed: bool,
    /// A waiting Workload that the plan has started, though Kueue may not.
    guessed_start: Option<usize>,
}

pub struct Kueue<'a> {
    inventory: &'a Inventory,
    settings: &'a Settings,
    pub cohorts: Cohorts<'a>,
    pub tickets: Tickets<'a>,
    /// By the position of the root.
    families: Vec<Family>,
    /// The stalled heads that the last cycle met.
    stalls: Vec<Stall<'a>>,
    /// The repo's jobs that are left as stalled heads.
    planned_stalls: Vec<Stall<'a>>,
    /// The requests of waiting Workloads, by queue and by the address of the pod sets, which equal ones share.
    shapes: HashMap<(usize, usize), Rc<[QueueRequest<'a>]>>,
    /// Since when each job of the repo that is in line already has waited, by its address.
    queued_since: HashMap<usize, Timestamp>,
    /// Whether Pods have PriorityClasses that the snapshot does not list, one of which may be the global default.
    hides_default_class: bool,
}

impl<'a> Kueue<'a> {
    pub fn new(inventory: &'a Inventory, snapshot: &'a Snapshot, settings: &'a Settings) -> Self {
        let mut cohorts = Cohorts::new(inventory);
        let tickets = Tickets::new(inventory, &cohorts, &snapshot.pods);
        // A queue's status lags behind its Workloads.
        for (queue, admitted) in tickets.admitted_in.iter().enumerate() {
            let mut sums = HashMap::<_, Quantity>::new();
            for &(key, amount) in admitted.iter().flat_map(|&at| &tickets.all[at].usage) {
                sums.entry(key).and_modify(|sum| *sum = *sum + amount).or_insert(amount);
            }
            for (key, sum) in sums {
                let unreported = sum - cohorts.balance(false).used(queue, key);
                cohorts.charge(queue, key, unreported.max(Quantity::ZERO));
            }
        }
        let mut families = vec![Family::default(); cohorts.members.len()];
        for resource in [Resource::COHORT, Resource::CLUSTER_QUEUE] {
            for holder in inventory.list(resource, "").map(QuotaHolder) {
                let Some(member) = cohorts.member(resource, holder.name()) else { continue };
                let family = &mut families[cohorts.members[member].root];
                family.shares_fairly |= holder.shares_fairly();
                family.has_changed |=
                    snapshot.find(resource, "", holder.name()).is_none_or(|it| !holder.is_like(QuotaHolder(it)));
            }
        }
        let (stalls, planned_stalls, shapes, queued_since) = Default::default();
        let hides_default_class = !inventory.knows_all(Resource::PRIORITY_CLASS)
            && inventory.default_priority_class().is_none()
            && snapshot.pods.iter().filter_map(|pod| pod.priority).any(|it| it != 0 && it <= HIGHEST_USER_PRIORITY);
        Self {
            inventory,
            settings,
            cohorts,
            tickets,
            families,
            stalls,
            planned_stalls,
            shapes,
            queued_since,
            hides_default_class,
        }
    }

    /// The job's WorkloadPriorityClass decides, else its Pods' class. `None` if the snapshot does not show the value.
    pub fn priority(&self, workload: &Workload) -> Option<i64> {
        match workload.job.queued_object().labels()[KUEUE_PRIORITY_LABEL].non_empty() {
            Some(class) => {
                self.inventory.find(Resource::WORKLOAD_PRIORITY_CLASS, "", class.str()).found()?["value"].as_int()
            }
            None => {
                let written = workload.job.roles.iter().map(|role| &role.template["spec"]["priorityClassName"]);
                let mut classes = [workload.job.gang().priority_class].into_iter().chain(written.cloned());
                let class = classes.find(|class| !class.is_empty()).unwrap_or_default();
                if class.is_empty() && self.hides_default_class {
                    None
                } else {
                    self.inventory.priority_of_pod(class.str())
                }
            }
        }
    }

    pub fn applicant(&self, workload: &'a Workload<'a>) -> Option<Applicant<'a, 'a>> {
        let queue = self.cohorts.position(workload.cluster_queue()?.name())?;
        let (holder, policy) = self.cohorts.members[queue].queue?;
        let since = self.queued_since.get(&std::ptr::from_ref(workload).addr()).copied();
        let place = (Reverse(self.priority(workload).unwrap_or(0)), since.unwrap_or(Timestamp::MAX));
        let roles = workload.by_role().map(|pod_set| (pod_set.role, &pod_set.queued)).collect();
        Some(Applicant { queue, holder, policy, place, roles })
    }

    /// Kueue gives a Workload a new priority when its job names another WorkloadPriorityClass, or that gets a new value.
    /// `renamed` has the Workloads of the repo's jobs, with the class that each job names.
    pub fn follow_priority_classes(&mut self, renamed: &HashMap<usize, &str>, snapshot: &Snapshot) {
        let (resource, mut queues) = (Resource::WORKLOAD_PRIORITY_CLASS, BTreeSet::new());
        for (at, ticket) in self.tickets.all.iter_mut().enumerate() {
            let class = match (ticket.workload.priority_class(), renamed.get(&at).copied()) {
                (Some((_, false)), _) | (None, None) => continue,
                (_, Some(class)) | (Some((class, _)), None) => class,
            };
            let value = self.inventory.find(resource, "", class).found().and_then(|it| it["value"].as_int());
            let stored = snapshot.find(resource, "", class).and_then(|it| it["value"].as_int());
            let is_edited = value != stored || ticket.workload.priority_class().is_none_or(|(own, _)| own != class);
            if let Some(value) = value.filter(|&value| is_edited && value != ticket.priority()) {
                ticket.place.0 = Reverse(value);
                queues.insert(ticket.queue);
            }
        }
        if !queues.is_empty() {
            self.tickets.put_in_order();
            queues.into_iter().for_each(|queue| self.wake(queue));
        }
    }

    /// Gives a job the place that its Workload has in the queue.
    pub fn keep_place(&mut self, workload: &Workload, since: Timestamp) {
        self.queued_since.insert(std::ptr::from_ref(workload).addr(), since);
    }

    /// The flavors that a job's own Workload was given.
    pub fn flavors_held(&self, workload: &'a Workload<'a>, ticket: usize) -> Flavors<'a> {
        let (assignments, mut held) = (self.tickets.all[ticket].workload.assignments(), Vec::new());
        for pod_set in workload.by_role() {
            let role = &workload.job.roles[pod_set.role].name;
            let own = assignments.iter().find(|it| it["name"].str().eq_ignore_ascii_case(role));
            let given = || own.map_or(assignments, std::slice::from_ref).iter().flat_map(|it| it["flavors"].entries());
            let is_given = |flavor: &&Flavor| given().any(|(_, name)| name.str() == flavor.name());
            let flavors = pod_set.queued.groups.iter().filter_map(|flavors| flavors.iter().find(is_given));
            held.extend(flavors.map(|flavor| (pod_set.role, flavor)));
        }
        held
    }

    /// Changes the state of a Workload, and with it the usage of its queue. It gives the state before.
    pub fn set_state(&mut self, ticket: usize, state: TicketState) -> TicketState {
        let ticket = &mut self.tickets.all[ticket];
        let holds = |state| matches!(state, TicketState::Admitted | TicketState::Started);
        if holds(state) != holds(ticket.state) {
            for &(key, amount) in &ticket.usage {
                self.cohorts.charge(ticket.queue, key, if holds(state) { amount } else { Quantity::ZERO - amount });
            }
        }
        std::mem::replace(&mut ticket.state, state)
    }

    /// Marks the Workloads that wait in the queue's cohort for another try, since a job has left it.
    pub fn wake(&mut self, queue: usize) {
        self.waiting_beside(queue).for_each(|list| (list.next, list.without_victims) = (0, 0));
    }

    /// The same after an eviction has left quota over. They may take that, but need not look for victims again.
    pub fn offer_rest(&mut self, queue: usize) {
        self.waiting_beside(queue).for_each(|list| list.rewind(0));
    }

    fn waiting_beside(&mut self, queue: usize) -> impl Iterator<Item = &mut WaitingList> {
        let (members, root) = (&self.cohorts.members, self.cohorts.members[queue].root);
        self.families[root].has_changed = true;
        self.tickets.waiting.iter_mut().filter(move |(at, _)| members[**at].root == root).map(|(_, list)| list)
    }

    /// Whether the victims held more of what was short than the job takes.
    pub fn leaves_over(&self, assignment: &FlavorAssignment<'_, 'a>, victims: &[(usize, bool)]) -> bool {
        let freed: Vec<_> = victims.iter().flat_map(|&(at, _)| self.tickets.all[at].usage.iter().copied()).collect();
        assignment.short.iter().any(|&key| amount_of(&freed, key) > amount_of(&assignment.usage, key))
    }

    /// Leaves a job that gets no quota at the head of its queue, if that is `StrictFIFO`.
    pub fn leave_at_head(&mut self, workload: &'a Workload<'a>, counts: &[u32]) {
        let Some(applicant) = self.applicant(workload).filter(|it| it.policy.is_strict) else { return };
        if self
            .planned_stalls
            .iter()
            .any(|stall| stall.queue == applicant.queue && stall.precedence.1 <= applicant.place)
        {
            return;
        }
        if let Err(assignment) = self.nominate(&applicant, counts, &mut |_, _, _| true) {
            let name = format!("{}/{}", workload.job.namespace_or_default(), workload.job.name);
            self.planned_stalls.push(self.stall(&applicant, name, assignment));
        }
    }

    fn shares_fairly(&self, queue: usize) -> bool {
        self.families[self.cohorts.members[queue].root].shares_fairly
    }
}

impl<'a> Queues<'a> for Kueue<'a> {
    fn open(&mut self, workload: &Workload<'a>) -> Option<usize> {
        self.cohorts.position(workload.cluster_queue()?.name())
    }

    fn check(&self, workload: &Workload<'a>, is_on_cluster: bool, found: &mut Preflight) {
        if let Some(route) = &workload.route {
            self.check_route(workload, route, is_on_cluster, found);
        }
    }

    fn gate(&self, workload: &'a Workload<'a>, _: usize, _: &Ledger, when_empty: bool) -> BoxedGate<'_, 'a> {
        Box::new(QuotaGate { kueue: self, workload, applicant: self.applicant(workload), when_empty })
    }

    /// A Pod does not say which flavors it has, so without its Workload they are told by its node and by their usage.
    fn held_by(&self, _: &Workload<'a>, queue: usize, own: &OwnPod<'a>, node_labels: &Node) -> Usage<'a> {
        if self.tickets.of_pod(own.at).is_some() {
            return Vec::new();
        }
        let (request, balance) = (&own.pod_set.queued, self.cohorts.balance(false));
        let held = |flavor: &'a Flavor<'a>| {
            flavor.keys.iter().map(move |&key| {
                // A Pod of another revision holds what it asked for then.
                let asked = if own.pod.requests == own.pod_set.requests { None } else { own.pod.requests.get(key.1) };
                (key, asked.unwrap_or(request.charge(key.1)))
            })
        };
        let mut usage = Vec::new();
        for flavors in &request.groups {
            let mut likely = flavors.iter().filter(|flavor| selector::includes(node_labels, &flavor.node_labels));
            let covering = likely.clone().find(|it| held(it).all(|(key, amount)| balance.used(queue, key) >= amount));
            let lines = covering.or_else(|| likely.next()).into_iter().flat_map(held);
            usage.extend(lines.map(|(key, amount)| (key, amount.min(balance.used(queue, key)))));
        }
        usage
    }

    fn charge(&mut self, queue: usize, key: QuotaKey<'a>, amount: Quantity) {
        self.cohorts.charge(queue, key, amount);
    }
}
