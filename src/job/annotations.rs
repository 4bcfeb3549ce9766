//! The `muster/*` annotations of a job.

use clap::ValueEnum;

use super::{AutoSize, Duty, EMIT_ANNOTATION, Job, ON_EDIT_ANNOTATION, RESTART_ON_ANNOTATION, RUN_ANNOTATION, Stride};
use crate::base::diagnostic::{Findings, rules};
use crate::base::limits::REPLICAS_PER_JOB;
use crate::base::source::Located;
use crate::base::words;
use crate::config::Accelerators;
use crate::k8s::pod;
use crate::k8s::resources::Resources;
use crate::yaml::Node;

rules! {
    /// A `muster/` annotation is misspelt, or its value cannot be used.
    ///
    /// muster would otherwise size or deliver the job in a way that you did not ask for. Sizing needs
    /// `muster/max-replicas`, and at least one count between the bounds that suits `muster/replica-step`.
    INVALID_ANNOTATION = "invalid-annotation", Invalid, Error;
}

const MAX: &str = "muster/max-replicas";
const MIN: &str = "muster/min-replicas";
const STEP: &str = "muster/replica-step";
const STEP_COUNTS: &str = "muster/step-counts";
const ROLE: &str = "muster/role";
const IGNORE: &str = "muster/ignore";
const GANG: &str = "muster/gang";
const KNOWN: &[&str] = &[
    MAX,
    MIN,
    STEP,
    STEP_COUNTS,
    ROLE,
    RUN_ANNOTATION,
    IGNORE,
    GANG,
    EMIT_ANNOTATION,
    ON_EDIT_ANNOTATION,
    RESTART_ON_ANNOTATION,
];

/// What `muster/replica-step` applies to.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum StepCounts {
    Role,
    Pods,
}

pub fn apply(job: &mut Job, accelerators: &Accelerators, findings: &mut Findings) {
    let annotations = job.root().annotations().clone();
    for (key, value) in annotations.entries() {
        if key.starts_with("muster/") && !KNOWN.contains(&key.as_str()) {
            findings.report(
                &INVALID_ANNOTATION,
                value.key_span(),
                format!("muster has no annotation `{key}`"),
                words::suggest(key, KNOWN.iter().copied()),
            );
        }
    }
    job.backend = choice(&annotations, GANG, findings).unwrap_or(job.backend);
    job.emit = choice(&annotations, EMIT_ANNOTATION, findings).or(job.emit);
    job.on_edit = choice(&annotations, ON_EDIT_ANNOTATION, findings).unwrap_or(job.on_edit);
    for name in annotations[IGNORE].str().split(',').map(str::trim).filter(|name| !name.is_empty()) {
        match name.parse() {
            Ok(selector) => job.ignored.push(selector),
            Err(problem) => {
                let (message, help) = problem.split_once("; ").unwrap_or((&problem, "remove it from the list"));
                findings.report(&INVALID_ANNOTATION, &annotations[IGNORE], message, help);
            }
        }
    }
    job.auto_size = auto_size(job, &annotations, accelerators, findings);
}

fn report_value(key: &str, value: &Node, help: String, findings: &mut Findings) {
    let message = format!("`{key}` cannot be `{}`", words::excerpt(value.str()));
    findings.report(&INVALID_ANNOTATION, value, message, help);
}

fn choice<T: ValueEnum>(annotations: &Node, key: &str, findings: &mut Findings) -> Option<T> {
    let value = annotations.get(key)?;
    let chosen = T::from_str(value.str(), false).ok();
    if chosen.is_none() {
        let choices: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
        let help = words::suggest(value.str(), choices.iter().map(|choice| choice.get_name()));
        report_value(key, value, help, findings);
    }
    chosen
}

fn auto_size(job: &Job, annotations: &Node, accelerators: &Accelerators, findings: &mut Findings) -> Option<AutoSize> {
    let own = job.facts().own_sizing.clone();
    let max = annotations.get(MAX);
    if max.is_none() && own.is_none() {
        if let Some(stray) = [MIN, STEP, STEP_COUNTS, ROLE].into_iter().find(|key| annotations[*key].exists()) {
            let message = format!("`{stray}` does nothing, since the job has no `{MAX}`");
            findings.report(
                &INVALID_ANNOTATION,
                annotations[stray].key_span(),
                message,
                format!("add `{MAX}` to turn sizing on"),
            );
        }
        return None;
    }
    let role = sized_role(job, annotations, findings)?;
    let unbounded = AutoSize {
        span: max.span(),
        min: 1,
        max: 1,
        stride: Stride::MultipleOf(1),
        role,
        role_takes_size: true,
        followers: Vec::new(),
    };
    let mut auto = own.filter(|own| own.role == role).unwrap_or(unbounded);
    if let Some(max) = max {
        auto = AutoSize { span: max.span(), max: count(max, MAX, findings)?, role_takes_size: true, ..auto };
    }
    if let Some(min) = annotations.get(MIN) {
        auto.min = count(min, MIN, findings)?;
    }
    auto.stride = match annotations.get(STEP) {
        Some(step) if step.str() == "power-of-two" => Stride::PowerOfTwo,
        Some(step) => Stride::MultipleOf(count(step, STEP, findings)?),
        None => auto.stride,
    };
    if choice(annotations, STEP_COUNTS, findings) == Some(StepCounts::Pods) {
        auto.stride = stride_of_pods(job, &auto, accelerators);
    }
    if !auto.allows(auto.smallest()) {
        let step = annotations.get(STEP).map(|step| format!(" with step {}", step.str())).unwrap_or_default();
        let message = format!("no count is allowed from {} to {}{step}", auto.min, auto.max);
        findings.report(&INVALID_ANNOTATION, auto.span, message, format!("raise `{MAX}` or lower `{MIN}`"));
        return None;
    }
    Some(auto)
}

/// The sized role always counts, so that a size changes the total.
fn stride_of_pods(job: &Job, auto: &AutoSize, accelerators: &Accelerators) -> Stride {
    let pods_at = |size: u32| {
        let mut replicas: Vec<_> = job.roles.iter().map(|role| role.replicas).collect();
        auto.counts(size).for_each(|(role, count)| replicas[role] = count);
        let counted = job.roles.iter().enumerate().filter(|(at, role)| {
            let spec = &role.template["spec"];
            *at == auto.role || pod::has_claims(spec) || accelerators.count(&Resources::of_pod(spec)) > 0
        });
        counted.map(|(at, role)| replicas[at].saturating_mul(role.pods_per_replica)).fold(0, u32::saturating_add)
    };
    Stride::OfPods { multiple_of: auto.stride.step(), per_size: pods_at(1) - pods_at(0), others: pods_at(0) }
}

fn sized_role(job: &Job, annotations: &Node, findings: &mut Findings) -> Option<usize> {
    let sizable = || job.roles.iter().enumerate().filter(|(_, role)| role.replicas_path.is_some());
    let names: Vec<_> = sizable().map(|(_, role)| role.name.as_str()).collect();
    let found = match annotations.get(ROLE) {
        Some(name) => sizable().find(|(_, role)| role.name.eq_ignore_ascii_case(name.str())),
        None => sizable().find(|(_, role)| role.duty == Duty::Worker),
    };
    match (found, annotations.get(ROLE)) {
        (Some((at, _)), _) => return Some(at),
        (None, _) if names.is_empty() => {
            findings.report(&INVALID_ANNOTATION, &annotations[MAX], "the job has no role to size", "add a worker role")
        }
        (None, Some(name)) => {
            let message = format!("the job has no role `{}` to size", words::excerpt(name.str()));
            findings.report(&INVALID_ANNOTATION, name, message, words::suggest(name.str(), names))
        }
        (None, None) => {
            let help = format!("set `{ROLE}` to {}", words::one_of(names));
            findings.report(&INVALID_ANNOTATION, &annotations[MAX], "the job has no worker role to size", help)
        }
    };
    None
}

fn count(value: &Node, key: &str, findings: &mut Findings) -> Option<u32> {
    let count = value.str().trim().parse().ok().filter(|count| (1..=REPLICAS_PER_JOB).contains(count));
    if count.is_none() {
        let alternative = if key == STEP { ", or `power-of-two`" } else { "" };
        let help = format!("use a whole number from 1 to the replica limit of {REPLICAS_PER_JOB}{alternative}");
        report_value(key, value, help, findings);
    }
    count
}
