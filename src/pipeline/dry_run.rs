//! Asking the cluster about the jobs that have passed, which alone shows what its webhooks make of them.

use std::collections::HashSet;

use super::check::as_applied;
use super::{Analysis, Target};
use crate::base::diagnostic::{Failure, Findings, Severity, rules};
use crate::base::source::{Located, Span};
use crate::cluster::{ApiServer, DryRunAnswer};
use crate::config::Emit;
use crate::job::{Job, Sight};
use crate::k8s::schema::NOT_EVALUATED;
use crate::rules::admission;
use crate::simulation::Simulation;
use crate::yaml::Node;

rules! {
    /// The cluster refuses a dry run of a job, or of one of its Pods.
    ///
    /// Only `check --live --server-dry-run` finds this, and the message is the server's own. It mostly comes from a
    /// webhook, such as Kyverno's or Gatekeeper's. What the server only warns of is a warning.
    REFUSED_BY_SERVER = "refused-by-server", Cluster, Error;
}

/// Adds the server's answers to the report. The analysis must have kept its jobs.
pub fn ask(server: &ApiServer, Analysis { targets, report, .. }: &mut Analysis) -> Result<(), Failure> {
    let errors = report.diagnostics.iter().filter(|found| found.severity == Severity::Error);
    let broken: HashSet<_> = errors.filter_map(|found| found.object.clone()).collect();
    let (mut by_target, mut answered) = (Vec::new(), HashSet::new());
    for target in targets.iter() {
        let mut found = Vec::new();
        for job in target.jobs.iter().filter(|job| !broken.contains(&job.root().reference())) {
            let mut own = job.document.conclude(ask_about(server, job, target)?);
            own.retain(|found| !job.ignores(found.rule));
            if own.iter().all(|found| found.unchecked.is_none()) {
                answered.insert(job.root().reference());
            }
            found.extend(own);
        }
        by_target.push((found, &*target.settings));
    }
    // A policy that has no place in the repo is on the cluster, which has now evaluated it.
    report.withdraw(|found| {
        let is_answered = found.object.as_deref().is_some_and(|object| answered.contains(object));
        *found.rule == NOT_EVALUATED && is_answered && found.related.is_empty()
    });
    report.add(by_target);
    Ok(())
}

fn ask_about(server: &ApiServer, job: &Job, target: &Target) -> Result<Findings, Failure> {
    let mut findings = job.document.findings();
    if job.emit != Some(Emit::Pods)
        && let Some(object) = as_applied(job, target, &target.inventory).pop()
    {
        report(server.try_applying(&object)?, job.root().kind(), Span::NONE, &mut findings);
    }
    if job.facts().sight() != Sight::Templates {
        return Ok(findings);
    }
    for role_pod in Simulation::of(job, &target.inventory).role_pods() {
        let answer = server.try_creating(&named(admission::pod_from_template(role_pod.pod), job))?;
        report(answer, "Pod", role_pod.role.span(), &mut findings);
    }
    Ok(findings)
}

fn named(mut pod: Node, job: &Job) -> Node {
    pod["metadata"].set("generateName", format!("{}-", job.name));
    pod["metadata"].set("namespace", job.namespace_or_default());
    pod
}

fn report(answer: DryRunAnswer, kind: &str, at: Span, findings: &mut Findings) {
    const HELP: &str = "change it as the message says, or ask the cluster's owner";
    match answer {
        DryRunAnswer::Admitted(warnings) => {
            for warning in warnings {
                let message = format!("the cluster warns of the {kind}: {warning}");
                findings.report(&REFUSED_BY_SERVER, at, message, HELP).severity(Severity::Warning);
            }
        }
        DryRunAnswer::Refused(cause) => {
            findings.report(&REFUSED_BY_SERVER, at, format!("the cluster refuses the {kind}: {cause}"), HELP);
        }
        DryRunAnswer::Undecided(cause) => {
            let help = "run it again once the cluster has what is missing, or as a user who may create the object";
            let note =
                findings.report(&NOT_EVALUATED, at, format!("the dry run of the {kind} has no verdict: {cause}"), help);
            note.leaves_unchecked("its dry run has no verdict");
        }
    }
}
