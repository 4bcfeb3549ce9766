//! PersistentVolumes.

use crate::k8s::names::Syntax::{DirectPath, DnsLabel, DnsSubdomain};
use crate::k8s::quantity::Quantity;
use crate::rules::constraint::Constraint::{self, Fields, IfSet, Is, Needs, OneOf, Required, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::pod::{network_disks, placement, storage_claim, volumes};
use crate::rules::validator::Validator;
use crate::yaml::Node;

/// Every other map in the `spec` is a source.
const SETTINGS: [&str; 3] = ["capacity", "claimRef", "nodeAffinity"];
const SECRET: Constraint = Fields(&[("name", Needs(DnsSubdomain)), ("namespace", Needs(DnsLabel))]);

const CSI: Table = &[
    ("driver", With(volumes::csi_driver)),
    ("volumeHandle", Required),
    ("controllerExpandSecretRef", SECRET),
    ("controllerPublishSecretRef", SECRET),
    ("nodeExpandSecretRef", SECRET),
    ("nodePublishSecretRef", SECRET),
];

pub const SPEC: Table = &[
    (WHOLE, Fields(storage_claim::ACCESS)),
    (WHOLE, With(capacity)),
    (WHOLE, With(one_source)),
    ("persistentVolumeReclaimPolicy", OneOf(&["", "Delete", "Recycle", "Retain"])),
    ("storageClassName", IfSet(DnsSubdomain)),
    ("volumeAttributesClassName", Is(DnsSubdomain)),
    ("nodeAffinity", Fields(&[("required", Required), ("required", Fields(placement::NODE_SELECTOR))])),
    ("csi", Fields(CSI)),
    ("hostPath", Fields(volumes::HOST_PATH)),
    ("local", Fields(&[("path", Needs(DirectPath))])),
    ("nfs", Fields(volumes::NFS)),
    (WHOLE, Fields(network_disks::SOURCES)),
];

fn capacity(validator: &mut Validator, spec: &Node) {
    let (capacity, storage) = (&spec["capacity"], &spec["capacity"]["storage"]);
    if capacity.entries().len() != 1 || storage.as_quantity().is_none_or(|size| size <= Quantity::ZERO) {
        let help = "set `capacity.storage`, and nothing beside it, to a size such as `100Gi`";
        validator.refuse(storage.or(capacity).or(spec), "the volume has no sound capacity", help);
    }
}

fn one_source(validator: &mut Validator, spec: &Node) {
    let is_source = |key: &str, value: &Node| value.is_map() && !SETTINGS.contains(&key);
    validator.exclusive(spec, is_source);
    if !spec.entries().iter().any(|(key, value)| is_source(key, value)) {
        validator.refuse(spec, "the volume has no source", "add one, such as `csi`, `nfs` or `local`");
    }
    if let Some(local) = spec.get("local")
        && !spec["nodeAffinity"].exists()
    {
        validator.refuse(local, "a `local` volume does not say which node it is on", "add `nodeAffinity`");
    }
    if let Some(class) = spec.get("volumeAttributesClassName")
        && !spec["csi"].exists()
    {
        validator.refuse_field(class, "`volumeAttributesClassName` is only for a `csi` volume");
    }
    let policy = &spec["persistentVolumeReclaimPolicy"];
    if policy.str() == "Recycle" && spec["hostPath"]["path"].str() == "/" {
        validator.refuse(policy, "`Recycle` would erase the whole node", "use `Retain`");
    }
}
