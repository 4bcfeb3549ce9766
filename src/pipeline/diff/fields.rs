//! The fields in which two versions of an object differ.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::base::source::Location;
use crate::base::words;
use crate::job::Update;
use crate::k8s::digest::holds_quantities;
use crate::pipeline::secrets::{Confidential, is_flag_for_token, is_token};
use crate::yaml::{self, Node, Path, Step, Value};

/// Stands for a value of a Secret.
const HIDDEN: &str = "(hidden)";

static ABSENT: Node = Node::NULL;

#[derive(Serialize)]
pub struct FieldChange {
    /// Items of a list that all have names are given by name, as in `env[LR].value`.
    pub path: String,
    /// Null if the field was not there.
    pub before: Node,
    pub after: Node,
    /// Whether the cluster refuses this edit of an object that exists.
    pub refused: bool,
    /// What becomes of the change, if the object keeps its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Update>,
    #[serde(skip)]
    pub steps: Path,
    /// Whether the field is in an object that a job makes, whose kind and name then start `path`.
    #[serde(skip)]
    pub is_of_part: bool,
    /// Whether the cluster would refuse the change, so that the sync deletes the job and makes it again.
    #[serde(skip)]
    pub is_forced: bool,
}

impl FieldChange {
    pub fn new(path: impl Into<String>, before: impl Into<Node>, after: impl Into<Node>) -> Self {
        let (before, after) = (before.into(), after.into());
        Self {
            path: path.into(),
            before,
            after,
            refused: false,
            effect: None,
            steps: Path::default(),
            is_of_part: false,
            is_forced: false,
        }
    }

    pub fn with_effect(self, effect: Update) -> Self {
        Self { effect: Some(effect), refused: effect == Update::Refused, ..self }
    }

    /// Hides private values now, since a report may cut one in two and so hide it from a later search.
    pub fn conceal(&mut self, confidential: &Confidential) {
        conceal(&mut self.before, confidential);
        conceal(&mut self.after, confidential);
    }

    /// Whether the field is at or under these keys.
    pub fn is_under(&self, keys: &[&str]) -> bool {
        self.steps.0.starts_with(&Path::of(keys).0)
    }

    /// The key of the field itself, such as `image`, or the name of its variable.
    pub fn short_name(&self) -> &str {
        let variable = self.path.rsplit_once(".env[").and_then(|(_, rest)| rest.split(']').next());
        let key = self.steps.0.iter().rev().find_map(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            Step::Index(_) => None,
        });
        variable.or(key).unwrap_or(&self.path)
    }

    /// Whether both values are the same amount, as `1` and `1000m` are.
    pub fn is_respelled_quantity(&self) -> bool {
        matches!(&self.steps.0[..], [.., Step::Key(map), Step::Key(_)] if holds_quantities(map))
            && self.before.as_quantity().is_some_and(|amount| Some(amount) == self.after.as_quantity())
    }

    /// The two values on one short line each. Long texts are shown from just before their first difference.
    pub fn shown(&self) -> [String; 2] {
        const CONTEXT: usize = 24;
        let [before, after] = [&self.before, &self.after].map(|value| {
            let mut text = String::new();
            match value.as_str() {
                _ if !value.exists() => text.push_str("(none)"),
                Some(HIDDEN) => text.push_str(HIDDEN),
                _ => yaml::write_flow(value, &mut text),
            }
            text
        });
        let shared = before.chars().zip(after.chars()).take_while(|(left, right)| left == right).count();
        let skipped = if shared > 2 * CONTEXT { shared - CONTEXT } else { 0 };
        let gap = if skipped > 0 { "…" } else { "" };
        [before, after].map(|text| words::excerpt(&String::from_iter(gap.chars().chain(text.chars().skip(skipped)))))
    }
}

fn conceal(value: &mut Node, confidential: &Confidential) {
    // A stand-in would mean nothing to the reader.
    if let Some(written) =
        value.scalar_text().and_then(|text| Location::of(value.value_span())?.without_stand_ins(&text))
    {
        *value = written.into();
    }
    if let Some(text) = value.scalar_text() {
        // A short number that was given as a variable is a count, which the plan has to show.
        let is_string = value.as_str().is_some();
        let shown = if is_string { confidential.conceal_value(&text) } else { confidential.conceal(&text) };
        if shown != text {
            *value = shown.into();
        }
    }
    value.items_mut().iter_mut().for_each(|item| conceal(item, confidential));
    value.entries_mut().for_each(|(_, inner)| conceal(inner, confidential));
}

/// No value of a Secret is in the result, wherever the Secret is nested.
pub fn between(before: &Node, after: &Node) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare(before, after, FieldPlace::default(), &mut changes);
    changes
}

/// Whether both would be written as the same bytes.
pub fn is_same(before: &Node, after: &Node) -> bool {
    let written = |node| {
        let mut text = String::new();
        yaml::write(node, &mut text);
        text
    };
    is_identical(before, after) || written(before) == written(after)
}

/// Stricter than `==`, for which the order of keys and the sign of a zero do not count.
fn is_identical(before: &Node, after: &Node) -> bool {
    match (before.value(), after.value()) {
        (Value::List(old), Value::List(new)) => {
            old.len() == new.len() && old.iter().zip(&**new).all(|(old, new)| is_identical(old, new))
        }
        (Value::Map(old), Value::Map(new)) => {
            old.len() == new.len()
                && old.iter().zip(&**new).all(|(old, new)| old.0 == new.0 && is_identical(&old.1, &new.1))
        }
        (Value::Float(old), Value::Float(new)) => old.to_bits() == new.to_bits(),
        _ => before == after,
    }
}

#[derive(Clone, Default)]
struct FieldPlace {
    steps: Path,
    shown: String,
    is_secret: bool,
}

impl FieldPlace {
    fn key(&self, key: &str, is_secret: bool) -> Self {
        let shown = if self.shown.is_empty() { key.into() } else { format!("{}.{key}", self.shown) };
        Self { steps: self.steps.clone().key(key), shown, is_secret: self.is_secret || is_secret }
    }

    fn item(&self, at: usize, label: impl std::fmt::Display) -> Self {
        Self { steps: self.steps.clone().index(at), shown: format!("{}[{label}]", self.shown), ..*self }
    }
}

fn compare(before: &Node, after: &Node, place: FieldPlace, changes: &mut Vec<FieldChange>) {
    // A map that comes or goes is given field by field, unless it is an item or has no field.
    let is_item = matches!(place.steps.0.last(), Some(Step::Index(_)));
    let opens =
        |map: &Node, other: &Node| map.is_map() && (other.is_map() || !other.exists() && !map.is_empty() && !is_item);
    if opens(before, after) || opens(after, before) {
        let mut keys = BTreeMap::<&str, [&Node; 2]>::new();
        for (side, map) in [before, after].into_iter().enumerate() {
            map.entries().iter().for_each(|(key, value)| keys.entry(key).or_insert([&ABSENT; 2])[side] = value);
        }
        for (key, [old, new]) in keys {
            compare(old, new, place.key(key, is_secret(before, key) || is_secret(after, key)), changes);
        }
    } else if let Some(items) = items_by_name(before, after) {
        for NamedItem { name, at, old, new } in items {
            compare(old, new, place.item(at, name), changes);
        }
    } else if before.is_list() && after.is_list() && before.items().len() == after.items().len() {
        for (at, (old, new)) in before.items().iter().zip(after.items()).enumerate() {
            let is_secret = place.is_secret || is_secret_item(before, at) || is_secret_item(after, at);
            compare(old, new, FieldPlace { is_secret, ..place.item(at, at) }, changes);
        }
    } else if before != after {
        let [old, new] =
            [before, after].map(|value| if place.is_secret { hidden(value) } else { without_secrets(value) });
        changes.push(FieldChange { steps: place.steps, ..FieldChange::new(place.shown, old, new) });
    }
}

/// Whether the value under `key` is secret. kubectl copies a whole Secret into an annotation, so `metadata` counts too.
fn is_secret(holder: &Node, key: &str) -> bool {
    let is_in_secret =
        holder.kind() == "Secret" && !matches!(key, "apiVersion" | "kind" | "name" | "type" | "immutable");
    is_in_secret || key == "stringData" || is_token(holder, key)
}

/// Whether the item at this position follows a flag such as `--token`.
fn is_secret_item(list: &Node, at: usize) -> bool {
    at > 0 && is_flag_for_token(list[at - 1].str())
}

fn hidden(value: &Node) -> Node {
    value.exists().then_some(HIDDEN).into()
}

fn without_secrets(value: &Node) -> Node {
    let mut copy = value.clone();
    for (at, item) in copy.items_mut().iter_mut().enumerate() {
        *item = if is_secret_item(value, at) { hidden(item) } else { without_secrets(item) };
    }
    for (key, inner) in copy.entries_mut() {
        *inner = if is_secret(value, key) { hidden(inner) } else { without_secrets(inner) };
    }
    copy
}

struct NamedItem<'a> {
    name: &'a str,
    /// Its position in the new list, else in the old one.
    at: usize,
    old: &'a Node,
    new: &'a Node,
}

/// Ray's worker groups have a key of their own for it.
fn name_of(item: &Node) -> Option<&str> {
    item.first_of(&["name", "groupName"])
}

/// The items of two lists, if names tell them apart and the shared ones keep their order.
fn items_by_name<'a>(before: &'a Node, after: &'a Node) -> Option<Vec<NamedItem<'a>>> {
    let positions = |list: &'a Node| {
        let named = list.items().iter().enumerate().map(|(at, item)| Some((name_of(item)?, at)));
        named.collect::<Option<HashMap<_, _>>>().filter(|names| !names.is_empty() && names.len() == list.items().len())
    };
    let (old_positions, new_positions) = (positions(before)?, positions(after)?);
    let named = |list: &'a Node| {
        list.items().iter().enumerate().map(|(at, item)| (at, name_of(item).unwrap_or_default(), item))
    };
    if !named(before).filter_map(|(_, name, _)| new_positions.get(name)).is_sorted() {
        return None;
    }
    let earlier = named(before).map(|(at, name, old)| match new_positions.get(name) {
        Some(&at) => NamedItem { name, at, old, new: &after[at] },
        None => NamedItem { name, at, old, new: &ABSENT },
    });
    let added = named(after).filter(|(_, name, _)| !old_positions.contains_key(name));
    Some(earlier.chain(added.map(|(at, name, new)| NamedItem { name, at, old: &ABSENT, new })).collect())
}
