//! Arithmetic, comparisons, `in` and `size`.

use std::cmp::Ordering;

use super::{CelResult, CelValue, Halt, Type};

functions! {
    Global "!_" (a: Bool) -> Bool = !a;
    Global "-_" (a: Int) -> Int = fits(a.checked_neg())?;
    Global "-_" (a: Double) -> Double = -a;
    Global "_==_" (a: A, b: A) -> Bool = a.equals(b)?;
    Global "_!=_" (a: A, b: A) -> Bool = !a.equals(b)?;
    Global "_<_" (a: Any, b: Any) -> Bool = order(a, b)?.is_lt();
    Global "_<=_" (a: Any, b: Any) -> Bool = order(a, b)?.is_le();
    Global "_>_" (a: Any, b: Any) -> Bool = order(a, b)?.is_gt();
    Global "_>=_" (a: Any, b: Any) -> Bool = order(a, b)?.is_ge();
    Global "@in" (a: A, list: List[A]) -> Bool = a.position_in(&list.items()?)?.is_some();
    Global "@in" (a: A, map: Map[A, B]) -> Bool = map.get(a).is_some();

    Global "_+_" (a: Int, b: Int) -> Int = fits(a.checked_add(*b))?;
    Global "_+_" (a: Uint, b: Uint) -> Uint = fits(a.checked_add(*b))?;
    Global "_+_" (a: Double, b: Double) -> Double = a + b;
    Global "_+_" (a: String, b: String) -> String = [a.as_str(), b].concat();
    Global "_+_" (a: Bytes, b: Bytes) -> Bytes = [&**a, b].concat();
    Global "_+_" (a: List[A], b: List[A]) -> List[A] = concatenate(a, b)?;
    Global "_+_" (a: Duration, b: Duration) -> Duration = CelValue::Duration(fits(a.checked_add(*b))?);
    Global "_+_" (a: Timestamp, b: Duration) -> Timestamp = a.shifted(*b)?;
    Global "_+_" (a: Duration, b: Timestamp) -> Timestamp = b.shifted(*a)?;
    Global "_-_" (a: Int, b: Int) -> Int = fits(a.checked_sub(*b))?;
    Global "_-_" (a: Uint, b: Uint) -> Uint = fits(a.checked_sub(*b))?;
    Global "_-_" (a: Double, b: Double) -> Double = a - b;
    Global "_-_" (a: Duration, b: Duration) -> Duration = CelValue::Duration(fits(a.checked_sub(*b))?);
    Global "_-_" (a: Timestamp, b: Duration) -> Timestamp = a.shifted(fits(b.checked_neg())?)?;
    Global "_-_" (a: Timestamp, b: Timestamp) -> Duration = CelValue::Duration(a.nanos_since(*b)?);
    Global "_*_" (a: Int, b: Int) -> Int = fits(a.checked_mul(*b))?;
    Global "_*_" (a: Uint, b: Uint) -> Uint = fits(a.checked_mul(*b))?;
    Global "_*_" (a: Double, b: Double) -> Double = a * b;
    Global "_/_" (a: Int, b: Int) -> Int = divides(a.checked_div(*b))?;
    Global "_/_" (a: Uint, b: Uint) -> Uint = divides(a.checked_div(*b))?;
    Global "_/_" (a: Double, b: Double) -> Double = a / b;
    Global "_%_" (a: Int, b: Int) -> Int = divides(a.checked_rem(*b))?;
    Global "_%_" (a: Uint, b: Uint) -> Uint = divides(a.checked_rem(*b))?;

    Global "size" (text: String) -> Int = text.chars().count();
    Global "size" (bytes: Bytes) -> Int = bytes.len();
    Global "size" (list: List) -> Int = list.length();
    Global "size" (map: Map) -> Int = map.length();
    Member "size" (text: String) -> Int = text.chars().count();
    Member "size" (bytes: Bytes) -> Int = bytes.len();
    Member "size" (list: List) -> Int = list.length();
    Member "size" (map: Map) -> Int = map.length();
}

pub fn fits<T>(result: Option<T>) -> Result<T, Halt> {
    result.ok_or_else(|| Halt::error("a number overflows"))
}

fn divides<T>(result: Option<T>) -> Result<T, Halt> {
    result.ok_or_else(|| Halt::error("division by zero, or an overflow"))
}

pub fn order<'a>(left: &CelValue<'a>, right: &CelValue<'a>) -> Result<Ordering, Halt> {
    let (one, other) = (left.type_of(), right.type_of());
    left.compare(right).ok_or_else(|| Halt::error(format!("no such overload: cannot order {one} and {other}")))
}

/// A list that its CRD declares a set or a map takes in only what it lacks.
fn concatenate<'a>(left: &CelValue<'a>, right: &CelValue<'a>) -> CelResult<'a> {
    let mut items = left.items()?.into_owned();
    let is_set = matches!(left, CelValue::Data(data) if data.is_unordered());
    for item in right.items()?.iter() {
        if !is_set || item.position_in(&items)?.is_none() {
            items.push(item.clone());
        }
    }
    Ok(CelValue::list(items))
}
