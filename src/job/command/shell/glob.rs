//! The patterns of `case`, `[[ … == … ]]` and `${NAME#…}`.

use crate::job::command::word::Word;

/// Replacing is quadratic at worst.
const LONGEST_SEARCH: usize = 4096;

#[derive(Clone)]
enum Part {
    Anything,
    /// One character, inside or outside these ranges.
    One {
        ranges: Vec<(char, char)>,
        is_inside: bool,
    },
}

pub struct Glob(Vec<Part>);

impl Glob {
    /// It gives `None` for one that is unknown or long, or that has a class or an extended form.
    pub fn of(word: &Word) -> Option<Self> {
        let (mut chars, mut parts) = (word.text.chars(), Vec::new());
        let only = |c: char| Part::One { ranges: vec![(c, c)], is_inside: true };
        while let Some(c) = chars.next() {
            parts.push(match c {
                '*' => Part::Anything,
                '?' => Part::One { ranges: Vec::new(), is_inside: false },
                '\\' => only(chars.next()?),
                '(' => return None,
                '[' => {
                    let (set, rest) = chars.as_str().split_once(']').filter(|(set, _)| !set.contains(['[', '\\']))?;
                    let members: Vec<_> = set.strip_prefix(['!', '^']).unwrap_or(set).chars().collect();
                    let (mut left, mut ranges) = (&members[..], Vec::new());
                    while let [first, '-', last, rest @ ..] | [first @ last, rest @ ..] = left {
                        ranges.push((*first, *last));
                        left = rest;
                    }
                    members.first()?;
                    chars = rest.chars();
                    Part::One { ranges, is_inside: !set.starts_with(['!', '^']) }
                }
                _ => only(c),
            });
        }
        (word.is_known() && word.assumes.is_none() && parts.len() < 127).then_some(Self(parts))
    }

    pub fn matches_all(&self) -> bool {
        matches!(self.0[..], [Part::Anything])
    }

    /// The lengths of the starts of `text` that match, from the shortest.
    pub fn prefixes(&self, text: &str) -> Vec<usize> {
        lengths(&self.0, text.chars())
    }

    pub fn suffixes(&self, text: &str) -> Vec<usize> {
        lengths(&self.0.iter().rev().cloned().collect::<Vec<_>>(), text.chars().rev())
    }

    pub fn replace(&self, text: &str, new: &str, mut times: usize) -> Option<String> {
        if text.is_empty() || text.len() * self.0.len().max(new.len()) > LONGEST_SEARCH {
            return None;
        }
        let (mut result, mut rest) = (String::new(), text);
        while let Some(first) = rest.chars().next() {
            let length = self.prefixes(rest).pop().filter(|&length| length > 0 && times > 0);
            times -= usize::from(length.is_some());
            result.push_str(if length.is_some() { new } else { &rest[..first.len_utf8()] });
            rest = &rest[length.unwrap_or(first.len_utf8())..];
        }
        Some(result)
    }
}

/// Follows every way through the pattern at once: bit `n` says that one has passed `n` parts.
fn lengths(parts: &[Part], mut text: impl Iterator<Item = char>) -> Vec<usize> {
    let (mut ways, mut length, mut found) = (1_u128, 0, Vec::new());
    while ways != 0 {
        let (c, mut next) = (text.next(), 0);
        for (at, part) in parts.iter().enumerate() {
            match (part, c) {
                _ if ways >> at & 1 == 0 => {}
                (Part::Anything, _) => (ways, next) = (ways | 2 << at, next | 1 << at),
                (Part::One { ranges, is_inside }, Some(c))
                    if ranges.iter().any(|&(a, b)| (a..=b).contains(&c)) == *is_inside =>
                {
                    next |= 2 << at
                }
                _ => {}
            }
        }
        if ways >> parts.len() & 1 == 1 {
            found.push(length);
        }
        (ways, length) = c.map_or((0, 0), |c| (next, length + c.len_utf8()));
    }
    found
}
