//! Finding placeholders in text.

use std::ops::Range;

use super::expression::Substitution;

pub struct Placeholder<'a> {
    pub range: Range<usize>,
    pub name: &'a str,
    pub form: Form<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form<'a> {
    /// `$NAME`.
    Bare,
    /// `${NAME}`, or with a default, `${NAME:-x}` and `${NAME:=x}`.
    Braced(Option<&'a str>),
    /// Any other [`Substitution`], such as `${NAME:0:7}`, or a shell's `${NAME-x}`, `${NAME+x}` or `${NAME?x}`.
    Computed,
    /// `$${NAME}`, which is how Flux is told to leave `${NAME}` in place.
    Escaped,
    /// `{{ name }}`, `<name>` or `${some-name}`, which muster does not fill in.
    Foreign,
    /// A whole value such as `NUM_NODES`, which is for `sed` to replace if it stands where capitals cannot.
    Capitals,
}

/// The placeholders of a text, in order.
pub fn placeholders(text: &str) -> Vec<Placeholder<'_>> {
    let (mut found, mut from) = (Vec::new(), 0);
    while let Some(start) = text[from..].find(['$', '{', '<', ':']).map(|length| from + length) {
        let rest = &text[start..];
        if let Some(word) = capitals(&text[..start], rest) {
            from = start + 2 + word.len();
            found.push(Placeholder { range: start + 2..from, name: word, form: Form::Capitals });
            continue;
        }
        match read(rest) {
            Some((length, name, form)) => {
                found.push(Placeholder { range: start..start + length, name, form });
                from = start + length;
            }
            None => from = start + if rest.starts_with("$$") { 2 } else { 1 },
        }
    }
    found
}

/// The value that fills the line after `: `, if it has `WORDS_IN_CAPITALS` in it, or a word in capitals that only
/// says what belongs there.
fn capitals<'a>(before: &str, text: &'a str) -> Option<&'a str> {
    const GENERIC: [&str; 8] = ["CLUSTER", "ENV", "IMAGE", "NAME", "NAMESPACE", "PROJECT", "TEAM", "USER"];
    let value = text.strip_prefix(": ")?;
    let word = value.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next()?;
    let is_in_capitals = |part: &str| name_at(part).is_some() && !part.contains(char::is_lowercase);
    let repeats_key = before.rsplit([' ', '\n']).next().is_some_and(|key| key.eq_ignore_ascii_case(word));
    let is_marked = word
        .split('-')
        .any(|part| is_in_capitals(part) && (part.contains('_') || repeats_key || GENERIC.contains(&part)));
    let rest = value[word.len()..].trim_start_matches(' ');
    (is_marked && (rest.is_empty() || rest.starts_with(['\n', '#']))).then_some(word)
}

/// The length, name and form of the placeholder that `text` starts with.
fn read(text: &str) -> Option<(usize, &str, Form<'_>)> {
    const LONGEST: usize = 300;
    let line = text[..text.floor_char_boundary(LONGEST)].lines().next()?;
    if let Some(rest) = line.strip_prefix("$${") {
        let name = name_at(rest)?;
        return Some((3 + name.len(), name, Form::Escaped));
    }
    if let Some(rest) = line.strip_prefix("${") {
        let computed = || Substitution::parse(line).map(|found| (found.length, found.name, Form::Computed));
        let Some(name) = name_at(rest) else {
            return computed().filter(|(_, name, _)| name_at(name).is_some());
        };
        let (operator, _) = rest[name.len()..].split_once('}')?;
        let default = operator.strip_prefix(":-").or(operator.strip_prefix(":="));
        // Flux lacks these operators of the shell. In lower case, a dash is more likely a part of the name.
        let is_of_shell =
            operator.starts_with(['+', '?']) || operator.starts_with('-') && !name.contains(char::is_lowercase);
        if is_of_shell && !operator.contains("${") {
            return Some((3 + name.len() + operator.len(), name, Form::Computed));
        }
        // Terraform's names may have dashes and dots.
        if operator.starts_with(['-', '.']) && operator.chars().all(|c| c.is_ascii_lowercase() || "-._".contains(c)) {
            return Some((3 + name.len() + operator.len(), name, Form::Foreign));
        }
        let is_known = operator.is_empty() || default.is_some_and(|default| !default.contains("${"));
        return is_known.then_some((3 + name.len() + operator.len(), name, Form::Braced(default))).or_else(computed);
    }
    if let Some(rest) = line.strip_prefix('$') {
        return name_at(rest).map(|name| (1 + name.len(), name, Form::Bare));
    }
    if let Some(rest) = line.strip_prefix("{{") {
        return rest.split_once("}}").map(|(inner, _)| (4 + inner.len(), inner.trim(), Form::Foreign));
    }
    let (inner, _) = line.strip_prefix('<')?.split_once('>')?;
    let is_words =
        inner.starts_with(char::is_alphabetic) && inner.chars().all(|c| c.is_alphanumeric() || "-_ ./".contains(c));
    is_words.then_some((2 + inner.len(), inner, Form::Foreign))
}

/// The name of a variable that `text` starts with. It is never empty.
pub fn name_at(text: &str) -> Option<&str> {
    let name = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    name.starts_with(|c: char| !c.is_ascii_digit()).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::{Form, placeholders};

    #[test]
    fn an_operator_that_only_a_shell_has_is_no_plain_text() {
        for text in ["x/${A+d}/y", "x/${A-d}/y", "x/${A-1}/y", "x/${A?d}/y"] {
            let found = placeholders(text);
            assert!(found[0].form == Form::Computed && found[0].name == "A" && found[0].range == (2..8), "{text}");
        }
        assert!(placeholders("${job-name}")[0].form == Form::Foreign);
    }
}
