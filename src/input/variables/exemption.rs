//! The mark with which an object keeps its text from being filled in. It is Flux's own.

use std::ops::Range;

use crate::yaml::{self, Node};

/// An annotation or a label of this name exempts its object, if the value is `disabled`.
pub const SUBSTITUTE_KEY: &str = "kustomize.toolkit.fluxcd.io/substitute";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exemption {
    Plain,
    /// The mark has quotes or further spaces.
    Quoted,
    /// The mark is only in a comment, where muster 0.1.0 obeyed it.
    Commented,
}

pub fn is_exempt(object: &Node) -> bool {
    [object.labels(), object.annotations()].iter().any(|map| map[SUBSTITUTE_KEY].str() == "disabled")
}

/// The documents of a text that have the mark. It is looked for in the text, which may be no YAML until it is filled in.
pub struct Exemptions(Vec<(Range<usize>, Exemption)>);

impl Exemptions {
    pub fn of(text: &str) -> Self {
        if !text.contains(SUBSTITUTE_KEY) {
            return Self(Vec::new());
        }
        let marked = |document: Range<usize>| {
            let keys = text[document.clone()].lines().flat_map(|line| {
                line.match_indices(SUBSTITUTE_KEY).map(|(at, key)| (&line[..at], &line[at + key.len()..]))
            });
            let marks = keys.filter(|(_, rest)| rest.trim_start_matches(['"', '\'', ':', ' ']).starts_with("disabled"));
            let is_plain = marks.clone().any(|(_, rest)| rest.starts_with(": disabled"));
            let applies = marks.clone().any(|(before, _)| !opens_comment(before));
            let exemption = match (is_plain, applies) {
                (true, true) => Exemption::Plain,
                (false, true) => Exemption::Quoted,
                (true, false) => Exemption::Commented,
                (false, false) => return None,
            };
            Some((document, exemption))
        };
        Self(yaml::document_ranges(text).filter_map(marked).collect())
    }

    pub fn at(&self, offset: usize) -> Option<Exemption> {
        let (document, exemption) = self.0.get(self.0.partition_point(|(document, _)| document.end <= offset))?;
        document.contains(&offset).then_some(*exemption)
    }
}

/// Whether the start of a line has a `#` that is outside any word and any quotes.
fn opens_comment(start: &str) -> bool {
    start.match_indices('#').map(|(at, _)| &start[..at]).any(|before| {
        let is_unquoted = ['"', '\''].iter().all(|&quote| before.matches(quote).count() % 2 == 0);
        is_unquoted && (before.is_empty() || before.ends_with([' ', '\t']))
    })
}
