//! `'%s of %d'.format([a, b])` and `strings.quote`, in the version of the strings library that Kubernetes pins.

use super::conversions::to_text;
use super::{CelValue, Halt, Type};
use crate::k8s::cel::cost::allow_bytes;

pub fn interpolate(template: &str, values: &[CelValue]) -> Result<String, Halt> {
    let (mut rest, mut values, mut written) = (template, values.iter(), String::new());
    while let Some((before, clause)) = rest.split_once('%') {
        written += before;
        let tail =
            clause.strip_prefix('.').map_or(clause, |tail| tail.trim_start_matches(|c: char| c.is_ascii_digit()));
        let precision =
            clause.get(1..clause.len() - tail.len()).map(str::parse::<u8>).transpose().map_err(Halt::error)?;
        let verb = tail.chars().next().ok_or_else(|| Halt::error("the format ends in `%`"))?;
        rest = &tail[verb.len_utf8()..];
        if verb == '%' {
            written.push(verb);
        } else {
            let value = values.next().ok_or_else(|| Halt::error("the format has more clauses than values"))?;
            written += &write(verb, precision.unwrap_or(6).into(), value)?;
        }
        allow_bytes(written.len())?;
    }
    Ok(written + rest)
}

fn write(verb: char, precision: usize, value: &CelValue) -> Result<String, Halt> {
    let signed = |digits: fn(u128) -> String| {
        value.whole().map(|number| format!("{}{}", if number < 0 { "-" } else { "" }, digits(number.unsigned_abs())))
    };
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let written = match (verb, value) {
        ('s', _) => Some(plain(value)?),
        ('d', _) => signed(|size| size.to_string()),
        ('b', CelValue::Bool(flag)) => Some(u8::from(*flag).to_string()),
        ('b', _) => signed(|size| format!("{size:b}")),
        ('o', _) => signed(|size| format!("{size:o}")),
        ('x' | 'X', CelValue::String(text)) => Some(hex(text.as_bytes())),
        ('x' | 'X', CelValue::Bytes(bytes)) => Some(hex(bytes)),
        ('x' | 'X', _) => signed(|size| format!("{size:x}")),
        ('f', CelValue::Double(number)) if number.is_finite() => Some(with_commas(&format!("{number:.precision$}"))),
        ('f' | 'e', CelValue::Double(_) | CelValue::String(_)) => {
            return Err(Halt::Unknown("formats a number in a way that muster does not".into()));
        }
        _ => None,
    };
    let written =
        written.ok_or_else(|| Halt::error(format!("`%{verb}` takes no value of type {}", value.type_of())))?;
    Ok(if verb == 'X' { written.to_uppercase() } else { written })
}

fn with_commas(number: &str) -> String {
    let mut written = number.to_owned();
    let (start, end) = (usize::from(number.starts_with('-')), number.find('.').unwrap_or(number.len()));
    (start + 1..end).rev().skip(2).step_by(3).for_each(|at| written.insert(at, ','));
    written
}

fn plain(value: &CelValue) -> Result<String, Halt> {
    let joined = |parts: Vec<String>| allow_bytes(parts.iter().map(String::len).sum()).map(|()| parts.join(", "));
    match (value, value.type_of()) {
        (CelValue::Null, _) => Ok("null".into()),
        (CelValue::Type(named), _) => Ok(named.to_string()),
        (_, Type::List) => Ok(format!("[{}]", joined(value.items()?.iter().map(literal).collect::<Result<_, _>>()?)?)),
        (_, Type::Map) => {
            let entry = |(key, value): &(CelValue, CelValue)| Ok(format!("{}:{}", literal(key)?, literal(value)?));
            let mut entries = value.entries()?.iter().map(entry).collect::<Result<Vec<_>, Halt>>()?;
            entries.sort();
            Ok(format!("{{{}}}", joined(entries)?))
        }
        (_, Type::Ip | Type::Cidr) => Err(Halt::no_overload()),
        _ => to_text(value),
    }
}

/// A member of a list or a map is written as CEL would read it.
fn literal(value: &CelValue) -> Result<String, Halt> {
    Ok(match value {
        CelValue::String(text) => quote(text),
        CelValue::Bytes(_) => format!("b{}", quote(&to_text(value)?)),
        CelValue::Double(number) => format!("{number:.6}"),
        CelValue::Duration(_) => format!("duration({})", quote(&to_text(value)?)),
        CelValue::Timestamp(_) => format!("timestamp({})", quote(&to_text(value)?)),
        _ => plain(value)?,
    })
}

pub fn quote(text: &str) -> String {
    const ESCAPED: &str = "\x07\x08\x0c\n\r\t\x0b\\\"";
    const LETTERS: &str = "abfnrtv\\\"";
    let escape = |c: char| ESCAPED.find(c).map_or_else(|| c.to_string(), |at| format!("\\{}", &LETTERS[at..=at]));
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
