//! Reads a launcher's own options from a table of its flags.

use crate::base::words;
use crate::job::command::{Setting, Word, is_python};

/// The flags of one launcher. Each list is parted by blanks and has no leading dashes. A `|` joins the spellings of
/// one flag, of which the first is its name, and a final `*` stands for any ending. `-` and `_` count as the same.
pub struct Syntax {
    /// Flags that take a number, or a keyword in its place.
    pub numbers: &'static str,
    pub values: &'static str,
    /// Flags that take a key and a value.
    pub pairs: &'static str,
    pub switches: &'static str,
    /// Whether any prefix that fits one flag will do, as with Python's argparse.
    pub abbreviates: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Number,
    Value,
    Pair,
    Nothing,
}

impl Syntax {
    fn flags(&self) -> impl Iterator<Item = (&'static str, Takes)> {
        let lists = [
            (self.numbers, Takes::Number),
            (self.values, Takes::Value),
            (self.pairs, Takes::Pair),
            (self.switches, Takes::Nothing),
        ];
        lists.into_iter().flat_map(|(list, takes)| list.split_ascii_whitespace().map(move |flag| (flag, takes)))
    }

    /// The flag with exactly this spelling, under its name.
    fn exactly(&self, spelling: &str) -> Option<(&'static str, Takes)> {
        let written = spelling.trim_start_matches('-').replace('-', "_");
        let fits = |own: &str| own.strip_suffix('*').map_or(own == written, |family| written.starts_with(family));
        self.flags().find(|(flag, _)| flag.split('|').any(fits)).map(|(flag, takes)| (name_of(flag), takes))
    }

    pub fn has(&self, word: &str) -> bool {
        word.starts_with("--") && self.exactly(word.split('=').next().unwrap_or(word)).is_some()
    }

    fn find(&self, spelling: &str) -> Option<(&'static str, Takes)> {
        self.exactly(spelling).or_else(|| {
            let written = spelling.strip_prefix("--").filter(|_| self.abbreviates)?.replace('-', "_");
            let mut fitting = self.flags().filter(|(flag, _)| flag.split('|').any(|own| own.starts_with(&written)));
            fitting.next().filter(|_| fitting.next().is_none()).map(|(flag, takes)| (name_of(flag), takes))
        })
    }

    /// The flag that an unknown one is a slip for, in the same style of dashes.
    fn meant(&self, spelling: &str) -> Option<String> {
        const SHORTEST_WORTH_COMPARING: usize = 5;
        let written = Some(spelling.trim_start_matches('-')).filter(|it| it.len() >= SHORTEST_WORTH_COMPARING)?;
        let counts = self.numbers.split(|c: char| c == '|' || c.is_ascii_whitespace());
        let meeting =
            self.values.split_ascii_whitespace().filter(|it| it.starts_with("master") || it.starts_with("rdzv"));
        let meant = words::closest(written, counts.chain(meeting))?;
        Some(format!("--{}", if written.contains('-') { meant.replace('_', "-") } else { meant.into() }))
    }
}

fn name_of(flag: &'static str) -> &'static str {
    flag.split('|').next().unwrap_or(flag)
}

/// Something on a launcher's line that stops it at start.
#[derive(Clone, Debug)]
pub enum Mistake {
    /// The word that is taken for the program is a flag with no dashes, or with a typographic one.
    LacksDashes(Word),
    NotANumber(Word),
    /// One word holds a flag and its value, or a key and its value.
    Joined(Word),
    Misspelt {
        flag: Word,
        meant: String,
    },
    /// `problem` follows the launcher's name. `assumes` is what must hold of the image for it to be one.
    Other {
        at: Word,
        problem: String,
        help: &'static str,
        assumes: Option<&'static str>,
    },
}

#[derive(Default)]
pub struct Options {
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
    /// Stands for a program that is its own launcher.
    pub fn none(words: &[Word]) -> Self {
        Self { operands: words.to_vec(), ..Self::default() }
    }

    pub fn read(syntax: &Syntax, arguments: &[Word]) -> Self {
        let (mut options, mut rest) = (Self::default(), arguments);
        while let [word, after @ ..] = rest {
            if word.is_opaque() || word.text.starts_with('-') && !word.value_of("", spelling(word)).is_known() {
                // The last word can only be the program.
                options.is_open = !after.is_empty();
                options.unread = options.unread.or(Some(word.clone()).filter(|_| options.is_open));
                break;
            }
            // Python's argparse takes a word with a blank in it for no flag.
            let has_blank = syntax.pairs.is_empty() && spelling(word).contains(char::is_whitespace);
            if word.text == "--" || !word.text.starts_with('-') || has_blank {
                rest = if word.text == "--" { after } else { rest };
                options.check_program(syntax, rest.first());
                break;
            }
            rest = &after[options.take(syntax, word, after)..];
        }
        options.operands = rest.to_vec();
        options
    }

    /// Takes in one flag, and returns how many of the words `after` it are its values.
    fn take(&mut self, syntax: &Syntax, word: &Word, after: &[Word]) -> usize {
        self.mistakes.extend(joined(syntax, word, after).cloned().map(Mistake::Joined));
        let spelling = spelling(word);
        let attached = word.text.get(spelling.len() + 1..).map(|value| word.value_of(spelling, value));
        let lacks_dash = syntax.pairs.is_empty() && spelling.len() > 2 && !spelling.starts_with("--");
        if lacks_dash && syntax.exactly(spelling).is_some() {
            self.mistakes.push(Mistake::Misspelt { flag: word.clone(), meant: format!("-{spelling}") });
        }
        let Some((name, takes)) = syntax.find(spelling) else {
            self.mistakes.extend(syntax.meant(spelling).map(|meant| Mistake::Misspelt { flag: word.clone(), meant }));
            self.unread.get_or_insert_with(|| word.clone());
            return usize::from(attached.is_none() && looks_like_value(after));
        };
        let (value, used) = match (takes, attached, after) {
            (Takes::Nothing, Some(_), _) if syntax.pairs.is_empty() => {
                self.stop(word, format!("takes no value for `{spelling}`"), "remove the value");
                return 0;
            }
            (_, Some(value), _) => (value, 0),
            (Takes::Nothing, None, _) => (word.value_of(spelling, "1"), 0),
            (Takes::Pair, None, [key, value, ..])
                if is_interpreter(value) && !key.text.contains('=') && name == "mca" =>
            {
                self.stop(key, format!("finds no value for {key}"), "give it one, or remove it");
                return 1;
            }
            (Takes::Pair, None, [key, value, ..]) if !key.text.contains('=') => {
                (value.value_of(&key.text, &value.text), 2)
            }
            (Takes::Pair, None, [pair, ..]) => {
                let (key, value) = pair.text.split_once('=').unwrap_or((&pair.text, ""));
                (pair.value_of(key, value), 1)
            }
            (_, None, [value, ..]) if !lacks_value(syntax, name, value) => (value.value_of(spelling, &value.text), 1),
            _ => {
                self.stop(word, format!("finds no value for {word}"), "give it one, or remove it");
                return 0;
            }
        };
        // torchrun reads its two counts later, since they may be a range or a keyword.
        let is_number = match name {
            "nnodes" | "nproc_per_node" => {
                !value.text.is_empty()
                    && value.text.trim().chars().all(|c| c.is_ascii_alphanumeric() || ":-".contains(c))
            }
            _ => value.text.trim().parse::<i64>().is_ok(),
        };
        if takes == Takes::Number && value.is_known() && !is_number {
            self.mistakes.push(Mistake::NotANumber(value.clone()));
        }
        self.flags.push((name, value));
        used
    }

    fn check_program(&mut self, syntax: &Syntax, program: Option<&Word>) {
        let Some(program) = program else { return };
        let bare = spelling(program).trim_start_matches(['–', '—', '−']);
        // Flags such as `output` and `timeout` are good names for programs too.
        let is_no_program = bare.len() < spelling(program).len() || bare.contains(['-', '_']) || bare == "mca";
        let is_flag = |(name, takes): (&str, Takes)| {
            !name.ends_with('*') && (is_no_program || takes == Takes::Number && bare.len() > 1)
        };
        if !bare.contains('.') && syntax.exactly(bare).is_some_and(is_flag) {
            self.mistakes.push(Mistake::LacksDashes(program.clone()));
        }
    }

    /// Judges the operand of a launcher that runs it with Python.
    pub fn expect_script(&mut self, launcher: &Word) {
        let Some(script) = self.operands.first().cloned() else {
            return self.stop(launcher, "is given no script".into(), "name it after the flags, on the same line");
        };
        let (problem, help) = match script.text.as_str() {
            _ if self.has("no_python") && self.has("module") => {
                ("refuses both `--no-python` and `-m` for", "keep one of them")
            }
            text if is_python(text) && !self.has("no_python") => {
                ("starts Python itself, and finds no script named", "name only the script")
            }
            text if text.ends_with(".py") && self.has("module") => {
                ("finds no module named", "remove `-m`, or the `.py`")
            }
            text if text.ends_with(".sh") && !self.has("no_python") => {
                ("hands Python the shell script", "pass `--no-python`")
            }
            "true" | "True" | "false" | "False" if !self.has("no_python") => {
                ("finds no script named", "remove it, since the flag before it takes no value")
            }
            text if text.trim().is_empty() || text.starts_with('-') || text.contains(" -") || text.contains(".py ") => {
                ("finds no script named", "give each word its own item, with no quotes around several")
            }
            _ => return,
        };
        self.stop(&script, format!("{problem} {script}"), help);
    }

    pub fn refuse(&mut self, value: Option<&Word>, help: &'static str) {
        if let Some(value) = value {
            self.stop(value, format!("refuses {value}"), help);
        }
    }

    /// Refuses the last value of a flag unless it `holds`.
    pub fn require(&mut self, flag: &str, holds: impl Fn(&str) -> bool, help: &'static str) {
        self.refuse(self.get(flag).known().filter(|value| !holds(&value.text)), help);
    }

    pub fn stop(&mut self, at: &Word, problem: String, help: &'static str) {
        self.note(at, format!("{problem}, so it stops at start"), help, None);
    }

    pub fn note(&mut self, at: &Word, problem: String, help: &'static str, assumes: Option<&'static str>) {
        self.mistakes.push(Mistake::Other { at: at.clone(), problem, help, assumes });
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
    pub fn any(&self, names: &str) -> Option<&Word> {
        let is_listed = |own: &str| names.split_ascii_whitespace().any(|name| name == own);
        self.flags.iter().find(|(own, _)| is_listed(own)).map(|(_, value)| value)
    }

    /// The last value of a flag.
    pub fn get(&self, name: &str) -> Setting {
        match self.all(name).last() {
            Some(value) => value.clone().into(),
            None if self.is_open => Setting::unknown(),
            None => Setting::Unset,
        }
    }
}

fn spelling(word: &Word) -> &str {
    word.text.split('=').next().unwrap_or_default()
}

/// The word, at or after `flag`, that should be two. Python's argparse would split some of these itself.
fn joined<'w>(syntax: &Syntax, flag: &'w Word, after: &'w [Word]) -> Option<&'w Word> {
    let start = |word: &'w Word| word.text.trim().split_once(' ').map(|(start, _)| start);
    if syntax.abbreviates || syntax.pairs.is_empty() {
        return None;
    }
    match syntax.exactly(&flag.text) {
        Some((_, Takes::Pair)) => after.first().filter(|key| start(key).is_some_and(|key| !key.contains('='))),
        _ => start(flag).and_then(|start| syntax.exactly(start)).map(|_| flag),
    }
}

/// Whether a word is Python itself, as opposed to a value such as `PYTHONPATH=/opt/lib/python3.12` or `/src/python`.
fn is_interpreter(word: &Word) -> bool {
    is_python(&word.text)
        && !word.text.contains('=')
        && word.text.rsplit_once('/').is_none_or(|(folder, _)| folder.ends_with("bin"))
}

fn lacks_value(syntax: &Syntax, flag: &str, next: &Word) -> bool {
    let holds_flags = flag.ends_with("args");
    !holds_flags && (is_interpreter(next) || next.text.starts_with("--") && syntax.exactly(spelling(next)).is_some())
}

/// Guesses whether the first of the words after an unknown flag is its value, as opposed to the program.
fn looks_like_value(after: &[Word]) -> bool {
    let is_program = |word: &Word| is_interpreter(word) || word.text.ends_with(".py") || word.text.ends_with(".sh");
    match after {
        [value, next, ..] if !value.text.starts_with('-') && !is_program(value) => {
            is_program(next) || next.text.starts_with('-') && !value.text.contains('/')
        }
        _ => false,
    }
}
