//! The resolve stage: a document, and the objects that it refers to, become a job.

use rayon::prelude::*;

use super::Delivery;
use super::context::StageContext;
use super::coverage::Tally;
use super::index::{self, JobDocument, Unresolved};
use super::targets::runtimes;
use crate::base::diagnostic::{Diagnostic, Findings, OVER_LIMIT};
use crate::base::{crash, limits};
use crate::config::{Emit, OnEdit};
use crate::deliver::{repo, restart_on};
use crate::job::{Job, Kind, Sight};
use crate::k8s::document::Document;
use crate::k8s::schema::Validity;
use crate::rules;
use crate::rules::written::NOT_CHECKED;

pub struct Resolved {
    pub job: Job,
    /// Whether nothing is known yet for which the cluster would refuse it.
    pub is_sound: bool,
}

/// Returns the jobs that are whole enough to go on with, in order of their ids.
pub fn resolve(files: Vec<Unresolved>, context: &StageContext) -> (Vec<Resolved>, Tally) {
    let parsed: Vec<_> = files.into_par_iter().map(|file| parse(file, context)).collect();
    let parts: Vec<_> = parsed.into_par_iter().map(|(jobs, tally)| resolve_file(jobs, tally, context)).collect();
    let (mut jobs, mut tally) = (Vec::new(), Tally::default());
    for (resolved, found) in parts {
        jobs.extend(resolved);
        tally.absorb(found);
    }
    jobs.sort_by_cached_key(|resolved| resolved.job.id());
    (jobs, tally)
}

fn parse(file: Unresolved, context: &StageContext) -> (Vec<JobDocument>, Tally) {
    let mut tally = Tally::default();
    let documents = match file {
        Unresolved::Unparsed(filled) => {
            let source = filled.file.source.clone();
            crash::working_on(source.path(), || index::sort_out(filled, context.target, &mut tally))
        }
        Unresolved::Parsed(documents) => documents,
    };
    (documents, tally)
}

fn resolve_file(documents: Vec<JobDocument>, mut tally: Tally, context: &StageContext) -> (Vec<Resolved>, Tally) {
    let mut jobs = Vec::new();
    for JobDocument { kind, document, found } in documents {
        let mut findings = document.findings();
        let job = crash::working_on(document.source.path(), || read_job(kind, &document, context, &mut findings));
        let is_sound = !findings.has_invalid();
        let is_heeded = |found: &Diagnostic| !job.as_ref().is_some_and(|job| job.ignores(found.rule));
        let mut diagnostics = document.conclude(findings);
        if let Some(job) = &job {
            job.relate_references(&mut diagnostics);
        }
        tally.diagnostics.extend(diagnostics.into_iter().chain(found).filter(is_heeded));
        jobs.extend(job.map(|job| Resolved { job, is_sound }));
    }
    (jobs, tally)
}

fn read_job(kind: &'static Kind, document: &Document, context: &StageContext, findings: &mut Findings) -> Option<Job> {
    let StageContext { target, schemas, inventory, .. } = context;
    let mut root = document.root.clone();
    let schema = schemas.find(&root, Some(kind));
    if schema.is_some_and(|schema| schema.check(&mut root, findings) == Validity::Unusable) {
        return None;
    }
    let checked = Document { root: root.clone(), ..document.clone() };
    let job = Job::read(kind, checked, &target.settings, *inventory, findings);
    let mut job = job.filter(|job| within_replica_limit(job, findings));
    if let Some(job) = &mut job {
        job.borrowed_inputs = repo::borrowed_inputs(job, &inventory.repo);
        job.untouched = job.facts().is_untouched.then(|| document.root.clone());
        // A kind that was found by its shape may be one of the cluster's own.
        if schemas.is_cluster_wide(&root) {
            job.namespace = root["metadata"]["namespace"].as_str().map(Into::into);
        }
        if schema.is_none() && job.facts().sight() != Sight::Shapes {
            let message = format!("muster has no schema for {}, so it checks only the Pods", kind.name);
            findings
                .report(&NOT_CHECKED, &root["kind"], message, "to check the rest, pass its CRD with --crd")
                .once_per_kind();
        }
        // A kind's rules about its running operator must know when `render` delivers bare Pods by default.
        job.emit = target.delivery.emit(job.emit).or(job.emit);
        if target.delivery == Delivery::AsWritten {
            // Nothing acts on muster's settings and annotations where Argo CD or Flux applies the file itself.
            (job.emit, job.on_edit, job.auto_size) = (Some(Emit::Jobs), OnEdit::Update, None);
        } else {
            restart_on::join_revision(job, inventory, findings);
            runtimes::check(job, target, findings);
        }
    }
    // This comes second, since the kind's own rule for its name is stricter, and its message is more useful.
    findings.unless_reported(|findings| rules::objects::check_written(&root, findings));
    job
}

fn within_replica_limit(job: &Job, findings: &mut Findings) -> bool {
    let largest = job.auto_size.as_ref().map(|auto| job.resized(auto.largest()));
    let job = largest.as_ref().unwrap_or(job);
    if job.pod_count() <= limits::REPLICAS_PER_JOB {
        return true;
    }
    if let Some(role) = job.roles.iter().max_by_key(|role| role.pods()) {
        let message =
            format!("{} Pods are over the replica limit of {} for one job", job.pod_count(), limits::REPLICAS_PER_JOB);
        findings.report(&OVER_LIMIT, job.count_span(role), message, "lower the count");
    }
    false
}
