//! Tables that say what the API server demands of each field.

use std::collections::HashMap;

use super::validator::Validator;
use crate::base::diagnostic::Rule;
use crate::base::words::{self, excerpt};
use crate::k8s::names::Syntax;
use crate::k8s::schema::respell;
use crate::yaml::Node;

/// Lists the constraints on the fields of a map. A field may have several rows.
pub type Table = &'static [(&'static str, Constraint)];

/// Pairs a table with the rule under which its faults are reported.
pub type RuleTable = (&'static Rule, Table);

/// Stands for the map itself in a [`Table`].
pub const WHOLE: &str = "";
pub const MAX_INT32: i64 = i32::MAX as i64;
pub const NOT_NEGATIVE: Constraint = Constraint::Between(0, i64::MAX);
pub const POSITIVE: Constraint = Constraint::Between(1, i64::MAX);
pub const PORT: Constraint = Constraint::Between(1, 65535);
pub const PROTOCOL: Constraint = Constraint::OneOf(&["", "TCP", "UDP", "SCTP"]);

/// Only `Required` and `Needs` refuse a missing field. The first four apply to a list, the others to each item.
#[derive(Clone, Copy)]
pub enum Constraint {
    Required,
    /// No two items have the same text in this field.
    Unique(&'static str),
    AtMostItems(usize),
    /// The field is required, and has this syntax.
    Needs(Syntax),
    /// The value has this syntax, even if it is `""`.
    Is(Syntax),
    /// The value has this syntax, unless it is `""`, which counts as not set.
    IfSet(Syntax),
    /// The value is one of these, which include `""` if that counts as not set.
    OneOf(&'static [&'static str]),
    Between(i64, i64),
    ExactlyOne(&'static [&'static str]),
    AtMostOne(&'static [&'static str]),
    Fields(Table),
    With(fn(&mut Validator, &Node)),
    /// The function gets the map that has the field, and so can compare the field with the others.
    Beside(fn(&mut Validator, &Node)),
}

/// Says cheaply that a map lacks a key, since most rows of a table are for fields that are not set. It has one bit for
/// the length of each key, and one for its first letter.
#[derive(Clone, Copy)]
struct KeyFilter {
    lengths: u64,
    initials: u64,
}

impl KeyFilter {
    fn of(map: &Node) -> Self {
        let mut filter = Self { lengths: Self::bit(WHOLE.len()), initials: 0 };
        for (key, _) in map.entries() {
            if let key @ [initial, ..] = key.as_bytes() {
                filter.lengths |= Self::bit(key.len());
                filter.initials |= Self::bit(usize::from(*initial));
            }
        }
        filter
    }

    fn may_have(self, key: &str) -> bool {
        self.lengths & Self::bit(key.len()) != 0
            && key.bytes().next().is_none_or(|initial| self.initials & Self::bit(initial.into()) != 0)
    }

    fn bit(number: usize) -> u64 {
        1 << (number % 64)
    }
}

impl Validator<'_> {
    pub fn tables(&mut self, owner: &str, node: &Node, tables: &[RuleTable]) {
        let (present, outer) = (KeyFilter::of(node), self.rule);
        for (rule, table) in tables {
            self.rule = rule;
            self.rows(owner, node, present, table);
        }
        self.rule = outer;
    }

    /// `owner` is what messages call `node`.
    pub fn fields(&mut self, owner: &str, node: &Node, table: Table) {
        self.fields_of_each(owner, std::slice::from_ref(node), table);
    }

    /// Calls would cost more than most rows do, so this is inlined with all that a row needs.
    #[inline(always)]
    fn rows(&mut self, owner: &str, node: &Node, present: KeyFilter, table: Table) {
        for &(key, ref constraint) in table {
            let is_required = || matches!(constraint, Constraint::Required | Constraint::Needs(_));
            if !present.may_have(key) && !is_required() {
                continue;
            }
            let (name, value) = if key == WHOLE { (owner, node) } else { (key, &node[key]) };
            match *constraint {
                Constraint::Fields(inner) if key == WHOLE => self.further_rows(owner, node, present, inner),
                _ if is_required() && value.is_empty() => self.missing(owner, node, key),
                _ if key != WHOLE && !value.exists() => {}
                Constraint::Beside(check) => check(self, node),
                _ => self.apply(name, value, constraint),
            }
        }
    }

    fn further_rows(&mut self, owner: &str, node: &Node, present: KeyFilter, table: Table) {
        self.rows(owner, node, present, table);
    }

    #[cold]
    pub fn missing(&mut self, owner: &str, node: &Node, key: &str) {
        match node.get(key) {
            Some(value) => self.refuse(value, format!("`{key}` is empty"), "fill it in"),
            None => self.refuse(node, format!("`{key}` is missing under `{owner}`"), "add it"),
        }
    }

    pub fn enforce(&mut self, key: &str, value: &Node, constraint: Constraint) {
        self.apply(key, value, &constraint);
    }

    #[inline(always)]
    fn apply(&mut self, key: &str, value: &Node, constraint: &Constraint) {
        let items = if value.is_list() { value.items() } else { std::slice::from_ref(value) };
        match *constraint {
            Constraint::Required | Constraint::Beside(_) => {}
            Constraint::Unique(field) if items.len() > 1 => self.unique(key, items, field),
            Constraint::Unique(_) => {}
            Constraint::AtMostItems(most) => self.at_most_items(key, value.items(), most),
            Constraint::Needs(syntax) | Constraint::Is(syntax) => {
                items.iter().for_each(|item| self.syntax(key, item, syntax));
            }
            Constraint::IfSet(syntax) => {
                items.iter().filter(|item| !item.is_empty()).for_each(|item| self.syntax(key, item, syntax));
            }
            Constraint::OneOf(allowed) => {
                for item in items.iter().filter(|item| !allowed.contains(&item.str())) {
                    self.refuse_word(key, item, allowed);
                }
            }
            Constraint::Between(least, most) => items.iter().for_each(|item| self.between(key, item, least, most)),
            Constraint::ExactlyOne(keys) => items.iter().for_each(|item| self.exactly_one(key, item, keys)),
            Constraint::AtMostOne(keys) => items.iter().for_each(|item| self.at_most_one(item, keys)),
            Constraint::Fields(table) => self.fields_of_each(key, items, table),
            Constraint::With(check) => {
                for item in items {
                    check(self, item);
                }
            }
        }
    }

    fn fields_of_each(&mut self, key: &str, maps: &[Node], table: Table) {
        for map in maps {
            self.rows(key, map, KeyFilter::of(map), table);
        }
    }

    fn unique(&mut self, key: &str, items: &[Node], field: &str) {
        let values = items.iter().map(|item| &item[field]).filter(|value| !value.is_empty());
        self.repeats(values.map(|value| (value.str(), value)), |text| {
            format!("two items of `{key}` have `{field}: {}`", excerpt(text))
        });
    }

    fn at_most_items(&mut self, key: &str, items: &[Node], most: usize) {
        if let Some(extra) = items.get(most) {
            let message = format!("`{key}` has {} items, over the limit of {most}", items.len());
            self.refuse(extra, message, format!("keep at most {most}"));
        }
    }

    #[cold]
    fn refuse_word(&mut self, key: &str, value: &Node, allowed: &[&'static str]) {
        let choices = allowed.iter().copied().filter(|word| !word.is_empty());
        let help = words::suggest(value.str(), choices.clone());
        self.refusal(value, format!("`{key}` cannot be {}", shown(value.str())), help).fix(respell(value, choices));
    }

    fn between(&mut self, key: &str, value: &Node, least: i64, most: i64) {
        if let Some(number) = value.as_int().filter(|number| !(least..=most).contains(number)) {
            let upper = if most == i64::MAX { "or more".into() } else { format!("to {most}") };
            self.refuse(value, format!("`{key}` cannot be {number}"), format!("use {least} {upper}"));
        }
    }

    fn exactly_one(&mut self, key: &str, map: &Node, fields: &[&str]) {
        if fields.iter().all(|field| map.get(field).is_none()) {
            self.refuse(map, format!("`{key}` has none of {}", words::one_of(fields)), "add one of them");
        }
        self.at_most_one(map, fields);
    }

    fn at_most_one(&mut self, map: &Node, fields: &[&str]) {
        self.exclusive(map, |field, _| fields.contains(&field));
    }

    /// Allows only one of the fields that `counts` picks.
    pub fn exclusive(&mut self, node: &Node, counts: impl Fn(&str, &Node) -> bool) {
        let mut set = node.entries().iter().filter(|(key, value)| counts(key, value));
        if let (Some(first), Some(second)) = (set.next(), set.next()) {
            let (kept, extra) = if second.1.is_written() { (first, second) } else { (second, first) };
            if kept.1.is_written() {
                self.refuse(extra.1.key_span(), format!("`{}` and `{}` are both set", kept.0, extra.0), "keep one");
            } else {
                let message = format!("`{}` is set beside the `{}` that the operator adds", extra.0, kept.0);
                self.refuse(extra.1.key_span(), message, format!("remove it, or use `{}`", kept.0));
            }
        }
    }

    /// Reports each repeated key at the value that the user wrote.
    pub fn repeats<'n, K: std::hash::Hash + Eq + Copy>(
        &mut self,
        keyed: impl Iterator<Item = (K, &'n Node)> + Clone,
        describe: impl Fn(K) -> String,
    ) {
        if are_few_and_distinct(keyed.clone().map(|(key, _)| key)) {
            return;
        }
        let mut seen = HashMap::new();
        for (key, value) in keyed {
            let Some(earlier) = seen.insert(key, value) else { continue };
            match (earlier.is_written(), value.is_written()) {
                (true, true) => {
                    self.refuse_beside(value, describe(key), "remove or change one", (earlier, "the first"))
                }
                (was_first, _) => {
                    let help = "the operator adds one of them: remove or change yours";
                    self.refuse(if was_first { earlier } else { value }, describe(key), help);
                }
            }
        }
    }
}

/// A few keys are compared with each other sooner than they are hashed.
fn are_few_and_distinct<K: Eq + Copy>(keys: impl Iterator<Item = K>) -> bool {
    let mut seen = [None; 8];
    for (at, key) in keys.enumerate() {
        if at == seen.len() || seen[..at].contains(&Some(key)) {
            return false;
        }
        seen[at] = Some(key);
    }
    true
}

/// User text for a message, where empty quotes would be easy to miss.
pub fn shown(text: &str) -> String {
    if text.is_empty() { "empty".into() } else { format!("`{}`", excerpt(text)) }
}
