//! A Pod's host name, and how it resolves others.

use super::addresses;
use crate::base::diagnostic::rules;
use crate::k8s::names::Syntax::{DnsLabel, DnsSubdomain, SearchDomain};
use crate::rules::constraint::Constraint::{AtMostItems, Fields, IfSet, Is, OneOf, Required, With};
use crate::rules::constraint::{RuleTable, Table, WHOLE};
use crate::rules::validator::{ValidationMode, Validator};
use crate::yaml::Node;

rules! {
    /// A host name, a host alias or a DNS setting is one that the API server refuses.
    ///
    /// `hostname` and `subdomain` are single lower-case words with no dot. Name servers and aliases take IP addresses,
    /// there are at most three servers, and `dnsPolicy: None` needs one.
    INVALID_DNS = "invalid-dns", Invalid, Error;
}

const CONFIG: Table = &[
    ("nameservers", AtMostItems(3)),
    ("nameservers", With(|validator, server| addresses::address(validator, "nameservers", server))),
    ("searches", AtMostItems(32)),
    ("searches", Is(SearchDomain)),
    (WHOLE, With(searches)),
    ("options", Fields(&[("name", Required)])),
];

pub const TABLE: RuleTable = (
    &INVALID_DNS,
    &[
        ("hostname", IfSet(DnsLabel)),
        ("subdomain", IfSet(DnsLabel)),
        ("hostnameOverride", Is(DnsSubdomain)),
        ("hostnameOverride", With(hostname_override)),
        ("dnsPolicy", OneOf(&["", "ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"])),
        ("dnsPolicy", With(own_servers)),
        ("dnsConfig", Fields(CONFIG)),
        (
            "hostAliases",
            Fields(&[
                ("ip", With(|validator, ip| addresses::address(validator, "ip", ip))),
                ("hostnames", Is(DnsSubdomain)),
            ]),
        ),
    ],
);

fn own_servers(validator: &mut Validator, policy: &Node) {
    if policy.str() == "None" && validator.spec()["dnsConfig"]["nameservers"].is_empty() {
        validator.refuse(policy, "`dnsPolicy: None` leaves no name server", "add `dnsConfig.nameservers`");
    }
}

fn searches(validator: &mut Validator, config: &Node) {
    let domains = config["searches"].items();
    if domains.iter().map(|domain| domain.str().len() + 1).sum::<usize>() > 2048 + 1 {
        validator.refuse(&config["searches"], "the search list is over 2048 characters", "remove some domains");
    }
    if validator.mode == ValidationMode::Webhook {
        for domain in domains {
            validator.text("domain", domain.str().strip_suffix('.').unwrap_or(domain.str()), domain, DnsSubdomain);
        }
    }
}

fn hostname_override(validator: &mut Validator, name: &Node) {
    if let Some(key) = ["hostNetwork", "setHostnameAsFQDN"].into_iter().find(|&key| validator.spec()[key].is_true()) {
        validator.refuse(name, format!("`hostnameOverride` cannot go with `{key}`"), "remove one of them");
    } else if name.str().len() > 64 {
        validator.refuse(name, "`hostnameOverride` is over 64 characters", "shorten it");
    }
}
