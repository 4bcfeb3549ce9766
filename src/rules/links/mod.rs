//! Links between a job and the objects beside it. Anything may exist on the cluster without being in the repo, so each
//! rule waits for a sign that the link was meant, such as a name that nearly matches.

mod csi;
mod names;
mod placement;
pub mod selectors;

use super::Subject;
use crate::base::diagnostic::Findings;

pub fn check(subject: &Subject, findings: &mut Findings) {
    csi::check(subject, findings);
    if !subject.inventory.is_empty() {
        names::check(subject, findings);
        placement::check(subject, findings);
    }
}
