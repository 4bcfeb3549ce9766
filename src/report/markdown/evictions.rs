//! The part of the comment that names the running jobs which others take the place of.

use super::SMALL;
use super::changes::target_name;
use super::text::{code, message, table};
use crate::pipeline::diff::Eviction;

pub fn evicted(evictions: &[Eviction]) -> String {
    let row = |Eviction { target, what, .. }: &Eviction| {
        let victim = &what.victim;
        let tie = if victim.is_tie { "; another job ties with it, and may go instead" } else { "" };
        [
            "**evicts**".into(),
            code(&victim.to_string()),
            target_name(target),
            victim.queue.as_deref().map(code).unwrap_or_default(),
            victim.gpus.to_string(),
            victim.running_for().unwrap_or_default(),
            message(&what.cause) + tie,
        ]
    };
    let rows: Vec<_> = evictions.iter().filter(|it| it.what.is_evicted).map(row).collect();
    table(["Change", "Running job", "Cluster", "Queue", ":GPUs", ":Running for", "Why"], &rows, SMALL)
}

pub fn risks(evictions: &[Eviction]) -> impl Iterator<Item = String> {
    let spared = evictions.iter().map(|it| &it.what).filter(|what| !what.is_evicted);
    spared.map(|what| format!("{}: {}.", code(&what.victim.to_string()), message(&what.cause)))
}
