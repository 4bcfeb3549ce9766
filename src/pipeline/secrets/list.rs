//! The secrets of a run, kept so that searching a text takes no longer when there are thousands of them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::wording::{is_in_name, is_ordinary, words};
use crate::base::redact::SHORTEST_TELLING;

/// A secret value, or a part of one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretWord {
    pub text: String,
    /// Whether a message may well have this word for reasons of its own, as it may have `cluster`.
    pub is_ordinary: bool,
}

impl SecretWord {
    /// A word that is hidden wherever it stands.
    pub fn always_hidden(text: String) -> Self {
        Self { text, is_ordinary: false }
    }

    /// The lines of a value and their words. A program that `has_failed` on the value may repeat a line of it anywhere.
    pub fn all_of(value: &str, has_failed: bool) -> Vec<Self> {
        let mut found = Vec::new();
        for line in value.lines().map(str::trim) {
            let whole_and_value = [line, line.split_once('=').map_or("", |(_, value)| value)];
            found.extend(whole_and_value.map(|text| (text, !has_failed && is_ordinary(text))));
            found.extend(words(line).filter(|word| !word.ends_with(':')).map(|word| (word, is_ordinary(word))));
        }
        found.retain(|(text, _)| text.len() >= SHORTEST_TELLING && !text.ends_with(':') && *text != "Secret");
        if value.len() < SHORTEST_TELLING {
            found.push((value, true));
        }
        found.into_iter().map(|(text, is_ordinary)| Self { text: text.into(), is_ordinary }).collect()
    }

    /// Whether `message` has the word at `place` because it quotes the Secret.
    pub fn is_quoted(&self, message: &str, place: Range<usize>) -> bool {
        let (before, after) = (&message[..place.start], &message[place.end..]);
        let is_opened = before.ends_with(['"', '\'', '`', '=', ':', '[']);
        !self.is_ordinary || is_opened && !after.starts_with(|letter| is_in_name(letter) || letter == '/')
    }
}

#[derive(Default)]
pub struct SecretList {
    /// The longest is first, so that hiding one never leaves the rest of another.
    words: Vec<SecretWord>,
    /// The positions of the words, by their first [`SHORTEST_TELLING`] bytes. A shorter word is its own key.
    by_start: HashMap<Vec<u8>, Vec<usize>>,
}

impl SecretList {
    pub fn new(mut words: Vec<SecretWord>) -> Self {
        words.retain(|word| !word.text.is_empty());
        words.sort_by(|left, right| (Reverse(left.text.len()), left).cmp(&(Reverse(right.text.len()), right)));
        words.dedup_by(|later, first| later.text == first.text);
        let mut by_start = HashMap::<_, Vec<_>>::new();
        for (at, word) in words.iter().enumerate() {
            by_start.entry(start_of(word.text.as_bytes()).to_vec()).or_default().push(at);
        }
        Self { words, by_start }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn has(&self, text: &str) -> bool {
        self.by_start.get(start_of(text.as_bytes())).into_iter().flatten().any(|&at| self.words[at].text == text)
    }

    pub fn has_as_part(&self, text: &str) -> bool {
        self.words.iter().any(|word| word.text.contains(text))
    }

    /// The words whose start is in `text`, longest first. A message may have cut off the rest.
    pub fn started_in(&self, text: &str) -> impl Iterator<Item = &SecretWord> + use<'_> {
        let mut found = BTreeSet::<usize>::new();
        if !self.is_empty() {
            let windows = (1..=SHORTEST_TELLING).flat_map(|length| text.as_bytes().windows(length));
            found.extend(windows.filter_map(|window| self.by_start.get(window)).flatten());
        }
        found.into_iter().map(|at| &self.words[at])
    }
}

fn start_of(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(SHORTEST_TELLING)]
}
