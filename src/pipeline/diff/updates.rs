//! What the API server does when an object that is no job changes under its old name.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::fields::{self, FieldChange};
use super::{ignored, kueue};
use crate::apps::App;
use crate::apps::marks::{self, LiveAndNew};
use crate::job::Update;
use crate::k8s::{defaults, pod};
use crate::yaml::Node;

/// The fields of each kind that may never change.
const IMMUTABLE: &[(&str, &[&[&str]])] = &[
    ("Secret", &[&["type"]]),
    ("RoleBinding", &[&["roleRef"]]),
    ("ClusterRoleBinding", &[&["roleRef"]]),
    ("PriorityClass", &[&["value"], &["preemptionPolicy"]]),
    ("RuntimeClass", &[&["handler"]]),
    ("StorageClass", &[&["provisioner"], &["parameters"], &["reclaimPolicy"], &["volumeBindingMode"]]),
    ("IngressClass", &[&["spec", "controller"]]),
    ("VolumeAttributesClass", &[&["driverName"], &["parameters"]]),
    ("CustomResourceDefinition", &[&["spec", "scope"], &["spec", "names", "kind"]]),
    ("ResourceQuota", &[&["spec", "scopes"]]),
    ("Deployment", &[&["spec", "selector"]]),
    ("DaemonSet", &[&["spec", "selector"]]),
    ("ReplicaSet", &[&["spec", "selector"]]),
    (
        "StatefulSet",
        &[
            &["spec", "selector"],
            &["spec", "serviceName"],
            &["spec", "volumeClaimTemplates"],
            &["spec", "podManagementPolicy"],
        ],
    ),
    ("ResourceClaim", &[&["spec"]]),
    ("ResourceClaimTemplate", &[&["spec"]]),
    ("LocalQueue", &[&["spec", "clusterQueue"]]),
    ("Topology", &[&["spec", "levels"]]),
    ("AdmissionCheck", &[&["spec", "controllerName"]]),
];

/// The rest of a PersistentVolume's `spec` says where its data is.
const MUTABLE_IN_VOLUME: [&str; 7] = [
    "capacity",
    "accessModes",
    "claimRef",
    "persistentVolumeReclaimPolicy",
    "storageClassName",
    "mountOptions",
    "volumeAttributesClassName",
];

/// What the API server stores for an immutable field that is left out.
const DEFAULTS: [(&str, &str); 12] = [
    ("apiVersion", "v1"),
    ("kind", "PersistentVolumeClaim"),
    ("phase", "Pending"),
    ("clusterIP", ""),
    ("volumeName", ""),
    ("apiGroup", "rbac.authorization.k8s.io"),
    ("type", "Opaque"),
    ("podManagementPolicy", "OrderedReady"),
    ("volumeMode", "Filesystem"),
    ("reclaimPolicy", "Delete"),
    ("volumeBindingMode", "Immediate"),
    ("preemptionPolicy", "PreemptLowerPriority"),
];

/// The maps for which the API server does not tell an empty one from none. It never does for a list.
const SAME_IF_EMPTY: [&str; 9] =
    ["annotations", "labels", "limits", "matchLabels", "nodeSelector", "parameters", "requests", "resources", "status"];

/// Each changed field, with what becomes of it.
pub fn between(before: &Node, after: &Node) -> Vec<FieldChange> {
    let edit = ObjectEdit::new([before, after]);
    let judged = |field: FieldChange| {
        let effect = edit.effect(&field);
        field.with_effect(effect)
    };
    let mut changed = fields::between(before, after);
    if before.kind() == "Secret" && stored_data(before) == stored_data(after) {
        changed.retain(|field| !field.is_under(&["data"]) && !field.is_under(&["stringData"]));
    }
    changed.into_iter().map(judged).collect()
}

/// The API server encodes a Secret's `stringData`, and writes it over `data`.
fn stored_data(secret: &Node) -> BTreeMap<&str, String> {
    let mut stored = BTreeMap::new();
    for (key, value) in secret["data"].entries() {
        stored.insert(key.as_str(), value.scalar_text().unwrap_or_default().replace(['\r', '\n'], ""));
    }
    for (key, value) in secret["stringData"].entries() {
        stored.insert(key.as_str(), BASE64_STANDARD.encode(value.scalar_text().unwrap_or_default().as_str()));
    }
    stored
}

/// The old and the new version of an object.
pub struct ObjectEdit<'a> {
    written: [&'a Node; 2],
    /// The same with the API server's defaults.
    stored: OnceCell<[Node; 2]>,
}

impl<'a> ObjectEdit<'a> {
    pub fn new(written: [&'a Node; 2]) -> Self {
        Self { written, stored: OnceCell::new() }
    }

    fn effect(&self, field: &FieldChange) -> Update {
        let [old, new] = self.written;
        if field.is_respelled_quantity() || self.is_stored_alike(field) {
            Update::Applied
        } else if marks::is_create_only(new) {
            Update::Ignored
        } else if names_first_volume(old, field) {
            Update::Unknown
        } else if is_refused(self.written, field) || kueue::refuses(old, field, false) {
            Update::Refused
        } else {
            Update::Applied
        }
    }

    /// Whether the change only writes out, or leaves out, what the API server stores in that field of a `spec` anyway.
    pub fn is_stored_alike(&self, field: &FieldChange) -> bool {
        let ([old, new], steps) = (self.written, &field.steps.0);
        let is_added_or_removed = old.at(steps).exists() != new.at(steps).exists();
        if !field.is_under(&["spec"]) || !is_added_or_removed || !defaults::is_built_in(old) {
            return false;
        }
        let [old, new] = self.stored.get_or_init(|| {
            let mut stored = self.written.map(Node::clone);
            stored.iter_mut().for_each(defaults::decode);
            stored
        });
        old.at(steps) == new.at(steps)
    }
}

/// A claim takes a `volumeName` unless it is bound to another volume by now, which Git does not show.
fn names_first_volume(old: &Node, field: &FieldChange) -> bool {
    old.kind() == "PersistentVolumeClaim"
        && field.is_under(&["spec", "volumeName"])
        && field.before.is_empty()
        && !field.after.is_empty()
}

/// Whether the object takes no update at all under `Replace=true`. The fields that it lacks may be among those that the
/// sync copies from the cluster.
pub fn is_replaced_in_vain(sides @ [_, new]: LiveAndNew, app: Option<&App>) -> bool {
    marks::lost_in_replacement(sides, app.map_or(const { &Node::NULL }, |app| &app.definition.root))
        .is_some_and(|field| !app.is_some_and(|app| ignored::may_keep_live_field(app, new, &["spec", field])))
}

/// Whether the API server itself refuses this change from `object` to `new`.
pub fn is_refused([object, new]: [&Node; 2], field: &FieldChange) -> bool {
    let is_alias = |service: &Node| service["spec"]["type"].str() == "ExternalName";
    let is_under_any = |paths: &[&[&str]]| paths.iter().any(|keys| field.is_under(keys));
    let spells_default = |(written, other): (&Node, &Node)| {
        let may_be_empty = written.is_list() || written.is_map() && SAME_IF_EMPTY.contains(&field.short_name());
        !other.exists()
            && (may_be_empty && written.is_empty() || DEFAULTS.contains(&(field.short_name(), written.str())))
    };
    match object.kind() {
        _ if [(&field.before, &field.after), (&field.after, &field.before)].into_iter().any(spells_default) => false,
        "PersistentVolume" if field.is_under(&["spec", "nodeAffinity"]) => object["spec"]["nodeAffinity"].exists(),
        "PersistentVolume" if field.is_under(&["spec", "csi", "controllerExpandSecretRef"]) => field.before.exists(),
        "PersistentVolume" => {
            field.is_under(&["spec"]) && !MUTABLE_IN_VOLUME.iter().any(|key| field.is_under(&["spec", key]))
        }
        "ResourceFlavor" if object["spec"]["topologyName"].exists() => {
            is_under_any(&[&["spec", "nodeLabels"], &["spec", "tolerations"], &["spec", "topologyName"]])
        }
        "ConfigMap" | "Secret" if object["immutable"].is_true() => !field.is_under(&["metadata"]),
        // A Service gains or loses its address as it stops or starts being an alias.
        "Service" if is_alias(object) != is_alias(new) => false,
        // An address that the server chose stays when the manifest leaves it out, and `None` is no such address.
        "Service" if field.is_under(&["spec", "clusterIP"]) => field.after.exists() || field.before.str() == "None",
        "PersistentVolumeClaim" if field.is_under(&["spec", "resources", "requests"]) => {
            field.after.as_quantity() < field.before.as_quantity()
        }
        "PersistentVolumeClaim" => field.is_under(&["spec"]) && !field.is_under(&["spec", "volumeAttributesClassName"]),
        "Pod" => field.is_under(&["spec"]) && !may_change_in_pod([&object["spec"], &new["spec"]], field),
        kind => IMMUTABLE.iter().any(|(own_kind, paths)| *own_kind == kind && is_under_any(paths)),
    }
}

fn may_change_in_pod([old, new]: [&Node; 2], field: &FieldChange) -> bool {
    let has_all = |list: &Node, wanted: &Node, is_same: fn(&Node, &Node) -> bool| {
        wanted.items().iter().all(|item| list.items().iter().any(|other| is_same(item, other)))
    };
    match field.steps.keys()[1..] {
        ["containers" | "initContainers", "image"] => true,
        // A deadline may be set or shortened.
        ["activeDeadlineSeconds"] => {
            field.before.as_int().is_none_or(|before| field.after.as_int().is_some_and(|after| after <= before))
        }
        // Tolerations may only be added, and gates only removed.
        ["tolerations", ..] => has_all(&new["tolerations"], &old["tolerations"], pod::is_same_toleration),
        ["schedulingGates", ..] => has_all(&old["schedulingGates"], &new["schedulingGates"], Node::eq),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::between;
    use crate::job::Update;
    use crate::yaml;

    #[test]
    fn only_a_claims_first_volume_name_may_be_accepted() {
        let claim = |name: &str| {
            let text = format!("{{apiVersion: v1, kind: PersistentVolumeClaim, spec: {{accessModes: [a], {name}}}}}");
            yaml::parse_scratch(&text).unwrap_or_default()[0].root.clone()
        };
        let effect = |old, new| between(&claim(old), &claim(new))[0].effect;
        assert_eq!(effect("", "volumeName: a"), Some(Update::Unknown));
        assert_eq!(effect("volumeName: a", "volumeName: b"), Some(Update::Refused));
        assert_eq!(effect("volumeName: a", ""), Some(Update::Refused));
    }

    #[test]
    fn a_default_that_is_written_out_is_not_refused() {
        let pod = |policy: &str, mode: &str| {
            let spec = format!("{policy}containers: [{{name: a}}], volumes: [{{name: v, nfs: {{{mode}path: /a}}}}]");
            let text = format!("{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{{spec}}}}}");
            yaml::parse_scratch(&text).unwrap_or_default()[0].root.clone()
        };
        let is_refused = |policy, mode| between(&pod("", ""), &pod(policy, mode)).iter().any(|field| field.refused);
        assert!(!is_refused("restartPolicy: Always, ", "readOnly: false, "));
        assert!(is_refused("restartPolicy: Never, ", "") && is_refused("", "readOnly: true, "));
    }
}
