//! What a job takes of a queue's quota.

use crate::k8s::quantity::Quantity;

/// A part of a queue's quota, such as a Kueue flavor, and a resource.
pub type QuotaKey<'a> = (&'a str, &'a str);
pub type Usage<'a> = Vec<(QuotaKey<'a>, Quantity)>;

pub fn amount_of(usage: &[(QuotaKey, Quantity)], key: QuotaKey) -> Quantity {
    usage.iter().filter(|(own, _)| *own == key).fold(Quantity::ZERO, |sum, (_, amount)| sum + *amount)
}
