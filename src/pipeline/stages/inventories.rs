//! What the targets of one cluster can look up: its snapshot, and the objects of them all.

use super::indexed::{Common, Indexed};
use crate::cluster::{Inventory, LentObjects, Resource};
use crate::k8s::document::Document;
use crate::pipeline::diff::{Pruning, applied_namespaces};
use crate::pipeline::{Analysis, TargetSpec, others};

/// Gives one for each target, and takes the objects that are no jobs out of the targets' tallies.
pub fn of_cluster(members: &mut [(Indexed, &Common)], pruning: &Pruning, before: Option<&Analysis>) -> Vec<Inventory> {
    let place = |(target, common): &mut (Indexed, &Common)| {
        others::placed(std::mem::take(&mut target.tally.others), &common.schemas, &target.spec)
    };
    let own: Vec<_> = members.iter_mut().map(place).collect();
    let place_jobs = |(target, common): &mut (Indexed, &Common)| {
        others::placed(std::mem::take(&mut target.tally.selectable), &common.schemas, &target.spec)
    };
    let selectable: Vec<_> = members.iter_mut().flat_map(place_jobs).collect();
    let specs = || members.iter().map(|(target, _)| &target.spec);
    // What muster writes may not depend on anything that is not applied to the same cluster.
    let lent = match members.first() {
        Some((first, common)) if !specs().any(|spec| spec.delivery.is_written()) => {
            common.runtimes.lent_to(first.spec.file.as_deref().unwrap_or_default())
        }
        _ => LentObjects::default(),
    };
    let snapshot =
        specs().filter(|spec| spec.env.selection.is_of_app).chain(specs()).find_map(TargetSpec::snapshot).cloned();
    let policies = members.first().map(|(_, common)| common.policies.clone()).unwrap_or_default();
    let managed = specs().zip(&own).filter_map(|(spec, documents)| managed_namespace(spec, documents));
    let implied = policies.into_iter().chain(managed);
    let mut whole = Inventory::after_sync(
        snapshot,
        &pruning.objects(own.iter().flatten()),
        &specs().next().map(|spec| applied_namespaces(before, &spec.cluster)).unwrap_or_default(),
        lent,
        implied.chain(selectable).chain(own.iter().flatten().cloned()).collect(),
    );
    if let Some((_, common)) = members.first() {
        whole.environment = common.schemas.environment().clone();
    }
    let apps = specs().map(|spec| spec.app.as_ref().map(|app| app.definition.root.clone()).unwrap_or_default());
    own.into_iter().zip(apps).map(|(documents, app)| whole.for_target(documents, app)).collect()
}

/// The Namespace that a target's app manages, unless one of the target's `own` objects takes its place.
fn managed_namespace(spec: &TargetSpec, own: &[Document]) -> Option<Document> {
    let managed = spec.app.as_ref()?.managed_namespace.as_ref()?;
    let is_same = |it: &Document| Resource::NAMESPACE.is_kind_of(&it.root) && it.root.name() == managed.root.name();
    if own.iter().any(is_same) { None } else { Some(managed.clone()) }
}
