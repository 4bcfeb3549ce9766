//! IP addresses and ranges, which Kubernetes reads more strictly from 1.36.

use std::net::IpAddr;

use crate::base::words::excerpt;
use crate::k8s::names::{Syntax, network, parse_cidr, parse_ip};
use crate::rules::validator::Validator;
use crate::yaml::{Node, edit};

const STRICT: u32 = 36;

pub fn address(validator: &mut Validator, key: &str, written: &Node) {
    match parse_ip(written.str()) {
        None => validator.syntax(key, written, Syntax::IpAddress),
        Some(address) if validator.is_since(STRICT) && is_ambiguous(written.str()) => {
            refuse_ambiguous(validator, written, address.to_canonical().to_string());
        }
        Some(_) => {}
    }
}

/// Checks a range such as `10.0.0.0/8`, and gives its first address and the length of its prefix.
pub fn range(validator: &mut Validator, written: &Node, text: &str) -> Option<(IpAddr, u32)> {
    let Some((address, bits)) = parse_cidr(text) else {
        validator.refuse(written, format!("`{}` is not an address range", excerpt(text)), "use the form `10.0.0.0/8`");
        return None;
    };
    let first = network(address, bits);
    if validator.is_since(STRICT) && (first != address || text.split('/').next().is_some_and(is_ambiguous)) {
        refuse_ambiguous(validator, written, format!("{first}/{bits}"));
    }
    Some((first, bits))
}

/// Programs disagree on numbers with leading zeros, and on IPv4 addresses in the form of IPv6.
fn is_ambiguous(text: &str) -> bool {
    !text.parse::<IpAddr>().is_ok_and(|address| address == address.to_canonical())
}

fn refuse_ambiguous(validator: &mut Validator, written: &Node, meant: String) {
    let message = format!("Kubernetes 1.{STRICT} and later find `{}` ambiguous", excerpt(written.str()));
    let help = format!("write `{meant}`");
    validator.refusal(written, message, &help).fix(edit::replace(written, meant).guess(help));
}
