//! Telling a secret from the ordinary words around it.

use std::ops::Range;

/// Whether it reads like prose or a name: it has no digit, and no capital after its first letter.
pub fn is_ordinary(word: &str) -> bool {
    !word.contains(|letter: char| letter.is_ascii_digit()) && !word.chars().skip(1).any(char::is_uppercase)
}

pub fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '-' | '_' | '.')
}

pub fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '"' | '\'' | '\\' | ',' | '=' | '{' | '}' | '[' | ']')
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).filter(|word| !word.is_empty())
}

/// `text` with three stars for what each line has of the `ranges`. The lines keep their numbers and their indentation.
pub fn starred(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let (mut shown, mut done) = (String::new(), 0);
    for Range { start, end } in ranges {
        let (start, end) = (start.max(done), end.max(done));
        shown += &text[done..start];
        for line in text[start..end].split_inclusive('\n') {
            let stars = if line.trim().is_empty() { line.into() } else { line.replacen(line.trim(), "***", 1) };
            shown += &stars;
        }
        done = end;
    }
    shown + &text[done..]
}

/// Each line of a part of `text`, with where it starts in `text`.
pub fn placed_lines(text: &str, part: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    let lines = text[part.clone()].split_inclusive('\n');
    lines.scan(part.start, |start, line| Some((std::mem::replace(start, *start + line.len()), line)))
}

pub fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
