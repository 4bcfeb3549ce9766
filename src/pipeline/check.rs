//! The simulate and check stages: a job becomes a [`Simulation`], and the rules judge that.

use super::collisions::Claimant;
use super::context::StageContext;
use super::resolve::Resolved;
use super::{Delivery, Request, Scope, TargetSpec, WantedFindings};
use crate::base::crash;
use crate::base::diagnostic::{Diagnostic, Findings, OVER_LIMIT, rules};
use crate::base::limits::OUTPUT_BYTES;
use crate::cluster::Inventory;
use crate::config::Emit;
use crate::deliver::{Links, job_object};
use crate::job::{AutoSize, Job, JobId, Object, Sight};
use crate::rules::admission::Admission;
use crate::rules::links::selectors::OfferedPods;
use crate::rules::pitfalls::shared_store::StoreUser;
use crate::rules::{self, Subject};
use crate::simulation::{Processes, Simulation, gang};
use crate::sizing::{Outcome, SizeOrigin};
use crate::yaml::Node;

rules! {
    /// A job is suspended, or another controller manages it, so it starts no Pod.
    ///
    /// muster makes what the operator would make for it, which is often nothing, and reserves no GPUs for it.
    DORMANT_JOB = "dormant-job", Pitfall, Note;

    /// An automatic job has no count to render with.
    ///
    /// Its size comes from `muster.lock` or from a snapshot of the cluster. Where muster delivers it, having
    /// neither is an error. Elsewhere `check` validates it at both bounds.
    UNSIZED_JOB = "unsized-job", Invalid, Error;
}

/// What is left of a job once it is checked: what the rules that compare several jobs need of it.
pub struct Checked {
    pub id: JobId,
    pub claimant: Claimant,
    /// The store through which its processes find each other, which another job must not share.
    pub store_user: Option<Box<StoreUser>>,
    /// How others may refer to it and how it refers to others, if muster names it.
    pub links: Option<Box<Links>>,
    /// Its Pods, as the selector of a Service would see them.
    pub offered_pods: Option<Box<OfferedPods>>,
    /// About how many bytes rendering the job writes. It is 0 if the job will not be rendered.
    output_bytes: u64,
    /// The job itself, unless only its findings are wanted.
    pub kept: Option<Box<(Job, Outcome)>>,
}

pub fn check(
    Resolved { mut job, is_sound }: Resolved,
    outcome: Outcome,
    context: &StageContext,
) -> (Checked, Vec<Diagnostic>) {
    let delivery = context.target.delivery;
    let mut findings = job.document.findings();
    let mut checked = crash::working_on(job.document.source.path(), || {
        // A job that has no size yet is checked at both of its bounds.
        let unsized_job = if outcome.origin == SizeOrigin::Unresolved { job.auto_size.as_ref() } else { None };
        let largest = unsized_job.map(|auto| job.resized(auto.largest()));
        let mut simulation = Simulation::of(&job, context.inventory);
        report_dormant(&job, &mut findings);
        let store_user = judge(&simulation, outcome.size, is_sound, context, &mut findings);
        if let Some((auto, largest)) = unsized_job.zip(largest.as_ref()) {
            simulation = Simulation::of(largest, context.inventory);
            findings.unless_reported(|findings| judge(&simulation, Some(auto.largest()), is_sound, context, findings));
            report_unsized(auto, context, &mut findings);
        }
        let output_bytes = if delivery.expands(&job) { output_bytes(&job, simulation.objects) } else { 0 };
        let is_named_by_muster = is_sound && matches!(delivery, Delivery::Rendered | Delivery::Unsaid);
        let links = if is_named_by_muster { Links::of(&simulation, &context.target.settings) } else { None };
        let (claimant, offered_pods) = (Claimant::of_job(&job, simulation.objects), OfferedPods::of(&simulation));
        Checked { id: job.id(), claimant, store_user, links, offered_pods, output_bytes, kept: None }
    });
    if job.facts().sight() == Sight::Shapes {
        crate::job::temper(&mut findings, 0);
    }
    let mut diagnostics = job.document.conclude(findings);
    job.relate_references(&mut diagnostics);
    diagnostics.retain(|found| !job.ignores(found.rule));
    if !keeps_simulations(context.request) {
        job.forget_objects();
    }
    checked.kept = context.request.keeps_jobs.then(|| Box::new((job, outcome)));
    (checked, diagnostics)
}

/// Whether a job keeps the objects that were simulated for it. A plan reads them, and `render` makes its own.
fn keeps_simulations(request: &Request) -> bool {
    request.keeps_jobs && !matches!(request.scope, Scope::Written(_))
}

fn report_dormant(job: &Job, findings: &mut Findings) {
    if let Some(dormant) = &job.facts().dormant {
        let message = format!("the job {}, so it starts no Pod", dormant.reason);
        findings.report(&DORMANT_JOB, dormant.span, message, "remove this field to run it");
    }
}

fn report_unsized(auto: &AutoSize, context: &StageContext, findings: &mut Findings) {
    if context.target.delivery.is_written() && !context.target.settings.locked {
        let message = "the job is sized from the cluster, and there is neither a snapshot nor a current lock entry";
        let help = "pass --snapshot FILE or --live, or pin its size with `muster lock`";
        findings.report(&UNSIZED_JOB, auto.span, message, help);
    }
}

/// Runs the rules on a job at one size. The result is for [`Checked::store_user`].
fn judge(
    simulation: &Simulation,
    size: Option<u32>,
    is_sound: bool,
    context: &StageContext,
    findings: &mut Findings,
) -> Option<Box<StoreUser>> {
    let (job, delivery) = (simulation.job, context.target.delivery);
    if matches!(context.request.wanted, WantedFindings::About(jobs) if !jobs.contains(&job.root().reference())) {
        return None;
    }
    let subject = Subject::new(simulation, &context.target.settings);
    job.operator.check(job, findings);
    rules::pod::check(&subject, findings);
    // The rest would only echo a fault that is already reported, or guess at a job that cannot run.
    if is_sound {
        gang::check(job, simulation.objects, delivery.expands(job) || job.emit == Some(Emit::Pods), findings);
        rules::objects::check_made(&subject, findings);
    }
    if !is_sound || findings.has_invalid() {
        return None;
    }
    let check_admission = |findings: &mut Findings| {
        let admission = Admission::new(context.inventory, context.schemas, subject.settings);
        admission.check_job(&subject, || as_applied(job, context.target, context.inventory), findings);
    };
    if matches!(context.request.wanted, WantedFindings::OfAdmission) {
        check_admission(findings);
        return None;
    }
    let parser = &context.request.invocation.shell_parser;
    let processes = Processes::with_parser(simulation, &subject.settings.accelerators, parser);
    let store_user = rules::pitfalls::check(&subject, &processes, findings);
    if keeps_simulations(context.request) {
        // The job keeps its table, so that a plan evaluates no script again.
        processes.table();
    }
    rules::links::check(&subject, findings);
    rules::cluster::check(&subject, findings);
    check_admission(findings);
    super::deliver::check(&subject, size, context.target, findings);
    store_user
}

/// The job as a sync would apply it, after any claims that muster makes for it.
pub fn as_applied(job: &Job, target: &TargetSpec, inventory: &Inventory) -> Vec<Node> {
    if target.delivery.emit(job.emit) == Some(Emit::Jobs) {
        return job_object(job, &inventory.repo, &target.settings);
    }
    let mut root = job.with_sized_counts();
    root["metadata"].set("namespace", job.namespace.as_ref());
    vec![root]
}

fn output_bytes(job: &Job, objects: &[Object]) -> u64 {
    let copies = |object: &Object| object.replica.and(object.role).map_or(1, |role| job.roles[role].replicas);
    objects.iter().map(|object| object.node.approximate_bytes() * u64::from(copies(object))).sum()
}

/// Reports a render that would be too large to write.
pub fn output_size(jobs: &[Checked]) -> Option<Diagnostic> {
    let total: u64 = jobs.iter().map(|job| job.output_bytes).sum();
    if total <= OUTPUT_BYTES {
        return None;
    }
    let largest = jobs.iter().max_by_key(|job| (job.output_bytes, &job.id))?;
    let (total, limit) = (total >> 20, OUTPUT_BYTES >> 20);
    let message =
        format!("about {total} MiB would be over the total output limit of {limit} MiB, and this job is the largest");
    let help = "lower its counts, or deliver it with `muster/emit: jobs`";
    Some(Diagnostic::new(&OVER_LIMIT, largest.claimant.headline().clone(), message, help))
}
