//! Sizing jobs, and running the rules on each.

use rayon::prelude::*;

use super::Purpose;
use super::collisions::Claimant;
use super::load::Loaded;
use super::pins::{self, Resize};
use super::review::Tally;
use crate::cluster::Inventory;
use crate::config::{Emit, Settings};
use crate::diagnostic::{Diagnostic, Failure, Findings, OVER_LIMIT, rules};
use crate::job::{Extent, Job, Object};
use crate::limits::OUTPUT_BYTES;
use crate::lock::Lock;
use crate::rules::{self, Subject};
use crate::sizing::{self, Candidate, Origin, Outcome, Sizing};
use crate::{deliver, gang};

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
    pub lock: &'a Lock,
    pub purpose: Purpose,
    pub resize: Resize<'a>,
}

struct Examination {
    diagnostics: Vec<Diagnostic>,
    claimant: Claimant,
    /// About how many bytes rendering the job writes. 0 if it will not be rendered.
    output_bytes: u64,
}

impl Examiner<'_> {
    /// Returns the jobs with their counts resolved.
    pub fn examine_all(&self, loaded: Loaded) -> Result<(Vec<Job>, Sizing, Tally), Failure> {
        let Loaded { jobs, others, mut tally } = loaded;
        for document in &others {
            tally.claimants.push(Claimant::of_written(document));
            if self.purpose.delivery(self.settings.emit).is_some() {
                let mut findings = document.findings();
                deliver::check_name(&document.root, &mut findings);
                tally.diagnostics.append(&mut findings.list);
            }
        }
        let (mut jobs, sound): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        // A kind's rules about its running operator must know when `render` delivers bare Pods by default.
        jobs.iter_mut().for_each(|job| job.emit = self.purpose.delivery(job.emit).or(job.emit));
        let mut sizing = self.size(&mut jobs, &mut tally.diagnostics)?;
        let heeded = |(at, found): &(usize, Diagnostic)| sound[*at] && !jobs[*at].ignores(found.rule);
        tally.diagnostics.extend(sizing.diagnostics.drain(..).filter(heeded).map(|(_, found)| found));

        let planned = jobs.par_iter().zip(&sizing.outcomes).zip(sound);
        let examined: Vec<_> = planned.map(|((job, outcome), sound)| self.examine(job, outcome, sound)).collect();
        tally.diagnostics.extend(too_much_output(&jobs, &examined));
        for examination in examined {
            tally.diagnostics.extend(examination.diagnostics);
            tally.claimants.push(examination.claimant);
        }
        Ok((jobs, sizing, tally))
    }

    fn size(&self, jobs: &mut [Job], diagnostics: &mut Vec<Diagnostic>) -> Result<Sizing, Failure> {
        let pins = pins::pins(jobs, self.lock, self.resize, self.settings, diagnostics)?;
        let candidates: Vec<_> = jobs.iter().zip(pins).map(|(job, pin)| Candidate { job, pin }).collect();
        let sizing = sizing::size(&candidates, self.inventory, self.settings);
        for (job, size) in jobs.iter_mut().zip(&sizing.outcomes).filter_map(|(job, outcome)| Some((job, outcome.size?)))
        {
            *job = job.resized(size);
        }
        Ok(sizing)
    }

    /// A job that is not `sound` has faults already.
    fn examine(&self, job: &Job, outcome: &Outcome, sound: bool) -> Examination {
        let mut findings = job.document.findings();
        if let Some(dormant) = job.operator.dormant() {
            let message = format!("the job {}, so it starts no Pod", dormant.reason);
            findings.report(&DORMANT_JOB, dormant.span, message, "remove this field to run it");
        }
        let mut objects = self.judge(job, outcome.size, sound, &mut findings);
        if let Some(auto) = job.auto_size.as_ref().filter(|_| outcome.origin == Origin::Unresolved) {
            let largest = auto.largest();
            objects =
                only_news(&mut findings, |findings| self.judge(&job.resized(largest), Some(largest), sound, findings));
            if self.purpose != Purpose::Inspect && !self.settings.locked {
                let message =
                    "the job is sized from the cluster, and there is neither a snapshot nor a current lock entry";
                findings.report(
                    &UNSIZED_JOB,
                    auto.span,
                    message,
                    "pass --snapshot FILE or --live, or pin its size with `muster lock`",
                );
            }
        }
        findings.list.retain(|found| !job.ignores(found.rule));
        let output_bytes = if self.purpose.expands(job) { output_bytes(job, &objects) } else { 0 };
        Examination { diagnostics: findings.list, claimant: Claimant::of_job(job, &objects), output_bytes }
    }

    /// Returns the verbatim objects of the last replicas.
    fn judge(&self, job: &Job, size: Option<u32>, sound: bool, findings: &mut Findings) -> Vec<Object> {
        let priorities = |class: &str| self.inventory.priority(class);
        let objects = deliver::verbatim(job, Extent::Last, &priorities);
        let subject = Subject { job, objects: &objects, inventory: self.inventory, settings: self.settings };
        job.operator.check(job, findings);
        rules::pod::check(&subject, findings);
        // The rest would only echo a fault that is already reported, or guess at a job that cannot run.
        if sound {
            gang::check(job, &objects, self.purpose.expands(job) || job.emit == Some(Emit::Pods), findings);
            rules::objects::check_made(&subject, findings);
        }
        if !sound || findings.has_invalid() {
            return objects;
        }
        rules::pitfalls::check(&subject, findings);
        rules::cluster::check(&subject, findings);
        let delivery = self.purpose.delivery(job.emit);
        if delivery.is_some() {
            deliver::check_name(job.root(), findings);
        }
        if delivery == Some(Emit::Pods) {
            let subject = Subject { objects: &deliver::bare_pods(job, size, Extent::Last, &priorities), ..subject };
            deliver::check_bare_pods(&subject, findings);
            only_news(findings, |findings| {
                rules::pod::check(&subject, findings);
                rules::objects::check_made(&subject, findings);
            });
        }
        objects
    }
}

/// Runs a second look at a job, and keeps only what the first did not find in some form.
fn only_news<T>(findings: &mut Findings, look: impl FnOnce(&mut Findings) -> T) -> T {
    let seen = findings.list.len();
    let result = look(findings);
    let mut news = findings.list.split_off(seen);
    news.retain(|found| {
        !findings.list.iter().any(|old| old.rule.name == found.rule.name && old.location.span == found.location.span)
    });
    findings.list.append(&mut news);
    result
}

fn output_bytes(job: &Job, objects: &[Object]) -> u64 {
    let copies = |object: &Object| object.replica.and(object.role).map_or(1, |role| job.roles[role].replicas);
    objects.iter().map(|object| object.node.approximate_bytes() * u64::from(copies(object))).sum()
}

fn too_much_output(jobs: &[Job], examined: &[Examination]) -> Option<Diagnostic> {
    let total: u64 = examined.iter().map(|examination| examination.output_bytes).sum();
    let (largest, _) = jobs
        .iter()
        .zip(examined)
        .max_by_key(|(_, examination)| examination.output_bytes)
        .filter(|_| total > OUTPUT_BYTES)?;
    let message = format!(
        "about {} MiB would be over the total output limit of {} MiB, and this job is the largest",
        total >> 20,
        OUTPUT_BYTES >> 20
    );
    Some(Diagnostic::new(
        &OVER_LIMIT,
        largest.document.headline(),
        message,
        "lower its counts, or deliver it with `muster/emit: jobs`",
    ))
}
