//! NetworkPolicies.

use crate::base::words::excerpt;
use crate::k8s::names::network;
use crate::rules::constraint::Constraint::{self, AtMostItems, Fields, OneOf, With};
use crate::rules::constraint::{PORT, Table, WHOLE};
use crate::rules::pod::metadata::LABEL_SELECTOR;
use crate::rules::pod::{addresses, probes};
use crate::rules::validator::Validator;
use crate::yaml::Node;

const PORTS: Constraint = Fields(&[
    ("protocol", OneOf(&["TCP", "UDP", "SCTP"])),
    ("port", With(probes::port)),
    ("endPort", PORT),
    (WHOLE, With(port_range)),
]);

const PEERS: Constraint = Fields(&[
    ("podSelector", Fields(LABEL_SELECTOR)),
    ("namespaceSelector", Fields(LABEL_SELECTOR)),
    ("ipBlock", With(block)),
    (WHOLE, With(one_sort_of_peer)),
]);

pub const SPEC: Table = &[
    ("podSelector", Fields(LABEL_SELECTOR)),
    ("policyTypes", AtMostItems(2)),
    ("policyTypes", OneOf(&["Ingress", "Egress"])),
    ("ingress", Fields(&[("ports", PORTS), ("from", PEERS)])),
    ("egress", Fields(&[("ports", PORTS), ("to", PEERS)])),
];

fn port_range(validator: &mut Validator, ports: &Node) {
    let Some(end) = ports.get("endPort") else { return };
    if ports["port"].as_int().is_none_or(|first| Some(first) > end.as_int()) {
        validator.refuse(
            end,
            "`endPort` does not follow a lower `port`",
            "set `port` to the first number of the range",
        );
    }
}

fn one_sort_of_peer(validator: &mut Validator, peer: &Node) {
    if peer.is_empty() {
        validator.refuse(peer, "this peer is empty", "add `podSelector`, `namespaceSelector` or `ipBlock`");
    } else if let Some(block) = peer.get("ipBlock")
        && peer.entries().len() > 1
    {
        validator.refuse(
            block,
            "`ipBlock` cannot go with a selector",
            "make it an item of its own, with `- ` before it",
        );
    }
}

fn block(validator: &mut Validator, block: &Node) {
    let Some((first, bits)) = addresses::range(validator, &block["cidr"], block["cidr"].str()) else { return };
    for exception in block["except"].items() {
        if let Some((address, own_bits)) = addresses::range(validator, exception, exception.str())
            && (own_bits <= bits || network(address, bits) != first)
        {
            let message = format!("`{}` is not a smaller part of `cidr`", excerpt(exception.str()));
            validator.refuse(exception, message, "remove it, or widen `cidr`");
        }
    }
}
