//! Taking other jobs off the cluster for good, and saying who they were.

use std::collections::BTreeMap;

use super::kueue::TicketState;
use super::planner::Planner;
use super::usage::amount_of;
use super::victims::{Displacement, Victim};
use crate::cluster::kueue::{self, QuotaHolder};
use crate::cluster::{ClusterPod, Resource};
use crate::job::KUEUE_QUEUE_LABEL;
use crate::k8s::quantity::Quantity;
use crate::k8s::resource::References;
use crate::yaml::{Node, Text};

impl<'a> Planner<'a> {
    /// Takes a Pod of the snapshot off its node, and notes the node for the Pods that wait.
    pub fn vacate(&mut self, at: usize) -> Option<usize> {
        let node = self.ledger.seat(at, &self.snapshot.pods[at], None);
        self.vacated.extend(node);
        node
    }

    /// Frees the node and the limits of a Pod that nothing replaces.
    pub fn end_pod(&mut self, at: usize) {
        if self.vacate(at).is_some() {
            self.budgets.forget(&self.snapshot.pods[at]);
        }
    }

    /// Kueue deletes every Pod of a Workload, and frees its quota.
    pub fn end_workload(&mut self, ticket: usize) {
        self.budgets.kueue.set_state(ticket, TicketState::Out);
        self.budgets.kueue.tickets.all[ticket].pods.clone().into_iter().for_each(|at| self.end_pod(at));
        self.dislodge(ticket);
    }

    /// Evicts Workloads, which then wait again. `by` is what a victim's own verdict names as the cause.
    pub fn evict_workloads(&mut self, tickets: &[(usize, bool)], by: &str) -> Vec<Victim> {
        let evict = |&(ticket, is_tie): &(usize, bool)| {
            let victim = Victim { is_tie, ..self.workload_as_victim(ticket) };
            self.blame(&self.budgets.kueue.tickets.all[ticket].pods.clone(), by);
            self.end_workload(ticket);
            self.budgets.kueue.tickets.requeue(ticket);
            victim
        };
        tickets.iter().map(evict).collect()
    }

    /// The jobs of single Pods that are evicted.
    pub fn name_victims(&mut self, pods: &[(usize, bool)], by: &str) -> Vec<Victim> {
        let mut jobs = BTreeMap::<_, (Vec<usize>, bool)>::new();
        for &(at, is_tie) in pods.iter().filter(|(at, _)| !self.snapshot.pods[*at].terminating) {
            let (lost, is_always_tie) = jobs.entry(self.job_of(at)).or_insert((Vec::new(), true));
            lost.push(at);
            *is_always_tie &= is_tie;
        }
        let victims =
            jobs.iter().map(|(job, (lost, is_tie))| Victim { is_tie: *is_tie, ..self.victim(*job, lost) }).collect();
        pods.iter().for_each(|&(at, _)| self.blame(&[at], by));
        victims
    }

    /// Frees what is on its way out in the snapshot already.
    pub fn finish_evictions(&mut self) {
        for ticket in self.budgets.kueue.tickets.admitted.clone() {
            let own = &self.budgets.kueue.tickets.all[ticket];
            let (workload, queue) = (own.workload, own.queue);
            if workload.is_leaving() {
                self.end_workload(ticket);
                self.budgets.kueue.wake(queue);
                if !workload.is_set_aside() {
                    self.budgets.kueue.tickets.requeue(ticket);
                }
            }
        }
    }

    /// Evicts the jobs of each queue whose `stopPolicy` is `HoldAndDrain`.
    pub fn drain_queues(&mut self) {
        let inventory = self.inventory;
        let cause = |queue: &Node| format!("{} `{}` is drained", queue.kind(), queue.name());
        for ticket in self.budgets.kueue.tickets.admitted.clone() {
            let own = &self.budgets.kueue.tickets.all[ticket];
            let (workload, queue) = (own.workload, own.queue);
            let local = inventory.find(Resource::LOCAL_QUEUE, workload.namespace(), workload.local_queue()).found();
            let holder = self.budgets.kueue.cohorts.members[queue].queue.map(|(holder, _)| holder.0);
            let drained = local.into_iter().chain(holder).find(|queue| kueue::is_drained(queue));
            if let (Some(drained), TicketState::Admitted) = (drained, own.state) {
                let victims = self.evict_workloads(&[(ticket, false)], &cause(drained));
                self.displace(victims, &cause(drained), true);
                self.budgets.kueue.wake(queue);
            }
        }
        let mut queues = [Resource::CLUSTER_QUEUE, Resource::LOCAL_QUEUE].into_iter().flat_map(|it| inventory.all(it));
        if inventory.knows_all(Resource::WORKLOAD) || !queues.any(kueue::is_drained) {
            return;
        }
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for at in self.seated_pods() {
            if let Some(drained) = self.route_of(at).and_then(|route| route.drained()) {
                by_cause.entry(cause(drained)).or_default().push((at, false));
            }
        }
        for (cause, pods) in by_cause {
            let victims = self.name_victims(&pods, &cause);
            pods.into_iter().for_each(|(at, _)| self.end_pod(at));
            self.displace(victims, &cause, true);
        }
    }

    /// Names the jobs that run on quota which the repo takes from their queue. Kueue evicts none for that alone.
    pub fn note_cut_quotas(&mut self) {
        for queue in self.inventory.list(Resource::CLUSTER_QUEUE, "").map(QuotaHolder) {
            let Some(before) = self.snapshot.find(Resource::CLUSTER_QUEUE, "", queue.name()).map(QuotaHolder) else {
                continue;
            };
            let Some(member) = self.budgets.kueue.cohorts.position(queue.name()) else { continue };
            let balance = self.budgets.kueue.cohorts.balance(false);
            let cuts = before.quotas().filter_map(|(flavor, old)| {
                let key = (flavor, old.resource);
                let (nominal, used) = (balance.nominal(member, key), balance.used(member, key));
                (nominal < old.nominal && used > nominal).then_some((key, nominal, used))
            });
            let is_accelerator = |resource| self.settings.accelerators.includes(resource);
            let Some((key, nominal, used)) = cuts.max_by_key(|(key, ..)| is_accelerator(key.1)) else { continue };
            let reclaimer = self
                .budgets
                .kueue
                .cohorts
                .family(member)
                .find(|&(it, _, policy)| it != member && policy.within_cohort != kueue::VictimPolicy::Nobody);
            let risk = match reclaimer {
                Some((_, other, _)) => format!("so a job of `{}` may reclaim what this one holds", other.name()),
                None => "so it runs on, but would have to wait after a restart".into(),
            };
            let (name, (flavor, resource)) = (queue.name(), key);
            let cause = format!(
                "ClusterQueue `{name}` is cut to {nominal} `{resource}` of flavor `{flavor}` while it uses {used}, {risk}"
            );
            let victims = self.beyond_quota(queue, member, key, used - nominal);
            self.displace(victims, &cause, false);
        }
    }

    /// The jobs that Kueue would take first to free `excess`. Without Workloads it may be any job of the queue.
    fn beyond_quota(&self, queue: QuotaHolder, member: usize, key: (&str, &str), mut excess: Quantity) -> Vec<Victim> {
        let (tickets, mut victims) = (&self.budgets.kueue.tickets, Vec::new());
        if !self.inventory.knows_all(Resource::WORKLOAD) {
            let mut jobs = BTreeMap::<_, Vec<_>>::new();
            let is_in_queue =
                |&at: &usize| self.route_of(at).and_then(|it| it.queue).is_some_and(|it| it.name() == queue.name());
            self.seated_pods().filter(is_in_queue).for_each(|at| jobs.entry(self.job_of(at)).or_default().push(at));
            let is_tie = jobs.len() > 1;
            return jobs.iter().map(|(job, pods)| Victim { is_tie, ..self.victim(*job, pods) }).collect();
        }
        for &ticket in tickets.admitted_in[member].iter().filter(|&&at| tickets.all[at].state == TicketState::Admitted)
        {
            let held = amount_of(&tickets.all[ticket].usage, key);
            if excess > Quantity::ZERO && !held.is_zero() {
                excess = excess - held;
                victims.push(self.workload_as_victim(ticket));
            }
        }
        victims
    }

    pub fn displace(&mut self, victims: Vec<Victim>, cause: &str, is_evicted: bool) {
        self.displaced.extend(victims.into_iter().map(|victim| Displacement {
            victim,
            cause: cause.into(),
            is_evicted,
        }));
    }

    fn seated_pods(&self) -> impl Iterator<Item = usize> {
        (0..self.snapshot.pods.len()).filter(|&at| self.ledger.residents.all[at].node.is_some())
    }

    /// The queues of a Pod, by its job in the repo or by the labels that Kueue gives it.
    fn route_of(&self, at: usize) -> Option<kueue::Route<'a>> {
        let pod: &'a ClusterPod = &self.snapshot.pods[at];
        if let Some(&owner) = self.owners.get(&at) {
            return kueue::Route::of(self.workloads[owner].job, self.inventory);
        }
        let local = pod.labels.first_of(&["kueue.x-k8s.io/local-queue-name", KUEUE_QUEUE_LABEL]);
        kueue::Route::named(Some(local?), &pod.namespace, self.inventory)
    }

    /// Records the cause of eviction for each job of the repo that owns one of these Pods.
    fn blame(&mut self, pods: &[usize], by: &str) {
        for &owner in pods.iter().filter_map(|at| self.owners.get(at)) {
            self.evicted.entry(owner).or_insert_with(|| by.into());
        }
    }

    /// The namespace, the kind and the name. A job of the repo goes by its name in Git.
    fn job_of(&self, at: usize) -> (&'a str, &'a str, &'a str) {
        let pod = &self.snapshot.pods[at];
        let own = self.owners.get(&at).map(|&owner| self.workloads[owner].job);
        let (kind, name) = own.map_or(pod.job(), |job| (job.kind.name, &job.name));
        (&pod.namespace, kind, name)
    }

    fn workload_as_victim(&self, ticket: usize) -> Victim {
        let kueue = &self.budgets.kueue;
        let ticket = &kueue.tickets.all[ticket];
        let workload = ticket.workload;
        let job = match (ticket.pods.first(), workload.owner()) {
            (Some(at), owner) if owner.is_none() || self.owners.contains_key(at) => self.job_of(*at),
            (_, owner) => (workload.namespace(), owner.map_or("Workload", |(kind, _)| kind), workload.job_name()),
        };
        let running: Vec<_> =
            ticket.pods.iter().copied().filter(|&at| self.ledger.residents.all[at].node.is_some()).collect();
        let by_pods = self.victim(job, &running);
        let charged = ticket.usage.iter().filter(|((_, resource), _)| self.settings.accelerators.includes(resource));
        let started = by_pods.started.or(ticket.reserved);
        Victim {
            queue: kueue.cohorts.members[ticket.queue].queue.map(|(holder, _)| Text::from(holder.name())),
            gpus: charged.fold(0, |sum: i64, (_, amount)| sum.saturating_add(amount.units())).max(by_pods.gpus),
            started,
            running_seconds: started.map(|started| self.now.duration_since(started).as_secs()),
            ..by_pods
        }
    }

    fn victim(&self, (namespace, kind, name): (&str, &str, &str), lost: &[usize]) -> Victim {
        let (pods, known) = (lost.iter().map(|&at| &self.snapshot.pods[at]), &self.settings.accelerators);
        let started = pods.clone().filter_map(|pod| pod.started).min();
        Victim {
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            queue: None,
            pods: lost.len() as u32,
            gpus: pods
                .filter_map(|pod| pod.accelerators(known))
                .map(|held| known.count(&held))
                .fold(0, i64::saturating_add),
            started,
            running_seconds: started.map(|started| self.now.duration_since(started).as_secs()),
            is_tie: false,
        }
    }
}
