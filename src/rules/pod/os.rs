//! What a Pod's operating system rules out, and the options of Windows.

use super::containers::security_contexts;
use crate::k8s::names::Syntax::{DnsLabel, DnsSubdomain};
use crate::k8s::pod::all_containers;
use crate::rules::constraint::Constraint::{Fields, Is, OneOf, With};
use crate::rules::constraint::{Table, WHOLE, shown};
use crate::rules::validator::Validator;
use crate::yaml::Node;

pub const OF_POD: Table = &[
    ("os", Fields(&[("name", OneOf(&["linux", "windows"])), ("name", With(foreign_fields))])),
    (WHOLE, With(host_process)),
];

pub const WINDOWS_OPTIONS: Table = &[
    ("gmsaCredentialSpecName", Is(DnsSubdomain)),
    ("gmsaCredentialSpec", With(credential_spec)),
    ("runAsUserName", With(user_name)),
];

fn foreign_fields(validator: &mut Validator, os: &Node) {
    let spec = validator.spec();
    let is_foreign = |key: &str, value: &Node| match (os.str(), key) {
        ("linux", key) => key == "windowsOptions",
        ("windows", "sysctls" | "supplementalGroups") => !value.is_empty(),
        ("windows", key) => !matches!(key, "windowsOptions" | "runAsNonRoot"),
        _ => false,
    };
    let in_contexts = security_contexts(spec).flat_map(Node::entries).filter(|(key, value)| is_foreign(key, value));
    let in_spec = spec.entries().iter().filter(|(key, value)| match key.as_str() {
        "hostUsers" | "shareProcessNamespace" | "resources" => os.str() == "windows",
        "hostPID" | "hostIPC" => os.str() == "windows" && value.is_true(),
        _ => false,
    });
    for (key, value) in in_contexts.chain(in_spec) {
        let message = format!("a {} Pod cannot have `{key}`", os.str());
        validator.refuse_beside(value.key_span(), message, "remove it", (os, "the operating system"));
    }
}

fn host_process(validator: &mut Validator, spec: &Node) {
    fn flag(owner: &Node) -> &Node {
        &owner["securityContext"]["windowsOptions"]["hostProcess"]
    }
    let of_pod = flag(spec);
    if !of_pod.exists() && all_containers(spec).all(|container| !flag(container).exists()) {
        return;
    }
    let flags = || all_containers(spec).map(|container| flag(container).or(of_pod));
    if let Some(own) = flags().find(|&own| of_pod.exists() && own != of_pod) {
        validator.refuse(own, "`hostProcess` differs from the Pod's", "set it only on the Pod");
    } else if let Some(on) = flags().find(|own| own.is_true()) {
        if !flags().all(Node::is_true) {
            validator.refuse(on, "only some containers are host processes", "set `hostProcess` on the Pod");
        } else if !spec["hostNetwork"].is_true() {
            validator.refuse(on, "a host process needs the node's network", "set `hostNetwork: true`");
        }
    }
}

fn credential_spec(validator: &mut Validator, credentials: &Node) {
    if !(1..=64 << 10).contains(&credentials.str().len()) {
        validator.refuse(credentials, "`gmsaCredentialSpec` is empty or over 64 KiB", "use `gmsaCredentialSpecName`");
    }
}

fn user_name(validator: &mut Validator, name: &Node) {
    let text = name.str();
    let (domain, user) = text.split_once('\\').map_or((None, text), |(domain, user)| (Some(domain), user));
    let is_domain = |domain: &str| {
        let is_net_bios = (1..=15).contains(&domain.chars().count())
            && !domain.starts_with('.')
            && !domain.contains(|c| "/:*?\"<>|".contains(c));
        is_net_bios || domain.len() < 256 && domain.to_ascii_lowercase().split('.').all(|part| DnsLabel.accepts(part))
    };
    let is_user = user.len() <= 104
        && user.contains(|c| c != '.' && c != ' ')
        && !user.contains(|c| "\"/\\:;|=,+*?<>@[]".contains(c));
    if !is_user || !domain.is_none_or(is_domain) || text.contains(|c: char| c.is_ascii_control()) {
        validator.refuse(name, format!("a Windows user cannot be {}", shown(text)), "use `USER` or `DOMAIN\\USER`");
    }
}
