//! The nodes that a Pod's persistent volumes tie it to.

use super::fleet::Fleet;
use crate::cluster::{Inventory, Lookup, Resource};
use crate::yaml::{Node, Text};

/// Each claim of the Pod that is bound, with its volume.
fn bound<'a>(spec: &Node, namespace: &str, inventory: &'a Inventory) -> Vec<(&'a Node, Lookup<'a>)> {
    let names = spec["volumes"].items().iter().filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
    let claims = names.filter_map(|name| inventory.find(Resource::CLAIM, namespace, name).found());
    let volume = |claim: &'a Node| {
        // The repo's copy of a claim does not name the volume that the cluster has given it.
        let stored = || inventory.snapshot.as_ref()?.find(Resource::CLAIM, namespace, claim.name());
        let name = claim["spec"]["volumeName"].as_str().or_else(|| stored()?["spec"]["volumeName"].as_str())?;
        Some((claim, inventory.find(Resource::VOLUME, "", name)))
    };
    claims.filter_map(volume).collect()
}

/// The node selector terms of each volume that has any, with the name of its claim.
pub fn reach(spec: &Node, namespace: &str, inventory: &Inventory) -> Vec<(Text, Node)> {
    let terms = |(claim, volume): (&Node, Lookup)| {
        let terms = volume.found()?["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].non_empty()?;
        Some((claim.name().into(), terms.clone()))
    };
    bound(spec, namespace, inventory).into_iter().filter_map(terms).collect()
}

/// Whether a volume that the snapshot does not show may be in one zone of several, as a disk is.
pub fn may_be_zonal(spec: &Node, namespace: &str, inventory: &Inventory, fleet: &mut Fleet) -> bool {
    let is_disk =
        |claim: &Node| claim["spec"]["accessModes"].items().iter().all(|mode| mode.str().starts_with("ReadWriteOnce"));
    bound(spec, namespace, inventory).iter().any(|(claim, volume)| matches!(volume, Lookup::Unknown) && is_disk(claim))
        && fleet.topology("topology.kubernetes.io/zone").members.len() > 1
}
