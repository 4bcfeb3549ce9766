//! What can be said of a job before any count is tried: what blocks it outright, and what muster cannot know.

use super::devices::Trouble;
use super::limit::Blocker;
use super::own_pods::OwnPod;
use super::planner::Planner;
use super::workload::{PodSet, Workload};
use crate::base::words;
use crate::cluster::kueue::{QuotaHolder, Refusal, Route};
use crate::cluster::volcano::{DEFAULT_QUEUE, Queue};
use crate::cluster::{Lookup, Resource, selector};
use crate::config::KubernetesVersion;
use crate::job::KUEUE_PRIORITY_LABEL;
use crate::k8s::resources::Resources;

const EXCLUSIVE_TOPOLOGY: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
/// From this version on, a DeviceClass can serve an extended resource.
const SERVES_EXTENDED_RESOURCES: KubernetesVersion = KubernetesVersion(36);

/// Which answers a doubt spoils.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spoils {
    /// There may be less room than muster sees.
    Fits,
    /// There may be more room than muster sees.
    Shortage,
    /// The ideal cluster may have more room than muster sees.
    Never,
    Everything,
    /// Nothing is known of its claims, so not even a size can be estimated.
    Size,
}

pub struct Doubt {
    pub spoils: Spoils,
    pub reason: String,
}

#[derive(Default)]
pub struct Preflight {
    pub blockers: Vec<Blocker>,
    pub doubts: Vec<Doubt>,
}

impl Preflight {
    pub fn of<'a>(workload: &'a Workload<'a>, own: &[OwnPod], planner: &mut Planner<'a>) -> Self {
        let mut found = Self::default();
        if let Some(reason) = workload.job.facts().unknown_pods() {
            found.doubt(Spoils::Everything, reason);
        }
        let mut holders = workload.job.roles.iter().map(|role| &role.template).chain([workload.job.root()]);
        if holders.any(|holder| holder.annotations()[EXCLUSIVE_TOPOLOGY].exists()) {
            found.unmodelled(Spoils::Fits, "each of its Jobs takes a domain to itself");
        }
        for pod_set in workload.by_role() {
            found.check_claims(workload, pod_set, planner);
            found.check_pod(pod_set, planner);
        }
        if let Some(route) = &workload.route {
            found.check_kueue(workload, route, own, planner);
        }
        if let Some(queue) = &workload.volcano_queue {
            found.check_volcano(workload, queue, planner);
        }
        found.blockers.sort_by_key(|blocker| !blocker.is_lasting);
        found
    }

    pub fn doubt(&mut self, spoils: Spoils, reason: impl Into<String>) {
        self.doubts.push(Doubt { spoils, reason: reason.into() });
    }

    fn unmodelled(&mut self, spoils: Spoils, what: &str) {
        self.doubt(spoils, format!("{what}, which muster does not model"));
    }

    fn unlisted(&mut self, spoils: Spoils, resource: Resource) {
        self.doubt(spoils, format!("the snapshot does not list `{}.{}`", resource.plural, resource.group));
    }

    /// Notes a cause that a cluster rule reports.
    fn reported(&mut self, reason: String, is_lasting: bool) {
        self.blockers.push(Blocker { role: 0, reason, remedy: None, is_lasting });
    }

    fn check_claims<'a>(&mut self, workload: &Workload, pod_set: &PodSet<'a>, planner: &mut Planner<'a>) {
        if pod_set.claims.is_empty() {
            return;
        }
        match planner.ledger.devices.demand(&pod_set.claims, &mut planner.ledger.fleet) {
            Err(Trouble::Unknown(reason)) => self.doubt(Spoils::Size, reason),
            Err(Trouble::Missing { resource, name }) => {
                let known = planner.inventory.list(resource, workload.job.namespace_or_default()).map(|it| it.name());
                let remedy = words::closest(&name, known).map(|meant| format!("did you mean `{meant}`?"));
                let remedy = remedy.unwrap_or_else(|| format!("add the {} to the repo", resource.kind));
                let reason = format!("its {} `{}` does not exist", resource.kind, words::excerpt(&name));
                self.blockers.push(Blocker::lasting(pod_set.role, reason, remedy));
            }
            Ok(_) if planner.hides_allocations => self.unlisted(Spoils::Size, Resource::RESOURCE_CLAIM),
            Ok(_) => {}
        }
        if !planner.settings.pools.is_empty() {
            self.doubt(Spoils::Never, "the nodes that a pool may add have published no devices yet");
        }
        if workload.route.is_some() {
            self.doubt(Spoils::Fits, "only Kueue's configuration says how it charges for claimed devices");
        }
    }

    fn check_pod(&mut self, pod_set: &PodSet, planner: &Planner) {
        let Planner { inventory, settings, ledger, .. } = planner;
        let scheduler = pod_set.spec["schedulerName"].str();
        let is_modelled = matches!(scheduler, "" | "default-scheduler")
            || ["volcano", "scheduler-plugins"].iter().any(|known| scheduler.contains(known))
            || settings.operator.scheduler_name.as_deref() == Some(scheduler);
        if !is_modelled {
            self.unmodelled(Spoils::Fits, &format!("its Pods use the scheduler `{}`", words::excerpt(scheduler)));
        }
        let mut gates = pod_set.spec["schedulingGates"].items().iter().map(|gate| gate["name"].str());
        if let Some(gate) = gates.find(|gate| !gate.starts_with("kueue.x-k8s.io/")) {
            self.unmodelled(Spoils::Fits, &format!("its Pods wait at the scheduling gate `{}`", words::excerpt(gate)));
        }
        for (name, _) in pod_set.requests.iter().filter(|(name, amount)| name.contains('/') && !amount.is_zero()) {
            let mut classes = inventory.list(Resource::DEVICE_CLASS, "");
            let declared =
                classes.find(|class| class["spec"]["extendedResourceName"].str() == name).map(|it| it.name());
            let is_offered = ledger.columns.iter().any(|column| column.name == *name && column.total > 0);
            let may_be_served = inventory.version(settings.kubernetes_version) >= SERVES_EXTENDED_RESOURCES;
            if let Some(class) = declared.or(name.strip_prefix("deviceclass.resource.kubernetes.io/")) {
                self.unmodelled(
                    Spoils::Shortage,
                    &format!("DeviceClass `{class}` serves `{name}` from claimed devices"),
                );
            } else if !is_offered && may_be_served && !inventory.knows_all(Resource::DEVICE_CLASS) {
                self.unlisted(Spoils::Shortage, Resource::DEVICE_CLASS);
            } else if name.starts_with("volcano.sh/vgpu-") {
                self.unmodelled(Spoils::Everything, "its Pods share GPUs through Volcano");
            }
        }
    }

    fn check_kueue<'a>(&mut self, workload: &Workload<'a>, route: &Route<'a>, own: &[OwnPod], planner: &Planner) {
        let (job, inventory) = (workload.job, planner.inventory);
        let mut requests = Resources::default();
        workload.by_role().for_each(|pod_set| requests.raise_to(&pod_set.queued.requests));
        for refusal in route.refusals(job.namespace_or_default(), &requests, inventory, &planner.settings.accelerators)
        {
            match refusal {
                Refusal::Uncovered { is_certain: false, .. } => {
                    self.doubt(Spoils::Fits, format!("{refusal}, and Kueue may or may not be set to leave that out"));
                }
                _ => self.reported(refusal.to_string(), !matches!(refusal, Refusal::OnHold { .. })),
            }
        }
        let Some(queue) = route.queue else {
            return self.doubt(Spoils::Fits, format!("the snapshot does not show Kueue's queue `{}`", route.name));
        };
        self.check_flavors(queue, planner);
        let (name, namespace) = (queue.name(), job.namespace_or_default());
        let is_known = inventory.find(Resource::NAMESPACE, "", namespace).found().is_some();
        if !is_known && !selector::selects(queue.namespace_selector(), &inventory.namespace_labels(namespace)) {
            self.doubt(
                Spoils::Fits,
                format!("the snapshot does not show whether ClusterQueue `{name}` selects `{namespace}`"),
            );
        }
        if queue.cohort().is_some() && !inventory.knows_all(Resource::COHORT) {
            self.unlisted(Spoils::Everything, Resource::COHORT);
        }
        if queue.has_admission_checks() {
            self.unmodelled(Spoils::Everything, &format!("ClusterQueue `{name}` has admission checks"));
        }
        // A job that is on the cluster already, or that has a priority, may be at the head of the queue itself.
        let may_lead = !own.is_empty()
            || planner.has_job_object(job)
            || job.root().labels()[KUEUE_PRIORITY_LABEL].exists()
            || workload.by_role().any(|pod_set| !pod_set.spec["priorityClassName"].is_empty());
        match queue.blocking_workloads() {
            Some(0) => {}
            Some(waiting) if !may_lead => {
                let reason = format!(
                    "ClusterQueue `{name}` is `StrictFIFO`, and has {} ahead of it",
                    words::count(waiting, "workload")
                );
                self.blockers.push(Blocker::passing(0, reason, "let it wait, or use another queue"));
            }
            _ => self
                .doubt(Spoils::Fits, format!("ClusterQueue `{name}` is `StrictFIFO`, and others may wait ahead of it")),
        }
    }

    fn check_flavors(&mut self, queue: QuotaHolder, planner: &Planner) {
        for flavor in queue.groups().flat_map(|group| group.flavors()) {
            let object = planner.inventory.find(Resource::RESOURCE_FLAVOR, "", flavor.name()).found();
            let topology = object.and_then(|object| object["spec"]["topologyName"].as_str());
            let needed = [(Resource::RESOURCE_FLAVOR, Some(flavor.name())), (Resource::TOPOLOGY, topology)];
            for (resource, name) in needed.into_iter().filter_map(|(resource, name)| Some((resource, name?))) {
                match planner.inventory.find(resource, "", name) {
                    Lookup::Found(_) => {}
                    Lookup::Unknown => self.unlisted(Spoils::Everything, resource),
                    Lookup::Absent => {
                        let reason = format!(
                            "ClusterQueue `{}` is inactive without its {} `{name}`",
                            queue.name(),
                            resource.kind
                        );
                        self.blockers.push(Blocker::passing(
                            0,
                            reason,
                            format!("add the {} to the repo", resource.kind),
                        ));
                    }
                }
            }
        }
    }

    fn check_volcano(&mut self, workload: &Workload, name: &str, planner: &Planner) {
        match planner.inventory.find(Resource::VOLCANO_QUEUE, "", name) {
            Lookup::Found(queue) => {
                if let Some(state) = Queue(queue).closure() {
                    self.reported(format!("queue `{name}` is {state}"), false);
                }
                if planner.hides_pod_groups {
                    self.unlisted(Spoils::Fits, Resource::VOLCANO_POD_GROUP);
                }
            }
            _ if name == DEFAULT_QUEUE => {}
            Lookup::Absent => self.reported(format!("the cluster has no queue `{}`", words::excerpt(name)), true),
            Lookup::Unknown => self.unlisted(Spoils::Fits, Resource::VOLCANO_QUEUE),
        }
        let spec = workload.job.gang().volcano_spec;
        if spec["networkTopology"].exists() && spec["networkTopology"]["mode"].str() != "soft" {
            self.unmodelled(Spoils::Fits, "its PodGroup has a hard `networkTopology`");
        }
        if spec["subGroupPolicy"].items().iter().any(|policy| policy["networkTopology"].exists()) {
            self.unmodelled(Spoils::Fits, "its partitions have a `networkTopology`");
        }
    }
}
