//! Slips: places where the shell does not read a script as its author must have meant it.

use std::ops::Range;

use brush_parser::Token;

use super::word::Excerpt;
use crate::base::source::Located;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlipKind {
    /// Blanks stand between a backslash and the end of its line.
    BlankAfterBackslash,
    /// A comment follows a backslash on its line.
    CommentAfterBackslash,
    /// A comment line stands between the lines of one command.
    CommentInCommand,
    /// A backslash is followed by a blank and the next word, as when YAML has folded the lines.
    FoldedBackslash,
    /// A backslash joins a word to the flag that starts the next line.
    GluedLines,
    /// A line starts with a flag, and the line before it has no backslash.
    MissingBackslash,
    /// YAML has folded the next line into a comment.
    FoldedComment,
    UnclosedQuote,
    /// An `if`, a loop, a `case` or a brace is never closed.
    UnclosedBlock,
    /// A keyword or a joint stands where the grammar allows none.
    Misplaced,
    /// Blanks stand around the `=` of an assignment.
    SpacedAssignment,
    /// `set -u` or `${NAME:?}` stops the shell at a variable that nothing sets.
    Unbound,
    /// The same, if the image does not set it either.
    UnboundUnlessInImage,
    /// A test or a sum is false for certain, and `set -e` ends the script there.
    StopsAtTest,
    /// A file has `$(NAME)`, which only the kubelet takes for a variable.
    VariableAsCommand,
    /// The work stands after an `exec`, or after a command that never ends.
    Unreached,
}

#[derive(Clone, Debug)]
pub struct Slip {
    pub kind: SlipKind,
    pub written: Excerpt,
}

type PlacedSlip = (SlipKind, Range<usize>);

/// The slips of backslashes and comments, and the place of each comment.
pub fn among_tokens(text: &str, tokens: &[Token]) -> (Vec<PlacedSlip>, Vec<Range<usize>>) {
    let (mut slips, mut comments, mut done, mut line_start) = (Vec::new(), Vec::new(), 0, 0);
    // Between the brackets of an array, no line end ends anything.
    let mut is_in_array = false;
    for (at, token) in tokens.iter().enumerate() {
        match token.to_str() {
            "(" => is_in_array = at > 0 && tokens[at - 1].to_str().ends_with('='),
            ")" => is_in_array = false,
            _ => {}
        }
        let (start, end) = (token.location().start.index, token.location().end.index);
        let starts_document = |it: &Token| matches!(it, Token::Operator(sign, _) if sign == "<<" || sign == "<<-");
        if matches!(token, Token::Word(..)) && token.to_str() != "\n" {
            if text[start..end].contains('\\') && !tokens[at.saturating_sub(3)..at].iter().any(starts_document) {
                slips.extend(among_backslashes(text, start..end, &tokens[..=at]));
            }
        } else if token.to_str() == "\n" {
            let gap = text.get(done..end).unwrap_or_default().trim_end_matches('\n');
            if let Some((before, _)) = gap.split_once('#') {
                let comment = done + before.len()..done + gap.len();
                let line = &text[line_start..];
                let indent = line.len() - line.trim_start().len();
                let is_in_command = !is_in_array && done > line_start && matches!(tokens[at - 1], Token::Word(..));
                if before.contains("\\\n") && is_in_command && command_goes_on(&text[comment.end..], indent) {
                    slips.push((SlipKind::CommentInCommand, comment.clone()));
                }
                comments.push(comment);
            }
            line_start = end.max(done);
        }
        done = done.max(end);
    }
    (slips, comments)
}

/// The first slip in the last of the `tokens`, which is a word.
fn among_backslashes(text: &str, Range { start, end }: Range<usize>, tokens: &[Token]) -> Option<PlacedSlip> {
    // A backslash inside quotes or a substitution means what it says.
    let bare = text[start..end].find(['\'', '"', '(', '`']).map_or(end, |length| start + length);
    let last = text[start..end].rfind('\\').map(|at| start + at).filter(|at| at + 2 == end && *at > bare);
    let backslashes = text[start..bare].match_indices('\\').map(|(at, _)| start + at).chain(last);
    let judge = |at: usize| of_backslash(&text[at + 1..], at == start).map(|(kind, length)| (kind, at..at + length));
    match backslashes.filter(|&at| !text[..at].ends_with('\\')).find_map(judge)? {
        (SlipKind::FoldedBackslash, _) if is_separator(tokens) => None,
        slip => Some(slip),
    }
}

/// Whether the last token gives a blank to a program that parts text at it, as in `cut -d \  -f1`.
fn is_separator(tokens: &[Token]) -> bool {
    let mut words = tokens.iter().rev().take_while(|it| matches!(it, Token::Word(..))).map(|it| it.to_str());
    words.next().is_some_and(|last| last.ends_with("\\ "))
        && words.take(4).any(|word| matches!(word, "cut" | "tr" | "awk" | "paste" | "sort"))
}

/// Drops each slip that only follows from the one before it, in the same command.
pub fn keep_first_of_each_command(slips: &mut Vec<Slip>) {
    slips.sort_by_key(|slip| slip.written.range.start);
    let mut last: Option<Excerpt> = None;
    slips.retain(|Slip { written, .. }| {
        let earlier = last.replace(written.clone()).filter(|earlier| earlier.string == *written.string);
        let between = earlier.and_then(|earlier| written.string.str().get(earlier.range.start..written.range.end));
        between.is_none_or(|text| {
            let mut lines = text.lines().zip(text.lines().skip(1));
            lines.any(|(above, line)| !above.ends_with('\\') && !line.trim_start().starts_with(['-', '#']))
        })
    });
}

/// Judges a backslash by the text after it. `starts_word` is whether a blank comes before it.
fn of_backslash(after: &str, starts_word: bool) -> Option<(SlipKind, usize)> {
    let next = after.trim_start_matches([' ', '\t']);
    let blanks = after.len() - next.len();
    let kind = match next.chars().next() {
        Some('\n') if blanks > 0 => SlipKind::BlankAfterBackslash,
        Some('\n') if !starts_word && next.starts_with("\n--") => SlipKind::GluedLines,
        Some('#') if blanks > 0 && starts_word => SlipKind::CommentAfterBackslash,
        Some(_) if blanks > 0 && (starts_word || next.starts_with("--")) => SlipKind::FoldedBackslash,
        _ => return None,
    };
    Some((kind, 1 + blanks))
}

/// Whether the lines after a comment go on with a command whose first line has this `indent`.
fn command_goes_on(after_comment: &str, indent: usize) -> bool {
    let next = after_comment.lines().skip(1).find(|line| !line.trim_start().starts_with('#')).unwrap_or_default();
    let word = next.trim_start();
    word.starts_with('-') || !word.is_empty() && next.len() - word.len() > indent
}

/// The start of the first of these comments that has swallowed a line of the file which is no comment.
pub fn folded_comment(comments: &[Excerpt]) -> Option<Slip> {
    // YAML puts a blank in the place of the line end.
    let written = comments.iter().find(|comment| comment.text().contains(' '))?.string.span().text();
    let lines: Vec<_> = written.lines().map(str::trim).collect();
    lines.windows(2).filter(|pair| !pair[1].is_empty() && !pair[1].starts_with('#')).find_map(|pair| {
        let own = &pair[0][pair[0].find('#')?..];
        let joined = format!("{own} {}", pair[1]);
        comments.iter().find_map(|comment| {
            let start = comment.text().find(&joined)?;
            Some(Slip { kind: SlipKind::FoldedComment, written: comment.part(start..start + own.len()) })
        })
    })
}
