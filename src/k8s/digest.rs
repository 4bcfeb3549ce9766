//! Hashes that are stored in users' repos and on their clusters. The encoding may never change.

use sha2::{Digest, Sha256};

use crate::yaml::{Node, Text, Value};

/// SHA-256 of a tree as data: key order, nulls and the spelling of quantities do not count.
pub fn of(node: &Node) -> [u8; 32] {
    let mut encoded = Vec::with_capacity(4096);
    encode(node, false, &mut encoded);
    Sha256::digest(encoded).into()
}

/// The start of [`of`] in hexadecimal.
pub fn hex(node: &Node, length: usize) -> Text {
    hex_digits(&of(node)).take(length).collect()
}

pub fn hex_digits(bytes: &[u8]) -> impl Iterator<Item = char> {
    bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|digit| char::from_digit(digit.into(), 16))
}

/// Whether the values of the map under `key` are quantities.
pub fn holds_quantities(key: &str) -> bool {
    matches!(key, "requests" | "limits" | "overhead" | "minResources")
}

fn encode(node: &Node, of_quantities: bool, out: &mut Vec<u8>) {
    match node.value() {
        Value::Null => token(b'~', "", out),
        Value::Bool(flag) => token(b'b', &flag.to_string(), out),
        Value::Int(number) => token(b'n', &number.to_string(), out),
        Value::Float(number) => token(b'n', &number.to_string(), out),
        Value::Str(text) => token(b's', text, out),
        Value::List(items) => {
            token(b'[', "", out);
            items.iter().for_each(|item| encode(item, false, out));
            token(b']', "", out);
        }
        Value::Map(entries) => {
            let mut entries: Vec<_> = entries.iter().filter(|(_, value)| value.exists()).collect();
            entries.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
            token(b'{', "", out);
            for (key, value) in entries {
                token(b'k', key, out);
                match of_quantities.then(|| value.as_quantity()).flatten() {
                    Some(amount) => token(b'q', &amount.nanos().to_string(), out),
                    None => encode(value, holds_quantities(key), out),
                }
            }
            token(b'}', "", out);
        }
    }
}

fn token(tag: u8, text: &str, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend((text.len() as u64).to_be_bytes());
    out.extend(text.as_bytes());
}
