//! `status --queues`.

use serde_json::{Value, json};

use super::{NONE, as_of, heading, or_none, paragraphs, time};
use crate::base::words::count;
use crate::cluster::Snapshot;
use crate::cluster::status::{QueueStatus, QuotaUse, WaitingJob};
use crate::k8s::quantity::Quantity;
use crate::report::style::{self, paint, printable};
use crate::report::table::{aligned, wrapped};

pub fn human(queues: &[QueueStatus], snapshot: &Snapshot) -> String {
    let titles = ["QUEUE", "SYSTEM", "PARENT", "FLAVOR", "RESOURCE", "USED", "QUOTA", "BORROWED", "LIMIT", "WAITING"];
    let rows: Vec<_> = [heading(&titles)].into_iter().chain(queues.iter().flat_map(rows)).collect();
    let table = if queues.is_empty() { String::new() } else { aligned("", &rows) };
    let total = format!("{}{}\n", count(queues.len(), "queue"), as_of(snapshot));
    paragraphs([table].into_iter().chain(queues.iter().map(line)).chain([total]))
}

/// A resource other than an accelerator is shown only if it is all that the queue has, or is used up.
fn rows(queue: &QueueStatus) -> Vec<Vec<String>> {
    let has_accelerators = queue.quotas.iter().any(|quota| quota.is_accelerator);
    let is_used_up = |it: &QuotaUse| !it.used.is_zero() && it.quota.or(it.limit).is_some_and(|most| it.used >= most);
    let shown = queue.quotas.iter().filter(|quota| quota.is_accelerator || !has_accelerators || is_used_up(quota));
    let amount = |amount: Option<Quantity>| amount.map_or(NONE.into(), |amount| amount.to_string());
    let cells = |it: &QuotaUse| {
        let borrowed = Some(it.borrowed()).filter(|borrowed| !borrowed.is_zero());
        [
            or_none(it.flavor),
            printable(&it.resource),
            it.used.to_string(),
            amount(it.quota),
            amount(borrowed),
            amount(it.limit),
        ]
    };
    let mut lines: Vec<_> = shown.map(cells).collect();
    if lines.is_empty() {
        lines.push([NONE; 6].map(String::from));
    }
    let mut names = [paint(style::STRONG, printable(queue.name)), queue.system.into(), or_none(queue.parent)];
    let mut pending = queue.pending.map_or("?".into(), |pending| pending.to_string());
    let row = |line| std::mem::take(&mut names).into_iter().chain(line).chain([std::mem::take(&mut pending)]).collect();
    lines.into_iter().map(row).collect()
}

fn line(queue: &QueueStatus) -> String {
    let name = paint(style::STRONG, printable(queue.name));
    let closure = queue.closure.as_ref().map(|why| format!("{name} admits nothing: {}\n", printable(why)));
    let jobs = match (&queue.waiting[..], queue.pending) {
        ([], Some(1..)) => format!("The snapshot does not list the jobs that wait in {name}; take it again\n"),
        ([], _) => String::new(),
        (jobs, _) => format!("Waiting in {name}, in order:\n{}", waiting(jobs)),
    };
    closure.unwrap_or_default() + &jobs
}

/// A numbered line for each job, with its reason below.
pub fn waiting(jobs: &[WaitingJob]) -> String {
    let row = |(at, job): (usize, &WaitingJob)| {
        vec![
            format!("{}.", at + 1),
            printable(&format!("{}/{}", job.namespace, job.name)),
            count(job.gpus, "GPU"),
            job.priority.map(|priority| format!("priority {priority}")).unwrap_or_default(),
            job.waiting_seconds.map(|seconds| format!("for {}", time(Some(seconds)))).unwrap_or_default(),
        ]
    };
    let table = aligned("  ", &jobs.iter().enumerate().map(row).collect::<Vec<_>>());
    // `wrapped` doubles the indent of later lines, which is too deep here.
    let below = |reason: &str| wrapped("      ", &printable(reason)).replace("\n            ", "\n        ");
    let reason = |job: &WaitingJob| job.reason.as_deref().map(below);
    table.lines().zip(jobs).map(|(line, job)| format!("{line}\n{}", reason(job).unwrap_or_default())).collect()
}

pub fn json(queues: &[QueueStatus], snapshot: &Snapshot) -> Value {
    let quota = |it: &QuotaUse| {
        let text = |amount: Option<Quantity>| amount.map(|amount| amount.to_string());
        json!({
            "flavor": it.flavor,
            "resource": it.resource,
            "used": it.used.to_string(),
            "quota": text(it.quota),
            "borrowed": it.borrowed().to_string(),
            "limit": text(it.limit),
        })
    };
    let queue = |queue: &QueueStatus| {
        json!({
            "system": queue.system,
            "name": queue.name,
            "parent": queue.parent,
            "closed": queue.closure,
            "quotas": queue.quotas.iter().map(quota).collect::<Value>(),
            "pending": queue.pending,
            "waiting": queue.waiting,
        })
    };
    json!({ "version": 1, "takenAt": snapshot.taken, "queues": queues.iter().map(queue).collect::<Value>() })
}
