//! The defaults that only one kind has.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{APP_ARMOR, Fill, Fills, VOLUME_MODE, fill};
use crate::k8s::pod;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text, list, map};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The defaults of a `spec`, by its kind.
fn fills_of_kind(kind: &str) -> Fills {
    match kind {
        "Pod" => &[("enableServiceLinks", Fill::Flag(true))],
        "Job" => &[
            ("backoffLimit", Fill::Number(6)),
            ("completionMode", Fill::Text("NonIndexed")),
            ("manualSelector", Fill::Flag(false)),
            ("parallelism", Fill::Number(1)),
            ("podReplacementPolicy", Fill::Text("TerminatingOrFailed")),
            ("suspend", Fill::Flag(false)),
        ],
        "CronJob" => &[
            ("concurrencyPolicy", Fill::Text("Allow")),
            ("failedJobsHistoryLimit", Fill::Number(1)),
            ("successfulJobsHistoryLimit", Fill::Number(3)),
            ("suspend", Fill::Flag(false)),
        ],
        "Deployment" => &[
            ("progressDeadlineSeconds", Fill::Number(600)),
            ("replicas", Fill::Number(1)),
            ("revisionHistoryLimit", Fill::Number(10)),
        ],
        "StatefulSet" => &[
            ("podManagementPolicy", Fill::Text("OrderedReady")),
            ("replicas", Fill::Number(1)),
            ("revisionHistoryLimit", Fill::Number(10)),
        ],
        "DaemonSet" => &[("revisionHistoryLimit", Fill::Number(10))],
        "ReplicaSet" | "ReplicationController" => &[("replicas", Fill::Number(1))],
        "HorizontalPodAutoscaler" => &[("minReplicas", Fill::Number(1))],
        "NetworkPolicy" => &[("podSelector", Fill::EmptyMap)],
        "ResourceClaimTemplate" => &[("metadata", Fill::EmptyMap)],
        "Service" => &[("sessionAffinity", Fill::Text("None")), ("type", Fill::Text("ClusterIP"))],
        "PersistentVolume" => &[("persistentVolumeReclaimPolicy", Fill::Text("Retain")), VOLUME_MODE],
        "PersistentVolumeClaim" => &[VOLUME_MODE],
        _ => &[],
    }
}

/// The object has lost its zero values already.
pub fn complete(object: &mut Node) {
    let kind = Text::from(object.kind());
    if let Some(spec) = object.get_mut("spec") {
        complete_spec(&kind, spec);
        fill(spec, fills_of_kind(&kind));
    }
    match kind.as_str() {
        "ClusterRoleBinding" | "RoleBinding" => {
            object["roleRef"].set_default("apiGroup", RBAC_GROUP);
            for subject in object.items_mut_at("subjects").iter_mut().filter(|it| matches!(it.kind(), "User" | "Group"))
            {
                subject.set_default("apiGroup", RBAC_GROUP);
            }
        }
        "Job" | "ReplicationController" if object.labels().is_empty() => {
            let labels = object["spec"]["template"].labels().non_empty().cloned();
            object["metadata"].set("labels", labels);
        }
        "Namespace" => {
            object.set_label("kubernetes.io/metadata.name", object["metadata"]["name"].clone());
            if !object["spec"]["finalizers"].items().iter().any(|own| own.str() == "kubernetes") {
                object["spec"]["finalizers"].push("kubernetes");
            }
        }
        "Pod" => copy_app_armor(object),
        "PriorityClass" => object.set_default("preemptionPolicy", "PreemptLowerPriority"),
        "Secret" => {
            object.set_default("type", "Opaque");
            for (key, text) in object.remove("stringData").unwrap_or_default().entries() {
                object["data"].set_entry(key, Node::from(STANDARD.encode(text.str())).located(text));
            }
        }
        "StorageClass" => {
            object.set_default("reclaimPolicy", "Delete");
            object.set_default("volumeBindingMode", "Immediate");
        }
        _ => {}
    }
}

/// The defaults that depend on other fields.
fn complete_spec(kind: &str, spec: &mut Node) {
    match kind {
        "DaemonSet" => complete_strategy(&mut spec["updateStrategy"], &map! { "maxSurge" => 0, "maxUnavailable" => 1 }),
        "Deployment" => {
            complete_strategy(&mut spec["strategy"], &map! { "maxSurge" => "25%", "maxUnavailable" => "25%" })
        }
        "HorizontalPodAutoscaler" if spec.get("targetCPUUtilizationPercentage").is_none() => {
            let cpu =
                map! { "name" => "cpu", "target" => map! { "type" => "Utilization", "averageUtilization" => 80 } };
            spec.set_default("metrics", list![map! { "type" => "Resource", "resource" => cpu }]);
            if let Some(behavior) = spec.get_mut("behavior") {
                complete_behavior(behavior);
            }
        }
        "Job" => {
            if spec.get("parallelism").is_none() {
                spec.set_default("completions", 1);
            }
            if spec.get("backoffLimitPerIndex").is_some() {
                spec.set_default("backoffLimit", i32::MAX);
            }
            if spec.get("podFailurePolicy").is_some() {
                spec.set_default("podReplacementPolicy", "Failed");
            }
        }
        "LimitRange" => spec.items_mut_at("limits").iter_mut().for_each(complete_limit_range),
        "NetworkPolicy" => {
            let types = if spec.get("egress").is_some() { list!["Ingress", "Egress"] } else { list!["Ingress"] };
            spec.set_default("policyTypes", types);
        }
        "Pod" => complete_pod(spec),
        "ReplicationController" => spec.set_default("selector", spec["template"].labels().clone()),
        "Service" => complete_service(spec),
        "StatefulSet" => complete_stateful_set(spec),
        _ => {}
    }
}

fn complete_strategy(strategy: &mut Node, rolling: &Node) {
    strategy.set_default("type", "RollingUpdate");
    if strategy["type"].str() == "RollingUpdate" {
        rolling.entries().iter().for_each(|(key, value)| strategy["rollingUpdate"].set_default(key, value));
    }
}

fn complete_behavior(behavior: &mut Node) {
    let policy = |kind: &str, value: i32| map! { "type" => kind, "value" => value, "periodSeconds" => 15 };
    let (up, down) = (list![policy("Pods", 4), policy("Percent", 100)], list![policy("Percent", 100)]);
    for (direction, policies) in [("scaleUp", up), ("scaleDown", down)] {
        behavior[direction].set_default("selectPolicy", "Max");
        behavior[direction].set_default("policies", policies);
    }
    // The window for scaling down is a setting of the controller, so the server leaves it out.
    behavior["scaleUp"].set_default("stabilizationWindowSeconds", 0);
}

fn complete_limit_range(range: &mut Node) {
    if range["type"].str() != "Container" {
        return;
    }
    for (field, source) in [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")] {
        for (name, amount) in Node::from(range.get(source)).entries() {
            range[field].set_default(name, amount);
        }
    }
}

fn complete_service(spec: &mut Node) {
    let written = spec.clone();
    for port in spec.items_mut_at("ports") {
        port.set_default("targetPort", port.get("port").cloned());
    }
    if written["clusterIP"].exists() {
        spec.set_default("clusterIPs", list![&written["clusterIP"]]);
    }
    if written["sessionAffinity"].str() == "ClientIP" {
        spec["sessionAffinityConfig"]["clientIP"].set_default("timeoutSeconds", 10_800);
    }
    let kind = written["type"].str();
    if kind != "ExternalName" {
        spec.set_default("internalTrafficPolicy", "Cluster");
    }
    if matches!(kind, "NodePort" | "LoadBalancer") {
        spec.set_default("externalTrafficPolicy", "Cluster");
    }
    if kind == "LoadBalancer" {
        spec.set_default("allocateLoadBalancerNodePorts", true);
    }
}

fn complete_stateful_set(spec: &mut Node) {
    let strategy = &mut spec["updateStrategy"];
    // Unlike the other workloads, it gets no `rollingUpdate` beside a type that is written out.
    if strategy.get("type").is_none() || strategy.get("rollingUpdate").is_some() {
        complete_strategy(strategy, &map! { "partition" => 0 });
    }
    // Go writes this field even when it is empty.
    spec.set_default("serviceName", "");
    for field in ["whenDeleted", "whenScaled"] {
        spec["persistentVolumeClaimRetentionPolicy"].set_default(field, "Retain");
    }
    for claim in spec.items_mut_at("volumeClaimTemplates") {
        claim.merge(&map! { "apiVersion" => "v1", "kind" => "PersistentVolumeClaim", "status" => map! { "phase" => "Pending" } });
    }
}

/// A Pod gets these, and a template does not.
fn complete_pod(spec: &mut Node) {
    let shares_network = spec.get("hostNetwork").is_some_and(Node::is_true);
    for container in pod::all_containers_mut(spec) {
        let limits = Node::from(container.get("resources").and_then(|resources| resources.get("limits")));
        if !limits.is_empty() {
            let requests = &mut container["resources"]["requests"];
            limits.entries().iter().for_each(|(name, limit)| requests.set_default(name, limit));
        }
        if shares_network {
            for port in container.items_mut_at("ports") {
                port.set_default("hostPort", port.get("containerPort").cloned());
            }
        }
    }
    // A Pod with limits of its own requests what its containers do, or else as much as those limits.
    let limits = Node::from(spec.get("resources").and_then(|resources| resources.get("limits")));
    if !limits.is_empty() {
        let requested = Resources::across_containers(spec, Resources::of_container);
        let requests = &mut spec["resources"]["requests"];
        for name in ["cpu", "memory"] {
            requests.set_default(name, requested.get(name));
        }
        for (name, limit) in limits.entries() {
            requests.set_default(name, limit);
        }
    }
}

/// A container gets the profile that an annotation names for it, unless it has or inherits that already.
fn copy_app_armor(pod: &mut Node) {
    for (key, value) in pod.annotations().clone().entries() {
        let Some(name) = key.strip_prefix(APP_ARMOR) else { continue };
        let profile = match value.str().split_once('/') {
            Some(("localhost", file)) => map! { "type" => "Localhost", "localhostProfile" => file },
            Some(_) => map! { "type" => "RuntimeDefault" },
            None => map! { "type" => "Unconfined" },
        };
        let spec = &mut pod["spec"];
        if !value.is_empty() && spec.get("securityContext").and_then(|own| own.get("appArmorProfile")) != Some(&profile)
        {
            let named = pod::all_containers_mut(spec)
                .filter(|container| container.get("name").is_some_and(|own| own.str() == name));
            named.for_each(|container| container["securityContext"].set_default("appArmorProfile", &profile));
        }
    }
}
