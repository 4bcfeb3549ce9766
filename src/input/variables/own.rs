//! The variables that a script sets for itself, which muster must not take for its own.

use super::scan;

const DECLARING: [&str; 5] = ["export", "local", "declare", "typeset", "readonly"];

/// Each assignment to `name`: where it ends in `script`, and the word that it assigns, if it is a plain one.
pub fn assignments<'a>(script: &'a str, name: &'a str) -> impl Iterator<Item = (usize, Option<&'a str>)> {
    script.match_indices(name).filter_map(move |(at, _)| {
        let (before, after) = (&script[..at], &script[at + name.len()..]);
        if let Some(rest) = after.strip_prefix('=').or_else(|| after.strip_prefix("+="))
            && may_assign(before)
        {
            let word = rest.split([' ', ';', '\n']).next().unwrap_or_default();
            return Some((script.len() - rest.len() + word.len(), after.starts_with('=').then_some(word)));
        }
        let is_whole_word = before.ends_with(' ') && after.starts_with([' ', ';', '\n']);
        (is_whole_word && takes_name(before)).then_some((at + name.len(), None))
    })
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
    let reader = skip_words(before, |word| word != "read" && (word.starts_with('-') || is_name(word)));
    follows(before, "for") || follows(before, "printf -v") || follows(reader, "read")
}

/// `before` is written as in the file, so it may start with a quote, and spell a line break `\n`.
fn starts_command(before: &str) -> bool {
    const KEYWORDS: [&str; 8] = ["if", "elif", "then", "else", "do", "while", "until", "{"];
    let trimmed = before.trim_end_matches([' ', '\t']);
    matches!(trimmed, "" | "\"" | "'")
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
