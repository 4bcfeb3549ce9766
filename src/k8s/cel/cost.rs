//! What an evaluation may spend.

use super::{CelValue, Halt};

/// The API server's limits, for one expression and for all that it runs on one object for one binding or CRD.
const EXPRESSION_LIMIT: u64 = 1_000_000;
const BUDGET: u64 = 10_000_000;
/// muster's own limits. The server charges little for some work that is not small here, such as joining lists.
const MOST_WORK: u64 = 50_000_000;
pub const LARGEST_VALUE: u64 = 1_000_000;
const DEEPEST_VALUE: u32 = 100;

/// How the server's charge for a call grows with its arguments.
#[derive(Clone, Copy)]
pub enum Price {
    Flat,
    /// It passes once over the string or the list that it is called on.
    Pass,
    Concatenation,
    Membership,
    /// It compares each item of one list with each of another.
    Pairs,
    Match,
}

/// Counts the cost of an evaluation. It never charges more than the server does, so what is over the limit here is over
/// it there.
#[derive(Default)]
pub struct Meter {
    spent: u64,
    /// What had been spent when the running expression began.
    pub start: u64,
    work: u64,
}

impl Price {
    pub fn of(function: &str) -> Self {
        match function {
            "_+_" => Self::Concatenation,
            "@in" => Self::Membership,
            "sets.contains" | "sets.intersects" | "sets.equivalent" | "distinct" => Self::Pairs,
            "matches" | "find" | "findAll" => Self::Match,
            "isSorted" | "sum" | "max" | "min" | "indexOf" | "lastIndexOf" | "lowerAscii" | "upperAscii"
            | "replace" | "split" | "substring" | "trim" | "url" | "quantity" | "isQuantity" => Self::Pass,
            _ => Self::Flat,
        }
    }

    fn charge(self, arguments: &[CelValue]) -> u64 {
        let length = |value: &CelValue| value.length() as u64;
        match (self, arguments) {
            (Self::Pass, [text @ CelValue::String(_), ..]) => length(text) / 10,
            (Self::Pass, [list, ..]) => length(list),
            (Self::Concatenation, [left @ (CelValue::String(_) | CelValue::Bytes(_)), right]) => {
                (length(left) + length(right)).div_ceil(10)
            }
            (Self::Pairs, [list]) => length(list).pow(2),
            (Self::Pairs, [left, right]) => 1 + length(left) * length(right),
            (Self::Match, [text, CelValue::Pattern(_), ..]) => (1 + length(text)).div_ceil(10),
            // A list of constants is searched for free.
            (Self::Membership, _) => 0,
            _ => 1,
        }
    }
}

impl Meter {
    pub fn spent(&self) -> u64 {
        self.spent
    }

    pub fn charge(&mut self, cost: u64) -> Result<(), Halt> {
        self.spent += cost;
        if self.spent - self.start > EXPRESSION_LIMIT || self.spent > BUDGET { Err(Halt::OverCost) } else { Ok(()) }
    }

    pub fn charge_call(&mut self, price: Price, arguments: &[CelValue]) -> Result<(), Halt> {
        self.charge(price.charge(arguments))?;
        let sizes = arguments.iter().map(|argument| argument.bulk().size);
        self.work(if matches!(price, Price::Pairs) { sizes.fold(1, u64::saturating_mul) } else { sizes.sum() })
    }

    pub fn work(&mut self, amount: u64) -> Result<(), Halt> {
        self.work = self.work.saturating_add(amount);
        if self.work > MOST_WORK { Err(too_large()) } else { Ok(()) }
    }

    /// Lets a new value pass, unless it is too large to go on with.
    pub fn admit<'a>(&mut self, value: CelValue<'a>) -> Result<CelValue<'a>, Halt> {
        let bulk = value.bulk();
        self.work(bulk.size)?;
        if bulk.size > LARGEST_VALUE || bulk.depth > DEEPEST_VALUE { Err(too_large()) } else { Ok(value) }
    }
}

/// Refuses to make a text of so many bytes, if no value may be that large.
pub fn allow_bytes(count: usize) -> Result<(), Halt> {
    if count as u64 / 16 > LARGEST_VALUE { Err(too_large()) } else { Ok(()) }
}

pub fn too_large() -> Halt {
    Halt::Unknown("takes more work than muster spends on an expression".into())
}
