//! Values that are secret by their name, such as that of `HF_TOKEN`, in whatever object or script they stand.

use std::ops::Range;

use super::wording::{indentation, is_in_name, placed_lines, words};
use crate::base::source::{Source, Span};
use crate::yaml::{self, Node, Parsed};

/// Whether a variable, a flag or a key is called `HF_TOKEN`, `dbPassword` or the like.
pub fn is_named_as_secret(name: &str) -> bool {
    const ENDINGS: [&str; 8] =
        ["token", "password", "passwd", "apikey", "accesskey", "secretkey", "privatekey", "clientsecret"];
    const OF_TOKENIZERS: [&str; 12] =
        ["bos", "eos", "eot", "start", "stop", "end", "pad", "unk", "sep", "cls", "mask", "per"];
    let backwards = name.bytes().rev().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_lowercase());
    if !ENDINGS.iter().any(|ending| backwards.clone().take(ending.len()).eq(ending.bytes().rev())) {
        return false;
    }
    let name = name.to_lowercase();
    let mut last_words = name.rsplit(['_', '-', '.']);
    !(last_words.next() == Some("token") && last_words.next().is_some_and(|word| OF_TOKENIZERS.contains(&word)))
}

/// Whether the value under `key` is a token: by that key, or by the `name` beside it, as in `env`.
pub fn is_token(holder: &Node, key: &str) -> bool {
    let value = &holder[key];
    value.as_str().is_some() && is_named_as_secret(key)
        || key == "value" && value.scalar_text().is_some() && is_named_as_secret(holder["name"].str())
}

/// A switch, a placeholder or a reference tells nothing, and a finding about one has to show it.
fn is_public(value: &str) -> bool {
    // A password may start with one of these marks too, and then no name follows it.
    let is_name = |name: &str| {
        let is_in_capitals = name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        let is_in_lower_case = name.chars().all(|c| c.is_ascii_lowercase() || matches!(c, '_' | '.' | '-'));
        is_in_capitals && !looks_random(name) || is_in_lower_case
    };
    if let Some(rest) = value.strip_prefix('$') {
        let rest = rest.trim_start_matches('$');
        rest.starts_with(['{', '(']) || is_name(rest.trim_end_matches([')', '}', '\\', '\n']))
    } else if let Some(rest) = value.strip_prefix('{') {
        rest.starts_with(['{', '%']) || rest.ends_with(':') || is_name(rest.trim_end_matches('}'))
    } else {
        matches!(value, "" | "true" | "false" | "null") || value.strip_prefix('<').is_some_and(|it| !looks_random(it))
    }
}

/// Whether a word mixes letters and digits as `AB12` does, and as the names `S3_KEY` and `TOKEN2` do not.
fn looks_random(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit())
        && word.contains(char::is_alphabetic)
        && !word.contains(['_', '>'])
        && !is_named_as_secret(word.trim_end_matches(|c: char| c.is_ascii_digit()))
}

/// The tokens of a rendered file. Its variables are filled in, so a field such as `$ABCD` is no placeholder.
pub fn in_rendered_file(source: &Source) -> Vec<Range<usize>> {
    fn is_shown(value: &str) -> bool {
        let is_in_capitals = |rest: &str| rest.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit());
        is_public(value) && !value.strip_prefix(['$', '{']).is_some_and(is_in_capitals)
    }
    let documents = yaml::parse(source).unwrap_or_default();
    [in_fields_except(source, &documents, is_shown), in_text(source.text())].concat()
}

/// `documents` are those of `source`.
pub fn in_fields(source: &Source, documents: &[Parsed]) -> Vec<Range<usize>> {
    in_fields_except(source, documents, is_public)
}

fn in_fields_except(source: &Source, documents: &[Parsed], is_shown: fn(&str) -> bool) -> Vec<Range<usize>> {
    fn find(node: &Node, is_shown: fn(&str) -> bool, spans: &mut Vec<Span>) {
        for (key, value) in node.entries() {
            if is_token(node, key) && !is_shown(&value.scalar_text().unwrap_or_default()) {
                spans.push(value.value_span());
            }
            find(value, is_shown, spans);
        }
        let mut follows_flag = false;
        for item in node.items() {
            if follows_flag && !is_shown(item.str()) && !item.str().starts_with('-') {
                spans.push(item.value_span());
            }
            follows_flag = is_flag_for_token(item.str());
            find(item, is_shown, spans);
        }
    }
    let mut spans = Vec::new();
    for parsed in documents {
        find(&parsed.root, is_shown, &mut spans);
    }
    spans.iter().filter_map(|span| span.range_in(source.whole())).collect()
}

/// Whether the argument after this one is a token.
pub fn is_flag_for_token(argument: &str) -> bool {
    argument.starts_with("--") && argument.chars().all(is_in_name) && is_named_as_secret(argument)
}

/// The tokens in `token: abc`, `TOKEN=abc` and `--token abc`, for a text whose structure is unknown or broken.
pub fn in_text(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut follows_name) = (Vec::new(), false);
    for (start, line) in placed_lines(text, 0..text.len()) {
        let has_name = line.contains("name") && words(line).any(is_named_as_secret);
        for (at, mark) in line.match_indices([':', '=', ' ']) {
            // JSON, TOML and Python may have spaces around the mark.
            let unspaced = if mark == " " { &line[..at] } else { line[..at].trim_end_matches(' ') };
            let before = unspaced.trim_end_matches(['"', '\'']);
            let key = &before[before.trim_end_matches(is_in_name).len()..];
            let is_spaced = unspaced.len() < at;
            let is_env_value = key == "value" && (has_name || follows_name);
            match mark {
                ":" if is_env_value || is_named_as_secret(key) => {
                    found.extend(after_key(text, start + at + 1, before.len() - key.len()));
                }
                // In `[ $TOKEN = none ]`, a shell compares.
                "=" if is_spaced && before[..before.len() - key.len()].ends_with('$') => {}
                "=" if is_named_as_secret(key) => {
                    let gap = if is_spaced && line[at + 1..].starts_with(' ') { 1 } else { 0 };
                    found.extend(word_at(text, start + at + 1 + gap));
                }
                " " if is_flag_for_token(key) => found.extend(word_at(text, start + at + 1)),
                _ => {}
            }
        }
        follows_name = has_name;
    }
    found
}

/// The value that starts at `start`, with the lines below it that are deeper than the `column` of its key.
fn after_key(text: &str, start: usize, column: usize) -> Option<Range<usize>> {
    let mut lines = placed_lines(text, start..text.len());
    let (_, first) = lines.next().filter(|(_, rest)| rest.starts_with([' ', '\n', '"']))?;
    let below: Vec<_> = lines.take_while(|(_, line)| line.trim().is_empty() || indentation(line) > column).collect();
    let is_collection = |line: &str| line.contains(": ") || line.trim_end().ends_with(':') || line.contains("- ");
    let value = match first.trim() {
        "" => below.first().map(|(_, line)| line.trim()).filter(|line| !is_collection(line))?,
        value => value,
    };
    if is_public(value.trim_start_matches(['"', '\'']).split([',', '"', '\'', '}', ' ']).next()?) {
        return None;
    }
    let is_quoted = first.trim_start().starts_with(['"', '\'']);
    let is_in_flow = !is_quoted && first.contains([',', '}']) && text[..start].rsplit('\n').next()?.contains('{');
    match below.last() {
        _ if is_in_flow => Some(start..start + first.find([',', '}'])?),
        Some((last, line)) => Some(start..last + line.len()),
        None if is_quoted => word_at(text, start + indentation(first)),
        None => Some(start..start + first.len()),
    }
}

/// The shell's word that starts at `start`, without its quotes.
fn word_at(text: &str, start: usize) -> Option<Range<usize>> {
    let line = text[start..].lines().next()?;
    let inner = line.trim_start_matches(['\\', '"', '\'']);
    let ends_word = |letter: char| letter.is_whitespace() || matches!(letter, '"' | '\'' | ';' | ',' | ']');
    let quote = line[..line.len() - inner.len()].chars().last();
    let word = match quote {
        Some(quote) => inner.split(quote).next()?,
        None => inner.split(ends_word).next()?,
    };
    // A call or a subscript only says where a program gets the token from.
    let is_code = word.contains(['(', '[']) || word.starts_with(['-', '=']);
    // Between single quotes a shell fills in no variable.
    let is_literal = quote == Some('\'')
        && word
            .strip_prefix('$')
            .is_some_and(|rest| rest.chars().all(char::is_alphanumeric) && !is_named_as_secret(rest));
    let start = start + line.len() - inner.len();
    ((is_literal || !is_public(word)) && !is_code).then_some(start..start + word.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_short_token_in_a_script_is_told_from_a_variable() {
        let is_hidden = |value: &str| !super::in_text(&format!("export HF_TOKEN={value}\n")).is_empty();
        for token in ["$AB12", "\"$AB12\"", "'$ABCD'", "'$hunter'", "'{A1B2'", "'<x7Kq'"] {
            assert!(is_hidden(token), "{token}");
        }
        for name in ["$KEY", "\"$S3_KEY\"", "$TOKEN2", "$1", "${AB12}", "'$HF_TOKEN'", "<your-s3-key>", "$token"] {
            assert!(!is_hidden(name), "{name}");
        }
    }
}
