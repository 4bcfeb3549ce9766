//! Collecting what the rules find in one document.

use std::collections::{HashMap, HashSet};

use super::{Diagnostic, Rule, Severity};
use crate::base::source::{Located, Location};

#[derive(Debug)]
pub struct Findings {
    /// Where a finding goes if its value was generated, and so has no place in a file.
    fallback: Location,
    list: Vec<Diagnostic>,
}

impl Findings {
    pub fn new(fallback: Location) -> Self {
        Self { fallback, list: Vec::new() }
    }

    pub fn report(
        &mut self,
        rule: &'static Rule,
        at: impl Located,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> &mut Diagnostic {
        let location = self.locate(at).unwrap_or_else(|| self.fallback.clone());
        self.list.push_mut(Diagnostic::new(rule, location, message, help))
    }

    /// Runs `check` with a nearer fallback for generated values, such as a role or a container.
    pub fn within<T>(&mut self, at: impl Located, check: impl FnOnce(&mut Self) -> T) -> T {
        let Some(nearer) = self.locate(at) else { return check(self) };
        let outer = std::mem::replace(&mut self.fallback, nearer);
        let result = check(self);
        self.fallback = outer;
        result
    }

    /// Runs `check` on something that was judged before in another form, so that only what is new gets reported.
    pub fn unless_reported<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let earlier = self.list.len();
        let result = check(self);
        self.list[earlier..].iter_mut().for_each(|found| found.yields = true);
        result
    }

    /// Runs `check`, and says whether it found nothing.
    pub fn passes(&mut self, check: impl FnOnce(&mut Self)) -> bool {
        let earlier = self.list.len();
        check(self);
        self.list.len() == earlier
    }

    /// Runs `check`, and says whether it found an error.
    pub fn finds_error(&mut self, check: impl FnOnce(&mut Self)) -> bool {
        let earlier = self.list.len();
        check(self);
        self.list[earlier..].iter().any(|found| found.severity == Severity::Error)
    }

    /// Runs `check`, and makes one finding of those that say the same in several places, as each role's copy of a
    /// command does. Its fix then mends them all.
    pub fn once_per_cause(&mut self, check: impl FnOnce(&mut Self)) {
        let (earlier, mut firsts) = (self.list.len(), HashMap::new());
        check(self);
        let mut seen = HashSet::new();
        for found in self.list.split_off(earlier) {
            if !seen.insert((found.rule.name, found.location.span, found.help.clone())) {
                continue;
            }
            let at = *firsts.entry(found.statement()).or_insert(self.list.len());
            let Some(first) = self.list.get_mut(at) else {
                self.list.push(found);
                continue;
            };
            if let Some((fix, more)) = first.fix.as_mut().zip(found.fix)
                && first.location.source.whole().contains(found.location.span)
                && more.edits.iter().all(|new| fix.edits.iter().all(|old| old.span != new.span))
            {
                fix.edits.extend(more.edits);
                fix.edits.sort_by_key(|edit| edit.span);
            }
            first.related.push((found.location, "and here".into()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Whether the cluster would refuse the document.
    pub fn has_invalid(&self) -> bool {
        self.list.iter().any(Diagnostic::is_refusal)
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    /// Lets `keep` change each finding from position `first` on, and drops those for which it says no.
    pub fn revise(&mut self, first: usize, mut keep: impl FnMut(&mut Diagnostic) -> bool) {
        self.list.extract_if(first.., |found| !keep(found)).for_each(drop);
    }

    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        self.list
    }

    fn locate(&self, at: impl Located) -> Option<Location> {
        match at.span() {
            span if span.is_none() => None,
            span if self.fallback.source.whole().contains(span) => Some(Location { span, ..self.fallback.clone() }),
            span => Location::of(span),
        }
    }
}
