//! IP addresses and ranges.

use std::fmt;
use std::net::IpAddr;

use super::{CelValue, Halt, Type, unreadable};
use crate::k8s::names::network;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cidr {
    address: IpAddr,
    bits: u8,
}

functions! {
    Global "ip" (text: String) -> Ip since 30 = address(text)?;
    Global "isIP" (text: String) -> Bool since 30 = address(text).is_ok();
    Global "ip.isCanonical" (text: String) -> Bool since 30 = address(text)?.to_string() == text.as_str();
    Member "family" (a: Ip) -> Int since 30 = if a.is_ipv4() { 4_i64 } else { 6 };
    Member "isUnspecified" (a: Ip) -> Bool since 30 = a.is_unspecified();
    Member "isLoopback" (a: Ip) -> Bool since 30 = a.is_loopback();
    Member "isLinkLocalMulticast" (a: Ip) -> Bool since 30 = is_link_local_multicast(a);
    Member "isLinkLocalUnicast" (a: Ip) -> Bool since 30 = is_link_local_unicast(a);
    Member "isGlobalUnicast" (a: Ip) -> Bool since 30 = is_global_unicast(a);
    Global "cidr" (text: String) -> Cidr since 30 = range(text)?;
    Global "isCIDR" (text: String) -> Bool since 30 = range(text).is_ok();
    Member "containsIP" (a: Cidr, other: Ip) -> Bool since 30 = a.has(*other);
    Member "containsIP" (a: Cidr, text: String) -> Bool since 30 = a.has(address(text)?);
    Member "containsCIDR" (a: Cidr, other: Cidr) -> Bool since 30 = a.covers(*other);
    Member "containsCIDR" (a: Cidr, text: String) -> Bool since 30 = a.covers(range(text)?);
    Member "ip" (a: Cidr) -> Ip since 30 = a.address;
    Member "prefixLength" (a: Cidr) -> Int since 30 = i64::from(a.bits);
    Member "masked" (a: Cidr) -> Cidr since 30 = a.masked();
}

fn address(text: &str) -> Result<IpAddr, Halt> {
    text.parse().ok().filter(|own: &IpAddr| own.to_canonical() == *own).ok_or_else(|| unreadable(text, "IP address"))
}

fn range(text: &str) -> Result<Cidr, Halt> {
    let parse = || {
        let (start, written) = text.split_once('/')?;
        let (address, bits) = (address(start).ok()?, written.parse::<u8>().ok()?);
        (bits.to_string() == written && bits <= if address.is_ipv4() { 32 } else { 128 })
            .then_some(Cidr { address, bits })
    };
    parse().ok_or_else(|| unreadable(text, "address range"))
}

fn is_link_local_multicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(own) => matches!(own.octets(), [224, 0, 0, _]),
        IpAddr::V6(own) => own.segments()[0] & 0xff0f == 0xff02,
    }
}

fn is_link_local_unicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(own) => own.is_link_local(),
        IpAddr::V6(own) => own.is_unicast_link_local(),
    }
}

fn is_global_unicast(address: &IpAddr) -> bool {
    let is_broadcast = matches!(address, IpAddr::V4(own) if own.is_broadcast());
    !(is_broadcast
        || address.is_unspecified()
        || address.is_loopback()
        || address.is_multicast()
        || is_link_local_unicast(address))
}

impl Cidr {
    fn masked(self) -> Self {
        Self { address: network(self.address, self.bits.into()), ..self }
    }

    fn has(self, address: IpAddr) -> bool {
        Self { address, ..self }.masked() == self.masked()
    }

    fn covers(self, other: Self) -> bool {
        self.bits <= other.bits && self.has(other.address)
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.bits)
    }
}
