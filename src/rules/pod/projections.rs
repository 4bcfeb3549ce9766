//! The volume sources whose files the kubelet writes.

use super::env;
use super::metadata::LABEL_SELECTOR;
use crate::base::words::excerpt;
use crate::k8s::names::Syntax::{DnsSubdomain, ProjectedPath};
use crate::rules::constraint::Constraint::{
    self, AtMostOne, Between, ExactlyOne, Fields, IfSet, Needs, OneOf, Required, With,
};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::{Node, edit};

const MODE: Constraint = With(mode);
const FILE: Constraint = Needs(ProjectedPath);
const KEYS: Constraint = Fields(&[("key", Required), ("path", FILE), ("mode", MODE)]);
const NAMED_KEYS: Constraint = Fields(&[("name", Required), ("items", KEYS)]);
const POD_FIELDS: Constraint = Fields(&[
    ("path", FILE),
    ("mode", MODE),
    (WHOLE, ExactlyOne(&["fieldRef", "resourceFieldRef"])),
    ("fieldRef", Fields(env::FILE_FIELD)),
    ("resourceFieldRef", Fields(&[("containerName", Required), (WHOLE, With(env::resource_field))])),
]);
const CERTIFICATE_FILES: [&str; 3] = ["credentialBundlePath", "keyPath", "certificateChainPath"];

pub const SOURCES: Table = &[
    ("secret", Fields(&[("secretName", Required), ("defaultMode", MODE), ("items", KEYS)])),
    ("configMap", Fields(&[(WHOLE, NAMED_KEYS), ("defaultMode", MODE)])),
    ("downwardAPI", Fields(&[("defaultMode", MODE), ("items", POD_FIELDS)])),
    ("projected", Fields(&[("defaultMode", MODE), ("sources", Fields(PROJECTION)), (WHOLE, With(distinct_files))])),
];

const PROJECTION: Table = &[
    (WHOLE, With(|validator, source| validator.exclusive(source, |_, _| true))),
    ("secret", NAMED_KEYS),
    ("configMap", NAMED_KEYS),
    ("downwardAPI", Fields(&[("items", POD_FIELDS)])),
    ("serviceAccountToken", Fields(&[("path", FILE), ("expirationSeconds", Between(600, 1 << 32))])),
    (
        "clusterTrustBundle",
        Fields(&[
            ("path", FILE),
            (WHOLE, ExactlyOne(&["name", "signerName"])),
            (WHOLE, AtMostOne(&["name", "labelSelector"])),
            ("signerName", With(signer)),
            ("labelSelector", Fields(LABEL_SELECTOR)),
        ]),
    ),
    (
        "podCertificate",
        Fields(&[
            ("signerName", With(signer)),
            ("keyType", OneOf(&["RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519"])),
            ("maxExpirationSeconds", Between(3600, 91 * 24 * 3600)),
            (CERTIFICATE_FILES[0], IfSet(ProjectedPath)),
            (CERTIFICATE_FILES[1], IfSet(ProjectedPath)),
            (CERTIFICATE_FILES[2], IfSet(ProjectedPath)),
        ]),
    ),
];

fn mode(validator: &mut Validator, mode: &Node) {
    let Some(bits) = mode.as_int().filter(|bits| !(0..=0o777).contains(bits)) else { return };
    let (help, fix) = match i64::from_str_radix(&bits.to_string(), 8) {
        Ok(meant @ 0..=0o777) => {
            let fix = edit::replace(mode, meant).safe(format!("write {meant}, which is 0{bits} in octal"));
            (format!("write `0{bits}`: without the zero it is decimal"), fix)
        }
        _ => ("use an octal mode from `0` to `0777`".into(), None),
    };
    validator.refusal(mode, format!("the file mode {bits} is out of range"), help).fix(fix);
}

fn signer(validator: &mut Validator, name: &Node) {
    let parts = name.str().split_once('/').filter(|(domain, _)| domain.contains('.'));
    if !parts.is_some_and(|(domain, path)| DnsSubdomain.accepts(domain) && DnsSubdomain.accepts(path)) {
        validator.refuse(
            name,
            format!("`{}` is not a signer name", excerpt(name.str())),
            "use the form `example.com/signer`",
        );
    }
}

/// The server does not compare the path of a token with the others.
fn distinct_files(validator: &mut Validator, projected: &Node) {
    let sources = projected["sources"].items().iter().flat_map(Node::entries);
    let paths = sources.filter(|(kind, _)| kind != "serviceAccountToken").flat_map(|(_, source)| {
        let own = CERTIFICATE_FILES.iter().chain(&["path"]).map(move |&key| &source[key]);
        source["items"].items().iter().map(|item| &item["path"]).chain(own)
    });
    let named = paths.filter(|path| !path.is_empty()).map(|path| (path.str(), path));
    validator.repeats(named, |path| format!("two sources write the file `{}`", excerpt(path)));
}
