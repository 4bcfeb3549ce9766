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
}

/// Says cheaply that a key is not among some keys. Most rows of a table are for fields that are not set.
#[derive(Clone, Copy, Default)]
pub struct KeyFilter(u128);

impl KeyFilter {
    pub fn with_keys_of(mut self, map: &Node) -> Self {
        for (key, _) in map.entries() {
            self.0 |= Self::bit(key);
        }
        self
    }

    pub fn may_have(self, key: &str) -> bool {
        self.0 & Self::bit(key) != 0
    }

    fn bit(key: &str) -> u128 {
        match key.as_bytes() {
            [first, .., last] => 1 << ((key.len() * 7 + *first as usize * 3 + *last as usize) % 128),
            _ => 1,
        }
    }
}

impl Validator<'_> {
    pub fn tables(&mut self, owner: &str, node: &Node, tables: &[RuleTable]) {
        let present = KeyFilter::default().with_keys_of(node);
        for (rule, table) in tables {
            self.under(rule).rows(owner, node, present, table);
        }
    }

    /// `owner` is what messages call `node`.
    pub fn fields(&mut self, owner: &str, node: &Node, table: Table) {
        self.rows(owner, node, KeyFilter::default().with_keys_of(node), table);
    }

    fn rows(&mut self, owner: &str, node: &Node, present: KeyFilter, table: Table) {
        for &(key, constraint) in table {
            match constraint {
                Constraint::Fields(inner) if key.is_empty() => self.rows(owner, node, present, inner),
                _ if key.is_empty() => self.enforce(owner, node, constraint),
                Constraint::Required | Constraint::Needs(_) => match node[key].non_empty() {
                    Some(value) => self.enforce(key, value, constraint),
                    None => self.missing(owner, node, key),
                },
                _ if present.may_have(key)
                    && let Some(value) = node.get(key)
                    && value.exists() =>
                {
                    self.enforce(key, value, constraint);
                }
                _ => {}
            }
        }
    }

    pub fn missing(&mut self, owner: &str, node: &Node, key: &str) {
        match node.get(key) {
            Some(value) => self.refuse(value, format!("`{key}` is empty"), "fill it in"),
            None => self.refuse(node, format!("`{key}` is missing under `{owner}`"), "add it"),
        }
    }

    pub fn enforce(&mut self, key: &str, value: &Node, constraint: Constraint) {
        match constraint {
            Constraint::Required => {}
            Constraint::Unique(field) => {
                let values = value.items().iter().map(|item| &item[field]).filter(|value| !value.is_empty());
                self.repeats(values.map(|value| (value.str(), value)), |text| {
                    format!("two items of `{key}` have `{field}: {}`", excerpt(text))
                });
            }
            Constraint::AtMostItems(most) => {
                if let Some(extra) = value.items().get(most) {
                    let message = format!("`{key}` has {} items, over the limit of {most}", value.items().len());
                    self.refuse(extra, message, format!("keep at most {most}"));
                }
            }
            _ if value.is_list() => value.items().iter().for_each(|item| self.enforce(key, item, constraint)),
            Constraint::IfSet(_) if value.is_empty() => {}
            Constraint::Needs(syntax) | Constraint::Is(syntax) | Constraint::IfSet(syntax) => {
                self.syntax(key, value, syntax)
            }
            Constraint::OneOf(allowed) if !allowed.contains(&value.str()) => {
                let choices = allowed.iter().copied().filter(|word| !word.is_empty());
                let help = words::suggest(value.str(), choices.clone());
                self.refusal(value, format!("`{key}` cannot be {}", shown(value.str())), help)
                    .fix(respell(value, choices));
            }
            Constraint::OneOf(_) => {}
            Constraint::Between(least, most) => {
                if let Some(number) = value.as_int().filter(|number| !(least..=most).contains(number)) {
                    let upper = if most == i64::MAX { "or more".into() } else { format!("to {most}") };
                    self.refuse(value, format!("`{key}` cannot be {number}"), format!("use {least} {upper}"));
                }
            }
            Constraint::ExactlyOne(keys) if keys.iter().all(|key| value.get(key).is_none()) => {
                let message = format!("`{key}` has none of {}", words::one_of(keys));
                self.refuse(value, message, "add one of them");
            }
            Constraint::ExactlyOne(keys) | Constraint::AtMostOne(keys) => {
                self.exclusive(value, |field, _| keys.contains(&field));
            }
            Constraint::Fields(table) => self.fields(key, value, table),
            Constraint::With(check) => check(self, value),
        }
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
        const MOST_COMPARED: usize = 16;
        let keys: Vec<_> = keyed.clone().map(|(key, _)| key).collect();
        if keys.len() <= MOST_COMPARED && (1..keys.len()).all(|at| !keys[..at].contains(&keys[at])) {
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

/// User text for a message, where empty quotes would be easy to miss.
pub fn shown(text: &str) -> String {
    if text.is_empty() { "empty".into() } else { format!("`{}`", excerpt(text)) }
}
