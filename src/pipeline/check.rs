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

/// A job at one size, while the rules judge it.
struct Case<'a> {
    simulation: &'a Simulation<'a>,
    size: Option<u32>,
    is_sound: bool,
    findings: &'a mut Findings,
    store_user: Option<Box<StoreUser>>,
}

/// Takes a few jobs, since each step is faster when its code is still in the processor's cache from the job before.
pub fn check(jobs: Vec<(Resolved, Outcome)>, context: &StageContext) -> Vec<(Checked, Vec<Diagnostic>)> {
    let (mut simulations, mut findings) = (Vec::new(), Vec::new());
    for (Resolved { job, .. }, _) in &jobs {
        simulations.push(working_on(job, || Simulation::of(job, context.inventory)));
        report_dormant(job, findings.push_mut(job.document.findings()));
    }
    let mut cases = Vec::new();
    for (((resolved, outcome), simulation), findings) in jobs.iter().zip(&simulations).zip(&mut findings) {
        cases.push(Case { simulation, size: outcome.size, is_sound: resolved.is_sound, findings, store_user: None });
    }
    judge(&mut cases, context);
    let store_users: Vec<_> = cases.into_iter().map(|case| case.store_user).collect();
    let judged = jobs.into_iter().zip(findings).zip(store_users);
    judged
        .map(|(((job, outcome), findings), store_user)| conclude(job, outcome, findings, store_user, context))
        .collect()
}

fn working_on<T>(job: &Job, work: impl FnOnce() -> T) -> T {
    crash::working_on(job.document.source.path(), work)
}

fn conclude(
    Resolved { mut job, is_sound }: Resolved,
    outcome: Outcome,
    mut findings: Findings,
    store_user: Option<Box<StoreUser>>,
    context: &StageContext,
) -> (Checked, Vec<Diagnostic>) {
    let delivery = context.target.delivery;
    let mut checked = working_on(&job, || {
        // A job that has no size yet is checked at both of its bounds.
        let unsized_job = if outcome.origin == SizeOrigin::Unresolved { job.auto_size.as_ref() } else { None };
        let largest = unsized_job.map(|auto| job.resized(auto.largest()));
        let simulation = &Simulation::of(largest.as_ref().unwrap_or(&job), context.inventory);
        if let Some(auto) = unsized_job {
            findings.unless_reported(|findings| {
                judge(
                    &mut [Case { simulation, size: Some(auto.largest()), is_sound, findings, store_user: None }],
                    context,
                )
            });
            report_unsized(auto, context, &mut findings);
        }
        let output_bytes = if delivery.expands(&job) { output_bytes(&job, simulation.objects) } else { 0 };
        let is_named_by_muster = is_sound && matches!(delivery, Delivery::Rendered | Delivery::Unsaid);
        let links = if is_named_by_muster { Links::of(simulation, &context.target.settings) } else { None };
        let (claimant, offered_pods) = (Claimant::of_job(&job, simulation.objects), OfferedPods::of(simulation));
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

/// Takes all of the cases through one group of rules before the next.
fn judge(cases: &mut [Case], context: &StageContext) {
    let StageContext { request, target, inventory, schemas, .. } = *context;
    let settings = &*target.settings;
    let each = |cases: &mut [&mut Case], step: &dyn Fn(&Subject, &mut Case)| {
        for case in cases {
            working_on(case.simulation.job, || step(&Subject::new(case.simulation, settings), case));
        }
    };
    let mut open: Vec<_> = cases.iter_mut().collect();
    if let WantedFindings::About(jobs) = &request.wanted {
        open.retain(|case| jobs.contains(&case.simulation.job.root().reference()));
    }
    each(&mut open, &|subject, case| {
        subject.job.operator.check(subject.job, case.findings);
        rules::pod::check(subject, case.findings);
    });
    // The rest would only echo a fault that is already reported, or guess at a job that cannot run.
    open.retain(|case| case.is_sound);
    each(&mut open, &|subject @ &Subject { job, objects, .. }, case| {
        gang::check(job, objects, target.delivery.expands(job) || job.emit == Some(Emit::Pods), case.findings);
        rules::objects::check_made(subject, case.findings);
    });
    open.retain(|case| !case.findings.has_invalid());

    let check_admission = |subject: &Subject, case: &mut Case| {
        let job_object = || as_applied(subject.job, target, inventory);
        Admission::new(inventory, schemas, settings).check_job(subject, job_object, case.findings);
    };
    if matches!(request.wanted, WantedFindings::OfAdmission) {
        return each(&mut open, &check_admission);
    }
    check_processes(&mut open, context);
    each(&mut open, &|subject, case| {
        rules::links::check(subject, case.findings);
        rules::cluster::check(subject, case.findings);
    });
    each(&mut open, &check_admission);
    each(&mut open, &|subject, case| super::deliver::check(subject, case.size, target, case.findings));
}

fn check_processes(cases: &mut [&mut Case], context: &StageContext) {
    let (settings, parser) = (&context.target.settings, &context.request.invocation.shell_parser);
    let mut started = Vec::new();
    for &&mut Case { simulation, .. } in &*cases {
        started.push(working_on(simulation.job, || Processes::with_parser(simulation, &settings.accelerators, parser)));
    }
    for (case, processes) in cases.iter_mut().zip(started) {
        working_on(case.simulation.job, || {
            case.store_user =
                rules::pitfalls::check(&Subject::new(case.simulation, settings), &processes, case.findings);
            if keeps_simulations(context.request) {
                // The job keeps its table, so that a plan evaluates no script again.
                processes.table();
            }
        });
    }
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
