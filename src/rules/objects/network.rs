//! Services and Ingresses.

use crate::diagnostic::rules;
use crate::names::Syntax::{DnsLabel, DnsSubdomain};
use crate::names::parse_ip;
use crate::rules::pod::judge::Judge;
use crate::rules::pod::shape::Demand::{Fields, IfSet, Is, OneOf, Unique, With};
use crate::rules::pod::shape::{PORT, PROTOCOL, Shape, WHOLE};
use crate::rules::pod::{ports, probes};
use crate::words::excerpt;
use crate::yaml::Node;

rules! {
    /// The Service of a role would be refused, most often for its ports.
    ///
    /// Operators copy a container's ports into a Service, beside their own. With several, each needs a name and a number
    /// of its own. A role with no Service has no address, so the others wait for it for ever.
    pub INVALID_SERVICE = "invalid-service", Invalid, Error;
}

pub const SERVICE: Shape = &[
    (
        "ports",
        Fields(&[("name", IfSet(DnsLabel)), ("port", PORT), ("protocol", PROTOCOL), ("targetPort", With(target_port))]),
    ),
    ("ports", Unique("name")),
    (WHOLE, With(distinct_ports)),
    ("type", OneOf(&["", "ClusterIP", "NodePort", "LoadBalancer", "ExternalName"])),
    ("loadBalancerSourceRanges", With(source_range)),
];

pub const INGRESS: Shape = &[
    ("ingressClassName", Is(DnsSubdomain)),
    ("rules", Fields(&[("host", With(rule_host))])),
    ("tls", Fields(&[("hosts", With(host)), ("secretName", IfSet(DnsSubdomain))])),
];

fn target_port(judge: &mut Judge, port: &Node) {
    if !port.is_empty() && port.as_int() != Some(0) {
        probes::port(judge, port);
    }
}

fn distinct_ports(judge: &mut Judge, spec: &Node) {
    let all = spec["ports"].items();
    for port in all.iter().filter(|port| all.len() > 1 && port["name"].is_empty()) {
        let number = port["port"].as_int().unwrap_or_default();
        judge.refuse(port, format!("port {number} is one of several and has no name"), "give it a `name`");
    }
    let numbers = all.iter().filter_map(|port| Some(((port["port"].as_int()?, ports::protocol(port)), &port["port"])));
    judge.repeats(numbers, |(number, protocol)| format!("the Service gets {protocol} port {number} twice"));
}

fn source_range(judge: &mut Judge, range: &Node) {
    let parts = range.str().trim().split_once('/');
    let parsed = parts.and_then(|(address, bits)| parse_ip(address).and(Some(address)).zip(bits.parse::<u8>().ok()));
    if parsed.is_none_or(|(address, bits)| bits > if address.contains(':') { 128 } else { 32 }) {
        judge.refuse(range, format!("`{}` is no address range", excerpt(range.str())), "use the form `10.0.0.0/8`");
    } else if judge.spec()["type"].str() != "LoadBalancer" {
        judge.refuse(range, "source ranges are only for a load balancer", "remove them");
    }
}

fn host(judge: &mut Judge, host: &Node) {
    judge.text("host", host.str().strip_prefix("*.").unwrap_or(host.str()), host, DnsSubdomain);
}

fn rule_host(judge: &mut Judge, name: &Node) {
    if parse_ip(name.str()).is_some() {
        judge.refuse(name, "the host is an IP address", "use a DNS name");
    } else if !name.is_empty() {
        host(judge, name);
    }
}
