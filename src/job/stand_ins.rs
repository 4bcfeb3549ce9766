//! Jobs that were read with made-up values in the place of placeholders.

use super::{Job, Sight};
use crate::base::diagnostic::{Findings, Severity};
use crate::base::source::Making;

impl Job {
    /// Whether a count, an amount or a selector was made up. No report may show such a job's numbers.
    pub fn has_unknown_size(&self) -> bool {
        let source = &self.document.source;
        let mut makings =
            self.root().value_span().range_in(source.whole()).into_iter().flat_map(|range| source.makings(range));
        self.facts().sight() == Sight::Shapes || makings.any(|making| making == Making::StandIn { affects_fit: true })
    }
}

/// Whether a text has a gap that its object's own controller fills, as Argo Workflows, Tekton and Katib do.
pub fn holds_placeholder(text: &str) -> bool {
    // The last is what such a gap has become in a script, if muster has filled in stand-ins.
    ["{{", "${", "$(", "$UNKNOWN"].iter().any(|mark| text.contains(mark))
}

/// Weakens the findings from position `first` on, which are about Pods whose faults may not stop them.
pub fn temper(findings: &mut Findings, first: usize) {
    findings.revise(first, |found| {
        found.severity = found.severity.min(Severity::Warning);
        found.fix = None;
        let mut places = found.related.iter().map(|(place, _)| place).chain([&found.location]);
        !places.any(|place| holds_placeholder(place.text()))
    });
}
