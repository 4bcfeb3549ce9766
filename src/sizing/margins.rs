//! What a job takes besides the requests of its Pods, where that could cost it the room that it was found.

use std::collections::BTreeMap;

use super::attempt::Booking;
use super::job_ledger::JobLedger;
use super::ledger::counted;
use super::preflight::UncertainAbout;
use crate::cluster::{Resource, sidecars};
use crate::config::Emit;
use crate::job::{Extent, Job};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::Resources;
use crate::simulation;
use crate::yaml::Node;

/// No well-known sidecar asks for more by default.
const SIDECAR: [(&str, &str); 2] = [("cpu", "250m"), ("memory", "256Mi")];

impl JobLedger<'_, '_> {
    /// Doubts a fit that leaves no room for the sidecars which a webhook adds. The booking is in the ledger already.
    pub fn check_sidecars(&mut self, booking: &Booking) {
        let namespace =
            self.planner.inventory.find(Resource::NAMESPACE, "", self.workload.job.namespace_or_default()).found();
        let sidecars: Vec<_> = self
            .workload
            .pod_sets
            .iter()
            .map(|it| sidecars::injected(namespace, &it.labels, &it.annotations))
            .collect();
        let Some(name) = sidecars.iter().flatten().next() else { return };
        let mut by_node = BTreeMap::<_, i64>::new();
        for &(_, node) in booking.seats.iter().filter(|(pod_set, _)| sidecars[*pod_set].is_some()) {
            *by_node.entry(node).or_default() += 1;
        }
        let is_tight = |(resource, amount): (&str, &str)| {
            let each = counted(resource, Quantity::parse(amount).unwrap_or_default());
            let mut columns = self.planner.ledger.columns.iter().filter(|column| column.name == resource);
            columns.any(|column| by_node.iter().any(|(&node, pods)| column.free[node] < each * pods))
        };
        if SIDECAR.into_iter().any(is_tight) {
            self.preflight.doubt(
                UncertainAbout::Fits,
                format!("its Pods fill their nodes, and a webhook adds {name} sidecar to each"),
            );
        }
    }

    /// Doubts the fit of a new job whose other objects a ResourceQuota may refuse.
    pub fn check_object_quotas(&mut self, job: &Job) {
        let inventory = self.planner.inventory;
        let quotas = inventory.quotas(job.namespace_or_default()).filter(|quota| !quota.is_scoped());
        let is_of_objects = |key: &str| {
            key.contains("storage") && !key.contains("ephemeral")
                || !key.contains("pods") && (key.starts_with("count/") || OLD_KEYS.contains(&key))
        };
        let mut lines = quotas
            .flat_map(|quota| quota.hard().map(move |(key, hard)| (quota, key, hard)))
            .filter(|it| is_of_objects(it.1))
            .peekable();
        if lines.peek().is_none() {
            return;
        }
        let mut needed = Resources::default();
        if job.emit == Some(Emit::Jobs) && !job.kind.is_built_in() {
            needed.add(&usage(job.root()));
        }
        for object in simulation::Simulation::of(job, inventory).objects_of(Extent::Last) {
            let times = object.replica.and(object.role).map_or(1, |role| job.roles[role].replicas);
            needed.add_times(&usage(&object.node), times);
        }
        let excess = lines.find_map(|(quota, key, hard)| {
            let (needed, left) = (needed.get(key)?, (hard - quota.used(key)).max(Quantity::ZERO));
            (needed > left).then(|| {
                format!("ResourceQuota `{}` has {left} `{key}` left, and the job makes {needed}", quota.name())
            })
        });
        if let Some(excess) = excess {
            self.preflight.doubt(UncertainAbout::Fits, excess);
        }
    }
}

/// The counts that a quota may name without `count/`.
const OLD_KEYS: [&str; 4] = ["services", "configmaps", "secrets", "persistentvolumeclaims"];

/// What one object counts under each key of a ResourceQuota.
fn usage(object: &Node) -> Resources {
    let (plural, group) = (format!("{}s", object.kind().to_lowercase()), object.group());
    let counts = [format!("count/{plural}{}{group}", if group.is_empty() { "" } else { "." }), plural];
    let mut usage: Resources = counts.into_iter().map(|key| (key.into(), Quantity::whole(1))).collect();
    if let Some(size) = object["spec"]["resources"]["requests"]["storage"].as_quantity() {
        let class = object["spec"]["storageClassName"].str();
        usage.set("requests.storage".into(), size);
        usage.set(format!("{class}.storageclass.storage.k8s.io/requests.storage").into(), size);
    }
    usage
}
