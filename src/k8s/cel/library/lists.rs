//! Lists, and lists as sets.

use std::cmp::Ordering;

use super::operators::{self, order};
use super::{CelResult, CelValue, Halt, ORDERED, Type};
use crate::k8s::cel::cost::{LARGEST_VALUE, too_large};

functions! {
    Member "isSorted" (list: List[Ordered]) -> Bool =
        ordered(list)?.is_sorted_by(|a, b| a.compare(b) != Some(Ordering::Greater));
    Member "sum" (list: List[Int]) -> Int = sum(list, CelValue::Int(0))?;
    Member "sum" (list: List[Uint]) -> Uint = sum(list, CelValue::Uint(0))?;
    Member "sum" (list: List[Double]) -> Double = sum(list, CelValue::Double(0.0))?;
    Member "sum" (list: List[Duration]) -> Duration = sum(list, CelValue::Duration(0))?;
    Member "min" (list: List[Ordered]) -> Ordered = extreme(list, Ordering::Less)?;
    Member "max" (list: List[Ordered]) -> Ordered = extreme(list, Ordering::Greater)?;
    Member "indexOf" (list: List[A], item: A) -> Int = item.position_in(&list.items()?)?.map_or(-1, |at| at as i64);
    Member "lastIndexOf" (list: List[A], item: A) -> Int = last_position(list, item)?;
    Global "sets.contains" (list: List[A], part: List[A]) -> Bool = shared(list, part)? == part.length();
    Global "sets.intersects" (a: List[A], b: List[A]) -> Bool = shared(a, b)? > 0;
    Global "sets.equivalent" (a: List[A], b: List[A]) -> Bool =
        shared(a, b)? == b.length() && shared(b, a)? == a.length();
    Member "slice" (list: List[A], start: Int, end: Int) -> List[A] since 34 = slice(list, *start, *end)?;
    Member "flatten" (list: List) -> List since 34 = CelValue::list(flatten(list, 1)?);
    Member "flatten" (list: List, depth: Int) -> List since 34 = CelValue::list(flatten(list, *depth)?);
    Member "reverse" (list: List[A]) -> List[A] since 34 = CelValue::list(list.items()?.iter().rev());
    Member "distinct" (list: List[A]) -> List[A] since 34 = distinct(list)?;
    Member "sort" (list: List[Ordered]) -> List[A] since 34 =
        sort_by_key(list.items()?.iter().map(|a| (a.clone(), a.clone())).collect())?;
    Global "lists.range" (end: Int) -> List[Int] since 34 = range(*end)?;
    Member "includes" (list: List, item: Any) -> Bool since 37 = item.position_in(&list.items()?)?.is_some();
    Member "includes" (one: Any, item: Any) -> Bool since 37 = one.equals(item)?;
}

fn ordered<'a>(list: &CelValue<'a>) -> Result<Vec<CelValue<'a>>, Halt> {
    let items = list.items()?.into_owned();
    if items.iter().all(|item| ORDERED.contains(&item.type_of())) { Ok(items) } else { Err(Halt::no_overload()) }
}

/// An empty list gives the `zero` of the type that its items were compiled with, or that its CRD gives them.
fn sum<'a>(list: &CelValue<'a>, zero: CelValue<'a>) -> CelResult<'a> {
    let zero =
        if matches!(list, CelValue::Data(data) if data.has_double_items()) { CelValue::Double(0.0) } else { zero };
    let items = list.items()?;
    let Some((first, rest)) = items.split_first() else { return Ok(zero) };
    if !first.type_of().is_number() && first.type_of() != Type::Duration {
        return Err(Halt::error(format!("no such overload: `sum` on a list of {}", first.type_of())));
    }
    let additions: Vec<_> = operators::FUNCTIONS.iter().filter(|function| function.name == "_+_").collect();
    rest.iter().try_fold(first.clone(), |total, item| super::call(&additions, &[total, item.clone()]))
}

fn extreme<'a>(list: &CelValue<'a>, wanted: Ordering) -> CelResult<'a> {
    let best =
        ordered(list)?.into_iter().reduce(|best, next| if next.compare(&best) == Some(wanted) { next } else { best });
    best.ok_or_else(|| Halt::error("an empty list has no `min` or `max`"))
}

fn last_position<'a>(list: &CelValue<'a>, item: &CelValue<'a>) -> Result<i64, Halt> {
    let backwards: Vec<_> = list.items()?.iter().rev().cloned().collect();
    Ok(item.position_in(&backwards)?.map_or(-1, |at| (backwards.len() - 1 - at) as i64))
}

/// How many items of `others` the list has.
fn shared<'a>(list: &CelValue<'a>, others: &CelValue<'a>) -> Result<usize, Halt> {
    let items = list.items()?;
    others.items()?.iter().map(|other| Ok(usize::from(other.position_in(&items)?.is_some()))).sum()
}

fn slice<'a>(list: &CelValue<'a>, start: i64, end: i64) -> CelResult<'a> {
    let items = list.items()?;
    let part =
        usize::try_from(start).ok().zip(usize::try_from(end).ok()).and_then(|(start, end)| items.get(start..end));
    part.map(CelValue::list).ok_or_else(|| Halt::error(format!("cannot slice({start}, {end})")))
}

fn flatten<'a>(list: &CelValue<'a>, depth: i64) -> Result<Vec<CelValue<'a>>, Halt> {
    if depth < 0 {
        return Err(Halt::error("level must be non-negative"));
    }
    let mut flat = Vec::new();
    for item in list.items()?.iter() {
        if depth > 0 && item.type_of() == Type::List {
            flat.extend(flatten(item, depth - 1)?);
        } else {
            flat.push(item.clone());
        }
        if flat.len() as u64 > LARGEST_VALUE {
            return Err(too_large());
        }
    }
    Ok(flat)
}

fn distinct<'a>(list: &CelValue<'a>) -> CelResult<'a> {
    let mut kept = Vec::new();
    for item in list.items()?.iter() {
        if item.position_in(&kept)?.is_none() {
            kept.push(item.clone());
        }
    }
    Ok(CelValue::list(kept))
}

/// The second of each pair, in the order of the first.
pub fn sort_by_key<'a>(mut pairs: Vec<(CelValue<'a>, CelValue<'a>)>) -> CelResult<'a> {
    for (key, _) in &pairs {
        order(key, key)?;
        if key.type_of() != pairs[0].0.type_of() {
            return Err(Halt::error("list elements must have the same type"));
        }
    }
    pairs.sort_by(|(left, _), (right, _)| left.compare(right).unwrap_or(Ordering::Equal));
    Ok(CelValue::list(pairs.into_iter().map(|(_, item)| item)))
}

fn range<'a>(end: i64) -> CelResult<'a> {
    if end > LARGEST_VALUE as i64 { Err(too_large()) } else { Ok(CelValue::list(0..end)) }
}
