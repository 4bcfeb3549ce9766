//! Trees into YAML that any reader takes the same way, in one key order whatever the input's was.

use std::fmt::Write;
use std::ops::Range;

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use super::{Node, Text, Value, scalar};

/// YAML readers give up on a longer key unless it is marked with `?`.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// Appends one document, without a `---`.
pub fn write(node: &Node, out: &mut String) {
    write_value(node, 0, Lead::Nothing, &mut OutputRanges::default(), out);
}

/// The documents, each after a `---`.
pub fn stream(nodes: &[Node]) -> String {
    const USUAL_BYTES: usize = 2048;
    let (mut out, mut written) = (String::with_capacity(nodes.len() * USUAL_BYTES), OutputRanges::default());
    for node in nodes {
        out.push_str("---\n");
        write_value(node, 0, Lead::Nothing, &mut written, &mut out);
    }
    out
}

/// Appends a value on one line, with every string quoted.
pub fn write_flow(node: &Node, out: &mut String) {
    let separate = |at: usize, out: &mut String| out.push_str(if at > 0 { ", " } else { "" });
    match node.value() {
        Value::Str(text) => write_in_double_quotes(text, out),
        Value::List(items) => {
            out.push('[');
            for (at, item) in items.iter().enumerate() {
                separate(at, out);
                write_flow(item, out);
            }
            out.push(']');
        }
        Value::Map(entries) => {
            out.push('{');
            for (at, (key, value)) in entries.iter().enumerate() {
                separate(at, out);
                write_in_double_quotes(key, out);
                out.push_str(": ");
                write_flow(value, out);
            }
            out.push('}');
        }
        scalar => write_inline(scalar, out),
    }
}

/// What is already on the line where a value starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lead {
    Nothing,
    Key,
    Dash,
}

/// Where the text of a shared list or map is in the output, by its address, indent and lead.
type OutputRanges = HashMap<(usize, usize, Lead), Range<usize>>;

/// `indent` is the column of the value's own keys or dashes. Replicas share most of their trees, whose text is copied.
fn write_value(node: &Node, indent: usize, lead: Lead, written: &mut OutputRanges, out: &mut String) {
    let key = node.shared_address().map(|address| (address, indent, lead));
    if let Some(earlier) = key.and_then(|key| written.get(&key)) {
        return out.extend_from_within(earlier.clone());
    }
    let start = out.len();
    write_afresh(node, indent, lead, written, out);
    if let Some(key) = key {
        written.insert(key, start..out.len());
    }
}

fn write_afresh(node: &Node, indent: usize, lead: Lead, written: &mut OutputRanges, out: &mut String) {
    let is_block = (node.is_map() || node.is_list()) && !node.is_empty();
    match lead {
        Lead::Nothing => {}
        Lead::Key if is_block => out.push('\n'),
        Lead::Key | Lead::Dash => out.push(' '),
    }
    let start_line = |at: usize, out: &mut String| {
        if at > 0 || lead == Lead::Key {
            pad(indent, out);
        }
    };
    match node.value() {
        Value::Map(entries) if is_block => {
            for (at, (key, value)) in in_order(entries).enumerate() {
                start_line(at, out);
                write_key(key, indent, out);
                write_value(value, indent + 2, Lead::Key, written, out);
            }
        }
        Value::List(items) if is_block => {
            for (at, item) in items.iter().enumerate() {
                start_line(at, out);
                out.push('-');
                write_value(item, indent + 2, Lead::Dash, written, out);
            }
        }
        Value::Str(text) if suits_bare(text) => out.extend([text.as_str(), "\n"]),
        Value::Str(text) if lead != Lead::Nothing && suits_block(text) => write_block(text, indent, out),
        Value::Str(text) => {
            write_in_quotes(text, out);
            out.push('\n');
        }
        value => {
            write_inline(value, out);
            out.push('\n');
        }
    }
}

fn pad(indent: usize, out: &mut String) {
    const BLANKS: &str = "                                ";
    (0..indent / BLANKS.len()).for_each(|_| out.push_str(BLANKS));
    out.push_str(&BLANKS[..indent % BLANKS.len()]);
}

fn write_key(key: &str, indent: usize, out: &mut String) {
    let start = out.len();
    write_string(key, out);
    if out.len() - start > LONGEST_SIMPLE_KEY {
        out.insert_str(start, "? ");
        out.push('\n');
        pad(indent, out);
    }
    out.push(':');
}

fn write_inline(value: &Value, out: &mut String) {
    let _ = match value {
        Value::Str(text) => return write_string(text, out),
        Value::Null => out.write_str("null"),
        Value::Bool(flag) => write!(out, "{flag}"),
        Value::Int(number) => write!(out, "{number}"),
        // YAML 1.1 has no float without a dot.
        Value::Float(number) if number.fract() == 0.0 => write!(out, "{number:.1}"),
        Value::Float(number) => write!(out, "{number}"),
        Value::List(_) => out.write_str("[]"),
        Value::Map(_) => out.write_str("{}"),
    };
}

fn write_string(text: &str, out: &mut String) {
    if suits_bare(text) { out.push_str(text) } else { write_in_quotes(text, out) }
}

/// Single quotes save the escapes in text such as JSON.
fn write_in_quotes(text: &str, out: &mut String) {
    if text.contains(['"', '\\']) && !text.contains(|c| c == '\'' || needs_escape(c)) {
        out.extend(["'", text, "'"]);
    } else {
        write_in_double_quotes(text, out);
    }
}

fn write_in_double_quotes(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            c if needs_escape(c) => out.push_str(&format!("\\u{:04X}", u32::from(c))),
            c => out.push(c),
        }
    }
    out.push('"');
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn suits_bare(text: &str) -> bool {
    let starts_with_mark = match text.as_bytes() {
        [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] | [b'-', b' ', ..] => true,
        [first, ..] => !first.is_ascii_alphanumeric() && b" ?:,[]{}#&*!|>'\"%@`".contains(first),
        [] => true,
    };
    let safe_inside = is_one_word(text) || !(text.contains(needs_escape) || text.contains(": ") || text.contains(" #"));
    !starts_with_mark && safe_inside && !text.ends_with([' ', ':']) && !scalar::could_be_retyped(text)
}

/// Most text is. With no early exit, the compiler can test many bytes at a time.
fn is_one_word(text: &str) -> bool {
    text.bytes().fold(true, |is_word, byte| is_word & byte.is_ascii_graphic())
}

/// Blank lines at the end and spaces at a line's end would not survive an editor or a hook.
fn suits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.ends_with("\n\n")
        && text.trim_start_matches('\n').starts_with(|c: char| c != ' ' && c != '\t')
        && text.split('\n').all(|line| !line.ends_with([' ', '\t']) && !line.contains(|c| c != '\t' && needs_escape(c)))
}

fn write_block(text: &str, indent: usize, out: &mut String) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.split_terminator('\n') {
        if !line.is_empty() {
            pad(indent, out);
        }
        out.extend([line, "\n"]);
    }
}

/// The keys that people look for first, then the rest by name.
fn in_order(entries: &[(Text, Node)]) -> impl Iterator<Item = (&str, &Node)> {
    let rank = |key: &str| match key {
        "apiVersion" => 0,
        "kind" => 1,
        "metadata" => 2,
        "name" | "generateName" => 3,
        "namespace" => 4,
        "labels" => 5,
        "annotations" | "image" => 6,
        "command" | "spec" => 7,
        "args" => 8,
        "initContainers" => 10,
        "containers" => 11,
        "volumes" | "template" => 12,
        _ => 9,
    };
    let mut ordered: Vec<_> = entries.iter().map(|(key, value)| (rank(key), key.as_str(), value)).collect();
    ordered.sort_unstable_by_key(|&(rank, key, _)| (rank, key));
    ordered.into_iter().map(|(_, key, value)| (key, value))
}

/// With the keys in the order of the YAML writer.
impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value() {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(flag) => serializer.serialize_bool(*flag),
            Value::Int(number) => serializer.serialize_i64(*number),
            Value::Float(number) => serializer.serialize_f64(*number),
            Value::Str(text) => serializer.serialize_str(text),
            Value::List(items) => serializer.collect_seq(items.iter()),
            Value::Map(entries) => serializer.collect_map(in_order(entries)),
        }
    }
}
