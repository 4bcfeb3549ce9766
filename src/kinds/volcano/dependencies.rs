//! `dependsOn`: tasks whose Pods the controller creates only once other tasks run.

use std::collections::{BTreeMap, BTreeSet};

use super::spec::Task;
use super::tasks::DEFAULT_SCHEDULER;
use super::{VolcanoController, minimums};
use crate::base::diagnostic::Findings;
use crate::base::source::Located;
use crate::base::words;
use crate::job::{Job, OperatorOnlyFeature, Role};
use crate::kinds::{DEPENDS_ON_DEADLOCK, INVALID_DEPENDENCY};
use crate::yaml::At;

impl Task {
    fn needs(&self) -> &[At<String>] {
        self.depends_on.as_ref().map_or(&[], |depends_on| &depends_on.name)
    }
}

pub fn operator_only_features(task: &Task) -> Option<OperatorOnlyFeature> {
    let loss = "nothing holds this task back, so its Pods start with the others";
    let remedy = "wait for the other task in an init container";
    (!task.needs().is_empty()).then(|| OperatorOnlyFeature::new(&task.depends_on, loss, remedy))
}

pub fn check_graph(volcano: &VolcanoController, roles: &[Role], findings: &mut Findings) {
    if volcano.spec.tasks.iter().all(|task| task.needs().is_empty()) {
        return;
    }
    let mut waits: BTreeMap<_, _> =
        volcano.tasks(roles).map(|(task, role)| (role.name.as_str(), task.needs())).collect();
    for needs in waits.values() {
        let mut seen = BTreeSet::new();
        for need in *needs {
            let name = words::excerpt(need);
            if !waits.contains_key(need.as_str()) {
                let help = words::suggest(need, waits.keys().copied());
                findings.report(&INVALID_DEPENDENCY, need, format!("there is no task `{name}` to wait for"), help);
            } else if !seen.insert(need.as_str()) {
                findings.report(&INVALID_DEPENDENCY, need, format!("`dependsOn` names `{name}` twice"), "remove one");
            }
        }
    }
    if let Some((cycle, closing)) = find_cycle(&mut waits) {
        let message = format!("the tasks wait for each other in a circle: {}", words::excerpt(&cycle.join(" -> ")));
        findings.report(&INVALID_DEPENDENCY, closing, message, "remove one of these from `dependsOn`");
    }
}

/// The tasks of a cycle, and the entry that closes it. It removes each task that leads to no cycle.
fn find_cycle<'a>(waits: &mut BTreeMap<&'a str, &'a [At<String>]>) -> Option<(Vec<&'a str>, &'a At<String>)> {
    let mut trail = Vec::new();
    loop {
        if trail.is_empty() {
            trail.push(*waits.keys().next()?);
        }
        let current = *trail.last()?;
        let Some(need) = waits.get(current)?.iter().find(|need| waits.contains_key(need.as_str())) else {
            waits.remove(current);
            trail.pop();
            continue;
        };
        let start = trail.iter().position(|name| *name == need.as_str());
        trail.push(need.as_str());
        if let Some(start) = start {
            return Some((trail.split_off(start), need));
        }
    }
}

pub fn check_deadlock(volcano: &VolcanoController, job: &Job, findings: &mut Findings) {
    let tasks = volcano.tasks(&job.roles);
    let held: Vec<_> = tasks.clone().filter(|(task, role)| role.replicas > 0 && is_held(task, volcano, job)).collect();
    let Some(first_held) = held.first() else { return };
    // Another scheduler may know nothing of the gang.
    if job.roles.iter().any(|role| role.template["spec"]["schedulerName"].str() != DEFAULT_SCHEDULER) {
        return;
    }
    let created = i64::from(job.pod_count()) - held.iter().map(|(_, role)| i64::from(role.replicas)).sum::<i64>();
    let minimum = minimums::of_job(volcano, job);
    let heeds_tasks = minimum >= minimums::sum_of_tasks(volcano, job);
    let has_partitions = |task: &Task| task.partition_policy.as_ref().is_some_and(|policy| policy.min_partitions > 0);
    let counted =
        held.iter().find(|(task, role)| has_partitions(task) || (heeds_tasks && minimums::of_task(task, role) > 0));
    let Some((task, role)) = counted.or((created < minimum).then_some(first_held)) else { return };
    let message = format!(
        "the gang's `minAvailable` counts the task `{}`, which `dependsOn` holds back until other Pods run, so no Pod \
         ever starts",
        words::excerpt(&role.name)
    );
    let partitions = if has_partitions(task) { " and no `minPartitions`" } else { "" };
    let of_job = volcano.spec.min_available.map(|_| format!(", and keep the job's own at {created} or less"));
    let help = format!("give each task that waits `minAvailable: 0`{partitions}{}", of_job.unwrap_or_default());
    findings
        .report(&DEPENDS_ON_DEADLOCK, task.depends_on.span(), message, help)
        .related(volcano.spec.min_available, "the gang's minimum");
}

/// Whether the task gets no Pod while none runs. A task with a minimum of 0 counts as running from the start.
fn is_held(task: &Task, volcano: &VolcanoController, job: &Job) -> bool {
    let blocks = |need: &At<String>| {
        volcano.tasks(&job.roles).any(|(other, role)| role.name == need.as_str() && minimums::of_task(other, role) > 0)
    };
    match task.depends_on.as_ref().and_then(|depends_on| depends_on.iteration.as_deref()) {
        Some("any") if !task.needs().is_empty() => task.needs().iter().all(blocks),
        _ => task.needs().iter().any(blocks),
    }
}
