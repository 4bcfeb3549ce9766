//! Container ports, and the ports of the node that they take.

use crate::base::diagnostic::rules;
use crate::k8s::names::Syntax::PortName;
use crate::rules::constraint::Constraint::{Between, Fields, IfSet, Unique, With};
use crate::rules::constraint::{PORT, PROTOCOL, RuleTable, WHOLE};
use crate::rules::validator::Validator;
use crate::yaml::{Node, edit};

rules! {
    /// A container port has a number or a name that the API server refuses.
    ///
    /// A port name has at most 15 lower-case characters. A Pod can take each port of its node only once, and with
    /// `hostNetwork` that counts every container port, the operator's too.
    INVALID_PORT = "invalid-port", Invalid, Error;
}

pub const OF_CONTAINER: RuleTable = (
    &INVALID_PORT,
    &[
        (
            "ports",
            Fields(&[
                ("name", IfSet(PortName)),
                ("containerPort", PORT),
                ("hostPort", Between(0, 65535)),
                ("protocol", PROTOCOL),
            ]),
        ),
        ("ports", Unique("name")),
    ],
);

pub const OF_POD: RuleTable = (&INVALID_PORT, &[(WHOLE, With(host_ports))]);

/// The port of the node that `port` takes, if it takes one.
fn host_port(port: &Node, shares_network: bool) -> Option<&Node> {
    let own = port.get("hostPort").filter(|number| number.as_int() != Some(0));
    own.or_else(|| shares_network.then(|| &port["containerPort"]))
}

pub fn protocol(port: &Node) -> &str {
    port["protocol"].non_empty().map_or("TCP", Node::str)
}

fn host_ports(validator: &mut Validator, spec: &Node) {
    let (containers, shares_network) = (spec["containers"].items(), spec["hostNetwork"].is_true());
    // Init containers run one at a time, and the server counts a sidecar as one of them.
    for together in spec["initContainers"].items().chunks(1).chain([containers]) {
        let taken = together.iter().flat_map(|container| container["ports"].items()).filter_map(|port| {
            let number = host_port(port, shares_network)?;
            Some(((number.as_int()?, protocol(port), port["hostIP"].str()), number))
        });
        validator.repeats(taken, |(number, ..)| format!("the Pod takes port {number} of its node twice"));
    }
    if shares_network {
        for port in containers.iter().flat_map(|container| container["ports"].items()) {
            if let Some(number) = host_port(port, shares_network).filter(|&number| *number != port["containerPort"]) {
                let fix = edit::remove(number).guess("remove `hostPort`");
                validator
                    .refusal(number, "`hostPort` differs from `containerPort` under `hostNetwork`", "remove `hostPort`")
                    .fix(fix);
            }
        }
    }
}
