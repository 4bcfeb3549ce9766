//! The volume sources that Kubernetes had built in before CSI.

use crate::base::words::excerpt;
use crate::k8s::names::Syntax::DnsLabel;
use crate::rules::constraint::Constraint::{self, Beside, Between, Fields, IfSet, Needs, OneOf, Required, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const BYTE: Constraint = Between(0, 255);
const NAMED: Constraint = Fields(&[("name", Required)]);

pub const SOURCES: Table = &[
    ("awsElasticBlockStore", Fields(&[("volumeID", Required), ("partition", BYTE)])),
    (
        "azureDisk",
        Fields(&[
            ("diskName", Required),
            ("cachingMode", OneOf(&["None", "ReadOnly", "ReadWrite"])),
            ("kind", OneOf(&["Shared", "Dedicated", "Managed"])),
            (WHOLE, With(azure_uri)),
        ]),
    ),
    ("azureFile", Fields(&[("secretName", Required), ("shareName", Required)])),
    ("cephfs", Fields(&[("monitors", Required)])),
    ("cinder", Fields(&[("volumeID", Required), ("secretRef", NAMED)])),
    ("fc", With(fibre_channel)),
    ("flexVolume", Fields(&[("driver", Required), ("options", With(flex_options))])),
    ("flocker", With(flocker)),
    ("gcePersistentDisk", Fields(&[("pdName", Required), ("partition", BYTE)])),
    ("glusterfs", Fields(&[("endpoints", Required), ("path", Required)])),
    (
        "iscsi",
        Fields(&[
            ("targetPortal", Required),
            ("lun", BYTE),
            ("iqn", With(iscsi_name)),
            ("initiatorName", With(iscsi_name)),
        ]),
    ),
    ("iscsi", Beside(iscsi_session)),
    ("photonPersistentDisk", Fields(&[("pdID", Required)])),
    ("portworxVolume", Fields(&[("volumeID", Required)])),
    ("quobyte", Fields(&[("volume", Required), (WHOLE, With(quobyte))])),
    ("rbd", Fields(&[("monitors", Required), ("image", Required)])),
    ("scaleIO", Fields(&[("gateway", Required), ("system", Required), ("volumeName", Required)])),
    (
        "storageos",
        Fields(&[("volumeName", Needs(DnsLabel)), ("volumeNamespace", IfSet(DnsLabel)), ("secretRef", NAMED)]),
    ),
    ("vsphereVolume", Fields(&[("volumePath", Required)])),
];

fn azure_uri(validator: &mut Validator, disk: &Node) {
    let start = if disk["kind"].str() == "Managed" { "/subscriptions/" } else { "https://" };
    if !disk["diskURI"].str().starts_with(start) {
        validator.refuse(
            &disk["diskURI"],
            "`diskURI` does not suit the disk's `kind`",
            format!("start it with `{start}`"),
        );
    }
}

/// Like `Constraint::ExactlyOne`, for fields that count as not set when empty.
fn one_filled(validator: &mut Validator, source: &Node, [first, second]: [&str; 2]) {
    if source[first].is_empty() == source[second].is_empty() {
        validator.refuse(
            source,
            format!("the volume needs exactly one of `{first}` and `{second}`"),
            "set one of them",
        );
    }
}

fn fibre_channel(validator: &mut Validator, source: &Node) {
    one_filled(validator, source, ["targetWWNs", "wwids"]);
    if !source["targetWWNs"].is_empty() {
        validator.fields("fc", source, &[("lun", Required), ("lun", BYTE)]);
    }
}

fn flocker(validator: &mut Validator, source: &Node) {
    one_filled(validator, source, ["datasetName", "datasetUUID"]);
    if source["datasetName"].str().contains('/') {
        validator.refuse(&source["datasetName"], "`datasetName` may not contain '/'", "give the name alone");
    }
}

fn flex_options(validator: &mut Validator, options: &Node) {
    for (key, value) in options.entries() {
        let domain = format!(".{}", key.split('/').next().unwrap_or_default().to_lowercase());
        if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
            let message = format!("the option `{}` is in a domain that Kubernetes reserves", excerpt(key));
            validator.refuse(value.key_span(), message, "use the driver's own domain");
        }
    }
}

fn iscsi_name(validator: &mut Validator, name: &Node) {
    let is_code = |rest: &str, length: usize| {
        rest.len() == length + 1 && rest.bytes().skip(1).all(|byte| byte.is_ascii_alphanumeric())
    };
    let is_sound = match name.str().split_at_checked(3) {
        Some(("iqn", rest)) => is_dated_name(rest).unwrap_or(false),
        Some(("eui", rest)) => is_code(rest, 16),
        Some(("naa", rest)) => is_code(rest, 32),
        _ => false,
    };
    if !is_sound {
        let help = "use a name such as `iqn.2024-01.com.example:disk`, or the `eui.` or `naa.` form";
        validator.refuse(name, format!("`{}` is not an iSCSI name", excerpt(name.str())), help);
    }
}

/// Whether the text has the form `.2024-01.com.example:disk`.
fn is_dated_name(text: &str) -> Option<bool> {
    const DATE: &str = ".0000-00.";
    let (date, rest) = text.split_at_checked(DATE.len())?;
    let (domain, target) = rest.split_once(':')?;
    let is_date = date.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).eq(DATE.chars());
    let is_domain = !domain.is_empty() && domain.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    let is_target = !target.is_empty() && !target.contains(|c: char| c.is_ascii_whitespace() || ",;*&$|".contains(c));
    Some(is_date && is_domain && is_target)
}

fn iscsi_session(validator: &mut Validator, volume: &Node) {
    let source = &volume["iscsi"];
    if (source["chapAuthDiscovery"].is_true() || source["chapAuthSession"].is_true()) && !source["secretRef"].exists() {
        validator.missing("iscsi", source, "secretRef");
    }
    if source["initiatorName"].exists() && volume["name"].str().len() + source["targetPortal"].str().len() > 63 {
        let message = "the volume's name and `targetPortal` together are over 63 characters";
        validator.refuse(&volume["name"], message, "shorten the name");
    }
}

fn quobyte(validator: &mut Validator, source: &Node) {
    let has_port = |address: &str| {
        address
            .rsplit_once(':')
            .is_some_and(|(host, _)| !host.contains(':') || host.starts_with('[') && host.ends_with(']'))
    };
    if !source["registry"].str().split(',').all(has_port) {
        validator.refuse(
            &source["registry"],
            "`registry` is not a list of addresses",
            "use `HOST:PORT`, with commas between",
        );
    }
    if source["tenant"].str().len() > 64 {
        validator.refuse(&source["tenant"], "`tenant` is over 64 characters", "use the tenant's UUID");
    }
}
