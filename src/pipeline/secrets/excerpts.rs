//! Keeping the values of Secrets out of the excerpts and messages of findings.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Confidential, is_named_as_secret, is_separator, places};
use crate::base::diagnostic::Diagnostic;
use crate::base::source::{Location, Source, Span};
use crate::base::words::{self, SHORTEST_TELLING};

/// Each text is searched once.
pub struct Excerpts<'a> {
    confidential: &'a Confidential,
    searched: HashMap<Span, Option<Masked>>,
}

struct Masked {
    /// The text with stars over its secrets. Every offset is the same as in the original.
    source: Arc<Source>,
    ranges: Vec<Range<usize>>,
}

impl<'a> Excerpts<'a> {
    pub fn new(confidential: &'a Confidential) -> Self {
        Self { confidential, searched: HashMap::new() }
    }

    /// The same place in a text that has stars over its secrets.
    pub fn masked(&mut self, location: &Location) -> Location {
        let range = location.span.range_in(location.source.whole());
        match self.search(&location.source).zip(range) {
            Some((masked, range)) => masked.source.location(range),
            None => location.clone(),
        }
    }

    /// Takes a secret out of the words and the fix of a finding that marks it, or marks its key.
    pub fn conceal(&mut self, found: &mut Diagnostic) {
        let source = found.location.source.clone();
        let Some((masked, start)) = self.search(&source).zip(found.location.start()) else { return };
        let line = source.line_range(start.line);
        let from = masked.ranges.partition_point(|range| range.end <= line.start);
        for range in masked.ranges[from..].iter().take_while(|range| range.start <= line.end) {
            let value = source.text()[range.clone()].trim().trim_matches(['"', '\'']);
            for text in [&mut found.message, &mut found.help] {
                *text = words::conceal(text, value);
            }
            found.fix = None;
        }
    }

    fn search(&mut self, source: &Arc<Source>) -> Option<&Masked> {
        self.searched.entry(source.whole()).or_insert_with(|| mask(source, self.confidential)).as_ref()
    }
}

fn mask(source: &Source, confidential: &Confidential) -> Option<Masked> {
    let text = source.text();
    let mut ranges = places::of_secrets(source);
    ranges.extend(places::of_tokens(source));
    if !source.is_built() && holds_values(text) {
        ranges.extend(secret_words(text, confidential));
    }
    // No message quotes a comment, so these are only starred.
    let comments = places::of_comments(text);
    if ranges.is_empty() && comments.is_empty() {
        return None;
    }
    ranges.sort_by_key(|range| range.start);
    let mut starred = text.as_bytes().to_vec();
    for range in ranges.iter().chain(&comments) {
        starred[range.clone()].iter_mut().filter(|byte| !byte.is_ascii_whitespace()).for_each(|byte| *byte = b'*');
    }
    let starred = String::from_utf8_lossy(&starred).into_owned();
    Some(Masked { source: Source::new(source.path(), starred), ranges })
}

/// Whether the text gives values to a chart or to variables. It does not say which of them go into a Secret.
fn holds_values(text: &str) -> bool {
    !text.contains("apiVersion") || ["argoproj.io/", "fluxcd.io/", "helmCharts"].iter().any(|sign| text.contains(sign))
}

/// The words that a Secret holds too, that are private, or that follow a key such as `token`.
fn secret_words<'a>(text: &'a str, confidential: &'a Confidential) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    text.split(|letter| is_separator(letter) || letter == '=').filter(|word| !word.is_empty()).filter_map(move |word| {
        let start = end + text[end..].find(word)?;
        end = start + word.len();
        let key = text[..start]
            .trim_end_matches([' ', '"', '\''])
            .strip_suffix([':', '='])
            .map(|key| key.trim_end_matches([' ', '"']));
        let is_named_so = key.and_then(|key| key.rsplit(is_separator).next()).is_some_and(is_named_as_secret);
        let is_private =
            word.len() >= SHORTEST_TELLING && confidential.private.iter().any(|value| value.contains(word));
        let is_known = !word.ends_with(':') && (is_private || confidential.is_part_of_secret(word));
        (is_named_so || is_known).then_some(start..end)
    })
}
