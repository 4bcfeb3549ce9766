//! The Volcano queue of a job.

use super::{CLOSED_QUEUE, PARENT_QUEUE, UNKNOWN_QUEUE, existing};
use crate::base::diagnostic::Findings;
use crate::base::words;
use crate::cluster::volcano::{self, DEFAULT_QUEUE, VolcanoQueue};
use crate::cluster::{Lookup, Resource};
use crate::rules::Subject;

pub fn check(subject: &Subject, findings: &mut Findings) {
    let inventory = subject.inventory;
    if !inventory.knows_any(Resource::VOLCANO_QUEUE) {
        return;
    }
    let Some(written) = volcano::queue_name(subject.job) else { return };
    let name = written.str();
    let queue = match inventory.find(Resource::VOLCANO_QUEUE, "", name) {
        Lookup::Found(queue) => VolcanoQueue(queue),
        Lookup::Absent if name != DEFAULT_QUEUE => {
            let message = format!("the cluster has no queue `{}`, so Volcano refuses the job", words::excerpt(name));
            findings.report(&UNKNOWN_QUEUE, &written, message, existing(inventory, Resource::VOLCANO_QUEUE, "", name));
            return;
        }
        _ => return,
    };
    let children: Vec<_> =
        volcano::queues(inventory).filter(|other| other.parent() == name).map(VolcanoQueue::name).collect();
    if let Some(state) = queue.closure() {
        let message = format!("queue `{name}` is {state}, not open, so Volcano refuses the job");
        let help = format!("use another queue, or run `vcctl queue operate --action open --name {name}`");
        findings.report(&CLOSED_QUEUE, &written, message, help);
    } else if !children.is_empty() {
        let message = format!("queue `{name}` is a parent, and Volcano takes jobs only in a leaf queue");
        findings.report(&PARENT_QUEUE, &written, message, format!("use its child {}", words::one_of(children)));
    }
}
