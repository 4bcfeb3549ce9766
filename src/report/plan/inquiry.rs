//! The answer to `plan --gpus`.

use serde_json::{Value, json};

use crate::base::words::count;
use crate::cluster::{Snapshot, short_duration};
use crate::report::status::queues::waiting;
use crate::report::style::{self, paint, printable};
use crate::report::table::wrapped;
use crate::sizing::inquiry::InquiryAnswer;
use crate::sizing::{Fit, devices};

pub fn human(answer: &InquiryAnswer, snapshot: &Snapshot) -> String {
    let InquiryAnswer { resource, pods, gpus_per_pod, outcome, .. } = answer;
    let verdict = match outcome.fit {
        Fit::Fits => paint(style::GOOD, "could start now"),
        Fit::Busy => paint(style::WARNING, "must wait"),
        Fit::Never => paint(style::ERROR, "never fits"),
        Fit::Unknown => paint(style::FAINT, "may or may not start now"),
    };
    let place = answer.queue.as_ref().map_or(format!("namespace {}", answer.namespace), |name| format!("queue {name}"));
    let size = devices(i64::from(*pods) * i64::from(*gpus_per_pod), resource);
    let title = printable(&format!("A job of {size} ({} of {gpus_per_pod}) in {place}", count(*pods, "Pod")));
    let latest = match (outcome.fit, answer.latest_start) {
        (_, Some(start)) => {
            let (time, wait) = (start.strftime("%Y-%m-%d %H:%M UTC"), start.duration_since(snapshot.now()).as_secs());
            let wait = short_duration(wait);
            Some(format!(
                "by the others' deadlines it starts by {time}, {wait} after the snapshot, unless a later job gets ahead"
            ))
        }
        (Fit::Busy, None) => Some("the deadlines of the other jobs set no latest start".into()),
        _ => None,
    };
    let remarks = [outcome.reason.clone()].into_iter().chain(outcome.evictions()).chain(latest);
    let remarks: String = remarks.map(|remark| wrapped("  ", &printable(&remark))).collect();
    let ahead =
        if answer.ahead.is_empty() { String::new() } else { format!("\nAhead of it:\n{}", waiting(&answer.ahead)) };
    format!("{title} {verdict}\n{remarks}{ahead}")
}

pub fn json(answer: &InquiryAnswer, snapshot: &Snapshot) -> Value {
    json!({
        "version": 1,
        "takenAt": snapshot.taken,
        "namespace": answer.namespace,
        "queue": answer.queue,
        "resource": answer.resource,
        "gpus": answer.pods * answer.gpus_per_pod,
        "pods": answer.pods,
        "fit": answer.outcome.fit,
        "reason": answer.outcome.reason,
        "evicts": answer.outcome.evicts,
        "ahead": answer.ahead,
        "latestStart": answer.latest_start,
    })
}
