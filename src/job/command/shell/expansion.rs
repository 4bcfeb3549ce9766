//! From a word as it is written to the arguments that it becomes: braces, quotes, substitutions and splitting.

use brush_parser::word::{BraceExpressionMember, BraceExpressionOrText, WordPiece, WordPieceWithSource};

use super::Shell;
use super::state::Status;
use super::text::ScriptText;
use crate::job::command::names::is_name;
use crate::job::command::slips::SlipKind;
use crate::job::command::syntax;
use crate::job::command::word::{Origin, UNKNOWN, Word, is_known};
use crate::yaml::Text;

const MOST_FIELDS: usize = 1000;

/// What a word is expanded into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    /// Any number of arguments.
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
    /// The fields that have ended. This word's start at the position `first`.
    done: Vec<Word>,
    first: usize,
    current: Option<Word>,
    /// Whether blanks have just ended a field, so that a separator after them makes no empty one.
    follows_blank: bool,
    is_glob: bool,
    /// The variable that the image is assumed not to set. It holds for all fields, even if it added nothing to them.
    assumes: Option<Text>,
}

impl<'w> Fields<'w> {
    fn new(at: &'w Word, wanted: Wanted) -> Self {
        let (done, first) = (Vec::new(), 0);
        Self { at, wanted, done, first, current: None, follows_blank: false, is_glob: false, assumes: None }
    }

    /// The one text of a word that is not split.
    fn into_one(self) -> Word {
        self.current.unwrap_or_else(|| self.at.clone())
    }

    pub fn current(&mut self) -> &mut Word {
        self.follows_blank = false;
        self.current.get_or_insert_with(|| self.at.clone())
    }

    pub fn end_field(&mut self) {
        let Some(mut field) = self.current.take() else { return };
        // No file has a name like a flag or a setting, so such a pattern stays as it is.
        let is_glob = std::mem::take(&mut self.is_glob) && !field.text.starts_with('-') && !field.text.contains('=');
        if is_glob || self.done.len() >= self.first + MOST_FIELDS {
            self.done.truncate(self.first + MOST_FIELDS);
            field = Word { may_split: true, ..field.derive(None::<&str>) };
        }
        if field.assumes.is_none() {
            field.assumes.clone_from(&self.assumes);
        }
        self.done.push(field);
    }

    /// Adds a text that depends on what `source` does. The `separators` are `None` if `IFS` is unknown.
    fn add(&mut self, text: &str, source: &Word, quoting: Quoting, separators: Option<&str>) {
        if self.wanted == Wanted::Pattern && quoting == Quoting::Quoted {
            let escaped: String = text.chars().flat_map(|c| ['\\', c]).collect();
            return self.current().append(&source.derive(Some(escaped)));
        }
        if self.wanted != Wanted::Fields || quoting == Quoting::Quoted {
            return self.current().append_part(text, source);
        }
        if self.assumes.is_none() {
            self.assumes.clone_from(&source.assumes);
        }
        let (text, separators) = separators.map_or(("\u{FFFC}", ""), |separators| (text, separators));
        let is_separator = |c: char| separators.chars().any(|separator| separator == c);
        for part in text.split_inclusive(is_separator) {
            let field = part.strip_suffix(is_separator).unwrap_or(part);
            // A value has one origin for all its fields. It is sure to be true only of the unknown ones.
            if !field.is_empty() && source.origin != Origin::Other && is_known(field) && field.len() < text.trim().len()
            {
                self.add_unquoted(field, &Word { origin: Origin::Other, ..source.derive(Some("")) });
            } else if !field.is_empty() {
                self.add_unquoted(field, source);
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

    fn add_unquoted(&mut self, text: &str, source: &Word) {
        self.is_glob |= text.bytes().any(|byte| matches!(byte, b'*' | b'?'))
            || ['[', ']', '/'].into_iter().all(|sign| text.contains(sign));
        let is_one_word = source.differs_by_pod() || matches!(source.origin, Origin::Gpus);
        let field = self.current();
        field.may_split |= !is_one_word && !is_known(text);
        field.append_part(text, source);
    }
}

impl Shell<'_, '_> {
    /// Adds the arguments that a word becomes to `words`. `at` is an empty word at its place.
    pub fn fields(&mut self, text: &str, mut at: Word, words: &mut Vec<Word>) {
        // Most words have nothing to expand.
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b','..=b':' | b'_' | b'=');
        if !text.is_empty() && text.bytes().all(is_plain) {
            at.text = text.into();
            return words.push(at);
        }
        let mut fields = Fields { first: words.len(), done: std::mem::take(words), ..Fields::new(&at, Wanted::Fields) };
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
        if fields.done.len() == fields.first && fields.assumes.is_some() {
            fields.done.push(Word { written: at.written.clone(), ..Word::unknown_list(Origin::Other) });
        }
        *words = fields.done;
    }

    /// An assignment after `export` or its kin is split only if it has braces to expand.
    pub fn declared(&mut self, text: &str, at: Word, words: &mut Vec<Word>) {
        let texts = if may_have_braces(text) { syntax::braces(text).and_then(|parts| spell_out(&parts)) } else { None };
        if texts.is_some_and(|texts| texts.len() > 1) {
            self.fields(text, at, words);
        } else {
            words.push(self.whole(text, &at));
        }
    }

    pub fn whole(&mut self, text: &str, at: &Word) -> Word {
        self.one(text, Fields::new(at, Wanted::Whole))
    }

    pub fn pattern(&mut self, text: &str, at: &Word) -> Word {
        self.one(text, Fields::new(at, Wanted::Pattern))
    }

    fn one(&mut self, text: &str, mut fields: Fields) -> Word {
        self.expand(text, Quoting::Bare, &mut fields);
        fields.into_one()
    }

    pub fn here_document(&mut self, text: &str, at: &Word) -> Word {
        let mut fields = Fields::new(at, Wanted::Whole);
        // A backslash that is itself escaped continues no line.
        let joined = Vec::from_iter(text.split(r"\\").map(|part| part.replace("\\\n", ""))).join(r"\\");
        let Some(pieces) = syntax::here_document(&joined) else { return at.derive(None::<&str>) };
        self.pieces(&pieces, Quoting::Quoted, &mut fields);
        fields.into_one()
    }

    pub fn split(&mut self, line: &Word) -> Vec<Word> {
        let at = line.derive(Some(""));
        let mut fields = Fields::new(&at, Wanted::Fields);
        self.add(line, Quoting::Split, &mut fields);
        fields.end_field();
        fields.done
    }

    pub fn add(&mut self, value: &Word, quoting: Quoting, fields: &mut Fields) {
        self.add_part(&value.text, value, quoting, fields);
    }

    /// Adds text of the script itself.
    fn add_text(&mut self, text: &str, quoting: Quoting, fields: &mut Fields) {
        self.add_part(text, const { &Word::EMPTY }, quoting, fields);
    }

    fn add_part(&mut self, text: &str, source: &Word, quoting: Quoting, fields: &mut Fields) {
        self.spend(text.len() / 1024);
        if quoting != Quoting::Split || fields.wanted != Wanted::Fields {
            return fields.add(text, source, quoting, Some(""));
        }
        let set = self.state.variables.find("IFS").and_then(|variable| variable.items.as_ref()?.first());
        fields.add(text, source, quoting, set.map_or(Some(" \t\n"), |set| set.is_known().then_some(&*set.text)));
    }

    /// `quoting` is that of the plain text in the word.
    pub fn expand(&mut self, text: &str, quoting: Quoting, fields: &mut Fields) {
        let has_home =
            || text.starts_with('~') && quoting != Quoting::Quoted || text.contains("=~/") || text.contains(":~/");
        if text.contains('~') && has_home() {
            self.add(&Word::open(), Quoting::Quoted, fields);
        }
        if !text.bytes().any(|byte| matches!(byte, b'$' | b'`' | b'\\' | b'\'' | b'"')) {
            return self.add_text(text.trim_start_matches('~'), quoting, fields);
        }
        // In `"${NAME:-default}"`, bash reads single quotes and backslashes otherwise than the parser does.
        let is_followed = quoting != Quoting::Quoted || !text.contains(['\'', '\\']);
        match if is_followed { self.files.parser.pieces(text) } else { None } {
            Some(pieces) => self.nested(|shell| shell.pieces(&pieces, quoting, fields)),
            None => self.add(&Word::open(), Quoting::Split, fields),
        }
    }

    fn pieces(&mut self, pieces: &[WordPieceWithSource], quoting: Quoting, fields: &mut Fields) {
        let of_result = if quoting == Quoting::Quoted { Quoting::Quoted } else { Quoting::Split };
        for piece in pieces {
            match &piece.piece {
                WordPiece::Text(text) => self.add_text(text, quoting, fields),
                WordPiece::SingleQuotedText(text) => self.add_text(text, Quoting::Quoted, fields),
                WordPiece::EscapeSequence(text) => self.add_text(&text[1..], Quoting::Quoted, fields),
                WordPiece::AnsiCQuotedText(text) => {
                    self.add(&Word::EMPTY.derive(unescape(text)), Quoting::Quoted, fields);
                }
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    if inner.is_empty() {
                        fields.current();
                    }
                    self.pieces(inner, Quoting::Quoted, fields);
                }
                WordPiece::ParameterExpansion(expression) => self.parameter(expression, of_result, fields),
                WordPiece::BackquotedCommandSubstitution(text) if text.contains('\\') => {
                    self.add(&Word::open(), of_result, fields);
                }
                WordPiece::CommandSubstitution(text) | WordPiece::BackquotedCommandSubstitution(text) => {
                    let output = self.capture(text, fields.at);
                    self.add(&output, of_result, fields);
                }
                WordPiece::ArithmeticExpression(sum) => {
                    let result = self.sum(&sum.value, fields.at);
                    self.add(&result, of_result, fields);
                }
                WordPiece::TildeExpansion(_) => self.add(&Word::open(), Quoting::Quoted, fields),
            }
        }
    }

    /// What `$(text)` prints.
    fn capture(&mut self, text: &str, at: &Word) -> Word {
        let is_in_file = self.script.files.iter().any(|file| at.written.string == **file);
        let is_function = self.state.functions.iter().any(|it| it.name == text);
        if is_in_file && is_name(text) && !text.contains(char::is_lowercase) && !is_function {
            self.slip(SlipKind::VariableAsCommand, &at.written);
        }
        let script = match text.trim_start().strip_prefix('<') {
            Some(file) => at.value_of("", &format!("cat {file}")),
            None => at.value_of("", text),
        };
        let (outer, input) = (std::mem::take(&mut self.state.output), self.input.take());
        self.subshell(|shell| {
            shell.context.is_captured = true;
            shell.state.options.errexit &= shell.context.is_sh;
            if !shell.read(ScriptText { script, is_written: false, splices: Vec::new() }) {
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
    text.contains('{')
        && text.match_indices('{').any(|(at, _)| !text[..at].ends_with('$'))
        && (text.contains(',') || text.contains(".."))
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
