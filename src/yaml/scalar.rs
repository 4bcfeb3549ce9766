//! What a bare word means: to kubectl, and to any reader that might meet muster's output.

use super::{Node, Value};

/// `.inf` or `.nan`, which kubectl cannot turn into JSON.
pub struct NotFinite;

/// Reads an unquoted scalar as kubectl does.
pub fn resolve(word: &str) -> Result<Node, NotFinite> {
    Ok(match word {
        _ if !starts_like_number(word) => keyword(word).map_or_else(|| word.into(), Node::new),
        ".nan" | ".NaN" | ".NAN" => return Err(NotFinite),
        _ if matches!(unsigned(word), ".inf" | ".Inf" | ".INF") => return Err(NotFinite),
        _ => number(word).unwrap_or_else(|| word.into()),
    })
}

/// Whether a bare word is a string, as far as that shows without parsing a number.
pub fn is_surely_text(word: &str) -> bool {
    !starts_like_number(word) && keyword(word).is_none()
}

fn keyword(word: &str) -> Option<Value> {
    match word {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some(Value::Bool(true)),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(Value::Bool(false))
        }
        _ => None,
    }
}

fn starts_like_number(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.'))
}

fn unsigned(word: &str) -> &str {
    word.strip_prefix(['+', '-']).unwrap_or(word)
}

fn number(word: &str) -> Option<Node> {
    let word = if word.contains('_') { &word.replace('_', "") } else { word };
    integer(word).or_else(|| {
        let decimal = word.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
        word.parse::<f64>().ok().filter(|number| decimal && number.is_finite()).map(Node::from)
    })
}

fn integer(word: &str) -> Option<Node> {
    let digits = unsigned(word);
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    };
    if digits.starts_with('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let value = if word.starts_with('-') { -size } else { size };
    Some(i64::try_from(value).map_or(Node::new(Value::Float(value as f64)), Node::from))
}

/// Whether a YAML 1.1 or 1.2 reader could take the bare `word` for anything but that string.
pub fn could_be_retyped(word: &str) -> bool {
    if !starts_like_number(word) {
        let padded_number =
            word.starts_with('_') && word.bytes().all(|byte| byte.is_ascii_digit() || b"_.".contains(&byte));
        return padded_number || is_reserved(word);
    }
    let rest = unsigned(word).as_bytes();
    let only = |extra: &[u8]| rest.iter().all(|byte| byte.is_ascii_digit() || extra.contains(byte));
    let with_radix = matches!(rest, [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..]);
    let date = matches!(rest, [a, b, c, d, b'-', e, ..] if [a, b, c, d, e].iter().all(|digit| digit.is_ascii_digit()));
    // The colon covers base 60, as in `12:30`.
    with_radix || date || only(b"_.:eE+-") || !resolve(word).is_ok_and(|read| read.as_str().is_some())
}

/// Whether some reader gives the word a meaning, in any mix of cases.
fn is_reserved(word: &str) -> bool {
    let is = |name: &str| word.eq_ignore_ascii_case(name);
    match word.len() {
        0 => true,
        1 => is("~") || is("=") || is("y") || is("n"),
        2 => is("<<") || is("no") || is("on"),
        3 => is("yes") || is("off"),
        _ => is("true") || is("false") || is("null"),
    }
}
