//! Whether a script has the value of a variable expanded once more, as `eval "$SETUP"` does.

use super::own::{OwnValue, OwnValues};
use super::{scan, site};
use crate::base::programs::is_shell;

/// Whether `script` fills in the variable `inner` where that stands in the value of the `env` entry `entry`.
pub fn expands(script: &str, entry: &str, inner: &str) -> bool {
    script.contains(entry) && (is_read_to_run(script, entry) || is_pasted_to_run(script, entry, inner))
}

fn is_read_to_run(script: &str, entry: &str) -> bool {
    let mut cursor = CommandCursor::new(script);
    scan::placeholders(script).iter().filter(|it| it.name == entry).any(|it| {
        cursor.words_before(it.range.start).is_some_and(|words| is_evaluated(&words, &script[it.range.end..]))
    })
}

/// The kubelet pastes `$(NAME)` into the script before the shell starts. As a mere argument it is more likely to hold a
/// placeholder, unless the script gives that a value.
fn is_pasted_to_run(script: &str, entry: &str, inner: &str) -> bool {
    let (mut cursor, own_values) = (CommandCursor::new(script), OwnValues::new(script, inner, "", None));
    script.match_indices(&format!("$({entry})")).any(|(at, _)| {
        own_values.at(at) != OwnValue::Unset
            || cursor.words_before(at).is_some_and(|words| words.is_empty() || is_evaluated(&words, &script[at..]))
    })
}

/// Whether a command that starts with `words` has its next word expanded a second time. The script goes on with `after`.
fn is_evaluated(words: &[&str], after: &str) -> bool {
    let expands_input = |program: &str| is_shell(program) || program == "envsubst";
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

/// Moves forward through a script, and knows in which command it stands. Text between single quotes counts as a script
/// of its own, since only another shell would expand it.
struct CommandCursor<'a> {
    script: &'a str,
    at: usize,
    command_start: usize,
    /// Each quote or bracket that is open, with the start of the command around it.
    open: Vec<(u8, usize)>,
}

impl<'a> CommandCursor<'a> {
    fn new(script: &'a str) -> Self {
        Self { script, at: 0, command_start: 0, open: Vec::new() }
    }

    /// The words from the program up to `place`, or `None` if that is escaped or in a comment.
    fn words_before(&mut self, place: usize) -> Option<Vec<&'a str>> {
        while self.at < place {
            self.step();
        }
        if self.at > place {
            return None;
        }
        let command = &self.script[self.command_start..place];
        Some(command.split([' ', '\t', '\n', '\\', '"', '\'']).filter(|word| !word.is_empty()).collect())
    }

    fn step(&mut self) {
        let bytes = self.script.as_bytes();
        let (byte, previous) = (bytes[self.at], bytes[..self.at].last().copied().unwrap_or(b'\n'));
        let innermost = self.open.last().map(|(mark, _)| *mark);
        let is_quoted = innermost == Some(b'"');
        self.at += 1;
        let closed = match (innermost, byte) {
            (_, b'\'' | b'`') => self.open.iter().rposition(|(mark, _)| *mark == byte),
            (Some(b'"'), b'"') | (Some(b'('), b')') => Some(self.open.len() - 1),
            _ => None,
        };
        if let Some(depth) = closed {
            self.command_start = self.open[depth].1;
            self.open.truncate(depth);
            return;
        }
        match byte {
            b'\\' => self.at += 1,
            b'"' => self.open.push((byte, self.command_start)),
            b'(' | b'\'' | b'`' if !is_quoted || byte == b'`' || byte == b'(' && previous == b'$' => {
                self.open.push((byte, self.command_start));
                self.command_start = self.at;
            }
            _ if is_quoted => {}
            b'#' if previous.is_ascii_whitespace() => {
                self.at += bytes[self.at..].iter().take_while(|byte| **byte != b'\n').count();
            }
            b'&' if previous == b'>' => {}
            b' ' | b'\t' if precedes_program(&self.script[self.command_start..self.at - 1]) => {
                self.command_start = self.at;
            }
            b'\n' | b';' | b'&' | b'|' | b')' => self.command_start = self.at,
            _ => {}
        }
    }
}

/// Whether the `start` of a command is only a keyword, an assignment or the head of a function.
fn precedes_program(start: &str) -> bool {
    const KEYWORDS: [&str; 11] = ["if", "elif", "then", "else", "do", "while", "until", "!", "time", "command", "exec"];
    let start = start.trim_start_matches(['\\', '\n']);
    let is_assignment = scan::name_at(start).is_some_and(|name| start[name.len()..].starts_with('='));
    start.is_empty() || KEYWORDS.contains(&start) || is_assignment || start.ends_with('{')
}
