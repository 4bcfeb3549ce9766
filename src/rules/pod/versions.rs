//! Fields that a cluster is too old to honour.

use self::Dated::{Since, Within};
use crate::base::diagnostic::{Findings, rules};
use crate::config::KubernetesVersion;
use crate::k8s::pod::{all_containers_mut, is_sidecar};
use crate::k8s::schema::UNKNOWN_FIELD;
use crate::yaml::Node;

rules! {
    /// A Pod or another built-in object uses a field that the cluster's version of Kubernetes does not have turned on.
    ///
    /// The API server drops such a field in silence, and the object works without it. The version is that of
    /// `--kubernetes-version`, else the snapshot's, else 1.34. If your cluster turns the feature gate on, allow this rule.
    FIELD_TOO_NEW = "field-too-new", Pitfall, Warning;
}

/// Stands for the version of a field that no release up to 1.37 has on by default.
const GATED: u32 = u32::MAX;
/// Stands for the version of a gated field that 1.37 added. An older server does not know it, and refuses the object.
const NEW_IN_37: u32 = GATED - 1;

/// Stands for every key of a map.
const ANY: &str = "";

/// The fields of a map, or of each item of a list, that not every version of Kubernetes has.
type DatedFields = &'static [(&'static str, Dated)];

#[derive(Clone, Copy)]
enum Dated {
    /// This is the first minor version that has the field on by default.
    Since(u32),
    Within(DatedFields),
}

const DEVICES_WANTED: Dated =
    Within(&[("tolerations", Since(36)), ("capacity", Since(36)), ("derivedAttributes", Since(NEW_IN_37))]);

const OF_DEVICE_CLAIM: DatedFields = &[(
    "devices",
    Within(&[
        ("requests", Within(&[(ANY, DEVICES_WANTED)])),
        ("constraints", Within(&[("distinctAttribute", Since(36))])),
    ]),
)];

const HTTP_GET: (&str, Dated) = ("httpGet", Within(&[("protocol", Since(NEW_IN_37))]));
const PROBE: Dated = Within(&[("grpc", Since(24)), ("grpc", Within(&[("mode", Since(NEW_IN_37))])), HTTP_GET]);
const PROBE_GRACE: Dated = Within(&[("terminationGracePeriodSeconds", Since(25))]);
const HOOK: Dated = Within(&[("sleep", Since(30)), HTTP_GET]);

const CONTAINER: Dated = Within(&[
    ("env", Within(&[("valueFrom", Within(&[("fileKeyRef", Since(35))]))])),
    ("lifecycle", Within(&[("postStart", HOOK), ("preStop", HOOK), ("stopSignal", Since(GATED))])),
    ("livenessProbe", PROBE),
    ("livenessProbe", PROBE_GRACE),
    ("readinessProbe", PROBE),
    ("resizePolicy", Since(33)),
    ("restartPolicyRules", Since(35)),
    ("securityContext", Within(&[("appArmorProfile", Since(30)), ("procMount", Since(33))])),
    ("startupProbe", PROBE),
    ("startupProbe", PROBE_GRACE),
    ("volumeMounts", Within(&[("recursiveReadOnly", Since(31)), ("bindMountOptions", Since(NEW_IN_37))])),
]);

const FILE_OWNERS: (&str, Dated) = ("items", Within(&[("user", Since(NEW_IN_37))]));

const PROJECTION: Dated = Within(&[
    ("clusterTrustBundle", Since(37)),
    ("podCertificate", Since(37)),
    (ANY, Within(&[("user", Since(NEW_IN_37)), FILE_OWNERS])),
]);

const CLAIM_TEMPLATE: Dated = Within(&[("spec", Within(&[("volumeAttributesClassName", Since(34))]))]);

const VOLUME: Dated = Within(&[
    ("emptyDir", Within(&[("mode", Since(NEW_IN_37))])),
    ("ephemeral", Within(&[("volumeClaimTemplate", CLAIM_TEMPLATE)])),
    ("image", Since(IMAGE_VOLUMES)),
    ("projected", Within(&[("sources", PROJECTION)])),
    (ANY, Within(&[("defaultUser", Since(NEW_IN_37)), FILE_OWNERS])),
]);

const AFFINITY_TERM: Dated = Within(&[
    ("matchLabelKeys", Since(31)),
    ("mismatchLabelKeys", Since(31)),
    ("podAffinityTerm", Within(&[("matchLabelKeys", Since(31)), ("mismatchLabelKeys", Since(31))])),
]);

const SPREAD: Dated = Within(&[
    ("nodeAffinityPolicy", Since(26)),
    ("nodeTaintsPolicy", Since(26)),
    ("minDomains", Since(27)),
    ("matchLabelKeys", Since(27)),
]);

const POD_SECURITY: Dated = Within(&[
    ("appArmorProfile", Since(30)),
    ("supplementalGroupsPolicy", Since(33)),
    ("seLinuxChangePolicy", Since(33)),
]);

const OF_POD: DatedFields = &[
    ("affinity", Within(&[(ANY, Within(&[(ANY, AFFINITY_TERM)]))])),
    ("containers", CONTAINER),
    ("evictionResponders", Since(NEW_IN_37)),
    ("hostnameOverride", Since(35)),
    ("hostUsers", Since(33)),
    ("initContainers", CONTAINER),
    ("os", Since(24)),
    ("resourceClaims", Since(34)),
    ("resources", Since(34)),
    ("schedulingGates", Since(27)),
    ("schedulingGroup", Since(GATED)),
    ("securityContext", POD_SECURITY),
    ("topologySpreadConstraints", SPREAD),
    ("volumes", VOLUME),
    ("workloadRef", Since(GATED)),
];
const IMAGE_VOLUMES: u32 = 35;
const SIDECARS: u32 = 29;
const OWN_RESTART_POLICIES: u32 = 35;

/// Warns of each field of an object that is too new, apart from those of its Pods, and drops what the server drops.
pub fn check_object(object: &mut Node, version: KubernetesVersion, findings: &mut Findings) {
    // The server validates the gated fields of a device claim before it drops them.
    let validates_all = object.kind().starts_with("ResourceClaim");
    let (spec, fields): (_, DatedFields) = match object.kind() {
        "Job" => (&["spec"][..], &[("scheduling", Since(NEW_IN_37))]),
        "CronJob" => (&["spec", "jobTemplate", "spec"], &[("scheduling", Since(NEW_IN_37))]),
        "StatefulSet" => {
            (&["spec"], &[("updateStrategy", Within(&[("rollingUpdate", Within(&[("maxUnavailable", Since(37))]))]))])
        }
        "HorizontalPodAutoscaler" => {
            (&["spec"], &[("behavior", Within(&[(ANY, Within(&[("tolerance", Since(35))]))]))])
        }
        "DeviceClass" => (&["spec"], &[("extendedResourceName", Since(36))]),
        "ResourceClaim" => (&["spec"], OF_DEVICE_CLAIM),
        "ResourceClaimTemplate" => (&["spec", "spec"], OF_DEVICE_CLAIM),
        _ => return,
    };
    if let Some(spec) = spec.iter().try_fold(object, |node, key| node.get_mut(key))
        && warn_of_new_fields(spec, fields, version, findings) > validated_as(version)
        && !validates_all
    {
        drop_new_fields(spec, fields, validated_as(version));
    }
}

/// An object for an older cluster is still validated as the default version would validate it.
fn validated_as(version: KubernetesVersion) -> u32 {
    version.max(KubernetesVersion::default()).0
}

/// Gives the youngest version that any of the fields needs.
fn warn_of_new_fields(node: &Node, fields: DatedFields, version: KubernetesVersion, findings: &mut Findings) -> u32 {
    let mut needed = 0;
    for map in if node.is_list() { node.items() } else { std::slice::from_ref(node) } {
        for (key, value) in map.entries() {
            for dated in rows_for(key, fields) {
                match dated {
                    Since(since) if since > version.0 && value.exists() && !(value.is_list() && value.is_empty()) => {
                        warn(value, key, since, version, findings);
                        needed = needed.max(since);
                    }
                    Within(inner) if value.is_map() || value.is_list() => {
                        needed = needed.max(warn_of_new_fields(value, inner, version, findings));
                    }
                    _ => {}
                }
            }
        }
    }
    needed
}

fn rows_for(key: &str, fields: DatedFields) -> impl Iterator<Item = Dated> {
    fields.iter().filter(move |(name, _)| *name == key || *name == ANY).map(|&(_, dated)| dated)
}

/// Warns of each field of a Pod that is too new. If the server would drop any before it validates, gives what is left.
pub fn check_pod(pod: &Node, version: KubernetesVersion, findings: &mut Findings) -> Option<Node> {
    let spec = &pod["spec"];
    let mut kept = None;
    if warn_of_new_fields(spec, OF_POD, version, findings) > validated_as(version) {
        let spec = &mut kept.insert(pod.clone())["spec"];
        if IMAGE_VOLUMES > validated_as(version) {
            drop_image_volumes(spec);
        }
        drop_new_fields(spec, OF_POD, validated_as(version));
    }
    for list in ["initContainers", "containers"] {
        for (at, container) in spec[list].items().iter().enumerate() {
            let Some(policy) = container.get("restartPolicy") else { continue };
            let since = if list == "initContainers" && is_sidecar(container) { SIDECARS } else { OWN_RESTART_POLICIES };
            if since <= version.0 {
                continue;
            }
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

#[cold]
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

fn drop_new_fields(node: &mut Node, fields: DatedFields, version: u32) {
    node.items_mut().iter_mut().for_each(|item| drop_new_fields(item, fields, version));
    if !node.is_map() {
        return;
    }
    node.entry_list().retain_mut(|(key, value)| {
        rows_for(key, fields).all(|dated| match dated {
            Since(since) => since <= version,
            Within(inner) => {
                drop_new_fields(value, inner, version);
                true
            }
        })
    });
}

/// The server drops an image volume as a whole, and its mounts with it.
fn drop_image_volumes(spec: &mut Node) {
    let Some(volumes) = spec.get_mut("volumes") else { return };
    let images: Vec<_> = volumes.item_list().extract_if(.., |volume| volume["image"].exists()).collect();
    for mounts in all_containers_mut(spec).filter_map(|container| container.get_mut("volumeMounts")) {
        mounts.item_list().retain(|mount| images.iter().all(|image| image["name"] != mount["name"]));
    }
}
