//! brush-parser, kept from the texts on which it would overflow the stack, panic or take exponential time.

use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use brush_parser::word::{BraceExpressionOrText, WordPieceWithSource};
use brush_parser::{ParseError, ParserOptions, SourceSpan, Token, TokenizerError, ast};
use foldhash::HashMap;

use super::names::{is_among, is_name_character};
use super::slips::{self, SlipKind};

// A script that is over one of these limits is not read.
const LONGEST_SCRIPT: usize = 256 * 1024;
const MOST_BRACKETS: usize = 4000;
const DEEPEST_BLOCK: usize = 10;
const DEEPEST_WORD: usize = 8;
const LONGEST_TEST: usize = 200;
/// How many places are tried as the end of a script that does not parse whole.
const MOST_EXITS: usize = 8;
/// The tokenizer does not stop at the end of the text if a here-document with an empty tag is open there. No
/// script holds a NUL, so no tag matches this comment.
const LAST_LINES: &str = "\n\n#\0";

/// Keeps the scripts and the words that it has lately parsed. The Pods of a job, and many jobs of a repo, have the same.
#[derive(Default)]
pub struct Parser {
    scripts: Recent<Arc<Tree>, 128>,
    words: Recent<Option<Arc<[WordPieceWithSource]>>, 4096>,
}

/// What some texts were parsed into. It starts afresh when it has `MOST` of them.
#[derive(Default)]
struct Recent<T, const MOST: usize>(RwLock<HashMap<Box<str>, T>>);

impl<T: Clone, const MOST: usize> Recent<T, MOST> {
    fn get_or(&self, text: &str, parse: impl FnOnce() -> T) -> T {
        if let Some(found) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(text) {
            return found.clone();
        }
        let parsed = parse();
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let forgotten = (known.len() >= MOST).then(|| std::mem::take(&mut *known));
        known.insert(text.into(), parsed.clone());
        // Other threads need not wait while the old trees are freed.
        drop(known);
        drop(forgotten);
        parsed
    }
}

#[derive(Default)]
pub struct Tree {
    /// It is `None` for a text that cannot be read.
    pub program: Option<ast::Program>,
    pub slips: Vec<(SlipKind, Range<usize>)>,
    pub comments: Vec<Range<usize>>,
}

impl Parser {
    pub(super) fn parse(&self, text: &str) -> Arc<Tree> {
        self.scripts.get_or(text, || {
            let brackets = text.bytes().filter(|byte| matches!(byte, b'(' | b'{' | b'[')).count();
            let is_plain = memchr::memchr2(b'\r', b'\0', text.as_bytes()).is_none();
            let is_readable = is_plain && text.len() <= LONGEST_SCRIPT && brackets <= MOST_BRACKETS;
            Arc::new(if is_readable { with_stack(brackets, || parse_to_exit(text)) } else { Tree::default() })
        })
    }

    pub(super) fn pieces(&self, word: &str) -> Option<Arc<[WordPieceWithSource]>> {
        let parse = || brush_parser::word::parse(word, &options());
        self.words.get_or(word, || parse_shallow(word, parse).map(Arc::from))
    }
}

/// Whether a shell that is given `script` would take the text at this position for a comment, or may.
pub fn is_in_comment(script: &str, at: usize) -> bool {
    script[..at].rsplit('\n').next().is_some_and(|line| line.contains('#')) && {
        let tree = Parser::default().parse(script);
        tree.program.is_none() || tree.comments.iter().any(|comment| comment.contains(&at))
    }
}

fn with_stack<T>(levels: usize, work: impl FnOnce() -> T) -> T {
    let bytes = (512 + 16 * levels) * 1024;
    stacker::maybe_grow(bytes, bytes, work)
}

fn options() -> ParserOptions {
    ParserOptions { tilde_expansion_at_word_start: false, ..ParserOptions::default() }
}

/// A shell reads line by line, so it never sees what stands below an `exit` that is in no block.
fn parse_to_exit(text: &str) -> Tree {
    let whole = parse(text);
    if whole.program.is_some() {
        return whole;
    }
    let starts_command = |at: &usize| {
        let before = text[..*at].trim_end_matches([' ', '\t']);
        before.is_empty() || before.ends_with(['\n', ';'])
    };
    let exits = text.match_indices("exit").map(|(at, _)| at).filter(starts_command).take(MOST_EXITS);
    let mut heads = exits.filter_map(|at| Some(parse(&text[..at + text[at..].find('\n')?])));
    heads.find(|head| head.program.as_ref().is_some_and(has_plain_exit)).unwrap_or(whole)
}

fn has_plain_exit(program: &ast::Program) -> bool {
    program.complete_commands.iter().flat_map(|list| &list.0).any(|item| {
        let [ast::Command::Simple(simple)] = &item.0.first.seq[..] else { return false };
        matches!(item.1, ast::SeparatorOperator::Sequence)
            && simple.word_or_name.as_ref().is_some_and(|name| name.value == "exit")
    })
}

fn parse(text: &str) -> Tree {
    let tokens = match tokenize(text) {
        Ok(tokens) => tokens,
        Err(quote) => {
            return Tree { slips: Vec::from_iter(quote.map(|at| (SlipKind::UnclosedQuote, at))), ..Tree::default() };
        }
    };
    let (mut slips, comments) = slips::among_tokens(text, &tokens);
    let Some(open) = open_blocks(&tokens) else { return Tree::default() };
    let program = brush_parser::parse_tokens(&tokens, &options());
    let (kind, culprit) = match &program {
        Err(ParseError::ParsingNear(at)) => {
            (SlipKind::Misplaced, tokens.iter().find(|token| token.location().start.index == at.index))
        }
        Err(_) => (SlipKind::UnclosedBlock, open.last().copied()),
        Ok(_) => (SlipKind::UnclosedBlock, None),
    };
    if let Some(token) = culprit
        && is_among("if then elif else fi for while until do done case esac { } && || | ;", token.to_str())
        && slips.is_empty()
        && !has_rare_syntax(text, &tokens)
    {
        slips.push((kind, range(token.location())));
    }
    Tree { program: program.ok(), slips, comments }
}

/// The tokens, with their positions in bytes. The error is the place of a quote that is never closed, if that is why.
fn tokenize(text: &str) -> Result<Vec<Token>, Option<Range<usize>>> {
    // The tokenizer panics if the tag of a here-document ends a substitution.
    let ends_with_tag = |after: &str| {
        let line = after.lines().next().unwrap_or_default();
        line.matches([')', '}', ']']).count() > line.matches(['(', '{', '[']).count() && !line.contains("))")
    };
    if text.contains("<<")
        && let Some(at) = ["$(", "${", "$["].iter().filter_map(|start| text.find(start)).min()
        && text[at..].replace("<<<", "").split("<<").skip(1).any(ends_with_tag)
    {
        return Err(None);
    }
    let offsets: Vec<_> = if text.is_ascii() { Vec::new() } else { text.char_indices().map(|(at, _)| at).collect() };
    let byte = |index: usize| {
        if offsets.is_empty() { index.min(text.len()) } else { *offsets.get(index).unwrap_or(&text.len()) }
    };
    let tokens = brush_parser::uncached_tokenize_str(&[text, LAST_LINES].concat(), &options().tokenizer_options());
    let mut tokens = tokens.map_err(|error| match error {
        TokenizerError::UnterminatedSingleQuote(at) | TokenizerError::UnterminatedDoubleQuote(at) => {
            (!may_be_misread(text)).then(|| byte(at.index)..byte(at.index + 1))
        }
        _ => None,
    })?;
    // Its positions count characters, and take in the continuations around a word.
    for token in &mut tokens {
        let is_line_end = matches!(token, Token::Operator(sign, _) if sign == "\n");
        let (Token::Word(_, span) | Token::Operator(_, span)) = token;
        let (mut start, mut end) = (byte(span.start.index), byte(span.end.index));
        let mut written = text.get(start..end).unwrap_or_default();
        while !is_line_end && let Some(rest) = written.strip_prefix("\\\n").or(written.strip_prefix([' ', '\t', '\n']))
        {
            (start, written) = (end - rest.len(), rest);
        }
        while let Some(rest) = written.strip_suffix("\\\n") {
            (end, written) = (end - 2, rest);
        }
        for (position, index) in [(&mut span.start, start.min(end)), (&mut span.end, end)] {
            if position.index != index {
                Arc::make_mut(position).index = index;
            }
        }
    }
    Ok(tokens)
}

/// The tokenizer takes a comment inside `$(…)` for code, and the bracket of a `case` there for the end.
fn may_be_misread(text: &str) -> bool {
    text.lines()
        .flat_map(|line| line.split_once("$(").into_iter().chain(line.rsplit_once("$(")))
        .any(|(_, rest)| rest.matches(')').count() <= rest.matches('(').count() || rest.contains("case "))
}

/// The parser refuses some rarer forms that bash accepts, so its refusal of a script that has one proves nothing.
fn has_rare_syntax(text: &str, tokens: &[Token]) -> bool {
    let is_rare = |at: usize| match tokens[at].to_str() {
        "esac" => tokens.get(at + 1).is_some_and(|next| matches!(next.to_str(), ")" | "|")),
        "for" => {
            let mut head = tokens[at..].iter().take(LONGEST_TEST).map(|it| it.to_str());
            head.find(|it| matches!(*it, "do" | "{")) == Some("{")
        }
        token => matches!(token, "select" | "coproc" | "time" | "<<" | "<<-" | "<<<" | "|&" | "=~"),
    };
    may_be_misread(text) || text.contains("((") || (0..tokens.len()).any(is_rare)
}

/// The keywords whose blocks are still open at the end. It gives `None` for tokens that the parser must not see.
fn open_blocks(tokens: &[Token]) -> Option<Vec<&Token>> {
    let (mut open, mut starts_command, mut test_length) = (Vec::new(), true, 0);
    for (at, token) in tokens.iter().enumerate() {
        let (text, is_word) = (token.to_str(), matches!(token, Token::Word(..)));
        let follows_name = at > 1 && matches!(tokens[at - 2].to_str(), "function" | "coproc" | "for");
        match text {
            "(" | "coproc" => open.push(token),
            "if" | "case" | "for" | "while" | "until" | "{" if starts_command || follows_name => open.push(token),
            ")" => _ = open.pop_if(|it| it.to_str() == "("),
            "fi" | "esac" | "done" | "}" if starts_command => _ = open.pop(),
            _ => {}
        }
        test_length = if text == "]]" || test_length == 0 && text != "[[" { 0 } else { test_length + 1 };
        let precedes_command =
            matches!(text, "if" | "then" | "elif" | "else" | "while" | "until" | "do" | "!" | "time")
                || matches!(text, "{" | "}" | "fi" | "done" | "esac");
        starts_command = !is_word || (starts_command || follows_name) && precedes_command;
        let is_huge_descriptor = text.len() > 9
            && text.bytes().all(|byte| byte.is_ascii_digit())
            && tokens.get(at + 1).is_some_and(|next| next.to_str().starts_with(['<', '>']));
        // Of a word, this stage parses only the subscript in `NAME[…]=`.
        let has_subscript = text.bytes().find(|&byte| !is_name_character(byte.into())) == Some(b'[');
        let is_too_large = open.len() > DEEPEST_BLOCK || test_length > LONGEST_TEST || is_huge_descriptor;
        if is_too_large || has_subscript && !is_shallow(text) {
            return None;
        }
    }
    Some(open)
}

/// The parser of words goes back and tries again at each level of brackets, and many times for a subscript.
fn is_shallow(word: &str) -> bool {
    let (mut open, mut bytes, mut previous) = (Vec::new(), word.bytes(), 0);
    while let Some(byte) = bytes.next() {
        match (open.last(), byte) {
            (Some(&closer), _) if closer == byte => _ = open.pop(),
            (Some(b'\''), _) => {}
            (_, b'\\') => _ = bytes.next(),
            (Some(b'"'), b'\'') => {}
            (Some(b'"'), b'(' | b'{' | b'[') if previous != b'$' => {}
            (_, b'\'' | b'"') => open.push(byte),
            (_, b'(') => open.push(b')'),
            (_, b'{') => open.push(b'}'),
            (_, b'[') => open.push(b']'),
            _ => {}
        }
        if open.len() > 2 && open.len() + 2 * open.iter().filter(|&&closer| closer == b']').count() > DEEPEST_WORD {
            return false;
        }
        previous = byte;
    }
    true
}

fn parse_shallow<T, E>(text: &str, parse: impl FnOnce() -> Result<T, E>) -> Option<T> {
    let levels = text.bytes().filter(|byte| b"({[!~-+=?*".contains(byte)).count();
    if is_shallow(text) && levels <= MOST_BRACKETS { with_stack(levels, parse).ok() } else { None }
}

pub fn here_document(text: &str) -> Option<Vec<WordPieceWithSource>> {
    parse_shallow(text, || brush_parser::word::parse_heredoc(text, &options()))
}

pub fn arithmetic(text: &str) -> Option<ast::ArithmeticExpr> {
    if text.len() > LONGEST_TEST { None } else { parse_shallow(text, || brush_parser::arithmetic::parse(text.trim())) }
}

/// The parser panics on a number beyond 64 bits, and drops the zeros that pad one.
pub fn braces(word: &str) -> Option<Vec<BraceExpressionOrText>> {
    let mut numbers = word.split(|c: char| !c.is_ascii_digit());
    if word.contains("..") && numbers.any(|number| number.len() > 9 || number.len() > 1 && number.starts_with('0')) {
        return None;
    }
    parse_shallow(word, || brush_parser::word::parse_brace_expansions(word, &options()))?
}

pub fn range(span: &SourceSpan) -> Range<usize> {
    span.start.index..span.end.index
}
