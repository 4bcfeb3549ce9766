//! Kubernetes quantities (`500m`, `16Gi`, `1e3`) with exact arithmetic.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Sub};

use crate::yaml::{Node, Value, text};

const UNIT: i128 = 1_000_000_000;
/// The API server caps binary quantities here, and nothing real comes near it.
const LARGEST: i128 = i64::MAX as i128 * UNIT;
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// From 10⁻⁹ upwards in steps of 1000.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// These are all that a `u128` holds.
const POWERS_OF_10: [u128; 39] = {
    let (mut powers, mut at) = ([1; 39], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

/// Compares by value, and remembers only whether it prints in powers of 1024.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    binary: bool,
}

impl Quantity {
    pub const ZERO: Self = Self { nanos: 0, binary: false };

    pub const fn whole(units: i64) -> Self {
        Self { nanos: units as i128 * UNIT, binary: false }
    }

    /// Reads as the API server does, rounding away from zero to the nearest 10⁻⁹.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = leading_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
        if whole.len() + fraction.len() == 0 {
            return None;
        }
        let (power_of_1024, power_of_10) = match BINARY.iter().position(|name| *name == suffix) {
            Some(at) => (at + 1, 0),
            None => match DECIMAL.iter().position(|name| *name == suffix) {
                Some(at) => (0, 3 * at as i64 - 9),
                None => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
            },
        };
        let digits = whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0');
        let decimal = power_of_10 + 9 - fraction.len() as i64;
        let size = if decimal < 0 {
            scale_down(digits.collect(), power_of_1024, decimal.unsigned_abs())
        } else {
            let factor = POWERS_OF_10.get(decimal as usize).copied().unwrap_or(u128::MAX);
            number_of(digits).saturating_mul(factor).saturating_mul(1 << (10 * power_of_1024))
        };
        let size = size.min(LARGEST.unsigned_abs()).cast_signed();
        Some(Self { nanos: if text.starts_with('-') { -size } else { size }, binary: power_of_1024 > 0 })
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_whole(self) -> bool {
        self.nanos % UNIT == 0
    }

    /// Whole units, rounded up, as the scheduler counts everything but CPU.
    pub fn units(self) -> i64 {
        self.rounded_up(UNIT)
    }

    /// Thousandths, rounded up, as the scheduler counts CPU.
    pub fn millis(self) -> i64 {
        self.rounded_up(UNIT / 1000)
    }

    /// The exact value, in units of 10⁻⁹.
    pub fn nanos(self) -> i128 {
        self.nanos
    }

    fn rounded_up(self, step: i128) -> i64 {
        let size = i64::try_from(self.nanos.unsigned_abs().div_ceil(step.unsigned_abs())).unwrap_or(i64::MAX);
        if self.nanos < 0 { -size } else { size }
    }
}

/// Gives the digits at the start of the text, and what follows them.
fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn number_of(digits: impl Iterator<Item = u8>) -> u128 {
    digits.fold(0, |sum: u128, digit| sum.saturating_mul(10).saturating_add(digit.into()))
}

/// `digits × 1024^binary ÷ 10^decimal`, rounded up. Long multiplication keeps any input exact.
fn scale_down(mut digits: Vec<u8>, binary: usize, decimal: u64) -> u128 {
    if binary > 0 {
        let mut carry = 0_u128;
        for digit in digits.iter_mut().rev() {
            carry += u128::from(*digit) << (10 * binary);
            *digit = (carry % 10) as u8;
            carry /= 10;
        }
        digits.splice(0..0, carry.to_string().bytes().map(|digit| digit - b'0'));
    }
    let dropped = usize::try_from(decimal).unwrap_or(usize::MAX).min(digits.len());
    let (kept, rest) = digits.split_at(digits.len() - dropped);
    number_of(kept.iter().copied()).saturating_add(rest.iter().any(|&digit| digit > 0).into())
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (units, is_whole) = (self.nanos / UNIT, self.is_whole());
        let (mut value, base, suffixes) = match self.nanos {
            0 => return f.write_str("0"),
            _ if is_whole && self.binary && units % 1024 == 0 => (units / 1024, 1024, &BINARY[..]),
            _ if is_whole => (units, 1000, &DECIMAL[3..]),
            nanos => (nanos, 1000, &DECIMAL[..]),
        };
        let mut step = 0;
        while value % base == 0 && step + 1 < suffixes.len() {
            value /= base;
            step += 1;
        }
        // Nearly every value fits 64 bits, which print much sooner.
        match i64::try_from(value) {
            Ok(small) => write!(f, "{small}")?,
            Err(_) => write!(f, "{value}")?,
        }
        f.write_str(suffixes[step])
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let binary = if self.is_zero() { other.binary } else { self.binary };
        Self { nanos: self.nanos.saturating_add(other.nanos), binary }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { nanos: self.nanos.saturating_sub(other.nanos), ..self }
    }
}

impl Mul<u32> for Quantity {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        Self { nanos: self.nanos.saturating_mul(times.into()), ..self }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Node {
    pub fn as_quantity(&self) -> Option<Quantity> {
        match self.value() {
            Value::Int(units) => Some(Quantity::whole(*units)),
            Value::Float(number) => Quantity::parse(&number.to_string()),
            Value::Str(text) => Quantity::parse(text),
            _ => None,
        }
    }
}

impl From<Quantity> for Node {
    fn from(amount: Quantity) -> Self {
        text!("{amount}").into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{LARGEST, Quantity};

    fn canonical(text: &str) -> Option<String> {
        Quantity::parse(text).map(|quantity| quantity.to_string())
    }

    #[test]
    fn spellings_of_one_value_agree() {
        for (written, printed) in [
            ("0.5", "500m"),
            ("1.5Gi", "1536Mi"),
            ("1e3", "1k"),
            ("1E", "1E"),
            ("+.1", "100m"),
            ("0.1Ki", "102400m"),
            ("1e-12", "1n"),
            ("-2000m", "-2"),
            ("0Gi", "0"),
            ("9999999Ei", "9223372036854775807"),
            ("1e2000000000", "9223372036854775807"),
        ] {
            assert_eq!(canonical(written).as_deref(), Some(printed), "{written}");
        }
    }

    #[test]
    fn other_units_are_refused() {
        for written in ["", "Gi", "16GB", "16gi", "512K", "16 Gi", "1.2.3", "1e", "1e1.5", "--1"] {
            assert_eq!(canonical(written), None, "{written}");
        }
    }

    #[test]
    fn sums_are_exact() {
        let tenth = Quantity::parse("0.1").unwrap();
        assert_eq!(tenth * 3 + tenth * 7, Quantity::whole(1));
        assert_eq!(Quantity::parse("1001u").unwrap().millis(), 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn whatever_parses_prints_as_itself_even_after_arithmetic(
            text in r"[-+]?[0-9]{0,25}\.?[0-9]{0,12}([KMGTPE]i|[numkMGTPE]|e-?[0-9]{1,11}|\PC{0,2})",
            times: u32,
        ) {
            if let Some(amount) = Quantity::parse(&text) {
                let values = [amount, amount * times, amount + amount, Quantity::ZERO - amount];
                for value in values.into_iter().filter(|value| value.nanos.unsigned_abs() <= LARGEST.unsigned_abs()) {
                    prop_assert_eq!(Quantity::parse(&value.to_string()), Some(value));
                }
            }
        }

        #[test]
        fn suffixes_agree_with_integer_arithmetic(count: u32) {
            for (suffix, nanos) in [("m", 1_000_000), ("e3", 1_000_000_000_000), ("Mi", 1_000_000_000 << 20)] {
                prop_assert_eq!(Quantity::parse(&format!("{count}{suffix}")).unwrap().nanos(), i128::from(count) * nanos);
            }
        }
    }
}
