//! Volumes, by source.

use super::{containers, network_disks, projections, storage_claim};
use crate::base::diagnostic::rules;
use crate::base::words::excerpt;
use crate::k8s::names::LABEL_LENGTH;
use crate::k8s::names::Syntax::{AbsolutePath, DirectPath, DnsLabel, DnsSubdomain, InnerPath};
use crate::k8s::quantity::Quantity;
use crate::rules::constraint::Constraint::{Fields, IfSet, Needs, OneOf, Required, Unique, With};
use crate::rules::constraint::{RuleTable, Table, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::Node;

rules! {
    /// A volume has a name or a source that the API server refuses.
    ///
    /// A volume has one source, with that source's required fields. File modes are octal, so `644` is out of range where
    /// `0644` is not, and the paths of items stay inside the volume. The job is stored, but gets no Pod.
    INVALID_VOLUME = "invalid-volume", Invalid, Error;
}

pub const HOST_PATH: Table = &[("path", Needs(DirectPath)), ("type", OneOf(HOST_PATH_TYPES))];
pub const NFS: Table = &[("server", Required), ("path", Needs(AbsolutePath))];

const HOST_PATH_TYPES: &[&str] =
    &["", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice"];

const VOLUME: Table = &[
    ("name", Needs(DnsLabel)),
    (WHOLE, With(one_source)),
    ("emptyDir", Fields(&[("sizeLimit", With(size_limit))])),
    ("hostPath", Fields(HOST_PATH)),
    ("persistentVolumeClaim", Fields(&[("claimName", Required), ("claimName", With(not_ephemeral))])),
    (
        "ephemeral",
        Fields(&[("volumeClaimTemplate", Required), ("volumeClaimTemplate", Fields(storage_claim::TEMPLATE))]),
    ),
    ("nfs", Fields(NFS)),
    (
        "csi",
        Fields(&[("driver", With(csi_driver)), ("nodePublishSecretRef", Fields(&[("name", Needs(DnsSubdomain))]))]),
    ),
    ("image", Fields(&[("reference", Required), ("pullPolicy", containers::PULL_POLICY)])),
    ("gitRepo", Fields(&[("repository", Required), ("directory", IfSet(InnerPath))])),
    (WHOLE, Fields(projections::SOURCES)),
    (WHOLE, Fields(network_disks::SOURCES)),
];

pub const TABLE: RuleTable = (&INVALID_VOLUME, &[("volumes", Unique("name")), ("volumes", Fields(VOLUME))]);

/// A volume may have no source, and is then an `emptyDir`.
fn one_source(validator: &mut Validator, volume: &Node) {
    validator.exclusive(volume, |key, _| key != "name");
}

fn size_limit(validator: &mut Validator, size: &Node) {
    if size.as_quantity().is_some_and(|size| size < Quantity::ZERO) {
        validator.refuse(size, "`sizeLimit` is negative", "use a size such as `16Gi`");
    }
    super::resources::plausible_size(validator, "sizeLimit", size);
}

fn not_ephemeral(validator: &mut Validator, claim: &Node) {
    let volume = claim.str().strip_prefix(validator.object.name()).and_then(|rest| rest.strip_prefix('-'));
    if volume
        .and_then(|name| validator.spec()["volumes"].named(name))
        .is_some_and(|volume| volume["ephemeral"].exists())
    {
        let message = format!("`{}` is the claim that is made for an ephemeral volume", excerpt(claim.str()));
        validator.refuse(claim, message, "mount that volume instead");
    }
}

pub fn csi_driver(validator: &mut Validator, driver: &Node) {
    validator.text("driver", &driver.str().to_lowercase(), driver, DnsSubdomain);
    if driver.str().len() > LABEL_LENGTH {
        validator.refuse(
            driver,
            "the driver's name is over 63 characters",
            "use the name that `kubectl get csidrivers` shows",
        );
    }
}
