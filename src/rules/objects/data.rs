//! ConfigMaps and Secrets. No message here may hold a value.

use std::collections::HashSet;

use crate::base::words::{self, excerpt};
use crate::k8s::formats::decode_base64;
use crate::k8s::names::Syntax::DataKey;
use crate::rules::constraint::Constraint::{self, With};
use crate::rules::constraint::{Table, WHOLE};
use crate::rules::pod::metadata;
use crate::rules::validator::Validator;
use crate::yaml::Node;

const ENTRIES: Constraint = With(entries);
const ACCOUNT_ANNOTATION: &str = "kubernetes.io/service-account.name";

pub const CONFIG_MAP: Table = &[("data", ENTRIES), ("binaryData", ENTRIES), (WHOLE, With(distinct_keys))];
pub const SECRET: Table = &[("data", ENTRIES), ("stringData", ENTRIES), ("type", With(suits_type))];

/// Flux decrypts what SOPS has encrypted before it applies it.
pub fn is_encrypted(object: &Node) -> bool {
    object["sops"]["mac"].exists()
}

/// A copy in which the references that argocd-vault-plugin fills into a Secret's `data` are an empty JSON map.
pub fn without_placeholders(object: &Node) -> Node {
    const EMPTY_MAP_IN_BASE64: &str = "e30=";
    let mut copy = object.clone();
    let has_default_path = object.annotations()["avp.kubernetes.io/path"].exists();
    if let Some(data) = (object.kind() == "Secret").then(|| copy.get_mut("data")).flatten() {
        let is_reference = |text: &str| text.starts_with(if has_default_path { "<" } else { "<path:" });
        for (_, value) in data.entries_mut().filter(|(_, value)| is_reference(value.str())) {
            *value = Node::from(EMPTY_MAP_IN_BASE64).located(&*value);
        }
    }
    copy
}

fn entries(validator: &mut Validator, entries: &Node) {
    for (key, value) in entries.entries() {
        validator.text("key", key, value.key_span(), DataKey);
        metadata::string(validator, key, value);
    }
}

fn distinct_keys(validator: &mut Validator, map: &Node) {
    let binary: HashSet<_> = map["binaryData"].entries().iter().map(|(key, _)| key).collect();
    for (key, value) in map["data"].entries().iter().filter(|(key, _)| binary.contains(key)) {
        let message = format!("`{}` is in both `data` and `binaryData`", excerpt(key));
        validator.refuse(value.key_span(), message, "keep one");
    }
}

fn suits_type(validator: &mut Validator, secret_type: &Node) {
    let secret = validator.object;
    let content = |key: &str| match secret["stringData"].get(key) {
        Some(text) => Some(text.str().as_bytes().to_vec()),
        None => decode_base64(secret["data"].get(key)?.str()),
    };
    let is_json_map = |bytes: Vec<u8>| serde_json::from_slice::<Option<serde_json::Map<_, _>>>(&bytes).is_ok();
    let needs = match secret_type.str().strip_prefix("kubernetes.io/").unwrap_or_default() {
        "tls" => {
            ["tls.crt", "tls.key"].into_iter().find(|key| content(key).is_none()).map(|key| format!("the key `{key}`"))
        }
        "basic-auth" if content("username").or(content("password")).is_none() => {
            Some(format!("the key {}", words::one_of(["username", "password"])))
        }
        "ssh-auth" if content("ssh-privatekey").is_none_or(|key| key.is_empty()) => {
            Some("a key under `ssh-privatekey`".into())
        }
        name @ ("dockercfg" | "dockerconfigjson") if !content(&format!(".{name}")).is_some_and(is_json_map) => {
            Some(format!("a JSON map under the key `.{name}`"))
        }
        "service-account-token" if secret.annotations()[ACCOUNT_ANNOTATION].is_empty() => {
            Some(format!("the annotation `{ACCOUNT_ANNOTATION}`"))
        }
        _ => None,
    };
    if let Some(needs) = needs {
        validator.refuse(secret_type, format!("this type needs {needs}"), "add it, or use `type: Opaque`");
    }
}
