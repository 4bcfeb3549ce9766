//! Whether a script has the value of a variable expanded once more, as `eval "$SETUP"` does.

use super::own::{OwnValue, OwnValues};
use super::{scan, site};

/// Whether `script` fills in the variable `inner` where that stands in the value of the `env` entry `entry`.
pub fn expands(script: &str, entry: &str, inner: &str) -> bool {
    // The kubelet pastes `$(NAME)` into the script before the shell starts. As a mere argument it is more likely to
    // hold a placeholder, unless the script gives that a value.
    let is_pasted_to_run = |(at, _): (usize, &str)| {
        words_before(&script[..at]).is_some_and(|words| words.is_empty() || is_evaluated(&words, &script[at..]))
            || OwnValues::new(script, inner, "", None).at(at) != OwnValue::Unset
    };
    let is_read_to_run = |it: &scan::Placeholder| {
        it.name == entry
            && words_before(&script[..it.range.start]).is_some_and(|words| is_evaluated(&words, &script[it.range.end..]))
    };
    script.contains(entry)
        && (script.match_indices(&format!("$({entry})")).any(is_pasted_to_run)
            || scan::placeholders(script).iter().any(is_read_to_run))
}

/// Whether a command that starts with `words` has its next word expanded a second time. The script goes on with `after`.
fn is_evaluated(words: &[&str], after: &str) -> bool {
    let expands_input = |program: &str| site::is_shell(program) || program == "envsubst";
    match words.first() {
        Some(&"eval") => true,
        Some(&"echo" | &"printf") => {
            let pipeline = after.split(['\n', ';']).next().and_then(|line| line.split("&&").next()).unwrap_or_default();
            let reader = pipeline.split_once('|').and_then(|(_, rest)| rest.split_whitespace().next());
            reader.is_some_and(|program| expands_input(program.trim_end_matches([')', '`', '"'])))
        }
        _ => {
            let arguments = words.iter().skip_while(|word| !expands_input(word)).skip(1);
            let mut options = arguments.take_while(|word| word.starts_with(['-', '<']) || **word == "pipefail");
            options.any(|word| *word == "<<<" || site::is_script_flag(word))
        }
    }
}

/// The words of the command in which `before` ends, from its program on. There are none at all in a comment.
fn words_before(before: &str) -> Option<Vec<&str>> {
    const LEADING: [&str; 12] =
        ["if", "elif", "then", "else", "do", "while", "until", "{", "!", "time", "command", "exec"];
    let command = &before[command_start(before)?..];
    let words = command.split([' ', '\t', '\n', '\\', '"', '\'']).filter(|word| !word.is_empty());
    let is_assignment = |word: &str| scan::name_at(word).is_some_and(|name| word[name.len()..].starts_with('='));
    // `DIR=` right before the place is no prefix of a command, but the start of the place's own word.
    let is_in_word = !command.ends_with([' ', '\t', '\n']);
    let mut words: Vec<_> = words.collect();
    let complete = words.len().saturating_sub(usize::from(is_in_word && words.last().is_some_and(|it| is_assignment(it))));
    let prefix = words[..complete].iter().take_while(|word| LEADING.contains(*word) || is_assignment(word)).count();
    words.drain(..prefix);
    Some(words)
}

/// Where the innermost command that is still open at the end of `before` starts, or `None` in a comment. Text between
/// single quotes counts as a script of its own, since only another shell would expand it.
fn command_start(before: &str) -> Option<usize> {
    // Each quote or bracket that is open, with the start of the command around it.
    let mut open: Vec<(u8, usize)> = Vec::new();
    let (bytes, mut start, mut at) = (before.as_bytes(), 0, 0);
    while let Some(&byte) = bytes.get(at) {
        let previous = bytes[..at].last().copied().unwrap_or(b'\n');
        let innermost = open.last().map(|(mark, _)| *mark);
        let is_quoted = innermost == Some(b'"');
        let closed = match byte {
            b'\'' | b'`' => open.iter().rposition(|(mark, _)| *mark == byte),
            b'"' if is_quoted => Some(open.len() - 1),
            b')' if innermost == Some(b'(') => Some(open.len() - 1),
            _ => None,
        };
        at += 1;
        if let Some(depth) = closed {
            start = open[depth].1;
            open.truncate(depth);
            continue;
        }
        match byte {
            b'\\' => at += 1,
            b'"' => open.push((byte, start)),
            b'(' | b'\'' | b'`' if !is_quoted || byte == b'`' || byte == b'(' && previous == b'$' => {
                open.push((byte, std::mem::replace(&mut start, at)));
            }
            _ if is_quoted => {}
            b'#' if previous.is_ascii_whitespace() => at += before[at..].find('\n')?,
            b'&' if previous == b'>' => {}
            b'\n' | b';' | b'&' | b'|' | b')' => start = at,
            _ => {}
        }
    }
    Some(start)
}
