//! Fields that a cluster is too old to honour.

use crate::rules::constraint::KeyFilter;
use crate::base::diagnostic::{Findings, rules};
use crate::config::KubernetesVersion;
use crate::k8s::pod::{all_containers, all_containers_mut, is_sidecar};
use crate::k8s::schema::UNKNOWN_FIELD;
use crate::yaml::Node;

rules! {
    /// A Pod or another built-in object uses a field that the cluster's version of Kubernetes does not have turned on.
    ///
    /// The API server drops such a field in silence, and the object works without it. The version is that of
    /// `--kubernetes-version`, else the snapshot's, else 1.34. If your cluster turns the feature gate on, allow this rule.
    FIELD_TOO_NEW = "field-too-new", Pitfall, Warning;
}

/// Stands for each container and init container at the start of a path.
const CONTAINER: &str = "*";
/// Stands for the version of a field that no release up to 1.37 has on by default.
const GATED: u32 = u32::MAX;
/// Stands for the version of a gated field that 1.37 added. An older server does not know it, and refuses the object.
const NEW_IN_37: u32 = GATED - 1;

/// Paths below `spec`, with lists left out, and the first version that has each on by default.
type DatedFields = &'static [(&'static [&'static str], u32)];

const OF_DEVICE_CLAIM: DatedFields = &[
    (&["devices", "requests", ANY, "tolerations"], 36),
    (&["devices", "requests", ANY, "capacity"], 36),
    (&["devices", "constraints", "distinctAttribute"], 36),
    (&["devices", "requests", ANY, "derivedAttributes"], NEW_IN_37),
];

const OF_POD: DatedFields = &[
    (&["os"], 24),
    (&[CONTAINER, "livenessProbe", "grpc"], 24),
    (&[CONTAINER, "readinessProbe", "grpc"], 24),
    (&[CONTAINER, "startupProbe", "grpc"], 24),
    (&[CONTAINER, "livenessProbe", "terminationGracePeriodSeconds"], 25),
    (&[CONTAINER, "startupProbe", "terminationGracePeriodSeconds"], 25),
    (&["topologySpreadConstraints", "nodeAffinityPolicy"], 26),
    (&["topologySpreadConstraints", "nodeTaintsPolicy"], 26),
    (&["topologySpreadConstraints", "minDomains"], 27),
    (&["topologySpreadConstraints", "matchLabelKeys"], 27),
    (&["schedulingGates"], 27),
    (&[CONTAINER, "lifecycle", "postStart", "sleep"], 30),
    (&[CONTAINER, "lifecycle", "preStop", "sleep"], 30),
    (&["securityContext", "appArmorProfile"], 30),
    (&[CONTAINER, "securityContext", "appArmorProfile"], 30),
    (&[CONTAINER, "volumeMounts", "recursiveReadOnly"], 31),
    (&["affinity", ANY, ANY, "matchLabelKeys"], 31),
    (&["affinity", ANY, ANY, "mismatchLabelKeys"], 31),
    (&["affinity", ANY, ANY, "podAffinityTerm", "matchLabelKeys"], 31),
    (&["affinity", ANY, ANY, "podAffinityTerm", "mismatchLabelKeys"], 31),
    (&["hostUsers"], 33),
    (&["securityContext", "supplementalGroupsPolicy"], 33),
    (&["securityContext", "seLinuxChangePolicy"], 33),
    (&[CONTAINER, "securityContext", "procMount"], 33),
    (&[CONTAINER, "resizePolicy"], 33),
    (&["resources"], 34),
    (&["resourceClaims"], 34),
    (&["volumes", "ephemeral", "volumeClaimTemplate", "spec", "volumeAttributesClassName"], 34),
    (&["hostnameOverride"], 35),
    (&["volumes", "image"], 35),
    (&[CONTAINER, "env", "valueFrom", "fileKeyRef"], 35),
    (&[CONTAINER, "restartPolicyRules"], 35),
    (&[CONTAINER, "lifecycle", "stopSignal"], GATED),
    (&["volumes", "projected", "sources", "clusterTrustBundle"], 37),
    (&["volumes", "projected", "sources", "podCertificate"], 37),
    (&["workloadRef"], GATED),
    (&["schedulingGroup"], GATED),
    (&["evictionResponders"], NEW_IN_37),
    (&["volumes", "emptyDir", "mode"], NEW_IN_37),
    (&["volumes", ANY, "defaultUser"], NEW_IN_37),
    (&["volumes", ANY, "items", "user"], NEW_IN_37),
    (&["volumes", "projected", "sources", ANY, "user"], NEW_IN_37),
    (&["volumes", "projected", "sources", ANY, "items", "user"], NEW_IN_37),
    (&[CONTAINER, "volumeMounts", "bindMountOptions"], NEW_IN_37),
    (&[CONTAINER, "livenessProbe", "grpc", "mode"], NEW_IN_37),
    (&[CONTAINER, "readinessProbe", "grpc", "mode"], NEW_IN_37),
    (&[CONTAINER, "startupProbe", "grpc", "mode"], NEW_IN_37),
    (&[CONTAINER, "livenessProbe", "httpGet", "protocol"], NEW_IN_37),
    (&[CONTAINER, "readinessProbe", "httpGet", "protocol"], NEW_IN_37),
    (&[CONTAINER, "startupProbe", "httpGet", "protocol"], NEW_IN_37),
    (&[CONTAINER, "lifecycle", ANY, "httpGet", "protocol"], NEW_IN_37),
];
/// Stands for every key of a map.
const ANY: &str = "?";
const SIDECARS: u32 = 29;
const OWN_RESTART_POLICIES: u32 = 35;

/// Warns of each field of an object that is too new, apart from those of its Pods, and drops what the server drops.
pub fn check_object(object: &mut Node, version: KubernetesVersion, findings: &mut Findings) {
    // The server validates the gated fields of a device claim before it drops them.
    let validates_all = object.kind().starts_with("ResourceClaim");
    let (spec, fields): (_, DatedFields) = match object.kind() {
        "Job" => (&["spec"][..], &[(&["scheduling"], NEW_IN_37)]),
        "CronJob" => (&["spec", "jobTemplate", "spec"], &[(&["scheduling"], NEW_IN_37)]),
        "StatefulSet" => (&["spec"], &[(&["updateStrategy", "rollingUpdate", "maxUnavailable"], 37)]),
        "HorizontalPodAutoscaler" => (&["spec"], &[(&["behavior", ANY, "tolerance"], 35)]),
        "DeviceClass" => (&["spec"], &[(&["extendedResourceName"], 36)]),
        "ResourceClaim" => (&["spec"], OF_DEVICE_CLAIM),
        "ResourceClaimTemplate" => (&["spec", "spec"], OF_DEVICE_CLAIM),
        _ => return,
    };
    if let Some(spec) = spec.iter().try_fold(object, |node, key| node.get_mut(key))
        && let Some(kept) = without_new_fields(spec, fields, version, findings)
        && !validates_all
    {
        *spec = kept;
    }
}

/// An object for an older cluster is still validated as the default version would validate it.
fn validated_as(version: KubernetesVersion) -> u32 {
    version.max(KubernetesVersion::default()).0
}

/// Warns of each field that is too new. If the server would drop any before it validates, gives what is left.
fn without_new_fields(
    spec: &Node,
    fields: DatedFields,
    version: KubernetesVersion,
    findings: &mut Findings,
) -> Option<Node> {
    let mut kept = None;
    let holders = all_containers(spec).chain(spec["volumes"].items()).chain([spec]);
    let present = holders.fold(KeyFilter::default(), KeyFilter::with_keys_of);
    let may_be_used = |path: &[&str]| match path {
        [CONTAINER | "volumes", key, ..] | [key, ..] => *key == ANY || present.may_have(key),
        [] => false,
    };
    for &(path, since) in fields.iter().filter(|(path, since)| *since > version.0 && may_be_used(path)) {
        let mut is_used = false;
        visit(spec, path, &mut |field| {
            is_used = true;
            warn(field, path.last().unwrap_or(&""), since, version, findings);
        });
        if is_used && since > validated_as(version) {
            drop_field(kept.get_or_insert_with(|| spec.clone()), path);
        }
    }
    kept
}

/// Warns of each field of a Pod that is too new. If the server would drop any before it validates, gives what is left.
pub fn check_pod(pod: &Node, version: KubernetesVersion, findings: &mut Findings) -> Option<Node> {
    let spec = &pod["spec"];
    let mut kept = without_new_fields(spec, OF_POD, version, findings).map(|rest| {
        let mut kept = pod.clone();
        kept["spec"] = rest;
        kept
    });
    for list in ["initContainers", "containers"] {
        for (at, container) in spec[list].items().iter().enumerate() {
            let since = if list == "initContainers" && is_sidecar(container) { SIDECARS } else { OWN_RESTART_POLICIES };
            if since <= version.0 {
                continue;
            }
            let Some(policy) = container.get("restartPolicy") else { continue };
            warn(policy, "restartPolicy", since, version, findings);
            if since > validated_as(version)
                && let Some(own) = kept.get_or_insert_with(|| pod.clone())["spec"][list].items_mut().get_mut(at)
            {
                own.remove("restartPolicy");
            }
        }
    }
    kept
}

fn warn(field: &Node, name: &str, since: u32, version: KubernetesVersion, findings: &mut Findings) {
    if !field.is_written() {
        return;
    }
    if since == NEW_IN_37 && version.0 < 37 {
        let message = format!("`{name}` is new in Kubernetes 1.37, so {version} does not know it");
        let help = "remove it, or give your cluster's version with `--kubernetes-version`";
        findings.report(&UNKNOWN_FIELD, field.key_span(), message, help);
        return;
    }
    let (need, help) = match since {
        GATED | NEW_IN_37 => {
            ("is behind a feature gate".into(), "remove it, or allow this rule if your cluster has the gate on")
        }
        _ => (
            format!("needs Kubernetes {} here", KubernetesVersion(since)),
            "remove it, or give your cluster's version with `--kubernetes-version`",
        ),
    };
    findings.report(&FIELD_TOO_NEW, field.key_span(), format!("`{name}` {need}, so {version} drops it"), help);
}

fn visit(node: &Node, path: &[&str], found: &mut impl FnMut(&Node)) {
    match path {
        _ if !node.exists() => {}
        [] if node.is_list() && node.is_empty() => {}
        [] => found(node),
        _ if node.is_list() => node.items().iter().for_each(|item| visit(item, path, found)),
        [CONTAINER, rest @ ..] => all_containers(node).for_each(|container| visit(container, rest, found)),
        [ANY, rest @ ..] => node.entries().iter().for_each(|(_, value)| visit(value, rest, found)),
        [key, rest @ ..] => visit(&node[*key], rest, found),
    }
}

fn drop_field(node: &mut Node, path: &[&str]) {
    match path {
        _ if node.is_list() => node.items_mut().iter_mut().for_each(|item| drop_field(item, path)),
        ["volumes", "image"] => drop_image_volumes(node),
        [] => {}
        [key] => drop(node.remove(key)),
        [CONTAINER, rest @ ..] => all_containers_mut(node).for_each(|container| drop_field(container, rest)),
        [ANY, rest @ ..] => node.entries_mut().for_each(|(_, value)| drop_field(value, rest)),
        [key, rest @ ..] => {
            if let Some(value) = node.get_mut(key) {
                drop_field(value, rest);
            }
        }
    }
}

/// The server drops an image volume as a whole, and its mounts with it.
fn drop_image_volumes(spec: &mut Node) {
    let images: Vec<_> = spec["volumes"].item_list().extract_if(.., |volume| volume.get("image").is_some()).collect();
    for mounts in all_containers_mut(spec).filter_map(|container| container.get_mut("volumeMounts")) {
        mounts.item_list().retain(|mount| images.iter().all(|image| image["name"] != mount["name"]));
    }
}
