//! The kinds that Kubernetes itself serves, and has served, up to version 1.37.

use k8s_openapi::api::{
    admissionregistration, apps, autoscaling, batch, core, networking, node, policy, rbac, resource, scheduling,
    storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use schemars::JsonSchema;

use super::SpecSchema;

/// The minor version of the newest Kubernetes whose API is listed here.
pub const NEWEST: u32 = 37;

/// A built-in kind whose objects muster validates.
pub struct BuiltIn {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// This gives the schema of the whole object.
    pub(super) schema: SpecSchema,
}

const fn of<T: k8s_openapi::Resource + JsonSchema>() -> BuiltIn {
    BuiltIn { api_version: T::API_VERSION, kind: T::KIND, schema: T::json_schema }
}

pub static VALIDATED: [BuiltIn; 34] = [
    of::<core::v1::ConfigMap>(),
    of::<core::v1::LimitRange>(),
    of::<core::v1::Namespace>(),
    of::<core::v1::PersistentVolume>(),
    of::<core::v1::PersistentVolumeClaim>(),
    of::<core::v1::Pod>(),
    of::<core::v1::ResourceQuota>(),
    of::<core::v1::Secret>(),
    of::<core::v1::Service>(),
    of::<core::v1::ServiceAccount>(),
    of::<admissionregistration::v1::ValidatingAdmissionPolicy>(),
    of::<admissionregistration::v1::ValidatingAdmissionPolicyBinding>(),
    of::<apiextensions::v1::CustomResourceDefinition>(),
    of::<apps::v1::DaemonSet>(),
    of::<apps::v1::Deployment>(),
    of::<apps::v1::ReplicaSet>(),
    of::<apps::v1::StatefulSet>(),
    of::<autoscaling::v1::HorizontalPodAutoscaler>(),
    of::<autoscaling::v2::HorizontalPodAutoscaler>(),
    of::<batch::v1::CronJob>(),
    of::<batch::v1::Job>(),
    of::<networking::v1::Ingress>(),
    of::<networking::v1::NetworkPolicy>(),
    of::<node::v1::RuntimeClass>(),
    of::<policy::v1::PodDisruptionBudget>(),
    of::<rbac::v1::ClusterRole>(),
    of::<rbac::v1::ClusterRoleBinding>(),
    of::<rbac::v1::Role>(),
    of::<rbac::v1::RoleBinding>(),
    of::<resource::v1::DeviceClass>(),
    of::<resource::v1::ResourceClaim>(),
    of::<resource::v1::ResourceClaimTemplate>(),
    of::<scheduling::v1::PriorityClass>(),
    of::<storage::v1::StorageClass>(),
];

/// The other stable kinds, by `apiVersion`.
const NOT_VALIDATED: &[(&str, &str)] = &[
    ("v1", "Binding ComponentStatus Endpoints Event Node PodTemplate ReplicationController"),
    ("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding"),
    ("admissionregistration.k8s.io/v1", WEBHOOKS),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("apps/v1", "ControllerRevision"),
    ("certificates.k8s.io/v1", "CertificateSigningRequest ClusterTrustBundle PodCertificateRequest"),
    ("coordination.k8s.io/v1", "Lease"),
    ("discovery.k8s.io/v1", "EndpointSlice"),
    ("events.k8s.io/v1", "Event"),
    ("flowcontrol.apiserver.k8s.io/v1", FLOW_CONTROL),
    ("networking.k8s.io/v1", "IPAddress IngressClass ServiceCIDR"),
    ("resource.k8s.io/v1", "DeviceTaintRule ResourceSlice"),
    ("storage.k8s.io/v1", "CSIDriver CSINode CSIStorageCapacity VolumeAttachment VolumeAttributesClass"),
];

const WEBHOOKS: &str = "MutatingWebhookConfiguration ValidatingWebhookConfiguration";
const FLOW_CONTROL: &str = "FlowSchema PriorityLevelConfiguration";
const CLAIMS: &str = "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice";
const RBAC: &str = "ClusterRole ClusterRoleBinding Role RoleBinding";

/// Each row has an `apiVersion`, some of its kinds, and the first minor version that no longer serves them.
const REMOVED: &[(&str, &str, u32)] = &[
    ("admissionregistration.k8s.io/v1beta1", WEBHOOKS, 22),
    ("admissionregistration.k8s.io/v1beta1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding", 34),
    ("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", 22),
    ("apiregistration.k8s.io/v1beta1", "APIService", 22),
    ("apps/v1beta1", "Deployment StatefulSet", 16),
    ("apps/v1beta2", "DaemonSet Deployment ReplicaSet StatefulSet", 16),
    ("autoscaling/v2beta1", "HorizontalPodAutoscaler", 25),
    ("autoscaling/v2beta2", "HorizontalPodAutoscaler", 26),
    ("batch/v1beta1", "CronJob", 25),
    ("batch/v2alpha1", "CronJob", 21),
    ("certificates.k8s.io/v1beta1", "CertificateSigningRequest", 22),
    ("coordination.k8s.io/v1beta1", "Lease", 22),
    ("discovery.k8s.io/v1beta1", "EndpointSlice", 25),
    ("events.k8s.io/v1beta1", "Event", 25),
    ("extensions/v1beta1", "DaemonSet Deployment NetworkPolicy PodSecurityPolicy ReplicaSet", 16),
    ("extensions/v1beta1", "Ingress", 22),
    ("flowcontrol.apiserver.k8s.io/v1beta1", FLOW_CONTROL, 26),
    ("flowcontrol.apiserver.k8s.io/v1beta2", FLOW_CONTROL, 29),
    ("flowcontrol.apiserver.k8s.io/v1beta3", FLOW_CONTROL, 32),
    ("networking.k8s.io/v1beta1", "Ingress IngressClass", 22),
    ("node.k8s.io/v1beta1", "RuntimeClass", 25),
    ("policy/v1beta1", "PodDisruptionBudget PodSecurityPolicy", 25),
    ("rbac.authorization.k8s.io/v1alpha1", RBAC, 23),
    ("rbac.authorization.k8s.io/v1beta1", RBAC, 22),
    ("resource.k8s.io/v1alpha2", "ResourceClaim ResourceClaimTemplate ResourceClass ResourceSlice", 31),
    ("resource.k8s.io/v1alpha3", CLAIMS, 34),
    ("scheduling.k8s.io/v1alpha1", "PriorityClass", 23),
    ("scheduling.k8s.io/v1beta1", "PriorityClass", 22),
    ("storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", 22),
    ("storage.k8s.io/v1beta1", "CSIStorageCapacity", 27),
];

/// The position of a kind in [`VALIDATED`].
pub fn position(api_version: &str, kind: &str) -> Option<usize> {
    VALIDATED.iter().position(|known| known.kind == kind && known.api_version == api_version)
}

/// Every stable kind, after its `apiVersion`.
pub fn stable() -> impl Iterator<Item = (&'static str, &'static str)> + Clone {
    let others = NOT_VALIDATED.iter().flat_map(|&(version, kinds)| kinds.split(' ').map(move |kind| (version, kind)));
    VALIDATED.iter().map(|known| (known.api_version, known.kind)).chain(others)
}

/// The first minor version of Kubernetes that no longer serves this kind under this `apiVersion`.
pub fn removed_in(api_version: &str, kind: &str) -> Option<u32> {
    let row = REMOVED.iter().find(|row| row.0 == api_version && row.1.split(' ').any(|own| own == kind));
    row.map(|&(.., minor)| minor)
}

/// The first minor version that serves a stable `apiVersion`, if clusters without it are still in use.
pub fn added_in(api_version: &str) -> Option<u32> {
    (api_version == "resource.k8s.io/v1").then_some(34)
}

/// Whether Kubernetes has alpha or beta kinds in this group, which a cluster may turn on.
pub fn has_previews(group: &str) -> bool {
    let stem = group.strip_suffix(".k8s.io").unwrap_or_default();
    ["admissionregistration", "certificates", "coordination", "resource", "scheduling"].contains(&stem)
}
