//! Strings and regular expressions. Positions count characters, not bytes.

use super::interpolation::{interpolate, quote};
use super::{CelResult, CelValue, Halt, Type};
use crate::k8s::cel::cost::allow_bytes;

functions! {
    Member "contains" (text: String, part: String) -> Bool = text.contains(part.as_str());
    Member "startsWith" (text: String, part: String) -> Bool = text.starts_with(part.as_str());
    Member "endsWith" (text: String, part: String) -> Bool = text.ends_with(part.as_str());
    Global "matches" (text: String, pattern: Pattern) -> Bool = pattern.is_match(text);
    Member "matches" (text: String, pattern: Pattern) -> Bool = pattern.is_match(text);
    Member "find" (text: String, pattern: Pattern) -> String = pattern.find(text).map_or("", |found| found.as_str());
    Member "findAll" (text: String, pattern: Pattern) -> List[String] =
        CelValue::list(pattern.find_iter(text).map(|it| it.as_str()));
    Member "findAll" (text: String, pattern: Pattern, most: Int) -> List[String] =
        CelValue::list(pattern.find_iter(text).take(limit(*most)).map(|it| it.as_str()));
    Member "charAt" (text: String, at: Int) -> String = text[offset(text, *at)?..].chars().take(1).collect::<String>();
    Member "indexOf" (text: String, part: String) -> Int = position(text, text.find(part.as_str()));
    Member "indexOf" (text: String, part: String, from: Int) -> Int = first_from(text, part, *from)?;
    Member "lastIndexOf" (text: String, part: String) -> Int = position(text, text.rfind(part.as_str()));
    Member "lastIndexOf" (text: String, part: String, upto: Int) -> Int = last_upto(text, part, *upto)?;
    Member "lowerAscii" (text: String) -> String = text.to_ascii_lowercase();
    Member "upperAscii" (text: String) -> String = text.to_ascii_uppercase();
    Member "replace" (text: String, old: String, new: String) -> String = replace(text, old, new, -1)?;
    Member "replace" (text: String, old: String, new: String, most: Int) -> String = replace(text, old, new, *most)?;
    Member "split" (text: String, separator: String) -> List[String] = split(text, separator, -1);
    Member "split" (text: String, separator: String, most: Int) -> List[String] = split(text, separator, *most);
    Member "substring" (text: String, start: Int) -> String = &text[offset(text, *start)?..];
    Member "substring" (text: String, start: Int, end: Int) -> String =
        text.get(offset(text, *start)?..offset(text, *end)?).ok_or_else(|| Halt::error("invalid substring range"))?;
    Member "trim" (text: String) -> String = text.trim();
    Member "join" (list: List[String]) -> String = join(list, "")?;
    Member "join" (list: List[String], separator: String) -> String = join(list, separator)?;
    Member "format" (template: String, values: List) -> String = interpolate(template, &values.items()?)?;
    Global "strings.quote" (text: String) -> String = quote(text);
}

/// A negative count means no limit.
fn limit(most: i64) -> usize {
    most.try_into().unwrap_or(usize::MAX)
}

/// The byte at which a character starts, or the end of the text for the position after the last.
fn offset(text: &str, at: i64) -> Result<usize, Halt> {
    let mut starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    starts.nth(limit(at)).ok_or_else(|| Halt::error(format!("index out of range: {at}")))
}

fn position(text: &str, found: Option<usize>) -> i64 {
    found.map_or(-1, |at| text[..at].chars().count() as i64)
}

/// A position past the end finds nothing, and one before the start is an error.
fn search(text: &str, part: &str, at: i64, find: impl Fn(usize) -> Option<usize>) -> Result<i64, Halt> {
    match offset(text, at) {
        _ if part.is_empty() => Ok(at),
        Ok(start) if start < text.len() => Ok(position(text, find(start))),
        Err(halt) if at < 0 => Err(halt),
        _ => Ok(-1),
    }
}

fn first_from(text: &str, part: &str, from: i64) -> Result<i64, Halt> {
    search(text, part, from, |start| Some(start + text[start..].find(part)?))
}

fn last_upto(text: &str, part: &str, upto: i64) -> Result<i64, Halt> {
    search(text, part, upto, |start| text[..text.floor_char_boundary(start + part.len())].rfind(part))
}

fn replace(text: &str, old: &str, new: &str, most: i64) -> Result<String, Halt> {
    allow_bytes(text.matches(old).take(limit(most)).count().saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, limit(most)))
}

fn split<'a>(text: &str, separator: &str, most: i64) -> CelValue<'a> {
    if !separator.is_empty() {
        return CelValue::list(text.splitn(limit(most), separator));
    }
    let starts: Vec<_> = text.char_indices().map(|(start, _)| start).take(limit(most)).collect();
    let ends = starts.iter().copied().skip(1).chain([text.len()]);
    CelValue::list(starts.iter().zip(ends).map(|(&start, end)| &text[start..end]))
}

fn join<'a>(list: &CelValue<'a>, separator: &str) -> CelResult<'a> {
    let items = list.items()?;
    let texts = items.iter().map(|item| match item {
        CelValue::String(text) => Ok(text.as_str()),
        other => Err(Halt::error(format!("`join` takes strings, and not a value of type {}", other.type_of()))),
    });
    let texts = texts.collect::<Result<Vec<_>, _>>()?;
    allow_bytes(texts.iter().map(|text| text.len() + separator.len()).sum())?;
    Ok(texts.join(separator).into())
}
