//! Where a container puts volumes and block devices.

use crate::base::diagnostic::rules;
use crate::base::words::{self, excerpt};
use crate::k8s::names::Syntax::{DirectPath, InnerPath};
use crate::rules::constraint::Constraint::{Beside, Fields, IfSet, Needs, OneOf, Required, Unique, With};
use crate::rules::constraint::{RuleTable, Table};
use crate::rules::validator::Validator;
use crate::yaml::{Node, edit};

rules! {
    /// A container mounts a volume that its Pod does not have.
    ///
    /// Each role has its own Pod template, so a volume that one role declares does not reach another. The job is
    /// stored and the other roles start, then wait for Pods that are never made.
    MOUNT_WITHOUT_VOLUME = "mount-without-volume", Invalid, Error;

    /// A volume mount or a block device has a path or an option that the API server refuses.
    ///
    /// Each path is used once in a container, those of the operator included. A `subPath` stays inside its volume, and
    /// `Bidirectional` propagation is for privileged containers.
    INVALID_MOUNT = "invalid-mount", Invalid, Error;
}

const MOUNT: Table = &[
    ("name", With(has_volume)),
    ("mountPath", Required),
    ("subPath", IfSet(InnerPath)),
    ("subPathExpr", IfSet(InnerPath)),
    ("subPathExpr", Beside(one_sub_path)),
    ("mountPropagation", OneOf(&["None", "HostToContainer", "Bidirectional"])),
    ("recursiveReadOnly", OneOf(&["Disabled", "IfPossible", "Enabled"])),
    ("recursiveReadOnly", Beside(recursive_read_only)),
];

pub const TABLE: RuleTable = (
    &INVALID_MOUNT,
    &[
        ("volumeMounts", Fields(MOUNT)),
        ("volumeMounts", Unique("mountPath")),
        ("volumeDevices", Fields(&[("name", With(has_volume)), ("devicePath", Needs(DirectPath))])),
        ("volumeDevices", Unique("name")),
        ("volumeDevices", Unique("devicePath")),
        ("volumeMounts", Beside(propagation)),
        ("volumeDevices", Beside(devices)),
    ],
);

fn has_volume(validator: &mut Validator, name: &Node) {
    let volumes = &validator.spec()["volumes"];
    if volumes.named(name.str()).is_none() {
        let owner = if validator.is_generated() { "this role's" } else { "the Pod's" };
        let meant = words::closest(name.str(), volumes.items().iter().map(|volume| volume["name"].str()));
        let help =
            meant.map_or(format!("declare it under {owner} `volumes`"), |meant| format!("did you mean `{meant}`?"));
        let fix = meant.and_then(|meant| edit::replace(name, meant).guess(format!("mount `{meant}`")));
        let message = format!("there is no volume `{}`", excerpt(name.str()));
        validator.under(&MOUNT_WITHOUT_VOLUME).refusal(name, message, help).fix(fix);
    }
}

fn one_sub_path(validator: &mut Validator, mount: &Node) {
    validator.exclusive(mount, |key, value| key.starts_with("subPath") && !value.is_empty());
}

fn recursive_read_only(validator: &mut Validator, mount: &Node) {
    let recursive = &mount["recursiveReadOnly"];
    if !matches!(recursive.str(), "Enabled" | "IfPossible") {
        return;
    }
    if !mount["readOnly"].is_true() {
        validator.refuse(recursive, "`recursiveReadOnly` is set on a writable mount", "add `readOnly: true`");
    } else if !matches!(mount["mountPropagation"].str(), "" | "None") {
        validator.refuse(recursive, "`recursiveReadOnly` cannot go with `mountPropagation`", "keep one");
    }
}

fn propagation(validator: &mut Validator, container: &Node) {
    for mode in container["volumeMounts"].items().iter().map(|mount| &mount["mountPropagation"]) {
        if mode.str() == "Bidirectional" && !container["securityContext"]["privileged"].is_true() {
            validator.refuse(mode, "`Bidirectional` is only for privileged containers", "use `HostToContainer`");
        }
    }
}

fn devices(validator: &mut Validator, container: &Node) {
    let mounts = &container["volumeMounts"];
    for device in container["volumeDevices"].items() {
        let (name, path) = (&device["name"], &device["devicePath"]);
        let is_claim = |volume: &Node| volume["persistentVolumeClaim"].exists() || volume["ephemeral"].exists();
        if !validator.spec()["volumes"].named(name.str()).is_none_or(is_claim) {
            let help = "use `volumeMounts`, or a `persistentVolumeClaim` or `ephemeral` volume";
            validator.refuse(name, format!("the volume `{}` cannot be a block device", excerpt(name.str())), help);
        }
        if let Some(mount) = mounts.items().iter().find(|mount| mount["name"] == *name || mount["mountPath"] == *path) {
            let message = "this device has the volume or the path of a mount";
            validator.refuse_beside(path, message, "remove or change one", (&mount["mountPath"], "the mount"));
        }
    }
}
