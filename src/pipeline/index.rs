//! The index stage: each text is sorted into jobs and the objects beside them, which the jobs' rules will look up.

use std::sync::Arc;

use rayon::prelude::*;

use super::coverage::{Fate, Gap, Tally};
use super::load::foreign::{self, FailedStep};
use super::load::{File, Signs, objects, syntax_error, unknown_request};
use super::placeholders::{self, FilledFile};
use super::{Delivery, TargetSpec, scope, strays};
use crate::base::diagnostic::{Diagnostic, Findings, Severity, rules};
use crate::base::source::{Located, Location, Source};
use crate::base::{crash, words};
use crate::input::variables::StandIns;
use crate::job::Kind;
use crate::k8s::document::Document;
use crate::kinds::{self, Recognized, SELECTABLE};
use crate::yaml::{self, Node, Parsed};

rules! {
    /// A map has the same key twice.
    ///
    /// kubectl keeps the last and drops the first in silence, such as a whole `env` list. Merge the two. It is only a
    /// warning if both have the same value.
    DUPLICATE_KEY = "duplicate-key", Pitfall, Error;
}

/// The jobs of one file, which wait until everything that they may refer to is known.
pub enum Unresolved {
    /// Its headers name only jobs, so it need not be parsed before its turn.
    Unparsed(FilledFile),
    Parsed(Vec<JobDocument>),
}

pub struct JobDocument {
    pub kind: &'static Kind,
    pub document: Document,
    /// What reading the text has found. The job's own annotation may silence it.
    pub found: Vec<Diagnostic>,
}

/// Returns the jobs of the files. Their other objects go into the tally.
pub fn sort_out_all(files: &[File], stand_ins: StandIns, target: &TargetSpec) -> (Vec<Unresolved>, Tally) {
    let sort = |file: &File| {
        let mut tally = Tally::default();
        let filled = placeholders::fill(file, stand_ins, target, &mut tally);
        if has_only_job_headers(filled.file.source.text(), target) {
            return (Unresolved::Unparsed(filled), tally);
        }
        (Unresolved::Parsed(sort_out(filled, target, &mut tally)), tally)
    };
    let sorted = files.par_iter().fold(<(Vec<_>, Tally)>::default, |(mut jobs, mut tally), file| {
        let (unresolved, found) = crash::working_on(file.source.path(), || sort(file));
        jobs.push(unresolved);
        tally.absorb(found);
        (jobs, tally)
    });
    sorted.reduce(Default::default, |(mut jobs, mut tally), (more, found)| {
        jobs.extend(more);
        tally.absorb(found);
        (jobs, tally)
    })
}

fn has_only_job_headers(text: &str, target: &TargetSpec) -> bool {
    let is_job = |header: yaml::Header| {
        kinds::find(&header.api_version, &header.kind, &target.settings)
            .is_some_and(|kind| kind.name != SELECTABLE.kind)
    };
    let mut headers = yaml::headers(text).peekable();
    headers.peek().is_some() && headers.all(|header| header.is_some_and(is_job))
}

/// Returns the jobs of a file. Its other objects go into the tally.
pub fn sort_out(FilledFile { file, unknown }: FilledFile, target: &TargetSpec, tally: &mut Tally) -> Vec<JobDocument> {
    let source = &file.source;
    let (jobs_before, others_before, mut jobs) = (tally.jobs, tally.others.len(), Vec::new());
    let Some(documents) = parse(&file, target, tally) else { return jobs };
    let findings_before = tally.diagnostics.len();
    for parsed in &documents {
        for root in objects(&parsed.root) {
            let mut document = Document { source: source.clone(), root: root.clone() };
            if file.namespace.is_some() && root["metadata"].is_map() && !scope::is_cluster_wide(root) {
                document.root["metadata"].set_default("namespace", file.namespace.as_ref());
            }
            jobs.extend(sort_out_object(document, parsed, &file, target, tally));
        }
    }
    let (found_jobs, others) = (tally.jobs - jobs_before, tally.others.len() - others_before);
    if found_jobs + others > 0 && !file.is_build {
        tally.sources.push(source.clone());
        tally.record(source.path().into(), Fate::Read { jobs: found_jobs, others, unknown });
    } else if !file.is_build {
        let reason =
            documents.iter().find_map(|it| strays::reason(&it.root).or(strays::fragment(&it.root, source.path())));
        tally.record(source.path().into(), Fate::NoJob(reason.unwrap_or("holds no object")));
        let may_be_values = |it: &Parsed| it.root.kind().is_empty() || strays::is_of_skaffold(&it.root);
        if tally.diagnostics.len() == findings_before && documents.iter().all(may_be_values) {
            report_unknown_request(source, target, tally);
        }
    }
    jobs
}

/// Gives `None`, after accounting for the file, if none of it is to be read.
fn parse(
    File { source, is_named, is_build, .. }: &File,
    target: &TargetSpec,
    tally: &mut Tally,
) -> Option<Vec<Parsed>> {
    let mut skip = |reason| tally.skip_file(source.clone().into(), reason, *is_named);
    match yaml::parse(source) {
        Ok(documents) if documents.is_empty() && !is_build => skip("holds no document"),
        Ok(documents) => {
            let all = || documents.iter().flat_map(|parsed| objects(&parsed.root));
            if !all().any(strays::is_from_cluster_dump) {
                return Some(documents);
            }
            skip("is a snapshot of a cluster");
            // A dump is one list, or has a status in each of its jobs.
            let mut written = documents
                .iter()
                .map(|parsed| &parsed.root)
                .filter(|root| !root["status"].exists() && !root["items"].exists());
            if let Some((span, _)) = written.find_map(|root| strays::hidden_job(root, &target.settings)) {
                let gap = Gap::new(
                    "a Node with a `status` makes this file count as a snapshot",
                    "move the job to a file of its own",
                );
                tally.diagnostics.push(gap.of_left_out(Location { source: source.clone(), span }, target.delivery));
            }
        }
        Err(error) => match foreign::excuse(source.text(), FailedStep::Parsing, *is_named, &target.env) {
            Some(reason) if !error.over_limit => {
                skip(reason);
                if Signs::of([source.text()], &target.settings).holds_workload() {
                    let gap =
                        Gap::new(format!("it holds a job, and {reason}"), "pipe its output into `muster check -`");
                    tally.diagnostics.push(gap.of_unchecked(source.clone().into()));
                } else {
                    report_unknown_request(source, target, tally);
                }
            }
            _ => tally.refuse(syntax_error(source, error)),
        },
    }
    None
}

fn report_unknown_request(source: &Arc<Source>, target: &TargetSpec, tally: &mut Tally) {
    if !target.delivery.is_written() {
        tally.diagnostics.extend(unknown_request(source.text(), source.clone().into(), &target.settings));
    }
}

/// Whether a Deployment or the like would be a job, but for a slip in its fields.
fn hides_accelerators(root: &Node, target: &TargetSpec) -> bool {
    kinds::is_job_kind_with_accelerators(root.kind(), &target.settings)
        && !root["sops"].exists()
        && kinds::is_meant_for_accelerators(root, &target.settings)
}

/// Returns the object if it is a job. Anything else is accounted for in the tally.
fn sort_out_object(
    document: Document,
    parsed: &Parsed,
    file: &File,
    target: &TargetSpec,
    tally: &mut Tally,
) -> Option<JobDocument> {
    let (root, mut findings) = (&document.root, document.findings());
    if let Some(reason) = strays::fragment(root, file.source.path())
        && !file.is_build
        && !target.delivery.is_written()
        && target.app.is_none()
    {
        tally.skip_document(document.location(root.span()), reason, file.is_named);
        if root.kind() == "Pod" && kinds::is_workload(root, &target.settings) {
            let gap = Gap::new(format!("it asks for accelerators, and {reason}"), "check the Pod that the tool makes");
            tally.diagnostics.push(gap.of_unchecked(document.headline()));
        }
        return None;
    }
    let recognized = match kinds::recognize(root, &target.settings, &mut findings) {
        Recognized::Other if strays::reason(root).is_none() => {
            kinds::find_by_content(root, &target.settings).map_or(Recognized::Other, Recognized::Job)
        }
        recognized => recognized,
    };
    // An app applies the objects that control other apps like any other.
    let is_applied = target.delivery == Delivery::AsWritten && !root.name().is_empty();
    if let (Recognized::Other, Some(reason), false) = (&recognized, strays::reason(root), is_applied) {
        strays::check_runs_together(parsed, &mut findings);
        if findings.passes(|findings| strays::check_slips(root, findings)) {
            if target.delivery.is_written() {
                strays::check_not_delivered(root, &mut findings);
            }
            tally.skip_document(document.location(root.span()), reason, file.is_named);
            if root.kind().is_empty()
                && let Some((span, gap)) = strays::hidden_job(root, &target.settings)
            {
                tally.diagnostics.push(gap.of_left_out(document.location(span), target.delivery));
            }
        }
        tally.diagnostics.extend(document.conclude(findings));
        return None;
    }
    if root.kind().ends_with("List") {
        strays::check_slips(root, &mut findings);
    }
    if findings.passes(|findings| strays::check_runs_together(parsed, findings)) {
        report_duplicate_keys(parsed, &mut findings);
    }
    let found = document.conclude(findings);
    match recognized {
        Recognized::Job(kind) if kinds::is_housekeeping(kind, root, &target.settings) => {
            tally.count_housekeeping(&file.source)
        }
        Recognized::Job(_) | Recognized::NearMiss => tally.count_workload(&file.source),
        // A build with no workload is dropped with its findings, and here one of those is what hides the workload.
        Recognized::Other if file.is_build && hides_accelerators(root, target) => tally.count_workload(&file.source),
        Recognized::Other => {}
    }
    if SELECTABLE.is_kind_of(root) {
        tally.selectable.push(document.clone());
    }
    match recognized {
        Recognized::Job(kind) => return Some(JobDocument { kind, document, found }),
        Recognized::NearMiss => {}
        Recognized::Other => {
            if !target.delivery.is_written()
                && let Some(gap) = strays::held_job(&document.root, &target.settings)
            {
                let mut note = gap.of_unchecked(document.headline());
                note.severity(Severity::Note).once_per_kind().object = Some(document.root.reference().into());
                tally.diagnostics.push(note);
            }
            tally.others.push(document);
        }
    }
    tally.diagnostics.extend(found);
    None
}

fn report_duplicate_keys(parsed: &Parsed, findings: &mut Findings) {
    for duplicate in &parsed.duplicate_keys {
        let (outcome, severity) = if duplicate.is_same_value {
            (" to the same value", Severity::Warning)
        } else {
            (", and the first value is dropped", Severity::Error)
        };
        let message = format!("`{}` is set twice{outcome}", words::excerpt(&duplicate.key));
        findings
            .report(&DUPLICATE_KEY, duplicate.second, message, "merge the two")
            .severity(severity)
            .related(duplicate.first, "the first");
    }
}
