//! The values of an object as an expression sees them. A CRD's schema gives some of them other types.

use super::library::{parse_duration, parse_timestamp};
use super::{CelResult, CelValue, Halt};
use crate::k8s::formats::decode_base64;
use crate::yaml::{self, Node, text};

#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub node: &'a Node,
    /// The part of an `openAPIV3Schema` that describes it, if there is one.
    schema: Option<&'a Node>,
    /// Whether it is part of the object that is being judged.
    pub(super) is_judged: bool,
}

/// Stands in an object for what only the cluster knows, such as a UID. JSON has no NaN, so no real object holds one.
pub fn unknown() -> Node {
    Node::new(yaml::Value::Float(f64::NAN))
}

/// What a rule writes for the characters of a field's name that no identifier may have.
const ESCAPES: [(&str, &str); 4] = [("__dot__", "."), ("__dash__", "-"), ("__slash__", "/"), ("__underscores__", "__")];

impl<'a> Data<'a> {
    /// The object that is being judged.
    pub fn judged(node: &'a Node) -> Self {
        Self { node, schema: None, is_judged: true }
    }

    /// Any other object, such as a policy's params.
    pub fn consulted(node: &'a Node) -> Self {
        Self { node, schema: None, is_judged: false }
    }

    pub fn with_schema(self, schema: &'a Node) -> Self {
        Self { schema: Some(schema), ..self }
    }

    pub(super) fn item(self, at: usize) -> Option<Self> {
        Some(Self { node: self.node.items().get(at)?, schema: self.schema.and_then(|own| own.get("items")), ..self })
    }

    pub(super) fn field(self, name: &str) -> Option<Self> {
        let Some(fields) = self.schema.and_then(|own| own.get("properties")) else {
            let schema = self.schema.and_then(|own| own.get("additionalProperties"));
            return Some(Self { node: self.node.get(name)?, schema, ..self });
        };
        let (name, node) = self.node.entries().iter().find(|(own, _)| own == name || is_escaped(name, own))?;
        node.exists().then_some(Self { node, schema: fields.get(name), ..self })
    }

    pub(super) fn has_double_items(self) -> bool {
        self.schema.is_some_and(|schema| schema["items"]["type"].str() == "number")
    }

    pub(super) fn is_unordered(self) -> bool {
        self.schema.is_some_and(|schema| matches!(schema["x-kubernetes-list-type"].str(), "set" | "map"))
    }

    /// `name` says what it is, if it turns out to be unknown.
    pub fn value(self, name: &str) -> CelResult<'a> {
        let keyword = |name: &str| self.schema.map_or("", |schema| schema[name].str());
        Ok(match *self.node.value() {
            yaml::Value::Null => CelValue::Null,
            yaml::Value::Bool(flag) => flag.into(),
            yaml::Value::Int(number) if keyword("type") == "number" => (number as f64).into(),
            yaml::Value::Int(number) => number.into(),
            yaml::Value::Float(number) if number.is_nan() => {
                return Err(Halt::Unknown(text!("reads `{name}`, which only the cluster knows")));
            }
            yaml::Value::Float(number) => number.into(),
            yaml::Value::Str(ref text) => match keyword("format") {
                "duration" => CelValue::Duration(parse_duration(text).or_else(|_| parse_spelt_duration(text))?),
                "date" => parse_timestamp(&format!("{text}T00:00:00Z"))?.into(),
                "date-time" => parse_timestamp(text)?.into(),
                "byte" => decode_base64(text).ok_or_else(|| Halt::error("it is not base64"))?.into(),
                _ => text.clone().into(),
            },
            yaml::Value::List(_) | yaml::Value::Map(_) => CelValue::Data(self),
        })
    }
}

fn is_escaped(written: &str, name: &str) -> bool {
    let unescaped = || ESCAPES.iter().fold(written.to_owned(), |text, (escape, plain)| text.replace(escape, plain));
    let keyword = written.strip_prefix("__").and_then(|rest| rest.strip_suffix("__"));
    written.contains("__") && (keyword == Some(name) || unescaped() == name)
}

/// OpenAPI's durations may also be in days and weeks, and spell their units out, as in `2 days`.
fn parse_spelt_duration(text: &str) -> Result<i64, Halt> {
    const SECOND: i64 = 1_000_000_000;
    const UNITS: [(&[&str], &str, i64); 8] = [
        (&["ns"], "nano", 1),
        (&["us", "µs"], "micro", 1_000),
        (&["ms"], "milli", 1_000_000),
        (&["s"], "sec", SECOND),
        (&["m"], "min", 60 * SECOND),
        (&["h", "hr"], "hour", 3_600 * SECOND),
        (&["d"], "day", 86_400 * SECOND),
        (&["w", "wk"], "week", 604_800 * SECOND),
    ];
    let (mut rest, mut total) = (text, None);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let after = rest[start..].trim_start_matches(|c: char| c.is_ascii_digit());
        let count: i64 = rest[start..rest.len() - after.len()].parse().map_err(Halt::error)?;
        let unit = after.trim_start().split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_lowercase();
        if let Some((.., scale)) =
            UNITS.iter().find(|(short, long, _)| short.contains(&&*unit) || unit.starts_with(long))
        {
            total = Some(count.saturating_mul(*scale).saturating_add(total.unwrap_or(0)));
        }
        rest = after;
    }
    total.ok_or_else(|| Halt::error(format!("`{text}` is not a duration")))
}
