//! The report of `plan`, for a terminal: a paragraph for each job, then the GPUs that are left.

pub mod inquiry;
mod json;
mod ranks;
mod supply;

pub use json::json;

use std::collections::BTreeMap;

use anstyle::Style;
use rayon::prelude::*;

use super::style::{self, paint, printable};
use super::table::{aligned, wrapped};
use crate::base::words::count;
use crate::config::Backend;
use crate::job::{Job, Role};
use crate::k8s::resources::Resources;
use crate::pipeline::{Analysis, Confidential, Target};
use crate::sizing::{Fit, Outcome, Presence, SizeOrigin, devices, gang_minimum};

/// What a role's line has left for the names of its nodes.
const NODES_WIDTH: usize = 52;

/// `shows_ranks` adds each job's table of processes.
pub fn human(analysis: &Analysis, shows_ranks: bool) -> String {
    let ranks = shows_ranks.then_some(&analysis.report.confidential);
    let section = |target: &Target| match target.name.as_str() {
        "" => of_target(target, ranks),
        name => {
            format!("{}\n\n{}", paint(style::STRONG, printable(&format!("── {name} ──"))), of_target(target, ranks))
        }
    };
    let mut sections: Vec<_> = analysis.targets.iter().map(section).collect();
    let blind: Vec<_> = analysis.targets.iter().filter(|target| target.inventory.snapshot.is_none()).collect();
    sections.extend((!blind.is_empty()).then(|| {
        format!("Planned {} with no snapshot; pass --snapshot FILE or --live to see what fits\n", jobs(&blind))
    }));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// With `ranks`, each job gets its table of processes, in which those values are hidden.
fn of_target(target: &Target, ranks: Option<&Confidential>) -> String {
    let has_snapshot = target.inventory.snapshot.is_some();
    let planned = target.jobs.par_iter().zip(&target.outcomes).filter(|&it| is_listed(it, target));
    let with_ranks = |(job, outcome): (&Job, &Outcome)| {
        let table = ranks.and_then(|hidden| ranks::with_table(job, target, hidden, ranks::human));
        paragraph(job, outcome, has_snapshot, target) + &table.unwrap_or_default()
    };
    let mut paragraphs: Vec<_> = planned.map(with_ranks).collect();
    let displaced: String =
        target.aftermath.displaced.iter().map(|it| wrapped("  ", &printable(&it.described()))).collect();
    if !displaced.is_empty() {
        paragraphs.push(format!("{}\n{displaced}", paint(style::WARNING, "Running jobs that lose their quota")));
    }
    paragraphs.extend(supply::table(&target.aftermath.supplies));
    paragraphs.extend(has_snapshot.then(|| summary(target)));
    paragraphs.join("\n")
}

/// What one job becomes, under the name of its target.
pub fn of_job(job: &Job, outcome: &Outcome, target: &Target) -> String {
    let heading = if target.name.is_empty() { String::new() } else { format!("{}:\n", printable(&target.name)) };
    heading + &paragraph(job, outcome, target.inventory.snapshot.is_some(), target)
}

/// A plain Job or CronJob with no accelerator is listed only if it can never run.
fn is_listed((job, outcome): (&Job, &Outcome), target: &Target) -> bool {
    !job.is_chore(&target.settings.accelerators) || outcome.fit == Fit::Never
}

fn paragraph(job: &Job, outcome: &Outcome, has_snapshot: bool, target: &Target) -> String {
    let settings = &target.settings;
    let name = paint(style::STRONG, printable(&format!("{}/{}", job.namespace_or_default(), job.name)));
    let (word, colour) = state(outcome);
    let title = vec![format!("{} {name}", job.kind.name), paint(colour, word), totals(job, outcome, target)];
    if job.has_unknown_size() {
        return aligned("", &[title]) + &wrapped("  ", &outcome.reason);
    }
    let digits = job.roles.iter().map(|role| role.pods().to_string().len()).max().unwrap_or(0);
    let row = |(at, role): (usize, &Role)| {
        let origin = origin(job, outcome, at).map(|origin| paint(style::NOTE, origin)).unwrap_or_default();
        let pods =
            format!("{:digits$} × {}", role.pods(), share(outcome.accelerators(job, at, &settings.accelerators)));
        vec![printable(&role.name), pods, origin, paint(style::FAINT, nodes(outcome, at))]
    };
    let roles: Vec<_> = job.roles.iter().enumerate().map(row).collect();
    let remarks = remarks(job, outcome, has_snapshot).map(|remark| wrapped("  ", &printable(&remark)));
    aligned("", &[title]) + &aligned("  ", &roles) + &remarks.collect::<String>()
}

/// The word for a job, and its colour.
fn state(outcome: &Outcome) -> (&'static str, Style) {
    match (outcome.presence, outcome.fit) {
        (Presence::Dormant, _) => ("dormant", style::FAINT),
        (Presence::Finished, _) => ("finished", style::FAINT),
        _ if outcome.is_evicted => ("evicted", style::ERROR),
        (Presence::Running, Fit::Fits) => ("running", style::GOOD),
        (_, Fit::Fits) => ("fits", style::GOOD),
        (_, Fit::Busy) => ("busy", style::WARNING),
        (_, Fit::Never) => ("never fits", style::ERROR),
        (_, Fit::Unknown) => ("fit unknown", style::FAINT),
    }
}

/// Reads like `4 Pods, 32 GPUs, 32 ranks, gang of 4`.
fn totals(job: &Job, outcome: &Outcome, target: &Target) -> String {
    let settings = &target.settings;
    if outcome.origin == SizeOrigin::Unresolved {
        return "not sized yet".into();
    }
    let is_gang = job.group_backend() != Backend::None;
    let totals = [
        Some(count(job.pod_count(), "Pod")),
        outcome.gpus(job, &settings.accelerators).filter(|&gpus| gpus > 0).map(|gpus| count(gpus, "GPU")),
        ranks::total(job, target).map(|ranks| count(ranks, "rank")),
        is_gang.then(|| format!("gang of {}", gang_minimum(job))),
    ];
    totals.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What each Pod of the role holds.
fn share(held: Option<Resources>) -> String {
    let Some(held) = held else { return "claimed devices".into() };
    let amounts: Vec<_> = held.iter().map(|(name, amount)| devices(amount.units(), name)).collect();
    if amounts.is_empty() { "no GPU".into() } else { printable(&amounts.join(" + ")) }
}

/// Where the count of a role comes from, unless it is written in the file.
fn origin(job: &Job, outcome: &Outcome, role: usize) -> Option<&'static str> {
    let auto = job.auto_size.as_ref().filter(|auto| auto.sized_roles().any(|sized| sized == role))?;
    match (outcome.origin, outcome.fit) {
        (SizeOrigin::Written, _) => None,
        (SizeOrigin::Lock, _) => Some("locked"),
        (SizeOrigin::Running, _) => Some("as running"),
        (SizeOrigin::Fitted, fit) if fit == Fit::Fits || outcome.size > Some(auto.smallest()) => Some("fitted"),
        (SizeOrigin::Fitted | SizeOrigin::Unresolved, _) => Some("minimum"),
    }
}

/// Reads like `gpu-1, gpu-2 (2) and 5 more`.
fn nodes(outcome: &Outcome, role: usize) -> String {
    let mut seats = outcome.placement.iter().filter(|seat| seat.role == role);
    let mut text = String::new();
    while let Some(seat) = seats.next() {
        let pods = if seat.pods > 1 { format!(" ({})", seat.pods) } else { String::new() };
        let entry = format!("{}{}{pods}", if text.is_empty() { "" } else { ", " }, printable(&seat.node));
        if !text.is_empty() && text.len() + entry.len() > NODES_WIDTH {
            return format!("{text} and {} more", seats.count() + 1);
        }
        text += &entry;
    }
    text
}

/// The reason, and what else a reader should know before merging.
fn remarks(job: &Job, outcome: &Outcome, has_snapshot: bool) -> impl Iterator<Item = String> {
    let reason = match &job.auto_size {
        Some(auto) if outcome.origin == SizeOrigin::Unresolved => {
            Some(format!("a snapshot or a lock chooses its size, {} to {}", auto.smallest(), auto.largest()))
        }
        _ => has_snapshot.then(|| outcome.reason.clone()),
    };
    let reason = match job.facts().dormant.as_ref() {
        Some(dormant) => {
            let otherwise = reason.map(|reason| format!("; if it ran now, {reason}")).unwrap_or_default();
            Some(format!("it {}, so it reserves nothing{otherwise}", dormant.reason))
        }
        None => reason,
    };
    let presence = (outcome.presence == Presence::Outdated).then(|| "it replaces its Pods that run now".into());
    let order = "the fit depends on order: a scheduler that places some Pods first can leave others with no node";
    let evictions: Vec<_> = outcome.evictions().collect();
    [reason, presence, outcome.depends_on_order.then(|| order.into())].into_iter().flatten().chain(evictions)
}

/// Reads like `3 jobs (and 1 plain Job with no GPU)`.
fn jobs(targets: &[&Target]) -> String {
    let are_listed = targets.iter().flat_map(|target| target.planned().map(|it| is_listed(it, target)));
    let (listed, chores) = are_listed.partition::<Vec<_>, _>(|&is_listed| is_listed);
    match chores.len() {
        0 => count(listed.len(), "job"),
        chores => format!("{} (and {} with no GPU)", count(listed.len(), "job"), count(chores, "plain Job")),
    }
}

fn summary(target: &Target) -> String {
    let (jobs, listed) = (jobs(&[target]), target.planned().filter(|&it| is_listed(it, target)));
    let mut states = BTreeMap::<_, usize>::new();
    listed.for_each(|(_, outcome)| *states.entry(state(outcome).0).or_default() += 1);
    let tally = |(word, jobs): (&str, usize)| match (word, jobs) {
        ("fit unknown", _) => format!("{jobs} unknown"),
        (_, 1) => format!("1 {word}"),
        _ => format!("{jobs} {}", word.replace("fits", "fit")),
    };
    let tallies: Vec<_> = states.into_iter().map(tally).collect();
    format!("Planned {jobs}{}{}\n", if tallies.is_empty() { "" } else { ": " }, tallies.join(", "))
}
