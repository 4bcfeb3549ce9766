//! From a word as it is written to the arguments that it becomes: braces, quotes, substitutions and splitting.

use brush_parser::word::{BraceExpressionMember, BraceExpressionOrText, WordPiece, WordPieceWithSource};

use super::names::is_name;
use super::shell::Shell;
use super::slips::SlipKind;
use super::state::Status;
use super::syntax::{self, ScriptText};
use super::word::{Origin, UNKNOWN, Word};
use crate::yaml::Text;

const MOST_FIELDS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Fields,
    /// One text, as for an assignment.
    Whole,
    /// One text, with a backslash before each character that was quoted.
    Pattern,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    Quoted,
    /// Text of the script outside quotes, which is never split.
    Bare,
    /// The result of an expansion outside quotes.
    Split,
}

/// The arguments that one word has become so far.
pub struct Fields<'w> {
    /// An empty word at its place in the script.
    pub at: &'w Word,
    pub wanted: Wanted,
    done: Vec<Word>,
    current: Option<Word>,
    /// Whether blanks have just ended a field, so that a separator after them makes no empty one.
    follows_blank: bool,
    is_glob: bool,
    /// What this word's fields assume, even if the part that assumes it is empty.
    assumes: Option<Text>,
}

impl<'w> Fields<'w> {
    fn new(at: &'w Word, wanted: Wanted) -> Self {
        Self { at, wanted, done: Vec::new(), current: None, follows_blank: false, is_glob: false, assumes: None }
    }

    pub fn current(&mut self) -> &mut Word {
        self.follows_blank = false;
        self.current.get_or_insert_with(|| self.at.clone())
    }

    pub fn end_field(&mut self) {
        let Some(mut field) = self.current.take() else { return };
        // No file has a name like a flag or a setting, so such a pattern stays as it is.
        let is_glob = std::mem::take(&mut self.is_glob) && !field.text.starts_with('-') && !field.text.contains('=');
        if is_glob || self.done.len() >= MOST_FIELDS {
            self.done.truncate(MOST_FIELDS);
            field = Word { may_split: true, ..field.derive(None::<&str>) };
        }
        field.assumes = field.assumes.or_else(|| self.assumes.clone());
        self.done.push(field);
    }

    /// The `separators` are `None` if `IFS` is unknown.
    fn add(&mut self, value: &Word, quoting: Quoting, separators: Option<&str>) {
        if self.wanted == Wanted::Pattern && quoting == Quoting::Quoted {
            let escaped: String = value.text.chars().flat_map(|c| ['\\', c]).collect();
            return self.current().append(&value.derive(Some(escaped)));
        }
        if self.wanted != Wanted::Fields || quoting == Quoting::Quoted {
            return self.current().append(value);
        }
        self.assumes = self.assumes.take().or_else(|| value.assumes.clone());

        let text = if separators.is_some() { value.text.as_str() } else { "\u{FFFC}" };
        let is_separator = |c: char| separators.is_some_and(|all| all.contains(c));
        for part in text.split_inclusive(is_separator) {
            let field = part.strip_suffix(is_separator).unwrap_or(part);
            if !field.is_empty() {
                let mut value = value.value_of("", field);
                // Which of several words had the origin is lost, unless it is the unknown one.
                if value.is_known() && field.len() < text.trim().len() {
                    value.origin = Origin::Other;
                }
                self.is_glob |= field.contains(['*', '?']) || ['/', '[', ']'].iter().all(|&c| field.contains(c));
                let is_one_word = value.differs_by_pod() || value.origin == Origin::Gpus;
                self.current().may_split |= !value.is_known() && !is_one_word;
                self.current().append(&value);
            }
            match &part[field.len()..] {
                "" => {}
                " " | "\t" | "\n" => {
                    self.follows_blank |= self.current.is_some();
                    self.end_field();
                }
                _ if std::mem::take(&mut self.follows_blank) => {}
                _ => {
                    self.current();
                    self.end_field();
                }
            }
        }
    }
}

impl Shell<'_, '_> {
    pub fn fields(&mut self, text: &str, at: &Word) -> Vec<Word> {
        // Most words have nothing to expand.
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./=:,".contains(&byte)) {
            return vec![Word { text: text.into(), ..at.clone() }];
        }
        let mut fields = Fields::new(at, Wanted::Fields);
        if !may_have_braces(text) {
            self.expand(text, Quoting::Bare, &mut fields);
        } else if let Some(texts) = syntax::braces(text).and_then(|parts| spell_out(&parts)) {
            for text in texts {
                self.expand(&text, Quoting::Bare, &mut fields);
                fields.end_field();
            }
        } else {
            self.add(&Word::open(), Quoting::Split, &mut fields);
        }
        fields.end_field();
        // The image may fill `${FLAGS:-}` with anything.
        if fields.done.is_empty() && fields.assumes.is_some() {
            return vec![Word { written: at.written.clone(), ..Word::unknown_list(Origin::Other) }];
        }
        fields.done
    }

    /// An assignment after `export` or its kin is split only if it has braces to expand.
    pub fn declared(&mut self, text: &str, at: &Word) -> Vec<Word> {
        let texts = if may_have_braces(text) { syntax::braces(text).and_then(|parts| spell_out(&parts)) } else { None };
        if texts.is_some_and(|texts| texts.len() > 1) { self.fields(text, at) } else { vec![self.whole(text, at)] }
    }

    pub fn whole(&mut self, text: &str, at: &Word) -> Word {
        self.one(text, Fields::new(at, Wanted::Whole))
    }

    pub fn pattern(&mut self, text: &str, at: &Word) -> Word {
        self.one(text, Fields::new(at, Wanted::Pattern))
    }

    fn one(&mut self, text: &str, mut fields: Fields) -> Word {
        self.expand(text, Quoting::Bare, &mut fields);
        std::mem::take(fields.current())
    }

    pub fn here_document(&mut self, text: &str, at: &Word) -> Word {
        let mut fields = Fields::new(at, Wanted::Whole);
        // A backslash that is itself escaped continues no line.
        let joined = Vec::from_iter(text.split(r"\\").map(|part| part.replace("\\\n", ""))).join(r"\\");
        let Some(pieces) = syntax::here_document(&joined) else { return at.derive(None::<&str>) };
        self.pieces(&pieces, Quoting::Quoted, &mut fields);
        std::mem::take(fields.current())
    }

    pub fn split(&mut self, line: &Word) -> Vec<Word> {
        let at = line.derive(Some(""));
        let mut fields = Fields::new(&at, Wanted::Fields);
        self.add(line, Quoting::Split, &mut fields);
        fields.end_field();
        fields.done
    }

    pub fn add(&mut self, value: &Word, quoting: Quoting, fields: &mut Fields) {
        self.spend(value.text.len() / 1024);
        if quoting != Quoting::Split {
            return fields.add(value, quoting, Some(""));
        }
        let set = self.state.variables.find("IFS").and_then(|variable| variable.items.as_ref()?.first());
        fields.add(value, quoting, set.map_or(Some(" \t\n"), |set| set.is_known().then_some(&*set.text)));
    }

    /// `quoting` is that of the plain text in the word.
    pub fn expand(&mut self, text: &str, quoting: Quoting, fields: &mut Fields) {
        let has_home =
            || text.starts_with('~') && quoting != Quoting::Quoted || text.contains("=~/") || text.contains(":~/");
        if text.contains('~') && has_home() {
            self.add(&Word::open(), Quoting::Quoted, fields);
        }
        if !text.contains(['$', '`', '\\', '\'', '"']) {
            return self.add(&Word::plain(text.trim_start_matches('~')), quoting, fields);
        }
        // Inside double quotes, the default of `${NAME:-default}` follows rules of its own.
        let is_followed = quoting != Quoting::Quoted || !text.contains(['\'', '\\']);
        match if is_followed { self.files.parser.pieces(text) } else { None } {
            Some(pieces) => self.nested(|shell| shell.pieces(&pieces, quoting, fields)),
            None => self.add(&Word::open(), Quoting::Split, fields),
        }
    }

    fn pieces(&mut self, pieces: &[WordPieceWithSource], quoting: Quoting, fields: &mut Fields) {
        let of_result = if quoting == Quoting::Quoted { Quoting::Quoted } else { Quoting::Split };
        for piece in pieces {
            let (value, quoting) = match &piece.piece {
                WordPiece::Text(text) => (Word::plain(text), quoting),
                WordPiece::SingleQuotedText(text) => (Word::plain(text), Quoting::Quoted),
                WordPiece::EscapeSequence(text) => (Word::plain(&text[1..]), Quoting::Quoted),
                WordPiece::AnsiCQuotedText(text) => (Word::default().derive(unescape(text)), Quoting::Quoted),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    if inner.is_empty() {
                        fields.current();
                    }
                    self.pieces(inner, Quoting::Quoted, fields);
                    continue;
                }
                WordPiece::ParameterExpansion(expression) => {
                    self.parameter(expression, of_result, fields);
                    continue;
                }
                WordPiece::BackquotedCommandSubstitution(text) if text.contains('\\') => (Word::open(), of_result),
                WordPiece::CommandSubstitution(text) | WordPiece::BackquotedCommandSubstitution(text) => {
                    (self.capture(text, fields.at), of_result)
                }
                WordPiece::ArithmeticExpression(sum) => (self.sum(&sum.value, fields.at), of_result),
                WordPiece::TildeExpansion(_) => (Word::open(), Quoting::Quoted),
            };
            self.add(&value, quoting, fields);
        }
    }

    /// What `$(text)` prints.
    fn capture(&mut self, text: &str, at: &Word) -> Word {
        let is_variable = is_name(text)
            && !text.contains(char::is_lowercase)
            && !self.state.functions.iter().any(|it| it.name == text);
        if is_variable && self.script.files.iter().any(|file| **file == at.written.string) {
            self.slip(SlipKind::VariableAsCommand, &at.written);
        }
        let text = text.trim_start().strip_prefix('<').map_or_else(|| text.into(), |file| format!("cat {file}"));
        let (outer, input) = (std::mem::take(&mut self.state.output), self.input.take());
        self.subshell(|shell| {
            shell.context.is_captured = true;
            shell.state.options.errexit &= shell.context.is_sh;
            if !shell.read(ScriptText { script: at.value_of("", &text), ..ScriptText::default() }) {
                shell.state.output = Word::open();
                shell.set_status(Status::Presumed);
            }
        });
        self.input = input;
        let mut output = std::mem::replace(&mut self.state.output, outer);
        output.text.truncate(output.text.trim_end_matches('\n').len());
        output
    }
}

fn may_have_braces(text: &str) -> bool {
    text.match_indices('{').any(|(at, _)| !text[..at].ends_with('$')) && (text.contains(',') || text.contains(".."))
}

/// The texts that `a{b,c}` and `{1..3}` stand for.
fn spell_out(parts: &[BraceExpressionOrText]) -> Option<Vec<String>> {
    parts.iter().try_fold(vec![String::new()], |starts, part| {
        let mut ends = Vec::new();
        match part {
            BraceExpressionOrText::Text(text) => ends.push(text.clone()),
            BraceExpressionOrText::Expr(members) => {
                for member in members {
                    match member {
                        BraceExpressionMember::Child(parts) => ends.extend(spell_out(parts)?),
                        BraceExpressionMember::NumberSequence { start, end, increment: 1 } if start <= end => {
                            ends.extend((*start..=*end).take(MOST_FIELDS).map(|number| number.to_string()));
                        }
                        _ => return None,
                    }
                }
            }
        }
        let spell = || starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect();
        (starts.len() * ends.len() < MOST_FIELDS).then(spell)
    })
}

/// The text of `$'…'`, of a format of `printf` or of a set of `tr`, if it has only the usual escapes.
pub fn unescape(text: &str) -> Option<String> {
    let text = text.replace("\\n", "\n").replace("\\t", "\t");
    (!text.contains(['\\', UNKNOWN])).then_some(text)
}
