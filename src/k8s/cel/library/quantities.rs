//! Kubernetes' quantities.

use super::{CelResult, CelValue, Halt, Type, unreadable};
use crate::k8s::quantity::Quantity;

#[derive(Clone, Copy)]
pub struct Amount {
    pub quantity: Quantity,
    /// Kubernetes goes by how an amount was written, so `1000m` and `1.5Gi` are no integers.
    is_integer: bool,
}

functions! {
    Global "quantity" (text: String) -> Quantity = quantity(text)?;
    Global "isQuantity" (text: String) -> Bool = Quantity::parse(text).is_some();
    Global "sign" (a: Quantity) -> Int = a.quantity.nanos().signum() as i64;
    Member "isGreaterThan" (a: Quantity, b: Quantity) -> Bool = a.quantity > b.quantity;
    Member "isLessThan" (a: Quantity, b: Quantity) -> Bool = a.quantity < b.quantity;
    Member "compareTo" (a: Quantity, b: Quantity) -> Int = a.quantity.cmp(&b.quantity) as i64;
    Member "asApproximateFloat" (a: Quantity) -> Double = a.quantity.nanos() as f64 / 1e9;
    Member "isInteger" (a: Quantity) -> Bool = a.integer().is_some();
    Member "asInteger" (a: Quantity) -> Int = a.integer().ok_or_else(|| Halt::error("cannot convert value to integer"))?;
    Member "add" (a: Quantity, b: Quantity) -> Quantity = a.with(b, a.quantity + b.quantity);
    Member "add" (a: Quantity, b: Int) -> Quantity = Amount { quantity: a.quantity + Quantity::whole(*b), ..**a };
    Member "sub" (a: Quantity, b: Quantity) -> Quantity = a.with(b, a.quantity - b.quantity);
    Member "sub" (a: Quantity, b: Int) -> Quantity = Amount { quantity: a.quantity - Quantity::whole(*b), ..**a };
}

pub fn quantity<'a>(text: &str) -> CelResult<'a> {
    let quantity = Quantity::parse(text).ok_or_else(|| unreadable(text, "quantity"))?;
    Ok(Amount { quantity, is_integer: is_written_whole(text) }.into())
}

/// Whether Kubernetes holds the amount as a 64-bit number times a power of ten that is not negative.
fn is_written_whole(text: &str) -> bool {
    let unsigned = text.trim_start_matches(['+', '-']).trim_start_matches('0');
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (whole, fraction) = (whole.len().max(1), fraction.len());
    let steps =
        suffix.chars().next().and_then(|letter| "KMGTPE".find(letter.to_ascii_uppercase())).map_or(0, |at| at + 1);
    let exponent = match suffix {
        "n" | "u" | "m" => return false,
        _ if suffix.ends_with('i') => return fraction == 0 && whole + 3 * steps <= 14,
        _ if suffix.len() > 1 => suffix[1..].parse().unwrap_or(-1),
        _ => 3 * steps as i64,
    };
    whole + fraction <= 18 && exponent >= fraction as i64
}

impl Amount {
    fn integer(&self) -> Option<i64> {
        if self.is_integer { (self.quantity.nanos() / 1_000_000_000).try_into().ok() } else { None }
    }

    /// The result of adding or subtracting `other`.
    fn with(&self, other: &Self, quantity: Quantity) -> Self {
        Self { quantity, is_integer: [self, other].iter().all(|part| part.is_integer || part.quantity.is_zero()) }
    }
}
