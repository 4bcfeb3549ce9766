//! Looking a job over for its [`Preflight`]: its claims, its volumes, its scheduler and its queues.

use super::budget::System;
use super::devices::ClaimFault;
use super::limit::Blocker;
use super::own_pods::OwnPod;
use super::planner::Planner;
use super::preflight::{Preflight, UncertainAbout, unlisted};
use super::volumes;
use super::workload::{PodSet, Workload};
use crate::base::words;
use crate::cluster::{Resource, kai};
use crate::config::KubernetesVersion;

/// The annotations by which parts of a job keep a domain to themselves, with what those parts are called.
const EXCLUSIVE_TOPOLOGIES: [(&str, &str); 3] = [
    ("alpha.jobset.sigs.k8s.io/exclusive-topology", "Jobs"),
    ("leaderworkerset.sigs.k8s.io/exclusive-topology", "groups"),
    ("leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology", "subgroups"),
];
/// From this version on, a DeviceClass can serve an extended resource.
const SERVES_EXTENDED_RESOURCES: KubernetesVersion = KubernetesVersion(36);
/// From this version on, DeviceTaintRules are on by default.
const TAINTS_DEVICES: KubernetesVersion = KubernetesVersion(37);

impl Preflight {
    pub fn of<'a>(workload: &'a Workload<'a>, own: &[OwnPod], planner: &mut Planner<'a>) -> Self {
        let mut found = Self::default();
        if let Some(reason) = workload.job.facts().unknown_pods() {
            found.doubt(UncertainAbout::Everything, reason);
        }
        for (key, parts) in EXCLUSIVE_TOPOLOGIES {
            let mut holders = workload.job.roles.iter().map(|role| &role.template).chain([workload.job.root()]);
            if holders.any(|holder| holder.annotations()[key].exists()) {
                found.unmodelled(UncertainAbout::Fits, &format!("each of its {parts} takes a domain to itself"));
            }
        }
        for pod_set in workload.by_role() {
            found.check_claims(workload, pod_set, planner);
            found.check_pod(pod_set, planner);
            let namespace = workload.job.namespace_or_default();
            if volumes::may_be_zonal(&pod_set.spec, namespace, planner.inventory, &mut planner.ledger.fleet) {
                found.doubt(
                    UncertainAbout::Fits,
                    format!("a volume may tie it to one zone, and {}", unlisted(Resource::VOLUME)),
                );
            }
            if matches!(pod_set.annotations["volcano.sh/numa-topology-policy"].str(), "restricted" | "single-numa-node")
            {
                found.unmodelled(UncertainAbout::Fits, "its Pods ask for NUMA alignment");
            }
        }
        let is_on_cluster = !own.is_empty() || planner.has_job_object(workload.job);
        for system in System::ALL {
            planner.budgets.system(system).check(workload, is_on_cluster, &mut found);
        }
        if planner.snapshot.forbidden.iter().any(|name| name == Resource::RESOURCE_QUOTA.plural) {
            found.doubt(UncertainAbout::Fits, "the snapshot was taken without the permission to list ResourceQuotas");
        }
        found.blockers.sort_by_key(|blocker| !blocker.is_lasting);
        found
    }

    fn check_claims<'a>(&mut self, workload: &Workload, pod_set: &PodSet<'a>, planner: &mut Planner<'a>) {
        if pod_set.claims.is_empty() {
            return;
        }
        match planner.ledger.devices.demand(&pod_set.claims, &mut planner.ledger.fleet) {
            Err(ClaimFault::Unknown(reason)) => self.doubt(UncertainAbout::Size, reason),
            Err(ClaimFault::Missing { resource, name }) => {
                let known = planner.inventory.list(resource, workload.job.namespace_or_default()).map(|it| it.name());
                let remedy = words::closest(&name, known).map(|meant| format!("did you mean `{meant}`?"));
                let remedy = remedy.unwrap_or_else(|| format!("add the {} to the repo", resource.kind));
                let reason = format!("its {} `{}` does not exist", resource.kind, words::excerpt(&name));
                self.blockers.push(Blocker::lasting(pod_set.role, reason, remedy));
            }
            Ok(_) if planner.hides_allocations => self.doubt(UncertainAbout::Size, unlisted(Resource::RESOURCE_CLAIM)),
            Ok(_) => {}
        }
        if planner.snapshot.version >= Some(TAINTS_DEVICES) && !planner.inventory.knows_all(Resource::DEVICE_TAINT_RULE)
        {
            self.doubt(UncertainAbout::Fits, unlisted(Resource::DEVICE_TAINT_RULE));
        }
        if !planner.settings.pools.is_empty() {
            self.doubt(UncertainAbout::Never, "the nodes that a pool may add have published no devices yet");
        }
        if workload.route.is_some() {
            self.doubt(UncertainAbout::Fits, "only Kueue's configuration says how it charges for claimed devices");
        }
    }

    fn check_pod(&mut self, pod_set: &PodSet, planner: &Planner) {
        let Planner { inventory, settings, ledger, .. } = planner;
        let scheduler = pod_set.spec["schedulerName"].str();
        let is_modelled = matches!(scheduler, "" | "default-scheduler" | kai::SCHEDULER)
            || ["volcano", "scheduler-plugins"].iter().any(|known| scheduler.contains(known))
            || settings.operator.scheduler_name.as_deref() == Some(scheduler);
        if !is_modelled {
            self.unmodelled(
                UncertainAbout::Fits,
                &format!("its Pods use the scheduler `{}`", words::excerpt(scheduler)),
            );
        }
        let mut gates = pod_set.spec["schedulingGates"].items().iter().map(|gate| gate["name"].str());
        if let Some(gate) = gates.find(|gate| !gate.starts_with("kueue.x-k8s.io/")) {
            self.unmodelled(
                UncertainAbout::Fits,
                &format!("its Pods wait at the scheduling gate `{}`", words::excerpt(gate)),
            );
        }
        for (name, _) in pod_set.requests.iter().filter(|(name, amount)| name.contains('/') && !amount.is_zero()) {
            let mut classes = inventory.list(Resource::DEVICE_CLASS, "");
            let declared =
                classes.find(|class| class["spec"]["extendedResourceName"].str() == name).map(|it| it.name());
            let is_offered = ledger.columns.iter().any(|column| column.name == *name && column.total > 0);
            let may_be_served = inventory.version(settings.kubernetes_version) >= SERVES_EXTENDED_RESOURCES;
            if let Some(class) = declared.or(name.strip_prefix("deviceclass.resource.kubernetes.io/")) {
                self.unmodelled(
                    UncertainAbout::Shortage,
                    &format!("DeviceClass `{class}` serves `{name}` from claimed devices"),
                );
            } else if !is_offered && may_be_served && !inventory.knows_all(Resource::DEVICE_CLASS) {
                self.doubt(UncertainAbout::Shortage, unlisted(Resource::DEVICE_CLASS));
            } else if name.starts_with("volcano.sh/vgpu-") {
                self.unmodelled(UncertainAbout::Everything, "its Pods share GPUs through Volcano");
            }
        }
    }
}
