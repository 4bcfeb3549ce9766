//! Objects as the API server holds them when it runs its policies: with its defaults, and with what it generates.

use super::Admission;
use super::controllers::label_for_job;
use crate::base::source::Located;
use crate::cluster::admission::{add_priority, add_service_account, add_tolerations, admitted};
use crate::k8s::cel::{are_identical, unknown};
use crate::k8s::defaults::{self, APP_ARMOR};
use crate::k8s::pod::REQUIRED;
use crate::kinds;
use crate::rules::schemas::Schemas;
use crate::yaml::{Node, Text, list, map};

/// The object with the defaults of its built-in kind, or with those of its CRD or of muster's own schema.
pub fn with_defaults(object: &Node, schemas: &Schemas) -> Node {
    if defaults::is_built_in(object) {
        let mut decoded = object.clone();
        defaults::decode(&mut decoded);
        return decoded;
    }
    let (name, (group, version)) = (object.kind(), object.group_and_version());
    let kind = kinds::all().find(|kind| (kind.name, kind.version) == (name, version) && kind.groups.contains(&group));
    schemas.find(object, kind).map_or_else(|| object.clone(), |schema| schema.with_defaults(object))
}

/// An object that is being created. It may lack what no policy can read.
pub fn created(admission: Admission, object: &Node, namespace: &str) -> Node {
    let (is_built_in, is_pod) = (defaults::is_built_in(object), object.kind() == "Pod" && object.group().is_empty());
    let mut stored = if is_pod {
        created_pod(admission, object, namespace)
    } else if is_built_in {
        with_defaults(object, admission.schemas)
    } else {
        with_defaults(&without_unread_fields(admission, object), admission.schemas)
    };
    if is_built_in {
        add_generated(&mut stored);
        stored.set("status", first_status(object));
    }
    let is_cluster_wide = !is_pod && admission.schemas.is_cluster_wide(object);
    let metadata = &mut stored["metadata"];
    // Go decodes the metadata of a custom resource too, and so drops what is empty there.
    metadata.entry_list().retain(|(_, value)| !value.is_empty());
    metadata.set("namespace", (!is_cluster_wide).then_some(namespace));
    metadata.set("generation", has_generation(object).then(unknown));
    let generated = ["name", "uid", "creationTimestamp", "managedFields"];
    let missing = generated.map(|field| metadata.get(field).is_none().then(|| (Text::new_static(field), unknown())));
    metadata.entry_list().extend(missing.into_iter().flatten());
    stored
}

/// An object that is on the cluster already, whose status is what its controller has made of it.
pub fn running(admission: Admission, object: &Node, namespace: &str) -> Node {
    let mut running = created(admission, object, namespace);
    running["metadata"].set("resourceVersion", unknown());
    if object["spec"].exists() {
        running.set("status", unknown());
    }
    // The scheduler and the controllers write these outside the status.
    match (object.group(), object.kind()) {
        ("", "PersistentVolumeClaim") => running["spec"].set_default("volumeName", unknown()),
        ("", "Pod") => running["spec"].set_default("nodeName", unknown()),
        ("apps", "Deployment") => running.set_annotation("deployment.kubernetes.io/revision", unknown()),
        _ => {}
    }
    running
}

/// No default of a custom resource depends on another field, and most policies on jobs read only their metadata.
fn without_unread_fields(admission: Admission, object: &Node) -> Node {
    let (mut kept, plural) = (object.clone(), admission.schemas.plural(object));
    let is_read = |field: &str| admission.reaches(object.group(), &plural).any(|reach| reach.includes(&[field]));
    kept.entry_list().retain(|(key, _)| matches!(key.as_str(), "apiVersion" | "kind" | "metadata") || is_read(key));
    kept
}

/// Whether two Pods differ only in fields that nothing here copies elsewhere or takes a default from. They then differ
/// in just those fields once they are [`created`].
pub fn get_same_defaults(one: &Node, other: &Node) -> bool {
    let (spec, affinity) = (&one["spec"], &one["spec"]["affinity"]);
    let has_label_terms = [&spec["topologySpreadConstraints"], &affinity["podAffinity"], &affinity["podAntiAffinity"]]
        .iter()
        .any(|own| own.exists());
    let names_profile = |pod: &Node| pod.annotations().entries().iter().any(|(key, _)| key.starts_with(APP_ARMOR));
    let is_same_spec = agree(spec, &other["spec"], |key, one, other| match key {
        "hostname" | "subdomain" => true,
        "containers" | "initContainers" => {
            one.items().len() == other.items().len() && one.items().iter().zip(other.items()).all(is_same_container)
        }
        _ => are_identical(one, other),
    });
    is_same_spec
        && agree(&one["metadata"], &other["metadata"], |key, own, others| match key {
            "name" => true,
            "labels" if !has_label_terms => true,
            "annotations" if !names_profile(one) && !names_profile(other) => true,
            _ => are_identical(own, others),
        })
}

fn is_same_container((one, other): (&Node, &Node)) -> bool {
    agree(one, other, |key, one, other| {
        matches!(key, "args" | "command" | "env" | "envFrom") || are_identical(one, other)
    })
}

/// Whether two maps have the same keys in the same order, and `are_alike` holds for the values of each.
fn agree(one: &Node, other: &Node, are_alike: impl Fn(&str, &Node, &Node) -> bool) -> bool {
    let (own, others) = (one.entries(), other.entries());
    std::ptr::eq(own, others)
        || own.len() == others.len() && own.iter().zip(others).all(|(a, b)| a.0 == b.0 && are_alike(&a.0, &a.1, &b.1))
}

fn created_pod(admission: Admission, sent: &Node, namespace: &str) -> Node {
    let Admission { inventory, version, .. } = admission;
    let mut pod = sent.clone();
    pod.set("spec", admitted(&sent["spec"], namespace, inventory));
    defaults::decode(&mut pod);
    let spec = &mut pod["spec"];
    let reaches: Vec<_> = admission.reaches("", "pods").collect();
    let is_read = |field: &str| reaches.iter().any(|reach| reach.includes(&["spec", field]));
    if is_read("tolerations") {
        add_tolerations(spec);
    }
    add_service_account(spec, namespace, inventory);
    if is_read("priority") || is_read("preemptionPolicy") {
        add_priority(spec, inventory);
    }
    if version.0 >= 31 && spec.get("affinity").is_some() {
        merge_affinity_keys(spec, sent.labels());
    }
    if version.0 >= 34 {
        for constraint in spec.items_mut_at("topologySpreadConstraints") {
            merge_label_keys(constraint, sent.labels());
        }
    }
    pod
}

fn merge_affinity_keys(spec: &mut Node, labels: &Node) {
    for side in ["podAffinity", "podAntiAffinity"] {
        let Some(terms) = spec.get_mut("affinity").and_then(|affinity| affinity.get_mut(side)) else { continue };
        for term in terms.items_mut_at(REQUIRED) {
            merge_label_keys(term, labels);
        }
        for weighted in terms.items_mut_at("preferredDuringSchedulingIgnoredDuringExecution") {
            if let Some(term) = weighted.get_mut("podAffinityTerm") {
                merge_label_keys(term, labels);
            }
        }
    }
}

/// The server adds the Pod's own value for each of a term's label keys to the term's selector, if it has one.
fn merge_label_keys(term: &mut Node, labels: &Node) {
    let written = term.clone();
    let Some(selector) = term.get_mut("labelSelector") else { return };
    for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        for key in written[field].items() {
            if let Some(value) = labels.get(key.str()) {
                let requirement = map! { "key" => key, "operator" => operator, "values" => list![value] };
                selector["matchExpressions"].push(requirement);
            }
        }
    }
}

/// Whether the server counts the edits of the object.
fn has_generation(object: &Node) -> bool {
    match (object.group(), object.kind()) {
        ("", "Pod" | "ReplicationController") | (_, "PriorityClass") => true,
        ("" | "autoscaling", _) => false,
        _ => object["spec"].exists() || !defaults::is_built_in(object),
    }
}

/// The status that the server gives a new object of a built-in kind.
fn first_status(object: &Node) -> Node {
    match object.kind() {
        "CronJob" | "Deployment" | "Job" | "PersistentVolumeClaim" | "ResourceQuota" => Node::empty_map(),
        "Namespace" => map! { "phase" => "Active" },
        "Pod" => map! { "phase" => "Pending", "qosClass" => unknown() },
        "LimitRange" | "NetworkPolicy" => Node::NULL,
        _ if object["spec"].exists() => unknown(),
        _ => Node::NULL,
    }
}

/// What the server and its own admission plugins add to an object of a built-in kind.
fn add_generated(object: &mut Node) {
    match object.kind() {
        "DaemonSet" => object.set_annotation("deprecated.daemonset.template.generation", unknown()),
        "Job" => add_selector(object),
        "PersistentVolume" => object["metadata"]["finalizers"].push("kubernetes.io/pv-protection"),
        "PersistentVolumeClaim" => {
            object["metadata"]["finalizers"].push("kubernetes.io/pvc-protection");
            // An empty name asks for no class, and a missing one for the cluster's default.
            if object["spec"].get("storageClassName").is_none() {
                object["spec"].set("storageClassName", unknown());
            }
        }
        "Service" => add_addresses(&mut object["spec"]),
        _ => {}
    }
}

fn add_selector(job: &mut Node) {
    let before = job.clone();
    if before["spec"]["manualSelector"].is_true() {
        return;
    }
    label_for_job(&mut job["spec"]["template"], before.name());
    job["spec"].set("selector", unknown());
    // A Job that has taken the labels of its template shares them with it.
    let (own, of_template) = (before.labels(), before["spec"]["template"].labels());
    if !own.is_empty() && own == of_template && own.span() == of_template.span() {
        label_for_job(job, before.name());
    }
}

fn add_addresses(spec: &mut Node) {
    let before = spec.clone();
    let kind = before["type"].str();
    if kind == "ExternalName" {
        return;
    }
    for field in ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"] {
        spec.set_default(field, unknown());
    }
    if kind == "NodePort" || before["allocateLoadBalancerNodePorts"].is_true() {
        for port in spec.items_mut_at("ports") {
            port.set_default("nodePort", unknown());
        }
    }
    if kind == "LoadBalancer" && before["externalTrafficPolicy"].str() == "Local" {
        spec.set_default("healthCheckNodePort", unknown());
    }
}
