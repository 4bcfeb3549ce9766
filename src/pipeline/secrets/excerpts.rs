//! Keeping secrets out of the excerpts and messages of findings.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::wording::{self, is_ordinary};
use super::{Confidential, places, private, tokens};
use crate::base::diagnostic::Diagnostic;
use crate::base::redact::{self, SHORTEST_TELLING};
use crate::base::source::{Location, Source, Span};
use crate::yaml;

/// Each text is searched once.
pub struct Excerpts<'a> {
    confidential: &'a Confidential,
    searched: HashMap<Span, Option<Masked>>,
}

struct Masked {
    /// The text with stars over its secrets. Every offset is the same as in the original.
    source: Arc<Source>,
    /// They are in the order of their starts, and may overlap.
    ranges: Vec<Range<usize>>,
    longest: usize,
}

impl<'a> Excerpts<'a> {
    /// The texts of `findings` are searched at once, in parallel, and any other when it is first met.
    pub fn new(confidential: &'a Confidential, findings: &[Diagnostic]) -> Self {
        let sources: HashMap<_, _> =
            findings.iter().map(|it| &*it.location.source).map(|it| (it.whole(), it)).collect();
        let searched = sources.into_par_iter().map(|(span, source)| (span, mask(source, confidential))).collect();
        Self { confidential, searched }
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
        let near = &masked.ranges[masked.ranges.partition_point(|range| range.start + masked.longest <= line.start)..];
        for range in near.iter().take_while(|range| range.start <= line.end).filter(|range| range.end > line.start) {
            let value = source.text()[range.clone()].trim().trim_matches(['"', '\'']);
            for text in [&mut found.message, &mut found.help] {
                *text = redact::conceal(text, value);
                // A complaint about syntax may quote any word of the value.
                for word in wording::words(value).map(|word| word.trim_matches(['*', '&', '!', ':'])) {
                    if word.len() >= SHORTEST_TELLING && found.object.is_none() {
                        *text = text.replace(&format!("`{word}`"), "`***`");
                    }
                }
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
    let documents = yaml::parse(source).ok();
    let mut ranges = places::in_documents(source, documents.as_deref());
    ranges.extend(tokens::in_fields(source, documents.as_deref().unwrap_or_default()));
    ranges.extend(tokens::in_text(text));
    if !source.is_built() && is_private(source, confidential) {
        ranges.extend(all_values(text, documents.is_some()));
    } else if confidential.broken_values.contains(source.path()) {
        ranges.extend(places::values_by_line(text, 0..text.len()));
    } else if !source.is_built() && holds_values(source) {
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
    let longest = ranges.iter().map(Range::len).max().unwrap_or(0);
    Some(Masked { source: Source::new(source.path(), starred), ranges, longest })
}

/// Any untracked file of values counts, also one that no build has read because it is broken.
fn is_private(source: &Source, Confidential { untracked, .. }: &Confidential) -> bool {
    let is_yaml = source.path().extension().is_none_or(|extension| extension != "toml" && extension != "lock");
    is_yaml
        && !source.text().lines().any(|line| line.starts_with("kind:"))
        && !private::is_manifest(source)
        && untracked.has(source.path())
        && !private::is_template_or_default(source.path(), untracked)
}

/// All but the keys. In a broken file, even what looks like a key may be a part of a value.
fn all_values(text: &str, is_yaml: bool) -> Vec<Range<usize>> {
    if is_yaml {
        places::values_by_line(text, 0..text.len()).collect()
    } else {
        wording::placed_lines(text, 0..text.len()).map(|(start, line)| start..start + line.len()).collect()
    }
}

/// Whether the text gives values to a chart or to variables. It does not say which of them go into a Secret.
fn holds_values(source: &Source) -> bool {
    let configures_builds = ["argoproj.io/", "fluxcd.io/", "helmCharts"].iter().any(|it| source.text().contains(it));
    configures_builds || !private::is_manifest(source)
}

/// The words that a Secret holds too, or that are private.
fn secret_words(text: &str, confidential: &Confidential) -> Vec<Range<usize>> {
    let is_secret = |word: &str| {
        let is_telling = word.len() >= SHORTEST_TELLING && !is_ordinary(word);
        [&confidential.secret_words, &confidential.hidden]
            .iter()
            .any(|it| it.has(word) || is_telling && it.has_as_part(word))
    };
    let (mut found, mut end) = (Vec::new(), 0);
    for word in wording::words(text) {
        let start = end + text[end..].find(word).unwrap_or_default();
        end = start + word.len();
        if !word.ends_with(':') && is_secret(word) {
            found.push(start..end);
        }
    }
    found
}
