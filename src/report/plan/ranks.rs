//! The table of a job's processes, and its total.

use serde_json::json;

use crate::base::source::Location;
use crate::base::words::count;
use crate::job::{Deduced, Job, ProcessRow};
use crate::pipeline::{Confidential, Target};
use crate::report::style::printable;
use crate::report::table::{aligned, wrapped};
use crate::simulation::Simulation;

/// Lets `show` see the table with no secret in it. It gives `None` if the job's size is not known.
pub fn with_table<T>(job: &Job, target: &Target, hidden: &Confidential, show: fn(&[ProcessRow]) -> T) -> Option<T> {
    (!job.has_unknown_size()).then(|| {
        let mut rows = Simulation::of(job, &target.inventory).table(&target.settings.accelerators).to_vec();
        for row in &mut rows {
            let (Deduced::Known(address, _) | Deduced::Unknown(address)) = &mut row.address;
            *address = hidden.conceal(address);
        }
        show(&rows)
    })
}

/// How many processes the job starts in all. `None` if it starts no world, or if a count is not known.
pub fn total(job: &Job, target: &Target) -> Option<u64> {
    let of_row = |row: &ProcessRow| row.per_pod.known()?.checked_mul(row.ordinals.len() as u64);
    let table = Simulation::of(job, &target.inventory).table(&target.settings.accelerators);
    let sum = table.iter().try_fold(0_u64, |sum, row| sum.checked_add(of_row(row)?))?;
    sum.checked_mul(job.facts().groups.unwrap_or(1).into()).filter(|&ranks| ranks > 0)
}

/// The ranks of a row, which are those of each Pod if each is a world of its own.
fn ranks(row: &ProcessRow) -> Option<(u64, u64)> {
    let pods = if row.world.is_some() { row.ordinals.len() as u64 } else { 1 };
    let (first, each) = (*row.first_rank.known()?, *row.per_pod.known()?);
    Some((first, first.checked_add(each.checked_mul(pods)?.checked_sub(1)?)?))
}

fn range((first, last): (u64, u64)) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

fn hosts(row: &ProcessRow) -> String {
    let Some((first, last)) = &row.hosts else {
        return format!("{} of {}", count(row.ordinals.len() as u64, "Pod"), row.role);
    };
    match first.rsplit_once('-').zip(last.rsplit_once('-')) {
        _ if first == last => first.clone(),
        Some(((stem, low), (other, high))) if stem == other => format!("{stem}-[{low}-{high}]"),
        _ => format!("{first} to {last}"),
    }
}

/// One line for Pods that start the same, and then why each `?` is not known.
pub fn human(rows: &[ProcessRow]) -> String {
    if rows.is_empty() {
        return wrapped("  ", "It starts no ranks that muster can see.");
    }
    let line = |row: &ProcessRow| {
        let held = row.gpus.unwrap_or(0);
        let gpus = row.per_pod.known().map(|&each| match each.min(held) {
            0 => "none".into(),
            used => format!("{} of {}", range((0, used - 1)), held),
        });
        let size = row.world_size.known().map(|size| match row.world {
            None if row.ordinals.len() > 1 => format!("{size} each"),
            Some(world) if rows.iter().any(|other| other.world != row.world) => format!("{size} in run {}", world + 1),
            _ => size.to_string(),
        });
        let launcher = row.launcher.map(|tool| tool.to_string());
        let cells = [
            Some(hosts(row)),
            row.per_pod.known().map(u64::to_string),
            ranks(row).map(range),
            size,
            gpus,
            row.address.known().cloned(),
            launcher,
        ];
        cells.map(|cell| printable(cell.as_deref().unwrap_or("?"))).into()
    };
    let titles = ["HOSTS", "EACH", "RANKS", "WORLD", "GPUS", "MEET AT", "STARTED BY"].map(String::from).into();
    let mut notes = Vec::new();
    for row in rows {
        let unknown = [row.per_pod.reason(), row.first_rank.reason(), row.world_size.reason(), row.address.reason()];
        let assumed = row.assumes.map(|it| format!("This assumes that {it}."));
        for note in unknown.into_iter().flatten().map(|reason| format!("?: {reason}")).chain(assumed) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    let lines: Vec<Vec<_>> = [titles].into_iter().chain(rows.iter().map(line)).collect();
    format!(
        "\n{}{}",
        aligned("  ", &lines),
        String::from_iter(notes.iter().map(|note| wrapped("  ", &printable(note))))
    )
}

pub fn json(rows: &[ProcessRow]) -> serde_json::Value {
    let of_row = |row: &ProcessRow| {
        json!({
            "role": row.role,
            "pods": row.ordinals.len(),
            "firstHost": row.hosts.as_ref().map(|(first, _)| first),
            "lastHost": row.hosts.as_ref().map(|(_, last)| last),
            "launcher": row.launcher.map(|tool| tool.to_string()),
            "gpusPerPod": row.gpus,
            "world": row.world,
            "perPod": value(&row.per_pod),
            "firstRank": value(&row.first_rank),
            "worldSize": value(&row.world_size),
            "address": value(&row.address),
        })
    };
    rows.iter().map(of_row).collect()
}

fn value<T: serde::Serialize>(value: &Deduced<T>) -> serde_json::Value {
    match value {
        Deduced::Known(value, span) => {
            let place = Location::of(*span).map(|place| place.traced());
            let line = place.as_ref().and_then(Location::start).map(|start| start.line);
            json!({ "value": value, "file": place.as_ref().map(|place| place.source.name()), "line": line })
        }
        Deduced::Unknown(reason) => json!({ "value": null, "reason": reason }),
    }
}
