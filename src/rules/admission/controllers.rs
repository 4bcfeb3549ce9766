//! Objects as operators and Kubernetes' own controllers send them to the API server.

use crate::cluster::Resource;
use crate::config::Emit;
use crate::job::{Job, Object};
use crate::k8s::batch::{INDEX_LABEL, is_indexed};
use crate::k8s::cel::unknown;
use crate::k8s::pod::{REQUIRED, all_containers_mut};
use crate::rules::objects::pod_of;
use crate::yaml::{Node, list, map};

const TEMPLATE_HASH: &str = "pod-template-hash";
const REVISION_HASH: &str = "controller-revision-hash";

/// Whether one of Kubernetes' own controllers makes Pods from the object.
fn is_workload(object: &Node) -> bool {
    match object.kind() {
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => object.group() == "apps",
        "CronJob" | "Job" => object.group() == "batch",
        "ReplicationController" => object.group().is_empty(),
        _ => false,
    }
}

/// The object itself if it is a Pod, or the Pod template of a built-in workload.
pub fn template_of(object: &Node) -> Option<&Node> {
    let is_plain = matches!(object.kind(), "Pod" | "PodTemplate") && object.group().is_empty();
    if is_plain || is_workload(object) { pod_of(object) } else { None }
}

/// How many Pods a Pod or a built-in workload has at once. A DaemonSet is taken to have one.
pub fn pod_count(object: &Node) -> u32 {
    let spec = &object["spec"]["jobTemplate"].or(object)["spec"];
    let wanted = spec["replicas"].or(&spec["parallelism"]).as_int().unwrap_or(1);
    wanted.min(spec["completions"].as_int().unwrap_or(wanted)).try_into().unwrap_or(0)
}

/// One of a job's objects as its operator sends it. Without an operator it has no owner.
pub fn owned(object: &Node, job: &Job) -> Node {
    let mut object = object.clone();
    if job.emit != Some(Emit::Pods) {
        set_owner(&mut object, job.root()["apiVersion"].str(), job.root().kind());
    }
    object
}

/// The name of the owner is unknown, since it may hold a revision or a hash.
fn set_owner(object: &mut Node, api_version: &str, kind: &str) {
    let reference = map! {
        "apiVersion" => api_version,
        "kind" => kind,
        "name" => unknown(),
        "uid" => unknown(),
        "controller" => true,
        "blockOwnerDeletion" => true,
    };
    object["metadata"].set("ownerReferences", list![reference]);
}

/// An object with the labels, the annotations and the spec of a template, and no name yet.
fn from_template(api_version: &str, kind: &str, template: &Node) -> Node {
    let metadata = map! { "labels" => template.labels(), "annotations" => template.annotations() };
    map! { "apiVersion" => api_version, "kind" => kind, "metadata" => metadata, "spec" => &template["spec"] }
}

pub fn pod_from_template(template: &Node) -> Node {
    from_template("v1", "Pod", template)
}

/// The Job of a CronJob, or the ReplicaSet of a Deployment.
pub fn child_workload(workload: &Node) -> Option<Node> {
    let mut child = match workload.kind() {
        "CronJob" if is_workload(workload) => {
            let mut job = from_template("batch/v1", "Job", &workload["spec"]["jobTemplate"]);
            job.set_annotation("batch.kubernetes.io/cronjob-scheduled-timestamp", unknown());
            job
        }
        "Deployment" if is_workload(workload) => replica_set(workload),
        _ => return None,
    };
    set_owner(&mut child, workload["apiVersion"].str(), workload.kind());
    Some(child)
}

fn replica_set(deployment: &Node) -> Node {
    let copied =
        ["replicas", "selector", "template", "minReadySeconds"].map(|field| (field, &deployment["spec"][field]));
    let mut spec = Node::from_entries(copied);
    spec["template"].set_label(TEMPLATE_HASH, unknown());
    spec["selector"]["matchLabels"].set(TEMPLATE_HASH, unknown());
    let metadata = map! { "labels" => spec["template"].labels(), "annotations" => deployment.annotations() };
    let mut set = map! { "apiVersion" => "apps/v1", "kind" => "ReplicaSet", "metadata" => metadata, "spec" => spec };
    for key in [
        "deployment.kubernetes.io/desired-replicas",
        "deployment.kubernetes.io/max-replicas",
        "deployment.kubernetes.io/revision",
    ] {
        set.set_annotation(key, unknown());
    }
    set
}

/// The claims that Kubernetes makes for each Pod of a Pod or a built-in workload.
pub fn claims(object: &Node) -> Vec<Node> {
    let Some(pod) = template_of(object) else { return Vec::new() };
    let (spec, mut claims) = (&object["spec"], Vec::new());
    for template in spec["volumeClaimTemplates"].items() {
        let claim = claims.push_mut(from_template("v1", Resource::CLAIM.kind, template));
        claim["metadata"]["labels"].merge(&spec["selector"]["matchLabels"]);
    }
    for template in
        pod["spec"]["volumes"].items().iter().filter_map(|volume| volume["ephemeral"].get("volumeClaimTemplate"))
    {
        set_owner(claims.push_mut(from_template("v1", Resource::CLAIM.kind, template)), "v1", "Pod");
    }
    claims
}

/// A Pod of a role as its maker sends it. `object` is the Pod, or what holds it as a template.
pub fn pod_of_role(pod: &Node, object: &Object, job: &Job) -> Node {
    if object.is_indirect {
        let mut pod = pod.clone();
        pod.set_label(REVISION_HASH, unknown());
        return made_by(pod, "apps/v1", "StatefulSet");
    }
    if object.is_pod() {
        return owned(pod, job);
    }
    if let Some(workload) = [&object.node, job.root()].into_iter().find(|it| is_workload(it)) {
        return pod_of_workload(pod, workload);
    }
    // muster does not know what the operator puts between the job and its Pods.
    let mut pod = pod_from_template(pod);
    pod["metadata"].set("ownerReferences", unknown());
    pod
}

/// A Pod as the controller of a built-in workload makes it from the template.
pub fn pod_of_workload(template: &Node, workload: &Node) -> Node {
    let child = child_workload(workload);
    let (owner, mut pod) = (child.as_ref().unwrap_or(workload), pod_from_template(template));
    pod["metadata"].set("finalizers", &template["metadata"]["finalizers"]);
    match owner.kind() {
        "DaemonSet" => add_for_daemon_set(&mut pod),
        "Job" => add_for_job(&mut pod, owner),
        "ReplicaSet" if child.is_some() => pod.set_label(TEMPLATE_HASH, unknown()),
        "StatefulSet" => add_for_stateful_set(&mut pod, &owner["spec"]),
        _ => {}
    }
    made_by(pod, owner["apiVersion"].str(), owner.kind())
}

fn made_by(mut pod: Node, api_version: &str, kind: &str) -> Node {
    pod["metadata"].set("generateName", unknown());
    set_owner(&mut pod, api_version, kind);
    pod
}

/// A DaemonSet ties each Pod to one node, and lets it stay there whatever state the node is in.
fn add_for_daemon_set(pod: &mut Node) {
    const TAINTS: [(&str, &str); 6] = [
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    pod.set_label(REVISION_HASH, unknown());
    pod.set_label("pod-template-generation", unknown());
    let spec = &mut pod["spec"];
    let of_network =
        spec.get("hostNetwork").is_some_and(Node::is_true).then_some(("network-unavailable", "NoSchedule"));
    let tolerations = spec["tolerations"].item_list();
    for (taint, effect) in TAINTS.into_iter().chain(of_network) {
        let added = map! { "key" => format!("node.kubernetes.io/{taint}"), "operator" => "Exists", "effect" => effect };
        match tolerations.iter_mut().find(|own| added.entries().iter().all(|(key, value)| own.get(key) == Some(value)))
        {
            Some(own) => *own = added,
            None => tolerations.push(added),
        }
    }
    let terms = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].item_list();
    if terms.is_empty() {
        terms.push(Node::empty_map());
    }
    let by_name = list![map! { "key" => "metadata.name", "operator" => "In", "values" => list![unknown()] }];
    terms.iter_mut().for_each(|term| term.set("matchFields", &by_name));
}

fn add_for_job(pod: &mut Node, job: &Node) {
    let spec = &job["spec"];
    if !spec["manualSelector"].is_true() {
        label_for_job(pod, job.name());
    }
    pod["metadata"]["finalizers"].push("batch.kubernetes.io/job-tracking");
    if spec["backoffLimitPerIndex"].exists() {
        pod.set_annotation("batch.kubernetes.io/job-index-failure-count", unknown());
    }
    if !is_indexed(spec) {
        return;
    }
    pod["spec"].set("hostname", unknown());
    pod.set_label(INDEX_LABEL, unknown());
    pod.set_annotation(INDEX_LABEL, unknown());
    let source = map! { "fieldPath" => format!("metadata.labels['{INDEX_LABEL}']") };
    let index = map! { "name" => "JOB_COMPLETION_INDEX", "valueFrom" => map! { "fieldRef" => source } };
    for env in all_containers_mut(&mut pod["spec"]).map(|container| &mut container["env"]) {
        if env.named(index["name"].str()).is_none() {
            env.push(&index);
        }
    }
}

/// `name` is that of the Job, or empty if it is generated.
pub fn label_for_job(pod: &mut Node, name: &str) {
    for label in ["batch.kubernetes.io/job-name", "job-name"] {
        pod.set_label(label, if name.is_empty() { unknown() } else { name.into() });
    }
    for label in ["batch.kubernetes.io/controller-uid", "controller-uid"] {
        pod.set_label(label, unknown());
    }
}

/// A StatefulSet gives each Pod a name in its Service, and a volume for each of its claims.
fn add_for_stateful_set(pod: &mut Node, of_set: &Node) {
    for label in ["apps.kubernetes.io/pod-index", REVISION_HASH, "statefulset.kubernetes.io/pod-name"] {
        pod.set_label(label, unknown());
    }
    let (spec, claims) = (&mut pod["spec"], of_set["volumeClaimTemplates"].items());
    spec.set("hostname", unknown());
    spec.set("subdomain", of_set["serviceName"].non_empty());
    let volume =
        |claim: &Node| map! { "name" => claim.name(), "persistentVolumeClaim" => map! { "claimName" => unknown() } };
    let volumes = spec["volumes"].item_list();
    volumes.retain(|own| claims.iter().all(|claim| claim.name() != own["name"].str()));
    volumes.splice(..0, claims.iter().map(volume));
}
