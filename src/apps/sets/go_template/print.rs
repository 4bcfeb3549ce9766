//! Values as Go prints them.

use super::TemplateFault;
use crate::yaml::{self, Node, Text, Value};

pub fn sorted(map: &Node) -> Vec<(&Text, &Node)> {
    let mut entries: Vec<_> = map.entries().iter().map(|(key, value)| (key, value)).collect();
    entries.sort_by_key(|(key, _)| *key);
    entries
}

/// As `%v` does.
pub fn printed(value: &Node) -> String {
    match value.value() {
        Value::Null => "<nil>".into(),
        Value::Float(number) => {
            let scientific = format!("{number:e}");
            match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
                Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
                _ => number.to_string(),
            }
        }
        Value::List(items) => format!("[{}]", items.iter().map(printed).collect::<Vec<_>>().join(" ")),
        Value::Map(_) => {
            let entries: Vec<_> =
                sorted(value).iter().map(|(key, value)| format!("{key}:{}", printed(value))).collect();
            format!("map[{}]", entries.join(" "))
        }
        _ => value.scalar_text().unwrap_or_default().into(),
    }
}

/// As `%q` does, for text that has no rare control character.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The value as JSON has it: keys in order, and a whole number with no point.
pub fn as_data(value: &Node) -> Node {
    match value.value() {
        Value::Float(number) => Node::from(*number),
        Value::List(items) => Node::from_items(items.iter().map(as_data)),
        Value::Map(_) => {
            let entries: Vec<_> = sorted(value).into_iter().map(|(key, value)| (key.clone(), as_data(value))).collect();
            Node::new(Value::Map(entries.into()))
        }
        _ => value.clone(),
    }
}

/// As `toYaml` does, which puts the items of a list right under its key.
pub fn block(value: &Node) -> String {
    let indented = |inner: &Node| block(inner).replace('\n', "\n  ");
    let entry = |(key, inner): (&Text, &Node)| {
        let key = block(&key.into());
        match inner.value() {
            Value::List(items) if !items.is_empty() => format!("{key}:\n{}", block(inner)),
            Value::Map(entries) if !entries.is_empty() => format!("{key}:\n  {}", indented(inner)),
            _ => format!("{key}: {}", block(inner)),
        }
    };
    let mut lines: Vec<_> = sorted(value).into_iter().map(entry).collect();
    lines.extend(value.items().iter().map(|item| format!("- {}", indented(item))));
    if !lines.is_empty() {
        return lines.join("\n");
    }
    let mut scalar = String::new();
    yaml::write(&Node::from_items([as_data(value)]), &mut scalar);
    scalar["- ".len()..].trim_end_matches('\n').into()
}

pub fn json(value: &Node) -> String {
    match value.value() {
        Value::Null => "null".into(),
        Value::Str(text) => quoted(text),
        Value::List(items) => format!("[{}]", items.iter().map(json).collect::<Vec<_>>().join(",")),
        Value::Map(_) => {
            let entries: Vec<_> =
                sorted(value).iter().map(|(key, value)| format!("{}:{}", quoted(key), json(value))).collect();
            format!("{{{}}}", entries.join(","))
        }
        _ => value.scalar_text().unwrap_or_default().into(),
    }
}

/// As `printf` does, for the usual verbs.
pub fn formatted(format: &str, arguments: &[Node]) -> Result<String, TemplateFault> {
    let unsupported = || TemplateFault::Unsupported(format!("the format `{format}` for these values"));
    let (mut text, mut rest, mut arguments) = (String::new(), format, arguments.iter());
    while let Some((before, after)) = rest.split_once('%') {
        text.push_str(before);
        let (at, verb) = after.char_indices().find(|(_, c)| !"0123456789.-".contains(*c)).ok_or_else(unsupported)?;
        rest = &after[at + verb.len_utf8()..];
        if verb == '%' {
            text.push('%');
            continue;
        }
        let (flags, precision) =
            after[..at].split_once('.').map_or((&after[..at], None), |(flags, it)| (flags, Some(it)));
        let precision =
            precision.map(|digits| digits.parse::<u8>().map(usize::from).map_err(|_| unsupported())).transpose()?;
        let value = arguments.next().ok_or_else(unsupported)?;
        let part = match (verb, value.value(), precision) {
            ('v', _, None) | ('s', Value::Str(_), None) | ('d', Value::Int(_), None) | ('t', Value::Bool(_), None) => {
                printed(value)
            }
            ('s', Value::Str(text), Some(length)) => text.chars().take(length).collect(),
            ('q', Value::Str(text), None) => quoted(text),
            ('f', Value::Float(number), _) => format!("{number:.*}", precision.unwrap_or(6)),
            ('d' | 's', Value::Float(_), None) if flags.is_empty() => format!("%!{verb}(float64={})", printed(value)),
            _ => return Err(unsupported()),
        };
        let digits = flags.trim_start_matches('-');
        let width = if digits.is_empty() { 0 } else { digits.parse::<u8>().map_err(|_| unsupported())?.into() };
        text.push_str(&match flags.chars().next() {
            Some('-') => format!("{part:<width$}"),
            Some('0') if part.starts_with('-') => return Err(unsupported()),
            Some('0') => format!("{part:0>width$}"),
            _ => format!("{part:>width$}"),
        });
    }
    if arguments.next().is_some() { Err(unsupported()) } else { Ok(text + rest) }
}

/// After a trip through JSON, Go holds every number as a float.
pub fn as_json(node: &Node) -> Node {
    let mut copy =
        node.as_int().map_or_else(|| node.clone(), |number| Node::new(Value::Float(number as f64)).located(node));
    copy.items_mut().iter_mut().for_each(|item| *item = as_json(item));
    copy.entries_mut().for_each(|(_, value)| *value = as_json(value));
    copy
}
