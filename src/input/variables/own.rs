//! The variables that a script sets for itself, which muster must not take for its own.

use super::scan::{self, Form, Placeholder};

const DECLARING: [&str; 7] = ["export", "local", "declare", "typeset", "readonly", "let", "env"];
/// Each of these gives a value to the names among its arguments, or hides the value that they had.
const READING: [&str; 7] = ["read", "mapfile", "readarray", "getopts", "local", "declare", "unset"];

/// What the script or its container has set a variable to, by the time the shell reads it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnValue {
    Unset,
    /// The value that muster has for it, as with `export TAG=${TAG}`.
    Same,
    Other,
}

/// The values that one variable has along one script.
pub struct OwnValues {
    /// Each value, with the offset from which on the variable has it.
    assignments: Vec<(usize, OwnValue)>,
    /// Where the first function, loop or trap starts. The text after it may run after any assignment.
    unordered_from: usize,
    /// Where the last assignment of another value than muster's starts.
    last_other: usize,
}

impl OwnValues {
    /// `value` is muster's. `from_env` is what the container's `env` sets, which is empty if it comes from elsewhere.
    pub fn new(script: &str, name: &str, value: &str, from_env: Option<&str>) -> Self {
        let judge = |word: Option<&str>| {
            let word = word.map(|word| word.trim_matches(['"', '\'', '\\']));
            let is_same = word.is_some_and(|word| word == value || is_only_reference(word, name));
            if is_same { OwnValue::Same } else { OwnValue::Other }
        };
        let mut own = Self {
            assignments: Vec::from_iter(from_env.map(|word| (0, judge(Some(word))))),
            unordered_from: unordered_from(script),
            last_other: 0,
        };
        for Assigned { start, end, word } in assignments(script, name) {
            own.assignments.push((end, judge(word)));
            if judge(word) == OwnValue::Other {
                own.last_other = start;
            }
        }
        own
    }

    pub fn at(&self, offset: usize) -> OwnValue {
        if (self.unordered_from..self.last_other).contains(&offset) {
            return OwnValue::Other;
        }
        let earlier = self.assignments.partition_point(|(end, _)| *end <= offset);
        self.assignments[..earlier].last().map_or(OwnValue::Unset, |(_, value)| *value)
    }
}

fn is_only_reference(word: &str, name: &str) -> bool {
    let is_whole = |found: &Placeholder| {
        found.name == name && found.range.len() == word.len() && matches!(found.form, Form::Bare | Form::Braced(_))
    };
    scan::placeholders(word).iter().any(is_whole)
}

fn unordered_from(script: &str) -> usize {
    let starts = |keyword| script.match_indices(keyword).map(|(at, _)| at).find(|&at| starts_command(&script[..at]));
    let keywords = ["function ", "for ", "while ", "until ", "select ", "trap "].into_iter().filter_map(starts);
    keywords.chain(script.find("()")).min().unwrap_or(script.len())
}

/// One place at which a script sets a variable.
struct Assigned<'a> {
    start: usize,
    end: usize,
    /// The whole new value, if the script has it as one word.
    word: Option<&'a str>,
}

fn assignments<'a>(script: &'a str, name: &'a str) -> impl Iterator<Item = Assigned<'a>> {
    script.match_indices(name).filter_map(move |(start, _)| {
        let (before, after) = (&script[..start], &script[start + name.len()..]);
        if ["=", "+=", "[", "++", "--"].iter().any(|mark| after.starts_with(mark)) && may_assign(before) {
            let rest = up_to_separator(after);
            return Some(Assigned { start, end: start + name.len() + rest.len(), word: rest.strip_prefix('=') });
        }
        let is_whole_word = before.ends_with(' ') && after.starts_with([' ', ';', '\n']);
        (is_whole_word && takes_name(before)).then_some(Assigned { start, end: start + name.len(), word: None })
    })
}

/// The first word of `text`, which is written as in the file. Only inside quotes or an expansion does it go on past an
/// operator.
fn up_to_separator(text: &str) -> &str {
    let word = text.split([' ', ';', '\n']).next().unwrap_or_default();
    let is_closed = |part: &str| {
        let count = |letter: char| part.matches(letter).count();
        count('"') % 2 == 0 && count('\'') % 2 == 0 && count('(') == count(')') && count('{') == count('}')
    };
    let separates = |at: usize| word[at..].starts_with(['&', '|', ')']) || word[at..].starts_with("\\n");
    let end = word.char_indices().map(|(at, _)| at).find(|&at| separates(at) && is_closed(&word[..at]));
    &word[..end.unwrap_or(word.len())]
}

/// Whether `NAME=` sets a variable after `before`, and is no mere argument.
fn may_assign(before: &str) -> bool {
    let is_assignment = |word: &str| word.split_once('=').is_some_and(|(name, _)| is_name(name));
    let before = skip_words(before, is_assignment);
    let ends_case_pattern = last_word(before).is_some_and(|(rest, word)| {
        word.ends_with(')') && [" in", ";;"].iter().any(|sign| rest.trim_end().ends_with(sign))
    });
    let command = skip_words(before, |word| word.starts_with('-'));
    starts_command(before) || ends_case_pattern || ends_with_keyword(command, &DECLARING)
}

/// Whether a name after `before` is that of a variable which the command sets.
fn takes_name(before: &str) -> bool {
    let follows = |text: &str, command: &str| text.trim_end().strip_suffix(command).is_some_and(may_assign);
    let mut reader = before;
    while let Some((rest, word)) = last_word(reader)
        && !READING.contains(&word)
    {
        reader = rest.trim_end_matches(['"', '\'', '\\']);
    }
    ["for", "select", "printf -v"].iter().any(|command| follows(before, command))
        || READING.iter().any(|command| follows(reader, command))
}

/// `before` is written as in the file, so it may start with a quote, and spell a line break `\n`. The script of an
/// inner shell starts a command too.
fn starts_command(before: &str) -> bool {
    const KEYWORDS: [&str; 8] = ["if", "elif", "then", "else", "do", "while", "until", "{"];
    let trimmed = before.trim_end_matches([' ', '\t']);
    let before_quote = trimmed.strip_suffix(['"', '\'']).map(|rest| rest.trim_end_matches('\\'));
    matches!(trimmed, "" | "\"" | "'")
        || before_quote.is_some_and(|rest| ends_with_keyword(rest, &["-c", "-lc", "-ec", "eval"]))
        || ends_with_keyword(before, &KEYWORDS)
        || trimmed.ends_with("\\n")
        || trimmed.ends_with([';', '&', '|', '(', '\n']) && !trimmed.ends_with("\\\n")
}

fn ends_with_keyword(before: &str, keywords: &[&str]) -> bool {
    last_word(before).is_some_and(|(_, word)| keywords.contains(&word))
}

fn is_name(word: &str) -> bool {
    scan::name_at(word) == Some(word)
}

/// `before` without the words at its end that `is_skipped` accepts.
fn skip_words(mut before: &str, is_skipped: impl Fn(&str) -> bool) -> &str {
    while let Some((rest, word)) = last_word(before)
        && is_skipped(word)
    {
        before = rest;
    }
    before
}

/// Splits off the last word, if a blank follows it and the command goes on.
fn last_word(before: &str) -> Option<(&str, &str)> {
    let trimmed = before.trim_end_matches([' ', '\t']);
    let trimmed = trimmed.strip_suffix("\\\n").unwrap_or(trimmed).trim_end_matches([' ', '\t']);
    let word = trimmed.rsplit([' ', '\t', '\n', ';', '&', '|', '(']).next()?;
    let word = word.rsplit("\\n").next()?.trim_start_matches(['"', '\'']);
    (trimmed.len() < before.len() && !word.is_empty()).then(|| trimmed.split_at(trimmed.len() - word.len()))
}

#[cfg(test)]
mod tests {
    use super::assignments;

    #[test]
    fn an_assignment_is_found_wherever_a_shell_takes_one() {
        for script in [
            "'export A=1 TAG=x'",
            "A=1 TAG=x",
            "a\\nexport TAG=x",
            "export A=1 \\\n  TAG=x",
            "declare -r TAG=x",
            "f() { TAG=x; }",
            "if TAG=$(a); then b; fi",
            "case a in a) TAG=x;; esac",
            "TAG+=x",
            "read -r A TAG < f",
            "while IFS= read -r TAG; do a; done",
            "printf -v TAG x",
        ] {
            assert_eq!(assignments(script, "TAG").count(), 1, "{script}");
        }
    }

    #[test]
    fn an_argument_is_no_assignment() {
        for script in ["make A=1 TAG=x", "make -j$(nproc) TAG=x", "a\n  --set TAG=x", "MY_TAG=x", "echo read TAG x"] {
            assert_eq!(assignments(script, "TAG").count(), 0, "{script}");
        }
    }
}
