//! Ingresses.

use super::names;
use crate::k8s::names::Syntax::{DnsSubdomain, PathSegment, PortName};
use crate::k8s::names::parse_ip;
use crate::rules::constraint::Constraint::{self, ExactlyOne, Fields, IfSet, Is, Needs, OneOf, Required, With};
use crate::rules::constraint::{PORT, Table, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

const BACKEND: Constraint = Fields(&[
    (WHOLE, ExactlyOne(&["service", "resource"])),
    ("service", With(service)),
    ("resource", Fields(&[("apiGroup", Is(DnsSubdomain)), ("kind", Needs(PathSegment)), ("name", Needs(PathSegment))])),
]);

const PATH: Table =
    &[("pathType", OneOf(&["Exact", "Prefix", "ImplementationSpecific"])), (WHOLE, With(path)), ("backend", BACKEND)];

pub const SPEC: Table = &[
    ("ingressClassName", Is(DnsSubdomain)),
    ("ingressClassName", With(one_class)),
    (WHOLE, With(routes_something)),
    ("defaultBackend", BACKEND),
    ("rules", Fields(&[("host", With(rule_host)), ("http", Fields(&[("paths", Required), ("paths", Fields(PATH))]))])),
    ("tls", Fields(&[("hosts", With(host)), ("secretName", IfSet(DnsSubdomain))])),
];

fn one_class(validator: &mut Validator, class: &Node) {
    if let Some(other) = validator.object.annotations().get(CLASS_ANNOTATION).filter(|&other| other != class) {
        let message = format!("`ingressClassName` differs from the annotation `{CLASS_ANNOTATION}`");
        validator.refuse_beside(class, message, "remove the annotation", (other, "the annotation"));
    }
}

fn routes_something(validator: &mut Validator, spec: &Node) {
    if spec["rules"].is_empty() && !spec["defaultBackend"].exists() {
        validator.refuse(spec, "there are neither `rules` nor a `defaultBackend`", "add one of them");
    }
}

fn path(validator: &mut Validator, route: &Node) {
    let (written, text) = (&route["path"], route["path"].str());
    let is_matched_as_written = route["pathType"].str() != "ImplementationSpecific";
    if !text.starts_with('/') && (is_matched_as_written || !text.is_empty()) {
        validator.refuse(written.or(route), "the path does not start with `/`", "use a path such as `/` or `/api`");
    } else if is_matched_as_written
        && (text.contains("//")
            || text.to_lowercase().contains("%2f")
            || text.split('/').any(|part| matches!(part, "." | "..")))
    {
        validator.refuse(written, "the path has `//`, `%2F`, `.` or `..` in it", "write it in its plain form");
    }
}

fn service(validator: &mut Validator, service: &Node) {
    validator.syntax("name", &service["name"], names::of_service(validator.version()));
    let port = &service["port"];
    match (port["name"].non_empty(), port.get("number").filter(|number| number.as_int() != Some(0))) {
        (Some(name), None) => validator.syntax("name", name, PortName),
        (None, Some(number)) => validator.enforce("number", number, PORT),
        _ => validator.refuse(port.or(service), "`port` needs exactly one of `name` and `number`", "set one of them"),
    }
}

fn host(validator: &mut Validator, host: &Node) {
    validator.text("host", host.str().strip_prefix("*.").unwrap_or(host.str()), host, DnsSubdomain);
}

fn rule_host(validator: &mut Validator, name: &Node) {
    if parse_ip(name.str()).is_some() {
        validator.refuse(name, "the host is an IP address", "use a DNS name");
    } else if !name.is_empty() {
        host(validator, name);
    }
}
