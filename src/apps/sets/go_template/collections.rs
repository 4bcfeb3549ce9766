//! The functions for lists and maps. Values here are copies, so nothing changes a parameter in place.

use super::arguments::{integer, text, to_integer, wrong_type};
use super::print::printed;
use super::{TemplateFault, fails, is_true, too_large};
use crate::base::limits::{FILE_BYTES, TEMPLATE_VALUES};
use crate::yaml::{Node, Value};

/// `None` if no function here has that name and takes those arguments.
pub fn call(name: &str, arguments: &[Node]) -> Result<Option<Node>, TemplateFault> {
    let list = |items: &mut dyn Iterator<Item = &Node>| Node::from_items(items);
    Ok(Some(match (name, arguments) {
        ("len", [value]) => match value.value() {
            Value::Str(_) | Value::List(_) | Value::Map(_) => {
                ((value.str().len() + value.items().len() + value.entries().len()) as i64).into()
            }
            _ => return wrong_type(value, "a string, a list or a map"),
        },
        ("index", [start, steps @ ..]) => steps.iter().try_fold(start, index)?.clone(),
        ("list" | "tuple", _) => Node::from_items(arguments),
        ("first", [all]) => items(all)?.first().into(),
        ("last", [all]) => items(all)?.last().into(),
        ("rest", [all]) => list(&mut items(all)?.iter().skip(1)),
        ("initial", [all]) => list(&mut items(all)?.iter().rev().skip(1).rev()),
        ("reverse", [all]) => list(&mut items(all)?.iter().rev()),
        ("compact", [all]) => list(&mut items(all)?.iter().filter(|item| is_true(item))),
        ("uniq", [all]) => {
            let mut seen = std::collections::HashSet::new();
            list(&mut items(all)?.iter().filter(|item| seen.insert(super::print::json(item))))
        }
        ("append" | "push", [all, item]) => list(&mut items(all)?.iter().chain([item])),
        ("prepend", [all, item]) => list(&mut [item].into_iter().chain(items(all)?)),
        ("concat", _) => list(&mut arguments.iter().map(items).collect::<Result<Vec<_>, _>>()?.into_iter().flatten()),
        ("without", [all, unwanted @ ..]) => list(&mut items(all)?.iter().filter(|item| !unwanted.contains(item))),
        ("has", [item, all]) => all.items().contains(item).into(),
        ("slice", [all, bounds @ ..]) => {
            let bound =
                |at: usize, or: usize| bounds.get(at).map_or(Some(or), |it| usize::try_from(to_integer(it)).ok());
            let (all, range) = (items(all)?, bound(0, 0).zip(bound(1, all.items().len())));
            match range.and_then(|(start, end)| all.get(start..end)) {
                Some(part) => Node::from_items(part),
                None => return fails("`slice` reaches outside its list"),
            }
        }
        ("until", [count]) => match integer(count)? {
            count if count.unsigned_abs() > TEMPLATE_VALUES as u64 => return Err(too_large()),
            count => Node::from_items((0..count.abs()).map(|at| at * count.signum())),
        },
        ("toStrings", [all]) => Node::from_items(strings(all)),
        ("sortAlpha", [all]) => {
            let mut all = strings(all);
            all.sort();
            Node::from_items(all)
        }
        ("join", [glue, all]) if (text(glue)?.len() * all.items().len()) as u64 > FILE_BYTES => return Err(too_large()),
        ("join", [glue, all]) => strings(all).join(text(glue)?).into(),

        ("dict", _) => {
            let mut map = Node::empty_map();
            for pair in arguments.chunks(2) {
                map[printed(&pair[0]).as_str()] = pair.get(1).cloned().unwrap_or_else(|| "".into());
            }
            map
        }
        ("get", [map, key]) => entries(map)?.get(text(key)?).cloned().unwrap_or_else(|| "".into()),
        ("hasKey", [map, key]) => entries(map)?.get(text(key)?).is_some().into(),
        ("keys", [map]) => Node::from_items(super::print::sorted(entries(map)?).into_iter().map(|(key, _)| key)),
        ("pluck", [key, maps @ ..]) => list(&mut maps.iter().filter_map(|map| map.get(key.str()))),
        ("pick" | "omit", [map, keys @ ..]) => {
            let mut map = entries(map)?.clone();
            map.entry_list().retain(|(key, _)| keys.iter().any(|named| named.str() == key) == (name == "pick"));
            map
        }
        ("dig", [keys @ .., fallback, map]) if !keys.is_empty() => {
            let mut value = map;
            for key in keys {
                match entries(value)?.get(text(key)?) {
                    Some(inner) => value = inner,
                    None => return Ok(Some(fallback.clone())),
                }
            }
            value.clone()
        }
        // Go changes the first map in place, so muster supports only one that the template has just made.
        ("merge" | "mergeOverwrite", [first, others @ ..]) if first.value_span().is_none() && first.is_map() => {
            let mut merged = first.clone();
            for other in others {
                merge(&mut merged, entries(other)?, name == "mergeOverwrite");
            }
            merged
        }
        ("deepCopy", [value]) => Node::new(value.value().clone()),
        _ => return Ok(None),
    }))
}

fn merge(into: &mut Node, other: &Node, overwrites: bool) {
    for (key, value) in other.entries() {
        match into.get_mut(key) {
            Some(old) if old.is_map() && value.is_map() => merge(old, value, overwrites),
            Some(old) if !overwrites && is_true(old) => {}
            _ => into[key.as_str()] = value.clone(),
        }
    }
}

fn index<'a>(holder: &'a Node, step: &Node) -> Result<&'a Node, TemplateFault> {
    match holder.value() {
        Value::Map(_) => Ok(&holder[text(step)?]),
        Value::List(items) => {
            let item = usize::try_from(integer(step)?).ok().and_then(|at| items.get(at));
            item.map_or_else(|| fails("`index` reaches outside its list"), Ok)
        }
        _ => wrong_type(holder, "a list or a map"),
    }
}

fn items(list: &Node) -> Result<&[Node], TemplateFault> {
    if list.is_list() { Ok(list.items()) } else { wrong_type(list, "a list") }
}

/// Go takes a missing value for an empty map.
fn entries(map: &Node) -> Result<&Node, TemplateFault> {
    if map.is_map() || !map.exists() { Ok(map) } else { wrong_type(map, "a map") }
}

fn strings(value: &Node) -> Vec<String> {
    let all = if value.is_list() { value.items() } else { std::slice::from_ref(value) };
    all.iter().filter(|item| item.exists()).map(printed).collect()
}
