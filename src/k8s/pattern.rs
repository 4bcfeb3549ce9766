//! Go's regular expressions, in which CRDs and CEL expressions write their patterns.

use regex::Regex;

const DIGITS: &str = "0-9";
const SPACES: &str = r"\t\n\f\r\x20";
const WORD: &str = "0-9A-Za-z_";

pub fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(&translate(pattern)).map_err(|_| format!("`{pattern}` is not a regular expression"))
}

/// Rust's syntax is Go's, but its classes cover all of Unicode, and it gives a meaning to more punctuation.
fn translate(pattern: &str) -> String {
    let (mut rest, mut translated) = (pattern, String::new());
    while let Some(next) = take(&mut rest) {
        match next {
            '\\' if rest.starts_with('Q') => {
                let (quoted, after) = rest[1..].split_once(r"\E").unwrap_or((&rest[1..], ""));
                translated.extend(quoted.chars().map(literal));
                rest = after;
            }
            '\\' => translated += &escape(&mut rest),
            '[' => translated += &class(&mut rest),
            '{' if !starts_with_counts(rest) => translated += &literal(next),
            other => translated.push(other),
        }
    }
    translated
}

fn take(rest: &mut &str) -> Option<char> {
    let next = rest.chars().next()?;
    *rest = &rest[next.len_utf8()..];
    Some(next)
}

/// Takes everything up to and including `end`.
fn take_through<'a>(rest: &mut &'a str, end: &str) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(end).map_or(rest.len(), |at| at + end.len()));
    *rest = after;
    taken
}

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// Go reads a brace as itself unless `3}`, `3,}` or `3,5}` follows it.
fn starts_with_counts(rest: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let after_least = rest.trim_start_matches(is_digit);
    let after_most = after_least.strip_prefix(',').map_or(after_least, |most| most.trim_start_matches(is_digit));
    after_least.len() < rest.len() && after_most.starts_with('}')
}

/// Translates what follows a backslash.
fn escape(rest: &mut &str) -> String {
    let Some(letter) = take(rest) else { return r"\".into() };
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    match letter {
        'd' | 'D' => format!("[{negation}{DIGITS}]"),
        's' | 'S' => format!("[{negation}{SPACES}]"),
        'w' | 'W' => format!("[{negation}{WORD}]"),
        'b' | 'B' => format!(r"(?-u:\{letter})"),
        'p' | 'P' | 'x' if rest.starts_with('{') => format!(r"\{letter}{}", take_through(rest, "}")),
        'p' | 'P' => format!(r"\{letter}{}", take(rest).unwrap_or_default()),
        'x' => format!(r"\x{}", [take(rest), take(rest)].iter().flatten().collect::<String>()),
        '0'..='7' if letter == '0' || rest.starts_with(|c: char| c.is_digit(8)) => {
            let (digits, after) = rest.split_at(rest.chars().take(2).take_while(|c| c.is_digit(8)).count());
            *rest = after;
            format!(r"\x{{{:x}}}", u32::from_str_radix(&format!("{letter}{digits}"), 8).unwrap_or_default())
        }
        _ if letter.is_alphanumeric() => format!(r"\{letter}"),
        _ => literal(letter),
    }
}

/// Translates what follows `[`. Go's classes do not nest, and a dash that cannot form a range stands for itself.
fn class(rest: &mut &str) -> String {
    let mut translated = String::from("[");
    if rest.starts_with('^') {
        translated.extend(take(rest));
    }
    let mut is_first = true;
    while !rest.is_empty() && (is_first || !rest.starts_with(']')) {
        is_first = false;
        if rest.starts_with("[:") && rest.contains(":]") {
            translated += take_through(rest, ":]");
            continue;
        }
        let low = member(rest);
        let is_single = !low.starts_with('[') && !low.to_ascii_lowercase().starts_with(r"\p");
        translated += &low;
        if is_single && rest.starts_with('-') && !rest.starts_with("-]") {
            translated.extend(take(rest));
            translated += &member(rest);
        }
    }
    translated.extend(take(rest));
    translated
}

fn member(rest: &mut &str) -> String {
    match take(rest) {
        Some('\\') => escape(rest),
        other => other.map(literal).unwrap_or_default(),
    }
}
