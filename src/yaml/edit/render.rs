//! New text, in the style of the text around it.

use super::layout::FileValue;
use super::written::{ValueShape, ValueStyle};
use crate::yaml::{Node, Value, write, write_flow};

/// How values are written inside brackets.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Yaml,
    Json,
}

impl Dialect {
    /// A document in braces whose first key has double quotes is taken for JSON.
    pub fn at(part: FileValue) -> Self {
        let root = part.ancestors().last().filter(|root| root.style() == ValueStyle::Flow);
        let first_key = root.and_then(|root| root.children().next()?.key_range());
        let is_json = first_key.is_some_and(|key| part.layout.text()[key].starts_with('"'));
        if is_json { Self::Json } else { Self::Yaml }
    }

    /// A value on one line, fit to stand inside brackets or outside them.
    pub fn inline(self, value: &Node) -> String {
        let joined = |parts: Vec<String>| parts.join(", ");
        match value.value() {
            Value::List(items) => format!("[{}]", joined(items.iter().map(|item| self.inline(item)).collect())),
            Value::Map(entries) => {
                format!("{{{}}}", joined(entries.iter().map(|(key, value)| self.entry(key, value)).collect()))
            }
            Value::Str(text) if self == Self::Json || text.contains([',', '[', ']', '{', '}', '?']) => {
                double_quoted(text)
            }
            Value::Str(text) if text == "-" => double_quoted(text),
            _ => block(value),
        }
    }

    pub fn entry(self, key: &str, value: &Node) -> String {
        format!("{}: {}", self.inline(&key.into()), self.inline(value))
    }
}

/// What to write in place of the scalar `old`. A string gets the quotes that `old` has.
pub fn like(old: FileValue, value: &Node) -> String {
    match (old.style(), value.as_str()) {
        (ValueStyle::DoubleQuoted, Some(text)) => double_quoted(text),
        (ValueStyle::SingleQuoted, Some(text)) if !text.contains(char::is_control) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        (_, Some(_)) if !old.is_in_brackets() && old.shape() == ValueShape::Scalar => block(value),
        _ => Dialect::at(old).inline(value),
    }
}

pub fn double_quoted(text: &str) -> String {
    let mut quoted = String::new();
    write_flow(&text.into(), &mut quoted);
    quoted
}

/// A value in block style, with no indentation and no final line break.
pub fn block(value: &Node) -> String {
    let mut text = String::new();
    write(value, &mut text);
    text.pop();
    text
}

/// Indents every line but the first, which goes on a line that has begun.
pub fn hanging(text: &str, indent: usize) -> String {
    let mut lines = text.split('\n');
    let first = lines.next().unwrap_or_default().to_owned();
    lines.fold(first, |text, line| text + "\n" + &" ".repeat(if line.is_empty() { 0 } else { indent }) + line)
}

/// `value` under one map for each of `keys`.
pub fn nested(keys: &[&str], value: Node) -> Node {
    keys.iter().rev().fold(value, |inner, &key| {
        let mut map = Node::empty_map();
        map[key] = inner;
        map
    })
}
