//! Running the rules on one sized job.

use super::Purpose;
use super::collisions::Claim;
use crate::cluster::Inventory;
use crate::config::Settings;
use crate::diagnostic::{Diagnostic, Findings, rules};
use crate::gang;
use crate::job::{Extent, Job, Object};
use crate::rules::{self, Subject};
use crate::sizing::{Origin, Outcome};

rules! {
    /// A job is suspended, or another controller manages it, so it starts no Pod.
    ///
    /// muster makes what the operator would make for it, which is often nothing, and reserves no GPUs for it.
    DORMANT_JOB = "dormant-job", Pitfall, Note;

    /// An automatic job has no count to render with.
    ///
    /// Its size comes from `muster.lock` or from a snapshot of the cluster. With neither, `check` validates
    /// it at both bounds, and `render` stops rather than guess.
    UNSIZED_JOB = "unsized-job", Invalid, Error;
}

pub struct Examiner<'a> {
    pub settings: &'a Settings,
    pub inventory: &'a Inventory,
    pub purpose: Purpose,
}

pub fn make(job: &Job, _outcome: &Outcome, extent: Extent, _purpose: Purpose, inventory: &Inventory) -> Vec<Object> {
    operator_objects(job, extent, inventory)
}

fn operator_objects(job: &Job, extent: Extent, inventory: &Inventory) -> Vec<Object> {
    let mut objects = job.expand(extent, None);
    gang::apply(job, &mut objects, &|class| inventory.priority(class));
    objects
}

impl Examiner<'_> {
    /// The job's diagnostics, and the names that its objects take. A job that is not `sound` has faults already.
    pub fn examine(&self, job: &Job, outcome: &Outcome, sound: bool) -> (Vec<Diagnostic>, Vec<Claim>) {
        let mut findings = job.document.findings();
        if let Some(dormant) = job.operator.dormant() {
            let message = format!("the job {}, so it starts no Pod", dormant.reason);
            findings.report(&DORMANT_JOB, dormant.span, message, "remove this field to run it");
        }
        let mut objects = self.judge(job, sound, &mut findings);
        if let Some(auto) = job.auto_size.as_ref().filter(|_| outcome.origin == Origin::Unresolved) {
            let mut at_largest = job.document.findings();
            objects = self.judge(&job.resized(auto.largest()), sound, &mut at_largest);
            let is_new = |found: &Diagnostic| {
                !findings
                    .list
                    .iter()
                    .any(|seen| seen.rule.name == found.rule.name && seen.location.span == found.location.span)
            };
            at_largest.list.retain(is_new);
            findings.list.append(&mut at_largest.list);
            if self.purpose != Purpose::Inspect {
                let help = "pass --snapshot FILE or --live, or pin its size with `muster lock`";
                findings.report(
                    &UNSIZED_JOB,
                    auto.span,
                    "the job is sized from the cluster, and there is neither a snapshot nor a lock entry",
                    help,
                );
            }
        }
        findings.list.retain(|found| !job.ignores(found.rule));
        (findings.list, Claim::all_of(&objects))
    }

    fn judge(&self, job: &Job, sound: bool, findings: &mut Findings) -> Vec<Object> {
        let objects = operator_objects(job, Extent::Ends, self.inventory);
        let subject = Subject { job, objects: &objects, inventory: self.inventory, settings: self.settings };
        job.operator.check(job, findings);
        rules::pod::check(&subject, findings);
        // The rest would only echo a fault that is already reported, or guess at a job that cannot run.
        if sound {
            gang::check(job, &objects, findings);
            rules::objects::check_made(&subject, findings);
        }
        if sound && !findings.has_invalid() {
            rules::pitfalls::check(&subject, findings);
            rules::cluster::check(&subject, findings);
        }
        objects
    }
}
