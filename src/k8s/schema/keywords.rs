//! The keywords that muster implements for jsonschema, since the API server gives them a meaning of its own.

use std::sync::OnceLock;

use jsonschema::{Keyword, ValidationError};
use regex::Regex;
use serde_json::Value;

use super::instance::Yaml;
use super::rewrite::QUANTITY_PATTERN;
use crate::k8s::formats::StringFormat;
use crate::k8s::pattern;
use crate::k8s::quantity::Quantity;
use crate::yaml::{Node, Text};

/// These take the places of `pattern` and `format` in what is compiled.
pub const GO_PATTERN: &str = "x-pattern";
pub const GO_FORMAT: &str = "x-format";

/// A condition on strings. Its error says what is wanted.
pub enum TextRule {
    Pattern(String, Regex),
    Quantity,
    Format(&'static StringFormat),
}

impl TextRule {
    pub fn of_pattern(written: &str) -> Result<Self, String> {
        if written == QUANTITY_PATTERN {
            return Ok(Self::Quantity);
        }
        Ok(Self::Pattern(written.into(), pattern::compile(written)?))
    }
}

/// Compiling the pattern would slow every start, and nearly every amount parses.
fn is_quantity(text: &str) -> bool {
    static PATTERN: OnceLock<Result<Regex, String>> = OnceLock::new();
    Quantity::parse(text).is_some()
        || PATTERN.get_or_init(|| pattern::compile(QUANTITY_PATTERN)).as_ref().is_ok_and(|own| own.is_match(text))
}

impl<'i> Keyword<'i, Yaml> for TextRule {
    fn validate(&self, node: &'i Node) -> Result<(), ValidationError<'i>> {
        if self.is_valid(node) {
            return Ok(());
        }
        Err(ValidationError::custom(match self {
            Self::Pattern(written, _) => format!("a value that matches `{written}`"),
            Self::Quantity => "a quantity".into(),
            Self::Format(format) => format.wanted.into(),
        }))
    }

    fn is_valid(&self, node: &'i Node) -> bool {
        node.as_str().is_none_or(|text| match self {
            Self::Pattern(_, compiled) => compiled.is_match(text),
            Self::Quantity => is_quantity(text),
            Self::Format(format) => (format.accepts)(text),
        })
    }
}

/// The fields that tell a list's items apart, each with its default.
pub struct ListKeys(pub Vec<(Text, Option<Text>)>);

impl From<&Value> for ListKeys {
    fn from(defaults: &Value) -> Self {
        let keys = defaults.as_object().into_iter().flatten();
        Self(keys.map(|(key, default)| (key.into(), default.as_str().map(Text::from))).collect())
    }
}

impl ListKeys {
    /// Pairs of positions: an item, and a later one with the same key.
    pub fn repeats(&self, list: &Node) -> Vec<(usize, usize)> {
        if list.items().len() < 2 {
            return Vec::new();
        }
        let identity = |item: &Node| {
            self.0
                .iter()
                .map(|(key, default)| item[key.as_str()].scalar_text().or_else(|| default.clone()))
                .collect::<Option<Vec<_>>>()
        };
        let mut keyed: Vec<_> =
            list.items().iter().enumerate().filter_map(|(at, item)| Some((identity(item)?, at))).collect();
        keyed.sort_unstable();
        keyed
            .array_windows()
            .filter(|[first, second]| first.0 == second.0)
            .map(|[first, second]| (first.1, second.1))
            .collect()
    }
}

impl<'i> Keyword<'i, Yaml> for ListKeys {
    fn validate(&self, list: &'i Node) -> Result<(), ValidationError<'i>> {
        if self.repeats(list).is_empty() { Ok(()) } else { Err(ValidationError::custom("repeated key")) }
    }

    fn is_valid(&self, list: &'i Node) -> bool {
        self.repeats(list).is_empty()
    }
}
