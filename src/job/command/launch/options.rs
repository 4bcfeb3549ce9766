//! Reads a launcher's own options by its grammar.

use super::grammar::{Flag, FlagSyntax, Grammar, Takes};
use crate::base::words;
use crate::job::command::{Setting, UNKNOWN, Word, has_part, is_among, is_python};

pub const ONE_WORD_EACH: &str = "give each word its own item, with no quotes around several";

/// Something on a launcher's line that stops it at start.
pub struct Mistake {
    pub at: Word,
    pub kind: MistakeKind,
    pub message: String,
    pub help: String,
}

#[derive(PartialEq, Eq)]
pub enum MistakeKind {
    /// A flag has no dashes, or a typographic one. This is how to write it.
    LacksDashes(String),
    /// There is no such flag, and this one is meant.
    Misspelt(String),
    NotANumber,
    /// One word holds a flag and its value, or a key and its value.
    Joined,
    /// It is a mistake only if this holds of the image.
    Assuming(&'static str),
    Other,
}

#[derive(Default)]
pub struct Options {
    /// The launcher's name in messages.
    pub launcher: &'static str,
    /// Each value under its flag's name. The value of a pair has the key as its name.
    flags: Vec<(&'static str, Word)>,
    /// The program to start, and its arguments.
    pub operands: Vec<Word>,
    /// The first word that is not understood.
    pub unread: Option<Word>,
    /// Whether an unknown variable may hold more flags.
    pub is_open: bool,
    pub mistakes: Vec<Mistake>,
}

impl Options {
    /// The options of a program that takes no other to start, such as a server. All its words are operands.
    pub fn none(words: &[Word]) -> Self {
        Self { operands: words.to_vec(), ..Self::default() }
    }

    pub fn read(launcher: &'static str, grammar: &Grammar, arguments: &[Word]) -> Self {
        let (mut options, mut rest) = (Self { launcher, ..Self::default() }, arguments);
        while let [word, after @ ..] = rest {
            let is_unknown_flag = word.text.starts_with('-') && spelling(word).contains(UNKNOWN);
            if word.is_opaque() || is_unknown_flag && short_flag(grammar, word).is_none() {
                // The last word can only be the program.
                options.is_open = !after.is_empty();
                options.unread = options.unread.or(options.is_open.then(|| word.clone()));
                break;
            }
            // Python's argparse takes a word with a blank in it for no flag.
            let has_blank = grammar.syntax != FlagSyntax::Mpi && spelling(word).contains(char::is_whitespace);
            if word.text == "--" || !word.text.starts_with('-') || has_blank && short_flag(grammar, word).is_none() {
                rest = if word.text == "--" { after } else { rest };
                rest.first().into_iter().for_each(|program| options.check_program(grammar, program));
                break;
            }
            rest = &after[options.take(grammar, word, after)..];
        }
        options.operands = rest.to_vec();
        options
    }

    /// Takes in one flag, and returns how many of the words `after` it are its values.
    fn take(&mut self, grammar: &Grammar, word: &Word, after: &[Word]) -> usize {
        let (launcher, mut spelling, is_argparse) = (self.launcher, spelling(word), grammar.syntax != FlagSyntax::Mpi);
        if !is_argparse && let Some(both) = joined(grammar, word, after) {
            let message = format!("{both} is one argument where {launcher} needs two, so it stops at start");
            self.note(both, MistakeKind::Joined, message, "give each word its own item");
        }
        let mut attached = word.text.get(spelling.len() + 1..);
        if let Some(flag) = short_flag(grammar, word) {
            let rest = &word.text[2..];
            if flag.takes == Takes::Nothing {
                self.flags.push((flag.name, word.value_of(&word.text[..2], "1")));
                return self.take(grammar, &word.value_of("", &format!("-{rest}")), after);
            }
            (spelling, attached) = (&word.text[..2], Some(rest));
        }
        let Some(Flag { name, takes }) = grammar.find(spelling) else {
            grammar.meant(spelling).into_iter().for_each(|meant| self.note_misspelt(word, meant));
            self.unread.get_or_insert_with(|| word.clone());
            return usize::from(attached.is_none() && looks_like_value(after));
        };
        let lacks_dash = is_argparse && spelling.len() > 2 && !spelling.starts_with("--");
        if lacks_dash && !is_among("-np -cb -prefix-timestamp", spelling) {
            self.note_misspelt(word, format!("-{spelling}"));
        }
        let (value, used) = match (takes, attached, after) {
            (Takes::Nothing, Some(_), _) if is_argparse => {
                self.stop(word, &format!("takes no value for `{spelling}`"), "remove the value");
                return 0;
            }
            (_, Some(value), _) => (word.value_of(spelling, value), 0),
            (Takes::Nothing, None, _) => (word.value_of(spelling, "1"), 0),
            (Takes::Pair, None, [key, value, ..]) if !key.text.contains('=') => {
                if name == "mca" && is_interpreter(value) {
                    self.stop(key, &format!("finds no value for {key}"), "give it one, or remove it");
                    return 1;
                }
                (value.value_of(&key.text, &value.text), 2)
            }
            (Takes::Pair, None, [pair, ..]) => {
                let (key, value) = pair.text.split_once('=').unwrap_or((&pair.text, ""));
                (pair.value_of(key, value), 1)
            }
            (_, None, [value, ..]) if !lacks_value(grammar, name, value) => (value.value_of(spelling, &value.text), 1),
            _ => {
                self.stop(word, &format!("finds no value for {word}"), "give it one, or remove it");
                return 0;
            }
        };
        if takes == Takes::Number && value.is_known() {
            self.check_number(name, &value);
        }
        self.flags.push((name, value));
        used
    }

    fn check_number(&mut self, flag: &str, value: &Word) {
        // torchrun reads its two counts later, since they may be a range or a keyword.
        let is_keyword = matches!(flag, "nnodes" | "nproc_per_node")
            && !value.text.is_empty()
            && value.text.trim().chars().all(|c| c.is_ascii_alphanumeric() || ":-".contains(c));
        if !is_keyword && value.text.trim().parse::<i64>().is_err() {
            let help = match value.text.contains('$') {
                true => "take away the single quotes, inside which no variable is replaced",
                false => "write the bare number; in a list item, quotes after `=` reach the program",
            };
            let message = format!("{value} is no number, so {} stops at start", self.launcher);
            self.note(value, MistakeKind::NotANumber, message, help);
        }
    }

    fn check_program(&mut self, grammar: &Grammar, program: &Word) {
        let bare = spelling(program).trim_start_matches(['–', '—', '−']);
        // Flags such as `output` and `timeout` are good names for programs too.
        let is_no_program = bare.len() < spelling(program).len() || bare.contains(['-', '_']) || bare == "mca";
        let is_flag =
            |Flag { name, takes }| !name.ends_with('*') && (is_no_program || takes == Takes::Number && bare.len() > 1);
        if !bare.contains('.') && grammar.exactly(bare).is_some_and(is_flag) {
            let (launcher, flag) = (self.launcher, format!("--{bare}"));
            let message =
                format!("{program} lacks the dashes of a flag, so {launcher} takes it for the program to start");
            self.note(program, MistakeKind::LacksDashes(flag.clone()), message, &format!("write `{flag}`"));
        }
    }

    /// Judges the operand of a launcher that runs it with Python.
    pub fn expect_script(&mut self, launcher: &Word) {
        let Some(script) = self.operands.first().cloned() else {
            return self.stop(launcher, "is given no script", "name it after the flags, on the same line");
        };
        let (text, has_python, is_module) = (script.text.as_str(), !self.has("no_python"), self.has("module"));
        let (problem, help) = if !has_python && is_module {
            ("refuses both `--no-python` and `-m` for", "keep one of them")
        } else if has_python && is_python(text) {
            ("starts Python itself, and finds no script named", "name only the script")
        } else if is_module && text.ends_with(".py") {
            ("finds no module named", "remove `-m`, or the `.py`")
        } else if has_python && text.ends_with(".sh") {
            ("hands Python the shell script", "pass `--no-python`")
        } else if has_python && matches!(text, "true" | "True" | "false" | "False") {
            ("finds no script named", "remove it, since the flag before it takes no value")
        } else if text.trim().is_empty() || text.starts_with('-') || has_part(text, " -") || has_part(text, ".py ") {
            ("finds no script named", ONE_WORD_EACH)
        } else {
            return;
        };
        self.stop(&script, &format!("{problem} {script}"), help);
    }

    /// Notes a mistake if the value is known, and `holds` is false for it.
    pub fn require(&mut self, setting: &Setting, holds: impl Fn(&str) -> bool, help: &str) {
        if let Some(value) = setting.known().filter(|value| !holds(&value.text)) {
            self.stop(value, &format!("refuses {value}"), help);
        }
    }

    /// Notes a mistake whose message is the launcher's name and then `problem`.
    pub fn stop(&mut self, at: &Word, problem: &str, help: &str) {
        self.note(at, MistakeKind::Other, format!("{} {problem}, so it stops at start", self.launcher), help);
    }

    pub fn note(&mut self, at: &Word, kind: MistakeKind, message: String, help: &str) {
        self.mistakes.push(Mistake { at: at.clone(), kind, message, help: help.into() });
    }

    fn note_misspelt(&mut self, flag: &Word, meant: String) {
        self.note(flag, MistakeKind::Misspelt(meant.clone()), self.lacks(flag), &format!("did you mean `{meant}`?"));
    }

    /// The message for a flag that the launcher does not have.
    pub fn lacks(&self, flag: &Word) -> String {
        format!("{} has no flag `{}`, so it stops at start", self.launcher, words::excerpt(spelling(flag)))
    }

    /// Turns a switch on if the variable that stands for it is a number other than 0.
    pub fn switch_on_by(&mut self, name: &'static str, variable: &Setting) {
        if let Some((1.., word)) = variable.number() {
            self.flags.push((name, word.clone()));
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|(own, _)| *own == name)
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &Word> {
        self.flags.iter().filter(move |(own, _)| *own == name).map(|(_, value)| value)
    }

    /// The first value that `=` joins to its flag.
    pub fn attached(&self) -> Option<&Word> {
        let is_attached = |value: &&Word| {
            value.name.starts_with('-')
                && value.written.text().strip_prefix(value.name.as_str()).is_some_and(|rest| rest.starts_with('='))
        };
        self.flags.iter().map(|(_, value)| value).find(is_attached)
    }

    /// The first of these flags that is given.
    pub fn any(&self, names: &[&str]) -> Option<&Word> {
        self.flags.iter().find(|(own, _)| names.contains(own)).map(|(_, value)| value)
    }

    /// The last value of a flag, which may be named with its dashes.
    pub fn get(&self, name: &str) -> Setting {
        match self.all(name.trim_start_matches('-')).last() {
            Some(value) => value.clone().into(),
            None if self.is_open => Setting::unknown(),
            None => Setting::Unset,
        }
    }
}

/// The flag of `--flag=value`.
pub fn spelling(word: &Word) -> &str {
    &word.text[..word.text.bytes().position(|byte| byte == b'=').unwrap_or(word.text.len())]
}

/// The flag of one letter that starts a longer word, as in `-t3` or `-qm`.
fn short_flag(grammar: &Grammar, word: &Word) -> Option<Flag> {
    /// This bounds the recursion of [`Options::take`].
    const MOST_SWITCHES: usize = 8;
    let spelling = spelling(word);
    if grammar.syntax == FlagSyntax::Mpi || spelling.starts_with("--") || spelling.len() <= 2 {
        return None;
    }
    let flag = grammar.exactly(spelling.get(..2)?)?;
    let is_followed = flag.takes != Takes::Nothing
        || spelling.len() < MOST_SWITCHES && spelling.get(2..3).is_some_and(|next| grammar.exactly(next).is_some());
    (is_followed && grammar.exactly(spelling).is_none()).then_some(flag)
}

/// The word, at or after `flag`, that should be two.
fn joined<'w>(grammar: &Grammar, flag: &'w Word, after: &'w [Word]) -> Option<&'w Word> {
    let start = |word: &'w Word| word.text.trim().split_once(' ').map(|(start, _)| start);
    match start(flag) {
        Some(start) => grammar.exactly(start).and(Some(flag)),
        None => {
            let key = after.first().filter(|key| start(key).is_some_and(|key| !key.contains('=')))?;
            (grammar.exactly(&flag.text)?.takes == Takes::Pair).then_some(key)
        }
    }
}

/// Whether a word is Python itself, as opposed to a value such as `PYTHONPATH=/opt/lib/python3.12` or `/src/python`.
fn is_interpreter(word: &Word) -> bool {
    is_python(&word.text)
        && !word.text.contains('=')
        && word.text.rsplit_once('/').is_none_or(|(folder, _)| folder.ends_with("bin"))
}

fn lacks_value(grammar: &Grammar, flag: &str, next: &Word) -> bool {
    let holds_flags = flag.ends_with("args");
    !holds_flags && (is_interpreter(next) || next.text.starts_with("--") && grammar.exactly(spelling(next)).is_some())
}

/// Guesses whether the first of the words after an unknown flag is its value, as opposed to the program.
fn looks_like_value(after: &[Word]) -> bool {
    let is_program = |word: &Word| is_interpreter(word) || word.text.ends_with(".py") || word.text.ends_with(".sh");
    let [value, next, ..] = after else { return false };
    let goes_on = is_program(next) || next.text.starts_with('-') && !value.text.contains('/');
    goes_on && !value.text.starts_with('-') && !is_program(value)
}
