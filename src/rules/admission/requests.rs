//! Objects as their makers send them, and as the API server holds them when it validates them.

use super::Admission;
use crate::cluster::admission::{add_priority, add_service_account, add_tolerations, admitted};
use crate::cluster::{Resource, scope};
use crate::config::Emit;
use crate::job::Job;
use crate::k8s::cel::unknown;
use crate::k8s::defaults;
use crate::k8s::pod::all_containers_mut;
use crate::k8s::schema::built_in;
use crate::rules::RolePod;
use crate::rules::objects::pod_of;
use crate::rules::schemas::Schemas;
use crate::yaml::{Node, Text, list, map, text};

const TEMPLATE_HASH: &str = "pod-template-hash";

/// The name of an object's resource, such as `pytorchjobs`.
pub fn plural(object: &Node, schemas: &Schemas) -> Text {
    if let Some(declared) = schemas.plural(object) {
        return declared.into();
    }
    let kind = object.kind().to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => text!("{stem}ies"),
        _ if kind == "endpoints" => kind.into(),
        _ if kind.ends_with(['s', 'x']) || kind.ends_with("ch") => text!("{kind}es"),
        _ => text!("{kind}s"),
    }
}

pub fn other_versions<'a>(object: &Node, schemas: &'a Schemas) -> Vec<&'a str> {
    let mut all: Vec<_> = match (schemas.served_versions(object), object.group()) {
        (Some(served), _) => served.iter().filter_map(|api_version| api_version.rsplit('/').next()).collect(),
        (None, "kueue.x-k8s.io") => vec!["v1beta2", "v1beta1"],
        (None, "autoscaling") => vec!["v2", "v1"],
        _ => Vec::new(),
    };
    all.retain(|version| *version != object.version());
    all
}

/// One of a job's objects as its operator sends it. Without an operator it has no owner.
pub fn owned(object: &Node, job: &Job) -> Node {
    let (mut object, owner) = (object.clone(), job.root());
    if job.emit != Some(Emit::Pods) {
        object["metadata"].set("ownerReferences", reference(owner["apiVersion"].str(), owner.kind()));
    }
    object
}

/// What Kubernetes' own controllers make of a workload or a Pod, other than Pods.
pub fn offspring(object: &Node) -> Vec<Node> {
    let spec = &object["spec"];
    let from = |api_version: &str, kind: &str, template: &Node, spec: &Node| {
        let owner = reference(object["apiVersion"].str(), object.kind());
        let metadata =
            map! { "labels" => template.labels(), "annotations" => template.annotations(), "ownerReferences" => owner };
        map! { "apiVersion" => api_version, "kind" => kind, "metadata" => metadata, "spec" => spec }
    };
    let workload = match (object.group(), object.kind()) {
        ("batch", "CronJob") => Some(from("batch/v1", "Job", &spec["jobTemplate"], &spec["jobTemplate"]["spec"])),
        ("apps", "Deployment") => {
            let own = map! { "replicas" => &spec["replicas"], "selector" => &spec["selector"], "template" => &spec["template"], "minReadySeconds" => &spec["minReadySeconds"] };
            let mut set = from("apps/v1", "ReplicaSet", &spec["template"], &own);
            set.set_label(TEMPLATE_HASH, unknown());
            set["spec"]["template"].set_label(TEMPLATE_HASH, unknown());
            set["spec"]["selector"]["matchLabels"].set(TEMPLATE_HASH, unknown());
            // It takes the annotations of the Deployment, and not those of the template.
            set["metadata"].set("annotations", object.annotations());
            set.set_annotation("deployment.kubernetes.io/revision", unknown());
            Some(set)
        }
        ("" | "apps" | "batch", _) => None,
        _ => return Vec::new(),
    };
    let volumes = pod_of(object).map_or(&[][..], |pod| pod["spec"]["volumes"].items());
    let ephemeral = volumes.iter().filter_map(|volume| volume["ephemeral"].get("volumeClaimTemplate"));
    let claim = |template: &Node| from("v1", Resource::CLAIM.kind, template, &template["spec"]);
    // A StatefulSet gives its claims the labels that it selects by, and owns them only if they go with it.
    let kept = spec["volumeClaimTemplates"].items().iter().map(|template| {
        let mut made = claim(template);
        for (key, value) in spec["selector"]["matchLabels"].entries() {
            made["metadata"]["labels"].set_entry(key, value);
        }
        if spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"].str() != "Delete" {
            made["metadata"].remove("ownerReferences");
        }
        made
    });
    kept.chain(ephemeral.map(&claim)).chain(workload).collect()
}

/// The name of the owner may hold a revision or a hash.
fn reference(api_version: &str, kind: &str) -> Node {
    list![map! {
        "apiVersion" => api_version,
        "kind" => kind,
        "name" => unknown(),
        "uid" => unknown(),
        "controller" => true,
        "blockOwnerDeletion" => true,
    }]
}

/// `pod` is the first or the last of the role's.
pub fn pod_of_role(pod: &Node, role_pod: RolePod, job: &Job) -> Node {
    if job.root().kind() == "CronJob" {
        return pod_of_workload(pod, job.root());
    }
    if role_pod.object.is_pod() { owned(pod, job) } else { pod_of_workload(pod, &role_pod.object.node) }
}

/// A Pod with the labels, the annotations and the spec of a template, and no name yet.
pub fn pod_request(template: &Node) -> Node {
    let metadata = map! { "labels" => template.labels(), "annotations" => template.annotations() };
    map! { "apiVersion" => "v1", "kind" => "Pod", "metadata" => metadata, "spec" => &template["spec"] }
}

/// A Pod as the controller of a workload makes it from the template.
pub fn pod_of_workload(template: &Node, workload: &Node) -> Node {
    let (api_version, kind, labels): (_, _, &[&str]) = match workload.kind() {
        "Job" | "CronJob" => ("batch/v1", "Job", &[]),
        "Deployment" => ("apps/v1", "ReplicaSet", &[TEMPLATE_HASH]),
        "DaemonSet" => ("apps/v1", "DaemonSet", &["controller-revision-hash", "pod-template-generation"]),
        "StatefulSet" => (
            "apps/v1",
            "StatefulSet",
            &["apps.kubernetes.io/pod-index", "controller-revision-hash", "statefulset.kubernetes.io/pod-name"],
        ),
        other => (workload["apiVersion"].str(), other, &[]),
    };
    let mut pod = pod_request(template);
    labels.iter().for_each(|label| pod.set_label(label, unknown()));
    if kind == "Job" {
        label_for_job(&mut pod, if workload.kind() == "Job" { workload.name() } else { "" });
        pod["metadata"].set("finalizers", list!["batch.kubernetes.io/job-tracking"]);
    }
    if kind == "StatefulSet" {
        add_identity(&mut pod["spec"], &workload["spec"]);
    }
    if workload["spec"]["jobTemplate"].or(workload)["spec"]["completionMode"].str() == "Indexed" {
        pod["spec"].set("hostname", unknown());
        pod.set_label("batch.kubernetes.io/job-completion-index", unknown());
        pod.set_annotation("batch.kubernetes.io/job-completion-index", unknown());
        let source = map! { "fieldPath" => "metadata.labels['batch.kubernetes.io/job-completion-index']" };
        let index = map! { "name" => "JOB_COMPLETION_INDEX", "valueFrom" => map! { "fieldRef" => source } };
        for env in all_containers_mut(&mut pod["spec"]).map(|container| &mut container["env"]) {
            if env.named(index["name"].str()).is_none() {
                env.push(&index);
            }
        }
    }
    let metadata = &mut pod["metadata"];
    metadata.set("generateName", unknown());
    metadata.set("ownerReferences", reference(api_version, kind));
    pod
}

/// A StatefulSet gives each Pod a name in its Service, and a volume for each of its claims.
fn add_identity(spec: &mut Node, of_set: &Node) {
    spec.set("hostname", unknown());
    spec.set("subdomain", of_set["serviceName"].non_empty());
    let claims = &of_set["volumeClaimTemplates"];
    let volume =
        |claim: &Node| map! { "name" => claim.name(), "persistentVolumeClaim" => map! { "claimName" => unknown() } };
    let is_own = |own: &&Node| claims.items().iter().all(|claim| claim.name() != own["name"].str());
    let own = spec.remove("volumes").unwrap_or_default();
    let volumes: Vec<Node> =
        claims.items().iter().map(volume).chain(own.items().iter().filter(is_own).cloned()).collect();
    spec.set("volumes", volumes);
}

/// An object of a built-in kind, or of one whose CRD is unknown, stays as it is.
pub fn with_crd_defaults(object: &Node, schemas: &Schemas) -> Node {
    let is_built_in = built_in::position(object["apiVersion"].str(), object.kind()).is_some();
    match schemas.find(object, None) {
        Some(schema) if !is_built_in => schema.with_defaults(object),
        _ => object.clone(),
    }
}

/// The object with its defaults, and with what the server's own admission plugins add.
pub fn stored(admission: Admission, object: &Node, namespace: &str) -> Node {
    let Admission { inventory, schemas, .. } = admission;
    let is_built_in = built_in::position(object["apiVersion"].str(), object.kind()).is_some();
    let mut stored = with_crd_defaults(object, schemas);
    match object.kind() {
        _ if !is_built_in => {}
        "Pod" => {
            stored.set("spec", admitted(&object["spec"], namespace, inventory));
            defaults::decode(&mut stored);
            let spec = &mut stored["spec"];
            add_tolerations(spec);
            add_service_account(spec, namespace, inventory);
            add_priority(spec, inventory);
            stored.set("status", map! { "phase" => "Pending", "qosClass" => unknown() });
        }
        _ => {
            defaults::decode(&mut stored);
            add_generated(&mut stored);
            add_status(&mut stored);
        }
    }
    let is_cluster_wide = schemas.declares_cluster_wide(object).unwrap_or_else(|| scope::is_cluster_wide(object));
    let counts_edits = object["spec"].exists() && Resource::of(object) != Some(Resource::NAMESPACE);
    let metadata = &mut stored["metadata"];
    // Go decodes the metadata of a custom resource too, and so drops what is empty there.
    metadata.entry_list().retain(|(_, value)| !value.is_empty());
    metadata.set("namespace", (!is_cluster_wide).then_some(namespace));
    metadata.set("generation", counts_edits.then(unknown));
    for field in ["name", "uid", "creationTimestamp", "managedFields"] {
        metadata.set_default(field, unknown());
    }
    stored
}

/// The server gives a new object of a built-in kind a status of its own.
fn add_status(object: &mut Node) {
    let status = match object.kind() {
        "Job" | "CronJob" | "Deployment" => Node::empty_map(),
        "Namespace" => map! { "phase" => "Active" },
        _ if object["spec"].exists() => unknown(),
        _ => return,
    };
    object.set("status", status);
}

/// The object on either side of an update, whose status is what its controller has made of it.
pub fn running(admission: Admission, object: &Node, namespace: &str) -> Node {
    let mut running = stored(admission, object, namespace);
    if object["spec"].exists() {
        running.set("status", unknown());
    }
    running
}

/// The fields of a built-in kind that the server chooses a value for.
fn add_generated(object: &mut Node) {
    let (kind, name) = (Text::from(object.kind()), Text::from(object.name()));
    let Some(spec) = object.get_mut("spec") else { return };
    if kind == "Service" {
        add_node_ports(spec);
    }
    let fields: &[&str] = match kind.as_str() {
        "Job" if !spec["manualSelector"].is_true() => {
            label_for_job(&mut spec["template"], &name);
            &["selector"]
        }
        "PersistentVolumeClaim" => &["storageClassName"],
        "Service" if spec["type"].str() != "ExternalName" => {
            &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]
        }
        _ => &[],
    };
    let missing = fields.iter().filter(|field| spec.get(field).is_none());
    spec.merge(&Node::from_entries(missing.map(|&field| (field, unknown()))));
}

/// What a Service gets if it is reached from outside the cluster.
fn add_node_ports(spec: &mut Node) {
    let is_balanced = spec["type"].str() == "LoadBalancer";
    if !is_balanced && spec["type"].str() != "NodePort" {
        return;
    }
    spec.set_default("externalTrafficPolicy", "Cluster");
    if is_balanced {
        spec.set_default("allocateLoadBalancerNodePorts", true);
    }
    if spec["allocateLoadBalancerNodePorts"].as_bool() != Some(false) {
        for port in spec.get_mut("ports").map(Node::items_mut).unwrap_or_default() {
            port.set_default("nodePort", unknown());
        }
    }
}

/// `name` is that of the Job, or empty if it is generated.
fn label_for_job(pod: &mut Node, name: &str) {
    for label in ["batch.kubernetes.io/job-name", "job-name"] {
        pod.set_label(label, if name.is_empty() { unknown() } else { name.into() });
    }
    ["batch.kubernetes.io/controller-uid", "controller-uid"]
        .into_iter()
        .for_each(|label| pod.set_label(label, unknown()));
}
