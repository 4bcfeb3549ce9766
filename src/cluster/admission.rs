//! What the API server adds to a Pod before the quota and the scheduler see it.

use std::sync::LazyLock;

use crate::cluster::{Inventory, Resource};
use crate::k8s::cel::unknown;
use crate::k8s::pod;
use crate::k8s::resources::Resources;
use crate::yaml::{Node, Text, list, map};

/// The spec with the namespace's default requests and limits, and what its RuntimeClass brings.
pub fn admitted(spec: &Node, namespace: &str, inventory: &Inventory) -> Node {
    let mut spec = spec.clone();
    for (_, range) in limit_ranges(inventory, namespace).filter(|(_, range)| range["type"].str() == "Container") {
        for container in pod::all_containers_mut(&mut spec) {
            fill_in(&mut container["resources"], range);
        }
    }
    if let Some(class) = inventory.find(Resource::RUNTIME_CLASS, "", spec["runtimeClassName"].str()).found() {
        spec.set_default("overhead", &class["overhead"]["podFixed"]);
        spec["nodeSelector"].merge(&class["scheduling"]["nodeSelector"]);
        spec["tolerations"].extend(class["scheduling"]["tolerations"].items());
    }
    if spec["priorityClassName"].is_empty() {
        spec.set("priorityClassName", inventory.default_priority_class());
    }
    spec
}

/// A Pod stays five minutes on a node that has stopped answering, unless it says otherwise.
pub fn add_tolerations(spec: &mut Node) {
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers =
            |own: &Node| ["", key].contains(&own["key"].str()) && matches!(own["effect"].str(), "" | "NoExecute");
        if !spec["tolerations"].items().iter().any(covers) {
            let key = Text::new_static(key);
            spec["tolerations"].push(
                map! { "key" => key, "operator" => "Exists", "effect" => "NoExecute", "tolerationSeconds" => 300 },
            );
        }
    }
}

/// Names the ServiceAccount, and adds its pull secrets and the volume with its token.
pub fn add_service_account(spec: &mut Node, namespace: &str, inventory: &Inventory) {
    const TOKEN_PATH: Text = Text::new_static("/var/run/secrets/kubernetes.io/serviceaccount");
    const TOKEN_VOLUME: &str = "kube-api-access-xxxxx";
    static VOLUME: LazyLock<Node> = LazyLock::new(|| {
        let file = |path: &str, field: &str, source: Node| list![map! { "path" => path, field => source }];
        let own_namespace = map! { "apiVersion" => "v1", "fieldPath" => "metadata.namespace" };
        let sources = list![
            map! { "serviceAccountToken" => map! { "expirationSeconds" => 3607, "path" => "token" } },
            map! { "configMap" => map! { "name" => "kube-root-ca.crt", "items" => file("ca.crt", "key", "ca.crt".into()) } },
            map! { "downwardAPI" => map! { "items" => file("namespace", "fieldRef", own_namespace) } },
        ];
        map! { "name" => TOKEN_VOLUME, "projected" => map! { "sources" => sources, "defaultMode" => 0o644 } }
    });
    let name = spec.get("serviceAccountName").map_or_else(|| "default".into(), Node::clone);
    let account = Node::from(inventory.find(Resource::SERVICE_ACCOUNT, namespace, name.str()).found());
    spec.set("serviceAccount", &name);
    spec.set("serviceAccountName", name);
    spec.set_default("imagePullSecrets", &account["imagePullSecrets"]);
    let wish = spec.get("automountServiceAccountToken").or(account.get("automountServiceAccountToken"));
    if wish.and_then(Node::as_bool) == Some(false) {
        return;
    }
    let (mount, mut is_needed) =
        (map! { "name" => TOKEN_VOLUME, "readOnly" => true, "mountPath" => TOKEN_PATH }, false);
    for mounts in pod::all_containers_mut(spec).map(|container| &mut container["volumeMounts"]) {
        if !mounts.items().iter().any(|own| own["mountPath"] == mount["mountPath"]) {
            mounts.push(&mount);
            is_needed = true;
        }
    }
    if is_needed {
        spec["volumes"].push(&*VOLUME);
    }
}

/// Adds the priority and the preemption policy of its class.
pub fn add_priority(spec: &mut Node, inventory: &Inventory) {
    let preempts = Node::from("PreemptLowerPriority");
    let name = spec.get("priorityClassName").map_or("", Node::str);
    let (priority, policy) = match (name, inventory.find(Resource::PRIORITY_CLASS, "", name).found()) {
        (_, Some(class)) => {
            (class["value"].as_int().unwrap_or(0).into(), class["preemptionPolicy"].or(&preempts).clone())
        }
        ("", _) => (0.into(), preempts),
        ("system-cluster-critical", _) => (2_000_000_000.into(), preempts),
        ("system-node-critical", _) => (2_000_001_000.into(), preempts),
        _ => (unknown(), unknown()),
    };
    spec.set_default("priority", priority);
    spec.set_default("preemptionPolicy", policy);
}

/// Each item of the namespace's LimitRanges, with the name of its object.
pub fn limit_ranges<'a>(inventory: &'a Inventory, namespace: &str) -> impl Iterator<Item = (&'a str, &'a Node)> {
    let objects = inventory.list(Resource::LIMIT_RANGE, namespace);
    objects.flat_map(|object| object["spec"]["limits"].items().iter().map(|range| (object.name(), range)))
}

/// The limits of a Pod with this spec, as a quota counts them.
pub fn limits(spec: &Node) -> Resources {
    let mut total = Resources::across_containers(spec, |container| Resources::read(&container["resources"]["limits"]));
    total.extend(Resources::read(&spec["resources"]["limits"]).iter().map(|(name, limit)| (name.clone(), limit)));
    for (name, overhead) in Resources::read(&spec["overhead"]).iter() {
        if let Some(limit) = total.get(name) {
            total.set(name.clone(), limit + overhead);
        }
    }
    total
}

/// A LimitRange in the repo still lacks the defaults that the server derives from its `max` and `min`.
fn fill_in(resources: &mut Node, range: &Node) {
    let written_limits = resources["limits"].clone();
    let requests = [&written_limits, &range["defaultRequest"], &range["default"], &range["max"], &range["min"]];
    for (field, sources) in [("requests", &requests[..]), ("limits", &[&range["default"], &range["max"]])] {
        for (name, amount) in sources.iter().flat_map(|source| source.entries()) {
            let is_own = field == "requests" && written_limits[name.as_str()].exists();
            // A default has no place in the job's file.
            let amount = if is_own { amount.clone() } else { amount.as_quantity().into() };
            resources[field].set_default(name, amount);
        }
    }
}
