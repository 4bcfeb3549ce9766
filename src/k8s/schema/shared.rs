//! The Kubernetes types whose schemas are made only when an object first uses them, and then serve every kind.
//!
//! A job uses a dozen of the hundred types in a Pod. Making them all, for each kind, would be half of a short run.
//! A shared type is a compiled schema in turn, so this file and those that follow references use each other.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::{autoscaling, batch};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use schemars::{JsonSchema, SchemaGenerator};

use super::compiled::CompiledSchema;
use super::generate::{self, Decoding, SpecSchema};

struct SharedType {
    name: fn() -> Cow<'static, str>,
    reference: SpecSchema,
}

const fn of<T: JsonSchema>() -> SharedType {
    SharedType { name: T::schema_name, reference: SchemaGenerator::subschema_for::<T> }
}

/// Any other type is made together with the one that refers to it.
const TYPES: &[SharedType] = &[
    of::<autoscaling::v2::MetricSpec>(),
    of::<batch::v1::JobSpec>(),
    of::<core::Affinity>(),
    of::<core::Container>(),
    of::<core::EnvFromSource>(),
    of::<core::EnvVarSource>(),
    of::<core::EphemeralContainer>(),
    of::<core::EphemeralVolumeSource>(),
    of::<core::Lifecycle>(),
    of::<core::PersistentVolumeClaim>(),
    of::<core::PersistentVolumeClaimSpec>(),
    of::<core::PodSecurityContext>(),
    of::<core::PodSpec>(),
    of::<core::Probe>(),
    of::<core::ProjectedVolumeSource>(),
    of::<core::SecurityContext>(),
    of::<core::TopologySpreadConstraint>(),
    of::<core::Volume>(),
    of::<meta::ObjectMeta>(),
    of::<meta::ManagedFieldsEntry>(),
    of::<meta::OwnerReference>(),
    of::<core::ContainerRestartRule>(),
    of::<core::PodDNSConfig>(),
    // A volume has only one of its thirty sources.
    of::<core::AWSElasticBlockStoreVolumeSource>(),
    of::<core::AzureDiskVolumeSource>(),
    of::<core::AzureFileVolumeSource>(),
    of::<core::CephFSVolumeSource>(),
    of::<core::CinderVolumeSource>(),
    of::<core::ConfigMapVolumeSource>(),
    of::<core::CSIVolumeSource>(),
    of::<core::DownwardAPIVolumeSource>(),
    of::<core::FCVolumeSource>(),
    of::<core::FlexVolumeSource>(),
    of::<core::FlockerVolumeSource>(),
    of::<core::GCEPersistentDiskVolumeSource>(),
    of::<core::GitRepoVolumeSource>(),
    of::<core::GlusterfsVolumeSource>(),
    of::<core::ImageVolumeSource>(),
    of::<core::ISCSIVolumeSource>(),
    of::<core::NFSVolumeSource>(),
    of::<core::PhotonPersistentDiskVolumeSource>(),
    of::<core::PortworxVolumeSource>(),
    of::<core::QuobyteVolumeSource>(),
    of::<core::RBDVolumeSource>(),
    of::<core::ScaleIOVolumeSource>(),
    of::<core::SecretVolumeSource>(),
    of::<core::StorageOSVolumeSource>(),
    of::<core::VsphereVirtualDiskVolumeSource>(),
];

/// A generator that refers to the shared types, and defines none of them but `own`.
pub fn generator(own: Option<&str>) -> SchemaGenerator {
    let mut generator = generate::generator();
    // A generator takes a name that is there already as defined.
    let others = TYPES.iter().map(|shared| (shared.name)()).filter(|name| Some(&**name) != own);
    generator.definitions_mut().extend(others.map(|name| (name.into(), generate::DEFINED_ELSEWHERE)));
    generator
}

/// The schema among whose definitions a shared type is.
pub fn home_of(name: &str, decoding: Decoding) -> Option<&'static Arc<CompiledSchema>> {
    static HOMES: [[OnceLock<Arc<CompiledSchema>>; 2]; TYPES.len()] =
        [const { [const { OnceLock::new() }; 2] }; TYPES.len()];
    let at = TYPES.iter().position(|shared| (shared.name)() == name)?;
    Some(HOMES[at][decoding as usize].get_or_init(|| {
        let mut generator = generator(Some(name));
        (TYPES[at].reference)(&mut generator);
        CompiledSchema::new(serde_json::json!({ "$defs": generate::definitions(generator, decoding) }), decoding)
    }))
}

/// Compiles the types that nearly every job has, which an idle core can do while the first files are read.
pub fn compile_usual_types() {
    // A job reaches them in the opposite order, so the two cores meet in the middle and neither waits long.
    for name in [core::Volume::schema_name(), core::Container::schema_name(), core::PodSpec::schema_name()] {
        if let Some((_, definition)) = home_of(&name, Decoding::CustomResource).and_then(|home| home.find(&name)) {
            definition.validator();
        }
    }
}
