//! Services.

use crate::base::diagnostic::{Findings, rules};
use crate::job::Role;
use crate::k8s::names::Syntax::{DnsLabel, DnsSubdomain, QualifiedName};
use crate::rules::constraint::Constraint::{Between, Fields, IfSet, Is, OneOf, Unique, With};
use crate::rules::constraint::{PORT, PROTOCOL, Table, WHOLE};
use crate::rules::pod::{addresses, metadata, ports, probes};
use crate::rules::validator::Validator;
use crate::yaml::Node;

rules! {
    /// A Service, or the one that an operator makes for a role, would be refused, most often for its ports.
    ///
    /// Operators copy a container's ports into a Service, beside their own. With several, each needs a name and a number
    /// of its own. A role with no Service has no address, so the others wait for it for ever.
    pub INVALID_SERVICE = "invalid-service", Invalid, Error;

    /// A container has one port number for two protocols, and its operator copies ports without their protocol.
    ///
    /// The job and its Pods are accepted, but the role's Service then has the same TCP port twice and is never made.
    /// Declaring a port opens nothing, so leave out the one that is not TCP.
    PORT_LOSES_PROTOCOL = "port-loses-protocol", Pitfall, Error;
}

const SERVICE_PORT: Table = &[
    ("name", IfSet(DnsLabel)),
    ("port", PORT),
    ("protocol", PROTOCOL),
    ("targetPort", With(target_port)),
    ("nodePort", Between(0, 65535)),
    ("appProtocol", Is(QualifiedName)),
];

pub const SPEC: Table = &[
    ("ports", Fields(SERVICE_PORT)),
    ("ports", Unique("name")),
    (WHOLE, With(distinct_ports)),
    ("type", OneOf(&["", "ClusterIP", "NodePort", "LoadBalancer", "ExternalName"])),
    (WHOLE, With(suits_type)),
    ("selector", With(selector)),
    ("clusterIP", With(cluster_address)),
    ("clusterIPs", With(cluster_address)),
    ("externalIPs", With(|validator, address| addresses::address(validator, "externalIPs", address))),
    ("ipFamilies", OneOf(&["IPv4", "IPv6"])),
    ("ipFamilyPolicy", OneOf(&["SingleStack", "PreferDualStack", "RequireDualStack"])),
    ("externalTrafficPolicy", OneOf(&["", "Cluster", "Local"])),
    ("internalTrafficPolicy", OneOf(&["Cluster", "Local"])),
    ("trafficDistribution", OneOf(&["PreferClose", "PreferSameZone", "PreferSameNode"])),
    ("sessionAffinity", OneOf(&["", "None", "ClientIP"])),
    ("sessionAffinity", With(session_timeout)),
    ("loadBalancerClass", Is(QualifiedName)),
    ("loadBalancerSourceRanges", With(source_range)),
];

/// Reports the ports that repeat only since they lost their protocol, and gives the Service without them.
pub fn without_lost_protocols(service: &Node, role: &Role, findings: &mut Findings) -> Option<Node> {
    let declared = role.template["spec"]["containers"][role.main_container]["ports"].items();
    let mut rest = None;
    for port in declared.iter().filter(|port| matches!(ports::protocol(port), "UDP" | "SCTP")) {
        let as_tcp = |own: &Node| own["port"] == port["containerPort"] && ports::protocol(own) == "TCP";
        if service["spec"]["ports"].items().iter().filter(|own| as_tcp(own)).count() > 1 {
            let message = "the operator drops this protocol, so its Service has the port twice and is never made";
            findings.report(&PORT_LOSES_PROTOCOL, &port["protocol"], message, "leave this port undeclared");
            let kept = rest.get_or_insert_with(|| service.clone())["spec"]["ports"].item_list();
            kept.retain(|own| !as_tcp(own) || own["name"] != port["name"]);
        }
    }
    rest
}

/// An operator often gives a Service the same map as its labels and its selector, and the labels have been checked.
fn selector(validator: &mut Validator, selector: &Node) {
    if !std::ptr::eq(selector.entries(), validator.object.labels().entries()) {
        metadata::labels(validator, selector);
    }
}

fn target_port(validator: &mut Validator, port: &Node) {
    if !port.is_empty() && port.as_int() != Some(0) {
        probes::port(validator, port);
    }
}

fn distinct_ports(validator: &mut Validator, spec: &Node) {
    let all @ [_, _, ..] = spec["ports"].items() else { return };
    for port in all.iter().filter(|port| port["name"].is_empty()) {
        let number = port["port"].as_int().unwrap_or_default();
        validator.refuse(port, format!("port {number} is one of several and has no name"), "give it a `name`");
    }
    let numbers = all.iter().filter_map(|port| Some(((port["port"].as_int()?, ports::protocol(port)), &port["port"])));
    validator.repeats(numbers, |(number, protocol)| format!("the Service gets {protocol} port {number} twice"));
    let on_nodes =
        all.iter().filter_map(|port| Some(((node_port(port)?.as_int()?, ports::protocol(port)), &port["nodePort"])));
    validator.repeats(on_nodes, |(number, _)| format!("two ports have `nodePort: {number}`"));
}

fn node_port(port: &Node) -> Option<&Node> {
    port.get("nodePort").filter(|number| number.as_int() != Some(0))
}

fn suits_type(validator: &mut Validator, spec: &Node) {
    let own_type = spec["type"].non_empty().map_or("ClusterIP", Node::str);
    let address = spec["clusterIP"].or(&spec["clusterIPs"][0]);
    let (is_headless, is_alias) = (address.str() == "None", own_type == "ExternalName");
    let has_node_ports = matches!(own_type, "NodePort" | "LoadBalancer");
    if is_alias {
        let name = spec["externalName"].str();
        validator.text(
            "`externalName`",
            name.strip_suffix('.').unwrap_or(name),
            spec["externalName"].or(spec),
            DnsSubdomain,
        );
    } else if is_headless && has_node_ports {
        validator.refuse(address, format!("`type: {own_type}` cannot be headless"), "remove `clusterIP: None`");
    } else if !is_headless && spec["ports"].is_empty() {
        validator.refuse(spec, "the Service has no `ports`", "add one, or make it headless with `clusterIP: None`");
    }
    for (key, field) in spec.entries().iter().filter(|(_, field)| !field.is_empty() && field.as_int() != Some(0)) {
        let is_allowed = match key.as_str() {
            "clusterIP" | "clusterIPs" | "ipFamilies" | "ipFamilyPolicy" => !is_alias,
            "allocateLoadBalancerNodePorts" | "loadBalancerClass" => own_type == "LoadBalancer",
            "externalTrafficPolicy" => has_node_ports || !is_alias && !spec["externalIPs"].is_empty(),
            "healthCheckNodePort" => own_type == "LoadBalancer" && spec["externalTrafficPolicy"].str() == "Local",
            _ => true,
        };
        if !is_allowed {
            validator.refuse_field(field, format!("`{key}` has no use in this {own_type} Service"));
        }
    }
    if own_type == "ClusterIP" {
        for port in spec["ports"].items().iter().filter_map(node_port) {
            validator.refuse(port, "a ClusterIP Service has no `nodePort`", "remove it, or add `type: NodePort`");
        }
    }
}

fn cluster_address(validator: &mut Validator, address: &Node) {
    if address.str().eq_ignore_ascii_case("None") {
        validator.enforce("clusterIP", address, OneOf(&["None"]));
    } else if !address.is_empty() {
        addresses::address(validator, "clusterIP", address);
    }
}

fn session_timeout(validator: &mut Validator, affinity: &Node) {
    if affinity.str() == "ClientIP" {
        let seconds = &validator.spec()["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"];
        validator.enforce("timeoutSeconds", seconds, Between(1, 86_400));
    }
}

fn source_range(validator: &mut Validator, range: &Node) {
    let is_sound = addresses::range(validator, range, range.str().trim()).is_some();
    if is_sound && validator.spec()["type"].str() != "LoadBalancer" {
        validator.refuse(range, "source ranges are only for a load balancer", "remove them");
    }
}
